// SPDX-License-Identifier: LGPL-2.1-or-later
#include "why/finder.h"

const struct episode_words episode_words[EPISODE_KINDS] = {
	[EPISODE_WAKEUP] = { "wakeup", "wakeups", "woke up late by" },
	[EPISODE_BLOCK] = { "block request", "block requests", "waited for a block request for" },
	[EPISODE_SPAN] = { "span", "spans", "took" },
	[EPISODE_PACKET] = { "packet", "packets", "took" },
	[EPISODE_INTERRUPTION] = { "interruption", "interruptions", "was held up as it ran for" },
	[EPISODE_STALL] = { "stall", "stalls of vCPUs", "stalled for" },
	[EPISODE_HELPER_WAIT] = { "wait", "waits of VMs' threads", "waited for a CPU for" },
	[EPISODE_HOST_WAIT] = { "wait", "waits of the host's threads", "waited for a CPU for" },
};

static struct absence *absence_of(const struct episode_finder *finder,
				  const struct replay_vcpu *vcpu)
{
	return &finder->absences.at[vcpu->position];
}

/* Stalls */

/* A vCPU that spins for another is stalled too, though it is in the guest. */
static int64_t spinning_since(const struct episode_finder *finder, const struct replay_vcpu *vcpu,
			      struct slice *labels)
{
	const struct absence *absence = absence_of(finder, vcpu);
	const struct slice *slice;

	if (vcpu->vm->guest) {
		const struct cpu_history *history =
			&finder->replay->machines.at[vcpu->vm->machine].histories.at[vcpu->cpu];

		labels->flags = history->task_flags & SLICE_ON_LOCK;
		if (labels->flags)
			return MAX(history->spinning_since, absence->entered);
	}
	for (uint64_t back = 0;
	     (slice = track_latest(&vcpu->track, back)) && slice->start >= absence->entered;
	     back++) {
		if (slice->flags & ~SLICE_FROM_HALT)
			return absence->entered;
	}
	return absence->since;
}

static int end_stall(struct episode_finder *finder, const struct replay_vcpu *vcpu, int64_t likely)
{
	struct absence *absence = absence_of(finder, vcpu);
	int64_t now = finder->replay->time;
	struct episode episode;

	if (absence->since >= now || !is_sought(finder, EPISODE_STALL))
		return 0;
	likely = MAX(likely, absence->since);
	likely = MIN(likely, now);
	episode = (struct episode){ EPISODE_STALL,
				    { likely, now },
				    likely,
				    MIN(MAX(absence->wanted, likely), now),
				    absence->since,
				    .task.pid = vcpu->tid,
				    .cpu = vcpu->host_cpu,
				    .vcpu = vcpu };
	episode.walked_from = MIN(spinning_since(finder, vcpu, &episode.link), absence->since);
	*absence = (struct absence){ now, now, TIME_LIMIT };
	return episode_hand_over(finder, &episode);
}

static int state_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	struct episode_finder *finder = context;
	struct absence *absence = absence_of(finder, vcpu);
	const struct episode_search *search = finder->search;

	if (vcpu->state == STATE_UNKNOWN)
		finder->unseen_until.at[vcpu->position] = time;
	if (vcpu->state == STATE_IN_GUEST || absence->since == TIME_LIMIT)
		*absence =
			(struct absence){ time, vcpu->state == STATE_IN_GUEST ? vcpu->since : time,
					  TIME_LIMIT };
	else if (vcpu->state != STATE_HALTED && vcpu->state != STATE_UNKNOWN &&
		 (vcpu->state != STATE_PREEMPTED || vcpu->running_state != STATE_HALTED))
		absence->wanted = MIN(absence->wanted, vcpu->since);
	return search->hooks.state_ends ? search->hooks.state_ends(search->context, vcpu, time) : 0;
}

static int exit_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	const struct episode_search *search = ((struct episode_finder *)context)->search;

	return search->hooks.exit_ends ? search->hooks.exit_ends(search->context, vcpu, time) : 0;
}

/* Wakeups and interruptions */

