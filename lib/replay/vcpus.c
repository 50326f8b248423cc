// SPDX-License-Identifier: LGPL-2.1-or-later
/* The states of vCPUs, which refine those of their threads. */
#include "replay/handlers.h"

#define KVM_EXIT_MMIO 6
#define PORT_SHIFT 16 /* in the first word of information, on Intel and AMD alike */
#define AMD_FAULT_RESERVED 8 /* KVM marks the pages of MMIO with reserved bits */

/* The vCPU's timer, or whatever else wakes it, had to wait for the handlers before its own. */
static int64_t wakeup_due(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	const struct history *waker = &replay->histories.at[replay->stream.current->cursor.cpu];

	return MAX(interrupted_since(waker, replay->time), vcpu->since);
}

/* Nothing wakes a vCPU that was preempted as it polled. It only enters the guest soon after its
 * return. */
static bool woke_while_preempted(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	return vcpu->awake_since > vcpu->exit.time &&
	       replay->time - vcpu->since < vcpu->since - vcpu->awake_since;
}

static int set_state(struct replay *replay, struct replay_vcpu *vcpu, enum vcpu_state state)
{
	int ret;

	if (vcpu->state == STATE_HALTED)
		vcpu->woke_unseen = state == STATE_IN_GUEST && woke_while_preempted(replay, vcpu);
	if (vcpu->state == STATE_HALTED && !vcpu->woke_unseen)
		vcpu->awake_since = state == STATE_WAKING && !vcpu->on_cpu
					    ? wakeup_due(replay, vcpu)
					    : replay->time;
	ret = replay->hooks.state_ends
		      ? replay->hooks.state_ends(replay->context, vcpu, replay->time)
		      : 0;
	if (vcpu->state == STATE_IN_GUEST || vcpu->state == STATE_UNKNOWN)
		vcpu->left_guest = replay->time;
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
	return ret;
}

int vcpu_lose_track(struct replay *replay, struct replay_vcpu *vcpu)
{
	int ret = set_state(replay, vcpu, STATE_UNKNOWN);

	vcpu->running_state = STATE_UNKNOWN;
	vcpu->on_cpu = false;
	return ret;
}

int vcpu_stop(struct replay *replay, struct replay_vcpu *vcpu)
{
	vcpu->wait_cpu = vcpu->host_cpu;
	return set_state(replay, vcpu, STATE_UNKNOWN) ? -1 : end_exit(replay, vcpu, false);
}

/* A KVM event proves that the thread runs. */
static int set_running_state(struct replay *replay, struct replay_vcpu *vcpu, enum vcpu_state state,
			     const struct lane *lane)
{
	int ret;

	/* It has moved unseen, so it may have run in a hole. */
	if (vcpu->host_cpu != (int)lane->cursor.cpu && vcpu->on_cpu &&
	    vcpu->since < replay->unseen_until) {
		vcpu->state = STATE_UNKNOWN;
		vcpu->exit.is_whole = false;
	}
	history_drop_handlers(&replay->histories.at[lane->cursor.cpu]);
	vcpu->wait_cpu = vcpu->host_cpu;
	vcpu->host_cpu = (int)lane->cursor.cpu;
	/* Without kvm_entry, nothing says when the guest runs again. */
	vcpu->running_state = replay_has(replay, 0, ROLE_ENTRY) ? state : STATE_UNKNOWN;
	ret = set_state(replay, vcpu, vcpu->running_state);
	vcpu->on_cpu = true;
	return ret;
}

int on_entry(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	(void)kind;
	if (!vcpu)
		return 0;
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
	if (class == EXIT_MMIO)
		return (struct exit_detail){ DETAIL_MMIO, NO_ADDRESS };
	if (class == EXIT_NESTED_FAULT && info & AMD_FAULT_RESERVED)
		return (struct exit_detail){ DETAIL_MMIO, event_field(kind, cursor, 1) };
	if (class == EXIT_MEMORY || (class == EXIT_NESTED_FAULT && has_info) ||
	    (class == EXIT_DATA_ABORT && replay_has(replay, 0, ROLE_MMIO)))
		return (struct exit_detail){ DETAIL_MEMORY, 0 };
	return (struct exit_detail){ DETAIL_NONE, 0 };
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
	if (vcpu->exit.reason >= 0)
		vcpu->state = STATE_UNKNOWN;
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
	return 0;
}

