/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a class of episodes would be like without one cause. */
#ifndef WHY_GAINS_H
#define WHY_GAINS_H

#include "why/histogram.h"
#include "why/walk.h"

/* A zeroed one is empty. */
struct gains {
	VEC(struct removal {
		struct histogram with,
			without; /* the lengths of the episodes that have the cause */
		bool has_queued; /* it led one of them that began before the one before had ended */
	}) removals;
	struct index index;
	int64_t last_end;
};

struct gain {
	const char *episode; /* such as "real-time wakeup"; NULL if there is no sound estimate */
	int64_t max, max_without, p99, p99_without;
};

/* Take each cause out of an episode that has been summed. */
int gains_add(struct gains *gains, const struct walk *walk, const struct episode *episode);
void gains_free(struct gains *gains);

/* For the cause of @step. @all are the lengths of all the episodes, and @episode is their name. */
struct gain gains_estimate(const struct gains *gains, const struct step *step,
			   const struct histogram *all, const char *episode);

/* A sentence, or nothing if the gain is unknown or small. */
struct long_text gain_text(const struct replay *replay, const struct gain *gain);

#endif
