// SPDX-License-Identifier: LGPL-2.1-or-later
/* What a CPU does besides its task: interrupts, timers, idle states and spinning. */
#include <stdio.h>

#include "replay/handlers.h"

/* Past this many, all are forgotten. Most tasks keep their timer on their stack. */
#define TIMERS_MAX 65536
#define REQUESTS_MAX 65536

#define MINOR_BITS 20

/* Of contention_begin. A mutex's waiter spins only while the owner runs. */
#define LOCK_SPINS 0x01
#define LOCK_IS_MUTEX 0x20

static const struct softirq {
	const char *name;
	bool is_for_tick;
} softirqs[] = {
	{ "HI softirq", false },      { "TIMER softirq", true },  { "NET_TX softirq", false },
	{ "NET_RX softirq", false },  { "BLOCK softirq", false }, { "IRQ_POLL softirq", false },
	{ "TASKLET softirq", false }, { "SCHED softirq", true },  { "HRTIMER softirq", true },
	{ "RCU softirq", true },      { "softirq", false }, /* any other */
};

static const struct softirq *softirq_of(const struct event_kind *kind,
					const struct dat_cursor *cursor)
{
	return &softirqs[MIN(event_field(kind, cursor, 0), ARRAY_SIZE(softirqs) - 1)];
}

static int name_irq(struct replay *replay, const struct event_kind *kind,
		    const struct dat_cursor *cursor)
{
	/* The place of a string: its length, then its offset. */
	uint64_t place = event_field(kind, cursor, 1), offset = place & UINT16_MAX,
		 length = place >> 16;
	char name[NAME_SIZE];

	if (length && offset + length <= cursor->event.size)
		return names_intern(&replay->names, (const char *)cursor->event.data + offset,
				    length);
	snprintf(name, sizeof(name), "IRQ %d", (int)event_field(kind, cursor, 0));
	return names_intern(&replay->names, name, SIZE_MAX);
}

static int name_interrupt(struct replay *replay, const struct event_kind *kind,
			  const struct dat_cursor *cursor)
{
	if (kind->role == ROLE_IRQ_ENTRY)
		return name_irq(replay, kind, cursor);
	if (kind->role == ROLE_VECTOR_ENTRY)
		return names_intern(&replay->names, kind->name,
				    strlen(kind->name) - strlen("_entry"));
	return names_intern(&replay->names, softirq_of(kind, cursor)->name, SIZE_MAX);
}

static bool is_in_hardirq(const struct cpu_history *history)
{
	return history->depth && !(history->handlers[history->depth - 1].flags & SLICE_SOFTIRQ);
}

/* @softirq is NULL for a hard handler. */
static int enter(struct replay *replay, const struct lane *lane, int name,
		 const struct softirq *softirq)
{
	struct cpu_history *history = history_of(replay, lane);

	if (name < 0 || (replay->event_vcpu && vcpu_leave_guest(replay, replay->event_vcpu)))
		return -1;
	/* A handler never interrupts itself, so its last exit is missing, and so is its length. */
	for (int level = 0; level < history->depth; level++) {
		if (history->handlers[level].name == name || history->depth == INTERRUPT_DEPTH) {
			history->depth = 0;
			track_latest(&history->track, 0)->state = STEP_UNKNOWN;
		}
	}
	if (!history->depth)
		history->interrupted_since = replay->time;
	history->handlers[history->depth++] =
		(struct handler){ (int16_t)name, softirq ? SLICE_SOFTIRQ : 0,
				  softirq && softirq->is_for_tick };
	return cpu_add_slice(replay, lane->tag, (int)lane->cursor.cpu);
}

int on_interrupt_entry(struct replay *replay, const struct event_kind *kind,
		       const struct lane *lane)
{
	int name = name_interrupt(replay, kind, &lane->cursor);

	if (kind->role == ROLE_SOFTIRQ_ENTRY)
		return enter(replay, lane, name, softirq_of(kind, &lane->cursor));
	link_begin(replay, lane, name, kind->role == ROLE_IRQ_ENTRY ? name : NO_NAME);
	return enter(replay, lane, name, NULL);
}

