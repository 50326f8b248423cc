// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/output.h"
#include "export/export.h"
#include "export/folded.h"
#include "export/page.h"
#include "export/perfetto.h"

static const struct format {
	const char *ending;
	enum output_kind kind;
	int (*write)(FILE *out, const char *name, struct replay *replay, struct event_logs *logs,
		     struct exported *exported);
} formats[] = {
	{ ".pftrace", OUTPUT_PERFETTO, perfetto_write },
	{ ".perfetto-trace", OUTPUT_PERFETTO, perfetto_write },
	{ ".folded", OUTPUT_FOLDED, folded_write },
	{ ".html", OUTPUT_PAGE, NULL },
	{ NULL, OUTPUT_TRACE_EVENTS, trace_events_write },
};

static const struct format *format_of(const char *path)
{
	const char *ending = path ? strrchr(path, '.') : NULL;
	const struct format *format = formats;

	while (format->ending && strcmp(format->ending, ending ?: "") != 0)
		format++;
	return format;
}

bool export_needs_whole(const char *path)
{
	return format_of(path)->kind != OUTPUT_PERFETTO &&
	       format_of(path)->kind != OUTPUT_TRACE_EVENTS;
}

int export_recording(const struct export_request *request, const char *path,
		     struct exported *exported)
{
	const struct format *format = format_of(path);
	struct event_logs *logs = request->logs;
	struct replay *replay = request->replay;
	struct output output;

	if (replay_counts_cycles(replay))
		return fail(
			"the format needs seconds, and nothing gives the TSC's frequency; give --tsc-khz");
	if (!path)
		return format->write(stdout, "standard output", replay, logs, exported);
	if (output_open(&output, path, format->kind, &replay->recording->inputs))
		return -1;
	*exported = (struct exported){ 0 };
	return output_close(&output,
			    format->write ? format->write(output.file, path, replay, logs, exported)
					  : page_write(output.file, replay, logs, &request->query,
						       request->warnings));
}
