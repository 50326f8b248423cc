/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A span in equal parts, so that a figure's variation within a run can be seen. */
#ifndef WHY_PARTS_H
#define WHY_PARTS_H

#include "base/timemath.h"

#define PARTS 10

struct parts {
	int64_t start;
	double per_tick;
};

static inline struct parts parts_of(struct span span)
{
	return (struct parts){ span.min, PARTS / (double)MAX(span_width(span), 1) };
}

static inline int part_at(const struct parts *parts, int64_t time)
{
	double part = (double)(time - parts->start) * parts->per_tick;

	return (int)MAX(MIN(part, PARTS - 1), 0);
}

#endif
