// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Every guest exits, and waits a little for its CPU. A cause stands out where the slow episodes
 * have more of it than the typical one, or where it takes a large share of the time. Every measure
 * is a ratio within the recording, so it suits exits of 1 us as well as those of 40.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "why/ledger.h"

/* By how many typical episodes a cause must have prolonged one. */
#define FACTOR_LEADING 1 /* of the class that matters most */
#define FACTOR_HOST_ALONE 4
#define FACTOR_OTHER 16
#define FACTOR_BESIDE_REALTIME 64
#define FACTOR_ROUTINE 2 /* times any of those */

#define PERIOD_NS (100 * NS_PER_MS)
#define DENSE_PERCENT 20

/* Past this many, a VM's further causes share one name. */
#define CAUSES_MAX 1024

enum rank {
	RANK_NONE,
	RANK_HOSTS_COST,

	RANK_LONG,
	RANK_REALTIME,
	RANK_ASKED,
};

static const enum episode_class classes[EPISODE_KINDS] = {
	[EPISODE_WAKEUP] = CLASS_WAKEUP,     [EPISODE_INTERRUPTION] = CLASS_WAKEUP,
	[EPISODE_BLOCK] = CLASS_BLOCK,	     [EPISODE_SPAN] = CLASS_SPAN,
	[EPISODE_PACKET] = CLASS_PACKET,     [EPISODE_STALL] = CLASS_STALL,
	[EPISODE_HELPER_WAIT] = CLASS_STALL, [EPISODE_HOST_WAIT] = CLASS_STALL,
};

const char *const class_names[CLASSES] = { "real-time wakeup", "normal wakeup",
					   "block request",    "span",
					   "packet",	       "stall" };

void ledger_open(struct ledger *ledger, const struct replay *replay, const struct vm *vm,
		 struct span span, enum episode_kind asked)
{
	*ledger = (struct ledger){ vm, span, parts_of(span),
				   asked == EPISODE_WAKEUP ? CLASSES : classes[asked],
				   .has_task_filter = replay->filter.task };
}

void ledger_free(struct ledger *ledger)
{
	for (int class = 0; class < CLASSES; class ++) {
		histogram_free(&ledger->lengths[class].all);
		gains_free(&ledger->lengths[class].gains);
		for (int part = 0; part < PARTS; part++)
			histogram_free(&ledger->lengths[class].by_part[part]);
	}
	vec_for_each(sum, &ledger->causes)
		vec_free(&sum->lanes);
	vec_free(&ledger->causes);
	index_free(&ledger->index);
}

static bool is_stall(const struct episode *episode)
{
	return episode->kind == EPISODE_STALL || episode->kind == EPISODE_HELPER_WAIT;
}

static enum episode_class class_of(const struct episode *episode)
{
	return episode->is_realtime && !is_stall(episode) ? CLASS_REALTIME : classes[episode->kind];
}

/* The vCPUs take turns at holding a lock, so all its waits make one finding. */
static struct finding *sum_of(struct ledger *ledger, const struct step *step)
{
	uint64_t cause = (uintptr_t)step->cause << 16,
		 key = cause | (step->cause->traits & CAUSE_IS_SPIN ? 0 : step->name + 1);
	size_t at = index_find(&ledger->index, key);
	struct finding *sum;

	if (at != INDEX_NONE)
		return &ledger->causes.at[at];
	sum = index_item(&ledger->index, ledger->causes.count < CAUSES_MAX ? key : cause,
			 &ledger->causes,
			 (struct finding){ .cause = step->cause, .name = step->name });
	return !sum || vec_extend(&sum->lanes, ledger->vm->cpus.count + 1) ? NULL : sum;
}

/* A VMM's other threads often wait for its own vCPUs, and the guest notices only if they carry its
 * I/O. */
bool step_is_delay(const struct step *step, const struct episode *episode,
		   const struct thread *task)
{
	if (step->cause->traits & CAUSE_DELAYS_NOBODY)
		return episode->kind == EPISODE_STALL;
	if (episode->kind == EPISODE_HELPER_WAIT)
		return episode->thread->carries_io || step->state == STEP_THROTTLED;
	if (episode->kind != EPISODE_STALL)
		return true;
	if (task && task->is_tracer && (step->state == STEP_HANDLING || step->state == STEP_IN_VMM))
		return false;
	return step->is_in_stall && !(step->is_in_halt && step->time.max <= episode->time.min);
}

static int64_t period_of(const struct ledger *ledger)
{
	return MAX(MIN(span_width(ledger->span), PERIOD_NS), 1);
}

