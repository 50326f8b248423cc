// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * The causes, and the rows that claim a situation for one. The first row that fits wins. A cause is
 * certain only if the trace proves it, and the recorded events exclude its rivals.
 */
#include <stdio.h>

#include "why/causes.h"

/* No idle state takes longer than this to leave. */
#define IDLE_EXIT_MAX_NS (2 * NS_PER_MS)

/* The fair scheduler gives every task of equal weight a turn within this: sched_latency_ns. */
#define FAIR_PERIOD_MAX_NS (24 * NS_PER_MS)

#define KERNEL_WITH_CORE_SCHEDULING 514
#define KERNEL_WITH_FAIR_SERVER 612

/* clang-format off */
const struct cause cause_unknown = { "unknown", CAUSE_IS_UNKNOWN, ROLE_NONE,
	"record %s, unfiltered and without lost events (-b)" };
const char clause_unknown[] = "nothing tells what happened";

static const struct cause
	host_task = { "host task", 0, ROLE_NONE, "pin them to different CPUs, or raise the vCPUs' priority" },
	sibling = { "sibling vCPU", CAUSE_IS_SIBLING, ROLE_NONE, "give each vCPU a host CPU of its own, or use fewer" },
	own_vmm = { "own VMM", 0, ROLE_NONE, "pin emulator, I/O and vhost threads away from the vCPUs" },
	other_vm = { "other VM", 0, ROLE_NONE, "pin the VMs to different CPUs, or overcommit less" },
	tracing = { "tracing overhead", CAUSE_IS_TRACING, ROLE_NONE, "give the tracer a CPU of its own" },
	throttled = { "throttled", 0, ROLE_NONE, "raise the quota in its cgroup's cpu.max" },
	host_interrupt = { "host interrupt", 0, ROLE_INTERRUPT_EXIT, "move it, or the work behind it, off the vCPUs' CPUs" },
	host_blocked = { "host blocked", 0, ROLE_NONE, "remove what it waits for" },
	wakeup_latency = { "host wakeup latency", CAUSE_IS_ROUTINE, ROLE_NONE,
		"forbid deep idle states through /dev/cpu_dma_latency, or raise halt_poll_ns" },
	halt_polling = { "halt polling", CAUSE_IS_ROUTINE | CAUSE_DELAYS_NOBODY, ROLE_NONE,
		"lower kvm.halt_poll_ns if the host needs that time" },
	lock_holder = { "lock holder preempted", CAUSE_IS_SPIN, ROLE_NONE,
		"give each vCPU a host CPU of its own, and keep paravirtual spinlocks on" },
	ipi_target = { "IPI target preempted", CAUSE_IS_SPIN, ROLE_NONE,
		"give each vCPU a host CPU of its own, and keep kvm-pv-tlb-flush on" },
	exits = { "exits", 0, ROLE_NONE, "make the guest do that less often" },
	storage = { "storage", 0, ROLE_NONE, "use a faster disk, or raise its limits" },
	firmware = { "firmware", 0, ROLE_NONE, "turn the sources of SMIs off in the host's firmware" },
	guest_task = { "guest task", 0, ROLE_NONE, "pin them to different CPUs in the guest, or change their priorities" },
	guest_interrupt = { "guest interrupt", 0, ROLE_NONE, "move it, or the work behind it, to another CPU of the guest" },
	guest_throttled = { "guest throttled", 0, ROLE_NONE, "raise the quota in its cgroup's cpu.max, in the guest" };

static const char
	to_see_host[] = "record the host as well, with its sched_switch, kvm_entry and kvm_exit throughout",
	to_see_switches[] = "record the host with -e sched_switch, and without -P or a filter",
	to_see_moves[] = "record with -e sched_migrate_task",
	to_see_quotas[] = "record with tracesync record, which keeps the counters of the VM's cgroups",
	to_see_refills[] = "record with --profile latency, which shows when a quota is refilled",
	to_see_stacks[] = "record the host with trace-cmd record -T -e sched_switch, whose stacks show where it waits",
	to_see_earlier[] = "record from earlier on, and without lost events (-b), to rule out throttling",
	to_see_timers[] = "record with --profile latency, which shows when the host's timers were due",
	raise_rt_runtime[] = "raise sched_rt_runtime_us, or let the real-time tasks sleep more",
	shorten_section[] = "shorten what it does in the kernel, or move it to another CPU";
