/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A recording replayed on one timeline: what each thread, CPU and vCPU is doing.
 * Times here are the host's, in nanoseconds, or in cycles if nothing gives the TSC's frequency.
 */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "check/pass.h"
#include "dat/stream.h"
#include "facts/facts.h"
#include "replay/events.h"
#include "replay/history.h"
#include "replay/reasons.h"

enum vcpu_state {
	STATE_IN_GUEST,
	STATE_HANDLING,
	STATE_IN_VMM,
	STATE_HALTED,
	STATE_PREEMPTED,
	STATE_WAKING,
	STATE_UNKNOWN,
	STATE_COUNT,
};

enum thread_state {
	THREAD_UNKNOWN,
	THREAD_RUNNING,
	THREAD_PREEMPTED,
	THREAD_WOKEN,
	THREAD_BLOCKED, /* state D */
	THREAD_SLEEPING,
};

/* A thread of the host or of a guest, other than the idle tasks. */
struct thread {
	struct task task;
	enum thread_state state;
	int64_t since;
	int64_t woken_early; /* when, if it was */
	struct wakeup {
		int64_t due; /* its timer's expiry, or else the wakeup itself */
		int64_t slept,
			origin; /* when it went to sleep, and the first event that tells of this */
		int cpu; /* of the waker */
		bool has_timer, is_estimate;
	} wakeup; /* the latest */
	struct {
		uint64_t address;
		int64_t due_ns; /* in the clock of the timer */
		int64_t started;
	} timer; /* the latest that it started */
	int prio;
	int cpu; /* where it runs, or last ran or was sent; or -1 */
	bool has_moved; /* at the end of a wait: to another CPU, and no event said when */
	bool is_woken_early; /* a wakeup came before the switch that put it to sleep */
	bool serves_tracer;
	struct replay_vcpu *vcpu; /* or NULL */
};

struct vm_exit {
	int64_t time;
	uint64_t rip;
	int reason; /* a number in the replay's reasons, or -1 if there is no open exit */
	enum exit_class class;
	struct exit_detail detail;
	bool is_whole; /* no part of it is hidden by lost events */
};

struct replay_vcpu {
	struct vm *vm;
	int cpu; /* its position in its VM */
	int number; /* as users know it; without a file, from the host's trace */
	int32_t tid;
	int32_t id; /* KVM's, or -1 */
	bool selected;
	struct span error; /* of its guest's times: shown minus true */

	enum vcpu_state state, running_state; /* the second is what it resumes on a CPU */
	int64_t since;
	int64_t awake_since; /* when its latest halt stopped being one */
	bool woke_unseen; /* that was at some time in a preemption, which started then */
	int64_t left_guest; /* on some kernels, interrupts and switches come before kvm_exit */
	bool on_cpu;
	bool has_moved; /* as its thread has */
	int prio;
	bool is_blocked; /* off its CPU in state D */
	int host_cpu; /* where it runs, or last ran or was sent; or -1 */
	int wait_cpu; /* where the wait that is ending was spent; or -1 */
	struct vm_exit exit;
	struct table_reader *table; /* with @all_formats, if it has a file and is selected */
	void *user;
};

struct vm {
	char name[256]; /* its file's; without one, its own */
	char title[256]; /* for sentences: its own name, where its file has only a CID */
	int32_t pid; /* of its VMM, if the facts say; or 0 */
	const struct guest_evidence *guest; /* NULL without a file */
	size_t machine; /* 0 without a file */
	bool selected;
	VEC(struct replay_vcpu) cpus;
	struct span span; /* that its file shares with the host's */
	const struct verdict *verdict; /* NULL without a file */
};

/* The host is machine 0, and the guests follow in the order of the recording. */
struct replay_machine {
	const struct machine *recorded;
	struct tep_handle *tep;
	struct vm *vm;
	struct span span; /* of its events */
	struct event_kinds kinds;
	VEC(struct cpu_state) cpus;
	VEC(struct expiry {
		uint64_t address;
		int64_t now_ns, time;
	}) expiries; /* of the latest timer on each CPU of a guest */
	VEC(struct dat_cursor)
	scouts; /* for each CPU, once needed: at the switch that ends its run */
	VEC(struct thread) threads;
	struct index thread_by_pid;
};

struct filter {
	const char *guest; /* or NULL */
	int vcpu; /* or -1 */
	const char *task; /* a name or a pid, or NULL */
	struct span time;
};

/* Each may be NULL, and returns 0 or -1. */
struct replay_hooks {
	/* A vCPU leaves the state that it still shows, or its CPU. */
	int (*state_ends)(void *context, struct replay_vcpu *vcpu, int64_t time);
	/* Its open exit ends: with an entry, or else it is not whole. */
	int (*exit_ends)(void *context, struct replay_vcpu *vcpu, int64_t time);
	/* The task that cpu_state still shows leaves that CPU. */
	int (*task_leaves)(void *context, size_t machine, int cpu, int64_t time);
	/* A thread's wait for a CPU ends on @cpu: it gets it, or is moved away from it. */
	int (*wait_ends)(void *context, size_t machine, const struct thread *thread, int cpu);
	/* A thread leaves the state that it still shows. */
	int (*thread_state_ends)(void *context, size_t machine, const struct thread *thread);
	/* The current event has a role, and has been applied. */
	int (*event)(void *context, const struct event_kind *kind, const struct lane *lane);
};

struct replay {
	const struct recording *recording;
	const struct host_timeline *host;
	struct host_clock clock;
	struct filter filter;
	struct dat_timing timing; /* the host's, repaired; it owns nothing */
	VEC(struct replay_machine) machines;
	VEC(struct vm) vms;
	VEC(struct replay_vcpu *) vcpus;
	struct index vcpu_by_tid;
	struct facts facts;
	struct index process_by_tid; /* the VMM that each thread works for, by the facts */
	struct exit_reasons reasons;
	struct names interrupts;
	notes_t notes;

