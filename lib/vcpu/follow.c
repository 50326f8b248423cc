// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/follow.h"

/*
 * An upset is an event that no line of the beam places. If the rate may have changed enough to
 * explain it, a new leg starts; otherwise the event is passed over as impossible. A true
 * alignment has long calm stretches between upsets, and a false one does not.
 */
#define UPSETS_IN_A_ROW 3
#define CALM_NATS 20.0
#define TAIL_NATS 8.0

/* Skimming starts after this many plain events, which few false starts have, and then grows. */
#define SKIM_EVENTS_MIN 32
#define SKIM_EVENTS_MAX 1024
/* Covers the rounding of a cone to integers. */
#define SKIM_SLACK_HOST_RAW 3

/* Enough to end the path just before an upset. */
struct mark {
	struct path path;
	struct leg open_leg;
	bool bent;
};

struct follower {
	struct track *track;
	struct path *path;
	bool trusted;
	struct beam *beam, *spare;
	size_t leg_first;
	size_t rank; /* of the latest event's window or gap */
	struct span window;
	/* Between these, a map of any admissible rate could put the coming events. */
	struct line earliest, latest;
	struct mark marks[UPSETS_IN_A_ROW];
	int mark_count;
};

enum outcome {
	PLACED,
	MISSED,
	TOO_MANY,
};

static struct leg open_leg(struct follower *follower, size_t end)
{
	struct leg leg = { follower->leg_first, end, beam_line(follower->beam), 0 };
	struct view *events = &follower->track->events;
	size_t ends[] = { leg.first, end - 1 };

	for (int i = 0; i < 2 && leg.first < end; i++) {
		struct bundle all = beam_bundle(follower->beam, view_at(events, ends[i]));
		struct span error = span_error(line_at(&leg.line, all.guest_raw), all.host_raw);

		if (follower->beam->count > 1)
			leg.spread_host_raw = MAX(leg.spread_host_raw, MAX(error.max, -error.min));
		if (i)
			follower->path->at_end = all;
		else if (!follower->path->legs.count)
			follower->path->at_start = all;
	}
	follower->path->end = end;
	return leg;
}

static int close_leg(struct path *path, struct leg leg)
{
	return leg.first < leg.end ? vec_push(&path->legs, leg) : 0;
}

static inline struct span reach_at(const struct follower *follower, int64_t guest_raw)
{
	return (struct span){ line_at(&follower->earliest, guest_raw),
			      line_at(&follower->latest, guest_raw) };
}

static inline void note_window(struct follower *follower, int64_t guest_raw, struct span window)
{
	struct span reach = reach_at(follower, guest_raw);

	if (window.min > reach.min)
		follower->earliest.through = (struct bound){ guest_raw, window.min };
	if (window.max < reach.max)
		follower->latest.through = (struct bound){ guest_raw, window.max };
}

static inline void enter_window(struct follower *follower, size_t rank)
{
	follower->path->windows += rank != follower->rank;
	follower->rank = rank;
	follower->window = window_at(&follower->track->edges, rank);
}

/* Split each polygon by the windows that the event may lie in. */
static enum outcome split_beam(struct follower *follower, int64_t guest_raw, struct place place)
{
	struct beam *beam = follower->beam, *next = follower->spare;
	struct view *edges = &follower->track->edges;
	struct span windows = SPAN_EMPTY;
	size_t first_rank = 0;

	next->nominal = beam->nominal;
	next->count = 0;
	for (int i = 0; i < beam->count; i++) {
		struct span span = polygon_at(&beam->at[i], place);
		size_t rank = edge_rank(edges, span.min, follower->rank);

		for (rank += rank % 2; rank <= edges->count; rank += 2) {
			struct span window = window_at(edges, rank);

			if (window.min > span.max)
				break;
			if (next->count == BEAM_WIDTH_MAX)
				return TOO_MANY;
			next->at[next->count] = beam->at[i];
			if (!polygon_confine(&next->at[next->count], place, window))
				continue;
			if (!next->count++)
				first_rank = rank;
			windows = span_join(windows, window);
		}
	}
	if (!next->count)
		return MISSED;
	follower->spare = beam;
	follower->beam = next;
	enter_window(follower, first_rank);
	note_window(follower, guest_raw, windows);
	return PLACED;
}

/* Place an event that one polygon puts in @span, if that lies in a single window. */
static inline bool place_plainly(struct follower *follower, int64_t guest_raw, struct span span)
{
	struct view *edges = &follower->track->edges;

	if (follower->beam->count > 1)
		return false;
	if (span.max > follower->window.max || span.min < follower->window.min) {
		size_t rank = edge_rank(edges, span.min, MIN(follower->rank + 2, edges->count));

		if (rank % 2 || span.max > window_at(edges, rank).max)
			return false;
		enter_window(follower, rank);
	}
	note_window(follower, guest_raw, follower->window);
	return true;
}

/* Coming events, and a strip that holds all lines of a cone there. */
struct strip {
	struct line low;
	int64_t width_host_raw;
	int64_t guest_raw[SKIM_EVENTS_MAX];
};

