// SPDX-License-Identifier: LGPL-2.1-or-later
/* What a wakeup is owed to: a thread, a timer, or an interrupt and whoever raised that. */
#include "replay/handlers.h"

#define VECTORS_MAX 256
#define REGULARITY_MAX 16

/* Linux keeps the vectors from here up for its timer and its IPIs. */
#define FIRST_SYSTEM_VECTOR 0xec
#define HYPERVISOR_CALLBACK_VECTOR 0xf3
#define CALL_FUNCTION_SINGLE_VECTOR 0xfb
#define CALL_FUNCTION_VECTOR 0xfc

static int inject(const struct replay *replay, struct vm *vm, int vector, struct slice link)
{
	struct injection *injection = NULL;

	vec_for_each(known, &vm->injections)
		injection = known->vector == vector ? known : injection;
	if (!injection) {
		if (vec_push(&vm->injections,
			     (struct injection){ .vector = vector, .irq_name = NO_NAME }))
			return -1;
		injection = vec_last(&vm->injections);
	}
	/* Until the guest takes it, a second one merges into the first. Only its own events say
	 * when. */
	if (!injection->is_pending || (injection->link.flags & ~link.flags & SLICE_GUESSED) ||
	    (!replay_has(replay, vm->machine, ROLE_IRQ_ENTRY) &&
	     !(link.flags & ~injection->link.flags & SLICE_GUESSED)))
		injection->link = link;
	injection->latest = link;
	injection->is_pending = true;
	return 0;
}

/* The event does not say to which VM. A thread that works for one raises only its interrupts. */
int on_injection(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	const struct dat_cursor *cursor = &lane->cursor;
	int vector = (int)(event_field(kind, cursor, kind->role == ROLE_ACCEPT_IRQ) % VECTORS_MAX);
	const struct thread *source;
	struct slice link;

	if (replay->event_vcpu &&
	    (vector == CALL_FUNCTION_VECTOR || vector == CALL_FUNCTION_SINGLE_VECTOR))
		replay->event_vcpu->has_sent_ipi = true;
	if (replay->event_vcpu && vector == HYPERVISOR_CALLBACK_VECTOR)
		replay->event_vcpu->has_page_ready = true;
	if (kind->role == ROLE_IPI || vector >= FIRST_SYSTEM_VECTOR)
		return 0;
	link = replay_link(replay, lane);
	source = replay_describe(replay, 0, link.link == LINK_THREAD ? link.pid : NO_PID);
	if (!source)
		return -1;
	link.link = LINK_INJECTION;
	link.pid = source->task.pid;
	link.due = replay->time;
	link.flags |= !source->owner && (replay->vms.count > 1 || link.pid > 0) ? SLICE_GUESSED : 0;
	vec_for_each(vm, &replay->vms) {
		if (vm->guest && vm->selected && (!source->owner || source->owner == vm) &&
		    inject(replay, vm, vector, link))
			return -1;
	}
	return 0;
}

/* One whose source is known to be this VM's goes first, and then the latest. */
static bool is_likelier(const struct injection *one, const struct injection *other)
{
	uint16_t guessed = one->link.flags & SLICE_GUESSED;

	return !other ||
	       (guessed != (other->link.flags & SLICE_GUESSED) ? !guessed
							       : one->link.due > other->link.due);
}

/*
 * A guest's event has the IRQ's name and not its vector. But whenever only one vector is pending,
 * that shows which IRQ it raises.
 */
static bool take_injection(struct vm *vm, const struct cpu_history *history, int irq_name,
			   struct slice *link)
{
	struct injection *taken = NULL;
	int rivals = 0;

	vec_for_each(injection, &vm->injections) {
		/* What is older went to another CPU, or came before the guest's trace. */
		if (!injection->is_pending ||
		    injection->latest.due < history->surely_took_interrupts ||
		    (irq_name != NO_NAME && injection->irq_name != NO_NAME &&
		     injection->irq_name != irq_name))
			continue;
		if (irq_name != NO_NAME && injection->irq_name == irq_name) {
			taken = injection;
			rivals = 1;
			break;
		}
		rivals += !(injection->link.flags & SLICE_GUESSED);
		taken = is_likelier(injection, taken) ? injection : taken;
	}
	if (!taken)
		return false;
	*link = taken->link.due < history->surely_took_interrupts ? taken->latest : taken->link;
	link->flags |= rivals > 1 ? SLICE_GUESSED : 0;
	taken->irq_name = link->flags & SLICE_GUESSED ? taken->irq_name : irq_name;
	taken->is_pending = false;
	return true;
}

