// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>

#include "analyze/spins.h"

/* contention_begin's flags. A mutex spins only while its owner runs. */
#define LOCK_SPINS 1
#define LOCK_IS_MUTEX 32

/* Linux on x86 runs functions on other CPUs, and flushes their TLBs, with these. */
#define CALL_FUNCTION_SINGLE_VECTOR 0xfb
#define CALL_FUNCTION_VECTOR 0xfc

#define LOCK_FUNCTIONS 3

struct short_text spin_blamed_text(struct delay delay)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "vCPU %d", delay.name);
	return out;
}

int spins_open(struct spins *spins, const struct replay *replay, const struct vm *vm,
	       spin_fn explained, void *context)
{
	*spins = (struct spins){
		replay,
		vm,
		alloc_zeroed(vm->cpus.count, sizeof(*spins->cpus)),
		.functions = { { .name = "native_queued_spin_lock_slowpath" },
			       { .name = "__pv_queued_spin_lock_slowpath" },
			       { .name = "queued_spin_lock_slowpath" },
			       { .name = "smp_call_function_many_cond" },
			       { .name = "smp_call_function_single" } },
		explained,
		context,
		false,
	};
	if (!spins->cpus)
		return -1;
	if (!vm->guest || vm->cpus.count < 2)
		return 0;
	if (dat_find_symbols(vm->guest->machine->file, spins->functions,
			     ARRAY_SIZE(spins->functions)) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(spins->functions); i++)
		spins->has_functions |= spins->functions[i].start != 0;
	return 0;
}

void spins_close(struct spins *spins)
{
	free(spins->cpus);
}

static void begin(struct spins *spins, struct spin *spin, enum cause cause, int64_t since,
		  bool is_sampled)
{
	spins->open_count++;
	*spin = (struct spin){ .is_open = true,
			       .is_sampled = is_sampled,
			       .cause = cause,
			       .since = since,
			       .last_entry = spin->last_entry,
			       .ipi_sender = spin->ipi_sender };
}

void spins_cancel(struct spins *spins, const struct replay_vcpu *vcpu)
{
	struct spin *spin = &spins->cpus[vcpu->cpu];

	spins->open_count -= spin->is_open;
	spin->is_open = false;
	for (size_t i = 0; spin->unanswered && i < spins->vm->cpus.count; i++) {
		if (spins->cpus[i].ipi_sender == vcpu)
			spins->cpus[i].ipi_sender = NULL;
	}
	spin->unanswered = 0;
}

/* On a busy host some sibling is always waiting, so the waits must make up most of the spin. */
static int end(struct spins *spins, const struct replay_vcpu *vcpu, int64_t time)
{
	const struct spin *spin = &spins->cpus[vcpu->cpu];
	struct span span = { spin->since, time };

	spins_cancel(spins, vcpu);
	if (!spin->blamed || span.max <= span.min ||
	    (wide_t)spin->blamed_wait + spin->own_wait < span_width(span) / 2)
		return 0;
	return spins->explained(spins->context, vcpu, span,
				(struct delay){ spin->cause, spin->blamed->number,
						spin->is_proven ? 0 : DELAY_UNPROVEN, 0, time });
}

static bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/* What the exit shows its vCPU to be spinning for, where no event would tell; or CAUSE_UNKNOWN. */
static enum cause sampled_cause(const struct spins *spins, const struct vm_exit *exit)
{
	bool knows_locks =
		spins->vm->guest && replay_has(spins->replay, spins->vm->machine, ROLE_LOCK_BEGIN);

	for (size_t i = 0; spins->has_functions && i < ARRAY_SIZE(spins->functions); i++) {
		if (!dat_symbol_holds(&spins->functions[i], exit->rip))
			continue;
		if (i < LOCK_FUNCTIONS)
			return knows_locks ? CAUSE_UNKNOWN : CAUSE_LOCK_HOLDER;
		return replay_has(spins->replay, 0, ROLE_ACCEPT_IRQ) ? CAUSE_UNKNOWN
								     : CAUSE_IPI_TARGET;
	}
	return exit->class == EXIT_PAUSE && !knows_locks ? CAUSE_LOCK_HOLDER : CAUSE_UNKNOWN;
}

static int see_exit(struct spins *spins, const struct replay_vcpu *vcpu)
{
	struct spin *spin = &spins->cpus[vcpu->cpu];
	const struct vm_exit *exit = &vcpu->exit;
	enum cause cause;

	if (spin->is_open && !spin->is_sampled) {
		if (spin->cause != CAUSE_IPI_TARGET)
			return 0;
		/* Not every sender waits for an answer. */
		if (exit->class == EXIT_HALT || (exit->rip && !is_kernel_address(exit->rip)))
			spins_cancel(spins, vcpu);
		spin->is_proven |= is_kernel_address(exit->rip);
		return 0;
	}
	/* Each time in the guest counts as what its exit found. */
	cause = spins->has_functions || exit->class == EXIT_PAUSE ? sampled_cause(spins, exit)
								  : CAUSE_UNKNOWN;
	if (spin->is_open && cause == CAUSE_UNKNOWN)
		return end(spins, vcpu, spin->last_entry);
	if (!spin->is_open && cause != CAUSE_UNKNOWN && spin->last_entry)
		begin(spins, spin, cause, spin->last_entry, true);
	return 0;
}

