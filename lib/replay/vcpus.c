// SPDX-License-Identifier: LGPL-2.1-or-later
/* The states of vCPUs, which refine those of their threads. */
#include <errno.h>
#include <stdio.h>

#include "replay/handlers.h"

#define NEEDLESS_PAUSES_MAX 16
#define KVM_EXIT_MMIO 6
#define KVM_EXIT_INTR 10
#define PORT_SHIFT 16 /* in the first word of information, on Intel and AMD alike */
#define AMD_FAULT_RESERVED 8 /* KVM marks the pages of MMIO with reserved bits */

/* What it does whenever its thread has a CPU. */
static int set_phase(struct replay *replay, struct replay_vcpu *vcpu, enum vcpu_state state)
{
	static const uint8_t as_slice[STATE_COUNT] = {
		[STATE_IN_GUEST] = STEP_RUNNING, [STATE_HANDLING] = STEP_HANDLING,
		[STATE_IN_VMM] = STEP_IN_VMM,	 [STATE_HALTED] = STEP_HALTED,
		[STATE_UNKNOWN] = STEP_UNKNOWN,
	};

	vcpu->running_state = state;
	if (track_add(&vcpu->track, &replay->tracks,
		      (struct slice){ replay->time, .cpu = (int16_t)vcpu->host_cpu,
				      .state = as_slice[state] }))
		return -1;
	vcpu_update_exit(vcpu);
	return 0;
}

static int set_state(struct replay *replay, struct replay_vcpu *vcpu, enum vcpu_state state)
{
	int ret = replay->hooks.state_ends
			  ? replay->hooks.state_ends(replay->context, vcpu, replay->time)
			  : 0;

	if (vcpu->state == STATE_IN_GUEST || vcpu->state == STATE_UNKNOWN)
		vcpu->left_guest = vcpu->wanted_since = replay->time;
	/* Nothing wakes a vCPU that was preempted as it polled, so its interrupt may have come at
	 * any time. */
	if (vcpu->state == STATE_HALTED && (state == STATE_WAKING || state == STATE_PREEMPTED)) {
		vcpu->wanted_since =
			MAX(MIN(vcpu->thread->wakeup.likely, replay->time), vcpu->left_guest);
		vcpu->may_be_idle = state == STATE_PREEMPTED;
	}
	vcpu->exit.is_whole &= state != STATE_UNKNOWN;
	vcpu->state = state;
	vcpu->since = replay->time;
	return ret;
}

static int end_exit(struct replay *replay, struct replay_vcpu *vcpu, bool by_entry)
{
	int ret = 0;

	vcpu->exit.is_whole &= by_entry;
	if (vcpu->exit.reason >= 0 && replay->hooks.exit_ends)
		ret = replay->hooks.exit_ends(replay->context, vcpu, replay->time);
	vcpu->exit.reason = -1;
	vcpu->exit.why = REASON_NONE;
	return ret;
}

int vcpu_lose_track(struct replay *replay, struct replay_vcpu *vcpu)
{
	int ret = set_state(replay, vcpu, STATE_UNKNOWN);

	vcpu->on_cpu = false;
	vcpu->held_up = span_of(replay->time);
	return ret ?: set_phase(replay, vcpu, STATE_UNKNOWN);
}

int vcpu_stop(struct replay *replay, struct replay_vcpu *vcpu)
{
	return set_state(replay, vcpu, STATE_UNKNOWN) ? -1 : end_exit(replay, vcpu, false);
}

/* A KVM event proves that the thread runs. */
static int set_running_state(struct replay *replay, struct replay_vcpu *vcpu, enum vcpu_state state,
			     const struct lane *lane)
{
	struct cpu_history *history = history_of(replay, lane);
	int ret;

	/* It has moved unseen, so it may have run in a hole. */
	if (vcpu->host_cpu != (int)lane->cursor.cpu && vcpu->on_cpu &&
	    vcpu->since < replay->unseen_until) {
		vcpu->state = STATE_UNKNOWN;
		vcpu->exit.is_whole = false;
	}
	/* No handler outlasts this either, so its exit is missing, and so is its length. */
	if (history->depth) {
		history->depth = 0;
		track_latest(&history->track, 0)->state = STEP_UNKNOWN;
		if (cpu_add_slice(replay, 0, (int)lane->cursor.cpu))
			return -1;
	}
	vcpu->host_cpu = (int)lane->cursor.cpu;
	/* Without kvm_entry, nothing says when the guest runs again. */
	state = replay_has(replay, 0, ROLE_ENTRY) ? state : STATE_UNKNOWN;
	ret = set_state(replay, vcpu, state) ?: set_phase(replay, vcpu, state);
	vcpu->on_cpu = true;
	return ret;
}

