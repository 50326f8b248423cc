// SPDX-License-Identifier: LGPL-2.1-or-later
#include <math.h>

#include "compare/compare.h"

/*
 * Runs differ from each other by more than their parts suggest, and many figures are tried. So a
 * difference must be this many deviations of one part, not of the mean.
 */
#define DEVIATIONS 4

/* Smaller differences are of no interest, however steady the runs are. */
#define RATIO_MIN 1.1
#define LATENCY_RATIO_MIN 1.25
#define TIME_MIN_MS_PER_S 1.0
#define EXITS_MIN 50

/* What comes in bursts has no deviation to speak of. It must be this many times the other run's
 * worst. */
#define BURST_FACTOR 4
#define STALL_FACTOR 5
#define REALTIME_FACTOR 2

#define MAIN_BASES (1U << BASIS_EXITS | 1U << BASIS_ENTRIES | 1U << BASIS_SWITCHES)

#define PARTS_KNOWN_MIN 4
#define UNKNOWN_SHARE_MAX 0.1

static const char *const side_names[SIDES] = { "the base", "the new run" };

struct variation {
	struct side_value side;
	double deviation;
	int known_count;
};

static struct variation variation_of(const struct figure *figure)
{
	struct variation out = { .side = { figure->value, figure->value, figure->value } };
	double sum = 0, squares = 0;

	for (int part = 0; part < PARTS; part++) {
		double value = figure->by_part[part];

		if (isnan(value))
			continue;
		out.known_count++;
		out.side.low = MIN(out.side.low, value);
		out.side.high = MAX(out.side.high, value);
		sum += value;
		squares += value * value;
	}
	if (out.known_count > 1)
		out.deviation =
			sqrt(MAX(squares - sum * sum / out.known_count, 0) / (out.known_count - 1));
	return out;
}

/* Whether the figure of the @more run is beyond the noise of both. */
static bool exceeds(const struct figure *high, const struct figure *low, const struct figures *more,
		    const struct figures *less)
{
	struct variation above = variation_of(high), below = variation_of(low);
	double difference = high->value - low->value,
	       seconds = (double)MIN(more->length_ns, less->length_ns) / NS_PER_S;
	bool is_steady =
		difference > DEVIATIONS * hypot(above.deviation, below.deviation) / sqrt(2);
	/* Its own variation must not hide that the higher run is beyond all that the other did. */
	bool is_burst = high->value > RATIO_MIN * below.side.high &&
			difference > DEVIATIONS * below.deviation;

	if (high->value < RATIO_MIN * low->value)
		return false;
	if (high->kind == FIGURE_EXITS)
		return difference * seconds >= EXITS_MIN &&
		       (is_steady ||
			(is_burst && difference * seconds >= BURST_FACTOR * EXITS_MIN));
	if (high->kind == FIGURE_WORST)
		return high->value > BURST_FACTOR * below.side.high;
	if (high->kind == FIGURE_PERCENTILE)
		return MIN(above.known_count, below.known_count) >= PARTS_KNOWN_MIN &&
		       high->value >= LATENCY_RATIO_MIN * low->value && (is_steady || is_burst);
	/* Any run has a few stalls, each with a cause that the other may lack. */
	is_burst &= difference * NS_PER_MS * (double)more->length_ns / NS_PER_S >
		    BURST_FACTOR * (double)less->longest_stall_ns;
	return (is_steady || is_burst) && difference >= TIME_MIN_MS_PER_S;
}

/* One long stall need not show in its cause's total. A real-time task's counts against its like. */
static bool has_new_stall(struct change *change, const struct figure *pair[SIDES],
			  const struct figures figures[SIDES])
{
	int high = pair[SIDE_NEW]->realtime_longest_ns > pair[SIDE_BASE]->realtime_longest_ns;
	bool is_realtime = figures[!high].realtime_longest_ns &&
			   pair[high]->realtime_longest_ns >
				   REALTIME_FACTOR * figures[!high].realtime_longest_ns;

	high = is_realtime ? high : pair[SIDE_NEW]->longest_ns > pair[SIDE_BASE]->longest_ns;
	/* A poll delays nobody, and a VM's own vCPUs take turns of any length on a shared CPU. */
	if (pair[high]->traits & (CAUSE_DELAYS_NOBODY | CAUSE_IS_SIBLING) ||
	    (!is_realtime &&
	     pair[high]->longest_ns <= STALL_FACTOR * figures[!high].longest_stall_ns))
		return false;
	snprintf(change->what, sizeof(change->what), "%.140s, longest stall", pair[high]->what);
	change->kind = FIGURE_WORST;
	change->is_unproven = pair[high]->is_unproven;
	for (int side = 0; side < SIDES; side++) {
		double ns = (double)(is_realtime ? pair[side]->realtime_longest_ns
						 : pair[side]->longest_ns);

		change->sides[side] = (struct side_value){ ns, ns, ns };
	}
	change->importance = change->sides[high].value * 1000 / (double)figures[high].length_ns;
	return true;
}

