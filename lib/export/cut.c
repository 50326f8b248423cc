// SPDX-License-Identifier: LGPL-2.1-or-later
/* Choosing the span that a cut must hold to give the answers of the whole. */
#include "why/episodes.h"
#include "export/cut.h"

/* A CPU or a halted vCPU that has been as it is for longer tells its state by its next event. */
#define QUIET_NS (100 * NS_PER_MS)

/* How far to look for a guest's event on each side, without which check could confirm nothing. */
#define GUEST_EVENT_REACH_NS (400 * NS_PER_MS)

static int add_episode(void *context, const struct episode *episode)
{
	struct cut *cut = context;

	if (!episode->is_unfinished)
		cut->kept =
			span_join(cut->kept, (struct span){ episode->origin, episode->time.max });
	return 0;
}

/* So that explain finds the same episodes in the cut, each that reaches into it is kept whole. */
static int add_episodes(struct replay *replay, struct cut *cut)
{
	return episodes_find(&(struct episode_search){
		replay, .kinds = 1U << EPISODE_WAKEUP | 1U << EPISODE_BLOCK | 1U << EPISODE_PACKET,
		.found = add_episode, .context = cut });
}

/* The time of the earliest event that the states at @now rest on. */
static int64_t states_origin(const struct replay *replay, int64_t now)
{
	int64_t origin = now;

	vec_for_each(each, &replay->vcpus) {
		const struct replay_vcpu *vcpu = *each;
		int64_t since = vcpu->state == STATE_IN_GUEST ? vcpu->since : vcpu->left_guest;

		if (vcpu->state != STATE_UNKNOWN &&
		    (now - since <= QUIET_NS || (vcpu->selected && vcpu->state != STATE_HALTED)))
			origin = MIN(origin, since);
	}
	vec_for_each(machine, &replay->machines) {
		vec_for_each(cpu, &machine->cpus)
			origin = MIN(origin, now - cpu->since <= QUIET_NS ? cpu->since : now);
		vec_for_each(thread, &machine->threads) {
			if ((*thread)->state == THREAD_PREEMPTED ||
			    (*thread)->state == THREAD_WOKEN)
				origin = MIN(origin, (*thread)->since);
		}
	}
	return origin;
}

/* Whether some vCPU has yet to show, by an event after @end, what it did until then. */
static bool is_unsettled(const struct replay *replay, int64_t end)
{
	vec_for_each(vcpu, &replay->vcpus) {
		if ((*vcpu)->selected && (*vcpu)->since <= end && (*vcpu)->state != STATE_HALTED &&
		    (*vcpu)->state != STATE_UNKNOWN)
			return true;
	}
	return false;
}

/* Of one guest: the entry before its last event ahead of the cut, and its first event after it. */
static void see_guest_event(const struct replay *replay, struct span wanted, struct span *around)
{
	const struct lane *lane = replay->stream.current;
	const struct replay_vcpu *vcpu =
		replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);

	if (!vcpu || vcpu->state != STATE_IN_GUEST)
		return;
	if (replay->time <= wanted.min && wanted.min - replay->time <= GUEST_EVENT_REACH_NS)
		around[lane->tag].min = vcpu->since;
	if (replay->time >= wanted.max && around[lane->tag].max == TIME_LIMIT)
		around[lane->tag].max = replay->time;
}

static bool has_enough(const struct replay *replay, int64_t end, const struct span *around)
{
	int64_t last = end;

	for (size_t machine = 1; machine < replay->machines.count; machine++) {
		if (around[machine].max < TIME_LIMIT)
			last = MAX(last, around[machine].max);
		else if (replay->event_time - end <= GUEST_EVENT_REACH_NS)
			return false;
	}
	return replay->event_time > last &&
	       (replay->event_time - last > QUIET_NS || !is_unsettled(replay, last));
}

static int add_states(struct replay *replay, struct span *kept)
{
	struct span wanted = *kept, *around = alloc_zeroed(replay->machines.count, sizeof(*around));
	int ret = around ? replay_start(replay, &(struct replay_hooks){ 0 }, NULL, true) : -1;
	bool has_begun = false;

	for (size_t machine = 0; !ret && machine < replay->machines.count; machine++)
		around[machine] = (struct span){ wanted.min, TIME_LIMIT };
	while (!ret && (ret = replay_peek(replay)) > 0) {
		if (!has_begun && replay->event_time >= wanted.min) {
			kept->min = states_origin(replay, wanted.min);
			has_begun = true;
		}
		if (replay->event_time > wanted.max && has_enough(replay, wanted.max, around))
			break;
		kept->max = MAX(kept->max, replay->event_time);
		ret = replay_apply(replay);
		see_guest_event(replay, wanted, around);
	}
	for (size_t machine = 0; ret >= 0 && machine < replay->machines.count; machine++)
		kept->min = MIN(kept->min, around[machine].min);
	free(around);
	return MIN(ret, 0);
}

int cut_plan(struct cut *cut, struct replay *replay)
{
	*cut = (struct cut){ .kept = span_meet(replay->filter.time, replay_span(replay)) };
	return add_episodes(replay, cut) ? -1 : add_states(replay, &cut->kept);
}
