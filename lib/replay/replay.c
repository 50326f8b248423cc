// SPDX-License-Identifier: LGPL-2.1-or-later
/* Setting a replay up: its machines, its VMs and their vCPUs. */
#include <inttypes.h>
#include <stdio.h>

#include "replay/handlers.h"

const char *state_name(enum vcpu_state state)
{
	static const char *const names[] = { "in guest", "handling exits", "in VMM",
					     "halted",	 "preempted",	   "waiting after wakeup",
					     "unknown" };

	return names[state];
}

static int add_machine(struct replay *replay, const struct machine *recorded,
		       const struct event_types *types, bool all_formats)
{
	bool is_host = !replay->machines.count && !replay->recording->is_guest_alone;
	struct replay_machine *machine = vec_add(&replay->machines);

	if (!machine)
		return -1;
	*machine = (struct replay_machine){
		.recorded = recorded,
		.tep = all_formats ? dat_load_formats(recorded->file, NULL)
				   : event_formats_load(recorded->file),
		.span = SPAN_EMPTY,
	};
	if (!machine->tep || event_kinds_find(&machine->kinds, machine->tep, types, is_host) ||
	    vec_extend(&machine->cpus, recorded->file->cpu_count))
		return -1;
	return dat_load_names(recorded->file, machine->tep, PART_CMDLINES);
}

static struct vm *add_vm(struct replay *replay, const char *name)
{
	struct vm *vm = vec_add(&replay->vms);

	if (vm) {
		snprintf(vm->name, sizeof(vm->name), "%s", name);
		vm->span = replay->machines.at[0].span;
	}
	return vm;
}

static bool is_taken(const struct replay *replay, int32_t tid)
{
	return index_find(&replay->vcpu_by_tid, tid) != INDEX_NONE;
}

/* The index gets its real positions once no VM can move any more. */
static int add_vcpu(struct replay *replay, struct vm *vm, int32_t tid, struct span error)
{
	const struct vcpu_thread *thread = host_find_thread(replay->host, tid);
	struct replay_vcpu vcpu = { .cpu = (int)vm->cpus.count,
				    .number = (int)vm->cpus.count,
				    .tid = tid > 0 && !is_taken(replay, tid) ? tid : NO_PID,
				    .id = thread ? thread->vcpu_id : -1,
				    .error = error };

	if (vcpu.tid > 0 && index_set(&replay->vcpu_by_tid, tid, 0))
		return -1;
	return vec_push(&vm->cpus, vcpu);
}

static struct span shown_span(const struct replay *replay, const struct guest_evidence *guest)
{
	struct span span = SPAN_EMPTY;

	for (size_t cpu = 0; cpu < guest->cpus.count; cpu++) {
		vec_for_each(run, &guest->timeline->cpus.at[cpu].runs) {
			const int64_t ends[] = { run->guest_raw.min, run->guest_raw.max };
			size_t hint = 0;

			for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
				uint64_t host_raw = stock_shift(&guest->machine->timing.shift, cpu,
								ends[i], &hint);

				span = span_join(span,
						 span_of(replay_time(replay, (int64_t)host_raw)));
			}
		}
	}
	return span;
}

static int add_guest(struct replay *replay, const struct guest_evidence *guest,
		     const struct verdict *verdict)
{
	struct vm *vm = add_vm(replay, guest->machine->name);

	if (!vm)
		return -1;
	vm->guest = guest;
	vm->verdict = verdict;
	vm->machine = guest->machine - replay->recording->machines.at;
	replay->machines.at[vm->machine].span = shown_span(replay, guest);
	vm->span = span_meet(vm->span, replay->machines.at[vm->machine].span);
	for (size_t cpu = 0; cpu < verdict->cpus.count; cpu++) {
		const struct guest_cpu *timeline = &guest->timeline->cpus.at[cpu];
		/* Every file gets the host's conversion, so only the table's error counts. */
		struct span error = verdict->cpus.at[cpu].table_error_host_raw;

		if (span_is_empty(error))
			error = timeline->event_count ? SPAN_ALL : span_of(0);
		replay->goes_back |= timeline->runs.count > 1 || timeline->backward_steps.count ||
				     !verdict->table_stands;
		if (add_vcpu(replay, vm, verdict->cpus.at[cpu].tid,
			     host_span_ns(&replay->clock, error)))
			return -1;
	}
	return 0;
}

