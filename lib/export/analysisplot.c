// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <math.h>

#include "base/output.h"
#include "export/plots.h"
#include "export/svg.h"

#define LEFT 170
#define WIDTH 760
#define BAR_PITCH 26
#define REASONS_DRAWN 6
#define REASON_PITCH 48
#define TITLE_HEIGHT 58
#define AXIS_HEIGHT 70
#define BINS_PER_DECADE 10

static const char *const fills[STATE_COUNT] = { "#009e73", "#e69f00", "#f0e442", "#dddddd",
						"#d55e00", "#cc79a7", "#555555" };

static void draw_bar(FILE *out, int y, int cpu, const int64_t *times)
{
	double whole = 0, x = LEFT;

	svg_text(out, LEFT - 8, y + 14, SVG_RIGHT, "vCPU %d", cpu);
	for (int state = 0; state < STATE_COUNT; state++)
		whole += (double)times[state];
	for (int state = 0; whole > 0 && state < STATE_COUNT; state++) {
		double share = (double)times[state] / whole;

		svg_box(out, x, y, share * WIDTH, BAR_PITCH - 6, fills[state]);
		if (share > 0.05)
			svg_text(out, x + share * WIDTH / 2, y + 14, SVG_MIDDLE, "%.0f %%",
				 100 * share);
		x += share * WIDTH;
	}
}

static int64_t bin_start(int bin)
{
	return (int64_t)pow(10, (double)bin / BINS_PER_DECADE);
}

/* Heights are logarithmic too, so that a tail of single exits shows. */
static void draw_reason(FILE *out, int y, const struct analysis *analysis,
			const struct exit_group *group, struct span decades)
{
	int first = (int)decades.min * BINS_PER_DECADE,
	    bins = (int)span_width(decades) * BINS_PER_DECADE;
	const double height = REASON_PITCH - 8;

	svg_text(out, LEFT - 8, y + 18, SVG_RIGHT, "%s",
		 replay_name(analysis->replay, group->name));
	svg_text(out, LEFT - 8, y + 33, SVG_RIGHT, "%" PRIu64 " exit%s", group->count,
		 group->count == 1 ? "" : "s");
	svg_box(out, LEFT, y, WIDTH, height, "#f4f4f4");
	for (int bin = 0; bin < bins; bin++) {
		uint64_t count = histogram_count_in(
			&group->durations,
			(struct span){ bin_start(first + bin), bin_start(first + bin + 1) - 1 });
		double bar = height * log1p((double)count) / log1p((double)group->count);

		if (count)
			svg_box(out, LEFT + (double)bin * WIDTH / bins, y + height - bar,
				(double)WIDTH / bins - 1, bar,
				group->is_halt ? "#999999" : "#0072b2");
	}
}

static size_t reasons_drawn(const struct vm_analysis *vm)
{
	return MIN(vm->tables.reasons.groups.count, REASONS_DRAWN);
}

static int draw_reasons(FILE *out, int y, const struct analysis *analysis,
			const struct vm_analysis *vm)
{
	struct span decades = { 3, 4 };

	for (size_t i = 0; i < reasons_drawn(vm); i++) {
		const struct histogram *durations = &vm->tables.reasons.groups.at[i].durations;

		if (durations->max)
			decades = span_join(
				decades,
				(struct span){
					(int64_t)log10(
						(double)MAX(histogram_percentile(durations, 0), 1)),
					(int64_t)MIN(log10((double)durations->max) + 1, 18) });
	}
	svg_text(out, LEFT, y + 22, SVG_LEFT, "How long exits took, on logarithmic scales");
	y += 30;
	for (size_t i = 0; i < reasons_drawn(vm); i++, y += REASON_PITCH)
		draw_reason(out, y, analysis, &vm->tables.reasons.groups.at[i], decades);
	for (int64_t decade = decades.min; decade <= decades.max; decade++)
		svg_text(out,
			 LEFT + (double)(decade - decades.min) * WIDTH /
					 (double)span_width(decades),
			 y + 8, SVG_MIDDLE, "%s",
			 replay_duration_text(analysis->replay,
					      bin_start((int)decade * BINS_PER_DECADE))
				 .text);
	return y + AXIS_HEIGHT - 30;
}

int analysis_plot_write(const struct analysis *analysis, const char *path)
{
	struct output output;
	FILE *out;
	int y = 0;

	if (output_open(&output, path, OUTPUT_SVG, &analysis->replay->recording->inputs))
		return -1;
	out = output.file;
	vec_for_each(vm, &analysis->vms) {
		y += TITLE_HEIGHT + AXIS_HEIGHT + REASON_PITCH * (int)reasons_drawn(vm);
		vec_for_each(vcpu, &vm->vm->cpus)
			y += vcpu->selected ? BAR_PITCH : 0;
	}
	svg_begin(out, y);
	y = 0;
	vec_for_each(vm, &analysis->vms) {
		double x = LEFT;

		svg_text(out, 12, y + 22, SVG_TITLE, "guest %s, over %s", vm->vm->name,
			 replay_duration_text(analysis->replay, MAX(span_width(vm->span), 0)).text);
		for (int state = 0; state < STATE_COUNT; state++)
			x = svg_key(out, x, y + 46, fills[state], state_name(state));
		y += TITLE_HEIGHT;
		vec_for_each(vcpu, &vm->vm->cpus) {
			if (vcpu->selected)
				draw_bar(out, y, vcpu->number, vm->tables.times[vcpu->cpu]);
			y += vcpu->selected ? BAR_PITCH : 0;
		}
		y = draw_reasons(out, y, analysis, vm);
	}
	svg_end(out);
	return output_close(&output, 0);
}
