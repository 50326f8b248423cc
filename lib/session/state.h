/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The settings of tracefs from before a run of trace-cmd. trace-cmd clears them when it starts,
 * and when it fails it leaves its own in place.
 */
#ifndef SESSION_STATE_H
#define SESSION_STATE_H

#include <stdbool.h>

#include "base/vec.h"

struct saved_file {
	char *path; /* from the top of tracefs */
	char *text; /* one setting to a line, as the kernel takes them back */
};

struct tracefs_state {
	VEC(struct saved_file) files;
};

/*
 * Save the top instance, and those in @instances, which ends with NULL and may name some that do
 * not exist yet. After a run that was killed, this takes over what that one had saved.
 */
int tracefs_state_save(struct tracefs_state *state, char *const *instances);

/* Either of these frees it. No recorder may be running any more. */
void tracefs_state_restore(struct tracefs_state *state);
void tracefs_state_forget(struct tracefs_state *state);

#endif
