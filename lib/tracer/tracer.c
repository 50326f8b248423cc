// SPDX-License-Identifier: LGPL-2.1-or-later
#include <poll.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "tracer/tracer.h"

#define SETTLE_MS 500

/* Resizing empties the buffers, so a short one must gain at least this part of its size. */
#define GAIN_PART 4

/* Measuring reads a file for each CPU, and gets this part of one CPU's time. */
#define MEASURING_PART 5000

int tracer_start(struct tracer *tracer, const char *clock, notes_t *notes)
{
	tracer->may_grow = tracer->settings.keep_ns;
	if (ring_open(&tracer->ring, clock, &tracer->settings, notes) ||
	    markers_open(&tracer->markers, &tracer->ring, notes) ||
	    alarm_open(&tracer->alarm, &tracer->ring, &tracer->settings, notes))
		return -1;
	tracer->is_running = true;
	return 0;
}

void tracer_close(struct tracer *tracer)
{
	bool has_started = tracer->ring.instance.instance;

	ring_close(&tracer->ring);
	markers_close(&tracer->markers);
	alarm_close(&tracer->alarm);
	if (has_started)
		remove_synthetic_events();
	vec_free(&tracer->settings.choices);
	*tracer = (struct tracer){ 0 };
}

static bool has_match(const struct tracer *tracer, int timeout_ms)
{
	return poll(&(struct pollfd){ tracer_fd(tracer), POLLIN, 0 }, 1, timeout_ms) > 0;
}

/* What a trigger has just caught is worth more than a buffer without a gap. */
static int resize(struct tracer *tracer)
{
	if (has_match(tracer, 0))
		return 0;
	if (ring_resize(&tracer->ring))
		return -1;
	if (!has_match(tracer, 0))
		ring_clear(&tracer->ring);
	return 0;
}

static int note_short_buffers(const struct ring *ring, notes_t *notes)
{
	const struct buffer_size *isolated = NULL;
	bool is_capped = false;

	vec_for_each(size, &ring->sizes) {
		if (size->needed_kb <= size->planned_kb)
			continue;
		is_capped |= !size->is_fixed;
		if (size->is_fixed && (!isolated || size->needed_kb > isolated->needed_kb))
			isolated = size;
	}
	if (isolated &&
	    note(notes,
		 "the buffer of isolated CPU %td has %lld KiB, and --keep needs %lld. Resizing it would run a kworker there; allow that with -b, or boot with trace_buf_size=%lldK",
		 isolated - ring->sizes.at, (long long)isolated->now_kb,
		 (long long)isolated->needed_kb, 2LL * isolated->needed_kb))
		return -1;
	if (!is_capped)
		return 0;
	return note(
		notes,
		"its buffers are at their cap of %lld KiB, too little for --keep; trace fewer events, or raise --max-buffer (up to 1/%d of its memory)",
		(long long)ring->budget_kb, RING_MEMORY_PART);
}

int tracer_settle(struct tracer *tracer, notes_t *notes)
{
	bool would_grow = false;

	if (!tracer->ring.keep_ns)
		return 0;
	has_match(tracer, SETTLE_MS);
	ring_measure(&tracer->ring);
	vec_for_each(size, &tracer->ring.sizes)
		would_grow |= size->planned_kb > size->now_kb;
	return would_grow && resize(tracer) ? -1 : note_short_buffers(&tracer->ring, notes);
}

void tracer_stop(struct tracer *tracer)
{
	if (tracer->is_running)
		ring_stop(&tracer->ring, tracer->trigger.text);
	tracer->is_running = false;
}

void tracer_wake(struct tracer *tracer)
{
	alarm_read(&tracer->alarm, &tracer->trigger);
}

/* Growing empties the buffers, so one burst of events is no reason for it. */
static void follow_rate(struct tracer *tracer)
{
	int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool is_short = false;

	ring_measure(&tracer->ring);
	vec_for_each(size, &tracer->ring.sizes)
		is_short |= size->needed_kb > size->now_kb &&
			    size->planned_kb > size->now_kb + size->now_kb / GAIN_PART;
	tracer->next_measurement_ns =
		is_short ? 0
			 : monotonic_ns() + MEASURING_PART * (clock_ns(CLOCK_THREAD_CPUTIME_ID) -
							      start_cpu_ns);
	if (is_short && tracer->was_short && resize(tracer))
		tracer->may_grow = false;
	tracer->was_short = is_short && !tracer->was_short;
}

int tracer_heartbeat(struct tracer *tracer)
{
	if (!tracer->is_running)
		return 0;
	if (alarm_heartbeat(&tracer->alarm, &tracer->trigger))
		return -1;
	if (!tracer->trigger.text[0] && tracer->may_grow &&
	    monotonic_ns() >= tracer->next_measurement_ns)
		follow_rate(tracer);
	return 0;
}
