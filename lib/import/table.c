// SPDX-License-Identifier: LGPL-2.1-or-later
/* A table of events: finding its header and separator, and what its columns mean. */
#include <ctype.h>
#include <stdio.h>

#include "import/cells.h"
#include "import/log.h"

#define SEPARATORS "\t;,|"
#define TITLE_LINES_MAX 100
#define NO_COLUMN SIZE_MAX
#define KEY_SIZE 32

enum role {
	ROLE_TIME,
	ROLE_CPU,
	ROLE_TID,
	ROLE_PID,
	ROLE_TEXT,
	ROLES,
};

struct table {
	struct event_log *log;
	char separator;
	struct row header, row; /* the header has no cells if there is none */
	size_t columns[ROLES];
	int64_t unit_ns; /* that the header names, or 0 */

	struct writer text;
};

/* "Time (ns)" becomes "timens". */
static void make_key(const char *name, char key[KEY_SIZE])
{
	size_t length = 0;

	for (; *name && length + 1 < KEY_SIZE; name++) {
		if (!strncmp(name, "\xc2\xb5", 2) || !strncmp(name, "\xce\xbc", 2))
			key[length++] = 'u';
		else if (isalnum((unsigned char)*name))
			key[length++] = (char)tolower((unsigned char)*name);
	}
	key[length] = '\0';
}

/* Returns the unit in nanoseconds, 0 if none is named, -1 for cycles, or -2 if it is no time. */
static int64_t time_unit(const char *key)
{
	static const char *const stems[] = { "timestamp", "time", "ts", "t", "" };
	static const struct {
		const char *name;
		int64_t ns;
	} units[] = { { "", 0 },
		      { "ns", 1 },
		      { "nsec", 1 },
		      { "nanoseconds", 1 },
		      { "us", 1000 },
		      { "usec", 1000 },
		      { "ms", NS_PER_MS },
		      { "msec", NS_PER_MS },
		      { "s", NS_PER_S },
		      { "sec", NS_PER_S },
		      { "seconds", NS_PER_S },
		      { "cycles", -1 },
		      { "tsc", -1 } };

	for (size_t stem = 0; *key && stem < ARRAY_SIZE(stems); stem++) {
		size_t length = strlen(stems[stem]);

		for (size_t unit = 0;
		     !strncmp(key, stems[stem], length) && unit < ARRAY_SIZE(units); unit++) {
			if (!strcmp(key + length, units[unit].name))
				return units[unit].ns;
		}
	}
	return -2;
}

static enum role role_of(const char *name)
{
	static const struct {
		const char *key;
		enum role role;
	} keys[] = { { "cpu", ROLE_CPU },      { "cpuid", ROLE_CPU }, { "vcpu", ROLE_CPU },
		     { "tid", ROLE_TID },      { "pid", ROLE_PID },   { "text", ROLE_TEXT },
		     { "message", ROLE_TEXT }, { "msg", ROLE_TEXT } };
	char key[KEY_SIZE];

	make_key(name, key);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!strcmp(key, keys[i].key))
			return keys[i].role;
	}
	return time_unit(key) >= -1 ? ROLE_TIME : ROLES;
}

static int take_header(struct table *table)
{
	const struct row *header = &table->header;
	char key[KEY_SIZE];

	for (size_t column = 0; column < header->count; column++) {
		enum role role = role_of(row_cell(header, column));

		if (role == ROLES || (role == ROLE_TEXT && table->columns[role] != NO_COLUMN))
			continue;
		if (table->columns[role] != NO_COLUMN)
			return fail("columns '%s' and '%s' mean the same; rename one",
				    row_cell(header, table->columns[role]),
				    row_cell(header, column));
		table->columns[role] = column;
	}
	make_key(row_cell(header, table->columns[ROLE_TIME]), key);
	table->unit_ns = time_unit(key);
	if (table->unit_ns && (table->unit_ns < 0) != table->log->counts_cycles)
		return fail("column '%s' is not in the clock's unit, which is %s",
			    row_cell(header, table->columns[ROLE_TIME]),
			    table->log->counts_cycles ? "cycles" : "time");
	table->unit_ns = table->log->counts_cycles ? 1 : table->unit_ns;
	return 0;
}

