// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tracefs.h>

#include "base/output.h"
#include "dat/file.h"
#include "dat/commit.h"
#include "session/files.h"

/* After "trace-cmd restore -o FILE" */
#define RESTORE_WORDS 4

struct long_text guest_file_path(const char *host_path, const char *guest_name)
{
	int stem = (int)path_stem_length(host_path);
	struct long_text path;

	snprintf(path.text, sizeof(path.text), "%.*s-%s%s", stem, host_path, guest_name,
		 host_path + stem);
	for (char *at = path.text + MIN((size_t)stem, strlen(path.text)); (at = strchr(at, '/'));)
		*at = '_';
	return path;
}

static struct long_text cpu_file_path(const struct record_files *files, size_t cpu)
{
	struct long_text path;

	snprintf(path.text, sizeof(path.text), "%.*s.cpu%zu", (int)sizeof(path.text) - 32,
		 files->traces.at->path.text, cpu);
	return path;
}

/*
 * trace-cmd writes into an old file, whose mode would stay. And in a sticky directory such as /tmp,
 * fs.protected_regular keeps even root from writing to one that we gave to a user.
 */
static int plan_trace(struct record_files *files, const char *path)
{
	struct planned_file *file;

	if (output_check(path, OUTPUT_TRACE_DAT, FROM_THE_KERNEL))
		return -1;
	file = vec_add(&files->traces);
	if (!file)
		return -1;
	snprintf(file->path.text, sizeof(file->path.text), "%s", path);
	if (stat(path, &file->old) || !S_ISREG(file->old.st_mode))
		return 0;
	/* Some file systems have neither modes nor owners. */
	chmod(path, OWNER_ONLY);
	(void)!chown(path, geteuid(), -1);
	return 0;
}

/* When it fails, trace-cmd removes these files. It writes into ours, which we keep open. */
static int hold_cpu_files(struct record_files *files)
{
	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		struct long_text path = cpu_file_path(files, cpu);
		int fd;

		unlink(path.text);
		fd = open(path.text, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
		if (fd < 0)
			return fail(
				"cannot create %s: %m; record into a writable directory, with -o",
				path.text);
		if (vec_push(&files->cpu_fds, fd)) {
			close(fd);
			return -1;
		}
	}
	return 0;
}

int record_files_open(struct record_files *files, const struct request *request)
{
	if (plan_trace(files, request->output))
		return -1;
	vec_for_each(guest, &request->guests) {
		if (plan_trace(files, guest_file_path(request->output, guest->name).text))
			return -1;
	}
	return hold_cpu_files(files);
}

static bool was_written(const struct planned_file *file, struct stat *now)
{
	return !stat(file->path.text, now) && S_ISREG(now->st_mode) &&
	       (now->st_mtim.tv_sec != file->old.st_mtim.tv_sec ||
		now->st_mtim.tv_nsec != file->old.st_mtim.tv_nsec);
}

static bool has_new_trace(const struct planned_file *file)
{
	struct dat_file *trace;
	struct stat now;
	int fd = was_written(file, &now) ? open(file->path.text, O_RDONLY | O_CLOEXEC) : -1;

	trace = fd < 0 ? NULL : dat_open(fd, file->path.text);
	dat_close(trace);
	return trace;
}

/* trace-cmd's recorders wait for a buffer to fill, so much of the trace is still in the kernel. */
static void drain_cpu(int cpu, int fd)
{
	struct tracefs_cpu *reader = tracefs_cpu_open(NULL, cpu, true);
	int size = reader ? tracefs_cpu_read_size(reader) : 0;
	void *page = size > 0 ? alloc_zeroed(size, 1) : NULL;

	while (page && tracefs_cpu_read(reader, page, true) > 0 && write(fd, page, size) == size)
		;
	free(page);
	tracefs_cpu_close(reader);
}

static bool has_cpu_data(const struct record_files *files)
{
	struct stat status;

	vec_for_each(fd, &files->cpu_fds) {
		if (!fstat(*fd, &status) && status.st_size)
			return true;
	}
	return false;
}