static int compare_threads(const void *a, const void *b)
{
	return COMPARE((*(const struct vcpu_thread *const *)a)->tid,
		       (*(const struct vcpu_thread *const *)b)->tid);
}

/* KVM's id is the VMM's choice and may have holes, so the thread's name is preferred. Or -1. */
static int vcpu_number(const struct replay *replay, const struct vcpu_thread *thread)
{
	static const char *const prefixes[] = { "CPU ", "fc_vcpu ", "vcpu" };
	struct short_text name = task_name(replay, 0, &(struct task){ .pid = thread->tid });
	int64_t number;

	name.text[strcspn(name.text, "/")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (!strncmp(name.text, prefixes[i], strlen(prefixes[i])) &&
		    !parse_integer(name.text + strlen(prefixes[i]), 0, DAT_CPUS_MAX - 1, &number))
			return (int)number;
	}
	return MAX(thread->vcpu_id, -1);
}

/* A VMM starts its vCPU threads in order, so one joins the latest VM that has only lower numbers.
 */
static int add_unnamed_vcpu(struct replay *replay, size_t first_vm,
			    const struct vcpu_thread *thread)
{
	int number = vcpu_number(replay, thread), candidates = 0;
	struct vm *vm = NULL;
	char name[32];

	for (size_t i = first_vm; i < replay->vms.count; i++) {
		if (number < 0 || vec_last(&replay->vms.at[i].cpus)->number < number) {
			vm = &replay->vms.at[i];
			candidates++;
		}
	}
	if (vm && (candidates > 1 || number != vec_last(&vm->cpus)->number + 1) &&
	    note(&replay->notes, "which vCPU threads share a VM is a guess, from their order; "
				 "tracesync record -A names each VM's threads"))
		return -1;
	snprintf(name, sizeof(name), "vm-%d", thread->tid);
	vm = vm ? vm : add_vm(replay, name);
	if (number < 0)
		number = vm && vm->cpus.count ? vec_last(&vm->cpus)->number + 1 : 0;
	if (!vm || add_vcpu(replay, vm, thread->tid, span_of(0)))
		return -1;
	vec_last(&vm->cpus)->number = number;
	return 0;
}

static int add_unnamed_vms(struct replay *replay)
{
	VEC(const struct vcpu_thread *) threads = { 0 };
	size_t first_vm = replay->vms.count;
	int ret = 0;

	vec_for_each(thread, &replay->host->threads) {
		if (!is_taken(replay, thread->tid) && thread->tid > 0 &&
		    !span_is_empty(thread->covered_host_raw))
			ret |= vec_push(&threads, thread);
	}
	vec_sort(&threads, compare_threads);
	for (size_t i = 0; !ret && i < threads.count; i++)
		ret = add_unnamed_vcpu(replay, first_vm, threads.at[i]);
	vec_free(&threads);
	return ret;
}

/* Its file stands in the host's place, and no vCPU has a thread. */
static int add_lone_guest(struct replay *replay)
{
	const struct machine *guest = recording_host(replay->recording);
	struct vm *vm = add_vm(replay, guest->name);

	for (unsigned int cpu = 0; vm && cpu < guest->file->cpu_count; cpu++) {
		if (add_vcpu(replay, vm, NO_PID, span_of(0)))
			return -1;
	}
	return vm ? 0 : -1;
}

