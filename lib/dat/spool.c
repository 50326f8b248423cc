// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <unistd.h>

#include "base/output.h"
#include "base/text.h"
#include "dat/patch.h"
#include "dat/spool.h"

#define STATS_BYTES_PER_CPU 1024

/* So that the limit also bounds the list of blocks. */
#define BLOCK_COST_BYTES 256

int spool_open(struct spool *spool, int fd, const struct dat_layout *layout, uint64_t limit)
{
	if (fd >= 0)
		*spool = (struct spool){ fd, *layout, .limit = limit,
					 .block.big_endian = layout->big_endian };
	return fd < 0 ? -1 : 0;
}

void spool_close(struct spool *spool)
{
	if (spool->layout.cpu_count)
		close(spool->fd);
	dat_options_free(&spool->options);
	vec_free(&spool->instances);
	vec_free(&spool->blocks);
	vec_free(&spool->pending.bytes);
	vec_free(&spool->block.bytes);
	vec_free(&spool->stats.bytes);
	*spool = (struct spool){ 0 };
}

static unsigned int cpu_of(uint32_t stream)
{
	return (stream - STREAM_FIRST_CPU) % DAT_CPUS_MAX;
}

static size_t instance_of(uint32_t stream)
{
	return (stream - STREAM_FIRST_CPU) / DAT_CPUS_MAX;
}

static int store(struct spool *spool, const uint8_t *data, size_t size)
{
	struct writer *block = &spool->block;

	dat_pack(block, data, size);
	if (block->failed)
		return fail("out of memory");
	if (spool->size - spool->dropped_bytes + block->bytes.count +
		    spool->blocks.count * BLOCK_COST_BYTES >
	    spool->limit)
		return fail("its trace is larger than its limit of %llu MiB",
			    (unsigned long long)spool->limit >> 20);
	if (write_at(spool->fd, block->bytes.at, block->bytes.count, spool->size) ||
	    vec_push(&spool->blocks,
		     (struct spooled_block){ spool->stream, block->bytes.count, spool->size }))
		return -1;
	spool->size += block->bytes.count;
	return 0;
}

int spool_flush(struct spool *spool)
{
	size_t size = spool->pending.bytes.count;

	if (!size)
		return 0;
	spool->pending.bytes.count = 0;
	if (spool->stream >= STREAM_FIRST_CPU && size % spool->layout.page_size)
		return fail("it sent a part of a page");
	if (spool->stream < PART_COUNT && spool->parts_seen & 1U << spool->stream)
		return fail("it sent its formats or names twice");
	if (store(spool, spool->pending.bytes.at, size))
		return -1;
	spool->parts_seen |= spool->stream < PART_COUNT ? 1U << spool->stream : 0;
	return 0;
}

int spool_put(void *context, uint32_t stream, const void *data, size_t size)
{
	struct spool *spool = context;
	size_t chunk_size = (size_t)DAT_CHUNK_PAGES * spool->layout.page_size;
	struct writer *to = stream == STREAM_STATS ? &spool->stats : &spool->pending;

	if (stream >= STREAM_FIRST_CPU ? cpu_of(stream) >= spool->layout.cpu_count ||
						 instance_of(stream) > spool->instances.count
				       : stream >= PART_COUNT && stream < STREAM_STATS)
		return fail("it sent data of an unknown kind or CPU");
	if (stream != spool->stream && spool_flush(spool))
		return -1;
	spool->stream = stream;
	if (to->bytes.count + size > (stream == STREAM_STATS
					      ? spool->layout.cpu_count * STATS_BYTES_PER_CPU
					      : DAT_SECTION_BYTES_MAX))
		return fail("its formats, names or counts are too large");
	put_bytes(to, data, size);
	if (to->failed)
		return -1;
	while (stream >= STREAM_FIRST_CPU && to->bytes.count >= chunk_size) {
		if (store(spool, to->bytes.at, chunk_size))
			return -1;
		memmove(to->bytes.at, to->bytes.at + chunk_size, to->bytes.count -= chunk_size);
	}
	return 0;
}

static int compare_offsets(const void *left, const void *right)
{
	return COMPARE(((const struct spooled_block *)left)->offset,
		       ((const struct spooled_block *)right)->offset);
}

