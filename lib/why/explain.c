// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>

#include "why/analysis.h"
#include "why/explain.h"
#include "why/stacks.h"

#define SAMPLES_KEPT 255

struct explainer {
	struct explanation *explanation;
	struct walk walk;
	unsigned int seed;
	uint64_t sampled_count;
	bool samples_realtime;
};

static void explained_free(struct explained *explained)
{
	vec_free(&explained->pieces);
	vec_free(&explained->steps);
	vec_free(&explained->shares);
}

/* The one task that was asked about may not be real-time all the time. */
static bool is_worse(const struct replay *replay, const struct episode *a, const struct episode *b)
{
	return a->is_realtime != b->is_realtime && !replay->filter.task
		       ? a->is_realtime
		       : span_width(a->time) > span_width(b->time);
}

/* The walk's memory becomes the episode's. One of no length has one unknown step of no length. */
static int take_walk(struct explainer *explainer, const struct episode *episode,
		     struct explained *explained)
{
	struct episode own = *episode;
	struct walk *walk = &explainer->walk;

	own.walked_from = episode->time.min;
	explained_free(explained);
	if (walk_episode(walk, &own) || walk_sum(walk, &own) ||
	    (!walk->shares.count &&
	     vec_push(&walk->shares, (struct share){ .step = { .cause = &cause_unknown,
							       .clause = "no time passed",
							       .name = NO_NAME,
							       .waiter = NO_NAME } })))
		return -1;
	vec_for_each(step, &walk->steps)
		step_find_stacks(walk->replay, step);
	*explained = (struct explained){ own, walk->steps, .shares = walk->shares };
	walk->steps = (steps_t){ 0 };
	walk->shares = (shares_t){ 0 };
	return 0;
}

static int keep_if_worst(struct explainer *explainer, const struct episode *episode)
{
	struct explanation *explanation = explainer->explanation;
	size_t at = MIN(explanation->worst.count, explanation->query.kept - 1);
	struct explained kept;

	if (at < explanation->worst.count &&
	    !is_worse(explanation->replay, episode, &explanation->worst.at[at].episode))
		return 0;
	if (vec_extend(&explanation->worst, at + 1) ||
	    take_walk(explainer, episode, &explanation->worst.at[at]))
		return -1;
	for (kept = explanation->worst.at[at];
	     at && is_worse(explanation->replay, episode, &explanation->worst.at[at - 1].episode);
	     at--)
		explanation->worst.at[at] = explanation->worst.at[at - 1];
	explanation->worst.at[at] = kept;
	return 0;
}

/* The worst is a real-time task's if there is any, and so then is the typical one. */
static int sample(struct explainer *explainer, const struct episode *episode)
{
	struct explanation *explanation = explainer->explanation;
	uint64_t slot;

	if (episode->is_realtime && !explainer->samples_realtime)
		explainer->sampled_count = 0;
	explainer->samples_realtime |= episode->is_realtime;
	if (episode->is_realtime != explainer->samples_realtime)
		return 0;
	slot = explainer->sampled_count++;
	slot = slot < SAMPLES_KEPT ? slot : (uint64_t)rand_r(&explainer->seed) % (slot + 1);
	if (slot >= SAMPLES_KEPT)
		return 0;
	if (vec_extend(&explanation->samples, slot + 1) ||
	    take_walk(explainer, episode, &explanation->samples.at[slot]))
		return -1;
	vec_free(&explanation->samples.at[slot].pieces);
	return 0;
}

