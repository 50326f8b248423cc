// SPDX-License-Identifier: LGPL-2.1-or-later
#include "replay/events.h"

#define IN_HOST 1
#define IN_GUEST 2
#define IN_BOTH (IN_HOST | IN_GUEST)

/* clang-format off */
#define INTERRUPT(name, role, exit_role, ...) \
	{ name "_entry", role, IN_BOTH, name "_exit", { __VA_ARGS__ } }, \
	{ name "_exit", exit_role, IN_BOTH, NULL, { NULL } }
#define SPAN(name) \
	{ name "_begin", ROLE_REASON_BEGIN, IN_BOTH, name "_end", { NULL } }, \
	{ name "_end", ROLE_REASON_END, IN_BOTH, name "_begin", { NULL } }
#define VECTOR(name) INTERRUPT(name, ROLE_VECTOR_ENTRY, ROLE_INTERRUPT_EXIT, NULL)

static const struct event_row {
	const char *name;
	enum event_role role;
	int where;
	const char *needs; /* an event without which it is of no use */
	const char *fields[KIND_FIELDS];
} rows[] = {
	{ "sched_switch", ROLE_SWITCH, IN_BOTH, NULL,
	  { "prev_pid", "prev_state", "prev_comm", "prev_prio", "next_pid", "next_comm", "next_prio" } },
	{ "sched_waking", ROLE_WAKING, IN_BOTH, NULL, { "pid", "prio", "comm" } },
	{ "sched_wakeup", ROLE_WAKING, IN_BOTH, NULL, { "pid", "prio", "comm" } },
	{ "sched_migrate_task", ROLE_MIGRATION, IN_HOST, NULL, { "pid", "dest_cpu" } },
	{ "kvm_entry", ROLE_ENTRY, IN_HOST, NULL, { NULL } },
	{ "kvm_exit", ROLE_EXIT, IN_HOST, NULL, { "info1", "info2", "intr_info" } },
	{ "kvm_userspace_exit", ROLE_USERSPACE, IN_HOST, NULL, { "reason", "errno" } },
	{ "kvm_mmio", ROLE_MMIO, IN_HOST, NULL, { "gpa" } },
	INTERRUPT("irq_handler", ROLE_IRQ_ENTRY, ROLE_INTERRUPT_EXIT, "irq", "name"),
	INTERRUPT("softirq", ROLE_SOFTIRQ_ENTRY, ROLE_SOFTIRQ_EXIT, "vec"),
	{ "cpu_idle", ROLE_IDLE, IN_HOST, NULL, { "state" } },
	{ "hrtimer_expire_entry", ROLE_TIMER, IN_BOTH, NULL, { "function", "hrtimer", "now" } },
	{ "hrtimer_start", ROLE_TIMER_START, IN_BOTH, NULL, { "hrtimer", "expires", "function", "softexpires" } },
	{ "block_rq_issue", ROLE_BLOCK_ISSUE, IN_BOTH, "block_rq_complete", { "dev", "sector" } },
	{ "block_rq_complete", ROLE_BLOCK_COMPLETE, IN_BOTH, NULL, { "dev", "sector" } },
	{ "print", ROLE_MARKER, IN_BOTH, NULL, { "buf" } },
	{ "contention_begin", ROLE_LOCK_BEGIN, IN_GUEST, "contention_end", { "flags" } },
	{ "contention_end", ROLE_LOCK_END, IN_GUEST, "contention_begin", { NULL } },
	SPAN("mm_vmscan_direct_reclaim"), SPAN("mm_vmscan_memcg_reclaim"), SPAN("mm_compaction"),
	{ "mm_filemap_fault", ROLE_FILE_FAULT, IN_GUEST, NULL, { NULL } },
	{ "signal_generate", ROLE_STOP_SIGNAL, IN_HOST, NULL, { "sig" } },
	{ "cgroup_unfreeze", ROLE_UNFREEZE, IN_HOST, NULL, { NULL } },
	{ "kvm_unmap_hva_range", ROLE_UNMAP, IN_HOST, NULL, { "start", "end" } },
	{ "net_dev_start_xmit", ROLE_PACKET_SENT, IN_BOTH, NULL, { "name", "queue_mapping", "len", "skbaddr" } },
	{ "netif_receive_skb_entry", ROLE_PACKET_RECEIVED, IN_HOST, NULL, { "name", "queue_mapping", "len", "skbaddr" } },
	{ "napi_gro_receive_entry", ROLE_PACKET_RECEIVED, IN_GUEST, NULL, { "name", "queue_mapping", "len", "skbaddr" } },
	{ "consume_skb", ROLE_PACKET_DONE, IN_HOST, NULL, { "skbaddr" } },
	{ "kfree_skb", ROLE_PACKET_DROPPED, IN_HOST, NULL, { "skbaddr" } },
	{ "napi_poll", ROLE_POLL, IN_GUEST, NULL, { "work", "budget" } },
	{ "tcp_probe", ROLE_SOCKET_FILLED, IN_GUEST, "tcp_rcv_space_adjust", { "sock_cookie", "data_len" } },
	{ "tcp_rcv_space_adjust", ROLE_SOCKET_READ, IN_GUEST, "tcp_probe", { "sock_cookie" } },
	{ "kernel_stack", ROLE_STACK, IN_BOTH, NULL, { "size", "caller" } },
	{ "workqueue_execute_start", ROLE_WORK, IN_BOTH, NULL, { "function" } },

	/* x86 */
	{ "kvm_try_async_get_page", ROLE_ASYNC_FAULT, IN_HOST, NULL, { NULL } },
	{ "kvm_async_pf_ready", ROLE_PAGE_READY, IN_HOST, NULL, { NULL } },
	{ "fast_page_fault", ROLE_FAST_FAULT, IN_HOST, NULL, { "old_spte", "new_spte" } },
	{ "kvm_page_fault", ROLE_PAGE_FAULT, IN_HOST, NULL, { "fault_address" } },
	{ "kvm_fpu", ROLE_RUN, IN_HOST, NULL, { "load" } },
	{ "kvm_pio", ROLE_PORT, IN_HOST, NULL, { "port" } },
	{ "kvm_fast_mmio", ROLE_MMIO, IN_HOST, NULL, { "gpa" } },
	{ "kvm_msr", ROLE_MSR, IN_HOST, NULL, { "ecx" } },
	{ "kvm_cpuid", ROLE_CPUID, IN_HOST, NULL, { "function" } },
	{ "kvm_hypercall", ROLE_HYPERCALL, IN_HOST, NULL, { "nr" } },
	{ "kvm_apic_accept_irq", ROLE_ACCEPT_IRQ, IN_HOST, NULL, { "apicid", "vec" } },
	{ "kvm_msi_set_irq", ROLE_MSI, IN_HOST, NULL, { "data" } },
	{ "kvm_apic_ipi", ROLE_IPI, IN_HOST, NULL, { "icr_low" } },
	{ "nmi_handler", ROLE_NMI, IN_HOST, NULL, { "delta_ns" } },
	VECTOR("local_timer"), VECTOR("reschedule"), VECTOR("call_function"),
	VECTOR("call_function_single"), VECTOR("irq_work"), VECTOR("x86_platform_ipi"),
	VECTOR("thermal_apic"), VECTOR("threshold_apic"), VECTOR("deferred_error_apic"),
	VECTOR("error_apic"), VECTOR("spurious_apic"),

	/* arm64 */
	{ "kvm_wfx_arm64", ROLE_WFX, IN_HOST, NULL, { "is_wfe" } },
	{ "kvm_hvc_arm64", ROLE_HYPERCALL, IN_HOST, NULL, { "r0" } },
};
/* clang-format on */

