/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to tracer/: hist triggers that turn a marker or a late wakeup into a synthetic event. */
#ifndef TRACER_MATCH_H
#define TRACER_MATCH_H

#include "tracer/alarm.h"

bool kernel_has_histograms(void);

/* Its name is this process's prefix and @suffix. */
struct short_text synthetic_name(const char *suffix);
int synthetic_define(const char *suffix, const char *fields);

/* @event is SYSTEM/NAME. */
PRINTF_LIKE(3, 4)
int add_histogram(struct tracefs_instance *instance, const char *event, const char *format, ...);

/* Its synthetic event's name ends in "mark". */
int match_marks(struct alarm *alarm, struct ring *ring);

/*
 * Of its events, "late" and the choice's @index is a wakeup over the limit. "woken" and the index
 * is one over half the limit that was not the task's own timer's, so the host may have added to it.
 */
int match_wakeup(struct alarm *alarm, struct ring *ring, size_t index);

/* How often the tasks of all such triggers have been woken by something other than their timers. */
uint64_t count_other_wakeups(const struct alarm *alarm);

/* Its event, "stall", says that a vCPU's thread wanted to enter its guest for @limit_ns. */
int match_stalls(struct alarm *alarm, struct ring *ring, int64_t limit_ns);

#endif