static void end_period(const struct ledger *ledger, struct finding *sum, struct lane_sum *lane)
{
	int percent = finding_worst(sum)->step.is_routine ? FACTOR_ROUTINE * DENSE_PERCENT
							  : DENSE_PERCENT;

	if ((wide_t)lane->in_period * 100 >= (wide_t)period_of(ledger) * percent) {
		sum->dense += lane->in_period;
		sum->densest = MAX(sum->densest, lane->in_period);
	}
	lane->in_period = 0;
}

/*
 * Many tasks can wait for one thing. What a stall covers is counted with the stall, and the rest
 * once for each vCPU. Returns the time of @share that has not been counted yet.
 */
static int64_t new_time(const struct ledger *ledger, const struct walk *walk,
			const struct episode *episode, const struct share *share,
			struct lane_sum *lane)
{
	bool stalls_count = !ledger->has_task_filter || episode->kind == EPISODE_INTERRUPTION;
	int64_t sum = 0, until = lane->counted_until;

	if (is_stall(episode))
		return share->total;
	vec_for_each(step, &walk->steps) {
		if (step->cause != share->step.cause || step->name != share->step.name ||
		    (step->is_in_stall && stalls_count))
			continue;
		sum += MAX(MIN(step->time.max, ledger->span.max) -
				   MAX(step->time.min, lane->counted_until + ledger->span.min),
			   0);
		until = MAX(until, step->time.max - ledger->span.min);
	}
	lane->counted_until = until;
	return sum;
}

static int doubling(int64_t duration)
{
	return MIN(63 - __builtin_clzll(duration | 1), DOUBLINGS - 1);
}

/* Whether its length is one of its class's distribution. */
static bool is_measured(const struct ledger *ledger, const struct episode *episode)
{
	if (episode->kind == EPISODE_INTERRUPTION || episode->kind == EPISODE_HELPER_WAIT ||
	    episode->is_unfinished)
		return false;
	return !is_stall(episode) ||
	       (span_width(episode->time) && spans_overlap(episode->time, ledger->span));
}

static int add_share(struct ledger *ledger, const struct walk *walk, const struct episode *episode,
		     const struct share *share, struct delayed task)
{
	struct finding *sum = sum_of(ledger, &share->step);
	int64_t end = share->step.time.max, added;
	struct lane_sum *lane;
	struct harm *harm;

	if (!sum)
		return -1;
	harm = &sum->harms[class_of(episode)];
	harm->total = time_add(harm->total, share->total);
	/* Of stalls, a weighted vote finds the task that lost most, in no memory. */
	harm->lead += harm->delayed.pid == task.pid ? share->total : -share->total;
	if (is_stall(episode) ? harm->lead < 0 : share->total > span_width(harm->worst)) {
		harm->delayed = task;
		harm->lead = llabs(harm->lead);
	}
	if (share->total > span_width(harm->worst)) {
		harm->worst = (struct span){ end - share->total, end };
		harm->step = share->step;
	}
	lane = &sum->lanes.at[episode->vcpu && episode->vcpu->vm == ledger->vm
				      ? (size_t)episode->vcpu->cpu
				      : ledger->vm->cpus.count];
	added = new_time(ledger, walk, episode, share, lane);
	if (end - ledger->span.min - lane->period > period_of(ledger)) {
		end_period(ledger, sum, lane);
		lane->period = end - ledger->span.min - added;
	}
	lane->in_period += added;
	sum->by_part[part_at(&ledger->parts, end)] += added;
	sum->by_length[doubling(added)] += added;
	sum->count_by_length[doubling(added)] += added > 0;
	return 0;
}

int ledger_add(struct ledger *ledger, struct walk *walk, const struct episode *episode,
	       const struct thread *task)
{
	struct distribution *lengths = &ledger->lengths[class_of(episode)];
	struct delayed delayed = { is_stall(episode) ? ledger->vm->machine : episode->machine,
				   task && !task->is_tracer ? MAX(task->task.pid, 0) : 0,
				   task && !is_stall(episode) ? task->name : NO_NAME };
	int64_t length = span_width(episode->time);
	size_t kept = 0;

	vec_for_each(step, &walk->steps) {
		step->time = span_meet(step->time, is_stall(episode) ? ledger->span
								     : walk->replay->filter.time);
		if (step->time.max <= step->time.min || !step_is_delay(step, episode, task))
			continue;
		walk->steps.at[kept++] = *step;
		ledger->exit_count += step->state == STEP_HANDLING;
		ledger->exit_time += step->state == STEP_HANDLING ? span_width(step->time) : 0;
	}
	walk->steps.count = kept;
	if (walk_sum(walk, episode))
		return -1;
	vec_for_each(share, &walk->shares) {
		/* The guest's task may have run all through a hole. */
		bool is_hole = is_stall(episode) && share->step.cause->traits & CAUSE_IS_UNKNOWN;

		if (add_share(ledger, walk, episode, share,
			      is_hole ? (struct delayed){ 0 } : delayed))
			return -1;
	}
	if (!is_measured(ledger, episode))
		return 0;
	if (!is_stall(episode) &&
	    histogram_add(&lengths->by_part[part_at(&ledger->parts, episode->time.max)], length))
		return -1;
	return histogram_add(&lengths->all, length) ?: gains_add(&lengths->gains, walk, episode);
}

