// SPDX-License-Identifier: LGPL-2.1-or-later
#include "analyze/delay.h"
#include "dat/markers.h"
#include "explain/episodes.h"

/* Past this many, the requests and spans that have ended are dropped from their table. */
#define OPENINGS_MAX 65536
#define MARKER_BYTES_MAX 1024

/* Of one vCPU: the time out of the guest that its next wakeup would be blamed on. */
struct recent_stall {
	struct span time;
	int64_t guest_time, guest_time_then;
	int64_t left_guest;
	bool is_after_halt, is_estimate, was_preempted;

	/* The wakeup of the real-time task that runs, which a stall may still prolong. */
	struct episode running;
	int64_t guest_time_at_switch;
	bool has_running;
};

struct opening {
	uint64_t key;
	struct episode episode;
	bool is_open;
};

struct episode_finder {
	struct replay *replay;
	const struct episode_query *query;
	struct episode_share all; /* unless there are shares, it takes every machine's */
	const struct episode_share *shares;
	struct task_table tasks;
	VEC(struct recent_stall) stalls;
	VEC(struct opening) openings;
	struct index opening_index;
	size_t open_count;
	unsigned int seed;
};

static bool is_worse(const struct episode *a, const struct episode *b)
{
	return a->is_realtime != b->is_realtime ? a->is_realtime
						: span_width(a->time) > span_width(b->time);
}

static const struct episode_share *share_of(const struct episode_finder *finder,
					    const struct episode *episode)
{
	return finder->shares ? &finder->shares[episode->machine] : &finder->all;
}

static int add_to_class(struct episode_finder *finder, struct episode_class *class,
			const struct episode *episode)
{
	const struct parts *parts = share_of(finder, episode)->parts;
	uint64_t count = class->durations.count;
	uint64_t slot =
		count < SAMPLES_KEPT ? count : (uint64_t)rand_r(&finder->seed) % (count + 1);

	if (slot < SAMPLES_KEPT)
		class->samples[slot] = *episode;
	if (parts && histogram_add(&class->by_part[part_at(parts, episode->time.max)],
				   span_width(episode->time)))
		return -1;
	return histogram_add(&class->durations, span_width(episode->time));
}

/* Returns 1 if the filters let it through, 0, or -1. */
static int is_wanted(struct episode_finder *finder, const struct episode *episode)
{
	const struct replay *replay = finder->replay;
	const struct replay_vcpu *vcpu = replay_guest_vcpu(replay, episode->machine, episode->cpu);
	const struct episode_share *share = share_of(finder, episode);
	const struct task_info *info;

	if (!share->episodes || span_is_empty(span_meet(episode->time, share->time)) ||
	    (vcpu && !vcpu->selected))
		return 0;
	info = task_info(&finder->tasks, episode->machine, &episode->task);
	return info ? info->is_wanted && (!info->is_tracer || replay->filter.task) : -1;
}

static int add_episode(struct episode_finder *finder, const struct episode *episode)
{
	struct episodes *episodes = share_of(finder, episode)->episodes;
	int ret = is_wanted(finder, episode);
	episodes_t *worst;
	size_t at;

	if (ret <= 0)
		return ret;
	worst = &episodes->worst;
	at = worst->count;
	if (!episodes->all.durations.count ||
	    span_width(episode->time) > span_width(episodes->longest.time))
		episodes->longest = *episode;
	episodes->extent =
		span_join(episodes->extent, (struct span){ MIN(episode->origin, episode->time.min),
							   episode->time.max });
	if (add_to_class(finder, &episodes->all, episode) ||
	    (episode->is_realtime && add_to_class(finder, &episodes->realtime, episode)))
		return -1;
	if (at == finder->query->kept && !is_worse(episode, &worst->at[--at]))
		return 0;
	if (vec_extend(worst, at + 1))
		return -1;
	for (; at && is_worse(episode, &worst->at[at - 1]); at--)
		worst->at[at] = worst->at[at - 1];
	worst->at[at] = *episode;
	return 0;
}

