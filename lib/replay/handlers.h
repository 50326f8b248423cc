/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to replay/: the handlers of events. Each returns 0 or -1. */
#ifndef REPLAY_HANDLERS_H
#define REPLAY_HANDLERS_H

#include "replay/replay.h"

typedef int handler_fn(struct replay *replay, const struct event_kind *kind,
		       const struct lane *lane);

/* threads.c */
handler_fn on_switch, on_waking, on_migration, on_timer_start, on_timer;
int set_cpu_task(struct replay *replay, size_t machine, int cpu, struct cpu_state next);

int threads_stop(struct replay *replay, size_t machine);
void threads_forget(struct replay_machine *machine);

/* Nothing says any more who is on @cpu, or what a thread that is not on another is doing. */
int threads_lose_track(struct replay *replay, size_t machine, int cpu);

/* interrupts.c */
handler_fn on_interrupt_entry, on_interrupt_exit, on_nmi, on_idle;

/* vcpus.c */
handler_fn on_entry, on_exit_event, on_userspace, on_wfx, on_detail;
int vcpu_switch_out(struct replay *replay, struct replay_vcpu *vcpu, enum thread_state state,
		    int cpu);
int vcpu_switch_in(struct replay *replay, struct replay_vcpu *vcpu, int cpu);
int vcpu_wake(struct replay *replay, struct replay_vcpu *vcpu);
int vcpu_migrate(struct replay *replay, struct replay_vcpu *vcpu, int cpu);

/* Its thread runs host code, whether or not a kvm_exit has said so yet. */
int vcpu_leave_guest(struct replay *replay, struct replay_vcpu *vcpu);
int vcpu_lose_track(struct replay *replay, struct replay_vcpu *vcpu);
int vcpu_stop(struct replay *replay, struct replay_vcpu *vcpu);

static inline struct cpu_state unknown_run(int32_t pid)
{
	return (struct cpu_state){ .task.pid = pid, .prio = PRIO_UNKNOWN, .idle_state = -1 };
}

int vms_find(struct replay *replay, const struct pass *pass);

#endif
