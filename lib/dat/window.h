/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Seeking by time, so that a short span of a long trace costs only what it holds. */
#ifndef DAT_WINDOW_H
#define DAT_WINDOW_H

#include <stdatomic.h>

#include "dat/cursor.h"

/* Whether the file is sure to have events before the window, and after it. */
struct window_sides {
	atomic_bool has_earlier, has_later;
};

/* Give @file that window, and add to @sides. It takes each CPU's times to rise. */
int dat_seek(struct dat_file *file, struct dat_window window, struct window_sides *sides);

/* Whether no CPU's shown time falls back by @slack or more. It reads all of @file, which has no
 * window. */
bool dat_times_rise(const struct dat_file *file, struct dat_window window, int64_t slack);

#endif