	/* While it runs */
	struct replay_hooks hooks;
	void *context;
	struct dat_stream stream;
	VEC(struct replay_vcpu *) latest_vcpus; /* on each host CPU, to spare most lookups */
	VEC(struct history) histories; /* of the host's CPUs */
	struct cpu_state coming; /* while a task leaves a CPU, the next one */
	struct replay_vcpu
		*event_vcpu; /* whose thread made the current event of the host, or NULL */
	int64_t event_time;
	int64_t time; /* the latest so far: states never go back, even if a CPU's times do */
	size_t next_hole;
	int64_t next_hole_time; /* its start, or INT64_MAX */
	int64_t unseen_until;
	bool goes_back; /* some CPU's shown times may */
};

/* With @all_formats, every event can be printed. Call replay_close() even after a failure. */
int replay_open(struct replay *replay, const struct pass *pass, const struct filter *filter,
		bool all_formats);
void replay_close(struct replay *replay);

/* For printing events: kernel symbols and printk formats. */
int replay_load_symbols(struct replay *replay);

/* From the first event of any machine to the last. */
struct span replay_span(const struct replay *replay);

/* From the start. With @all_buffers, also the instances that say nothing about vCPUs. */
int replay_start(struct replay *replay, const struct replay_hooks *hooks, void *context,
		 bool all_buffers);

/* Returns 1 with the next event in replay->stream.current, 0 at the end, or -1. */
int replay_peek(struct replay *replay);

/* Bring the replay up to that event. */
int replay_apply(struct replay *replay);

/* End every state, exit and task's run that is still open. */
int replay_stop(struct replay *replay);

/* Whether the machine's trace holds events of that role. */
static inline bool replay_has(const struct replay *replay, size_t machine, enum event_role role)
{
	return replay->machines.at[machine].kinds.roles & 1U << role;
}

/* The same; but an event that our own record added counts even if it never fired. */
bool replay_was_recorded(const struct replay *replay, size_t machine, enum event_role role,
			 const char *event);

static inline int64_t replay_time(const struct replay *replay, int64_t host_raw)
{
	return shown_time(&replay->timing, host_raw);
}

static inline bool replay_counts_cycles(const struct replay *replay)
{
	return !replay->clock.ns_per_tick;
}

struct short_text replay_time_text(const struct replay *replay, int64_t time);
struct short_text replay_duration_text(const struct replay *replay, int64_t duration);

static inline struct replay_vcpu *replay_find_vcpu(const struct replay *replay, int32_t tid)
{
	size_t position = index_find(&replay->vcpu_by_tid, tid);

	return position == INDEX_NONE ? NULL : replay->vcpus.at[position];
}

/* The VMM that a host thread works for, or 0 if no fact says. */
static inline int32_t replay_vmm_of(const struct replay *replay, int32_t tid)
{
	size_t pid = index_find(&replay->process_by_tid, tid);

	return pid == INDEX_NONE ? 0 : (int32_t)pid;
}

/* The vCPU behind a machine's CPU, or NULL. */
static inline struct replay_vcpu *replay_guest_vcpu(const struct replay *replay, size_t machine,
						    int cpu)
{
	struct vm *vm = replay->machines.at[machine].vm;

	return vm && (size_t)cpu < vm->cpus.count ? &vm->cpus.at[cpu] : NULL;
}

/* @cpu may be -1. */
static inline struct interrupt_walk replay_interrupts(const struct replay *replay, int cpu)
{
	static const struct history none;

	return interrupts_from(cpu < 0 ? &none : &replay->histories.at[cpu], replay->time);
}

static inline const struct event_kind *replay_event_kind(const struct replay *replay)
{
	const struct lane *lane = replay->stream.current;

	return event_kind_of(&replay->machines.at[lane->tag].kinds, &lane->cursor.event);
}

/* Whether the current event is a guest's, and shown while its vCPU is out of the guest. */
bool replay_is_misplaced(const struct replay *replay);

/* Whether the current event is from the instance that the states come from. */
bool replay_tells_states(const struct replay *replay);

/* Whether the hooks have told all that the current event says. */
bool replay_shows_as_state(const struct replay *replay);

/* Whether no event from the current one on can pass the filter. */
bool replay_is_past_filter(const struct replay *replay);

/* Harmless text: from the trace, else from the file's list of names, else the pid. */
struct short_text task_name(const struct replay *replay, size_t machine, const struct task *task);

/* Whether the filter lets a task through. */
bool filter_takes_task(const struct replay *replay, size_t machine, const struct task *task);

/* Whether a vCPU's state is known, and the filter lets it through. */
bool filter_takes_state(const struct replay *replay, const struct replay_vcpu *vcpu);

/* Whether the filter lets the current event through. */
bool filter_takes_event(const struct replay *replay);

/* The task that made the current event. */
struct task replay_event_task(const struct replay *replay);

/* Read ahead, to give a guest CPU's task the name that it will leave with. */
int replay_settle_name(struct replay *replay, size_t machine, int cpu);

/* NULL if it has not been seen. The result is valid until the next event. */
struct thread *replay_find_thread(const struct replay *replay, size_t machine, int32_t pid);

/* With the name that it last had. */
struct task replay_host_task(const struct replay *replay, int32_t pid);

struct task event_woken_task(const struct event_kind *kind, const struct dat_cursor *cursor);

/* What a vCPU that sleeps in the midst of an exit waits for, or NULL. */
const char *vcpu_awaits(const struct replay_vcpu *vcpu);

bool is_tracing_task(const char *name);

const char *state_name(enum vcpu_state state);

#endif
