// SPDX-License-Identifier: LGPL-2.1-or-later
#include "dat/stream.h"

static inline int advance(struct dat_stream *stream, struct dat_cursor *cursor, int64_t before_raw,
			  int64_t *next_raw)
{
	int ret = dat_cursor_next(cursor);

	*next_raw = ret > 0 ? cursor->event.raw : MERGE_ENDED;
	if (ret > 0 && cursor->event.after_loss)
		return stream->on_loss(stream->context, cursor->cpu,
				       (struct span){ before_raw, cursor->event.raw });
	return ret < 0 ? -1 : 0;
}

int dat_stream_open(struct dat_stream *stream, const struct dat_file *file,
		    const struct dat_buffer *buffer, dat_loss_fn on_loss, void *context)
{
	int64_t *first_raw = alloc_zeroed(buffer->cpus.count, sizeof(*first_raw));
	int ret;

	*stream = (struct dat_stream){ .on_loss = on_loss, .context = context };
	stream->cursors = alloc_zeroed(buffer->cpus.count, sizeof(*stream->cursors));
	ret = first_raw && stream->cursors ? 0 : -1;
	for (size_t i = 0; !ret && i < buffer->cpus.count; i++) {
		stream->count++;
		ret = dat_cursor_open(&stream->cursors[i], file, buffer, &buffer->cpus.at[i],
				      &stream->unpacker);
		if (!ret)
			ret = advance(stream, &stream->cursors[i], -TIME_LIMIT, &first_raw[i]);
	}
	if (!ret)
		ret = merge_init(&stream->merge, first_raw, stream->count);
	free(first_raw);
	return ret;
}

void dat_stream_close(struct dat_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		dat_cursor_close(&stream->cursors[i]);
	free(stream->cursors);
	merge_free(&stream->merge);
	unpacker_free(&stream->unpacker);
}

int dat_stream_next(struct dat_stream *stream)
{
	struct merge_node winner;

	if (stream->current) {
		int64_t next_raw;

		if (advance(stream, stream->current, stream->current->event.raw, &next_raw))
			return -1;
		merge_advance(&stream->merge, next_raw);
	}
	winner = merge_winner(&stream->merge);
	stream->current = winner.time == MERGE_ENDED ? NULL : &stream->cursors[winner.stream];
	return stream->current != NULL;
}
