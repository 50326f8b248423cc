// SPDX-License-Identifier: LGPL-2.1-or-later
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "facts/files.h"

#define FILE_BYTES_MAX 8192

size_t read_start(int directory_fd, const char *name, char *content, size_t size)
{
	int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, content, size - 1);

	if (fd >= 0)
		close(fd);
	content[MAX(length, 0)] = '\0';
	return MAX(length, 0);
}

int open_directory(int directory_fd, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return openat(directory_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void gather_fields(struct writer *text, int directory_fd, const struct file_field *fields,
		   size_t count)
{
	char content[FILE_BYTES_MAX];

	for (const struct file_field *field = fields; field < fields + count; field++) {
		const char *value = content;

		if (field == fields || strcmp(field->file, field[-1].file) != 0)
			read_start(directory_fd, field->file, content, sizeof(content));
		while (field->label && *value && !starts_with(value, field->label))
			value += strcspn(value, "\n") + !!strchr(value, '\n');
		if (!*value)
			continue;
		value += field->label ? strlen(field->label) : 0;
		value += strspn(value, " \t");
		facts_put(text, field->key, "%.*s", (int)strcspn(value, "\n"), value);
	}
}

void for_each_number(int fd, bool (*visit)(void *context, int directory_fd, long number),
		     void *context)
{
	DIR *directory = fd < 0 ? NULL : fdopendir(openat(fd, ".", O_RDONLY | O_CLOEXEC));
	struct dirent *entry;
	int64_t number;

	while (directory && (entry = readdir(directory))) {
		if (entry->d_name[0] <= '9' &&
		    !parse_integer(entry->d_name, 0, INT32_MAX, &number) &&
		    !visit(context, fd, number))
			break;
	}
	if (directory)
		closedir(directory);
	if (fd >= 0)
		close(fd);
}
