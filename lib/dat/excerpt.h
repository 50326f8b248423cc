/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * What a part of a trace needs of its file's formats, task names, printk formats and symbols. The
 * rest describes the machine and not the events, so a copy that is passed on leaves it out.
 */
#ifndef DAT_EXCERPT_H
#define DAT_EXCERPT_H

#include <trace-seq.h>

#include "base/index.h"
#include "dat/formats.h"

struct dat_excerpt {
	const struct dat_file *file;
	struct tep_handle *tep;
	struct index strings; /* the addresses of all constant strings that the file lists */
	struct trace_seq text;
	bool failed;

	/* Sets of what the events use. */
	struct index types, pids, used_strings, code_addresses;

	/* The caller may give these tasks another name. */
	const struct index *renamed_pids;
	const char *new_name;
};

/* It starts with no event, and must not move. Close it even after a failure. */
int dat_excerpt_open(struct dat_excerpt *excerpt, const struct dat_file *file);
void dat_excerpt_close(struct dat_excerpt *excerpt);

int dat_excerpt_add_event(struct dat_excerpt *excerpt, const struct dat_event *event);

/* Keep the symbol of an address that another machine's event holds. */
int dat_excerpt_add_code(struct dat_excerpt *excerpt, uint64_t address);

bool dat_excerpt_has_type(const struct dat_excerpt *excerpt, int type);

/* Append what is needed of the file's @part to @out, in that part's layout. */
int dat_excerpt_put(const struct dat_excerpt *excerpt, enum dat_part part, struct writer *out);

#endif
