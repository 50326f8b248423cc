// SPDX-License-Identifier: LGPL-2.1-or-later
/* A vCPU that waits in the guest for a sibling which has no host CPU. */
#include <stdio.h>

#include "why/causes/claim.h"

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

static const struct cause lock_holder = {
	"lock holder preempted", CAUSE_IS_SPIN, ROLE_NONE,
	"give each vCPU a host CPU of its own, and keep paravirtual spinlocks on"
};
static const struct cause ipi_target = {
	"IPI target preempted", CAUSE_IS_SPIN, ROLE_NONE,
	"give each vCPU a host CPU of its own, and keep kvm-pv-tlb-flush on"
};

/* clang-format off */
const struct row spinning_rows[] = {
	{ HOST | GUEST, ANY_NEED, spins_on_lock, &lock_holder, AS_SEEN,
	  .clause = "the guest spun on a lock while its likely holder, %s, had no host CPU" },
	{ HOST | GUEST, ANY_NEED, spins_on_ipi, &ipi_target, AS_SEEN,
	  .clause = "the guest waited for an IPI's target, %s, which had no host CPU" },
	{ 0 },
};
/* clang-format on */
