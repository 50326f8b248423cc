// SPDX-License-Identifier: LGPL-2.1-or-later
/* Finding the row that claims a situation, and what is left if none does. */
#include <stdio.h>

#include "why/causes/claim.h"

const struct cause cause_unknown = { "unknown", CAUSE_IS_UNKNOWN, ROLE_NONE,
				     "record %s, unfiltered and without lost events (-b)" };
const char clause_unknown[] = "nothing tells what happened";

static enum steal_kind steal_kind(const struct situation *is)
{
	const struct thread *holder = is->holder;

	if (is->on_cpu->state == STEP_UNKNOWN || holder->task.pid <= 0)
		return holder->task.pid ? STEAL_UNKNOWN : STEAL_IDLE;
	if (holder->is_tracer)
		return STEAL_TRACING;
	if (!holder->owner)
		return holder->is_hidden ? STEAL_OTHER_VM : STEAL_TASK;
	if (holder->owner != is->thread->owner)
		return is->thread->owner ? STEAL_OTHER_VM : STEAL_TASK;
	return holder->vcpu && is->thread->vcpu ? STEAL_SIBLING : STEAL_VMM;
}

const char *steal_kind_name(enum steal_kind kind)
{
	static const char *const names[STEAL_KINDS] = { "host task", "sibling vCPU",	 "own VMM",
							"other VM",  "tracing overhead", "idle CPU",
							"unknown",   "host interrupt" };

	return names[kind];
}

/* Its name is what to record. */
static bool is_unknown(struct claim *claim)
{
	const struct replay *replay = claim->replay;
	const struct situation *is = claim->is;

	claim->step->state = STEP_UNKNOWN;
	claim->step->doubt = cause_unknown.remedy;
	if (lacks_host(claim) && is->on_cpu && is->on_cpu->state != STEP_UNKNOWN)
		return named(claim,
			     replay->recording->is_guest_alone || replay_has(replay, 0, ROLE_ENTRY)
				     ? "the host at that time"
				     : "kvm_entry");
	if (cpu_is(is, STEP_RUNNING) && is->on_cpu->pid && lacks_handlers(claim))
		return named(claim,
			     claim->is_guest ? "the guest's irq, irq_vectors" : "irq, irq_vectors");
	if (!replay_has(replay, is->machine, ROLE_SWITCH))
		return named(claim, "sched_switch, sched_waking");
	if (!replay_has(replay, is->machine, ROLE_WAKING))
		return named(claim, "sched_waking");
	if (!claim->is_guest && !replay_has(replay, 0, ROLE_ENTRY))
		return named(claim, "kvm_entry");
	if (is->need == NEED_CPU && is->own && is->own->flags & SLICE_GUESSED)
		return named(claim, "sched_switch, sched_migrate_task");
	if (is->need == NEED_NOTHING && is->own && is->own->state != STEP_UNKNOWN &&
	    !claim->is_guest)
		return named(claim, "hrtimer_start, hrtimer_expire_entry");
	return named(claim, claim->is_guest ? "the guest's sched_switch"
					    : "kvm_entry, kvm_exit, sched_switch");
}

const struct row *const families[] = { spinning_rows, firmware_rows, throttling_rows, sharing_rows,
				       memory_rows,   running_rows,  sleeping_rows,   NULL };

static const struct row *find_row(struct claim *claim)
{

	static const struct row unknown = { .cause = &cause_unknown,
					    STEP_UNKNOWN,
					    .clause = clause_unknown };
	int side = claim->is_guest ? GUEST : HOST;

	for (size_t i = 0; families[i]; i++) {
		for (const struct row *row = families[i]; row->claims; row++) {
			if (row->needs & claim->is->need && row->sides & side && row->claims(claim))
				return row;
		}
	}
	is_unknown(claim);
	return &unknown;
}

static enum step_state state_as_seen(const struct situation *is)
{
	if (is->need & (NEED_NOTHING | NEED_INTERRUPT) ||
	    (is->need == NEED_TO_RUN_ON && is_in_phase(is, STEP_HALTED)))
		return is_in_phase(is, STEP_HALTED)		   ? STEP_HALTED
		       : is->own && is->own->state == STEP_BLOCKED ? STEP_BLOCKED
								   : STEP_SLEEPING;
	return is->need == NEED_CPU ? STEP_RUNNABLE : STEP_RUNNING;
}

