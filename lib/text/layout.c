// SPDX-License-Identifier: LGPL-2.1-or-later
/* An event has the common fields, the place of its text, the fields that we know, and the strings.
 */
#include <inttypes.h>

#include "text/machine.h"

#define COMM_BYTES 16
#define FIELDS_OFFSET 12
#define TEXT_BYTES_MAX 2048
#define STRING_BYTES_MAX 128
#define IS_BIG (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static uint32_t size_of(const struct known_field *field)
{
	return field->type == FIELD_COMM ? COMM_BYTES : field->type == FIELD_STRING ? 4 : 8;
}

static size_t field_count(const struct known_event *known)
{
	size_t count = 0;

	while (known && count < TEXT_FIELDS_MAX && known->fields[count].name)
		count++;
	return count;
}

/* Append it at @end, and store its place at @offset. Returns the new end. */
static uint32_t put_string_field(uint8_t *bytes, uint32_t offset, uint32_t end, const char *text,
				 size_t length)
{
	store_uint(bytes + offset, 4, IS_BIG, (length + 1) << 16 | end);
	memcpy(bytes + end, text, length);
	memset(bytes + end + length, 0, 4);
	return (end + length + 4) & ~3U;
}

uint32_t text_event_put(uint8_t *bytes, uint16_t type, const struct known_event *known,
			const struct field_value *values, const struct line_head *head)
{
	uint32_t offset = FIELDS_OFFSET, end = FIELDS_OFFSET;
	size_t count = field_count(known);

	store_uint(bytes, 2, IS_BIG, type);
	bytes[2] = head->needs_resched * TRACE_FLAG_NEED_RESCHED |
		   head->in_hardirq * TRACE_FLAG_HARDIRQ | head->in_softirq * TRACE_FLAG_SOFTIRQ;
	bytes[3] = 0;
	store_uint(bytes + 4, 4, IS_BIG, (uint32_t)head->pid);
	for (size_t i = 0; i < count; i++)
		end += size_of(&known->fields[i]);
	for (size_t i = 0; i < count; offset += size_of(&known->fields[i++])) {
		struct piece_of_line text = values[i].text;

		if (known->fields[i].type == FIELD_STRING)
			end = put_string_field(bytes, offset, end, text.at,
					       MIN(text.length, STRING_BYTES_MAX));
		else if (known->fields[i].type == FIELD_COMM)
			memcpy(memset(bytes + offset, 0, COMM_BYTES), text.at,
			       MIN(text.length, COMM_BYTES - 1));
		else
			store_uint(bytes + offset, 8, IS_BIG, values[i].number);
	}
	return put_string_field(bytes, FIELDS_OFFSET - 4, end, head->text,
				strnlen(head->text, TEXT_BYTES_MAX));
}

static void print_field(FILE *out, const char *type, const char *name, const char *array,
			uint32_t offset, uint32_t size)
{
	fprintf(out, "\tfield:%s %s%s;\toffset:%u;\tsize:%u;\tsigned:%d;\n", type, name, array,
		offset, size, !starts_with(type, "unsigned"));
}

static void print_format(FILE *out, const struct text_machine *machine, size_t index,
			 const struct text_context *context)
{
	static const char *const types[] = { "long", "unsigned long", "char", "__data_loc char[]" };
	const struct known_event *known = machine->known.at[index];
	const char *event = machine->event_names.names.at[index].text;
	uint32_t offset = FIELDS_OFFSET;

	fprintf(out, "name: %s\nID: %zu\nformat:\n", event, index + 1);
	print_field(out, "unsigned short", "common_type", "", 0, 2);
	print_field(out, "unsigned char", "common_flags", "", 2, 1);
	print_field(out, "unsigned char", "common_preempt_count", "", 3, 1);
	print_field(out, "int", "common_pid", "", 4, 4);
	fputc('\n', out);
	/* A marker's text is read in place, as in the kernel's own event. */
	if (!strcmp(event, "print")) {
		print_field(out, "char", "buf", "[]", FIELDS_OFFSET, 0);
		fputs("\nprint fmt: \"%s\", REC->buf\n", out);
		return;
	}
	print_field(out, types[FIELD_STRING], "text", "", FIELDS_OFFSET - 4, 4);
	for (size_t i = 0; i < field_count(known); offset += size_of(&known->fields[i++])) {
		const struct known_field *field = &known->fields[i];
		const char *name = known_field_name(field, context);

		if (name)
			print_field(out, types[field->type], name,
				    field->type == FIELD_COMM ? "[16]" : "", offset,
				    size_of(field));
	}
	fputs("\nprint fmt: \"%s\", __get_str(text)\n", out);
}

