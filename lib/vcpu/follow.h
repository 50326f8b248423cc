/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Following an alignment from one place, event by event, for as long as it keeps fitting. */
#ifndef VCPU_FOLLOW_H
#define VCPU_FOLLOW_H

#include "vcpu/track.h"

/* Events that one line places. */
struct leg {
	size_t first, end; /* in the run */
	struct line line;
	int64_t spread_host_raw; /* how far other lines that also fit are from it */
};

typedef VEC(struct leg) legs_t;

enum ending {
	ENDS_WITH_TRACE, /* the events or the host's coverage ran out */
	ENDS_AT_WRITE,
	ENDS_BROKEN,
	ENDS_VAGUE, /* too many alignments fit to follow them all */
};

struct path {
	legs_t legs;
	size_t end;
	enum ending ending;
	size_t windows; /* that hold events */
	size_t misses; /* gaps that hold events */
	struct bundle at_start; /* what the first leg allows at its first event */
	struct bundle at_end;
};

/*
 * Follow the lines of @bundle from event @first up to @end. With @trusted, the truth is known to
 * be in the bundle, so vagueness is no reason to stop. @path is zeroed or was used before.
 */
int follow(struct track *track, const struct bundle *bundle, size_t first, size_t end, bool trusted,
	   struct path *path);

#endif
