/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Programs write their markers to the top instance, and the kernel cannot hand a marker's text on
 * to another. So a synthetic event holds each marker's place in our buffers, with its exact time,
 * task and CPU. When the pages are read, it becomes an ordinary marker with the top instance's
 * text.
 */
#ifndef TRACER_MARKERS_H
#define TRACER_MARKERS_H

#include "tracer/ring.h"

struct markers {
	struct instance
		relay; /* it has the top instance's clock, and gives each marker's time there */
	char *top_clock;
	const struct tep_event *placeholder, *print; /* NULL unless markers are kept */
};

/* Close the ring first, and this even after a failure. A kernel that cannot do it gets a note. */
int markers_open(struct markers *markers, struct ring *ring, notes_t *notes);
void markers_close(struct markers *markers);

/* The top instance's markers of one CPU. The caller zeroes the rest. */
struct marker_texts {
	int cpu;
	char *trace;
	VEC(struct marker_text {
		int64_t top_time; /* as printed: microseconds, or the count of a clock without
				     seconds */
		const char *text;
	}) lines;
	int64_t ticks_per_printed; /* how many of the clock's own units make one of top_time */
	size_t next; /* the first line that no marker has taken */
	bool is_following; /* the marker before had the line before */
	bool is_exhausted; /* reading the top instance again brought nothing new */
};

/* It takes over @trace, which is the text of a tracefs trace file, or NULL. */
int marker_texts_parse(struct marker_texts *texts, char *trace);

/* The text of the next marker, which was relayed at @top_ticks; or NULL if it is gone. */
const char *marker_texts_take(struct marker_texts *texts, int64_t top_ticks);
void marker_texts_free(struct marker_texts *texts);

/* Turn the placeholders in the next page of the CPU into markers. */
int markers_fill_page(const struct markers *markers, struct marker_texts *texts, void *page);

#endif
