/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to record/: judging and showing a capture, in the process that may read its files. */
#ifndef CLI_RECORD_CAPTURE_H
#define CLI_RECORD_CAPTURE_H

#include "record/record.h"
#include "watch/watcher.h"

/* After a tentative trigger or a look. It is never an exit status. */
#define STATUS_NOTHING_LATE 100

struct capture {
	struct watcher *watcher;
	char directory[PATH_MAX], path[PATH_MAX + 16];
	struct short_text stalled_pid; /* the trigger's, as a filter takes it */
	struct span slow; /* the episode that was over its limit; or zero */
};

/* Such as "guest web: audio woke up late by 2 ms". */
struct long_text trigger_text(const struct watcher *watcher);

/* A summary_fn, with a capture as its context. */
int print_capture(const void *context, const struct pass *pass, const struct plan *plan);

#endif
