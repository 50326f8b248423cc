// SPDX-License-Identifier: LGPL-2.1-or-later
/* Playing a scene: from events to the states of vCPUs and the tasks on CPUs. */
#include <stdio.h>
#include <strings.h>

#include "analyze/scene.h"

/* Of sched_switch's prev_state. Higher bits say only that the task was preempted. */
#define SLEEP_STATES 0xff

static int set_state(struct scene *scene, struct scene_vcpu *vcpu, enum vcpu_state state)
{
	int ret = scene->hooks.state_ends
			  ? scene->hooks.state_ends(scene->context, vcpu, scene->time)
			  : 0;

	vcpu->exit.is_whole &= state != STATE_UNKNOWN;
	vcpu->state = state;
	vcpu->since = scene->time;
	return ret;
}

static int end_exit(struct scene *scene, struct scene_vcpu *vcpu, bool by_entry)
{
	int ret = 0;

	vcpu->exit.is_whole &= by_entry;
	if (vcpu->exit.reason >= 0 && scene->hooks.exit_ends)
		ret = scene->hooks.exit_ends(scene->context, vcpu, scene->time);
	vcpu->exit.reason = -1;
	return ret;
}

static int set_seat(struct scene *scene, size_t machine, int cpu, struct task task)
{
	int ret = scene->hooks.seat_changes
			  ? scene->hooks.seat_changes(scene->context, machine, cpu, scene->time)
			  : 0;

	scene->machines.at[machine].seats.at[cpu] = (struct seat){ task, scene->time };
	return ret;
}

static bool tells_states(const struct scene *scene, const struct lane *lane)
{
	return lane->cursor.buffer ==
	       (lane->tag ? lane->cursor.file->buffers.at : scene->recording->host.buffer);
}

static int lose_track(struct scene *scene, struct scene_vcpu *vcpu)
{
	vcpu->running_state = STATE_UNKNOWN;
	vcpu->on_cpu = false;
	return set_state(scene, vcpu, STATE_UNKNOWN);
}

/* Only a vCPU that is running on another CPU is certain not to have run on this one. */
static int on_loss(void *context, const struct lane *lane, struct span host_raw)
{
	struct scene *scene = context;
	int cpu = (int)lane->cursor.cpu;

	if (!tells_states(scene, lane))
		return 0;
	if (set_seat(scene, lane->tag, cpu, (struct task){ .pid = NO_PID }))
		return -1;
	if (lane->tag)
		return 0;
	scene->blind_until = MAX(scene->blind_until, scene_time(scene, host_raw.max));
	vec_for_each(vcpu, &scene->vcpus) {
		if ((!(*vcpu)->on_cpu || (*vcpu)->host_cpu == cpu) && lose_track(scene, *vcpu))
			return -1;
	}
	return 0;
}

/* x86 prints "... reason NAME rip ...", and arm64 "TYPE: HSR_EC: CODE (NAME), PC: ...". */
static int name_reason(struct scene *scene, const struct dat_event *event, uint64_t code)
{
	const char *from, *to;
	struct trace_seq text;
	char number[24];
	int reason;

	trace_seq_init(&text);
	dat_print_event(scene->machines.at[0].trace->file, scene->machines.at[0].tep, event, &text);
	from = strstr(text.buffer, "reason ");
	to = from ? strstr(from, " rip") : strchr(text.buffer, ')');
	from = from ? from + strlen("reason ") : strchr(text.buffer, '(');
	if (from && *from == '(')
		from++;
	snprintf(number, sizeof(number), "0x%x", (unsigned int)code);
	reason = from && to > from ? names_intern(&scene->reasons, from, to - from)
				   : names_intern(&scene->reasons, number, SIZE_MAX);
	trace_seq_destroy(&text);
	return reason;
}

static bool is_halt(const char *reason)
{
	static const char *const halts[] = { "hlt", "idle-halt", "idle_hlt", "wfx" };

	for (size_t i = 0; i < ARRAY_SIZE(halts); i++) {
		if (!strcasecmp(reason, halts[i]))
			return true;
	}
	return false;
}

