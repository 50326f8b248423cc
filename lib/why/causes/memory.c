// SPDX-License-Identifier: LGPL-2.1-or-later
/* What lies below the scheduler: the host's and the guest's memory, and the processor's own traps.
 */
#include <inttypes.h>
#include <stdio.h>

#include "why/causes/claim.h"

static bool has_reason(const struct situation *is, enum reason reason)
{
	return is->own && is->own->reason == reason;
}

static bool exit_has_reason(const struct claim *claim, enum reason reason)
{
	const struct situation *is = claim->is;

	return !claim->is_guest && is->phase && is->phase->reason == reason &&
	       !cpu_is(is, STEP_UNKNOWN) && !(is->own && is->own->state == STEP_UNKNOWN);
}

static bool is_in_fault(const struct situation *is)
{
	return is_in_phase(is, STEP_HANDLING) && is->phase->detail_kind == DETAIL_MEMORY;
}

static bool is_stuck(struct claim *claim)
{
	char name[2 * NAME_SIZE];

	if (!exit_has_reason(claim, REASON_STUCK))
		return false;
	snprintf(name, sizeof(name), "%s at 0x%" PRIx64,
		 names_text(&claim->replay->reasons.names, claim->is->phase->name),
		 claim->is->phase->detail);
	return named(claim, name);
}

/* The host's kernel makes a task that locks across two cache lines sleep for 10 ms. */
static bool sleeps_off_split_lock(struct claim *claim)
{
	const struct situation *is = claim->is;
	const struct thread *task;

	if (!is_asleep(is) || !is_in_phase(is, STEP_HANDLING) ||
	    is->phase->detail_kind != DETAIL_EXCEPTION ||
	    is->phase->detail != EXCEPTION_ALIGNMENT_CHECK)
		return false;
	task = replay_describe(claim->replay, is->vcpu->vm->machine,
			       replay_guest_task_at(claim->replay, is->vcpu, is->time.max));
	claim->failed |= task ? 0 : -1;
	return task && task->task.pid > 0 ? named_by(claim, task->name)
					  : named(claim, "a task of the guest");
}

static bool reclaims(struct claim *claim)
{
	return has_reason(claim->is, REASON_RECLAIM) && named(claim, "reclaim");
}

static bool compacts(struct claim *claim)
{
	return has_reason(claim->is, REASON_COMPACTION) && named(claim, "compaction");
}

/* Reclaim for memory.max looks the same, but only memory.high makes a task sleep afterwards. */
static bool is_over_cgroup_limit(struct claim *claim)
{
	return has_reason(claim->is, REASON_CGROUP_LIMIT) &&
	       named(claim, is_asleep(claim->is) ? "memory.high" : "memory.high or memory.max");
}

static bool awaits_swap(struct claim *claim)
{
	const struct situation *is = claim->is;
	bool reads_in_line = is_in_fault(is) && is_asleep(is) && is->own->state == STEP_BLOCKED &&
			     (is->own->flags & SLICE_BLOCK_DONE ||
			      (is->thread->has_major_faults && is->own->link == LINK_INTERRUPT));

	return (has_reason(is, REASON_SWAP_IN) || exit_has_reason(claim, REASON_SWAP_IN) ||
		(!claim->is_guest && reads_in_line)) &&
	       named(claim, "swap-in");
}

/* A vCPU sleeps interruptibly in a fault only for an asynchronous one, or for userfaultfd. */
static bool awaits_page(struct claim *claim)
{
	if (!is_in_fault(claim->is) || claim->is->own->state != STEP_SLEEPING)
		return false;
	doubt_if(claim, true, claim->replay->shows_unmapping ? TO_SEE_STACKS : TO_SEE_MEMORY);
	return named(claim, "a page-in");
}

static bool awaits_major_fault(struct claim *claim)
{
	return claim->is->is_in_major_fault && named(claim, "major fault");
}

static bool logs_dirty_pages(struct claim *claim)
{
	return exit_has_reason(claim, REASON_DIRTY_LOG) && named(claim, "dirty logging");
}

static bool copies_page(struct claim *claim)
{
	if (!exit_has_reason(claim, REASON_COPY_ON_WRITE))
		return false;
	doubt_unseen_rivals(claim);
	return named(claim, "copy on write");
}

/* The unmapping may have been of another VM's pages. */
static bool maps_again(struct claim *claim)
{
	const struct thread *culprit;

	if (!exit_has_reason(claim, REASON_UNMAPPED))
		return false;
	culprit = replay_describe(claim->replay, 0, claim->is->phase->pid);
	claim->failed |= culprit ? 0 : -1;
	doubt_unseen_rivals(claim);
	doubt_if(
		claim,
		claim->replay->vms.count > 1 && (!culprit || culprit->owner != claim->is->vcpu->vm),
		"record while no other VM runs, since the kernel does not say whose pages it unmaps");
	/* QEMU gives a balloon's pages back in the vCPU's own thread. */
	if (culprit && culprit->owner == claim->is->vcpu->vm)
		return named(claim, "the VMM");
	return named_by(claim, culprit ? culprit->name : NO_NAME);
}

