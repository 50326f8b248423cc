// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>

#include "analyze/waits.h"

/* A CPU that goes idle just as a thread wakes comes back well within this. */
#define IDLE_RACE_NS NS_PER_MS

/* No idle state takes longer to leave. */
#define IDLE_EXIT_MAX_NS (10 * NS_PER_MS)

/* A refill takes the CPU from no task, so the thread returns at a tick: within this at HZ=100. */
#define REFILL_WINDOW_NS (10 * NS_PER_MS)

/* The fair scheduler's period grows by this with each doubling of the CPUs, up to eight. */
#define FAIR_PERIOD_NS (6 * NS_PER_MS)
#define TWO_TICKS_NS (8 * NS_PER_MS)

const char *cause_name(enum cause cause)
{
	static const char *const names[CAUSE_COUNT] = {
		"host task",
		"sibling vCPU",
		"own VMM",
		"other VM",
		"tracing overhead",
		"throttled",
		"host interrupt",
		"host blocked",
		"host wakeup latency",
		"halt polling",
		"lock holder preempted",
		"IPI target preempted",
		"exits",
		"unknown",
		"guest task",
	};

	return names[cause];
}

int waits_open(struct waits *waits)
{
	const struct replay *replay = waits->tasks->replay;
	int has_symbols;

	waits->refills[0].name = "sched_cfs_period_timer";
	waits->refills[1].name = "sched_rt_period_timer";
	waits->last_refill = -TIME_LIMIT;
	if (!replay_was_recorded(replay, 0, ROLE_TIMER, "hrtimer_expire_entry"))
		return 0;
	has_symbols = dat_find_symbols(recording_host(replay->recording)->file, waits->refills,
				       ARRAY_SIZE(waits->refills));
	/* A cut has the symbols of the timers that fired in it, and no others. */
	waits->knows_refills = has_symbols > 0 || !replay_has(replay, 0, ROLE_TIMER);
	return MIN(has_symbols, 0);
}

void waits_close(struct waits *waits)
{
	vec_free(&waits->turns);
	vec_free(&waits->interrupt_names);
}

void waits_see_timer(struct waits *waits, uint64_t function)
{
	if (!dat_symbol_holds(&waits->refills[0], function) &&
	    !dat_symbol_holds(&waits->refills[1], function))
		return;
	waits->last_refill = waits->tasks->replay->time;
	waits->refill_count++;
}

bool waits_know_refills(const struct waits *waits)
{
	return waits->knows_refills;
}

bool waits_refills_are_rare(const struct waits *waits)
{
	return (wide_t)waits->refill_count * REFILL_WINDOW_NS * 3 <=
	       span_width(waits->tasks->replay->machines.at[0].span);
}

static int add_turn(struct waits *waits, const struct wait *wait, const struct cpu_state *run,
		    struct span time)
{
	static const enum cause causes[STEAL_KINDS] = {
		CAUSE_HOST_TASK, CAUSE_SIBLING,	       CAUSE_OWN_VMM, CAUSE_OTHER_VM,
		CAUSE_TRACING,	 CAUSE_WAKEUP_LATENCY, CAUSE_UNKNOWN,
	};
	const struct task_info *info = task_info(waits->tasks, 0, &run->task);
	struct turn turn = { *run, time, .name = -1 };

	if (!info)
		return -1;
	turn.kind = steal_kind(info, wait->vm);
	turn.name = turn.kind == STEAL_OTHER_VM
			    ? names_intern(waits->tasks->names, info->owner->name, SIZE_MAX)
			    : info->name;
	turn.delay = (struct delay){ run->serves_tracer ? CAUSE_TRACING : causes[turn.kind],
				     run->task.pid > 0 ? turn.name : NO_NAME, .end = time.max };
	/* It may have waited elsewhere, or others may have run between two filtered switches. */
	if ((wait->has_moved && wait->was_woken && run->task.pid) ||
	    waits->tasks->replay->host->switches_are_filtered)
		turn.delay.flags = DELAY_UNPROVEN;
	return turn.name < 0 ? -1 : vec_push(&waits->turns, turn);
}

