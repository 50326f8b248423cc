// SPDX-License-Identifier: LGPL-2.1-or-later
/* The thread has its CPU, and uses it. */
#include "why/causes/claim.h"

static bool runs_itself(const struct claim *claim)
{
	return !claim->is->on_cpu || cpu_is(claim->is, STEP_RUNNING) ||
	       !replay_has(claim->replay, claim->is->machine, ROLE_SWITCH);
}

static bool polls_in_halt(struct claim *claim)
{
	if (!is_in_phase(claim->is, STEP_HALTED) || !cpu_is(claim->is, STEP_RUNNING))
		return false;
	doubt_if(claim, claim->replay->host->switches_are_filtered, TO_SEE_SWITCHES);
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
		doubt_if(claim, true, TO_SEE_MEMORY);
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

	if (!runs_itself(claim) || is->awaited ||
	    (is->phase && !claim->is_guest && is->phase->state != STEP_RUNNING))
		return false;
	doubt_unseen_rivals(claim);
	doubt_if(
		claim, !claim->is_guest && is->links && !is->thread->owner,
		"record that task's own tracepoints or markers, to tell its work from its polling");
	/* Only the host's switches tell whether it spins for a sibling that has no CPU. */
	doubt_if(claim,
		 is->labels & (SLICE_ON_LOCK | SLICE_ON_IPI) &&
			 !replay_has(claim->replay, 0, ROLE_SWITCH),
		 TO_SEE_SWITCHES);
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

static const struct cause halt_polling = { "halt polling", CAUSE_IS_ROUTINE | CAUSE_DELAYS_NOBODY,
					   ROLE_NONE,
					   "lower kvm.halt_poll_ns if the host needs that time" };
static const struct cause exits = { "exits", 0, ROLE_NONE, "make the guest do that less often" };

/* clang-format off */
const struct row running_rows[] = {
	{ HOST, NEED_TO_RUN_ON, polls_in_halt, &halt_polling, STEP_HALTED,
	  .clause = "the host polled in the guest's halts",
	  .setting = SETTING_HALT_POLLING },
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
	{ 0 },
};
/* clang-format on */
