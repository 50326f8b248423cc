// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"
#include "dat/layout.h"

int walk_skip(struct header_walk *walk, uint64_t size)
{
	if (walk->failed)
		return -1;
	if (walk->offset > walk->file->size || size > walk->file->size - walk->offset) {
		walk->failed = true;
		return fail("truncated: what starts at byte %" PRIu64 " runs past the end",
			    walk->offset);
	}
	walk->offset += size;
	return 0;
}

int walk_bytes(struct header_walk *walk, void *data, size_t size)
{
	walk->failed =
		walk_skip(walk, size) || read_at(walk->file->fd, data, size, walk->offset - size);
	return walk->failed ? -1 : 0;
}

uint64_t walk_uint(struct header_walk *walk, unsigned int size)
{
	uint8_t bytes[8];

	return walk_bytes(walk, bytes, size) ? 0 : load_uint(bytes, size, walk->file->big_endian);
}

int walk_string(struct header_walk *walk, char *string, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (walk_bytes(walk, &string[i], 1))
			return -1;
		if (!string[i])
			return 0;
	}
	walk->failed = true;
	return fail("damaged: the name before byte %" PRIu64 " has no end", walk->offset);
}

int dat_check_page_size(uint64_t page_size)
{
	if (page_size < 64 || page_size > DAT_PAGE_BYTES_MAX)
		return fail("damaged: a page size of %" PRIu64 " bytes; the range is 64 to %d",
			    page_size, DAT_PAGE_BYTES_MAX);
	return 0;
}

int dat_add_cpu_data(struct dat_file *file, struct dat_buffer *buffer, uint64_t cpu,
		     struct dat_extent extent)
{
	if (cpu >= DAT_CPUS_MAX)
		return fail("damaged: it has a CPU %" PRIu64 ", and the limit is %d CPUs", cpu,
			    DAT_CPUS_MAX);
	if (!extent.size)
		return 0;
	if (extent.offset > file->size || extent.size > file->size - extent.offset)
		return fail("truncated: the data of CPU %" PRIu64 " runs past the end", cpu);
	if (buffer->cpus.count && vec_last(&buffer->cpus)->cpu >= cpu)
		return fail("damaged: CPU %" PRIu64 " is listed twice or out of order", cpu);
	file->cpu_count = MAX(file->cpu_count, cpu + 1);
	return vec_push(&buffer->cpus, (struct dat_cpu_data){ cpu, extent, 0 });
}

void dat_clock_in_use(const char *text, size_t length, char clock[CLOCK_NAME_MAX])
{
	const char *open = memchr(text, '[', length);
	const char *close = open ? memchr(open, ']', text + length - open) : NULL;

	if (close)
		text_clean(clock, CLOCK_NAME_MAX, open + 1, close - open - 1);
}

uint8_t *dat_load_extent(const struct dat_file *file, struct dat_extent extent, size_t limit)
{
	struct header_walk walk = { file, extent.offset, false };
	uint8_t *data;

	if (extent.size > limit) {
		failure_set("damaged: the section at byte %" PRIu64 " claims %" PRIu64
			    " bytes, and the limit is %zu",
			    extent.offset, extent.size, limit);
		return NULL;
	}
	data = alloc_zeroed(extent.size + 1, 1);
	if (data && walk_bytes(&walk, data, extent.size)) {
		free(data);
		return NULL;
	}
	return data;
}

int dat_options_add(dat_options_t *options, uint16_t id, const void *data, size_t size)
{
	uint8_t *copy;

	if (options->count >= DAT_OPTIONS_MAX)
		return fail("damaged: more than %d options", DAT_OPTIONS_MAX);
	/* The extra NUL ends options that are text. */
	copy = alloc_zeroed(size + 1, 1);
	if (!copy || vec_push(options, (struct dat_option){ id, size, copy })) {
		free(copy);
		return -1;
	}
	if (size)
		memcpy(copy, data, size);
	return 0;
}

bool dat_options_equal(const dat_options_t *a, const dat_options_t *b)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++) {
		if (a->at[i].id != b->at[i].id || a->at[i].size != b->at[i].size ||
		    memcmp(a->at[i].data, b->at[i].data, a->at[i].size) != 0)
			return false;
	}
	return a->count == b->count;
}

void dat_options_free(dat_options_t *options)
{
	vec_for_each(option, options)
		free(option->data);
	vec_free(options);
}

const struct dat_option *dat_find_option(const dat_options_t *options, uint16_t id)
{
	for (size_t i = options->count; i--;) {
		if (options->at[i].id == id)
			return &options->at[i];
	}
	return NULL;
}
