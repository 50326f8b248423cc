/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From the text of the events that we know back to their fields, as kernels and trace-cmd print
 * them. */
#ifndef TEXT_FIELDS_H
#define TEXT_FIELDS_H

#include "base/index.h"
#include "base/text.h"
#include "base/timemath.h"
#include "text/head.h"

#define TEXT_FIELDS_MAX 7
#define TEXT_NAMES_MAX 8192
#define TEXT_NAME_SIZE 64
#define UNKNOWN_COMM "<...>"

/* Names, each with its number. A zeroed one is empty. */
struct name_list {
	VEC(struct listed_name {
		char text[TEXT_NAME_SIZE];
		uint64_t start, end; /* of a guest's function: the addresses seen in it */
	}) names;
	struct index index;
};

/* Returns NULL if the list is full. */
struct listed_name *name_list_find(struct name_list *list, struct piece_of_line name);
void name_list_free(struct name_list *list);

/* What the events of a text have in common. */
struct text_context {
	struct name_list reasons, timer_functions, guest_functions;
	bool is_arm64, lacks_exit_info;
	bool has_decimal_raw_fields; /* as libtraceevent printed them before version 1.5 */
	/* The numbers of the current line, and of the latest of these kinds; 0 if there is none. */
	uint64_t line, header_line, other_line, omission_line;
};

void text_context_free(struct text_context *context);

/* A text names a timer's function, and the replay expects an address. */
static inline uint64_t timer_function_address(size_t number)
{
	return UINT64_C(0xffffffff00000000) + 16 * number;
}

enum field_type {
	FIELD_DECIMAL,
	FIELD_HEX,
	FIELD_COMM, /* char[16] */
	FIELD_STRING, /* __data_loc */
};

struct field_value {
	uint64_t number;
	struct piece_of_line text;
};

struct known_event {
	const char *name;
	/* Without one, each field is the number after its label. Returns whether the text fits. */
	bool (*parse)(const char *text, struct field_value *values, struct text_context *context);
	struct known_field {
		const char *name;
		enum field_type type;
		const char *label;
	} fields[TEXT_FIELDS_MAX];
};

/* NULL if the replay has no use for that event's fields. */
const struct known_event *known_event_find(const char *name);
bool known_event_parse(const struct known_event *event, const char *text,
		       struct field_value *values, struct text_context *context);

/* The field's name in this text, or NULL if the text does not give it. */
const char *known_field_name(const struct known_field *field, const struct text_context *context);

/* Private to text/. */
bool raw_event_parse(const struct known_event *event, const char *text, struct field_value *values,
		     struct text_context *context);
bool raw_number(const char *text, const char *name, enum field_type type, uint64_t *number,
		const struct text_context *context);
bool number_after(const char *text, const char *label, int base, uint64_t *number);

#endif
