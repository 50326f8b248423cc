// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * An application in the lab's guest. Each stamp is taken between two trace markers and logged
 * without a PID: in a table for each clock, and to LTTng.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <lttng/tracef.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tracesync.h>
#include <unistd.h>
#include <x86intrin.h>

#define STAMPS 60

static const char *const clocks[] = { "monotonic", "realtime", "tsc", "perf", "trace" };

static int64_t read_clock(int index)
{
	struct tracesync_time time;
	struct timespec now;
	unsigned int cpu;

	if (index == 2)
		return (int64_t)__rdtscp(&cpu);
	if (index > 2)
		return tracesync_now(index == 3 ? TRACESYNC_PERF : TRACESYNC_TRACE, &time)
			       ? -1
			       : time.value;
	clock_gettime(index ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(void)
{
	int marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
	FILE *tables[5];
	cpu_set_t set;

	for (int index = 0; index < 5; index++) {
		tables[index] = fopen(clocks[index], "w");
		if (marker < 0 || !tables[index])
			return 1;
		fputs("time,cpu,text\n", tables[index]);
	}
	for (int stamp = 0; stamp < STAMPS; stamp++) {
		int64_t times[5];

		CPU_ZERO(&set);
		CPU_SET(stamp % 2, &set);
		if (sched_setaffinity(0, sizeof(set), &set) ||
		    (stamp % 20 == 0 && tracesync_refresh(TRACESYNC_MAY_TRACE)))
			return 1;
		dprintf(marker, "before %d\n", stamp);
		for (int index = 0; index < 5; index++)
			times[index] = read_clock(index);
		lttng_ust_tracef("stamp %d", stamp);
		dprintf(marker, "after %d\n", stamp);
		for (int index = 0; index < 5; index++)
			fprintf(tables[index], "%" PRId64 ",%d,stamp %d\n", times[index], stamp % 2,
				stamp);
		usleep(3000);
	}
	return 0;
}
