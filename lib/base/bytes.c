// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/bytes.h"
#include "base/text.h"

void store_uint(uint8_t *at, unsigned int size, bool big_endian, uint64_t value)
{
	for (unsigned int i = 0; i < size; i++)
		at[big_endian ? size - 1 - i : i] = value >> (8 * i);
}

const uint8_t *get_bytes(struct reader *reader, size_t size)
{
	const uint8_t *at = reader->at;

	if (reader->failed || size > reader->left) {
		reader->failed = true;
		return NULL;
	}
	if (size)
		reader->at += size;
	reader->left -= size;
	return at;
}

uint64_t get_uint(struct reader *reader, unsigned int size)
{
	const uint8_t *at = get_bytes(reader, size);

	return at ? load_uint(at, size, reader->big_endian) : 0;
}

const char *get_string(struct reader *reader)
{
	size_t length = reader->left ? strnlen((const char *)reader->at, reader->left) : 0;
	const uint8_t *at = get_bytes(reader, length + 1);

	return at ? (const char *)at : "";
}

int64_t get_time(struct reader *reader)
{
	int64_t time = (int64_t)get_uint(reader, 8);

	reader->failed |= !time_is_valid(time);
	return reader->failed ? 0 : time;
}

int64_t get_rate(struct reader *reader)
{
	int64_t rate = (int64_t)get_uint(reader, 8);

	reader->failed |= !rate_is_valid(rate);
	return reader->failed ? RATE_ONE : rate;
}

struct span get_span(struct reader *reader)
{
	struct span span;

	span.min = get_time(reader);
	span.max = get_time(reader);
	return span;
}

size_t get_count(struct reader *reader, size_t item_size, size_t limit)
{
	size_t count = get_uint(reader, 4);

	reader->failed |= count > limit || count > reader->left / item_size;
	return reader->failed ? 0 : count;
}

struct reader get_block(struct reader *reader)
{
	size_t size = get_uint(reader, 4);
	const uint8_t *at = get_bytes(reader, size);

	return (struct reader){ at, at ? size : 0, reader->big_endian, reader->failed };
}

void get_text(struct reader *reader, char *text, size_t size)
{
	text_clean(text, size, get_string(reader), SIZE_MAX);
}

static uint8_t *extend(struct writer *writer, size_t size)
{
	writer->failed = writer->failed || vec_reserve(&writer->bytes, writer->bytes.count + size);
	if (writer->failed || !size)
		return NULL;
	writer->bytes.count += size;
	return writer->bytes.at + writer->bytes.count - size;
}

void put_bytes(struct writer *writer, const void *data, size_t size)
{
	uint8_t *at = extend(writer, size);

	if (at)
		memcpy(at, data, size);
}

void put_zeros(struct writer *writer, size_t size)
{
	uint8_t *at = extend(writer, size);

	if (at)
		memset(at, 0, size);
}

void put_uint(struct writer *writer, unsigned int size, uint64_t value)
{
	uint8_t *at = extend(writer, size);

	if (at)
		store_uint(at, size, writer->big_endian, value);
}

void put_string(struct writer *writer, const char *string)
{
	put_bytes(writer, string, strlen(string) + 1);
}

void put_span(struct writer *writer, struct span span)
{
	put_uint(writer, 8, span.min);
	put_uint(writer, 8, span.max);
}

size_t block_begin(struct writer *writer)
{
	put_uint(writer, 4, 0);
	return writer->bytes.count;
}

void block_end(struct writer *writer, size_t begin)
{
	if (!writer->failed)
		store_uint(writer->bytes.at + begin - 4, 4, writer->big_endian,
			   writer->bytes.count - begin);
}
