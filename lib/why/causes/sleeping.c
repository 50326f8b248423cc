// SPDX-License-Identifier: LGPL-2.1-or-later
/* A thread that sleeps, and what for. */
#include "why/causes/claim.h"

static bool is_stopped(struct claim *claim)
{
	const struct slice *own = claim->is->own;
	const struct thread *sender;

	if (!own || own->reason != REASON_STOPPED || !claim->is->thread->owner)
		return false;
	sender = own->pid > 0 ? replay_describe(claim->replay, 0, own->pid) : NULL;
	return sender ? named_by(claim, sender->name) : named(claim, "a signal");
}

/* A VMM pauses a vCPU by kicking it out with a signal. So does the freezer. */
static bool is_paused(struct claim *claim)
{
	const struct situation *is = claim->is;
	const struct thread *waker;

	if (!is_asleep(is) || !is->phase || is->phase->reason != REASON_KICKED)
		return false;
	if (is->own->reason == REASON_FROZEN)
		return named(claim, "the freezer");
	doubt_if(claim,
		 is->phase->flags & SLICE_FROM_HALT && !claim->replay->shows_runs &&
			 !is->guest_need,
		 "record the host with -e kvm_fpu, or the guest too, to rule out a halt");
	waker = replay_describe(claim->replay, 0,
				is->own->link == LINK_THREAD ? is->own->pid : NO_PID);
	doubt_if(claim, !waker || waker->owner != is->thread->owner,
		 "record the host with -e sched_waking -e cgroup_unfreeze, to see who ends it");
	return named(claim,
		     waker && waker->task.pid > 0 && !waker->owner ? "the freezer" : "the VMM");
}

static bool is_stopped_in_guest(struct claim *claim)
{
	return claim->is->own && claim->is->own->reason == REASON_STOPPED &&
	       named_by(claim, claim->is->thread->name);
}

static bool holds_lock(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!is->awaited || (is->need == NEED_NOTHING ? !is_asleep(is) : !cpu_is(is, STEP_RUNNING)))
		return false;
	return named_by(claim, is->awaited->name);
}

static bool is_queued(struct claim *claim)
{
	return claim->is->own && claim->is->own->reason == REASON_QUEUED &&
	       named_by(claim, claim->is->own->name);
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
		 claim->replay->machines.at[claim->is->machine].shows_timers
			 ? "record with --profile io,net,memory, which shows what it may wait for"
			 : "record the guest's timers, as tracesync record -A does");
	return named_by(claim, claim->is->thread->name);
}

static bool is_blocked(struct claim *claim)
{
	const struct situation *is = claim->is;

	if (!is_asleep(is) || is_in_phase(is, STEP_HALTED) || is_in_phase(is, STEP_UNKNOWN))
		return false;
	doubt_if(claim, !replay_has(claim->replay, 0, ROLE_WAKING),
		 "record the host with -e sched_waking");
	doubt_if(claim, true, TO_SEE_STACKS);
	if (is->phase && is->phase->detail_kind == DETAIL_MEMORY) {
		claim->step->remedy =
			"lock or preallocate the guest's memory, and check its cgroup's memory limits";
		return named(claim, "a page-in or a lock such as mmu_lock");
	}
	return named(claim, is_in_phase(is, STEP_IN_VMM) ? "a lock, a pause or I/O in the VMM"
							 : "something unknown");
}

static const struct cause paused = {
	"VM paused", 0, ROLE_NONE,
	"look at what manages the VM: a snapshot, a migration or a debugger pauses it"
};
static const struct cause vmm_lock = {
	"VMM lock", 0, ROLE_NONE,
	"move that work into an I/O thread, or use devices that need no exit to the VMM"
};
const struct cause storage = { "storage", 0, ROLE_NONE, "use a faster disk, or raise its limits" };
static const struct cause host_blocked = { "host blocked", 0, ROLE_NONE,
					   "remove what it waits for" };

/* clang-format off */
const struct row sleeping_rows[] = {
	{ HOST, NEED_NOTHING, is_stopped, &paused, AS_SEEN,
	  .clause = "the VM was stopped by %s" },
	{ HOST, NEED_NOTHING, is_paused, &paused, AS_SEEN,
	  .clause = "the VM was paused by %s" },
	{ HOST, NEED_NOTHING | NEED_TO_RUN_ON, holds_lock, &vmm_lock, AS_SEEN,
	  .clause = "a vCPU waited in the VMM, as for a lock, for its thread %s" },
	{ HOST, NEED_NOTHING, is_queued, &storage, AS_SEEN,
	  .clause = "the request waited in the queue of the host's %s" },
	{ HOST, NEED_NOTHING, awaits_host_disk, &storage, AS_SEEN,
	  .clause = "the request was served by the host's %s" },
	{ HOST, NEED_NOTHING, delays_request, &storage, AS_SEEN,
	  .clause = "the request waited for %s" },
	{ GUEST, NEED_NOTHING, is_stopped_in_guest, &guest_task, AS_SEEN,
	  .clause = "the guest task %s was stopped by a signal", "look for a debugger or job control in the guest" },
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
	{ 0 },
};
/* clang-format on */