static int judge(struct comparison *comparison, const char *guest,
		 const struct figure *given[SIDES], const struct figures figures[SIDES])
{
	struct figure none = { 0 };
	const struct figure *pair[SIDES] = { given[SIDE_BASE] ? given[SIDE_BASE] : &none,
					     given[SIDE_NEW] ? given[SIDE_NEW] : &none };
	const struct figure *known = pair[given[SIDE_BASE] ? SIDE_BASE : SIDE_NEW];
	unsigned int both = figures[SIDE_BASE].bases & figures[SIDE_NEW].bases,
		     one = figures[SIDE_BASE].bases ^ figures[SIDE_NEW].bases;
	int high = pair[SIDE_NEW]->value > pair[SIDE_BASE]->value;
	struct change change = { .kind = known->kind,
				 .was_asked = known->needs & figures[SIDE_NEW].asked,
				 .is_cause = known->kind == FIGURE_CAUSE,
				 .is_unproven = pair[high]->is_unproven,
				 .sides = { variation_of(pair[SIDE_BASE]).side,
					    variation_of(pair[SIDE_NEW]).side } };

	if (known->needs & ~both || known->differs_with & one)
		return 0;
	none.kind = known->kind;
	comparison->compared_count++;
	snprintf(change.guest, sizeof(change.guest), "%s", guest);
	memcpy(change.what, known->what, sizeof(change.what));
	change.importance = (pair[high]->value - pair[!high]->value) * pair[high]->cost;
	if ((pair[high]->value == pair[!high]->value ||
	     !exceeds(pair[high], pair[!high], &figures[high], &figures[!high])) &&
	    !has_new_stall(&change, pair, figures))
		return 0;
	/* A sibling's turn is only how a lock holder or an IPI's target gets preempted. */
	if (known->traits & CAUSE_IS_SIBLING)
		change.importance /= BURST_FACTOR;
	return vec_push(&comparison->changes, change);
}

static int explain_limits(struct comparison *comparison, const char *guest,
			  const struct figures figures[SIDES])
{
	int ret = 0;

	for (int side = 0; side < SIDES; side++) {
		unsigned int alone = figures[side].bases & ~figures[!side].bases;

		comparison->is_partial |=
			alone & MAIN_BASES || figures[side].asked & ~figures[side].bases;
		if (figures[side].asked & ~figures[side].bases & ~figures[!side].bases &&
		    side == SIDE_BASE)
			ret |= note(
				&comparison->not_comparable,
				"guest %s: the episodes that you asked about, since neither run has any",
				guest);
		if (figures[side].has_guest_file && !figures[!side].has_guest_file) {
			alone &= (1U << BASIS_GUEST_LOCKS) - 1;
			ret |= note(
				&comparison->not_comparable,
				"guest %s: latencies and locks, since only %s has the guest's trace",
				guest, side_names[side]);
		}
		for (int basis = 0; basis < BASES; basis++) {
			if (alone & 1U << basis)
				ret |= note(&comparison->not_comparable,
					    "guest %s: %s, since only %s has %s", guest,
					    basis_subject(basis), side_names[side],
					    basis_events(basis).text);
		}
		if (figures[side].unknown_share > UNKNOWN_SHARE_MAX)
			ret |= note(
				&comparison->notes,
				"guest %s: %.0f %% of the time in %s is unknown, so its rates are too low by as much",
				guest, 100 * figures[side].unknown_share, side_names[side]);
	}
	return ret;
}

/* Causes come first, since the other figures are their effects. */
static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->is_cause != b->is_cause)
		return a->is_cause ? -1 : 1;
	return a->importance != b->importance ? COMPARE(b->importance, a->importance)
					      : strcmp(b->what, a->what);
}

int compare_figures(struct comparison *comparison, const char *guest,
		    const struct figures figures[SIDES])
{
	size_t next[SIDES] = { 0 }, first = comparison->changes.count;
	bool is_alone = true;
	int ret = explain_limits(comparison, guest, figures);

	while (!ret && (next[SIDE_BASE] < figures[SIDE_BASE].list.count ||
			next[SIDE_NEW] < figures[SIDE_NEW].list.count)) {
		const struct figure *pair[SIDES];
		int order;

		for (int side = 0; side < SIDES; side++)
			pair[side] = next[side] < figures[side].list.count
					     ? &figures[side].list.at[next[side]]
					     : NULL;
		order = pair[SIDE_BASE] && pair[SIDE_NEW]
				? strcmp(pair[SIDE_BASE]->what, pair[SIDE_NEW]->what)
				: 0;
		if (order)
			pair[order < 0] = NULL;
		for (int side = 0; side < SIDES; side++)
			next[side] += pair[side] != NULL;
		ret = judge(comparison, guest, pair, figures);
	}
	/* The worst of many varies widely, so it is no news by itself unless it was asked for. */
	for (size_t i = first; i < comparison->changes.count; i++)
		is_alone &= comparison->changes.at[i].kind == FIGURE_WORST &&
			    !comparison->changes.at[i].is_cause &&
			    !comparison->changes.at[i].was_asked;
	comparison->changes.count = is_alone ? first : comparison->changes.count;
	comparison->guest_count++;
	return ret;
}

