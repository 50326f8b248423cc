// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/order.h"

struct walk {
	const struct alignment *alignment;
	const struct order_visitor *visitor;
	const struct block_summary *summaries; /* of the coming blocks, or NULL */
	struct block_solver solver;
};

static int walk_block(struct walk *walk, const struct leg *leg, size_t first, size_t count)
{
	const struct order_visitor *visitor = walk->visitor;
	const struct block_summary *known = walk->summaries;
	int ret = 0;

	if (!known || !visitor->summary_is_enough ||
	    !visitor->summary_is_enough(visitor->context, known)) {
		block_solve(&walk->solver, leg, first, count);
		ret = visitor->visit(visitor->context, &walk->solver.block);
	}
	/* Even after solving, so that no block depends on which others were skipped. */
	if (known)
		walk->solver.carry = walk->summaries++->carry;
	return ret;
}

static int walk_stretch(struct walk *walk, const struct stretch *stretch)
{
	walk->solver.block.stretch = stretch;
	vec_for_each(leg, &stretch->legs) {
		for (size_t first = leg->first; first < leg->end; first += ORDER_BLOCK_EVENTS) {
			if (walk_block(walk, leg, first, MIN(leg->end - first, ORDER_BLOCK_EVENTS)))
				return -1;
		}
	}
	return 0;
}

static int walk_plain(struct walk *walk, size_t first, size_t end)
{
	struct order_block *block = &walk->solver.block;

	block->stretch = NULL;
	block->first = 0;
	for (; first < end; first += block->end) {
		block->end = MIN(end - first, ORDER_BLOCK_EVENTS);
		view_copy(&walk->solver.events, first, block->end, block->guest_raw);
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
	walk->summaries = alignment->summaries.count ? alignment->summaries.at : NULL;
	walk->solver.rate = alignment->pairing.rate;
	walk->solver.thin_stride = visitor->thin_stride;
	if (alignment->stretches.count)
		walk->solver.edges = view_open(&alignment->pairing.thread->edges, spill, 0,
					       alignment->pairing.thread->edges.count);
	for (size_t i = 0; !ret && i < cpu->runs.count; i++) {
		const struct run *run = &cpu->runs.at[i];

		walk->solver.events = view_open(&cpu->events, spill, run->first, run->count);
		ret = walk_run(walk, run);
		ret |= view_close(&walk->solver.events);
	}
	ret |= view_close(&walk->solver.edges);
	free(walk);
	return ret;
}
