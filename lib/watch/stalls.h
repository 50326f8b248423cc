/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A vCPU's stall is a trigger of its own, with --stall.
 *
 * A guest cannot know how long an interrupt waited for its vCPU, so the host's stalls are triggers
 * for --wakeup too. The guest's own trigger already covers a task that only its timer wakes. So a
 * stall counts only if the guest then reports another wakeup of a watched task.
 */
#ifndef WATCH_STALLS_H
#define WATCH_STALLS_H

#include "watch/watcher.h"

/* Fails if a --stall names no VM, or the host's kernel cannot time stalls. */
int stalls_check(const struct watcher *watcher);

/* Hand the stalls that the host's alarm has read to their guests. One may set the host's trigger.
 */
void stalls_assign(struct watcher *watcher);

/* When the guest is to be asked about its stalls, with a heartbeat; or TIME_LIMIT. */
int64_t stalls_question_ns(const struct watcher *watcher, const struct remote *remote);

/* If the answer has come, this may set the guest's trigger. */
void stalls_judge(const struct watcher *watcher, struct remote *remote);

#endif