/* One side's figures, over each guest's own span and over the host's. Each is found once, if
 * needed. */
struct run_figures {
	struct replay *replay;
	const struct episode_query *query;
	figures_t by_vm[2];
};

static int compare_guest(struct comparison *comparison, struct run_figures runs[SIDES],
			 const struct vm *vms[SIDES])
{
	/* Without the guest's file, a run's span is the host's; so must the other's be. */
	bool all = !vms[SIDE_BASE]->guest != !vms[SIDE_NEW]->guest;
	struct figures figures[SIDES];

	for (int side = 0; side < SIDES; side++) {
		figures_t *by_vm = &runs[side].by_vm[all];

		if (!by_vm->count && figures_find(by_vm, runs[side].replay,
						  &(struct analysis_request){ *runs[side].query,
									      .covers_host = all }))
			return -1;
		figures[side] = by_vm->at[vms[side] - runs[side].replay->vms.at];
		if (figures[side].length_ns <= 0)
			return fail("guest %s has no events in that time", vms[side]->name);
	}
	return compare_figures(comparison, vms[SIDE_NEW]->name, figures);
}

static const struct vm *find_selected(const struct replay *replay, const char *name)
{
	vec_for_each(vm, &replay->vms) {
		if (vm->selected && !strcmp(vm->name, name))
			return vm;
	}
	return NULL;
}

/* The only VM of @own that has no namesake in @other, or NULL. */
static const struct vm *only_leftover(const struct replay *own, const struct replay *other)
{
	const struct vm *leftover = NULL;

	vec_for_each(vm, &own->vms) {
		if (!vm->selected || find_selected(other, vm->name))
			continue;
		if (leftover)
			return NULL;
		leftover = vm;
	}
	return leftover;
}

/* A VM without a file is named after its threads, so a restart renames it. */
static const struct vm *counterpart(const struct replay *own, const struct vm *vm,
				    const struct replay *other)
{
	const struct vm *namesake = find_selected(other, vm->name);

	return namesake || only_leftover(own, other) != vm ? namesake : only_leftover(other, own);
}

static int compare_guests(struct comparison *comparison, struct run_figures runs[SIDES])
{
	for (int side = 0; side < SIDES; side++) {
		vec_for_each(vm, &runs[side].replay->vms) {
			const struct vm *vms[SIDES] = { vm, counterpart(runs[side].replay, vm,
									runs[!side].replay) };

			comparison->is_partial |= vm->selected && !vms[1];
			if (vm->selected && !vms[1] &&
			    note(&comparison->not_comparable, "guest %s, since only %s has it",
				 vm->name, side_names[side]))
				return -1;
			if (vm->selected && vms[1] && side == SIDE_BASE &&
			    compare_guest(comparison, runs, vms))
				return -1;
		}
	}
	return 0;
}

int compare_runs(struct comparison *comparison, struct replay *replays[SIDES],
		 const struct episode_query *query)
{
	struct run_figures runs[SIDES] = { { replays[SIDE_BASE], .query = query },
					   { replays[SIDE_NEW], .query = query } };
	int ret;

	for (int side = 0; side < SIDES; side++) {
		if (replay_counts_cycles(replays[side]))
			return fail(
				"rates need seconds, and nothing gives the TSC's frequency in %s; give --tsc-khz",
				side_names[side]);
	}
	ret = compare_guests(comparison, runs);
	vec_sort(&comparison->changes, compare_changes);
	for (int side = 0; side < SIDES; side++) {
		figures_free(&runs[side].by_vm[false]);
		figures_free(&runs[side].by_vm[true]);
	}
	return ret;
}

void comparison_free(struct comparison *comparison)
{
	vec_free(&comparison->changes);
	notes_free(&comparison->not_comparable);
	notes_free(&comparison->notes);
}

double change_percent(const struct change *change)
{
	double base = change->sides[SIDE_BASE].value;

	return base > 0 ? 100 * (change->sides[SIDE_NEW].value - base) / base : INFINITY;
}

struct short_text change_value_text(const struct change *change, enum side side)
{
	double value = change->sides[side].value;
	struct short_text out;

	if (change->kind >= FIGURE_PERCENTILE)
		return duration_text((int64_t)value, 0);
	snprintf(out.text, sizeof(out.text), "%.*f%s",
		 value >= 100 || value == 0 ? 0
		 : value >= 10		    ? 1
					    : 2,
		 value, change->kind == FIGURE_EXITS ? "/s" : " ms/s");
	return out;
}
