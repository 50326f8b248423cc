// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include <stdio.h>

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

struct cpu_mask allowed_cpus(void)
{
	struct cpu_mask mask = { 0 };

	sched_getaffinity(0, sizeof(mask.sets), mask.sets);
	return mask;
}

/* The kernel refuses a mask without any CPU, and the old one then stays. */
struct cpu_mask leave_cpus(const struct cpu_mask *avoided)
{
	struct cpu_mask mask = allowed_cpus();

	for (size_t cpu = 0; cpu < MASK_CPUS; cpu++) {
		if (cpu_mask_has(avoided, cpu))
			CPU_CLR_S(cpu, sizeof(mask.sets), mask.sets);
	}
	run_on(&mask);
	return allowed_cpus();
}

struct cpu_mask leave_isolated_cpus(void)
{
	struct cpu_mask isolated = isolated_cpus();

	return leave_cpus(&isolated);
}

struct long_text cpu_mask_text(struct cpu_mask mask)
{
	struct long_text out = { "" };
	size_t length = 0;

	for (unsigned int first = 0, last; first < MASK_CPUS && length < sizeof(out.text);
	     first = last + 1) {
		for (last = first; cpu_mask_has(&mask, last) && cpu_mask_has(&mask, last + 1);)
			last++;
		if (cpu_mask_has(&mask, first))
			length += snprintf(out.text + length, sizeof(out.text) - length,
					   first == last ? "%s%u" : "%s%u-%u", length ? "," : "",
					   first, last);
	}
	return out;
}

int cpu_mask_count(struct cpu_mask mask)
{
	return CPU_COUNT_S(sizeof(mask.sets), mask.sets);
}

struct cpu_mask cpu_mask_and(struct cpu_mask a, struct cpu_mask b)
{
	CPU_AND_S(sizeof(a.sets), a.sets, a.sets, b.sets);
	return a;
}

struct cpu_mask cpu_mask_or(struct cpu_mask a, struct cpu_mask b)
{
	CPU_OR_S(sizeof(a.sets), a.sets, a.sets, b.sets);
	return a;
}

struct cpu_mask cpu_mask_without(struct cpu_mask a, struct cpu_mask b)
{
	b = cpu_mask_and(a, b);
	CPU_XOR_S(sizeof(a.sets), a.sets, a.sets, b.sets);
	return a;
}

int cpu_mask_next(const struct cpu_mask *mask, int cpu)
{
	while ((size_t)cpu < MASK_CPUS && !cpu_mask_has(mask, cpu))
		cpu++;
	return (size_t)cpu < MASK_CPUS ? cpu : -1;
}