static int add_episode(void *context, const struct episode *episode)
{
	struct explainer *explainer = context;
	struct explanation *explanation = explainer->explanation;
	bool is_counted = episode->kind == explanation->query.kind;
	int64_t length = span_width(episode->time);

	if ((!is_counted && episode->kind != EPISODE_INTERRUPTION &&
	     explanation->query.kind != EPISODE_HOST_WAIT) ||
	    !spans_overlap(episode->time, explanation->replay->filter.time) ||
	    (episode->kind == EPISODE_STALL && !length))
		return 0;
	if (episode->is_unfinished) {
		if (length > span_width(explanation->unfinished.time))
			explanation->unfinished = *episode;
		return 0;
	}
	if (episode->drops > explanation->most_dropping.episode.drops &&
	    take_walk(explainer, episode, &explanation->most_dropping))
		return -1;
	if (episode_least(episode) > episode_least(&explanation->most_proven))
		explanation->most_proven = *episode;
	if (episode_most(episode) > episode_most(&explanation->most_possible))
		explanation->most_possible = *episode;
	if (episode->kind != EPISODE_INTERRUPTION &&
	    (histogram_add(&explanation->all, length) ||
	     (episode->is_realtime && histogram_add(&explanation->realtime, length)) ||
	     sample(explainer, episode)))
		return -1;
	return keep_if_worst(explainer, episode);
}

/* Each step stands where its longest piece began. */
static int merge_pieces(struct explained *explained)
{
	VEC(int64_t) longest = { 0 };
	struct index index = { 0 };
	int ret = 0;

	vec_sort(&explained->pieces, compare_times);
	vec_for_each(piece, &explained->pieces) {
		uint64_t key = ((uint64_t)piece->machine << 48 | (uint64_t)piece->task << 32 |
				(uint64_t)(piece->name + 1) << 8 | piece->state) *
				       UINT64_C(0x9e3779b97f4a7c15) +
			       (uintptr_t)piece->clause;
		size_t at = index_find(&index, key);
		int64_t length = span_width(piece->time), total;
		struct step *step;

		if (ret || at == INDEX_NONE) {
			ret = ret ?: index_set(&index, key, explained->steps.count) ?: vec_push(&explained->steps, *piece) ?: vec_push(&longest, length);
			continue;
		}
		step = &explained->steps.at[at];
		total = span_width(step->time) + length;
		step->time.min = length > longest.at[at] ? piece->time.min : step->time.min;
		step->time.max = step->time.min + total;
		step->stack = piece->stack >= 0 && (step->stack < 0 || length > longest.at[at])
				      ? piece->stack
				      : step->stack;
		step->guest_stack = step->guest_stack < 0 ? piece->guest_stack : step->guest_stack;
		longest.at[at] = MAX(longest.at[at], length);
	}
	vec_sort(&explained->steps, compare_times);
	vec_free(&longest);
	index_free(&index);
	return ret;
}

static int compare_lengths(const void *a, const void *b)
{
	return COMPARE(span_width(((const struct explained *)a)->episode.time),
		       span_width(((const struct explained *)b)->episode.time));
}

static bool is_like(const struct share *a, const struct share *b)
{
	return a->step.cause == b->step.cause && a->step.name == b->step.name;
}

static void compare(struct explanation *explanation, size_t sample_count)
{
	const struct explained *first = explanation->worst.at, *typical;

	vec_for_each(other, &explanation->worst)
		explanation->sharing += is_like(other->shares.at, first->shares.at);
	if (!first || !sample_count)
		return;
	qsort(explanation->samples.at, sample_count, sizeof(*typical), compare_lengths);
	typical = &explanation->samples.at[(sample_count - 1) / 2];
	explanation->typical_length = span_width(typical->episode.time);
	vec_for_each(share, &first->shares) {
		int64_t usual = 0;

		vec_for_each(other, &typical->shares)
			usual += is_like(share, other) ? other->total : 0;
		if (share->total - usual >
		    explanation->differing.total - explanation->differing_typical) {
			explanation->differing = *share;
			explanation->differing_typical = usual;
		}
	}
}

