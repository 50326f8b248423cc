// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/vec.h"
#include "replay/track.h"

#define FIRST_SLICES 4
#define ALL_TRACKS_BYTES_MAX ((size_t)64 << 20)

const char *step_state_name(enum step_state state)
{
	static const char *const names[STEP_STATES] = {
		"running",  "runnable", "throttled",	    "interrupted", "blocked",
		"sleeping", "halted",	"handling an exit", "in VMM",	   "unknown"
	};

	return names[state];
}

/* Renumbering the slices from 0 leaves the new half of the ring unused. */
int track_make_room(struct track *track, struct track_memory *memory)
{
	struct track larger = { .size = MAX(2 * track->size, FIRST_SLICES) };
	size_t added_bytes = (larger.size - track->size) * sizeof(struct slice);

	if (track->size && memory->bytes + added_bytes > ALL_TRACKS_BYTES_MAX)
		return 0;
	larger.slices = alloc_zeroed(larger.size, sizeof(struct slice));
	if (!larger.slices)
		return -1;
	for (; larger.count < track->size; larger.count++)
		larger.slices[larger.count] = *track_at(track, track->count + larger.count);
	free(track->slices);
	*track = larger;
	memory->bytes += added_bytes;
	return 0;
}

void track_free(struct track *track, struct track_memory *memory)
{
	memory->bytes -= track->size * sizeof(struct slice);
	free(track->slices);
	*track = (struct track){ 0 };
}

/* Most spans end near the latest slice, so the search starts there and doubles its stride. */
struct track_cursor track_cursor_of(const struct track *track, struct span time)
{
	uint64_t kept = MIN(track->count, track->size), low = 0, high = 1;

	while (high < kept && track_latest(track, high - 1)->start >= time.max) {
		low = high;
		high *= 2;
	}
	return (struct track_cursor){ track,
				      BISECT(back, low, MIN(high, kept),
					     track_latest(track, back)->start < time.max),
				      time };
}
