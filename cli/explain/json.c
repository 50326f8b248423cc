// SPDX-License-Identifier: LGPL-2.1-or-later
#include "print.h"

struct long_text cut_command_for(const struct recording_view *view, const struct episode *episode)
{
	bool is_text = view->pass.recording.has_text;
	struct long_text out;

	snprintf(out.text, sizeof(out.text), "tracesync %s --start %s --end %s%s%s%.3700s",
		 is_text ? "report" : "cut", seconds_text(episode->time.min).text,
		 seconds_text(episode->time.max).text, is_text ? "" : " -o cut-",
		 is_text ? "" : seconds_text(episode->time.min).text,
		 recording_arguments(&view->pass.recording, false).text);
	return out;
}

static json_t *json_stack(const struct replay *replay, size_t machine, int stack)
{
	json_t *frames = json_array();
	const char *frame;

	for (int at = 0; (frame = stack_frame(replay, machine, stack, &at));)
		json_array_append_new(frames, json_text(frame));
	return frames;
}

static json_t *json_step(const struct explanation *explanation, const struct explained *explained,
			 const struct step *step)
{
	return json_pack(
		"{so so so ss? ss sI sI ss ss? sb}", "stack",
		json_stack(explanation->replay, step->machine, step->stack), "guest_stack",
		json_stack(explanation->replay, step->vcpu ? step->vcpu->vm->machine : 0,
			   step->guest_stack),
		"machine", json_text(machine_name(explanation->replay->recording, step->machine)),
		"task", replay_name(explanation->replay, step->task), "state",
		step_state_name(step->state), "start_ns", (json_int_t)step->time.min, "duration_ns",
		(json_int_t)span_width(step->time), "cause", step->cause->name, "name",
		replay_name(explanation->replay, step->name), "within_sync_error",
		span_width(step->time) < episode_sync_error(&explained->episode));
}

static json_t *json_episode(const struct recording_view *view,
			    const struct explanation *explanation,
			    const struct explained *explained)
{
	const struct episode *episode = &explained->episode;
	const struct step *cause = &explained->shares.at->step;
	json_t *steps = json_array();

	vec_for_each(step, &explained->steps)
		json_array_append_new(steps, json_step(explanation, explained, step));
	return json_pack("{ss so so ss so so sb sI sI sI sI sb ss ss? sb so so so}", "kind",
			 episode->kind != EPISODE_PACKET ? episode_words[episode->kind].name
			 : episode->is_outbound		 ? "outbound packet"
							 : "inbound packet",
			 "vm", episode->vm ? json_text(episode->vm->name) : json_null(), "machine",
			 json_text(machine_name(&view->pass.recording, episode->machine)), "task",
			 task_name(&view->replay, episode->machine, &episode->task).text, "pid",
			 json_id(episode->task.pid), "cpu", json_id(episode->cpu), "realtime",
			 episode->is_realtime, "start_ns", (json_int_t)episode->time.min,
			 "duration_ns", (json_int_t)span_width(episode->time), "min_duration_ns",
			 (json_int_t)episode_least(episode), "max_duration_ns",
			 (json_int_t)episode_most(episode), "start_is_estimate",
			 episode_is_estimate(episode), "cause", cause->cause->name, "name",
			 replay_name(explanation->replay, cause->name), "certain", !cause->doubt,
			 "text", json_text(episode_text(explanation->replay, explained).text),
			 "command", json_text(cut_command_for(view, episode).text), "steps", steps);
}

static json_t *json_distribution(const struct histogram *durations)
{
	if (!durations->count)
		return json_null();
	return json_pack("{sI sI sI sI}", "count", (json_int_t)durations->count, "p50_ns",
			 (json_int_t)histogram_percentile(durations, 500), "p99_ns",
			 (json_int_t)histogram_percentile(durations, 990), "max_ns",
			 (json_int_t)durations->max);
}

static json_t *json_difference(const struct explanation *explanation)
{
	const struct step *step = &explanation->differing.step;

	if (!explanation->differing.total)
		return json_null();
	return json_pack("{ss ss ss? sI sI}", "state", step_state_name(step->state), "cause",
			 step->cause->name, "name", replay_name(explanation->replay, step->name),
			 "worst_ns", (json_int_t)explanation->differing.total, "typical_ns",
			 (json_int_t)explanation->differing_typical);
}

json_t *json_explanation(const struct recording_view *view, const struct explanation *explanation,
			 size_t count)
{
	json_t *episodes = json_array(), *warnings = json_notes(&view->notes);

	for (size_t i = 0; i < count; i++)
		json_array_append_new(episodes,
				      json_episode(view, explanation, &explanation->worst.at[i]));
	vec_for_each(text, &explanation->notes)
		json_array_append_new(warnings, json_text(*text));
	return json_pack("{sI so so so sI sI so so}", "drops", (json_int_t)explanation->drops,
			 "distribution", json_distribution(&explanation->all),
			 "realtime_distribution", json_distribution(&explanation->realtime),
			 "episodes", episodes, "compared", (json_int_t)explanation->worst.count,
			 "sharing_cause", (json_int_t)explanation->sharing, "differs_most",
			 json_difference(explanation), "warnings", warnings);
}
