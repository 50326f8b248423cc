// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/windows.h"

static void copy_from(struct finder *finder, size_t rank)
{
	size_t skipped = rank ? 0 : 2, first = rank + skipped - 2;
	size_t count = MIN(ARRAY_SIZE(finder->copy) - skipped, finder->edges->count - first);

	finder->first_rank = rank;
	finder->step = 0;
	finder->copy[0] = finder->copy[1] = -TIME_LIMIT;
	view_copy(finder->edges, first, count, finder->copy + skipped);
	for (size_t i = skipped + count; i < ARRAY_SIZE(finder->copy); i++)
		finder->copy[i] = TIME_LIMIT;
}

void finder_open(struct finder *finder, struct view *edges, size_t hint)
{
	finder->edges = edges;
	copy_from(finder, MIN(hint, edges->count) / 2 * 2);
}

void finder_leap(struct finder *finder, int64_t host_raw)
{
	const int64_t *exits = finder->copy + 2;
	size_t rank;

	if (finder->copy[finder->step] < host_raw && host_raw <= exits[FINDER_EDGES - 2]) {
		while (exits[finder->step] < host_raw)
			finder->step += 2;
		return;
	}
	rank = edge_rank(finder->edges, host_raw, finder_rank(finder));
	copy_from(finder, rank + rank % 2);
}
