// SPDX-License-Identifier: LGPL-2.1-or-later
/* A runnable thread that its scheduler does not allow to run. */
#include "why/causes/claim.h"

#define KERNEL_WITH_CORE_SCHEDULING 514
#define KERNEL_WITH_FAIR_SERVER 612

static const char raise_rt_runtime[] =
	"raise sched_rt_runtime_us, or let the real-time tasks sleep more";

/* A scheduler chooses a lower class over a real-time task only if that is not allowed to run. */
static bool realtime_gave_way(const struct situation *is)
{
	return is->need == NEED_CPU && prio_is_realtime(is->own->prio) && is->on_cpu &&
	       is->on_cpu->state != STEP_UNKNOWN && is->on_cpu->prio >= PRIO_FAIR &&
	       !(is->own->flags & SLICE_GUESSED) && is->on_cpu->flags & SLICE_OVER_REALTIME;
}

static bool is_fair_servers_turn(const struct replay *replay, const struct situation *is)
{
	return realtime_gave_way(is) && is->on_cpu->pid &&
	       (is->on_cpu->flags & SLICE_FAIR_SERVER ||
		replay->machines.at[is->machine].kernel >= KERNEL_WITH_FAIR_SERVER);
}

/* Only the scheduler's own choice counts: a CPU that was idle already may just be slow to wake. */
static bool idled_by_choice(const struct situation *is)
{
	return is->need == NEED_CPU && !(is->own->flags & (SLICE_WOKEN | SLICE_GUESSED)) &&
	       is->time.max <= is->survey.idle_until;
}

bool cause_is_in_guest(const struct replay *replay, const struct situation *is)
{
	return (realtime_gave_way(is) && !is_fair_servers_turn(replay, is)) || idled_by_choice(is);
}

static bool fair_server_ran(struct claim *claim)
{
	if (!is_fair_servers_turn(claim->replay, claim->is) || !cpu_is(claim->is, STEP_RUNNING))
		return false;
	doubt_unseen_rivals(claim);
	return named_by(claim, claim->is->holder->name);
}

static bool used_up_rt_runtime(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!realtime_gave_way(is) || is_fair_servers_turn(claim->replay, is))
		return false;
	doubt_if(
		claim,
		is->on_cpu->pid && !claim->replay->machines.at[is->machine].kernel &&
			!(is->own->flags & SLICE_UNTIL_REFILL),
		"record with tracesync record, which keeps the kernel's version, to rule out the fair server");
	return named_by(claim, is->thread->name);
}

/* Core scheduling also idles a CPU beside a runnable task, for the sake of its SMT sibling. */
static bool may_force_idle(const struct replay *replay)
{
	int kernel = replay->machines.at[0].kernel;

	return (!kernel || kernel >= KERNEL_WITH_CORE_SCHEDULING) && !replay->has_smt_off;
}

static bool idled_beside_it(struct claim *claim)
{
	const struct situation *is = claim->is;
	bool is_too_long_for_wakeup =
		is->survey.idle_time >
			(is->thread->throttled_ns > 0 ? IDLE_EXIT_MAX_NS : FAIR_PERIOD_MAX_NS) &&
		is->time.max <= is->survey.idle_until && is->own->flags & SLICE_WOKEN &&
		!prio_is_realtime(is->own->prio);
	bool has_proof = is->thread->throttled_ns > 0 || is->own->flags & SLICE_UNTIL_REFILL;

	if (claim->is_guest)
		return idled_by_choice(is) && named_by(claim, is->thread->name);
	if (!idled_by_choice(is) && !(is_too_long_for_wakeup && is->thread->throttled_ns))
		return false;
	doubt_if(claim, !has_proof && (may_force_idle(claim->replay) || !idled_by_choice(is)),
		 is->thread->throttled_ns ? TO_SEE_QUOTAS : TO_SEE_REFILLS);
	doubt_if(claim, claim->replay->host->switches_are_filtered, TO_SEE_SWITCHES);
	return named_by(claim, is->thread->name);
}

/* A task that uses a throttled thread's CPU looks like one that takes it. The counters tell. */
static bool has_counted_throttling(struct claim *claim)
{
	const struct situation *is = claim->is;

	return is->thread->throttled_ns >= is->survey.length / 2 && looks_like_quota(is) &&
	       named_by(claim, is->thread->name);
}

/* A guest halts with a runnable task only if it may not run that, or has missed a reschedule. */
static bool halted_beside_it(struct claim *claim)
{
	if (claim->is->guest_need != NEED_CPU || !is_in_phase(claim->is, STEP_HALTED) ||
	    claim->is->own->state == STEP_UNKNOWN)
		return false;
	claim->step->state = STEP_HALTED;
	doubt_if(
		claim, true,
		"record the guest with -e hrtimer_expire_entry -e ipi, to tell a quota from a missed reschedule");
	return true;
}

static const struct cause throttled = { "throttled", 0, ROLE_NONE,
					"raise the quota in its cgroup's cpu.max" };
static const struct cause guest_throttled = {
	"guest throttled", 0, ROLE_NONE, "raise the quota in its cgroup's cpu.max, in the guest"
};

/* clang-format off */
const struct row throttling_rows[] = {
	{ HOST, NEED_CPU, fair_server_ran, &host_task, AS_SEEN,
	  .clause = "the fair server let the host task %s run before real-time ones",
	  "move it to another CPU, or lower the fair server's runtime",
	  .setting = SETTING_CULPRITS_CPUS },
	{ GUEST, NEED_CPU, fair_server_ran, &guest_task, AS_SEEN,
	  .clause = "the fair server let the guest task %s run before real-time ones",
	  "move it to another CPU, or lower the fair server's runtime, in the guest" },
	{ HOST, NEED_CPU, used_up_rt_runtime, &throttled, STEP_THROTTLED,
	  .clause = "the real-time host thread %s was throttled", raise_rt_runtime,
	  .setting = SETTING_RT_RUNTIME },
	{ GUEST, NEED_CPU, used_up_rt_runtime, &guest_throttled, STEP_THROTTLED,
	  .clause = "the guest throttled its real-time task %s", raise_rt_runtime,
	  .setting = SETTING_RT_RUNTIME },
	{ HOST, NEED_CPU, idled_beside_it, &throttled, STEP_THROTTLED,
	  .clause = "the host thread %s was throttled", .setting = SETTING_QUOTA },
	{ GUEST, NEED_CPU, idled_beside_it, &guest_throttled, STEP_THROTTLED,
	  .clause = "the guest throttled its task %s" },
	{ HOST, NEED_CPU, has_counted_throttling, &throttled, STEP_THROTTLED,
	  .clause = "the host thread %s was throttled", .setting = SETTING_QUOTA },
	{ HOST, NEED_NOTHING, halted_beside_it, &guest_throttled, AS_SEEN,
	  .clause = "the guest left its vCPU halted beside a runnable task" },
	{ 0 },
};
/* clang-format on */
