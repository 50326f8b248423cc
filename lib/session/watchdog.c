// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/timemath.h"
#include "session/environment.h"
#include "session/watchdog.h"

/* With periodic rounds trace-cmd can miss its own signal to stop, and then probes for ever. */
#define JOIN_TIMEOUTS 3

#define EXIT_WAIT_MS 2000

PRINTF_LIKE(1, 2) static glob_t matches(const char *format, ...)
{
	glob_t found = { 0 };
	char pattern[128];

	FORMAT_INTO(pattern, format);
	glob(pattern, GLOB_NOSORT, NULL, &found);
	return found;
}

static int last_number(const char *path)
{
	return (int)strtol(strrchr(path, '/') + 1, NULL, 10);
}

static FILE *open_children(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", pid, pid);
	return fopen(path, "re");
}

static pid_t next_child(FILE *children)
{
	char word[16];

	return children && fscanf(children, "%15s", word) == 1 ? (pid_t)strtol(word, NULL, 10) : 0;
}

/* The size of a child's files, unless it records the host, which goes on regardless. */
static uint64_t guest_bytes(pid_t child)
{
	glob_t fds = matches("/proc/%d/fd/*", child);
	bool records_host = false;
	uint64_t bytes = 0;

	for (size_t i = 0; i < fds.gl_pathc; i++) {
		char target[PATH_MAX] = "";
		struct stat status;

		if (readlink(fds.gl_pathv[i], target, sizeof(target) - 1) > 0)
			records_host |= strstr(target, "/trace_pipe_raw") != NULL;
		if (last_number(fds.gl_pathv[i]) > STDERR_FILENO &&
		    !stat(fds.gl_pathv[i], &status) && S_ISREG(status.st_mode))
			bytes += status.st_size;
	}
	globfree(&fds);
	return records_host ? 0 : bytes;
}

/* A number that changes whenever a thread of trace-cmd runs, or a guest's data arrives. */
static uint64_t measure_progress(pid_t pid)
{
	glob_t threads = matches("/proc/%d/task/*/status", pid);
	FILE *children = open_children(pid);
	uint64_t progress = 0;
	char line[256];

	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *status = fopen(threads.gl_pathv[i], "re");

		while (status && fgets(line, sizeof(line), status)) {
			if (strstr(line, "voluntary_ctxt_switches:"))
				progress += strtoull(strchr(line, ':') + 1, NULL, 10);
		}
		if (status)
			fclose(status);
	}
	globfree(&threads);
	for (pid_t child; (child = next_child(children));)
		progress += guest_bytes(child);
	if (children)
		fclose(children);
	return progress;
}

static int borrow_fd(pid_t pid, int fd)
{
	/* glibc has no wrappers for these before 2.36. */
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	int copy = pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);

	if (pidfd >= 0)
		close(pidfd);
	return copy;
}

enum wait {
	WAITS_FOR_NO_GUEST,
	WAITS_FOR_PEER,
	WAITS_FOR_THREAD,
	WAITS_IN_POLL,
};

static enum wait what_waits(pid_t pid, pid_t tid, struct peer *peer)
{
	char line[256], *rest;
	long number;
	int fd;

	if (read_line(line, sizeof(line), "/proc/%d/task/%d/syscall", pid, tid))
		return WAITS_FOR_NO_GUEST;
	number = strtol(line, &rest, 10);
	if (rest == line)
		return WAITS_FOR_NO_GUEST;
	if (number == SYS_futex)
		return WAITS_FOR_THREAD;
#ifdef SYS_poll
	number = number == SYS_poll ? SYS_ppoll : number;
#endif
	if (number == SYS_ppoll)
		return WAITS_IN_POLL;
	fd = number == SYS_read || number == SYS_write ? borrow_fd(pid, (int)strtol(rest, NULL, 0))
						       : -1;
	if (fd < 0)
		return WAITS_FOR_NO_GUEST;
	*peer = peer_of(fd);
	close(fd);
	return peer->name[0] ? WAITS_FOR_PEER : WAITS_FOR_NO_GUEST;
}

