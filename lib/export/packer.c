// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <zlib.h>

#include "export/packer.h"
#include "export/packets.h"

#define ZLIB_LEVEL 1

static void *pack(void *context)
{
	struct packer *packer = context;
	uLongf size = compressBound(packer->packets.bytes.count);
	uint8_t *packed = malloc(size);
	struct writer outer = { 0 };
	size_t begin = proto_begin(&outer, TRACE_PACKET);

	if (packed && compress2(packed, &size, packer->packets.bytes.at,
				packer->packets.bytes.count, ZLIB_LEVEL) == Z_OK)
		proto_bytes(&outer, PACKET_COMPRESSED, packed, size);
	else
		outer.failed = true;
	proto_end(&outer, begin);
	if (outer.failed || fwrite(outer.bytes.at, outer.bytes.count, 1, packer->out) != 1)
		packer->error = outer.failed ? ENOMEM : errno;
	vec_free(&outer.bytes);
	free(packed);
	return NULL;
}

static int wait_for(struct packer *packer)
{
	if (packer->is_busy)
		pthread_join(packer->thread, NULL);
	packer->is_busy = false;
	return packer->error ? fail("cannot write: %s", strerror(packer->error)) : 0;
}

int packer_take(struct packer *packer, struct writer *packets)
{
	int error;

	if (wait_for(packer))
		return -1;
	SWAP(packer->packets, *packets);
	packets->bytes.count = 0;
	error = pthread_create(&packer->thread, NULL, pack, packer);
	packer->is_busy = !error;
	return error ? fail("cannot start a thread: %s", strerror(error)) : 0;
}

int packer_close(struct packer *packer)
{
	int ret = wait_for(packer);

	vec_free(&packer->packets.bytes);
	return ret;
}
