// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "dat/layout.h"
#include "dat/patch.h"

#define SECTIONS_MAX 100000

void dat_option_put(struct writer *writer, const struct dat_option *option)
{
	put_uint(writer, 2, option->id);
	put_uint(writer, 4, option->size);
	put_bytes(writer, option->data, option->size);
}

static int add_word(struct dat_patch *patch, uint64_t offset, uint64_t value)
{
	struct patch_word *word = vec_add(&patch->words);

	if (!word)
		return -1;
	word->offset = offset;
	store_uint(word->bytes, 8, patch->insert.big_endian, value);
	return 0;
}

/* Step over sections from @offset. Returns where the last whole one ends. */
static uint64_t step_sections(const struct dat_file *file, uint64_t offset, bool options_only)
{
	for (int count = 0; count < SECTIONS_MAX; count++) {
		struct header_walk walk = { file, offset, false };
		uint16_t id = walk_uint(&walk, 2);

		walk_skip(&walk, 6);
		if (walk_skip(&walk, walk_uint(&walk, 8)) || (options_only && id != OPTION_DONE))
			break;
		offset = walk.offset;
	}
	return offset;
}

static uint64_t data_end(const struct dat_file *file)
{
	uint64_t end = 0;

	vec_for_each(buffer, &file->buffers) {
		vec_for_each(data, &buffer->cpus)
			end = MAX(end, data->extent.offset + data->extent.size);
	}
	return end;
}

/* The stock reader finds strings by stepping over sections, so a torn one must not stay. */
uint64_t dat_whole_size(const struct dat_file *file)
{
	uint8_t start[8] = { 0 };
	uint64_t end;

	if (file->version == 6)
		return file->size;
	end = step_sections(file, file->chain_offset, false);
	/* Ours start with 8 zero bytes: options, uncompressed, without a description. */
	if (end < data_end(file) || file->size - end > DAT_OPTION_BYTES_MAX ||
	    read_at(file->fd, start, MIN(sizeof(start), file->size - end), end) ||
	    load_uint(start, 8, false))
		return file->size;
	return end;
}

static bool can_go_back(const struct dat_file *file, const dat_options_t *options,
			const struct dat_origin *origin)
{
	struct dat_file before = *file;
	dat_options_t found = { 0 };
	bool same;

	if (origin->size > file->size || origin->size < data_end(file) ||
	    step_sections(file, origin->size, true) != dat_whole_size(file))
		return false;
	before.size = origin->size;
	same = !dat_read_chain(&before, origin->chain_offset, &found) &&
	       dat_options_equal(&found, options);
	dat_options_free(&found);
	return same;
}

/* One new section holds every option, so one word switches from the old list to the new. */
static int plan_v7(const struct dat_file *file, const dat_options_t *options,
		   const struct dat_origin *origin, struct dat_patch *patch)
{
	struct writer *out = &patch->insert;

	if (origin && can_go_back(file, options, origin)) {
		patch->keep_size = origin->size;
		patch->shrinks = true;
		return add_word(patch, file->chain_pointer_offset, origin->chain_offset);
	}
	patch->keep_size = dat_whole_size(file);
	put_zeros(out, DAT_SECTION_HEADER_SIZE);
	vec_for_each(option, options)
		dat_option_put(out, option);
	put_uint(out, 2, OPTION_DONE);
	put_uint(out, 4, 8);
	put_uint(out, 8, 0);
	if (out->failed)
		return -1;
	store_uint(out->bytes.at + 8, 8, out->big_endian,
		   out->bytes.count - DAT_SECTION_HEADER_SIZE);
	return add_word(patch, file->chain_pointer_offset, patch->keep_size);
}

/* Where the first thing after a version 6 header starts. */
static uint64_t v6_tail_offset(const struct dat_file *file)
{
	uint64_t offset = file->size;

	vec_for_each(buffer, &file->buffers) {
		if (buffer != file->buffers.at)
			offset = MIN(offset, buffer->v6_table_offset - sizeof("flyrecord"));
		vec_for_each(data, &buffer->cpus)
			offset = MIN(offset, data->extent.offset);
	}
	return offset;
}

static int move_v6_table(const struct dat_file *file, uint64_t old_offset, uint64_t new_offset,
			 uint64_t move, struct dat_patch *patch)
{
	struct header_walk walk = { file, old_offset, false };

	for (uint64_t cpu = 0; cpu < file->cpu_count; cpu++) {
		uint64_t offset = walk_uint(&walk, 8);

		if (walk_skip(&walk, 8) ||
		    (offset && add_word(patch, new_offset + 16 * cpu, offset + move)))
			return -1;
	}
	return 0;
}

