// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "base/parallel.h"
#include "dat/window.h"

#define SEARCH_BYTES (64 << 10)

struct seeker {
	const struct dat_file *file;
	const struct dat_buffer *buffer;
	const struct dat_cpu_data *data;
	struct unpacker unpacker;
	VEC(uint8_t) bytes, chunk;
};

static uint64_t end_of(const struct dat_cpu_data *data)
{
	return data->extent.offset + data->extent.size;
}

/* Whether a chunk starts at @offset. If so, @raw is its first page's time. */
static bool is_chunk(struct seeker *seeker, uint64_t offset, int64_t *raw)
{
	struct dat_block block;

	if (dat_block_at(seeker->file, offset, DAT_CHUNK_BYTES_MAX, &block) || !block.plain_size ||
	    block.packed.offset + block.packed.size >
		    end_of(seeker->data) + DAT_EXTENT_SLACK_BYTES ||
	    block.plain_size % seeker->buffer->page_size ||
	    vec_reserve(&seeker->chunk, block.plain_size) ||
	    dat_unpack(&seeker->unpacker, seeker->file, &block, seeker->chunk.at))
		return false;
	*raw = (int64_t)load_uint(seeker->chunk.at, 8, seeker->file->big_endian);
	return true;
}

/*
 * The file has no index of chunks. But one starts with its sizes and its codec's first byte, and
 * unpacks to just that size. Returns 1 with @offset moved to one that is near, 0, or -1.
 */
static int find_chunk(struct seeker *seeker, uint64_t *offset, uint64_t limit, int64_t *raw)
{
	const struct dat_file *file = seeker->file;
	uint64_t end = MIN(limit + DAT_BLOCK_HEADER_BYTES, end_of(seeker->data));
	size_t size = MIN(SEARCH_BYTES, end - *offset);
	uint8_t first_byte = file->codec == CODEC_ZSTD ? 0x28 : 0x78;

	if (vec_reserve(&seeker->bytes, size + 1) ||
	    read_at(file->fd, seeker->bytes.at, size, *offset))
		return -1;
	for (size_t at = 0; at + DAT_BLOCK_HEADER_BYTES < size; at++) {
		const uint8_t *header = seeker->bytes.at + at;

		if (header[DAT_BLOCK_HEADER_BYTES] == first_byte &&
		    load_uint(header + 4, 4, file->big_endian) % seeker->buffer->page_size == 0 &&
		    is_chunk(seeker, *offset + at, raw)) {
			*offset += at;
			return 1;
		}
	}
	return 0;
}

/* Returns as find_chunk() does. */
static int find_page(struct seeker *seeker, uint64_t *offset, uint64_t limit, int64_t *raw)
{
	uint32_t page_size = seeker->buffer->page_size;
	uint8_t stamp[8];

	*offset += (page_size - (*offset - seeker->data->extent.offset) % page_size) % page_size;
	if (*offset >= limit)
		return 0;
	if (read_at(seeker->file->fd, stamp, sizeof(stamp), *offset))
		return -1;
	*raw = (int64_t)load_uint(stamp, 8, seeker->file->big_endian);
	return 1;
}

static int seek_cpu(struct seeker *seeker, struct dat_cpu_data *data, struct window_sides *sides)
{
	const struct dat_window *window = &seeker->file->window;
	bool compressed = seeker->buffer->compressed;
	uint64_t high = end_of(data);

	seeker->data = data;
	data->window_offset = data->extent.offset + (compressed ? DAT_EXTENT_SLACK_BYTES : 0);
	while (high > data->window_offset + 1) {
		uint64_t middle = data->window_offset + (high - data->window_offset) / 2,
			 found = middle;
		int64_t raw = 0, time;
		int ret = (compressed ? find_chunk : find_page)(seeker, &found, high, &raw);

		if (ret < 0)
			return -1;
		time = ret ? dat_window_time(window, data->cpu, raw) : 0;
		if (ret && time > window->shown.max)
			sides->has_later = true;
		if (ret && time < window->shown.min) {
			data->window_offset = found;
			sides->has_earlier = true;
		} else {
			high = middle;
		}
	}
	return 0;
}

struct seek {
	const struct dat_file *file;
	const struct dat_buffer *buffer;
	struct window_sides *sides;
};

static int seek_job(void *context, size_t index)
{
	const struct seek *seek = context;
	struct seeker seeker = { .file = seek->file, .buffer = seek->buffer };
	int ret = seek_cpu(&seeker, &seek->buffer->cpus.at[index], seek->sides);

	unpacker_free(&seeker.unpacker);
	vec_free(&seeker.bytes);
	vec_free(&seeker.chunk);
	return ret;
}

int dat_seek(struct dat_file *file, struct dat_window window, struct window_sides *sides)
{
	file->window = window;
	vec_for_each(buffer, &file->buffers) {
		if (parallel_for(buffer->cpus.count, seek_job,
				 &(struct seek){ file, buffer, sides }))
			return -1;
	}
	return 0;
}

struct rise {
	const struct dat_file *file;
	const struct dat_buffer *buffer;
	struct dat_window window;
	int64_t slack;
};

/* Raw times never fall within a page, so the ends of each burst are enough. */
static int rise_job(void *context, size_t index)
{
	const struct rise *rise = context;
	struct dat_event events[DAT_BURST_EVENTS];
	struct unpacker unpacker = { 0 };
	int64_t latest = -TIME_LIMIT;
	struct dat_cursor cursor;
	int ret = dat_cursor_open(&cursor, rise->file, rise->buffer, &rise->buffer->cpus.at[index],
				  &unpacker);

	while (!ret && (ret = dat_cursor_next(&cursor)) > 0) {
		size_t count = dat_cursor_burst(&cursor, events);
		int64_t first = dat_window_time(&rise->window, cursor.cpu, events[0].raw);
		int64_t last = dat_window_time(&rise->window, cursor.cpu, events[count - 1].raw);

		latest = MAX(latest, first);
		ret = MIN(first, last) <= latest - rise->slack ? fail("its times fall") : 0;
		latest = MAX(latest, last);
	}
	dat_cursor_close(&cursor);
	unpacker_free(&unpacker);
	return ret;
}

bool dat_times_rise(const struct dat_file *file, struct dat_window window, int64_t slack)
{
	vec_for_each(buffer, &file->buffers) {
		if (parallel_for(buffer->cpus.count, rise_job,
				 &(struct rise){ file, buffer, window, slack }))
			return false;
	}
	return true;
}