/* trace-cmd restore adds this kernel's formats, names and trace clock to the CPUs' pages. */
static int run_restore(const struct record_files *files, char *path)
{
	size_t count = files->cpu_fds.count;
	struct short_text *names = alloc_zeroed(count, sizeof(*names));
	char **argv = alloc_zeroed(RESTORE_WORDS + count + 1, sizeof(*argv));
	posix_spawn_file_actions_t quiet;
	int status = -1;
	pid_t child;

	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	if (names && argv) {
		memcpy(argv, (char *[]){ "trace-cmd", "restore", "-o", path },
		       RESTORE_WORDS * sizeof(*argv));
		for (size_t cpu = 0; cpu < count; cpu++) {
			snprintf(names[cpu].text, sizeof(names[cpu].text), "/proc/%d/fd/%d",
				 getpid(), files->cpu_fds.at[cpu]);
			argv[RESTORE_WORDS + cpu] = names[cpu].text;
		}
		if (!posix_spawnp(&child, *argv, &quiet, NULL, argv, environ))
			waitpid(child, &status, 0);
	}
	posix_spawn_file_actions_destroy(&quiet);
	free(names);
	free(argv);
	return status ? fail("trace-cmd restore has failed too") : 0;
}

/* Without this option, the file would pass for one of trace-cmd split, whose times are nanoseconds.
 */
static int name_clock(const char *path)
{
	struct dat_change change = { path, .fd = open(path, O_RDONLY | O_CLOEXEC) };
	struct dat_file *file = change.fd < 0 ? NULL : dat_open(change.fd, path);
	char clock[64];
	int ret;

	if (!file || !file->buffers.count) {
		dat_close(file);
		return file ? 0 : fail("cannot read %s again", path);
	}
	snprintf(clock, sizeof(clock), "[%s]", file->buffers.at->clock);
	ret = dat_options_add(&file->options, OPTION_TRACECLOCK, clock, strlen(clock) + 1) ?:
	      dat_patch_plan(file, &file->options, NULL, &change.patch) ?: dat_commit(&change, 1, NULL);
	dat_patch_free(&change.patch);
	dat_close(file);
	return ret;
}

int record_files_rescue(const struct record_files *files, bool has_traced)
{
	struct output output;

	if (has_new_trace(files->traces.at))
		return 1;
	if (has_traced && !tracefs_trace_off(NULL)) {
		vec_for_each(fd, &files->cpu_fds)
			drain_cpu((int)(fd - files->cpu_fds.at), *fd);
	}
	if (!has_cpu_data(files))
		return 0;
	if (output_open(&output, files->traces.at->path.text, OUTPUT_TRACE_DAT, FROM_THE_KERNEL))
		return -1;
	/* See plan_trace(). It is given back with the others. */
	(void)!fchown(fileno(output.file), geteuid(), -1);
	return output_close(&output, run_restore(files, output.temporary)) ||
			       name_clock(files->traces.at->path.text)
		       ? -1
		       : 1;
}

static void settle_trace(const struct planned_file *file)
{
	struct stat now;
	bool is_new = was_written(file, &now);
	int fd = open(file->path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return;
	if (is_new && !now.st_size) {
		unlink(file->path.text);
	} else if (is_new) {
		keep_for_sudo_user(fd);
	} else if (S_ISREG(file->old.st_mode)) {
		(void)!fchown(fd, file->old.st_uid, -1);
		fchmod(fd, file->old.st_mode & ALLPERMS);
	}
	close(fd);
}

/* A trace-cmd that was killed leaves a file for each CPU of each guest and instance. */
static void remove_empty_cpu_files(const struct planned_file *file)
{
	char pattern[2 * PATH_MAX + 16], *end = pattern;
	struct stat status;
	glob_t found;

	for (const char *at = file->path.text; *at; at++)
		end += sprintf(end, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
	snprintf(end, pattern + sizeof(pattern) - end, "*.cpu[0-9]*");
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (!lstat(found.gl_pathv[i], &status) && S_ISREG(status.st_mode) &&
		    !status.st_size)
			unlink(found.gl_pathv[i]);
	}
	globfree(&found);
}

void record_files_close(struct record_files *files)
{
	for (size_t cpu = 0; cpu < files->cpu_fds.count; cpu++) {
		unlink(cpu_file_path(files, cpu).text);
		close(files->cpu_fds.at[cpu]);
	}
	vec_for_each(file, &files->traces) {
		settle_trace(file);
		remove_empty_cpu_files(file);
	}
	vec_free(&files->cpu_fds);
	vec_free(&files->traces);
}
