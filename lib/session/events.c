// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fnmatch.h>
#include <stdio.h>

#include "session/events.h"

#define DEFAULT PROFILE_DEFAULT
#define LATENCY PROFILE_LATENCY
#define IO PROFILE_IO
#define LOCKS PROFILE_LOCKS
#define MEMORY PROFILE_MEMORY
#define STACKS PROFILE_STACKS
#define NET PROFILE_NET

/* In a task, and in no interrupt of it. So it drops the tick, and the kernel's other periodic
 * timers. */
#define STARTED_BY_TASK "common_pid != 0 && !(common_flags & 0x18)"

/* A guest writes TSC_DEADLINE on its way to every timer's wakeup, where each event delays that. */
#define IS_NO_DEADLINE "ecx != 0x6e0"

/* CLONE_THREAD */
#define IS_THREAD "clone_flags & 0x10000"

/* SIGSTOP, and the three with which a terminal stops a process */
#define STOPS "sig >= 19 && sig <= 22"

/* To a page that is there, as when its writes are logged. */
#define IS_WRITE_TO_PRESENT_PAGE "error_code & 1 && error_code & 2"

/* A halt is an interruptible sleep, and a quiet CPU runs its idle task or a vCPU. None of them
 * pays. */
#define STACK_IF_BLOCKED "stacktrace if prev_state == 2"
#define STACK_IF_BUSY "stacktrace if common_pid != 0 && !(comm ~ \"CPU */KVM\")"

/* clang-format off */
#define EVENT(system, name, host, guest) { system, name, host, guest, .is_optional = false }
#define OPTIONAL(system, name, host, guest) { system, name, host, guest, .is_optional = true }
#define VECTOR(name, host, guest) \
	OPTIONAL("irq_vectors", name "_entry", host, guest), \
	OPTIONAL("irq_vectors", name "_exit", host, guest)