int on_interrupt_exit(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct cpu_history *history = history_of(replay, lane);
	int cpu = (int)lane->cursor.cpu;

	if (!history->depth || is_in_hardirq(history) == (kind->role == ROLE_SOFTIRQ_EXIT))
		return 0;
	history->depth--;
	if (kind->role != ROLE_SOFTIRQ_EXIT)
		link_end(replay, history);
	history->is_past_softirq = kind->role == ROLE_SOFTIRQ_EXIT;
	history->task_flags &= ~SLICE_NO_RESCHED;
	if (!lane->cursor.file->lacks_flags && !event_needs_resched(&lane->cursor.event))
		history->task_flags |= SLICE_NO_RESCHED;
	if (cpu_add_slice(replay, lane->tag, cpu))
		return -1;
	return !history->depth && replay->hooks.interrupt_ends
		       ? replay->hooks.interrupt_ends(replay->context, lane->tag, cpu)
		       : 0;
}

/* This event comes after the handler, with its length. */
int on_nmi(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct cpu_history *history = history_of(replay, lane);
	const struct slice *before = track_latest(&history->track, 0);
	int64_t start = MAX(replay->time - (uint32_t)event_field(kind, &lane->cursor, 0),
			    before ? before->start : -TIME_LIMIT);

	if (enter(replay, lane, names_intern(&replay->names, "NMI", SIZE_MAX), NULL))
		return -1;
	track_latest(&history->track, 0)->start = MIN(start, replay->time);
	return on_interrupt_exit(replay, kind, lane);
}

int on_idle(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	uint64_t state = event_field(kind, &lane->cursor, 0);
	struct cpu_history *history = history_of(replay, lane);
	struct slice *idling = track_latest(&history->track, 0);

	/* Leaving a state is logged as state -1. */
	if (state > INT8_MAX)
		return 0;
	history->idle_state = (int16_t)state;
	if (idling && idling->state == STEP_RUNNING)
		idling->name = history->idle_state;
	return 0;
}

int on_lock(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct cpu_history *history = history_of(replay, lane);
	uint64_t lock = kind->role == ROLE_LOCK_BEGIN ? event_field(kind, &lane->cursor, 0) : 0;
	uint16_t label = (lock & (LOCK_SPINS | LOCK_IS_MUTEX)) == LOCK_SPINS ? SLICE_ON_LOCK : 0;

	if (label == (history->task_flags & SLICE_ON_LOCK))
		return 0;
	history->task_flags ^= SLICE_ON_LOCK;
	history->spinning_since = replay->time;
	return cpu_add_slice(replay, lane->tag, (int)lane->cursor.cpu);
}

uint64_t replay_request_key(const struct event_kind *kind, const struct lane *lane)
{
	uint64_t device = event_field(kind, &lane->cursor, 0) + ((uint64_t)lane->tag << 32),
		 sector = event_field(kind, &lane->cursor, 1);

	/* A flush is issued at sector 0, and completes at sector -1. */
	return device * UINT64_C(0x9e3779b97f4a7c15) + (sector == UINT64_MAX ? 0 : sector);
}

int on_block_issue(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_machine *host = replay->machines.at;

	if (host->issue_times.count > REQUESTS_MAX)
		index_free(&host->issue_times);
	return lane->tag ? 0
			 : index_set(&host->issue_times, replay_request_key(kind, lane),
				     replay->time - host->span.min);
}

int on_block_complete(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct slice *link = &history_of(replay, lane)->link;
	uint32_t device = (uint32_t)event_field(kind, &lane->cursor, 0);
	size_t issued =
		index_find(&replay->machines.at->issue_times, replay_request_key(kind, lane));
	char name[32];

	if (!link->link && event_is_in_interrupt(&lane->cursor.event))
		replay_link(replay, lane);
	link->flags |= SLICE_BLOCK_DONE;
	history_of(replay, lane)->request_issued =
		issued == INDEX_NONE ? -TIME_LIMIT
				     : replay->machines.at->span.min + (int64_t)issued;
	snprintf(name, sizeof(name), "disk %u:%u", device >> MINOR_BITS,
		 device % (1U << MINOR_BITS));
	link->name = (int16_t)names_intern(&replay->names, name, SIZE_MAX);
	return MIN(link->name, 0);
}

