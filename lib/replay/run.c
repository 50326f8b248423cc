// SPDX-License-Identifier: LGPL-2.1-or-later
/* Running a replay: each event in time order, to its handler. */
#include "replay/handlers.h"

/* Past this many, all are forgotten, so that a trace with many short tasks takes no more memory. */
#define THREADS_MAX 32768

/* Working out which slices are still needed visits every thread, so it is done this seldom. */
#define EVENTS_PER_TRIM 1024

/* A guest whose timers are traced has an event between so many halts and settings of its timer. */
#define SILENT_EXITS_MAX 4

static handler_fn *const handlers[ROLE_COUNT] = {
	[ROLE_SWITCH] = on_switch,
	[ROLE_WAKING] = on_waking,
	[ROLE_MIGRATION] = on_migration,
	[ROLE_ENTRY] = on_entry,
	[ROLE_EXIT] = on_exit_event,
	[ROLE_USERSPACE] = on_userspace,
	[ROLE_RUN] = on_run,
	[ROLE_WFX] = on_wfx,
	[ROLE_PORT] = on_detail,
	[ROLE_MMIO] = on_detail,
	[ROLE_MSR] = on_detail,
	[ROLE_CPUID] = on_detail,
	[ROLE_HYPERCALL] = on_detail,
	[ROLE_IRQ_ENTRY] = on_interrupt_entry,
	[ROLE_VECTOR_ENTRY] = on_interrupt_entry,
	[ROLE_SOFTIRQ_ENTRY] = on_interrupt_entry,
	[ROLE_INTERRUPT_EXIT] = on_interrupt_exit,
	[ROLE_SOFTIRQ_EXIT] = on_interrupt_exit,
	[ROLE_ACCEPT_IRQ] = on_injection,
	[ROLE_MSI] = on_injection,
	[ROLE_IPI] = on_injection,
	[ROLE_LOCK_BEGIN] = on_lock,
	[ROLE_LOCK_END] = on_lock,
	[ROLE_BLOCK_COMPLETE] = on_block_complete,
	[ROLE_NMI] = on_nmi,
	[ROLE_BLOCK_ISSUE] = on_block_issue,
	[ROLE_REASON_BEGIN] = on_reason,
	[ROLE_REASON_END] = on_reason,
	[ROLE_FILE_FAULT] = on_file_fault,
	[ROLE_STOP_SIGNAL] = on_stop_signal,
	[ROLE_UNFREEZE] = on_unfreeze,
	[ROLE_ASYNC_FAULT] = on_async_fault,
	[ROLE_PAGE_READY] = on_page_ready,
	[ROLE_UNMAP] = on_unmap,
	[ROLE_FAST_FAULT] = on_fast_fault,
	[ROLE_PAGE_FAULT] = on_page_fault,
	[ROLE_STACK] = on_stack,
	[ROLE_WORK] = on_work,
	[ROLE_IDLE] = on_idle,
	[ROLE_TIMER] = on_timer,
	[ROLE_TIMER_START] = on_timer_start,
};

static bool tells_states(const struct replay *replay, const struct lane *lane)
{
	return lane->cursor.buffer ==
	       (lane->tag ? lane->cursor.file->buffers.at : replay->host->buffer);
}

static int lose_guest_events(struct replay *replay, const struct lane *lane, struct span time)
{
	struct replay_machine *guest = &replay->machines.at[lane->tag];

	/* A buffer that has wrapped starts with a loss. */
	if (time.min >= guest->span.min && span_set_add(&guest->lost, time))
		return -1;
	return threads_lose_track(replay, lane->tag, (int)lane->cursor.cpu);
}

/* The host's losses are among its holes. */
static int on_loss(void *context, const struct lane *lane, struct span host_raw)
{
	struct replay *replay = context;

	if (!lane->shift || !tells_states(replay, lane))
		return 0;
	return lose_guest_events(replay, lane,
				 (struct span){ host_raw.min == -TIME_LIMIT
							? -TIME_LIMIT
							: replay_time(replay, host_raw.min),
						replay_time(replay, host_raw.max) });
}

/* Where a guest's CPU lacks events, a page break that is long enough for half a page may hide some.
 */
static int turn_page(struct replay *replay, const struct lane *lane, struct cpu_history *history)
{
	struct span pause = { history->last_event, replay->time };
	bool has_run_unseen = history->silent_exits > SILENT_EXITS_MAX &&
			      replay->machines.at[lane->tag].shows_timers;
	bool may_hide_page =
		history->page &&
		(has_run_unseen || (history->lacks_pages &&
				    span_width(pause) > (pause.min - history->page_start) / 2));

	history->page = lane->cursor.pages_read;
	history->page_start = replay->time;
	if (!may_hide_page)
		return 0;
	if (history->track.count)
		track_latest(&history->track, 0)->state = STEP_UNKNOWN;
	return lose_guest_events(replay, lane, pause);
}

