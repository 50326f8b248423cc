// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>

#include "explain/explain.h"

/* The time of the steps that have @like's cause and name, and with @by_state also its state. */
static int64_t total_like(const struct explained *explained, const struct chain_step *like,
			  bool by_state, bool *is_unproven)
{
	int64_t total = 0, unproven = 0;

	vec_for_each(step, &explained->steps) {
		if (step->cause != like->cause || step->name != like->name ||
		    (by_state && step->state != like->state))
			continue;
		total += span_width(step->time);
		unproven += step->is_unproven ? span_width(step->time) : 0;
	}
	if (is_unproven)
		*is_unproven = unproven > total / 5;
	return total;
}

static int64_t sync_error_of(const struct replay *replay, size_t machine)
{
	const struct vm *vm = replay->machines.at[machine].vm;
	int64_t error = 0;

	for (size_t cpu = 0; vm && cpu < vm->cpus.count; cpu++)
		error = MAX(error, MAX(-vm->cpus.at[cpu].error.min, vm->cpus.at[cpu].error.max));
	return error;
}

static int explain_episode(struct explanation *explanation, struct explained *explained,
			   const struct slices *slices)
{
	const struct replay *replay = explanation->replay;
	const struct vm *vm = replay->machines.at[explained->episode.machine].vm;
	struct index seen = { 0 };
	int ret = chain_follow(&explained->pieces, &explained->episode, explanation->query.kind,
			       slices, replay, &explanation->names) ||
		  chain_merge(&explained->steps, &explained->pieces);

	explained->cause = CAUSE_UNKNOWN;
	explained->name = NO_NAME;
	explained->sync_error = sync_error_of(replay, explained->episode.machine);
	vec_for_each(step, &explained->steps) {
		uint64_t key = (uint64_t)(uint32_t)step->name << 8 | step->cause;
		bool is_unproven;
		int64_t total;

		if (ret || index_find(&seen, key) != INDEX_NONE)
			continue;
		ret = index_set(&seen, key, 0);
		total = total_like(explained, step, false, &is_unproven);
		if (total <= explained->cause_total)
			continue;
		explained->cause = step->cause;
		explained->name = step->name;
		explained->cause_total = total;
		explained->is_certain = !is_unproven && total > explained->sync_error &&
					(!vm || !vm->verdict || vm->verdict->kind == IN_SYNC);
	}
	index_free(&seen);
	return ret ? -1 : 0;
}

static void compare(struct explanation *explanation)
{
	const struct explained *first = explanation->worst.at;

	vec_for_each(other, &explanation->worst)
		explanation->sharing += other->cause == first->cause && other->name == first->name;
	for (size_t i = 0; i < MIN(first->steps.count, NAMES_MAX); i++) {
		const struct chain_step *step = &first->steps.at[i];
		int64_t worst = total_like(first, step, true, NULL),
			typical = total_like(&explanation->typical, step, true, NULL);

		if (worst - typical <=
		    explanation->differing_worst - explanation->differing_typical)
			continue;
		explanation->differing = *step;
		explanation->differing_worst = worst;
		explanation->differing_typical = typical;
	}
}

static int find_spans(const struct explanation *explanation, span_set_t *spans)
{
	span_set_t all = { 0 };
	int ret = vec_push(&all, explanation->typical.episode.time);

	vec_for_each(explained, &explanation->worst)
		ret |= vec_push(&all, explained->episode.time);
	vec_sort(&all, compare_times);
	vec_for_each(span, &all)
		ret |= span_set_add(spans, *span);
	vec_free(&all);
	return ret;
}

