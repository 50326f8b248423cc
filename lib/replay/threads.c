// SPDX-License-Identifier: LGPL-2.1-or-later
/* The states of threads, and who is on each CPU. Only sched_switch changes that. */
#include "replay/handlers.h"

/* Of sched_switch's prev_state. Higher bits say only that the task was preempted. */
#define SLEEP_STATES 0xff
#define UNINTERRUPTIBLE 2
#define STOPPED 4

/* SIGSTOP, and the three with which a terminal stops a process */
#define FIRST_STOP_SIGNAL 19
#define LAST_STOP_SIGNAL 22

#define LAST_MOMENTS_PART 16

static bool is_waiting(const struct thread *thread)
{
	return thread->state == THREAD_PREEMPTED || thread->state == THREAD_WOKEN;
}

static bool is_unseen(const struct replay *replay, size_t machine)
{
	return !machine && replay->time < replay->unseen_until;
}

static int set_state(struct replay *replay, struct thread *thread, enum thread_state state)
{
	static const uint8_t as_slice[] = {
		[THREAD_UNKNOWN] = STEP_UNKNOWN,    [THREAD_RUNNING] = STEP_RUNNING,
		[THREAD_PREEMPTED] = STEP_RUNNABLE, [THREAD_WOKEN] = STEP_RUNNABLE,
		[THREAD_BLOCKED] = STEP_BLOCKED,    [THREAD_SLEEPING] = STEP_SLEEPING,
	};

	thread->state = state;
	thread->since = replay->time;
	thread->serves_interrupt &= state == THREAD_RUNNING || is_waiting(thread);
	return track_add(&thread->track, &replay->tracks,
			 (struct slice){ replay->time, .pid = NO_PID, .prio = (int16_t)thread->prio,
					 .cpu = (int16_t)thread->cpu, .name = NO_NAME,
					 .flags = state == THREAD_WOKEN ? SLICE_WOKEN : 0,
					 .state = as_slice[state], .reason = thread->reason });
}

int thread_set_reason(struct replay *replay, struct thread *thread, enum reason reason)
{
	int64_t since = thread->since;

	thread->reason = reason;
	if (thread->state == THREAD_RUNNING && set_state(replay, thread, THREAD_RUNNING))
		return -1;
	thread->since = since;
	return 0;
}

/* Only an uninterruptible sleep follows from a fault or from a cgroup's limit. */
static void explain_sleep(const struct replay *replay, struct thread *thread, uint64_t prev_state)
{
	struct slice *sleep = track_latest(&thread->track, 0);

	if (prev_state & STOPPED) {
		sleep->reason = REASON_STOPPED;
		sleep->pid = replay->stopper;
	} else if (prev_state & UNINTERRUPTIBLE && !sleep->reason) {
		sleep->reason = thread->sleep_reason;
	}
	thread->sleep_reason = REASON_NONE;
	thread->is_unfreezing = false;
}

int on_stop_signal(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	uint64_t signal = event_field(kind, &lane->cursor, 0);

	if (signal >= FIRST_STOP_SIGNAL && signal <= LAST_STOP_SIGNAL)
		replay->stopper = dat_event_pid(&lane->cursor.event, lane->cursor.big_endian);
	return 0;
}

/* That task goes on to wake every frozen thread. */
int on_unfreeze(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct thread *thread = thread_of_event(replay, lane);

	(void)kind;
	if (thread)
		thread->is_unfreezing = true;
	return 0;
}

/* No handler outlasts a switch, so the exit of any open one was not seen. */
int set_cpu_task(struct replay *replay, size_t machine, int cpu, struct cpu_state next)
{
	struct cpu_history *history = &replay->machines.at[machine].histories.at[cpu];
	struct cpu_state *current = &replay->machines.at[machine].cpus.at[cpu];

	replay->coming = next;
	if (replay->hooks.task_leaves &&
	    replay->hooks.task_leaves(replay->context, machine, cpu, replay->time))
		return -1;
	history->busy_time += current->task.pid > 0 ? replay->time - current->since : 0;
	history->has_idled |= !next.task.pid;
	*current = next;
	current->since = replay->time;
	cpu_takes_interrupts(history, replay->time);
	history->depth = 0;
	history->idle_state = -1;
	history->link.link = LINK_NONE;
	return cpu_add_slice(replay, machine, cpu);
}