/* The options sit before the data, which moves by whole pages so that it stays aligned. */
static int plan_v6(const struct dat_file *file, const dat_options_t *options,
		   struct dat_patch *patch)
{
	struct dat_extent table = { file->v6_flyrecord_offset,
				    file->v6_header_end - file->v6_flyrecord_offset };
	struct writer *out = &patch->insert;
	uint64_t new_table, move;
	uint8_t *table_bytes;
	size_t at;

	patch->keep_size = file->v6_options_offset;
	patch->tail_offset = v6_tail_offset(file);
	if (patch->tail_offset < file->v6_header_end)
		return fail("damaged: its data overlaps its header");
	put_string(out, "options  ");
	at = out->bytes.count;
	vec_for_each(option, options)
		dat_option_put(out, option);
	put_uint(out, 2, OPTION_DONE);
	new_table = patch->keep_size + out->bytes.count + sizeof("flyrecord");
	table_bytes = dat_load_extent(file, table, DAT_SECTION_BYTES_MAX);
	if (!table_bytes)
		return -1;
	put_bytes(out, table_bytes, table.size);
	free(table_bytes);
	while ((patch->keep_size + out->bytes.count) % file->page_size !=
		       patch->tail_offset % file->page_size &&
	       !out->failed)
		put_zeros(out, 1);
	if (out->failed)
		return -1;

	move = patch->keep_size + out->bytes.count - patch->tail_offset;
	vec_for_each(option, options) {
		if (option->id == OPTION_BUFFER)
			store_uint(out->bytes.at + at + 6, 8, out->big_endian,
				   load_uint(option->data, 8, out->big_endian) + move);
		at += 6 + option->size;
	}
	vec_for_each(buffer, &file->buffers) {
		uint64_t old = buffer->v6_table_offset;

		if (move_v6_table(file, old, buffer == file->buffers.at ? new_table : old + move,
				  move, patch))
			return -1;
	}
	return 0;
}

int dat_patch_plan(const struct dat_file *file, const dat_options_t *options,
		   const struct dat_origin *origin, struct dat_patch *patch)
{
	int ret;

	*patch = (struct dat_patch){ .insert.big_endian = file->big_endian };
	ret = file->version == 6 ? plan_v6(file, options, patch)
				 : plan_v7(file, options, origin, patch);
	if (!ret && patch->insert.bytes.count > DAT_OPTION_BYTES_MAX)
		ret = fail("its options would pass the limit of %d bytes", DAT_OPTION_BYTES_MAX);
	if (ret) {
		dat_patch_free(patch);
		return fail("%s: %s", file->path, failure());
	}
	return 0;
}

void dat_patch_free(struct dat_patch *patch)
{
	vec_free(&patch->insert.bytes);
	vec_free(&patch->words);
}

void dat_patch_put(struct writer *writer, const struct dat_patch *patch)
{
	put_uint(writer, 8, patch->keep_size);
	put_uint(writer, 8, patch->tail_offset);
	put_uint(writer, 1, patch->shrinks);
	put_uint(writer, 4, patch->insert.bytes.count);
	put_bytes(writer, patch->insert.bytes.at, patch->insert.bytes.count);
	put_uint(writer, 4, patch->words.count);
	vec_for_each(word, &patch->words) {
		put_uint(writer, 8, word->offset);
		put_bytes(writer, word->bytes, sizeof(word->bytes));
	}
}

int dat_patch_get(struct reader *reader, struct dat_patch *patch)
{
	struct reader insert;

	*patch = (struct dat_patch){ .insert = WRITER_INIT, .keep_size = get_uint(reader, 8) };
	patch->tail_offset = get_uint(reader, 8);
	patch->shrinks = get_uint(reader, 1);
	insert = get_block(reader);
	put_bytes(&patch->insert, insert.at, insert.left);
	for (size_t count = get_count(reader, 16, SIZE_MAX); count; count--) {
		uint64_t offset = get_uint(reader, 8);

		reader->failed |= add_word(patch, offset, get_uint(reader, 8)) != 0;
	}
	return reader->failed || patch->insert.failed ? fail("a planned change makes no sense") : 0;
}
