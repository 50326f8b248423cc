// SPDX-License-Identifier: LGPL-2.1-or-later
#include "advice/command.h"
#include "analyze.h"

struct encoder {
	const struct recording_view *view;
	const struct analysis *analysis;
	const struct vm_analysis *vm;
};

static const char *const state_keys[STATE_COUNT] = { "in_guest",  "handling_exits",
						     "in_vmm",	  "halted",
						     "preempted", "waiting_after_wakeup",
						     "unknown" };

static void set_time(const struct encoder *encoder, json_t *object, const char *name, int64_t time)
{
	json_set_time(object, name, time, replay_counts_cycles(&encoder->view->replay));
}

static json_t *json_name(const struct encoder *encoder, int name)
{
	return name < 0 ? json_null() : json_string(replay_name(&encoder->view->replay, name));
}

static json_t *json_reason(const struct encoder *encoder, int reason)
{
	return reason < 0 ? json_null()
			  : json_string(names_text(&encoder->view->replay.reasons.names, reason));
}

static json_t *json_cpus(const struct encoder *encoder)
{
	json_t *array = json_array();

	vec_for_each(vcpu, &encoder->vm->vm->cpus) {
		json_t *object;

		if (!vcpu->selected)
			continue;
		object = json_pack("{si so}", "cpu", vcpu->number, "host_tid", json_id(vcpu->tid));
		for (int state = 0; state < STATE_COUNT; state++)
			set_time(encoder, object, state_keys[state],
				 encoder->vm->tables.times[vcpu->cpu][state]);
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *json_exits(const struct encoder *encoder, const char *key,
			  const struct exit_table *table)
{
	json_t *array = json_array();

	vec_for_each(group, &table->groups) {
		const struct histogram *durations = &group->durations;
		json_t *object =
			json_pack("{so sI sb sI sI sI}", key, json_name(encoder, group->name),
				  "count", (json_int_t)group->count, "halt", group->is_halt,
				  "timed", (json_int_t)durations->count, "uncertain",
				  (json_int_t)group->uncertain_count, "tracing_overhead",
				  (json_int_t)group->overhead_count);

		set_time(encoder, object, "total", durations->total);
		set_time(encoder, object, "stolen", group->stolen);
		set_time(encoder, object, "p50", histogram_percentile(durations, 500));
		set_time(encoder, object, "p99", histogram_percentile(durations, 990));
		set_time(encoder, object, "p999", histogram_percentile(durations, 999));
		set_time(encoder, object, "max", durations->max);
		json_array_append_new(array, object);
	}
	return array;
}

json_t *json_findings(const struct replay *replay, const findings_t *findings)
{
	bool cycles = replay_counts_cycles(replay);
	json_t *array = json_array();

	vec_for_each(finding, findings) {
		json_t *object = json_pack("{ss ss? sb ss? so}", "cause", finding->cause->name,
					   "name", replay_name(replay, finding->name), "certain",
					   !finding->harm.step.doubt, "task",
					   replay_name(replay, finding->harm.task), "text",
					   json_text(finding_text(replay, finding).text));
		struct remedy_command command = remedy_command(replay, finding);
		const struct gain *gain = &finding->gain;

		json_object_set_new(object, "command",
				    command.line.text[0] ? json_text(command.line.text)
							 : json_null());
		json_object_set_new(
			object, "command_machine",
			!command.line.text[0]
				? json_null()
				: json_text(command.guest ? command.guest->name : "host"));
		json_object_set_new(object, "episode",
				    gain->episode ? json_string(gain->episode) : json_null());
		json_set_time(object, "max_without", gain->episode ? gain->max_without : TIME_LIMIT,
			      cycles);
		json_set_time(object, "p99_without", gain->episode ? gain->p99_without : TIME_LIMIT,
			      cycles);
		json_set_time(object, "total", finding->total, cycles);
		json_set_time(object, "max", span_width(finding->harm.worst), cycles);
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *json_details(const struct encoder *encoder)
{
	json_t *array = json_array();

	vec_for_each(row, &encoder->vm->tables.details) {
		json_t *object = json_pack(
			"{so so so sI}", "reason", json_reason(encoder, row->exit.reason), "detail",
			row->exit.detail.kind ? json_text(detail_text(row->exit.detail).text)
					      : json_null(),
			"task", json_name(encoder, row->task), "count", (json_int_t)row->count);

		set_time(encoder, object, "total", row->total);
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *json_steal(const struct encoder *encoder, const struct steal *steal)
{
	json_t *object = json_pack("{so ss}", "holder", json_name(encoder, steal->host_task),
				   "kind", steal_kind_name(steal->kind));

	set_time(encoder, object, "total", steal->duration);
	return object;
}

static json_t *json_steals(const struct encoder *encoder)
{
	json_t *array = json_array();

	vec_for_each(steal, &encoder->vm->tables.steals) {
		json_t *object = json_steal(encoder, steal);

		set_time(encoder, object, "uncertain", steal->uncertain);
		json_object_set_new(object, "guest_task", json_name(encoder, steal->guest_task));
		json_object_set_new(object, "guest_idle", json_boolean(steal->guest_was_idle));
		json_array_append_new(array, object);
	}
	return array;
}

struct long_text stall_command(const struct recording_view *view, const struct vm_analysis *vm,
			       const struct vcpu_stall *stall)
{
	struct long_text guest = { "" }, out;

	if (view->replay.vms.count > 1)
		snprintf(guest.text, sizeof(guest.text), " --guest %.300s",
			 quoted(vm->vm->name).text);
	snprintf(out.text, sizeof(out.text), "tracesync report --start %s --end %s%.320s%.3400s",
		 replay_time_text(&view->replay, stall->time.min).text,
		 replay_time_text(&view->replay, stall->time.max).text, guest.text,
		 recording_arguments(&view->pass.recording, false).text);
	return out;
}

static json_t *json_stall(const struct encoder *encoder, const struct vcpu_stall *stall)
{
	json_t *steals = json_array();
	json_t *object = json_pack("{si si so so sb so so}", "cpu", stall->cpu, "host_cpu",
				   stall->host_cpu, "guest_task", json_name(encoder, stall->task),
				   "reason", json_reason(encoder, stall->reason), "uncertain",
				   stall->uncertain, "command",
				   json_text(stall_command(encoder->view, encoder->vm, stall).text),
				   "holders", json_incref(steals));

	set_time(encoder, object, "start", stall->time.min);
	set_time(encoder, object, "duration", span_width(stall->time));
	set_time(encoder, object, "stolen", stall->stolen);
	set_time(encoder, object, "blocked", stall->blocked);
	for (size_t i = 0; i < stall->steal_count; i++)
		json_array_append_new(steals, json_steal(encoder, &stall->steals[i]));
	json_decref(steals);
	return object;
}

static json_t *json_vm(const struct encoder *encoder)
{
	const struct vm_analysis *vm = encoder->vm;
	const struct guest_evidence *guest = vm->vm->guest;
	json_t *stalls = json_array(), *object;

	for (size_t i = 0; i < vm->tables.stall_count; i++)
		json_array_append_new(stalls, json_stall(encoder, &vm->tables.stalls[i]));
	object = json_pack("{so so ss? so so so so so so}", "name", json_text(vm->vm->name), "file",
			   guest ? json_text(guest->machine->file->path) : json_null(), "verdict",
			   guest ? verdict_text(vm->vm->verdict->kind) : NULL, "cpus",
			   json_cpus(encoder), "exits",
			   json_exits(encoder, "reason", &vm->tables.reasons), "tasks",
			   json_exits(encoder, "task", &vm->tables.tasks), "functions",
			   json_exits(encoder, "function", &vm->tables.functions), "stolen",
			   json_steals(encoder), "stalls", stalls);
	json_object_set_new(object, "findings",
			    json_findings(&encoder->view->replay, &vm->findings));
	json_object_set_new(object, "exit_details", json_details(encoder));
	json_object_set_new(object, "addresses",
			    json_exits(encoder, "address", &vm->tables.addresses));
	set_time(encoder, object, "start", span_is_empty(vm->span) ? TIME_LIMIT : vm->span.min);
	set_time(encoder, object, "end", span_is_empty(vm->span) ? TIME_LIMIT : vm->span.max);
	return object;
}

json_t *json_analysis(const struct recording_view *view, const struct analysis *analysis)
{
	json_t *guests = json_array(), *top;

	vec_for_each(vm, &analysis->vms)
		json_array_append_new(guests, json_vm(&(struct encoder){ view, analysis, vm }));
	top = json_recording(&view->pass, guests, &view->notes);
	vec_for_each(text, &analysis->notes)
		json_array_append_new(json_object_get(top, "warnings"), json_text(*text));
	return top;
}
