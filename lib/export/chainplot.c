// SPDX-License-Identifier: LGPL-2.1-or-later
/* An episode as a picture: a lane for each thread, and a line where its path changes lanes. */
#include "base/output.h"
#include "export/plots.h"
#include "export/svg.h"

#define NAMES_WIDTH 200
#define TOP 22
#define LANE_PITCH 34
#define BAR_HEIGHT 22
#define AXIS_HEIGHT 22
#define LANES_MAX 16
#define TICKS 4

/* With more changes of lane than this, their lines would hide the bars. */
#define JOINTS_MAX 24

/* An episode with more pieces than this shows only the longest in each such part of a lane. */
#define COLUMNS 250

static const char *const fills[STEP_STATES] = { SVG_GREEN,  SVG_RED,   SVG_PURPLE, SVG_BLUE,
						SVG_SKY,    "#cccccc", "#aaaaaa",  SVG_ORANGE,
						SVG_YELLOW, "#777777" };

struct plot {
	const struct replay *replay;
	const struct explained *explained;
	FILE *out;
	struct {
		size_t machine;
		int task;
	} lanes[LANES_MAX];
	int lane_count;
};

/* The last lane takes all that do not fit. */
static int lane_of(struct plot *plot, size_t machine, int task)
{
	for (int lane = 0; lane < plot->lane_count; lane++) {
		if (plot->lanes[lane].machine == machine && plot->lanes[lane].task == task)
			return lane;
	}
	if (plot->lane_count < LANES_MAX) {
		plot->lanes[plot->lane_count].machine = machine;
		plot->lanes[plot->lane_count].task =
			plot->lane_count < LANES_MAX - 1 ? task : NO_NAME;
		plot->lane_count++;
	}
	return plot->lane_count - 1;
}

/* Whether another thread or a handler had the CPU, and is worth a lane. */
static bool has_culprit(const struct explained *explained, const struct step *step)
{
	const struct step *cause = &explained->shares.at->step;

	return (step->state == STEP_RUNNABLE || step->state == STEP_INTERRUPTED ||
		step->state == STEP_SLEEPING) &&
	       step->name != NO_NAME && step->name != step->task && step->cause == cause->cause &&
	       step->name == cause->name;
}

const char *episode_state_fill(const struct explained *explained, enum step_state state)
{
	vec_for_each(step, &explained->steps) {
		if (step->state == state || (state == STEP_RUNNING && has_culprit(explained, step)))
			return fills[state];
	}
	return NULL;
}

/* The guest's lanes come first. */
static struct plot plot_of(FILE *out, const struct replay *replay,
			   const struct explained *explained)
{
	struct plot plot = { replay, explained, out, .lane_count = 0 };

	for (int is_host = 0; is_host < 2; is_host++) {
		vec_for_each(step, &explained->steps) {
			if ((step->machine == 0) == is_host)
				lane_of(&plot, step->machine, step->task);
			if ((step->machine == 0) == is_host && has_culprit(explained, step))
				lane_of(&plot, step->machine, step->name);
		}
	}
	return plot;
}

static double percent_at(const struct plot *plot, int64_t time)
{
	struct span whole = plot->explained->episode.time;

	return 100 * (double)(time - whole.min) / (double)MAX(span_width(whole), 1);
}

static int y_of(int lane)
{
	return TOP + lane * LANE_PITCH;
}

/* The stroke keeps the shortest bar visible. A page shows the text while the bar has the mouse or
 * the focus. */
static void draw_bar(const struct plot *plot, int lane, const struct step *piece,
		     enum step_state state)
{
	double x = percent_at(plot, piece->time.min);

	fprintf(plot->out,
		"<g tabindex=\"0\"><rect x=\"%.3f%%\" y=\"%d\" width=\"%.3f%%\" height=\"%d\" fill=\"%s\" stroke=\"%s\" stroke-width=\".5\"/>",
		x, y_of(lane), percent_at(plot, piece->time.max) - x, BAR_HEIGHT, fills[state],
		fills[state]);
	fprintf(plot->out, "<text display=\"none\" x=\"%.3f%%\" y=\"%d\"%s>", x, y_of(lane) - 3,
		x > 55 ? " text-anchor=\"end\"" : "");
	markup_text(plot->out, "%s %s; %s", step_state_name(state),
		    duration_text(span_width(piece->time), 0).text,
		    cause_text(plot->replay, piece).text);
	fputs("</text></g>\n", plot->out);
}

static void draw_piece(struct plot *plot, const struct step *piece)
{
	draw_bar(plot, lane_of(plot, piece->machine, piece->task), piece, piece->state);
	if (has_culprit(plot->explained, piece))
		draw_bar(plot, lane_of(plot, piece->machine, piece->name), piece, STEP_RUNNING);
}