/* clang-format on */

struct claim {
	struct replay *replay;
	const struct situation *is;
	struct step *step;
	bool is_guest;
	int failed;
};

static bool named(struct claim *claim, const char *text)
{
	claim->step->name = names_intern(&claim->replay->names, text, SIZE_MAX);
	claim->failed |= MIN(claim->step->name, 0);
	return true;
}

static bool named_by(struct claim *claim, int name)
{
	claim->step->name = name;
	return true;
}

static void doubt_if(struct claim *claim, bool is_in_doubt, const char *remedy)
{
	if (is_in_doubt && !claim->step->doubt)
		claim->step->doubt = remedy;
}

/* A guest's CPU that seems to do nothing may as well have been stalled by the host. */
static bool lacks_host(const struct claim *claim)
{
	return claim->is_guest && (!claim->is->phase || claim->is->phase->state == STEP_UNKNOWN);
}

/* The thread would have waited for such a task, whatever interrupted that. */
static bool holder_outranks(const struct situation *is)
{
	return is->need == NEED_CPU && prio_is_realtime(is->on_cpu->prio) &&
	       is->on_cpu->prio <= is->own->prio;
}

/* Whatever seems to run may be a handler on top of it, unless those are traced. */
static void doubt_unseen_rivals(struct claim *claim)
{
	const struct replay *replay = claim->replay;
	const struct situation *is = claim->is;

	doubt_if(claim, lacks_host(claim), to_see_host);
	doubt_if(claim,
		 !replay_has(replay, is->machine, ROLE_SWITCH) ||
			 (!is->machine && replay->host->switches_are_filtered),
		 claim->is_guest ? "record the guest with -e sched_switch" : to_see_switches);
	doubt_if(claim, !replay->machines.at[is->machine].shows_interrupts && !holder_outranks(is),
		 claim->is_guest ? "record the guest with -e irq, and on x86 -e irq_vectors"
				 : "record the host with -e irq, and on x86 -e irq_vectors");
	doubt_if(claim, is->need == NEED_CPU && is->own->flags & SLICE_GUESSED, to_see_moves);
}

static bool is_in_phase(const struct situation *is, enum step_state state)
{
	return is->phase && is->phase->state == state;
}

static bool cpu_is(const struct situation *is, enum step_state state)
{
	return is->on_cpu && is->on_cpu->state == state;
}

static bool cpu_is_idle(const struct situation *is)
{
	return cpu_is(is, STEP_RUNNING) && !is->on_cpu->pid;
}

static enum steal_kind steal_kind(const struct situation *is)
{
	const struct thread *holder = is->holder;

	if (is->on_cpu->state == STEP_UNKNOWN || holder->task.pid <= 0)
		return holder->task.pid ? STEAL_UNKNOWN : STEAL_IDLE;
	if (holder->is_tracer)
		return STEAL_TRACING;
	if (!holder->owner)
		return STEAL_TASK;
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

/* Spinning */

static int64_t time_runnable(const struct thread *thread, struct span time)
{
	struct track_cursor cursor = track_cursor_of(&thread->track, time);
	const struct slice *slice;
	int64_t sum = 0;

	while ((slice = track_previous(&cursor, &time)))
		sum += slice->state == STEP_RUNNABLE ? span_width(time) : 0;
	return sum;
}

/* A sibling was kept from a CPU for most of that time, or has only now got the spinner's. */
static bool spins_for_sibling(struct claim *claim, uint16_t label, const char *to_be_sure)
{
	const struct situation *is = claim->is;
	char name[32];

	if (!(is->labels & label) || !is->vcpu)
		return false;
	vec_for_each(other, &is->vcpu->vm->cpus) {
		if (other == is->vcpu || !other->thread ||
		    (other->thread != is->holder &&
		     2 * time_runnable(other->thread, is->time) < span_width(is->time)))
			continue;
		snprintf(name, sizeof(name), "vCPU %d", other->number);
		doubt_if(claim, is->labels & SLICE_GUESSED, to_be_sure);
		claim->step->is_in_stall = true;
		claim->step->is_in_halt = false;
		return named(claim, name);
	}
	return false;
}

static bool spins_on_lock(struct claim *claim)
{
	return spins_for_sibling(claim, SLICE_ON_LOCK, "record with --profile locks");
}

static bool spins_on_ipi(struct claim *claim)
{
	return spins_for_sibling(claim, SLICE_ON_IPI, "record the host with -e kvm_apic_ipi");
}

/* AMD logs the exit after the handler, so the SMI is within the time that seems the guest's. */
static bool ends_in_smi(struct claim *claim)
{
	if (!(claim->is->labels & SLICE_IN_FIRMWARE) || !is_in_phase(claim->is, STEP_RUNNING))
		return false;
	claim->step->is_in_stall = true;
	doubt_if(claim, true,
		 "record the host with the hwlat tracer, which measures how long its SMIs take");
	return named(claim, "SMI");
}

/* Throttling */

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
		 is->thread->throttled_ns ? to_see_quotas : to_see_refills);
	doubt_if(claim, claim->replay->host->switches_are_filtered, to_see_switches);
	return named_by(claim, is->thread->name);
}

