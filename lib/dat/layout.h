/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to dat/: the two layouts behind dat_open(). */
#ifndef DAT_LAYOUT_H
#define DAT_LAYOUT_H

#include "dat/file.h"

/* Sequential reading of a file. Like a reader, it remembers its first failure. */
struct header_walk {
	const struct dat_file *file;
	uint64_t offset;
	bool failed;
};

int walk_bytes(struct header_walk *walk, void *data, size_t size);
int walk_skip(struct header_walk *walk, uint64_t size);
uint64_t walk_uint(struct header_walk *walk, unsigned int size);
int walk_string(struct header_walk *walk, char *string, size_t size);

int dat_add_cpu_data(struct dat_file *file, struct dat_buffer *buffer, uint64_t cpu,
		     struct dat_extent extent);
int dat_check_page_size(uint64_t page_size);

/* Copy the name in brackets from the text of a trace_clock file. */
void dat_clock_in_use(const char *text, size_t length, char clock[CLOCK_NAME_MAX]);

int dat_read_v6(struct dat_file *file, struct header_walk *walk);
int dat_read_v7(struct dat_file *file, struct header_walk *walk);
uint8_t *dat_load_section(const struct dat_file *file, uint64_t offset, uint16_t id, size_t limit,
			  size_t *size);
uint8_t *dat_load_extent(const struct dat_file *file, struct dat_extent extent, size_t limit);

#endif
