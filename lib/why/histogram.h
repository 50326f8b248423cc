/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Durations in bounded memory. A percentile is within 0.8 % of the true one. */
#ifndef WHY_HISTOGRAM_H
#define WHY_HISTOGRAM_H

#include "base/timemath.h"

#define HISTOGRAM_STEP_BITS 6
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_ROWS 42

struct histogram {
	uint64_t count;
	int64_t total, max;
	uint32_t *rows[HISTOGRAM_ROWS]; /* one for each doubling */
};

int histogram_add(struct histogram *histogram, int64_t value);
int histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_free(struct histogram *histogram);

/* The smallest value that at least @per_mille of all do not exceed. */
int64_t histogram_percentile(const struct histogram *histogram, unsigned int per_mille);

/* The same for @all, if its values in @old were those in @new. */
int64_t histogram_percentile_after(const struct histogram *all, const struct histogram *old,
				   const struct histogram *new, unsigned int per_mille);

/* How many values are in @span, to the precision of a bucket. */
uint64_t histogram_count_in(const struct histogram *histogram, struct span span);

#endif
