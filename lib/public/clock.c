// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * The published snapshot never changes: a refresh swaps the pointer, waits for the readers that
 * may still hold the old one, and frees that. The bulletproof flavour of RCU needs no help from
 * the threads of a program that we do not own.
 */
#include <pthread.h>
#include <urcu/urcu-bp.h>

#include "base/vec.h"
#include "clock/arch.h"
#include "clock/snapshot.h"
#include "public/public.h"

static struct snapshot *published;

__attribute__((constructor)) static void prepare_for_forks(void)
{
	pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child);
}

const char *tracesync_error(void)
{
	return failure();
}

int tracesync_refresh(unsigned int flags)
{
	struct snapshot *snapshot;
	int ret;

	if (flags & ~TRACESYNC_MAY_TRACE)
		return fail("unknown flags %#x", flags);
	snapshot = alloc_zeroed(1, sizeof(*snapshot));
	if (!snapshot)
		return -1;
	ret = snapshot_take(snapshot, flags & TRACESYNC_MAY_TRACE);
	if (!ret) {
		snapshot = rcu_xchg_pointer(&published, snapshot);
		urcu_bp_synchronize_rcu();
	}
	free(snapshot);
	return ret;
}

/* Returns the clock's line in the snapshot, or -1. */
static inline int find_line(const struct snapshot *snapshot, enum tracesync_clock clock)
{
	int line;

	if (!snapshot)
		return fail("call tracesync_refresh() first");
	line = clock == TRACESYNC_TRACE ? snapshot->trace_clock : (int)clock;
	if (line < 0)
		return fail("the trace clock is not known: %s", snapshot->trace_absent);
	if (!line_is_known(&snapshot->lines[line]))
		return fail("the %s clock is not known: %s",
			    line < USER_CLOCK_COUNT ? user_clock_name(line)
						    : snapshot_trace_name(line),
			    snapshot->lines[line].absent);
	return line;
}

/* snapshot_convert() from the counter, without its divisions and with a symmetric error. */
static inline struct tracesync_time read_line_now(const struct snapshot *snapshot, int index)
{
	const struct clock_line *line = &snapshot->lines[index];
	int64_t cycles = counter_read_fast(), since = cycles - line->reading.cycles.min;

	if (index == USER_COUNTER)
		return (struct tracesync_time){ cycles, 0 };
	if (index == USER_PERF && snapshot->scale.has_zero)
		return (struct tracesync_time){ (int64_t)scale_to_ns(&snapshot->scale, cycles), 0 };
	return (struct tracesync_time){
		line->reading.clock_ns +
			(int64_t)((wide_t)(since - line->half_width_cycles) * line->ns_per_cycle >>
				  RATE_BITS),
		line->error_ns +
			(int64_t)((wide_t)llabs(since) * line->error_ns_per_cycle >> RATE_BITS),
	};
}

int tracesync_now(enum tracesync_clock clock, struct tracesync_time *now)
{
	const struct snapshot *snapshot;
	int line;

	if (check_arguments(clock, 0))
		return -1;
	urcu_bp_read_lock();
	snapshot = rcu_dereference(published);
	line = find_line(snapshot, clock);
	if (line >= USER_MONOTONIC && line < USER_CLOCK_COUNT)
		*now = (struct tracesync_time){ posix_clock_ns(line), 0 };
	else if (line >= 0)
		*now = read_line_now(snapshot, line);
	urcu_bp_read_unlock();
	return line < 0 ? -1 : 0;
}

int tracesync_convert(enum tracesync_clock from, int64_t time, enum tracesync_clock to,
		      struct tracesync_time *result)
{
	const struct snapshot *snapshot;
	int source, target;
	struct span range;

	if (check_arguments(from, time) || check_arguments(to, 0))
		return -1;
	urcu_bp_read_lock();
	snapshot = rcu_dereference(published);
	source = find_line(snapshot, from);
	target = source < 0 ? -1 : find_line(snapshot, to);
	if (target >= 0) {
		time = snapshot_convert(snapshot, source, time, target, &range);
		*result = public_time(time, range);
	}
	urcu_bp_read_unlock();
	return target < 0 ? -1 : 0;
}
