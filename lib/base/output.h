/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Every file that we write for the user. It replaces an old file only once it is whole, and only
 * if that file is empty or of the same kind. It is no more readable than what it was made from.
 */
#ifndef BASE_OUTPUT_H
#define BASE_OUTPUT_H

#include "base/access.h"
#include "base/io.h"

enum output_kind {
	OUTPUT_SVG,
	OUTPUT_TRACE_EVENTS,
	OUTPUT_PERFETTO,
	OUTPUT_TRACE_DAT,
	OUTPUT_FOLDED,
	OUTPUT_METRICS,
	OUTPUT_PAGE,
};

/* In place of the inputs of a recording: root's view of the kernel, for its owner's eyes alone. */
#define FROM_THE_KERNEL NULL

struct output {
	FILE *file;
	const char *name;
	char path[PATH_MAX];
	char temporary[TEMPORARY_PATH_MAX]; /* empty for a device or a pipe */
};

/* Fails if something at @path must not be replaced by an output of that kind. */
int output_check(const char *path, enum output_kind kind, const inputs_t *inputs);

int output_open(struct output *output, const char *path, enum output_kind kind,
		const inputs_t *inputs);

/* @status is that of the writing: after -1, the old file stays. Returns 0 or -1. */
int output_close(struct output *output, int status);

#endif
