// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sched.h>
#include <string.h>

#include "base/io.h"
#include "base/timemath.h"
#include "clock/arch.h"
#include "clock/health.h"

#define SKEW_TRIES 3

bool counter_is_unstable(void)
{
	char line[256], *state;

	if (read_line(line, sizeof(line),
		      "/sys/devices/system/clocksource/clocksource0/available_clocksource"))
		return false;
	for (char *name = strtok_r(line, " ", &state); name; name = strtok_r(NULL, " ", &state)) {
		if (!strcmp(name, COUNTER_CLOCKSOURCE))
			return false;
	}
	return true;
}

static bool move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return !sched_setaffinity(0, sizeof(set), &set);
}

static int64_t went_back_cycles(int from, int to)
{
	int64_t before;

	if (!move_to(from))
		return 0;
	before = counter_read();
	return move_to(to) ? before - counter_read() : 0;
}

int64_t counter_skew_cycles(void)
{
	int home = sched_getcpu();
	int64_t worst = 0;
	cpu_set_t allowed;

	if (home < 0 || sched_getaffinity(0, sizeof(allowed), &allowed))
		return 0;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		for (int i = 0; cpu != home && CPU_ISSET(cpu, &allowed) && i < SKEW_TRIES; i++) {
			int64_t there = went_back_cycles(home, cpu),
				back = went_back_cycles(cpu, home);

			worst = MAX(worst, MAX(there, back));
		}
	}
	sched_setaffinity(0, sizeof(allowed), &allowed);
	return worst;
}
