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
#include "replay/reasons.h"
#include "replay/track.h"

#define PRIO_UNKNOWN INT16_MIN
#define PRIO_FAIR 100 /* lower ones are real-time */
#define INTERRUPT_DEPTH 4
#define STACK_FRAMES 32

/* What a tenant's view calls every thread of the other VMs. */
#define HIDDEN_TASK "another VM"

static inline bool prio_is_realtime(int prio)
{
	return prio != PRIO_UNKNOWN && prio < PRIO_FAIR;
}

struct task {
	int32_t pid; /* or NO_PID */
	char comm[COMM_SIZE]; /* as traced: it may be empty, unterminated or hostile */
};

/* Who is on a CPU of the host or of a guest. */
struct cpu_state {
	struct task task;
	int16_t prio;
	int64_t since;
};

/* What else that CPU is doing, and has done. */
struct cpu_history {
	struct track track;
	uint16_t task_flags;
	int32_t preempted_realtime_pid; /* the latest real-time task that was left runnable here */
	int64_t busy_time; /* from the start to the latest switch */
	bool has_idled;
	int16_t idle_state; /* the latest since the switch, or -1 */
	struct handler {
		int16_t name;
		uint16_t flags;
		bool is_for_tick; /* a softirq that no device raises */
	} handlers[INTERRUPT_DEPTH]; /* that are open */
	int depth;
	int64_t request_issued; /* of the one that the latest interrupt completed, or -TIME_LIMIT */
	int64_t spinning_since; /* on a lock */
	int64_t interrupted_since; /* by the outermost of them */
	struct slice link; /* for what the latest interrupt wakes, while that lasts */
	int64_t link_proven; /* the interrupt was certainly raised by then */
	struct slice nested_in; /* the link of the softirqs that a hard handler has interrupted */
	int64_t nested_in_proven;
	int64_t took_interrupts; /* none that came before this was still pending after it */
	int64_t surely_took_interrupts; /* the time before that; one may be on its way during a
					   switch */
	unsigned int silent_exits; /* of its vCPU since its last event, to halt or to set a timer */
	int64_t last_event, page_start;
	uint64_t page;
	struct {
		int64_t now_ns, time;
	} batch; /* of timers that one interrupt runs: the clock's reading, and its first expiry */
	bool is_past_softirq; /* of the interrupt that its link is about */
	bool is_after_expiry; /* so a wakeup is that timer's */
	int64_t timer_due, timer_started, timer_slack;
	bool lacks_pages; /* by the kernel's count of its events */
};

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

struct timer {
	int64_t expires_ns; /* in its own clock; 0 once it has expired */
	int64_t started;
	int64_t slack_ns; /* by which it may fire sooner */
};

/* A thread of the host or of a guest, other than the idle tasks. */
struct thread {
	struct task task;
	enum thread_state state;
	int64_t since;
	int64_t woken_early; /* when, if it was */
	struct wakeup {
		int64_t earliest, likely,
			proven; /* when it may, did probably, and must have been due */
		int64_t origin; /* of the first event that tells of this */
	} wakeup; /* the latest */
	bool serves_interrupt; /* it is a kernel thread that was woken to finish one */
	struct wakeup
		interrupt; /* that wakeup; "likely" is TIME_LIMIT once it has been handed on */
	struct rhythm {
		int64_t last, period;
		int regularity;
	} rhythm; /* of its wakeups, where no timers say when they were due */
	struct track track;
	struct track stacks; /* each slice's detail is a position among the machine's */
	enum reason reason; /* of what it does now */
	enum reason sleep_reason; /* of a sleep that follows at once */
	struct timer sleep_timer; /* its latest */
	bool is_unfreezing;
	bool has_sleep_timer; /* it has started one in this run, so it is on its way to sleep */
	int prio;
	int cpu; /* where it runs, or last ran or was sent; or -1 */
	bool is_woken_early; /* a wakeup came before the switch that put it to sleep */
	bool serves_tracer;
	struct replay_vcpu *vcpu; /* or NULL */

	/* replay_describe() fills these. */
	int name; /* in the replay's names; NO_NAME until then */
	const struct vm *owner; /* of a host thread, or NULL */
	bool is_tracer, is_wanted; /* by the filter */
	bool is_hidden; /* it is another VM's, in a tenant's view */
	bool is_owner_guessed, carries_io, has_major_faults;
	const struct fact *throttled_cgroup; /* that counted most of the next; or NULL */
	int64_t throttled_ns; /* by its cgroups' counters, over the whole recording; or -1 */
	bool is_housekeeping; /* a kernel thread that is real-time only to come before fair ones */
};

