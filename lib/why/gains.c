// SPDX-License-Identifier: LGPL-2.1-or-later
#include "why/gains.h"

/* Causes that first come later than these get no estimate. */
#define REMOVALS_MAX 1024

/* A limit's findings are named after its threads, and lifting it frees them all. */
static uint64_t key_of(const struct step *step)
{
	bool is_limit = step->setting == SETTING_QUOTA || step->setting == SETTING_RT_RUNTIME;

	return (uintptr_t)step->cause << 16 |
	       (is_limit ? UINT16_MAX - step->setting : step->name + 1);
}

/* A stall without its exit would be no stall, and the vCPUs take turns at holding a lock. */
static bool can_be_removed(const struct step *step, const struct episode *episode)
{
	bool is_exit = step->state == STEP_HANDLING || step->state == STEP_IN_VMM;

	return !(episode->kind == EPISODE_STALL && is_exit) &&
	       !(step->cause->traits & CAUSE_IS_SPIN);
}

/* The time of all shares with the key of @share; or 0 if an earlier one has it too. */
static int64_t time_of_key(const struct walk *walk, const struct share *share)
{
	int64_t sum = 0;

	vec_for_each(other, &walk->shares) {
		if (key_of(&other->step) != key_of(&share->step))
			continue;
		if (other < share)
			return 0;
		sum += other->total;
	}
	return sum;
}

int gains_add(struct gains *gains, const struct walk *walk, const struct episode *episode)
{
	int64_t length = span_width(episode->time);
	/* Requests and packets in one queue prolong each other, by an amount that no step shows. */
	bool has_queued = episode->time.min < gains->last_end && episode->kind != EPISODE_WAKEUP &&
			  episode->kind != EPISODE_STALL;

	gains->last_end = episode->time.max;
	vec_for_each(share, &walk->shares) {
		int64_t removed =
			can_be_removed(&share->step, episode) ? time_of_key(walk, share) : 0;
		uint64_t key = key_of(&share->step);
		struct removal *removal;

		if (!removed || (gains->removals.count == REMOVALS_MAX &&
				 index_find(&gains->index, key) == INDEX_NONE))
			continue;
		removal = index_item(&gains->index, key, &gains->removals,
				     (struct removal){ .has_queued = false });
		if (!removal || histogram_add(&removal->with, length) ||
		    histogram_add(&removal->without, length - removed))
			return -1;
		removal->has_queued |= has_queued && 2 * removed > length;
	}
	return 0;
}

void gains_free(struct gains *gains)
{
	vec_for_each(removal, &gains->removals) {
		histogram_free(&removal->with);
		histogram_free(&removal->without);
	}
	vec_free(&gains->removals);
	index_free(&gains->index);
}

struct gain gains_estimate(const struct gains *gains, const struct step *step,
			   const struct histogram *all, const char *episode)
{
	size_t at = index_find(&gains->index, key_of(step));
	const struct removal *removal = at == INDEX_NONE ? NULL : &gains->removals.at[at];

	if (!removal || removal->has_queued || step->doubt)
		return (struct gain){ 0 };
	return (struct gain){
		.episode = episode,
		.max = all->max,
		.max_without =
			histogram_percentile_after(all, &removal->with, &removal->without, 1000),
		.p99 = histogram_percentile(all, 990),
		.p99_without =
			histogram_percentile_after(all, &removal->with, &removal->without, 990),
	};
}

struct long_text gain_text(const struct replay *replay, const struct gain *gain)
{
	bool lowers_max = gain->max_without < gain->max - gain->max / 10;
	struct long_text out = { "" };

	if (gain->episode && (lowers_max || gain->p99_without < gain->p99 - gain->p99 / 10))
		snprintf(out.text, sizeof(out.text),
			 "Without it, the %s %s would fall from %s to an estimated %s.",
			 lowers_max ? "worst" : "p99 of a", gain->episode,
			 replay_duration_text(replay, lowers_max ? gain->max : gain->p99).text,
			 replay_duration_text(replay,
					      lowers_max ? gain->max_without : gain->p99_without)
				 .text);
	return out;
}
