// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sys/param.h>

#include "base/vec.h"
#include "tracer/sizes.h"

/* A buffer gets this many times what its measured rate needs. */
#define HEADROOM 2

/* When memory is short, this part of it is still split evenly, for CPUs that get busy later. */
#define EVEN_PART 4

/* Every resizable buffer gets @least_kb, or its own need if that is more. Returns their sum. */
static int64_t plan_with_least(struct buffer_size *sizes, size_t count, int64_t least_kb)
{
	int64_t total_kb = 0;

	for (struct buffer_size *size = sizes; size < sizes + count; size++) {
		size->planned_kb =
			size->is_fixed ? size->now_kb : MAX(HEADROOM * size->needed_kb, least_kb);
		total_kb += size->is_fixed ? 0 : size->planned_kb;
	}
	return total_kb;
}

void buffer_sizes_plan(struct buffer_size *sizes, size_t count, int64_t budget_kb, int64_t quiet_kb)
{
	int64_t resizable = 0, busiest_kb = quiet_kb, least_kb, too_much_kb, wanted_kb, spare_kb;

	for (const struct buffer_size *size = sizes; size < sizes + count; size++) {
		budget_kb -= size->is_fixed ? size->now_kb : 0;
		busiest_kb = MAX(busiest_kb, size->is_fixed ? 0 : size->needed_kb);
		resizable += !size->is_fixed;
	}
	least_kb = MAX(MIN(quiet_kb, budget_kb / EVEN_PART / MAX(resizable, 1)), BUFFER_MIN_KB);
	/* The scheduler may move the busiest thread anywhere, so spare memory prepares for that. */
	too_much_kb = BISECT(tried_kb, least_kb + 1, MAX(busiest_kb, least_kb) + 1,
			     plan_with_least(sizes, count, tried_kb) > budget_kb);
	wanted_kb = plan_with_least(sizes, count, too_much_kb - 1) - resizable * least_kb;
	spare_kb = MAX(budget_kb - resizable * least_kb, 0);
	if (wanted_kb <= spare_kb)
		return;
	/* The busy CPUs then all reach back about equally far. */
	for (struct buffer_size *size = sizes; size < sizes + count; size++) {
		double share = (double)(size->planned_kb - least_kb) / (double)wanted_kb;

		if (!size->is_fixed)
			size->planned_kb = least_kb + (int64_t)(share * (double)spare_kb);
	}
}
