// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../sim/datfile.h"
#include "madehost.h"

#define FLAG_KERNEL_THREAD 0x00200000

static void make_directories(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
}

void made_file(const char *root, const char *text, const char *path_format, ...)
{
	char below[PATH_MAX / 2], path[PATH_MAX];
	FILE *file;

	// NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): the macro starts the list
	FORMAT_INTO(below, path_format);
	snprintf(path, sizeof(path), "%s/%s", root, below);
	make_directories(path);
	file = fopen(path, "w");
	MUST(file);
	for (; *text; text++)
		fputc(*text == '~' ? '\0' : *text, file);
	MUST(!fclose(file));
}

void made_descriptor(const char *root, int pid, int fd, const char *target)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/proc/%d/fd/%d", root, pid, fd);
	make_directories(path);
	MUST(!symlink(target, path));
}

static void made_stat(const char *root, const char *directory, int tid, const char *name, int flags,
		      int priority)
{
	char text[512];

	snprintf(
		text, sizeof(text),
		"%d (%s) S 1 1 1 0 -1 %d 10 0 7 0 1 1 0 0 20 0 9 0 1 1 1 1 1 1 1 0 0 0 0 0 0 0 0 0 17 0 %d %d 0 0 0\n",
		tid, name, flags, priority, priority > 0);
	made_file(root, text, "%s/stat", directory);
}

void made_thread(const char *root, int pid, int tid, const char *name, int priority,
		 const char *affinity, const char *cgroup)
{
	char directory[64], text[512];

	snprintf(directory, sizeof(directory), "proc/%d", pid ?: tid);
	if (pid == tid)
		made_stat(root, directory, tid, name, 0, priority);
	if (pid)
		snprintf(directory, sizeof(directory), "proc/%d/task/%d", pid, tid);
	made_stat(root, directory, tid, name, pid ? 0 : FLAG_KERNEL_THREAD, priority);
	snprintf(text, sizeof(text), "Name:\t%s\nCpus_allowed:\tf\nCpus_allowed_list:\t%s\n", name,
		 affinity);
	made_file(root, text, "%s/status", directory);
	made_file(root, "1000 200 3\n", "%s/schedstat", directory);
	snprintf(text, sizeof(text), "0::%s\n", cgroup);
	made_file(root, text, "%s/cgroup", directory);
	made_file(root, "max 100000\n", "sys/fs/cgroup%s/cpu.max", cgroup);
	made_file(root, "usage_usec 5\nnr_throttled 0\nthrottled_usec 0\n",
		  "sys/fs/cgroup%s/cpu.stat", cgroup);
}

void made_vmm(const char *root, int pid, const char *arguments)
{
	made_file(root, arguments, "proc/%d/cmdline", pid);
	made_descriptor(root, pid, 9, "anon_inode:kvm-vm");
	made_thread(root, pid, pid, "vmm", 0, "0-3", "/machine.slice");
}