void spool_drop_older(struct spool *spool)
{
	uint64_t gap_start = 0;
	size_t kept = 0;

	vec_sort(&spool->blocks, compare_offsets);
	vec_for_each(block, &spool->blocks) {
		if (block->stream == PART_CMDLINES ||
		    (block->stream >= STREAM_FIRST_CPU && block->offset < spool->size_at_drop)) {
			spool->dropped_bytes += block->size;
			continue;
		}
		if (block->offset > gap_start)
			fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  (off_t)gap_start, (off_t)(block->offset - gap_start));
		gap_start = block->offset + block->size;
		spool->blocks.at[kept++] = *block;
	}
	spool->blocks.count = kept;
	spool->parts_seen &= ~(1U << PART_CMDLINES);
	spool->size_at_drop = spool->size;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct spooled_block *a = left, *b = right;

	return a->stream != b->stream ? COMPARE(a->stream, b->stream) : compare_offsets(a, b);
}

static int load(struct spool *spool, const struct spooled_block *block)
{
	spool->block.bytes.count = block->size;
	return vec_reserve(&spool->block.bytes, block->size)
		       ? -1
		       : read_at(spool->fd, spool->block.bytes.at, block->size, block->offset);
}

static int write_blocks(struct spool *spool, struct dat_writer *writer, const char *clock)
{
	const struct spooled_block *blocks = spool->blocks.at;
	static const uint8_t empty[8];
	size_t next = 0;

	for (int part = 0; part < PART_COUNT; part++) {
		if (!(spool->parts_seen & 1U << part))
			dat_pack(&spool->block, empty, sizeof(empty));
		else if (load(spool, &blocks[next++]))
			return -1;
		dat_write_part(writer, part, &spool->block);
	}
	for (size_t instance = 0; instance <= spool->instances.count; instance++) {
		dat_begin_buffer(writer);
		for (; next < spool->blocks.count && instance_of(blocks[next].stream) == instance;
		     next++) {
			if (load(spool, &blocks[next]))
				return -1;
			dat_write_chunk(writer, &spool->block);
			if (next + 1 == spool->blocks.count ||
			    blocks[next + 1].stream != blocks[next].stream)
				dat_end_cpu(writer, cpu_of(blocks[next].stream));
		}
		dat_end_buffer(writer, instance ? spool->instances.at[instance - 1].text : "",
			       clock, spool->layout.page_size);
	}
	return 0;
}

static void put_options(const struct spool *spool, const struct dat_timing *timing,
			struct writer *options)
{
	struct reader stats = reader_of(spool->stats.bytes.at, spool->stats.bytes.count);
	char clock[CLOCK_NAME_MAX + 4];
	size_t begin;

	for (unsigned int cpu = 0; cpu < spool->layout.cpu_count && stats.left; cpu++) {
		const char *text = get_string(&stats);

		dat_option_put(options, &(struct dat_option){ OPTION_CPUSTAT, strlen(text) + 1,
							      (uint8_t *)text });
	}
	snprintf(clock, sizeof(clock), "[%s]\n", timing->clock);
	dat_option_put(options, &(struct dat_option){ OPTION_TRACECLOCK, strlen(clock) + 1,
						      (uint8_t *)clock });
	if (timing->trace_id) {
		put_uint(options, 2, OPTION_TRACEID);
		put_uint(options, 4, 8);
		put_uint(options, 8, timing->trace_id);
	}
	vec_for_each(option, &spool->options)
		dat_option_put(options, option);
	vec_for_each(guest, &timing->guests) {
		put_uint(options, 2, OPTION_GUEST);
		begin = block_begin(options);
		guest_link_put(options, guest);
		block_end(options, begin);
	}
}

int spool_write_to(struct spool *spool, FILE *out, const struct dat_timing *timing)
{
	struct dat_writer writer;
	int ret;

	vec_sort(&spool->blocks, compare_blocks);
	dat_writer_begin(&writer, out, &spool->layout);
	put_options(spool, timing, &writer.options);
	ret = write_blocks(spool, &writer, timing->clock);
	return dat_writer_end(&writer) | ret;
}

int spool_write(struct spool *spool, const char *path, bool replaces,
		const struct dat_timing *timing)
{
	struct output output;

	if (!replaces && !access(path, F_OK))
		return fail("%s exists", path);
	if (output_open(&output, path, OUTPUT_TRACE_DAT, FROM_THE_KERNEL))
		return -1;
	return output_close(&output, spool_write_to(spool, output.file, timing));
}
