/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A tournament over many streams that yields the one with the earliest time. */
#ifndef DAT_MERGE_H
#define DAT_MERGE_H

#include "base/timemath.h"
#include "base/vec.h"

#define MERGE_ENDED INT64_MAX

struct merge_node {
	int64_t time;
	size_t stream;
};

struct merge {
	size_t count;
	struct merge_node *nodes; /* the winner, then the loser of each match */
};

/* Ties at the start go to the earlier stream, and later ones to the stream that is waiting. */
int merge_init(struct merge *merge, const int64_t *first_times, size_t count);
void merge_free(struct merge *merge);

static inline struct merge_node merge_winner(const struct merge *merge)
{
	return merge->nodes[0];
}

/* Give the winning stream its next time, or MERGE_ENDED. */
static inline void merge_advance(struct merge *merge, int64_t time)
{
	size_t stream = merge->nodes[0].stream;

	for (size_t match = (stream + merge->count) / 2; match; match /= 2) {
		struct merge_node *loser = &merge->nodes[match];
		/* Without a branch: with many streams, the outcome is a coin toss. */
		uint64_t swap = -(uint64_t)(loser->time <= time);
		uint64_t times = ((uint64_t)loser->time ^ (uint64_t)time) & swap;
		size_t streams = (loser->stream ^ stream) & swap;

		loser->time ^= (int64_t)times;
		loser->stream ^= streams;
		time ^= (int64_t)times;
		stream ^= streams;
	}
	merge->nodes[0] = (struct merge_node){ time, stream };
}

#endif
