/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording in a viewer's format, which the ending of the output's name chooses. */
#ifndef EXPORT_EXPORT_H
#define EXPORT_EXPORT_H

#include "export/traceevent.h"

/* Whether that format has episodes, which may begin long before a window. */
bool export_needs_whole(const char *path);

/* A @path of NULL is standard output. */
int export_recording(struct replay *replay, struct event_logs *logs, const char *path,
		     struct exported *exported);

#endif
