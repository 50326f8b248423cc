/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The lines that are still possible, as convex polygons of offset and slope. Both are relative
 * to a nominal line, so they are small enough for doubles; and they only steer the search, since
 * every bound is taken from the integers afterwards.
 */
#ifndef VCPU_BEAM_H
#define VCPU_BEAM_H

#include "solve/fit.h"

#define POLYGON_CORNERS_MAX 16
#define BEAM_WIDTH_MAX 48

struct polygon {
	int count;
	struct corner {
		double offset_host_raw;
		double slope;
	} at[POLYGON_CORNERS_MAX];
};

struct beam {
	struct line nominal;
	int count;
	struct polygon at[BEAM_WIDTH_MAX];
};

/* Lines that pass through @host_raw at @guest_raw, at any of @rates. */
struct bundle {
	int64_t guest_raw;
	struct span host_raw;
	struct span rates;
};

/* A guest time as the polygons see it. */
struct place {
	double run;
	int64_t nominal_host_raw;
};

void beam_start(struct beam *beam, const struct bundle *bundle);

static inline struct place beam_place(const struct beam *beam, int64_t guest_raw)
{
	return (struct place){ (double)(guest_raw - beam->nominal.through.guest_raw),
			       line_at(&beam->nominal, guest_raw) };
}

/* Two lines that hold all of a polygon's from one place on. It is cheaper to ask than they are. */
struct cone {
	double run;
	struct corner low, high; /* with their offsets at that run */
};

struct cone polygon_cone(const struct polygon *polygon, struct place place);

static inline struct span cone_at(const struct cone *cone, struct place place)
{
	double low = cone->low.offset_host_raw + cone->low.slope * (place.run - cone->run);
	double high = cone->high.offset_host_raw + cone->high.slope * (place.run - cone->run);

	return (struct span){ place.nominal_host_raw + (int64_t)MAX(low, -0x1p61),
			      place.nominal_host_raw + (int64_t)MIN(high, 0x1p61) };
}

static inline struct span polygon_at(const struct polygon *polygon, struct place place)
{
	struct cone cone = polygon_cone(polygon, place);

	return cone_at(&cone, place);
}

/* Keep the lines that pass through @host_raw. Returns whether any is left. */
bool polygon_confine(struct polygon *polygon, struct place place, struct span host_raw);

/* A line from the middle of the first polygon. */
struct line beam_line(const struct beam *beam);

/* A bundle that holds every line of the beam. */
struct bundle beam_bundle(const struct beam *beam, int64_t guest_raw);

#endif