static bool is_fair_wait(const struct situation *is)
{
	return is->need == NEED_CPU && !prio_is_realtime(is->own->prio) &&
	       !prio_is_realtime(is->on_cpu->prio);
}

static bool looks_like_quota(const struct situation *is)
{
	return is_fair_wait(is) &&
	       (is->survey.length > FAIR_PERIOD_MAX_NS || is->own->flags & SLICE_UNTIL_REFILL);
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

/* What else the CPU did */

static bool is_interrupted(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!cpu_is(is, STEP_INTERRUPTED))
		return false;
	doubt_unseen_rivals(claim);
	return named_by(claim, is->on_cpu->name);
}

static bool tracer_has_cpu(struct claim *claim)
{
	const struct situation *is = claim->is;

	return cpu_is(is, STEP_RUNNING) && is->holder != is->thread &&
	       (is->holder->is_tracer || is->on_cpu->flags & SLICE_TRACER) &&
	       named_by(claim, is->holder->name);
}

/* No normal task keeps an interrupt or a real-time task waiting, so unseen handlers are as likely.
 */
static bool lacks_handlers(const struct claim *claim)
{
	return !replay_has(claim->replay, claim->is->machine, ROLE_INTERRUPT_EXIT) &&
	       !replay_has(claim->replay, claim->is->machine, ROLE_TIMER);
}

static bool leaves_idle(struct claim *claim)
{
	const struct situation *is = claim->is;
	bool polls = is->need == NEED_TO_RUN_ON && is_in_phase(is, STEP_HALTED) &&
		     !claim->is_guest && is->guest_need & (NEED_CPU | NEED_INTERRUPT);
	char name[32];

	if (lacks_host(claim))
		return false;
	/* A task that was preempted does not wait on an idle CPU, so it has been moved. */
	if (!polls &&
	    (!cpu_is_idle(is) || (is->need == NEED_CPU && is->own->flags & SLICE_GUESSED)))
		return false;
	doubt_unseen_rivals(claim);
	doubt_if(claim,
		 is->survey.idle_time > IDLE_EXIT_MAX_NS || span_width(is->time) > IDLE_EXIT_MAX_NS,
		 to_see_timers);
	claim->step->is_routine = true;
	if (claim->is_guest)
		return named_by(claim, is->holder->name);
	if (polls || is->on_cpu->name < 0)
		return cpu_is(is, STEP_RUNNING);
	snprintf(name, sizeof(name), "idle state %d", is->on_cpu->name);
	return named(claim, name);
}

static bool task_has_cpu(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!cpu_is(is, STEP_RUNNING) || is->on_cpu->pid <= 0)
		return false;
	doubt_unseen_rivals(claim);
	doubt_if(claim, is->holder->is_owner_guessed,
		 "record with tracesync record, which names each VM's threads");
	if (is_fair_wait(is) &&
	    (is->thread->throttled_ns > 0 || (is->thread->throttled_ns && looks_like_quota(is))))
		doubt_if(claim, true,
			 claim->is_guest || is->thread->throttled_ns > 0 ? to_see_refills
									 : to_see_quotas);
	return named_by(claim, is->holder->name);
}

