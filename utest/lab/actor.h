/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the victims and the culprits of the lab's incidents have in common. */
#ifndef UTEST_LAB_ACTOR_H
#define UTEST_LAB_ACTOR_H

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define US 1000LL
#define MS 1000000LL
#define SECOND 1000000000LL
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static inline int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* In the counted lab, a cycle is a nanosecond. */
static inline int64_t now_cycles(void)
{
#ifdef __x86_64__
	return (int64_t)__builtin_ia32_rdtsc();
#else
	return now_ns();
#endif
}

static inline struct timespec timespec_of(int64_t ns)
{
	return (struct timespec){ ns / SECOND, ns % SECOND };
}

static inline void sleep_until(int64_t due_ns)
{
	struct timespec due = timespec_of(due_ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static inline void spin_for(int64_t ns)
{
	/* The emulator is slow to read a clock. */
	for (int64_t end_ns = now_ns() + ns; now_ns() < end_ns;) {
		for (volatile int i = 0; i < 100; i++)
			;
	}
}

static inline void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(!sched_setaffinity(0, sizeof(set), &set));
}

/* A @priority of 0 is the fair class. */
static inline void become(const char *name, int priority)
{
	prctl(PR_SET_NAME, name);
	MUST(!sched_setscheduler(0, priority ? SCHED_FIFO : SCHED_OTHER,
				 &(struct sched_param){ priority }));
}

static inline void await_signal(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigwaitinfo(&set, NULL);
}

/*
 * Go into the background once @prepare has returned, and wait there for SIGUSR1. So no program is
 * loaded while the recording runs. The PID is added to /tmp/actors.
 */
static inline void await_start(void (*prepare)(void))
{
	int ready[2];
	sigset_t all;
	FILE *actors;
	char byte;

	sigemptyset(&all);
	sigaddset(&all, SIGUSR1);
	sigaddset(&all, SIGUSR2);
	sigprocmask(SIG_BLOCK, &all, NULL);
	MUST(!pipe(ready));
	if (fork()) {
		close(ready[1]);
		exit(read(ready[0], &byte, 1) != 1);
	}
	prepare();
	actors = fopen("/tmp/actors", "a");
	MUST(actors && fprintf(actors, "%d\n", getpid()) > 0 && !fclose(actors));
	MUST(write(ready[1], "", 1) == 1);
	await_signal(SIGUSR1);
}

/* After SIGUSR2, which comes when the recording is over. */
static inline FILE *open_log(const char *path)
{
	FILE *log;

	await_signal(SIGUSR2);
	log = fopen(path, "w");
	MUST(log);
	return log;
}

#endif
