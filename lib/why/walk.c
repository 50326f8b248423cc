// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * A thread that runs or waits leads to its CPU, and a guest's CPU to its vCPU, whose thread is one
 * of the host's. A thread that sleeps leads to whatever ended that sleep.
 */
#include "why/walk.h"

/* No real chain is this long, but a damaged trace may have a circle. */
#define LINKS_MAX 32

/* Past this many, an episode's further causes are left out of its shares. */
#define SHARES_MAX 256

#define LABELS (SLICE_ON_LOCK | SLICE_ON_IPI | SLICE_IN_FIRMWARE)

static const char to_sync[] = "record with tracesync record, whose sync is more exact";

typedef int look_fn(struct walk *walk, struct situation *at);
static look_fn look_at_thread, look_at_cpu, look_at_vcpu;

static int visit(struct walk *walk, look_fn *look, const struct situation *at)
{
	return at->time.max > at->time.min ? vec_push(&walk->visits, (struct visit){ look, *at })
					   : 0;
}

static int add_step(struct walk *walk, const struct situation *at)
{
	if (at->time.max <= at->time.min)
		return 0;
	return vec_reserve(&walk->steps, walk->steps.count + 1)
		       ?: cause_of(walk->replay, at, &walk->steps.at[walk->steps.count++]);
}

/* A vCPU sleeps in its VMM, though nothing has kicked it out to pause. */
static bool is_lock_wait(const struct situation *at)
{
	return at->phase && at->phase->state == STEP_IN_VMM && at->phase->reason != REASON_KICKED;
}

static int follow(struct walk *walk, const struct situation *from, size_t machine, int32_t pid)
{
	struct situation at = { from->time,
				machine,
				.thread = replay_describe(walk->replay, machine, pid),
				.links = from->links + 1,
				.is_request = from->is_request,
				.doubt = from->doubt };

	if (!at.thread)
		return -1;
	at.is_in_major_fault = from->is_in_major_fault;
	at.awaited = is_lock_wait(from) ? at.thread : NULL;
	at.is_in_stall = at.awaited;
	if (machine == from->machine && (from->waiter || prio_is_realtime(from->own->prio))) {
		at.waiter = from->waiter ?: from->thread;
		at.waiter_prio = from->waiter ? from->waiter_prio : from->own->prio;
	}
	if (from->own->link == LINK_INJECTION && from->own->flags & SLICE_GUESSED)
		at.doubt =
			"record with tracesync record, which names each VM's threads, while fewer devices are busy";
	at.vcpu = at.awaited ? NULL : at.thread->vcpu;
	at.need = NEED_TO_RUN_ON;
	/* What a vCPU does on the host, it does for the task that it runs. */
	pid = at.vcpu ? replay_guest_task_at(walk->replay, at.vcpu, at.time.max) : 0;
	if (pid > 0) {
		at.machine = at.vcpu->vm->machine;
		at.thread = replay_describe(walk->replay, at.machine, pid);
		at.vcpu = NULL;
	}
	return at.thread ? visit(walk, at.vcpu ? look_at_vcpu : look_at_thread, &at) : -1;
}

/* An idle guest's timer is one of the host's, and so it is due there too. */
static int64_t due_of(const struct situation *at)
{
	bool awaits_timer = at->guest_need == NEED_INTERRUPT && at->phase->state == STEP_HALTED;

	if (at->own->link == LINK_NONE || at->own->link == LINK_THREAD)
		return at->time.max;
	return awaits_timer && at->own->link == LINK_INTERRUPT
		       ? at->time.min
		       : MIN(MAX(at->own->due, at->time.min), at->time.max);
}

/* Who wakes a vCPU matters only if it had halted before the guest needed it. */
static bool leads_to_waker(struct replay *replay, const struct situation *at)
{
	const struct thread *waker;

	if (at->own->pid <= 0 || at->links >= LINKS_MAX || at->awaited ||
	    (at->own->reason && at->own->reason != REASON_MAJOR_FAULT))
		return false;
	waker = is_lock_wait(at) ? replay_describe(replay, 0, at->own->pid) : NULL;
	if (waker)
		return waker->owner == at->thread->owner;
	return !at->phase || (at->phase->state == STEP_HALTED && at->guest_need &&
			      at->phase->start < at->guest_need_since);
}

