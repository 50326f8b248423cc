/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What to record: the guests, our own settings, and the arguments for trace-cmd record. */
#ifndef SESSION_REQUEST_H
#define SESSION_REQUEST_H

#include "session/events.h"
#include "session/settings.h"

struct requested_guest {
	char name[128]; /* as trace-cmd will call it */
	char peer[128]; /* its CID or address, if the command line says */
	char *unix_path; /* of the VMM's socket, or NULL; the CID is then made up */
	char *argument; /* what trace-cmd gets in place of that path */
	int64_t port; /* of trace-cmd's agent */
	const char *clock; /* or NULL for the host's */
	int64_t buffer_kb;
};

/* For a guest's number, which counts from 1 after the host's 0. */
enum {
	ALL_MACHINES = -1,
	ALL_GUESTS = -2,
	NO_MACHINE = -3, /* the recorder itself carries it out */
};

struct requested_choice {
	int machine;
	struct choice choice;
};

struct request {
	VEC(char *) argv; /* for trace-cmd, ending with NULL */
	VEC(struct requested_guest) guests;
	VEC(char *) instances; /* of -B */
	const char *output;
	const char *clock; /* the host's */
	unsigned int sources;
	int64_t interval_ms, timeout_ms;
	bool json, quiet, help;
	char refill_filter[128]; /* for the timers that refill CPU quotas; empty adds no timer */
	VEC(struct named_events {
		const char *pattern;
		bool is_guests;
	}) named_events; /* by -e */
	size_t host_event_count; /* that were added */
	unsigned int profiles; /* whose events are added */
	bool has_stock_profile; /* a --profile without one of our names */
	bool keeps_tracing; /* -k */
	bool follows_pids; /* -P or -F */

	/* For a session of our own. */
	const char *stock_option; /* the first that only trace-cmd knows, or NULL */
	char **command; /* or NULL */
	VEC(struct requested_choice) choices;
	int64_t buffer_kb, max_bytes;
	int64_t keep_ns; /* 0 keeps everything, by fetching it as it comes */
	int64_t count; /* of captures */
	struct asked_episodes {
		enum profile profile; /* that shows block requests, or packets; or 0 */
		const char *start_text, *end_text, *key; /* of spans; or NULL */
		int64_t limit_ns; /* or 0 */
	} asked; /* in place of wakeups */
};

/* Placeholders in argv, which request_complete() replaces. */
extern char host_additions[], instance_additions[], guest_additions[];

/* Whether the host has an event. */
typedef bool (*has_event_fn)(const char *system, const char *event);

/* Add the clock, which must be set by now, and the profiles' events. What is skipped is noted. */
int request_complete(struct request *request, has_event_fn has_event, notes_t *notes);
void request_free(struct request *request);

/* What the host (0) or a guest is to do in a session of our own. Free the choices even after a
 * failure. */
int request_settings(const struct request *request, int machine, struct trace_settings *settings);

/* Such a guest may run on another host, and on another kind of processor. */
static inline bool guest_has_address(const struct requested_guest *guest)
{
	return strpbrk(guest->peer, ".:") || !strcmp(guest->peer, "localhost");
}

bool request_has_unix(const struct request *request);

/* The name of the guest at @peer, or @peer itself. */
const char *request_guest_name(const struct request *request, const char *peer);

#endif
