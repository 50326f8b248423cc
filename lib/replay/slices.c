// SPDX-License-Identifier: LGPL-2.1-or-later
/* Writing the state of a CPU, or of an exit, into its track. */
#include "replay/handlers.h"

int cpu_add_slice(struct replay *replay, size_t machine, int cpu)
{
	const struct cpu_state *current = &replay->machines.at[machine].cpus.at[cpu];
	struct cpu_history *history = &replay->machines.at[machine].histories.at[cpu];
	const struct handler *handler =
		history->depth ? &history->handlers[history->depth - 1] : NULL;

	return track_add(
		&history->track, &replay->tracks,
		(struct slice){ replay->time, .pid = current->task.pid, .prio = current->prio,
				.cpu = (int16_t)cpu,
				.name = (int16_t)(handler ? handler->name : history->idle_state),
				.flags = history->task_flags | (handler ? handler->flags : 0),
				.state = handler		       ? STEP_INTERRUPTED
					 : current->task.pid == NO_PID ? STEP_UNKNOWN
								       : STEP_RUNNING });
}

void vcpu_update_exit(struct replay_vcpu *vcpu)
{
	struct slice *slice = track_latest(&vcpu->track, 0);

	if (!slice || slice->state == STEP_RUNNING)
		return;
	slice->name = (int16_t)vcpu->exit.reason;
	slice->detail_kind = vcpu->exit.reason < 0 ? DETAIL_NONE : vcpu->exit.detail.kind;
	slice->reason = vcpu->exit.why;
	slice->flags |= slice->state == STEP_IN_VMM &&
					(vcpu->exit.reason < 0 || vcpu->exit.class == EXIT_HALT)
				? SLICE_FROM_HALT
				: 0;
	slice->detail = slice->reason == REASON_STUCK ? vcpu->exit.rip : vcpu->exit.detail.value;
	slice->pid = vcpu->exit.culprit;
}
