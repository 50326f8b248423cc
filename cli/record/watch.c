// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <unistd.h>

#include "base/access.h"
#include "explain/print.h"
#include "record/record.h"
#include "watch/span.h"
#include "watch/store.h"

#define KEEP_DEFAULT_NS (10 * NS_PER_S)

/* With a heartbeat's interval, this is less than the default time to keep. */
#define HANG_DEFAULT_MS 5000

/* An episode ends before its trigger, by as long as its program takes to write a marker. */
#define EXPLAINED_NS NS_PER_S

/* In memory, as the buffers were. */
#define RESCUE_TEMPLATE "/dev/shm/tracesync-XXXXXX"

/* From the process that has read a capture, after a tentative trigger. It is never an exit status.
 */
#define STATUS_NOTHING_LATE 100

struct capture {
	struct watcher *watcher;
	char directory[PATH_MAX], path[PATH_MAX + 16];
};

static struct long_text trigger_text(const struct watcher *watcher)
{
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "%s%s: %s",
		 watcher->triggering_guest ? "guest " : "the host",
		 watcher->triggering_guest ? watcher->triggering_guest->name : "",
		 watcher->trigger.text);
	return out;
}

static bool may_lack_trigger(const struct complete_span *span, const struct watcher *watcher)
{
	return span->cpu >= 0 && span_width(span->time) < watcher->trigger.age_ns;
}

static int judge_span(const struct complete_span *span, const struct watcher *watcher,
		      notes_t *notes)
{
	const struct request *request = &watcher->recorder->request;
	const char *kind = span->machine->parent ? "guest " : "the host",
		   *name = span->machine->parent ? span->machine->name : "";

	if (span_is_empty(span->time))
		return note(notes, "there is no time that all buffers hold; raise --keep");
	if (may_lack_trigger(span, watcher))
		return note(
			notes,
			"the trigger was noticed up to %s late, so its moment may be overwritten, and a wakeup below may be another; raise --keep",
			duration_text(watcher->trigger.age_ns, 0).text);
	if (span_width(span->time) >= request->keep_ns)
		return 0;
	if (span->cpu < 0)
		return note(
			notes,
			"that is less than --keep (%s), since the buffers of %s%s were started or enlarged only then",
			duration_text(request->keep_ns, 0).text, kind, name);
	return note(
		notes,
		"that is less than --keep (%s), since the buffer of CPU %d of %s%s had wrapped; trace fewer events, or raise --keep, -b or --max-buffer",
		duration_text(request->keep_ns, 0).text, span->cpu, kind, name);
}

static void present_span(const struct capture *capture, const struct complete_span *span,
			 json_t *json)
{
	const struct watcher *watcher = capture->watcher;
	bool is_empty = span_is_empty(span->time);
	notes_t notes = { 0 };
	json_t *object;

	judge_span(span, watcher, &notes);
	if (json) {
		object = json_pack("{so so so so}", "directory", json_text(capture->directory),
				   "trigger", json_text(watcher->trigger.text), "machine",
				   json_text(watcher->triggering_guest
						     ? watcher->triggering_guest->name
						     : "host"),
				   "warnings", json_notes(&notes));
		json_set_time(object, "complete_start", is_empty ? TIME_LIMIT : span->time.min,
			      false);
		json_set_time(object, "complete_end", is_empty ? TIME_LIMIT : span->time.max,
			      false);
		json_object_set_new(json, "capture", object);
	} else {
		if (!is_empty)
			printf("All buffers are complete from %s to %s (%s).\n",
			       seconds_text(span->time.min).text, seconds_text(span->time.max).text,
			       duration_text(span_width(span->time), 0).text);
		print_notes(&notes);
	}
	notes_free(&notes);
}

static struct filter trigger_filter(const struct watcher *watcher, struct span complete)
{
	struct filter filter = { .vcpu = -1, .time = { complete.min, TIME_LIMIT } };

	if (watcher->result == WAIT_TRIGGERED)
		filter.time.min =
			time_clamp((wide_t)complete.max - watcher->trigger.age_ns - EXPLAINED_NS);
	if (watcher->triggering_guest)
		filter.guest = watcher->triggering_guest->name;
	if (watcher->trigger.task[0])
		filter.task = watcher->trigger.task;
	return filter;
}

static bool has_guest(const struct recording *recording, const char *name)
{
	vec_for_each(machine, &recording->machines) {
		if (machine->parent && (!name || !strcmp(machine->name, name)))
			return true;
	}
	return false;
}

/* This process can no longer open the files by name, so it reads them anew through the pass's. */
static int reopen(struct recording *recording, const struct recording *files,
		  struct complete_span *span)
{
	vec_for_each(machine, &files->machines) {
		if (recording_add(recording, machine->file->path, dup(machine->file->fd), false))
			return -1;
	}
	recording_link_guests(recording);
	return complete_span_find(span, recording);
}