static int explain_worst(struct explanation *explanation)
{
	struct episodes *episodes = &explanation->episodes;
	struct slices slices = { 0 };
	span_set_t spans = { 0 };
	int ret = 0;

	explanation->typical.episode = episode_typical(
		episodes->worst.at[0].is_realtime ? &episodes->realtime : &episodes->all);
	vec_for_each(episode, &episodes->worst)
		ret |= vec_push(&explanation->worst, (struct explained){ .episode = *episode });
	ret = ret || find_spans(explanation, &spans) ||
	      slices_record(&slices, explanation->replay, &explanation->names, &spans) ||
	      explain_episode(explanation, &explanation->typical, &slices);
	vec_for_each(explained, &explanation->worst)
		ret = ret || explain_episode(explanation, explained, &slices);
	if (!ret)
		compare(explanation);
	if (!ret && slices.is_cut_short)
		ret = note(
			&explanation->notes,
			"the episodes hold too many events, so the later ones end in unknown steps; choose one with --around");
	slices_free(&slices);
	vec_free(&spans);
	return ret ? -1 : 0;
}

static int explain_absence(struct explanation *explanation)
{
	static const char *const remedies[] = {
		[EPISODE_WAKEUP] =
			"no wakeup of a guest's task; record the guest with -e sched_switch -e sched_waking, as tracesync record -A does",
		[EPISODE_BLOCK] = "no block request of a guest; record with --profile io",
		[EPISODE_SPAN] =
			"no such pair of markers; write them to trace_marker, or give them with --events",
	};
	const struct filter *filter = &explanation->replay->filter;

	return note(&explanation->notes, "%s has %s",
		    filter->task || filter->vcpu >= 0 ||
				    span_is_bounded(span_of(filter->time.min)) ||
				    span_is_bounded(span_of(filter->time.max))
			    ? "what the filters let through"
			    : "the recording",
		    remedies[explanation->query.kind]);
}

static int warn_of_flags(struct explanation *explanation)
{
	vec_for_each(machine, &explanation->replay->machines) {
		if (machine->vm && machine->vm->selected && machine->recorded->file->lacks_flags)
			return note(
				&explanation->notes,
				"the guest's text lacks the events' flags, so any wakeup right after a stall is taken for a late interrupt's, and no waker is followed; print it with trace-cmd report -t -l");
	}
	return 0;
}

int explain_check_trigger(const struct explanation *explanation, int64_t late_ns, notes_t *notes)
{
	int64_t worst_ns =
		explanation->worst.count ? span_width(explanation->worst.at[0].episode.time) : 0;

	if (worst_ns >= late_ns / 2)
		return 0;
	return note(
		notes,
		"the trigger tells of %s, and no wakeup below is half as late, so its cause may be another. The task may have been stalled as it ran, which tracesync analyze --task shows; or by something without events, such as an SMI, which --profile latency narrows down. (cyclictest's figure is taken for microseconds.)",
		duration_text(late_ns, 0).text);
}

int explain(struct explanation *explanation, struct replay *replay, struct event_logs *logs,
	    const struct episode_query *query)
{
	struct episodes *episodes = &explanation->episodes;

	*explanation = (struct explanation){ .replay = replay, .query = *query };
	explanation->query.kept = MAX(query->kept, EPISODES_COMPARED);
	if (replay_counts_cycles(replay))
		return fail(
			"latencies need seconds, and nothing gives the TSC's frequency; give --tsc-khz");
	if (episodes_find(episodes, replay, logs, &explanation->query) ||
	    (episodes->worst.count && warn_of_flags(explanation)))
		return -1;
	if (query->kind == EPISODE_SPAN && episodes->unpaired > 2 &&
	    note(&explanation->notes, "%" PRIu64 " markers have no partner, and were left out",
		 episodes->unpaired))
		return -1;
	if (episodes->lost_texts &&
	    note(&explanation->notes,
		 "the texts of %" PRIu64
		 " markers were overwritten before the capture, so spans may be missing; raise the top instance's buffer_size_kb",
		 episodes->lost_texts))
		return -1;
	if (span_width(episodes->unfinished.time) > episodes->all.durations.max &&
	    note(&explanation->notes,
		 "one of %s, from %s, has no end in the %s of trace after it, and may be the worst; record for longer",
		 task_name(replay, episodes->unfinished.machine, &episodes->unfinished.task).text,
		 seconds_text(episodes->unfinished.time.min).text,
		 duration_text(span_width(episodes->unfinished.time), 0).text))
		return -1;
	return episodes->worst.count ? explain_worst(explanation) : explain_absence(explanation);
}

