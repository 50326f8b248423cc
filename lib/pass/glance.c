// SPDX-License-Identifier: LGPL-2.1-or-later
#include "dat/timing.h"
#include "pass/glance.h"

/* The table and the guide are both rounded, at the block's ends and at each event. */
#define ROUNDING_HOST_RAW (2 * (STOCK_ROUNDING_RAW + 1))

static enum outlook outlook_of(const struct block_summary *summary, struct span shown_host_raw,
			       struct span lead_host_raw, const struct host_timeline *host,
			       const struct vcpu_thread *thread)
{
	if (span_covers(summary->safe_host_raw, lead_host_raw) &&
	    span_covers(thread->covered_host_raw, shown_host_raw) &&
	    !host_is_blind(host, shown_host_raw))
		return ALL_IN_PLACE;
	if (!spans_overlap(span_widen(summary->possible_host_raw, STOCK_ROUNDING_RAW),
			   lead_host_raw) &&
	    !spans_overlap(thread->covered_host_raw, shown_host_raw))
		return ALL_FAR_OFF;
	return MIXED;
}

struct glance glance_at_block(const struct block_summary *summary, struct span shown_host_raw,
			      const struct host_timeline *host, const struct vcpu_thread *thread)
{
	struct span possible = summary->possible_host_raw, guide = summary->guide_host_raw;
	/* How far the table is after the guide. Two lines are furthest apart at their ends. */
	struct span lead = span_widen(span_join(span_of(shown_host_raw.min - guide.min),
						span_of(shown_host_raw.max - guide.max)),
				      ROUNDING_HOST_RAW);

	if (!span_is_bounded(shown_host_raw) || !span_is_bounded(lead) ||
	    !span_is_bounded(possible) ||
	    !span_is_bounded((struct span){ guide.min + possible.min, guide.max + possible.max }))
		return (struct glance){ .outlook = MIXED };
	return (struct glance){
		outlook_of(summary, span_widen(shown_host_raw, ROUNDING_HOST_RAW), lead, host,
			   thread),
		{ lead.max - possible.max, lead.min - possible.min },
		{ lead.min - possible.max, lead.max - possible.min },
	};
}
