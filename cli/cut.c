// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "export/cut.h"
#include "view.h"

struct cutter {
	struct recording_view view; /* first, for view_take_option() */
	const char *directory;
};

static int take_option(void *context, int option, const char *value)
{
	if (option != 'o')
		return view_take_option(context, option, value);
	((struct cutter *)context)->directory = value;
	return 0;
}

static int cut_view(struct cutter *cutter, bool as_json)
{
	struct recording_view *view = &cutter->view;
	bool cycles = replay_counts_cycles(&view->replay);
	struct cut cut;
	json_t *top;

	if (view->pass.recording.has_text)
		return fail(
			"only trace.dat files can be cut; tracesync report lists a span of a text");
	if (cut_plan(&cut, &view->replay) || cut_write(&cut, &view->replay, cutter->directory))
		return -1;
	progress_stop();
	if (!as_json) {
		view_warn(view);
		printf("Wrote %" PRIu64 " events from %s to %s into %s (%" PRIu64 " KiB).\n",
		       cut.event_count, replay_time_text(&view->replay, cut.kept.min).text,
		       replay_time_text(&view->replay, cut.kept.max).text,
		       clean(cutter->directory).text, (cut.bytes + 1023) / 1024);
		return 0;
	}
	top = json_pack("{so sI sI so}", "directory", json_text(cutter->directory), "events",
			(json_int_t)cut.event_count, "bytes", (json_int_t)cut.bytes, "warnings",
			json_notes(&view->notes));
	json_set_time(top, "start", cut.kept.min, cycles);
	json_set_time(top, "end", cut.kept.max, cycles);
	return print_json(top, 0) ? -1 : 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { INPUT_OPTIONS,
						 TIME_OPTIONS,
						 JSON_OPTION,
						 { "guest", required_argument, NULL, OPT_GUEST },
						 { "output", required_argument, NULL, 'o' },
						 { 0 } };
	struct cutter cutter = { .view.request = VIEW_REQUEST(EPISODES_WITHIN_NS, 0) };
	struct option_parser parser = { "i:o:", options, take_option, &cutter, false };
	const struct arguments *arguments = parse_arguments(argc, argv, &parser);
	const struct view_request *request = &cutter.view.request;
	int status;

	if (!cutter.directory ||
	    !(request->around || request->start || request->end || request->filter.guest)) {
		failure_set(
			cutter.directory
				? "say what to keep, with --start and --end, --around or --guest"
				: "say where to write, with -o DIR");
		return report_bad_usage();
	}
	status = recording_view_open(&cutter.view, arguments, false) ||
				 cut_view(&cutter, arguments->json)
			 ? report_failure()
			 : STATUS_OK;
	recording_view_close(&cutter.view);
	return status;
}

const struct command cut_command = {
	"cut",
	"write a short span of a recording as a small one",
	"(--start T --end T | --around T | --guest NAME) -o DIR [FILE...]\n\n"
	"Write that span of each file into DIR, under the same name and with the same times.\n\n"
	"  -o DIR            where to; no file in it is replaced\n"
	"  --guest NAME      one tenant's view: leave out the other VMs' files, names and facts\n"
	"  --json            print what was written as JSON\n" TIME_USAGE(
		"10ms") "\nExample: tracesync cut --around 1203.45 -o spike\n",
	run,
};