static int explain_absence(struct explanation *explanation)
{
	static const char *const remedies[EPISODE_KINDS] = {
		[EPISODE_WAKEUP] =
			"no wakeup of a guest's task; record the guest with -e sched_switch -e sched_waking, as tracesync record -A does",
		[EPISODE_BLOCK] = "no block request of a guest; record with --profile io",
		[EPISODE_SPAN] =
			"no such pair of markers; write them to trace_marker, or record them and give them with --events",
		[EPISODE_PACKET] =
			"no packet between a tap and a guest; record both with --profile net. Those of vhost-user and of a passed-through device never reach the host's kernel",
		[EPISODE_HOST_WAIT] = "no stall of a vCPU; record with tracesync record",
	};
	const struct filter *filter = &explanation->replay->filter;
	bool is_filtered = filter->task || filter->vcpu >= 0 ||
			   span_is_bounded(span_of(filter->time.min)) ||
			   span_is_bounded(span_of(filter->time.max));

	return note(&explanation->notes, "%s has %s",
		    is_filtered ? "what the filters let through" : "the recording",
		    remedies[explanation->query.kind]);
}

static bool has_loss(const struct replay *replay, size_t index)
{
	vec_for_each(loss, &replay->machines.at[index].lost) {
		if (spans_overlap(*loss, replay->filter.time))
			return true;
	}
	for (size_t i = 0; !index && i < replay->host->holes.count; i++) {
		struct span raw = replay->host->holes.at[i].host_raw;

		if (raw.min >= replay->host->host_raw.min &&
		    spans_overlap((struct span){ replay_time(replay, raw.min),
						 replay_time(replay, raw.max) },
				  replay->filter.time))
			return true;
	}
	return false;
}

static const char *find_blind_spot(const struct explanation *explanation)
{
	const struct replay *replay = explanation->replay;
	enum episode_kind kind = explanation->query.kind;

	for (size_t index = 0; index < replay->machines.count; index++) {
		const struct vm *vm = replay->machines.at[index].vm;
		bool has_episodes = kind == EPISODE_SPAN || kind == EPISODE_PACKET ||
				    (kind >= EPISODE_STALL ? !index : vm && vm->selected);

		if (!has_episodes || (vm && !vm->selected))
			continue;
		if (has_loss(replay, index) && (kind != EPISODE_SPAN || explanation->query.key ||
						explanation->most_possible.machine == index))
			return "events were lost, and with them perhaps a late one; record with a larger buffer (-b)";
		if (kind != EPISODE_BLOCK && kind != EPISODE_SPAN && kind != EPISODE_PACKET &&
		    (!replay_has(replay, index, ROLE_SWITCH) ||
		     !replay_was_recorded(replay, index, ROLE_WAKING, "sched_waking")))
			return "a trace lacks the scheduler's events; record with -e sched_switch -e sched_waking";
	}
	if (kind >= EPISODE_STALL &&
	    !(replay_has(replay, 0, ROLE_ENTRY) && replay_has(replay, 0, ROLE_EXIT)))
		return "a stall within an exit cannot show; record with -e kvm_entry -e kvm_exit";
	return NULL;
}