static void draw_pieces(struct plot *plot)
{
	const steps_t *pieces = &plot->explained->pieces;
	struct step longest[LANES_MAX] = { 0 };
	int column = 0;

	vec_for_each(piece, pieces) {
		int own = pieces->count > COLUMNS
				  ? (int)(percent_at(plot, piece->time.min) * COLUMNS / 100)
				  : column + 1;
		struct step *kept = &longest[lane_of(plot, piece->machine, piece->task)];

		for (int lane = 0; own != column && lane < LANES_MAX; lane++) {
			if (longest[lane].cause)
				draw_piece(plot, &longest[lane]);
			longest[lane] = (struct step){ 0 };
		}
		column = own;
		if (span_width(piece->time) > span_width(kept->time))
			*kept = *piece;
	}
	for (int lane = 0; lane < LANES_MAX; lane++) {
		if (longest[lane].cause)
			draw_piece(plot, &longest[lane]);
	}
}

static void draw_line(const struct plot *plot, double percent, int top, int bottom,
		      const char *colour)
{
	fprintf(plot->out,
		"<line x1=\"%.3f%%\" x2=\"%.3f%%\" y1=\"%d\" y2=\"%d\" stroke=\"%s\"/>\n", percent,
		percent, top, bottom, colour);
}

/* Returns how many there are. */
static size_t draw_joints(struct plot *plot, bool only_counts)
{
	size_t count = 0;
	int before = -1;

	vec_for_each(piece, &plot->explained->pieces) {
		int lane = lane_of(plot, piece->machine, piece->task);

		if (before >= 0 && lane != before && !only_counts)
			draw_line(plot, percent_at(plot, piece->time.min),
				  y_of(MIN(lane, before)) + BAR_HEIGHT, y_of(MAX(lane, before)),
				  "gray");
		count += before >= 0 && lane != before;
		before = lane;
	}
	return count;
}

static void draw_axis(const struct plot *plot)
{
	int bottom = y_of(plot->lane_count);

	for (int tick = 0; tick <= TICKS; tick++) {
		draw_line(plot, 100.0 * tick / TICKS, TOP - 6, bottom - 6, SVG_FAINT);
		fprintf(plot->out,
			"<text class=\"tick%d\" x=\"%d%%\" y=\"%d\" text-anchor=\"%s\">%s</text>\n",
			tick % 2, 100 * tick / TICKS, bottom + 8,
			!tick		? "start"
			: tick == TICKS ? "end"
					: "middle",
			duration_text(span_width(plot->explained->episode.time) / TICKS * tick, 0)
				.text);
	}
}

void draw_lanes(FILE *out, const struct replay *replay, const struct explained *explained)
{
	struct plot plot = plot_of(out, replay, explained);

	fprintf(out, "<svg class=\"lanes\" width=\"100%%\" height=\"%d\">\n",
		y_of(plot.lane_count) + AXIS_HEIGHT);
	draw_axis(&plot);
	if (draw_joints(&plot, true) <= JOINTS_MAX)
		draw_joints(&plot, false);
	draw_pieces(&plot);
	svg_end(out);
}

void draw_lane_names(FILE *out, const struct replay *replay, const struct explained *explained)
{
	struct plot plot = plot_of(out, replay, explained);

	fprintf(out, "<svg class=\"names\" width=\"%d\" height=\"%d\">\n", NAMES_WIDTH,
		y_of(plot.lane_count) + AXIS_HEIGHT);
	for (int lane = 0; lane < plot.lane_count; lane++) {
		const struct vm *vm = replay->machines.at[plot.lanes[lane].machine].vm;

		svg_text(out, 0, y_of(lane) + 15, SVG_LEFT, "%.12s: %s",
			 vm ? vm_text(vm).text : "host",
			 replay_name(replay, plot.lanes[lane].task) ?: NAME_OTHERS);
	}
	svg_end(out);
}

int chain_plot_write(const struct explanation *explanation, const char *path)
{
	const struct explained *explained = explanation->worst.at;
	const struct replay *replay = explanation->replay;
	struct long_text cause = episode_text(replay, explained);
	int top = svg_paragraph(NULL, 44, cause.text) - 12,
	    height = y_of(plot_of(NULL, replay, explained).lane_count) + AXIS_HEIGHT;
	double x = NAMES_WIDTH;
	struct output output;

	if (output_open(&output, path, OUTPUT_SVG, &replay->recording->inputs))
		return -1;
	svg_begin(output.file, top + height + 24);
	svg_text(output.file, 12, 24, SVG_TITLE, "%s",
		 episode_title(replay, &explained->episode).text);
	svg_paragraph(output.file, 44, cause.text);
	fprintf(output.file, "<svg x=\"12\" y=\"%d\">\n", top);
	draw_lane_names(output.file, replay, explained);
	fprintf(output.file, "</svg>\n<svg x=\"%d\" y=\"%d\" width=\"%d\">\n", NAMES_WIDTH, top,
		SVG_WIDTH - NAMES_WIDTH - 20);
	draw_lanes(output.file, replay, explained);
	svg_end(output.file);
	for (int state = 0; state < STEP_STATES; state++) {
		if (episode_state_fill(explained, state))
			x = svg_key(output.file, x, top + height + 12, fills[state],
				    step_state_name(state));
	}
	svg_end(output.file);
	return output_close(&output, 0);
}
