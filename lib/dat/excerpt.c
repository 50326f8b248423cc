// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>

#include "base/fail.h"
#include "dat/excerpt.h"

/* A reader takes a function to end where the next symbol starts, so that start needs a line. */
#define OMITTED_SYMBOL "(omitted)"

static int add_to_set(struct index *set, uint64_t key)
{
	return index_set(set, key, 0);
}

static bool is_in_set(const struct index *set, uint64_t key)
{
	return index_find(set, key) != INDEX_NONE;
}

static const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return line + !!*line;
}

int dat_excerpt_add_code(struct dat_excerpt *excerpt, uint64_t address)
{
	return add_to_set(&excerpt->code_addresses, address);
}

bool dat_excerpt_has_type(const struct dat_excerpt *excerpt, int type)
{
	return is_in_set(&excerpt->types, type);
}

/* libtraceevent calls this for each address that it would print as a symbol. */
static char *note_code_address(void *context, unsigned long long *address, char **module)
{
	struct dat_excerpt *excerpt = context;

	*module = NULL;
	excerpt->failed |= dat_excerpt_add_code(excerpt, *address) != 0;
	return NULL;
}

int dat_excerpt_open(struct dat_excerpt *excerpt, const struct dat_file *file)
{
	const char *line;
	char *part;
	int ret = 0;

	*excerpt = (struct dat_excerpt){ .file = file, .tep = dat_load_formats(file, NULL) };
	trace_seq_init(&excerpt->text);
	if (!excerpt->tep || dat_load_names(file, excerpt->tep, PART_PRINTK))
		return -1;
	if (tep_set_function_resolver(excerpt->tep, note_code_address, excerpt))
		return fail("out of memory");
	part = dat_load_text(file, PART_PRINTK, &line);
	if (!part)
		return -1;
	for (; !ret && *line; line = next_line(line))
		ret = add_to_set(&excerpt->strings, strtoull(line, NULL, 16));
	free(part);
	return ret;
}

void dat_excerpt_close(struct dat_excerpt *excerpt)
{
	if (!excerpt->file)
		return;
	tep_free(excerpt->tep);
	trace_seq_destroy(&excerpt->text);
	index_free(&excerpt->strings);
	index_free(&excerpt->types);
	index_free(&excerpt->pids);
	index_free(&excerpt->used_strings);
	index_free(&excerpt->code_addresses);
}

/* %ps and its like print a symbol, and so may the arguments of a trace_printk(). */
static bool may_print_symbols(const struct tep_event *format)
{
	return format->flags & TEP_EVENT_FL_ISFTRACE ||
	       (format->print_fmt.format && strstr(format->print_fmt.format, "%p"));
}

static bool names_a_task(const struct tep_format_field *field)
{
	size_t length = strlen(field->name);

	return field->size == sizeof(int32_t) && length >= 3 &&
	       !strcmp(field->name + length - 3, "pid");
}

/* A stack is longer than its format says, and its print format shows only the first callers. */
static int add_callers(struct dat_excerpt *excerpt, const struct dat_event *event, uint32_t at)
{
	const struct dat_file *file = excerpt->file;
	int ret = 0;

	for (; !ret && (uint64_t)at + file->commit_size <= event->size; at += file->commit_size)
		ret = dat_excerpt_add_code(
			excerpt, load_uint(event->data + at, file->commit_size, file->big_endian));
	return ret;
}

static int add_fields(struct dat_excerpt *excerpt, const struct tep_event *format,
		      const struct dat_event *event)
{
	int ret = 0;

	for (struct tep_format_field *field = format->format.fields; !ret && field;
	     field = field->next) {
		struct dat_field place = { field->offset, field->size };

		if (names_a_task(field))
			ret = add_to_set(&excerpt->pids,
					 dat_field_value(event, place, excerpt->file->big_endian));
		else if (!strcmp(format->name, "kernel_stack") && !strcmp(field->name, "caller"))
			ret = add_callers(excerpt, event, place.offset);
	}
	return ret;
}

