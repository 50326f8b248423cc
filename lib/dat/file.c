// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "dat/layout.h"

int walk_skip(struct walk *walk, uint64_t size)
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

int walk_bytes(struct walk *walk, void *data, size_t size)
{
	walk->failed =
		walk_skip(walk, size) || read_at(walk->file->fd, data, size, walk->offset - size);
	return walk->failed ? -1 : 0;
}

uint64_t walk_uint(struct walk *walk, unsigned int size)
{
	uint8_t bytes[8];

	return walk_bytes(walk, bytes, size) ? 0 : load_uint(bytes, size, walk->file->big_endian);
}

int walk_string(struct walk *walk, char *string, size_t size)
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
	return vec_push(&buffer->cpus, (struct dat_cpu_data){ cpu, extent });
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
	struct walk walk = { file, extent.offset, false };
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

uint8_t *dat_load_part(const struct dat_file *file, enum dat_part part, size_t *size)
{
	struct dat_extent extent = file->parts[part];

	if (file->version == 7 && extent.offset)
		return dat_load_section(file, extent.offset, OPTION_HEADER_INFO + part,
					DAT_SECTION_BYTES_MAX, size);
	*size = extent.size;
	return dat_load_extent(file, extent, DAT_SECTION_BYTES_MAX);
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

/* The header's long is trace-cmd's own, which can be 4 bytes on a 64-bit kernel. */
static int read_commit_size(struct dat_file *file)
{
	const char *commit, *size_field;
	uint8_t *headers;
	size_t size;

	headers = dat_load_part(file, PART_HEADERS, &size);
	if (!headers)
		return -1;
	commit = memmem(headers, size, " commit;", 8);
	size_field = commit ? strstr(commit, "size:") : NULL;
	file->commit_size = size_field ? strtoul(size_field + 5, NULL, 10) : file->long_size;
	free(headers);
	if (file->commit_size != 4 && file->commit_size != 8)
		return fail("damaged: its longs are neither 4 nor 8 bytes");
	return 0;
}

static int read_header(struct dat_file *file)
{
	char magic[sizeof(DAT_MAGIC) - 1], version[16];
	struct walk walk = { .file = file };
	struct stat status;

	if (fstat(file->fd, &status))
		return fail("%m");
	if (!S_ISREG(status.st_mode))
		return fail("not a regular file; name a trace.dat file");
	file->size = status.st_size;
	if (!file->size)
		return fail("the file is empty; record it again");
	if (walk_bytes(&walk, magic, sizeof(magic)) || memcmp(magic, DAT_MAGIC, sizeof(magic)) != 0)
		return fail(
			"not a trace.dat file; if it is compressed or in an archive, unpack it");
	if (walk_string(&walk, version, sizeof(version)))
		return -1;
	if (strcmp(version, "6") != 0 && strcmp(version, "7") != 0)
		return fail("file version %s; only 6 and 7 are known, so try trace-cmd convert",
			    version);
	file->version = version[0] - '0';
	file->big_endian = walk_uint(&walk, 1);
	file->long_size = walk_uint(&walk, 1);
	file->page_size = walk_uint(&walk, 4);
	if (walk.failed || dat_check_page_size(file->page_size) || !vec_add(&file->buffers))
		return -1;
	file->buffers.at[0].page_size = file->page_size;
	if (file->version == 6 ? dat_read_v6(file, &walk) : dat_read_v7(file, &walk))
		return -1;
	return read_commit_size(file);
}

struct dat_file *dat_open(int fd, const char *path)
{
	struct dat_file *file = alloc_zeroed(1, sizeof(*file));

	if (!file) {
		close(fd);
		return NULL;
	}
	file->fd = fd;
	file->path = strdup(path);
	if (file->path ? read_header(file) : fail("out of memory")) {
		failure_set("%s: %s", path, failure());
		dat_close(file);
		return NULL;
	}
	return file;
}

void dat_close(struct dat_file *file)
{
	if (!file)
		return;
	vec_for_each(buffer, &file->buffers)
		vec_free(&buffer->cpus);
	vec_free(&file->buffers);
	dat_options_free(&file->options);
	close(file->fd);
	free(file->path);
	free(file);
}