/* A CPU that took other interrupts all along had them on, so the timer cannot have been set. */
static bool has_interrupts_off(struct claim *claim)
{
	const struct survey *survey = &claim->is->survey;

	if (lacks_host(claim) || lacks_handlers(claim) || !task_has_cpu(claim))
		return false;
	doubt_if(claim, 2 * survey->longest_run < survey->task_time, to_see_timers);
	return true;
}

static bool outranks_holder(const struct situation *is)
{
	return prio_is_realtime(is->own->prio) && is->on_cpu->prio != PRIO_UNKNOWN &&
	       is->on_cpu->prio > is->own->prio;
}

static bool has_its_turn(struct claim *claim)
{
	return !outranks_holder(claim->is) && task_has_cpu(claim);
}

static bool has_preemption_off(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!outranks_holder(is) || lacks_host(claim) || lacks_handlers(claim) ||
	    !task_has_cpu(claim))
		return false;
	doubt_if(claim,
		 is->on_cpu->flags & SLICE_UNSEEN_START || is->time.min >= is->survey.passed_over,
		 to_see_earlier);
	return true;
}

static bool sibling_has_cpu(struct claim *claim)
{
	return steal_kind(claim->is) == STEAL_SIBLING && task_has_cpu(claim);
}

static bool vmm_has_cpu(struct claim *claim)
{
	return steal_kind(claim->is) == STEAL_VMM && task_has_cpu(claim);
}

static bool other_vm_has_cpu(struct claim *claim)
{
	return steal_kind(claim->is) == STEAL_OTHER_VM && task_has_cpu(claim) &&
	       named_by(claim, claim->step->holder);
}

/* What the thread itself did */

static bool runs_itself(const struct claim *claim)
{
	return !claim->is->on_cpu || cpu_is(claim->is, STEP_RUNNING) ||
	       !replay_has(claim->replay, claim->is->machine, ROLE_SWITCH);
}

static bool polls_in_halt(struct claim *claim)
{
	if (!is_in_phase(claim->is, STEP_HALTED) || !cpu_is(claim->is, STEP_RUNNING))
		return false;
	doubt_if(claim, claim->replay->host->switches_are_filtered, to_see_switches);
	return true;
}

static bool handles_exit(struct claim *claim)
{
	const struct situation *is = claim->is;
	struct exit_detail detail;
	const char *name;

	if (!(is_in_phase(is, STEP_HANDLING) || is_in_phase(is, STEP_IN_VMM)) ||
	    !runs_itself(claim))
		return false;
	detail = (struct exit_detail){ is->phase->detail_kind, is->phase->detail };
	claim->step->state = is->phase->state;
	claim->step->name = replay_exit_name(claim->replay, is->vcpu->vm, is->phase->name, detail);
	claim->failed |= MIN(claim->step->name, 0);
	claim->step->is_routine = !detail.kind || detail_is_timer(detail);
	doubt_unseen_rivals(claim);
	if (detail.kind == DETAIL_MEMORY) {
		claim->step->remedy = "back the guest with huge pages, or preallocate its memory";
		doubt_if(
			claim, true,
			"record the host with -e vmscan -e compaction -e kvmmmu, to see why the pages were missing");
	} else if ((detail.kind == DETAIL_PORT || detail.kind == DETAIL_MMIO) && !claim->failed) {
		name = replay_name(claim->replay, claim->step->name);
		if (is->phase->state == STEP_IN_VMM && !strstr(name, "virtio"))
			claim->step->remedy =
				"make the guest do that less often, or use a paravirtual device";
	}
	return true;
}

static bool runs(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!runs_itself(claim) ||
	    (is->phase && !claim->is_guest && is->phase->state != STEP_RUNNING))
		return false;
	doubt_unseen_rivals(claim);
	doubt_if(
		claim, !claim->is_guest && is->links && !is->thread->owner,
		"record that task's own tracepoints or markers, to tell its work from its polling");
	return named_by(claim, is->holder && is->holder->task.pid != NO_PID && claim->is_guest
				       ? is->holder->name
				       : is->thread->name);
}

/* Such a backend polls, so its own time cannot be told from its disk's. */
static bool serves_request(struct claim *claim)
{
	return claim->is->is_request && !claim->is->thread->owner && !claim->is->phase &&
	       runs(claim);
}

static bool vmm_runs(struct claim *claim)
{
	return claim->is->thread->owner && !claim->is->phase && runs(claim);
}

