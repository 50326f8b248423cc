/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeping off the CPUs that a machine has set aside. */
#ifndef BASE_CPUS_H
#define BASE_CPUS_H

#include <sched.h>
#include <stdbool.h>

#include "base/text.h"

struct cpu_mask {
	cpu_set_t sets[8];
};

/* Add those of a list such as "1-3,8". */
void cpu_mask_add_list(struct cpu_mask *mask, const char *list);

/* Those of isolcpus, nohz_full and isolated cpusets. */
struct cpu_mask isolated_cpus(void);

static inline bool cpu_mask_has(const struct cpu_mask *mask, unsigned int cpu)
{
	return CPU_ISSET_S(cpu, sizeof(mask->sets), mask->sets);
}

int cpu_mask_count(struct cpu_mask mask);
struct cpu_mask cpu_mask_and(struct cpu_mask a, struct cpu_mask b);
struct cpu_mask cpu_mask_or(struct cpu_mask a, struct cpu_mask b);
struct cpu_mask cpu_mask_without(struct cpu_mask a, struct cpu_mask b);

/* Its first CPU from @cpu on, or -1. */
int cpu_mask_next(const struct cpu_mask *mask, int cpu);

/* Such a list. */
struct long_text cpu_mask_text(struct cpu_mask mask);

/* Where this thread may run. */
struct cpu_mask allowed_cpus(void);

/* Keep this thread off those CPUs, if it has others. Returns where it may now run. */
struct cpu_mask leave_cpus(const struct cpu_mask *avoided);
struct cpu_mask leave_isolated_cpus(void);

void run_on(const struct cpu_mask *mask);
void run_on_cpu(unsigned int cpu);

#endif
