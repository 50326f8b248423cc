// SPDX-License-Identifier: LGPL-2.1-or-later
/* The few lines that a recording closes with. */

#include "clock/arch.h"
#include "present.h"
#include "record/record.h"

static bool is_matched(const struct pass *pass, const struct session *session)
{
	vec_for_each(guest, &pass->solution.guests) {
		if (guest->evidence->session == session)
			return true;
	}
	return false;
}

/* For messages only: one that gave trace-cmd no samples can be told only by its name. */
static const struct session *session_of(const struct recorder *recorder, const struct pass *pass,
					const struct guest_solution *guest)
{
	vec_for_each(session, &pass->recording.sessions) {
		if (!guest->evidence->session && session->facts.peer[0] &&
		    !is_matched(pass, session) &&
		    !strcmp(request_guest_name(&recorder->request, session->facts.peer),
			    guest->machine->name))
			return session;
	}
	return guest->evidence->session;
}

static int explain_probes(const struct recorder *recorder, const struct guest_solution *guest,
			  const struct session *session, notes_t *notes)
{
	const struct request *request = &recorder->request;
	int ret = 0;

	if (!session && request->interval_ms < 0)
		return note(notes, "it was not probed, since --tsync-interval is negative");
	if (!session && recorder->tracecmd.refusal[0])
		return note(notes, "a stock protocol ran: %s", recorder->tracecmd.refusal);
	if (!session)
		return note(notes, "a stock protocol ran, since its agent did not offer ours; "
				   "for a tighter bound, run tracesync agent there");
	if (session->facts.failure[0])
		ret |= note(notes, "probing failed after %u round%s: %s", session->facts.rounds,
			    session->facts.rounds == 1 ? "" : "s", session->facts.failure);
	/* Only what would have been better, and could be had on this processor, is missed. */
	for (enum source source = 0;
	     source < MIN(strongest_source(sources_used(guest)), SOURCE_ROUNDTRIP); source++) {
		if (request->sources & 1U << source && session->facts.absent[source][0] &&
		    (HAVE_TAGGED_EXITS || source == SOURCE_PTP_KVM || !sources_used(guest)))
			ret |= note(notes, "no %s evidence: %s", source_name(source),
				    session->facts.absent[source]);
	}
	if (session->facts.guest.unstable && clock_counts_cycles(session->facts.guest.clock))
		ret |= note(
			notes,
			"its kernel has marked the TSC unstable; each CPU was measured on its own");
	return ret;
}

/* trace-cmd stores the formats of just the events that it recorded. */
static int explain_skipped(const struct request *request, const struct machine *guest,
			   notes_t *notes)
{
	unsigned int profiles = request->profiles & ~PROFILE_DEFAULT;
	struct tep_handle *tep = profiles ? dat_load_formats(guest->file, NULL) : NULL;
	int ret = 0;

	for (const struct added_event *event = added_events; tep && event->system; event++) {
		if (event->guest & profiles && !event->is_optional &&
		    dat_event_type(tep, event->name) < 0)
			ret |= note(notes, "its kernel has no event %s, so that was left out",
				    event->name);
	}
	tep_free(tep);
	return ret;
}

static void print_scale(const char *label, const struct clock_info *machine)
{
	const struct counter_scale *scale = &machine->scale;

	if (!scale->mult)
		return;
	printf("  %-8sclock %s; " COUNTER_NAME " at %.3f MHz, ", label, machine->clock,
	       (double)scale_hz(scale) / 1e6);
	if (scale->from_page)
		printf("from its perf page\n");
	else
		printf("measured to %.2f ppm (its perf page is empty)\n", scale->error_ppb / 1e3);
}

/* A guest sends its events a page at a time, so one that fails early may have sent none. */
static bool is_lost(const struct guest_solution *guest)
{
	return span_is_empty(guest->evidence->timeline->guest_raw) && guest->evidence->session &&
	       guest->evidence->session->facts.failure[0];
}

static const char *why_not(const struct recorder *recorder, const struct guest_solution *guest,
			   const struct file_plan *file)
{
	if (is_lost(guest) ||
	    (recorder->watchdog.cut.count && span_is_empty(guest->evidence->timeline->guest_raw)))
		return "it failed before any of its events reached the host";
	if (file->is_refused)
		return "a check would not confirm the best table that was found";
	return recorder->request.sources == SOURCES_ALL
		       ? file->after->cause
		       : "there is no evidence of the kind that --method allows";
}

static bool is_synchronized(const struct guest_solution *guest, const struct file_plan *file)
{
	return file->is_synced && !is_lost(guest);
}