static bool stall_reaches(const struct recent_stall *stall, int64_t guest_time, bool is_idle)
{
	return stall->time.max > stall->time.min &&
	       delay_reaches(span_width(stall->time), guest_time - stall->guest_time_then, is_idle);
}

static bool is_idle(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	return !replay->machines.at[vcpu->vm->machine].cpus.at[vcpu->cpu].task.pid;
}

static int state_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	struct recent_stall *stall = vcpu->user;

	(void)context;
	if (vcpu->state == STATE_IN_GUEST)
		stall->guest_time += time - vcpu->since;
	if (vcpu->state == STATE_UNKNOWN)
		stall->time = SPAN_EMPTY;
	stall->was_preempted = vcpu->state == STATE_PREEMPTED ||
			       (stall->was_preempted && vcpu->state != STATE_IN_GUEST);
	return 0;
}

/*
 * A task that has only just been switched to may not have read its clock yet. So a long stall there
 * makes it as late as one before the switch, unless the task asked for that exit.
 */
static void prolong_wakeup(struct recent_stall *stall, const struct replay_vcpu *vcpu,
			   struct span out)
{
	struct episode *episode = &stall->running;

	if (stall->has_running && (stall->was_preempted || !vcpu->exit.detail.kind) &&
	    stall->guest_time - stall->guest_time_at_switch <= DELAY_REACH_NS &&
	    span_width(out) / 2 > out.min - episode->time.min) {
		episode->time.max = out.max;
		episode->is_estimate = true;
	}
}

static int end_running(struct episode_finder *finder, struct recent_stall *stall)
{
	if (!stall || !stall->has_running)
		return 0;
	stall->has_running = false;
	return add_episode(finder, &stall->running);
}

static int exit_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	const struct episode_finder *finder = context;
	struct recent_stall *stall = vcpu->user;
	bool is_halt = vcpu->exit.class == EXIT_HALT;
	struct span out = { is_halt ? vcpu->awake_since : vcpu->left_guest, time };
	bool idles = vcpu->vm->guest && is_idle(finder->replay, vcpu);

	if (!vcpu->exit.is_whole)
		return 0;
	if (!is_halt)
		prolong_wakeup(stall, vcpu, out);
	if (is_halt || !stall_reaches(stall, stall->guest_time, idles) ||
	    (!(idles && stall->is_after_halt) && span_width(out) > span_width(stall->time))) {
		stall->time = out;
		stall->guest_time_then = stall->guest_time;
		stall->left_guest = vcpu->left_guest;
		stall->is_after_halt = is_halt;
		stall->is_estimate = !is_halt || vcpu->woke_unseen;
	}
	return 0;
}

/* An interrupt that comes right after a stall was probably due within it. */
static void estimate_due(const struct episode_finder *finder, const struct event_kind *kind,
			 const struct lane *lane)
{
	const struct replay *replay = finder->replay;
	const struct replay_vcpu *vcpu =
		replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);
	struct thread *thread =
		replay_find_thread(replay, lane->tag, (int32_t)event_field(kind, &lane->cursor, 0));
	const struct recent_stall *stall = vcpu ? vcpu->user : NULL;
	bool is_sure =
		stall && (is_idle(replay, vcpu) || event_is_in_interrupt(&lane->cursor.event));

	if (!stall || !thread || thread->state != THREAD_WOKEN || thread->since != replay->time ||
	    thread->wakeup.has_timer || !(is_sure || lane->cursor.file->lacks_flags) ||
	    !stall_reaches(stall,
			   stall->guest_time +
				   (vcpu->state == STATE_IN_GUEST ? replay->time - vcpu->since : 0),
			   is_idle(replay, vcpu)))
		return;
	thread->wakeup.origin = stall->left_guest;
	thread->wakeup.due = MIN(MAX(stall->time.min, thread->wakeup.slept), replay->time);
	thread->wakeup.is_estimate = stall->is_estimate || !is_sure;
}