/* The exit that delivers an interrupt may follow a stall at once, and then belongs to it. */
static void end_stall(const struct replay *replay, struct replay_vcpu *vcpu)
{
	const struct vm *vm = vcpu->vm;
	int64_t length = replay->time - vcpu->left_guest;
	bool goes_on = vm->guest && vcpu->exit.class != EXIT_HALT &&
		       length < span_width(vcpu->held_up) &&
		       vcpu->left_guest - vcpu->held_up.max <= length &&
		       replay->machines.at[vm->machine].histories.at[vcpu->cpu].last_event <
			       vcpu->held_up.min;

	/* One that has polled on for longer than it was preempted was still idle then. */
	if (vcpu->state == STATE_HALTED &&
	    (!vcpu->may_be_idle || replay->time - vcpu->since > vcpu->since - vcpu->wanted_since))
		vcpu->wanted_since = replay->time;
	if (vcpu->state == STATE_UNKNOWN || vcpu->state == STATE_IN_GUEST)
		vcpu->wanted_since = replay->time;
	vcpu->held_up =
		(struct span){ goes_on ? vcpu->held_up.min : vcpu->wanted_since, replay->time };
}

/* Our own recordings leave out the writes of this one MSR, since they would delay each wakeup. */
static bool writes_deadline(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	return vcpu->exit.reason >= 0 && vcpu->exit.class == EXIT_MSR_WRITE &&
	       !vcpu->exit.detail.kind && replay->facts.things.count && replay->records_msrs;
}

int on_entry(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	(void)kind;
	if (!vcpu)
		return 0;
	if (writes_deadline(replay, vcpu)) {
		vcpu->exit.detail = (struct exit_detail){ DETAIL_MSR, MSR_TSC_DEADLINE };
		vcpu_update_exit(vcpu);
	}
	if (vcpu->vm->guest && vcpu->exit.reason >= 0 &&
	    (vcpu->exit.class == EXIT_HALT || detail_is_timer(vcpu->exit.detail)))
		replay->machines.at[vcpu->vm->machine].histories.at[vcpu->cpu].silent_exits++;
	end_stall(replay, vcpu);
	if (vcpu->thread)
		vcpu->thread->sleep_reason = REASON_NONE;
	if (set_running_state(replay, vcpu,
			      replay_has(replay, 0, ROLE_EXIT) ? STATE_IN_GUEST : STATE_UNKNOWN,
			      lane))
		return -1;
	return end_exit(replay, vcpu, true);
}

/* What kvm_exit alone says. Later events of the exit may say more. */
static struct exit_detail first_detail(const struct replay *replay, enum exit_class class,
				       const struct event_kind *kind,
				       const struct dat_cursor *cursor)
{
	bool has_info = kind->fields[0].size;
	uint64_t info = event_field(kind, cursor, 0);

	if (class == EXIT_PORT && has_info)
		return (struct exit_detail){ DETAIL_PORT, info >> PORT_SHIFT & UINT16_MAX };
	if (class == EXIT_EXCEPTION && event_field(kind, cursor, 2))
		return (struct exit_detail){ DETAIL_EXCEPTION,
					     event_field(kind, cursor, 2) & UINT8_MAX };
	if (class == EXIT_MMIO)
		return (struct exit_detail){ DETAIL_MMIO, NO_ADDRESS };
	if (class == EXIT_NESTED_FAULT && info & AMD_FAULT_RESERVED)
		return (struct exit_detail){ DETAIL_MMIO, event_field(kind, cursor, 1) };
	if (class == EXIT_MEMORY || (class == EXIT_NESTED_FAULT && has_info) ||
	    (class == EXIT_DATA_ABORT && replay_has(replay, 0, ROLE_MMIO)))
		return (struct exit_detail){ DETAIL_MEMORY, 0 };
	return (struct exit_detail){ DETAIL_NONE, 0 };
}

