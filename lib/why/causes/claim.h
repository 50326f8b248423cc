/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Private to causes/. A row claims a situation for its cause, and the first that does so wins. A
 * cause is certain only if the trace proves it, and the recorded events exclude its rivals.
 */
#ifndef WHY_CAUSES_CLAIM_H
#define WHY_CAUSES_CLAIM_H

#include "why/causes.h"

/* No idle state takes longer than this to leave. */
#define IDLE_EXIT_MAX_NS (2 * NS_PER_MS)

/* The fair scheduler gives every task of equal weight a turn within this: sched_latency_ns. */
#define FAIR_PERIOD_MAX_NS (24 * NS_PER_MS)

#define TO_SEE_HOST \
	"record the host as well, with its sched_switch, kvm_entry and kvm_exit throughout"
#define TO_SEE_SWITCHES "record the host with -e sched_switch, and without -P or a filter"
#define TO_SEE_MOVES "record with -e sched_migrate_task"
#define TO_SEE_QUOTAS "record with tracesync record, which keeps the counters of the VM's cgroups"
#define TO_SEE_REFILLS \
	"record the host with -e hrtimer_expire_entry, which shows when a quota is refilled"
#define TO_SEE_STACKS "record with --profile stacks,memory, which shows where it waits"
#define TO_SEE_EARLIER \
	"record from earlier on, and without lost events (-b), to rule out throttling"
#define TO_SEE_TIMERS \
	"record the host with -e timer -e cpu_idle, which shows when its timers were due"
#define TO_SEE_MEMORY \
	"record with tracesync record --profile memory, which shows why pages were missing"

#define HOST 1
#define GUEST 2
#define ANY_NEED (NEED_NOTHING | NEED_TO_RUN_ON | NEED_CPU | NEED_INTERRUPT)
#define HELD_UP (NEED_CPU | NEED_INTERRUPT)
#define AS_SEEN STEP_STATES

struct claim {
	struct replay *replay;
	const struct situation *is;
	struct step *step;
	bool is_guest;
	int failed;
};

struct row {
	int sides, needs;
	bool (*claims)(struct claim *claim);
	const struct cause *cause;
	enum step_state state;
	enum setting setting;
	const char *clause, *remedy;
};

/* Each ends with a zeroed row. */
extern const struct row spinning_rows[], firmware_rows[], throttling_rows[], sharing_rows[],
	memory_rows[], running_rows[], sleeping_rows[];

/* Those, in the order in which they are tried; then NULL. */
extern const struct row *const families[];

/* The causes that several files have rows for. */
extern const struct cause host_task, guest_task, own_vmm, storage;

static inline bool named(struct claim *claim, const char *text)
{
	claim->step->name = names_intern(&claim->replay->names, text, SIZE_MAX);
	claim->failed |= MIN(claim->step->name, 0);
	return true;
}

static inline bool named_by(struct claim *claim, int name)
{
	claim->step->name = name;
	return true;
}

static inline void doubt_if(struct claim *claim, bool is_in_doubt, const char *remedy)
{
	if (is_in_doubt && !claim->step->doubt)
		claim->step->doubt = remedy;
}

/* A guest's CPU that seems to do nothing may as well have been stalled by the host. */
static inline bool lacks_host(const struct claim *claim)
{
	return claim->is_guest && (!claim->is->phase || claim->is->phase->state == STEP_UNKNOWN);
}

/* The thread would have waited for such a task, whatever interrupted that. */
static inline bool holder_outranks(const struct situation *is)
{
	return is->need == NEED_CPU && prio_is_realtime(is->on_cpu->prio) &&
	       is->on_cpu->prio <= is->own->prio;
}

/* Whatever seems to run may be a handler on top of it, unless those are traced. */
static inline void doubt_unseen_rivals(struct claim *claim)
{
	const struct replay *replay = claim->replay;
	const struct situation *is = claim->is;

	doubt_if(claim, lacks_host(claim), TO_SEE_HOST);
	doubt_if(claim,
		 !replay_has(replay, is->machine, ROLE_SWITCH) ||
			 (!is->machine && replay->host->switches_are_filtered),
		 claim->is_guest ? "record the guest with -e sched_switch" : TO_SEE_SWITCHES);
	doubt_if(claim, !replay->machines.at[is->machine].shows_interrupts && !holder_outranks(is),
		 claim->is_guest ? "record the guest with -e irq, and on x86 -e irq_vectors"
				 : "record the host with -e irq, and on x86 -e irq_vectors");
	doubt_if(claim, is->need == NEED_CPU && is->own->flags & SLICE_GUESSED, TO_SEE_MOVES);
}

static inline bool is_in_phase(const struct situation *is, enum step_state state)
{
	return is->phase && is->phase->state == state;
}

static inline bool cpu_is(const struct situation *is, enum step_state state)
{
	return is->on_cpu && is->on_cpu->state == state;
}

static inline bool cpu_is_idle(const struct situation *is)
{
	return cpu_is(is, STEP_RUNNING) && !is->on_cpu->pid;
}

static inline bool is_asleep(const struct situation *is)
{
	return is->own &&
	       (is->own->state == STEP_SLEEPING || is->own->state == STEP_BLOCKED || is->own->link);
}

/* No normal task keeps an interrupt or a real-time task waiting, so unseen handlers are as likely.
 */
static inline bool lacks_handlers(const struct claim *claim)
{
	return !replay_has(claim->replay, claim->is->machine, ROLE_INTERRUPT_EXIT) &&
	       !replay_has(claim->replay, claim->is->machine, ROLE_TIMER);
}

static inline bool is_fair_wait(const struct situation *is)
{
	return is->need == NEED_CPU && !prio_is_realtime(is->own->prio) &&
	       !prio_is_realtime(is->on_cpu->prio);
}

static inline bool looks_like_quota(const struct situation *is)
{
	return is_fair_wait(is) &&
	       (is->survey.length > FAIR_PERIOD_MAX_NS || is->own->flags & SLICE_UNTIL_REFILL);
}

#endif
