/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Checked reading and writing of binary data. Both sides remember their first failure, so a
 * caller handles a whole structure and tests once.
 */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/timemath.h"
#include "base/vec.h"

struct reader {
	const uint8_t *at;
	size_t left;
	bool big_endian;
	bool failed;
};

struct writer {
	VEC(uint8_t) bytes;
	bool big_endian;
	bool failed;
};

static inline uint64_t load_uint(const uint8_t *at, unsigned int size, bool big_endian)
{
	bool swap = big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;

	switch (size) {
	case 2:
		memcpy(&u16, at, 2);
		return swap ? __builtin_bswap16(u16) : u16;
	case 4:
		memcpy(&u32, at, 4);
		return swap ? __builtin_bswap32(u32) : u32;
	case 8:
		memcpy(&u64, at, 8);
		return swap ? __builtin_bswap64(u64) : u64;
	default:
		return *at;
	}
}

void store_uint(uint8_t *at, unsigned int size, bool big_endian, uint64_t value);

/* Our own formats are big-endian. */
static inline struct reader reader_of(const void *data, size_t size)
{
	return (struct reader){ .at = data, .left = size, .big_endian = true };
}

#define WRITER_INIT ((struct writer){ .big_endian = true })

/* After a failure these return NULL, 0 or "". */
const uint8_t *get_bytes(struct reader *reader, size_t size);
uint64_t get_uint(struct reader *reader, unsigned int size);
const char *get_string(struct reader *reader);
int64_t get_time(struct reader *reader);
int64_t get_rate(struct reader *reader);
struct span get_span(struct reader *reader);

/* A 32-bit count of items that must fit in what is left, at @item_size bytes or more each. */
size_t get_count(struct reader *reader, size_t item_size, size_t limit);

/* A 32-bit size and that many bytes, as a reader of their own. */
struct reader get_block(struct reader *reader);

/* A string from an untrusted source, cut to fit and with control characters replaced. */
void get_text(struct reader *reader, char *text, size_t size);

void put_bytes(struct writer *writer, const void *data, size_t size);
void put_zeros(struct writer *writer, size_t size);
void put_uint(struct writer *writer, unsigned int size, uint64_t value);
void put_string(struct writer *writer, const char *string);
void put_span(struct writer *writer, struct span span);

/* What is put between these two can be read with get_block(). */
size_t block_begin(struct writer *writer);
void block_end(struct writer *writer, size_t begin);

#endif
