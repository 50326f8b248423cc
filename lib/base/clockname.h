/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the name of an ftrace clock says about it. */
#ifndef BASE_CLOCKNAME_H
#define BASE_CLOCKNAME_H

#include <stdbool.h>
#include <string.h>

#define CLOCK_NAME_MAX 32
#define CLOCK_NAME_TSC "x86-tsc"

/* "tsc2nsec" is trace-cmd's name for x86-tsc with a conversion. */
static inline bool clock_counts_cycles(const char *clock)
{
	return !strcmp(clock, CLOCK_NAME_TSC) || !strcmp(clock, "tsc2nsec");
}

/* Why a trace clock cannot be synchronized, or NULL. */
static inline const char *clock_unusable_reason(const char *clock)
{
	if (!strcmp(clock, "counter"))
		return "it counts events, not time";
	if (!strcmp(clock, "uptime"))
		return "it moves only once a timer tick, far too coarsely to order events";
	return NULL;
}

#endif
