/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Taking a snapshot of this machine's facts. Whatever cannot be read is left out. */
#ifndef FACTS_GATHER_H
#define FACTS_GATHER_H

#include "base/cpus.h"
#include "facts/facts.h"

/* @root holds proc and sys; it is empty but in tests. */
void facts_gather_host(struct writer *text, const char *root);

/* Without the row that starts a snapshot, which the host adds. */
void facts_gather_guest(struct writer *text, const char *root);

/* Add the CPUs to which vCPU threads are pinned. */
void facts_add_pinned_cpus(const struct facts *facts, struct cpu_mask *mask);

/* Private to facts/. */
void gather_vms(struct writer *text, const char *root);

/* A field that is a file's first line; with a @label, the rest of the line that starts with it. */
struct file_field {
	const char *key, *file, *label;
};

void gather_fields(struct writer *text, int directory_fd, const struct file_field *fields,
		   size_t count);

/* The start of a file, with a NUL after it. Returns its length, which is 0 if it cannot be read. */
size_t read_start(int directory_fd, const char *name, char *content, size_t size);

int open_directory(int directory_fd, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
