// SPDX-License-Identifier: LGPL-2.1-or-later
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/fail.h"
#include "base/parallel.h"

/* Each thread has buffers of its own, so more would cost memory for little gain. */
#define THREADS_MAX 4

struct work {
	int (*job)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
	atomic_bool failed;
	char reason[FAILURE_MAX];
};

static void *work_loop(void *data)
{
	struct work *work = data;
	size_t index;

	while (!work->failed && (index = work->next++) < work->count) {
		if (work->job(work->context, index) && !atomic_exchange(&work->failed, true))
			memcpy(work->reason, failure(), strlen(failure()) + 1);
	}
	return NULL;
}

int parallel_for(size_t count, int (*job)(void *context, size_t index), void *context)
{
	struct work work = { .job = job, .context = context, .count = count };
	pthread_t helpers[THREADS_MAX - 1];
	size_t cpus = 1, started = 0;
	cpu_set_t allowed;

	if (!sched_getaffinity(0, sizeof(allowed), &allowed))
		cpus = CPU_COUNT(&allowed);
	while (started + 1 < THREADS_MAX && started + 1 < cpus && started + 1 < count &&
	       !pthread_create(&helpers[started], NULL, work_loop, &work))
		started++;
	work_loop(&work);
	while (started)
		pthread_join(helpers[--started], NULL);
	return work.failed ? fail("%s", work.reason) : 0;
}
