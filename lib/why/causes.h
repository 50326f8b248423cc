/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a thread's time can be put down to. All that is known of a cause is in causes.c. */
#ifndef WHY_CAUSES_H
#define WHY_CAUSES_H

#include "replay/replay.h"

enum cause_trait {
	CAUSE_IS_ROUTINE = 1 << 0, /* every guest has some of it, all the time */
	CAUSE_DELAYS_NOBODY = 1 << 1, /* it costs only the host */
	CAUSE_IS_TRACING = 1 << 2, /* it is never a finding */
	CAUSE_IS_UNKNOWN = 1 << 3, /* its name lists the events that would tell */
	CAUSE_IS_SPIN = 1 << 4, /* its name is the vCPU that was waited for */
	CAUSE_IS_SIBLING = 1 << 5,
};

struct cause {
	const char *name; /* a value in JSON output */
	unsigned int traits;
	enum event_role needs; /* an event of the host's without which it cannot show */
	const char *remedy;
};

/* The setting that mends a cause, where the facts let a command name it. See advice/command.c. */
enum setting {
	SETTING_NONE,
	SETTING_PLACEMENT, /* the threads' CPUs, or their priorities */
	SETTING_CULPRITS_CPUS, /* no priority helps against it */
	SETTING_QUOTA,
	SETTING_RT_RUNTIME,
	SETTING_IRQ_AFFINITY,
	SETTING_IDLE_STATES,
	SETTING_MEMORY_HIGH,
	SETTING_SWAP,
	SETTING_KSM,
	SETTING_HUGE_PAGES,
	SETTING_HALT_POLLING,
	SETTINGS,
};

/* Who had a host CPU that a VM's thread wanted. */
enum steal_kind {
	STEAL_TASK,
	STEAL_SIBLING,
	STEAL_VMM, /* the VM's own process and vhost threads */
	STEAL_OTHER_VM,
	STEAL_TRACING,
	STEAL_IDLE,
	STEAL_UNKNOWN,
	STEAL_INTERRUPT, /* only in stalls */
	STEAL_KINDS,
};

/* What a thread wants of a CPU. */
enum need {
	NEED_NOTHING = 1 << 0, /* it sleeps, or nothing says what it does */
	NEED_TO_RUN_ON = 1 << 1,
	NEED_CPU = 1 << 2, /* it is runnable */
	NEED_INTERRUPT = 1 << 3, /* the one that will wake it is due */
};

/* What a CPU did during the whole of a wait, of which one slice alone may not tell enough. */
struct survey {
	int64_t length;
	int64_t passed_over; /* when the scheduler first chose another task, or TIME_LIMIT */
	int64_t idle_time, idle_until;
	int64_t task_time, longest_run; /* outside interrupts */
};

/* A span in which nothing that the walk has looked at changes. What it has not reached is NULL. */
struct situation {
	struct span time;
	size_t machine;
	int cpu;
	enum need need;
	const struct thread *thread;
	const struct slice *own; /* of that thread */
	const struct slice *on_cpu;
	const struct thread *holder; /* of that CPU */
	struct survey survey;

	const struct replay_vcpu *vcpu; /* that is the thread, or that runs it */
	const struct slice *phase; /* of that vCPU */
	enum need guest_need; /* if the walk came down from the guest; or 0 */
	int64_t guest_need_since;
	uint16_t labels;

	int links; /* that the walk has followed to come here */
	const struct thread *waiter; /* a real-time one of this machine, whose sleep led here */
	int waiter_prio;
	const struct thread *awaited; /* by a vCPU in its VMM: this one */
	bool is_in_major_fault;
	bool is_request; /* it is part of a block request */
	bool is_in_stall; /* its vCPU's or its helper thread's stall counts this time too */
	const char *doubt; /* about the way here */
};

struct step {
	struct span time; /* of a merged step: its length, from the start of its longest piece */
	const struct cause *cause;
	const char *clause; /* such as "the host task %s held the CPU" */
	const char *doubt; /* what to record, if the cause is not certain */
	const char *remedy;
	size_t machine;
	int task, name; /* in the replay's names; the second may be NO_NAME */
	const struct fact *cgroup; /* whose quota throttled it, or NULL */
	int waiter; /* whose priority this inverts, or NO_NAME */
	enum step_state state;
	bool is_routine, is_in_stall, is_in_halt;
	uint8_t setting;
	int32_t own_pid; /* of the thread whose step it is */

	/* Whose code ran or slept. step_find_stacks() fills the last two; -1 is none. */
	const struct replay_vcpu *vcpu;
	int32_t pid;
	int stack, guest_stack;

	/* Of a wait for a host CPU; otherwise the holder is NO_NAME. */
	int holder, host_cpu;
	enum steal_kind holder_kind;
};

/* Whether the cause is the same, whatever the host did with the vCPU meanwhile. */
bool cause_is_in_guest(const struct replay *replay, const struct situation *situation);

/* Fill @step from the first row that claims the situation. */
int cause_of(struct replay *replay, const struct situation *situation, struct step *step);

/* For time that no step covers. */
extern const struct cause cause_unknown;
extern const char clause_unknown[];

const char *steal_kind_name(enum steal_kind kind);

/* A sentence that starts with a space, where a step calls for one. */
struct long_text step_aside(const struct replay *replay, const struct step *step);

/* Such as "host task: hog". */
struct short_text cause_text(const struct replay *replay, const struct step *step);

/* @format with @name in the place of its %s, if it has one. */
struct long_text clause_text(const char *format, const char *name);

#endif
