/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The host's end of a session of our own, with one guest. The guest may send only what was asked
 * for and one trigger, and each answer has a size and a deadline.
 */
#ifndef WATCH_REMOTE_H
#define WATCH_REMOTE_H

#include "probe/prober.h"
#include "session/request.h"
#include "tracer/alarm.h"
#include "tracer/dump.h"

struct remote {
	const struct requested_guest *guest;
	struct wire wire;
	struct dat_layout layout;
	struct prober prober;
	struct spool spool;
	struct trigger trigger;
	char clock[CLOCK_NAME_MAX];
	uint64_t trace_id;
	int64_t buffer_kb; /* of all CPUs, at the start */
	int64_t asked_ns; /* for a heartbeat that is still to come, or 0 */
	int64_t answered_ns; /* when the last heartbeat that came was asked for */
	int64_t other_wakeup_ns; /* when one last said that not its timer had woken a watched task
				  */
	struct span
		stalls_ns; /* the ends of its vCPUs' stalls that are still to be judged; or zero */
	int64_t retry_ns; /* after a start that failed */
	char warning[160]; /* from a heartbeat, until the caller clears it */
	bool is_connected, has_plugin, has_prober, may_trigger;
};

/* It takes over @fd. Close it even after a failure of any of these. */
int remote_greet(struct remote *remote, const struct requested_guest *guest, int fd,
		 int64_t timeout_ns);
void remote_hang_up(struct remote *remote);
int remote_fetch_facts(struct remote *remote, struct writer *facts);
void remote_close(struct remote *remote);

/* Agree on the clocks. Of @settings, the caller gives the host's clock, the sources and the
 * timeout. */
int remote_prepare(struct remote *remote, struct prober_settings settings);
int remote_probe(struct remote *remote, bool spares_isolated);

/* Asking and waiting are apart, so that all guests can act at once. */
int remote_ask_start(struct remote *remote, const struct trace_settings *settings);
int remote_await_start(struct remote *remote, notes_t *notes);
int remote_ask(struct remote *remote, enum wire_type type);
int remote_await(struct remote *remote, enum wire_type type, int64_t timeout_ns);

/* Ask for a heartbeat unless one is due, and wait for it. */
int remote_await_heartbeat(struct remote *remote, int64_t timeout_ns);

/* Take the heartbeat or the trigger that is waiting. */
int remote_listen(struct remote *remote);

/* Into the spool, which is open. */
int remote_fetch(struct remote *remote, unsigned int dump_flags, uint64_t max_bytes);

uint64_t new_trace_id(void);

#endif