/* How well the line at @at serves as a header: the number of known names, if one is a time's. */
static int header_score(struct table *table, const char *at, size_t line, char separator)
{
	bool has_time = false;
	int score = 0;

	table->header.next = at + (*at == '#');
	table->header.next_line = line;
	if (row_read(&table->header, separator) <= 0 || table->header.line != line)
		return 0;
	for (size_t column = 0; column < table->header.count; column++) {
		enum role role = role_of(row_cell(&table->header, column));

		has_time |= role == ROLE_TIME;
		score += role != ROLES;
	}
	return has_time ? score * COLUMNS_MAX + (int)table->header.count : 0;
}

static bool starts_with_number(const char *at)
{
	size_t digits;

	at += strspn(at, " \"'");
	digits = strspn(at, "0123456789.,");
	return isdigit((unsigned char)*at) &&
	       (at[digits - 1] == ',' || strchr(SEPARATORS "\"\r\nE", at[digits]));
}

/* The last line with a time's name before the numbers start, since a title may have one too. */
static int find_header(struct table *table, const char *text)
{
	const char *found = NULL, *at = text;
	size_t found_line = 0, line = 1;
	int best = 0;

	for (; *at && line <= TITLE_LINES_MAX && !starts_with_number(at); line++) {
		for (const char *separator = SEPARATORS; *separator; separator++) {
			int score = header_score(table, at, line, *separator);

			if (score > best) {
				best = score;
				found = at;
				found_line = line;
				table->separator = *separator;
			}
		}
		at = skip_line_end(at + strcspn(at, "\r\n"));
	}
	table->header.count = 0;
	if (found) {
		header_score(table, found, found_line, table->separator);
		table->row.next = table->header.next;
		table->row.next_line = table->header.next_line;
		return take_header(table) ? fail("line %zu: %s", found_line, failure()) : 0;
	}
	table->row.next = text;
	table->row.next_line = 1;
	table->separator = at[strcspn(at, SEPARATORS "\r\n")];
	if (!table->separator || !strchr(SEPARATORS, table->separator))
		table->separator = '\t';
	table->columns[ROLE_TIME] = 0;
	table->columns[ROLE_TEXT] = 1;
	table->unit_ns = table->log->counts_cycles;
	return 0;
}

static int parse_id(const struct table *table, enum role role, int32_t *id)
{
	const char *cell = row_cell(&table->row, table->columns[role]);
	struct number number;

	if (!*cell || !strcmp(cell, "-") || !strcmp(cell, "-1"))
		return 0;
	if (parse_number(cell, &number))
		return -1;
	/* "1,234" is a grouped number here, and a data frame with gaps writes "3.0". */
	for (; number.decimals && number.decimals != 3 && number.digits % 10 == 0;
	     number.decimals--)
		number.digits /= 10;
	if ((number.decimals && (number.decimals != 3 || number.digits % 1000 == 0)) ||
	    number.digits > INT32_MAX)
		return fail("'%.40s' is not a %s", cell, role == ROLE_CPU ? "CPU" : "PID");
	*id = (int32_t)number.digits;
	return 0;
}

static int parse_time(struct table *table, int64_t *time)
{
	const char *cell = row_cell(&table->row, table->columns[ROLE_TIME]);
	wide_t value, step = table->unit_ns, divisor = 1;
	struct number number;

	if (!*cell)
		return fail("the time is missing");
	if (parse_number(cell, &number))
		return table->header.count
			       ? -1
			       : fail("%s, and no header names a time column; add one, like time,cpu,pid,text",
				      failure());
	while (number.decimals--)
		divisor *= 10;
	if (table->log->counts_cycles && number.digits % divisor)
		return fail("'%.40s' has decimals, but the clock counts cycles", cell);
	value = number.digits * step / divisor;
	if (value > TIME_LIMIT)
		return fail(
			step == NS_PER_S
				? "'%.40s' is too large for seconds, which other rows have; use one unit"
				: "'%.40s' is too large",
			cell);
	step = MAX(step / divisor, 1);
	table->log->resolution =
		(int64_t)(table->log->events.count ? MIN(table->log->resolution, step) : step);
	*time = (int64_t)value;
	return 0;
}