/*
 * An interrupt that a guest takes straight after a stall was raised during that stall, and perhaps
 * at its start. Straight after means with no event between, and sooner than the stall was long.
 */
int64_t stalled_since(const struct replay *replay, const struct lane *lane)
{
	const struct replay_vcpu *vcpu =
		replay_guest_vcpu(replay, lane->tag, (int)lane->cursor.cpu);

	if (!vcpu || vcpu->state != STATE_IN_GUEST ||
	    history_of(replay, lane)->last_event >= vcpu->held_up.min ||
	    replay->time - vcpu->held_up.max > span_width(vcpu->held_up))
		return replay->time;
	return vcpu->held_up.min;
}

void link_begin(struct replay *replay, const struct lane *lane, int name, int irq_name)
{
	struct cpu_history *history = history_of(replay, lane);
	struct vm *vm = replay->machines.at[lane->tag].vm;
	struct slice link = { .due = stalled_since(replay, lane),
			      .pid = NO_PID,
			      .name = (int16_t)name,
			      .link = LINK_INTERRUPT };

	history->nested_in = history->depth || event_is_in_softirq(&lane->cursor.event)
				     ? history->link
				     : (struct slice){ 0 };
	history->nested_in_proven = history->link_proven;
	history->is_past_softirq = false;
	history->link_proven = replay->time;
	if (vm && irq_name != NO_NAME && take_injection(vm, history, irq_name, &link) &&
	    !(link.flags & SLICE_GUESSED))
		history->link_proven = link.due;
	link.cpu = (int16_t)lane->cursor.cpu;
	history->link = link;
}

/* Softirqs run with interrupts on. After a nested one, they go on with the older device's work. */
void link_end(const struct replay *replay, struct cpu_history *history)
{
	if (history->nested_in.link != LINK_INJECTION || history->nested_in_proven == TIME_LIMIT)
		return;
	/* If that was a device's too, what they wake may be owed to either. */
	history->link_proven =
		history->link.link == LINK_INJECTION ? replay->time : history->nested_in_proven;
	history->link = history->nested_in;
	history->nested_in.link = LINK_NONE;
}

/* Where handlers are not traced, an event's own flags say that one is running. */
static void link_untraced(struct replay *replay, const struct lane *lane)
{
	struct cpu_history *history = history_of(replay, lane);
	struct vm *vm = replay->machines.at[lane->tag].vm;
	struct slice injected;

	link_begin(replay, lane, NO_NAME, NO_NAME);
	if (!vm || replay_has(replay, lane->tag, ROLE_IRQ_ENTRY) ||
	    !take_injection(vm, history, NO_NAME, &injected))
		return;
	/* One from before the guest last ran or halted has been taken long since. */
	if (injected.due >= MAX(history->last_event, history->took_interrupts) ||
	    replay_event_kind(replay)->role == ROLE_BLOCK_COMPLETE) {
		injected.cpu = history->link.cpu;
		history->link = injected;
	}
}

/* All pending softirqs run after any interrupt, so those of the tick also follow a device's. */
static bool does_ticks_work(const struct cpu_history *history)
{
	return history->depth && history->handlers[history->depth - 1].is_for_tick;
}

/* A softirq that follows no hard interrupt was raised by the task that it interrupts. */
struct slice replay_link(struct replay *replay, const struct lane *lane)
{
	const struct dat_event *event = &lane->cursor.event;
	struct cpu_history *history = history_of(replay, lane);
	int32_t pid = dat_event_pid(event, lane->cursor.big_endian);
	bool may_be_in_handler =
		!pid || (!history->depth && event_is_in_hardirq(event)) ||
		(lane->cursor.file->lacks_flags && stalled_since(replay, lane) < replay->time &&
		 !replay_has(replay, lane->tag, ROLE_INTERRUPT_EXIT));

	if (history->is_after_expiry)
		return (struct slice){ .due = history->timer_due,
				       .pid = NO_PID,
				       .cpu = (int16_t)lane->cursor.cpu,
				       .name = (int16_t)(history->link.link ? history->link.name
									    : NO_NAME),
				       .flags = history->link.flags & SLICE_BLOCK_DONE,
				       .link = LINK_TIMER };
	if (!history->link.link && may_be_in_handler)
		link_untraced(replay, lane);
	if (history->link.link == LINK_INJECTION && does_ticks_work(history))
		return (struct slice){ .due = replay->time,
				       .pid = NO_PID,
				       .cpu = (int16_t)lane->cursor.cpu,
				       .name = history->handlers[history->depth - 1].name,
				       .link = LINK_INTERRUPT };
	if (history->link.link)
		return history->link;
	return (struct slice){ .due = replay->time,
			       .pid = pid,
			       .cpu = (int16_t)lane->cursor.cpu,
			       .name = NO_NAME,
			       .link = LINK_THREAD };
}

