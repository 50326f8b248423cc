// SPDX-License-Identifier: LGPL-2.1-or-later
#include <unistd.h>

#include "explain/print.h"
#include "record/capture.h"
#include "watch/span.h"

/* An episode ends before its trigger, by as long as its program takes to write a marker. */
#define EXPLAINED_NS NS_PER_S

/* So many of the worst episodes are looked through for one that we did not cause ourselves. */
#define CANDIDATES 100

struct long_text trigger_text(const struct watcher *watcher)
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

static struct episode_query asked_query(const struct watcher *watcher)
{
	const struct asked_episodes *asked = &watcher->recorder->request.asked;
	enum episode_kind kind = asked->start_text		? EPISODE_SPAN
				 : asked->profile == PROFILE_IO ? EPISODE_BLOCK
				 : asked->profile		? EPISODE_PACKET
								: EPISODE_WAKEUP;

	if (watcher->trigger.stalled_pid)
		return (struct episode_query){ .kind = EPISODE_STALL };
	if (watcher->trigger.task[0])
		return (struct episode_query){ .kind = EPISODE_WAKEUP };
	return (struct episode_query){ kind, asked->start_text, asked->end_text,
				       .key = asked->key };
}

/* What the trigger asks of a capture, whose buffers are all @complete in that span. */
static void aim(struct recording_view *view, const struct capture *capture, struct span complete)
{
	const struct watcher *watcher = capture->watcher;
	struct filter *filter = &view->request.filter;
	/* The buffers also hold our own start, which no trigger watched. */
	int64_t before_trigger_ns =
		MIN(EXPLAINED_NS, time_add(watcher->waited_ns, watcher->trigger.late_ns));

	view->request.query = asked_query(watcher);
	if (span_is_empty(complete))
		return;
	filter->time.min = complete.min;
	if (watcher->result == WAIT_TRIGGERED)
		filter->time.min = time_clamp((wide_t)complete.max - watcher->trigger.age_ns -
					      before_trigger_ns);
	if (watcher->triggering_guest)
		filter->guest = watcher->triggering_guest->name;
	if (watcher->trigger.stalled_pid)
		filter->guest = capture->stalled_pid.text;
	if (watcher->trigger.task[0])
		filter->task = watcher->trigger.task;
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

/* Explain what the trigger asks about. Close both even after a failure. */
static int study(const struct capture *capture, const struct recording *files,
		 struct recording_view *view, struct explanation *explanation)
{
	struct complete_span span;
	int ret = reopen(&view->pass.recording, files, &span);

	if (ret || span_is_empty(span.time) || may_lack_trigger(&span, capture->watcher))
		return ret ?: fail("its buffers do not reach back to the trigger; raise --keep");
	aim(view, capture, span.time);
	view->request.query.kept = CANDIDATES;
	ret = recording_view_start(view, false)
		      ?: explain(explanation, &view->replay, NULL, &view->request.query);
	progress_stop();
	return ret;
}

/* The worst wakeup of the trigger's task around its time, or -1 if the capture cannot tell. */
static int64_t worst_wakeup_ns(const struct capture *capture, const struct recording *files)
{
	struct recording_view view = { .request = VIEW_REQUEST(0, 0) };
	struct explanation explanation = { 0 };
	int64_t worst_ns = -1;

	if (!study(capture, files, &view, &explanation))
		worst_ns = MAX(MAX(explanation.all.max, episode_least(&explanation.most_proven)),
			       span_width(explanation.unfinished.time));
	explanation_free(&explanation);
	recording_view_close(&view);
	return worst_ns;
}

/* One that has no end yet will be whole at the next look, unless it outlasts what is kept. */
static const struct episode *find_slow(const struct explanation *explanation, int64_t limit_ns,
				       int64_t keep_ns)
{
	const struct explained *slowest = NULL;

	vec_for_each(each, &explanation->worst) {
		if (span_width(each->episode.time) >
			    (slowest ? span_width(slowest->episode.time) : limit_ns) &&
		    !(each->shares.at->step.cause->traits & CAUSE_IS_TRACING))
			slowest = each;
	}
	if (slowest)
		return &slowest->episode;
	return span_width(explanation->unfinished.time) > MAX(limit_ns, keep_ns)
		       ? &explanation->unfinished
		       : NULL;
}

/* Whether an episode may be over @limit_ns. If one is, the trigger becomes that episode. */
static bool confirm_episode(struct capture *capture, const struct recording *files,
			    int64_t limit_ns)
{
	struct recording_view view = { .request = VIEW_REQUEST(0, 0) };
	struct watcher *watcher = capture->watcher;
	struct explanation explanation = { 0 };
	bool cannot_tell = study(capture, files, &view, &explanation);
	const struct episode *slow =
		cannot_tell ? NULL
			    : find_slow(&explanation, limit_ns, watcher->recorder->request.keep_ns);

	if (slow) {
		capture->slow = slow->time;
		snprintf(watcher->trigger.text, sizeof(watcher->trigger.text),
			 "a %s%s%.100s took %s", episode_words[slow->kind].name,
			 slow->vm ? " of " : "", slow->vm ? slow->vm->title : "",
			 duration_text(span_width(slow->time), 0).text);
	}
	explanation_free(&explanation);
	recording_view_close(&view);
	return cannot_tell || slow;
}

/* Whether a wakeup may be over its limit. If one is, the tentative trigger becomes that wakeup. */
static bool confirm_wakeup(const struct capture *capture, const struct recording *files)
{
	struct watcher *watcher = capture->watcher;
	const struct request *request = &watcher->recorder->request;
	int machine = (int)(watcher->triggering_guest - request->guests.at) + 1;
	struct trigger *trigger = &watcher->trigger;

	vec_for_each(given, &request->choices) {
		int64_t worst_ns;

		if (given->choice.kind != TRIGGER_WAKEUP ||
		    (given->machine != machine && given->machine != ALL_GUESTS))
			continue;
		text_clean(trigger->task, sizeof(trigger->task), given->choice.text, SIZE_MAX);
		worst_ns = worst_wakeup_ns(capture, files);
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
	if (!ret)
		aim(&view, capture, span.time);
	/* Of those that were going on in its middle, it is the worst. */
	if (capture->slow.max)
		view.request.filter.time =
			span_of(capture->slow.min + span_width(capture->slow) / 2);
	if (!ret && !json)
		printf("\nTrigger on %s\n", trigger_text(capture->watcher).text);
	if (!ret && (!capture->watcher->triggering_guest ||
		     has_guest(recording, view.request.filter.guest)))
		ret = recording_view_start(&view, false) ||
		      explain_worst(&view, capture->watcher->trigger.late_ns, json);
	else if (!ret && !json)
		printf("The host's side is saved; to see what it did, run: tracesync analyze %s\n",
		       quoted(capture->path).text);
	recording_view_close(&view);
	return ret;
}

static bool is_confirmed(struct capture *capture, const struct recording *files)
{
	const struct watcher *watcher = capture->watcher;
	const struct trigger *trigger = &watcher->trigger;

	snprintf(capture->stalled_pid.text, sizeof(capture->stalled_pid.text), "%d",
		 trigger->stalled_pid);
	if (watcher->result == WAIT_LOOK_DUE)
		return confirm_episode(capture, files, watcher->recorder->request.asked.limit_ns);
	if (trigger->stalled_pid)
		return confirm_episode(capture, files, trigger->stall_limit_ns);
	return !trigger->is_tentative || confirm_wakeup(capture, files);
}

int print_capture(const void *context, const struct pass *pass, const struct plan *plan)
{
	struct capture capture = *(const struct capture *)context;
	json_t *json = NULL;
	int status;

	if (!is_confirmed(&capture, &pass->recording))
		return STATUS_NOTHING_LATE;
	status = present_summary(capture.watcher->recorder, pass, plan, &json);
	if (present_capture(&capture, &pass->recording, json))
		warn("the capture is saved, but cannot be explained: %s", failure());
	return json ? print_json(json, status) : status;
}