static int look_at_sleep(struct walk *walk, const struct situation *sleep)
{
	struct situation at = *sleep;
	int64_t due = due_of(sleep);
	bool is_halt = at.phase && at.phase->state == STEP_HALTED && at.own->state != STEP_UNKNOWN;

	if (at.own->link == LINK_INTERRUPT && at.own->flags & SLICE_GUESSED)
		at.doubt =
			"record the guest's timers, as tracesync record -A does; only the task's usual period says that it was due";
	at.is_in_major_fault |= at.own->reason == REASON_MAJOR_FAULT;
	at.is_request |= at.machine && at.own->flags & SLICE_BLOCK_DONE;
	at.need = NEED_INTERRUPT;
	at.cpu = at.own->cpu;
	at.time.min = MIN(MAX(due, at.own->due), at.time.max);
	at.is_in_stall |= is_halt;
	if (visit(walk, look_at_cpu, &at))
		return -1;
	at.time = (struct span){ due, at.time.min };
	at.is_in_stall = sleep->is_in_stall;
	if (visit(walk, look_at_cpu, &at))
		return -1;
	at.need = NEED_NOTHING;
	at.time = (struct span){ sleep->time.min, due };
	at.is_in_stall |= at.phase && !is_halt;
	if (is_halt && !at.guest_need && !at.links)
		return 0;
	if (!leads_to_waker(walk->replay, &at))
		return add_step(walk, &at);
	if (is_halt)
		at.doubt =
			"record with --profile latency, which shows what the halted vCPU was woken for";
	return follow(walk, &at, at.own->link == LINK_INJECTION ? 0 : at.machine, at.own->pid);
}

static int look_at_thread(struct walk *walk, struct situation *at)
{
	struct track_cursor cursor = track_cursor_of(&at->thread->track, at->time);
	bool is_in_stall = at->is_in_stall;
	int ret = 0;

	while (!ret && (at->own = track_previous(&cursor, &at->time))) {
		at->is_in_stall = is_in_stall;
		if (at->own->state != STEP_RUNNING && at->own->state != STEP_RUNNABLE) {
			ret = look_at_sleep(walk, at);
			continue;
		}
		at->need = at->own->state == STEP_RUNNING ? NEED_TO_RUN_ON : NEED_CPU;
		at->cpu = at->own->cpu;
		at->is_in_stall |= at->need == NEED_CPU && at->thread->owner;
		ret = visit(walk, look_at_cpu, at);
	}
	return ret;
}

static struct survey survey_cpu(const struct track *track, const struct situation *at)
{
	struct track_cursor cursor = track_cursor_of(track, at->time);
	struct survey survey = { span_width(at->time), TIME_LIMIT, .idle_until = -TIME_LIMIT };
	const struct slice *slice, *later = NULL;
	struct span time;

	/* The walk may have come down from the guest for only a part of the wait. */
	if (at->need == NEED_CPU) {
		cursor = track_cursor_of(
			track, (struct span){ MIN(at->own->start, at->time.min), at->time.max });
		survey.length = span_width(cursor.rest);
	}
	for (; (slice = track_previous(&cursor, &time)); later = slice) {
		if (later && later->pid != slice->pid)
			survey.passed_over = later->start;
		if (slice->state != STEP_RUNNING)
			continue;
		/* With preemption off, a reschedule stays due. Only the scheduler clears that. */
		if (slice->flags & SLICE_NO_RESCHED && slice->start > at->own->start)
			survey.passed_over = slice->start;
		survey.task_time += span_width(time);
		survey.longest_run = MAX(survey.longest_run, span_width(time));
		if (!slice->pid) {
			survey.idle_time += span_width(time);
			survey.idle_until = MAX(survey.idle_until, time.max);
		}
	}
	return survey;
}

static int look_at_cpu(struct walk *walk, struct situation *at)
{
	static const struct track nothing;
	struct replay *replay = walk->replay;
	const struct replay_machine *machine = &replay->machines.at[at->machine];
	const struct track *track = (size_t)at->cpu < machine->histories.count
					    ? &machine->histories.at[at->cpu].track
					    : &nothing;
	const struct replay_vcpu *below =
		at->machine ? replay_guest_vcpu(replay, at->machine, at->cpu) : NULL;
	struct track_cursor cursor = track_cursor_of(track, at->time);
	uint16_t labels = at->labels;
	int ret = 0;

	at->survey = at->need == NEED_TO_RUN_ON ? (struct survey){ 0 } : survey_cpu(track, at);
	at->guest_need_since = below ? at->time.min : at->guest_need_since;
	at->vcpu = below ?: at->vcpu;
	at->doubt = at->doubt ?: below && !span_is_bounded(below->error) ? to_sync : NULL;
	while (!ret && (at->on_cpu = track_previous(&cursor, &at->time))) {
		at->holder = at->on_cpu->pid == at->thread->task.pid
				     ? at->thread
				     : replay_describe(replay, at->machine, at->on_cpu->pid);
		if (!at->holder)
			return -1;
		at->labels = labels | (at->on_cpu->flags & LABELS);
		ret = below && !cause_is_in_guest(replay, at) ? visit(walk, look_at_vcpu, at)
							      : add_step(walk, at);
	}
	return ret;
}

