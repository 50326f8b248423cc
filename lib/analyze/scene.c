// SPDX-License-Identifier: LGPL-2.1-or-later
/* Setting a scene up: its machines, its VMs and their vCPUs. */
#include <stdio.h>

#include "analyze/scene.h"

static const char *const state_events[] = { "kvm_entry",	  "kvm_exit",
					    "kvm_userspace_exit", "sched_switch",
					    "sched_waking",	  "sched_wakeup",
					    "sched_migrate_task", NULL };

const char *state_name(enum vcpu_state state)
{
	static const char *const names[] = { "in guest", "handling exits", "in VMM",
					     "halted",	 "preempted",	   "waiting after wakeup",
					     "unknown" };

	return names[state];
}

static int add_machine(struct scene *scene, struct trace *trace, bool all_formats)
{
	struct scene_machine *machine = vec_add(&scene->machines);
	struct tep_handle *tep =
		machine ? dat_load_formats(trace->file, all_formats ? NULL : state_events) : NULL;

	if (!tep)
		return -1;
	*machine = (struct scene_machine){
		.trace = trace,
		.tep = tep,
		.span = SPAN_EMPTY,
		.switch_type = dat_event_type(tep, "sched_switch"),
		.prev_comm = dat_find_field(tep, "sched_switch", "prev_comm"),
		.prev_state = dat_find_field(tep, "sched_switch", "prev_state"),
		.next_comm = dat_find_field(tep, "sched_switch", "next_comm"),
		.next_pid = dat_find_field(tep, "sched_switch", "next_pid"),
	};
	while (machine->seats.count < trace->file->cpu_count) {
		if (!vec_add(&machine->seats))
			return -1;
	}
	return dat_load_names(trace->file, tep, PART_CMDLINES);
}

static struct dat_field either_field(struct tep_handle *tep, const char *x86, const char *arm64)
{
	struct dat_field field = dat_find_field(tep, "kvm_exit", x86);

	return field.size ? field : dat_find_field(tep, "kvm_exit", arm64);
}

static void find_kvm_formats(struct scene *scene)
{
	struct tep_handle *tep = scene->machines.at[0].tep;
	const char *waking =
		dat_event_type(tep, "sched_waking") >= 0 ? "sched_waking" : "sched_wakeup";

	scene->kvm = (struct kvm_formats){
		.entry = dat_event_type(tep, "kvm_entry"),
		.exit = dat_event_type(tep, "kvm_exit"),
		.userspace = dat_event_type(tep, "kvm_userspace_exit"),
		.waking = dat_event_type(tep, waking),
		.migrate = dat_event_type(tep, "sched_migrate_task"),
		.reason = either_field(tep, "exit_reason", "esr_ec"),
		.isa = either_field(tep, "isa", "ret"),
		.rip = either_field(tep, "guest_rip", "vcpu_pc"),
		.woken_pid = dat_find_field(tep, waking, "pid"),
		.migrated_pid = dat_find_field(tep, "sched_migrate_task", "pid"),
		.destination = dat_find_field(tep, "sched_migrate_task", "dest_cpu"),
	};
}

static struct vm *add_vm(struct scene *scene, const char *name)
{
	struct vm *vm = vec_add(&scene->vms);

	if (vm) {
		snprintf(vm->name, sizeof(vm->name), "%s", name);
		vm->span = scene->machines.at[0].span;
	}
	return vm;
}

static bool is_taken(const struct scene *scene, int32_t tid)
{
	return index_find(&scene->vcpu_by_tid, tid) != INDEX_NONE;
}

/* The index gets its real positions once no VM can move any more. */
static int add_vcpu(struct scene *scene, struct vm *vm, int32_t tid, struct span error)
{
	struct scene_vcpu vcpu = { .cpu = (int)vm->cpus.count,
				   .tid = tid > 0 && !is_taken(scene, tid) ? tid : NO_PID,
				   .error = error };

	if (vcpu.tid > 0 && index_set(&scene->vcpu_by_tid, tid, 0))
		return -1;
	return vec_push(&vm->cpus, vcpu);
}

static struct span shown_span(const struct scene *scene, const struct guest *guest)
{
	struct span span = SPAN_EMPTY;

	vec_for_each(vcpu, &guest->cpus) {
		vec_for_each(run, &vcpu->timeline->runs) {
			const int64_t ends[] = { run->guest_raw.min, run->guest_raw.max };
			size_t hint = 0;

			for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
				uint64_t host_raw =
					stock_shift(&guest->trace->timing.shift,
						    vcpu - guest->cpus.at, ends[i], &hint);

				span = span_join(span,
						 span_of(scene_time(scene, (int64_t)host_raw)));
			}
		}
	}
	return span;
}

static int add_guest(struct scene *scene, struct guest *guest)
{
	struct judge judge = { &scene->machines.at[0].trace->timing, &guest->trace->timing, -1,
			       NULL, NULL };
	struct vm *vm = add_vm(scene, guest->trace->name);
	struct judgement total;

	if (!vm || rule(scene->recording, guest, &judge, &vm->ruling))
		return -1;
	/* Playback gives every file the host's conversion, so only the table's error counts. */
	if (!timings_agree(judge.host, judge.guest) &&
	    judge_times(scene->recording, guest, &judge, true, &total))
		return -1;
	vm->guest = guest;
	vm->machine = 1 + (guest - scene->recording->guests.at);
	scene->machines.at[vm->machine].span = shown_span(scene, guest);
	vm->span = span_meet(vm->span, scene->machines.at[vm->machine].span);
	vec_for_each(vcpu, &guest->cpus) {
		const struct judgement *judgement = &vcpu->judgement;
		struct span error = judgement->checked ? judgement->checked_error_host_raw
						       : judgement->error_host_raw;

		scene->goes_back |= vcpu->timeline->runs.count > 1 ||
				    vcpu->timeline->stalls.count || !vm->ruling.table_is_right;
		if (add_vcpu(scene, vm, vcpu->tid,
			     span_is_empty(error) ? span_of(0)
						  : host_span_ns(scene->recording, error)))
			return -1;
	}
	return 0;
}