/* No lock is held for so many PAUSE exits by a vCPU that runs, so such a guest polls in idle. */
static bool polls_in_idle(struct replay_vcpu *vcpu)
{
	bool sibling_waits = false;

	if (vcpu->exit.class != EXIT_PAUSE) {
		vcpu->needless_pauses *= vcpu->exit.class == EXIT_OTHER;
		return false;
	}
	vec_for_each(sibling, &vcpu->vm->cpus)
		sibling_waits |=
			sibling->state == STATE_PREEMPTED || sibling->state == STATE_WAKING;
	vcpu->needless_pauses += !sibling_waits && vcpu->needless_pauses < NEEDLESS_PAUSES_MAX;
	return vcpu->needless_pauses == NEEDLESS_PAUSES_MAX;
}

/*
 * An exit's address is a sample of what the guest was doing. Without its symbols there is only
 * PAUSE, which a guest also executes as it polls in idle.
 */
static uint16_t label_of(const struct replay *replay, struct replay_vcpu *vcpu)
{
	const struct replay_machine *guest = &replay->machines.at[vcpu->vm->machine];
	bool has_symbols = (vcpu->vm->guest || replay->recording->has_text) && guest->has_symbols;
	bool pauses = !polls_in_idle(vcpu) && vcpu->exit.class == EXIT_PAUSE && !has_symbols &&
		      (!vcpu->vm->guest || guest->cpus.at[vcpu->cpu].task.pid);

	if (vcpu->exit.class == EXIT_SMI)
		return SLICE_IN_FIRMWARE;
	if (vcpu->vm->cpus.count < 2)
		return 0;
	/* The sender of a function call's IPI stays in its kernel until that has been answered. */
	if (!has_symbols && !pauses)
		return vcpu->has_sent_ipi && vcpu->exit.class == EXIT_OTHER && vcpu->exit.rip >> 63
			       ? SLICE_ON_IPI | SLICE_GUESSED
			       : 0;
	if (pauses ? vcpu->has_sent_ipi
		   : function_is(guest, FUNCTION_FIRST_IPI, FUNCTIONS, vcpu->exit.rip))
		return SLICE_ON_IPI | (vcpu->has_sent_ipi ? 0 : SLICE_GUESSED);
	if (vcpu->vm->guest && replay_has(replay, vcpu->vm->machine, ROLE_LOCK_BEGIN))
		return 0;
	return pauses || function_is(guest, FUNCTION_FIRST_LOCK, FUNCTION_FIRST_IPI, vcpu->exit.rip)
		       ? SLICE_ON_LOCK | SLICE_GUESSED
		       : 0;
}

/* The label also holds for the time in the guest that led to the exit. */
static void label_exit(struct replay_vcpu *vcpu, uint16_t label)
{
	struct slice *slice;

	vcpu->has_sent_ipi &= !!(label & SLICE_ON_IPI);
	for (uint64_t back = 0; label && (slice = track_latest(&vcpu->track, back)); back++) {
		slice->flags |= label;
		if (slice->state == STEP_RUNNING || slice->state == STEP_UNKNOWN)
			break;
	}
}

/* Outside a handler, a halt is the idle loop's, and the last interrupt's work is over. */
static void guest_halts(struct cpu_history *history, int64_t time)
{
	cpu_takes_interrupts(history, time);
	if (!history->depth)
		history->link.link = LINK_NONE;
}

int on_exit_event(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	const struct dat_cursor *cursor = &lane->cursor;
	struct replay_vcpu *vcpu = replay->event_vcpu;
	enum exit_class class;
	int reason;

	if (!vcpu)
		return 0;
	reason = exit_reason_of(&replay->reasons, &cursor->event, &class);
	if (reason < 0)
		return -1;
	/* An exit after an exit: the guest ran in between, but no kvm_entry says when. */
	if (vcpu->exit.reason >= 0) {
		vcpu->state = STATE_UNKNOWN;
		track_latest(&vcpu->track, 0)->state = STEP_UNKNOWN;
	}
	if (set_running_state(replay, vcpu, class == EXIT_HALT ? STATE_HALTED : STATE_HANDLING,
			      lane) ||
	    end_exit(replay, vcpu, false))
		return -1;
	vcpu->exit = (struct vm_exit){
		.time = replay->time,
		.rip = dat_field_value(&cursor->event, replay->reasons.rip, cursor->big_endian),
		.reason = reason,
		.class = class,
		.detail = first_detail(replay, class, kind, cursor),
		.is_whole = true,
	};
	vcpu->may_be_idle = false;
	fault_begin(replay, vcpu,
		    class == EXIT_NESTED_FAULT && kind->fields[1].size
			    ? event_field(kind, cursor, 1)
			    : NO_ADDRESS);
	if (class == EXIT_HALT && vcpu->vm->guest)
		guest_halts(&replay->machines.at[vcpu->vm->machine].histories.at[vcpu->cpu],
			    replay->time);
	vcpu_update_exit(vcpu);
	label_exit(vcpu, label_of(replay, vcpu));
	return 0;
}

