/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A session of our own with all machines: arm them, wait for a trigger, stop them and fetch. */
#ifndef WATCH_WATCHER_H
#define WATCH_WATCHER_H

#include <signal.h>

#include "session/recorder.h"
#include "tracer/tracer.h"
#include "watch/remote.h"

enum wait_result {
	WAIT_TRIGGERED,
	WAIT_LOOK_DUE, /* only the events themselves can tell whether an episode was slow */
	WAIT_SIGNALLED, /* SIGUSR1 */
	WAIT_LOST_GUEST,
	WAIT_COMMAND_ENDED,
	WAIT_INTERRUPTED,
};

/* The caller zeroes it, and sets the recorder, whose request it carries out. */
struct watcher {
	struct recorder *recorder;
	struct tracer tracer;
	struct spool spool;
	VEC(struct remote) remotes; /* as the request's guests */
	int signal_fd;
	sigset_t old_mask;
	pid_t command;
	bool has_run_command, was_armed;
	size_t facts_at_look[2]; /* how many bytes there were before the last look, and this one */

	int64_t armed_mono_ns;

	/* Why the wait ended. */
	int64_t waited_ns; /* since it was armed */
	enum wait_result result;
	struct trigger trigger;
	const struct requested_guest *triggering_guest; /* NULL for the host */
};

/* Check the host. It opens no socket unless this process can trace. Close it even after a failure.
 */
int watcher_open(struct watcher *watcher);
int take_guest_facts(struct watcher *watcher, struct remote *remote);
void watcher_close(struct watcher *watcher);

/* The first time, every guest must answer. After that, one that is away is taken in on its return.
 */
int watcher_connect(struct watcher *watcher, int64_t timeout_ns);
int watcher_arm(struct watcher *watcher);

/* It starts the request's command, the first time. */
int watcher_wait(struct watcher *watcher);

/* Stop all machines, fill the spools, and probe. A guest that fails is left out, with a note. */
int watcher_collect(struct watcher *watcher);

/* The same while they go on tracing. Before the next wait, drop what the look before this had. */
int watcher_look(struct watcher *watcher);
void watcher_drop_older(struct watcher *watcher);

/* Wait for a signal. Returns whether it is SIGUSR1, and not one to end. */
bool watcher_pause(struct watcher *watcher);

/* Leave nothing in any machine's tracefs. The spools and the probes' results stay until the next
 * connecting. */
void watcher_disarm(struct watcher *watcher);

#endif
