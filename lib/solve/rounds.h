/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Evidence that comes in rounds, far apart: one pair of bounds each time. */
#ifndef SOLVE_ROUNDS_H
#define SOLVE_ROUNDS_H

#include "solve/evidence.h"

#define ROUNDS_MAX 1024

struct round {
	struct bound lower, upper;
};

typedef VEC(struct round) rounds_t;

/* A known jump of the guest's clock. */
struct tsc_step {
	int64_t host_raw;
	int64_t guest_raw; /* how far it jumped; positive is forward */
};

struct rounds_model {
	int64_t rate;
	bool steady; /* nothing but the known steps can have changed rate or offset */
	int64_t slack_host_raw;
	const struct tsc_step *steps; /* in time order */
	size_t step_count;
};

/* Past ROUNDS_MAX, the round with the nearest neighbours goes, so the rest stay spread evenly. */
int rounds_add(rounds_t *rounds, struct round round);

/* Rounds that contradict each other are taken to have a step between them. */
int rounds_evidence(const rounds_t *rounds, const struct rounds_model *model,
		    struct evidence *evidence);

void round_put(struct writer *writer, const struct round *round);
struct round round_get(struct reader *reader);

#endif
