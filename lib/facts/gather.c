// SPDX-License-Identifier: LGPL-2.1-or-later
/* The facts of a machine itself. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/timemath.h"
#include "facts/files.h"
#include "facts/gather.h"

#define CPU "sys/devices/system/cpu/"
#define KERNEL "proc/sys/kernel/"
#define KVM "sys/module/kvm/parameters/"

/* clang-format off */
static const struct file_field machine_fields[] = {
	{ "name", KERNEL "hostname", NULL },
	{ "kernel", KERNEL "osrelease", NULL },
	{ "kernel_build", KERNEL "version", NULL },
	{ "online", CPU "online", NULL },
	{ "isolated", CPU "isolated", NULL },
	{ "isolated_cpusets", "sys/fs/cgroup/cpuset.cpus.isolated", NULL },
	{ "nohz_full", CPU "nohz_full", NULL },
	{ "smt", CPU "smt/active", NULL },
	{ "idle_driver", CPU "cpuidle/current_driver", NULL },
	{ "clocksource", "sys/devices/system/clocksource/clocksource0/current_clocksource", NULL },
	{ "huge_pages", "sys/kernel/mm/transparent_hugepage/enabled", NULL },
	{ "preempt", "sys/kernel/debug/sched/preempt", NULL },
	{ "fair_server_runtime_ns", "sys/kernel/debug/sched/fair_server/cpu0/runtime", NULL },
	{ "sched_rt_runtime_us", KERNEL "sched_rt_runtime_us", NULL },
	{ "sched_rt_period_us", KERNEL "sched_rt_period_us", NULL },
	{ "numa_balancing", KERNEL "numa_balancing", NULL },
	{ "ksm", "sys/kernel/mm/ksm/run", NULL },
	{ "swap_kb", "proc/meminfo", "SwapTotal:" },
	{ "halt_poll_ns", KVM "halt_poll_ns", NULL },
	{ "halt_poll_ns_grow_start", KVM "halt_poll_ns_grow_start", NULL },
	{ "lapic_timer_advance", KVM "lapic_timer_advance_ns", NULL },
	{ "lapic_timer_advance", KVM "lapic_timer_advance", NULL },
	{ "pi_inject_timer", KVM "pi_inject_timer", NULL },
	{ "apicv", "sys/module/kvm_intel/parameters/enable_apicv", NULL },
	{ "ipiv", "sys/module/kvm_intel/parameters/enable_ipiv", NULL },
	{ "avic", "sys/module/kvm_amd/parameters/avic", NULL },
};

static const struct file_field cpu_fields[] = {
	{ "package", "topology/physical_package_id", NULL },
	{ "siblings", "topology/thread_siblings_list", NULL },
	{ "governor", "cpufreq/scaling_governor", NULL },
};
/* clang-format on */

/* The longest that the CPU may take to leave an idle state. */
static void gather_idle_states(struct writer *text, int cpu_fd)
{
	char path[64], latency[24], disabled[8];
	long long longest_us = -1;

	for (int state = 0;; state++) {
		snprintf(path, sizeof(path), "cpuidle/state%d/latency", state);
		if (!read_start(cpu_fd, path, latency, sizeof(latency)))
			break;
		snprintf(path, sizeof(path), "cpuidle/state%d/disable", state);
		read_start(cpu_fd, path, disabled, sizeof(disabled));
		longest_us = MAX(longest_us, *disabled == '1' ? 0 : strtoll(latency, NULL, 10));
	}
	if (longest_us >= 0)
		facts_put(text, "idle_exit_us", "%lld", longest_us);
}

static void gather_cpus(struct writer *text, int root_fd)
{
	for (int cpu = 0, fd; (fd = open_directory(root_fd, CPU "cpu%d", cpu)) >= 0; cpu++) {
		facts_put_row(text, "cpu", "%d", cpu);
		gather_fields(text, fd, cpu_fields, ARRAY_SIZE(cpu_fields));
		gather_idle_states(text, fd);
		close(fd);
	}
}

