/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How each of this machine's clocks relates to its counter, at one moment. */
#ifndef CLOCK_SNAPSHOT_H
#define CLOCK_SNAPSHOT_H

#include "base/clockname.h"
#include "base/fail.h"
#include "clock/perf.h"

/* After those of enum user_clock come the clocks that only a trace marker can read. */
enum {
	SNAPSHOT_LOCAL = USER_CLOCK_COUNT,
	SNAPSHOT_GLOBAL,
	SNAPSHOT_CLOCKS,
};

#define REASON_MAX 160

struct clock_line {
	struct reading reading; /* its cycles are empty if the clock is not known */
	int64_t ns_per_cycle; /* a rate: the best guess */
	struct span measured_rates; /* while the snapshot was taken */
	struct span rates; /* at any time, barring a step */
	/* The same as an error around the best guess, for reading the clock quickly. */
	int64_t half_width_cycles, error_ns, error_ns_per_cycle;
	const char *source;
	char absent[REASON_MAX];
};

struct snapshot {
	struct counter_scale scale;
	char page_absent[REASON_MAX]; /* why the scale had to be measured */
	struct clock_line lines[SNAPSHOT_CLOCKS];
	int trace_clock; /* the line of the clock that tracefs is set to, or -1 */
	char trace_absent[REASON_MAX];
};

/* Takes about 20 ms. With @may_trace it tries to make private tracefs instances. */
int snapshot_take(struct snapshot *snapshot, bool may_trace);

/* The name of a line in tracefs, or NULL. */
const char *snapshot_trace_name(int line);

static inline bool line_is_known(const struct clock_line *line)
{
	return !span_is_empty(line->reading.cycles);
}

/* Between known lines. Returns the best guess; the truth is in @range. */
int64_t snapshot_convert(const struct snapshot *snapshot, int from, int64_t time, int to,
			 struct span *range);

#endif