/* With an empty @wanted, to every guest. */
static void shut_sockets(struct watchdog *watchdog, pid_t pid, const struct peer *wanted)
{
	glob_t fds = matches("/proc/%d/fd/*", pid);

	for (size_t i = 0; i < fds.gl_pathc; i++) {
		int number = last_number(fds.gl_pathv[i]),
		    fd = number > STDERR_FILENO ? borrow_fd(pid, number) : -1;
		struct peer peer = peer_of(fd);
		bool known = false;

		if (peer.name[0] && (!wanted->name[0] || !strcmp(wanted->name, peer.name))) {
			shutdown(fd, SHUT_RDWR);
			vec_for_each(old, &watchdog->cut)
				known |= !strcmp(old->name, peer.name);
			if (!known && !vec_push(&watchdog->cut, peer))
				watchdog->warn(
					"guest %s has not answered for %s; closing the connections to it",
					request_guest_name(watchdog->request, peer.name),
					duration_text(watchdog->request->timeout_ms * NS_PER_MS,
						      false)
						.text);
		}
		if (fd >= 0)
			close(fd);
	}
	globfree(&fds);
}

static void cut_off(struct watchdog *watchdog, struct peer peer)
{
	glob_t threads = matches("/proc/%d/task/*", watchdog->pid);
	FILE *children = open_children(watchdog->pid);
	char name[32];

	for (size_t i = 0; !peer.name[0] && i < threads.gl_pathc; i++)
		what_waits(watchdog->pid, last_number(threads.gl_pathv[i]), &peer);
	globfree(&threads);
	shut_sockets(watchdog, watchdog->pid, &peer);
	/* One child may be the traced command, whose sockets are its own business. */
	for (pid_t child; (child = next_child(children));) {
		if (!read_line(name, sizeof(name), "/proc/%d/comm", child) &&
		    !strcmp(name, "trace-cmd"))
			shut_sockets(watchdog, child, &peer);
	}
	if (children)
		fclose(children);
}

void watchdog_look(struct watchdog *watchdog)
{
	const struct request *request = watchdog->request;
	int64_t now_ns = monotonic_ns(), limit_ns = request->timeout_ms * NS_PER_MS;
	struct peer peer = { 0 };
	enum wait wait = what_waits(watchdog->pid, watchdog->pid, &peer);
	/* With -P, trace-cmd polls for those processes to end. */
	bool may_be_stuck =
		wait != WAITS_FOR_NO_GUEST && !(wait == WAITS_IN_POLL && request->follows_pids);
	uint64_t progress = may_be_stuck ? measure_progress(watchdog->pid) : 0;

	if (!may_be_stuck || progress != watchdog->progress)
		watchdog->progress_ns = now_ns;
	watchdog->progress = progress;
	if (wait != WAITS_FOR_THREAD || request->interval_ms <= 0 || !watchdog->joining_ns)
		watchdog->joining_ns = now_ns;
	/* Our own protocol has the same limit, and says more when it comes first. */
	if (wait == WAITS_FOR_THREAD)
		limit_ns += 2 * NS_PER_S;
	if (now_ns - watchdog->progress_ns < limit_ns &&
	    now_ns - watchdog->joining_ns < JOIN_TIMEOUTS * limit_ns)
		return;
	cut_off(watchdog, peer);
	watchdog->progress_ns = watchdog->joining_ns = now_ns;
}

/* /proc shows the environment that a process started with, whatever it has removed since. */
static pid_t owner_of(pid_t pid)
{
	char path[64], *entry = NULL;
	size_t capacity = 0;
	pid_t owner = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/environ", pid);
	file = fopen(path, "re");
	while (file && getdelim(&entry, &capacity, '\0', file) > 0) {
		if (!strncmp(entry, ENV_OWNER "=", sizeof(ENV_OWNER)))
			owner = (pid_t)strtol(entry + sizeof(ENV_OWNER), NULL, 10);
	}
	free(entry);
	if (file)
		fclose(file);
	return owner;
}

/* Until it is gone, its open files keep the tracer from changing and its instances from going. */
static void end_process(pid_t pid)
{
	kill(pid, SIGKILL);
	for (int waited_ms = 0; waited_ms < EXIT_WAIT_MS && !process_is_gone(pid); waited_ms++)
		usleep(1000);
}

bool end_leftover_recorders(void)
{
	glob_t processes = matches("/proc/[0-9]*");
	bool found_ours = false;

	for (size_t i = 0; i < processes.gl_pathc; i++) {
		pid_t pid = last_number(processes.gl_pathv[i]), owner;
		char name[32];

		if (read_line(name, sizeof(name), "/proc/%d/comm", pid) ||
		    strcmp(name, "trace-cmd") != 0)
			continue;
		owner = owner_of(pid);
		if (owner > 0 && (owner == getpid() || process_is_gone(owner)))
			end_process(pid);
		found_ours |= owner == getpid();
	}
	globfree(&processes);
	return found_ours;
}
