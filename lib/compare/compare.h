/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What changed between two runs, beyond what varies within them. */
#ifndef COMPARE_COMPARE_H
#define COMPARE_COMPARE_H

#include "compare/figures.h"

enum side {
	SIDE_BASE,
	SIDE_NEW,
	SIDES,
};

struct change {
	char guest[256], what[160];
	enum figure_kind kind;
	bool is_cause, is_unproven, was_asked;
	struct side_value {
		double value, low, high; /* the last two of its parts */
	} sides[SIDES];
	double importance; /* in ms/s */
};

struct comparison {
	VEC(struct change) changes; /* the most important first */
	notes_t not_comparable, notes;
	size_t compared_count, guest_count;
	bool is_partial; /* a guest, or its exits or steal time, could not be compared */
};

/* Each replay is open, with its filter. @comparison is zeroed, and must be freed. */
int compare_runs(struct comparison *comparison, struct replay *replays[SIDES],
		 const struct episode_query *query);
void comparison_free(struct comparison *comparison);

/* Add the changes of one guest. */
int compare_figures(struct comparison *comparison, const char *guest,
		    const struct figures figures[SIDES]);

/* How much larger the new value is; infinite if it is new. */
double change_percent(const struct change *change);
struct short_text change_value_text(const struct change *change, enum side side);

#endif