int on_userspace(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;
	/* The reason is stale after an error, which text has in its place. */
	int32_t error = (int32_t)event_field(kind, &lane->cursor, 1);
	bool is_kicked =
		error == -EINTR || (!error && event_field(kind, &lane->cursor, 0) == KVM_EXIT_INTR);

	/* Without an interrupt controller in the kernel, a halt is spent in the VMM. */
	if (!vcpu || (vcpu->state == STATE_HALTED && !is_kicked))
		return 0;
	vcpu->exit.why = is_kicked ? REASON_KICKED : vcpu->exit.why;

	if (!error && event_field(kind, &lane->cursor, 0) == KVM_EXIT_MMIO &&
	    vcpu->exit.detail.kind != DETAIL_MMIO)
		vcpu->exit.detail = (struct exit_detail){ DETAIL_MMIO, NO_ADDRESS };
	return set_running_state(replay, vcpu, STATE_IN_VMM, lane);
}

/* It may have been in a halt since before the trace began. */
static bool may_be_halted(const struct replay_vcpu *vcpu)
{
	return vcpu->exit.reason < 0 || vcpu->exit.class == EXIT_HALT;
}

/* A halt goes on after a trip to the VMM, with no entry and no exit. */
int on_run(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	if (!vcpu || !event_field(kind, &lane->cursor, 0) || vcpu->state != STATE_IN_VMM)
		return 0;
	vcpu->exit.why = REASON_NONE;
	return may_be_halted(vcpu) ? set_running_state(replay, vcpu, STATE_HALTED, lane) : 0;
}

/* arm64 has one reason for WFI, which idles, and WFE, which spins. This event tells them apart. */
int on_wfx(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	if (!vcpu || vcpu->exit.reason < 0 || vcpu->exit.class != EXIT_HALT ||
	    !event_field(kind, &lane->cursor, 0))
		return 0;
	vcpu->exit.class = EXIT_PAUSE;
	vcpu->exit.reason = names_intern(&replay->reasons.names, "WFE", SIZE_MAX);
	if (vcpu->running_state == STATE_HALTED)
		vcpu->running_state = STATE_HANDLING;
	if (vcpu->state == STATE_HALTED) {
		vcpu->state = STATE_HANDLING;
		track_latest(&vcpu->track, 0)->state = STEP_HANDLING;
	}
	vcpu_update_exit(vcpu);
	label_exit(vcpu, label_of(replay, vcpu));
	return MIN(vcpu->exit.reason, 0);
}

int on_detail(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	static const enum detail_kind details[ROLE_COUNT] = {
		[ROLE_PORT] = DETAIL_PORT,
		[ROLE_MMIO] = DETAIL_MMIO,
		[ROLE_MSR] = DETAIL_MSR,
		[ROLE_CPUID] = DETAIL_CPUID,
		[ROLE_HYPERCALL] = DETAIL_HYPERCALL,
	};
	struct replay_vcpu *vcpu = replay->event_vcpu;

	/* An MSR write on the fastpath may have no exit of its own. */
	if (!vcpu || vcpu->exit.reason < 0 || vcpu->state == STATE_HALTED)
		return 0;
	vcpu->exit.detail =
		(struct exit_detail){ details[kind->role], event_field(kind, &lane->cursor, 0) };
	vcpu_update_exit(vcpu);
	/* A paravirtual guest sends its IPIs by hypercall, and yields to a target that is
	 * preempted. */
	if (kind->role == ROLE_HYPERCALL && vcpu->exit.detail.value == HYPERCALL_SCHED_YIELD)
		track_latest(&vcpu->track, 0)->flags |= SLICE_ON_IPI;
	vcpu->has_sent_ipi |=
		kind->role == ROLE_HYPERCALL && (vcpu->exit.detail.value == HYPERCALL_SEND_IPI ||
						 vcpu->exit.detail.value == HYPERCALL_SCHED_YIELD);
	return 0;
}

