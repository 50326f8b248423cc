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
#define TITLE_HEIGHT 44
#define KEY_HEIGHT 30
#define AXIS_HEIGHT 40
#define FINDINGS_DRAWN 3
#define LOST_FINDINGS_DRAWN 4
#define LOST_HEIGHT 120
#define VCPUS_DRAWN 64
#define BINS_PER_DECADE 10

static const char *const fills[STATE_COUNT] = { SVG_GREEN, SVG_ORANGE, SVG_YELLOW, "#dddddd",
						SVG_RED,   SVG_PURPLE, "#888888" };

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
			svg_text(out, x + share * WIDTH / 2, y + 14, SVG_ON_BAR, "%.0f %%",
				 100 * share);
		x += share * WIDTH;
	}
}

static int64_t bin_start(int bin)
{
	return (int64_t)pow(10, (double)bin / BINS_PER_DECADE);
}

/* Heights are logarithmic too, so that a tail of single values shows. */
static void draw_distribution(FILE *out, int y, const struct distribution_row *row,
			      struct span decades)
{
	int first = (int)decades.min * BINS_PER_DECADE,
	    bins = (int)span_width(decades) * BINS_PER_DECADE;
	const double height = REASON_PITCH - 8;

	svg_text(out, LEFT - 8, y + 18, SVG_RIGHT, "%s", row->name.text);
	svg_text(out, LEFT - 8, y + 33, SVG_RIGHT, "%" PRIu64 " in all", row->count);
	svg_box(out, LEFT, y, WIDTH, height, SVG_FAINT);
	for (int bin = 0; bin < bins; bin++) {
		uint64_t count = histogram_count_in(
			row->durations,
			(struct span){ bin_start(first + bin), bin_start(first + bin + 1) - 1 });
		double bar = height * log1p((double)count) / log1p((double)row->count);

		if (count)
			svg_box(out, LEFT + (double)bin * WIDTH / bins, y + height - bar,
				(double)WIDTH / bins - 1, bar, row->fill);
	}
}

int draw_distributions(FILE *out, int y, const struct replay *replay,
		       const struct distribution_row *rows, size_t count)
{
	struct span decades = { 3, 4 };

	if (!out)
		return y + REASON_PITCH * (int)count + AXIS_HEIGHT / 2;
	for (const struct distribution_row *row = rows; row < rows + count; row++) {
		if (row->durations->max)
			decades = span_join(
				decades,
				(struct span){
					(int64_t)log10((double)MAX(
						histogram_percentile(row->durations, 0), 1)),
					(int64_t)MIN(log10((double)row->durations->max) + 1, 18) });
	}
	for (size_t i = 0; i < count; i++, y += REASON_PITCH)
		draw_distribution(out, y, &rows[i], decades);
	for (int64_t decade = decades.min; decade <= decades.max; decade++)
		svg_text(out,
			 LEFT + (double)(decade - decades.min) * WIDTH /
					 (double)span_width(decades),
			 y + 8, SVG_MIDDLE, "%s",
			 replay_duration_text(replay, bin_start((int)decade * BINS_PER_DECADE))
				 .text);
	return y + AXIS_HEIGHT / 2;
}

/* This and the next return the y below what they draw. With no @out, they only measure. */
static int draw_tables(FILE *out, int y, const struct replay *replay, const struct vm_analysis *vm)
{
	struct distribution_row rows[REASONS_DRAWN];
	size_t count = MIN(vm->tables.reasons.groups.count, REASONS_DRAWN), drawn = 0;
	double x = LEFT;

	for (int state = 0; out && state < STATE_COUNT; state++)
		x = svg_key(out, x, y + 18, fills[state], state_name(state));
	y += KEY_HEIGHT;
	vec_for_each(vcpu, &vm->vm->cpus) {
		if (!vcpu->selected || drawn++ >= VCPUS_DRAWN)
			continue;
		if (out)
			draw_bar(out, y, vcpu->number, vm->tables.times[vcpu->cpu]);
		y += BAR_PITCH;
	}
	for (size_t i = 0; i < count; i++) {
		const struct exit_group *group = &vm->tables.reasons.groups.at[i];

		rows[i] = (struct distribution_row){ .durations = &group->durations,
						     group->count,
						     group->is_halt ? "#999999" : SVG_BLUE };
		snprintf(rows[i].name.text, sizeof(rows[i].name.text), "%s",
			 replay_name(replay, group->name));
	}
	if (out && count)
		svg_text(out, LEFT, y + 22, SVG_LEFT, "How long exits took, on logarithmic scales");
	return count ? draw_distributions(out, y + KEY_HEIGHT, replay, rows, count) : y;
}

