// SPDX-License-Identifier: LGPL-2.1-or-later
#include "solve/corridor.h"

static int64_t limit_after(const struct post *post, int64_t guest_raw)
{
	return time_clamp((wide_t)post->bound.host_raw +
			  scale_up(guest_raw - post->bound.guest_raw, post->rate_after));
}

static int64_t limit_before(const struct post *post, int64_t guest_raw)
{
	return time_clamp((wide_t)post->bound.host_raw -
			  scale_down(post->bound.guest_raw - guest_raw, post->rate_before));
}

/* Keep the bounds that no other makes redundant, so that only neighbours need asking. */
static int fence_build(fence_t *fence, bounds_t *upper, int64_t rate, bool steady)
{
	if (steady)
		bounds_keep_hull(upper, true);
	vec_for_each(bound, upper) {
		struct post post = { *bound, admissible_rates(rate).max,
				     admissible_rates(rate).min };

		if (fence->count &&
		    limit_after(vec_last(fence), bound->guest_raw) <= bound->host_raw)
			continue;
		while (fence->count && limit_before(&post, vec_last(fence)->bound.guest_raw) <=
					       vec_last(fence)->bound.host_raw)
			fence->count--;
		if (vec_push(fence, post))
			return -1;
	}
	/* A line that is under two bounds is under the chord between them. */
	for (size_t i = 1; steady && i < fence->count; i++) {
		struct post *a = &fence->at[i - 1], *b = &fence->at[i];
		int64_t rise = b->bound.host_raw - a->bound.host_raw;
		int64_t run = b->bound.guest_raw - a->bound.guest_raw;

		a->rate_after = -rate_of(-rise, run);
		b->rate_before = rate_of(rise, run);
	}
	return 0;
}

