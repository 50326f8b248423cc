/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Event formats, as libtraceevent parses them, and checked access to fields. */
#ifndef DAT_FORMATS_H
#define DAT_FORMATS_H

#include <event-parse.h>

#include "dat/cursor.h"

/* A field that an event lacks has size 0, and reads as 0. */
struct dat_field {
	uint32_t offset;
	uint32_t size;
};

/*
 * Parse the formats whose names are in the NULL-ended @names, or all if @names is NULL.
 * Free the result with tep_free().
 */
struct tep_handle *dat_load_formats(const struct dat_file *file, const char *const *names);

/* Task names, kernel symbols and printk formats are each stored as a size and lines of text. */
static inline size_t dat_text_size_bytes(enum dat_part part)
{
	return part == PART_CMDLINES ? 8 : 4;
}

/* One of those parts, to free(), with @text pointing at its lines; or NULL. */
char *dat_load_text(const struct dat_file *file, enum dat_part part, const char **text);

/* Add task names, kernel symbols or printk formats. */
int dat_load_names(const struct dat_file *file, struct tep_handle *tep, enum dat_part part);

/* A kernel function to look for. */
struct dat_symbol {
	const char *name;
	uint64_t start, end; /* 0 if the file does not list it */
};

/*
 * Unlike dat_load_names(), this keeps nothing of the symbol table. Returns 1, 0 if the table is
 * empty or hides its addresses, or -1.
 */
int dat_find_symbols(const struct dat_file *file, struct dat_symbol *symbols, size_t count);

static inline bool dat_symbol_holds(const struct dat_symbol *symbol, uint64_t address)
{
	return address >= symbol->start && address < symbol->end;
}

/* The event's type, or -1, which no event has. */
int dat_event_type(struct tep_handle *tep, const char *name);
struct dat_field dat_find_field(struct tep_handle *tep, const char *event, const char *field);

/* The event's format, or NULL if it has none or is too short for it. */
struct tep_event *dat_event_format(struct tep_handle *tep, const struct dat_event *event);

/* Replace @text with the event as its print format has it, or with one field of it. */
void dat_print_event(const struct dat_file *file, struct tep_handle *tep,
		     const struct dat_event *event, struct trace_seq *text);
void dat_print_field(const struct dat_file *file, struct tep_format_field *field,
		     const struct dat_event *event, struct trace_seq *text);

static inline bool dat_has_field(const struct dat_event *event, struct dat_field field)
{
	return field.size && (uint64_t)field.offset + field.size <= event->size;
}

static inline uint64_t dat_field_value(const struct dat_event *event, struct dat_field field,
				       bool big_endian)
{
	return dat_has_field(event, field)
		       ? load_uint(event->data + field.offset, field.size, big_endian)
		       : 0;
}

/* In a file that was made from text, a number may only stand in for a name, or for nothing. */
bool dat_field_is_recorded(const struct dat_file *file, const struct tep_format_field *field);

#endif
