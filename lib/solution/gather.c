// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "align/tuning.h"
#include "solution/gather.h"
#include "solution/table.h"

#define HOLES_NAMED 5

static const char *host_clock_name(const struct recording_evidence *evidence)
{
	const struct dat_buffer *buffer = evidence->timelines->host.buffer;

	if (buffer->name[0] && buffer->clock[0])
		return clock_counts_cycles(buffer->clock) ? CLOCK_NAME_TSC : buffer->clock;
	return recording_host(evidence->recording)->timing.clock;
}

/* A journal belongs to the file that holds the samples that it gave to trace-cmd, or its trace id.
 */
static int find_session(struct recording_evidence *evidence, struct guest_evidence *guest)
{
	const struct dat_timing *timing = &guest->machine->timing;
	uint64_t key = timing->shift.cpus.count ? table_digest(&timing->shift) : timing->trace_id;

	vec_for_each(session, &evidence->recording->sessions) {
		const struct session_facts *facts = &session->facts;

		if (!key || facts->file_key != key)
			continue;
		if (strcmp(facts->host.clock, host_clock_name(evidence)) != 0 ||
		    strcmp(facts->guest.clock, guest->machine->timing.clock) != 0)
			return note(
				&guest->notes,
				"the probes used clocks %s and %s, but the files have %s and %s, so "
				"the probes were set aside; give each machine one -C",
				facts->host.clock, facts->guest.clock, host_clock_name(evidence),
				guest->machine->timing.clock);
		guest->session = session;
	}
	return 0;
}

/* The host's own journal has no samples to go by, but its first round precedes every event. */
static void find_host_session(struct recording_evidence *evidence)
{
	vec_for_each(session, &evidence->recording->sessions) {
		const rounds_t *rounds = &session->relations.rounds[USER_COUNTER];

		if (!session->facts.peer[0] && rounds->count &&
		    !strcmp(session->facts.host.clock, host_clock_name(evidence)) &&
		    (span_is_empty(evidence->timelines->host.host_raw) ||
		     (rounds->at[0].lower.host_raw <= evidence->timelines->host.host_raw.min &&
		      vec_last(rounds)->upper.host_raw >= evidence->timelines->host.host_raw.max)))
			evidence->host_session = session;
	}
}

static int take_stored(const struct stored_cpu *stored, unsigned int sources,
		       struct probed_cpu *cpu)
{
	for (int source = 0; source < LIVE_SOURCES; source++) {
		if (sources & 1U << source &&
		    evidence_copy(&cpu->probes.sources[source], &stored->evidence.sources[source]))
			return -1;
	}
	if (stored->used & (1U << SOURCE_KVM | 1U << SOURCE_PTP_KVM | 1U << SOURCE_EXITS))
		cpu->tid = stored->tid;
	return 0;
}

static int take_probes(struct guest_evidence *guest, unsigned int sources)
{
	const struct guest_link *link = machine_link(guest->machine);
	const struct stored *stored = &guest->machine->stored;
	const struct session *session = guest->session;

	for (size_t i = 0; i < guest->timeline->cpus.count; i++) {
		struct probed_cpu *cpu = vec_add(&guest->cpus);

		if (!cpu)
			return -1;
		if (session && i < session->cpus.count) {
			cpu->tid = session->cpus.at[i].tid;
			if (session_evidence(session, i, sources, &cpu->probes))
				return -1;
		} else if (machine_stored_applies(guest->machine) && i < stored->cpus.count &&
			   take_stored(&stored->cpus.at[i], sources, cpu)) {
			return -1;
		}
		cpu->tid_is_proven = cpu->tid > 0;
		if (!cpu->tid_is_proven)
			cpu->tid = link && i < link->host_tids.count ? link->host_tids.at[i] : -1;
	}
	return 0;
}

