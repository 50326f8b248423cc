// SPDX-License-Identifier: LGPL-2.1-or-later
/* Threads by their pids: what each is called, and what it is to a VM. */
#include "replay/handlers.h"

bool is_tracing_task(const char *name)
{
	return !strcmp(name, "trace-cmd") || !strcmp(name, "tracesync") ||
	       !strcmp(name, "tracesync-agent");
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
	while (*prefixes && !starts_with(name, *prefixes))
		prefixes++;
	return *prefixes;
}

static bool is_housekeeping(const char *name)
{
	static const char *const prefixes[] = {
		"ktimers/",   "irq_work/",    "rcuc/",	"rcub/",     "rcu_preempt",
		"migration/", "idle_inject/", "psimon", "watchdogd", NULL
	};

	return starts_with_any(name, prefixes);
}

static bool carries_io(const char *name)
{
	static const char *const prefixes[] = { "vhost-", "IO ", "_disk", "_net", NULL };

	return starts_with_any(name, prefixes);
}

struct thread *thread_of(struct replay *replay, size_t index, int32_t pid)
{
	struct replay_machine *machine = &replay->machines.at[index];
	struct thread *thread = replay_find_thread(replay, index, pid);

	if (thread)
		return thread;
	thread = alloc_zeroed(1, sizeof(*thread));
	if (!thread || vec_push(&machine->threads, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct thread){ .task.pid = pid,
				   .prio = PRIO_UNKNOWN,
				   .cpu = -1,
				   .name = NO_NAME,
				   .vcpu = index ? NULL : replay_find_vcpu(replay, pid) };
	if (thread->vcpu)
		thread->vcpu->thread = thread;
	return index_set(&machine->thread_by_pid, pid, machine->threads.count - 1) ? NULL : thread;
}

void threads_forget(struct replay *replay, size_t index)
{
	struct replay_machine *machine = &replay->machines.at[index];

	vec_for_each(thread, &machine->threads) {
		if ((*thread)->vcpu)
			(*thread)->vcpu->thread = NULL;
		track_free(&(*thread)->track, &replay->tracks);
		track_free(&(*thread)->stacks, &replay->tracks);
		free(*thread);
	}
	vec_free(&machine->threads);
	index_free(&machine->thread_by_pid);
}

/* A pid near those of the VM that a helper thread works for, or 0 if it is no such thread. */
static long helper_anchor(const char *name, int32_t pid)
{
	static const char *const with_owner[] = { "vhost-", "kvm-pit/" };
	static const char *const prefixes[] = {
		"qemu-system",	  "qemu-kvm", "IO ",  "kvm-nx-lpage", "firecracker", "fc_",
		"cloud-hypervis", "_disk",    "_net", "_vsock",	      "__rng",	     "crosvm",
	};
	static const char *const names[] = { "qemu",   "kvm", "call_rcu",    "vnc_worker",
					     "worker", "vmm", "http-server", "serial-manager" };

	for (size_t i = 0; i < ARRAY_SIZE(with_owner); i++) {
		if (starts_with(name, with_owner[i]))
			return strtol(name + strlen(with_owner[i]), NULL, 10);
	}
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (starts_with(name, prefixes[i]))
			return pid;
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return pid;
	}
	return 0;
}

/* A trace has no thread groups. But a VMM starts its threads together, so their ids are close. */
static const struct vm *nearest_vm(const struct replay *replay, long anchor)
{
	const struct replay_vcpu *nearest = NULL;

	vec_for_each(vcpu, &replay->vcpus) {
		if ((*vcpu)->tid > 0 &&
		    (!nearest || labs((*vcpu)->tid - anchor) < labs(nearest->tid - anchor)))
			nearest = *vcpu;
	}
	return nearest ? nearest->vm : NULL;
}

/* Where there are facts, a thread that they do not list works for no VM. */
static void find_owner(const struct replay *replay, struct thread *thread, const char *name)
{
	int32_t pid = thread->task.pid, vmm = replay_vmm_of(replay, pid);
	long anchor = pid > 0 && !replay->process_by_tid.count ? helper_anchor(name, pid) : 0;

	thread->owner = thread->vcpu ? thread->vcpu->vm
			: anchor > 0 ? nearest_vm(replay, anchor)
				     : NULL;
	vec_for_each(vm, &replay->vms)
		thread->owner = vmm && vm->pid == vmm ? vm : thread->owner;
	thread->is_owner_guessed = thread->owner && !thread->owner->pid && replay->vms.count > 1 &&
				   (!thread->vcpu || thread->owner->is_guessed);
}

/* A quota anywhere above it throttles it. Version 1 of cgroups has its time under another name. */
static int64_t throttled_ns_of(const struct facts *facts, int32_t tid, const struct fact **culprit)
{
	const struct fact *thread = facts_find_number(facts, "", "thread", tid);
	int64_t most_us = 0;

	if (!thread)
		return -1;
	for (const struct fact *cgroup =
		     facts_find(facts, "", "cgroup", fact_text(thread, "cgroup").text);
	     cgroup; cgroup = facts_parent_cgroup(facts, cgroup)) {
		int64_t count = fact_growth(cgroup, "nr_throttled"),
			us = fact_growth(cgroup, "throttled_usec");

		if (count < 0 && fact_number(cgroup, "nr_throttled", 0))
			return -1;
		us = count <= 0 && us <= 0 ? 0 : us < 0 ? TIME_LIMIT : MAX(us, 1);
		*culprit = us > most_us ? cgroup : *culprit;
		most_us = MAX(most_us, us);
	}
	return time_clamp((wide_t)most_us * NS_PER_US);
}

int32_t replay_guest_task_at(const struct replay *replay, const struct replay_vcpu *vcpu,
			     int64_t time)
{
	struct span instant = { time - 1, time };
	struct track_cursor cursor;
	const struct slice *slice;

	if (!vcpu->vm->guest)
		return 0;
	cursor = track_cursor_of(
		&replay->machines.at[vcpu->vm->machine].histories.at[vcpu->cpu].track, instant);
	slice = track_previous(&cursor, &instant);
	return slice->state == STEP_RUNNING ? slice->pid : 0;
}

int replay_name_task(struct replay *replay, size_t machine, const struct task *task)
{
	struct thread *thread = thread_of(replay, machine, task->pid);

	if (thread && !thread->task.comm[0] && task->comm[0]) {
		thread->task = *task;
		thread->name = NO_NAME;
	}
	return thread ? 0 : -1;
}

const struct thread *replay_describe(struct replay *replay, size_t machine, int32_t pid)
{
	struct thread *thread = thread_of(replay, machine, pid);
	struct short_text name;

	if (!thread || thread->name != NO_NAME)
		return thread;
	name = task_name(replay, machine, &thread->task);
	thread->name = names_intern(&replay->names, name.text, SIZE_MAX);
	thread->is_tracer = is_tracing_task(name.text);
	thread->is_hidden = !machine && !strcmp(name.text, HIDDEN_TASK);
	thread->is_housekeeping = is_housekeeping(name.text);
	thread->carries_io = carries_io(name.text);
	thread->is_wanted = filter_takes_task(replay, machine, &thread->task);
	if (!replay_is_guest(replay, machine))
		find_owner(replay, thread, name.text);
	thread->has_major_faults =
		thread->owner && fact_growth(facts_find_number(&replay->facts, "", "thread", pid),
					     "major_faults") > 0;
	thread->throttled_ns =
		thread->owner ? throttled_ns_of(&replay->facts, pid, &thread->throttled_cgroup)
			      : -1;
	return thread->name < 0 ? NULL : thread;
}