static void print_page_header(FILE *out)
{
	print_field(out, "unsigned long", "timestamp", "", 0, 8);
	print_field(out, "long", "commit", "", 8, 8);
	print_field(out, "char", "data", "", 16, TEXT_PAGE_BYTES - 16);
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct listed_name *)a)->start,
		       ((const struct listed_name *)b)->start);
}

/* A text that names a timer's function would name those of the quotas, if they had fired. */
static int print_symbols(FILE *out, const struct text_context *context)
{
	static const char *const refills[] = { "sched_cfs_period_timer", "sched_rt_period_timer" };
	const struct name_list *timers = &context->timer_functions;
	VEC(struct listed_name) functions = { 0 };
	size_t count = timers->names.count;
	int ret = 0;

	vec_for_each(timer, &timers->names)
		fprintf(out, "%" PRIx64 " t %s\n", timer_function_address(timer - timers->names.at),
			timer->text);
	for (size_t i = 0; count && i < ARRAY_SIZE(refills); i++)
		fprintf(out, "%" PRIx64 " t %s\n", timer_function_address(count + i), refills[i]);
	vec_for_each(function, &context->guest_functions.names)
		ret |= vec_push(&functions, *function);
	vec_sort(&functions, compare_starts);
	vec_for_each(function, &functions) {
		fprintf(out, "%" PRIx64 " t %s\n", function->start, function->text);
		if (function == vec_last(&functions) || function[1].start > function->end)
			fprintf(out, "%" PRIx64 " t (unnamed)\n", function->end);
	}
	vec_free(&functions);
	return ret;
}

/* Parts hold texts, each after its size. */
struct sized_text {
	FILE *out;
	char *text;
	size_t size;
	struct writer part;
};

static void put_printed(struct sized_text *printed, unsigned int size_bytes)
{
	printed->part.failed |= fflush(printed->out) != 0;
	put_uint(&printed->part, size_bytes, printed->size);
	put_bytes(&printed->part, printed->text, printed->size);
	rewind(printed->out);
}

static int end_part(struct text_machine *machine, struct sized_text *printed, enum dat_part part)
{
	struct writer *bytes = &printed->part;
	int ret = bytes->failed
			  ? fail("out of memory")
			  : spool_put(&machine->spool, part, bytes->bytes.at, bytes->bytes.count);

	bytes->bytes.count = 0;
	return ret;
}

int text_parts_put(struct text_machine *machine, const struct text_context *context)
{
	struct sized_text printed = { .part.big_endian = IS_BIG };
	int ret;

	printed.out = open_memstream(&printed.text, &printed.size);
	if (!printed.out)
		return fail("out of memory");
	put_string(&printed.part, "header_page");
	print_page_header(printed.out);
	put_printed(&printed, 8);
	put_string(&printed.part, "header_event");
	put_printed(&printed, 8);
	ret = end_part(machine, &printed, PART_HEADERS);

	put_uint(&printed.part, 4, 1);
	put_string(&printed.part, "text");
	put_uint(&printed.part, 4, machine->known.count);
	for (size_t i = 0; i < machine->known.count; i++) {
		print_format(printed.out, machine, i, context);
		put_printed(&printed, 8);
	}
	ret |= end_part(machine, &printed, PART_EVENT_FORMATS);

	ret |= print_symbols(printed.out, context);
	put_printed(&printed, 4);
	ret |= end_part(machine, &printed, PART_KALLSYMS);

	vec_for_each(task, &machine->tasks)
		fprintf(printed.out, "%d %s\n", task->pid, task->comm);
	put_printed(&printed, 8);
	ret |= end_part(machine, &printed, PART_CMDLINES);
	fclose(printed.out);
	free(printed.text);
	vec_free(&printed.part.bytes);
	return ret;
}