static int find_turns(struct waits *waits, const struct wait *wait)
{
	static const struct cpu_state unknown = { .task.pid = NO_PID, .prio = PRIO_UNKNOWN };
	const struct replay *replay = waits->tasks->replay;
	const struct cpu_state *run =
		wait->cpu < 0 ? NULL : &replay->machines.at[0].cpus.at[wait->cpu];
	struct span left = wait->time;

	waits->turns.count = 0;
	for (uint64_t back = 1; run && left.max > left.min; back++) {
		int64_t from = MAX(run->since, left.min);

		if (from < left.max && add_turn(waits, wait, run, (struct span){ from, left.max }))
			return -1;
		left.max = MIN(left.max, from);
		run = history_run(&replay->histories.at[wait->cpu], back);
	}
	return left.max > left.min ? add_turn(waits, wait, &unknown, left) : 0;
}

/* Whether the scheduler prefers the waiting thread, whatever their weights and groups. */
static bool would_preempt(const struct wait *wait, const struct turn *turn)
{
	return turn->kind == STEAL_IDLE || (wait->prio != PRIO_UNKNOWN && wait->prio < PRIO_FAIR &&
					    turn->run.prio > wait->prio);
}

static bool outranks(const struct wait *wait, const struct turn *turn)
{
	return turn->run.prio != PRIO_UNKNOWN && turn->run.prio < wait->prio;
}

/* A VM's threads usually share its quota, so it was not spent while one of them ran. */
static bool may_be_bystander(const struct wait *wait, const struct turn *turn)
{
	return turn->kind != STEAL_UNKNOWN &&
	       (!wait->is_vcpu || (turn->kind != STEAL_SIBLING && turn->kind != STEAL_VMM));
}

static void set_cause(struct turn *turn, enum cause cause, unsigned int flags)
{
	turn->delay = (struct delay){ cause, NO_NAME, flags, .end = turn->time.max };
}

/* The scheduler chose a task that the thread would preempt, so the thread was on no run queue. */
static bool find_passed_over(struct waits *waits, const struct wait *wait)
{
	struct turn *turns = waits->turns.at, *end = turns + waits->turns.count, *first = NULL,
		    *last = NULL;
	bool was_chosen = false, is_elsewhere;
	int64_t total = 0;

	for (struct turn *turn = turns; turn < end; turn++) {
		if (!would_preempt(wait, turn))
			continue;
		last = last ? last : turn;
		first = turn;
		was_chosen |= turn->run.since >= wait->time.min;
		total += turn->own;
	}
	if (!was_chosen || total < IDLE_RACE_NS)
		return false;
	/* Unless it left for that task itself, it may have been pulled to another CPU's queue. */
	is_elsewhere = wait->has_moved && (wait->was_woken || first + 1 < end);
	while (!is_elsewhere && first + 1 < end && may_be_bystander(wait, first + 1) &&
	       !outranks(wait, first + 1))
		first++;
	while (last > turns && may_be_bystander(wait, last - 1) && !outranks(wait, last - 1))
		last--;
	for (; last <= first; last++)
		set_cause(last, is_elsewhere ? CAUSE_UNKNOWN : CAUSE_THROTTLED, 0);
	return true;
}

/* The longest that a task keeps the CPU from another of equal weight. */
static int64_t fair_turn_ns(const struct replay *replay)
{
	size_t cpus = MIN(replay->machines.at[0].cpus.count, 8);

	return FAIR_PERIOD_NS * (cpus >= 8 ? 4 : cpus >= 4 ? 3 : cpus >= 2 ? 2 : 1) + TWO_TICKS_NS;
}

/* Look for signs of a quota in a span of turns that may all be bystanders'. */
static void find_signs(const struct waits *waits, const struct wait *wait, struct turn *last,
		       struct turn *first)
{
	struct span time = { first->time.min, last->time.max };
	const struct turn *longest = last;
	int64_t held = 0;
	unsigned int flags = 0;

