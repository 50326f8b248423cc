// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * trace-cmd agent forks a process for a connection, and refuses all others while that one lives.
 * If the host fails, that process can wait for it for ever, with the guest's tracing on. So we put
 * a guard between the two. It ends the recording when the host hangs up, and puts tracefs back.
 */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/io.h"
#include "clock/instance.h"
#include "clock/leftovers.h"
#include "guard.h"
#include "preload.h"
#include "session/state.h"

/* How long a new connection waits for the last one's end, before the agent refuses it. */
#define LAST_END_WAIT_NS (10 * NS_PER_S)
#define LAST_END_POLL_US 10000

/* After a good recording the host hangs up first, and the process has little left to do. */
#define HANGUP_GRACE_MS 1000

static bool is_listener;
static int connection = -1;
static pid_t last_guard;

void guard_agent(void)
{
	is_listener = true;
}

EXPORTED int accept(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	int accepted = NEXT(accept)(fd, address, size);
	int64_t give_up_ns = monotonic_ns() + LAST_END_WAIT_NS;

	if (!is_listener || accepted < 0)
		return accepted;
	/* It exists until the agent's handler of SIGCHLD has seen its end. */
	while (last_guard > 0 &&
	       waitid(P_PID, last_guard, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       monotonic_ns() < give_up_ns)
		usleep(LAST_END_POLL_US);
	connection = accepted;
	return accepted;
}

/* Returns whether the recording has ended well by itself. */
static bool await_end(pid_t recording, const sigset_t *signals)
{
	struct pollfd fds[] = { { signalfd(-1, signals, 0), POLLIN, 0 },
				{ connection, POLLRDHUP, 0 } };
	int status = -1;

	poll(fds, ARRAY_SIZE(fds), -1);
	poll(fds, 1, HANGUP_GRACE_MS);
	waitpid(recording, &status, WNOHANG);
	return !status;
}

__attribute__((noreturn)) static void guard(pid_t recording, const sigset_t *signals,
					    struct tracefs_state *state)
{
	bool has_ended_well = await_end(recording, signals);

	kill(-recording, SIGKILL);
	shutdown(connection, SHUT_RDWR);
	while (wait(NULL) > 0)
		;
	remove_leftovers();
	/* After a good recording, only the host's -k leaves anything on. */
	if (has_ended_well && !top_instance_is_idle())
		tracefs_state_forget(state);
	else
		tracefs_state_restore(state);
	_exit(0);
}

/* It returns in a new process, which does the recording. */
static void fork_under_guard(void)
{
	static struct tracefs_state state;
	sigset_t signals, old_mask;
	pid_t recording;

	if (instance_mount_tracefs() || tracefs_state_save(&state, (char *[]){ NULL }))
		return;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, &old_mask);
	/* So that we can wait for its recorders, too. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	recording = NEXT(fork)();
	/* On both sides, since either may run first. */
	if (recording >= 0)
		setpgid(recording, recording);
	if (recording > 0)
		guard(recording, &signals, &state);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

EXPORTED pid_t fork(void)
{
	pid_t child = NEXT(fork)();

	/* With -D, the agent forks before it has a connection. */
	if (!is_listener || connection < 0)
		return child;
	if (child) {
		last_guard = child;
		return child;
	}
	is_listener = false;
	fork_under_guard();
	return 0;
}