static int add_vms(struct replay *replay, const struct pass *pass)
{
	if (replay->recording->is_guest_alone)
		return add_lone_guest(replay);
	for (size_t i = 0; i < pass->verdicts.count; i++) {
		if (add_guest(replay, &pass->evidence.guests.at[i], &pass->verdicts.at[i]))
			return -1;
	}
	vec_for_each(link, &replay->machines.at[0].recorded->timing.guests) {
		if (!link->name[0] || !link->host_tids.count ||
		    is_taken(replay, link->host_tids.at[0]) ||
		    !host_find_thread(replay->host, link->host_tids.at[0]))
			continue;
		if (!add_vm(replay, link->name))
			return -1;
		vec_for_each(tid, &link->host_tids) {
			if (add_vcpu(replay, vec_last(&replay->vms), *tid, span_of(0)))
				return -1;
		}
	}
	return add_unnamed_vms(replay);
}

static bool has_thread(const struct vm *vm)
{
	vec_for_each(vcpu, &vm->cpus) {
		if (vcpu->tid > 0)
			return true;
	}
	return false;
}

/* VMs without a file are left out by default, unless no guest's threads are known. */
static int select_vcpus(struct replay *replay)
{
	const struct filter *filter = &replay->filter;
	bool any_known = false, any_vm = false, any_vcpu = false;

	vec_for_each(vm, &replay->vms)
		any_known |= vm->guest && has_thread(vm);
	vec_for_each(vm, &replay->vms) {
		vm->selected =
			filter->guest ? !strcmp(filter->guest, vm->name) : vm->guest || !any_known;
		any_vm |= vm->selected;
		replay->machines.at[vm->machine].vm =
			vm->guest || replay->recording->is_guest_alone ? vm : NULL;
		vec_for_each(vcpu, &vm->cpus) {
			vcpu->vm = vm;
			vcpu->selected =
				vm->selected && (filter->vcpu < 0 || filter->vcpu == vcpu->number);
			any_vcpu |= vcpu->selected;
			if ((vcpu->tid > 0 &&
			     index_set(&replay->vcpu_by_tid, vcpu->tid, replay->vcpus.count)) ||
			    vec_push(&replay->vcpus, vcpu))
				return -1;
		}
	}
	if (filter->guest && !any_vm) {
		failure_set("there is no guest '%s'; the recording has%s", filter->guest,
			    replay->vms.count ? ":" : " none");
		vec_for_each(vm, &replay->vms)
			failure_set("%s %s", failure(), vm->name);
		return -1;
	}
	return filter->vcpu >= 0 && !any_vcpu ? fail("there is no vCPU %d", filter->vcpu) : 0;
}

static int open_tables(struct replay *replay)
{
	vec_for_each(each, &replay->vcpus) {
		struct replay_vcpu *vcpu = *each;
		const struct guest_evidence *guest = vcpu->vm->guest;

		if (!guest || !vcpu->selected)
			continue;
		vcpu->table = alloc_zeroed(1, sizeof(*vcpu->table));
		if (!vcpu->table || table_reader_open(vcpu->table, guest, vcpu->cpu,
						      vcpu->vm->verdict->cpus.at[vcpu->cpu].tid,
						      shown_times_of(guest->machine)))
			return -1;
	}
	return 0;
}

/* As stock trace-cmd shows it, on any CPU. */
static struct span shifted_span(const struct machine *guest, struct span guest_raw)
{
	struct span span = SPAN_EMPTY;

	for (unsigned int cpu = 0; !span_is_empty(guest_raw) && cpu < guest->file->cpu_count;
	     cpu++) {
		const int64_t ends[] = { guest_raw.min, guest_raw.max };
		size_t hint = 0;

		for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
			span = span_join(span,
					 span_of(time_clamp((int64_t)stock_shift(
						 &guest->timing.shift, cpu, ends[i], &hint))));
	}
	return span;
}