	for (const struct turn *turn = last; turn <= first; turn++)
		longest = turn->own > longest->own ? turn : longest;
	for (const struct turn *turn = last; turn <= first; turn++)
		held += turn->run.task.pid == longest->run.task.pid ? turn->own : 0;
	if (waits->last_refill > time.min && waits->last_refill <= time.max &&
	    time.max - waits->last_refill <= REFILL_WINDOW_NS)
		flags |= DELAY_AT_REFILL;
	if (!outranks(wait, longest) &&
	    held > (would_preempt(wait, longest) ? IDLE_EXIT_MAX_NS
						 : fair_turn_ns(waits->tasks->replay)))
		flags |= DELAY_LONG_TURN;
	for (struct turn *turn = last; turn <= first; turn++) {
		/* Not even a difference in weights explains that. */
		if (flags & DELAY_LONG_TURN && !wait->has_moved && !outranks(wait, turn) &&
		    (would_preempt(wait, longest) || longest->run.prio > wait->prio))
			set_cause(turn, CAUSE_THROTTLED,
				  longest->kind == STEAL_IDLE && !(flags & DELAY_AT_REFILL)
					  ? DELAY_UNPROVEN
					  : 0);
		else if (turn->run.prio >= PRIO_FAIR || !outranks(wait, turn))
			turn->delay.flags |= flags;
	}
}

static int name_idle_states(struct waits *waits)
{
	vec_for_each(turn, &waits->turns) {
		char name[32];

		if (turn->delay.cause != CAUSE_WAKEUP_LATENCY || turn->run.idle_state < 0)
			continue;
		snprintf(name, sizeof(name), "idle state %d", turn->run.idle_state);
		turn->delay.name = names_intern(waits->tasks->names, name, SIZE_MAX);
		if (turn->delay.name < 0)
			return -1;
	}
	return 0;
}

struct wait vcpu_wait(const struct replay_vcpu *vcpu, int64_t now)
{
	return (struct wait){ vcpu->vm, { vcpu->since, now },	     vcpu->wait_cpu, vcpu->prio,
			      true,	vcpu->state == STATE_WAKING, vcpu->has_moved };
}

struct wait thread_wait(const struct thread *thread, const struct vm *vm, int cpu, int64_t now)
{
	return (struct wait){ vm,
			      { thread->since, now },
			      cpu,
			      thread->prio,
			      false,
			      thread->state == THREAD_WOKEN,
			      thread->has_moved };
}

int wait_explain(struct waits *waits, const struct wait *wait)
{
	struct interrupt_walk walk;
	struct turn *end;

	if (find_turns(waits, wait))
		return -1;
	if (span_width(wait->time) < IDLE_RACE_NS)
		return name_idle_states(waits);
	walk = replay_interrupts(waits->tasks->replay, wait->cpu);
	vec_for_each(turn, &waits->turns) {
		if (visit_interrupts(waits, &walk, turn->time, &turn->own, NULL, NULL))
			return -1;
	}
	if (find_passed_over(waits, wait))
		return name_idle_states(waits);
	end = waits->turns.at + waits->turns.count;
	for (struct turn *last = waits->turns.at, *first; last < end; last = first + 1) {
		for (first = last; first + 1 < end && may_be_bystander(wait, first) &&
				   may_be_bystander(wait, first + 1);)
			first++;
		if (may_be_bystander(wait, last))
			find_signs(waits, wait, last, first);
	}
	return name_idle_states(waits);
}

static int interrupt_name(struct waits *waits, int number)
{
	int *name;

	if (vec_extend(&waits->interrupt_names, (size_t)number + 1))
		return -1;
	name = &waits->interrupt_names.at[number];
	if (!*name)
		*name = 1 + names_intern(waits->tasks->names,
					 names_text(&waits->tasks->replay->interrupts, number),
					 SIZE_MAX);
	return *name - 1;
}

int visit_interrupts(struct waits *waits, struct interrupt_walk *walk, struct span time,
		     int64_t *rest, delay_fn visit, void *context)
{
	*rest = MAX(time.max - time.min, 0);
	while (time.max > time.min && interrupt_before(walk, time.max) &&
	       walk->at.time.max > time.min) {
		struct span part = span_meet(walk->at.time, time);
		struct delay delay = { CAUSE_INTERRUPT, interrupt_name(waits, walk->at.name), 0,
				       span_width(part), part.max };

		*rest -= delay.duration;
		time.max = part.min;
		if (delay.name < 0 || (visit && visit(context, delay)))
			return -1;
	}
	return 0;
}