static void find_next_hole(struct replay *replay, size_t index)
{
	const holes_t *holes = &replay->host->holes;

	replay->next_hole = index;
	replay->next_hole_time = INT64_MAX;
	if (index < holes->count && !replay->recording->is_guest_alone)
		replay->next_hole_time = replay_time(
			replay, MAX(holes->at[index].host_raw.min, replay->host->host_raw.min));
}

static int tell_of_unseen(struct replay *replay, const struct replay_vcpu *vcpu)
{
	return replay->hooks.vcpu_goes_unseen
		       ? replay->hooks.vcpu_goes_unseen(replay->context, vcpu)
		       : 0;
}

/* Only a vCPU that is running on another CPU is certain not to have run in the hole. */
static int enter_hole(struct replay *replay)
{
	const struct hole *hole = &replay->host->holes.at[replay->next_hole];

	replay->time = MAX(replay->time, replay->next_hole_time);
	replay->unseen_until = MAX(replay->unseen_until, replay_time(replay, hole->host_raw.max));
	find_next_hole(replay, replay->next_hole + 1);
	vec_for_each(vcpu, &replay->vcpus) {
		if ((!(*vcpu)->on_cpu || (*vcpu)->host_cpu == (int)hole->cpu) &&
		    (tell_of_unseen(replay, *vcpu) || vcpu_lose_track(replay, *vcpu)))
			return -1;
	}
	return threads_lose_track(replay, 0, (int)hole->cpu);
}

static inline struct replay_vcpu *vcpu_behind(struct replay *replay,
					      const struct dat_cursor *cursor)
{
	struct replay_vcpu **latest = &replay->latest_vcpus.at[cursor->cpu];
	int32_t pid = dat_event_pid(&cursor->event, cursor->big_endian);

	if (!*latest || (*latest)->tid != pid)
		*latest = replay_find_vcpu(replay, pid);
	return *latest;
}

/* A wakeup reaches back to its timer, and so to where its CPU last did anything else. */
static void trim_tracks(struct replay *replay)
{
	int64_t since = MIN(replay->time, replay->oldest_opening);

	replay->events_to_trim = EVENTS_PER_TRIM;
	for (size_t index = 0; index < replay->machines.count; index++) {
		struct replay_machine *machine = &replay->machines.at[index];

		if (machine->threads.count > THREADS_MAX)
			threads_forget(replay, index);
		replay->events_to_trim += machine->threads.count + machine->cpus.count;
		vec_for_each(thread, &machine->threads) {
			if ((*thread)->state == THREAD_WOKEN ||
			    (*thread)->state == THREAD_PREEMPTED)
				since = MIN(since, (*thread)->wakeup.likely);
			if ((*thread)->serves_interrupt)
				since = MIN(since, (*thread)->interrupt.likely);
		}
		vec_for_each(history, &machine->histories) {
			if (machine->vm && machine->vm->selected &&
			    history->last_event < machine->span.max &&
			    history->last_event > -TIME_LIMIT)
				since = MIN(since, history->depth ? history->interrupted_since
								  : history->last_event);
		}
	}
	vec_for_each(vcpu, &replay->vcpus) {
		if ((*vcpu)->state != STATE_UNKNOWN && (*vcpu)->state != STATE_HALTED)
			since = MIN(since, (*vcpu)->state == STATE_IN_GUEST ? (*vcpu)->since
									    : (*vcpu)->left_guest);
	}
	replay->tracks.needed_since = since;
}

/* Softirqs are an interrupt's last work, so a hard handler after them is the next interrupt's. */
static inline bool has_left_interrupt(const struct cpu_history *history,
				      const struct dat_event *event)
{
	return !event_is_in_interrupt(event) ||
	       (history->is_past_softirq && !event_is_in_softirq(event));
}

