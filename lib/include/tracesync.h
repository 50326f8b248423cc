/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * libtracesync: read the clocks that kernel traces use, and put times on a recording's timeline.
 *
 * Functions that return int return 0, or -1 with the reason in tracesync_error(). None prints or
 * exits. Any may be called from any thread, and in the child of a fork().
 */
#ifndef TRACESYNC_H
#define TRACESYNC_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Times are nanoseconds, except on the counter and on a trace clock that is the counter. */
enum tracesync_clock {
	TRACESYNC_COUNTER, /* the TSC, or arm64's architected counter */
	TRACESYNC_PERF,
	TRACESYNC_MONOTONIC,
	TRACESYNC_MONOTONIC_RAW,
	TRACESYNC_BOOTTIME,
	TRACESYNC_REALTIME,
	TRACESYNC_TAI,
	TRACESYNC_TRACE, /* the clock of tracefs's top instance, or of a recording's guest file */
};

#define TRACESYNC_ERROR_UNKNOWN INT64_MAX

struct tracesync_time {
	int64_t value;
	int64_t error; /* the truth is within this of the value, in the same unit */
};

/* Why this thread's latest call failed. Valid until its next call. */
const char *tracesync_error(void);

/* Allows a private tracefs instance for a moment, which the local and global trace clocks need. */
#define TRACESYNC_MAY_TRACE 1U

/**
 * tracesync_refresh - measure this machine's clocks, and publish the result to all threads
 * @flags: 0 or TRACESYNC_MAY_TRACE
 *
 * It takes about 20 ms, and never delays a reader. Call it before the next two functions; again
 * when their error has grown too large; and after a suspend, a migration, a step of the wall
 * clock or a change of the trace clock, which no error covers.
 */
int tracesync_refresh(unsigned int flags);

/**
 * tracesync_now - read a clock
 *
 * After a thread's first call this takes no lock, and for the counter, perf, local and global
 * clocks makes no system call. It fails if the latest refresh could not measure the clock.
 */
int tracesync_now(enum tracesync_clock clock, struct tracesync_time *now);

/* tracesync_convert - what clock @to showed, or will show, when clock @from showed @time */
int tracesync_convert(enum tracesync_clock from, int64_t time, enum tracesync_clock to,
		      struct tracesync_time *result);

struct tracesync_recording;

/**
 * tracesync_open - open a pair that tracesync record wrote or tracesync sync has seen
 *
 * It reads no events. Returns a recording for tracesync_close(), or NULL.
 */
struct tracesync_recording *tracesync_open(const char *host_path, const char *guest_path);

/* Takes NULL. No other call may be using @recording. */
void tracesync_close(struct tracesync_recording *recording);

/**
 * tracesync_map - the time that trace-cmd report shows for a time in the guest
 * @cpu: the guest CPU on which the clock was read, or -1 if that is not known
 *
 * The result is in nanoseconds, or in cycles if trace-cmd shows the recording in those. Clocks
 * other than TRACESYNC_TRACE need a recording made with tracesync on both sides.
 */
int tracesync_map(const struct tracesync_recording *recording, enum tracesync_clock clock, int cpu,
		  int64_t time, struct tracesync_time *host);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
