// SPDX-License-Identifier: LGPL-2.1-or-later
#include <math.h>

#include "vcpu/beam.h"

void beam_start(struct beam *beam, const struct bundle *bundle)
{
	double offset = (double)span_width(bundle->host_raw) / 2 + 1;
	double slope = ((double)span_width(bundle->rates) / 2 + 1) / RATE_ONE;

	beam->nominal.through = (struct bound){ bundle->guest_raw, span_middle(bundle->host_raw) };
	beam->nominal.rate = span_middle(bundle->rates);
	beam->count = 1;
	beam->at[0] = (struct polygon){
		4,
		{ { -offset, -slope }, { offset, -slope }, { offset, slope }, { -offset, slope } }
	};
}

struct cone polygon_cone(const struct polygon *polygon, struct place place)
{
	struct cone cone = { place.run, { 0x1p61, 1 }, { -0x1p61, -1 } };

	for (const struct corner *at = polygon->at; at < polygon->at + polygon->count; at++) {
		double offset = at->offset_host_raw + at->slope * place.run;

		cone.low = (struct corner){ MIN(cone.low.offset_host_raw, offset),
					    MIN(cone.low.slope, at->slope) };
		cone.high = (struct corner){ MAX(cone.high.offset_host_raw, offset),
					     MAX(cone.high.slope, at->slope) };
	}
	return cone;
}

/* Give up the thinnest sliver of a polygon that has too many corners. */
static void drop_flattest(struct corner *corners, int count)
{
	double smallest = INFINITY;
	int flattest = 0;

	for (int i = 0; i < count; i++) {
		struct corner a = corners[(i + count - 1) % count], b = corners[i],
			      c = corners[(i + 1) % count];
		double area = fabs((b.offset_host_raw - a.offset_host_raw) * (c.slope - a.slope) -
				   (c.offset_host_raw - a.offset_host_raw) * (b.slope - a.slope));

		if (area < smallest) {
			smallest = area;
			flattest = i;
		}
	}
	memmove(&corners[flattest], &corners[flattest + 1],
		(count - flattest - 1) * sizeof(*corners));
}

/* Keep the side on which @sign * (offset + slope * run - limit) is not positive. */
static void cut(struct polygon *polygon, double run, double limit, double sign)
{
	double excess[POLYGON_CORNERS_MAX];
	struct corner kept[2 * POLYGON_CORNERS_MAX];
	bool any_outside = false;
	int count = 0;

	for (int i = 0; i < polygon->count; i++) {
		excess[i] = sign *
			    (polygon->at[i].offset_host_raw + polygon->at[i].slope * run - limit);
		any_outside |= excess[i] > 0;
	}
	for (int i = 0; any_outside && i < polygon->count; i++) {
		int next = i + 1 < polygon->count ? i + 1 : 0;
		struct corner a = polygon->at[i], b = polygon->at[next];

		if (excess[i] <= 0)
			kept[count++] = a;
		if ((excess[i] <= 0) != (excess[next] <= 0)) {
			double part = excess[i] / (excess[i] - excess[next]);

			kept[count++] = (struct corner){
				a.offset_host_raw + part * (b.offset_host_raw - a.offset_host_raw),
				a.slope + part * (b.slope - a.slope)
			};
		}
	}
	if (!any_outside)
		return;
	while (count > POLYGON_CORNERS_MAX)
		drop_flattest(kept, count--);
	polygon->count = count;
	memcpy(polygon->at, kept, count * sizeof(*kept));
}

bool polygon_confine(struct polygon *polygon, struct place place, struct span host_raw)
{
	cut(polygon, place.run, (double)(host_raw.max - place.nominal_host_raw), 1);
	cut(polygon, place.run, (double)(host_raw.min - place.nominal_host_raw), -1);
	return polygon->count;
}

struct line beam_line(const struct beam *beam)
{
	const struct polygon *polygon = &beam->at[0];
	struct line line = beam->nominal;
	double offset = 0, slope = 0;

	for (int i = 0; i < polygon->count; i++) {
		offset += polygon->at[i].offset_host_raw / polygon->count;
		slope += polygon->at[i].slope / polygon->count;
	}
	line.through.host_raw = time_clamp((wide_t)line.through.host_raw + (int64_t)offset);
	line.rate += (int64_t)(slope * RATE_ONE);
	return line;
}

struct bundle beam_bundle(const struct beam *beam, int64_t guest_raw)
{
	struct bundle bundle = { guest_raw, SPAN_EMPTY, { INT64_MAX, 0 } };
	struct place place = beam_place(beam, guest_raw);

	for (const struct polygon *polygon = beam->at; polygon < beam->at + beam->count;
	     polygon++) {
		bundle.host_raw = span_join(bundle.host_raw, polygon_at(polygon, place));
		for (int i = 0; i < polygon->count; i++) {
			int64_t rate =
				beam->nominal.rate + (int64_t)(polygon->at[i].slope * RATE_ONE);

			bundle.rates = span_join(bundle.rates, span_of(rate));
		}
	}
	bundle.host_raw = span_meet(bundle.host_raw, SPAN_ALL);
	return bundle;
}