static size_t posts_until(const fence_t *fence, int64_t guest_raw)
{
	size_t low = 0, high = fence->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (fence->at[middle].bound.guest_raw <= guest_raw)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int64_t fence_at(const fence_t *fence, int64_t guest_raw)
{
	size_t next = posts_until(fence, guest_raw);
	int64_t limit = TIME_LIMIT;

	if (next)
		limit = limit_after(&fence->at[next - 1], guest_raw);
	if (next < fence->count)
		limit = MIN(limit, limit_before(&fence->at[next], guest_raw));
	return limit;
}

/*
 * How far the fence is above a line, at least and at most. Between two posts it is the lower of
 * their two lines. Empty if a post is in the way, or if a limit may have been clamped.
 */
static struct span fence_over_line(const fence_t *fence, struct span guest_raw,
				   struct span host_raw)
{
	size_t next = posts_until(fence, guest_raw.min);
	struct span height = span_of(TIME_LIMIT);

	if (next != posts_until(fence, guest_raw.max))
		return SPAN_EMPTY;
	for (size_t i = next ? next - 1 : 0; i <= next && i < fence->count; i++) {
		int64_t (*limit)(const struct post *, int64_t) =
			i < next ? limit_after : limit_before;
		const struct post *post = &fence->at[i];
		struct span ends = { limit(post, guest_raw.min), limit(post, guest_raw.max) };

		if (!span_is_bounded(span_join(ends, span_of(post->bound.host_raw))))
			return SPAN_EMPTY;
		ends = span_join(span_of(ends.min - host_raw.min),
				 span_of(ends.max - host_raw.max));
		height = (struct span){ MIN(height.min, ends.min), MIN(height.max, ends.max) };
	}
	return height;
}

static int build_piece(struct corridor_piece *built, const struct piece *piece, int64_t rate)
{
	struct piece copy = { 0 };
	int ret = piece_add(&copy, piece, 0);

	*built = (struct corridor_piece){ .guest_raw = piece->guest_raw,
					  .slack_host_raw = piece->slack_host_raw };
	for (size_t i = 0; !ret && i < copy.lower.count; i++) {
		struct bound bound = piece->lower.at[copy.lower.count - 1 - i];

		copy.lower.at[i] = (struct bound){ -bound.guest_raw, -bound.host_raw };
	}
	if (!ret)
		ret = fence_build(&built->upper, &copy.upper, rate, piece->steady);
	if (!ret)
		ret = fence_build(&built->lower, &copy.lower, rate, piece->steady);
	piece_free(&copy);
	return ret;
}

int corridor_build(struct corridor *corridor, const struct evidence *evidence)
{
	*corridor = (struct corridor){ 0 };
	vec_for_each(piece, &evidence->pieces) {
		struct corridor_piece *built = vec_add(&corridor->pieces);

		if (!built || build_piece(built, piece, evidence->rate)) {
			corridor_free(corridor);
			return -1;
		}
	}
	return 0;
}

void corridor_free(struct corridor *corridor)
{
	vec_for_each(piece, &corridor->pieces) {
		vec_free(&piece->upper);
		vec_free(&piece->lower);
	}
	vec_free(&corridor->pieces);
}

struct span corridor_piece_at(const struct corridor_piece *piece, int64_t guest_raw)
{
	struct span span = { -fence_at(&piece->lower, -guest_raw),
			     fence_at(&piece->upper, guest_raw) };

	return span_widen(span, piece->slack_host_raw);
}

/*
 * The pieces that may apply are those that hold the time or, if none does, the nearest on each
 * side. Returns their number and, if asked, the hull of their corridors.
 */
static size_t ask_pieces(const struct corridor *corridor, int64_t guest_raw, struct span *hull)
{
	const struct corridor_piece *nearest[2] = { NULL, NULL };
	size_t count = 0;

	vec_for_each(piece, &corridor->pieces) {
		if (piece->guest_raw.max < guest_raw) {
			if (!nearest[0] || piece->guest_raw.max > nearest[0]->guest_raw.max)
				nearest[0] = piece;
		} else if (piece->guest_raw.min > guest_raw) {
			if (!nearest[1] || piece->guest_raw.min < nearest[1]->guest_raw.min)
				nearest[1] = piece;
		} else {
			count++;
			if (hull)
				*hull = span_join(*hull, corridor_piece_at(piece, guest_raw));
		}
	}
	if (count)
		return count;
	for (int side = 0; side < 2; side++) {
		count += nearest[side] != NULL;
		if (hull && nearest[side])
			*hull = span_join(*hull, corridor_piece_at(nearest[side], guest_raw));
	}
	return count;
}

struct span corridor_at(const struct corridor *corridor, int64_t guest_raw)
{
	struct span hull = SPAN_EMPTY;

	return ask_pieces(corridor, guest_raw, &hull) ? hull : SPAN_ALL;
}

bool corridor_line_errors(const struct corridor *corridor, struct span guest_raw,
			  struct span host_raw, struct error_range *errors)
{
	const struct corridor_piece *only = NULL;
	struct span above, below;

	vec_for_each(piece, &corridor->pieces) {
		if (!spans_overlap(piece->guest_raw, guest_raw))
			continue;
		if (only || !span_covers(piece->guest_raw, guest_raw))
			return false;
		only = piece;
	}
	if (!only)
		return false;
	above = fence_over_line(&only->upper, guest_raw, host_raw);
	below = fence_over_line(&only->lower, span_mirror(guest_raw), span_mirror(host_raw));
	if (!span_is_bounded(above) || !span_is_bounded(below))
		return false;
	errors->least_host_raw =
		span_widen((struct span){ -above.min, below.min }, only->slack_host_raw);
	errors->most_host_raw =
		span_widen((struct span){ -above.max, below.max }, only->slack_host_raw);
	return true;
}

/* The first guest time at which the piece's upper or lower limit is @host_raw or more. */
static int64_t first_reaching(const struct corridor_piece *piece, bool upper, int64_t host_raw)
{
	struct span guest_raw = SPAN_ALL;

	while (guest_raw.min < guest_raw.max) {
		int64_t middle = span_middle(guest_raw);
		struct span limits = corridor_piece_at(piece, middle);

		if ((upper ? limits.max : limits.min) < host_raw)
			guest_raw.min = middle + 1;
		else
			guest_raw.max = middle;
	}
	return guest_raw.min;
}

/* Pieces are in the order of host time, so the ones that may apply follow each other. */
struct span corridor_inverse(const struct corridor *corridor, int64_t host_raw)
{
	struct span hull = SPAN_EMPTY;

	vec_for_each(piece, &corridor->pieces) {
		if (piece < vec_last(&corridor->pieces) &&
		    corridor_piece_at(piece + 1, piece[1].guest_raw.min).max < host_raw &&
		    corridor_piece_at(piece, piece->guest_raw.max).max < host_raw)
			continue;
		if (piece > corridor->pieces.at &&
		    corridor_piece_at(piece - 1, piece[-1].guest_raw.max).min > host_raw &&
		    corridor_piece_at(piece, piece->guest_raw.min).min > host_raw)
			continue;
		hull = span_join(hull, span_of(first_reaching(piece, true, host_raw)));
		hull = span_join(hull, span_of(first_reaching(piece, false, host_raw + 1) - 1));
	}
	return span_is_bounded(hull) ? hull : SPAN_ALL;
}

bool corridor_in_doubt(const struct corridor *corridor, int64_t guest_raw)
{
	return corridor->pieces.count > 1 && ask_pieces(corridor, guest_raw, NULL) > 1;
}

static int64_t bounds_conflict(const struct corridor *corridor, const struct piece *piece,
			       struct span within)
{
	wide_t worst = 0;

	vec_for_each(bound, &piece->lower) {
		if (span_holds(within, bound->guest_raw))
			worst = MAX(worst, (wide_t)bound->host_raw -
						   corridor_at(corridor, bound->guest_raw).max);
	}
	vec_for_each(bound, &piece->upper) {
		if (span_holds(within, bound->guest_raw))
			worst = MAX(worst, (wide_t)corridor_at(corridor, bound->guest_raw).min -
						   bound->host_raw);
	}
	return time_clamp(worst);
}

int64_t corridor_conflict(const struct corridor *corridor, const struct evidence *evidence)
{
	int64_t worst = 0;

	vec_for_each(piece, &evidence->pieces) {
		int64_t conflict = bounds_conflict(corridor, piece, piece->guest_raw);

		worst = MAX(worst, conflict);
	}
	return worst;
}

int piece_conflict(const struct piece *piece, int64_t rate, int64_t *conflict_host_raw)
{
	struct evidence alone = { .rate = rate, .pieces = { (struct piece *)piece, 1, 1 } };
	struct corridor corridor;

	if (corridor_build(&corridor, &alone))
		return -1;
	*conflict_host_raw = bounds_conflict(&corridor, piece, SPAN_ALL);
	corridor_free(&corridor);
	return 0;
}