/* A real-time task waits for a lower one, which a task between the two keeps from running. */
static bool is_inverted(const struct situation *is)
{
	return is->waiter && is->own && is->need == NEED_CPU && !is->guest_need &&
	       cpu_is(is, STEP_RUNNING) && is->on_cpu->pid > 0 &&
	       is->waiter_prio < is->on_cpu->prio && is->on_cpu->prio <= is->own->prio;
}

int cause_of(struct replay *replay, const struct situation *is, struct step *step)
{
	struct claim claim = { replay, is, step, replay_is_guest(replay, is->machine), 0 };
	const struct row *row;
	bool is_steal = !claim.is_guest && is->need == NEED_CPU && is->holder;

	*step = (struct step){ is->time,
			       .doubt = is->doubt,
			       .machine = is->machine,
			       .task = is->thread->name,
			       .name = NO_NAME,
			       .waiter = NO_NAME,
			       .pid = is->holder ? is->holder->task.pid : is->thread->task.pid,
			       .vcpu = is->vcpu,
			       .stack = -1,
			       .guest_stack = -1,
			       .state = AS_SEEN,
			       .is_in_stall = is->is_in_stall,
			       .is_in_halt = is_in_phase(is, STEP_HALTED) &&
					     !(is->own && is->own->state == STEP_UNKNOWN),
			       .holder = is_steal ? is->holder->name : NO_NAME,
			       .host_cpu = is->cpu,
			       .holder_kind = is_steal ? steal_kind(is) : STEAL_UNKNOWN };
	if (is_steal && step->holder_kind == STEAL_OTHER_VM && is->holder->owner) {
		step->holder = names_intern(&replay->names, is->holder->owner->title, SIZE_MAX);
		claim.failed = MIN(step->holder, 0);
	}
	row = find_row(&claim);
	if (is_inverted(is))
		step->waiter = is->waiter->name;
	step->cause = row->cause;
	step->clause = row->clause;
	step->setting = row->setting;
	step->own_pid = is->thread->task.pid;
	step->remedy = step->remedy ?: row->remedy ?: row->cause->remedy;
	step->is_routine |= row->cause->traits & CAUSE_IS_ROUTINE;
	if (row->state == STEP_THROTTLED && is->own && !prio_is_realtime(is->own->prio))
		step->cgroup = is->thread->throttled_cgroup;
	if (step->state == AS_SEEN)
		step->state = row->state == AS_SEEN ? state_as_seen(is) : row->state;
	return claim.failed;
}

struct long_text clause_text(const char *format, const char *name)
{
	const char *slot = strstr(format, "%s");
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "%.*s%s%s", (int)(slot ? slot - format : INT_MAX), format,
		 !slot ? "" : name ?: "idle", slot ? slot + 2 : "");
	return out;
}

struct long_text step_aside(const struct replay *replay, const struct step *step)
{
	struct long_text out = { "" };

	if (step->waiter != NO_NAME && step->name != NO_NAME)
		snprintf(
			out.text, sizeof(out.text),
			" This is priority inversion: %s waited for %s, as for a lock that it held, and %s kept %s from running.",
			replay_name(replay, step->waiter), replay_name(replay, step->task),
			replay_name(replay, step->name), replay_name(replay, step->task));
	else if (step->cgroup)
		snprintf(out.text, sizeof(out.text), " The quota is that of the cgroup %.500s.",
			 fact_id(step->cgroup).text);
	else if (step->state == STEP_HANDLING && !replay->records_msrs &&
		 strcasestr(replay_name(replay, step->name) ?: "", "msr"))
		snprintf(out.text, sizeof(out.text),
			 " To see which MSR, record the host with -e kvm_msr.");
	else if (step->cause == &guest_task && step->state == STEP_RUNNING && !step->is_routine)
		snprintf(
			out.text, sizeof(out.text),
			" No event shows what slows a task that runs, such as an SMT sibling, cold caches or Intel's SMIs.");
	return out;
}

struct short_text cause_text(const struct replay *replay, const struct step *step)
{
	const char *name = replay_name(replay, step->name);
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s%s%s", step->cause->name,
		 !name				 ? ""
		 : step->cause == &cause_unknown ? "; record "
						 : ": ",
		 name ?: "");
	return out;
}
