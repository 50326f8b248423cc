/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Printing an explanation, as text or as JSON. */
#ifndef CLI_EXPLAIN_PRINT_H
#define CLI_EXPLAIN_PRINT_H

#include "why/explain.h"
#include "why/stacks.h"
#include "view.h"

/* The command that keeps just that episode, or for text that lists it. */
struct long_text cut_command_for(const struct recording_view *view, const struct episode *episode);

/*
 * Print the worst wakeup of an open view, or with @json add it to that object. @late_ns is what a
 * trigger has measured, or 0.
 */
int explain_worst(struct recording_view *view, int64_t late_ns, json_t *json);

/* With the first @count episodes. */
json_t *json_explanation(const struct recording_view *view, const struct explanation *explanation,
			 size_t count);

#endif
