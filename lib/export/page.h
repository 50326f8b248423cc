/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One HTML file with the answer. It has no script, and loads nothing. */
#ifndef EXPORT_PAGE_H
#define EXPORT_PAGE_H

#include "compare/compare.h"

int page_write(FILE *out, struct replay *replay, struct event_logs *logs,
	       const struct episode_query *query, const notes_t *warnings);

/* Two runs, with their distributions on one scale. */
int comparison_page_write(const char *path, const struct comparison *comparison,
			  struct replay *replays[SIDES], const struct episode_query *query);

#endif