int vcpu_leave_guest(struct replay *replay, struct replay_vcpu *vcpu)
{
	return vcpu->state != STATE_IN_GUEST ? 0 : set_state(replay, vcpu, STATE_HANDLING) ?: set_phase(replay, vcpu, STATE_HANDLING);
}

int vcpu_switch_out(struct replay *replay, struct replay_vcpu *vcpu, enum thread_state state,
		    int cpu)
{
	int ret;

	vcpu->host_cpu = cpu;
	if (replay->time < replay->unseen_until)
		return vcpu_lose_track(replay, vcpu);
	if (vcpu->running_state == STATE_IN_GUEST && set_phase(replay, vcpu, STATE_HANDLING))
		return -1;
	/* It was woken for nothing, and its halt goes on. */
	if (state == THREAD_SLEEPING && vcpu->running_state == STATE_HANDLING &&
	    may_be_halted(vcpu) && set_phase(replay, vcpu, STATE_HALTED))
		return -1;
	ret = set_state(replay, vcpu,
			state == THREAD_PREEMPTED ? STATE_PREEMPTED
			: state == THREAD_WOKEN	  ? STATE_WAKING
						  : vcpu->running_state);
	vcpu->on_cpu = false;
	return ret;
}

int vcpu_switch_in(struct replay *replay, struct replay_vcpu *vcpu, int cpu)
{
	int ret;

	vcpu->host_cpu = cpu;
	if (vcpu->running_state == STATE_HALTED && vcpu->state != STATE_PREEMPTED) {
		vcpu->wanted_since =
			vcpu->state == STATE_WAKING ? vcpu->wanted_since : replay->time;
		if (set_phase(replay, vcpu, STATE_HANDLING))
			return -1;
	}
	ret = set_state(replay, vcpu, vcpu->running_state);
	vcpu->on_cpu = true;
	return ret;
}

/* No interrupt ends a sleep in the VMM. So that was the halt again, though no event said so. */
int vcpu_wake(struct replay *replay, struct replay_vcpu *vcpu)
{
	const struct slice *sleep = track_latest(&vcpu->thread->track, 1);

	if (vcpu->on_cpu || vcpu->state == STATE_PREEMPTED || vcpu->state == STATE_WAKING)
		return 0;
	if (vcpu->state == STATE_IN_VMM && may_be_halted(vcpu) && sleep &&
	    sleep->link != LINK_THREAD && !sleep->reason) {
		vcpu->state = STATE_HALTED;
		vcpu->exit.why = REASON_NONE;
		if (set_phase(replay, vcpu, STATE_HALTED))
			return -1;
		track_latest(&vcpu->track, 0)->start = vcpu->since;
	}
	return set_state(replay, vcpu, STATE_WAKING);
}

/* The innermost range of the guest's that holds it comes last. */
static bool is_virtio(const struct replay *replay, const struct vm *vm, struct exit_detail detail)
{
	const char *kind = detail.kind == DETAIL_PORT ? "ports" : "mmio";
	bool found = false;

	vec_for_each(fact, &replay->facts.things) {
		char *end;

		if ((detail.kind == DETAIL_PORT || detail.kind == DETAIL_MMIO) &&
		    fact_is(&replay->facts, fact, vm->name, kind)) {
			struct long_text range = fact_id(fact);

			if (strtoull(range.text, &end, 16) <= detail.value && *end &&
			    detail.value <= strtoull(end + 1, NULL, 16))
				found = strstr(fact_text(fact, "device").text, "virtio");
		}
	}
	return found;
}

int replay_exit_name(struct replay *replay, const struct vm *vm, int reason,
		     struct exit_detail detail)
{
	uint64_t key = detail.value * UINT64_C(0x9e3779b97f4a7c15) +
		       ((uint64_t)vm->machine << 32 | (uint32_t)(reason + 1) << 8 | detail.kind);
	size_t known = index_find(&replay->exit_names, key);
	char text[2 * NAME_SIZE];
	int name;

	if (known != INDEX_NONE)
		return (int)known;
	if (replay->exit_names.count > NAMES_MAX)
		return names_intern(&replay->names, NAME_OTHERS, SIZE_MAX);
	snprintf(text, sizeof(text), "%s%s",
		 reason < 0 ? "(unknown)" : exit_text(&replay->reasons, reason, detail).text,
		 is_virtio(replay, vm, detail) ? " (virtio)" : "");
	name = names_intern(&replay->names, text, SIZE_MAX);
	return name < 0 || index_set(&replay->exit_names, key, name) ? -1 : name;
}
