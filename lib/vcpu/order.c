// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * An alignment names a window for each event, and drift carries each window's edges to the
 * events around it. But near a short gap the alignment may name the wrong side, and that false
 * bound would shut the truth out. So the corridor is first widened by half, and then narrowed
 * again only by what holds on either side of every gap: a limit that falls in a gap moves to the
 * gap's edge.
 */
#include "vcpu/order.h"

#define SWEEPS_MAX 16

struct walk {
	const struct alignment *alignment;
	const struct order_visitor *visitor;
	struct view events, edges;
	size_t rank; /* near the coming events */
	size_t blocks_done; /* in stretches */
	struct block_carry carry;

	struct order_block block;
	size_t loaded; /* the block's events, with one before and some after them */
	bool has_impossible; /* among them */
	/* Host time since the event before, at the slowest and the fastest rate. */
	struct span step[ORDER_BLOCK_ROOM];
	/* Each event's window with the gap on each side. */
	struct span neighbours[ORDER_BLOCK_ROOM];
};

static void name_windows(struct walk *walk, struct line guide, size_t first, size_t end)
{
	struct order_block *block = &walk->block;
	struct finder finder;

	finder_open(&finder, &walk->edges, walk->rank);
	for (size_t i = first; i < end; i++) {
		int64_t host_raw = line_at(&guide, block->guest_raw[i]);
		struct span window = finder_seek(&finder, host_raw);

		block->guide_host_raw[i] = host_raw;
		block->window[i] = window;
		block->rank[i] = finder_rank(&finder);
		walk->neighbours[i] = finder_neighbours(&finder);
		if (__builtin_expect(host_raw < window.min, 0)) {
			block->window[i] = walk->neighbours[i] = SPAN_ALL;
			block->rank[i]--;
			walk->has_impossible = true;
		}
	}
	walk->rank = finder_rank(&finder);
}

/* Load events @first up to @end for a block in @leg. The first may be in the leg before. */
static void load(struct walk *walk, const struct leg *leg, size_t first, size_t end)
{
	const struct leg *last = vec_last(&walk->block.stretch->legs);

	walk->loaded = end - first;
	walk->has_impossible = false;
	view_copy(&walk->events, first, walk->loaded, walk->block.guest_raw);
	leg -= first < leg->first;
	for (size_t from = first, to; from < end; from = to, leg++) {
		to = leg == last ? end : MIN(leg->end, end);
		name_windows(walk, leg->line, from - first, to - first);
	}
}

static inline struct span carry_on(struct span limits, struct span step)
{
	return (struct span){ limits.min + step.min, limits.max + step.max };
}

static inline struct span carry_back(struct span limits, struct span step)
{
	return (struct span){ limits.min - step.max, limits.max - step.min };
}

/* As distances from the guide. */
static inline struct span from_guide(const struct order_block *block, size_t i, struct span limits)
{
	return (struct span){ limits.min - block->guide_host_raw[i],
			      limits.max - block->guide_host_raw[i] };
}

/* Measure the steps, and carry the windows forward. */
static void sweep_named_forward(struct walk *walk)
{
	struct order_block *block = &walk->block;
	struct span rates = admissible_rates(walk->alignment->pairing.rate), before = span_of(0);
	struct span limits = block->first ? walk->carry.named_host_raw : block->window[0];
	int64_t origin_guest_raw = block->guest_raw[0];

	block->named_host_raw[0] = limits;
	for (size_t i = 1, count = walk->loaded; i < count; i++) {
		/* From one origin, so that the rounding does not add up. */
		int64_t run_guest_raw = block->guest_raw[i] - origin_guest_raw;
		struct span elapsed = { scale_down(run_guest_raw, rates.min),
					scale_up(run_guest_raw, rates.max) };
		struct span step = { elapsed.min - before.min, elapsed.max - before.max };

		walk->step[i] = step;
		block->named_host_raw[i] = limits =
			span_meet(block->window[i], carry_on(limits, step));
		before = elapsed;
	}
}

/* Carry them back. Returns how far before and after the guide that leaves the block's events. */
static struct span sweep_named_back(struct walk *walk)
{
	struct order_block *block = &walk->block;
	struct span *named = block->named_host_raw, limits = named[walk->loaded - 1];
	struct span range = span_of(0);
	int64_t crossed = 0;
	size_t i = walk->loaded;

