// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * An alignment names a window for each event, and drift carries each window's edges to the
 * events around it. But near a short gap the alignment may name the wrong side, and that false
 * bound would shut the truth out. So the corridor is first widened by half, and then narrowed
 * again only by what holds on either side of every gap: a limit that falls in a gap moves to the
 * gap's edge.
 */
#include "vcpu/order.h"

#define LOOKAHEAD_EVENTS 256
#define BLOCK_ROOM (ORDER_BLOCK_EVENTS + LOOKAHEAD_EVENTS + 1)
#define SWEEPS_MAX 16
#define SURE_BOUNDS_MAX 512

struct block {
	struct view events, edges;
	int64_t rate;
	size_t count;
	bool has_carry; /* at[0] is the last event of the block before */
	struct span carry_named, carry_sure;
	struct order_event at[BLOCK_ROOM];
	struct context {
		/* Host time since the event before, at the slowest and the fastest rate. */
		struct span step;
		struct span neighbours; /* its window with the gap on each side */
	} contexts[BLOCK_ROOM];
};

/* The gaps on both sides of a window, with it. For a rank in a gap, nothing. */
static inline struct span neighbours_of(struct view *edges, size_t rank)
{
	if (rank % 2)
		return SPAN_ALL;
	return (struct span){ rank ? view_at(edges, rank - 2) : -TIME_LIMIT,
			      rank < edges->count ? view_at(edges, rank + 1) : TIME_LIMIT };
}

static void load(struct block *block, const struct stretch *stretch, const struct leg *leg,
		 size_t first, size_t end)
{
	int64_t slow = block->rate - rate_drift(block->rate),
		fast = block->rate + rate_drift(block->rate);
	int64_t origin_guest_raw =
		block->count ? block->at[0].guest_raw : view_at(&block->events, first);
	struct span window = SPAN_EMPTY, neighbours = SPAN_ALL, elapsed = span_of(0);
	size_t rank = block->at[0].rank;

	for (size_t index = first; index < end; index++, block->count++) {
		struct order_event *event = &block->at[block->count];
		int64_t guest_raw = view_at(&block->events, index), guide_host_raw;
		struct span before = elapsed;

		if (index == leg->end && leg < vec_last(&stretch->legs))
			leg++;
		guide_host_raw = line_at(&leg->line, guest_raw);
		if (rank % 2 || !span_holds(window, guide_host_raw)) {
			rank = edge_rank(&block->edges, guide_host_raw,
					 MIN((rank + 2) & ~(size_t)1, block->edges.count));
			window = rank % 2 ? SPAN_ALL : window_at(&block->edges, rank);
			neighbours = neighbours_of(&block->edges, rank);
		}
		elapsed = (struct span){ scale_down(guest_raw - origin_guest_raw, slow),
					 scale_up(guest_raw - origin_guest_raw, fast) };
		*event = (struct order_event){ guest_raw, SPAN_ALL, guide_host_raw,
					       window,	  window,   rank };
		block->contexts[block->count] =
			(struct context){ { elapsed.min - before.min, elapsed.max - before.max },
					  neighbours };
	}
}

static inline struct span carry_on(struct span limits, const struct context *next)
{
	return (struct span){ limits.min + next->step.min, limits.max + next->step.max };
}

static inline struct span carry_back(struct span limits, const struct context *own)
{
	return (struct span){ limits.min - own->step.max, limits.max - own->step.min };
}

/* Where each event can be if every window is named rightly. */
static void sweep_named(struct block *block)
{
	struct order_event *at = block->at;
	struct span limits = at[0].named_host_raw;

	for (size_t i = 1; i < block->count; i++)
		at[i].named_host_raw = limits =
			span_meet(at[i].named_host_raw, carry_on(limits, &block->contexts[i]));
	for (size_t i = block->count - 1; i--;)
		at[i].named_host_raw = limits = span_meet(
			at[i].named_host_raw, carry_back(limits, &block->contexts[i + 1]));
}