/* The kernel's stopper threads are real-time only so that they can move other tasks. */
static bool is_realtime(const struct thread *thread)
{
	return thread->prio != PRIO_UNKNOWN && thread->prio < PRIO_FAIR &&
	       strncmp(thread->task.comm, "migration/", strlen("migration/")) != 0;
}

static struct episode wakeup_of(const struct thread *thread, size_t machine, int cpu, int64_t end)
{
	const struct wakeup *wakeup = &thread->wakeup;

	return (struct episode){ { wakeup->due, end },
				 wakeup->origin,
				 machine,
				 thread->task,
				 cpu,
				 thread->since,
				 wakeup->cpu,
				 is_realtime(thread),
				 wakeup->is_estimate };
}

static int wait_ends(void *context, size_t machine, const struct thread *thread, int cpu)
{
	struct episode_finder *finder = context;
	const struct replay_vcpu *vcpu = replay_guest_vcpu(finder->replay, machine, cpu);
	struct recent_stall *stall = vcpu ? vcpu->user : NULL;
	struct episode episode;

	if (!finder->replay->machines.at[machine].vm || thread->state != THREAD_WOKEN)
		return 0;
	episode = wakeup_of(thread, machine, cpu, finder->replay->time);
	if (!stall || !episode.is_realtime)
		return add_episode(finder, &episode);
	stall->running = episode;
	stall->guest_time_at_switch =
		stall->guest_time +
		(vcpu->state == STATE_IN_GUEST ? episode.time.max - vcpu->since : 0);
	stall->has_running = true;
	return 0;
}

static int task_leaves(void *context, size_t machine, int cpu, int64_t time)
{
	struct episode_finder *finder = context;
	const struct replay *replay = finder->replay;
	const struct replay_vcpu *vcpu = replay_guest_vcpu(replay, machine, cpu);
	int32_t pid = replay->coming.task.pid;

	(void)time;
	if (vcpu && end_running(finder, vcpu->user))
		return -1;
	/* What was open when events were lost may have ended among them. */
	for (size_t i = 0; pid == NO_PID && finder->open_count && i < finder->openings.count; i++) {
		struct opening *opening = &finder->openings.at[i];

		if (opening->is_open && opening->episode.machine == machine) {
			opening->is_open = false;
			finder->open_count--;
		}
	}
	return 0;
}

static int drop_ended(struct episode_finder *finder)
{
	size_t kept = 0;

	index_free(&finder->opening_index);
	vec_for_each(opening, &finder->openings) {
		/* If so many never end, the oldest go too. */
		if (!opening->is_open || finder->open_count-- > OPENINGS_MAX / 2)
			continue;
		if (index_set(&finder->opening_index, opening->key, kept))
			return -1;
		finder->openings.at[kept++] = *opening;
	}
	finder->openings.count = finder->open_count = kept;
	return 0;
}

/* @mark has the time, the machine, the task and the CPU. */
static int open_episode(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *opening;

	if (finder->openings.count == OPENINGS_MAX && drop_ended(finder))
		return -1;
	opening = index_item(&finder->opening_index, key, &finder->openings,
			     (struct opening){ .key = key });
	if (!opening)
		return -1;
	finder->all.episodes->unpaired += opening->is_open;
	finder->open_count += !opening->is_open;
	*opening = (struct opening){ key, mark, true };
	return 0;
}

static struct opening *find_opening(struct episode_finder *finder, uint64_t key)
{
	size_t at = index_find(&finder->opening_index, key);

	if (at != INDEX_NONE && finder->openings.at[at].is_open)
		return &finder->openings.at[at];
	/* Another task may end a span, if there is no doubt about which. */
	for (at = finder->openings.count;
	     finder->query->kind == EPISODE_SPAN && finder->open_count == 1 && at--;) {
		if (finder->openings.at[at].is_open)
			return &finder->openings.at[at];
	}
	return NULL;
}

static int close_episode(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *opening = find_opening(finder, key);

	finder->all.episodes->unpaired += !opening;
	if (!opening)
		return 0;
	opening->is_open = false;
	finder->open_count--;
	mark.origin = mark.time.min = opening->episode.time.min;
	if (finder->query->kind == EPISODE_BLOCK)
		mark.task = opening->episode.task;
	return add_episode(finder, &mark);
}

