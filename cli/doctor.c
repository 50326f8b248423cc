// SPDX-License-Identifier: LGPL-2.1-or-later
#include <unistd.h>

#include "cli.h"
#include "probe/doctor.h"
#include "session/unix.h"

#define FIRST_GUEST_CID 3

static const char *const health_names[] = { "ok", "warning", "missing" };

enum {
	OPT_LATENCY = OPT_OWN,
};

struct doctor_request {
	struct doctor doctor;
	bool audits;
	const char *vm, *path;
};

static int take_agent(struct doctor *doctor, const char *value)
{
	const char *port = strchr(value, ':'), *path = strstr(value, UNIX_PREFIX);
	char cid[32];

	if (doctor->cid || doctor->unix_path)
		return fail("give one agent at a time");
	if (path && (path == value || path[-1] == '@'))
		return unix_parse(path + strlen(UNIX_PREFIX), &doctor->unix_path, &doctor->port);
	snprintf(cid, sizeof(cid), "%.*s", (int)strcspn(value, ":"), value);
	doctor->port = AGENT_PORT;
	if (parse_integer(cid, FIRST_GUEST_CID, UINT32_MAX - 1, &doctor->cid) ||
	    (port && parse_integer(port + 1, 1, UINT32_MAX - 1, &doctor->port)))
		return fail("an agent is CID[:PORT] or unix:PATH[:PORT]: %s", failure());
	return 0;
}

/* Plain arguments come after all options. */
static int take_option(void *context, int option, const char *value)
{
	struct doctor_request *request = context;
	const char **slot;

	request->audits |= option == OPT_LATENCY;
	if (option)
		return 0;
	if (!request->audits)
		return take_agent(&request->doctor, value);
	slot = !access(value, F_OK) || strchr(value, '/') ? &request->path : &request->vm;
	if (*slot)
		return fail("--latency takes one VM and one recording at most");
	*slot = value;
	return 0;
}

static void print_checks(const struct doctor *doctor)
{
	static const enum colour colours[] = { GREEN, YELLOW, RED };

	vec_for_each(check, &doctor->checks) {
		printf("%s%-8s%s %-14s %s\n", colour_on(colours[check->health]).text,
		       health_names[check->health], colour_off(), check->name,
		       clean(check->detail).text);
		if (check->remedy)
			printf("%24s$ %s\n", "", check->remedy);
	}
	printf("Accuracy to expect: %s.\n", doctor->accuracy);
}

static json_t *json_doctor(const struct doctor *doctor)
{
	json_t *checks = json_array();

	vec_for_each(check, &doctor->checks)
		json_array_append_new(checks,
				      json_pack("{ss ss so ss?}", "name", check->name, "status",
						health_names[check->health], "detail",
						json_text(check->detail), "remedy", check->remedy));
	return json_pack("{sb sb so ss}", "host", doctor->is_host, "guest", doctor->is_guest,
			 "checks", checks, "accuracy", doctor->accuracy);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		HELP_OPTION, JSON_OPTION, { "latency", no_argument, NULL, OPT_LATENCY }, { 0 }
	};
	struct doctor_request request = { 0 };
	struct option_parser parser = { "", options, take_option, &request, true };
	bool as_json = parse_arguments(argc, argv, &parser)->json;
	struct doctor doctor = request.doctor;
	int status;

	if (request.audits)
		return run_audit(request.vm, request.path, as_json);
	doctor_examine(&doctor);
	status = doctor.worst == HEALTH_MISSING ? 1 : STATUS_OK;
	if (as_json)
		status = print_json(json_doctor(&doctor), status);
	else
		print_checks(&doctor);
	vec_free(&doctor.checks);
	free(doctor.unix_path);
	return status;
}

const struct command doctor_command = {
	"doctor",
	"say what this host or guest has and lacks",
	"[--json] [CID[:PORT] | unix:PATH[:PORT]]\n"
	"       tracesync doctor --latency [--json] [VM] [FILE]\n\n"
	"Check what recording needs, and say how to fix each gap. With a CID or a VMM's Unix\n"
	"socket, also try to reach that guest's agent; without one, no socket is opened.\n\n"
	"  --latency  audit this host and its VMs for low latency instead; or those of the recording FILE\n"
	"  --json     print the result as JSON\n\n"
	"Exit status: 0 ready, 1 something is missing or, with --latency, flagged, 2 error.\n\n"
	"Example: sudo tracesync doctor 3\n",
	run,
};