static int64_t leave_far_gap(struct block *block, size_t i, int64_t limit, bool upper)
{
	size_t rank = edge_rank(&block->edges, limit, block->at[i].rank);

	return rank % 2 ? view_at(&block->edges, rank - upper) : limit;
}

/* Move limits that lie in gaps to the windows. Nearly all are in a gap beside the event's own. */
static inline struct span leave_gaps(struct block *block, size_t i, struct span limits)
{
	struct span neighbours = block->contexts[i].neighbours,
		    inside = span_meet(limits, block->at[i].window);

	if (__builtin_expect(limits.max >= neighbours.max, 0))
		inside.max = leave_far_gap(block, i, limits.max, true);
	if (__builtin_expect(limits.min <= neighbours.min, 0))
		inside.min = leave_far_gap(block, i, limits.min, false);
	return inside;
}

static inline bool spans_differ(struct span a, struct span b)
{
	return (a.min ^ b.min) | (a.max ^ b.max);
}

/* Carry limits forward and back. Returns whether gaps moved any on the way back. */
static bool sweep_sure(struct block *block)
{
	struct order_event *at = block->at;
	struct span limits = at[0].host_raw = leave_gaps(block, 0, at[0].host_raw);
	bool moved = false;

	for (size_t i = 1; i < block->count; i++)
		at[i].host_raw = limits = leave_gaps(
			block, i, span_meet(at[i].host_raw, carry_on(limits, &block->contexts[i])));
	for (size_t i = block->count - 1; i--;) {
		struct span carried =
			span_meet(at[i].host_raw, carry_back(limits, &block->contexts[i + 1]));

		at[i].host_raw = limits = leave_gaps(block, i, carried);
		moved |= spans_differ(limits, carried);
	}
	return moved;
}

/* How far before and after the guide the truth is assumed to stay. */
static struct span capture_range(const struct block *block, size_t end, int64_t spread_host_raw)
{
	struct span range = span_of(0);
	int64_t crossed = 0;

	for (size_t i = block->has_carry; i < end; i++) {
		const struct order_event *event = &block->at[i];
		struct span named = span_meet(event->named_host_raw, SPAN_ALL);

		range = span_join(range, (struct span){ named.min - event->guide_host_raw,
							named.max - event->guide_host_raw });
		/* Limits that cross show that some window is named wrongly. */
		crossed = MAX(crossed, named.min - named.max);
	}
	range = span_join(range, span_widen(span_of(0), crossed));
	range.min = time_clamp((wide_t)range.min + range.min / 2 - 1);
	range.max = time_clamp((wide_t)range.max + range.max / 2 + 1);
	return span_join(range, span_widen(span_of(0), spread_host_raw));
}

/* The range is not measured for the events from @end on, so it must not bind them. */
static void open_up(struct block *block, size_t end, struct span range)
{
	for (struct order_event *event = block->at; event < block->at + end; event++)
		event->host_raw = span_meet((struct span){ event->guide_host_raw + range.min,
							   event->guide_host_raw + range.max },
					    SPAN_ALL);
}

static void solve_block(struct block *block, size_t end, int64_t spread_host_raw)
{
	bool crossed = false;
	struct span range;

	if (block->has_carry)
		block->at[0].named_host_raw = block->carry_named;
	sweep_named(block);
	block->carry_named = block->at[end - 1].named_host_raw;
	range = capture_range(block, end, spread_host_raw);
	open_up(block, end, range);
	if (block->has_carry)
		block->at[0].host_raw = block->carry_sure;
	for (int sweeps = 0; sweeps < SWEEPS_MAX && sweep_sure(block);)
		sweeps++;
	block->carry_sure = block->at[end - 1].host_raw;

	for (struct order_event *event = block->at; event < block->at + end; event++) {
		crossed |= span_is_empty(event->host_raw);
		/* For the rounding of elapsed times. */
		event->host_raw =
			span_meet((struct span){ event->host_raw.min - 1, event->host_raw.max + 1 },
				  SPAN_ALL);
	}
	if (crossed) {
		open_up(block, end, span_widen(range, 1));
		block->carry_named = block->carry_sure = block->at[end - 1].host_raw;
	}
}

