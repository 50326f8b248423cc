/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Why the worst episodes took so long, and whether any may be over a limit. */
#ifndef WHY_EXPLAIN_H
#define WHY_EXPLAIN_H

#include "why/histogram.h"
#include "why/walk.h"

/* At least this many of the worst are explained, to see how many share a cause. */
#define EPISODES_COMPARED 10

struct explained {
	struct episode episode;
	steps_t pieces; /* in time order */
	steps_t steps; /* the sums of each thread's like pieces */
	shares_t shares; /* the first is its cause */
};

struct explanation {
	struct replay *replay;
	struct episode_query query; /* with the kind that the recording has */
	struct histogram all, realtime; /* lengths */
	VEC(struct explained) worst; /* those of real-time tasks first */
	VEC(struct explained) samples; /* chosen at random, with a fixed seed; only their shares */
	uint64_t drops; /* of packets */
	struct explained most_dropping; /* the packet behind which most were dropped */
	struct episode most_proven, most_possible;
	struct episode unfinished; /* the longest that the trace has no end of */
	const char *blind_spot; /* why episodes may be missing altogether, or NULL */
	bool has_overlaps;

	size_t sharing; /* of the worst, those with the first one's cause */
	int64_t typical_length;
	struct share differing; /* in which the first most exceeds the typical */
	int64_t differing_typical;
	notes_t notes;
};

/* Call explanation_free() even after a failure. */
int explain(struct explanation *explanation, struct replay *replay, struct event_logs *logs,
	    const struct episode_query *query);
void explanation_free(struct explanation *explanation);

enum gate {
	GATE_PASSES, /* no episode can be over the limit */
	GATE_FAILS, /* one is proven to be */
	GATE_CANNOT_TELL, /* this adds a note on what to record */
};

/* Returns an enum gate, or -1. Without a limit, give TIME_LIMIT. */
int explain_gate(struct explanation *explanation, int64_t limit_ns);

/* Adds a note if the worst episode cannot be the one that a trigger measured as @late_ns. */
int explain_check_trigger(const struct explanation *explanation, int64_t late_ns, notes_t *notes);

/* Such as "audio in web woke up late by 136 us". */
struct long_text episode_title(const struct replay *replay, const struct episode *episode);

/* A sentence or two about its cause. */
struct long_text episode_text(const struct replay *replay, const struct explained *explained);

#endif
