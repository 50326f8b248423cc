// SPDX-License-Identifier: LGPL-2.1-or-later
#include "solution/likeness.h"

/* It takes the pauses that end at an index that is one more than a multiple of @stride. */
static int find_longest(struct long_pauses *pauses, const struct series *series, size_t stride)
{
	struct view times = view_of(series);

	*pauses = (struct long_pauses){ 0 };
	for (size_t i = 0; i + 1 < times.count;) {
		size_t at = PAUSES_KEPT - 1;
		struct span pause;

		i = view_find_step(&times, i + 1, times.count, span_width(pauses->at[at]) + 1);
		if (i == times.count || (i - 1) % stride)
			continue;
		pause = (struct span){ view_at(&times, i - 1), view_at(&times, i) };
		for (; at && span_width(pauses->at[at - 1]) < span_width(pause); at--)
			pauses->at[at] = pauses->at[at - 1];
		pauses->at[at] = pause;
	}
	return view_close(&times);
}

int long_silences_find(struct long_pauses *silences, const struct series *events)
{
	return find_longest(silences, events, 1);
}

int long_gaps_find(struct long_pauses *gaps, const struct series *edges)
{
	return find_longest(gaps, edges, 2);
}

int likeness(const struct long_pauses *gaps_host_raw, const struct long_pauses *silences_guest_raw,
	     int64_t rate)
{
	struct span offsets[PAUSES_KEPT * PAUSES_KEPT];
	size_t count = 0;
	int most = 0;

	for (size_t i = 0; i < PAUSES_KEPT; i++) {
		struct span silence = { scale_nearest(silences_guest_raw->at[i].min, rate),
					scale_nearest(silences_guest_raw->at[i].max, rate) };

		for (const struct span *gap = gaps_host_raw->at;
		     gap < gaps_host_raw->at + PAUSES_KEPT; gap++) {
			int64_t slack = span_width(silence) - span_width(*gap);

			/* An eighth of the gap allows for the drift between two of them. */
			if (slack >= 0 && slack < span_width(*gap))
				offsets[count++] =
					span_widen((struct span){ gap->max - silence.max,
								  gap->min - silence.min },
						   span_width(*gap) / 8);
		}
	}
	for (size_t i = 0; i < count; i++) {
		int agreeing = 0;

		for (size_t other = 0; other < count; other++)
			agreeing += span_holds(offsets[other], offsets[i].min);
		most = MAX(most, agreeing);
	}
	return most;
}
