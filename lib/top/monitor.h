/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * What top shows. The kernel's counters say how much time each VM loses. Bursts of tracing say why,
 * and this decides when there is one. Times are of this machine's monotonic clock.
 */
#ifndef TOP_MONITOR_H
#define TOP_MONITOR_H

#include "top/burst.h"
#include "top/census.h"

struct vm_row {
	const struct counted_vm *vm;
	const struct vm_analysis *traced; /* NULL unless a burst tells of the present */
	double lost_share; /* of its vCPUs' time */
	double cause_share; /* of the burst, that its first finding took */
	double rank; /* that, or the share of its first finding if that is more */
};

struct monitor {
	int64_t interval_ns;
	struct census census;
	VEC(struct vm_row) rows; /* the worst first; valid until the next refresh */
	struct burst *burst; /* the latest, or NULL */
	bool wants_burst; /* the caller may set it, to get one whatever the VMs do */
	struct long_text trouble; /* why the latest burst failed; or empty */

	/* Since the start */
	uint64_t refreshes;
	int64_t elapsed_ns, traced_ns, cpu_ns;

	struct burst_tracer tracer;
	int64_t credit_ns; /* of CPU time that bursts may still take */
	int64_t refresh_due_ns, start_cpu_ns, interval_cpu_ns;
};

/* It has made its first count. Close it even after a failure. */
int monitor_open(struct monitor *monitor, int64_t interval_ns);
void monitor_close(struct monitor *monitor);

/* When monitor_work() has something to do. */
int64_t monitor_due_ns(const struct monitor *monitor);

/* Returns 1 if there are new rows, 0, or -1. */
int monitor_work(struct monitor *monitor);

/* The part of that work which needs no tracing: count, and make the rows. */
int monitor_count(struct monitor *monitor, int64_t now_ns);

/* The finding that a row shows. NULL if there is none, or it is far too small for the lost time. */
const struct finding *row_cause(const struct vm_row *row);

/* Or -1. */
int64_t row_longest_stall_ns(const struct vm_row *row);
double row_exits_per_s(const struct monitor *monitor, const struct vm_row *row);

#endif
