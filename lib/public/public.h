/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the two halves of the public library share. */
#ifndef PUBLIC_PUBLIC_H
#define PUBLIC_PUBLIC_H

#include "base/fail.h"
#include "clock/reading.h"
#include "tracesync.h"

_Static_assert((int)TRACESYNC_TAI == USER_TAI && (int)TRACESYNC_TRACE == USER_CLOCK_COUNT,
	       "the public clocks are the user clocks, and then the trace clock");

static inline int check_arguments(enum tracesync_clock clock, int64_t time)
{
	if ((unsigned int)clock > TRACESYNC_TRACE)
		return fail("there is no clock %d", (int)clock);
	return time_is_valid(time) ? 0 : fail("the time is beyond 2^62");
}

static inline struct tracesync_time public_time(int64_t best, struct span range)
{
	return (struct tracesync_time){ best, span_is_bounded(range) ? span_distance(range, best)
								     : TRACESYNC_ERROR_UNKNOWN };
}

#endif