static int add_notes(struct explanation *explanation, const struct episode_search *search)
{
	const struct episode *unfinished = &explanation->unfinished;
	notes_t *notes = &explanation->notes;
	int ret =
		explanation->query.kind == EPISODE_WAKEUP ? note_unseen_episodes(search, notes) : 0;

	explanation->blind_spot =
		search->lost_texts
			? "the texts of markers are missing; record with a larger buffer_size_kb in the top instance"
			: find_blind_spot(explanation);
	explanation->has_overlaps = search->overlapping;
	if (span_width(search->unseen_run.time) > episode_most(&explanation->most_possible)) {
		explanation->most_possible = search->unseen_run;
		explanation->most_possible.proven = search->unseen_run.time.max;
	}
	explanation->drops = search->drops;
	if (explanation->most_dropping.shares.count)
		ret |= note(notes,
			    "%" PRIu64 " packets were dropped at a full ring, %" PRIu64
			    " of them behind one that waited from %s. %s",
			    search->drops, explanation->most_dropping.episode.drops,
			    seconds_text(explanation->most_dropping.episode.time.min).text,
			    episode_text(explanation->replay, &explanation->most_dropping).text);
	else if (search->drops)
		ret |= note(notes, "%" PRIu64 " packets were dropped on their way to a guest",
			    search->drops);
	if (search->keyless) {
		explanation->blind_spot = "some markers lack the key";
		ret |= note(notes, "%" PRIu64 " markers have no %s=, and were left out",
			    search->keyless, explanation->query.key);
	}
	if (explanation->query.kind == EPISODE_SPAN && search->unpaired)
		ret |= note(
			notes, "%" PRIu64 " marker%s no partner%s", search->unpaired,
			search->unpaired == 1 ? " has" : "s have",
			explanation->query.key
				? ""
				: "; if spans overlap or change their task, pair them with --key");
	if (search->overlapping)
		ret |= note(
			notes,
			"%" PRIu64
			" spans began while another of the same task or key was open, so each end was given to the latest; "
			"record an id in each marker, and pair them with --key",
			search->overlapping);
	if (search->lost_texts)
		ret |= note(
			notes,
			"the texts of %" PRIu64
			" markers were overwritten before the capture, so spans may be missing; "
			"raise the top instance's buffer_size_kb",
			search->lost_texts);
	if (span_width(unfinished->time) > explanation->all.max)
		ret |= note(
			notes,
			"one of %s, from %s, lacks its start or its end for %s of the trace, and may be the worst; record for longer",
			replay_name(explanation->replay, unfinished->name),
			seconds_text(unfinished->time.min).text,
			duration_text(span_width(unfinished->time), 0).text);
	return ret;
}

static bool has_selected_guest(const struct replay *replay)
{
	vec_for_each(machine, &replay->machines) {
		if (machine->vm && machine->vm->selected)
			return true;
	}
	return false;
}

/* On a host alone, the episodes are the vCPUs' stalls; and if there are none, any thread's waits.
 */
static int search_episodes(struct explainer *explainer, struct episode_search *search)
{
	struct explanation *explanation = explainer->explanation;
	enum episode_kind *kind = &explanation->query.kind;

	if (*kind == EPISODE_WAKEUP && !has_selected_guest(explanation->replay))
		*kind = EPISODE_STALL;
	search->kinds = 1U << *kind | (*kind == EPISODE_WAKEUP) << EPISODE_INTERRUPTION;
	if (episodes_find(search))
		return -1;
	if (*kind != EPISODE_STALL || explanation->worst.count)
		return 0;
	*kind = EPISODE_HOST_WAIT;
	search->kinds = 1U << EPISODE_HOST_WAIT | 1U << EPISODE_HELPER_WAIT;
	return episodes_find(search);
}

int explain(struct explanation *explanation, struct replay *replay, struct event_logs *logs,
	    const struct episode_query *query)
{
	struct explainer explainer = { explanation, { .replay = replay }, .seed = 1 };
	struct episode_search search = { replay, logs, &explanation->query, .found = add_episode,
					 .context = &explainer };
	int ret;

	*explanation = (struct explanation){ .replay = replay, .query = *query };
	explanation->query.kept = MAX(query->kept, EPISODES_COMPARED);
	if (replay_counts_cycles(replay))
		return fail(
			"latencies need seconds, and nothing gives the TSC's frequency; give --tsc-khz");
	ret = search_episodes(&explainer, &search) ?: add_notes(explanation, &search) ?: stacks_load_symbols(replay);
	walk_free(&explainer.walk);
	vec_for_each(explained, &explanation->worst)
		ret = ret ?: merge_pieces(explained);
	if (ret || !explanation->worst.count)
		return ret ?: explain_absence(explanation);
	compare(explanation, MIN(explainer.sampled_count, SAMPLES_KEPT));
	return 0;
}

static const char *how_to_narrow(const struct explanation *explanation,
				 const struct episode *episode)
{
	if (explanation->has_overlaps)
		return "record an id in each marker, and pair them with --key";
	if (episode->doubt)
		return episode->doubt;
	if (episode->kind == EPISODE_INTERRUPTION)
		return "record the host throughout, with kvm_entry and kvm_exit";
	if (episode->kind != EPISODE_WAKEUP)
		return "record the guest too, with tracesync record -A";
	if (!explanation->replay->machines.at[episode->machine].shows_timers)
		return "record the guest's timers, as tracesync record -A does";
	return explanation->replay->filter.task
		       ? "its timer may have slack, so record it with less of that (PR_SET_TIMERSLACK)"
		       : "choose a task with --task, and record for longer than it sleeps";
}

