// SPDX-License-Identifier: LGPL-2.1-or-later
#include "replay/window.h"
#include "sync/memory.h"
#include "view.h"

/* Three years of seconds, or a few hundredths of a second of cycles. */
#define UPTIME_MAX_S 100000000

static int take_query(struct episode_query *query, int option, const char *value)
{
	if (query->kind != EPISODE_WAKEUP)
		return fail("give one of --block, --net and --between");
	query->kind = option == OPT_BLOCK ? EPISODE_BLOCK
		      : option == OPT_NET ? EPISODE_PACKET
					  : EPISODE_SPAN;
	if (option != OPT_BETWEEN)
		return 0;
	query->start_text = value;
	query->end_text = take_second_value();
	return *value && *query->end_text
		       ? 0
		       : fail("--between takes two texts: that of a span's first marker, and that of its last");
}

int view_take_option(void *context, int option, const char *value)
{
	struct view_request *request = &((struct recording_view *)context)->request;
	int64_t number;

	switch (option) {
	case OPT_VCPU:
		if (parse_integer(value, 0, DAT_CPUS_MAX - 1, &number))
			return fail("--vcpu: %s", failure());
		request->filter.vcpu = (int)number;
		return 0;
	case OPT_KEY:
		request->query.key = value;
		return *value ? 0 : fail("--key takes the name of a field, such as id");
	case OPT_NET:
	case OPT_BLOCK:
	case OPT_BETWEEN:
		return take_query(&request->query, option, value);
	case OPT_EVENTS:
		return vec_push(&request->logs, value);
	case OPT_GUEST:
		request->filter.guest = value;
		return 0;
	case OPT_TASK:
		request->filter.task = value;
		return 0;
	default:
		*(option == OPT_START	 ? &request->start
		  : option == OPT_END	 ? &request->end
		  : option == OPT_AROUND ? &request->around
					 : &request->within) = value;
		return request->around && (request->start || request->end)
			       ? fail("give --around, or --start and --end, not both")
			       : 0;
	}
}

static int parse_time(const struct host_clock *clock, const char *option, const char *text,
		      int64_t *time)
{
	if (!text)
		return 0;
	if (!clock->ns_per_tick && parse_integer(text, 0, TIME_LIMIT, time))
		return fail("%s: times are in cycles without --tsc-khz, and %s", option, failure());
	if (clock->ns_per_tick && parse_duration(text, time))
		return fail("%s: %s", option, failure());
	return 0;
}

/* Without TSC2NSEC trace-cmd shows cycles, even where we know the frequency. */
static int parse_instant(const struct recording_view *view, const struct host_clock *clock,
			 const char *option, const char *text, int64_t *time)
{
	const struct dat_timing *host = &recording_host(&view->pass.recording)->timing;
	struct dat_timing ours = host_clock_timing(clock, &view->pass.recording);
	int64_t cycles;

	if (!text || !clock->counts_cycles || host->tsc2nsec.mult ||
	    parse_integer(text, UPTIME_MAX_S, TIME_LIMIT, &cycles))
		return parse_time(clock, option, text, time);
	*time = shown_time(&ours, cycles - host->offset_shown);
	return 0;
}

static int parse_times(struct recording_view *view, const struct host_clock *clock)
{
	struct view_request *request = &view->request;
	struct span *time = &request->filter.time;
	int64_t around = 0, within = request->within_ns;

	if (parse_instant(view, clock, "--start", request->start, &time->min) ||
	    parse_instant(view, clock, "--end", request->end, &time->max) ||
	    parse_instant(view, clock, "--around", request->around, &around) ||
	    parse_time(clock, "--within", request->within, &within))
		return -1;
	if (request->within && !request->around)
		return fail("--within needs --around");
	if (request->around)
		*time = span_widen(span_of(around), within);
	return span_is_empty(*time) ? fail("--start is after --end") : 0;
}