	for (; i > block->end; i--)
		limits = carry_back(span_meet(named[i - 1], limits), walk->step[i - 1]);
	for (size_t first = block->first; i-- > first;) {
		named[i] = limits = span_meet(named[i], limits);
		range = span_join(range, from_guide(block, i, limits));
		/* Limits that cross show that some window is named wrongly. */
		crossed = MAX(crossed, limits.min - limits.max);
		limits = carry_back(limits, walk->step[i]);
	}
	return span_join(range, span_widen(span_of(0), crossed));
}

static int64_t leave_far_gap(struct walk *walk, size_t i, int64_t limit, bool upper)
{
	size_t rank = edge_rank(&walk->edges, limit, walk->block.rank[i]);

	return rank % 2 ? view_at(&walk->edges, rank - upper) : limit;
}

/* Move limits that lie in gaps to the windows. Nearly all are in a gap beside the event's own. */
static inline struct span leave_gaps(struct walk *walk, size_t i, struct span limits)
{
	struct span neighbours = walk->neighbours[i],
		    inside = span_meet(limits, walk->block.window[i]);

	if (__builtin_expect(limits.max >= neighbours.max, 0))
		inside.max = leave_far_gap(walk, i, limits.max, true);
	if (__builtin_expect(limits.min <= neighbours.min, 0))
		inside.min = leave_far_gap(walk, i, limits.min, false);
	return inside;
}

/* Indexes in a block, from @first up to @end. */
struct part {
	size_t first, end;
};

/*
 * Carry the limits of @changed forward and back, as far as they matter. Returns the part in which
 * gaps moved any on the way back.
 */
static struct part sweep_sure(struct walk *walk, struct part changed)
{
	struct span *sure = walk->block.host_raw, limits = sure[changed.first];
	size_t count = walk->loaded, i;
	struct part moved = { 0, 0 };

	for (i = changed.first + 1; i < count; i++) {
		limits = leave_gaps(walk, i, span_meet(sure[i], carry_on(limits, walk->step[i])));
		if (i >= changed.end && span_covers(limits, sure[i]))
			break;
		sure[i] = limits;
	}
	for (limits = sure[--i]; i--;) {
		struct span carried = span_meet(sure[i], carry_back(limits, walk->step[i + 1]));

		if (i < changed.first && span_covers(carried, sure[i]))
			break;
		sure[i] = limits = leave_gaps(walk, i, carried);
		if (__builtin_expect(!span_covers(limits, carried), 0))
			moved = (struct part){ i, MAX(moved.end, i + 1) };
	}
	return moved;
}

/* From where the named windows allow the truth, to where it is assumed to stay. */
static struct span capture_range(struct span range, int64_t spread_host_raw)
{
	range.min = time_clamp((wide_t)range.min + range.min / 2 - 1);
	range.max = time_clamp((wide_t)range.max + range.max / 2 + 1);
	return span_join(range, span_widen(span_of(0), spread_host_raw));
}

/* The range is not measured for the events that are looked ahead at, so it must not bind them. */
static void open_up(struct order_block *block, struct span range)
{
	for (size_t i = 0, end = block->end; i < end; i++)
		block->host_raw[i] = (struct span){ time_add(block->guide_host_raw[i], range.min),
						    time_add(block->guide_host_raw[i], range.max) };
}

/*
 * Widen the limits by a tick for the rounding of elapsed times, and summarize them. Returns whether
 * every event had a place left.
 */
static bool finish_block(struct order_block *block)
{
	struct span possible = SPAN_EMPTY, safe = SPAN_ALL;
	size_t first = block->first, last = block->end - 1;
	bool crossed = span_is_empty(block->host_raw[0]);

	for (size_t i = first; i <= last; i++) {
		struct span sure = block->host_raw[i];

		crossed |= span_is_empty(sure);
		sure.min -= sure.min > -TIME_LIMIT;
		sure.max += sure.max < TIME_LIMIT;
		block->host_raw[i] = sure;
		possible = span_join(possible, from_guide(block, i, sure));
		safe = span_meet(safe, from_guide(block, i, span_meet(sure, block->window[i])));
	}
	block->summary = (struct block_summary){
		.count = block->end - first,
		.guest_raw = { block->guest_raw[first], block->guest_raw[last] },
		.guide_host_raw = { block->guide_host_raw[first], block->guide_host_raw[last] },
		.possible_host_raw = possible,
		.safe_host_raw = safe,
	};
	return !crossed;
}