int threads_learn_task(struct replay *replay, size_t machine, int cpu, int32_t pid)
{
	struct thread *thread = thread_of(replay, machine, pid);

	replay->machines.at[machine].histories.at[cpu].task_flags = SLICE_UNSEEN_START;
	if (!thread || set_cpu_task(replay, machine, cpu, unknown_run(pid)))
		return -1;
	thread->cpu = cpu;
	return pid > 0 && !is_unseen(replay, machine) ? set_state(replay, thread, THREAD_RUNNING)
						      : 0;
}

int threads_lose_track(struct replay *replay, size_t index, int cpu)
{
	struct replay_machine *machine = &replay->machines.at[index];

	vec_for_each(each, &machine->threads) {
		struct thread *thread = *each;

		thread->reason = thread->sleep_reason = REASON_NONE;

		if ((thread->state != THREAD_RUNNING || thread->cpu == cpu) &&
		    thread->state != THREAD_UNKNOWN && set_state(replay, thread, THREAD_UNKNOWN))
			return -1;
	}
	/* A timer may have been started again among the lost events. */
	vec_for_each(timer, &machine->timers)
		timer->expires_ns = 0;
	machine->histories.at[cpu].is_after_expiry = false;
	return set_cpu_task(replay, index, cpu, unknown_run(NO_PID));
}

static void copy_comm(struct task *task, const struct dat_event *event, struct dat_field field)
{
	if (field.size == COMM_SIZE && dat_has_field(event, field))
		memcpy(task->comm, event->data + field.offset, COMM_SIZE);
}

/* Each CPU's idle task has a name of its own, which is of no interest. */
static void rename_thread(struct thread *thread, const struct task *task)
{
	if (task->comm[0] && memcmp(thread->task.comm, task->comm, COMM_SIZE) != 0) {
		thread->task = *task;
		thread->name = NO_NAME;
	}
}

static int16_t prio_of(const struct event_kind *kind, const struct dat_cursor *cursor, int field)
{
	return (int16_t)(kind->fields[field].size ? (int16_t)event_field(kind, cursor, field)
						  : PRIO_UNKNOWN);
}

static bool runs_tracer(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	const struct vm *vm = vcpu->vm;

	return vm->guest &&
	       is_tracing_task(replay->machines.at[vm->machine].cpus.at[vcpu->cpu].task.comm);
}

static int switch_out(struct replay *replay, const struct lane *lane, const struct cpu_state *run,
		      uint64_t prev_state)
{
	struct thread *thread = thread_of(replay, lane->tag, run->task.pid);
	enum thread_state state;

	if (!thread)
		return -1;
	if (!(prev_state & SLEEP_STATES))
		state = THREAD_PREEMPTED;
	else if (thread->is_woken_early &&
		 (!thread->vcpu || thread->woken_early >= thread->vcpu->since))
		state = THREAD_WOKEN;
	else
		state = prev_state & UNINTERRUPTIBLE ? THREAD_BLOCKED : THREAD_SLEEPING;
	thread->is_woken_early = state == THREAD_WOKEN;
	thread->wakeup = (struct wakeup){ replay->time, replay->time, replay->time, replay->time };
	rename_thread(thread, &run->task);
	thread->prio = run->prio;
	thread->cpu = (int)lane->cursor.cpu;
	if (set_state(replay, thread, is_unseen(replay, lane->tag) ? THREAD_UNKNOWN : state))
		return -1;
	if (state == THREAD_BLOCKED || state == THREAD_SLEEPING)
		explain_sleep(replay, thread, prev_state);
	return thread->vcpu ? vcpu_switch_out(replay, thread->vcpu, state, thread->cpu) : 0;
}

