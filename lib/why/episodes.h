/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An episode is one late thing, such as a wakeup. This finds them all, in one reading. */
#ifndef WHY_EPISODES_H
#define WHY_EPISODES_H

#include "import/log.h"
#include "replay/replay.h"

enum episode_kind {
	EPISODE_WAKEUP, /* of a guest's task */
	EPISODE_BLOCK,
	EPISODE_SPAN,
	EPISODE_PACKET,
	EPISODE_INTERRUPTION, /* of a guest's real-time task that had got the CPU */
	EPISODE_STALL, /* of a vCPU that wanted to run */
	EPISODE_HELPER_WAIT, /* of another thread of a VM */
	EPISODE_HOST_WAIT, /* of any other thread of the host */
	EPISODE_KINDS,
};

struct episode_words {
	const char *name; /* a value in JSON output */
	const char *plural, *verb;
};

extern const struct episode_words episode_words[EPISODE_KINDS];

struct episode {
	enum episode_kind kind;
	struct span time; /* from its likely start */
	int64_t earliest, proven; /* it started between these */
	int64_t origin; /* of the first event that tells of it */
	size_t machine;
	struct task task;
	int name; /* of that task */
	int cpu; /* on which it ends */
	const struct vm *vm; /* or NULL */
	bool is_realtime, is_outbound;
	uint64_t drops; /* of packets that came while this was the oldest in its ring */
	const char *doubt; /* about its start; or NULL */
	bool is_unfinished; /* the trace has no end of it, or no start */

	const struct replay_vcpu *vcpu; /* of a stall, or below its CPU */

	/* These hold only while it is being handed over. */
	const struct thread *thread;
	int64_t walked_from; /* a stall comes with the whole of its vCPU's time out of the guest */
	struct slice link; /* what completed a request or brought a packet; or a stall's labels */
	int64_t linked_until; /* its path leads through that link until then, and then through its
				 task */
	int32_t host_pid; /* that took an outbound packet, through which its path leads */
};

/* What the user asks about: the first four kinds. */
struct episode_query {
	enum episode_kind kind;
	const char *start_text, *end_text; /* of a span's markers */
	size_t kept; /* how many of the worst */
	const char *key; /* the name of what pairs a span's two ends; or NULL */
};

struct episode_search {
	struct replay *replay;
	struct event_logs *logs; /* or NULL */
	const struct episode_query *query;
	unsigned int kinds; /* a bit for each */
	int (*found)(void *context, const struct episode *episode); /* that passes the filter */
	struct replay_hooks hooks; /* of the caller's own */
	void *context;

	/* Counts of markers and requests, when it has run. */
	uint64_t unpaired, overlapping, keyless, lost_texts, drops;

	/* The longest runs of a real-time task: where a stall would show, and where none could. */
	int64_t longest_seen_run;
	struct episode unseen_run;
};

int episodes_find(struct episode_search *search);

static inline int64_t episode_least(const struct episode *episode)
{
	return episode->time.max - episode->proven;
}

static inline int64_t episode_most(const struct episode *episode)
{
	return episode->time.max - episode->earliest;
}

/* Whether its likely start rests on a guess. */
static inline bool episode_is_estimate(const struct episode *episode)
{
	return episode->proven > episode->time.min;
}

#endif
