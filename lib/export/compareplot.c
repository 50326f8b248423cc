// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/output.h"
#include "export/plots.h"
#include "export/svg.h"

#define CHANGES_DRAWN 12
#define TOP 64
#define PITCH 46
#define BAR_HEIGHT 16
#define LEFT 330
#define WIDTH 520

static const char *const fills[SIDES] = { "#999999", SVG_BLUE };

/* All changes with one unit share a scale. */
static double scale_of(const struct comparison *comparison, size_t count,
		       const struct change *change)
{
	double most = 0;

	for (const struct change *other = comparison->changes.at;
	     other < comparison->changes.at + count; other++) {
		if (!strcmp(figure_unit(other->kind), figure_unit(change->kind)))
			most = MAX(most,
				   MAX(other->sides[SIDE_BASE].high, other->sides[SIDE_NEW].high));
	}
	return most > 0 ? WIDTH / most : 0;
}

static void draw_change(FILE *out, int y, const struct change *change, double scale,
			bool names_guest)
{
	svg_text(out, LEFT - 10, y + BAR_HEIGHT + 4, SVG_RIGHT, "%.12s%s%.44s",
		 names_guest ? change->guest : "", names_guest ? ", " : "", change->what);
	for (int side = 0; side < SIDES; side++, y += BAR_HEIGHT + 2) {
		const struct side_value *value = &change->sides[side];

		svg_box(out, LEFT, y, value->value * scale, BAR_HEIGHT, fills[side]);
		svg_box(out, LEFT + value->low * scale, y + BAR_HEIGHT / 2.0 - 1,
			(value->high - value->low) * scale, 2, "currentColor");
		svg_text(out, LEFT + value->high * scale + 8, y + BAR_HEIGHT - 4, SVG_LEFT, "%s",
			 change_value_text(change, side).text);
	}
}

void draw_changes(FILE *out, const struct comparison *comparison)
{
	size_t count = MIN(comparison->changes.count, CHANGES_DRAWN);
	double x;

	svg_begin(out, TOP + (int)count * PITCH + 10);
	svg_text(
		out, 16, 24, SVG_TITLE, "%s",
		count ? "What changed, the most important first; figures with the same unit share a scale"
		      : "Nothing changed by more than it varies within the runs");
	x = svg_key(out, LEFT, 48, fills[SIDE_BASE], "base");
	x = svg_key(out, x, 48, fills[SIDE_NEW], "new");
	svg_box(out, x, 43, 24, 2, "currentColor");
	svg_text(out, x + 30, 48, SVG_LEFT, "range over the tenths of that run");
	for (size_t i = 0; i < count; i++)
		draw_change(out, TOP + (int)i * PITCH, &comparison->changes.at[i],
			    scale_of(comparison, count, &comparison->changes.at[i]),
			    comparison->guest_count > 1);
	svg_end(out);
}

int compare_output_open(struct output *output, const char *path, enum output_kind kind,
			const struct recording *runs[SIDES])
{
	inputs_t inputs = { 0 };
	int ret = inputs_add_all(&inputs, &runs[SIDE_BASE]->inputs) ?: inputs_add_all(&inputs, &runs[SIDE_NEW]->inputs) ?: output_open(output, path, kind, &inputs);

	vec_free(&inputs);
	return ret;
}

int compare_plot_write(const struct comparison *comparison, const struct recording *runs[SIDES],
		       const char *path)
{
	struct output output;

	if (compare_output_open(&output, path, OUTPUT_SVG, runs))
		return -1;
	draw_changes(output.file, comparison);
	return output_close(&output, 0);
}