int replay_open(struct replay *replay, const struct pass *pass, const struct filter *filter,
		bool all_formats)
{
	const struct recording *recording = &pass->recording;
	struct span host_raw = pass->timelines.host.host_raw;

	*replay = (struct replay){ .recording = recording,
				   .host = &pass->timelines.host,
				   .clock = *pass_clock(pass),
				   .filter = *filter };
	replay->timing = host_clock_timing(&replay->clock, recording);
	if (add_machine(replay, recording_host(recording), &replay->host->types, all_formats))
		return -1;
	vec_for_each(guest, &pass->evidence.guests) {
		if (add_machine(replay, guest->machine, &guest->timeline->types, all_formats))
			return -1;
	}
	if (recording->is_guest_alone)
		host_raw = shifted_span(recording_host(recording), host_raw);
	if (!span_is_empty(host_raw))
		replay->machines.at[0].span = (struct span){ replay_time(replay, host_raw.min),
							     replay_time(replay, host_raw.max) };
	exit_reasons_open(&replay->reasons, recording_host(recording)->file,
			  replay->machines.at[0].tep);
	if (add_vms(replay, pass) || select_vcpus(replay))
		return -1;
	if (replay->reasons.layout == LAYOUT_UNKNOWN && replay_has(replay, 0, ROLE_EXIT) &&
	    replay->vms.count &&
	    note(&replay->notes,
		 "kvm_exit has a layout that is neither x86's nor arm64's, so exit reasons "
		 "are unknown and halts count as exit handling"))
		return -1;
	return all_formats ? open_tables(replay) : 0;
}

bool replay_was_recorded(const struct replay *replay, size_t index, enum event_role role,
			 const char *event)
{
	const struct replay_machine *machine = &replay->machines.at[index];
	const struct stored *stored = &machine->recorded->stored;

	return replay_has(replay, index, role) || stored_has_silent_event(stored, event) ||
	       (stored_is_own_recording(stored) && dat_event_type(machine->tep, event) >= 0);
}

int replay_load_symbols(struct replay *replay)
{
	vec_for_each(machine, &replay->machines) {
		if (dat_load_names(machine->recorded->file, machine->tep, PART_KALLSYMS) ||
		    dat_load_names(machine->recorded->file, machine->tep, PART_PRINTK))
			return -1;
	}
	return 0;
}

struct span replay_span(const struct replay *replay)
{
	struct span span = SPAN_EMPTY;

	vec_for_each(machine, &replay->machines)
		span = span_join(span, machine->span);
	return span;
}

struct short_text replay_time_text(const struct replay *replay, int64_t time)
{
	return time_text(time, replay_counts_cycles(replay));
}

struct short_text replay_duration_text(const struct replay *replay, int64_t duration)
{
	struct short_text out;

	if (!replay_counts_cycles(replay))
		return duration_text(duration, false);
	snprintf(out.text, sizeof(out.text), "%" PRId64 " cyc", duration);
	return out;
}

void replay_close(struct replay *replay)
{
	dat_stream_close(&replay->stream);
	vec_for_each(machine, &replay->machines) {
		tep_free(machine->tep);
		event_kinds_free(&machine->kinds);
		vec_free(&machine->cpus);
		threads_forget(machine);
	}
	vec_free(&replay->machines);
	vec_for_each(vm, &replay->vms) {
		vec_for_each(vcpu, &vm->cpus) {
			if (vcpu->table)
				table_reader_close(vcpu->table);
			free(vcpu->table);
		}
		vec_free(&vm->cpus);
	}
	vec_free(&replay->vms);
	vec_free(&replay->vcpus);
	index_free(&replay->vcpu_by_tid);
	vec_for_each(history, &replay->histories)
		history_free(history);
	vec_free(&replay->histories);
	vec_free(&replay->latest_vcpus);
	names_free(&replay->interrupts);
	exit_reasons_close(&replay->reasons);
	notes_free(&replay->notes);
}
