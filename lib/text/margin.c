// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>
#include <time.h>

#include "base/text.h"
#include "text/head.h"
#include "text/margin.h"

#define DIGITS "0123456789"

/* The tools pad a task's name on the left to this width. */
#define COMM_COLUMNS 16

/* The time of day has its first colon within this many characters of a date's start. */
#define DATE_BYTES_MAX 16

/* As from ts, journalctl, syslog and dmesg -T. The fraction and the zone go with the last word. */
static const char *skip_date(const char *line)
{
	static const char *const formats[] = { "%Y-%m-%d %T", "%Y-%m-%dT%T", "%Y/%m/%d %T",
					       "%b %d %T",    "%a %b %d %T", "%T" };
	const char *start = line + strspn(line, " \t["), *end = NULL,
		   *colon = memchr(start, ':', strnlen(start, DATE_BYTES_MAX));
	struct tm unused;

	if (!colon || strspn(colon, ":" DIGITS) < strlen(":MM:SS"))
		return line;
	for (size_t i = 0; !end && i < ARRAY_SIZE(formats); i++)
		end = strptime(start, formats[i], &unused);
	if (!end)
		return line;
	end += strcspn(end, start > line && start[-1] == '[' ? "]" : " \t");
	end += *end == ']';
	return end + (*end == ' ');
}

/* The kernel dumps its trace to the console with "[SECONDS.FRACTION] " before each line. */
static const char *skip_uptime(const char *line)
{
	const char *end = *line == '[' ? line + 1 + strspn(line + 1, " ." DIGITS) : line;

	return starts_with(end, "] ") && memchr(line, '.', end - line) ? end + strlen("] ") : line;
}

/* "96" before a space, as from cat -n, or "96:", "96-" and "96|". Returns its end, or NULL. */
static const char *skip_number(const char *line)
{
	const char *start = line + strspn(line, " \t"), *end = start + strspn(start, DIGITS);

	if (end == start)
		return NULL;
	if (*end == '-')
		return end[1] == ' ' || !end[1] ? end + 1 : NULL;
	return !strchr(" \t:|", *end) ? NULL : end + (*end != '\0');
}

/* A task may be called "7 zip" or "1:worker". Then its whole name ends where the column does. */
static bool is_part_of_name(const char *line, const struct line_head *rest)
{
	const char *start = line + strspn(line, " "), *end = rest->comm.at + rest->comm.length;

	return !rest->comm.length || (end - line == COMM_COLUMNS && start > line &&
				      rest->comm.at == start + strspn(start, DIGITS) + 1);
}

const char *line_skip_margin(const char *line, bool *is_numbered)
{
	const char *undated = skip_uptime(skip_date(line)), *rest;
	struct line_head head;

	if (undated != line || !(rest = skip_number(line)))
		return undated;
	rest = skip_uptime(skip_date(rest));
	if (!line_head_parse(rest, &head) || head.cpu < 0)
		return *is_numbered || (*rest && line_is_decoration(rest)) ? rest : line;
	if (!*is_numbered && (head.pid < 0 || is_part_of_name(line, &head)))
		return line;
	*is_numbered = true;
	return rest;
}
