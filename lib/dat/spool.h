/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The pieces of a trace.dat, in any order, compressed until the file is written. The bytes may be a
 * guest's, so none is looked at here.
 */
#ifndef DAT_SPOOL_H
#define DAT_SPOOL_H

#include "base/timemath.h"
#include "dat/timing.h"
#include "dat/writer.h"

/* The values are sent between machines. Those of enum dat_part come first. */
enum stream {
	STREAM_STATS = 15, /* the text of each CPUSTAT option, with its NUL */
	STREAM_FIRST_CPU, /* whole pages; each further instance starts DAT_CPUS_MAX later */
};

struct spool {
	int fd;
	struct dat_layout layout;
	VEC(struct instance_name { char text[64]; }) instances; /* other than the top one */
	uint64_t size, limit;
	uint64_t dropped_bytes, size_at_drop; /* see spool_drop_older() */
	VEC(struct spooled_block {
		uint32_t stream, size;
		uint64_t offset;
	}) blocks;
	uint32_t stream, parts_seen;
	struct writer pending, block, stats;
	dat_options_t options; /* further ones for the file, which the caller may add */
};

/* It takes over the temporary file @fd, and fails if that is -1. It holds at most @limit bytes. */
int spool_open(struct spool *spool, int fd, const struct dat_layout *layout, uint64_t limit);
void spool_close(struct spool *spool);

/* A stream may come in pieces of any size. Flush after the last. */
int spool_put(void *spool, uint32_t stream, const void *data, size_t size);
int spool_flush(struct spool *spool);

/* Drop the pages that were there at the last call, and the tasks' names, which may then come again.
 */
void spool_drop_older(struct spool *spool);

static inline bool spool_has_part(const struct spool *spool, enum dat_part part)
{
	return spool->parts_seen & 1U << part;
}

static inline bool spool_has_formats(const struct spool *spool)
{
	return spool_has_part(spool, PART_EVENT_FORMATS);
}

/* With the clock, any trace id and the guests of @timing. Write errors show when @out is closed. */
int spool_write_to(struct spool *spool, FILE *out, const struct dat_timing *timing);

/* A failure leaves no file. */
int spool_write(struct spool *spool, const char *path, bool replaces,
		const struct dat_timing *timing);

#endif