/* The worst wakeup of the trigger's task around its time, or -1 if the capture cannot tell. */
static int64_t worst_wakeup_ns(const struct watcher *watcher, const struct recording *files)
{
	struct recording_view view = { .request = VIEW_REQUEST(0, 0) };
	struct episode_query query = { EPISODE_WAKEUP, .kept = 1 };
	struct explanation explanation = { 0 };
	struct complete_span span;
	int64_t worst_ns = -1;

	if (!reopen(&view.pass.recording, files, &span) && !span_is_empty(span.time) &&
	    !may_lack_trigger(&span, watcher)) {
		view.request.filter = trigger_filter(watcher, span.time);
		if (!recording_view_start(&view, false) &&
		    !explain(&explanation, &view.replay, NULL, &query))
			worst_ns = MAX(
				MAX(explanation.all.max, episode_least(&explanation.most_proven)),
				span_width(explanation.unfinished.time));
	}
	progress_stop();
	explanation_free(&explanation);
	recording_view_close(&view);
	return worst_ns;
}

/* Whether a wakeup may be over its limit. If one is, the tentative trigger becomes that wakeup. */
static bool confirm_trigger(struct watcher *watcher, const struct recording *files)
{
	const struct request *request = &watcher->recorder->request;
	int machine = (int)(watcher->triggering_guest - request->guests.at) + 1;
	struct trigger *trigger = &watcher->trigger;

	vec_for_each(given, &request->choices) {
		int64_t worst_ns;

		if (given->choice.kind != TRIGGER_WAKEUP ||
		    (given->machine != machine && given->machine != ALL_GUESTS))
			continue;
		text_clean(trigger->task, sizeof(trigger->task), given->choice.text, SIZE_MAX);
		worst_ns = worst_wakeup_ns(watcher, files);
		if (worst_ns > given->choice.limit_ns)
			trigger_set_late(trigger, worst_ns);
		if (worst_ns > given->choice.limit_ns || worst_ns < 0)
			return true;
	}
	return false;
}

static int present_capture(const struct capture *capture, const struct recording *files,
			   json_t *json)
{
	struct recording_view view = { .request = VIEW_REQUEST(0, 0) };
	struct recording *recording = &view.pass.recording;
	struct complete_span span;
	int ret = reopen(recording, files, &span);

	if (!ret)
		present_span(capture, &span, json);
	if (!ret && !span_is_empty(span.time))
		view.request.filter = trigger_filter(capture->watcher, span.time);
	if (!ret && !json)
		printf("\nTrigger on %s\n", trigger_text(capture->watcher).text);
	if (!ret && has_guest(recording, view.request.filter.guest))
		ret = recording_view_start(&view, false) ||
		      explain_worst(&view, capture->watcher->trigger.late_ns, json);
	else if (!ret && !json)
		printf("The host's side is saved; to see what it did, run: tracesync analyze %s\n",
		       quoted(capture->path).text);
	recording_view_close(&view);
	return ret;
}

static int print_capture(const void *context, const struct pass *pass, const struct plan *plan)
{
	const struct capture *capture = context;
	json_t *json = NULL;
	int status;

	if (capture->watcher->trigger.is_tentative &&
	    !confirm_trigger(capture->watcher, &pass->recording))
		return STATUS_NOTHING_LATE;
	status = present_summary(capture->watcher->recorder, pass, plan, &json);
	if (present_capture(capture, &pass->recording, json))
		warn("the capture is saved, but cannot be explained: %s", failure());
	return json ? print_json(json, status) : status;
}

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
	if (watcher_wait(watcher))
		return report_failure();
	if (watcher->result == WAIT_INTERRUPTED) {
		warn("stopped (%s) without a trigger", watcher->trigger.text);
		return -1;
	}
	if (watcher_collect(watcher))
		return report_failure();
	watcher_disarm(watcher);
	if (!recorder->request.quiet || watcher->result == WAIT_LOST_GUEST)
		warn("%s a capture; the trigger was on %s",
		     watcher->trigger.is_tentative ? "checking" : "saving",
		     trigger_text(watcher).text);
	status = save(watcher, top);
	if (status == STATUS_NOTHING_LATE && !recorder->request.quiet)
		warn("no wakeup in it was over its limit, so it is not kept");
	while (recorder->notes.count > lasting_notes)
		free(recorder->notes.at[--recorder->notes.count]);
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

static int run(int argc, char **argv)
{
	struct recorder recorder = {
		{ .output = ".", .timeout_ms = HANG_DEFAULT_MS, .keep_ns = KEEP_DEFAULT_NS },
		.warn = warn
	};
	struct request *request = &recorder.request;
	int status;

	if (request_parse(request, argc, argv) || request_check_own(request) ||
	    (!request->help && !request->guests.count && fail("name a guest, as in -A 3")))
		status = report_bad_usage();
	else
		status = request->help ? print_usage() : watch(&recorder);
	recorder_free(&recorder);
	return status;
}

const struct command watch_command = {
	"watch",
	"on a host: keep the last seconds in memory, and save them when a spike comes",
	"[TRIGGER...] [OPTIONS] -A GUEST... [COMMAND...]\n\n"
	"Trace the host and its guests into overwriting buffers. A trigger on any machine stops them\n"
	"all; the buffers are then saved, synchronized and explained. SIGUSR1, the end of COMMAND and\n"
	"the loss of a guest are triggers too.\n\n"
	"  --mark TEXT           a trace_marker line with TEXT, on any machine\n"
	"  --wakeup TASK:TIME    a guest's TASK runs more than TIME after its timer or its wakeup\n"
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