static int walk_stretch(struct block *block, const struct stretch *stretch, order_block_fn visit,
			void *context)
{
	block->has_carry = false;
	vec_for_each(leg, &stretch->legs) {
		for (size_t first = leg->first, count; first < leg->end; first += count) {
			size_t skip = block->has_carry;

			count = MIN(leg->end - first, ORDER_BLOCK_EVENTS);
			block->count = skip;
			load(block, stretch, leg, first,
			     MIN(first + count + LOOKAHEAD_EVENTS, stretch->end));
			solve_block(block, skip + count, leg->spread_host_raw);
			if (visit(context, stretch, block->at + skip, count))
				return -1;
			block->at[0] = block->at[skip + count - 1];
			block->contexts[0] = block->contexts[skip + count - 1];
			block->has_carry = true;
		}
	}
	return 0;
}

static int walk_plain(struct block *block, size_t first, size_t end, order_block_fn visit,
		      void *context)
{
	while (first < end) {
		size_t count = MIN(end - first, ORDER_BLOCK_EVENTS);

		for (size_t i = 0; i < count; i++)
			block->at[i] =
				(struct order_event){ .guest_raw = view_at(&block->events, first++),
						      .host_raw = SPAN_ALL,
						      .window = SPAN_EMPTY };
		if (visit(context, NULL, block->at, count))
			return -1;
	}
	return 0;
}

static int walk_run(struct block *block, const struct alignment *alignment, const struct run *run,
		    order_block_fn visit, void *context)
{
	size_t done = 0;

	vec_for_each(stretch, &alignment->stretches) {
		if (stretch->run != run)
			continue;
		if (walk_plain(block, done, stretch->first, visit, context) ||
		    walk_stretch(block, stretch, visit, context))
			return -1;
		done = stretch->end;
	}
	return walk_plain(block, done, run->count, visit, context);
}

int order_walk(const struct alignment *alignment, const struct guest_cpu *cpu,
	       const struct spill *spill, order_block_fn visit, void *context)
{
	struct block *block = alloc_zeroed(1, sizeof(*block));
	int ret = 0;

	if (!block)
		return -1;
	block->rate = alignment->pairing.rate;
	if (alignment->stretches.count)
		block->edges = view_open(&alignment->pairing.thread->edges, spill, 0,
					 alignment->pairing.thread->edges.count);
	for (size_t i = 0; !ret && i < cpu->runs.count; i++) {
		const struct run *run = &cpu->runs.at[i];

		block->events = view_open(&cpu->events, spill, run->first, run->count);
		ret = walk_run(block, alignment, run, visit, context);
		ret |= view_close(&block->events);
	}
	ret |= view_close(&block->edges);
	free(block);
	return ret;
}

