/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the evidence and event order say: for each guest CPU, its thread, its bounds and a map. */
#ifndef SOLUTION_SOLUTION_H
#define SOLUTION_SOLUTION_H

#include "align/align.h"
#include "solution/gather.h"
#include "solution/likeness.h"

enum map_origin {
	MAP_NONE,
	MAP_EVIDENCE, /* this CPU's own probes and events; only this kind has an error bound */
	MAP_SIBLING, /* a CPU that has evidence; none of this one's events contradicts it */
	MAP_TABLE, /* the file's table, likewise */
};

struct cpu_solution {
	const struct guest_cpu *timeline;
	int32_t tid; /* or -1 */
	enum map_origin origin;
	struct alignment alignment;
	struct cpu_evidence evidence; /* the probes, and the bounds from the alignment */
	struct clock_fit fit;
};

struct guest_solution {
	const struct guest_evidence *evidence;
	const struct machine *machine;
	enum search_result finding; /* the best that event order did on any CPU */
	bool solved; /* every CPU has a map */
	VEC(struct cpu_solution) cpus;
	notes_t notes; /* with those of its evidence */
};

struct solution {
	const struct recording_evidence *evidence;
	const struct recording *recording;
	struct host_clock clock; /* a guest's file may tell a rate that the evidence lacks */
	VEC(struct guest_solution) guests;
	VEC(struct long_pauses)
	long_gaps; /* of each vCPU thread, once a CPU has to look for its own */
};

/* Call solution_free() even after a failure. */
int solve(struct solution *solution, const struct recording_evidence *evidence);
void solution_free(struct solution *solution);

static inline const struct vcpu_thread *cpu_thread(const struct guest_solution *guest,
						   const struct cpu_solution *cpu)
{
	return cpu->tid > 0 ? host_find_thread(guest->evidence->host, cpu->tid) : NULL;
}

/* A bit for each source that any CPU believed. */
static inline unsigned int sources_used(const struct guest_solution *guest)
{
	unsigned int used = 0;

	vec_for_each(cpu, &guest->cpus)
		used |= cpu->fit.used;
	return used;
}

#endif