static int check_times(const struct recording_view *view)
{
	struct span recorded = replay_span(&view->replay);

	if (span_is_empty(recorded) ||
	    !span_is_empty(span_meet(recorded, view->replay.filter.time)))
		return 0;
	return fail("that time is outside the recording, which runs from %s to %s",
		    replay_time_text(&view->replay, recorded.min).text,
		    replay_time_text(&view->replay, recorded.max).text);
}

static bool has_unproven_times(const struct vm *vm)
{
	vec_for_each(vcpu, &vm->cpus) {
		if (vcpu->selected && (vm->verdict->cpus.at[vcpu->cpu].result.uncertain ||
				       !span_is_bounded(vcpu->error)))
			return true;
	}
	return false;
}

static int gather_notes(struct recording_view *view)
{
	int ret = 0;

	vec_for_each(vm, &view->replay.vms) {
		const struct verdict *verdict = vm->verdict;

		if (!vm->guest || !vm->selected)
			continue;
		if (verdict->kind == IN_SYNC && has_unproven_times(vm))
			ret |= note(
				&view->notes,
				"guest %s: some times are not proven, near a step of its clock or on a CPU "
				"without evidence; tracesync check says which",
				vm->name);
		else if (verdict->kind != IN_SYNC)
			ret |= note(&view->notes, "guest %s: %s: %s%s%.500s", vm->name,
				    verdict_text(verdict->kind), verdict->cause,
				    verdict->repairable ? ". Run: tracesync sync" : "",
				    verdict->repairable
					    ? recording_arguments(&view->pass.recording, false).text
					    : "");
	}
	if (replay_counts_cycles(&view->replay))
		ret |= note(
			&view->notes,
			"figures are in cycles, since nothing gives the TSC's frequency; give --tsc-khz");
	return ret | notes_append(&view->notes, &view->pass.evidence.notes) |
	       notes_append(&view->notes, &view->replay.notes) |
	       notes_append(&view->notes, &view->logs.notes);
}

static int open_replay(struct recording_view *view, bool all_formats)
{
	/* A window needs files that show seconds. */
	static const struct host_clock seconds = { .ns_per_tick = RATE_ONE };
	struct view_request *request = &view->request;

	if (request->margin_ns && !request->logs.count &&
	    (request->start || request->end || request->around) && !parse_times(view, &seconds) &&
	    replay_open_window(&view->replay, &view->pass, &request->filter, all_formats,
			       request->margin_ns))
		return 0;
	if (pass_view(&view->pass) ||
	    (view->pass.recording.has_text && sync_in_memory(&view->pass)) ||
	    parse_times(view, pass_clock(&view->pass)))
		return -1;
	return replay_open(&view->replay, &view->pass, &request->filter, all_formats);
}

int recording_view_open(struct recording_view *view, const struct arguments *arguments,
			bool all_formats)
{
	view->pass.recording.may_lack_host = true;
	return open_recording(&view->pass.recording, arguments, false)
		       ? -1
		       : recording_view_start(view, all_formats);
}

int recording_view_start(struct recording_view *view, bool all_formats)
{
	if (view->request.query.key && view->request.query.kind != EPISODE_SPAN)
		return fail("--key pairs the ends of spans, so give --between too");
	if (open_replay(view, all_formats) || check_times(view) ||
	    logs_open(&view->logs, &view->replay, view->request.logs.at, view->request.logs.count))
		return -1;
	vec_for_each(log, &view->logs.logs) {
		if (inputs_add(&view->pass.recording.inputs, log->path))
			return -1;
	}
	progress_start(recording_event_bytes(&view->pass.recording));
	return gather_notes(view);
}

void recording_view_close(struct recording_view *view)
{
	progress_stop();
	notes_free(&view->notes);
	logs_close(&view->logs);
	replay_close(&view->replay);
	pass_free(&view->pass);
	vec_free(&view->request.logs);
}

void view_warn(const struct recording_view *view)
{
	vec_for_each(text, &view->notes)
		warn("warning: %s", *text);
}
