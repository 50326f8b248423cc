// SPDX-License-Identifier: LGPL-2.1-or-later
/* An episode as a picture: a lane for each thread, and arrows where the chain changes machine. */
#include "base/output.h"
#include "export/plots.h"
#include "export/svg.h"

#define LEFT 210
#define WIDTH 720
#define TOP 84
#define LANE_PITCH 40
#define BAR_HEIGHT 22
#define LANES_MAX 16
#define ARROW_PITCH 10
#define TICKS 4

static const char *const fills[STEP_STATES] = { "#009e73", "#f2a285", "#cc79a7", "#d55e00",
						"#56b4e9", "#dddddd", "#bbbbbb", "#e69f00",
						"#f0e442", "#777777" };

struct plot {
	const struct explanation *explanation;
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
	plot->lane_count += plot->lane_count < LANES_MAX;
	if (plot->lane_count < LANES_MAX || !plot->lanes[LANES_MAX - 1].task) {
		plot->lanes[plot->lane_count - 1].machine = machine;
		plot->lanes[plot->lane_count - 1].task =
			plot->lane_count < LANES_MAX ? task : NO_NAME;
	}
	return plot->lane_count - 1;
}

/* Whether another thread or a handler had the CPU, and is worth a lane. */
static bool has_culprit(const struct plot *plot, const struct step *step)
{
	return (step->state == STEP_RUNNABLE || step->state == STEP_INTERRUPTED) &&
	       step->name != NO_NAME && step->cause == plot->explained->shares.at->step.cause &&
	       step->name == plot->explained->shares.at->step.name;
}

static double x_of(const struct plot *plot, int64_t time)
{
	struct span whole = plot->explained->episode.time;

	return LEFT + WIDTH * (double)(time - whole.min) / (double)MAX(span_width(whole), 1);
}

static double y_of(int lane)
{
	return TOP + lane * LANE_PITCH;
}

static void draw_bar(const struct plot *plot, int lane, struct span time, enum step_state state)
{
	double x = x_of(plot, time.min);

	svg_box(plot->out, x, y_of(lane), MAX(x_of(plot, time.max) - x, 0.8), BAR_HEIGHT,
		fills[state]);
}

static void draw_arrow(const struct plot *plot, double x, int from, int to)
{
	double sign = to > from ? 1 : -1, middle = BAR_HEIGHT / 2.0;
	double tip = y_of(to) + middle - sign * middle;

	fprintf(plot->out,
		"<path d=\"M%.1f %.1fV%.1fm-4 %.0fl4 %.0fl4 %.0f\" fill=\"none\" stroke=\"black\"/>\n",
		x, y_of(from) + middle + sign * middle, tip, -7 * sign, 7 * sign, -7 * sign);
}

/* Short pieces that fall in one pixel of one lane are drawn once. */
static void draw_pieces(struct plot *plot)
{
	double last_arrow = -ARROW_PITCH, drawn[LANES_MAX] = { 0 };
	const struct step *before = NULL;

	vec_for_each(piece, &plot->explained->pieces) {
		int lane = lane_of(plot, piece->machine, piece->task);
		double x = x_of(plot, piece->time.min), end = x_of(plot, piece->time.max);

		if (end - drawn[lane] >= 0.5) {
			draw_bar(plot, lane, piece->time, piece->state);
			if (has_culprit(plot, piece))
				draw_bar(plot, lane_of(plot, piece->machine, piece->name),
					 piece->time, STEP_RUNNING);
			drawn[lane] = end;
		}
		if (before && lane != lane_of(plot, before->machine, before->task) &&
		    x - last_arrow >= ARROW_PITCH) {
			draw_arrow(plot, x, lane_of(plot, before->machine, before->task), lane);
			last_arrow = x;
		}
		before = piece;
	}
}

/* Each lane's longest step is named above it. */
static void draw_labels(struct plot *plot)
{
	const struct step *longest[LANES_MAX] = { NULL };

	vec_for_each(step, &plot->explained->steps) {
		int lane = lane_of(plot, step->machine, step->task);

		if (!longest[lane] || span_width(step->time) > span_width(longest[lane]->time))
			longest[lane] = step;
	}
	for (int lane = 0; lane < plot->lane_count; lane++) {
		const char *task = replay_name(plot->explanation->replay, plot->lanes[lane].task);
		const struct step *step = longest[lane];
		double x = step ? x_of(plot, step->time.min) : 0;
		bool is_right = x > LEFT + WIDTH / 2.0;

		svg_text(plot->out, LEFT - 10, y_of(lane) + 15, SVG_RIGHT, "%.14s: %s",
			 machine_name(plot->explanation->replay->recording,
				      plot->lanes[lane].machine),
			 task ? task : NAME_OTHERS);
		if (step)
			svg_text(plot->out, x + (is_right ? -6 : 6), y_of(lane) - 4,
				 is_right ? SVG_RIGHT : SVG_LEFT, "%s %s",
				 step_state_name(step->state),
				 duration_text(span_width(step->time), 0).text);
	}
}

static void draw_frame(const struct plot *plot)
{
	const struct episode *episode = &plot->explained->episode;
	double bottom = y_of(plot->lane_count), x = LEFT;
	unsigned int states = 0;

	svg_text(plot->out, 12, 24, SVG_TITLE, "%s: %s from %s",
		 task_name(plot->explanation->replay, episode->machine, &episode->task).text,
		 duration_text(span_width(episode->time), 0).text,
		 seconds_text(episode->time.min).text);
	svg_text(plot->out, 12, 44, SVG_LEFT, "%s",
		 episode_text(plot->explanation->replay, plot->explained).text);
	for (int tick = 0; tick <= TICKS; tick++) {
		svg_box(plot->out, LEFT + WIDTH * tick / (double)TICKS, TOP - 16, 1,
			bottom - TOP + 8, "#eeeeee");
		svg_text(plot->out, LEFT + WIDTH * tick / (double)TICKS, bottom + 8, SVG_MIDDLE,
			 "%s", duration_text(span_width(episode->time) / TICKS * tick, 0).text);
	}
	vec_for_each(step, &plot->explained->steps)
		states |= 1U << step->state | has_culprit(plot, step) << STEP_RUNNING;
	for (int state = 0; state < STEP_STATES; state++) {
		if (states & 1U << state)
			x = svg_key(plot->out, x, bottom + 38, fills[state],
				    step_state_name(state));
	}
}

int chain_plot_write(const struct explanation *explanation, const char *path)
{
	struct plot plot = { explanation, explanation->worst.at, .lane_count = 0 };
	struct output output;

	/* The guest's lanes come first. */
	for (int is_host = 0; is_host < 2; is_host++) {
		vec_for_each(step, &plot.explained->steps) {
			if ((step->machine == 0) == is_host)
				lane_of(&plot, step->machine, step->task);
			if ((step->machine == 0) == is_host && has_culprit(&plot, step))
				lane_of(&plot, step->machine, step->name);
		}
	}
	if (output_open(&output, path, OUTPUT_SVG, &explanation->replay->recording->inputs))
		return -1;
	plot.out = output.file;
	svg_begin(plot.out, (int)y_of(plot.lane_count) + 54);
	draw_frame(&plot);
	draw_pieces(&plot);
	draw_labels(&plot);
	svg_end(plot.out);
	return output_close(&output, 0);
}