static void print_guest(const struct recorder *recorder, const struct pass *pass,
			const struct guest_solution *guest, const struct file_plan *file)
{
	const struct session *session = guest->evidence->session;
	bool good = is_synchronized(guest, file);

	printf("guest %s (%s): %s%s%s\n", guest->machine->name,
	       clean(guest->machine->file->path).text, colour_on(good ? GREEN : RED).text,
	       good ? "synchronized" : "NOT synchronized", colour_off());
	if (!good)
		printf("  %-8s%s\n", "why", clean(why_not(recorder, guest, file)).text);
	if (file->is_synced) {
		printf("  %-8s%s\n", "method", sources_text(guest).text);
		printf("  %-8s%s\n", "error",
		       span_is_empty(file->after->total.error_host_raw)
			       ? "no events"
			       : error_text(&pass->solution.clock,
					    file->after->total.error_host_raw)
					 .text);
		printf("  %-8s%s\n", "events", counts_text(&file->after->total).text);
	}
	if (session) {
		print_scale("host", &session->facts.host);
		print_scale("guest", &session->facts.guest);
		printf("  %-8srounds: %u; the last took %s, %u tagged exits and %s of guest CPU time\n",
		       "probes", session->facts.rounds,
		       duration_text(session->facts.cost.wall_ns, false).text,
		       session->facts.cost.exits,
		       duration_text(session->facts.cost.guest_cpu_ns, false).text);
	}
}

static json_t *json_probes(const struct session *session)
{
	const struct session_facts *facts;

	if (!session)
		return json_null();
	facts = &session->facts;
	return json_pack("{si sI sI si si ss}", "rounds", facts->rounds, "round_ns",
			 (json_int_t)facts->cost.wall_ns, "round_guest_cpu_ns",
			 (json_int_t)facts->cost.guest_cpu_ns, "round_exits", facts->cost.exits,
			 "round_trips", facts->cost.round_trips, "guest_scale",
			 facts->guest.scale.from_page ? "perf page" : "measured");
}

static int explain_the_rest(const struct recorder *recorder, const struct pass *pass,
			    notes_t *notes)
{
	const struct request *request = &recorder->request;
	int ret = notes_append(notes, &recorder->notes);

	vec_for_each(peer, &recorder->watchdog.cut)
		ret |= note(
			notes,
			"guest %s stopped answering and was cut off, so its trace may end early",
			request_guest_name(request, peer->name));
	if (pass->solution.guests.count >= request->guests.count)
		return ret;
	vec_for_each(session, &pass->recording.sessions) {
		if (session->facts.failure[0] && !is_matched(pass, session))
			ret |= note(notes, "guest %s: %s",
				    request_guest_name(request, session->facts.peer),
				    session->facts.failure);
	}
	return ret | note(notes, "only %zu of %zu guests left a usable file",
			  pass->solution.guests.count, request->guests.count);
}

static void print_next_steps(const struct pass *pass)
{
	printf("Next:\n  trace-cmd report");
	print_paths(stdout, &pass->recording, "-i ", "-i ");
	printf("  kernelshark");
	print_paths(stdout, &pass->recording, "-i ", "-a ");
	printf("  tracesync analyze%s\n", recording_arguments(&pass->recording, false).text);
}

/* Appends to @guests, or without that prints text. */
static int present_guest(const struct recorder *recorder, const struct pass *pass,
			 const struct plan *plan, size_t index, json_t *guests)
{
	const struct guest_solution *guest = &pass->solution.guests.at[index];
	const struct file_plan *file = &plan->files.at[index + 1];
	const struct dat_timing *host = &plan->files.at[0].timing;
	notes_t notes = { 0 };
	int ret = notes_append(&notes, &guest->notes) |
		  explain_skipped(&recorder->request, guest->machine, &notes) |
		  explain_probes(recorder, guest, session_of(recorder, pass, guest), &notes);

	if (guests) {
		json_t *object = json_verdict(pass, guest, host, file->after, true);

		json_object_set_new(object, "warnings", json_notes(&notes));
		json_object_set_new(object, "synchronized",
				    json_boolean(is_synchronized(guest, file)));
		json_object_set_new(object, "probes", json_probes(guest->evidence->session));
		json_array_append_new(guests, object);
	} else {
		print_guest(recorder, pass, guest, file);
		if (file->is_synced)
			print_all_unanchored(host, file->after);
		print_notes(&notes);
	}
	notes_free(&notes);
	return ret;
}

int present_summary(const struct recorder *recorder, const struct pass *pass,
		    const struct plan *plan, json_t **json)
{
	size_t count = pass->solution.guests.count;
	int status = count < recorder->request.guests.count ? STATUS_CANNOT_TELL : STATUS_OK;
	json_t *guests = recorder->request.json ? json_array() : NULL;
	notes_t notes = { 0 };
	int ret = notes_append(&notes, &plan->notes) | explain_the_rest(recorder, pass, &notes);

	progress_stop();
	for (size_t i = 0; i < count; i++) {
		ret |= present_guest(recorder, pass, plan, i, guests);
		if (!is_synchronized(&pass->solution.guests.at[i], &plan->files.at[i + 1]))
			status = STATUS_CANNOT_TELL;
	}
	if (guests) {
		*json = json_recording(pass, guests, &notes);
	} else {
		print_notes(&notes);
		print_next_steps(pass);
	}
	notes_free(&notes);
	return ret ? report_failure() : status;
}
