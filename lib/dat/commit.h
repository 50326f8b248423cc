/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Applying patches to a set of files. Everything that needs disk space happens for all files
 * before any changes its meaning, and each then changes in one step.
 */
#ifndef DAT_COMMIT_H
#define DAT_COMMIT_H

#include <limits.h>

#include "dat/patch.h"

struct dat_change {
	const char *path;
	int fd; /* the file that the patch was planned on */
	struct dat_patch patch;
};

/* With @output_dir the inputs stay as they are, and patched copies go there. */
int dat_commit(const struct dat_change *changes, size_t count, const char *output_dir);

/* Where in @output_dir the copy of @path goes. */
void dat_output_path(char output_path[PATH_MAX], const char *output_dir, const char *path);

/* A patch that changes nothing, for a copy. */
static inline struct dat_patch dat_patch_none(const struct dat_file *file)
{
	return (struct dat_patch){ .keep_size = file->size };
}

#endif