static int draw_vm(FILE *out, int y, const struct replay *replay, const struct vm_analysis *vm)
{
	struct long_text text;

	if (out)
		svg_text(out, 12, y + 22, SVG_TITLE, "guest %s, over %s", vm->vm->title,
			 replay_duration_text(replay, MAX(span_width(vm->span), 0)).text);
	y += TITLE_HEIGHT;
	if (!vm->findings.count)
		y = svg_paragraph(out, y, "Nothing stands out.");
	for (size_t i = 0; i < MIN(vm->findings.count, FINDINGS_DRAWN); i++) {
		snprintf(text.text, sizeof(text.text), "%zu. %.3000s %.500s", i + 1,
			 finding_text(replay, &vm->findings.at[i]).text,
			 gain_text(replay, &vm->findings.at[i].gain).text);
		y = svg_paragraph(out, y, text.text);
	}
	return draw_tables(out, y, replay, vm);
}

void draw_vm_tables(FILE *out, const struct replay *replay, const struct vm_analysis *vm)
{
	svg_begin(out, draw_tables(NULL, 0, replay, vm));
	draw_tables(out, 0, replay, vm);
	svg_end(out);
}

void draw_lost_time(FILE *out, const struct replay *replay, const struct vm_analysis *vm)
{
	static const char *const colours[LOST_FINDINGS_DRAWN] = { SVG_RED, SVG_SKY, SVG_GREEN,
								  SVG_YELLOW };
	size_t count = MIN(vm->findings.count, LOST_FINDINGS_DRAWN);
	const double bottom = KEY_HEIGHT + LOST_HEIGHT, pitch = (double)WIDTH / PARTS;
	double tops[PARTS] = { 0 }, most = 1, x = 12;

	svg_begin(out, (int)bottom + AXIS_HEIGHT / 2 + 4);
	for (int part = 0; part < PARTS; part++) {
		double sum = 0;

		for (size_t i = 0; i < count; i++)
			sum += (double)vm->findings.at[i].by_part[part];
		most = MAX(most, sum);
	}
	svg_box(out, LEFT, KEY_HEIGHT, WIDTH, LOST_HEIGHT, SVG_FAINT);
	for (size_t i = 0; i < count; i++) {
		struct short_text label = cause_text(replay, &vm->findings.at[i].harm.step);

		text_clean(label.text, 32, clean(label.text).text, SIZE_MAX);
		x = svg_key(out, x, 18, colours[i], label.text);
		for (int part = 0; part < PARTS; part++) {
			double height =
				LOST_HEIGHT * (double)vm->findings.at[i].by_part[part] / most;

			tops[part] += height;
			svg_box(out, LEFT + part * pitch + 2, bottom - tops[part], pitch - 4,
				height, colours[i]);
		}
	}
	svg_text(out, LEFT - 8, KEY_HEIGHT + 10, SVG_RIGHT, "%s lost",
		 replay_duration_text(replay, (int64_t)most).text);
	svg_text(out, LEFT - 8, bottom, SVG_RIGHT, "0");
	for (int part = 0; part <= PARTS; part += 2)
		svg_text(out, LEFT + part * pitch, bottom + 16, SVG_MIDDLE, "%s",
			 replay_duration_text(replay, MAX(span_width(vm->span), 0) / PARTS * part)
				 .text);
	svg_end(out);
}

int analysis_plot_write(const struct analysis *analysis, const char *path)
{
	struct output output;
	int y = 0;

	if (output_open(&output, path, OUTPUT_SVG, &analysis->replay->recording->inputs))
		return -1;
	vec_for_each(vm, &analysis->vms)
		y = draw_vm(NULL, y, analysis->replay, vm);
	svg_begin(output.file, y);
	y = 0;
	vec_for_each(vm, &analysis->vms)
		y = draw_vm(output.file, y, analysis->replay, vm);
	svg_end(output.file);
	return output_close(&output, 0);
}
