// SPDX-License-Identifier: LGPL-2.1-or-later
#include <glob.h>
#include <math.h>
#include <unistd.h>

#include "base/io.h"
#include "export/page.h"
#include "export/plots.h"
#include "view.h"

#define STATUS_REGRESSED 1
#define CHANGES_SHOWN 20

enum {
	OPT_FAIL_OVER = OPT_VIEW_OWN,
	OPT_HTML,
};

struct comparer {
	struct recording_view views[SIDES];
	struct comparison comparison;
	const char *page;
	double limit_percent; /* negative if there is none */
};

static int take_option(void *context, int option, const char *value)
{
	struct comparer *comparer = context;
	char *end;

	if (option == OPT_HTML) {
		comparer->page = value;
		return 0;
	}
	if (option != OPT_FAIL_OVER)
		return view_take_option(&comparer->views[SIDE_BASE], option, value);
	comparer->limit_percent = strtod(value, &end);
	if (end == value || end[strspn(end, " %")] || !isfinite(comparer->limit_percent) ||
	    comparer->limit_percent < 0)
		return fail("--fail-over takes a percentage such as 10, not '%s'", value);
	return 0;
}

/* In a directory: trace.dat, or else all its .dat files. */
static int open_side(struct recording_view *view, const char *path, int64_t ns_per_cycle)
{
	struct arguments arguments = { .ns_per_cycle = ns_per_cycle };
	char inside[PATH_MAX];
	glob_t found = { 0 };
	struct stat status;
	int ret = 0;

	snprintf(inside, sizeof(inside), "%s/" DEFAULT_INPUT, path);
	if (stat(path, &status) || !S_ISDIR(status.st_mode)) {
		ret = vec_push(&arguments.paths, path);
	} else if (!access(inside, F_OK)) {
		ret = vec_push(&arguments.paths, inside);
	} else {
		snprintf(inside, sizeof(inside), "%s/*.dat", path);
		if (glob(inside, 0, NULL, &found))
			ret = fail("%s holds no .dat file; name the host's file or text", path);
		for (size_t i = 0; !ret && i < found.gl_pathc; i++)
			ret = vec_push(&arguments.paths, found.gl_pathv[i]);
	}
	if (!ret)
		ret = recording_view_open(view, &arguments, false);
	progress_stop();
	globfree(&found);
	vec_free(&arguments.paths);
	return ret;
}

static const struct change *first_regression(const struct comparer *comparer)
{
	vec_for_each(change, &comparer->comparison.changes) {
		if (comparer->limit_percent >= 0 &&
		    change_percent(change) > comparer->limit_percent)
			return change;
	}
	return NULL;
}

static bool cannot_pass(const struct comparer *comparer)
{
	return comparer->limit_percent >= 0 && comparer->comparison.is_partial;
}

static struct short_text percent_text(const struct change *change)
{
	double percent = change_percent(change);
	struct short_text out;

	if (isinf(percent) || change->sides[SIDE_NEW].value == 0)
		snprintf(out.text, sizeof(out.text), "%s", percent > 0 ? "new" : "gone");
	else if (percent >= 200)
		snprintf(out.text, sizeof(out.text), "%.0f times", percent / 100 + 1);
	else
		snprintf(out.text, sizeof(out.text), "%+.0f %%", percent);
	return out;
}

static void print_text(const struct comparer *comparer)
{
	const struct comparison *comparison = &comparer->comparison;
	const struct change *regression = first_regression(comparer);

	if (comparison->changes.count)
		printf("%12s %12s %10s  %s\n", "base", "new", "change", "what");
	else if (comparison->compared_count)
		printf("None of %zu figures changed by more than it varies within the runs.\n",
		       comparison->compared_count);
	else
		puts("Nothing can be compared; record both runs with tracesync record.");
	for (size_t i = 0; i < MIN(comparison->changes.count, CHANGES_SHOWN); i++) {
		const struct change *change = &comparison->changes.at[i];

		printf("%12s %12s %s%10s%s  %s%s%s%s\n", change_value_text(change, SIDE_BASE).text,
		       change_value_text(change, SIDE_NEW).text,
		       colour_on(change_percent(change) > 0 ? RED : GREEN).text,
		       percent_text(change).text, colour_off(),
		       comparison->guest_count > 1 ? change->guest : "",
		       comparison->guest_count > 1 ? ", " : "", change->what,
		       change->is_unproven ? " (not certain; see analyze)" : "");
	}
	if (comparison->changes.count > CHANGES_SHOWN)
		printf("and %zu smaller ones, which --json lists\n",
		       comparison->changes.count - CHANGES_SHOWN);
	vec_for_each(text, &comparison->not_comparable)
		printf("Not comparable: %s.\n", *text);
	print_notes(&comparison->notes);
	if (regression)
		printf("%sOver the limit of %g %%:%s %s\n", colour_on(RED).text,
		       comparer->limit_percent, colour_off(), regression->what);
	else if (cannot_pass(comparer))
		puts("Cannot tell whether it is within the limit; record both runs alike, or choose a guest with --guest.");
}

