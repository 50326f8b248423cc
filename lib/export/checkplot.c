// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/output.h"
#include "export/plots.h"
#include "export/svg.h"

#define LEFT 100
#define COLUMN_WIDTH 4
#define PANEL_HEIGHT 110
#define PANEL_PITCH 165
#define HEADER_HEIGHT 40
#define TITLE_HEIGHT 24

#define ENVELOPE_FILL "#9ecae1"
#define TABLE_FILL "#08306b"
#define MISPLACED_FILL "#d62728"

/* Without a map, no CPU has one, and the guest's own times serve. */
static int64_t position_of(const struct cpu_solution *vcpu, int64_t guest_raw)
{
	return vcpu->fit.map.count ? map_at(&vcpu->fit.map, guest_raw) : guest_raw;
}

static int init_guest(struct guest_plot *plot, const struct guest_solution *guest)
{
	plot->host_raw = SPAN_EMPTY;
	vec_for_each(vcpu, &guest->cpus) {
		vec_for_each(run, &vcpu->timeline->runs) {
			plot->host_raw = span_join(plot->host_raw,
						   span_of(position_of(vcpu, run->guest_raw.min)));
			plot->host_raw = span_join(plot->host_raw,
						   span_of(position_of(vcpu, run->guest_raw.max)));
		}
	}
	plot->cpus = alloc_zeroed(guest->cpus.count, sizeof(*plot->cpus));
	for (size_t cpu = 0; plot->cpus && cpu < guest->cpus.count; cpu++) {
		for (int i = 0; i < PLOT_COLUMNS; i++)
			plot->cpus[cpu][i] = (struct plot_column){ SPAN_EMPTY, SPAN_EMPTY, 0 };
	}
	return plot->cpus ? 0 : -1;
}

int check_plot_init(struct check_plot *plot, const struct solution *solution)
{
	plot->solution = solution;
	vec_for_each(guest, &solution->guests) {
		if (!vec_add(&plot->guests) || init_guest(vec_last(&plot->guests), guest))
			return -1;
	}
	return 0;
}

void check_plot_free(struct check_plot *plot)
{
	vec_for_each(guest, &plot->guests)
		free(guest->cpus);
	vec_free(&plot->guests);
}

void check_plot_see(void *context, struct checked_event event)
{
	const struct check_plot *all_plots = context;
	const struct guest_plot *plot =
		&all_plots->guests.at[event.guest - all_plots->solution->guests.at];
	const struct cpu_solution *vcpu = &event.guest->cpus.at[event.cpu];
	struct span all = plot->host_raw;
	int64_t mapped = position_of(vcpu, event.guest_raw),
		position = MIN(MAX(mapped, all.min), all.max);
	struct plot_column *column =
		&plot->cpus[event.cpu][(wide_t)(position - all.min) * PLOT_COLUMNS /
				       ((wide_t)all.max - all.min + 1)];
	int64_t fit_host_raw = vcpu->fit.map.count ? mapped : event.shown_host_raw;

	if (span_is_bounded(event.host_raw))
		column->envelope_host_raw =
			span_join(column->envelope_host_raw,
				  span_mirror(span_error(fit_host_raw, event.host_raw)));
	column->table_host_raw = span_join(column->table_host_raw,
					   span_error(event.shown_host_raw, span_of(fit_host_raw)));
	column->misplaced += event.is_misplaced;
}

static void draw_span(FILE *out, int x, int top, struct span axis, struct span span,
		      const char *fill)
{
	double scale = (PANEL_HEIGHT - 2) / (double)span_width(axis);

	if (!span_is_empty(span))
		svg_box(out, x, top + (double)(axis.max - span.max) * scale, COLUMN_WIDTH,
			(double)span_width(span) * scale + 2, fill);
}

static void draw_cpu(FILE *out, int top, const struct pass *pass, const struct guest_plot *plot,
		     size_t guest, size_t cpu)
{
	const struct dat_timing *host = &recording_host(&pass->recording)->timing;
	const struct cpu_solution *vcpu = &pass->solution.guests.at[guest].cpus.at[cpu];
	const struct check_result *result = &pass->verdicts.at[guest].cpus.at[cpu].result;
	const struct plot_column *columns = plot->cpus[cpu];
	const int width = PLOT_COLUMNS * COLUMN_WIDTH;
	struct span axis = span_widen(span_of(0), 1), all = plot->host_raw;

	svg_text(out, LEFT, top - 6, SVG_LEFT, "CPU %zu: %s; error %s", cpu,
		 counts_text(result).text,
		 error_text(&pass->solution.clock, result->error_host_raw).text);
	svg_box(out, LEFT, top, width, PANEL_HEIGHT, "#f4f4f4");
	for (int i = 0; i < PLOT_COLUMNS; i++)
		axis = span_join(
			axis, span_join(columns[i].envelope_host_raw, columns[i].table_host_raw));
	for (int i = 0; i < PLOT_COLUMNS; i++) {
		int x = LEFT + i * COLUMN_WIDTH;

		draw_span(out, x, top, axis, columns[i].envelope_host_raw, ENVELOPE_FILL);
		draw_span(out, x, top, axis, columns[i].table_host_raw, TABLE_FILL);
		if (columns[i].misplaced)
			svg_box(out, x, top + PANEL_HEIGHT + 2, COLUMN_WIDTH - 1, 7,
				MISPLACED_FILL);
	}
	svg_text(out, LEFT - 6, top + 10, SVG_RIGHT, "+%s",
		 host_duration_text(&pass->solution.clock, axis.max).text);
	svg_text(out, LEFT - 6, top + PANEL_HEIGHT, SVG_RIGHT, "%s",
		 host_duration_text(&pass->solution.clock, axis.min).text);
	if (!vcpu->fit.map.count || span_is_empty(all))
		return;
	svg_text(out, LEFT, top + PANEL_HEIGHT + 22, SVG_LEFT, "%s",
		 shown_text(host, all.min).text);
	svg_text(out, LEFT + width, top + PANEL_HEIGHT + 22, SVG_RIGHT, "%s",
		 shown_text(host, all.max).text);
}

int check_plot_write(const struct check_plot *plot, const struct pass *pass, const char *path)
{
	struct output output;
	int y = HEADER_HEIGHT;
	double x;

	if (output_open(&output, path, OUTPUT_SVG, &pass->recording.inputs))
		return -1;
	vec_for_each(guest, &pass->solution.guests)
		y += TITLE_HEIGHT + PANEL_PITCH * (int)guest->cpus.count;
	svg_begin(output.file, y);
	x = svg_key(output.file, LEFT, 22, ENVELOPE_FILL, "possible offsets");
	x = svg_key(output.file, x, 22, TABLE_FILL, "the table");
	x = svg_key(output.file, x, 22, MISPLACED_FILL, "misplaced events");
	svg_text(output.file, x, 22, SVG_LEFT,
		 "Offsets are relative to the best fit, over host time.");
	y = HEADER_HEIGHT;
	for (size_t i = 0; i < plot->guests.count; i++) {
		const struct guest_solution *guest = &pass->solution.guests.at[i];

		svg_text(output.file, 12, y + 14, SVG_TITLE, "guest %s: %s", guest->machine->name,
			 verdict_text(pass->verdicts.at[i].kind));
		y += TITLE_HEIGHT;
		for (size_t cpu = 0; cpu < guest->cpus.count; cpu++, y += PANEL_PITCH)
			draw_cpu(output.file, y + 18, pass, &plot->guests.at[i], i, cpu);
	}
	svg_end(output.file);
	return output_close(&output, 0);
}
