/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames of the wire protocol, written from docs/formats.md and with none of lib/probe's code. */
#ifndef UTEST_UNIT_PEER_H
#define UTEST_UNIT_PEER_H

#include "base/bytes.h"

#define PEER_VERSION 2
#define PEER_NO_CALLS "it was not asked"

static inline size_t frame_begin(struct writer *out, unsigned int version, unsigned int type)
{
	put_bytes(out, "tsyn", 4);
	put_uint(out, 2, version);
	put_uint(out, 2, type);
	return block_begin(out);
}

static inline void put_reading(struct writer *out, int64_t cycles, int64_t ns)
{
	put_span(out, (struct span){ cycles, cycles + 40 });
	put_uint(out, 8, ns);
}

/* A report from a guest whose counter runs at 2 GHz. */
static inline void put_guest_report(struct writer *out, const char *clock, int64_t cycles)
{
	size_t begin = frame_begin(out, PEER_VERSION, 4);

	put_string(out, clock);
	put_uint(out, 4, 1 << 30);
	put_uint(out, 2, 31);
	put_uint(out, 2, 1);
	put_zeros(out, 8 + 8 + 8 + 4 + 1);
	put_reading(out, cycles, cycles / 2);
	put_reading(out, cycles + 2000, cycles / 2 + 1000);
	put_span(out, (struct span){ cycles, cycles + 2000 });
	for (int user_clock = 0; user_clock < 7; user_clock++)
		put_reading(out, cycles + 2100, user_clock ? cycles / 2 : cycles + 2100);
	put_uint(out, 8, 5000);
	put_uint(out, 4, 1);
	put_span(out, (struct span){ cycles + 100, cycles + 1900 });
	put_string(out, PEER_NO_CALLS);
	put_uint(out, 4, 0);
	block_end(out, begin);
}

/* All that a guest sends for one CPU. */
static inline void put_guest_exchange(struct writer *out, const char *clock, int pongs,
				      int64_t cycles)
{
	while (pongs--) {
		size_t begin = frame_begin(out, PEER_VERSION, 2);

		put_uint(out, 8, cycles += 3000);
		block_end(out, begin);
	}
	put_guest_report(out, clock, cycles + 3000);
}

static inline void put_hello(struct writer *out, uint32_t page_size, uint32_t cpus)
{
	size_t begin = frame_begin(out, PEER_VERSION, 16);

	put_uint(out, 1, 0);
	put_uint(out, 1, 8);
	put_uint(out, 4, page_size);
	put_uint(out, 4, cpus);
	put_uint(out, 1, 0);
	block_end(out, begin);
}

static inline void put_empty_frame(struct writer *out, unsigned int type)
{
	block_end(out, frame_begin(out, PEER_VERSION, type));
}

/* With NULL for @data, zeros. */
static inline void put_data(struct writer *out, uint32_t stream, const void *data, size_t size)
{
	size_t begin = frame_begin(out, PEER_VERSION, 23);

	put_uint(out, 4, stream);
	if (data)
		put_bytes(out, data, size);
	else
		put_zeros(out, size);
	block_end(out, begin);
}

static inline void put_trigger(struct writer *out, const char *text)
{
	size_t begin = frame_begin(out, PEER_VERSION, 24);

	put_string(out, text);
	put_string(out, "task");
	put_uint(out, 8, 1000);
	put_uint(out, 8, 2000);
	put_uint(out, 1, 0);
	block_end(out, begin);
}

#endif