static void for_each_line(int root_fd, const char *path, struct writer *text,
			  void (*see)(struct writer *text, int root_fd, char *line))
{
	int fd = openat(root_fd, path, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL;
	size_t size;

	while (file && getline(&line, &size, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		see(text, root_fd, line);
	}
	free(line);
	if (file)
		fclose(file);
}

/* "NUMBER: COUNT... CHIP LINE-TYPE  HANDLER, ..." */
static void see_interrupt(struct writer *text, int root_fd, char *line)
{
	static const struct file_field fields[] = { { "affinity", "smp_affinity_list", NULL },
						    { "effective_affinity",
						      "effective_affinity_list", NULL } };
	char *end, *handlers = NULL;
	long number = strtol(line, &end, 10);
	int fd;

	if (end == line || *end != ':')
		return;
	for (char *gap = end; (gap = strstr(gap, "  ")); gap++)
		handlers = gap + strlen("  ");
	facts_put_row(text, "irq", "%ld", number);
	facts_put(text, "device", "%s", handlers ?: "");
	fd = open_directory(root_fd, "proc/irq/%ld", number);
	gather_fields(text, fd, fields, ARRAY_SIZE(fields));
	if (fd >= 0)
		close(fd);
}

/* "START-END : NAME", where an inner range is indented and comes later. */
static void see_range(struct writer *text, const char *kind, char *line)
{
	char *name = strstr(line, " : ");

	if (!name || starts_with(name, " : System RAM") || starts_with(name, " : Kernel ") ||
	    starts_with(name, " : Reserved") || starts_with(name, " : PCI Bus"))
		return;
	*name = '\0';
	facts_put_row(text, kind, "%s", line + strspn(line, " "));
	facts_put(text, "device", "%s", name + strlen(" : "));
}

static void see_memory_range(struct writer *text, int root_fd, char *line)
{
	(void)root_fd;
	see_range(text, "mmio", line);
}

static void see_port_range(struct writer *text, int root_fd, char *line)
{
	(void)root_fd;
	see_range(text, "ports", line);
}

static void gather_machine(struct writer *text, const char *root, bool is_guest)
{
	int root_fd = open_directory(AT_FDCWD, "%s/", root);

	facts_put_row(text, "machine", "%s", "");
	facts_put(text, "wall_clock_ns", "%" PRId64, clock_ns(CLOCK_REALTIME));
	gather_fields(text, root_fd, machine_fields, ARRAY_SIZE(machine_fields));
	gather_cpus(text, root_fd);
	for_each_line(root_fd, "proc/interrupts", text, see_interrupt);
	if (is_guest) {
		for_each_line(root_fd, "proc/iomem", text, see_memory_range);
		for_each_line(root_fd, "proc/ioports", text, see_port_range);
	}
	close(root_fd);
}

void facts_gather_host(struct writer *text, const char *root)
{
	facts_put_row(text, FACTS_SNAPSHOT, "%s", "");
	gather_machine(text, root, false);
	gather_vms(text, root);
}

void facts_gather_guest(struct writer *text, const char *root)
{
	gather_machine(text, root, true);
}

void facts_add_pinned_cpus(const struct facts *facts, struct cpu_mask *mask)
{
	const struct fact *host = facts_find(facts, "", "machine", "");
	struct cpu_mask online = fact_cpus(host, "online"),
			general = cpu_mask_without(online, fact_cpus(host, "isolated"));

	vec_for_each(fact, &facts->things) {
		struct cpu_mask own;

		if (!fact_is(facts, fact, "", "thread") || !fact_has(fact, "role", "vcpu"))
			continue;
		own = cpu_mask_and(fact_cpus(fact, "affinity"), online);
		/* With isolcpus, a thread that nobody has pinned lacks just the isolated CPUs. */
		if (cpu_mask_count(cpu_mask_without(general, own)))
			*mask = cpu_mask_or(*mask, own);
	}
}
