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

static const char *const fills[SIDES] = { "#999999", "#0072b2" };

/* Each has a scale of its own, since their units differ. */
static void draw_change(FILE *out, int y, const struct change *change, bool names_guest)
{
	double scale = WIDTH / MAX(change->sides[SIDE_BASE].high, change->sides[SIDE_NEW].high);

	svg_text(out, LEFT - 10, y + BAR_HEIGHT + 4, SVG_RIGHT, "%.12s%s%.44s",
		 names_guest ? change->guest : "", names_guest ? ", " : "", change->what);
	for (int side = 0; side < SIDES; side++, y += BAR_HEIGHT + 2) {
		const struct side_value *value = &change->sides[side];

		svg_box(out, LEFT, y, value->value * scale, BAR_HEIGHT, fills[side]);
		svg_box(out, LEFT + value->low * scale, y + BAR_HEIGHT / 2.0 - 1,
			(value->high - value->low) * scale, 2, "black");
		svg_text(out, LEFT + value->high * scale + 8, y + BAR_HEIGHT - 4, SVG_LEFT, "%s",
			 change_value_text(change, side).text);
	}
}

int compare_plot_write(const struct comparison *comparison, const struct recording *runs[SIDES],
		       const char *path)
{
	int count = (int)MIN(comparison->changes.count, CHANGES_DRAWN);
	inputs_t inputs = { 0 };
	struct output output;
	int ret = inputs_add_all(&inputs, &runs[SIDE_BASE]->inputs) ||
		  inputs_add_all(&inputs, &runs[SIDE_NEW]->inputs) ||
		  output_open(&output, path, OUTPUT_SVG, &inputs);
	double x;

	vec_free(&inputs);
	if (ret)
		return -1;
	svg_begin(output.file, TOP + count * PITCH + 10);
	svg_text(output.file, 16, 24, SVG_TITLE, "%s",
		 count ? "What changed, the most important first"
		       : "Nothing changed by more than it varies within the runs");
	x = svg_key(output.file, LEFT, 48, fills[SIDE_BASE], "base");
	x = svg_key(output.file, x, 48, fills[SIDE_NEW], "new");
	svg_box(output.file, x, 43, 24, 2, "black");
	svg_text(output.file, x + 30, 48, SVG_LEFT, "range over the tenths of that run");
	for (int i = 0; i < count; i++)
		draw_change(output.file, TOP + i * PITCH, &comparison->changes.at[i],
			    comparison->guest_count > 1);
	svg_end(output.file);
	return output_close(&output, 0);
}
