// SPDX-License-Identifier: LGPL-2.1-or-later
#include "session/request.h"

#define KERNEL_BUFFER_KB 1408
#define STREAMING_BUFFER_KB 8192

char host_additions[] = "", instance_additions[] = "", guest_additions[] = "";

static int add_event(struct request *request, const struct added_event *event)
{
	return vec_push(&request->argv, "-e") || vec_push(&request->argv, (char *)event->name) ? -1
											       : 0;
}

static int add_host_events(struct request *request, has_event_fn has_event, notes_t *notes)
{
	int ret = 0;

	for (const struct added_event *event = added_events; event->system; event++) {
		if (!(event->host & request->profiles))
			continue;
		if (has_event(event->system, event->name)) {
			ret |= add_event(request, event);
			request->host_event_count++;
		} else if (!event->is_optional && request->guests.count) {
			ret |= note(notes,
				    "the host's kernel has no event %s, so that was left out",
				    event->name);
		}
	}
	/* Unfiltered, a storm of timers would overflow the buffer. But a filter would also be the
	 * user's. */
	if (request->profiles & PROFILE_DEFAULT && request->refill_filter[0] &&
	    !request->names_timers)
		ret |= vec_push(&request->argv, "-e") ||
		       vec_push(&request->argv, "hrtimer_expire_entry") ||
		       vec_push(&request->argv, "-f") ||
		       vec_push(&request->argv, request->refill_filter);
	return ret;
}

static int add_guest_events(struct request *request)
{
	/* Only the guest knows what its kernel has, and -i makes it skip the rest. */
	int ret = request->profiles & ~PROFILE_DEFAULT ? vec_push(&request->argv, "-i") : 0;

	for (const struct added_event *event = added_events; event->system; event++)
		ret |= event->guest & request->profiles ? add_event(request, event) : 0;
	return ret;
}

int request_complete(struct request *request, has_event_fn has_event, notes_t *notes)
{
	__typeof__(request->argv) given = request->argv;
	int ret;

	request->argv = (__typeof__(given)){ 0 };
	ret = vec_push(&request->argv, "trace-cmd") || vec_push(&request->argv, "record");
	vec_for_each(word, &given) {
		/* Instances share the file's conversion to seconds, so they need the same clock. */
		if (*word == host_additions || *word == instance_additions)
			ret |= vec_push(&request->argv, "-C") ||
			       vec_push(&request->argv, (char *)request->clock);
		else if (*word == guest_additions)
			ret |= add_guest_events(request);
		else
			ret |= vec_push(&request->argv, *word);
		if (*word == host_additions)
			ret |= add_host_events(request, has_event, notes);
	}
	vec_free(&given);
	return ret || vec_push(&request->argv, NULL) ? -1 : 0;
}

static int add_profile_choices(const struct request *request, int machine,
			       struct trace_settings *settings)
{
	struct choice refills = { CHOOSE_EVENT_IF_ANY, "timer:hrtimer_expire_entry", "", 0 };
	unsigned int profiles = request->profiles;

	/* The trigger counts from when a timer was due, so its explanation must see that too. */
	vec_for_each(choice, &settings->choices) {
		if (profiles && choice->kind == TRIGGER_WAKEUP)
			profiles |= PROFILE_LATENCY;
	}
	for (const struct added_event *event = added_events; event->system; event++) {
		struct choice choice = { .kind = event->is_optional ? CHOOSE_EVENT_IF_ANY
								    : CHOOSE_EVENT_OR_NOTE };

		snprintf(choice.text, sizeof(choice.text), "%s:%s", event->system, event->name);
		if ((machine ? event->guest : event->host) & profiles &&
		    settings_add(settings, &choice))
			return -1;
	}
	snprintf(refills.filter, sizeof(refills.filter), "%s", request->refill_filter);
	return !machine && refills.filter[0] ? settings_add(settings, &refills) : 0;
}

/*
 * While the host keeps a vCPU from running, a guest does not know of a packet that has come for it.
 * Of a wakeup that is over its limit, the host's part or the guest's is over half of that.
 */
static int add_stall_trigger(const struct request *request, struct trace_settings *settings)
{
	struct choice stall = { TRIGGER_STALL, .limit_ns = TIME_LIMIT };

	vec_for_each(given, &request->choices) {
		if (given->choice.kind == TRIGGER_WAKEUP)
			stall.limit_ns = MIN(stall.limit_ns, given->choice.limit_ns / 2);
	}
	return stall.limit_ns == TIME_LIMIT ? 0 : settings_add(settings, &stall);
}

int request_settings(const struct request *request, int machine, struct trace_settings *settings)
{
	int64_t buffer_kb =
		machine ? request->guests.at[machine - 1].buffer_kb : request->buffer_kb;

	*settings = (struct trace_settings){
		.keep_ns = buffer_kb ? 0 : request->keep_ns,
		.buffer_kb = buffer_kb		? buffer_kb
			     : request->keep_ns ? KERNEL_BUFFER_KB
						: STREAMING_BUFFER_KB,
		.max_bytes = request->max_bytes,
	};
	vec_for_each(given, &request->choices) {
		if ((given->machine == machine || given->machine == ALL_MACHINES ||
		     (machine && given->machine == ALL_GUESTS)) &&
		    settings_add(settings, &given->choice))
			return -1;
	}
	return (!machine && add_stall_trigger(request, settings))
		       ? -1
		       : add_profile_choices(request, machine, settings);
}

void request_free(struct request *request)
{
	vec_free(&request->choices);
	vec_free(&request->argv);
	vec_free(&request->instances);
	vec_for_each(guest, &request->guests) {
		free(guest->unix_path);
		free(guest->argument);
	}
	vec_free(&request->guests);
}

bool request_has_unix(const struct request *request)
{
	vec_for_each(guest, &request->guests) {
		if (guest->unix_path)
			return true;
	}
	return false;
}

const char *request_guest_name(const struct request *request, const char *peer)
{
	vec_for_each(guest, &request->guests) {
		if (!strcmp(guest->peer, peer) || request->guests.count == 1)
			return guest->name;
	}
	return peer;
}
