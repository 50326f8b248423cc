// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/seed.h"

#define EVENTS_MIN 8
#define GAPS_MIN 8
#define ZONES_MIN 12
#define ZONES_MAX 256
#define NEIGHBOUR_GAPS 512
#define SIEVE_GAPS 32
#define RIVAL_NATS 15.0
#define RIVALS_MAX 64
#define VAGUE_TRIALS_MAX 8
/* The longest period that is looked for. */
#define PERIOD_EXITS_MAX 64
#define GLANCE_EVENTS 512

/* A seed is given up as uninformative after this many visits to each event, and this many more. */
#define EFFORT_PER_EVENT 40
#define EFFORT_BASE 400000

struct anchor {
	size_t gap;
	int64_t length_host_raw;
};

struct seed {
	struct track *track;
	const struct hole *hole;
	struct span anchor_host_raw;
	/* Guest times, from the anchor's start, that hold no event at any admissible rate. */
	struct span sieve[SIEVE_GAPS];
	size_t sieve_count;
	size_t silence; /* the event after the silence in which the anchor is tried */
	int64_t reach_guest_raw; /* of the sieve, from end to end */
	uint64_t effort_limit;
	unsigned int vague_trials;
	struct stretch trial;
	VEC(struct stretch) rivals;
	bool unclear; /* some alignment could be neither confirmed nor ruled out */
	bool given_up;
};

static struct span gap_at(struct track *track, size_t gap)
{
	return (struct span){ view_at(&track->edges, 2 * gap),
			      view_at(&track->edges, 2 * gap + 1) };
}

static struct span surely_silent(const struct seed *seed, struct span gap_host_raw)
{
	int64_t rate = seed->track->pairing->rate;
	int64_t from = unscale(gap_host_raw.min - seed->anchor_host_raw.min, rate);
	int64_t to = unscale(gap_host_raw.max - seed->anchor_host_raw.min, rate);

	return (struct span){
		time_clamp((wide_t)from + scale_up(llabs(from), rate_drift(RATE_ONE)) + 1),
		time_clamp((wide_t)to - scale_up(llabs(to), rate_drift(RATE_ONE)) - 1)
	};
}

/* The anchor, then the longest of its neighbours. */
static void build_sieve(struct seed *seed, size_t anchor, int64_t radius_host_raw)
{
	size_t end = MIN(anchor + NEIGHBOUR_GAPS, seed->track->edges.count / 2);
	struct span near;

	seed->anchor_host_raw = gap_at(seed->track, anchor);
	near = span_meet(span_widen(seed->anchor_host_raw, radius_host_raw), seed->hole->host_raw);
	seed->sieve[0] = surely_silent(seed, seed->anchor_host_raw);
	seed->sieve_count = 1;
	seed->reach_guest_raw =
		unscale(span_width(span_widen(seed->anchor_host_raw, radius_host_raw)),
			seed->track->pairing->rate);
	for (size_t gap = anchor - MIN(anchor, NEIGHBOUR_GAPS); gap < end; gap++) {
		struct span host_raw = gap_at(seed->track, gap),
			    silent = surely_silent(seed, host_raw);
		size_t at = seed->sieve_count;

		if (gap == anchor || span_is_empty(silent) || host_raw.min < near.min ||
		    host_raw.max > near.max)
			continue;
		for (; at > 1 && span_width(seed->sieve[at - 1]) < span_width(silent); at--) {
			if (at < SIEVE_GAPS)
				seed->sieve[at] = seed->sieve[at - 1];
		}
		if (at < SIEVE_GAPS)
			seed->sieve[at] = silent;
		seed->sieve_count = MIN(seed->sieve_count + 1, SIEVE_GAPS);
	}
}

