// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "export/folded.h"
#include "why/ledger.h"
#include "why/stacks.h"

/* Past this many, further lines lose their stacks. */
#define SUMS_MAX 65536

struct sum {
	struct step step;
	const struct vm *vm;
	int guest_task; /* a name, or NO_NAME */
	int64_t lost_ns;
};

typedef VEC(struct sum) sums_t;

struct folder {
	struct walk walk;
	VEC(sums_t) held; /* for each vCPU: its last stall, whose guest's stack comes after it */
	VEC(int64_t) counted_until; /* likewise, for the delays within its guest */
	sums_t sums;
	struct index index;
};

static int add_sum(struct folder *folder, struct sum sum)
{
	struct step *step = &sum.step;
	struct sum *known;
	uint64_t key = 0;

	if (folder->sums.count < SUMS_MAX)
		step_find_stacks(folder->walk.replay, step);
	const uint64_t parts[] = { (uintptr_t)sum.vm, (uintptr_t)step->cause,
				   sum.guest_task,    step->name,
				   step->stack,	      step->guest_stack };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		key = (key ^ key >> 29 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
	known = index_item(&folder->index, key, &folder->sums, sum);
	if (known)
		known->lost_ns += span_width(step->time);
	return known ? 0 : -1;
}

static int add_held(struct folder *folder, sums_t *held)
{
	int ret = 0;

	vec_for_each(sum, held)
		ret = ret ?: add_sum(folder, *sum);
	held->count = 0;
	return ret;
}

/* What a stall covers is counted with the stall, and the rest once for each vCPU. */
static int add_episode(void *context, const struct episode *episode)
{
	struct folder *folder = context;
	struct replay *replay = folder->walk.replay;
	bool is_stall = episode->kind == EPISODE_STALL;
	const struct thread *task = episode->thread;
	int64_t *until;
	sums_t *held;

	if (!episode->vcpu)
		return 0;
	held = &folder->held.at[episode->vcpu->position];
	until = &folder->counted_until.at[episode->vcpu->position];
	if (is_stall)
		task = replay_describe(
			replay, episode->vm->machine,
			replay_guest_task_at(replay, episode->vcpu, episode->time.max));
	if (!task || (is_stall && add_held(folder, held)) || walk_episode(&folder->walk, episode))
		return -1;
	/* Nobody waits for the tracer, and its own waits would fill the picture. */
	if (task->is_tracer)
		return 0;
	vec_for_each(step, &folder->walk.steps) {
		struct sum sum = { *step, episode->vm,
				   episode->vm->guest || !is_stall ? task->name : NO_NAME, 0 };

		sum.step.time = span_meet(step->time, replay->filter.time);
		sum.step.time.min = MAX(sum.step.time.min, is_stall ? -TIME_LIMIT : *until);
		if (span_width(sum.step.time) <= 0 || step->cause->traits & CAUSE_DELAYS_NOBODY ||
		    !step_is_delay(step, episode, task) || (!is_stall && step->is_in_stall))
			continue;
		if (is_stall ? vec_push(held, sum) : add_sum(folder, sum))
			return -1;
	}
	*until = is_stall ? *until : episode->time.max;
	return 0;
}

static void put_frame(FILE *out, const char *text)
{
	char cleaned[256];

	fputc(';', out);
	for (const char *at = text_clean(cleaned, sizeof(cleaned), text, SIZE_MAX); *at; at++)
		fputc(*at == ';' ? ':' : *at, out);
}

static void put_stack(FILE *out, const struct replay *replay, size_t machine, int stack)
{
	const char *frames[STACK_FRAMES + 1];
	int count = 0;

	for (int at = 0; (frames[count] = stack_frame(replay, machine, stack, &at));)
		count++;
	while (count--)
		put_frame(out, frames[count]);
}

static int add_line(folded_lines_t *lines, const struct replay *replay, const struct sum *sum)
{
	struct folded_line line = { .lost_ns = sum->lost_ns };
	size_t size;
	FILE *out = open_memstream(&line.frames, &size);

	if (!out)
		return fail("out of memory");
	put_frame(out, sum->vm->title);
	if (sum->guest_task != NO_NAME)
		put_frame(out, replay_name(replay, sum->guest_task));
	put_stack(out, replay, sum->vm->machine, sum->step.guest_stack);
	put_frame(out, sum->step.cause == &cause_unknown ? cause_unknown.name
							 : cause_text(replay, &sum->step).text);
	put_stack(out, replay, sum->step.machine, sum->step.stack);
	if (!fclose(out) && !vec_push(lines, line)) {
		memmove(line.frames, line.frames + 1, size);
		return 0;
	}
	free(line.frames);
	return fail("out of memory");
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(((const struct folded_line *)a)->frames,
		      ((const struct folded_line *)b)->frames);
}

int folded_find(folded_lines_t *lines, struct replay *replay)
{
	struct folder folder = { .walk.replay = replay };
	struct episode_search search = { replay,
					 .kinds = 1U << EPISODE_STALL | 1U << EPISODE_WAKEUP |
						  1U << EPISODE_INTERRUPTION,
					 .found = add_episode, .context = &folder };
	int ret = vec_extend(&folder.held, replay->vcpus.count) ?: vec_extend(&folder.counted_until, replay->vcpus.count) ?: episodes_find(&search);

	vec_for_each(held, &folder.held) {
		ret = ret ?: add_held(&folder, held);
		vec_free(held);
	}
	ret = ret ?: stacks_load_symbols(replay);
	vec_for_each(sum, &folder.sums)
		ret = ret ?: add_line(lines, replay, sum);
	vec_sort(lines, compare_lines);
	walk_free(&folder.walk);
	vec_free(&folder.held);
	vec_free(&folder.counted_until);
	vec_free(&folder.sums);
	index_free(&folder.index);
	return ret;
}

void folded_free(folded_lines_t *lines)
{
	vec_for_each(line, lines)
		free(line->frames);
	vec_free(lines);
}

int folded_write(FILE *out, const char *name, struct replay *replay, struct event_logs *logs,
		 struct exported *exported)
{
	folded_lines_t lines = { 0 };
	int ret = folded_find(&lines, replay);

	(void)logs;
	*exported = (struct exported){ .events = lines.count };
	vec_for_each(line, &lines)
		fprintf(out, "%s %" PRId64 "\n", line->frames, line->lost_ns);
	folded_free(&lines);
	return ret ?: ferror(out) ? fail("cannot write %s: %m", name) : 0;
}
