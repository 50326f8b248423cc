/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A track is what one thread, CPU or vCPU did lately, as a run of slices. Each slice lasts until
 * the next one starts.
 */
#ifndef REPLAY_TRACK_H
#define REPLAY_TRACK_H

#include "base/timemath.h"

#define NO_PID (-1)
#define NO_NAME (-1)

/* The names are values in JSON output. */
enum step_state {
	STEP_RUNNING, /* for a vCPU: in the guest */
	STEP_RUNNABLE,
	STEP_THROTTLED, /* only a cause can say so */
	STEP_INTERRUPTED,
	STEP_BLOCKED,
	STEP_SLEEPING,
	STEP_HALTED,
	STEP_HANDLING,
	STEP_IN_VMM,
	STEP_UNKNOWN,
	STEP_STATES,
};

/* What ended a sleep. */
enum link_kind {
	LINK_NONE,
	LINK_THREAD,
	LINK_TIMER,
	LINK_INJECTION, /* an interrupt that a thread or an interrupt of the host raised */
	LINK_INTERRUPT, /* of which no more is known */
};

enum slice_flag {
	/* Of a thread. */
	SLICE_WOKEN = 1 << 0, /* it is runnable after a sleep, and not after a preemption */
	SLICE_GUESSED = 1 << 1, /* its link, its CPU or a vCPU's label is likely, but not proven */
	SLICE_UNTIL_REFILL = 1 << 6, /* its wait ended at a refill of throttled tasks' CPU time */

	/* Of a CPU, and of a link that comes from one. */
	SLICE_SOFTIRQ = 1 << 2,
	SLICE_OVER_REALTIME = 1 << 3, /* a real-time task was left runnable for it */
	SLICE_UNSEEN_START = 1 << 4, /* no real-time task has run since events were missing */
	SLICE_TRACER = 1 << 5, /* its task does the tracer's work, whatever its name */
	SLICE_FAIR_SERVER = 1 << 7, /* the fair server's timer put it before real-time tasks */
	SLICE_NO_RESCHED = 1 << 13, /* an interrupt returned to it, and no reschedule was due */
	SLICE_BLOCK_DONE = 1 << 8, /* the interrupt completed a block request */

	/* Labels: what a guest's CPU is doing, by its own events or by its vCPU's exits. */
	SLICE_ON_LOCK = 1 << 9,
	SLICE_ON_IPI = 1 << 10,
	SLICE_IN_FIRMWARE = 1 << 11,
	SLICE_FROM_HALT =
		1 << 12, /* it is in its VMM, or back in that halt if nothing would tell */
};

/* Why a thread is as it is, or why a vCPU left the guest, where an event says so. */
enum reason {
	REASON_NONE,
	REASON_RECLAIM,
	REASON_CGROUP_LIMIT,
	REASON_COMPACTION,
	REASON_SWAP_IN,
	REASON_MAJOR_FAULT,
	REASON_DIRTY_LOG,
	REASON_UNMAPPED, /* by the slice's pid */
	REASON_COPY_ON_WRITE,
	REASON_KICKED, /* out to its VMM, by a signal */
	REASON_STOPPED, /* by the slice's pid */
	REASON_FROZEN,
	REASON_QUEUED, /* its block request has yet to be issued */
	REASON_STUCK, /* the slice's detail is the guest's address */
};

struct slice {
	int64_t start;
	union {
		int64_t due; /* of a sleep: when its timer was due, or its interrupt was raised */
		uint64_t detail; /* of an exit */
	};
	int32_t pid; /* a CPU's task; or the waker, or the host's thread that injected */
	int16_t prio;
	int16_t cpu; /* of a thread; or of its waker */
	int16_t name; /* of an interrupt or an exit's reason; or a CPU's idle state */
	uint16_t flags;
	uint8_t state, reason;
	union {
		uint8_t link;
		uint8_t detail_kind;
	};
};

/* A ring. A zeroed one is empty. */
struct track {
	struct slice *slices;
	uint64_t count; /* of all that were ever added */
	uint32_t size;
};

/* What all tracks of a replay share. */
struct track_memory {
	int64_t needed_since; /* no episode that is still to end starts before this */
	size_t bytes;
};

/* Returns -1 if it is out of memory. Past a budget, the oldest slices go even if they are needed.
 */
int track_make_room(struct track *track, struct track_memory *memory);
void track_free(struct track *track, struct track_memory *memory);

static inline struct slice *track_at(const struct track *track, uint64_t number)
{
	return &track->slices[number & (track->size - 1)];
}

static inline struct slice *track_next(struct track *track, struct track_memory *memory)
{
	bool would_lose =
		!track->size || (track->count >= track->size &&
				 track_at(track, track->count + 1)->start > memory->needed_since);

	return would_lose && track_make_room(track, memory) ? NULL
							    : track_at(track, track->count++);
}

/* A macro, so that the slice is built in its place. Returns 0 or -1. */
#define track_add(track, memory, ...)                            \
	__extension__({                                          \
		struct slice *next_ = track_next(track, memory); \
		if (next_)                                       \
			*next_ = (__VA_ARGS__);                  \
		next_ ? 0 : -1;                                  \
	})

/* The slice that is @back before the latest, or NULL. */
static inline struct slice *track_latest(const struct track *track, uint64_t back)
{
	return back < MIN(track->count, track->size) ? track_at(track, track->count - 1 - back)
						     : NULL;
}

/* Going back through a span. What the track does not reach is one slice of unknown state. */
struct track_cursor {
	const struct track *track;
	uint64_t back;
	struct span rest;
};

struct track_cursor track_cursor_of(const struct track *track, struct span time);

/* Returns the latest slice that is left, with its part of the span in @time; or NULL. */
static inline const struct slice *track_previous(struct track_cursor *cursor, struct span *time)
{
	static const struct slice unknown = { -TIME_LIMIT, .pid = NO_PID, .cpu = -1,
					      .name = NO_NAME, .state = STEP_UNKNOWN };

	while (cursor->rest.max > cursor->rest.min) {
		const struct slice *slice = track_latest(cursor->track, cursor->back++) ?: &unknown;

		*time = (struct span){ MAX(slice->start, cursor->rest.min), cursor->rest.max };
		cursor->rest.max = MIN(time->min, time->max);
		if (time->max > time->min)
			return slice;
	}
	return NULL;
}

const char *step_state_name(enum step_state state);

#endif
