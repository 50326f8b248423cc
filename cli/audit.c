// SPDX-License-Identifier: LGPL-2.1-or-later
/* tracesync doctor --latency */
#include "advice/audit.h"
#include "facts/gather.h"
#include "view.h"

static void print_warning(const struct audit_result *result, const struct replay *replay)
{
	printf("%swarning%s %s, %s: %s.", colour_on(YELLOW).text, colour_off(),
	       result->vm.text[0] ? result->vm.text : "host", result->name,
	       clean(result->detail).text);
	if (result->cost)
		printf(" Its findings cost %s in this recording.",
		       replay_duration_text(replay, result->cost).text);
	putchar('\n');
	if (result->command[0])
		printf("        $ %s\n", result->command);
}

/* The good results of one VM are next to each other, and share a line. */
static void print_audit(const audit_t *audit, const struct replay *replay)
{
	const char *on_line = NULL;

	vec_for_each(result, audit) {
		if (result->is_bad) {
			print_warning(result, replay);
		} else if (on_line && !strcmp(on_line, result->vm.text)) {
			printf(", %s", result->name);
		} else {
			printf("%s%sok%s      %s: %s", on_line ? "\n" : "", colour_on(GREEN).text,
			       colour_off(), result->vm.text[0] ? result->vm.text : "host",
			       result->name);
			on_line = result->vm.text;
		}
	}
	fputs(on_line ? "\n" : "", stdout);
}

static json_t *json_audit(const audit_t *audit, const struct replay *replay)
{
	json_t *checks = json_array();

	vec_for_each(result, audit) {
		json_t *check = json_pack(
			"{ss so ss so so}", "name", result->name, "vm",
			result->vm.text[0] ? json_text(result->vm.text) : json_null(), "status",
			result->is_bad ? "warning" : "ok", "detail",
			result->is_bad ? json_text(result->detail) : json_null(), "remedy",
			result->command[0] ? json_text(result->command) : json_null());

		json_set_time(check, "cost", replay ? result->cost : TIME_LIMIT,
			      replay && replay_counts_cycles(replay));
		json_array_append_new(checks, check);
	}
	return json_pack("{so}", "checks", checks);
}

static int audit_host(audit_t *audit, const char *vm)
{
	struct writer text = WRITER_INIT;
	struct facts facts = { 0 };
	int ret;

	facts_gather_host(&text, "");
	ret = facts_parse_copy(&facts, &text) ?: audit_latency(audit, &facts, vm, NULL);
	facts_free(&facts);
	vec_free(&text.bytes);
	return ret;
}

static int audit_recording(audit_t *audit, struct recording_view *view, const char *path,
			   const char *vm)
{
	struct arguments arguments = { 0 };
	struct analysis analysis = { 0 };
	int ret;

	view->request.filter.guest = vm;
	ret = vec_push(&arguments.paths, path) ?: recording_view_open(view, &arguments, false) ?:
	      analyze(&analysis, &view->replay, &(struct analysis_request){ .covers_host = false }) ?:
	      audit_latency(audit, &view->replay.facts, vm, &analysis);
	progress_stop();
	analysis_free(&analysis);
	vec_free(&arguments.paths);
	return ret;
}

int run_audit(const char *vm, const char *path, bool as_json)
{
	struct recording_view view = { .request = VIEW_REQUEST(0, 0) };
	const struct replay *replay = path ? &view.replay : NULL;
	audit_t audit = { 0 };
	int status;

	if (path ? audit_recording(&audit, &view, path, vm) : audit_host(&audit, vm)) {
		status = report_failure();
	} else {
		status = audit.count && audit.at->is_bad ? 1 : STATUS_OK;
		if (as_json)
			status = print_json(json_audit(&audit, replay), status);
		else
			print_audit(&audit, replay);
	}
	vec_free(&audit);
	recording_view_close(&view);
	return status;
}
