// SPDX-License-Identifier: LGPL-2.1-or-later
#include "why/finder.h"

/* The tracer's tasks, and kernel threads that wait by design, are late only if the filter names
 * them. */
int episode_hand_over(struct episode_finder *finder, struct episode *episode)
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
	bool is_guests_stall;

	if (!thread)
		return -1;
	episode->vcpu = episode->vcpu ?: replay_guest_vcpu(replay, episode->machine, episode->cpu);
	episode->vm = thread->owner ?: replay->machines.at[episode->machine].vm;
	/* Such a stall is filtered by the guest's task that it delays, and not by its own thread.
	 */
	is_guests_stall = episode->kind == EPISODE_STALL && episode->vm && episode->vm->guest;
	if (!spans_overlap(whole, replay->filter.time) ||
	    (episode->vcpu && !episode->vcpu->selected) ||
	    (episode->vm && !episode->vm->selected) ||
	    ((thread->is_tracer || thread->is_housekeeping) && !replay->filter.task) ||
	    (!thread->is_wanted && !is_guests_stall))
		return 0;
	episode->thread = thread;
	episode->task = thread->task;
	episode->name = thread->name;
	episode->is_realtime = episode->kind != EPISODE_BLOCK && episode->kind != EPISODE_SPAN &&
			       episode->kind != EPISODE_PACKET && prio_is_realtime(thread->prio);
	episode->is_unfinished |= finder->is_at_end;
	return finder->search->found(finder->search->context, episode);
}
