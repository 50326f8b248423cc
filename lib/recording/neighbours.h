/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finding the rest of a recording in the directory of one of its files. */
#ifndef RECORDING_NEIGHBOURS_H
#define RECORDING_NEIGHBOURS_H

#include "recording/machine.h"

struct neighbour {
	char *path;
	uint64_t trace_id;
	bool has_guests_name; /* it is called as trace-cmd would call a guest's file */
	uint64_t event_count; /* these two are read only if another file has the same trace id */
	struct span time_raw;
};

typedef VEC(struct neighbour) neighbours_t;

/*
 * Find one file for each guest of @known or, with @want_host, one for its host. Of several files of
 * one trace, such as a cut and its original, this takes the one that holds all the others' events,
 * and fails if there is none. Free @found even after a failure.
 */
int neighbours_find(neighbours_t *found, const struct machine *known, bool want_host);
void neighbours_free(neighbours_t *found);

#endif
