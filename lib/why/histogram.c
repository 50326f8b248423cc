// SPDX-License-Identifier: LGPL-2.1-or-later
#include "why/histogram.h"
#include "base/vec.h"

#define BUCKETS (HISTOGRAM_ROWS * HISTOGRAM_STEPS)

static int bucket_of(int64_t value)
{
	int shift = 63 - __builtin_clzll(value | HISTOGRAM_STEPS) - HISTOGRAM_STEP_BITS;

	return (int)MIN((int64_t)shift * HISTOGRAM_STEPS + (value >> shift), BUCKETS - 1);
}

static int64_t middle_of(int bucket)
{
	int shift = MAX(bucket / HISTOGRAM_STEPS - 1, 0);

	return ((int64_t)(bucket - shift * HISTOGRAM_STEPS) << shift) +
	       ((INT64_C(1) << shift) >> 1);
}

static uint32_t count_at(const struct histogram *histogram, int bucket)
{
	const uint32_t *row = histogram->rows[bucket / HISTOGRAM_STEPS];

	return row ? row[bucket % HISTOGRAM_STEPS] : 0;
}

static int add_at(struct histogram *histogram, int bucket, uint32_t count)
{
	uint32_t **row = &histogram->rows[bucket / HISTOGRAM_STEPS];

	if (!*row)
		*row = alloc_zeroed(HISTOGRAM_STEPS, sizeof(**row));
	if (!*row)
		return -1;
	(*row)[bucket % HISTOGRAM_STEPS] += count;
	histogram->count += count;
	return 0;
}

int histogram_add(struct histogram *histogram, int64_t value)
{
	value = MAX(value, 0);
	histogram->total = time_clamp((wide_t)histogram->total + value);
	histogram->max = MAX(histogram->max, value);
	return add_at(histogram, bucket_of(value), 1);
}

int histogram_merge(struct histogram *into, const struct histogram *from)
{
	into->total = time_clamp((wide_t)into->total + from->total);
	into->max = MAX(into->max, from->max);
	for (int bucket = 0; bucket < BUCKETS; bucket++) {
		if (count_at(from, bucket) && add_at(into, bucket, count_at(from, bucket)))
			return -1;
	}
	return 0;
}

void histogram_free(struct histogram *histogram)
{
	for (int row = 0; row < HISTOGRAM_ROWS; row++)
		free(histogram->rows[row]);
	*histogram = (struct histogram){ 0 };
}

int64_t histogram_percentile(const struct histogram *histogram, unsigned int per_mille)
{
	uint64_t wanted = (histogram->count * per_mille + 999) / 1000, seen = 0;

	for (int bucket = 0; wanted < histogram->count && bucket < BUCKETS - 1; bucket++) {
		seen += count_at(histogram, bucket);
		if (seen && seen >= wanted)
			return MIN(middle_of(bucket), histogram->max);
	}
	return histogram->max;
}

int64_t histogram_percentile_after(const struct histogram *all, const struct histogram *old,
				   const struct histogram *new, unsigned int per_mille)
{
	int64_t wanted = (int64_t)(all->count * per_mille + 999) / 1000, seen = 0;

	for (int bucket = 0; bucket < BUCKETS; bucket++) {
		seen += (int64_t)count_at(all, bucket) - count_at(old, bucket) +
			count_at(new, bucket);
		if (seen && seen >= wanted)
			return MIN(middle_of(bucket), all->max);
	}
	return all->max;
}

uint64_t histogram_count_in(const struct histogram *histogram, struct span span)
{
	uint64_t count = 0;

	for (int bucket = 0; bucket < BUCKETS; bucket++)
		count += span_holds(span, middle_of(bucket)) ? count_at(histogram, bucket) : 0;
	return count;
}
