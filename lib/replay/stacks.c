// SPDX-License-Identifier: LGPL-2.1-or-later
/* Kernel stacks, each kept once, and when each thread had which. */
#include "replay/handlers.h"

/* Past this many, further ones are dropped. */
#define STACKS_MAX 32768

/* Of a work item's function, which holds until the thread begins the next. */
#define IS_WORK 1

static int add_stack(struct replay *replay, const struct lane *lane, const struct stack *stack,
		     uint16_t flags)
{
	struct replay_machine *machine = &replay->machines.at[lane->tag];
	struct thread *thread = thread_of(
		replay, lane->tag, dat_event_pid(&lane->cursor.event, lane->cursor.big_endian));
	const struct stack *known;
	uint64_t hash = 0;

	for (int i = 0; i < STACK_FRAMES; i++)
		hash = (hash ^ hash >> 29 ^ stack->frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
	if (machine->stacks.count == STACKS_MAX &&
	    index_find(&machine->stack_by_hash, hash) == INDEX_NONE)
		return 0;
	known = thread ? index_item(&machine->stack_by_hash, hash, &machine->stacks, *stack) : NULL;
	return known ? track_add(&thread->stacks, &replay->tracks,
				 (struct slice){ replay->time, .detail = known - machine->stacks.at,
						 .flags = flags })
		     : -1;
}

/* The event is as long as its stack, whatever its format says. */
int on_stack(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	const struct dat_cursor *cursor = &lane->cursor;
	struct dat_field caller = { .offset = kind->fields[1].offset,
				    .size = cursor->file->long_size };
	uint64_t count = MIN(event_field(kind, cursor, 0), STACK_FRAMES);
	struct stack stack = { { 0 } };

	for (uint64_t i = 0; caller.offset && i < count; i++, caller.offset += caller.size)
		stack.frames[i] = dat_field_value(&cursor->event, caller, cursor->big_endian);
	return stack.frames[0] ? add_stack(replay, lane, &stack, 0) : 0;
}

int on_work(struct replay *replay, const struct event_kind *kind, const struct lane *lane)
{
	return add_stack(replay, lane, &(struct stack){ { event_field(kind, &lane->cursor, 0) } },
			 IS_WORK);
}

int replay_stack_in(const struct replay *replay, size_t machine, int32_t pid, struct span time)
{
	const struct thread *thread = pid > 0 ? replay_find_thread(replay, machine, pid) : NULL;
	const struct slice *slice, *found = NULL;
	uint64_t back;

	if (!thread)
		return -1;
	back = track_cursor_of(&thread->stacks, (struct span){ time.min, time.max + 1 }).back;
	for (; (slice = track_latest(&thread->stacks, back)); back++) {
		if (slice->flags & IS_WORK ? !found : slice->start >= time.min)
			found = slice;
		if (slice->start < time.min &&
		    (found || !starts_with(thread->task.comm, "kworker")))
			break;
	}
	return found ? (int)found->detail : -1;
}
