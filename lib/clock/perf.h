/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The perf clock: its scaling from the counter in the perf mmap page, and readings without that. */
#ifndef CLOCK_PERF_H
#define CLOCK_PERF_H

#include <linux/perf_event.h>

#include "base/bytes.h"
#include "clock/reading.h"

/* ns = zero_ns + (cycles * mult >> shift) */
struct counter_scale {
	uint32_t mult;
	uint16_t shift;
	bool from_page; /* otherwise it was measured */
	bool has_zero;
	bool is_short; /* the counter wraps, and is unwrapped around base_cycles */
	uint64_t zero_ns;
	uint64_t base_cycles, mask;
	uint32_t error_ppb; /* of a measured mult */
};

struct perf_probe {
	int fd;
	struct perf_event_mmap_page *page;
};

int perf_probe_open(struct perf_probe *probe);
void perf_probe_close(struct perf_probe *probe);

/* Fails, with the reason, if the kernel leaves the page empty. */
int perf_page_scale(const volatile struct perf_event_mmap_page *page, struct counter_scale *scale);

/* The perf clock as the kernel stamps it, for the thread that opened the probe. */
struct reading perf_probe_read(struct perf_probe *probe);

/* The scale that two readings of a nanosecond clock give. */
int scale_measure(const struct reading *earlier, const struct reading *later,
		  struct counter_scale *scale);

static inline uint64_t scale_to_ns(const struct counter_scale *scale, uint64_t cycles)
{
	if (scale->is_short)
		cycles = scale->base_cycles + ((cycles - scale->base_cycles) & scale->mask);
	return scale->zero_ns + (uint64_t)((unsigned __int128)cycles * scale->mult >> scale->shift);
}

/* Nanoseconds per cycle as a rate, and as the span that its error allows. */
int64_t scale_rate(const struct counter_scale *scale);
struct span scale_rates(const struct counter_scale *scale);
int64_t scale_hz(const struct counter_scale *scale);

void scale_put(struct writer *writer, const struct counter_scale *scale);
void scale_get(struct reader *reader, struct counter_scale *scale);

#endif