const struct harm *finding_worst(const struct finding *finding)
{
	const struct harm *worst = finding->harms;

	for (int class = 1; class < CLASSES; class ++)
		worst = span_width(finding->harms[class].worst) > span_width(worst->worst)
				? &finding->harms[class]
				: worst;
	return worst;
}

static int64_t typical(const struct ledger *ledger, enum episode_class class)
{
	return histogram_percentile(&ledger->lengths[class].all, 500);
}

/* What delayed no real-time task is measured against what did, if there are any. */
static int64_t long_in(const struct ledger *ledger, enum episode_class class)
{
	int64_t own = typical(ledger, class);

	if (class == ledger->asked || (class == CLASS_REALTIME && own))
		return FACTOR_LEADING * own;
	if (ledger->lengths[CLASS_REALTIME].all.count)
		return MAX(FACTOR_BESIDE_REALTIME * typical(ledger, CLASS_REALTIME),
			   FACTOR_HOST_ALONE * own);
	if (ledger->lengths[CLASS_WAKEUP].all.count)
		return MAX(FACTOR_OTHER * typical(ledger, CLASS_WAKEUP), FACTOR_HOST_ALONE * own);
	own = own ?: typical(ledger, CLASS_STALL);
	return own ? FACTOR_HOST_ALONE * own : TIME_LIMIT;
}

/* It made the worst episode long; or else most of the time of those that matter is its. */
static bool stands_out_in(const struct ledger *ledger, const struct harm *harm,
			  enum episode_class class)
{
	const struct histogram *all = &ledger->lengths[class].all;
	int64_t usual = MIN(harm->total / (int64_t)MAX(all->count, 1), typical(ledger, class));
	bool is_routine = harm->step.is_routine;

	if (!harm->total || (harm->step.cause->traits & CAUSE_DELAYS_NOBODY))
		return false;
	if (span_width(harm->worst) - usual >=
	    (wide_t)long_in(ledger, class) * (is_routine ? FACTOR_ROUTINE : 1))
		return true;
	if (class == ledger->asked)
		return harm->total >= all->total / 4;
	return class == CLASS_REALTIME && harm->total >= all->total / 2 && ledger->exit_count &&
	       usual > FACTOR_OTHER * (ledger->exit_time / ledger->exit_count);
}

/* One long interrupt is not to be summed with thousands of ordinary ones. */
static void count_cost(struct finding *finding, int64_t least)
{
	int64_t all = 0;
	uint64_t all_count = 0;

	for (int i = 0; i < DOUBLINGS; i++) {
		all += finding->by_length[i];
		all_count += finding->count_by_length[i];
		finding->total += i >= doubling(least) ? finding->by_length[i] : 0;
		finding->count += i >= doubling(least) ? finding->count_by_length[i] : 0;
	}
	if (MAX(finding->total, finding->dense) >= all - all / 4) {
		finding->total = all;
		finding->count = all_count;
	} else if (finding->dense > finding->total) {
		finding->total = finding->dense;
		finding->count = 0;
	}
	finding->total = MAX(finding->total, span_width(finding->harm.worst));
}

static struct gain estimate_gain(const struct ledger *ledger, const struct harm *harm,
				 enum episode_class class)
{
	return gains_estimate(&ledger->lengths[class].gains, &harm->step,
			      &ledger->lengths[class].all, class_names[class]);
}

static struct finding judge(const struct ledger *ledger, struct finding *sum)
{
	const struct harm *stalls = &sum->harms[CLASS_STALL];
	struct finding finding;
	int64_t least = TIME_LIMIT;

