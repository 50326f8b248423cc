/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One machine's side of a session of our own: its buffers, and the triggers that stop them. */
#ifndef TRACER_TRACER_H
#define TRACER_TRACER_H

#include "tracer/alarm.h"
#include "tracer/dump.h"

struct tracer {
	struct trace_settings settings;
	struct ring ring;
	struct markers markers;
	struct alarm alarm;
	struct trigger trigger;
	bool is_running, may_grow, was_short;
	int64_t next_measurement_ns;
};

/* The caller zeroes it and fills in the settings. Close it even after a failure. */
int tracer_start(struct tracer *tracer, const char *clock, notes_t *notes);
void tracer_close(struct tracer *tracer);

/* Wait until the event rate can be measured, and size the buffers for it. */
int tracer_settle(struct tracer *tracer, notes_t *notes);

/* To poll(); -1 if there is nothing to wait for. */
static inline int tracer_fd(const struct tracer *tracer)
{
	return tracer->is_running ? tracer->alarm.fd : -1;
}

/*
 * When that is readable, and at each heartbeat. After either, the trigger may be set.
 * A heartbeat's failure is a warning, and comes once.
 */
void tracer_wake(struct tracer *tracer);
int tracer_heartbeat(struct tracer *tracer);

void tracer_stop(struct tracer *tracer);

#endif
