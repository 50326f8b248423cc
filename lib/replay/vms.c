// SPDX-License-Identifier: LGPL-2.1-or-later
/* Which VMs there are, and which threads are theirs. A fact beats a guess. */
#include <stdio.h>

#include "replay/handlers.h"

static struct vm *add_vm(struct replay *replay, const char *name)
{
	struct vm vm = { .span = replay->machines.at[0].span };

	snprintf(vm.name, sizeof(vm.name), "%s", name);
	return vec_push(&replay->vms, vm) ? NULL : vec_last(&replay->vms);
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

	vm->pid = vm->pid ?: replay_vmm_of(replay, tid);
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
	return COMPARE(((const struct vcpu_thread *)a)->tid, ((const struct vcpu_thread *)b)->tid);
}

/* KVM's id is the VMM's choice and may have holes, so the thread's name is preferred. Or -1. */
static int vcpu_number(const struct replay *replay, const struct vcpu_thread *thread)
{
	struct short_text name = task_name(replay, 0, &(struct task){ .pid = thread->tid });
	int64_t number = fact_number(facts_find_number(&replay->facts, "", "thread", thread->tid),
				     "vcpu", -1);

	if (number >= 0 && number < DAT_CPUS_MAX)
		return (int)number;
	if (vcpu_number_in(name.text) >= 0)
		return vcpu_number_in(name.text);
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
	if (candidates && (candidates > 1 || number != vec_last(&vm->cpus)->number + 1)) {
		for (size_t i = first_vm; i < replay->vms.count; i++)
			replay->vms.at[i].is_guessed = true;
		if (note(&replay->notes,
			 "which vCPU threads share a VM is a guess, from their order; "
			 "tracesync record names each VM's threads"))
			return -1;
	}
	snprintf(name, sizeof(name), "vm-%d", thread->tid);
	vm = candidates ? vm : add_vm(replay, name);
	if (number < 0)
		number = vm && vm->cpus.count ? vec_last(&vm->cpus)->number + 1 : 0;
	if (!vm || add_vcpu(replay, vm, thread->tid, span_of(0)))
		return -1;
	vec_last(&vm->cpus)->number = number;
	return 0;
}

/* Its VMM is known. A vCPU that was plugged in later may have any number. */
static int add_known_vcpu(struct replay *replay, const struct vcpu_thread *thread)
{
	int32_t pid = replay_vmm_of(replay, thread->tid);
	size_t at = 0;
	struct vm *vm;
	char name[32];
	int number;

	while (at < replay->vms.count && replay->vms.at[at].pid != pid)
		at++;
	/* Its guest's trace has no such CPU. */
	if (at < replay->vms.count && replay->vms.at[at].guest)
		return 0;
	snprintf(name, sizeof(name), "vm-%d", pid);
	vm = at < replay->vms.count ? &replay->vms.at[at] : add_vm(replay, name);
	if (!vm || add_vcpu(replay, vm, thread->tid, span_of(0)))
		return -1;
	number = vcpu_number(replay, thread);
	vm->pid = pid;
	vec_last(&vm->cpus)->number = number < 0 ? (int)vm->cpus.count - 1 : number;
	return 0;
}

/* It stands for a VM that was idle throughout, too. */
static int add_idle_vcpus(struct replay *replay)
{
	vec_for_each(fact, &replay->facts.things) {
		struct vcpu_thread thread = { .vcpu_id = -1 };

		if (!fact_is(&replay->facts, fact, "", "thread") ||
		    fact_number(fact, "vcpu", -1) < 0)
			continue;
		thread.tid = (int32_t)strtol(fact_id(fact).text, NULL, 10);
		if (replay_vmm_of(replay, thread.tid) && !is_taken(replay, thread.tid) &&
		    add_known_vcpu(replay, &thread))
			return -1;
	}
	return 0;
}

