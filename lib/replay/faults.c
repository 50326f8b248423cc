// SPDX-License-Identifier: LGPL-2.1-or-later
/* Exits that are faults: who took the page away, and whether the guest gets any further. */
#include "replay/handlers.h"

/* A fault that was handled does not come again, let alone so often. */
#define STUCK_AFTER 16

static void count_repetition(struct replay_vcpu *vcpu, uint64_t address)
{
	struct repetition *faults = &vcpu->faults;

	if (faults->rip != vcpu->exit.rip || faults->address != address)
		*faults = (struct repetition){ vcpu->exit.rip, address, 0 };
	if (++faults->count >= STUCK_AFTER)
		vcpu->exit.why = REASON_STUCK;
}

/* A string instruction faults on one page after another, so its address alone proves nothing. */
void fault_begin(struct replay *replay, struct replay_vcpu *vcpu, uint64_t address)
{
	struct vm_exit *exit = &vcpu->exit;
	const struct slice *in_guest = track_latest(&vcpu->track, 1),
			   *last_exit = track_latest(&vcpu->track, 2);
	bool came_at_once =
		last_exit && exit->time - in_guest->start <= in_guest->start - last_exit->start;

	exit->culprit = NO_PID;
	if (exit->detail.kind == DETAIL_MEMORY && replay->unmapping.pages) {
		replay->unmapping.pages--;
		exit->why = REASON_UNMAPPED;
		exit->culprit = replay->unmapping.pid;
	}
	if (exit->detail.kind == DETAIL_MEMORY
		    ? address != NO_ADDRESS
		    : exit->detail.kind == DETAIL_EXCEPTION && came_at_once)
		count_repetition(vcpu, address);
	else if (exit->detail.kind != DETAIL_MEMORY && exit->class != EXIT_OTHER)
		vcpu->faults.count = 0;
}

int on_page_fault(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	if (vcpu && vcpu->exit.class == EXIT_MEMORY) {
		count_repetition(vcpu, event_field(kind, &lane->cursor, 0));
		vcpu_update_exit(vcpu);
	}
	return 0;
}