struct vm_exit {
	int64_t time;
	uint64_t rip;
	int reason; /* a number in the replay's reasons, or -1 if there is no open exit */
	enum exit_class class;
	struct exit_detail detail;
	enum reason why;
	int32_t culprit; /* of that, or NO_PID */
	bool is_whole; /* no part of it is hidden by lost events */
};

struct replay_vcpu {
	struct vm *vm;
	size_t position; /* in the replay */
	int cpu; /* its position in its VM */
	int number; /* as users know it; without a file, from the host's trace */
	int32_t tid;
	int32_t id; /* KVM's, or -1 */
	bool selected;
	struct span error; /* of its guest's times: shown minus true */

	enum vcpu_state state, running_state; /* the second is what it resumes on a CPU */
	int64_t since;
	struct track
		track; /* in the guest, or in which exit. Its thread's track says whether it ran. */
	struct thread *thread; /* once an event has told of it */
	struct span held_up; /* the latest time in which the guest wanted to run, and did not */
	int64_t wanted_since; /* that, in its open exit; TIME_LIMIT while it halts */
	bool may_be_idle; /* it was preempted as it polled, so that time is a guess */
	bool has_sent_ipi, has_page_ready;
	struct repetition {
		uint64_t rip, address;
		unsigned int count;
	} faults; /* that are the same, in a row */
	unsigned int needless_pauses; /* in a row, while no sibling was kept from running */
	int64_t left_guest; /* on some kernels, interrupts and switches come before kvm_exit */
	bool on_cpu;
	int host_cpu; /* where it runs, or last ran or was sent; or -1 */
	struct vm_exit exit;
	struct table_reader *table; /* with @all_formats, if it has a file and is selected */
	void *user;
};

struct vm {
	char name[256]; /* its file's; without one, its own */
	char title[256]; /* for sentences: its own name, where its file has only a CID */
	bool is_guessed; /* which threads are its vCPUs */
	int32_t pid; /* of its VMM, if the facts say; or 0 */
	const struct guest_evidence *guest; /* NULL without a file */
	size_t machine; /* 0 without a file */
	bool selected;
	VEC(struct replay_vcpu) cpus;
	struct span span; /* that its file shares with the host's */
	const struct verdict *verdict; /* NULL without a file */

	VEC(struct injection {
		struct slice link, latest; /* the first that is pending, and the last */
		int vector;
		int irq_name; /* that it has been seen to raise, or NO_NAME */
		bool is_pending;
	}) injections; /* of devices: one for each vector */
};

/* The kernel functions that tell what a timer is for, or what a guest spins on. */
enum function {
	FUNCTION_SLEEP_TIMER,
	FUNCTION_CFS_REFILL,
	FUNCTION_RT_REFILL,
	FUNCTION_FAIR_SERVER,
	FUNCTION_FIRST_LOCK,
	FUNCTION_FIRST_IPI = FUNCTION_FIRST_LOCK + 4,
	FUNCTIONS = FUNCTION_FIRST_IPI + 3,
};

/* The host is machine 0, and the guests follow in the order of the recording. */
struct replay_machine {
	const struct machine *recorded;
	struct tep_handle *tep;
	struct vm *vm;
	struct span span; /* of its events */
	const struct event_types *types; /* that it has events of */
	struct event_kinds kinds;
	VEC(struct cpu_state) cpus;
	VEC(struct cpu_history) histories; /* for each CPU */
	VEC(struct timer) timers;
	struct index timer_by_address;
	struct dat_symbol functions[FUNCTIONS];
	bool has_symbols; /* of the functions that spin */
	bool has_loaded_symbols; /* all of them, into its formats */
	bool shows_timers; /* their starts and their expiries */
	bool shows_interrupts; /* hard and soft ones */
	int64_t refilled; /* when a timer last gave throttled tasks their CPU time back */
	struct index issue_times; /* of the host's block requests, from the start of the trace */
	VEC(struct stack {
		uint64_t frames[STACK_FRAMES]; /* the innermost first; 0 after the last */
	}) stacks;
	struct index stack_by_hash;
	int kernel; /* major * 100 + minor, or 0 */
	span_set_t lost; /* of a guest: where its events are missing */
	VEC(struct thread *) threads;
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
	/* A thread that is still shown as runnable gets its CPU; or its timer fires before it
	 * sleeps. */
	int (*wait_ends)(void *context, size_t machine, const struct thread *thread);
	/* The outermost handler on a CPU has returned. */
	int (*interrupt_ends)(void *context, size_t machine, int cpu);
	/* The current event has a role, and has been applied. */
	int (*event)(void *context, const struct event_kind *kind, const struct lane *lane);
	/* The host's trace ends or has a hole, and the vCPU's state still shows what was going on.
	 */
	int (*vcpu_goes_unseen)(void *context, const struct replay_vcpu *vcpu);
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
	struct names names; /* of tasks, interrupts and exits */
	struct index exit_names;
	bool records_msrs, shows_injections, shows_unmapping, shows_runs, shows_drops, has_smt_off;
	notes_t notes;