static int see_marker(struct episode_finder *finder, const char *text, struct episode mark)
{
	uint64_t key = (uint64_t)mark.machine << 32 | (uint32_t)mark.task.pid;
	const struct episode_query *query = finder->query;
	bool starts = strstr(text, query->start_text), ends = strstr(text, query->end_text);

	if (starts_with(text, MARKER_TEXT_LOST)) {
		finder->all.episodes->lost_texts +=
			mark.time.min >= finder->replay->filter.time.min &&
			mark.time.min <= finder->replay->filter.time.max;
		return 0;
	}
	/* One text may hold the other, as "request done" holds "request". */
	if (starts && ends && strlen(query->start_text) != strlen(query->end_text)) {
		starts = strlen(query->start_text) > strlen(query->end_text);
		ends = !starts;
	}
	if (ends && close_episode(finder, key, mark))
		return -1;
	return starts ? open_episode(finder, key, mark) : 0;
}

static int see_event(void *context, const struct event_kind *kind, const struct lane *lane)
{
	struct episode_finder *finder = context;
	const struct replay *replay = finder->replay;
	const struct dat_cursor *cursor = &lane->cursor;
	enum episode_kind wanted = finder->query->kind;
	bool is_block = kind->role == ROLE_BLOCK_ISSUE || kind->role == ROLE_BLOCK_COMPLETE;
	uint32_t offset = MIN(kind->fields[0].offset, cursor->event.size);
	char text[MARKER_BYTES_MAX];
	struct episode mark;
	uint64_t key, sector;

	if (wanted == EPISODE_WAKEUP && kind->role == ROLE_WAKING && lane->tag)
		estimate_due(finder, kind, lane);
	if (wanted == EPISODE_BLOCK ? !is_block || !replay->machines.at[lane->tag].vm
				    : wanted != EPISODE_SPAN || kind->role != ROLE_MARKER)
		return 0;
	mark = (struct episode){ span_of(replay->time), .machine = lane->tag,
				 .task = replay_event_task(replay), .cpu = (int)cursor->cpu };
	if (wanted == EPISODE_SPAN)
		return see_marker(finder,
				  text_clean(text, sizeof(text),
					     (const char *)cursor->event.data + offset,
					     cursor->event.size - offset),
				  mark);
	/* A flush is issued at sector 0, and completes at sector -1. */
	sector = event_field(kind, cursor, 1);
	key = (event_field(kind, cursor, 0) + ((uint64_t)lane->tag << 32)) *
		      UINT64_C(0x9e3779b97f4a7c15) +
	      (sector == UINT64_MAX ? 0 : sector);
	return kind->role == ROLE_BLOCK_ISSUE ? open_episode(finder, key, mark)
					      : close_episode(finder, key, mark);
}

static int see_logs(struct episode_finder *finder, struct event_logs *logs, int64_t before)
{
	const struct log_event *event;
	struct event_log *log;

	while (logs && logs->logs.count && finder->query->kind == EPISODE_SPAN &&
	       (event = logs_next(logs, before, &log))) {
		struct episode mark = { span_of(event->time), .machine = log->clock.machine,
					.task = log_event_task(event), .cpu = event->cpu };

		if (see_marker(finder, log_event_text(log, event), mark))
			return -1;
	}
	return 0;
}

static int add_unfinished(struct episode_finder *finder, struct episode episode)
{
	struct episodes *episodes = share_of(finder, &episode)->episodes;
	int ret;

	episode.time.max = finder->replay->machines.at[episode.machine].span.max;
	ret = is_wanted(finder, &episode);
	if (ret > 0 && span_width(episode.time) > span_width(episodes->unfinished.time))
		episodes->unfinished = episode;
	return MIN(ret, 0);
}

