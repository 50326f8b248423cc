// SPDX-License-Identifier: LGPL-2.1-or-later
#include "dat/markers.h"
#include "why/episodes.h"

/* Past this many, the requests and spans that have ended are dropped from their table. */
#define OPENINGS_MAX 65536
#define MARKER_BYTES_MAX 1024

const struct episode_words episode_words[EPISODE_KINDS] = {
	[EPISODE_WAKEUP] = { "wakeup", "wakeups", "woke up late by" },
	[EPISODE_BLOCK] = { "block request", "block requests", "waited for a block request for" },
	[EPISODE_SPAN] = { "span", "spans", "took" },
	[EPISODE_INTERRUPTION] = { "interruption", "interruptions", "was held up as it ran for" },
	[EPISODE_STALL] = { "stall", "stalls of vCPUs", "stalled for" },
	[EPISODE_HELPER_WAIT] = { "wait", "waits of VMs' threads", "waited for a CPU for" },
	[EPISODE_HOST_WAIT] = { "wait", "waits of the host's threads", "waited for a CPU for" },
};

/* A request or a span that has begun. */
struct opening {
	uint64_t key;
	struct episode episode;
	size_t outer; /* one with the same key that was still open, or INDEX_NONE */
	bool is_open;
};

/* Of one vCPU, since it last left the guest. */
struct absence {
	int64_t since; /* TIME_LIMIT until its state is known */
	int64_t entered; /* before that */

	int64_t wanted; /* as far as is proven; or TIME_LIMIT */
};

struct episode_finder {
	struct episode_search *search;
	struct replay *replay;
	VEC(struct absence) absences;
	VEC(int64_t) unseen_until; /* for each vCPU */
	VEC(struct opening) openings;
	struct index opening_index;
	size_t open_count, first_open;
	bool is_at_end;
};

static bool is_sought(const struct episode_finder *finder, enum episode_kind kind)
{
	return finder->search->kinds & 1U << kind;
}

static struct episode episode_of(enum episode_kind kind, size_t machine, int32_t pid, int cpu,
				 struct wakeup start, int64_t end)
{
	return (struct episode){ kind,
				 { MIN(start.likely, end), end },
				 MIN(start.earliest, end),
				 MIN(start.proven, end),
				 MIN(start.origin, start.likely),
				 machine,
				 { .pid = pid },
				 .cpu = cpu };
}

static struct wakeup exactly(int64_t time)
{
	return (struct wakeup){ time, time, time, time };
}

/* The tracer's tasks, and kernel threads that wait by design, are late only if the filter names
 * them. */
static int hand_over(struct episode_finder *finder, struct episode *episode)
{
	struct replay *replay = finder->replay;
	const struct thread *known = episode->vcpu ? episode->vcpu->thread : NULL;
	const struct thread *thread =
		known && known->name != NO_NAME
			? known
			: replay_describe(replay, episode->machine, episode->task.pid);
	struct span whole = { MIN(episode->time.min,
				  episode->vcpu ? episode->walked_from : TIME_LIMIT),
			      episode->time.max };

	if (!thread)
		return -1;
	episode->vcpu = episode->vcpu ?: replay_guest_vcpu(replay, episode->machine, episode->cpu);
	episode->vm = thread->owner ?: replay->machines.at[episode->machine].vm;
	if (!spans_overlap(whole, replay->filter.time) ||
	    (episode->vcpu && !episode->vcpu->selected) ||
	    (episode->vm && !episode->vm->selected) ||
	    ((thread->is_tracer || thread->is_housekeeping) && !replay->filter.task) ||
	    (!thread->is_wanted && !(episode->kind == EPISODE_STALL && episode->vm->guest)))
		return 0;
	episode->thread = thread;
	episode->task = thread->task;
	episode->name = thread->name;
	episode->is_realtime = episode->kind != EPISODE_BLOCK && episode->kind != EPISODE_SPAN &&
			       prio_is_realtime(thread->prio);
	episode->is_unfinished = finder->is_at_end;
	return finder->search->found(finder->search->context, episode);
}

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
	return hand_over(finder, &episode);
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
	return hand_over(finder, &episode);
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
	return is_sought(finder, episode.kind) ? hand_over(finder, &episode) : 0;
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

/* Requests and spans */

