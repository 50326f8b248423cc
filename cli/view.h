/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the viewers share: the replay, its filters and outside events. */
#ifndef CLI_VIEW_H
#define CLI_VIEW_H

#include "why/episodes.h"
#include "present.h"

enum {
	OPT_GUEST = OPT_OWN,
	OPT_VCPU,
	OPT_TASK,
	OPT_START,
	OPT_END,
	OPT_AROUND,
	OPT_WITHIN,
	OPT_EVENTS,
	OPT_BLOCK,
	OPT_BETWEEN,
	OPT_NET,
	OPT_KEY,
	OPT_VIEW_OWN,
};

/* clang-format off */
#define TIME_OPTIONS \
	{ "start", required_argument, NULL, OPT_START }, \
	{ "end", required_argument, NULL, OPT_END }, \
	{ "around", required_argument, NULL, OPT_AROUND }, \
	{ "within", required_argument, NULL, OPT_WITHIN }
#define VIEW_OPTIONS \
	INPUT_OPTIONS, \
	TIME_OPTIONS, \
	{ "guest", required_argument, NULL, OPT_GUEST }, \
	{ "vcpu", required_argument, NULL, OPT_VCPU }, \
	{ "task", required_argument, NULL, OPT_TASK }
#define EPISODE_OPTIONS \
	{ "block", no_argument, NULL, OPT_BLOCK }, \
	{ "net", no_argument, NULL, OPT_NET }, \
	{ "key", required_argument, NULL, OPT_KEY }, \
	{ "between", required_argument, NULL, OPT_BETWEEN }
#define EVENTS_OPTION { "events", required_argument, NULL, OPT_EVENTS }
/* clang-format on */

#define TIME_USAGE(within)                                                       \
	"  --start T         only from T, a time as trace-cmd report shows it\n" \
	"  --end T           only up to T\n"                                     \
	"  --around T        only near T\n"                                      \
	"  --within TIME     how near (default: " within ")\n" INPUT_USAGE
#define VIEW_USAGE(within)                          \
	"  --guest NAME      only this guest\n"     \
	"  --vcpu N          only this guest CPU\n" \
	"  --task TASK       only the task with this name or PID\n" TIME_USAGE(within)
#define EPISODE_USAGE                                                                                \
	"  --block           ask about the guests' block requests, in place of wakeups\n"            \
	"  --net             ask about the packets between the host and its guests\n"                \
	"  --between START END\n"                                                                    \
	"                    ask about the spans between markers with these texts, or tracepoints\n" \
	"  --key NAME        pair their ends by this field, or by NAME=value in their texts\n"
#define EVENTS_USAGE                        \
	"  --events MACHINE:[CLOCK:]FILE\n" \
	"                    add the events of a log, a table, JSON lines, perf script or LTTng\n"

struct view_request {
	struct filter filter;
	const char *start, *end, *around, *within; /* their unit depends on the recording */
	VEC(const char *) logs;
	struct episode_query query;
	int64_t within_ns; /* the default */
	int64_t margin_ns; /* to read at least, around a span of time; 0 reads the whole recording
			    */
};

#define VIEW_REQUEST(within, margin)                                        \
	((struct view_request){ .filter = { .vcpu = -1, .time = SPAN_ALL }, \
				.within_ns = (within),                      \
				.margin_ns = (margin) })

#define EVENTS_WITHIN_NS 500000
#define EVENTS_MARGIN_NS (100 * NS_PER_MS)

/* A program marks an episode only after its end, and it may have begun long before. */
#define EPISODES_WITHIN_NS (10 * NS_PER_MS)

struct recording_view {
	struct view_request request;
	struct pass pass;
	struct replay replay;
	struct event_logs logs;
	notes_t notes;
};

/* For struct option_parser, with a view as its context. */
int view_take_option(void *context, int option, const char *value);

/* The view's request is set. Call recording_view_close() even after a failure. */
int recording_view_open(struct recording_view *view, const struct arguments *arguments,
			bool all_formats);

/* The same, for a recording that is open already. */
int recording_view_start(struct recording_view *view, bool all_formats);

void recording_view_close(struct recording_view *view);

/* Print the notes to standard error. */
void view_warn(const struct recording_view *view);

#endif
