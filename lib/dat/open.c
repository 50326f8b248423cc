// SPDX-License-Identifier: LGPL-2.1-or-later
#include <unistd.h>

#include "base/io.h"
#include "dat/layout.h"

uint8_t *dat_load_part(const struct dat_file *file, enum dat_part part, size_t *size)
{
	struct dat_extent extent = file->parts[part];

	if (file->version == 7 && extent.offset)
		return dat_load_section(file, extent.offset, OPTION_HEADER_INFO + part,
					DAT_SECTION_BYTES_MAX, size);
	*size = extent.size;
	return dat_load_extent(file, extent, DAT_SECTION_BYTES_MAX);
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
	struct header_walk walk = { .file = file };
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
