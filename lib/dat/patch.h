/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Giving a file a new list of options. Planning parses the file and writes nothing; applying
 * writes and parses nothing, so the two can run with different privileges.
 */
#ifndef DAT_PATCH_H
#define DAT_PATCH_H

#include "dat/file.h"

struct patch_word {
	uint64_t offset;
	uint8_t bytes[8];
};

/*
 * The new file is the old one up to @keep_size, then @insert, then the old one from
 * @tail_offset on, and then @words overwritten.
 */
struct dat_patch {
	uint64_t keep_size;
	struct writer insert;
	uint64_t tail_offset; /* 0 for no tail */
	VEC(struct patch_word) words;
	bool shrinks; /* the words come first, since the old ones point past @keep_size */
};

/* Where a version 7 file's own chain started and the file ended before it was first patched. */
struct dat_origin {
	uint64_t chain_offset;
	uint64_t size;
};

/* With @origin, the file goes back to that state byte for byte if it then has @options. */
int dat_patch_plan(const struct dat_file *file, const dat_options_t *options,
		   const struct dat_origin *origin, struct dat_patch *patch);
void dat_patch_free(struct dat_patch *patch);

/* Where the file ends, without what an interrupted patch left. */
uint64_t dat_whole_size(const struct dat_file *file);

void dat_patch_put(struct writer *writer, const struct dat_patch *patch);
int dat_patch_get(struct reader *reader, struct dat_patch *patch);

void dat_option_put(struct writer *writer, const struct dat_option *option);

#endif