/* A refill that ends a wait comes in its last moments, which are a small part of any throttling. */
static bool ends_at_refill(const struct replay *replay, const struct lane *lane,
			   const struct slice *wait)
{
	int64_t refilled = replay->machines.at[lane->tag].refilled;

	return refilled > wait->start &&
	       replay->time - refilled < (replay->time - wait->start) / LAST_MOMENTS_PART;
}

/*
 * A woken task's CPU is chosen as it wakes, so it is taken to have waited where it then runs. A
 * preempted one waited where it was, until an idle CPU pulled it.
 */
static int switch_in(struct replay *replay, const struct lane *lane, const struct cpu_state *run)
{
	struct thread *thread = thread_of(replay, lane->tag, run->task.pid);
	struct slice *wait = thread && is_waiting(thread) ? track_latest(&thread->track, 0) : NULL;
	int cpu = (int)lane->cursor.cpu;

	if (!thread)
		return -1;
	rename_thread(thread, &run->task);
	if (wait) {
		/* A new priority, as from chrt or a lock's waiter, tends to be what ends a wait. */
		if (wait->prio == PRIO_UNKNOWN)
			wait->prio = run->prio;
		wait->flags |= ends_at_refill(replay, lane, wait) ? SLICE_UNTIL_REFILL : 0;
		if (wait->cpu >= 0 && wait->cpu != cpu && thread->state == THREAD_PREEMPTED)
			wait->flags |= SLICE_GUESSED;
		else
			wait->cpu = (int16_t)cpu;
	}
	thread->prio = run->prio;
	thread->cpu = cpu;
	if (wait && replay->hooks.wait_ends &&
	    replay->hooks.wait_ends(replay->context, lane->tag, thread))
		return -1;
	thread->has_sleep_timer &= thread->state == THREAD_PREEMPTED;
	thread->is_woken_early = false;
	if (set_state(replay, thread, THREAD_RUNNING))
		return -1;
	return thread->vcpu ? vcpu_switch_in(replay, thread->vcpu, cpu) : 0;
}

static bool realtime_task_waits(const struct replay *replay, const struct lane *lane)
{
	const struct thread *thread = replay_find_thread(
		replay, lane->tag, history_of(replay, lane)->preempted_realtime_pid);

	return thread && thread->state == THREAD_PREEMPTED && prio_is_realtime(thread->prio) &&
	       thread->cpu == (int)lane->cursor.cpu;
}

/* A real-time task gives way to a lower class only if it is throttled, or to the fair server. */
static uint16_t flags_after_switch(const struct replay *replay, const struct lane *lane,
				   bool leaves_realtime, const struct cpu_state *next)
{
	const struct thread *thread =
		lane->tag ? NULL : replay_find_thread(replay, 0, next->task.pid);
	uint16_t flags = history_of(replay, lane)->task_flags &
			 (SLICE_OVER_REALTIME | SLICE_UNSEEN_START | SLICE_FAIR_SERVER);

	if (prio_is_realtime(next->prio))
		flags = 0;
	else if (leaves_realtime || realtime_task_waits(replay, lane))
		flags |= SLICE_OVER_REALTIME;
	if (thread && (thread->vcpu ? runs_tracer(replay, thread->vcpu) : thread->serves_tracer))
		flags |= SLICE_TRACER;
	return flags;
}

/* If a switch does not chain to the last, others are missing, and anyone may have run. */
static void forget_run(struct cpu_history *history, struct cpu_state *current)
{
	struct slice *slice;

	for (uint64_t back = 0;
	     (slice = track_latest(&history->track, back)) && slice->start >= current->since;
	     back++)
		slice->state = slice->state == STEP_RUNNING ? STEP_UNKNOWN : slice->state;
	current->task = (struct task){ .pid = NO_PID };
	history->task_flags = SLICE_UNSEEN_START;
}

