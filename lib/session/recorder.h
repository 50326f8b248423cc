/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Running trace-cmd record with the plugin, and sampling the host's clocks meanwhile. */
#ifndef SESSION_RECORDER_H
#define SESSION_RECORDER_H

#include "session/files.h"
#include "session/journal.h"
#include "session/state.h"
#include "session/tracecmd.h"
#include "session/watchdog.h"

/* The caller zeroes it, and sets the first two. */
struct recorder {
	struct request request;
	warn_fn warn;
	struct tracecmd tracecmd;
	struct watchdog watchdog;
	struct record_files files;
	struct tracefs_state tracefs;
	char journal_directory[PATH_MAX];
	struct sampler sampler;
	struct session session; /* the host's own clocks */
	struct journal journal;
	struct timespec started; /* by the clock of file times */
	notes_t notes;
	bool is_host_checked;
	bool has_host_trace; /* from this run, even if trace-cmd has failed */
};

/* Check that it can trace, and choose its clock. */
int recorder_check_host(struct recorder *recorder);

/* Add a snapshot of the host, or what a guest has @sent. The next round stores them. */
void recorder_add_host_facts(struct recorder *recorder);
void recorder_add_guest_facts(struct recorder *recorder, const char *guest,
			      const struct writer *sent);

/* Keep this thread off isolated CPUs, and off those to which the facts show vCPUs to be pinned. */
void recorder_leave_busy_cpus(const struct recorder *recorder);

/* Add a round to the host's own session, with the sampler open. A failure becomes a note. */
void recorder_sample_clocks(struct recorder *recorder);

/* With trace-cmd inspected: check the host, complete the request, and clear what a killed run left.
 */
int recorder_prepare(struct recorder *recorder);

/* Puts tracefs back at the end. Returns trace-cmd's exit status, as a shell would give it. */
int recorder_run(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

#endif