static int begin_exit(struct scene *scene, struct scene_vcpu *vcpu, const struct dat_cursor *cursor)
{
	const struct dat_event *event = &cursor->event;
	uint64_t code = dat_field_value(event, scene->kvm.isa, cursor->big_endian) << 32 ^
			dat_field_value(event, scene->kvm.reason, cursor->big_endian);
	size_t known =
		index_find(&scene->reason_by_code, code); /* twice the reason, and 1 for a halt */

	if (known == INDEX_NONE) {
		int reason = scene->reason_by_code.count < NAMES_MAX
				     ? name_reason(scene, event, code)
				     : names_intern(&scene->reasons, NAME_OTHERS, SIZE_MAX);

		if (reason < 0)
			return -1;
		known = 2 * reason + is_halt(names_text(&scene->reasons, reason));
		if (scene->reason_by_code.count < NAMES_MAX &&
		    index_set(&scene->reason_by_code, code, known))
			return -1;
	}
	vcpu->running_state = known % 2 ? STATE_HALTED : STATE_HANDLING;
	if (set_state(scene, vcpu, vcpu->running_state) || end_exit(scene, vcpu, false))
		return -1;
	vcpu->exit = (struct vm_exit){ scene->time,
				       dat_field_value(event, scene->kvm.rip, cursor->big_endian),
				       (int)(known / 2), known % 2, true };
	return 0;
}

static int on_kvm_event(struct scene *scene, const struct dat_cursor *cursor)
{
	struct scene_vcpu *vcpu =
		scene_find_vcpu(scene, dat_event_pid(&cursor->event, cursor->big_endian));

	if (!vcpu)
		return 0;
	vcpu->on_cpu = true;
	vcpu->wait_cpu = vcpu->host_cpu;
	vcpu->host_cpu = (int)cursor->cpu;
	if (cursor->event.type == scene->kvm.exit)
		return begin_exit(scene, vcpu, cursor);
	if (cursor->event.type == scene->kvm.entry) {
		vcpu->running_state = STATE_UNKNOWN;
		return set_state(scene, vcpu, STATE_IN_GUEST) ? -1 : end_exit(scene, vcpu, true);
	}
	/* Without an interrupt controller in the kernel, a halt is spent in the VMM. */
	if (vcpu->state == STATE_HALTED)
		return 0;
	vcpu->running_state = STATE_IN_VMM;
	return set_state(scene, vcpu, STATE_IN_VMM);
}

static int switch_out(struct scene *scene, struct scene_vcpu *vcpu, const struct dat_cursor *cursor)
{
	bool sleeps = dat_field_value(&cursor->event, scene->machines.at[0].prev_state,
				      cursor->big_endian) &
		      SLEEP_STATES;

	vcpu->on_cpu = false;
	vcpu->host_cpu = vcpu->wait_cpu = (int)cursor->cpu;
	if (scene->time < scene->blind_until)
		return lose_track(scene, vcpu);
	if (sleeps && vcpu->state == vcpu->running_state)
		return 0;
	return set_state(scene, vcpu, sleeps ? vcpu->running_state : STATE_PREEMPTED);
}

/*
 * Unless migrations are traced, a woken task is taken to have waited where it then ran, since its
 * CPU is chosen as it wakes; and a preempted one where it was, until an idle CPU pulled it.
 */
static int switch_in(struct scene *scene, struct scene_vcpu *vcpu, int cpu)
{
	vcpu->wait_cpu = vcpu->state == STATE_WAKING ? cpu : vcpu->host_cpu;
	vcpu->host_cpu = cpu;
	vcpu->on_cpu = true;
	if (vcpu->running_state == STATE_HALTED && vcpu->state != STATE_PREEMPTED)
		vcpu->running_state = STATE_HANDLING;
	return set_state(scene, vcpu, vcpu->running_state);
}

