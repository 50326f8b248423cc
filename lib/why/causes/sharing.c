// SPDX-License-Identifier: LGPL-2.1-or-later
/* Something else has the CPU: an interrupt, another task, or idleness. */
#include <stdio.h>

#include "why/causes/claim.h"

static const char shorten_section[] =
	"shorten what it does in the kernel, or move it to another CPU";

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
		 TO_SEE_TIMERS);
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
			 claim->is_guest || is->thread->throttled_ns > 0 ? TO_SEE_REFILLS
									 : TO_SEE_QUOTAS);
	return named_by(claim, is->holder->name);
}

/* A CPU that took other interrupts all along had them on, so the timer cannot have been set. */
static bool has_interrupts_off(struct claim *claim)
{
	const struct survey *survey = &claim->is->survey;

	if (lacks_host(claim) || lacks_handlers(claim) || !task_has_cpu(claim))
		return false;
	doubt_if(claim, 2 * survey->longest_run < survey->task_time, TO_SEE_TIMERS);
	return true;
}

static bool delays_softirq(struct claim *claim)
{
	return claim->is->own->flags & SLICE_SOFTIRQ && !lacks_host(claim) && task_has_cpu(claim);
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
		 TO_SEE_EARLIER);
	return true;
}

static bool sibling_has_cpu(struct claim *claim)
{
	return claim->step->holder_kind == STEAL_SIBLING && task_has_cpu(claim);
}

static bool vmm_has_cpu(struct claim *claim)
{
	return claim->step->holder_kind == STEAL_VMM && task_has_cpu(claim);
}

static bool hidden_vm_has_cpu(struct claim *claim)
{
	return claim->step->holder_kind == STEAL_OTHER_VM && claim->is->holder->is_hidden &&
	       task_has_cpu(claim);
}

static bool other_vm_has_cpu(struct claim *claim)
{
	return claim->step->holder_kind == STEAL_OTHER_VM && task_has_cpu(claim) &&
	       named_by(claim, claim->step->holder);
}

const struct cause host_task = { "host task", 0, ROLE_NONE,
				 "pin them to different CPUs, or raise the vCPUs' priority" };
static const struct cause sibling = { "sibling vCPU", CAUSE_IS_SIBLING, ROLE_NONE,
				      "give each vCPU a host CPU of its own, or use fewer" };
const struct cause own_vmm = { "own VMM", 0, ROLE_NONE,
			       "pin emulator, I/O and vhost threads away from the vCPUs" };
static const struct cause other_vm = { "other VM", 0, ROLE_NONE,
				       "pin the VMs to different CPUs, or overcommit less" };
static const struct cause tracing = { "tracing overhead", CAUSE_IS_TRACING, ROLE_NONE,
				      "give the tracer a CPU of its own" };
static const struct cause host_interrupt = {
	"host interrupt", 0, ROLE_INTERRUPT_EXIT,
	"move it, or the work behind it, off the vCPUs' CPUs"
};
static const struct cause wakeup_latency = {
	"host wakeup latency", CAUSE_IS_ROUTINE, ROLE_NONE,
	"forbid deep idle states through /dev/cpu_dma_latency, or raise halt_poll_ns"
};
const struct cause guest_task = {
	"guest task", 0, ROLE_NONE,
	"pin them to different CPUs in the guest, or change their priorities"
};
static const struct cause guest_interrupt = {
	"guest interrupt", 0, ROLE_NONE,
	"move it, or the work behind it, to another CPU of the guest"
};

/* clang-format off */
const struct row sharing_rows[] = {
	{ HOST, ANY_NEED, is_interrupted, &host_interrupt, STEP_INTERRUPTED,
	  .clause = "the host interrupt %s ran",
	  .setting = SETTING_IRQ_AFFINITY },
	{ GUEST, ANY_NEED, is_interrupted, &guest_interrupt, STEP_INTERRUPTED,
	  .clause = "the guest interrupt %s ran" },
	{ HOST | GUEST, HELD_UP, tracer_has_cpu, &tracing, AS_SEEN,
	  .clause = "the task %s did the tracer's work" },
	{ HOST, HELD_UP | NEED_TO_RUN_ON, leaves_idle, &wakeup_latency, AS_SEEN,
	  .clause = "the host was slow to wake the thread from %s",
	  .setting = SETTING_IDLE_STATES },
	{ GUEST, HELD_UP | NEED_TO_RUN_ON, leaves_idle, &guest_task, AS_SEEN,
	  .clause = "the guest's kernel was on its way out of idle",
	  "make the guest's idle loop poll, with cpuidle-haltpoll" },
	{ HOST, NEED_INTERRUPT, has_interrupts_off, &host_task, AS_SEEN,
	  .clause = "the host task %s had interrupts off", shorten_section,
	  .setting = SETTING_CULPRITS_CPUS },
	{ GUEST, NEED_INTERRUPT, delays_softirq, &guest_task, AS_SEEN,
	  .clause = "the guest task %s ran while a softirq was pending",
	  "move it off that CPU, or raise the priority of ksoftirqd" },
	{ GUEST, NEED_INTERRUPT, has_interrupts_off, &guest_task, AS_SEEN,
	  .clause = "the guest task %s had interrupts off", shorten_section },
	{ HOST, NEED_CPU, sibling_has_cpu, &sibling, AS_SEEN,
	  .clause = "the sibling vCPU %s held the CPU",
	  .setting = SETTING_PLACEMENT },
	{ HOST, NEED_CPU, vmm_has_cpu, &own_vmm, AS_SEEN,
	  .clause = "the VMM's own thread %s held the CPU",
	  .setting = SETTING_PLACEMENT },
	{ HOST, NEED_CPU, hidden_vm_has_cpu, &other_vm, AS_SEEN,
	  .clause = "%s held the CPU" },
	{ HOST, NEED_CPU, other_vm_has_cpu, &other_vm, AS_SEEN,
	  .clause = "the VM %s held the CPU",
	  .setting = SETTING_CULPRITS_CPUS },
	{ HOST, NEED_CPU, has_preemption_off, &host_task, AS_SEEN,
	  .clause = "the host task %s held the CPU with preemption off", shorten_section,
	  .setting = SETTING_CULPRITS_CPUS },
	{ GUEST, NEED_CPU, has_preemption_off, &guest_task, AS_SEEN,
	  .clause = "the guest task %s held the CPU with preemption off", shorten_section },
	{ HOST, NEED_CPU, has_its_turn, &host_task, AS_SEEN,
	  .clause = "the host task %s held the CPU",
	  .setting = SETTING_PLACEMENT },
	{ GUEST, NEED_CPU, has_its_turn, &guest_task, AS_SEEN,
	  .clause = "the guest task %s held the CPU",
	  .setting = SETTING_PLACEMENT },
	{ 0 },
};
/* clang-format on */