static struct situation on_host(const struct situation *at)
{
	bool is_from_guest = at->machine;

	return (struct situation){ at->time,
				   .cpu = -1,
				   .need = NEED_TO_RUN_ON,
				   .thread = at->vcpu->thread,
				   .vcpu = at->vcpu,
				   .phase = at->phase,
				   .guest_need = is_from_guest ? at->need : 0,
				   .guest_need_since = at->guest_need_since,
				   .labels = at->labels,
				   .links = at->links,
				   .is_request = at->is_request,
				   .is_in_stall = at->phase->state != STEP_HALTED,
				   .doubt = at->doubt };
}

/* Without KVM's events, a vCPU is taken to be in the guest whenever its thread runs. */
static int look_without_phase(struct walk *walk, struct situation *at)
{
	struct track_cursor cursor = track_cursor_of(&at->vcpu->thread->track, at->time);
	const struct slice *slice;
	int ret = 0;

	while (!ret && (slice = track_previous(&cursor, &at->time))) {
		struct situation host = on_host(at);

		/* A guest that goes on logging has not stopped, whatever became of the host's
		 * trace. */
		ret = at->machine && (slice->state == STEP_RUNNING ||
				      !span_holds(walk->replay->machines.at[0].span, at->time.min))
			      ? add_step(walk, at)
			      : visit(walk, look_at_thread, &host);
	}
	return ret;
}

static int look_in_guest(struct walk *walk, const struct situation *at)
{
	const struct vm *vm = at->vcpu->vm;
	struct situation guest = *at;

	if (at->machine || !vm->guest)
		return add_step(walk, at);
	guest.machine = vm->machine;
	guest.cpu = at->vcpu->cpu;
	guest.thread = replay_describe(walk->replay, vm->machine, NO_PID);
	return guest.thread ? visit(walk, look_at_cpu, &guest) : -1;
}

static int look_at_vcpu(struct walk *walk, struct situation *at)
{
	struct replay *replay = walk->replay;
	struct track_cursor cursor = track_cursor_of(&at->vcpu->track, at->time);
	uint16_t labels = at->labels;
	int ret = 0;

	if (at->vcpu->tid <= 0)
		return add_step(walk, at);
	if ((!at->vcpu->thread || at->vcpu->thread->name == NO_NAME) &&
	    !replay_describe(replay, 0, at->vcpu->tid))
		return -1;
	while (!ret && (at->phase = track_previous(&cursor, &at->time))) {
		struct situation host;

		at->labels = labels | at->phase->flags;
		if (at->phase->state == STEP_RUNNING || at->phase->state == STEP_UNKNOWN) {
			ret = at->phase->state == STEP_RUNNING ? look_in_guest(walk, at)
							       : look_without_phase(walk, at);
			continue;
		}
		host = on_host(at);
		host.cpu = at->phase->cpu;
		ret = visit(walk, replay_has(replay, 0, ROLE_SWITCH) ? look_at_thread : look_at_cpu,
			    &host);
	}
	return ret;
}

/* Most stalls are one exit, in which nothing else happened on its CPU. Returns its slice, or NULL.
 */
static const struct slice *plain_phase(const struct replay *replay, const struct episode *episode)
{
	const struct slice *phase, *on_cpu;

	if (episode->kind != EPISODE_STALL || episode->link.flags ||
	    episode->vcpu->state != STATE_IN_GUEST)
		return NULL;
	phase = track_latest(&episode->vcpu->track, 1);
	on_cpu = track_latest(&replay->machines.at->histories.at[episode->cpu].track, 0);
	if (!phase || !on_cpu || phase->start != episode->walked_from ||
	    phase->state != STEP_HANDLING || phase->name < 0 || phase->flags || phase->reason ||
	    phase->start == episode->time.max)
		return NULL;
	return on_cpu->start < phase->start && on_cpu->state == STEP_RUNNING &&
			       on_cpu->pid == episode->task.pid && !(on_cpu->flags & LABELS) &&
			       track_latest(&episode->thread->track, 0)->start < phase->start &&
			       !episode->thread->reason
		       ? phase
		       : NULL;
}

