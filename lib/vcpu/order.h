/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Event order as evidence: from an alignment to the host times that each event can have. */
#ifndef VCPU_ORDER_H
#define VCPU_ORDER_H

#include "vcpu/align.h"

#define ORDER_BLOCK_EVENTS 2048

struct order_event {
	int64_t guest_raw;
	struct span host_raw; /* where it can be; SPAN_ALL outside the stretches */
	int64_t guide_host_raw; /* where the alignment puts it */
	struct span window; /* the window there; SPAN_ALL in a gap, empty outside the stretches */
	struct span named_host_raw; /* where it can be if every window is named rightly */
	size_t rank; /* of that window or gap among the thread's edges */
};

/* Whether the alignment leaves it in a gap. */
static inline bool order_is_impossible(const struct order_event *event)
{
	return event->rank % 2;
}

/* @stretch is NULL for events that are in none. */
typedef int (*order_block_fn)(void *context, const struct stretch *stretch,
			      const struct order_event *events, size_t count);

/* Visit every event of @cpu. @alignment may have no stretches. */
int order_walk(const struct alignment *alignment, const struct guest_cpu *cpu,
	       const struct spill *spill, order_block_fn visit, void *context);

/*
 * @sure holds whichever windows the events really lie in, thinned to a size that can be stored.
 * @fit takes the alignment at its word.
 */
int order_evidence(const struct alignment *alignment, struct evidence *sure, struct evidence *fit);

#endif