static int find_unfinished(struct episode_finder *finder)
{
	const struct replay *replay = finder->replay;
	int ret = 0;

	vec_for_each(opening, &finder->openings)
		ret |= opening->is_open ? add_unfinished(finder, opening->episode) : 0;
	for (size_t machine = 0;
	     finder->query->kind == EPISODE_WAKEUP && machine < replay->machines.count; machine++) {
		vec_for_each(thread, &replay->machines.at[machine].threads) {
			if (replay->machines.at[machine].vm && thread->state == THREAD_WOKEN &&
			    !thread->is_woken_early)
				ret |= add_unfinished(finder, wakeup_of(thread, machine,
									thread->cpu, replay->time));
		}
	}
	return ret;
}

static bool may_have_any(const struct replay *replay, enum episode_kind kind)
{
	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		if (replay->machines.at[machine].vm &&
		    replay_has(replay, machine,
			       kind == EPISODE_BLOCK ? ROLE_BLOCK_ISSUE : ROLE_WAKING))
			return true;
	}
	return kind == EPISODE_SPAN;
}

static int find(struct episodes *episodes, const struct episode_share *shares,
		struct replay *replay, struct event_logs *logs, const struct episode_query *query)
{
	static const struct replay_hooks wakeups = { state_ends, exit_ends, task_leaves, wait_ends,
						     .event = see_event };
	static const struct replay_hooks others = { .task_leaves = task_leaves,
						    .event = see_event };
	struct names names = { 0 };
	struct episode_finder finder = { replay,
					 query,
					 { episodes, replay->filter.time, NULL },
					 shares,
					 { replay, .names = &names },
					 .seed = 1 };
	int ret;

	episodes->extent = SPAN_EMPTY;
	if (!may_have_any(replay, query->kind))
		return 0;
	ret = vec_extend(&finder.stalls, replay->vcpus.count);
	for (size_t i = 0; !ret && i < replay->vcpus.count; i++)
		replay->vcpus.at[i]->user = &finder.stalls.at[i];
	if (!ret)
		ret = replay_start(replay, query->kind == EPISODE_WAKEUP ? &wakeups : &others,
				   &finder, false);
	while (!ret && (ret = replay_peek(replay)) > 0)
		ret = see_logs(&finder, logs, replay->event_time) ? -1 : replay_apply(replay);
	vec_for_each(stall, &finder.stalls)
		ret = ret ? ret : end_running(&finder, stall);
	if (!ret)
		ret = see_logs(&finder, logs, INT64_MAX) ? -1 : find_unfinished(&finder);
	episodes->unpaired += finder.open_count;
	vec_free(&finder.stalls);
	vec_free(&finder.openings);
	index_free(&finder.opening_index);
	task_table_free(&finder.tasks);
	names_free(&names);
	return ret;
}

int episodes_find(struct episodes *episodes, struct replay *replay, struct event_logs *logs,
		  const struct episode_query *query)
{
	return find(episodes, NULL, replay, logs, query);
}

int episodes_find_each(const struct episode_share *shares, struct replay *replay,
		       const struct episode_query *query)
{
	struct episodes counts = { 0 };

	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		if (shares[machine].episodes)
			shares[machine].episodes->extent = SPAN_EMPTY;
	}
	return find(&counts, shares, replay, NULL, query);
}

void episodes_free(struct episodes *episodes)
{
	vec_free(&episodes->worst);
	histogram_free(&episodes->all.durations);
	histogram_free(&episodes->realtime.durations);
	for (int part = 0; part < PARTS; part++) {
		histogram_free(&episodes->all.by_part[part]);
		histogram_free(&episodes->realtime.by_part[part]);
	}
}

static int compare_lengths(const void *a, const void *b)
{
	return COMPARE(span_width(((const struct episode *)a)->time),
		       span_width(((const struct episode *)b)->time));
}

struct episode episode_typical(struct episode_class *class)
{
	size_t count = MIN(class->durations.count, SAMPLES_KEPT);

	qsort(class->samples, count, sizeof(class->samples[0]), compare_lengths);
	return class->samples[(count - 1) / 2];
}
