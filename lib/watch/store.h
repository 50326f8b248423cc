/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing what a watcher has collected, and where a capture goes. */
#ifndef WATCH_STORE_H
#define WATCH_STORE_H

#include "watch/watcher.h"

/*
 * Write the host's file at @path, with the guests' files and the journals beside it, ready for
 * confined_pass(). @path must last until then. A failure leaves none of them.
 */
int store_files(struct watcher *watcher, const char *path, bool replaces);

/* Undo that. */
void store_remove(const struct watcher *watcher, const char *path);

/* Create @top if need be, and check that captures can be written there. */
int capture_directory_check(const char *top);

/* @top itself, or if @is_numbered or that holds a trace, a new directory in it with the next
 * number. */
int capture_directory_make(const char *top, bool is_numbered, char path[PATH_MAX]);

#endif
