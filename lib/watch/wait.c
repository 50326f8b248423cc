// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/cpus.h"
#include "watch/machines.h"
#include "watch/stalls.h"

#define FETCH_INTERVAL_NS (200 * NS_PER_MS)

struct waiter {
	struct watcher *watcher;
	const struct request *request;
	int64_t heartbeat_ns, fetch_ns, round_ns, look_ns; /* when each is due */
	struct pollfd *fds; /* the signals, the host's triggers, and each guest */
	bool is_over;
};

PRINTF_LIKE(4, 5)
static void end_wait(struct waiter *waiter, enum wait_result result, const struct remote *remote,
		     const char *format, ...)
{
	struct watcher *watcher = waiter->watcher;

	if (waiter->is_over)
		return;
	waiter->is_over = true;
	watcher->result = result;
	watcher->triggering_guest = remote ? remote->guest : NULL;
	watcher->trigger = result != WAIT_TRIGGERED ? (struct trigger){ 0 }
			   : remote		    ? remote->trigger
						    : watcher->tracer.trigger;
	FORMAT_INTO(watcher->trigger.text, format);
}

static int start_command(struct watcher *watcher)
{
	const struct request *request = &watcher->recorder->request;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	watcher->has_run_command = true;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &watcher->old_mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	if (request->json)
		posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	errno = posix_spawnp(&watcher->command, *request->command, &actions, &attributes,
			     request->command, environ);
	if (errno)
		failure_set("cannot run %s: %m", *request->command);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return watcher->command ? 0 : -1;
}

/* One at a time, so that what comes after a trigger is left for the next wait. */
static void take_signal(struct waiter *waiter)
{
	struct watcher *watcher = waiter->watcher;
	struct signalfd_siginfo info;

	if (read(watcher->signal_fd, &info, sizeof(info)) <= 0)
		return;
	if (info.ssi_signo == SIGUSR1) {
		end_wait(waiter, WAIT_SIGNALLED, NULL, "SIGUSR1");
	} else if (info.ssi_signo != SIGCHLD) {
		end_wait(waiter, WAIT_INTERRUPTED, NULL, "%s", strsignal((int)info.ssi_signo));
	} else if (waiter->request->command && watcher->command &&
		   waitpid(watcher->command, NULL, WNOHANG)) {
		watcher->command = 0;
		end_wait(waiter, WAIT_COMMAND_ENDED, NULL, "the end of %s",
			 clean(*waiter->request->command).text);
	}
}

/* A recording goes on without that guest. */
static void lose(struct waiter *waiter, struct remote *remote, bool hangs)
{
	if (waiter->request->keep_ns)
		end_wait(waiter, WAIT_LOST_GUEST, remote, "it %s: %s",
			 hangs ? "hangs" : "has rebooted, vanished or lost its agent", failure());
	if (!waiter->request->keep_ns || !hangs)
		drop_guest(waiter->watcher, remote);
}

static int64_t hang_time_ns(const struct waiter *waiter, const struct remote *remote)
{
	return remote->is_connected && remote->asked_ns
		       ? remote->asked_ns + waiter->request->timeout_ms * NS_PER_MS
		       : TIME_LIMIT;
}

static void listen_to(struct waiter *waiter, struct remote *remote, bool is_readable)
{
	if (is_readable && remote_listen(remote)) {
		lose(waiter, remote, false);
		return;
	}
	stalls_judge(waiter->watcher, remote);
	if (remote->trigger.text[0]) {
		end_wait(waiter, WAIT_TRIGGERED, remote, "%s", remote->trigger.text);
	} else if (monotonic_ns() >= hang_time_ns(waiter, remote)) {
		failure_set("no answer for %s",
			    duration_text(waiter->request->timeout_ms * NS_PER_MS, 0).text);
		lose(waiter, remote, true);
	} else if (monotonic_ns() >= stalls_question_ns(waiter->watcher, remote) &&
		   remote_ask(remote, WIRE_HEARTBEAT)) {
		lose(waiter, remote, false);
	}
}

static void beat(struct waiter *waiter)
{
	struct watcher *watcher = waiter->watcher;

	if (tracer_heartbeat(&watcher->tracer))
		watcher->recorder->warn("warning: the host: %s", failure());
	vec_for_each(remote, &watcher->remotes) {
		if (remote->warning[0])
			watcher->recorder->warn("warning: guest %s: %s", remote->guest->name,
						remote->warning);
		remote->warning[0] = '\0';
		if (remote->is_connected && !remote->asked_ns && remote_ask(remote, WIRE_HEARTBEAT))
			lose(waiter, remote, false);
		else if (!remote->is_connected && waiter->request->keep_ns)
			take_in(watcher, remote);
	}
}

/* A guest that hangs in the midst of a probe cannot go on with the connection. */
static void probe_guest(struct waiter *waiter, struct remote *remote)
{
	int64_t began_ns = monotonic_ns();

	if (!remote_probe(remote, waiter->request->keep_ns))
		return;
	lose(waiter, remote, monotonic_ns() - began_ns >= waiter->request->timeout_ms * NS_PER_MS);
	if (remote->is_connected)
		drop_guest(waiter->watcher, remote);
}

