/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A host and its guest as a text trace, from a few words for each event. Words are separated by
 * semicolons, and each takes a quarter of an exit's time:
 *
 * - H, H1, G, G1: go on on that CPU of the host or the guest.
 * - >NAME, ~NAME, !NAME, ^NAME: switch to that task. The last is preempted, sleeps, blocks or
 * stops.
 * - =NAME: that task runs, and the switch to it is missing.
 * - wake NAME, exit REASON, enter.
 * - irq NAME, softirq, rcu, tick, callback: a handler begins. return: the latest ends.
 * - pending: the kernel turns to its softirqs, and has not begun one yet. That also ends with
 * return.
 * - sleep, again: the task starts a new timer, or the same one. due: its time comes. expire.
 * - read: the guest reads its clock for the next expiry.
 * - schedule: the scheduler runs after a wakeup, and keeps the task.
 * - lose: the kernel says that it has lost events of CPU 0.
 * - spike: the time of SPIKE_EXITS exits passes.
 * - @EVENT: FIELDS: any other event.
 */
#ifndef UTEST_UNIT_SCENE_H
#define UTEST_UNIT_SCENE_H

#include "why/analysis.h"
#include "why/explain.h"

#define SPIKE_EXITS 1000

struct scene {
	int64_t exit_ns, now_ns, due_ns, read_ns;
	FILE *out;
	unsigned int seed;
	const char *left_out; /* a shell pattern for events of the guest; or NULL */
	struct stage {
		const struct player *running;
		const char *handlers[2];
		int depth;
		bool needs_resched;
	} stages[4], *stage;

	struct pass pass;
	struct replay replay;
	struct analysis analysis;
	struct explanation explanation;
};

void scene_begin(struct scene *scene, int64_t exit_ns, const char *left_out);
void scene_play(struct scene *scene, const char *words);

/* Read the trace, with these facts or none; and analyze and explain it. */
void scene_study(struct scene *scene, const char *facts, struct episode_query query);
void scene_close(struct scene *scene);

#endif
