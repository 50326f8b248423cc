// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sched.h>

#include "base/text.h"
#include "clock/arch.h"
#include "clock/health.h"
#include "clock/leftovers.h"
#include "clock/sampler.h"

#define MARKERS_BUFFER_KB 16
#define BASELINE_MIN_NS (20 * NS_PER_MS)

int sampler_open(struct sampler *sampler, const char *clock, bool for_events)
{
	struct clock_info *machine = &sampler->machine;

	*sampler = (struct sampler){ .baseline = NO_READING,
				     .machine.unstable = counter_is_unstable() };
	text_clean(machine->clock, sizeof(machine->clock),
		   clock_counts_cycles(clock) ? CLOCK_NAME_TSC : clock, SIZE_MAX);
	if (clock_unusable_reason(clock))
		return fail("the trace clock %s cannot be synchronized: %s; use another -C",
			    machine->clock, clock_unusable_reason(clock));
	if (clock_counts_cycles(clock) && !for_events)
		return 0;
	if (instance_open(&sampler->instance, machine->clock))
		return -1;
	/* The default is 1.4 MB for each CPU, and a few markers need next to nothing. */
	if (!for_events)
		shrink_buffers(sampler->instance.instance, MARKERS_BUFFER_KB);
	return 0;
}

void sampler_close(struct sampler *sampler)
{
	instance_close(&sampler->instance);
	perf_probe_close(&sampler->perf);
}

static bool needs_marks(const struct sampler *sampler)
{
	return !clock_counts_cycles(sampler->machine.clock);
}

/* CPUs may have different counters, so a baseline stays on one. Each round lengthens it. */
static int measure_scale(struct sampler *sampler)
{
	struct counter_scale *known = &sampler->machine.scale, scale;
	struct reading now = read_posix_clock(USER_MONOTONIC_RAW);

	if (span_is_empty(sampler->baseline.cycles) || !known->mult) {
		sampler->baseline = now;
		sampler->baseline_cpu = sched_getcpu();
		nanosleep(&(struct timespec){ .tv_nsec = BASELINE_MIN_NS }, NULL);
		now = read_posix_clock(USER_MONOTONIC_RAW);
		return scale_measure(&sampler->baseline, &now, known);
	}
	/* A rate outside the known error means that the counter was written: the old one stays. */
	if (sched_getcpu() == sampler->baseline_cpu &&
	    !scale_measure(&sampler->baseline, &now, &scale) &&
	    scale.error_ppb < known->error_ppb &&
	    !span_is_empty(span_meet(scale_rates(&scale), scale_rates(known))))
		*known = scale;
	return 0;
}

int sampler_update_scale(struct sampler *sampler)
{
	struct counter_scale scale;

	/* A machine without perf is like one whose page is empty. */
	if (!sampler->perf.page)
		perf_probe_open(&sampler->perf);
	if (sampler->perf.page && !perf_page_scale(sampler->perf.page, &scale)) {
		sampler->machine.scale = scale;
		return 0;
	}
	if (sampler->machine.scale.from_page)
		sampler->machine.scale = (struct counter_scale){ 0 };
	return measure_scale(sampler);
}

int sampler_begin(struct sampler *sampler)
{
	if (sampler_update_scale(sampler))
		return -1;
	if (needs_marks(sampler))
		instance_mark(&sampler->instance, 0);
	return 0;
}

void sampler_mark(struct sampler *sampler)
{
	if (needs_marks(sampler))
		instance_mark(&sampler->instance, 1);
}

/* The page gives the perf clock exactly. The marker then only confirms it. */
static void sharpen(const struct counter_scale *scale, struct reading *reading)
{
	struct span by_page = { (int64_t)scale_to_ns(scale, reading->cycles.min),
				(int64_t)scale_to_ns(scale, reading->cycles.max) };

	if (scale->has_zero && span_holds(by_page, reading->clock_ns))
		*reading = (struct reading){ span_of(reading->cycles.min), by_page.min };
}

int sampler_end(struct sampler *sampler, struct clock_link *link)
{
	bool any = !needs_marks(sampler);

	link->machine = sampler->machine;
	for (int i = 0; i < INSTANCE_MARKS; i++) {
		link->readings[i] =
			needs_marks(sampler) ? sampler->instance.marks[i].reading : NO_READING;
		if (span_is_empty(link->readings[i].cycles))
			continue;
		any = true;
		if (!strcmp(link->machine.clock, "perf") ||
		    (LOCAL_CLOCK_IS_PERF && !strcmp(link->machine.clock, "local")))
			sharpen(&link->machine.scale, &link->readings[i]);
	}
	return any ? 0
		   : fail("no trace marker came back, so the %s clock cannot be read",
			  link->machine.clock);
}

void sampler_read_user_clocks(struct sampler *sampler, struct reading readings[USER_CLOCK_COUNT])
{
	int64_t cycles = counter_read();

	readings[USER_COUNTER] = (struct reading){ span_of(cycles), cycles };
	readings[USER_PERF] = perf_probe_read(&sampler->perf);
	if (!span_is_empty(readings[USER_PERF].cycles))
		sharpen(&sampler->machine.scale, &readings[USER_PERF]);
	for (int clock = USER_MONOTONIC; clock < USER_CLOCK_COUNT; clock++)
		readings[clock] = read_posix_clock(clock);
}

int sampler_read_all(struct sampler *sampler, struct clock_link *link,
		     struct reading readings[USER_CLOCK_COUNT])
{
	if (sampler_begin(sampler))
		return -1;
	sampler_read_user_clocks(sampler, readings);
	sampler_mark(sampler);
	if (sampler->instance.instance)
		instance_drain(&sampler->instance, NULL, NULL);
	return sampler_end(sampler, link);
}

bool machine_follows_counter(const struct clock_info *machine)
{
	return clock_counts_cycles(machine->clock) ||
	       (machine->scale.from_page &&
		(!strcmp(machine->clock, "local") || !strcmp(machine->clock, "perf")));
}

int64_t machine_rate(const struct clock_info *machine)
{
	return clock_counts_cycles(machine->clock) ? RATE_ONE : scale_rate(&machine->scale);
}

struct span link_raw_at(const struct clock_link *link, int64_t cycles, int drift_ppm)
{
	struct span rates = scale_rates(&link->machine.scale), raw = SPAN_ALL;

	if (clock_counts_cycles(link->machine.clock))
		return span_of(cycles);
	if (!machine_follows_counter(&link->machine))
		rates = (struct span){ rates.min - rates.min / 1000000 * drift_ppm,
				       MIN((wide_t)rates.max + rates.max / 1000000 * drift_ppm,
					   INT64_MAX) };
	for (int i = 0; i < INSTANCE_MARKS; i++)
		raw = span_meet(raw, reading_carry(&link->readings[i], rates, cycles));
	return raw;
}

struct span link_raw_within(const struct clock_link *link, struct span cycles, int drift_ppm)
{
	struct span earliest = link_raw_at(link, cycles.min, drift_ppm);
	struct span latest = link_raw_at(link, cycles.max, drift_ppm);

	if (span_is_empty(earliest) || span_is_empty(latest))
		return SPAN_EMPTY;
	return (struct span){ earliest.min, latest.max };
}

void clock_info_put(struct writer *writer, const struct clock_info *machine)
{
	put_string(writer, machine->clock);
	scale_put(writer, &machine->scale);
	put_uint(writer, 1, machine->unstable);
}

void clock_info_get(struct reader *reader, struct clock_info *machine)
{
	get_text(reader, machine->clock, sizeof(machine->clock));
	scale_get(reader, &machine->scale);
	machine->unstable = get_uint(reader, 1);
}