	/* While it runs */
	struct replay_hooks hooks;
	void *context;
	struct dat_stream stream;
	VEC(struct replay_vcpu *) latest_vcpus; /* on each host CPU, to spare most lookups */
	struct track_memory tracks;
	uint64_t events_to_trim; /* until tracks.needed_since is worked out again */
	int64_t oldest_opening; /* of the episodes that a consumer follows itself, or TIME_LIMIT */
	struct cpu_state coming; /* while a task leaves a CPU, the next one */
	struct replay_vcpu
		*event_vcpu; /* whose thread made the current event of the host, or NULL */
	int32_t stopper; /* that sent the latest signal which stops a process, or NO_PID */
	struct {
		int32_t pid;
		uint64_t pages; /* that may still fault for it */
	} unmapping;
	int64_t event_time;
	int64_t time; /* the latest so far: states never go back, even if a CPU's times do */
	size_t next_hole;
	int64_t next_hole_time; /* its start, or INT64_MAX */
	int64_t unseen_until;
	int64_t host_end; /* until it has been passed */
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
	return replay->machines.at[machine].kinds.roles >> role & 1;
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

/* Its title, as a sentence has it: a bare CID follows the word "guest". */
struct long_text vm_text(const struct vm *vm);

static inline const char *machine_title(const struct replay *replay, size_t machine)
{
	const struct vm *vm = replay->machines.at[machine].vm;

	return vm ? vm->title : machine_name(replay->recording, machine);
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

/* NULL if it has not been seen. A thread is valid until the next event. */
static inline struct thread *replay_find_thread(const struct replay *replay, size_t index,
						int32_t pid)
{
	const struct replay_machine *machine = &replay->machines.at[index];
	size_t at = index_find(&machine->thread_by_pid, pid);

	return at == INDEX_NONE ? NULL : machine->threads.at[at];
}

/* Any thread, also the idle task and NO_PID, with its name and its owner. NULL after a failure. */
const struct thread *replay_describe(struct replay *replay, size_t machine, int32_t pid);

/* The task that a vCPU ran just before @time; 0 if it ran none, or nothing says. */
int32_t replay_guest_task_at(const struct replay *replay, const struct replay_vcpu *vcpu,
			     int64_t time);

/* A thread's first stack within @time, or else the work item that it had begun; or -1. */
int replay_stack_in(const struct replay *replay, size_t machine, int32_t pid, struct span time);

/* Give a thread the name that something other than the trace has for it, unless it has one. */
int replay_name_task(struct replay *replay, size_t machine, const struct task *task);

/* The same for a request's issue and its completion. */
uint64_t replay_request_key(const struct event_kind *kind, const struct lane *lane);

/* What the current event owes to a thread or an interrupt, as the link of a sleep that it ends. */
struct slice replay_link(struct replay *replay, const struct lane *lane);

/* The name of an exit with its detail, such as "io port 0x71"; or -1. */
int replay_exit_name(struct replay *replay, const struct vm *vm, int reason,
		     struct exit_detail detail);

/* Look the functions up, without which timers and spins are not told apart. */
int replay_find_functions(struct replay *replay);

static inline bool replay_is_guest(const struct replay *replay, size_t machine)
{
	return machine || replay->recording->is_guest_alone;
}

static inline const char *replay_name(const struct replay *replay, int name)
{
	return name == NO_NAME ? NULL : names_text(&replay->names, name);
}

const char *state_name(enum vcpu_state state);

#endif
