// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "export/export.h"
#include "view.h"

struct exporter {
	struct recording_view view; /* first, for view_take_option() */
	const char *path; /* NULL for standard output */
};

static int take_option(void *context, int option, const char *value)
{
	if (option != 'o')
		return view_take_option(context, option, value);
	((struct exporter *)context)->path = value;
	return 0;
}

static int export_view(struct exporter *exporter, bool as_json)
{
	struct recording_view *view = &exporter->view;
	struct exported exported;

	if (export_recording(&view->replay, &view->logs, exporter->path, &exported))
		return -1;
	progress_stop();
	if (as_json)
		return print_json(json_pack("{so sI sI so}", "file", json_text(exporter->path),
					    "events", (json_int_t)exported.events, "base_ns",
					    (json_int_t)exported.base_ns, "warnings",
					    json_notes(&view->notes)),
				  0)
			       ? -1
			       : 0;
	view_warn(view);
	if (exporter->path)
		printf("Wrote %" PRIu64 " events to %s%s%s.\n", exported.events,
		       clean(exporter->path).text, exported.base_ns ? "; its time 0 is " : "",
		       exported.base_ns ? seconds_text(exported.base_ns).text : "");
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { VIEW_OPTIONS,
						 EVENTS_OPTION,
						 JSON_OPTION,
						 { "output", required_argument, NULL, 'o' },
						 { 0 } };
	struct exporter exporter = { .view.request =
					     VIEW_REQUEST(EVENTS_WITHIN_NS, EVENTS_MARGIN_NS),
				     .path = "trace.json" };
	struct option_parser parser = { "i:o:", options, take_option, &exporter, false };
	const struct arguments *arguments = parse_arguments(argc, argv, &parser);
	int status;

	exporter.path = strcmp(exporter.path, "-") ? exporter.path : NULL;
	if (export_needs_whole(exporter.path))
		exporter.view.request.margin_ns = 0;
	if (!exporter.path && arguments->json) {
		failure_set("-o - and --json would both write to standard output");
		return report_bad_usage();
	}
	status = recording_view_open(&exporter.view, arguments, true) ||
				 export_view(&exporter, arguments->json)
			 ? report_failure()
			 : STATUS_OK;
	recording_view_close(&exporter.view);
	return status;
}

const struct command export_command = {
	"export",
	"write a recording for Perfetto, or as Trace Event JSON",
	"[OPTIONS] [FILE...]\n\n"
	"Write host CPUs, vCPU states, guest tasks and other events on one timeline.\n\n"
	"  -o FILE           where to (default: trace.json); FILE.pftrace is Perfetto's own\n"
	"                    format, FILE.gz is compressed JSON, FILE.folded has lost time as\n"
	"                    folded stacks, and - is standard output\n" EVENTS_USAGE
	"  --json            print what was written as JSON\n" VIEW_USAGE(
		"500us") "\nExample: tracesync export -o trace.pftrace --start 1203.4 --end 1203.6\n",
	run,
};
