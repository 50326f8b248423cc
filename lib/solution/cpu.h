/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to solution/: finding each guest CPU's host thread and clock map. */
#ifndef SOLUTION_CPU_H
#define SOLUTION_CPU_H

#include "solution/solution.h"

/* Fit CPU @index to its probes and its alignment. */
int fit_cpu(struct guest_solution *guest, size_t index);

/* Fit it again without its alignment, if that overrules the probes on too few events. */
int prefer_probes(struct guest_solution *guest, size_t index);

struct placed {
	uint64_t in_place, misplaced;
};

/* How @map places a CPU's events on @thread, which may be NULL. It stops past @misplaced_max. */
int count_placed(const struct guest_solution *guest, const struct cpu_solution *cpu,
		 const struct vcpu_thread *thread, const clock_map_t *map, uint64_t misplaced_max,
		 struct placed *placed);

/* Whether no other CPU has a better claim to thread @tid than CPU @index of @guest. */
bool thread_is_free(const struct solution *solution, const struct guest_solution *guest,
		    size_t index, int32_t tid);

/* Whether the vCPU map or, without one, KVM's numbering gives @thread to CPU @index. */
bool thread_is_expected(const struct guest_solution *guest, size_t index,
			const struct vcpu_thread *thread);

/* Align and fit every CPU of @guest whose events allow it. @solution has the guests before it. */
int align_cpus(struct solution *solution, struct guest_solution *guest);

/* Give a map to each CPU that has no evidence, and one map to those that can share it. */
int share_maps(const struct solution *solution, struct guest_solution *guest);

/*
 * trace-cmd report puts its files on one timeline, but its text has no vCPU map. Give the CPUs that
 * are still without a thread the one that fits those times. It proves no offset.
 */
int guess_threads(const struct solution *solution, struct guest_solution *guest);

#endif
