// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "dat/commit.h"

struct target {
	const struct dat_change *change;
	struct stat source;
	char path[PATH_MAX];
	struct output copy; /* not open for a file that changes where it is */
	int fd;
	bool committed;
};

static int copy_range(int to, uint64_t to_offset, int from, uint64_t offset, uint64_t end)
{
	off_t at = (off_t)offset;

	if (lseek(to, (off_t)to_offset, SEEK_SET) < 0)
		return fail("%m");
	while ((uint64_t)at < end) {
		ssize_t put = sendfile(to, from, &at, end - at);

		if (put <= 0)
			return put ? fail("cannot write: %m")
				   : fail("it shrank while being copied");
	}
	return 0;
}

static int write_words(const struct target *target)
{
	vec_for_each(word, &target->change->patch.words) {
		if (write_at(target->fd, word->bytes, sizeof(word->bytes), word->offset))
			return -1;
	}
	return fsync(target->fd) ? fail("cannot write: %m") : 0;
}

static int write_insert(const struct target *target)
{
	const struct dat_patch *patch = &target->change->patch;

	return write_at(target->fd, patch->insert.bytes.at, patch->insert.bytes.count,
			patch->keep_size);
}

static int prepare_in_place(struct target *target)
{
	const struct dat_patch *patch = &target->change->patch;
	int fd = open(target->path, O_WRONLY | O_CLOEXEC);
	struct stat opened;

	if (fd < 0)
		return fail("cannot write: %m; use --output-dir");
	if (fstat(fd, &opened) || !is_same_file(&opened, &target->source)) {
		close(fd);
		return fail("it was replaced meanwhile; run the command again");
	}
	target->fd = fd;
	if (patch->shrinks)
		return 0;
	if (ftruncate(fd, (off_t)patch->keep_size))
		return fail("cannot write: %m");
	if (write_insert(target))
		return -1;
	return fsync(fd) ? fail("cannot write: %m") : 0;
}

static int open_replacement(struct target *target)
{
	const struct stat *source = &target->source;

	if (source->st_nlink > 1)
		return fail("it must be replaced, which would part it from its other hard links; "
			    "use --output-dir");
	if (output_open(&target->copy, target->path, OUTPUT_TRACE_DAT, FROM_THE_KERNEL))
		return fail("%s; use --output-dir", failure());
	target->fd = fileno(target->copy.file);
	if (fchown(target->fd, source->st_uid, source->st_gid))
		return fail("it must be replaced, and cannot keep its owner: %m; use --output-dir");
	return fchmod(target->fd, source->st_mode & 0777) ? fail("%m") : 0;
}

static int open_copy(struct target *target)
{
	if (output_open(&target->copy, target->path, OUTPUT_TRACE_DAT,
			&(inputs_t){ &target->source, 1, 1 }))
		return fail("%s; choose another --output-dir", failure());
	target->fd = fileno(target->copy.file);
	return 0;
}

static int write_copy(struct target *target)
{
	const struct dat_patch *patch = &target->change->patch;
	const struct stat *source = &target->source;

	if (copy_range(target->fd, 0, target->change->fd, 0, patch->keep_size) ||
	    write_insert(target))
		return -1;
	if (patch->tail_offset &&
	    copy_range(target->fd, patch->keep_size + patch->insert.bytes.count, target->change->fd,
		       patch->tail_offset, source->st_size))
		return -1;
	return write_words(target);
}

void dat_output_path(char output_path[PATH_MAX], const char *output_dir, const char *path)
{
	snprintf(output_path, PATH_MAX, "%s/%s", output_dir, basename(path));
}

static int prepare(struct target *target, const char *output_dir)
{
	const struct dat_change *change = target->change;

	if (fstat(change->fd, &target->source))
		return fail("%m");
	if (output_dir) {
		dat_output_path(target->path, output_dir, change->path);
		if (is_same_path(target->path, change->path))
			return fail("--output-dir is where it already is; leave that option out");
		return open_copy(target) ? -1 : write_copy(target);
	}
	/* Through a symbolic link, the file changes and the link stays. */
	if (!realpath(change->path, target->path))
		return fail("%m");
	/* Root could write all the same, but the mode says what the user wants. */
	if (!(target->source.st_mode & 0222))
		return fail("it is read-only; make it writable or use --output-dir");
	if (!change->patch.tail_offset)
		return prepare_in_place(target);
	return open_replacement(target) ? -1 : write_copy(target);
}

static int commit(struct target *target)
{
	const struct dat_patch *patch = &target->change->patch;

	target->committed = true;
	if (target->copy.file) {
		target->fd = -1;
		return output_close(&target->copy, 0);
	}
	if (write_words(target))
		return -1;
	if (patch->shrinks && ftruncate(target->fd, (off_t)patch->keep_size))
		return fail("cannot write: %m");
	return 0;
}

static void release(struct target *target)
{
	const struct dat_patch *patch = &target->change->patch;

	if (target->fd < 0)
		return;
	if (target->copy.file) {
		output_close(&target->copy, -1);
		return;
	}
	if (!target->committed && !patch->shrinks)
		/* If this fails too, what stays is a section that nothing points to. */
		(void)!ftruncate(target->fd, (off_t)patch->keep_size);
	close(target->fd);
}

int dat_commit(const struct dat_change *changes, size_t count, const char *output_dir)
{
	struct target *targets = alloc_zeroed(count, sizeof(*targets));
	size_t opened = 0;
	int ret = 0;

	if (!targets)
		return -1;
	if (output_dir && make_sudo_users_directory(output_dir, 0777) && errno != EEXIST)
		ret = fail("%s: cannot create: %m", output_dir);
	for (; !ret && opened < count; opened++) {
		targets[opened].change = &changes[opened];
		targets[opened].fd = -1;
		if (prepare(&targets[opened], output_dir))
			ret = fail("%s: %s (no file was changed)", changes[opened].path, failure());
	}
	for (size_t i = 0; !ret && i < count; i++) {
		if (commit(&targets[i]))
			ret = fail("%s: %s; run the command again to finish", changes[i].path,
				   failure());
	}
	while (opened--)
		release(&targets[opened]);
	free(targets);
	return ret;
}
