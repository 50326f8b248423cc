/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Why a runnable host thread was not running. */
#ifndef ANALYZE_WAITS_H
#define ANALYZE_WAITS_H

#include "analyze/delay.h"
#include "analyze/tasks.h"

struct wait {
	const struct vm *vm;
	struct span time;
	int cpu; /* or -1 */
	int prio;
	bool is_vcpu;
	bool was_woken; /* otherwise it was preempted */
	bool has_moved; /* to another CPU, at a time that the trace does not give */
};

/* The part of a wait in which one task had the CPU. */
struct turn {
	struct cpu_state run;
	struct span time;
	int64_t own; /* its length, less interrupts */
	enum steal_kind kind;
	int name; /* of the task, or of its VM if that is another */
	struct delay delay;
};

/* Zero it, set its tasks, and call waits_open(). */
struct waits {
	struct task_table *tasks;
	VEC(struct turn) turns; /* of the latest wait, the last first */
	VEC(int) interrupt_names; /* from the replay's numbers to the analysis's, plus 1 */
	struct dat_symbol refills[2]; /* the timers that refill CPU quotas */
	bool knows_refills;
	int64_t last_refill;
	uint64_t refill_count;
};

int waits_open(struct waits *waits);
void waits_close(struct waits *waits);

/* Give it each of the host's timers. */
void waits_see_timer(struct waits *waits, uint64_t function);

/* Whether a refill would have been seen. */
bool waits_know_refills(const struct waits *waits);

/* Whether they were so few that a wait seldom ends at one by chance. */
bool waits_refills_are_rare(const struct waits *waits);

/* The waits that end now. */
struct wait vcpu_wait(const struct replay_vcpu *vcpu, int64_t now);
struct wait thread_wait(const struct thread *thread, const struct vm *vm, int cpu, int64_t now);

/* Whether an interrupt in that turn held the thread up. A throttled one could not have run. */
static inline bool turn_feels_interrupts(const struct turn *turn)
{
	return turn->delay.cause != CAUSE_THROTTLED;
}

/* Fill waits->turns, and give each its cause. Their durations are left to the caller. */
int wait_explain(struct waits *waits, const struct wait *wait);

/*
 * Call @visit for the interrupts within @time, and set @rest to the time that they leave.
 * Calls with one @walk must go back in time.
 */
int visit_interrupts(struct waits *waits, struct interrupt_walk *walk, struct span time,
		     int64_t *rest, delay_fn visit, void *context);

#endif