/* Returns whether the strip ends before @plain_to, and can be asked without overflow. */
static bool lay_strip(struct strip *strip, struct follower *follower, const struct cone *cone,
		      size_t first, size_t count, int64_t plain_to)
{
	const struct beam *beam = follower->beam;
	struct span start, end;

	view_copy(&follower->track->events, first, count, strip->guest_raw);
	start = span_widen(cone_at(cone, beam_place(beam, strip->guest_raw[0])),
			   SKIM_SLACK_HOST_RAW);
	end = span_widen(cone_at(cone, beam_place(beam, strip->guest_raw[count - 1])),
			 SKIM_SLACK_HOST_RAW);
	strip->low = (struct line){ { strip->guest_raw[0], start.min },
				    beam->nominal.rate + (int64_t)(cone->low.slope * RATE_ONE) };
	strip->width_host_raw = MAX(span_width(start), span_width(end));
	return end.max < plain_to && span_is_bounded(span_join(start, end)) &&
	       strip->low.rate > 0 &&
	       ticks_are_short(strip->guest_raw[count - 1] - strip->guest_raw[0]);
}

static inline struct span strip_at(const struct strip *strip, size_t i)
{
	int64_t low_host_raw = strip->low.through.host_raw +
			       scale_short_down(strip->guest_raw[i] - strip->low.through.guest_raw,
						strip->low.rate);

	return (struct span){ low_host_raw, low_host_raw + strip->width_host_raw };
}

/* Once the reach, drawn backward, is inside the cone, no earlier window can narrow it. */
static void note_last_windows(struct follower *follower, const struct cone *cone, size_t first,
			      size_t end)
{
	struct view *edges = &follower->track->edges;
	size_t rank = follower->rank;

	while (end-- > first) {
		int64_t guest_raw = view_at(&follower->track->events, end);
		struct span host_raw = cone_at(cone, beam_place(follower->beam, guest_raw));

		if (span_covers(host_raw, reach_at(follower, guest_raw)))
			break;
		rank = window_rank(edges, host_raw.min, rank);
		note_window(follower, guest_raw, window_at(edges, rank));
	}
}

/* Returns how many of the strip's first @count events @cone puts inside a window each. */
static size_t skim_strip(struct follower *follower, const struct cone *cone,
			 const struct strip *strip, size_t count, struct finder *finder)
{
	int64_t exit_host_raw = follower->window.max;
	size_t entered = 0, placed;

	for (placed = 0; placed < count; placed++) {
		struct span host_raw = strip_at(strip, placed),
			    window = finder_seek(finder, host_raw.min);

		if (__builtin_expect(!span_covers(window, host_raw), 0) &&
		    !span_covers(window, cone_at(cone, beam_place(follower->beam,
								  strip->guest_raw[placed]))))
			break;
		entered += window.max != exit_host_raw;
		exit_host_raw = window.max;
	}
	follower->path->windows += entered;
	follower->rank = window_rank(finder->edges, exit_host_raw, finder_rank(finder));
	follower->window = window_at(finder->edges, follower->rank);
	return placed;
}

/* place_plainly() for the events @first up to @end, until it fails. Returns how many it placed. */
static size_t skim(struct follower *follower, const struct cone *cone, size_t first, size_t end,
		   int64_t plain_to)
{
	size_t index = first, count = SKIM_EVENTS_MIN, placed = count;
	struct finder finder;
	struct strip strip;

	finder_open(&finder, &follower->track->edges, follower->rank);
	for (; placed == count && index < end; index += placed) {
		count = MIN(MIN(2 * count, SKIM_EVENTS_MAX), end - index);
		placed = lay_strip(&strip, follower, cone, index, count, plain_to)
				 ? skim_strip(follower, cone, &strip, count, &finder)
				 : 0;
	}
	note_last_windows(follower, cone, first, index);
	follower->track->effort += index - first;
	return index - first;
}

static int end_at_mark(struct follower *follower, const struct mark *mark)
{
	legs_t legs = follower->path->legs;

	legs.count = mark->path.legs.count;
	*follower->path = mark->path;
	follower->path->legs = legs;
	follower->path->ending = ENDS_BROKEN;
	return close_leg(follower->path, mark->open_leg);
}

static bool calm_since(struct follower *follower, const struct mark *mark, size_t end, double nats)
{
	return track_surprise(follower->track, &mark->open_leg.line, mark->path.end + 1, end,
			      nats) >= nats;
}

/* Start a new leg if a change of rate can explain the event. */
static bool bend(struct follower *follower, int64_t guest_raw)
{
	struct bundle bundle = { guest_raw, reach_at(follower, guest_raw),
				 admissible_rates(follower->track->pairing->rate) };
	struct beam *before = follower->beam;
	struct beam kept = *before;

	if (!span_is_bounded(bundle.host_raw))
		return false;
	beam_start(before, &bundle);
	if (split_beam(follower, guest_raw, beam_place(before, guest_raw)) == PLACED)
		return true;
	*before = kept;
	return false;
}