static bool maps_first(struct claim *claim)
{
	if (!is_in_fault(claim->is) || !cpu_is(claim->is, STEP_RUNNING) ||
	    !claim->replay->shows_unmapping)
		return false;
	doubt_unseen_rivals(claim);
	return named(claim, "first touch");
}

static const struct cause host_memory = {
	"host memory", 0, ROLE_NONE, "lock or preallocate the guest's memory, with huge pages"
};
static const struct cause guest_memory = { "guest memory", 0, ROLE_NONE,
					   "give the guest more memory, or lock the task's" };
static const struct cause split_lock = {
	"split lock", 0, ROLE_NONE,
	"align its atomic operations, or set the host's kernel.split_lock_mitigate to 0"
};
static const struct cause stuck = {
	"stuck", 0, ROLE_NONE,
	"look at the guest's code at that address, and at the memory behind it"
};

/* clang-format off */
const struct row memory_rows[] = {
	{ HOST, NEED_NOTHING | NEED_TO_RUN_ON, is_stuck, &stuck, STEP_HANDLING,
	  .clause = "the guest made no progress past the exit %s" },
	{ HOST, NEED_NOTHING, sleeps_off_split_lock, &split_lock, AS_SEEN,
	  .clause = "the host made the vCPU sleep for a split lock of %s" },
	{ HOST, NEED_NOTHING | NEED_TO_RUN_ON, reclaims, &host_memory, AS_SEEN,
	  .clause = "the host was short of memory, and ran %s",
	  "free memory there, or raise vm.min_free_kbytes" },
	{ HOST, NEED_NOTHING | NEED_TO_RUN_ON, compacts, &host_memory, AS_SEEN,
	  .clause = "the host ran %s to get a huge page",
	  "reserve huge pages, or set the transparent ones' defrag to defer" },
	{ HOST, NEED_NOTHING | NEED_TO_RUN_ON, is_over_cgroup_limit, &host_memory, AS_SEEN,
	  .clause = "the host enforced a cgroup's %s",
	  "raise that limit",
	  .setting = SETTING_MEMORY_HIGH },
	{ GUEST, NEED_NOTHING | NEED_TO_RUN_ON, reclaims, &guest_memory, AS_SEEN,
	  .clause = "the guest was short of memory, and ran %s",
	  "free memory there, or raise vm.min_free_kbytes" },
	{ GUEST, NEED_NOTHING | NEED_TO_RUN_ON, compacts, &guest_memory, AS_SEEN,
	  .clause = "the guest ran %s to get a huge page",
	  "reserve huge pages, or set the transparent ones' defrag to defer" },
	{ GUEST, NEED_NOTHING | NEED_TO_RUN_ON, is_over_cgroup_limit, &guest_memory, AS_SEEN,
	  .clause = "the guest enforced a cgroup's %s",
	  "raise that limit" },
	{ HOST | GUEST, NEED_NOTHING | NEED_TO_RUN_ON, awaits_swap, &host_memory, AS_SEEN,
	  .clause = "the guest's pages waited for the host's %s",
	  .setting = SETTING_SWAP },
	{ HOST, NEED_NOTHING, awaits_page, &host_memory, AS_SEEN,
	  .clause = "the vCPU waited for %s" },
	{ HOST | GUEST, NEED_NOTHING, awaits_major_fault, &guest_memory, AS_SEEN,
	  .clause = "the guest's %s waited for its disk" },
	{ HOST, NEED_TO_RUN_ON, logs_dirty_pages, &host_memory, STEP_HANDLING,
	  .clause = "the guest's writes faulted for %s",
	  "migrate at a quieter time, or use a processor with PML" },
	{ HOST, NEED_TO_RUN_ON, copies_page, &host_memory, STEP_HANDLING,
	  .clause = "the guest wrote to shared pages, and the host made a %s",
	  "turn KSM off for this VM, or preallocate its memory",
	  .setting = SETTING_KSM },
	{ HOST, NEED_TO_RUN_ON, maps_again, &host_memory, STEP_HANDLING,
	  .clause = "the host mapped pages again that %s had unmapped",
	  "turn KSM, NUMA balancing or the balloon off for this VM" },
	{ HOST, NEED_TO_RUN_ON, maps_first, &host_memory, STEP_HANDLING,
	  .clause = "the host mapped pages at their %s",
	  .setting = SETTING_HUGE_PAGES },
	{ 0 },
};
/* clang-format on */