int on_switch(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	const struct dat_cursor *cursor = &lane->cursor;
	struct cpu_state *current = &replay->machines.at[lane->tag].cpus.at[cursor->cpu];
	struct cpu_state prev = *current,
			 next = unknown_run((int32_t)event_field(kind, cursor, NEXT_PID));
	struct cpu_history *history = history_of(replay, lane);
	uint64_t prev_state = event_field(kind, cursor, PREV_STATE);
	bool leaves_realtime;

	prev.task.pid = kind->fields[PREV_PID].size
				? (int32_t)event_field(kind, cursor, PREV_PID)
				: dat_event_pid(&cursor->event, cursor->big_endian);
	/* The name that a task leaves with is the one that it took on, by exec, while it ran. */
	copy_comm(&prev.task, &cursor->event, kind->fields[PREV_COMM]);
	copy_comm(&next.task, &cursor->event, kind->fields[NEXT_COMM]);
	prev.prio = prio_of(kind, cursor, PREV_PRIO);
	next.prio = prio_of(kind, cursor, NEXT_PRIO);
	if (prev.task.pid > 0 && switch_out(replay, lane, &prev, prev_state))
		return -1;
	if (prev.task.pid == current->task.pid)
		*current = prev;
	else
		forget_run(history, current);
	leaves_realtime =
		prev.task.pid > 0 && !(prev_state & SLEEP_STATES) && prio_is_realtime(prev.prio);
	history->task_flags = flags_after_switch(replay, lane, leaves_realtime, &next);
	if (leaves_realtime)
		history->preempted_realtime_pid = prev.task.pid;
	if (set_cpu_task(replay, lane->tag, (int)cursor->cpu, next))
		return -1;
	return next.task.pid > 0 ? switch_in(replay, lane, &next) : 0;
}

/* A vhost thread may carry a guest's trace data. Whoever wakes it tells whose work it does. */
static void note_waker(const struct replay *replay, const struct lane *lane, struct thread *thread)
{
	const struct task *waker = &replay->machines.at[0].cpus.at[lane->cursor.cpu].task;
	const struct replay_vcpu *vcpu;

	if (lane->tag || !starts_with(thread->task.comm, "vhost-") ||
	    history_of(replay, lane)->depth)
		return;
	vcpu = replay_find_vcpu(replay, waker->pid);
	thread->serves_tracer |= vcpu ? runs_tracer(replay, vcpu) : is_tracing_task(waker->comm);
}

/* KVM tells a guest that a page is there with an interrupt whose handler has no event of ours. */
static enum reason reason_of_waking(struct replay *replay, const struct lane *lane,
				    const struct thread *thread)
{
	struct replay_vcpu *vcpu = replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);
	const struct thread *waker = thread_of_event(replay, lane);

	if (vcpu && vcpu->has_page_ready && thread->state == THREAD_BLOCKED &&
	    !history_of(replay, lane)->depth &&
	    (event_is_in_hardirq(&lane->cursor.event) || lane->cursor.file->lacks_flags)) {
		vcpu->has_page_ready = false;
		return REASON_SWAP_IN;
	}
	return waker && waker->is_unfreezing && thread->vcpu &&
			       thread->vcpu->exit.why == REASON_KICKED
		       ? REASON_FROZEN
		       : REASON_NONE;
}

/* The kernel leaves softirqs to ksoftirqd when it is busy, and a threaded handler to its thread. */
static bool is_interrupt_thread(const struct thread *thread)
{
	return starts_with(thread->task.comm, "ksoftirqd/") ||
	       starts_with(thread->task.comm, "irq/");
}

/* The link goes into the slice of the sleep, which is unknown if the trace lacks its start. */
static int end_sleep(struct replay *replay, const struct lane *lane, struct thread *thread)
{
	struct slice link = replay_link(replay, lane), *sleep = track_latest(&thread->track, 0);
	int64_t issued = history_of(replay, lane)->request_issued;

	thread->wakeup = thread->interrupt = link_wakeup(replay, lane, &link, thread);
	thread->serves_interrupt = is_interrupt_thread(thread);
	link.start = sleep ? sleep->start : -TIME_LIMIT;
	link.state = sleep ? sleep->state : STEP_UNKNOWN;
	link.prio = (int16_t)thread->prio;
	link.reason = reason_of_waking(replay, lane, thread) ?: sleep ? sleep->reason : REASON_NONE;
	/* Any fault on a file has that event, but only a major one waits for a disk. */
	if (link.reason == REASON_MAJOR_FAULT && !(link.flags & SLICE_BLOCK_DONE))
		link.reason = REASON_NONE;
	link.pid = sleep && link.reason == REASON_STOPPED ? sleep->pid : link.pid;
	/* A task that the kernel put to sleep for its memory's sake was late from then on. */
	if (lane->tag && link.reason && link.reason != REASON_STOPPED && sleep)
		thread->wakeup = (struct wakeup){ link.start, link.start, link.start, link.start };
	if (sleep)
		*sleep = link;
	if (sleep && !lane->tag && link.flags & SLICE_BLOCK_DONE && !link.reason &&
	    issued > link.start) {
		sleep->reason = REASON_QUEUED;
		link.start = issued;
		sleep = NULL;
	}
	if (!sleep && track_add(&thread->track, &replay->tracks, link))
		return -1;
	return set_state(replay, thread, THREAD_WOKEN);
}

