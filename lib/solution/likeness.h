/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Private to solution/: a quick guess at which thread ran a guest's CPU. Each of the thread's long
 * gaps is a silence of that CPU, and all at one offset. It only chooses whom to try first.
 */
#ifndef SOLUTION_LIKENESS_H
#define SOLUTION_LIKENESS_H

#include "timeline/series.h"

#define PAUSES_KEPT 8

/* The longest first. The unused ones have no length. */
struct long_pauses {
	struct span at[PAUSES_KEPT];
};

/* Between any two of a guest CPU's @events, or from an exit to an entry among a thread's @edges. */
int long_silences_find(struct long_pauses *silences, const struct series *events);
int long_gaps_find(struct long_pauses *gaps, const struct series *edges);

/* How many of the gaps fall into silences of about their length, at the best offset. */
int likeness(const struct long_pauses *gaps_host_raw, const struct long_pauses *silences_guest_raw,
	     int64_t rate);

#endif
