/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A stretch: a part of a run that one alignment explains, followed both ways from one place. */
#ifndef VCPU_STRETCH_H
#define VCPU_STRETCH_H

#include "vcpu/follow.h"

/* A chance of e^-40 leaves none among all the offsets and rates that a search can try. */
#define SIGNIFICANT_NATS 40.0
/* Once the pair is known to belong together, a further stretch need only beat its rivals. */
#define FURTHER_NATS 24.0
#define PLENTY_NATS 200.0

enum side {
	BEFORE,
	AFTER,
};

struct stretch {
	const struct run *run;
	size_t first, end; /* the events that certainly belong to it */
	struct span guest_raw; /* those, and the ones that may */
	legs_t legs;
	enum ending endings[2];
	struct bundle edges[2]; /* the lines that fit at its first and last event */
	size_t windows, misses;
	double nats;
};

/* The events that a search may place, and the host times that are left for them. */
struct hole {
	size_t first, end;
	struct span host_raw;
	double needed_nats;
};

/* Follow @bundle forward from event @from, and back from the one before. */
int stretch_follow(struct track *track, const struct bundle *bundle, size_t from,
		   const struct hole *hole, bool trusted, struct stretch *stretch);

/* Follow a broken end further, at any rate, but not past event @limit. */
int stretch_resume(struct track *track, struct stretch *stretch, enum side side, size_t limit);

/* Give up the events outside @first up to @end. */
void stretch_trim(struct stretch *stretch, size_t first, size_t end);

/* The line of the leg that holds event @index, or of the nearest. */
const struct line *stretch_line(const struct stretch *stretch, size_t index);

/* Misses, and ends at which it stopped fitting. */
size_t stretch_flaws(const struct stretch *stretch);

static inline struct bundle bundle_mirror(struct bundle bundle)
{
	return (struct bundle){ -bundle.guest_raw, span_mirror(bundle.host_raw), bundle.rates };
}

#endif
