/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording in a viewer's format, which the ending of the output's name chooses. */
#ifndef EXPORT_EXPORT_H
#define EXPORT_EXPORT_H

#include "export/traceevent.h"
#include "why/episodes.h"

struct export_request {
	struct replay *replay;
	struct event_logs *logs;
	struct episode_query query; /* that a page is about */
	const notes_t *warnings; /* of the recording */
};

/* Whether that format has episodes, which may begin long before a window. */
bool export_needs_whole(const char *path);

/* A @path of NULL is standard output. */
int export_recording(const struct export_request *request, const char *path,
		     struct exported *exported);

#endif
