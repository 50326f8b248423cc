/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * What comes before an event's own text, in a line of ftrace, trace-cmd report or perf script:
 *
 *   [FILE: ] [INSTANCE: ] COMM-PID [(TGID)] [CPU] [FLAGS] TIME: EVENT: TEXT
 *   COMM-PID CPUFLAGS TIME: EVENT: TEXT                 (the latency format)
 *   [COMM] [PID[/TID]] [[CPU]] TIME: [PERIOD] [SYSTEM:]EVENT: TEXT
 */
#ifndef TEXT_HEAD_H
#define TEXT_HEAD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* In an event's common_flags. */
#define TRACE_FLAG_NEED_RESCHED 0x04
#define TRACE_FLAG_HARDIRQ 0x08
#define TRACE_FLAG_SOFTIRQ 0x10

/* A part of a line. */
struct piece_of_line {
	const char *at;
	size_t length;
};

struct line_head {
	struct piece_of_line file, instance, comm; /* each may be empty */
	struct piece_of_line event; /* without its system; empty if the line names none */
	const char *after_time, *text;
	int64_t time, resolution; /* one unit of the last digit */
	int32_t pid, cpu; /* -1 if the line does not say */
	bool counts_cycles; /* the time is a bare integer; otherwise it is in nanoseconds */
	bool is_perf, has_flags, in_hardirq, in_softirq, needs_resched;
};

/* @line ends with a NUL. Returns whether it has such a head. */
bool line_head_parse(const char *line, struct line_head *head);

/* Take "FILE: " and "INSTANCE: " off the start of @rest, which is at most @plain_length long
 * without them. */
void line_prefixes_parse(struct piece_of_line *rest, size_t plain_length, struct line_head *head);

/* Removes a mail's quoting and indentation, a web page's no-break spaces, and colours. */
char *line_unquote(char *line);

/* Whether people or grep write such a line where they leave others out. */
bool line_marks_omission(const char *line);

/* ftrace's "CPU:1 [LOST 5 EVENTS]", trace-cmd's "CPU:1 [5 EVENTS DROPPED]", or a wrapped buffer. */
bool line_tells_of_loss(const char *line, uint64_t *cpu);

/* Whether the tools print such a line around their events. */
bool line_is_decoration(const char *line);

static inline bool piece_is(struct piece_of_line piece, const char *text)
{
	return piece.length == strlen(text) && !memcmp(piece.at, text, piece.length);
}

/* "SECONDS[.FRACTION]", also with a comma. Returns its end, or NULL. */
const char *parse_seconds(const char *text, int64_t *ns, int64_t *resolution_ns);

#endif