struct tep_handle *event_formats_load(const struct dat_file *file)
{
	const char *names[ARRAY_SIZE(rows) + 1] = { NULL };

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		names[i] = rows[i].name;
	return dat_load_formats(file, names);
}

static bool was_seen(struct tep_handle *tep, const struct event_types *types, const char *name)
{
	int type = dat_event_type(tep, name);

	return type >= 0 && type <= UINT16_MAX && event_types_have(types, type);
}

static int add_kind(struct event_kinds *kinds, struct tep_handle *tep, const struct event_row *row)
{
	struct event_kind kind = { .role = row->role, .name = row->name };
	size_t type = dat_event_type(tep, row->name);

	for (int field = 0; field < KIND_FIELDS && row->fields[field]; field++)
		kind.fields[field] = dat_find_field(tep, row->name, row->fields[field]);
	kind.reason = strstr(row->name, "memcg")	? REASON_CGROUP_LIMIT
		      : strstr(row->name, "compaction") ? REASON_COMPACTION
							: REASON_RECLAIM;
	if (vec_extend(&kinds->by_type, type + 1))
		return -1;
	kinds->by_type.at[type] = kinds->list.count;
	kinds->roles |= UINT64_C(1) << row->role;
	kinds->has_timer_entry |= !strcmp(row->name, "local_timer_entry");
	kinds->has_timer_exit |= !strcmp(row->name, "local_timer_exit");
	return vec_push(&kinds->list, kind);
}

int event_kinds_find(struct event_kinds *kinds, struct tep_handle *tep,
		     const struct event_types *types, bool is_host)
{
	if (!vec_add(&kinds->list) || !vec_add(&kinds->by_type))
		return -1;
	for (const struct event_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		/* sched_wakeup tells of the same wakeup as sched_waking, only later. */
		if (!(row->where & (is_host ? IN_HOST : IN_GUEST)) ||
		    !was_seen(tep, types, row->name) ||
		    (row->needs && !was_seen(tep, types, row->needs)) ||
		    (row->role == ROLE_WAKING && kinds->roles & UINT64_C(1) << ROLE_WAKING))
			continue;
		if (add_kind(kinds, tep, row))
			return -1;
	}
	return 0;
}

int event_kinds_want(struct event_kinds *kinds, int type)
{
	if (vec_extend(&kinds->by_type, type + 1))
		return -1;
	if (kinds->by_type.at[type])
		return 0;
	kinds->by_type.at[type] = kinds->list.count;
	return vec_push(&kinds->list, (struct event_kind){ .role = ROLE_CHOSEN });
}

void event_kinds_free(struct event_kinds *kinds)
{
	vec_free(&kinds->list);
	vec_free(&kinds->by_type);
}
