// SPDX-License-Identifier: LGPL-2.1-or-later
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "export/cut.h"
#include "export/export.h"
#include "export/tenant.h"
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

/* The same request, of the files in @directory. Those are unlinked, and only the originals count as
 * inputs. */
static int reopen_in(struct recording_view *view, const char *directory, int64_t ns_per_cycle)
{
	struct arguments arguments = { .ns_per_cycle = ns_per_cycle };
	inputs_t inputs = view->pass.recording.inputs;
	struct view_request request = view->request;
	char pattern[PATH_MAX + 4];
	glob_t found = { 0 };
	int ret = 0;

	view->pass.recording.inputs = (inputs_t){ 0 };
	view->request.logs.at = NULL;
	recording_view_close(view);
	*view = (struct recording_view){ .request = request };
	view->request.filter.guest = NULL;
	snprintf(pattern, sizeof(pattern), "%s/*", directory);
	glob(pattern, GLOB_PERIOD, NULL, &found);
	for (size_t i = 0; !ret && i < found.gl_pathc; i++) {
		const char *name = basename(found.gl_pathv[i]);

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			ret = vec_push(&arguments.paths, found.gl_pathv[i]);
	}
	ret = ret ?: recording_view_open(view, &arguments, true);
	vec_for_each(path, &arguments.paths)
		unlink(*path);
	vec_free(&view->pass.recording.inputs);
	view->pass.recording.inputs = inputs;
	vec_free(&arguments.paths);
	globfree(&found);
	return ret;
}

/* Every format is then written from a tenant's cut, so none can show what that has left out. */
static int narrow_to_tenant(struct recording_view *view, int64_t ns_per_cycle)
{
	char directory[PATH_MAX];
	struct cut cut;
	int ret;

	if (!tenant_is_asked_for(&view->replay))
		return 0;
	if (view->pass.recording.has_text)
		return fail(
			"--guest hides the other VMs only in trace.dat files; export a text without it");
	snprintf(directory, sizeof(directory), "%s/tracesync-XXXXXX", temporary_directory());
	if (!mkdtemp(directory))
		return fail("%s: %m; set TMPDIR", directory);
	ret = cut_plan(&cut, &view->replay) ?: cut_write(&cut, &view->replay, directory) ?: reopen_in(view, directory, ns_per_cycle);
	rmdir(directory);
	return ret;
}

static int export_view(struct exporter *exporter, bool as_json)
{
	struct recording_view *view = &exporter->view;
	struct exported exported;

	if (export_recording(&(struct export_request){ &view->replay, &view->logs,
						       view->request.query, &view->notes },
			     exporter->path, &exported))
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
	if (exporter->path && !exported.events && export_needs_whole(exporter->path))
		printf("Wrote %s.\n", clean(exporter->path).text);
	else if (exporter->path)
		printf("Wrote %" PRIu64 " events to %s%s%s.\n", exported.events,
		       clean(exporter->path).text, exported.base_ns ? "; its time 0 is " : "",
		       exported.base_ns ? seconds_text(exported.base_ns).text : "");
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { VIEW_OPTIONS,
						 EVENTS_OPTION,
						 EPISODE_OPTIONS,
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
	if (export_needs_whole(exporter.path) || exporter.view.request.filter.guest)
		exporter.view.request.margin_ns = 0;
	if (!exporter.path && arguments->json) {
		failure_set("-o - and --json would both write to standard output");
		return report_bad_usage();
	}
	status = recording_view_open(&exporter.view, arguments, true) ||
				 narrow_to_tenant(&exporter.view, arguments->ns_per_cycle) ||
				 export_view(&exporter, arguments->json)
			 ? report_failure()
			 : STATUS_OK;
	recording_view_close(&exporter.view);
	return status;
}

const struct command export_command = {
	"export",
	"write a recording as one HTML page, for Perfetto, or as Trace Event JSON",
	"[OPTIONS] [FILE...]\n\n"
	"Write a page with the findings, or all events on one timeline. With --guest, the other VMs\n"
	"have no names in it.\n\n"
	"  -o FILE           where to (default: trace.json); FILE.html is a page for anyone to read,\n"
	"                    FILE.pftrace is Perfetto's own format, FILE.gz is compressed JSON,\n"
	"                    FILE.folded has lost time as folded stacks, and - is standard output\n" EPISODE_USAGE
		EVENTS_USAGE
	"  --json            print what was written as JSON\n" VIEW_USAGE(
		"500us") "\nExample: tracesync export -o trace.pftrace --start 1203.4 --end 1203.6\n",
	run,
};