static json_t *json_comparison(const struct comparison *comparison)
{
	json_t *changes = json_array();

	vec_for_each(change, &comparison->changes)
		json_array_append_new(
			changes,
			json_pack(
				"{so so sb ss sf sf so}", "guest", json_text(change->guest), "what",
				json_text(change->what), "certain", !change->is_unproven, "unit",
				figure_unit(change->kind), "base", change->sides[SIDE_BASE].value,
				"new", change->sides[SIDE_NEW].value, "percent",
				isinf(change_percent(change)) ? json_null()
							      : json_real(change_percent(change))));
	return json_pack("{so sI so so}", "changes", changes, "compared",
			 (json_int_t)comparison->compared_count, "not_comparable",
			 json_notes(&comparison->not_comparable), "warnings",
			 json_notes(&comparison->notes));
}

static int compare(struct comparer *comparer, const struct arguments *arguments)
{
	struct comparison *comparison = &comparer->comparison;
	const struct recording *recordings[SIDES];
	struct replay *replays[SIDES];

	comparer->views[SIDE_NEW].request = comparer->views[SIDE_BASE].request;

	for (int side = 0; side < SIDES; side++) {
		struct recording_view *view = &comparer->views[side];

		if (open_side(view, arguments->paths.at[side], arguments->ns_per_cycle))
			return -1;
		vec_for_each(text, &view->notes) {
			const char *path = arguments->paths.at[side];

			if (strncmp(*text, path, strlen(path)) != 0
				    ? note(&comparison->notes, "%s: %s", path, *text)
				    : note(&comparison->notes, "%s", *text))
				return -1;
		}
		recordings[side] = &view->pass.recording;
		replays[side] = &view->replay;
	}
	if (compare_runs(comparison, replays, &comparer->views[SIDE_BASE].request.query))
		return -1;
	if (comparer->page && comparison_page_write(comparer->page, comparison, replays,
						    &comparer->views[SIDE_BASE].request.query))
		return -1;
	return arguments->svg ? compare_plot_write(comparison, recordings, arguments->svg) : 0;
}

static int present(const struct comparer *comparer, bool as_json)
{
	bool is_blind = !comparer->comparison.compared_count || cannot_pass(comparer);
	int status = first_regression(comparer) ? STATUS_REGRESSED
		     : is_blind			? STATUS_CANNOT_TELL
						: STATUS_OK;

	if (as_json)
		return print_json(json_comparison(&comparer->comparison), status);
	print_text(comparer);
	return status;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { INPUT_OPTIONS,
						 EPISODE_OPTIONS,
						 JSON_OPTION,
						 SVG_OPTION,
						 { "html", required_argument, NULL, OPT_HTML },
						 { "guest", required_argument, NULL, OPT_GUEST },
						 { "vcpu", required_argument, NULL, OPT_VCPU },
						 { "task", required_argument, NULL, OPT_TASK },
						 { "fail-over", required_argument, NULL,
						   OPT_FAIL_OVER },
						 { 0 } };
	struct comparer comparer = { { { .request = VIEW_REQUEST(0, 0) },
				       { .request = VIEW_REQUEST(0, 0) } },
				     .limit_percent = -1 };
	struct option_parser parser = { "i:", options, take_option, &comparer, false };
	const struct arguments *arguments = parse_arguments(argc, argv, &parser);
	int status;

	if (arguments->paths.count != SIDES) {
		failure_set("name two runs, the base first; each is a directory or a host's file");
		return report_bad_usage();
	}
	status = compare(&comparer, arguments) ? report_failure()
					       : present(&comparer, arguments->json);
	comparison_free(&comparer.comparison);
	for (int side = 0; side < SIDES; side++)
		recording_view_close(&comparer.views[side]);
	return status;
}

const struct command compare_command = {
	"compare",
	"say what changed between two runs",
	"[OPTIONS] BASE NEW\n\n"
	"Compare causes, exits, steal time and latencies, and list what differs by more than it\n"
	"varies within the runs. Each run is a directory, or a host's file or text.\n\n"
	"  --fail-over PERCENT\n"
	"                    fail if any of those grew by more than PERCENT\n"
	"  --json            print the result as JSON\n"
	"  --html FILE       write one page with both runs on one scale\n"
	"  --svg FILE        draw the changes\n" EPISODE_USAGE
	"  --guest NAME      only this guest\n"
	"  --vcpu N          only this guest CPU\n"
	"  --task TASK       only the task with this name or PID\n"
	"  --tsc-khz KHZ     an x86 TSC's frequency, if the files do not give it\n\n"
	"Exit status: 0 done, 1 over the limit, 2 error, 3 too little to compare.\n\n"
	"Example: tracesync compare --fail-over 20 before/ after/\n",
	run,
};