static int on_wakeup_or_migration(struct scene *scene, const struct dat_cursor *cursor)
{
	bool wakes = cursor->event.type == scene->kvm.waking;
	struct dat_field pid = wakes ? scene->kvm.woken_pid : scene->kvm.migrated_pid;
	struct scene_vcpu *vcpu = scene_find_vcpu(
		scene, (int32_t)dat_field_value(&cursor->event, pid, cursor->big_endian));
	uint64_t destination;

	if (!vcpu || vcpu->on_cpu || scene->time < scene->blind_until)
		return 0;
	vcpu->wait_cpu = vcpu->host_cpu;
	if (wakes)
		return vcpu->state == STATE_PREEMPTED || vcpu->state == STATE_WAKING
			       ? 0
			       : set_state(scene, vcpu, STATE_WAKING);
	destination = dat_field_value(&cursor->event, scene->kvm.destination, cursor->big_endian);
	vcpu->host_cpu = destination < scene->machines.at[0].seats.count ? (int)destination : -1;
	return set_state(scene, vcpu, vcpu->state);
}

static void copy_comm(struct task *task, const struct dat_event *event, struct dat_field field)
{
	if (field.size == COMM_SIZE && dat_has_field(event, field))
		memcpy(task->comm, event->data + field.offset, COMM_SIZE);
}

static int on_switch(struct scene *scene, const struct lane *lane)
{
	struct scene_machine *machine = &scene->machines.at[lane->tag];
	const struct dat_cursor *cursor = &lane->cursor;
	struct task next = { .pid = (int32_t)dat_field_value(&cursor->event, machine->next_pid,
							     cursor->big_endian) };
	struct task *seated = &machine->seats.at[cursor->cpu].task;
	struct scene_vcpu *leaving, *coming;

	machine->has_switches = true;
	/* The name that a task leaves with is the one that it took on, by exec, while it ran. */
	copy_comm(seated, &cursor->event, machine->prev_comm);
	copy_comm(&next, &cursor->event, machine->next_comm);
	leaving = lane->tag ? NULL : scene_find_vcpu(scene, seated->pid);
	coming = lane->tag ? NULL : scene_find_vcpu(scene, next.pid);
	if (set_seat(scene, lane->tag, (int)cursor->cpu, next) ||
	    (leaving && switch_out(scene, leaving, cursor)))
		return -1;
	return coming ? switch_in(scene, coming, (int)cursor->cpu) : 0;
}

static inline int play_event(struct scene *scene, const struct lane *lane)
{
	const struct scene_machine *machine = &scene->machines.at[lane->tag];
	const struct dat_cursor *cursor = &lane->cursor;
	int32_t pid = dat_event_pid(&cursor->event, cursor->big_endian);
	int type = cursor->event.type;

	/* Every event names its task, which mends a lost or filtered switch. */
	if (machine->seats.at[cursor->cpu].task.pid != pid && machine->switch_type >= 0 &&
	    set_seat(scene, lane->tag, (int)cursor->cpu, (struct task){ .pid = pid }))
		return -1;
	if (type == machine->switch_type)
		return on_switch(scene, lane);
	if (lane->tag)
		return 0;
	if (type == scene->kvm.exit || type == scene->kvm.entry || type == scene->kvm.userspace)
		return on_kvm_event(scene, cursor);
	return type == scene->kvm.waking || type == scene->kvm.migrate
		       ? on_wakeup_or_migration(scene, cursor)
		       : 0;
}

int scene_peek(struct scene *scene)
{
	int ret = dat_stream_next(&scene->stream);

	if (ret > 0)
		scene->event_time = scene_time(scene, scene->stream.current->host_raw);
	return ret;
}

int scene_apply(struct scene *scene)
{
	const struct lane *lane = scene->stream.current;

	scene->time = MAX(scene->time, scene->event_time);
	return tells_states(scene, lane) ? play_event(scene, lane) : 0;
}

