/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The trace.dat container, versions 6 and 7: where everything is, and the options as stored. */
#ifndef DAT_FILE_H
#define DAT_FILE_H

#include "base/bytes.h"
#include "base/clockname.h"

/* Input past these is refused; docs/limits.md lists them. */
#define DAT_CPUS_MAX 8192
#define DAT_BUFFERS_MAX 256
#define DAT_OPTIONS_MAX 65536
#define DAT_OPTION_BYTES_MAX (64 << 20)
#define DAT_SECTION_BYTES_MAX (128 << 20)
#define DAT_CHUNK_BYTES_MAX (16 << 20)
#define DAT_PAGE_BYTES_MAX (1 << 20)

#define DAT_MAGIC "\x17\x08\x44tracing"
#define DAT_SECTION_HEADER_SIZE 16

enum dat_option_id {
	OPTION_DONE = 0,
	OPTION_DATE = 1,
	OPTION_CPUSTAT = 2,
	OPTION_BUFFER = 3,
	OPTION_TRACECLOCK = 4,
	OPTION_UNAME = 5,
	OPTION_OFFSET = 7,
	OPTION_CPUCOUNT = 8,
	OPTION_VERSION = 9,
	OPTION_TRACEID = 11,
	OPTION_TIME_SHIFT = 12,
	OPTION_GUEST = 13,
	OPTION_TSC2NSEC = 14,
	OPTION_HEADER_INFO = 16,
	OPTION_BUFFER_TEXT = 22,
	OPTION_TRACESYNC = 0x7473,
};

/* In the order of their version 7 options, which start at OPTION_HEADER_INFO. */
enum dat_part {
	PART_HEADERS,
	PART_FTRACE_FORMATS,
	PART_EVENT_FORMATS,
	PART_KALLSYMS,
	PART_PRINTK,
	PART_CMDLINES,
	PART_COUNT,
};

enum dat_codec {
	CODEC_NONE,
	CODEC_ZLIB,
	CODEC_ZSTD,
};

struct dat_option {
	uint16_t id;
	uint32_t size;
	uint8_t *data;
};

typedef VEC(struct dat_option) dat_options_t;

struct dat_extent {
	uint64_t offset;
	uint64_t size;
};

struct dat_cpu_data {
	unsigned int cpu;
	struct dat_extent extent;
	uint64_t window_offset; /* of the chunk in which the file's window starts */
};

struct dat_buffer {
	char name[64]; /* empty for the top instance */
	char clock[CLOCK_NAME_MAX];
	uint32_t page_size;
	bool compressed;
	uint64_t v6_table_offset;
	VEC(struct dat_cpu_data) cpus; /* those with data, in file order */
};

/* While a file has one, its cursors give only the events that are shown within it. */
struct dat_window {
	const struct time_shift *shift; /* or NULL */
	const struct dat_timing *host; /* NULL if there is no window */
	struct span shown;
};

struct dat_file {
	char *path;
	int fd;
	uint64_t size;
	unsigned int version;
	bool big_endian;
	unsigned int long_size;
	unsigned int commit_size; /* of a page's commit word: the kernel's long */
	uint32_t page_size;
	enum dat_codec codec;
	unsigned int cpu_count;
	struct dat_extent parts[PART_COUNT]; /* version 7: the section header, size unknown */
	dat_options_t options; /* in reading order, without DONE */
	VEC(struct dat_buffer) buffers; /* the top instance first, even if empty */
	struct dat_window window;

	/* If it was made from text: one unit of its times' last digit, and whether it lacks the
	 * events' flags. */
	int64_t text_resolution_raw;
	bool lacks_flags;

	/* Version 7: where the first options section's offset is stored, and that offset. */
	uint64_t chain_pointer_offset;
	uint64_t chain_offset;
	/* Version 6: where options start or would, where "flyrecord" starts, and its end. */
	uint64_t v6_options_offset;
	uint64_t v6_flyrecord_offset;
	uint64_t v6_header_end;
};

/* It owns @fd even if it fails. A failure names the file. */
struct dat_file *dat_open(int fd, const char *path);
void dat_close(struct dat_file *file);

/* A part, uncompressed and followed by a NUL, to free(). An absent part is empty. */
uint8_t *dat_load_part(const struct dat_file *file, enum dat_part part, size_t *size);

/* The options of the version 7 chain that starts at @offset. */
int dat_read_chain(const struct dat_file *file, uint64_t offset, dat_options_t *options);

int dat_options_add(dat_options_t *options, uint16_t id, const void *data, size_t size);
void dat_options_free(dat_options_t *options);
bool dat_options_equal(const dat_options_t *a, const dat_options_t *b);

/* The last option with @id, which is the one that counts, or NULL. */
const struct dat_option *dat_find_option(const dat_options_t *options, uint16_t id);

static inline struct reader dat_reader(const struct dat_file *file, const void *data, size_t size)
{
	return (struct reader){ .at = data, .left = size, .big_endian = file->big_endian };
}

#endif