static bool guest_runs_unseen(struct claim *claim)
{
	if (!is_in_phase(claim->is, STEP_RUNNING))
		return false;
	doubt_if(claim, true, "record the guest too, with tracesync record -A");
	return true;
}

static bool is_asleep(const struct situation *is)
{
	return is->own &&
	       (is->own->state == STEP_SLEEPING || is->own->state == STEP_BLOCKED || is->own->link);
}

static bool awaits_host_disk(struct claim *claim)
{
	const struct situation *is = claim->is;

	return is_asleep(is) && !is->phase && is->own->flags & SLICE_BLOCK_DONE &&
	       named_by(claim, is->own->name);
}

/* No event of the kernel's tells the VMM's own limit from a backend that it polls. */
static bool delays_request(struct claim *claim)
{
	const struct situation *is = claim->is;
	const char *interrupt = is_asleep(is) ? replay_name(claim->replay, is->own->name) : NULL;

	return is->is_request && is->thread->owner && !is->phase && is_asleep(is) &&
	       (is->own->link == LINK_TIMER || (interrupt && strstr(interrupt, "_timer"))) &&
	       named(claim, "the VMM's own timer or backend");
}

static bool awaits_device(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!is_asleep(is) || !(is->own->flags & SLICE_BLOCK_DONE))
		return false;
	doubt_if(
		claim, true,
		claim->replay->shows_injections
			? "record the device's own events; the host sees nothing of one that is passed through"
			: "record the host with -e kvm_msi_set_irq -e block_rq_complete");
	return named(claim, "a device that the host's trace does not show");
}

static bool sleeps_by_choice(struct claim *claim)
{
	return claim->is->own && claim->is->own->link == LINK_TIMER && !claim->is->phase &&
	       named_by(claim, claim->is->thread->name);
}

static bool sleeps(struct claim *claim)
{
	if (!is_asleep(claim->is) || !claim->is->own->link)
		return false;
	doubt_if(claim, true,
		 "record the guest's timers with --profile latency, and the device's own events");
	return named_by(claim, claim->is->thread->name);
}

static bool is_blocked(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!is_asleep(is) || is_in_phase(is, STEP_HALTED) || is_in_phase(is, STEP_UNKNOWN))
		return false;
	doubt_if(claim, !replay_has(claim->replay, 0, ROLE_WAKING),
		 "record the host with -e sched_waking");
	doubt_if(claim, true, to_see_stacks);
	if (is->phase && is->phase->detail_kind == DETAIL_MEMORY) {
		claim->step->remedy =
			"lock or preallocate the guest's memory, and check its cgroup's memory limits";
		return named(claim, "a page-in");
	}
	return named(claim, is_in_phase(is, STEP_IN_VMM) ? "a lock, a pause or I/O in the VMM"
							 : "something unknown");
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
	if (is->need == NEED_CPU && is->own->flags & SLICE_GUESSED)
		return named(claim, "sched_switch, sched_migrate_task");
	if (is->need == NEED_NOTHING && is->own && is->own->state != STEP_UNKNOWN &&
	    !claim->is_guest)
		return named(claim, "hrtimer_start, hrtimer_expire_entry");
	return named(claim, claim->is_guest ? "the guest's sched_switch"
					    : "kvm_entry, kvm_exit, sched_switch");
}

#define HOST 1
#define GUEST 2
#define ANY_NEED (NEED_NOTHING | NEED_TO_RUN_ON | NEED_CPU | NEED_INTERRUPT)
#define HELD_UP (NEED_CPU | NEED_INTERRUPT)
#define AS_SEEN STEP_STATES

