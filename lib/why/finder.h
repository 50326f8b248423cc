/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to why/: what the files that find episodes share. */
#ifndef WHY_FINDER_H
#define WHY_FINDER_H

#include "why/episodes.h"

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
	struct spans *spans;
	struct packets *packets; /* NULL until the first */
	int64_t oldest_span, oldest_packet; /* that has yet to end; or TIME_LIMIT */
	bool is_at_end;
};

static inline bool is_sought(const struct episode_finder *finder, enum episode_kind kind)
{
	return finder->search->kinds & 1U << kind;
}

/* The replay keeps what the tracks hold from then on. */
static inline void keep_oldest(const struct episode_finder *finder)
{
	finder->replay->oldest_opening = MIN(finder->oldest_span, finder->oldest_packet);
}

static inline struct episode episode_of(enum episode_kind kind, size_t machine, int32_t pid,
					int cpu, struct wakeup start, int64_t end)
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

static inline struct wakeup exactly(int64_t time)
{
	return (struct wakeup){ time, time, time, time };
}

/* To the search, if the filter lets it through. */
int episode_hand_over(struct episode_finder *finder, struct episode *episode);

/* spans.c: spans and block requests */
int spans_open(struct episode_finder *finder);
int spans_see(struct episode_finder *finder, const struct event_kind *kind,
	      const struct lane *lane);
int spans_see_logs(struct episode_finder *finder, int64_t before);
void spans_forget(struct episode_finder *finder, size_t machine);
int spans_end(struct episode_finder *finder);
void spans_close(struct episode_finder *finder);

/* packets.c */
int packets_see(struct episode_finder *finder, const struct event_kind *kind,
		const struct lane *lane);
int packets_see_reader(struct episode_finder *finder, size_t machine, const struct thread *thread);
void packets_forget(struct episode_finder *finder);
int packets_end(struct episode_finder *finder);
void packets_close(struct episode_finder *finder);

#endif
