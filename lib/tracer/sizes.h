/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a machine's memory for trace buffers is shared among its CPUs. */
#ifndef TRACER_SIZES_H
#define TRACER_SIZES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BUFFER_MIN_KB 16

struct buffer_size {
	int64_t now_kb;
	int64_t needed_kb; /* to reach back far enough, at this CPU's own rate */
	int64_t planned_kb;
	bool is_fixed;
};

/*
 * Plan each CPU's size. The plans fit in @budget_kb together, unless the fixed buffers and the
 * smallest possible ones already exceed it. A CPU without events gets @quiet_kb if there is room.
 */
void buffer_sizes_plan(struct buffer_size *sizes, size_t count, int64_t budget_kb,
		       int64_t quiet_kb);

#endif
