/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The overwriting buffers of a private instance, and their size. */
#ifndef TRACER_RING_H
#define TRACER_RING_H

#include "clock/instance.h"
#include "session/settings.h"
#include "tracer/sizes.h"

/* Less of the machine's memory than this part is ever taken. */
#define RING_MEMORY_PART 8

struct ring {
	struct instance instance;
	int64_t keep_ns;
	int64_t budget_kb; /* for all CPUs together */
	int64_t first_kb; /* for each CPU, before its rate is known */
	VEC(struct buffer_size) sizes;
	VEC(uint64_t) written; /* events on each CPU, at the last measurement */
	int64_t measured_ns;
};

/* It traces from here on. Close it even after a failure. */
int ring_open(struct ring *ring, const char *clock, const struct trace_settings *settings,
	      notes_t *notes);
void ring_close(struct ring *ring);

/* Plan each CPU's size, for its rate of events since the last call. */
void ring_measure(struct ring *ring);

/* To the planned sizes. Some kernels drop events unflagged during this, so clear it afterwards. */
int ring_resize(struct ring *ring);
int64_t ring_total_kb(const struct ring *ring);
void ring_clear(struct ring *ring);

/* Markers say where each machine's trace starts and stops, even if it is quiet. */
void ring_stop(struct ring *ring, const char *reason);

/* The kernel's counts for a CPU, to free(), or NULL. */
char *ring_cpu_stats(const struct ring *ring, int cpu);

#endif
