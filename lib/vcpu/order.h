/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From an alignment to the host times that event order leaves for each event. */
#ifndef VCPU_ORDER_H
#define VCPU_ORDER_H

#include "vcpu/align.h"

#define ORDER_BLOCK_EVENTS 2048
#define ORDER_LOOKAHEAD_EVENTS 256
#define ORDER_BLOCK_ROOM (1 + ORDER_BLOCK_EVENTS + ORDER_LOOKAHEAD_EVENTS)

/*
 * Events of one leg, or of no stretch. Each property has an array of its own, since every sweep
 * reads only a few and is bound by the cache.
 */
struct order_block {
	size_t first, end; /* its own events; the others are there to bound them */
	int64_t guest_raw[ORDER_BLOCK_ROOM];
	struct span host_raw[ORDER_BLOCK_ROOM]; /* where it can be; SPAN_ALL without a stretch */
	/* Where the alignment puts it: SPAN_ALL in a gap, and empty without a stretch. */
	struct span window[ORDER_BLOCK_ROOM];
	size_t rank[ORDER_BLOCK_ROOM]; /* of that window or gap among the thread's edges */

	const struct stretch *stretch; /* if NULL, what follows is not set */
	int64_t guide_host_raw[ORDER_BLOCK_ROOM]; /* the leg's line */
	struct span named_host_raw[ORDER_BLOCK_ROOM]; /* where it can be if the windows are right */
	struct block_summary summary;
};

/* Whether the alignment leaves an event in a gap. */
static inline bool order_is_impossible(const struct order_block *block, size_t i)
{
	return block->rank[i] % 2;
}

struct order_visitor {
	/* May be NULL. A block whose summary is enough is neither read nor solved. */
	bool (*summary_is_enough)(void *context, const struct block_summary *summary);
	int (*visit)(void *context, const struct order_block *block);
	void *context;
};

/* Visit every event of @cpu. @alignment may have no stretches. */
int order_walk(const struct alignment *alignment, const struct guest_cpu *cpu,
	       const struct spill *spill, const struct order_visitor *visitor);

#endif