static int walk_anew(struct walk *walk, const struct episode *episode)
{
	struct situation at = {
		episode->time,	episode->machine,	   episode->cpu,
		NEED_TO_RUN_ON, .thread = episode->thread, .doubt = episode->doubt
	};
	int ret;

	walk->visits.count = walk->steps.count = 0;
	if (episode->kind == EPISODE_STALL) {
		at.time.min = episode->walked_from;
		at.vcpu = episode->vcpu;
		at.labels = episode->link.flags;
		ret = look_at_vcpu(walk, &at);
	} else if (episode->is_outbound) {
		at.own = &(struct slice){ .prio = PRIO_UNKNOWN, .link = LINK_THREAD };
		ret = follow(walk, &at, 0, episode->host_pid);
	} else if (episode->link.link) {
		at.time.min = episode->linked_until;
		ret = visit(walk, look_at_thread, &at);
		at.time = (struct span){ episode->time.min, episode->linked_until };
		at.own = &episode->link;
		ret = ret ?: look_at_sleep(walk, &at);
	} else {
		/* What has no task, like a line of a log, is followed on its CPU. */
		ret = episode->task.pid > 0 ? look_at_thread(walk, &at) : look_at_cpu(walk, &at);
	}
	while (!ret && walk->visits.count) {
		struct visit next = walk->visits.at[--walk->visits.count];

		ret = next.look(walk, &next.at);
	}
	return ret;
}

/* Such an exit is walked only if it differs from the last one with its reason. */
int walk_episode(struct walk *walk, const struct episode *episode)
{
	const struct slice *phase = plain_phase(walk->replay, episode);
	struct plain_exit *last;

	if (!phase)
		return walk_anew(walk, episode);
	if (vec_extend(&walk->plain_exits, phase->name + 1))
		return -1;
	last = &walk->plain_exits.at[phase->name];
	if (!last->step.cause || last->step.vcpu->vm != episode->vm ||
	    last->phase.detail != phase->detail || last->phase.detail_kind != phase->detail_kind) {
		if (walk_anew(walk, episode))
			return -1;
		*last = (struct plain_exit){ *phase, *walk->steps.at };
		return 0;
	}
	last->step.time = (struct span){ phase->start, episode->time.max };
	last->step.task = episode->name;
	last->step.pid = last->step.own_pid = episode->task.pid;
	last->step.vcpu = episode->vcpu;
	walk->steps.count = 0;
	return vec_push(&walk->steps, last->step);
}

int64_t episode_sync_error(const struct episode *episode)
{
	return episode->machine && episode->vcpu
		       ? MAX(-episode->vcpu->error.min, episode->vcpu->error.max)
		       : 0;
}

static int add_to_share(shares_t *shares, const struct step *step)
{
	int64_t length = span_width(step->time);
	struct share *share;
	size_t at = 0;

	while (at < shares->count &&
	       (shares->at[at].step.cause != step->cause || shares->at[at].step.name != step->name))
		at++;
	if (at == shares->count)
		return shares->count == SHARES_MAX
			       ? 0
			       : vec_push(shares,
					  (struct share){ *step, length, step->doubt ? length : 0,
							  step->doubt });
	share = &shares->at[at];
	if (length > span_width(share->step.time))
		share->step = *step;
	share->total += length;
	share->doubted += step->doubt ? length : 0;
	share->doubt = share->step.doubt ?: share->doubt ?: step->doubt;
	return 0;
}

int walk_sum(struct walk *walk, const struct episode *episode)
{
	const struct verdict *verdict =
		episode->machine && episode->vm ? episode->vm->verdict : NULL;

	walk->shares.count = 0;
	vec_for_each(step, &walk->steps) {
		if (add_to_share(&walk->shares, step))
			return -1;
	}
	vec_for_each(share, &walk->shares) {
		bool is_out_of_sync = share->total <= episode_sync_error(episode) ||
				      (verdict && verdict->kind != IN_SYNC);

		share->step.doubt = share->doubted > share->total / 5 ? share->doubt
				    : is_out_of_sync		      ? to_sync
								      : NULL;
		if (share->total > walk->shares.at->total) {
			struct share largest = *share;

			*share = *walk->shares.at;
			*walk->shares.at = largest;
		}
	}
	return 0;
}

void walk_free(struct walk *walk)
{
	vec_free(&walk->visits);
	vec_free(&walk->plain_exits);
	vec_free(&walk->steps);
	vec_free(&walk->shares);
}
