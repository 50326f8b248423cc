/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing a part of a trace as a file of its own. */
#ifndef DAT_COPY_H
#define DAT_COPY_H

#include <stdio.h>

#include "dat/excerpt.h"

typedef int (*dat_visit_fn)(void *context, const struct dat_event *event);

/* It may change the @bytes of an event, which are a copy. Returns whether the event is kept. */
struct dat_editor {
	bool (*edit)(void *context, const struct dat_event *event, uint8_t *bytes);
	void *context;
};

/* Call @visit for each event that a copy of @window would hold, until it fails. @editor may be
 * NULL. */
int dat_visit_window(const struct dat_file *file, const struct dat_window *window,
		     const struct dat_editor *editor, dat_visit_fn visit, void *context);

/*
 * Write the events that @window shows, with their raw times, as a version 7 file with zstd.
 * @excerpt has seen those events. Of @options, only those that bear on times are kept, and the
 * host's name is left out. @out must be seekable.
 */
int dat_copy_window(FILE *out, const struct dat_excerpt *excerpt, const dat_options_t *options,
		    const struct dat_window *window, const struct dat_editor *editor,
		    uint64_t *event_count);

#endif
