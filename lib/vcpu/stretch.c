// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/stretch.h"

/* A stretch may run this far into its neighbour, to show which events fit both. */
#define OVERLAP_EVENTS 4096

/* A wrong start breaks at once, and is not worth following the other way. */
#define WORTHWHILE_NATS 10.0
#define UPSET_NATS 8.0
#define BROKEN_END_FLAWS 3

static int add_path(struct stretch *stretch, const struct path *path, enum side side, size_t count)
{
	for (size_t i = 0; i < path->legs.count; i++) {
		struct leg leg = path->legs.at[side == AFTER ? i : path->legs.count - 1 - i];

		if (side == BEFORE)
			leg = (struct leg){ count - leg.end, count - leg.first,
					    line_mirror(leg.line), leg.spread_host_raw };
		if (vec_push(&stretch->legs, leg))
			return -1;
	}
	stretch->endings[side] = path->ending;
	stretch->edges[side] = side == AFTER ? path->at_end : bundle_mirror(path->at_end);
	stretch->windows += path->windows;
	stretch->misses += path->misses;
	return 0;
}

static bool is_false_start(struct track *track, const struct path *path, size_t from)
{
	if (path->ending != ENDS_BROKEN)
		return false;
	return !path->legs.count || track_surprise(track, &path->legs.at[0].line, from, path->end,
						   WORTHWHILE_NATS) < WORTHWHILE_NATS;
}

int stretch_follow(struct track *track, const struct bundle *bundle, size_t from,
		   const struct hole *hole, bool trusted, struct stretch *stretch)
{
	size_t count = track->events.count, upsets;
	struct path forward = { 0 }, backward = { 0 };
	struct bundle back;
	int ret;

	stretch->legs.count = 0;
	*stretch = (struct stretch){ .run = track->run, .legs = stretch->legs };
	ret = follow(track, bundle, from, MIN(hole->end + OVERLAP_EVENTS, count), trusted,
		     &forward);
	if (!ret && (trusted || !is_false_start(track, &forward, from))) {
		back = bundle_mirror(forward.at_start);
		track_mirror(track);
		ret = follow(track, &back, count - from,
			     MIN(count - hole->first + OVERLAP_EVENTS, count), trusted, &backward);
		track_mirror(track);
		if (!ret && (add_path(stretch, &backward, BEFORE, count) ||
			     add_path(stretch, &forward, AFTER, count)))
			ret = -1;
	}
	vec_free(&forward.legs);
	vec_free(&backward.legs);
	if (ret || !stretch->legs.count)
		return ret;
	stretch->first = stretch->legs.at[0].first;
	stretch->end = vec_last(&stretch->legs)->end;
	upsets = stretch->misses + MAX(stretch->legs.count, 2) - 2;
	stretch->nats =
		track_surprise(track, stretch_line(stretch, from), MAX(stretch->first, hole->first),
			       MIN(stretch->end, hole->end), PLENTY_NATS) -
		UPSET_NATS * (double)MIN(upsets, 4);
	return 0;
}

static int compare_legs(const void *a, const void *b)
{
	return COMPARE(((const struct leg *)a)->first, ((const struct leg *)b)->first);
}

int stretch_resume(struct track *track, struct stretch *stretch, enum side side, size_t limit)
{
	size_t count = track->events.count;
	struct bundle bundle = stretch->edges[side];
	struct path path = { 0 };
	int ret;

	if (stretch->endings[side] != ENDS_BROKEN)
		return 0;
	bundle.rates = admissible_rates(track->pairing->rate);
	bundle.host_raw = span_widen(bundle.host_raw, 2 * span_width(bundle.host_raw));
	if (side == AFTER) {
		ret = follow(track, &bundle, stretch->end, MIN(limit, count), true, &path);
	} else {
		bundle = bundle_mirror(bundle);
		track_mirror(track);
		ret = follow(track, &bundle, count - stretch->first, count - limit, true, &path);
		track_mirror(track);
	}
	path.ending = ENDS_BROKEN;
	if (!ret && path.legs.count && !path.misses) {
		ret = add_path(stretch, &path, side, count);
		vec_sort(&stretch->legs, compare_legs);
		stretch->first = stretch->legs.at[0].first;
		stretch->end = vec_last(&stretch->legs)->end;
	}
	vec_free(&path.legs);
	return ret;
}

void stretch_trim(struct stretch *stretch, size_t first, size_t end)
{
	size_t kept = 0;

	stretch->first = MAX(stretch->first, first);
	stretch->end = MIN(stretch->end, end);
	vec_for_each(leg, &stretch->legs) {
		leg->first = MAX(leg->first, first);
		leg->end = MIN(leg->end, end);
		if (leg->first < leg->end)
			stretch->legs.at[kept++] = *leg;
	}
	stretch->legs.count = kept;
}

const struct line *stretch_line(const struct stretch *stretch, size_t index)
{
	vec_for_each(leg, &stretch->legs) {
		if (index < leg->end)
			return &leg->line;
	}
	return &vec_last(&stretch->legs)->line;
}

size_t stretch_flaws(const struct stretch *stretch)
{
	return stretch->misses +
	       BROKEN_END_FLAWS * (size_t)((stretch->endings[BEFORE] == ENDS_BROKEN) +
					   (stretch->endings[AFTER] == ENDS_BROKEN));
}