int on_userspace(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	struct replay_vcpu *vcpu = replay->event_vcpu;

	/* Without an interrupt controller in the kernel, a halt is spent in the VMM. */
	if (!vcpu || vcpu->state == STATE_HALTED)
		return 0;
	if (event_field(kind, &lane->cursor, 0) == KVM_EXIT_MMIO &&
	    vcpu->exit.detail.kind != DETAIL_MMIO)
		vcpu->exit.detail = (struct exit_detail){ DETAIL_MMIO, NO_ADDRESS };
	return set_running_state(replay, vcpu, STATE_IN_VMM, lane);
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
	if (vcpu->state == STATE_HALTED)
		vcpu->state = STATE_HANDLING;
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
	if (vcpu && vcpu->exit.reason >= 0 && vcpu->state != STATE_HALTED)
		vcpu->exit.detail = (struct exit_detail){ details[kind->role],
							  event_field(kind, &lane->cursor, 0) };
	return 0;
}

int vcpu_leave_guest(struct replay *replay, struct replay_vcpu *vcpu)
{
	if (vcpu->state != STATE_IN_GUEST)
		return 0;
	vcpu->running_state = STATE_HANDLING;
	return set_state(replay, vcpu, STATE_HANDLING);
}

int vcpu_switch_out(struct replay *replay, struct replay_vcpu *vcpu, enum thread_state state,
		    int cpu)
{
	int ret;

	vcpu->host_cpu = vcpu->wait_cpu = cpu;
	if (replay->time < replay->unseen_until)
		return vcpu_lose_track(replay, vcpu);
	if (vcpu->running_state == STATE_IN_GUEST)
		vcpu->running_state = STATE_HANDLING;
	ret = set_state(replay, vcpu,
			state == THREAD_PREEMPTED ? STATE_PREEMPTED
			: state == THREAD_WOKEN	  ? STATE_WAKING
						  : vcpu->running_state);
	vcpu->on_cpu = false;
	vcpu->is_blocked = state == THREAD_BLOCKED;
	return ret;
}

/*
 * Unless migrations are traced, a woken task is taken to have waited where it then ran, since its
 * CPU is chosen as it wakes; and a preempted one where it was, until an idle CPU pulled it.
 */
int vcpu_switch_in(struct replay *replay, struct replay_vcpu *vcpu, int cpu)
{
	int ret;

	vcpu->wait_cpu = vcpu->state == STATE_WAKING ? cpu : vcpu->host_cpu;
	vcpu->has_moved = vcpu->host_cpu >= 0 && vcpu->host_cpu != cpu;
	vcpu->host_cpu = cpu;
	if (vcpu->running_state == STATE_HALTED && vcpu->state != STATE_PREEMPTED)
		vcpu->running_state = STATE_HANDLING;
	ret = set_state(replay, vcpu, vcpu->running_state);
	vcpu->on_cpu = true;
	vcpu->has_moved = false;
	return ret;
}

int vcpu_wake(struct replay *replay, struct replay_vcpu *vcpu)
{
	if (vcpu->on_cpu || vcpu->state == STATE_PREEMPTED || vcpu->state == STATE_WAKING)
		return 0;
	vcpu->wait_cpu = vcpu->host_cpu;
	return set_state(replay, vcpu, STATE_WAKING);
}

int vcpu_migrate(struct replay *replay, struct replay_vcpu *vcpu, int cpu)
{
	if (vcpu->on_cpu)
		return 0;
	vcpu->wait_cpu = vcpu->host_cpu;
	vcpu->host_cpu = cpu;
	return set_state(replay, vcpu, vcpu->state);
}

const char *vcpu_awaits(const struct replay_vcpu *vcpu)
{
	if (vcpu->is_blocked && vcpu->exit.reason >= 0 && vcpu->exit.detail.kind == DETAIL_MEMORY)
		return "a page-in";
	return vcpu->state == STATE_IN_VMM ? "a lock or I/O in the VMM" : NULL;
}
