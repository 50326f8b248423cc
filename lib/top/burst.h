/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tracing the host for a short while, and analyzing that as a recording in memory. */
#ifndef TOP_BURST_H
#define TOP_BURST_H

#include "base/cpus.h"
#include "dat/spool.h"
#include "tracer/ring.h"
#include "why/analysis.h"

/* What one burst has shown. It must not move. */
struct burst {
	struct pass pass;
	struct replay replay;
	struct analysis analysis;
	int64_t length_ns, end_mono_ns;
};

/* A zeroed one is closed. */
struct burst_tracer {
	struct ring ring;
	char *events; /* that it traces, a line each */
	bool are_events_on;
	struct writer facts;
	int64_t start_mono_ns; /* of the burst that is going on; or 0 */
};

/* The first time, this makes the instance. It traces no CPU of @spared. */
int burst_begin(struct burst_tracer *tracer, const struct cpu_mask *spared);

/* Returns what it has shown, to burst_free(); or NULL. */
struct burst *burst_end(struct burst_tracer *tracer);
void burst_free(struct burst *burst);

/* Write it as an ordinary recording. */
int burst_save(const struct burst *burst, const char *path);

/* Between bursts the events record nothing, but they still cost a little until they are off. */
void burst_tracer_rest(struct burst_tracer *tracer);
void burst_tracer_close(struct burst_tracer *tracer);

#endif
