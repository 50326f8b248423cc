// SPDX-License-Identifier: LGPL-2.1-or-later
/* Version 7: sections, found through a chain of options sections. */
#include <inttypes.h>

#include "base/text.h"
#include "dat/codec.h"
#include "dat/layout.h"

#define SECTION_COMPRESSED 1
#define CHAIN_SECTIONS_MAX 4096

static int read_section_header(const struct dat_file *file, uint64_t offset, uint16_t id,
			       struct dat_extent *body, bool *compressed)
{
	struct header_walk walk = { file, offset, false };
	uint16_t found = walk_uint(&walk, 2);

	*compressed = walk_uint(&walk, 2) & SECTION_COMPRESSED;
	walk_skip(&walk, 4);
	body->size = walk_uint(&walk, 8);
	body->offset = walk.offset;
	if (walk.failed)
		return -1;
	if (found != id || (*compressed && file->codec == CODEC_NONE))
		return fail("damaged: byte %" PRIu64 " should start a section of type %u", offset,
			    id);
	return 0;
}

uint8_t *dat_load_section(const struct dat_file *file, uint64_t offset, uint16_t id, size_t limit,
			  size_t *size)
{
	struct unpacker unpacker = { 0 };
	struct dat_extent body;
	struct dat_block block;
	bool compressed;
	uint8_t *data;

	if (read_section_header(file, offset, id, &body, &compressed))
		return NULL;
	*size = body.size;
	if (!compressed)
		return dat_load_extent(file, body, limit);
	if (dat_block_at(file, body.offset, limit, &block))
		return NULL;
	*size = block.plain_size;
	data = alloc_zeroed(*size + 1, 1);
	if (data && dat_unpack(&unpacker, file, &block, data)) {
		free(data);
		data = NULL;
	}
	unpacker_free(&unpacker);
	return data;
}

/* Returns 0 and the next section's offset in @next. */
static int parse_options(struct reader *reader, dat_options_t *options, uint64_t *next)
{
	for (;;) {
		uint16_t id = get_uint(reader, 2);
		struct reader body = get_block(reader);

		if (id == OPTION_DONE)
			*next = get_uint(&body, 8);
		if (body.failed)
			return fail("damaged: an option runs past the end of its section");
		if (id == OPTION_DONE)
			return 0;
		if (dat_options_add(options, id, body.at, body.left))
			return -1;
	}
}

int dat_read_chain(const struct dat_file *file, uint64_t offset, dat_options_t *options)
{
	uint64_t seen[CHAIN_SECTIONS_MAX];
	size_t budget = DAT_OPTION_BYTES_MAX;

	for (size_t count = 0; offset; count++) {
		struct reader reader;
		uint8_t *data;
		size_t size;
		int ret;

		for (size_t i = 0; i < count; i++) {
			if (seen[i] == offset)
				return fail("damaged: its options sections form a loop");
		}
		if (count == CHAIN_SECTIONS_MAX)
			return fail("damaged: more than %d options sections", CHAIN_SECTIONS_MAX);
		seen[count] = offset;
		data = dat_load_section(file, offset, OPTION_DONE, budget, &size);
		if (!data)
			return -1;
		budget -= size;
		reader = dat_reader(file, data, size);
		ret = parse_options(&reader, options, &offset);
		free(data);
		if (ret)
			return -1;
	}
	return 0;
}

static int read_buffer(struct dat_file *file, struct reader *reader)
{
	uint64_t offset = get_uint(reader, 8);
	struct dat_buffer found = { 0 }, *buffer = &file->buffers.at[0];
	struct dat_extent body;
	size_t cpus;

	get_text(reader, found.name, sizeof(found.name));
	get_text(reader, found.clock, sizeof(found.clock));
	found.page_size = get_uint(reader, 4);
	cpus = get_count(reader, 20, DAT_CPUS_MAX);
	if (reader->failed)
		return fail("damaged: a BUFFER option is cut short or lists more than %d CPUs",
			    DAT_CPUS_MAX);
	if (dat_check_page_size(found.page_size) ||
	    read_section_header(file, offset, OPTION_BUFFER, &body, &found.compressed))
		return -1;
	if (file->buffers.count >= DAT_BUFFERS_MAX)
		return fail("damaged: more than %d buffers", DAT_BUFFERS_MAX);
	if (found.name[0])
		buffer = vec_add(&file->buffers);
	if (!buffer)
		return -1;
	vec_free(&buffer->cpus);
	*buffer = found;
	while (cpus--) {
		uint32_t cpu = get_uint(reader, 4);

		body.offset = get_uint(reader, 8);
		body.size = get_uint(reader, 8);
		if (dat_add_cpu_data(file, buffer, cpu, body))
			return -1;
	}
	return 0;
}

static int apply_option(struct dat_file *file, const struct dat_option *option)
{
	struct reader reader = dat_reader(file, option->data, option->size);
	uint64_t cpus;

	if (option->id == OPTION_BUFFER)
		return read_buffer(file, &reader);
	if (option->id == OPTION_BUFFER_TEXT)
		return fail("a latency trace, which is text; record events instead");
	if (option->id == OPTION_CPUCOUNT && option->size == 4) {
		cpus = get_uint(&reader, 4);
		if (cpus > DAT_CPUS_MAX)
			return fail("damaged: %" PRIu64 " CPUs, and the limit is %d", cpus,
				    DAT_CPUS_MAX);
		file->cpu_count = MAX(file->cpu_count, cpus);
	} else if (option->id >= OPTION_HEADER_INFO &&
		   option->id < OPTION_HEADER_INFO + PART_COUNT) {
		file->parts[option->id - OPTION_HEADER_INFO].offset = get_uint(&reader, 8);
	}
	return reader.failed ? fail("damaged: option %u is cut short", option->id) : 0;
}

int dat_read_v7(struct dat_file *file, struct header_walk *walk)
{
	char codec[64], codec_version[64];

	if (walk_string(walk, codec, sizeof(codec)) ||
	    walk_string(walk, codec_version, sizeof(codec_version)))
		return -1;
	if (!strcmp(codec, "zstd"))
		file->codec = CODEC_ZSTD;
	else if (!strcmp(codec, "zlib"))
		file->codec = CODEC_ZLIB;
	else if (strcmp(codec, "none") != 0)
		return fail("compressed with '%s'; only zstd and zlib are known, so try "
			    "trace-cmd convert",
			    codec);
	file->chain_pointer_offset = walk->offset;
	file->chain_offset = walk_uint(walk, 8);
	if (walk->failed)
		return -1;
	if (!file->chain_offset)
		return fail("truncated: its recording never finished");
	if (dat_read_chain(file, file->chain_offset, &file->options))
		return -1;
	vec_for_each(option, &file->options) {
		if (apply_option(file, option))
			return -1;
	}
	return 0;
}