/* clang-format off */
static const struct row {
	int sides, needs;
	bool (*claims)(struct claim *claim);
	const struct cause *cause;
	enum step_state state;
	const char *clause, *remedy;
} rows[] = {
	{ HOST | GUEST, ANY_NEED, spins_on_lock, &lock_holder, AS_SEEN,
	  .clause = "the guest spun on a lock while its likely holder, %s, had no host CPU" },
	{ HOST | GUEST, ANY_NEED, spins_on_ipi, &ipi_target, AS_SEEN,
	  .clause = "the guest waited for an IPI's target, %s, which had no host CPU" },
	{ HOST | GUEST, ANY_NEED, ends_in_smi, &firmware, STEP_INTERRUPTED,
	  .clause = "the host's firmware handled an %s" },

	{ HOST, NEED_CPU, fair_server_ran, &host_task, AS_SEEN,
	  .clause = "the fair server let the host task %s run before real-time ones",
	  "move it to another CPU, or lower the fair server's runtime" },
	{ GUEST, NEED_CPU, fair_server_ran, &guest_task, AS_SEEN,
	  .clause = "the fair server let the guest task %s run before real-time ones",
	  "move it to another CPU, or lower the fair server's runtime, in the guest" },
	{ HOST, NEED_CPU, used_up_rt_runtime, &throttled, STEP_THROTTLED,
	  .clause = "the real-time host thread %s was throttled", raise_rt_runtime },
	{ GUEST, NEED_CPU, used_up_rt_runtime, &guest_throttled, STEP_THROTTLED,
	  .clause = "the guest throttled its real-time task %s", raise_rt_runtime },
	{ HOST, NEED_CPU, idled_beside_it, &throttled, STEP_THROTTLED,
	  .clause = "the host thread %s was throttled" },
	{ GUEST, NEED_CPU, idled_beside_it, &guest_throttled, STEP_THROTTLED,
	  .clause = "the guest throttled its task %s" },
	{ HOST, NEED_CPU, has_counted_throttling, &throttled, STEP_THROTTLED,
	  .clause = "the host thread %s was throttled" },
	{ HOST, NEED_NOTHING, halted_beside_it, &guest_throttled, AS_SEEN,
	  .clause = "the guest left its vCPU halted beside a runnable task" },

	{ HOST, ANY_NEED, is_interrupted, &host_interrupt, STEP_INTERRUPTED,
	  .clause = "the host interrupt %s ran" },
	{ GUEST, ANY_NEED, is_interrupted, &guest_interrupt, STEP_INTERRUPTED,
	  .clause = "the guest interrupt %s ran" },
	{ HOST | GUEST, HELD_UP, tracer_has_cpu, &tracing, AS_SEEN,
	  .clause = "the task %s did the tracer's work" },
	{ HOST, HELD_UP | NEED_TO_RUN_ON, leaves_idle, &wakeup_latency, AS_SEEN,
	  .clause = "the host was slow to wake the thread from %s" },
	{ GUEST, HELD_UP | NEED_TO_RUN_ON, leaves_idle, &guest_task, AS_SEEN,
	  .clause = "the guest's kernel was on its way out of idle",
	  "make the guest's idle loop poll, with cpuidle-haltpoll" },
	{ HOST, NEED_INTERRUPT, has_interrupts_off, &host_task, AS_SEEN,
	  .clause = "the host task %s had interrupts off", shorten_section },
	{ GUEST, NEED_INTERRUPT, has_interrupts_off, &guest_task, AS_SEEN,
	  .clause = "the guest task %s had interrupts off", shorten_section },
	{ HOST, NEED_CPU, sibling_has_cpu, &sibling, AS_SEEN,
	  .clause = "the sibling vCPU %s held the CPU" },
	{ HOST, NEED_CPU, vmm_has_cpu, &own_vmm, AS_SEEN,
	  .clause = "the VMM's own thread %s held the CPU" },
	{ HOST, NEED_CPU, other_vm_has_cpu, &other_vm, AS_SEEN,
	  .clause = "the VM %s held the CPU" },
	{ HOST, NEED_CPU, has_preemption_off, &host_task, AS_SEEN,
	  .clause = "the host task %s held the CPU with preemption off", shorten_section },
	{ GUEST, NEED_CPU, has_preemption_off, &guest_task, AS_SEEN,
	  .clause = "the guest task %s held the CPU with preemption off", shorten_section },
	{ HOST, NEED_CPU, has_its_turn, &host_task, AS_SEEN,
	  .clause = "the host task %s held the CPU" },
	{ GUEST, NEED_CPU, has_its_turn, &guest_task, AS_SEEN,
	  .clause = "the guest task %s held the CPU" },

	{ HOST, NEED_TO_RUN_ON, polls_in_halt, &halt_polling, STEP_HALTED,
	  .clause = "the host polled in the guest's halts" },
	{ HOST, NEED_TO_RUN_ON, handles_exit, &exits, STEP_HANDLING,
	  .clause = "the host handled the exit %s" },
	{ HOST, NEED_TO_RUN_ON, guest_runs_unseen, &guest_task, AS_SEEN,
	  .clause = "the guest ran" },
	{ HOST, NEED_TO_RUN_ON, serves_request, &storage, AS_SEEN,
	  .clause = "the request waited for the backend %s, or for its disk," },
	{ HOST, NEED_TO_RUN_ON, vmm_runs, &own_vmm, AS_SEEN,
	  .clause = "the VMM's own thread %s was running", "profile that thread" },
	{ HOST, NEED_TO_RUN_ON, runs, &host_task, AS_SEEN,
	  .clause = "the host task %s was running", "profile that task" },
	{ GUEST, NEED_TO_RUN_ON, runs, &guest_task, AS_SEEN,
	  .clause = "the guest task %s was running", "profile that task" },

	{ HOST, NEED_NOTHING, awaits_host_disk, &storage, AS_SEEN,
	  .clause = "the request waited for the host's %s" },
	{ HOST, NEED_NOTHING, delays_request, &storage, AS_SEEN,
	  .clause = "the request waited for %s" },
	{ GUEST, NEED_NOTHING, awaits_device, &storage, AS_SEEN,
	  .clause = "the request waited for %s" },
	{ HOST, NEED_NOTHING, sleeps_by_choice, &host_task, AS_SEEN,
	  .clause = "the host task %s chose to sleep", "make it sleep less" },
	{ GUEST, NEED_NOTHING, sleeps_by_choice, &guest_task, AS_SEEN,
	  .clause = "the guest task %s chose to sleep", "make it sleep less" },
	{ GUEST, NEED_NOTHING, sleeps, &guest_task, AS_SEEN,
	  .clause = "the guest task %s was sleeping until an interrupt came", "speed up what it waits for" },
	{ HOST, NEED_NOTHING, is_blocked, &host_blocked, STEP_BLOCKED,
	  .clause = "a host thread was blocked on %s" },
	{ HOST | GUEST, ANY_NEED, is_unknown, &cause_unknown, STEP_UNKNOWN,
	  .clause = clause_unknown },
};
/* clang-format on */

