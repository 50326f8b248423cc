/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* All CPUs of a buffer as one stream of events in time order. */
#ifndef DAT_STREAM_H
#define DAT_STREAM_H

#include "dat/cursor.h"
#include "dat/merge.h"

/* Called with the raw times between which a CPU lost events, before any event in that span. */
typedef int (*dat_loss_fn)(void *context, unsigned int cpu, struct span raw);

struct dat_stream {
	struct dat_cursor *cursors;
	size_t count;
	struct merge merge;
	struct unpacker unpacker;
	struct dat_cursor *current;
	dat_loss_fn on_loss;
	void *context;
};

/* The stream must stay where it is until it is closed, which is due even after a failure. */
int dat_stream_open(struct dat_stream *stream, const struct dat_file *file,
		    const struct dat_buffer *buffer, dat_loss_fn on_loss, void *context);
void dat_stream_close(struct dat_stream *stream);

/* Returns 1 with the next event in stream->current, 0 at the end, or -1. */
int dat_stream_next(struct dat_stream *stream);

#endif