/* The sender sees the answers once it runs itself. */
static int end_if_answered(struct spins *spins, const struct replay_vcpu *vcpu)
{
	const struct spin *spin = &spins->cpus[vcpu->cpu];

	if (!spin->is_open || spin->is_sampled || spin->cause != CAUSE_IPI_TARGET ||
	    spin->unanswered || vcpu->state != STATE_IN_GUEST)
		return 0;
	return end(spins, vcpu, spins->replay->time);
}

static int see_entry(struct spins *spins, const struct replay_vcpu *vcpu)
{
	struct spin *spin = &spins->cpus[vcpu->cpu];
	const struct replay_vcpu *sender = spin->ipi_sender;

	spin->last_entry = spins->replay->time;
	spin->ipi_sender = NULL;
	if (sender)
		spins->cpus[sender->cpu].unanswered--;
	return sender && end_if_answered(spins, sender) ? -1 : end_if_answered(spins, vcpu);
}

static void see_ipi(struct spins *spins, const struct replay_vcpu *sender, int64_t target_id,
		    uint64_t vector)
{
	struct spin *spin = &spins->cpus[sender->cpu];

	if (vector != CALL_FUNCTION_VECTOR && vector != CALL_FUNCTION_SINGLE_VECTOR)
		return;
	vec_for_each(target, &spins->vm->cpus) {
		if (target->id != target_id || spins->cpus[target->cpu].ipi_sender ||
		    (target->state != STATE_PREEMPTED && target->state != STATE_WAKING))
			continue;
		if (!spin->is_open)
			begin(spins, spin, CAUSE_IPI_TARGET, spins->replay->time, false);
		if (spin->is_sampled || spin->cause != CAUSE_IPI_TARGET)
			return;
		spins->cpus[target->cpu].ipi_sender = sender;
		spin->unanswered++;
	}
}

int spins_see(struct spins *spins, const struct replay_vcpu *vcpu, const struct event_kind *kind,
	      const struct dat_cursor *cursor)
{
	struct spin *spin = &spins->cpus[vcpu->cpu];
	bool awaits_lock = spin->is_open && !spin->is_sampled && spin->cause == CAUSE_LOCK_HOLDER;

	switch (kind->role) {
	case ROLE_ENTRY:
		return see_entry(spins, vcpu);
	case ROLE_EXIT:
	case ROLE_WFX:
		return see_exit(spins, vcpu);
	case ROLE_ACCEPT_IRQ:
		see_ipi(spins, vcpu, (int64_t)event_field(kind, cursor, 0),
			event_field(kind, cursor, 1));
		return 0;
	case ROLE_LOCK_BEGIN:
		if (awaits_lock ||
		    (event_field(kind, cursor, 0) & (LOCK_SPINS | LOCK_IS_MUTEX)) != LOCK_SPINS)
			return 0;
		spins_cancel(spins, vcpu);
		begin(spins, spin, CAUSE_LOCK_HOLDER, spins->replay->time, false);
		spin->is_proven = true;
		return 0;
	case ROLE_LOCK_END:
		return awaits_lock ? end(spins, vcpu, spins->replay->time) : 0;
	case ROLE_SWITCH:
		if (spin->is_open && spin->is_sampled)
			return end(spins, vcpu, spin->last_entry);
		spins_cancel(spins, vcpu);
		return 0;
	default:
		return 0;
	}
}

bool spins_see_wait(struct spins *spins, const struct replay_vcpu *vcpu, struct span time)
{
	bool is_awaited = false;

	for (size_t i = 0; spins->open_count && i < spins->vm->cpus.count; i++) {
		struct spin *spin = &spins->cpus[i];
		int64_t overlap = time.max - MAX(time.min, spin->since);

		if (!spin->is_open || overlap <= 0)
			continue;
		if (i == (size_t)vcpu->cpu) {
			spin->own_wait += overlap;
			continue;
		}
		/* A vCPU that was halted held no lock, unless it was next in the queue for it. */
		if ((spin->unanswered &&
		     spins->cpus[vcpu->cpu].ipi_sender != &spins->vm->cpus.at[i]) ||
		    (spin->cause == CAUSE_LOCK_HOLDER && vcpu->state == STATE_WAKING &&
		     !spins->cpus[vcpu->cpu].is_open))
			continue;
		if (spin->blamed == vcpu)
			overlap += spin->blamed_wait;
		if (overlap > spin->blamed_wait) {
			spin->blamed = vcpu;
			spin->blamed_wait = overlap;
			is_awaited = true;
		}
	}
	return is_awaited;
}