const struct added_event added_events[] = {
	EVENT("kvm", "kvm_entry", DEFAULT, 0),
	EVENT("kvm", "kvm_exit", DEFAULT, 0),
	{ "sched", "sched_switch", DEFAULT, DEFAULT, .stack_trigger = STACK_IF_BLOCKED },
	EVENT("sched", "sched_waking", DEFAULT, DEFAULT),
	EVENT("sched", "sched_migrate_task", DEFAULT, 0),
	{ "task", "task_newtask", DEFAULT, 0, false, .filter = IS_THREAD },
	OPTIONAL("kvm", "kvm_write_tsc_offset", DEFAULT, 0),
	EVENT("kvm", "kvm_userspace_exit", DEFAULT, 0),
	{ "kvm", "kvm_fpu", DEFAULT, 0, true, .filter = "load == 1" },
	EVENT("kvm", "kvm_mmio", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_fast_mmio", DEFAULT, 0),
	{ "kvm", "kvm_msr", DEFAULT, 0, true, .filter = IS_NO_DEADLINE },
	OPTIONAL("kvm", "kvm_cpuid", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_hypercall", DEFAULT, 0),
	/* These two tell of the interrupts of devices and of other vCPUs, but not of every timer. */
	OPTIONAL("kvm", "kvm_msi_set_irq", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_apic_ipi", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_apic_accept_irq", LATENCY | IO | LOCKS, 0),
	OPTIONAL("kvm", "kvm_wfx_arm64", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_hvc_arm64", DEFAULT, 0),
	EVENT("irq", "irq_handler_entry", DEFAULT, DEFAULT | IO),
	EVENT("irq", "irq_handler_exit", DEFAULT, DEFAULT),
	EVENT("irq", "softirq_entry", DEFAULT, DEFAULT),
	EVENT("irq", "softirq_exit", DEFAULT, DEFAULT),
	/* In a guest, a timer's expiry tells as well when this handler began. */
	{ "irq_vectors", "local_timer_entry", DEFAULT, LATENCY | STACKS, true, .stack_trigger = STACK_IF_BUSY },
	OPTIONAL("irq_vectors", "local_timer_exit", DEFAULT, DEFAULT | LATENCY),
	VECTOR("call_function", DEFAULT, DEFAULT),
	VECTOR("call_function_single", DEFAULT, DEFAULT),
	VECTOR("irq_work", DEFAULT, DEFAULT),
	EVENT("timer", "hrtimer_expire_entry", 0, DEFAULT | LATENCY),
	{ "timer", "hrtimer_start", 0, DEFAULT | LATENCY, false, .filter = STARTED_BY_TASK },

	/* These are rare, and so cost nothing until they matter. */
	{ "signal", "signal_generate", DEFAULT, 0, false, .filter = STOPS },
	OPTIONAL("cgroup", "cgroup_unfreeze", DEFAULT, 0),
	EVENT("vmscan", "mm_vmscan_direct_reclaim_begin", DEFAULT, DEFAULT),
	EVENT("vmscan", "mm_vmscan_direct_reclaim_end", DEFAULT, DEFAULT),
	OPTIONAL("vmscan", "mm_vmscan_memcg_reclaim_begin", DEFAULT, MEMORY),
	OPTIONAL("vmscan", "mm_vmscan_memcg_reclaim_end", DEFAULT, MEMORY),
	OPTIONAL("compaction", "mm_compaction_begin", DEFAULT, MEMORY),
	OPTIONAL("compaction", "mm_compaction_end", DEFAULT, MEMORY),
	OPTIONAL("kvm", "kvm_try_async_get_page", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_async_pf_ready", DEFAULT, 0),
	OPTIONAL("kvm", "kvm_unmap_hva_range", DEFAULT, 0),
	{ "kvmmmu", "fast_page_fault", DEFAULT, 0, true, .filter = IS_WRITE_TO_PRESENT_PAGE },

	OPTIONAL("kvm", "kvm_page_fault", MEMORY, 0),
	OPTIONAL("filemap", "mm_filemap_fault", 0, MEMORY),
	EVENT("workqueue", "workqueue_execute_start", STACKS, STACKS),

	EVENT("power", "cpu_idle", LATENCY, 0),
	OPTIONAL("nmi", "nmi_handler", LATENCY, 0),
	VECTOR("reschedule", LATENCY, 0),
	VECTOR("x86_platform_ipi", LATENCY, 0),
	VECTOR("thermal_apic", LATENCY, 0),

	EVENT("block", "block_rq_issue", IO | MEMORY, IO | MEMORY),
	EVENT("block", "block_rq_complete", IO | MEMORY, IO | MEMORY),

	EVENT("net", "net_dev_start_xmit", NET, NET),
	EVENT("net", "netif_receive_skb_entry", NET, 0),
	EVENT("net", "napi_gro_receive_entry", 0, NET),
	EVENT("napi", "napi_poll", 0, NET),
	{ "tcp", "tcp_probe", 0, NET, false, .filter = "data_len > 0" },
	/* It fires at the end of each read from a TCP socket. */
	EVENT("tcp", "tcp_rcv_space_adjust", 0, NET),
	EVENT("skb", "consume_skb", NET, 0),
	EVENT("skb", "kfree_skb", NET, 0),

	EVENT("lock", "contention_begin", 0, LOCKS),
	EVENT("lock", "contention_end", 0, LOCKS),
	{ 0 },
};
/* clang-format on */

void refill_filter_find(char *filter, size_t size)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	size_t length = 0;
	char line[256];
	int found = 0;

	filter[0] = '\0';
	while (symbols && found < 3 && fgets(line, sizeof(line), symbols)) {
		unsigned long long address = strtoull(line, NULL, 16);

		if (address &&
		    (strstr(line, " sched_cfs_period_timer\n") ||
		     strstr(line, " sched_rt_period_timer\n") || strstr(line, " dl_task_timer\n")))
			length += snprintf(filter + length, size - length, "%sfunction == 0x%llx",
					   found++ ? " || " : "", address);
	}
	if (symbols)
		fclose(symbols);
}

bool event_pattern_names(const char *pattern, const char *system, const char *name)
{
	static const char *const forms[] = { "all", "%s", "%s:", "%.0s%s", "%s:%s", "%s/%s" };
	char *form;
	bool fits = strstr(pattern, ".*");

	for (size_t i = 0; !fits && i < ARRAY_SIZE(forms); i++) {
		if (asprintf(&form, forms[i], system, name) < 0)
			return true;
		fits = !fnmatch(pattern, form, 0);
		free(form);
	}
	return fits;
}

unsigned int profiles_parse(const char *names)
{
	static const char *const known[] = { "latency", "io", "locks", "memory", "stacks", "net" };
	unsigned int profiles = 0;

	for (const char *name = names;; name++) {
		size_t length = strcspn(name, ","), i = 0;

		while (i < ARRAY_SIZE(known) &&
		       (strlen(known[i]) != length || strncmp(name, known[i], length) != 0))
			i++;
		if (i == ARRAY_SIZE(known))
			return 0;
		profiles |= PROFILE_LATENCY << i;
		name += length;
		if (!*name)
			return profiles;
	}
}