static int compare_threads(const void *a, const void *b)
{
	return COMPARE((*(const struct vcpu_thread *const *)a)->tid,
		       (*(const struct vcpu_thread *const *)b)->tid);
}

/* A VMM makes its vCPU threads in order, so an id that does not rise starts another VM. */
static int add_unnamed_vms(struct scene *scene)
{
	VEC(const struct vcpu_thread *) threads = { 0 };
	int32_t last_id = INT32_MAX;
	int ret = 0;

	vec_for_each(thread, &scene->recording->host.threads) {
		if (!is_taken(scene, thread->tid) && thread->tid > 0 &&
		    !span_is_empty(thread->covered_host_raw))
			ret |= vec_push(&threads, thread);
	}
	vec_sort(&threads, compare_threads);
	for (size_t i = 0; !ret && i < threads.count; i++) {
		char name[32];

		snprintf(name, sizeof(name), "vm-%d", threads.at[i]->tid);
		if (!i || (threads.at[i]->vcpu_id >= 0 && threads.at[i]->vcpu_id <= last_id))
			ret = add_vm(scene, name) ? 0 : -1;
		last_id = threads.at[i]->vcpu_id;
		if (!ret)
			ret = add_vcpu(scene, vec_last(&scene->vms), threads.at[i]->tid,
				       span_of(0));
	}
	vec_free(&threads);
	return ret;
}

static int add_vms(struct scene *scene)
{
	vec_for_each(guest, &scene->recording->guests) {
		if (add_guest(scene, guest))
			return -1;
	}
	vec_for_each(link, &scene->machines.at[0].trace->timing.guests) {
		if (!link->name[0] || !link->host_tids.count ||
		    is_taken(scene, link->host_tids.at[0]) ||
		    !host_find_thread(&scene->recording->host, link->host_tids.at[0]))
			continue;
		if (!add_vm(scene, link->name))
			return -1;
		vec_for_each(tid, &link->host_tids) {
			if (add_vcpu(scene, vec_last(&scene->vms), *tid, span_of(0)))
				return -1;
		}
	}
	return add_unnamed_vms(scene);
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
static int select_vcpus(struct scene *scene)
{
	const struct filter *filter = &scene->filter;
	bool any_known = false, any_vm = false, any_vcpu = false;

	vec_for_each(vm, &scene->vms)
		any_known |= vm->guest && has_thread(vm);
	vec_for_each(vm, &scene->vms) {
		vm->selected =
			filter->guest ? !strcmp(filter->guest, vm->name) : vm->guest || !any_known;
		any_vm |= vm->selected;
		scene->machines.at[vm->machine].vm = vm->guest ? vm : NULL;
		vec_for_each(vcpu, &vm->cpus) {
			vcpu->vm = vm;
			vcpu->selected =
				vm->selected && (filter->vcpu < 0 || filter->vcpu == vcpu->cpu);
			any_vcpu |= vcpu->selected;
			if ((vcpu->tid > 0 &&
			     index_set(&scene->vcpu_by_tid, vcpu->tid, scene->vcpus.count)) ||
			    vec_push(&scene->vcpus, vcpu))
				return -1;
		}
	}
	if (filter->guest && !any_vm) {
		failure_set("there is no guest '%s'; the recording has%s", filter->guest,
			    scene->vms.count ? ":" : " none");
		vec_for_each(vm, &scene->vms)
			failure_set("%s %s", failure(), vm->name);
		return -1;
	}
	return filter->vcpu >= 0 && !any_vcpu ? fail("there is no vCPU %d", filter->vcpu) : 0;
}

int scene_open(struct scene *scene, struct recording *recording, const struct filter *filter,
	       bool all_formats)
{
	struct span host_raw = recording->host.host_raw;

	*scene = (struct scene){ .recording = recording, .filter = *filter };
	scene->timing.tsc2nsec = recording_conversion(recording);
	scene->timing.offset_shown = fileset_host(&recording->files)->timing.offset_shown;
	vec_for_each(trace, &recording->files.traces) {
		if (add_machine(scene, trace, all_formats))
			return -1;
	}
	if (!span_is_empty(host_raw))
		scene->machines.at[0].span = (struct span){ scene_time(scene, host_raw.min),
							    scene_time(scene, host_raw.max) };
	find_kvm_formats(scene);
	return add_vms(scene) ? -1 : select_vcpus(scene);
}

int scene_load_symbols(struct scene *scene)
{
	vec_for_each(machine, &scene->machines) {
		if (dat_load_names(machine->trace->file, machine->tep, PART_KALLSYMS) ||
		    dat_load_names(machine->trace->file, machine->tep, PART_PRINTK))
			return -1;
	}
	return 0;
}

struct span scene_span(const struct scene *scene)
{
	struct span span = SPAN_EMPTY;

	vec_for_each(machine, &scene->machines)
		span = span_join(span, machine->span);
	return span;
}

void scene_close(struct scene *scene)
{
	dat_stream_close(&scene->stream);
	vec_for_each(machine, &scene->machines) {
		tep_free(machine->tep);
		vec_free(&machine->seats);
	}
	vec_free(&scene->machines);
	vec_for_each(vm, &scene->vms)
		vec_free(&vm->cpus);
	vec_free(&scene->vms);
	vec_free(&scene->vcpus);
	index_free(&scene->vcpu_by_tid);
	index_free(&scene->reason_by_code);
	names_free(&scene->reasons);
}