	vec_for_each(lane, &sum->lanes)
		end_period(ledger, sum, lane);
	finding = *sum;
	finding.harm = *finding_worst(sum);
	finding.gain = estimate_gain(ledger, &finding.harm, finding_worst(sum) - sum->harms);
	if (sum->dense)
		finding.rank =
			sum->cause->traits & CAUSE_DELAYS_NOBODY ? RANK_HOSTS_COST : RANK_LONG;
	for (enum episode_class class = 0; class < CLASSES; class ++) {
		const struct harm *harm = &sum->harms[class];
		int rank = class == ledger->asked    ? RANK_ASKED
			   : class == CLASS_REALTIME ? RANK_REALTIME
						     : RANK_LONG;

		if (!stands_out_in(ledger, harm, class))
			continue;
		least = MIN(least, MIN(long_in(ledger, class), span_width(harm->worst)));
		if (rank > finding.rank ||
		    (rank == finding.rank &&
		     span_width(harm->worst) > span_width(finding.harm.worst))) {
			finding.rank = rank;
			finding.harm = *harm;
			finding.gain = estimate_gain(ledger, harm, class);
		}
	}
	/* Unless a more urgent task was delayed, the one that lost most is named. */
	if (finding.rank <= RANK_LONG && stalls->delayed.pid && stalls->total > finding.harm.total)
		finding.harm.delayed = stalls->delayed;
	/* An idle guest's stall has no task. The wakeup that it delayed has. */
	for (int class = 0; class < CLASSES && !finding.harm.delayed.pid; class ++) {
		if (sum->harms[class].total &&
		    spans_overlap(sum->harms[class].worst, finding.harm.worst))
			finding.harm.delayed = sum->harms[class].delayed;
	}
	finding.name = finding.harm.step.name;
	count_cost(&finding, least);
	return finding;
}

/* What took much of one period weighs as a stall of that length does, however often it came back.
 */
static int64_t weight_of(const struct finding *finding)
{
	return MAX(span_width(finding->harm.worst),
		   finding->rank > RANK_LONG ? 0 : finding->densest);
}

int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	return weight_of(a) != weight_of(b) ? COMPARE(weight_of(b), weight_of(a))
					    : COMPARE(a->name, b->name);
}

int ledger_choose(struct ledger *ledger, struct replay *replay, findings_t *findings)
{
	vec_for_each(sum, &ledger->causes) {
		struct finding finding = judge(ledger, sum);

		const struct thread *task = replay_describe(replay, finding.harm.delayed.machine,
							    finding.harm.delayed.pid);

		if (!task)
			return -1;
		finding.harm.task = !task->task.pid ? NO_NAME
				    : finding.harm.delayed.name == NO_NAME
					    ? task->name
					    : finding.harm.delayed.name;

		if (finding.rank && !(sum->cause->traits & CAUSE_IS_TRACING) &&
		    vec_push(findings, finding))
			return -1;
	}
	vec_sort(findings, compare_findings);
	return 0;
}

struct long_text finding_text(const struct replay *replay, const struct finding *finding)
{
	const struct harm *harm = &finding->harm;
	const char *name = replay_name(replay, finding->name),
		   *task = replay_name(replay, harm->task);
	bool is_unknown = finding->cause->traits & CAUSE_IS_UNKNOWN;
	struct long_text text = { "" };
	FILE *out = fmemopen(text.text, sizeof(text.text) - 1, "w");

	if (!out)
		return text;
	if (!finding->total)
		fputs("Other causes cannot show in this recording", out);
	else
		fprintf(out, "%s%s for %s", harm->step.doubt && !is_unknown ? "Not certain: " : "",
			clause_text(harm->step.clause, name).text,
			replay_duration_text(replay, finding->total).text);
	if (span_width(harm->worst) > 0) {
		fputs(" (", out);
		if (finding->count > 1)
			fprintf(out, "%" PRIu64 " times, ", finding->count);
		if (span_width(harm->worst) < finding->total)
			fprintf(out, "at worst %s ",
				replay_duration_text(replay, span_width(harm->worst)).text);
		fprintf(out, "until %s)", replay_time_text(replay, harm->worst.max).text);
	}
	if (task && harm->task != finding->name)
		fprintf(out,
			harm->step.state == STEP_HANDLING || harm->step.state == STEP_IN_VMM
				? ", mostly for %s"
				: ", which delayed %s",
			task);
	if (harm->step.doubt && !is_unknown)
		fprintf(out, "; to be sure, %s; then", harm->step.doubt);
	else
		fputc(';', out);
	fprintf(out, " %s.%s", clause_text(harm->step.remedy, name).text,
		step_aside(replay, &harm->step).text);
	fclose(out);
	text.text[0] = (char)toupper(text.text[0]);
	return text;
}
