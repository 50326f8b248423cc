// SPDX-License-Identifier: LGPL-2.1-or-later
#include "record/record.h"
#include "session/environment.h"
#include "watch/store.h"

#define EVENTS_NAMED 4
#define GREETING_TIMEOUT_NS (3 * NS_PER_S)

/* After "trace-cmd record -C CLOCK -e" */
#define FIRST_EVENT_WORD 5

static void announce(const struct request *request)
{
	const char *separator = "; guest:";
	size_t guest_event_count = 0;

	if (request->has_stock_profile)
		warn("--profile without " PROFILE_NAMES " is trace-cmd's own option");
	if (request->quiet)
		return;
	fprintf(stderr, "tracesync: recording with clock %s", clean(request->clock).text);
	if (request->profiles) {
		fputs("; adding events (host:", stderr);
		for (size_t i = 0; i < MIN(request->host_event_count, EVENTS_NAMED); i++)
			fprintf(stderr, "%s %s", i ? "," : "",
				request->argv.at[FIRST_EVENT_WORD + 2 * i]);
		if (request->host_event_count > EVENTS_NAMED)
			fprintf(stderr, " and %zu more", request->host_event_count - EVENTS_NAMED);
		for (const struct added_event *event = added_events; event->system; event++) {
			if (!request->guests.count || !(event->guest & request->profiles) ||
			    guest_event_count++ >= EVENTS_NAMED)
				continue;
			fprintf(stderr, "%s %s", separator, event->name);
			separator = ",";
		}
		if (guest_event_count > EVENTS_NAMED)
			fputs(" and more", stderr);
		fputc(')', stderr);
	}
	fputc('\n', stderr);
}

static int print_summary(const void *recorder, const struct pass *pass, const struct plan *plan)
{
	json_t *json = NULL;
	int status = present_summary(recorder, pass, plan, &json);

	return json ? print_json(json, status) : status;
}

static int synchronize(const struct recorder *recorder)
{
	int status = confined_pass(recorder, progress_start, print_summary, recorder);

	return status < 0 ? STATUS_CANNOT_TELL : status;
}

static int record_with_tracecmd(struct recorder *recorder)
{
	int status;

	if (recorder_prepare(recorder))
		return report_failure();
	announce(&recorder->request);
	status = recorder_run(recorder);
	if (!status)
		return synchronize(recorder);
	if (recorder->has_host_trace)
		synchronize(recorder);
	return status;
}

/* What is fetched by then is still written, if the host's trace fails on the way. */
static int record_ourselves(struct watcher *watcher)
{
	struct recorder *recorder = watcher->recorder;
	int ret = watcher_arm(watcher);

	if (!ret)
		ret = watcher_wait(watcher) || watcher_collect(watcher);
	if (ret && spool_has_formats(&watcher->spool))
		ret = note(&recorder->notes, "the recording ends early: %s", failure());
	watcher_disarm(watcher);
	if (ret || store_files(watcher, recorder->request.output, true))
		return report_failure();
	if (tracecmd_check_reader(&recorder->tracecmd))
		note(&recorder->notes, "%s", failure());
	return synchronize(recorder);
}

/* Whether every guest's agent offers our own connection, and the plugin cannot serve them all. */
static bool needs_own_session(struct watcher *watcher, const char *no_plugin)
{
	if (watcher_open(watcher) || watcher_connect(watcher, GREETING_TIMEOUT_NS)) {
		if (*no_plugin)
			warn("our own connection is of no help: %s", failure());
		return false;
	}
	if (*no_plugin) {
		warn("%s, so tracesync will record over its own connection", no_plugin);
		return true;
	}
	vec_for_each(remote, &watcher->remotes) {
		if (!remote->has_plugin) {
			warn("guest %s has no trace-cmd that takes the plugin, so tracesync will record over its own connection",
			     remote->guest->name);
			return true;
		}
	}
	return false;
}

/* trace-cmd's connection cannot carry a guest's facts, so they are fetched over ours beforehand. */
static void close_keeping_facts(struct watcher *watcher, bool needs_facts)
{
	struct session *session = &watcher->recorder->session;
	struct writer facts = WRITER_INIT;

	vec_for_each(remote, &watcher->remotes) {
		if (needs_facts && remote->is_connected)
			take_guest_facts(watcher, remote);
	}
	SWAP(facts, session->machine_facts);
	watcher_close(watcher);
	session->machine_facts = facts;
}

static int record(struct recorder *recorder)
{
	bool has_tracecmd = !tracecmd_inspect(&recorder->tracecmd);
	struct watcher watcher = { .recorder = recorder };
	char no_plugin[FAILURE_MAX];
	int status = -1;

	snprintf(no_plugin, sizeof(no_plugin), "%s",
		 has_tracecmd ? recorder->tracecmd.refusal : failure());
	if (recorder->request.guests.count && !request_check_own(&recorder->request)) {
		if (needs_own_session(&watcher, no_plugin))
			status = record_ourselves(&watcher);
		close_keeping_facts(&watcher, status < 0);
	}
	if (status >= 0)
		return status;
	if (has_tracecmd)
		return record_with_tracecmd(recorder);
	failure_set("%s", no_plugin);
	return report_failure();
}

static int run(int argc, char **argv)
{
	struct recorder recorder = { { .output = DEFAULT_INPUT, .timeout_ms = DEFAULT_TIMEOUT_MS },
				     .warn = warn };
	int status;

	if (request_parse(&recorder.request, argc, argv))
		status = report_bad_usage();
	else if (recorder.request.help)
		status = print_usage();
	else
		status = record(&recorder);
	recorder_free(&recorder);
	return status;
}

const struct command record_command = {
	"record",
	"on a host: record it and its guests on one timeline",
	"[OPTIONS] [TRACE-CMD RECORD'S ARGUMENTS] [COMMAND...]\n\n"
	"Run trace-cmd record with the tracesync protocol, then synchronize its files.\n"
	"Without a COMMAND, it records until Ctrl-C. Where the plugin cannot load, it records\n"
	"over its own connection to tracesync agent.\n\n"
	"  -A [NAME@]CID[:PORT]  record this guest too; the options after it are the guest's\n"
	"  -A NAME@unix:PATH     the same, through a VMM's Unix socket, as with Firecracker\n"
	"  -o FILE               the host's file (default: trace.dat); put it before -A\n"
	"  -C CLOCK              the trace clock (default: x86-tsc where there is one)\n"
	"  --tsync-interval MS   also probe every MS milliseconds, not only at start and end\n"
	"  --method METHOD       use only this evidence: kvm, ptp_kvm, exits, roundtrip, or a list of them\n"
	"  --profile NAME        also add the events for " PROFILE_NAMES ", or for a list of them\n"
	"  --no-default-events   do not add the KVM, scheduler and interrupt events\n"
	"  --guest-timeout SECS  give up on a guest that is silent this long (default: 30)\n"
	"  --json                print the summary as JSON, and all else to standard error\n\n"
	"Exit status: 0 synchronized, 2 error, 3 recorded but not synchronized, or trace-cmd's own.\n\n"
	"Example: sudo tracesync record -A web@3 -e irq sleep 5\n",
	run,
};
