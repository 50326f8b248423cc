// SPDX-License-Identifier: LGPL-2.1-or-later
/* Why a page was missing, and what a thread did about the lack of free ones. */
#include "replay/handlers.h"

#define PAGE_BITS 12
#define SPTE_WRITABLE 2 /* with EPT and with NPT */

int on_reason(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct thread *thread = thread_of_event(replay, lane);

	if (!thread)
		return 0;
	/* If reclaim leaves a cgroup over memory.high, the task then sleeps off a penalty. */
	if (kind->role == ROLE_REASON_END && kind->reason == REASON_CGROUP_LIMIT)
		thread->sleep_reason = REASON_CGROUP_LIMIT;
	return thread_set_reason(replay, thread,
				 kind->role == ROLE_REASON_BEGIN ? kind->reason : REASON_NONE);
}

int on_file_fault(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct thread *thread = thread_of_event(replay, lane);

	(void)kind;
	if (thread)
		thread->sleep_reason = REASON_MAJOR_FAULT;
	return 0;
}

static void explain_exit(struct replay_vcpu *vcpu, enum reason why)
{
	if (vcpu && vcpu->exit.why != REASON_STUCK) {
		vcpu->exit.why = why;
		vcpu_update_exit(vcpu);
	}
}

/* KVM fetches a page asynchronously only if that takes I/O. */
int on_async_fault(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	(void)kind;
	(void)lane;
	explain_exit(replay->event_vcpu, REASON_SWAP_IN);
	if (replay->event_vcpu)
		replay->event_vcpu->faults.count = 0;
	return 0;
}

int on_page_ready(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	(void)kind;
	(void)lane;
	if (replay->event_vcpu)
		replay->event_vcpu->has_page_ready = true;
	return 0;
}

/* Only a page that was protected for dirty logging can be made writable on the fast path. */
int on_fast_fault(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	if (~event_field(kind, &lane->cursor, 0) & event_field(kind, &lane->cursor, 1) &
	    SPTE_WRITABLE)
		explain_exit(replay->event_vcpu, REASON_DIRTY_LOG);
	return 0;
}

/* The event has the VMM's addresses, which no fault has. So each page accounts for one later fault.
 */
int on_unmap(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	uint64_t pages =
		(event_field(kind, &lane->cursor, 1) - event_field(kind, &lane->cursor, 0)) >>
		PAGE_BITS;
	int32_t pid = dat_event_pid(&lane->cursor.event, lane->cursor.big_endian);
	struct replay_vcpu *vcpu = replay->event_vcpu;

	/* A fault unmaps a shared page to map its copy, or other pages to reclaim them. */
	if (vcpu && vcpu->exit.detail.kind == DETAIL_MEMORY) {
		if (!vcpu->exit.why && vcpu->thread && !vcpu->thread->reason)
			explain_exit(vcpu, REASON_COPY_ON_WRITE);
		return 0;
	}
	if (pid == replay->unmapping.pid || pages >= replay->unmapping.pages / 2)
		replay->unmapping.pid = pid;
	replay->unmapping.pages += MIN(pages, UINT32_MAX);
	return 0;
}
