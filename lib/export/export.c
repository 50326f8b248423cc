// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/output.h"
#include "export/export.h"
#include "export/perfetto.h"

static bool is_perfettos(const char *path)
{
	const char *ending = strrchr(path, '.');

	return ending && (!strcmp(ending, ".pftrace") || !strcmp(ending, ".perfetto-trace"));
}

int export_recording(struct replay *replay, struct event_logs *logs, const char *path,
		     struct exported *exported)
{
	struct output output;

	if (replay_counts_cycles(replay))
		return fail(
			"the format needs seconds, and nothing gives the TSC's frequency; give --tsc-khz");
	if (!path)
		return trace_events_write(stdout, "standard output", replay, logs, exported);
	if (output_open(&output, path, is_perfettos(path) ? OUTPUT_PERFETTO : OUTPUT_TRACE_EVENTS,
			&replay->recording->inputs))
		return -1;
	return output_close(&output, (is_perfettos(path) ? perfetto_write : trace_events_write)(
					     output.file, path, replay, logs, exported));
}