static void find_host_tick(struct recording_evidence *evidence)
{
	const struct clock_info *probed = &recording_host(evidence->recording)->stored.machine;

	evidence->clock.counts_cycles = clock_counts_cycles(host_clock_name(evidence));
	if (!evidence->clock.counts_cycles)
		host_clock_offer(&evidence->clock, RATE_ONE, "the trace clock");
	host_clock_offer(&evidence->clock, evidence->recording->given_ns_per_cycle, "--tsc-khz");
	host_clock_offer(&evidence->clock, conversion_rate(recording_host(evidence->recording)),
			 "TSC2NSEC");
	if (probed->scale.mult)
		host_clock_offer(&evidence->clock, scale_rate(&probed->scale), "the host");
	if (evidence->host_session && evidence->host_session->facts.host.scale.mult)
		host_clock_offer(&evidence->clock,
				 scale_rate(&evidence->host_session->facts.host.scale), "the host");
	vec_for_each(guest, &evidence->guests) {
		if (guest->session)
			host_clock_offer(&evidence->clock,
					 scale_rate(&guest->session->facts.host.scale), "the host");
		/* With a table, a guest's conversion is the host's. */
		if (guest->machine->timing.shift.cpus.count)
			host_clock_offer(&evidence->clock, conversion_rate(guest->machine),
					 "TSC2NSEC");
	}
	host_clock_offer(&evidence->clock, evidence->timelines->host.hrtimer_ns_per_tick,
			 "hrtimer events");
}

static int offer_rate(struct guest_evidence *guest, int64_t rate)
{
	vec_for_each(known, &guest->rates) {
		if (llabs(rate - *known) <= *known / 1000000 * SAME_RATE_PPM)
			return 0;
	}
	return rate_is_valid(rate) ? vec_push(&guest->rates, rate) : 0;
}

static int find_rates(struct recording_evidence *evidence, struct guest_evidence *guest)
{
	const struct machine *machine = guest->machine;
	bool cycles = clock_counts_cycles(machine->timing.clock);
	const int64_t ns_per_guest_tick[] = {
		cycles ? guest->timeline->hrtimer_ns_per_tick : RATE_ONE,
		cycles ? conversion_rate(machine) : 0,
		cycles ? evidence->recording->given_ns_per_cycle : 0,
	};
	struct line line;
	int ret = 0;

	if (guest->session)
		ret |= offer_rate(guest, session_rate(guest->session));
	for (int source = 0; machine->stored.cpus.count && source < SOURCE_COUNT; source++)
		ret |= offer_rate(guest, machine->stored.cpus.at[0].evidence.sources[source].rate);
	if (machine->timing.shift.cpus.count && machine->timing.shift.cpus.at[0].count &&
	    kvm_sample_line(machine->timing.shift.cpus.at[0].at, &line) && line.rate != RATE_ONE)
		ret |= offer_rate(guest, line.rate);
	if (cycles == evidence->clock.counts_cycles || machine->timing.was_split ||
	    recording_host(evidence->recording)->timing.was_split)
		ret |= offer_rate(guest, RATE_ONE);
	for (size_t i = 0; evidence->clock.ns_per_tick && i < ARRAY_SIZE(ns_per_guest_tick); i++)
		ret |= offer_rate(guest,
				  rate_of(ns_per_guest_tick[i], evidence->clock.ns_per_tick));
	if (!ret && !guest->rates.count)
		ret = note(&guest->notes,
			   "one side counts cycles and the other nanoseconds, and nothing "
			   "gives the TSC's frequency; give --tsc-khz");
	return ret;
}

static int refuse_unusable_clock(struct guest_evidence *guest, const char *clock)
{
	if (!clock_unusable_reason(clock))
		return 0;
	guest->rates.count = 0;
	return note(&guest->notes,
		    "the trace clock %s cannot be synchronized: %s; record with another -C", clock,
		    clock_unusable_reason(clock));
}

static int explain_units(struct recording_evidence *evidence)
{
	int64_t given = evidence->clock.counts_cycles ? evidence->recording->given_ns_per_cycle : 0;
	int64_t own = conversion_rate(recording_host(evidence->recording));
	int ret = 0;

	own = own ? own : evidence->timelines->host.hrtimer_ns_per_tick;
	if (given && rate_is_valid(own) && llabs(given - own) > rate_drift(own))
		ret |= note(&evidence->notes,
			    "--tsc-khz %" PRId64
			    " stretches every time: the recording itself says %" PRId64,
			    unscale(NS_PER_MS, given), unscale(NS_PER_MS, own));
	vec_for_each(machine, &evidence->recording->machines) {
		if (machine->timing.was_split)
			ret |= note(
				&evidence->notes,
				"%s is from trace-cmd split, and its times are taken for nanoseconds; "
				"if the whole file showed cycles, sync that and split it again",
				machine->file->path);
	}
	return ret;
}