struct collector {
	const struct alignment *alignment;
	struct evidence *sure, *fit;
	struct piece named; /* of one block */
	size_t done; /* events of the current stretch */
	size_t stride, gathered;
	struct bound lower, upper; /* the tightest among the events gathered */
	struct span tightest;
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

static int collect_sure(struct collector *collector, struct piece *piece,
			const struct order_event *event, bool is_end)
{
	struct span room = span_mirror(span_error(event->guide_host_raw, event->host_raw));
	struct bound lower = { event->guest_raw, event->host_raw.min };
	struct bound upper = { event->guest_raw, event->host_raw.max };

	if (!collector->gathered++)
		collector->tightest = (struct span){ INT64_MIN, INT64_MAX };
	if (room.min > collector->tightest.min)
		collector->lower = lower;
	if (room.max < collector->tightest.max)
		collector->upper = upper;
	collector->tightest = span_meet(collector->tightest, room);
	if (collector->gathered < collector->stride && !is_end)
		return 0;
	collector->gathered = 0;
	if (push_pair(piece, collector->lower, collector->upper))
		return -1;
	return is_end ? push_pair(piece, lower, upper) : 0;
}

static int push_named(struct piece *piece, const struct order_event *event)
{
	struct span host_raw = span_is_empty(event->named_host_raw) ? span_of(event->guide_host_raw)
								    : event->named_host_raw;

	return push_pair(piece, (struct bound){ event->guest_raw, host_raw.min },
			 (struct bound){ event->guest_raw, host_raw.max });
}

/*
 * A line that keeps to a block's windows, and to the corridor at its two ends, keeps to the
 * corridor throughout. Only the first event of a window can touch its entry, and the last its exit.
 */
static int collect_line(struct piece *fit, struct piece *scratch, const struct order_event *events,
			size_t count)
{
	bounds_t *lower = &scratch->lower, *upper = &scratch->upper;

	lower->count = upper->count = scratch->cells.count = 0;
	if (vec_reserve(lower, count + 2) || vec_reserve(upper, count + 2) ||
	    push_named(scratch, events))
		return -1;
	for (size_t i = 0; i < count; i++) {
		struct span window = events[i].window;

		if (window.min > -TIME_LIMIT && i && events[i - 1].window.min != window.min)
			lower->at[lower->count++] =
				(struct bound){ events[i].guest_raw, window.min };
		if (window.max < TIME_LIMIT && i + 1 < count &&
		    events[i + 1].window.max != window.max)
			upper->at[upper->count++] =
				(struct bound){ events[i].guest_raw, window.max };
	}
	if (push_named(scratch, &events[count - 1]))
		return -1;
	bounds_keep_hull(lower, false);
	bounds_keep_hull(upper, true);
	scratch->cells.at[0].max = events[count - 1].guest_raw;
	scratch->cells.count = 1;
	return piece_add(fit, scratch, 0);
}

/* Where the guide strays from the corridor, the rate changes, and the map may bend at any event. */
static int collect_fit(struct piece *fit, struct piece *scratch, const struct order_event *events,
		       size_t count)
{
	const struct order_event *last = &events[count - 1];

	if (span_holds(events->named_host_raw, events->guide_host_raw) &&
	    span_holds(last->named_host_raw, last->guide_host_raw))
		return collect_line(fit, scratch, events, count);
	for (; events <= last; events++) {
		if (push_named(fit, events))
			return -1;
	}
	return 0;
}

static int collect(void *context, const struct stretch *stretch, const struct order_event *events,
		   size_t count)
{
	struct collector *collector = context;
	struct piece *sure, *fit;
	size_t index, done;

	if (!stretch)
		return 0;
	index = stretch - collector->alignment->stretches.at;
	sure = &collector->sure->pieces.at[index];
	fit = &collector->fit->pieces.at[index];
	done = collector->done;
	collector->done = (done + count) % (stretch->end - stretch->first);
	for (size_t i = 0; i < count; i++) {
		if (collect_sure(collector, sure, &events[i],
				 done + i == 0 || (i + 1 == count && !collector->done)))
			return -1;
	}
	return collect_fit(fit, &collector->named, events, count);
}

int order_evidence(const struct alignment *alignment, struct evidence *sure, struct evidence *fit)
{
	const struct pairing *pairing = &alignment->pairing;
	struct collector collector = { .alignment = alignment,
				       .sure = sure,
				       .fit = fit,
				       .stride = pairing->cpu->events.count / SURE_BOUNDS_MAX + 1 };
	int ret;

	evidence_free(sure);
	evidence_free(fit);
	sure->rate = fit->rate = pairing->rate;
	sure->discarded = alignment->misses;
	vec_for_each(stretch, &alignment->stretches) {
		struct piece piece = { .guest_raw = stretch->guest_raw };

		if (vec_push(&sure->pieces, piece) || vec_push(&fit->pieces, piece))
			return -1;
	}
	ret = order_walk(alignment, pairing->cpu, pairing->spill, collect, &collector);
	piece_free(&collector.named);
	for (size_t i = 0; i < sure->pieces.count; i++) {
		piece_sort(&sure->pieces.at[i]);
		piece_sort(&fit->pieces.at[i]);
	}
	return ret;
}
