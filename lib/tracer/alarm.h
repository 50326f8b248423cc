/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The triggers of one machine. The kernel matches them, and logs each match in an instance that
 * is otherwise empty, so waiting costs one poll().
 */
#ifndef TRACER_ALARM_H
#define TRACER_ALARM_H

#include "tracer/ring.h"

/* Without hist triggers, the top instance's markers are read this often. */
#define HEARTBEAT_NS (4 * NS_PER_S)

struct trigger {
	char text[256]; /* what happened; empty if nothing has */
	char task[TASK_NAME_SIZE]; /* that woke up late */
	int64_t late_ns; /* by how much, also from cyclictest's marker; or 0 */
	int64_t age_ns; /* when it was noticed, at most */
	bool is_tentative; /* only the capture can tell whether an episode was over its limit */
	int32_t stalled_pid; /* of the VMM whose vCPU stalled, or 0 */
	int64_t stall_limit_ns;
};

struct alarm {
	struct instance instance;
	const struct trace_settings *settings;
	int fd; /* readable after a match; -1 if the kernel has nothing to match */
	VEC(struct vcpu_stall {
		int32_t tid;
		int64_t end_mono_ns, length_ns;
	}) stalls; /* on the host, until the caller empties it */
	uint64_t other_wakeups; /* in a guest, at the last heartbeat */
	bool times_stalls, has_marks, polls_marks, misses_marks;
	char old_marker[512]; /* the last matching line that was there before */
};

/* The matches are logged in @ring too. Close the ring first, and this even after a failure. */
int alarm_open(struct alarm *alarm, struct ring *ring, const struct trace_settings *settings,
	       notes_t *notes);
void alarm_close(struct alarm *alarm);

/* These fill in @trigger if there was one: when the file is readable, and at each heartbeat. */
void alarm_read(struct alarm *alarm, struct trigger *trigger);

/* It fails when the top instance has just stopped taking markers. */
int alarm_heartbeat(struct alarm *alarm, struct trigger *trigger);

/* Whether something other than its timer has woken a watched task since the last call. */
bool alarm_saw_other_wakeups(struct alarm *alarm);

/* It says that the task, which is set, woke up that late. */
void trigger_set_late(struct trigger *trigger, int64_t late_ns);

void trigger_put(struct writer *writer, const struct trigger *trigger);
int trigger_get(struct reader *reader, struct trigger *trigger);

#endif
