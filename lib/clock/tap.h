/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A private tracefs instance, for reading a trace clock and for watching a few events. */
#ifndef CLOCK_TAP_H
#define CLOCK_TAP_H

#include <tracefs.h>

#include "clock/reading.h"

#define TAP_MARKS 2

typedef void (*tap_event_fn)(void *context, struct tep_event *event, struct tep_record *record);

struct tap {
	struct tracefs_instance *instance;
	struct tep_handle *tep;
	uint32_t next_id;
	struct tap_mark {
		uint32_t id;
		struct span cycles;
		struct reading reading; /* complete once the tap has been drained */
	} marks[TAP_MARKS];
};

/* Whether tracefs is mounted and usable. It mounts nothing. */
int tap_check_tracefs(void);

/* The top instance's clock, to free(), or NULL. It mounts nothing. */
char *tap_current_clock(void);

int tap_open(struct tap *tap, const char *clock);
int tap_set_clock(struct tap *tap, const char *clock);
void tap_close(struct tap *tap);

/* Remove the instances of processes that were killed. */
void tap_remove_leftovers(void);

/* An event reaches the callback only once its format has been learnt. */
struct tep_event *tap_learn(struct tap *tap, const char *system, const char *event);
int tap_enable(struct tap *tap, const struct tep_event *event, bool on);

/* Write trace markers between counter readings, and remember the narrowest in marks[@slot]. */
void tap_mark(struct tap *tap, int slot);

/* Consume what the instance holds. Returns whether that was all of it, with nothing lost. */
bool tap_drain(struct tap *tap, tap_event_fn on_event, void *context);

#endif
