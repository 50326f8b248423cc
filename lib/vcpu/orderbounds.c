// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/order.h"
#include "vcpu/orderbounds.h"

#define SURE_BOUNDS_MAX 512

struct collector {
	struct alignment *alignment;
	struct evidence *sure, *fit;
	struct piece named; /* of one block */
	size_t done; /* events of the current stretch */
	size_t stride, gathered;
	struct bound lower, upper; /* the tightest among the events gathered */
	struct span tightest_host_raw; /* their distances from the guide */
};

static int push_pair(struct piece *piece, struct bound lower, struct bound upper)
{
	struct span cell = span_join(span_of(lower.guest_raw), span_of(upper.guest_raw));

	if (lower.host_raw > -TIME_LIMIT / 2 && vec_push(&piece->lower, lower))
		return -1;
	if (upper.host_raw < TIME_LIMIT / 2 && vec_push(&piece->upper, upper))
		return -1;
	return vec_push(&piece->cells, cell);
}

static int push_span(struct piece *piece, int64_t guest_raw, struct span host_raw)
{
	return push_pair(piece, (struct bound){ guest_raw, host_raw.min },
			 (struct bound){ guest_raw, host_raw.max });
}

static void gather(struct collector *collector, const struct order_block *block, size_t first,
		   size_t end)
{
	struct span tightest = collector->gathered ? collector->tightest_host_raw
						   : (struct span){ INT64_MIN, INT64_MAX };

	for (size_t i = first; i < end; i++) {
		struct span sure = block->host_raw[i];

		if (sure.min - block->guide_host_raw[i] > tightest.min) {
			tightest.min = sure.min - block->guide_host_raw[i];
			collector->lower = (struct bound){ block->guest_raw[i], sure.min };
		}
		if (sure.max - block->guide_host_raw[i] < tightest.max) {
			tightest.max = sure.max - block->guide_host_raw[i];
			collector->upper = (struct bound){ block->guest_raw[i], sure.max };
		}
	}
	collector->tightest_host_raw = tightest;
	collector->gathered += end - first;
}

/* The first and last event of a stretch, and between them the tightest of every stride. */
static int collect_sure(struct collector *collector, struct piece *piece,
			const struct order_block *block)
{
	size_t total = block->stretch->end - block->stretch->first;

	for (size_t i = block->first; i < block->end;) {
		size_t count = collector->done ? MIN(block->end - i,
						     collector->stride - collector->gathered)
					       : 1;
		bool is_end = !collector->done || collector->done + count == total;

		gather(collector, block, i, i + count);
		i += count;
		collector->done = (collector->done + count) % total;
		if (collector->gathered < collector->stride && !is_end)
			continue;
		collector->gathered = 0;
		if (push_pair(piece, collector->lower, collector->upper) ||
		    (is_end && push_span(piece, block->guest_raw[i - 1], block->host_raw[i - 1])))
			return -1;
	}
	return 0;
}

static int push_named(struct piece *piece, const struct order_block *block, size_t i)
{
	struct span named = block->named_host_raw[i];

	return push_span(piece, block->guest_raw[i],
			 span_is_empty(named) ? span_of(block->guide_host_raw[i]) : named);
}

/* The distances from the guide that a line can have if it keeps to the corridor at both ends. */
static struct span line_reach(const struct order_block *block)
{
	size_t last = block->end - 1;
	struct span error =
		span_join(span_error(block->guide_host_raw[block->first],
				     block->named_host_raw[block->first]),
			  span_error(block->guide_host_raw[last], block->named_host_raw[last]));

	/* A tick more, for the guide's rounding. */
	return span_widen(span_mirror(error), 1);
}

/*
 * A line that keeps to a block's windows, and to the corridor at its two ends, keeps to the
 * corridor throughout. It can touch only the few edges that are within its reach.
 */
static int collect_line(struct piece *fit, struct piece *scratch, const struct order_block *block)
{
	bounds_t *lower = &scratch->lower, *upper = &scratch->upper;
	size_t first = block->first, end = block->end;
	struct span reach = line_reach(block);
	struct bound *next_lower, *next_upper;

	lower->count = upper->count = scratch->cells.count = 0;
	if (vec_reserve(lower, end + 2) || vec_reserve(upper, end + 2) ||
	    push_named(scratch, block, first))
		return -1;
	next_lower = lower->at + lower->count;
	next_upper = upper->at + upper->count;
	/* Without branches, which would be guessed wrongly. */
	for (size_t i = first; i < end; i++) {
		struct span window = block->window[i];

		*next_lower = (struct bound){ block->guest_raw[i], window.min };
		*next_upper = (struct bound){ block->guest_raw[i], window.max };
		next_lower += (window.min - block->guide_host_raw[i] > reach.min) &
			      (window.min > -TIME_LIMIT);
		next_upper += (window.max - block->guide_host_raw[i] < reach.max) &
			      (window.max < TIME_LIMIT);
	}
	lower->count = next_lower - lower->at;
	upper->count = next_upper - upper->at;
	if (push_named(scratch, block, end - 1))
		return -1;
	bounds_keep_hull(lower, false);
	bounds_keep_hull(upper, true);
	scratch->cells.at[0].max = block->guest_raw[end - 1];
	scratch->cells.count = 1;
	return piece_add(fit, scratch, 0);
}

static bool guide_fits(const struct order_block *block, size_t i)
{
	return span_holds(block->named_host_raw[i], block->guide_host_raw[i]);
}

/* Where the guide strays from the corridor, the rate changes, and the map may bend at any event. */
static int collect_fit(struct piece *fit, struct piece *scratch, const struct order_block *block)
{
	if (guide_fits(block, block->first) && guide_fits(block, block->end - 1))
		return collect_line(fit, scratch, block);
	for (size_t i = block->first; i < block->end; i++) {
		if (push_named(fit, block, i))
			return -1;
	}
	return 0;
}

static int collect(void *context, const struct order_block *block)
{
	struct collector *collector = context;
	size_t index;

	if (!block->stretch)
		return 0;
	index = block->stretch - collector->alignment->stretches.at;
	if (vec_push(&collector->alignment->summaries, block->summary) ||
	    collect_sure(collector, &collector->sure->pieces.at[index], block))
		return -1;
	return collect_fit(&collector->fit->pieces.at[index], &collector->named, block);
}

int order_evidence(struct alignment *alignment, struct evidence *sure, struct evidence *fit)
{
	const struct pairing *pairing = &alignment->pairing;
	struct collector collector = { .alignment = alignment,
				       .sure = sure,
				       .fit = fit,
				       .stride = pairing->cpu->events.count / SURE_BOUNDS_MAX + 1 };
	int ret;

	alignment->summaries.count = 0;
	evidence_free(sure);
	evidence_free(fit);
	sure->rate = fit->rate = pairing->rate;
	sure->discarded = alignment->misses;
	vec_for_each(stretch, &alignment->stretches) {
		struct piece piece = { .guest_raw = stretch->guest_raw };

		if (vec_push(&sure->pieces, piece) || vec_push(&fit->pieces, piece))
			return -1;
	}
	ret = order_walk(alignment, pairing->cpu, pairing->spill,
			 &(struct order_visitor){ NULL, collect, &collector });
	piece_free(&collector.named);
	for (size_t i = 0; i < sure->pieces.count; i++) {
		piece_sort(&sure->pieces.at[i]);
		piece_sort(&fit->pieces.at[i]);
	}
	return ret;
}
