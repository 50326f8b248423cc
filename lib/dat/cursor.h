/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One CPU's events, in file order and with raw timestamps. */
#ifndef DAT_CURSOR_H
#define DAT_CURSOR_H

#include "dat/codec.h"

struct dat_event {
	int64_t raw;
	const uint8_t *data; /* valid until the cursor moves */
	uint32_t size; /* at least the 8 bytes that every event starts with */
	uint16_t type;
	bool after_loss; /* the kernel dropped events just before this one */
};

struct dat_cursor {
	struct dat_event event;
	const uint8_t *at, *end; /* what is left of the page's events */
	bool big_endian;
	unsigned int cpu;

	const struct dat_file *file;
	const struct dat_buffer *buffer;
	struct unpacker *unpacker;
	struct dat_extent extent;
	uint64_t next_offset;
	uint32_t chunks_left;
	VEC(uint8_t) chunk;
	size_t next_page; /* offset in the chunk */
	const uint8_t *page;
};

/* Bytes of event data that all cursors have read, for showing progress. */
extern _Atomic uint64_t dat_bytes_read;

/* Cursors of one thread may share an unpacker. */
int dat_cursor_open(struct dat_cursor *cursor, const struct dat_file *file,
		    const struct dat_buffer *buffer, const struct dat_cpu_data *data,
		    struct unpacker *unpacker);
void dat_cursor_close(struct dat_cursor *cursor);

/* Returns 1 with the next event in cursor->event, 0 at the end, or -1. */
int dat_cursor_next(struct dat_cursor *cursor);

/* Pass over all that starts before byte @offset, but for the last chunk, without unpacking it. */
int dat_cursor_skip_to(struct dat_cursor *cursor, uint64_t offset);

static inline int32_t dat_event_pid(const struct dat_event *event, bool big_endian)
{
	return (int32_t)load_uint(event->data + 4, 4, big_endian);
}

#endif
