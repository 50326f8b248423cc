/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An episode is one late thing: a wakeup, a block request, or a span between two markers. */
#ifndef EXPLAIN_EPISODES_H
#define EXPLAIN_EPISODES_H

#include "analyze/histogram.h"
#include "analyze/parts.h"
#include "analyze/tasks.h"
#include "import/log.h"

#define SAMPLES_KEPT 255

enum episode_kind {
	EPISODE_WAKEUP,
	EPISODE_BLOCK,
	EPISODE_SPAN,
};

struct episode {
	struct span time;
	int64_t origin; /* of the first event that tells of it */
	size_t machine;
	struct task task;
	int cpu; /* on which it ends */
	int64_t woken; /* of a wakeup: when, */
	int waker_cpu; /* and where */
	bool is_realtime;
	bool is_estimate; /* it takes in a stall just before or after, which may have delayed it */
};

typedef VEC(struct episode) episodes_t;

struct episode_query {
	enum episode_kind kind;
	const char *start_text, *end_text; /* of a span's markers */
	size_t kept; /* how many of the worst */
};

/* Of the real-time tasks, or of all. */
struct episode_class {
	struct histogram durations, by_part[PARTS];
	struct episode samples[SAMPLES_KEPT]; /* chosen at random, with a fixed seed */
};

struct episodes {
	episodes_t worst; /* those of real-time tasks first */
	struct episode longest;
	struct episode_class all, realtime;
	struct span extent; /* from the first origin to the last end */
	struct episode
		unfinished; /* the longest that the trace has no end of, up to its last event */
	uint64_t unpaired, lost_texts; /* markers */
};

/* Those that overlap the filter's time and pass it. @episodes is zeroed, and must be freed. */
int episodes_find(struct episodes *episodes, struct replay *replay, struct event_logs *logs,
		  const struct episode_query *query);

/* What is wanted of one machine, in place of the filter's time. */
struct episode_share {
	struct episodes *episodes; /* zeroed; or NULL to leave the machine out */
	struct span time;
	const struct parts *parts; /* by which to count them too; or NULL */
};

/* The same for each machine apart, in one reading. There is one of @shares for each. */
int episodes_find_each(const struct episode_share *shares, struct replay *replay,
		       const struct episode_query *query);
void episodes_free(struct episodes *episodes);

/* About the median of a class that is not empty. */
struct episode episode_typical(struct episode_class *class);

#endif
