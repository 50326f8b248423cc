/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* As much of the protobuf encoding as a Perfetto trace needs. It is inline, since an event takes a
 * dozen calls. */
#ifndef EXPORT_PROTOBUF_H
#define EXPORT_PROTOBUF_H

#include "base/bytes.h"

#define PROTO_VARINT_BYTES_MAX ((size_t)10)

enum proto_encoding {
	PROTO_VARINT,
	PROTO_FIXED64,
	PROTO_SIZED,
};

/* These two add to a writer that has the room. */
static inline void proto_add_varint(struct writer *out, uint64_t value)
{
	uint8_t *start = out->bytes.at, *at = start + out->bytes.count;

	for (; value >> 7; value >>= 7)
		*at++ = value | 0x80;
	*at++ = value;
	out->bytes.count = at - start;
}

static inline void proto_add_bytes(struct writer *out, const void *data, size_t size)
{
	memcpy(out->bytes.at + out->bytes.count, data, size);
	out->bytes.count += size;
}

/* Make room for a field with @size bytes beside its numbers, and start it. Returns whether there is
 * room. */
static inline bool proto_tag(struct writer *out, unsigned int field, enum proto_encoding encoding,
			     size_t size)
{
	if (vec_reserve(&out->bytes, out->bytes.count + 2 * PROTO_VARINT_BYTES_MAX + size)) {
		out->failed = true;
		return false;
	}
	proto_add_varint(out, field << 3 | encoding);
	return true;
}

static inline void proto_number(struct writer *out, unsigned int field, uint64_t value)
{
	if (proto_tag(out, field, PROTO_VARINT, 0))
		proto_add_varint(out, value);
}

static inline void proto_fixed64(struct writer *out, unsigned int field, uint64_t value)
{
	uint8_t bytes[8];

	store_uint(bytes, sizeof(bytes), false, value);
	if (proto_tag(out, field, PROTO_FIXED64, sizeof(bytes)))
		proto_add_bytes(out, bytes, sizeof(bytes));
}

static inline void proto_bytes(struct writer *out, unsigned int field, const void *data,
			       size_t size)
{
	if (!proto_tag(out, field, PROTO_SIZED, size))
		return;
	proto_add_varint(out, size);
	proto_add_bytes(out, data, size);
}

static inline void proto_string(struct writer *out, unsigned int field, const char *text)
{
	proto_bytes(out, field, text, strlen(text));
}

/* What is put between these two is a message in @field. One byte is left for its size, which is
 * enough for most. */
static inline size_t proto_begin(struct writer *out, unsigned int field)
{
	if (proto_tag(out, field, PROTO_SIZED, 0))
		out->bytes.count++;
	return out->bytes.count;
}

static inline void proto_end(struct writer *out, size_t begin)
{
	size_t size = out->bytes.count - begin, more = (63 - __builtin_clzll(size | 1)) / 7;

	if (more)
		put_zeros(out, more);
	if (out->failed)
		return;
	if (more)
		memmove(out->bytes.at + begin + more, out->bytes.at + begin, size);
	out->bytes.count = begin - 1;
	proto_add_varint(out, size);
	out->bytes.count += size;
}

#endif