/* With several CPUs, this can come before the switch that puts the thread to sleep. */
int on_waking(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct task task = { .pid = (int32_t)event_field(kind, &lane->cursor, 0) };
	struct thread *thread = task.pid > 0 ? thread_of(replay, lane->tag, task.pid) : NULL;

	if (!thread || is_unseen(replay, lane->tag))
		return task.pid > 0 && !thread ? -1 : 0;
	copy_comm(&task, &lane->cursor.event, kind->fields[2]);
	rename_thread(thread, &task);
	note_waker(replay, lane, thread);
	/* It was held up for so long on its way to sleep that its timer came first. */
	if (thread->has_sleep_timer && history_of(replay, lane)->is_after_expiry &&
	    (thread->state == THREAD_RUNNING || thread->state == THREAD_PREEMPTED)) {
		int64_t due = history_of(replay, lane)->timer_due;

		thread->wakeup =
			(struct wakeup){ due, due, due, history_of(replay, lane)->timer_started };
		thread->has_sleep_timer = false;
		if (thread->state == THREAD_RUNNING && replay->hooks.wait_ends &&
		    replay->hooks.wait_ends(replay->context, lane->tag, thread))
			return -1;
	}
	if (thread->state == THREAD_RUNNING) {
		thread->is_woken_early = thread->cpu != (int)lane->cursor.cpu;
		thread->woken_early = replay->time;
		thread->has_sleep_timer = false;
		return 0;
	}
	thread->prio = prio_of(kind, &lane->cursor, 1);
	/*
	 * A thread is woken only once in a sleep. So an early wakeup ended an earlier sleep, which
	 * had no switch; and after any other, the thread has run unseen.
	 */
	if (thread->state == THREAD_WOKEN) {
		thread->state = thread->is_woken_early ? THREAD_SLEEPING : THREAD_UNKNOWN;
		track_latest(&thread->track, 0)->state =
			thread->is_woken_early ? STEP_SLEEPING : STEP_UNKNOWN;
		if (thread->vcpu && thread->vcpu->state == STATE_WAKING)
			thread->vcpu->state = thread->is_woken_early ? thread->vcpu->running_state
								     : STATE_UNKNOWN;
	}
	thread->is_woken_early = false;
	if (!is_waiting(thread) && end_sleep(replay, lane, thread))
		return -1;
	return thread->vcpu ? vcpu_wake(replay, thread->vcpu) : 0;
}

int on_migration(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	int32_t pid = (int32_t)event_field(kind, &lane->cursor, 0);
	uint64_t cpu = event_field(kind, &lane->cursor, 1);
	struct thread *thread = pid > 0 ? thread_of(replay, 0, pid) : NULL;
	int64_t since;

	if (!thread || is_unseen(replay, 0) || thread->state == THREAD_RUNNING)
		return pid > 0 && !thread ? -1 : 0;
	thread->cpu = cpu < replay->machines.at[0].cpus.count ? (int)cpu : -1;
	if (thread->vcpu && !thread->vcpu->on_cpu)
		thread->vcpu->host_cpu = thread->cpu;
	since = thread->since;
	if (is_waiting(thread) && set_state(replay, thread, thread->state))
		return -1;
	thread->since = since;
	return 0;
}
