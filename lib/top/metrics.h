/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The totals of each VM, and the text file in which Prometheus reads them. */
#ifndef TOP_METRICS_H
#define TOP_METRICS_H

#include "top/census.h"
#include "why/analysis.h"

/*
 * The causes share the time as they shared the waits in @traced, which may be NULL. Those stand for
 * @stretch times as long, and what is far beyond that has no known cause.
 */
int totals_add_lost(struct vm_totals *totals, int64_t lost_ns, const struct vm_analysis *traced,
		    double stretch);

/* The stalls and exits of one burst. */
int totals_add_traced(struct vm_totals *totals, const struct replay *replay,
		      const struct vm_analysis *traced);

/* Readers see the old file or the new one. The times are since the start. */
int metrics_write(const char *path, const struct census *census, int64_t traced_ns, int64_t cpu_ns);

#endif