/* A probe may take longer than the buffers reach back, so a heartbeat first looks for a hang. */
static void probe(struct waiter *waiter)
{
	struct watcher *watcher = waiter->watcher;

	recorder_sample_clocks(watcher->recorder);
	vec_for_each(remote, &watcher->remotes) {
		if (!remote->is_connected || waiter->is_over)
			continue;
		if (remote_await_heartbeat(remote, waiter->request->timeout_ms * NS_PER_MS))
			lose(waiter, remote,
			     monotonic_ns() + NS_PER_MS >= hang_time_ns(waiter, remote));
		else
			probe_guest(waiter, remote);
	}
}

static int do_due_work(struct waiter *waiter)
{
	if (monotonic_ns() >= waiter->heartbeat_ns) {
		beat(waiter);
		waiter->heartbeat_ns = monotonic_ns() + HEARTBEAT_NS;
	}
	if (!waiter->is_over && monotonic_ns() >= waiter->round_ns) {
		probe(waiter);
		waiter->round_ns = monotonic_ns() + waiter->request->interval_ms * NS_PER_MS;
	}
	if (monotonic_ns() >= waiter->look_ns)
		end_wait(waiter, WAIT_LOOK_DUE, NULL, "a look at the last %s",
			 duration_text(waiter->request->keep_ns, 0).text);
	if (monotonic_ns() < waiter->fetch_ns)
		return 0;
	waiter->fetch_ns = monotonic_ns() + FETCH_INTERVAL_NS;
	return fetch_all(waiter->watcher, false);
}

static void sleep_until_news(struct waiter *waiter)
{
	struct watcher *watcher = waiter->watcher;
	int64_t due_ns = MIN(MIN(waiter->heartbeat_ns, waiter->look_ns),
			     MIN(waiter->fetch_ns, waiter->round_ns));
	struct pollfd *fd = waiter->fds;

	*fd++ = (struct pollfd){ watcher->signal_fd, POLLIN, 0 };
	*fd++ = (struct pollfd){ tracer_fd(&watcher->tracer), POLLIN, 0 };
	vec_for_each(remote, &watcher->remotes) {
		*fd++ = (struct pollfd){ remote->is_connected ? remote->wire.fd : -1, POLLIN, 0 };
		/* A trigger can come in the midst of another exchange. */
		due_ns = remote->trigger.text[0] ? 0 : MIN(due_ns, hang_time_ns(waiter, remote));
		due_ns = MIN(due_ns, stalls_question_ns(watcher, remote));
	}
	due_ns = watcher->tracer.trigger.text[0] ? 0 : due_ns;
	poll(waiter->fds, fd - waiter->fds,
	     (int)((MAX(due_ns - monotonic_ns(), 0) + NS_PER_MS - 1) / NS_PER_MS));
}

static int wait_once(struct waiter *waiter)
{
	struct watcher *watcher = waiter->watcher;
	const struct pollfd *guest_fd = waiter->fds + 2;

	sleep_until_news(waiter);
	if (waiter->fds[1].revents)
		tracer_wake(&watcher->tracer);
	stalls_assign(watcher);
	if (watcher->tracer.trigger.text[0])
		end_wait(waiter, WAIT_TRIGGERED, NULL, "%s", watcher->tracer.trigger.text);
	vec_for_each(remote, &watcher->remotes)
		listen_to(waiter, remote, guest_fd++->revents);
	if (!waiter->is_over && waiter->fds[0].revents)
		take_signal(waiter);
	return waiter->is_over ? 0 : do_due_work(waiter);
}

int watcher_wait(struct watcher *watcher)
{
	const struct request *request = &watcher->recorder->request;
	int64_t now_ns = monotonic_ns();
	struct waiter waiter = {
		watcher,
		request,
		.heartbeat_ns = now_ns + HEARTBEAT_NS,
		.fetch_ns = request->keep_ns ? TIME_LIMIT : now_ns,
		.round_ns = request->interval_ms > 0 ? now_ns + request->interval_ms * NS_PER_MS
						     : TIME_LIMIT,
		.look_ns = request->asked.limit_ns ? now_ns + request->keep_ns : TIME_LIMIT,
		.fds = alloc_zeroed(2 + watcher->remotes.count, sizeof(struct pollfd)),
	};
	int ret = waiter.fds ? 0 : -1;

	if (!ret && request->command && !watcher->has_run_command)
		ret = start_command(watcher);
	/* Only now, since the command would inherit it. */
	recorder_leave_busy_cpus(watcher->recorder);
	while (!ret && !waiter.is_over)
		ret = wait_once(&waiter);
	watcher->waited_ns = monotonic_ns() - watcher->armed_mono_ns;
	free(waiter.fds);
	return ret;
}