/* Text has room for the longest few; the JSON output lists all. */
static int explain_holes(struct recording_evidence *evidence)
{
	const struct host_timeline *host = &evidence->timelines->host;
	struct dat_timing shown = recording_host(evidence->recording)->timing;
	const struct hole *longest[HOLES_NAMED + 1];
	size_t count = 0, nameable = 0;
	int ret = 0;

	shown.tsc2nsec = tsc2nsec_repair(shown.tsc2nsec);
	vec_for_each(hole, &host->holes) {
		size_t at = count;

		/* A buffer that has wrapped starts with a loss, which hides nothing if no other CPU
		 * starts earlier. */
		if (hole->host_raw.max <= host->host_raw.min)
			continue;
		nameable++;
		for (; at && span_width(longest[at - 1]->host_raw) < span_width(hole->host_raw);
		     at--)
			longest[at] = longest[at - 1];
		longest[at] = hole;
		count = MIN(count + 1, HOLES_NAMED);
	}
	if (host->missing_events && (count || host->lacks_head))
		ret = note(&evidence->notes,
			   "the host's file lacks %" PRIu64 " events that its kernel counted%s",
			   host->missing_events,
			   count ? "" : "; no hole shows, so they are probably its first ones");
	for (size_t i = 0; i < count; i++) {
		const struct hole *hole = longest[i];

		ret |= note(&evidence->notes,
			    "host CPU %u has a hole from %s to %s (%s); what ran there is unknown",
			    hole->cpu,
			    shown_text(&shown, MAX(hole->host_raw.min, host->host_raw.min)).text,
			    shown_text(&shown, hole->host_raw.max).text,
			    hole_sign_name(hole->sign));
	}
	if (nameable > count)
		ret |= note(
			&evidence->notes,
			"the host's trace has %zu more holes, all shorter; check --json lists them",
			nameable - count);
	return ret;
}

int gather_evidence(struct recording_evidence *evidence, const struct recording *recording,
		    const struct timelines *timelines, unsigned int sources)
{
	*evidence = (struct recording_evidence){ .recording = recording,
						 .timelines = timelines,
						 .sources = sources };
	find_host_session(evidence);
	for (size_t i = 0; i < timelines->guests.count; i++) {
		struct guest_evidence guest = { .machine = &recording->machines.at[i + 1],
						.timeline = &timelines->guests.at[i],
						.host = &timelines->host };

		if (vec_push(&evidence->guests, guest) ||
		    find_session(evidence, vec_last(&evidence->guests)) ||
		    take_probes(vec_last(&evidence->guests), sources))
			return -1;
	}
	find_host_tick(evidence);
	vec_for_each(guest, &evidence->guests) {
		guest->hidden_step_host_raw = unscale(
			HIDDEN_STEP_NS,
			evidence->clock.ns_per_tick ? evidence->clock.ns_per_tick : RATE_ONE);
		if (find_rates(evidence, guest) ||
		    refuse_unusable_clock(guest, host_clock_name(evidence)) ||
		    refuse_unusable_clock(guest, guest->machine->timing.clock))
			return -1;
	}
	if (notes_append(&evidence->notes, &recording->notes) || explain_units(evidence))
		return -1;
	return explain_holes(evidence);
}

void recording_evidence_free(struct recording_evidence *evidence)
{
	vec_for_each(guest, &evidence->guests) {
		vec_for_each(cpu, &guest->cpus)
			cpu_evidence_free(&cpu->probes);
		vec_free(&guest->cpus);
		vec_free(&guest->rates);
		notes_free(&guest->notes);
	}
	vec_free(&evidence->guests);
	notes_free(&evidence->notes);
}