/* Whether two stretches put a sample of their common events in the same windows. */
static bool same_alignment(struct track *track, const struct stretch *a, const struct stretch *b)
{
	size_t first = MAX(a->first, b->first), end = MIN(a->end, b->end), differing = 0, rank = 0;
	const size_t samples = 64;

	for (size_t i = 0; first < end && i < samples; i++) {
		size_t index = first + (end - first) * i / samples;
		int64_t guest_raw = view_at(&track->events, index);

		rank = edge_rank(&track->edges, line_at(stretch_line(a, index), guest_raw), rank);
		differing += rank != edge_rank(&track->edges,
					       line_at(stretch_line(b, index), guest_raw), rank);
	}
	return first < end && differing <= samples / 16;
}

static bool is_better(const struct stretch *a, const struct stretch *b)
{
	if (a->windows > 2 * b->windows || b->windows > 2 * a->windows)
		return a->windows > b->windows;
	if (stretch_flaws(a) != stretch_flaws(b))
		return stretch_flaws(a) < stretch_flaws(b);
	return a->legs.count != b->legs.count ? a->legs.count < b->legs.count
					      : a->windows > b->windows;
}

static bool holds_most(const struct stretch *stretch, const struct hole *hole)
{
	return 2 * (stretch->end - stretch->first) > hole->end - hole->first;
}

static int keep_trial(struct seed *seed)
{
	struct stretch *trial = &seed->trial, *slot = NULL;

	vec_for_each(rival, &seed->rivals) {
		if (same_alignment(seed->track, rival, trial))
			slot = rival;
		else if (!stretch_flaws(rival) && !stretch_flaws(trial) &&
			 holds_most(rival, seed->hole) && holds_most(trial, seed->hole))
			seed->given_up = true;
	}
	if (slot && !is_better(trial, slot))
		return 0;
	if (!slot)
		slot = vec_add(&seed->rivals);
	if (!slot)
		return -1;
	seed->given_up |= seed->rivals.count > RIVALS_MAX;
	SWAP(*slot, *trial);
	return 0;
}

/* @start_guest_raw is where in guest time the anchor may start. */
static int try_start(struct seed *seed, struct span start_guest_raw)
{
	struct span rates = admissible_rates(seed->track->pairing->rate);
	int64_t play = scale_up(span_width(start_guest_raw) / 2 + 2, rates.max);
	struct bundle bundle = { span_middle(start_guest_raw),
				 span_widen(span_of(seed->anchor_host_raw.min), play), rates };
	struct stretch *trial = &seed->trial;

	if (stretch_follow(seed->track, &bundle, seed->silence, seed->hole, false, trial))
		return -1;
	if (trial->endings[BEFORE] == ENDS_VAGUE || trial->endings[AFTER] == ENDS_VAGUE) {
		/* Vagueness near the seed leaves the question open; far from it, it is a break. */
		if (trial->nats < SIGNIFICANT_NATS) {
			seed->unclear = true;
			seed->given_up |= ++seed->vague_trials > VAGUE_TRIALS_MAX;
			return 0;
		}
		for (int side = BEFORE; side <= AFTER; side++) {
			if (trial->endings[side] == ENDS_VAGUE)
				trial->endings[side] = ENDS_BROKEN;
		}
	}
	if (!trial->legs.count)
		return 0;
	seed->unclear |= holds_most(trial, seed->hole);
	return trial->nats >= RIVAL_NATS || holds_most(trial, seed->hole) ? keep_trial(seed) : 0;
}

/* Keep the starts for which the sieve's gaps from @depth on each fall in a silence. */
static int sift(struct seed *seed, struct span starts, size_t depth)
{
	struct view *events = &seed->track->events;
	struct span gap;
	size_t after;

	if (depth == seed->sieve_count)
		return try_start(seed, starts);
	gap = seed->sieve[depth];
	after = view_rank(events, time_clamp((wide_t)starts.min + gap.min), seed->silence);
	for (; after <= events->count && !seed->given_up; after++) {
		struct span allowed = starts;

		if (after)
			allowed.min = MAX(allowed.min, view_at(events, after - 1) - gap.min);
		if (allowed.min > starts.max)
			break;
		if (after < events->count)
			allowed.max = MIN(allowed.max, view_at(events, after) - gap.max);
		if (!span_is_empty(allowed) && sift(seed, allowed, depth + 1))
			return -1;
		seed->given_up |= ++seed->track->effort > seed->effort_limit;
	}
	return 0;
}

