// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/windows.h"

#define FIRST_REACH 32

static void copy_from(struct finder *finder, size_t rank)
{
	size_t skipped = rank ? 0 : 2, first = rank + skipped - 2;
	size_t end = 2 + finder->reach + FINDER_SPARE_EDGES;
	size_t count = MIN(end - skipped, finder->edges->count - first);

	finder->first_rank = rank;
	finder->step = 0;
	finder->copy[0] = finder->copy[1] = -TIME_LIMIT;
	view_copy(finder->edges, first, count, finder->copy + skipped);
	for (size_t i = skipped + count; i < end; i++)
		finder->copy[i] = TIME_LIMIT;
}

void finder_open(struct finder *finder, struct view *edges, size_t hint)
{
	finder->edges = edges;
	finder->reach = FIRST_REACH;
	copy_from(finder, MIN(hint, edges->count) / 2 * 2);
}

void finder_leap(struct finder *finder, int64_t host_raw)
{
	const int64_t *exits = finder->copy + 2;
	size_t rank;

	if (finder->copy[finder->step] < host_raw && host_raw <= exits[finder->reach - 2]) {
		while (exits[finder->step] < host_raw)
			finder->step += 2;
		return;
	}
	rank = edge_rank(finder->edges, host_raw, finder_rank(finder));
	/* Where events are far apart, most of a long copy would be wasted. */
	finder->reach = rank - finder->first_rank < finder->reach + FIRST_REACH
				? MIN(4 * finder->reach, FINDER_EDGES)
				: FIRST_REACH;
	copy_from(finder, rank + rank % 2);
}