/* The text column, and then any column without a meaning as NAME=VALUE. */
static void gather_text(struct table *table)
{
	const char *text = row_cell(&table->row, table->columns[ROLE_TEXT]);

	table->text.bytes.count = 0;
	put_bytes(&table->text, text, strlen(text));
	for (size_t column = 0; column < table->header.count; column++) {
		const char *name = row_cell(&table->header, column),
			   *cell = row_cell(&table->row, column);

		if (!*cell || !*name || column == table->columns[ROLE_TEXT] ||
		    role_of(name) < ROLE_TEXT)
			continue;
		put_bytes(&table->text, " ", table->text.bytes.count > 0);
		put_bytes(&table->text, name, strlen(name));
		put_bytes(&table->text, "=", 1);
		put_bytes(&table->text, cell, strlen(cell));
	}
}

static bool rows_match(const struct row *a, const struct row *b)
{
	for (size_t column = 0; column < MAX(a->count, b->count); column++) {
		if (strcasecmp(row_cell(a, column), row_cell(b, column)) != 0)
			return false;
	}
	return true;
}

static int add_row(struct table *table)
{
	const struct row *row = &table->row;
	int32_t cpu = ANY_CPU, pid = NO_PID;
	struct number number;
	int64_t time;

	/* Files that were joined repeat the header. */
	if (table->header.count && role_of(row_cell(row, table->columns[ROLE_TIME])) == ROLE_TIME)
		return rows_match(row, &table->header)
			       ? 0
			       : fail("a second header differs from the first; give each table its own --events");
	if (table->header.count && row->count > table->header.count)
		return fail("%zu cells, and the header has %zu; quote any cell that holds '%s'",
			    row->count, table->header.count,
			    table->separator == '\t' ? "a tab" : (char[]){ table->separator, 0 });
	if (parse_time(table, &time))
		return -1;
	if (!table->header.count && (row->count > 2 || !parse_number(row_cell(row, 1), &number)))
		return fail("no header says what the columns are; add one, like time,cpu,pid,text");
	if (parse_id(table, ROLE_CPU, &cpu) || parse_id(table, ROLE_PID, &pid) ||
	    parse_id(table, ROLE_TID, &pid))
		return -1;
	gather_text(table);
	return table->text.failed ? -1
				  : log_add(table->log, time, cpu, pid,
					    (char *)table->text.bytes.at, table->text.bytes.count);
}

/* A spreadsheet saves 12.000 as 12, so one time with decimals makes all of them seconds. */
static void find_unit(struct table *table)
{
	struct row start = table->row;
	struct number number;

	table->unit_ns = 1;
	while (table->unit_ns == 1 && row_read(&table->row, table->separator) > 0) {
		if (!parse_number(row_cell(&table->row, table->columns[ROLE_TIME]), &number) &&
		    number.decimals)
			table->unit_ns = NS_PER_S;
	}
	table->row.next = start.next;
	table->row.next_line = start.next_line;
}

int parse_table(struct event_log *log, const char *text)
{
	struct table table = { .log = log };
	int ret;

	for (int role = 0; role < ROLES; role++)
		table.columns[role] = NO_COLUMN;
	ret = find_header(&table, text);
	if (!ret && !table.unit_ns)
		find_unit(&table);
	for (int more = 1; !ret && more;) {
		more = row_read(&table.row, table.separator);
		if (more < 0 || (more && add_row(&table)))
			ret = fail("line %zu: %s", table.row.line, failure());
	}
	vec_free(&table.header.cells.bytes);
	vec_free(&table.row.cells.bytes);
	vec_free(&table.text.bytes);
	return ret;
}