static int add_lanes(struct scene *scene, size_t index, bool all_buffers)
{
	struct scene_machine *machine = &scene->machines.at[index];
	const struct dat_file *file = machine->trace->file;

	vec_for_each(seat, &machine->seats)
		*seat = (struct seat){ .task.pid = NO_PID, .since = machine->span.min };
	if (index && !machine->vm->selected)
		return 0;
	vec_for_each(buffer, &file->buffers) {
		if ((all_buffers ||
		     buffer == (index ? file->buffers.at : scene->recording->host.buffer)) &&
		    dat_stream_add(&scene->stream, file, buffer,
				   index ? &machine->trace->timing.shift : NULL, index))
			return -1;
	}
	/* Of a guest, the states need only who is on each CPU. */
	vec_for_each(lane, &scene->stream.lanes) {
		if (index && lane->tag == index && !all_buffers)
			lane->switch_type = machine->switch_type;
	}
	return 0;
}

int scene_play(struct scene *scene, const struct scene_hooks *hooks, void *context,
	       bool all_buffers)
{
	dat_stream_close(&scene->stream);
	scene->hooks = (struct scene_hooks){ 0 };
	scene->time = scene->blind_until = -TIME_LIMIT;
	vec_for_each(each, &scene->vcpus) {
		struct scene_vcpu *vcpu = *each;

		vcpu->state = vcpu->running_state = STATE_UNKNOWN;
		vcpu->on_cpu = false;
		vcpu->host_cpu = vcpu->wait_cpu = vcpu->exit.reason = -1;
	}
	for (size_t machine = 0; machine < scene->machines.count; machine++) {
		if (add_lanes(scene, machine, all_buffers))
			return -1;
	}
	if (dat_stream_start(&scene->stream, on_loss, scene))
		return -1;
	vec_for_each(vcpu, &scene->vcpus)
		(*vcpu)->since = scene->machines.at[0].span.min;
	/* Since no switch came first, the first event's task has been there from the start. */
	vec_for_each(lane, &scene->stream.lanes) {
		struct scene_machine *machine = &scene->machines.at[lane->tag];
		struct seat *seat = &machine->seats.at[lane->cursor.cpu];

		if (!tells_states(scene, lane))
			continue;
		seat->since = machine->span.min;
		if (lane->host_raw != MERGE_ENDED && !lane->cursor.event.after_loss &&
		    machine->switch_type >= 0)
			seat->task.pid =
				dat_event_pid(&lane->cursor.event, lane->cursor.big_endian);
	}
	scene->hooks = *hooks;
	scene->context = context;
	return 0;
}

int scene_stop(struct scene *scene)
{
	int64_t now = scene->time;

	scene->time = MIN(now, scene->machines.at[0].span.max);
	vec_for_each(vcpu, &scene->vcpus) {
		(*vcpu)->wait_cpu = (*vcpu)->host_cpu;
		if (set_state(scene, *vcpu, STATE_UNKNOWN) || end_exit(scene, *vcpu, false))
			return -1;
	}
	for (size_t machine = 0; machine < scene->machines.count; machine++) {
		scene->time = MIN(now, scene->machines.at[machine].span.max);
		for (size_t cpu = 0; cpu < scene->machines.at[machine].seats.count; cpu++) {
			if (set_seat(scene, machine, (int)cpu, (struct task){ .pid = NO_PID }))
				return -1;
		}
	}
	return 0;
}

bool scene_shows_as_state(const struct scene *scene)
{
	const struct lane *lane = scene->stream.current;
	int type = lane->cursor.event.type;

	return tells_states(scene, lane) &&
	       (type == scene->machines.at[lane->tag].switch_type ||
		(!lane->tag && (type == scene->kvm.entry || type == scene->kvm.exit)));
}

bool scene_is_misplaced(const struct scene *scene)
{
	const struct lane *lane = scene->stream.current;
	const struct scene_vcpu *vcpu = scene_guest_vcpu(scene, lane->tag, (int)lane->cursor.cpu);
	const struct vcpu_thread *thread =
		vcpu ? host_find_thread(&scene->recording->host, vcpu->tid) : NULL;

	return thread && vcpu->exit.reason >= 0 && vcpu->state != STATE_UNKNOWN &&
	       scene->event_time > vcpu->exit.time && lane->host_raw < thread->covered_host_raw.max;
}