static enum step_state state_as_seen(const struct situation *is)
{
	if (is->need & (NEED_NOTHING | NEED_INTERRUPT) ||
	    (is->need == NEED_TO_RUN_ON && is_in_phase(is, STEP_HALTED)))
		return is_in_phase(is, STEP_HALTED)		   ? STEP_HALTED
		       : is->own && is->own->state == STEP_BLOCKED ? STEP_BLOCKED
								   : STEP_SLEEPING;
	return is->need == NEED_CPU ? STEP_RUNNABLE : STEP_RUNNING;
}

int cause_of(struct replay *replay, const struct situation *is, struct step *step)
{
	struct claim claim = { replay, is, step, replay_is_guest(replay, is->machine), 0 };
	const struct row *row = rows;
	bool is_steal = !claim.is_guest && is->need == NEED_CPU;

	*step = (struct step){ is->time,
			       .doubt = is->doubt,
			       .machine = is->machine,
			       .task = is->thread->name,
			       .name = NO_NAME,
			       .state = AS_SEEN,
			       .is_in_stall = is->is_in_stall,
			       .is_in_halt = is_in_phase(is, STEP_HALTED) &&
					     !(is->own && is->own->state == STEP_UNKNOWN),
			       .holder = is_steal ? is->holder->name : NO_NAME,
			       .host_cpu = is->cpu,
			       .holder_kind = is_steal ? steal_kind(is) : STEAL_UNKNOWN };
	if (step->holder_kind == STEAL_OTHER_VM) {
		step->holder = names_intern(&replay->names, is->holder->owner->title, SIZE_MAX);
		claim.failed = MIN(step->holder, 0);
	}
	while (!(row->sides & (claim.is_guest ? GUEST : HOST) && row->needs & is->need &&
		 row->claims(&claim)))
		row++;
	step->cause = row->cause;
	step->clause = row->clause;
	step->remedy = step->remedy ?: row->remedy ?: row->cause->remedy;
	step->is_routine |= row->cause->traits & CAUSE_IS_ROUTINE;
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