static void close_opening(struct episode_finder *finder, struct opening *opening)
{
	opening->is_open = false;
	finder->open_count--;
	while (finder->first_open < finder->openings.count &&
	       !finder->openings.at[finder->first_open].is_open)
		finder->first_open++;
	finder->replay->oldest_opening =
		finder->open_count ? finder->openings.at[finder->first_open].episode.time.min
				   : TIME_LIMIT;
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
	/* What was open when events were lost may have ended among them. */
	for (size_t i = finder->first_open;
	     finder->replay->coming.task.pid == NO_PID && i < finder->openings.count; i++) {
		if (finder->openings.at[i].is_open &&
		    finder->openings.at[i].episode.machine == machine)
			close_opening(finder, &finder->openings.at[i]);
	}
	return search->hooks.task_leaves
		       ? search->hooks.task_leaves(search->context, machine, cpu, time)
		       : 0;
}

static struct opening *find_opening(const struct episode_finder *finder, uint64_t key)
{
	size_t at = index_find(&finder->opening_index, key);

	return at < finder->openings.count && finder->openings.at[at].is_open
		       ? &finder->openings.at[at]
		       : NULL;
}

static int add_opening(struct episode_finder *finder, struct opening opening)
{
	const struct opening *outer = find_opening(finder, opening.key);

	opening.outer = outer ? (size_t)(outer - finder->openings.at) : INDEX_NONE;
	finder->open_count++;
	finder->replay->oldest_opening =
		MIN(finder->replay->oldest_opening, opening.episode.time.min);
	return index_set(&finder->opening_index, opening.key, finder->openings.count)
		       ?: vec_push(&finder->openings, opening);
}

/* If so many never end, the oldest go too. */
static int drop_ended(struct episode_finder *finder)
{
	size_t count = finder->openings.count,
	       excess = finder->open_count - MIN(finder->open_count, OPENINGS_MAX / 2);

	index_free(&finder->opening_index);
	finder->search->unpaired += excess;
	finder->openings.count = finder->open_count = finder->first_open = 0;
	for (size_t i = 0; i < count; i++) {
		if (finder->openings.at[i].is_open && excess)
			excess--;
		else if (finder->openings.at[i].is_open &&
			 add_opening(finder, finder->openings.at[i]))
			return -1;
	}
	return 0;
}

/* A request that is issued again counts from then. Of spans that overlap, only the shortest is
 * proven. */
static int begin(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *outer = find_opening(finder, key);

	if (outer && mark.kind == EPISODE_BLOCK) {
		close_opening(finder, outer);
	} else if (outer) {
		outer->episode.proven = mark.time.min;
		finder->search->overlapping++;
	}
	if (finder->openings.count == OPENINGS_MAX && drop_ended(finder))
		return -1;
	return add_opening(finder, (struct opening){ key, mark, .is_open = true });
}

static int end(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *opening = find_opening(finder, key);

	/* Another task may end a span, if there is no doubt about which. */
	if (!opening && mark.kind == EPISODE_SPAN && finder->open_count == 1)
		opening = &finder->openings.at[finder->first_open];
	finder->search->unpaired += !opening;
	if (!opening)
		return 0;
	close_opening(finder, opening);
	if (opening->outer != INDEX_NONE &&
	    index_set(&finder->opening_index, opening->key, opening->outer))
		return -1;
	mark.origin = mark.earliest = mark.time.min = opening->episode.time.min;
	mark.proven = opening->episode.proven;
	mark.task = mark.kind == EPISODE_BLOCK ? opening->episode.task : mark.task;
	return hand_over(finder, &mark);
}

static int see_marker(struct episode_finder *finder, const char *text, struct episode mark)
{
	uint64_t key = (uint64_t)mark.machine << 32 | (uint32_t)mark.task.pid;
	const struct episode_query *query = finder->search->query;
	bool starts = strstr(text, query->start_text), ends = strstr(text, query->end_text);

	if (starts_with(text, MARKER_TEXT_LOST)) {
		finder->search->lost_texts +=
			span_holds(finder->replay->filter.time, mark.time.min);
		return 0;
	}
	/* A line with both texts, as "request done", ends a span; unless the first text holds the
	 * other. */
	if (starts && ends && strcmp(query->start_text, query->end_text) != 0) {
		starts = strstr(query->start_text, query->end_text);
		ends = !starts;
	}
	if (ends && end(finder, key, mark))
		return -1;
	return starts ? begin(finder, key, mark) : 0;
}

static struct episode mark_of(const struct replay *replay, enum episode_kind kind,
			      const struct lane *lane)
{
	return episode_of(kind, lane->tag,
			  dat_event_pid(&lane->cursor.event, lane->cursor.big_endian),
			  (int)lane->cursor.cpu, exactly(replay->time), replay->time);
}

