/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The three forms of an analysis: text, JSON and a picture. */
#ifndef CLI_ANALYZE_ANALYZE_H
#define CLI_ANALYZE_ANALYZE_H

#include "analyze/analysis.h"
#include "view.h"

json_t *json_analysis(const struct recording_view *view, const struct analysis *analysis);
int plot_analysis(const char *path, const struct recording_view *view,
		  const struct analysis *analysis);

/* The command that lists a stall's events. */
struct long_text stall_command(const struct recording_view *view, const struct vm_analysis *vm,
			       const struct vcpu_stall *stall);

#endif
