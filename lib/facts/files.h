/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading the small files of proc and sys. */
#ifndef FACTS_FILES_H
#define FACTS_FILES_H

#include "facts/facts.h"

/* A field that is a file's first line; with a @label, the rest of the line that starts with it. */
struct file_field {
	const char *key, *file, *label;
};

void gather_fields(struct writer *text, int directory_fd, const struct file_field *fields,
		   size_t count);

/* The start of a file, with a NUL after it. Returns its length, which is 0 if it cannot be read. */
size_t read_start(int directory_fd, const char *name, char *content, size_t size);

/* It takes over @fd, and calls @visit for each entry that is a number, while that returns true. */
void for_each_number(int fd, bool (*visit)(void *context, int directory_fd, long number),
		     void *context);

/* It can only be the start of other paths, which makes it quick to open. */
int open_directory(int directory_fd, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
