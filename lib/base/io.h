/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whole reads and writes. */
#ifndef BASE_IO_H
#define BASE_IO_H

#include <limits.h>
#include <sys/stat.h>
#include <time.h>

#include "base/bytes.h"
#include "base/fail.h"

int read_at(int fd, void *data, size_t size, uint64_t offset);
int write_at(int fd, const void *data, size_t size, uint64_t offset);

/* The first line of a small kernel file, without its newline. */
int read_line(char *line, size_t size, const char *path_format, ...)
	__attribute__((format(printf, 3, 4)));

/* Append all that @fd has. Returns 0, 1 past @limit bytes, or -1. */
int read_all(int fd, struct writer *content, size_t limit);

/* Call @visit with the path of each entry of @path's directory, in order, while it returns 0. */
int for_each_beside(const char *path, bool by_number, int (*visit)(void *context, const char *path),
		    void *context);

/* Up to its extension, where trace-cmd's name for a guest's file inserts "-NAME". */
size_t path_stem_length(const char *path);

bool is_same_file(const struct stat *a, const struct stat *b);

/* Whether both exist and are one file. */
bool is_same_path(const char *a, const char *b);

/* $TMPDIR, or a default that is not in memory. */
const char *temporary_directory(void);

/* A file without a name, in @directory or with NULL in memory. */
int open_unnamed(const char *directory);

#define TEMPORARY_PATH_MAX (PATH_MAX + 32)

/* A fixed name beside @path, so that the next run clears what a killed one left. */
void temporary_path_for(char temporary[TEMPORARY_PATH_MAX], const char *path);

/* -1 if the kernel lacks that clock. */
int64_t clock_ns(clockid_t clock);
#define monotonic_ns() clock_ns(CLOCK_MONOTONIC)

/* Whether a process has ended, even if nobody has waited for it. */
bool process_is_gone(long pid);

#endif
