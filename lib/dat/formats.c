// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>
#include <trace-seq.h>

#include "base/fail.h"
#include "dat/formats.h"

#define FUNCTION_BYTES_MAX 16384

static bool is_wanted(const char *format, size_t size, const char *const *names)
{
	static const char prefix[] = "name: ";
	const size_t skip = sizeof(prefix) - 1;

	for (; names && *names; names++) {
		size_t length = strlen(*names);

		if (size > skip + length && !memcmp(format + skip, *names, length) &&
		    format[skip + length] == '\n')
			return true;
	}
	return !names;
}

static void parse_system(struct tep_handle *tep, struct reader *reader, const char *system,
			 const char *const *names)
{
	for (size_t count = get_count(reader, 8, SIZE_MAX); count && !reader->failed; count--) {
		uint64_t size = get_uint(reader, 8);
		const char *format = (const char *)get_bytes(reader, size);

		/* One that does not parse still gives its fields, or is shown as unknown. */
		if (format && is_wanted(format, size, names))
			tep_parse_event(tep, format, size, system);
	}
}

static int parse_part(const struct dat_file *file, struct tep_handle *tep, enum dat_part part,
		      const char *const *names)
{
	size_t size;
	uint8_t *data = dat_load_part(file, part, &size);
	struct reader reader = dat_reader(file, data, data ? size : 0);

	if (!data)
		return -1;
	file_in_foreign_parser = file->path;
	if (size && part == PART_FTRACE_FORMATS) {
		parse_system(tep, &reader, "ftrace", names);
	} else if (size) {
		for (size_t count = get_count(&reader, 5, SIZE_MAX); count; count--)
			parse_system(tep, &reader, get_string(&reader), names);
	}
	file_in_foreign_parser = NULL;
	free(data);
	return reader.failed ? fail("damaged: its event formats are cut short") : 0;
}

struct tep_handle *dat_load_formats(const struct dat_file *file, const char *const *names)
{
	struct tep_handle *tep = tep_alloc();

	if (!tep) {
		failure_set("out of memory");
		return NULL;
	}
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_file_bigendian(tep, file->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_long_size(tep, (int)file->commit_size);
	if (parse_part(file, tep, PART_FTRACE_FORMATS, names) ||
	    parse_part(file, tep, PART_EVENT_FORMATS, names)) {
		failure_set("%s: %s", file->path, failure());
		tep_free(tep);
		return NULL;
	}
	return tep;
}

char *dat_load_text(const struct dat_file *file, enum dat_part part, const char **text)
{
	size_t size;
	char *data = (char *)dat_load_part(file, part, &size);

	if (data)
		*text = data + MIN(size, dat_text_size_bytes(part));
	else
		failure_set("%s: %s", file->path, failure());
	return data;
}

int dat_load_names(const struct dat_file *file, struct tep_handle *tep, enum dat_part part)
{
	const char *text;
	char *data = dat_load_text(file, part, &text);

	if (!data)
		return -1;
	file_in_foreign_parser = file->path;
	if (part == PART_CMDLINES)
		tep_parse_saved_cmdlines(tep, text);
	else if (part == PART_KALLSYMS)
		tep_parse_kallsyms(tep, text);
	else
		tep_parse_printk_formats(tep, text);
	file_in_foreign_parser = NULL;
	free(data);
	return 0;
}

int dat_find_symbols(const struct dat_file *file, struct dat_symbol *symbols, size_t count)
{
	const char *text;
	char *data = dat_load_text(file, PART_KALLSYMS, &text);
	bool has_addresses = false;

	if (!data)
		return -1;
	for (struct dat_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		char ending[128];
		int length = snprintf(ending, sizeof(ending), " %s\n", symbol->name);
		const char *at = strstr(text, ending),
			   *line = at ? memrchr(text, '\n', at - text) : NULL;

		if (!at)
			continue;
		symbol->start = strtoull(line ? line + 1 : text, NULL, 16);
		symbol->end = strtoull(at + length, NULL, 16);
		/* The table is sorted, unless it was cut. */
		if (symbol->end - symbol->start > FUNCTION_BYTES_MAX ||
		    symbol->end == symbol->start)
			symbol->end = symbol->start + 1;
	}
	/* The first lines are per-CPU variables, whose addresses start at 0. */
	while (*text && !has_addresses) {
		has_addresses = strtoull(text, NULL, 16);
		text += strcspn(text, "\n");
		text += strspn(text, "\n");
	}
	free(data);
	return has_addresses;
}

static bool field_fits(struct tep_handle *tep, const struct tep_format_field *field,
		       const struct dat_event *event)
{
	uint64_t place;

	if (field->offset < 0 || field->size < 0 ||
	    (uint64_t)field->offset + field->size > event->size)
		return false;
	if (!(field->flags & TEP_FIELD_IS_DYNAMIC))
		return true;
	/* Its length and where it starts. */
	place = tep_read_number(tep, event->data + field->offset, field->size);
	return (place >> 16 & 0xffff) + (place & 0xffff) +
		       (field->flags & TEP_FIELD_IS_RELATIVE ? field->offset + field->size : 0) <=
	       event->size;
}

struct tep_event *dat_event_format(struct tep_handle *tep, const struct dat_event *event)
{
	struct tep_event *format = tep_find_event(tep, event->type);

	/* ftrace's own events, such as stack traces, leave the unused end of an array out. */
	for (struct tep_format_field *field = format ? format->format.fields : NULL; field;
	     field = field->next) {
		if (!field_fits(tep, field, event) &&
		    (field->next || !(format->flags & TEP_EVENT_FL_ISFTRACE)))
			return NULL;
	}
	return format;
}

bool dat_field_is_recorded(const struct dat_file *file, const struct tep_format_field *field)
{
	return !file->text_resolution_raw || field->flags & TEP_FIELD_IS_STRING;
}

void dat_print_event(const struct dat_file *file, struct tep_handle *tep,
		     const struct dat_event *event, struct trace_seq *text)
{
	struct tep_record record = { .ts = event->raw,
				     .data = (void *)event->data,
				     .size = (int)event->size };

	trace_seq_reset(text);
	file_in_foreign_parser = file->path;
	if (dat_event_format(tep, event))
		tep_print_event(tep, text, &record, "%s", TEP_PRINT_INFO);
	file_in_foreign_parser = NULL;
	trace_seq_terminate(text);
}

void dat_print_field(const struct dat_file *file, struct tep_format_field *field,
		     const struct dat_event *event, struct trace_seq *text)
{
	trace_seq_reset(text);
	file_in_foreign_parser = file->path;
	if (field_fits(field->event->tep, field, event))
		tep_print_field_content(text, (void *)event->data, (int)event->size, field);
	file_in_foreign_parser = NULL;
	trace_seq_terminate(text);
}

int dat_event_type(struct tep_handle *tep, const char *name)
{
	struct tep_event *event = tep_find_event_by_name(tep, NULL, name);

	return event ? event->id : -1;
}

struct dat_field dat_find_field(struct tep_handle *tep, const char *event, const char *field)
{
	struct tep_event *format = tep_find_event_by_name(tep, NULL, event);
	struct tep_format_field *found = format ? tep_find_field(format, field) : NULL;

	if (!found || found->offset < 0 || found->size < 0)
		return (struct dat_field){ 0 };
	return (struct dat_field){ found->offset, found->size };
}
