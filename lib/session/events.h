/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The events that record adds: by default, and with each profile. */
#ifndef SESSION_EVENTS_H
#define SESSION_EVENTS_H

#include "base/text.h"

enum profile {
	PROFILE_DEFAULT = 1,
	PROFILE_LATENCY = 2,
	PROFILE_IO = 4,
	PROFILE_LOCKS = 8,
	PROFILE_MEMORY = 16,
	PROFILE_STACKS = 32,
	PROFILE_NET = 64,
};

#define PROFILE_NAMES "latency, io, net, locks, memory or stacks"

struct added_event {
	const char *system, *name;
	unsigned int host, guest; /* the profiles that add it on each side */
	bool is_optional; /* not every processor has it, so its lack is no news */
	const char *filter; /* or NULL */
	const char *stack_trigger; /* that the stacks profile puts on it; or NULL */
};

/* It ends with a NULL system. */
extern const struct added_event added_events[];

/* A filter for the timers that refill CPU quotas; empty if the kernel does not show them. */
void refill_filter_find(char *filter, size_t size);

/* Whether the value of an -e would switch on that event. A filter of ours would then be the user's
 * too. */
bool event_pattern_names(const char *pattern, const char *system, const char *name);

/* The bits of one name, or of several with commas; or 0. */
unsigned int profiles_parse(const char *names);

#endif
