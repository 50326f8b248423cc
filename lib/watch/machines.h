/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to watch/: what both waiting and collecting do to the machines. */
#ifndef WATCH_MACHINES_H
#define WATCH_MACHINES_H

#include "watch/watcher.h"

/* A guest may be slow to work, however soon its silence counts as a hang. */
int64_t work_timeout_ns(const struct request *request);

/* Hang up, with failure() as the reason in a note. */
void drop_guest(struct watcher *watcher, struct remote *remote);

/* Connect, probe and start one that was away, if it is back. */
void take_in(struct watcher *watcher, struct remote *remote);

/* Fill the spools with what the buffers hold now. */
int fetch_all(struct watcher *watcher, bool with_names);

#endif