static int see_request(struct episode_finder *finder, const struct event_kind *kind,
		       const struct lane *lane)
{
	struct episode mark = mark_of(finder->replay, EPISODE_BLOCK, lane);
	uint64_t key = replay_request_key(kind, lane);

	if (kind->role == ROLE_BLOCK_ISSUE)
		return begin(finder, key, mark);
	mark.link = replay_link(finder->replay, lane);
	mark.link.state = STEP_BLOCKED;
	mark.link.flags |= SLICE_BLOCK_DONE;
	return end(finder, key, mark);
}

static int see_event(void *context, const struct event_kind *kind, const struct lane *lane)
{
	struct episode_finder *finder = context;
	const struct replay *replay = finder->replay;
	const struct dat_event *event = &lane->cursor.event;
	char text[MARKER_BYTES_MAX];
	uint32_t offset;

	if (kind->role == ROLE_ENTRY && replay->event_vcpu)
		return see_entry(finder, replay->event_vcpu);
	if (kind->role == ROLE_BLOCK_ISSUE || kind->role == ROLE_BLOCK_COMPLETE)
		return is_sought(finder, EPISODE_BLOCK) && replay->machines.at[lane->tag].vm
			       ? see_request(finder, kind, lane)
			       : 0;
	if (kind->role != ROLE_MARKER || !is_sought(finder, EPISODE_SPAN))
		return 0;
	offset = MIN(kind->fields[0].offset, event->size);
	text_clean(text, sizeof(text), (const char *)event->data + offset, event->size - offset);
	return see_marker(finder, text, mark_of(replay, EPISODE_SPAN, lane));
}

static int see_logs(struct episode_finder *finder, int64_t before)
{
	struct event_logs *logs = finder->search->logs;
	const struct log_event *event;
	struct event_log *log;

	while (logs && logs->logs.count && is_sought(finder, EPISODE_SPAN) &&
	       (event = logs_next(logs, before, &log))) {
		struct task task = log_event_task(event);

		if (replay_name_task(finder->replay, log->clock.machine, &task) ||
		    see_marker(finder, log_event_text(log, event),
			       episode_of(EPISODE_SPAN, log->clock.machine, task.pid, event->cpu,
					  exactly(event->time), event->time)))
			return -1;
	}
	return 0;
}

static int find_unfinished(struct episode_finder *finder)
{
	struct replay *replay = finder->replay;
	int ret = 0;

	finder->is_at_end = true;
	finder->search->unpaired += finder->open_count;
	vec_for_each(opening, &finder->openings) {
		opening->episode.time.max = replay->machines.at[opening->episode.machine].span.max;
		ret = ret ?: opening->is_open ? hand_over(finder, &opening->episode) : 0;
	}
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

/* A vCPU's last stall ends with the host's trace. */
static int end_last_stalls(void *context)
{
	struct episode_finder *finder = context;
	int ret = 0;

	finder->is_at_end = true;
	vec_for_each(each, &finder->replay->vcpus) {
		const struct replay_vcpu *vcpu = *each;
		bool wants_to_run = vcpu->state != STATE_HALTED && vcpu->state != STATE_UNKNOWN;

		if (vcpu->state != STATE_IN_GUEST && replay_has(finder->replay, 0, ROLE_ENTRY) &&
		    replay_has(finder->replay, 0, ROLE_EXIT))
			ret = ret
				      ?: end_stall(finder, vcpu,
						   wants_to_run ? vcpu->wanted_since
								: finder->replay->time);
	}
	finder->is_at_end = false;
	return ret;
}

int episodes_find(struct episode_search *search)
{
	static const struct replay_hooks hooks = { state_ends,	   exit_ends,	   task_leaves,
						   wait_ends,	   interrupt_ends, see_event,
						   end_last_stalls };
	struct replay *replay = search->replay;
	struct episode_finder finder = { .search = search, .replay = replay };
	int ret =
		vec_extend(&finder.absences, replay->vcpus.count) ?: vec_extend(&finder.unseen_until, replay->vcpus.count) ?: replay_find_functions(replay);

	vec_for_each(absence, &finder.absences)
		absence->since = TIME_LIMIT;
	ret = ret ?: replay_start(replay, &hooks, &finder, false);
	while (!ret && (ret = replay_peek(replay)) > 0)
		ret = see_logs(&finder, replay->event_time) ?: replay_apply(replay);
	ret = ret ?: see_logs(&finder, INT64_MAX) ?: find_unfinished(&finder) ?: replay_stop(replay);
	replay->hooks = (struct replay_hooks){ 0 };
	vec_free(&finder.absences);
	vec_free(&finder.unseen_until);
	vec_free(&finder.openings);
	index_free(&finder.opening_index);
	return ret;
}
