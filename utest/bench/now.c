// SPDX-License-Identifier: LGPL-2.1-or-later
/* The cost of tracesync_now() beside clock_gettime(), alone and while another thread refreshes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tracesync.h>

#define CALLS 2000000
#define TURNS 15

static atomic_int refreshes, stop;

static double thread_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* In turns, so that both meet the same weather. */
static void measure(const char *when)
{
	double ours[TURNS], theirs[TURNS];
	struct tracesync_time time;
	struct timespec now;

	for (int turn = 0; turn < TURNS; turn++) {
		double start = thread_ns();

		for (int call = 0; call < CALLS; call++)
			tracesync_now(TRACESYNC_PERF, &time);
		ours[turn] = (thread_ns() - start) / CALLS;
		start = thread_ns();
		for (int call = 0; call < CALLS; call++)
			clock_gettime(CLOCK_MONOTONIC, &now);
		theirs[turn] = (thread_ns() - start) / CALLS;
	}
	qsort(ours, TURNS, sizeof(*ours), compare);
	qsort(theirs, TURNS, sizeof(*theirs), compare);
	printf("perf clock, %s: %.1f ns a call, %.2f times clock_gettime(CLOCK_MONOTONIC)\n", when,
	       ours[TURNS / 2], ours[TURNS / 2] / theirs[TURNS / 2]);
}

static void *refresh(void *unused)
{
	while (!stop)
		refreshes += !tracesync_refresh(0);
	return unused;
}

int main(void)
{
	struct tracesync_time time;
	pthread_t refresher;

	if (tracesync_refresh(0) || tracesync_now(TRACESYNC_PERF, &time)) {
		fprintf(stderr, "%s\n", tracesync_error());
		return 1;
	}
	measure("alone");
	pthread_create(&refresher, NULL, refresh, NULL);
	measure("during refreshes");
	stop = 1;
	pthread_join(refresher, NULL);
	printf("(%d refreshes)\n", refreshes);
	return 0;
}