static void solve_block(struct walk *walk, int64_t spread_host_raw)
{
	struct order_block *block = &walk->block;
	size_t end = block->end;
	struct part changed = { 0, walk->loaded };
	struct span range;

	sweep_named_forward(walk);
	range = capture_range(sweep_named_back(walk), spread_host_raw);
	open_up(block, range);
	for (size_t i = end; i < walk->loaded; i++)
		block->host_raw[i] = SPAN_ALL;
	block->host_raw[0] =
		leave_gaps(walk, 0, block->first ? walk->carry.sure_host_raw : block->host_raw[0]);
	for (int sweeps = 0; sweeps < SWEEPS_MAX && changed.end; sweeps++)
		changed = sweep_sure(walk, changed);
	walk->carry =
		(struct block_carry){ block->named_host_raw[end - 1], block->host_raw[end - 1] };
	if (!finish_block(block)) {
		open_up(block, range);
		finish_block(block);
		walk->carry.named_host_raw = walk->carry.sure_host_raw = block->host_raw[end - 1];
	}
	if (walk->has_impossible)
		block->summary.safe_host_raw = SPAN_EMPTY;
	block->summary.carry = walk->carry;
}

static bool summary_is_enough(struct walk *walk)
{
	const struct order_visitor *visitor = walk->visitor;
	const struct block_summary *summary;

	if (!visitor->summary_is_enough || !walk->alignment->summaries.count)
		return false;
	summary = &walk->alignment->summaries.at[walk->blocks_done++];
	if (!visitor->summary_is_enough(visitor->context, summary))
		return false;
	walk->carry = summary->carry;
	return true;
}

static int walk_stretch(struct walk *walk, const struct stretch *stretch)
{
	struct order_block *block = &walk->block;

	block->stretch = stretch;
	vec_for_each(leg, &stretch->legs) {
		for (size_t first = leg->first, count; first < leg->end; first += count) {
			count = MIN(leg->end - first, ORDER_BLOCK_EVENTS);
			if (summary_is_enough(walk))
				continue;
			block->first = first > stretch->legs.at[0].first;
			block->end = block->first + count;
			load(walk, leg, first - block->first,
			     MIN(first + count + ORDER_LOOKAHEAD_EVENTS, stretch->end));
			solve_block(walk, leg->spread_host_raw);
			if (walk->visitor->visit(walk->visitor->context, block))
				return -1;
		}
	}
	return 0;
}

static int walk_plain(struct walk *walk, size_t first, size_t end)
{
	struct order_block *block = &walk->block;

	block->stretch = NULL;
	block->first = 0;
	for (; first < end; first += block->end) {
		block->end = MIN(end - first, ORDER_BLOCK_EVENTS);
		view_copy(&walk->events, first, block->end, block->guest_raw);
		for (size_t i = 0; i < block->end; i++) {
			block->host_raw[i] = SPAN_ALL;
			block->window[i] = SPAN_EMPTY;
			block->rank[i] = 0;
		}
		if (walk->visitor->visit(walk->visitor->context, block))
			return -1;
	}
	return 0;
}

static int walk_run(struct walk *walk, const struct run *run)
{
	size_t done = 0;

	vec_for_each(stretch, &walk->alignment->stretches) {
		if (stretch->run != run)
			continue;
		if (walk_plain(walk, done, stretch->first) || walk_stretch(walk, stretch))
			return -1;
		done = stretch->end;
	}
	return walk_plain(walk, done, run->count);
}

int order_walk(const struct alignment *alignment, const struct guest_cpu *cpu,
	       const struct spill *spill, const struct order_visitor *visitor)
{
	struct walk *walk = alloc_zeroed(1, sizeof(*walk));
	int ret = 0;

	if (!walk)
		return -1;
	walk->alignment = alignment;
	walk->visitor = visitor;
	if (alignment->stretches.count)
		walk->edges = view_open(&alignment->pairing.thread->edges, spill, 0,
					alignment->pairing.thread->edges.count);
	for (size_t i = 0; !ret && i < cpu->runs.count; i++) {
		const struct run *run = &cpu->runs.at[i];

		walk->events = view_open(&cpu->events, spill, run->first, run->count);
		ret = walk_run(walk, run);
		ret |= view_close(&walk->events);
	}
	ret |= view_close(&walk->edges);
	free(walk);
	return ret;
}
