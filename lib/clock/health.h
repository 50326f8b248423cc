/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whether this machine's cycle counter can be trusted. */
#ifndef CLOCK_HEALTH_H
#define CLOCK_HEALTH_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the kernel has taken the counter off its list of clock sources. */
bool counter_is_unstable(void);

/*
 * The largest proven difference between two CPUs' counters, or 0. It is found by moving between
 * the CPUs, so a difference shorter than a migration goes unseen.
 */
int64_t counter_skew_cycles(void);

#endif
