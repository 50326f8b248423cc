// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sys/sysinfo.h>

#include "base/cpus.h"
#include "base/io.h"
#include "clock/leftovers.h"
#include "tracer/enable.h"
#include "tracer/ring.h"

static void write_marker(struct ring *ring, const char *what, const char *detail)
{
	char text[512];

	snprintf(text, sizeof(text), "tracesync: %s%s%s\n", what, *detail ? ": " : "", detail);
	tracefs_instance_file_write(ring->instance.instance, "trace_marker", text);
}

static int enable_choice(struct ring *ring, const struct choice *choice, notes_t *notes)
{
	int count = enable_events(&ring->instance, choice->text, choice->filter,
				  choice->kind == TRIGGER_EVENT ? ENABLE_WIDENS : 0);

	if (count || choice->kind == CHOOSE_EVENT_IF_ANY)
		return MIN(count, 0);
	if (choice->kind == CHOOSE_EVENT_OR_NOTE)
		return note(notes, "its kernel has no event %s, so that was left out",
			    choice->text);
	return fail("its kernel has no event %s; trace-cmd list -e shows them", choice->text);
}

/* The event may be one that this kernel lacks. */
static void add_stack_trigger(struct ring *ring, const struct choice *choice)
{
	char text[sizeof(choice->text)], *event = text;
	const char *system;

	memcpy(text, choice->text, sizeof(text));
	system = strsep(&event, ":");
	if (event)
		tracefs_event_file_append(ring->instance.instance, system, event, "trigger",
					  choice->filter);
}

/*
 * The kernel resizes a CPU's buffer in a kworker on that CPU, and waits for it. That would disturb
 * the polling vCPU that an isolated CPU is for, or never end behind it. So when the size is ours to
 * choose, those CPUs keep the buffers that the instance was made with.
 */
static int set_first_sizes(struct ring *ring, const struct trace_settings *settings)
{
	struct cpu_mask spared = settings->keep_ns ? isolated_cpus() : (struct cpu_mask){ 0 };
	struct sysinfo memory = { 0 };

	sysinfo(&memory);
	ring->budget_kb = MIN(settings->max_bytes,
			      (int64_t)(memory.totalram * memory.mem_unit / RING_MEMORY_PART)) /
			  1024;
	ring->first_kb = settings->buffer_kb;
	for (int cpu = 0; cpu < ring->instance.cpu_count; cpu++) {
		ssize_t now_kb = tracefs_instance_get_buffer_size(ring->instance.instance, cpu);

		/* A CPU that has never been online has no buffer. */
		if (vec_push(&ring->sizes,
			     (struct buffer_size){ .now_kb = MAX(now_kb, 0),
						   .is_fixed = now_kb <= 0 ||
							       cpu_mask_has(&spared, cpu) }))
			return -1;
	}
	buffer_sizes_plan(ring->sizes.at, ring->sizes.count, ring->budget_kb, ring->first_kb);
	return ring_resize(ring);
}

int ring_open(struct ring *ring, const char *clock, const struct trace_settings *settings,
	      notes_t *notes)
{
	*ring = (struct ring){ .keep_ns = settings->keep_ns };
	if (instance_open(&ring->instance, clock) ||
	    vec_extend(&ring->written, ring->instance.cpu_count))
		return -1;
	/* An instance inherits the top one's options. */
	tracefs_instance_file_write(ring->instance.instance, "options/overwrite", "1");
	tracefs_instance_file_write(ring->instance.instance, "options/markers", "1");
	if (set_first_sizes(ring, settings))
		return -1;
	/* In this order, a profile leaves the user's filter alone, and a trigger widens it. */
	vec_for_each(choice, &settings->choices) {
		if (choice->kind == CHOOSE_STACK)
			add_stack_trigger(ring, choice);
	}
	for (enum choice_kind kind = 0; kind <= TRIGGER_EVENT; kind++) {
		vec_for_each(choice, &settings->choices) {
			if (choice->kind == kind && enable_choice(ring, choice, notes))
				return -1;
		}
	}
	/* Up to here, some events were still off. */
	ring_clear(ring);
	return 0;
}

void ring_close(struct ring *ring)
{
	if (ring->instance.instance)
		remove_triggers(ring->instance.instance);
	instance_close(&ring->instance);
	vec_free(&ring->written);
	vec_free(&ring->sizes);
}

char *ring_cpu_stats(const struct ring *ring, int cpu)
{
	char path[64];

	snprintf(path, sizeof(path), "per_cpu/cpu%d/stats", cpu);
	return tracefs_instance_file_read(ring->instance.instance, path, NULL);
}

static uint64_t number_after(const char *stats, const char *label)
{
	const char *at = stats ? strstr(stats, label) : NULL;

	return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* Since the last call, judged by the mean size of the events that the buffer holds. */
static double bytes_written(struct ring *ring, int cpu)
{
	char *stats = ring_cpu_stats(ring, cpu);
	uint64_t entries = number_after(stats, "entries: "),
		 overrun = number_after(stats, "\noverrun: "), before = ring->written.at[cpu];
	/* Before Linux 6.6, the count of bytes goes wrong once the buffer has wrapped. */
	double held_bytes = overrun ? (double)ring->sizes.at[cpu].now_kb * 1024
				    : (double)number_after(stats, "\nbytes: ");

	free(stats);
	ring->written.at[cpu] = entries + overrun;
	if (!entries || entries + overrun <= before)
		return 0;
	return held_bytes / (double)entries * (double)(entries + overrun - before);
}

void ring_measure(struct ring *ring)
{
	int64_t now_ns = monotonic_ns();
	double periods_kept = (double)ring->keep_ns / (double)MAX(now_ns - ring->measured_ns, 1);

	for (int cpu = 0; cpu < ring->instance.cpu_count; cpu++) {
		double needed_kb = bytes_written(ring, cpu) * periods_kept / 1024;

		ring->sizes.at[cpu].needed_kb = (int64_t)MIN(needed_kb, INT32_MAX);
	}
	ring->measured_ns = now_ns;
	buffer_sizes_plan(ring->sizes.at, ring->sizes.count, ring->budget_kb, ring->first_kb);
}

static int resize_cpu(struct ring *ring, int cpu)
{
	struct buffer_size *size = &ring->sizes.at[cpu];

	if (tracefs_instance_set_buffer_size(ring->instance.instance, size->planned_kb, cpu))
		return fail("no memory for a buffer of %lld KiB on CPU %d; lower --max-buffer",
			    (long long)size->planned_kb, cpu);
	size->now_kb = size->planned_kb;
	return 0;
}

/* Those that shrink go first, so that the sum stays within the budget. */
int ring_resize(struct ring *ring)
{
	for (int direction = -1; direction <= 1; direction += 2) {
		vec_for_each(size, &ring->sizes) {
			if (COMPARE(size->planned_kb, size->now_kb) == direction &&
			    resize_cpu(ring, (int)(size - ring->sizes.at)))
				return -1;
		}
	}
	return 0;
}

int64_t ring_total_kb(const struct ring *ring)
{
	int64_t total_kb = 0;

	vec_for_each(size, &ring->sizes)
		total_kb += size->now_kb;
	return total_kb;
}

void ring_clear(struct ring *ring)
{
	tracefs_instance_file_clear(ring->instance.instance, "trace");
	vec_for_each(count, &ring->written)
		*count = 0;
	ring->measured_ns = monotonic_ns();
	write_marker(ring, "tracing starts", "");
}

void ring_stop(struct ring *ring, const char *reason)
{
	write_marker(ring, "tracing stops", reason);
	tracefs_trace_off(ring->instance.instance);
}
