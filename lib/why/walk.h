/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An episode cut into steps, along its critical path. The walk knows no event and no cause. */
#ifndef WHY_WALK_H
#define WHY_WALK_H

#include "why/causes.h"
#include "why/episodes.h"

typedef VEC(struct step) steps_t;

/* All that one cause and name took of an episode. */
struct share {
	struct step step; /* the longest of them, with a doubt only if the whole is in doubt */
	int64_t total, doubted;
	const char *doubt;
};

typedef VEC(struct share) shares_t;

/* Zero it, and set the first. Its memory serves one episode after another. */
struct walk {
	struct replay *replay;
	VEC(struct visit {
		int (*look)(struct walk * walk, struct situation * at);
		struct situation at;
	}) visits; /* that are still to be made */
	steps_t steps; /* without gaps, in no order */
	VEC(struct plain_exit {
		struct slice phase;
		struct step step;
	}) plain_exits; /* the latest for each reason */
	shares_t shares; /* the first is the largest */
};

/* Call it as the episode ends, while the replay's tracks still hold it. This fills the steps. */
int walk_episode(struct walk *walk, const struct episode *episode);

/* Fill the shares from the steps. */
int walk_sum(struct walk *walk, const struct episode *episode);
void walk_free(struct walk *walk);

/* The most by which the times of an episode's guest may be off; TIME_LIMIT if that is unknown. */
int64_t episode_sync_error(const struct episode *episode);

#endif