/* Returns 0 to go on, 1 if the path has ended, or -1. */
static int upset(struct follower *follower, size_t index, int64_t guest_raw, struct span span)
{
	size_t gap = edge_rank(&follower->track->edges, span_middle(span), follower->rank) | 1;
	struct mark *mark = &follower->marks[follower->mark_count];

	if (gap == follower->rank)
		return 0;
	mark->open_leg = open_leg(follower, index);
	mark->path = *follower->path;
	if (++follower->mark_count == UPSETS_IN_A_ROW) {
		if (!calm_since(follower, &follower->marks[0], index, CALM_NATS))
			return end_at_mark(follower, &follower->marks[0]) ? -1 : 1;
		memmove(follower->marks, follower->marks + 1,
			--follower->mark_count * sizeof(*mark));
		mark--;
	}
	mark->bent = bend(follower, guest_raw);
	if (mark->bent) {
		follower->leg_first = index;
		return close_leg(follower->path, mark->open_leg);
	}
	follower->path->misses++;
	follower->rank = MIN(gap, follower->track->edges.count);
	follower->window = SPAN_EMPTY;
	return 0;
}

/* A miss with too little calm after it may as well be a step. */
static int finish(struct follower *follower, size_t end, enum ending ending)
{
	for (int i = 0; i < follower->mark_count; i++) {
		const struct mark *mark = &follower->marks[i];

		if (!mark->bent &&
		    !calm_since(follower, mark, end, TAIL_NATS * (follower->mark_count - i)))
			return end_at_mark(follower, mark);
	}
	follower->path->ending = ending;
	return close_leg(follower->path, open_leg(follower, end));
}

/* No event that is placed before this host time can be past @write. */
static int64_t write_horizon(const struct follower *follower, const struct offset_write *write)
{
	return write->host_raw -
	       scale_up(MAX(-write->step_guest_cycles, 0), follower->beam->nominal.rate);
}

static bool reaches_write(struct follower *follower, const struct offset_write *write,
			  int64_t guest_raw, struct span span)
{
	struct line line;

	if (span.max < write_horizon(follower, write))
		return false;
	line = beam_line(follower->beam);
	return guest_raw >= track_write_doubt(follower->track, write, &line, guest_raw).min;
}

static int run_follower(struct follower *follower, size_t index, size_t end)
{
	struct track *track = follower->track;
	int64_t covered_to = track_covered(track).max;
	struct offset_write write;
	bool has_write = track_next_write(track, follower->beam->nominal.through.host_raw, &write);
	int64_t plain_to =
		has_write ? MIN(write_horizon(follower, &write), covered_to) : covered_to;
	struct cone cone = { 0 };
	bool has_cone = false;
	size_t plain_count = 0;

	for (; index < end; index++, track->effort++) {
		int64_t guest_raw = view_at(&track->events, index);
		struct place place = beam_place(follower->beam, guest_raw);
		struct span span = cone_at(&cone, place);
		enum outcome outcome;
		int ret;

		if (has_cone && span.max < plain_to && place_plainly(follower, guest_raw, span)) {
			if (++plain_count >= SKIM_EVENTS_MIN) {
				size_t skimmed = skim(follower, &cone, index + 1, end, plain_to);

				index += skimmed;
				plain_count = skimmed;
			}
			continue;
		}
		cone = polygon_cone(&follower->beam->at[0], place);
		span = cone_at(&cone, place);
		if (has_write && reaches_write(follower, &write, guest_raw, span))
			return finish(follower, index, ENDS_AT_WRITE);
		if (span.min > covered_to)
			break;
		has_cone = place_plainly(follower, guest_raw, span);
		outcome = has_cone ? PLACED : split_beam(follower, guest_raw, place);
		if (outcome == TOO_MANY && !follower->trusted)
			return finish(follower, index, ENDS_VAGUE);
		ret = outcome == MISSED ? upset(follower, index, guest_raw, span) : 0;
		if (ret)
			return MIN(ret, 0);
	}
	return finish(follower, index, ENDS_WITH_TRACE);
}

int follow(struct track *track, const struct bundle *bundle, size_t first, size_t end, bool trusted,
	   struct path *path)
{
	struct span rates = admissible_rates(track->pairing->rate);
	struct beam beams[2];
	struct follower follower = {
		.track = track,
		.path = path,
		.trusted = trusted,
		.beam = &beams[0],
		.spare = &beams[1],
		.leg_first = first,
		.window = SPAN_EMPTY,
		.earliest = { { bundle->guest_raw, bundle->host_raw.min }, rates.min },
		.latest = { { bundle->guest_raw, bundle->host_raw.max }, rates.max },
	};

	path->legs.count = 0;
	*path = (struct path){ .legs = path->legs, .at_start = *bundle, .at_end = *bundle };
	beam_start(&beams[0], bundle);
	return run_follower(&follower, first, end);
}