static int try_silences(struct seed *seed)
{
	struct view *events = &seed->track->events;
	int64_t needed = seed->sieve[0].max;

	for (size_t i = seed->hole->first; !seed->given_up;) {
		int64_t before, after;

		i = view_find_step(events, i + 1, seed->hole->end,
				   MIN(needed, seed->reach_guest_raw + 1));
		if (i == seed->hole->end)
			break;
		before = view_at(events, i - 1);
		after = view_at(events, i);
		seed->silence = i;
		/* A silence that can swallow the whole sieve is left to other anchors. */
		if (after - before > seed->reach_guest_raw)
			seed->unclear = true;
		else if (sift(seed, (struct span){ before, after - needed }, 1))
			return -1;
	}
	return 0;
}

static enum finding choose(struct seed *seed, struct stretch *found)
{
	struct stretch *best = seed->rivals.at;

	if (seed->given_up)
		return FOUND_SEVERAL;
	vec_for_each(rival, &seed->rivals) {
		if (is_better(rival, best))
			best = rival;
	}
	if (!seed->rivals.count || best->nats < seed->hole->needed_nats)
		return seed->unclear ? FOUND_SEVERAL : FOUND_NOTHING;
	vec_for_each(rival, &seed->rivals) {
		if (rival != best && 2 * rival->windows >= best->windows &&
		    stretch_flaws(rival) <= stretch_flaws(best) + 2)
			return FOUND_SEVERAL;
	}
	SWAP(*found, *best);
	return FOUND_ONE;
}

static int compare_anchors(const void *a, const void *b)
{
	return COMPARE(((const struct anchor *)b)->length_host_raw,
		       ((const struct anchor *)a)->length_host_raw);
}

static struct anchor longest_gap(struct track *track, size_t first, size_t end)
{
	struct anchor longest = { first, 0 };

	for (size_t edge = 2 * first;;) {
		edge = view_find_step(&track->edges, edge + 1, 2 * end,
				      longest.length_host_raw + 1);
		if (edge == 2 * end)
			return longest;
		if (edge % 2)
			longest = (struct anchor){ edge / 2, span_width(gap_at(track, edge / 2)) };
	}
}

/*
 * The longest gap of each zone of the host trace, longest first. Zones are much shorter than the
 * guest's trace, so that some lie wholly in the part that the two share.
 */
static size_t find_anchors(struct track *track, const struct hole *hole, struct anchor *anchors,
			   int64_t *zone_host_raw)
{
	struct span host_raw = span_meet(hole->host_raw, track_covered(track));
	int64_t guest_host_raw = scale_up(view_at(&track->events, hole->end - 1) -
						  view_at(&track->events, hole->first),
					  track->pairing->rate);
	size_t first = (view_rank(&track->edges, host_raw.min, 0) + 1) / 2;
	size_t end = view_rank(&track->edges, host_raw.max, 0) / 2, count = 0;

	if (span_is_empty(host_raw) || first + GAPS_MIN > end)
		return 0;
	*zone_host_raw = MAX(MIN(span_width(host_raw) / ZONES_MIN, guest_host_raw / 4),
			     span_width(host_raw) / (ZONES_MAX - 1) + 1);
	for (size_t next; first < end; first = next) {
		int64_t zone_end = gap_at(track, first).min + *zone_host_raw;

		next = MIN((view_rank(&track->edges, zone_end, 2 * first) + 1) / 2, end);
		next = count + 1 < ZONES_MAX ? MAX(next, first + 1) : end;
		anchors[count++] = longest_gap(track, first, next);
	}
	qsort(anchors, count, sizeof(*anchors), compare_anchors);
	return count;
}