int explain_gate(struct explanation *explanation, int64_t limit_ns)
{
	const struct episode *possible = &explanation->most_possible;
	int ret = 0;

	if (episode_least(&explanation->most_proven) > limit_ns)
		return GATE_FAILS;
	if (!explanation->all.count || span_width(explanation->unfinished.time) > limit_ns)
		return GATE_CANNOT_TELL;
	if (limit_ns == TIME_LIMIT ||
	    (episode_most(possible) <= limit_ns && !explanation->blind_spot))
		return GATE_PASSES;
	if (episode_most(possible) > limit_ns)
		ret = note(
			&explanation->notes,
			"one of %s, until %s, took between %s and %s, so it may be over the limit; %s",
			replay_name(explanation->replay, possible->name),
			seconds_text(possible->time.max).text,
			duration_text(episode_least(possible), 0).text,
			duration_text(episode_most(possible), 0).text,
			how_to_narrow(explanation, possible));
	else
		ret = note(&explanation->notes, "the limit cannot be vouched for: %s",
			   explanation->blind_spot);
	return ret ?: GATE_CANNOT_TELL;
}

int explain_check_trigger(const struct explanation *explanation, int64_t late_ns, notes_t *notes)
{
	if (explanation->worst.count
		    ? span_width(explanation->worst.at[0].episode.time) >= late_ns / 2
		    : !late_ns)
		return 0;
	return note(
		notes,
		"the trigger tells of %s, and no wakeup below is half as late, so its cause may be another. The task may have been stalled as it ran, which tracesync analyze --task shows; or by something without events, such as an SMI, which --profile latency narrows down. (cyclictest's figure is taken for microseconds.)",
		duration_text(late_ns, 0).text);
}

void explanation_free(struct explanation *explanation)
{
	vec_for_each(explained, &explanation->worst)
		explained_free(explained);
	vec_for_each(explained, &explanation->samples)
		explained_free(explained);
	explained_free(&explanation->most_dropping);
	vec_free(&explanation->worst);
	vec_free(&explanation->samples);
	histogram_free(&explanation->all);
	histogram_free(&explanation->realtime);
	notes_free(&explanation->notes);
}

struct long_text episode_title(const struct replay *replay, const struct episode *episode)
{
	const char *packet = episode->is_outbound ? "A packet from " : "A packet to ";
	struct short_text task = task_name(replay, episode->machine, &episode->task);
	bool has_task = episode->kind != EPISODE_PACKET || episode->task.pid > 0;
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "%s%s%s%.300s %s %s%s",
		 episode->kind == EPISODE_PACKET ? packet : "", has_task ? task.text : "",
		 has_task ? " in " : "",
		 episode->vm ? vm_text(episode->vm).text
			     : machine_name(replay->recording, episode->machine),
		 episode_words[episode->kind].verb, episode_is_estimate(episode) ? "about " : "",
		 duration_text(span_width(episode->time), 0).text);
	return out;
}

struct long_text episode_text(const struct replay *replay, const struct explained *explained)
{
	const struct share *share = explained->shares.at;
	const char *name = replay_name(replay, share->step.name), *doubt = share->step.doubt;
	int64_t length = span_width(explained->episode.time);
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "%s: %.400s for %s of the %s.%.600s%s%.400s%s",
		 share->total < length / 2			? "Largest part"
		 : doubt && share->step.cause != &cause_unknown ? "Likely cause"
								: "Cause",
		 clause_text(share->step.clause, name).text, duration_text(share->total, 0).text,
		 duration_text(length, 0).text, step_aside(replay, &share->step).text,
		 doubt ? " To be sure, " : "", clause_text(doubt ?: "", name).text,
		 doubt ? "." : "");
	return out;
}
