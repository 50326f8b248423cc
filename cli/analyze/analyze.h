/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the text and the JSON of an analysis share. */
#ifndef CLI_ANALYZE_ANALYZE_H
#define CLI_ANALYZE_ANALYZE_H

#include "why/analysis.h"
#include "view.h"

json_t *json_findings(const struct replay *replay, const findings_t *findings);
json_t *json_analysis(const struct recording_view *view, const struct analysis *analysis);

/* The command that lists a stall's events. */
struct long_text stall_command(const struct recording_view *view, const struct vm_analysis *vm,
			       const struct vcpu_stall *stall);

#endif
