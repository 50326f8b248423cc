/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Opening a replay that reads only the part of a recording around the time that it shows. */
#ifndef REPLAY_WINDOW_H
#define REPLAY_WINDOW_H

#include "replay/replay.h"

/*
 * Try margins from @margin_ns up, until one holds the state of every vCPU. @pass has only its
 * recording open. Returns whether that worked; if not, @pass is as it was, and must be read whole.
 */
bool replay_open_window(struct replay *replay, struct pass *pass, const struct filter *filter,
			bool all_formats, int64_t margin_ns);

#endif
