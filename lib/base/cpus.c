// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "base/cpus.h"

#define MASK_CPUS (8 * sizeof(struct cpu_mask))

void cpu_mask_add_list(struct cpu_mask *mask, const char *list)
{
	for (char *end;; list = end + 1) {
		unsigned long first = strtoul(list, &end, 10), last = first;

		if (end == list)
			return;
		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		for (; first <= last && first < MASK_CPUS; first++)
			CPU_SET_S(first, sizeof(mask->sets), mask->sets);
		if (*end != ',')
			return;
	}
}

struct cpu_mask isolated_cpus(void)
{
	static const char *const paths[] = { "devices/system/cpu/isolated",
					     "devices/system/cpu/nohz_full",
					     "fs/cgroup/cpuset.cpus.isolated" };
	struct cpu_mask mask = { 0 };
	char list[4096];

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (!read_line(list, sizeof(list), "/sys/%s", paths[i]))
			cpu_mask_add_list(&mask, list);
	}
	return mask;
}

/* The kernel refuses a mask without an online CPU, and the thread then stays as it was. */
void run_on(const struct cpu_mask *mask)
{
	sched_setaffinity(0, sizeof(mask->sets), mask->sets);
}

void run_on_cpu(unsigned int cpu)
{
	struct cpu_mask mask = { 0 };

	CPU_SET_S(cpu, sizeof(mask.sets), mask.sets);
	run_on(&mask);
}

struct cpu_mask leave_isolated_cpus(void)
{
	struct cpu_mask isolated = isolated_cpus(), mask = { 0 };

	sched_getaffinity(0, sizeof(mask.sets), mask.sets);
	for (size_t cpu = 0; cpu < MASK_CPUS; cpu++) {
		if (cpu_mask_has(&isolated, cpu))
			CPU_CLR_S(cpu, sizeof(mask.sets), mask.sets);
	}
	run_on(&mask);
	sched_getaffinity(0, sizeof(mask.sets), mask.sets);
	return mask;
}
