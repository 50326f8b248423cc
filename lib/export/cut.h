/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A small recording that holds one span of a large one. */
#ifndef EXPORT_CUT_H
#define EXPORT_CUT_H

#include "replay/replay.h"

struct cut {
	struct span kept; /* the filter's time, and what is needed to understand it */
	uint64_t event_count, bytes;
};

/* Find what to keep. */
int cut_plan(struct cut *cut, struct replay *replay);

/*
 * Write each file into @directory under its own name. No file that is there is replaced.
 * Afterwards, @replay may reach no further than what was kept.
 */
int cut_write(struct cut *cut, struct replay *replay, const char *directory);

#endif
