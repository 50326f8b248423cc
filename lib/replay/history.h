/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which tasks and interrupts a host CPU ran lately. */
#ifndef REPLAY_HISTORY_H
#define REPLAY_HISTORY_H

#include "base/timemath.h"
#include "replay/names.h"

#define NO_PID (-1)

/* A wait with more switches than this in it has an unknown beginning. */
#define HISTORY_SWITCHES 512
/* The earlier interrupts of a wait count as time of the tasks that they interrupted. */
#define HISTORY_INTERRUPTS 2048
#define INTERRUPT_DEPTH 4

struct task {
	int32_t pid; /* or NO_PID */
	char comm[COMM_SIZE]; /* as traced: it may be empty, unterminated or hostile */
};

#define PRIO_UNKNOWN INT16_MIN
#define PRIO_FAIR 100 /* lower ones are real-time */

/* A CPU of the host or of a guest. */
struct cpu_state {
	struct task task;
	int16_t prio;
	int8_t idle_state; /* the latest since the switch, or -1 */
	bool serves_tracer; /* a vCPU that runs the guest's tracer, or a thread that carries its
			       data */
	int64_t since;
};

/* A time in which one handler ran, and none within it. */
struct interrupt {
	struct span time;
	int name; /* in the replay's names */
};

struct history {
	uint64_t run_count, interrupt_count;
	struct cpu_state *runs; /* rings, allocated when they are first needed */
	struct interrupt *interrupts;
	int open_names[INTERRUPT_DEPTH];
	int depth;
	int64_t open_since;
};

void history_free(struct history *history);
int history_add_run(struct history *history, const struct cpu_state *leaving);
int history_enter_interrupt(struct history *history, int name, int64_t time);
int history_exit_interrupt(struct history *history, int64_t time);

/* No handler outlasts a switch, a hole or a vCPU's own event, so its exit was not seen. */
static inline void history_drop_handlers(struct history *history)
{
	history->depth = 0;
}

/* The start of the handlers that have followed each other until @now; or @now. */
int64_t interrupted_since(const struct history *history, int64_t now);

/* The run that ended @back switches ago, counting from 1, or NULL. */
static inline const struct cpu_state *history_run(const struct history *history, uint64_t back)
{
	return back <= MIN(history->run_count, HISTORY_SWITCHES)
		       ? &history->runs[(history->run_count - back) % HISTORY_SWITCHES]
		       : NULL;
}

/* Going back from the latest. One that is still open ends @now. */
struct interrupt_walk {
	const struct history *history;
	uint64_t back;
	struct interrupt at;
};

static inline struct interrupt_walk interrupts_from(const struct history *history, int64_t now)
{
	struct interrupt open = { { history->open_since, now },
				  history->open_names[MAX(history->depth - 1, 0)] };

	return (struct interrupt_walk){ history, 0,
					history->depth ? open
						       : (struct interrupt){ span_of(now), -1 } };
}

/* Move to the latest that began before @time. Returns whether there is one. */
static inline bool interrupt_before(struct interrupt_walk *walk, int64_t time)
{
	const struct history *history = walk->history;

	while (walk->at.name < 0 || walk->at.time.min >= time) {
		if (walk->back == MIN(history->interrupt_count, HISTORY_INTERRUPTS))
			return false;
		walk->at = history->interrupts[(history->interrupt_count - ++walk->back) %
					       HISTORY_INTERRUPTS];
	}
	return true;
}

#endif
