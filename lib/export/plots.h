/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The pictures of --svg. */
#ifndef EXPORT_PLOTS_H
#define EXPORT_PLOTS_H

#include "check/pass.h"
#include "why/analysis.h"
#include "compare/compare.h"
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

int analysis_plot_write(const struct analysis *analysis, const char *path);

/* Its first episode, which must exist. */
int chain_plot_write(const struct explanation *explanation, const char *path);

int compare_plot_write(const struct comparison *comparison, const struct recording *runs[SIDES],
		       const char *path);

#endif
