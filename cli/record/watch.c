// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <unistd.h>

#include "base/access.h"
#include "present.h"
#include "record/capture.h"
#include "watch/store.h"

#define KEEP_DEFAULT_NS (10 * NS_PER_S)

/* With a heartbeat's interval, this is less than the default time to keep. */
#define HANG_DEFAULT_MS 5000

/* In memory, as the buffers were. */
#define RESCUE_TEMPLATE "/dev/shm/tracesync-XXXXXX"

static int store_in_directory(struct capture *capture)
{
	snprintf(capture->path, sizeof(capture->path), "%s/" DEFAULT_INPUT, capture->directory);
	return store_files(capture->watcher,
			   capture->path + (strcmp(capture->directory, ".") ? 0 : strlen("./")),
			   false);
}

static int synchronize(const struct capture *capture, const char *top)
{
	int status =
		confined_pass(capture->watcher->recorder, progress_start, print_capture, capture);

	if (status == STATUS_NOTHING_LATE) {
		store_remove(capture->watcher, capture->path);
		if (strcmp(capture->directory, top) != 0)
			rmdir(capture->directory);
	}
	return status < 0 ? STATUS_CANNOT_TELL : status;
}

static int make_rescue_directory(char *template)
{
	if (!mkdtemp(template))
		return fail("%s: %m", RESCUE_TEMPLATE);
	return give_directory_to_sudo_user(template);
}

/* Returns -1 if it could be written nowhere. */
static int try_saving(struct watcher *watcher, const char *top)
{
	struct capture capture = { .watcher = watcher };

	if (!capture_directory_make(top, watcher->recorder->request.count, capture.directory) &&
	    !store_in_directory(&capture))
		return synchronize(&capture, top);
	report_failure();
	if (strcmp(capture.directory, top) != 0)
		rmdir(capture.directory);
	strcpy(capture.directory, RESCUE_TEMPLATE);
	if (make_rescue_directory(capture.directory) || store_in_directory(&capture)) {
		rmdir(capture.directory);
		report_failure();
		return -1;
	}
	if (synchronize(&capture, top) == STATUS_NOTHING_LATE)
		return STATUS_NOTHING_LATE;
	warn("what the stopped buffers held is kept in memory, until a reboot. Make room, and fetch it with: mv %s %s/",
	     capture.directory, quoted(top).text);
	return STATUS_ERROR;
}

static int save(struct watcher *watcher, const char *top)
{
	int status;

	while ((status = try_saving(watcher, top)) < 0) {
		warn("what the stopped buffers held is kept in this process. Make room in %s, and fetch it with: kill -USR1 %d",
		     quoted(top).text, getpid());
		if (!watcher_pause(watcher))
			return STATUS_ERROR;
	}
	return status;
}

static void announce(const struct watcher *watcher)
{
	const struct request *request = &watcher->recorder->request;

	if (request->quiet)
		return;
	fprintf(stderr,
		"tracesync: waiting for a trigger, or kill -USR1 %d; keeping %s. Buffers: host %" PRId64
		" KiB",
		getpid(), duration_text(request->keep_ns, 0).text,
		ring_total_kb(&watcher->tracer.ring));
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected)
			fprintf(stderr, ", guest %s %" PRId64 " KiB", remote->guest->name,
				remote->buffer_kb);
	}
	fprintf(stderr, " (at most %" PRId64 " MiB a machine, and 1/%d of its memory)\n",
		request->max_bytes >> 20, RING_MEMORY_PART);
}

/* The buffers run on during a look, so no episode falls between two. Returns its status. */
static int look(struct watcher *watcher, const char *top)
{
	int status = watcher_look(watcher) ? report_failure() : save(watcher, top);

	if (status == STATUS_NOTHING_LATE)
		watcher_drop_older(watcher);
	return status;
}

static int stop_and_save(struct watcher *watcher, const char *top)
{
	bool is_quiet = watcher->recorder->request.quiet;
	int status;

	if (watcher_collect(watcher))
		return report_failure();
	watcher_disarm(watcher);
	if (!is_quiet || watcher->result == WAIT_LOST_GUEST)
		warn("%s a capture; the trigger was on %s",
		     watcher->trigger.is_tentative ? "checking" : "saving",
		     trigger_text(watcher).text);
	status = save(watcher, top);
	if (status == STATUS_NOTHING_LATE && !is_quiet)
		warn("no %s in it was over its limit, so it is not kept",
		     watcher->trigger.stalled_pid ? "stall" : "wakeup");
	return status;
}

