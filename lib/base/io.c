// SPDX-License-Identifier: LGPL-2.1-or-later
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

int read_at(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + done, size - done, (off_t)(offset + done)));

		if (got <= 0)
			return got ? fail("cannot read: %m") : fail("truncated: it ends too early");
		done += got;
	}
	return 0;
}

int write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));

		if (put <= 0)
			return fail("cannot write: %m");
		done += put;
	}
	return 0;
}

int read_line(char *line, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	FILE *file;
	char *got;

	FORMAT_INTO(path, path_format);
	file = fopen(path, "re");
	if (!file)
		return fail("%s: %m", path);
	got = fgets(line, (int)size, file);
	fclose(file);
	if (!got) {
		errno = ENODATA;
		return fail("%s: %m", path);
	}
	line[strcspn(line, "\n")] = '\0';
	return 0;
}

int read_all(int fd, struct writer *content, size_t limit)
{
	uint8_t buffer[1 << 16];
	ssize_t got = 0;

	while (content->bytes.count <= limit && (got = read(fd, buffer, sizeof(buffer))) > 0)
		put_bytes(content, buffer, got);
	return got < 0 ? fail("%m") : content->failed ? -1 : content->bytes.count > limit;
}

int for_each_beside(const char *path, bool by_number, int (*visit)(void *context, const char *path),
		    void *context)
{
	int length = (int)(basename(path) - path), count, ret = 0;
	struct dirent **entries = NULL;
	char other[PATH_MAX];

	snprintf(other, sizeof(other), "%.*s.", length, path);
	count = scandir(other, &entries, NULL, by_number ? versionsort : alphasort);
	for (int i = 0; i < count; i++) {
		snprintf(other, sizeof(other), "%.*s%s", length, path, entries[i]->d_name);
		ret = ret ? ret : visit(context, other);
		free(entries[i]);
	}
	free(entries);
	return ret;
}

bool process_is_gone(long pid)
{
	char line[512];
	const char *name_end;

	if (read_line(line, sizeof(line), "/proc/%ld/stat", pid))
		return errno == ENOENT || errno == ESRCH;
	name_end = strrchr(line, ')');
	return name_end && !strncmp(name_end, ") Z", 3);
}

size_t path_stem_length(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	return dot && dot != name ? (size_t)(dot - path) : strlen(path);
}

bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_same_path(const char *a, const char *b)
{
	struct stat one, other;

	return !stat(a, &one) && !stat(b, &other) && is_same_file(&one, &other);
}

const char *temporary_directory(void)
{
	const char *directory = getenv("TMPDIR");

	return directory && *directory ? directory : "/var/tmp";
}

/* Not O_TMPFILE, which network file systems lack. */
int open_unnamed(const char *directory)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/.tracesync-XXXXXX", directory ? directory : "");
	fd = directory ? mkostemp(path, O_CLOEXEC) : memfd_create("tracesync", MFD_CLOEXEC);
	if (fd < 0)
		return fail("no temporary space in %s: %m", directory ? directory : "memory");
	if (directory)
		unlink(path);
	return fd;
}

void temporary_path_for(char temporary[TEMPORARY_PATH_MAX], const char *path)
{
	const char *name = basename(path);

	snprintf(temporary, TEMPORARY_PATH_MAX, "%.*s.%.200s.tracesync-new", (int)(name - path),
		 path, name);
}

int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	return clock_gettime(clock, &now) ? -1 : now.tv_sec * NS_PER_S + now.tv_nsec;
}