int on_timer_start(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_machine *machine = &replay->machines.at[lane->tag];
	const struct dat_cursor *cursor = &lane->cursor;
	int32_t pid = dat_event_pid(&cursor->event, cursor->big_endian);
	struct thread *thread = replay_find_thread(replay, lane->tag, pid);
	struct timer *timer;

	if (machine->timers.count == TIMERS_MAX) {
		machine->timers.count = 0;
		index_free(&machine->timer_by_address);
	}
	timer = index_item(&machine->timer_by_address, event_field(kind, cursor, 0),
			   &machine->timers, (struct timer){ 0 });
	if (!timer)
		return -1;
	*timer = (struct timer){ time_clamp((int64_t)event_field(kind, cursor, 1)), replay->time,
				 0 };
	if (event_field(kind, cursor, 3))
		timer->slack_ns = MAX(
			timer->expires_ns - time_clamp((int64_t)event_field(kind, cursor, 3)), 0);
	if (thread && function_is(machine, FUNCTION_SLEEP_TIMER, FUNCTION_SLEEP_TIMER + 1,
				  event_field(kind, cursor, 2))) {
		thread->has_sleep_timer = true;
		/* A sleep that a stop or the freezer broke off starts again, and is due when it was
		 * before. */
		timer->started = timer->expires_ns == thread->sleep_timer.expires_ns
					 ? thread->sleep_timer.started
					 : timer->started;
		thread->sleep_timer = *timer;
	}
	return 0;
}

/*
 * When the guest's clock read @now_ns. That is just before the event, unless the vCPU was stalled
 * between the two. The previous reading tells on which side of the stall this one lies.
 */
static int64_t time_of_reading(const struct replay *replay, const struct lane *lane, int64_t now_ns)
{
	const struct cpu_history *history = history_of(replay, lane);
	int64_t expected = time_clamp((wide_t)history->batch.time + now_ns - history->batch.now_ns),
		stalled = stalled_since(replay, lane);
	const struct replay_vcpu *vcpu =
		replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);
	/* A stall may be several exits in a row, and the guest ran a little before the last one. */
	bool is_before_stall = stalled < replay->time && vcpu && expected >= history->last_event &&
			       expected - MAX(stalled, vcpu->left_guest) < replay->time - expected;

	return is_before_stall ? expected : replay->time;
}

/*
 * The expiry tells how late the timer is by its own clock, so that clock need not be known. An
 * interrupt reads it once for all its timers, just before the first.
 */
static void link_timer(struct replay *replay, const struct lane *lane, struct timer *timer,
		       int64_t now_ns)
{
	struct cpu_history *history = history_of(replay, lane);

	if (now_ns != history->batch.now_ns) {
		history->batch.time = time_of_reading(replay, lane, now_ns);
		history->batch.now_ns = now_ns;
	}
	history->is_after_expiry = timer && timer->expires_ns;
	if (!history->is_after_expiry)
		return;
	history->timer_due = time_clamp(MAX(
		history->batch.time - MAX((wide_t)now_ns - timer->expires_ns, 0), timer->started));
	history->timer_started = timer->started;
	history->timer_slack = timer->slack_ns;
	timer->expires_ns = 0;
}

int on_timer(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_machine *machine = &replay->machines.at[lane->tag];
	struct cpu_history *history = history_of(replay, lane);
	const struct dat_cursor *cursor = &lane->cursor;
	size_t at = index_find(&machine->timer_by_address, event_field(kind, cursor, 1));
	uint64_t function = event_field(kind, cursor, 0);
	/* A guest's recording spares the handler's own entry, which this event follows closely. */
	bool begins_handler = machine->kinds.has_timer_exit && !machine->kinds.has_timer_entry &&
			      !is_in_hardirq(history) &&
			      (event_is_in_hardirq(&cursor->event) || cursor->file->lacks_flags);

	if (begins_handler) {
		int name = names_intern(&replay->names, "local_timer", SIZE_MAX);

		link_begin(replay, lane, name, NO_NAME);
		if (enter(replay, lane, name, NULL))
			return -1;
	}
	link_timer(replay, lane, at == INDEX_NONE ? NULL : &machine->timers.at[at],
		   time_clamp((int64_t)event_field(kind, cursor, 2)));
	if (function_is(machine, FUNCTION_CFS_REFILL, FUNCTION_RT_REFILL + 1, function))
		machine->refilled = replay->time;
	if (function_is(machine, FUNCTION_FAIR_SERVER, FUNCTION_FAIR_SERVER + 1, function))
		history->task_flags |= SLICE_FAIR_SERVER;
	return 0;
}