/* One that has started its timer is not late before that is due, and its wakeup then tells. */
static int interrupt_task(struct episode_finder *finder, size_t machine, int cpu, int64_t since)
{
	const struct cpu_state *current = &finder->replay->machines.at[machine].cpus.at[cpu];
	const struct thread *thread;
	struct episode episode;

	if (!prio_is_realtime(current->prio) || !is_sought(finder, EPISODE_INTERRUPTION))
		return 0;
	thread = replay_describe(finder->replay, machine, current->task.pid);
	if (!thread || thread->has_sleep_timer)
		return thread ? 0 : -1;
	episode = episode_of(EPISODE_INTERRUPTION, machine, current->task.pid, cpu,
			     exactly(MAX(since, current->since)), finder->replay->time);
	return episode_hand_over(finder, &episode);
}

static int interrupt_ends(void *context, size_t machine, int cpu)
{
	struct episode_finder *finder = context;

	return finder->replay->machines.at[machine].vm
		       ? interrupt_task(finder, machine, cpu,
					finder->replay->machines.at[machine]
						.histories.at[cpu]
						.interrupted_since)
		       : 0;
}

static int see_entry(struct episode_finder *finder, const struct replay_vcpu *vcpu)
{
	const struct vm *vm = vcpu->vm;

	if (!replay_has(finder->replay, 0, ROLE_EXIT))
		return 0;
	if (end_stall(finder, vcpu, vcpu->wanted_since))
		return -1;
	return vm->guest &&
			       !finder->replay->machines.at[vm->machine]
					.histories.at[vcpu->cpu]
					.depth &&
			       vcpu->wanted_since < finder->replay->time
		       ? interrupt_task(finder, vm->machine, vcpu->cpu, vcpu->wanted_since)
		       : 0;
}

/* Without KVM's events, a vCPU's waits for a CPU are all that shows of its stalls. */
static int end_vcpus_wait(struct episode_finder *finder, const struct thread *thread)
{
	struct absence *absence = absence_of(finder, thread->vcpu);

	if (replay_has(finder->replay, 0, ROLE_ENTRY) && replay_has(finder->replay, 0, ROLE_EXIT))
		return 0;
	*absence = (struct absence){ thread->since, thread->since, thread->since };
	return end_stall(finder, thread->vcpu, thread->since);
}

static int wait_ends(void *context, size_t machine, const struct thread *thread)
{
	struct episode_finder *finder = context;
	struct replay *replay = finder->replay;
	struct episode episode = episode_of(
		EPISODE_WAKEUP, machine, thread->task.pid, thread->cpu, thread->wakeup,
		finder->is_at_end ? replay->machines.at[machine].span.max : replay->time);

	if (machine && is_sought(finder, EPISODE_PACKET) && !finder->is_at_end &&
	    packets_see_reader(finder, machine, thread))
		return -1;
	if (thread->vcpu)
		return thread->state == THREAD_RUNNING ? 0 : end_vcpus_wait(finder, thread);
	if (!replay_is_guest(replay, machine)) {
		if (!is_sought(finder, EPISODE_HELPER_WAIT) || thread->serves_tracer ||
		    replay->filter.vcpu >= 0)
			return 0;
		if (!replay_describe(replay, machine, thread->task.pid))
			return -1;
		episode = episode_of(thread->owner ? EPISODE_HELPER_WAIT : EPISODE_HOST_WAIT, 0,
				     thread->task.pid, thread->cpu, exactly(thread->since),
				     episode.time.max);
	} else if (thread->state == THREAD_PREEMPTED) {
		if (!prio_is_realtime(thread->prio) || thread->has_sleep_timer)
			return 0;
		episode.kind = EPISODE_INTERRUPTION;
	}
	return is_sought(finder, episode.kind) ? episode_hand_over(finder, &episode) : 0;
}

static int end_run(struct episode_finder *finder, const struct replay_vcpu *vcpu, size_t machine,
		   int64_t time)
{
	const struct cpu_state *run = &finder->replay->machines.at[machine].cpus.at[vcpu->cpu];
	struct episode episode = episode_of(EPISODE_INTERRUPTION, machine, run->task.pid, vcpu->cpu,
					    exactly(run->since), time);
	const struct thread *thread = replay_describe(finder->replay, machine, run->task.pid);
	struct episode_search *search = finder->search;

	if (!thread || !thread->is_wanted || thread->is_housekeeping || !vcpu->selected ||
	    !spans_overlap(episode.time, finder->replay->filter.time))
		return thread ? 0 : -1;
	episode.name = thread->name;
	if (vcpu->state != STATE_UNKNOWN && finder->unseen_until.at[vcpu->position] <= run->since)
		search->longest_seen_run = MAX(search->longest_seen_run, span_width(episode.time));
	else if (span_width(episode.time) > span_width(search->unseen_run.time))
		search->unseen_run = episode;
	return 0;
}

