// SPDX-License-Identifier: LGPL-2.1-or-later
/* The little of CTF that we read ourselves: the headers of a metadata file's packets. */
#include "base/io.h"
#include "import/log.h"

#define PACKET_MAGIC 0x75d11d57
/* After the magic come a UUID and a checksum. */
#define CONTENT_BITS_OFFSET 24
#define PACKET_BITS_OFFSET 28
#define HEADER_BYTES 37

int check_ctf_metadata(int fd, uint64_t size)
{
	for (uint64_t offset = 0, bytes; offset + HEADER_BYTES <= size; offset += bytes) {
		uint8_t header[HEADER_BYTES];
		bool big_endian;

		if (read_at(fd, header, sizeof(header), offset))
			return fail("cannot be read: %s", failure());
		big_endian = load_uint(header, 4, true) == PACKET_MAGIC;
		/* Metadata may also be plain text. */
		if (!offset && load_uint(header, 4, big_endian) != PACKET_MAGIC)
			break;
		bytes = load_uint(header + PACKET_BITS_OFFSET, 4, big_endian) / 8;
		if (bytes < sizeof(header) || bytes > size - offset ||
		    load_uint(header + CONTENT_BITS_OFFSET, 4, big_endian) / 8 > bytes)
			return fail(
				"is truncated or damaged; copy the trace again after lttng stop");
	}
	return 0;
}
