// SPDX-License-Identifier: LGPL-2.1-or-later
#include "why/stacks.h"

/* A tick that had to wait for the end of a step has its stack just after that. */
void step_find_stacks(const struct replay *replay, struct step *step)
{
	bool is_exit = step->state == STEP_HANDLING || step->state == STEP_IN_VMM ||
		       (!step->machine && step->state == STEP_BLOCKED);
	struct span time = { step->time.min, step->time.max + span_width(step->time) / 8 };
	const struct slice *slice;
	uint64_t back;

	step->stack = replay_stack_in(replay, step->machine, step->pid, time);
	if (!is_exit || !step->vcpu || !step->vcpu->vm->guest)
		return;
	/* The guest's own event for what caused the exit follows the entry, before any other exit.
	 */
	back = track_cursor_of(&step->vcpu->track, step->time).back;
	while (back && track_latest(&step->vcpu->track, back)->state != STEP_RUNNING)
		back--;
	slice = back ? track_latest(&step->vcpu->track, back - 1) : NULL;
	time = (struct span){ step->time.max, slice ? slice->start : replay->time };
	step->guest_stack =
		replay_stack_in(replay, step->vcpu->vm->machine,
				replay_guest_task_at(replay, step->vcpu, step->time.max), time);
}

/* The tracer's own frames and the way into its interrupt say nothing. */
const char *stack_frame(const struct replay *replay, size_t index, int stack, int *at)
{
	static const char *const plumbing[] = {
		"trace_event_",		 "__traceiter_", "do_trace_",		"event_triggers_",
		"__trace_stack",	 "stacktrace_",	 "__sysvec_apic_timer", "sysvec_apic_timer",
		"asm_sysvec_apic_timer", "__schedule"
	};
	const struct replay_machine *machine = &replay->machines.at[index];

	while (stack >= 0 && *at < STACK_FRAMES && machine->stacks.at[stack].frames[*at]) {
		const char *name =
			tep_find_function(machine->tep, machine->stacks.at[stack].frames[(*at)++])
				?: "(no symbol)";
		size_t i = 0;

		while (i < ARRAY_SIZE(plumbing) && !starts_with(name, plumbing[i]))
			i++;
		if (i == ARRAY_SIZE(plumbing))
			return name;
	}
	return NULL;
}

int stacks_load_symbols(struct replay *replay)
{
	vec_for_each(machine, &replay->machines) {
		if (machine->stacks.count && !machine->has_loaded_symbols &&
		    dat_load_names(machine->recorded->file, machine->tep, PART_KALLSYMS))
			return -1;
		machine->has_loaded_symbols |= machine->stacks.count;
	}
	return 0;
}
