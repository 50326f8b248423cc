/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * trace-cmd waits for a guest without any limit. The watchdog sees from outside, through /proc,
 * when it has been stuck on one for too long, and shuts its sockets to that guest. That works
 * whichever protocol runs, and even if the plugin could not register.
 */
#ifndef SESSION_WATCHDOG_H
#define SESSION_WATCHDOG_H

#include <sys/types.h>

#include "session/peer.h"
#include "session/request.h"

struct watchdog {
	pid_t pid;
	const struct request *request;
	warn_fn warn;
	uint64_t progress;
	int64_t progress_ns; /* when that last changed */
	int64_t joining_ns; /* since when the main thread has waited for another, or 0 */
	VEC(struct peer) cut;
};

/* Call about once a second. */
void watchdog_look(struct watchdog *watchdog);

/* End the recorder processes that outlived a trace-cmd of ours, in this run or a killed one. */
bool end_leftover_recorders(void); /* returns whether any was this process's */

#endif