/* Returns its status, or -1 if there was no capture. */
static int capture_one(struct watcher *watcher, const char *top)
{
	struct recorder *recorder = watcher->recorder;
	size_t lasting_notes = recorder->notes.count;
	int status;

	if (watcher_connect(watcher, recorder->request.timeout_ms * NS_PER_MS) ||
	    watcher_arm(watcher))
		return report_failure();
	announce(watcher);
	do {
		if (watcher_wait(watcher))
			return report_failure();
		if (watcher->result == WAIT_INTERRUPTED) {
			warn("stopped (%s) without a trigger", watcher->trigger.text);
			return -1;
		}
		status = watcher->result == WAIT_LOOK_DUE ? look(watcher, top)
							  : stop_and_save(watcher, top);
		while (recorder->notes.count > lasting_notes)
			free(recorder->notes.at[--recorder->notes.count]);
	} while (status == STATUS_NOTHING_LATE && watcher->result == WAIT_LOOK_DUE);
	watcher_disarm(watcher);
	return status;
}

static int watch(struct recorder *recorder)
{
	struct watcher watcher = { .recorder = recorder };
	const char *top = recorder->request.output;
	int worst = watcher_open(&watcher) || capture_directory_check(top) ? report_failure()
									   : STATUS_OK;

	for (int64_t done = 0; worst != STATUS_ERROR && done < MAX(recorder->request.count, 1);
	     done++) {
		int status;

		do
			status = capture_one(&watcher, top);
		while (status == STATUS_NOTHING_LATE);
		worst = worse_status(worst, MAX(status, STATUS_OK));
		if (status < 0 || watcher.result == WAIT_COMMAND_ENDED)
			break;
	}
	watcher_close(&watcher);
	return worst;
}

static int check_triggers(const struct request *request)
{
	const struct asked_episodes *asked = &request->asked;
	bool has_stall = false, needs_guest = asked->profile;

	vec_for_each(given, &request->choices) {
		has_stall |= given->choice.kind == TRIGGER_STALL;
		needs_guest |= given->choice.kind == TRIGGER_WAKEUP;
	}
	if (asked->key && !asked->start_text)
		return fail("--key pairs the ends of spans, so give --between too");
	if (asked->limit_ns && !asked->profile && !asked->start_text)
		return fail(
			"--over is the limit for --block, --net or --between, so give one of them");
	if (!request->guests.count && (needs_guest || !has_stall))
		return fail("name a guest, as in -A 3%s",
			    needs_guest ? "" : ", or watch the host alone with --stall");
	return 0;
}

static int run(int argc, char **argv)
{
	struct recorder recorder = {
		{ .output = ".", .timeout_ms = HANG_DEFAULT_MS, .keep_ns = KEEP_DEFAULT_NS },
		.warn = warn
	};
	struct request *request = &recorder.request;
	int status;

	if (request_parse(request, argc, argv) || request_check_own(request) ||
	    (!request->help && check_triggers(request)))
		status = report_bad_usage();
	else
		status = request->help ? print_usage() : watch(&recorder);
	recorder_free(&recorder);
	return status;
}

const struct command watch_command = {
	"watch",
	"on a host: keep the last seconds in memory, and save them when a spike comes",
	"[TRIGGER...] [OPTIONS] [-A GUEST...] [COMMAND...]\n\n"
	"Trace the host and its guests into overwriting buffers. A trigger on any machine stops them\n"
	"all; the buffers are then saved, synchronized and explained. SIGUSR1, the end of COMMAND and\n"
	"the loss of a guest are triggers too.\n\n"
	"  --mark TEXT           a trace_marker line with TEXT, on any machine\n"
	"  --wakeup TASK:TIME    a guest's TASK runs more than TIME after its timer or its wakeup\n"
	"  --stall [VM:]TIME     a vCPU wants to run and does not for TIME; this needs no guest\n"
	"  --over TIME           one of the episodes that are asked about takes longer than TIME\n"
	"  --block, --net, --between START END, --key NAME\n"
	"                        ask about those episodes, as for explain, in place of wakeups\n"
	"  --on EVENT            that event, or 'EVENT if FILTER'; after -A, in that guest\n"
	"  -A GUEST              as for record; the -e, -f, -b and -C after it are the guest's\n"
	"  -o DIR                where captures go (default: here); none is ever replaced\n"
	"  --keep TIME           how far back the buffers are to reach (default: 10s)\n"
	"  --count N             take N captures, in numbered directories\n"
	"  --max-buffer MIB      the cap on one machine's buffers (default: 1024)\n"
	"  --guest-timeout SECS  a guest that is silent this long hangs (default: 5)\n"
	"  --profile NAME        also add the events for " PROFILE_NAMES ", or for a list of them\n"
	"  --json                print each capture as JSON, and all else to standard error\n\n"
	"It also takes record's --method, --no-default-events and --tsync-interval.\n"
	"Exit status: 0 synchronized or interrupted, 2 error, 3 saved but a guest is missing or not\n"
	"synchronized.\n\n"
	"Example: sudo tracesync watch --wakeup cyclictest:500us -o spike -A web@3\n",
	run,
};
