// SPDX-License-Identifier: LGPL-2.1-or-later
/* Events as "FIELD=VALUE ...": from trace-cmd report -R, and after "[FAILED TO PARSE]". */
#include "text/fields.h"

/* Returns where the value of the first field of that name starts, or NULL. */
static const char *find_value(const char *text, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = text; (at = strstr(at, name)); at++) {
		if ((at == text || at[-1] == ' ') && at[length] == '=')
			return at + length + 1;
	}
	return NULL;
}

/*
 * libtraceevent prints a field as the event's own format does, so a bare "%x" has no prefix. Where
 * it cannot use that format, and in its old versions, all but pointers and longs are decimal.
 */
bool raw_number(const char *text, const char *name, enum field_type type, uint64_t *number,
		const struct text_context *context)
{
	const char *value = find_value(text, name);
	bool is_by_format = !context->has_decimal_raw_fields && !starts_with(text, "[FAILED");

	return value &&
	       number_after(value, "",
			    starts_with(value, "0x") || (type == FIELD_HEX && is_by_format) ? 16
											    : 10,
			    number);
}

/* A task's name can hold any label, so it reaches to the last label of the field after it. */
static const char *end_of_text(const char *value, const char *next_name)
{
	const char *end = value + strlen(value);

	for (const char *at = value; next_name && (at = find_value(at, next_name));)
		end = MAX(at - strlen(next_name) - strlen(" ="), value);
	return end;
}

bool raw_event_parse(const struct known_event *event, const char *text, struct field_value *values,
		     struct text_context *context)
{
	const char *data = find_value(text, "data");

	/* The format of kvm_msr has the prefix. */
	context->has_decimal_raw_fields |=
		data && !starts_with(data, "0x") && !starts_with(text, "[FAILED");
	for (int i = 0; i < TEXT_FIELDS_MAX && event->fields[i].name; i++) {
		const struct known_field *field = &event->fields[i];
		const char *value = find_value(text, field->name);

		if (!value)
			return false;
		if (field->type == FIELD_COMM || field->type == FIELD_STRING) {
			text = end_of_text(value, i + 1 < TEXT_FIELDS_MAX ? field[1].name : NULL);
			values[i].text = (struct piece_of_line){ value, text - value };
		} else if (!raw_number(text, field->name, field->type, &values[i].number,
				       context)) {
			return false;
		}
	}
	return true;
}
