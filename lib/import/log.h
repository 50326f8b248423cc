/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Events from outside the kernel's trace: reading them, and placing them in a replay. */
#ifndef IMPORT_LOG_H
#define IMPORT_LOG_H

#include "replay/replay.h"
#include "recording/timebase.h"

/* Input past these is refused; docs/limits.md lists them. */
#define LOG_BYTES_MAX (256 << 20)
#define LOG_EVENTS_MAX 2000000
#define LOG_LINE_MAX 65536

struct log_event {
	int64_t time; /* as read, on the log's clock; once placed, the replay's */
	int64_t error; /* of the placed time, or TIME_LIMIT */
	int64_t error_to_trace; /* the part that is against its own machine's events */
	int32_t cpu, pid; /* ANY_CPU and NO_PID if the log does not say */
	uint32_t text; /* an offset in the log's texts */
	bool uncertain; /* it is within its error of a context switch */
	struct task task; /* that the context switches show */
};

struct event_log {
	const char *path;
	char name[NAME_SIZE]; /* the path's last part, harmless */
	struct clock_id clock;
	int format_clock; /* that its format has, or NO_CLOCK */
	bool counts_cycles;
	int64_t resolution; /* one unit of the last digit in the file, if that is coarser than 1 */
	VEC(struct log_event) events;
	struct writer texts;
	size_t next; /* the first event that has not been handed out */
};

struct event_logs {
	struct timebase timebase;
	VEC(struct event_log) logs;
	notes_t notes;
};

/*
 * Read each MACHINE:[CLOCK:]FILE in @specs, put its events on the replay's timeline and give them
 * their tasks, which runs the replay. Call logs_close() even after a failure.
 */
int logs_open(struct event_logs *logs, struct replay *replay, const char *const *specs,
	      size_t count);
void logs_close(struct event_logs *logs);

/* Hand out the earliest event left, if it is before @time. Sets @log to the one that it is from. */
struct log_event *logs_next(struct event_logs *logs, int64_t time, struct event_log **log);

/* Hand them all out again. */
void logs_rewind(struct event_logs *logs);

/* Whether the replay's filter lets an event through. */
bool filter_takes_log_event(const struct replay *replay, const struct event_log *log,
			    const struct log_event *event);

/* The task to show: that of the switches, else its own. */
static inline struct task log_event_task(const struct log_event *event)
{
	return event->task.pid != NO_PID ? event->task : (struct task){ .pid = event->pid };
}

static inline bool log_event_disagrees(const struct log_event *event)
{
	return event->pid != NO_PID && event->task.pid != NO_PID && event->pid != event->task.pid;
}

/* Harmless text. */
static inline const char *log_event_text(const struct event_log *log, const struct log_event *event)
{
	return (const char *)log->texts.bytes.at + event->text;
}

/* Reading. A log starts with its path, clock and counts_cycles set. */
int log_read(struct event_log *log, notes_t *notes);
void log_free(struct event_log *log);

/* Any kind of text, in UTF-8 and followed by a NUL. */
int log_parse(struct event_log *log, const char *text, size_t size, notes_t *notes);

/* Private to import/. */
int log_add(struct event_log *log, int64_t time, int32_t cpu, int32_t pid, const char *text,
	    size_t length);
int parse_json_lines(struct event_log *log, const char *text);
int parse_table(struct event_log *log, const char *text);
int read_lttng(struct event_log *log);

/* Returns 1, 0 if none of its first lines is one of a log, or -1. */
int parse_line_log(struct event_log *log, const char *text, notes_t *notes);

/* libbabeltrace2 2.0 never returns from CTF metadata whose last packet is cut short. */
int check_ctf_metadata(int fd, uint64_t size);

/* Not every '#' starts one: "#N/A" is a cell, and a task may be named "#1". */
static inline bool is_comment(const char *line)
{
	return *line == '#' && strchr(" #\r\n", line[1]);
}

/* Past the CR, LF or CRLF at @at, if there is one. */
static inline const char *skip_line_end(const char *at)
{
	at += *at == '\r';
	return at + (*at == '\n');
}

#endif