static inline int apply_event(struct replay *replay, const struct lane *lane)
{
	const struct replay_machine *machine = &replay->machines.at[lane->tag];
	const struct dat_cursor *cursor = &lane->cursor;
	const struct event_kind *kind = event_kind_of(&machine->kinds, &cursor->event);
	struct cpu_history *history = history_of(replay, lane);

	if (!replay->events_to_trim--)
		trim_tracks(replay);
	if (lane->tag && cursor->pages_read != history->page && turn_page(replay, lane, history))
		return -1;
	/* After a loss, the first event tells who runs. Otherwise its task may be the one that
	 * left. */
	if (machine->cpus.at[cursor->cpu].task.pid == NO_PID &&
	    replay_has(replay, lane->tag, ROLE_SWITCH) &&
	    threads_learn_task(replay, lane->tag, (int)cursor->cpu,
			       dat_event_pid(&cursor->event, cursor->big_endian)))
		return -1;
	if (!kind->role)
		return 0;
	/* What an interrupt raises lasts through the softirqs after it, and what a timer wakes
	 * follows it at once. */
	if (!history->depth && kind->role != ROLE_SOFTIRQ_ENTRY &&
	    has_left_interrupt(history, &cursor->event))
		history->link.link = LINK_NONE;
	history->is_after_expiry &= kind->role == ROLE_WAKING || kind->role == ROLE_STACK ||
				    kind->role == ROLE_BLOCK_COMPLETE;
	replay->event_vcpu = lane->tag ? NULL : vcpu_behind(replay, cursor);
	if ((handlers[kind->role] && handlers[kind->role](replay, kind, lane)) ||
	    (replay->hooks.event && replay->hooks.event(replay->context, kind, lane)))
		return -1;
	history->silent_exits = 0;
	history->last_event = kind->role == ROLE_STACK ? history->last_event : replay->time;
	return 0;
}

int replay_peek(struct replay *replay)
{
	int ret = dat_stream_next(&replay->stream);

	if (ret > 0)
		replay->event_time = replay_time(replay, replay->stream.current->host_raw);
	return ret;
}

/* A guest's trace may go on after the host's, and nothing then says what its vCPUs do. */
static int pass_host_end(struct replay *replay)
{
	replay->time = MAX(replay->time, replay->host_end);
	replay->host_end = TIME_LIMIT;
	vec_for_each(vcpu, &replay->vcpus) {
		if (tell_of_unseen(replay, *vcpu) || vcpu_lose_track(replay, *vcpu))
			return -1;
	}
	for (size_t cpu = 0; cpu < replay->machines.at[0].cpus.count; cpu++) {
		if (threads_lose_track(replay, 0, (int)cpu))
			return -1;
	}
	return 0;
}

int replay_apply(struct replay *replay)
{
	const struct lane *lane = replay->stream.current;

	while (replay->next_hole_time < replay->event_time) {
		if (enter_hole(replay))
			return -1;
	}
	if (replay->event_time > replay->host_end && pass_host_end(replay))
		return -1;
	replay->time = MAX(replay->time, replay->event_time);
	return tells_states(replay, lane) ? apply_event(replay, lane) : 0;
}

static int find_lacking_cpus(struct replay_machine *machine)
{
	const struct dat_file *file = machine->recorded->file;
	const struct guest_timeline *timeline = machine->vm->guest->timeline;
	cpustats_t stats = { 0 };
	int ret = dat_read_cpustats(file, file->buffers.at, &stats);

	vec_for_each(stat, &stats) {
		uint64_t count = stat->cpu < timeline->cpus.count
					 ? timeline->cpus.at[stat->cpu].event_count
					 : 0;

		/* What the recorder left unread at its end leaves no gap. */
		if (count && stat->cpu < machine->histories.count && !file->window.host)
			machine->histories.at[stat->cpu].lacks_pages =
				count < stat->read + stat->entries && count != stat->read;
	}
	vec_free(&stats);
	return ret;
}

void replay_forget(struct replay *replay)
{
	vec_for_each(machine, &replay->machines) {
		threads_forget(replay, machine - replay->machines.at);
		vec_for_each(history, &machine->histories) {
			track_free(&history->track, &replay->tracks);
			*history = (struct cpu_history){ .idle_state = -1,
							 .last_event = -TIME_LIMIT,
							 .took_interrupts = machine->span.min };
		}
		vec_free(&machine->timers);
		index_free(&machine->timer_by_address);
		vec_free(&machine->lost);
		index_free(&machine->issue_times);
		machine->refilled = -TIME_LIMIT;
	}
	vec_for_each(vm, &replay->vms) {
		vec_free(&vm->injections);
		vec_for_each(vcpu, &vm->cpus)
			track_free(&vcpu->track, &replay->tracks);
	}
}