/* trace_printk() packs its arguments at multiples of four bytes, so any such word may be one. */
static int add_strings(struct dat_excerpt *excerpt, const struct dat_event *event)
{
	const struct dat_file *file = excerpt->file;

	for (uint32_t at = DAT_EVENT_BYTES_MIN; at + file->commit_size <= event->size; at += 4) {
		uint64_t word = load_uint(event->data + at, file->commit_size, file->big_endian);

		if (is_in_set(&excerpt->strings, word) && add_to_set(&excerpt->used_strings, word))
			return -1;
	}
	return 0;
}

int dat_excerpt_add_event(struct dat_excerpt *excerpt, const struct dat_event *event)
{
	const struct tep_event *format = dat_event_format(excerpt->tep, event);

	if (add_to_set(&excerpt->types, event->type) ||
	    add_to_set(&excerpt->pids, (uint32_t)dat_event_pid(event, excerpt->file->big_endian)))
		return -1;
	if (!format)
		return 0;
	if (may_print_symbols(format))
		dat_print_event(excerpt->file, excerpt->tep, event, &excerpt->text);
	return excerpt->failed || add_fields(excerpt, format, event) ? -1
								     : add_strings(excerpt, event);
}

static void patch_uint(struct writer *out, size_t at, unsigned int size, uint64_t value)
{
	if (!out->failed)
		store_uint(out->bytes.at + at, size, out->big_endian, value);
}

static bool is_used_format(const struct dat_excerpt *excerpt, const char *format, size_t size)
{
	static const char label[] = "\nID: ";
	const char *id = memmem(format, size, label, strlen(label));

	return id && is_in_set(&excerpt->types, strtoull(id + strlen(label), NULL, 10));
}

/* Returns how many of one system's formats it kept. */
static uint32_t put_system(const struct dat_excerpt *excerpt, struct reader *in, struct writer *out)
{
	size_t count_at = out->bytes.count;
	uint32_t kept = 0;

	put_uint(out, 4, 0);
	for (size_t count = get_count(in, 8, SIZE_MAX); count && !in->failed; count--) {
		uint64_t size = get_uint(in, 8);
		const char *format = (const char *)get_bytes(in, size);

		if (!format || !is_used_format(excerpt, format, size))
			continue;
		put_uint(out, 8, size);
		put_bytes(out, format, size);
		kept++;
	}
	patch_uint(out, count_at, 4, kept);
	return kept;
}

static void put_systems(const struct dat_excerpt *excerpt, struct reader *in, struct writer *out)
{
	size_t count_at = out->bytes.count;
	uint32_t kept = 0;

	put_uint(out, 4, 0);
	for (size_t count = get_count(in, 5, SIZE_MAX); count && !in->failed; count--) {
		size_t system_at = out->bytes.count;

		put_string(out, get_string(in));
		if (put_system(excerpt, in, out))
			kept++;
		else
			out->bytes.count = system_at;
	}
	patch_uint(out, count_at, 4, kept);
}

static int put_binary_part(const struct dat_excerpt *excerpt, enum dat_part part,
			   struct writer *out)
{
	size_t size;
	uint8_t *data = dat_load_part(excerpt->file, part, &size);
	struct reader in;

	if (!data)
		return fail("%s: %s", excerpt->file->path, failure());
	in = dat_reader(excerpt->file, data, size);
	if (part == PART_FTRACE_FORMATS)
		put_system(excerpt, &in, out);
	else if (part == PART_EVENT_FORMATS)
		put_systems(excerpt, &in, out);
	else
		put_bytes(out, data, size);
	free(data);
	return 0;
}

/* The lines that start with a number in @used. */
static void put_lines(const char *line, const struct index *used, struct writer *out)
{
	for (; *line; line = next_line(line)) {
		char *end;
		uint64_t number = strtoull(line, &end, 16);

		if (end != line && is_in_set(used, number))
			put_bytes(out, line, next_line(line) - line);
	}
}

