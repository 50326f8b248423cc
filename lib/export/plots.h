/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The pictures of --svg, and of the pages. */
#ifndef EXPORT_PLOTS_H
#define EXPORT_PLOTS_H

#include "base/output.h"
#include "check/pass.h"
#include "why/analysis.h"
#include "compare/compare.h"
#include "export/folded.h"
#include "why/explain.h"

#define PLOT_COLUMNS 210

struct check_plot {
	const struct solution *solution;
	VEC(struct guest_plot {
		struct span host_raw; /* from the first column to the last, for every CPU */
		struct plot_column {
			struct span envelope_host_raw,
				table_host_raw; /* relative to the best fit */
			uint64_t misplaced;
		}(*cpus)[PLOT_COLUMNS];
	}) guests;
};

/* @plot is zeroed, and needs freeing even if this fails. */
int check_plot_init(struct check_plot *plot, const struct solution *solution);
void check_plot_free(struct check_plot *plot);

/* A check's observer, with the plot as its context. */
void check_plot_see(void *context, struct checked_event event);

int check_plot_write(const struct check_plot *plot, const struct pass *pass, const char *path);

/* Each VM's findings, its vCPUs' time and its exits. */
int analysis_plot_write(const struct analysis *analysis, const char *path);

/* The last two of those for one VM, as a whole picture. */
void draw_vm_tables(FILE *out, const struct replay *replay, const struct vm_analysis *vm);

/* Its first episode, which must exist. */
int chain_plot_write(const struct explanation *explanation, const char *path);

/* An episode is two pictures side by side: the lanes' names, and the lanes, which fit any width. */
void draw_lane_names(FILE *out, const struct replay *replay, const struct explained *explained);
void draw_lanes(FILE *out, const struct replay *replay, const struct explained *explained);

/* The colour of a state, or NULL if that episode's picture does not have it. */
const char *episode_state_fill(const struct explained *explained, enum step_state state);

int compare_plot_write(const struct comparison *comparison, const struct recording *runs[SIDES],
		       const char *path);
int compare_output_open(struct output *output, const char *path, enum output_kind kind,
			const struct recording *runs[SIDES]);
void draw_changes(FILE *out, const struct comparison *comparison);

/* One row of a picture of distributions. */
struct distribution_row {
	struct short_text name;
	const struct histogram *durations;
	uint64_t count;
	const char *fill;
};

/* They share one logarithmic scale. Returns the y below them; with no @out, it only measures. */
int draw_distributions(FILE *out, int y, const struct replay *replay,
		       const struct distribution_row *rows, size_t count);

/* What each of a VM's first findings cost in each part of the recording. */
void draw_lost_time(FILE *out, const struct replay *replay, const struct vm_analysis *vm);

void draw_flames(FILE *out, const folded_lines_t *lines);

#endif
