/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * All that we make in tracefs has its owner's process id in its name, so that the next run can
 * remove what a killed one left.
 */
#ifndef CLOCK_LEFTOVERS_H
#define CLOCK_LEFTOVERS_H

#include <stdbool.h>
#include <tracefs.h>

#define INSTANCE_PREFIX "tracesync-"
#define SYNTHETIC_PREFIX "tracesync_"

/* A synthetic event with this ending says that its owner switched the top instance on. */
#define SWITCHED_ON_SUFFIX "on"

/* Whether the top instance has no tracer and no event, and so takes only markers. */
bool top_instance_is_idle(void);

/* Whether a living process other than @pid has switched it on. */
bool other_switched_top_on(pid_t pid);

/* But for those of isolated CPUs: the kernel would run a kworker there, and wait for it. */
void shrink_buffers(struct tracefs_instance *instance, size_t size_kb);

/* Of an instance of ours, before it goes. */
void remove_triggers(struct tracefs_instance *instance);
void remove_instance(struct tracefs_instance *instance);

/* This process's synthetic events and their triggers in the top instance, once its instances are
 * gone. */
void remove_synthetic_events(void);

/* All of the above, and the instances, of processes that are gone. */
void remove_leftovers(void);

#endif
