/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A host's VMs as they come and go, with the kernel's own counts of how long each thread waited for
 * a CPU. Times are of this machine's monotonic clock.
 */
#ifndef TOP_CENSUS_H
#define TOP_CENSUS_H

#include <sys/types.h>

#include "base/cpus.h"
#include "base/index.h"

/* Further VMs are left out. */
#define CENSUS_VMS_MAX 1024

struct schedstat {
	int64_t ran_ns, waited_ns, runs;
};

/* A vCPU, a main loop, or an I/O or vhost thread. */
struct counted_thread {
	int32_t tid;
	char name[32];
	bool is_vcpu;
	int64_t used_ns, lost_ns; /* since the count before */

	struct schedstat last; /* all -1 until it has been read */
	int64_t runnable_since_ns; /* while nothing has changed; or 0 */
	int64_t advance_ns; /* of a wait that the kernel has yet to count */
};

/* For the metrics: what has been added up since the VM was first seen. */
typedef VEC(struct total {
	char label[48];
	int64_t value;
}) totals_t;

#define STALL_BUCKETS 6

struct vm_totals {
	totals_t lost_ns, exits; /* by cause, and by reason */
	uint64_t stalls_within[STALL_BUCKETS], stall_count;
	int64_t stalled_ns;
};

struct counted_vm {
	int32_t pid;
	struct short_text name; /* no other VM has it */
	VEC(struct counted_thread) threads; /* the vCPUs first */
	size_t vcpu_count;
	bool is_isolated; /* a vCPU is pinned to isolated CPUs */

	/* Since the count before */
	int64_t lost_ns, most_lost_ns; /* by all vCPUs, and by one */
	int64_t exits; /* or -1 if KVM's counter cannot be read */

	struct vm_totals totals;
	int64_t losing_since_ns; /* the start of the intervals in which it has lost much time; or 0
				  */

	VEC(int32_t) kernel_threads;
	char *exits_path;
	int64_t exits_ever;
	nlink_t task_links; /* of its directory of threads, when those were listed; or 0 */
};

struct census {
	const char *root; /* of proc and sys; empty but in tests */
	int proc_fd;
	struct cpu_mask isolated;
	VEC(struct counted_vm) vms;
	struct index ages; /* of all processes, in counts */
	int64_t counted_ns,
		length_ns; /* when the last count was, and how long after the one before */
};

/* Close it even after a failure. */
int census_open(struct census *census, const char *root, struct cpu_mask isolated);
void census_close(struct census *census);

/* This may move the VMs. */
int census_count(struct census *census, int64_t now_ns);

#endif