/* Whether events from @first on, moved by anything in @by_host_raw, are plainly left in gaps. */
static bool fails_at_a_glance(struct track *track, const struct stretch *found, size_t first,
			      struct span by_host_raw)
{
	size_t end = MIN(first + GLANCE_EVENTS, found->end), rank = 0;

	for (size_t i = first; !found->misses && i < end; i++) {
		wide_t host_raw = line_at(stretch_line(found, i), view_at(&track->events, i));

		rank = edge_rank(&track->edges, time_clamp(host_raw + by_host_raw.min), rank);
		if (rank % 2 && view_at(&track->edges, rank) > host_raw + by_host_raw.max)
			return true;
	}
	return false;
}

/*
 * One anchor misses the rivals that a step or the end of a trace cuts short. So @found is tried
 * some exits later, where a periodic guest fits as well. Returns 1 if it does, 0, or -1.
 */
static int repeats(struct track *track, const struct stretch *found)
{
	struct hole hole = { found->first, found->end, SPAN_ALL, 0 };
	size_t middle = (found->first + found->end) / 2, count = track->edges.count, exit, end;
	const struct line *line = stretch_line(found, middle);
	struct bundle bundle = { .guest_raw = view_at(&track->events, middle),
				 .rates = admissible_rates(track->pairing->rate) };
	int64_t host_raw = line_at(line, bundle.guest_raw);
	struct stretch trial = { 0 };
	int ret = 0;

	exit = MIN(edge_rank(&track->edges, host_raw, 0), count - 2) / 2 * 2;
	end = MIN(exit + 2 * (PERIOD_EXITS_MAX + 1), count);
	for (size_t later = exit + 2; !ret && later < end; later += 2) {
		int64_t by_host_raw = view_at(&track->edges, later) - view_at(&track->edges, exit);
		int64_t play = MIN(span_width(found->edges[AFTER].host_raw), by_host_raw / 4);

		if (fails_at_a_glance(track, found, middle, span_widen(span_of(by_host_raw), play)))
			continue;
		bundle.host_raw =
			span_widen(span_of(time_clamp((wide_t)host_raw + by_host_raw)), play);
		ret = stretch_follow(track, &bundle, middle, &hole, false, &trial);
		if (!ret && trial.nats >= RIVAL_NATS && trial.misses <= found->misses &&
		    !same_alignment(track, found, &trial))
			ret = 2 * (MIN(trial.end, found->end) - MAX(trial.first, found->first)) >
			      found->end - found->first;
	}
	vec_free(&trial.legs);
	return ret;
}

int seed_search(struct track *track, const struct hole *hole, struct stretch *found,
		enum finding *finding)
{
	struct anchor anchors[ZONES_MAX];
	int64_t zone_host_raw = 0;
	size_t count = 0;
	int ret = 0;

	if (hole->end - hole->first >= EVENTS_MIN)
		count = find_anchors(track, hole, anchors, &zone_host_raw);
	*finding = FOUND_TOO_LITTLE;
	for (size_t i = 0; !ret && i < count && *finding != FOUND_ONE; i++) {
		struct seed seed = { .track = track, .hole = hole };
		enum finding outcome;

		seed.effort_limit = track->effort + EFFORT_BASE +
				    EFFORT_PER_EVENT * (uint64_t)track->events.count;
		build_sieve(&seed, anchors[i].gap, zone_host_raw);
		ret = try_silences(&seed);
		outcome = choose(&seed, found);
		*finding = MAX(*finding, outcome);
		vec_for_each(rival, &seed.rivals)
			vec_free(&rival->legs);
		vec_free(&seed.rivals);
		vec_free(&seed.trial.legs);
	}
	if (ret || *finding != FOUND_ONE)
		return ret;
	ret = repeats(track, found);
	*finding = ret ? FOUND_SEVERAL : FOUND_ONE;
	return MIN(ret, 0);
}