static int add_lanes(struct replay *replay, size_t index, bool all_buffers)
{
	struct replay_machine *machine = &replay->machines.at[index];
	const struct dat_file *file = machine->recorded->file;
	bool is_guest = replay_is_guest(replay, index);

	vec_for_each(cpu_state, &machine->cpus) {
		*cpu_state = unknown_run(NO_PID);
		cpu_state->since = machine->span.min;
	}
	if (index && !machine->vm->selected)
		return 0;
	if (index && file->buffers.count && find_lacking_cpus(machine))
		return -1;
	vec_for_each(buffer, &file->buffers) {
		if ((all_buffers || buffer == (index ? file->buffers.at : replay->host->buffer)) &&
		    dat_stream_add(&replay->stream, file, buffer,
				   is_guest ? &machine->recorded->timing.shift : NULL, index))
			return -1;
	}
	vec_for_each(lane, &replay->stream.lanes) {
		if (index && lane->tag == index && !all_buffers) {
			lane->wanted = machine->kinds.by_type.at;
			lane->wanted_count = machine->kinds.by_type.count;
		}
	}
	return 0;
}

int replay_start(struct replay *replay, const struct replay_hooks *hooks, void *context,
		 bool all_buffers)
{
	dat_stream_close(&replay->stream);
	replay->hooks = (struct replay_hooks){ 0 };
	replay->time = replay->unseen_until = -TIME_LIMIT;
	vec_for_each(each, &replay->vcpus) {
		struct replay_vcpu *vcpu = *each;

		vcpu->state = vcpu->running_state = STATE_UNKNOWN;
		vcpu->on_cpu = false;
		vcpu->host_cpu = vcpu->exit.reason = -1;
		vcpu->held_up = span_of(-TIME_LIMIT);
	}
	replay_forget(replay);
	replay->tracks.needed_since = -TIME_LIMIT;
	replay->oldest_opening = TIME_LIMIT;
	replay->stopper = NO_PID;
	replay->unmapping.pages = 0;
	if (vec_extend(&replay->latest_vcpus, replay->machines.at[0].cpus.count))
		return -1;
	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		if (add_lanes(replay, machine, all_buffers))
			return -1;
	}
	if (dat_stream_start(&replay->stream, on_loss, replay))
		return -1;
	vec_for_each(vcpu, &replay->vcpus)
		(*vcpu)->since = replay->machines.at[0].span.min;
	/* Since no switch came first, the first event's task has been there from the start. */
	vec_for_each(lane, &replay->stream.lanes) {
		struct replay_machine *machine = &replay->machines.at[lane->tag];
		struct cpu_state *cpu_state = &machine->cpus.at[lane->cursor.cpu];

		if (!tells_states(replay, lane))
			continue;
		replay->time = machine->span.min;
		cpu_state->since = machine->span.min;
		if (lane->host_raw != MERGE_ENDED && !lane->cursor.event.after_loss &&
		    replay_has(replay, lane->tag, ROLE_SWITCH) &&
		    threads_learn_task(replay, lane->tag, (int)lane->cursor.cpu,
				       dat_event_pid(&lane->cursor.event, lane->cursor.big_endian)))
			return -1;
	}
	replay->time = -TIME_LIMIT;
	replay->host_end =
		replay->recording->is_guest_alone ? TIME_LIMIT : replay->machines.at[0].span.max;
	find_next_hole(replay, 0);
	replay->hooks = *hooks;
	replay->context = context;
	return 0;
}

int replay_stop(struct replay *replay)
{
	int64_t now = replay->time;

	replay->stream.current = NULL;
	replay->time = MIN(now, replay->machines.at[0].span.max);
	vec_for_each(vcpu, &replay->vcpus) {
		if ((replay->host_end != TIME_LIMIT && tell_of_unseen(replay, *vcpu)) ||
		    vcpu_stop(replay, *vcpu))
			return -1;
	}
	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		replay->time = MIN(now, replay->machines.at[machine].span.max);
		for (size_t cpu = 0; cpu < replay->machines.at[machine].cpus.count; cpu++) {
			if (set_cpu_task(replay, machine, (int)cpu, unknown_run(NO_PID)))
				return -1;
		}
	}
	return 0;
}

bool replay_tells_states(const struct replay *replay)
{
	return tells_states(replay, replay->stream.current);
}

bool replay_shows_as_state(const struct replay *replay)
{
	const struct lane *lane = replay->stream.current;
	enum event_role role = replay_event_kind(replay)->role;

	return tells_states(replay, lane) &&
	       (role == ROLE_SWITCH || (role == ROLE_ENTRY && replay_has(replay, 0, ROLE_EXIT)) ||
		(role == ROLE_EXIT && replay_has(replay, 0, ROLE_ENTRY)));
}

bool replay_is_misplaced(const struct replay *replay)
{
	const struct lane *lane = replay->stream.current;
	const struct replay_vcpu *vcpu =
		replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);

	return vcpu && vcpu->table && tells_states(replay, lane) &&
	       table_reader_misplaces(vcpu->table, lane->cursor.event.raw);
}