static void put_task_names(const struct dat_excerpt *excerpt, const char *line, struct writer *out)
{
	for (; *line; line = next_line(line)) {
		uint64_t pid = strtoull(line, NULL, 10);
		char renamed[64];

		if (!is_in_set(&excerpt->pids, pid))
			continue;
		if (excerpt->renamed_pids && is_in_set(excerpt->renamed_pids, pid))
			put_bytes(out, renamed,
				  snprintf(renamed, sizeof(renamed), "%" PRIu64 " %.16s\n", pid,
					   excerpt->new_name));
		else
			put_bytes(out, line, next_line(line) - line);
	}
}

struct symbol_line {
	uint64_t address;
	const char *text;
	bool is_used;
};

typedef VEC(struct symbol_line) symbol_lines_t;

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol_line *a = left, *b = right;

	return a->address != b->address ? COMPARE(a->address, b->address)
					: COMPARE(a->text, b->text);
}

/* Readers pass over absolute symbols, and an address of 0 is one that the kernel has hidden. */
static int list_symbols(const char *line, symbol_lines_t *symbols)
{
	for (; *line; line = next_line(line)) {
		char *type;
		uint64_t address = strtoull(line, &type, 16);
		bool is_absolute = !strncasecmp(type, " a ", 3);

		if (address && !is_absolute &&
		    vec_push(symbols, (struct symbol_line){ address, line, false }))
			return -1;
	}
	vec_sort(symbols, compare_symbols);
	return 0;
}

/* Every name of the function that holds @address. The last symbol holds only its own address. */
static void use_symbol(symbol_lines_t *symbols, uint64_t address)
{
	size_t end = BISECT(at, 0, symbols->count, symbols->at[at].address > address);

	if (!end || (end == symbols->count && symbols->at[end - 1].address != address))
		return;
	for (size_t at = end; at && symbols->at[at - 1].address == symbols->at[end - 1].address;
	     at--)
		symbols->at[at - 1].is_used = true;
}

static int put_symbols(const struct index *addresses, const char *text, struct writer *out)
{
	symbol_lines_t symbols = { 0 };
	int ret = list_symbols(text, &symbols);

	index_for_each(slot, addresses)
		use_symbol(&symbols, slot->key);
	vec_for_each(symbol, &symbols) {
		char end[64];

		if (symbol->is_used) {
			put_bytes(out, symbol->text, strcspn(symbol->text, "\n"));
			put_bytes(out, "\n", 1);
		} else if (symbol != symbols.at && symbol[-1].is_used) {
			put_bytes(out, end,
				  snprintf(end, sizeof(end), "%" PRIx64 " t " OMITTED_SYMBOL "\n",
					   symbol->address));
		}
	}
	vec_free(&symbols);
	return ret;
}

static int put_text_part(const struct dat_excerpt *excerpt, enum dat_part part, struct writer *out)
{
	const size_t size_at = out->bytes.count, size_bytes = dat_text_size_bytes(part);
	const char *text;
	char *data = dat_load_text(excerpt->file, part, &text);
	int ret = 0;

	if (!data)
		return -1;
	put_zeros(out, size_bytes);
	if (part == PART_KALLSYMS)
		ret = put_symbols(&excerpt->code_addresses, text, out);
	else if (part == PART_PRINTK)
		put_lines(text, &excerpt->used_strings, out);
	else
		put_task_names(excerpt, text, out);
	patch_uint(out, size_at, size_bytes, out->bytes.count - size_at - size_bytes);
	free(data);
	return ret;
}

int dat_excerpt_put(const struct dat_excerpt *excerpt, enum dat_part part, struct writer *out)
{
	bool is_text = part == PART_KALLSYMS || part == PART_PRINTK || part == PART_CMDLINES;

	if (is_text ? put_text_part(excerpt, part, out) : put_binary_part(excerpt, part, out))
		return -1;
	return out->failed ? fail("out of memory") : 0;
}
