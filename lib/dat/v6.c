// SPDX-License-Identifier: LGPL-2.1-or-later
/* Version 6: everything in a fixed order, with sizes but no index. */
#include <inttypes.h>

#include "base/text.h"
#include "dat/layout.h"

#define MARK_SIZE 10
#define FORMATS_MAX 100000

static void skip_blob(struct header_walk *walk, unsigned int size_bytes)
{
	walk_skip(walk, walk_uint(walk, size_bytes));
}

static uint32_t walk_format_count(struct header_walk *walk, uint32_t *total)
{
	uint32_t count = walk_uint(walk, 4);

	if (count > FORMATS_MAX - *total) {
		failure_set("damaged: more than %d event formats", FORMATS_MAX);
		walk->failed = true;
		return 0;
	}
	*total += count;
	return count;
}

static void skip_formats(struct header_walk *walk, uint32_t *total)
{
	for (uint32_t left = walk_format_count(walk, total); left && !walk->failed; left--)
		skip_blob(walk, 8);
}

static void skip_part(struct header_walk *walk, enum dat_part part)
{
	uint32_t formats = 0;
	char name[256];

	switch (part) {
	case PART_HEADERS:
		for (int i = 0; i < 2; i++) {
			walk_string(walk, name, sizeof(name));
			skip_blob(walk, 8);
		}
		break;
	case PART_FTRACE_FORMATS:
		skip_formats(walk, &formats);
		break;
	case PART_EVENT_FORMATS:
		for (uint32_t left = walk_format_count(walk, &formats); left && !walk->failed;
		     left--) {
			walk_string(walk, name, sizeof(name));
			skip_formats(walk, &formats);
		}
		break;
	default:
		skip_blob(walk, part == PART_CMDLINES ? 8 : 4);
	}
}

static int read_options(struct dat_file *file, struct header_walk *walk)
{
	uint64_t start = walk->offset;
	uint16_t id;

	while ((id = walk_uint(walk, 2)) != OPTION_DONE) {
		struct dat_extent extent = { .size = walk_uint(walk, 4), .offset = 0 };
		uint8_t *data;
		int ret;

		extent.offset = walk->offset;
		if (walk_skip(walk, extent.size))
			return -1;
		if (walk->offset - start > DAT_OPTION_BYTES_MAX)
			return fail("damaged: more than %d bytes of options", DAT_OPTION_BYTES_MAX);
		data = dat_load_extent(file, extent, DAT_OPTION_BYTES_MAX);
		ret = data ? dat_options_add(&file->options, id, data, extent.size) : -1;
		free(data);
		if (ret)
			return -1;
	}
	return walk->failed ? -1 : 0;
}

static int read_flyrecord(struct dat_file *file, struct header_walk *walk,
			  struct dat_buffer *buffer)
{
	char mark[MARK_SIZE], clocks[256];
	uint64_t size;

	if (walk_bytes(walk, mark, MARK_SIZE))
		return -1;
	if (!memcmp(mark, "latency  ", MARK_SIZE))
		return fail("a latency trace, which is text; record events instead");
	if (memcmp(mark, "flyrecord", MARK_SIZE) != 0)
		return fail("damaged: no CPU table before byte %" PRIu64, walk->offset);
	buffer->page_size = file->page_size;
	buffer->v6_table_offset = walk->offset;
	for (unsigned int cpu = 0; cpu < file->cpu_count; cpu++) {
		struct dat_extent extent;

		extent.offset = walk_uint(walk, 8);
		extent.size = walk_uint(walk, 8);
		if (walk->failed || dat_add_cpu_data(file, buffer, cpu, extent))
			return -1;
	}
	if (!dat_find_option(&file->options, OPTION_TRACECLOCK))
		return 0;
	/* Old writers left the clock out, and the stock reader forgives that. */
	size = walk->offset + 8 <= file->size ? walk_uint(walk, 8) : 0;
	if (size > sizeof(clocks) || size > file->size - walk->offset)
		walk->offset -= 8;
	else if (!walk_bytes(walk, clocks, size))
		dat_clock_in_use(clocks, size, buffer->clock);
	return walk->failed ? -1 : 0;
}

static int read_instance(struct dat_file *file, const struct dat_option *option)
{
	struct reader reader = dat_reader(file, option->data, option->size);
	struct header_walk walk = { file, get_uint(&reader, 8), false };
	struct dat_buffer *buffer;

	if (file->buffers.count >= DAT_BUFFERS_MAX)
		return fail("damaged: more than %d buffers", DAT_BUFFERS_MAX);
	buffer = vec_add(&file->buffers);
	if (!buffer)
		return -1;
	get_text(&reader, buffer->name, sizeof(buffer->name));
	if (reader.failed || walk.offset < file->v6_header_end)
		return fail("damaged: a BUFFER option makes no sense");
	return read_flyrecord(file, &walk, buffer);
}

int dat_read_v6(struct dat_file *file, struct header_walk *walk)
{
	const struct dat_option *count;
	char mark[MARK_SIZE];

	for (int part = 0; part < PART_COUNT; part++) {
		file->parts[part].offset = walk->offset;
		skip_part(walk, part);
		file->parts[part].size = walk->offset - file->parts[part].offset;
	}
	file->cpu_count = walk_uint(walk, 4);
	file->v6_options_offset = walk->offset;
	if (walk_bytes(walk, mark, MARK_SIZE))
		return -1;
	if (memcmp(mark, "options  ", MARK_SIZE) != 0)
		walk->offset -= MARK_SIZE;
	else if (read_options(file, walk))
		return -1;
	/* Some forks of trace-cmd have used this id for text. */
	count = dat_find_option(&file->options, OPTION_CPUCOUNT);
	if (count && count->size == 4)
		file->cpu_count = load_uint(count->data, 4, file->big_endian);
	if (file->cpu_count > DAT_CPUS_MAX)
		return fail("damaged: %u CPUs, and the limit is %d", file->cpu_count, DAT_CPUS_MAX);
	file->v6_flyrecord_offset = walk->offset;
	if (read_flyrecord(file, walk, &file->buffers.at[0]))
		return -1;
	file->v6_header_end = walk->offset;
	vec_for_each(option, &file->options) {
		if (option->id == OPTION_BUFFER && read_instance(file, option))
			return -1;
	}
	return 0;
}
