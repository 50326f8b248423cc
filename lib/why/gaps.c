// SPDX-License-Identifier: LGPL-2.1-or-later
/* What the recording lacks, and what that leaves unknown. */
#include <inttypes.h>

#include "why/analysis.h"

static int note_host_gaps(const struct replay *replay, notes_t *notes)
{
	int ret = 0;

	if (!replay_has(replay, 0, ROLE_EXIT))
		return note(
			notes,
			"only the vCPUs' waits for a CPU show; to see their exits, record the host with -e kvm_entry -e kvm_exit");
	if (!replay_has(replay, 0, ROLE_ENTRY))
		return note(
			notes,
			"exits are counted, but not timed; to time them, record the host with -e kvm_entry");
	if (!replay_has(replay, 0, ROLE_SWITCH))
		ret |= note(
			notes,
			"waits for a CPU count as exit handling; to see them, record the host with "
			"-e sched_switch -e sched_waking");
	else if (!replay_was_recorded(replay, 0, ROLE_WAKING, "sched_waking"))
		ret |= note(
			notes,
			"waits after a wakeup count as halted; to see them, record the host with -e sched_waking");
	if (replay->host->switches_are_filtered)
		ret |= note(
			notes,
			"the host's switches do not chain, so who had a CPU is not sure; record "
			"sched_switch without -P, -F or a filter");
	if (replay->reasons.layout == LAYOUT_ARM64 && replay->reasons.has_halts &&
	    !replay_has(replay, 0, ROLE_WFX))
		ret |= note(
			notes,
			"WFx exits count as halts, though a WFE is spinning; to tell them apart, record the host with -e kvm_wfx_arm64");
	if (!replay_was_recorded(replay, 0, ROLE_USERSPACE, "kvm_userspace_exit"))
		ret |= note(
			notes,
			"time in the VMM counts as exit handling; to see it, record the host with -e kvm_userspace_exit");
	if (!replay_has(replay, 0, ROLE_INTERRUPT_EXIT))
		ret |= note(
			notes,
			"the host's interrupts count as whatever they interrupted; to see them, record the host with -e irq%s",
			replay->reasons.layout == LAYOUT_X86 ? " -e irq_vectors" : "");
	return ret;
}

static int note_guest_gaps(const struct replay *replay, const struct vm_analysis *result,
			   notes_t *notes)
{
	const struct vm *vm = result->vm;
	int64_t times[STATE_COUNT];
	int ret = 0;

	if (!vm->guest)
		ret |= note(
			notes,
			"guest tasks and functions need the guest's file; record with tracesync record -A");
	else if (!replay_has(replay, vm->machine, ROLE_SWITCH))
		ret |= note(notes,
			    "guest %s: to tell its tasks apart, record it with -e sched_switch",
			    vm->name);
	if (replay->filter.task && !span_is_empty(result->span) &&
	    !vm_times_sum(&result->tables, vm, times))
		ret |= note(notes, "guest %s: no task '%s' ran there; --task takes a guest's task",
			    vm->name, replay->filter.task);
	if (vm->guest && span_is_empty(vm->span))
		ret |= note(
			notes,
			"guest %s shares no time with the host, so the host's whole trace is covered",
			vm->name);
	return ret;
}

/* The events without which most causes cannot show, or NULL. */
static const char *lacking_events(const struct replay *replay)
{
	if (!replay_has(replay, 0, ROLE_EXIT))
		return replay_has(replay, 0, ROLE_SWITCH) && !replay->recording->is_guest_alone
			       ? "kvm_entry, kvm_exit"
			       : "kvm_entry, kvm_exit, sched_switch, sched_waking";
	if (!replay_has(replay, 0, ROLE_ENTRY))
		return "kvm_entry";
	if (!replay_has(replay, 0, ROLE_SWITCH))
		return "sched_switch, sched_waking";
	return NULL;
}

/* A recording in which most causes cannot show must not look quiet. */
static int add_unknown(struct replay *replay, struct vm_analysis *vm)
{
	const char *lacking = lacking_events(replay);
	struct finding finding = { &cause_unknown,
				   .harm = { .task = NO_NAME,
					     .step = { .waiter = NO_NAME,
						       .clause = clause_unknown,
						       .doubt = cause_unknown.remedy,
						       .remedy = cause_unknown.remedy } } };
	int64_t times[STATE_COUNT];

	vec_for_each(known, &vm->findings)
		lacking = known->cause == &cause_unknown ? NULL : lacking;
	if (!lacking || span_is_empty(vm->span))
		return 0;
	vm_times_sum(&vm->tables, vm->vm, times);
	/* It comes last, so beside other findings it claims no time. */
	finding.total = vm->findings.count ? 0 : times[STATE_UNKNOWN];
	finding.name = names_intern(&replay->names, lacking, SIZE_MAX);
	return finding.name < 0 ? -1 : vec_push(&vm->findings, finding);
}

int note_unseen_episodes(const struct episode_search *search, notes_t *notes)
{
	const struct replay *replay = search->replay;
	const struct episode *run = &search->unseen_run;
	int ret = 0;

	if (span_width(run->time) > 2 * search->longest_seen_run &&
	    !replay->recording->is_guest_alone)
		ret = note(
			notes,
			"the real-time task %s had its CPU for %s from %s, and the host's trace does not show whether it was stalled then; "
			"record the host throughout, with kvm_entry and kvm_exit",
			replay_name(replay, run->name),
			replay_duration_text(replay, span_width(run->time)).text,
			replay_time_text(replay, run->time.min).text);

	for (size_t index = 0; index < replay->machines.count; index++) {
		const struct replay_machine *machine = &replay->machines.at[index];

		if (!machine->vm || !machine->vm->selected ||
		    !replay_has(replay, index, ROLE_SWITCH))
			continue;
		if (!replay_has(replay, index, ROLE_WAKING))
			ret |= note(notes,
				    "guest %s: to see its wakeups, record it with -e sched_waking",
				    machine->vm->name);
		else if (!machine->shows_timers)
			ret |= note(
				notes,
				"guest %s: a wakeup may be later than it seems, since nothing says when its timer was due; "
				"record it with -e hrtimer_start -e hrtimer_expire_entry",
				machine->vm->name);
		if (machine->recorded->file->lacks_flags && !machine->shows_interrupts)
			ret |= note(
				notes,
				"guest %s: its text lacks the events' flags, which tell an interrupt's wakeup from a task's; "
				"print it with trace-cmd report -t -l",
				machine->vm->name);
		if (machine->lost.count)
			ret |= note(
				notes,
				"guest %s lost events, and with them perhaps a late wakeup; record with a larger buffer (-b)",
				machine->vm->name);
	}
	return ret;
}

int analysis_note_gaps(struct analysis *analysis, const struct episode_search *search)
{
	struct replay *replay = analysis->replay;
	bool has_host = !replay->recording->is_guest_alone;
	int ret = has_host ? note_host_gaps(replay, &analysis->notes) : 0;

	vec_for_each(vm, &analysis->vms)
		ret |= add_unknown(replay, vm) |
		       (has_host ? note_guest_gaps(replay, vm, &analysis->notes) : 0);
	if (search->drops)
		ret |= note(
			&analysis->notes,
			"%" PRIu64
			" packets were dropped on their way to a guest; tracesync explain --net says why",
			search->drops);
	return ret | note_unseen_episodes(search, &analysis->notes);
}