static void explained_free(struct explained *explained)
{
	vec_free(&explained->pieces);
	vec_free(&explained->steps);
}

void explanation_free(struct explanation *explanation)
{
	vec_for_each(explained, &explanation->worst)
		explained_free(explained);
	explained_free(&explanation->typical);
	vec_free(&explanation->worst);
	episodes_free(&explanation->episodes);
	names_free(&explanation->names);
	notes_free(&explanation->notes);
}

struct short_text cause_text(const struct explanation *explanation, enum cause cause, int name)
{
	const char *text = explanation_name(explanation, name);
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s%s%s", cause_name(cause),
		 !text			  ? ""
		 : cause == CAUSE_UNKNOWN ? "; record "
					  : ": ",
		 text ? text : "");
	return out;
}

struct long_text episode_text(const struct explanation *explanation,
			      const struct explained *explained)
{
	static const char *const phrases[CAUSE_COUNT][3] = {
		[CAUSE_HOST_TASK] = { "the host task ", "", " held the CPU" },
		[CAUSE_SIBLING] = { "the sibling vCPU ", "", " held the CPU" },
		[CAUSE_OWN_VMM] = { "the VMM's own thread ", "", " ran" },
		[CAUSE_OTHER_VM] = { "the VM ", "", " held the CPU" },
		[CAUSE_TRACING] = { "", "a task", " did the tracer's work" },
		[CAUSE_THROTTLED] = { "the host thread ", "", " was throttled" },
		[CAUSE_INTERRUPT] = { "the host interrupt ", "", " ran" },
		[CAUSE_BLOCKED] = { "a host thread was blocked on ", "something unknown", "" },
		[CAUSE_WAKEUP_LATENCY] = { "the host was slow to wake the vCPU from ", "idle", "" },
		[CAUSE_HALT_POLLING] = { "", "the host", " polled in a halt" },
		[CAUSE_LOCK_HOLDER] = { "the guest spun on a lock while its likely holder, ", "",
					", had no host CPU," },
		[CAUSE_IPI_TARGET] = { "the guest waited for an IPI's target, ", "",
				       ", which had no host CPU," },
		[CAUSE_EXITS] = { "the host handled exits for ", "", "" },
		[CAUSE_UNKNOWN] = { "nothing tells what happened, for lack of ", "events", "," },
		[CAUSE_GUEST_TASK] = { "the guest's own task ", "", " ran or slept" },
	};
	const char *const *phrase = phrases[explained->cause];
	const char *name = explanation_name(explanation, explained->name);
	static const char *const idling[] = { "the guest's kernel handled interrupts and left idle",
					      "", "" };
	static const char *const halting[] = {
		"the guest left its vCPU halted, ",
		"perhaps for a CPU quota of its own or a missed reschedule", ","
	};
	struct chain_step halt = { .name = explained->name, STEP_HALTED, CAUSE_GUEST_TASK };
	struct long_text out;

	if (explained->cause == CAUSE_GUEST_TASK && name && !strcmp(name, "<idle>")) {
		phrase = total_like(explained, &halt, true, NULL) > explained->cause_total / 2
				 ? halting
				 : idling;
		name = NULL;
	}
	snprintf(out.text, sizeof(out.text), "%s: %s%s%s for %s of the %s.",
		 explained->cause_total < span_width(explained->episode.time) / 2 ? "Largest part"
		 : explained->is_certain || explained->cause == CAUSE_UNKNOWN	  ? "Cause"
										  : "Likely cause",
		 phrase[0], name ? name : phrase[1], phrase[2],
		 duration_text(explained->cause_total, 0).text,
		 duration_text(span_width(explained->episode.time), 0).text);
	return out;
}