/* When a task that has been waking at regular times was due; or @now, if it has missed no period.
 */
static int64_t due_by_rhythm(struct rhythm *rhythm, int64_t now)
{
	int64_t interval = now - rhythm->last, due = rhythm->last + rhythm->period;
	bool has_missed = rhythm->regularity >= REGULARITY_MAX / 2 && interval / 4 > rhythm->period;

	if (llabs(interval - rhythm->period) <= rhythm->period / 4) {
		rhythm->regularity += rhythm->regularity < REGULARITY_MAX;
		rhythm->period += (interval - rhythm->period) / 8;
	} else if (--rhythm->regularity < 0) {
		*rhythm = (struct rhythm){ .period = interval };
	}
	rhythm->last = now;
	return has_missed ? due : now;
}

/* A handler's later wakeups may be for what came while it ran, so only its first is likely as old.
 */
static struct wakeup due_with_interrupt(const struct replay *replay, struct cpu_history *history,
					const struct slice *link)
{
	int64_t now = replay->time, due = history->link.due, proven = history->link_proven;

	if (proven == TIME_LIMIT || link->link != history->link.link)
		return (struct wakeup){ due, now, now, due };
	history->link_proven = TIME_LIMIT;
	return (struct wakeup){ due, due, link->link == LINK_INJECTION ? proven : now, due };
}

/* The same holds for an interrupt's thread. But that may also serve what came while it waited. */
static struct wakeup due_with_waker(const struct replay *replay, const struct cpu_history *history,
				    struct thread *waker)
{
	struct wakeup wakeup = { replay->time, replay->time, replay->time, replay->time };

	if (!waker || !waker->serves_interrupt)
		return wakeup;
	wakeup.earliest = waker->interrupt.earliest;
	if (waker->interrupt.likely == TIME_LIMIT || does_ticks_work(history))
		return wakeup;
	wakeup.likely = waker->interrupt.likely;
	wakeup.origin = waker->interrupt.origin;
	waker->interrupt.likely = TIME_LIMIT;
	return wakeup;
}

/* Without its timers, a guest's interrupt may have been pending ever since its CPU last took any.
 */
struct wakeup link_wakeup(struct replay *replay, const struct lane *lane, struct slice *link,
			  struct thread *thread)
{
	struct cpu_history *history = history_of(replay, lane);
	int64_t slept = thread->state == THREAD_UNKNOWN ? -TIME_LIMIT : thread->since,
		now = replay->time;
	struct wakeup wakeup;

	if (link->link == LINK_TIMER) {
		/* A task's own clock counts its timer's slack as late. Every daemon has much, and
		 * means to. */
		int64_t slack = replay->filter.task ? history->timer_slack : 0;

		wakeup = (struct wakeup){ link->due - slack, link->due, link->due,
					  history->timer_started };
		/* Its own timer can fall due while it is held up on its way to sleep. */
		if (thread->sleep_timer.started == history->timer_started)
			slept = MIN(slept, history->timer_started);
	} else if (link->link == LINK_THREAD) {
		wakeup = due_with_waker(replay, history, thread_of_event(replay, lane));
	} else {
		wakeup = due_with_interrupt(replay, history, link);
	}
	if (!replay->machines.at[lane->tag].shows_timers &&
	    (link->link == LINK_INTERRUPT || lane->cursor.file->lacks_flags)) {
		int64_t due = lane->tag && prio_is_realtime(thread->prio)
				      ? due_by_rhythm(&thread->rhythm, now)
				      : now;

		wakeup.earliest = MIN(wakeup.earliest, history->took_interrupts);
		due = MAX(due, wakeup.earliest);
		/* A stall that the host shows is the better evidence, if it explains half as much.
		 */
		if (link->link == LINK_INTERRUPT && (now - due) / 2 > now - wakeup.likely) {
			wakeup.likely = link->due = due;
			link->flags |= SLICE_GUESSED;
		}
	}
	return (struct wakeup){ MAX(wakeup.earliest, slept), MAX(wakeup.likely, slept),
				MAX(wakeup.proven, slept), wakeup.origin };
}
