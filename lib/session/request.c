// SPDX-License-Identifier: LGPL-2.1-or-later
#include "session/request.h"

#define KERNEL_BUFFER_KB 1408
#define STREAMING_BUFFER_KB 8192

char host_additions[] = "", instance_additions[] = "", guest_additions[] = "";

static bool is_named(const struct request *request, const struct added_event *event, bool is_guests)
{
	vec_for_each(named, &request->named_events) {
		if (named->is_guests == is_guests &&
		    event_pattern_names(named->pattern, event->system, event->name))
			return true;
	}
	return false;
}

static int add_event(struct request *request, const struct added_event *event, bool is_guests)
{
	bool is_filtered = event->filter && !is_named(request, event, is_guests);
	const char *words[][2] = { { "-e", event->name },
				   { "-f", is_filtered ? event->filter : NULL },
				   { "-R", request->profiles & PROFILE_STACKS ? event->stack_trigger
									      : NULL } };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (words[i][1] && (vec_push(&request->argv, (char *)words[i][0]) ||
				    vec_push(&request->argv, (char *)words[i][1])))
			return -1;
	}
	return 0;
}

static int add_host_events(struct request *request, has_event_fn has_event, notes_t *notes)
{
	struct added_event refills = { "timer", "hrtimer_expire_entry",
				       .filter = request->refill_filter };
	int ret = 0;

	for (const struct added_event *event = added_events; event->system; event++) {
		if (!(event->host & request->profiles))
			continue;
		if (has_event(event->system, event->name)) {
			ret |= add_event(request, event, false);
			request->host_event_count++;
		} else if (!event->is_optional && request->guests.count) {
			ret |= note(notes,
				    "the host's kernel has no event %s, so that was left out",
				    event->name);
		}
	}
	/* Unfiltered, a storm of timers would overflow the buffer. */
	if (request->refill_filter[0] && !is_named(request, &refills, false))
		ret |= add_event(request, &refills, false);
	return ret;
}

/* Which interrupt vectors there are depends on the processor, which a guest shares with its host.
 */
static int add_guest_events(struct request *request, has_event_fn has_event)
{
	bool may_lack_some = request->profiles & ~PROFILE_DEFAULT;
	int ret;

	vec_for_each(guest, &request->guests)
		may_lack_some |= request->profiles && guest_has_address(guest);
	/* Only the guest knows what its kernel has, and -i makes it skip the rest. */
	ret = may_lack_some ? vec_push(&request->argv, "-i") : 0;
	for (const struct added_event *event = added_events; event->system; event++) {
		if (event->guest & request->profiles &&
		    (!event->is_optional || has_event(event->system, event->name)))
			ret |= add_event(request, event, true);
	}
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
			ret |= add_guest_events(request, has_event);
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

	for (const struct added_event *event = added_events; event->system; event++) {
		struct choice choice = { .kind = event->is_optional ? CHOOSE_EVENT_IF_ANY
								    : CHOOSE_EVENT_OR_NOTE };

		snprintf(choice.text, sizeof(choice.text), "%s:%s", event->system, event->name);
		if (event->filter && !is_named(request, event, machine))
			snprintf(choice.filter, sizeof(choice.filter), "%s", event->filter);
		if (!((machine ? event->guest : event->host) & request->profiles))
			continue;
		if (settings_add(settings, &choice))
			return -1;
		choice.kind = CHOOSE_STACK;
		snprintf(choice.filter, sizeof(choice.filter), "%s", event->stack_trigger ?: "");
		if (event->stack_trigger && request->profiles & PROFILE_STACKS &&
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
		if (given->choice.kind == TRIGGER_STALL)
			stall.limit_ns = MIN(stall.limit_ns, given->choice.limit_ns);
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
	vec_free(&request->named_events);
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