static int task_leaves(void *context, size_t machine, int cpu, int64_t time)
{
	struct episode_finder *finder = context;
	const struct episode_search *search = finder->search;
	const struct replay_vcpu *vcpu = replay_guest_vcpu(finder->replay, machine, cpu);

	if (vcpu && is_sought(finder, EPISODE_INTERRUPTION) &&
	    prio_is_realtime(finder->replay->machines.at[machine].cpus.at[cpu].prio) &&
	    end_run(finder, vcpu, machine, time))
		return -1;
	if (finder->replay->coming.task.pid == NO_PID) {
		spans_forget(finder, machine);
		packets_forget(finder);
	}
	return search->hooks.task_leaves
		       ? search->hooks.task_leaves(search->context, machine, cpu, time)
		       : 0;
}

static int see_event(void *context, const struct event_kind *kind, const struct lane *lane)
{
	struct episode_finder *finder = context;

	if (kind->role == ROLE_ENTRY && finder->replay->event_vcpu &&
	    see_entry(finder, finder->replay->event_vcpu))
		return -1;
	if (is_sought(finder, EPISODE_PACKET) && packets_see(finder, kind, lane))
		return -1;
	return finder->search->kinds & (1U << EPISODE_BLOCK | 1U << EPISODE_SPAN)
		       ? spans_see(finder, kind, lane)
		       : 0;
}

static int find_unfinished(struct episode_finder *finder)
{
	struct replay *replay = finder->replay;
	int ret;

	finder->is_at_end = true;
	ret = spans_end(finder) ?: packets_end(finder);
	for (size_t index = 0; index < replay->machines.count; index++) {
		const struct replay_machine *machine = &replay->machines.at[index];

		for (size_t i = 0; machine->vm && replay_has(replay, index, ROLE_SWITCH) &&
				   i < machine->threads.count;
		     i++) {
			const struct thread *thread = machine->threads.at[i];

			if (thread->state == THREAD_PREEMPTED ||
			    (thread->state == THREAD_WOKEN && !thread->is_woken_early))
				ret = ret ?: wait_ends(finder, index, thread);
		}
	}
	return ret;
}

/* As much of a stall as was seen is an episode, though it has no end. */
static int end_seen_stall(void *context, const struct replay_vcpu *vcpu)
{
	struct episode_finder *finder = context;
	struct replay *replay = finder->replay;
	bool wants_to_run = vcpu->state != STATE_HALTED && vcpu->state != STATE_UNKNOWN;
	int ret;

	if (vcpu->state == STATE_IN_GUEST || !replay_has(replay, 0, ROLE_ENTRY) ||
	    !replay_has(replay, 0, ROLE_EXIT))
		return 0;
	finder->is_at_end = true;
	ret = end_stall(finder, vcpu, wants_to_run ? vcpu->wanted_since : replay->time);
	finder->is_at_end = false;
	return ret;
}

int episodes_find(struct episode_search *search)
{
	static const struct replay_hooks hooks = { state_ends,	  exit_ends,	  task_leaves,
						   wait_ends,	  interrupt_ends, see_event,
						   end_seen_stall };
	struct replay *replay = search->replay;
	struct episode_finder finder = { .search = search,
					 .replay = replay,
					 .oldest_span = TIME_LIMIT,
					 .oldest_packet = TIME_LIMIT };
	int ret =
		vec_extend(&finder.absences, replay->vcpus.count) ?: vec_extend(&finder.unseen_until, replay->vcpus.count) ?: replay_find_functions(replay) ?: spans_open(&finder);

	vec_for_each(absence, &finder.absences)
		absence->since = TIME_LIMIT;
	ret = ret ?: replay_start(replay, &hooks, &finder, false);
	while (!ret && (ret = replay_peek(replay)) > 0)
		ret = spans_see_logs(&finder, replay->event_time) ?: replay_apply(replay);
	ret = ret ?: spans_see_logs(&finder, INT64_MAX) ?: find_unfinished(&finder) ?: replay_stop(replay);
	replay->hooks = (struct replay_hooks){ 0 };
	vec_free(&finder.absences);
	vec_free(&finder.unseen_until);
	spans_close(&finder);
	packets_close(&finder);
	return ret;
}
