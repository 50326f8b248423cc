/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to replay/: the handlers of events. Each returns 0 or -1. */
#ifndef REPLAY_HANDLERS_H
#define REPLAY_HANDLERS_H

#include "replay/replay.h"

typedef int handler_fn(struct replay *replay, const struct event_kind *kind,
		       const struct lane *lane);

/* tasks.c */
struct thread *thread_of(struct replay *replay, size_t machine, int32_t pid);
void threads_forget(struct replay *replay, size_t machine);
bool is_tracing_task(const char *name);

/* threads.c */
handler_fn on_switch, on_waking, on_migration, on_stop_signal, on_unfreeze;
int thread_set_reason(struct replay *replay, struct thread *thread, enum reason reason);
int set_cpu_task(struct replay *replay, size_t machine, int cpu, struct cpu_state next);

/* No switch has said so, but an event shows that @pid is on the CPU. */
int threads_learn_task(struct replay *replay, size_t machine, int cpu, int32_t pid);

/* Nothing says any more who is on @cpu, or what a thread that is not on another is doing. */
int threads_lose_track(struct replay *replay, size_t machine, int cpu);

/* interrupts.c */
handler_fn on_interrupt_entry, on_interrupt_exit, on_nmi, on_idle, on_lock, on_block_issue,
	on_block_complete;
handler_fn on_timer_start, on_timer;

/* slices.c: start a slice for what the CPU does now. */
int cpu_add_slice(struct replay *replay, size_t machine, int cpu);

/* The open exit's slice takes what later events have told of it. */
void vcpu_update_exit(struct replay_vcpu *vcpu);

/* memory.c */
handler_fn on_reason, on_file_fault, on_async_fault, on_page_ready, on_unmap, on_fast_fault;

/* faults.c */
handler_fn on_page_fault;

/* The exit that has just begun is a fault; @address is the guest's, or NO_ADDRESS. */
void fault_begin(struct replay *replay, struct replay_vcpu *vcpu, uint64_t address);

/* stacks.c */
handler_fn on_stack, on_work;

/* links.c */
handler_fn on_injection;

/* The start of the stall from which the lane's vCPU has just come back; or else the present. */
int64_t stalled_since(const struct replay *replay, const struct lane *lane);

/* A hard interrupt begins. @irq_name is NO_NAME unless it is a device's. */
void link_begin(struct replay *replay, const struct lane *lane, int name, int irq_name);
void link_end(const struct replay *replay, struct cpu_history *history);
struct wakeup link_wakeup(struct replay *replay, const struct lane *lane, struct slice *link,
			  struct thread *thread);

/* vcpus.c */
handler_fn on_entry, on_exit_event, on_userspace, on_run, on_wfx, on_detail;
int vcpu_switch_out(struct replay *replay, struct replay_vcpu *vcpu, enum thread_state state,
		    int cpu);
int vcpu_switch_in(struct replay *replay, struct replay_vcpu *vcpu, int cpu);
int vcpu_wake(struct replay *replay, struct replay_vcpu *vcpu);

/* Its thread runs host code, whether or not a kvm_exit has said so yet. */
int vcpu_leave_guest(struct replay *replay, struct replay_vcpu *vcpu);
int vcpu_lose_track(struct replay *replay, struct replay_vcpu *vcpu);
int vcpu_stop(struct replay *replay, struct replay_vcpu *vcpu);

/* run.c: free all that a run has built up. */
void replay_forget(struct replay *replay);

/* vms.c */
int vms_find(struct replay *replay, const struct pass *pass);

static inline struct cpu_state unknown_run(int32_t pid)
{
	return (struct cpu_state){ .task.pid = pid, .prio = PRIO_UNKNOWN };
}

static inline struct cpu_history *history_of(const struct replay *replay, const struct lane *lane)
{
	return &replay->machines.at[lane->tag].histories.at[lane->cursor.cpu];
}

/* The thread that made the current event, unless that is idle or has not been seen. */
static inline struct thread *thread_of_event(const struct replay *replay, const struct lane *lane)
{
	int32_t pid = dat_event_pid(&lane->cursor.event, lane->cursor.big_endian);

	return pid > 0 ? replay_find_thread(replay, lane->tag, pid) : NULL;
}

static inline void cpu_takes_interrupts(struct cpu_history *history, int64_t time)
{
	history->surely_took_interrupts = history->took_interrupts;
	history->took_interrupts = time;
}

static inline bool function_is(const struct replay_machine *machine, enum function first,
			       enum function end, uint64_t address)
{
	while (first < end && !dat_symbol_holds(&machine->functions[first], address))
		first++;
	return first < end;
}

#endif
