/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One CPU's events, in file order and with raw timestamps. */
#ifndef DAT_CURSOR_H
#define DAT_CURSOR_H

#include "dat/codec.h"

#define DAT_EVENT_BYTES_MIN 8 /* the fields that every event starts with */
#define RECORD_DELTA_BITS 27

enum record_type {
	RECORD_LONG = 0, /* 1 to 28 are events of that many words */
	RECORD_PADDING = 29,
	RECORD_TIME_EXTEND = 30,
	RECORD_TIME_STAMP = 31,
};

struct record_header {
	uint32_t type;
	uint32_t delta_raw;
};

struct dat_event {
	int64_t raw;
	const uint8_t *data; /* valid until the cursor moves */
	uint32_t size;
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

static inline struct record_header record_header_at(const uint8_t *at, bool big_endian)
{
	uint32_t word = load_uint(at, 4, big_endian);

	if (__builtin_expect(big_endian, 0))
		return (struct record_header){ word >> RECORD_DELTA_BITS,
					       word & ((1 << RECORD_DELTA_BITS) - 1) };
	return (struct record_header){ word & 31, word >> 5 };
}

/* Move on if the next record is a sound, short event on the same page, as nearly all are. */
static inline bool dat_cursor_next_short(struct dat_cursor *cursor)
{
	const uint8_t *at = cursor->at;
	struct record_header header;

	if (cursor->end - at < 4)
		return false;
	header = record_header_at(at, cursor->big_endian);
	if (header.type < DAT_EVENT_BYTES_MIN / 4 || header.type >= RECORD_PADDING ||
	    4 + 4 * header.type > cursor->end - at ||
	    cursor->event.raw + header.delta_raw > TIME_LIMIT)
		return false;
	cursor->at = at + 4 + 4 * header.type;
	cursor->event.raw += header.delta_raw;
	cursor->event.data = at + 4;
	cursor->event.size = 4 * header.type;
	cursor->event.type = load_uint(at + 4, 2, cursor->big_endian);
	cursor->event.after_loss = false;
	return true;
}

int dat_cursor_next_any(struct dat_cursor *cursor);

/* Returns 1 with the next event in cursor->event, 0 at the end, or -1. */
static inline int dat_cursor_next(struct dat_cursor *cursor)
{
	return dat_cursor_next_short(cursor) ? 1 : dat_cursor_next_any(cursor);
}

/* Pass over all that starts before byte @offset, but for the last chunk, without unpacking it. */
int dat_cursor_skip_to(struct dat_cursor *cursor, uint64_t offset);

static inline int32_t dat_event_pid(const struct dat_event *event, bool big_endian)
{
	return (int32_t)load_uint(event->data + 4, 4, big_endian);
}

#endif