static int add_unnamed_vms(struct replay *replay)
{
	VEC(struct vcpu_thread) threads = { 0 };
	int ret = add_idle_vcpus(replay);
	tids_t named = { 0 };
	size_t first_vm;

	vec_for_each(thread, &replay->host->threads) {
		if (ret || is_taken(replay, thread->tid) || thread->tid <= 0 ||
		    span_is_empty(thread->covered_host_raw))
			continue;
		ret = replay_vmm_of(replay, thread->tid) ? add_known_vcpu(replay, thread)
							 : vec_push(&threads, *thread);
	}
	if (!ret && !replay->host->threads.count && !replay->vms.count)
		ret = machine_find_named_vcpus(replay->machines.at[0].recorded, &named);
	vec_for_each(tid, &named)
		ret = ret ?: vec_push(&threads, (struct vcpu_thread){ .tid = *tid, .vcpu_id = -1 });
	vec_free(&named);
	first_vm = replay->vms.count;
	vec_sort(&threads, compare_threads);
	for (size_t i = 0; !ret && i < threads.count; i++)
		ret = add_unnamed_vcpu(replay, first_vm, &threads.at[i]);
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

static bool is_number(const char *text)
{
	return !text[strspn(text, "0123456789")];
}

/* Two VMs may have one name, and their PIDs then tell them apart. */
static void name_vm(const struct replay *replay, struct vm *vm)
{
	struct long_text own =
		fact_text(facts_find_number(&replay->facts, "", "vm", vm->pid), "name");
	bool is_shared = false;

	vec_for_each(other, &replay->vms)
		is_shared |= other != vm &&
			     (!strcmp(other->name, own.text) || !strcmp(other->title, own.text));
	if (!own.text[0] || !(is_number(vm->name) || (!vm->guest && starts_with(vm->name, "vm-"))))
		snprintf(vm->title, sizeof(vm->title), "%s", vm->name);
	else if (is_shared)
		snprintf(vm->title, sizeof(vm->title), "%.200s-%d", own.text, vm->pid);
	else
		snprintf(vm->title, sizeof(vm->title), "%.200s", own.text);
	if (!vm->guest)
		memcpy(vm->name, vm->title, sizeof(vm->name));
}

/* A name goes before a PID, since a guest may be called by its CID. */
static const struct vm *find_vm(const struct replay *replay, const char *wanted)
{
	const struct vm *by_process = NULL;

	vec_for_each(vm, &replay->vms) {
		const struct fact *process = facts_find_number(&replay->facts, "", "vm", vm->pid);

		if (!strcmp(wanted, vm->name) || !strcmp(wanted, vm->title))
			return vm;
		if (process && *wanted &&
		    (!strcmp(wanted, fact_id(process).text) ||
		     !strcmp(wanted, fact_text(process, "name").text)))
			by_process = by_process ?: vm;
	}
	return by_process;
}

/* VMs without a file are left out by default, unless no guest's threads are known. */
static int select_vcpus(struct replay *replay)
{
	const struct filter *filter = &replay->filter;
	const struct vm *wanted = filter->guest ? find_vm(replay, filter->guest) : NULL;
	bool any_known = false, any_vm = false, any_vcpu = false;

	vec_for_each(vm, &replay->vms)
		any_known |= vm->guest && has_thread(vm);
	vec_for_each(vm, &replay->vms) {
		vm->selected = filter->guest ? vm == wanted : vm->guest || !any_known;
		any_vm |= vm->selected;
		replay->machines.at[vm->machine].vm =
			vm->guest || replay->recording->is_guest_alone ? vm : NULL;
		vec_for_each(vcpu, &vm->cpus) {
			vcpu->vm = vm;
			vcpu->position = replay->vcpus.count;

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
			failure_set("%s %s", failure(), vm->title);
		return -1;
	}
	return filter->vcpu >= 0 && !any_vcpu ? fail("there is no vCPU %d", filter->vcpu) : 0;
}

/* A thread that was created during the recording works for its creator's VM. */
static int find_processes(struct replay *replay)
{
	const char *text = recording_host(replay->recording)->stored.facts;
	int ret = text ? facts_parse(&replay->facts, text) : 0;

	vec_for_each(fact, &replay->facts.things) {
		int64_t pid = fact_is(&replay->facts, fact, "", "thread")
				      ? fact_number(fact, "vm", 0)
				      : 0;

		if (!ret && pid > 0 && pid <= INT32_MAX)
			ret = index_set(&replay->process_by_tid,
					strtol(fact_id(fact).text, NULL, 10), pid);
	}
	vec_for_each(thread, &replay->host->new_threads) {
		if (!ret && replay_vmm_of(replay, thread->creator_tid))
			ret = index_set(&replay->process_by_tid, thread->tid,
					replay_vmm_of(replay, thread->creator_tid));
	}
	return ret;
}

int vms_find(struct replay *replay, const struct pass *pass)
{
	if (find_processes(replay) || add_vms(replay, pass))
		return -1;
	vec_for_each(vm, &replay->vms)
		name_vm(replay, vm);
	return select_vcpus(replay);
}

struct long_text vm_text(const struct vm *vm)
{
	bool is_cid = !vm->title[strspn(vm->title, "0123456789")];
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "%s%s", is_cid ? "guest " : "", vm->title);
	return out;
}
