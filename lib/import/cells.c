// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "import/cells.h"
#include "import/log.h"

#define DIGITS_MAX 28
#define GROUP_DIGITS 3

/* The length of the space at @at, which may be a no-break one, or 0. */
static size_t space_length(const char *at, char separator)
{
	if ((*at == ' ' || *at == '\t') && *at != separator)
		return 1;
	return !strncmp(at, "\xc2\xa0", 2) ? 2 : !strncmp(at, "\xe2\x80\xaf", 3) ? 3 : 0;
}

static const char *skip_spaces(const char *at, char separator)
{
	while (space_length(at, separator))
		at += space_length(at, separator);
	return at;
}

static int read_quoted(struct row *row, char separator)
{
	size_t start = row->cells.bytes.count, first_line = row->next_line;
	const char *at = row->next + 1;

	for (; *at != '"' || *++at == '"'; at++) {
		if (!*at || row->cells.bytes.count - start > LOG_LINE_MAX)
			return fail("a quote is never closed");
		row->next_line += *at == '\n' || (*at == '\r' && at[1] != '\n');
		if (*at != '\r' || at[1] != '\n')
			put_bytes(&row->cells, at, 1);
	}
	row->next = skip_spaces(at, separator);
	/* Otherwise a stray quote would swallow the rows up to the next one. */
	if (row->next_line != first_line && *row->next != separator && !strchr("\r\n", *row->next))
		return fail("a quote is not closed on this line or at the end of a cell");
	row->next = at;
	return 0;
}

static int read_cell(struct row *row, char separator)
{
	const char *at, *end;

	row->next = skip_spaces(row->next, separator);
	if (*row->next == '"' && read_quoted(row, separator))
		return -1;
	for (at = end = row->next; *at && *at != separator && *at != '\r' && *at != '\n';) {
		size_t space = space_length(at, separator);

		at += MAX(space, 1);
		end = space ? end : at;
	}
	put_bytes(&row->cells, row->next, end - row->next);
	put_zeros(&row->cells, 1);
	row->next = at;
	return row->cells.failed ? -1 : 0;
}

static int read_cells(struct row *row, char separator)
{
	for (size_t column = 0;; column++, row->next++) {
		size_t offset = row->cells.bytes.count;

		if (read_cell(row, separator))
			return -1;
		if (column < COLUMNS_MAX)
			row->offsets[column] = offset;
		if (row->cells.bytes.at[offset])
			row->count = column + 1;
		if (row->count > COLUMNS_MAX)
			return fail("more than the limit of %d columns", COLUMNS_MAX);
		if (*row->next != separator)
			return 0;
	}
}

int row_read(struct row *row, char separator)
{
	for (row->count = 0; !row->count && *row->next; row->next_line++) {
		row->line = row->next_line;
		row->cells.bytes.count = 0;
		if (is_comment(row->next))
			row->next += strcspn(row->next, "\r\n");
		else if (read_cells(row, separator))
			return -1;
		row->next = skip_line_end(row->next);
	}
	return row->count > 0;
}

/* The last point or comma, unless there is another of its kind, which makes both group marks. */
static const char *find_decimal_mark(const char *text)
{
	const char *point = strrchr(text, '.'), *comma = strrchr(text, ',');
	const char *last = !point || (comma && comma > point) ? comma : point;

	return last && strchr(text, *last) == last ? last : NULL;
}

static size_t group_mark_length(const char *at)
{
	size_t length = *at && strchr(".,'_", *at) ? 1 : space_length(at, '\t');

	return length && strspn(at + length, "0123456789") == GROUP_DIGITS ? length : 0;
}

int parse_number(const char *text, struct number *number)
{
	/* A leading apostrophe is how a spreadsheet is told to keep all digits. */
	const char *at = text + strspn(text, "'+"), *mark = find_decimal_mark(at);
	int64_t exponent;
	int count = 0;

	*number = (struct number){ 0 };
	while (*at && count <= DIGITS_MAX) {
		if (isdigit((unsigned char)*at)) {
			number->digits = number->digits * 10 + (*at - '0');
			number->decimals += mark && at > mark;
			count++;
		} else if (at != mark && (!count || !group_mark_length(at))) {
			break;
		}
		at += at == mark ? 1 : MAX(group_mark_length(at), 1);
	}
	if (count && toupper((unsigned char)*at) == 'E' &&
	    !parse_integer(at + 1 + (at[1] == '+'), -DIGITS_MAX, DIGITS_MAX, &exponent)) {
		if (exponent > number->decimals)
			return fail(
				"'%.40s' has an exponent that drops digits, probably from a spreadsheet; save the column as text",
				text);
		number->decimals -= (int)exponent;
		count = MAX(count, number->decimals);
		at = "";
	}
	return *at || !count || count > DIGITS_MAX ? fail("'%.40s' is not a number", text) : 0;
}
