// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "align/tuning.h"
#include "solution/cpu.h"

static int explain_sources(const struct solution *solution, struct guest_solution *guest,
			   size_t index)
{
	const struct cpu_solution *cpu = &guest->cpus.at[index];
	size_t pieces = cpu->fit.merged.pieces.count;
	int ret = 0;

	vec_for_each(conflict, &cpu->fit.conflicts)
		ret |= note(&guest->notes,
			    "CPU %zu: %s evidence contradicts %s evidence by %s, and was set aside",
			    index, source_name(conflict->dropped), source_name(conflict->against),
			    host_duration_text(&solution->clock, conflict->by_host_raw).text);
	for (int source = 0; source < LIVE_SOURCES; source++) {
		if (cpu->evidence.sources[source].discarded)
			ret |= note(
				&guest->notes,
				"CPU %zu: %u %s bounds contradicted each other and were discarded",
				index, cpu->evidence.sources[source].discarded,
				source_name(source));
	}
	if (pieces > 1)
		ret |= note(&guest->notes,
			    "CPU %zu: its clock stepped %zu time%s during the recording", index,
			    pieces - 1, pieces > 2 ? "s" : "");
	return ret;
}

static int explain_events(struct guest_solution *guest, size_t index)
{
	const struct cpu_solution *cpu = &guest->cpus.at[index];
	uint64_t repeated = 0;
	int ret = 0;

	vec_for_each(step, &cpu->timeline->backward_steps)
		repeated += step->count;
	if (repeated)
		ret |= note(&guest->notes,
			    "CPU %zu: the raw times of %" PRIu64
			    " events stand still or repeat, as after a backward "
			    "step, from raw time %" PRId64
			    "; no table can place them, so they are uncertain",
			    index, repeated, cpu->timeline->backward_steps.at[0].before_guest_raw);
	vec_for_each(guest_raw, &cpu->alignment.unbounded_guest_raw)
		ret |= note(
			&guest->notes,
			"CPU %zu: the events from raw time %" PRId64 " to %" PRId64
			" could not be aligned with the host's trace; the clock may have stepped there",
			index, guest_raw->min, guest_raw->max);
	if (cpu->evidence.sources[SOURCE_ORDER].discarded)
		ret |= note(
			&guest->notes,
			"CPU %zu: some events fit no offset; the host's trace may lack events there",
			index);
	if (cpu->origin == MAP_NONE && sources_used(guest))
		ret |= note(
			&guest->notes,
			"CPU %zu: its events fit neither an offset of their own nor a sibling's",
			index);
	else if (cpu->origin == MAP_TABLE)
		ret |= note(
			&guest->notes,
			"CPU %zu has too little evidence of its own, and follows the file's table",
			index);
	else if (cpu->origin == MAP_SIBLING && cpu->timeline->event_count)
		ret |= note(&guest->notes,
			    "CPU %zu has too little evidence of its own, and follows a sibling; "
			    "its times hold only if the two share one offset",
			    index);
	return ret;
}

static int explain_instances(struct guest_solution *guest)
{
	vec_for_each(buffer, &guest->machine->file->buffers) {
		if (buffer->name[0] && buffer->cpus.count &&
		    note(&guest->notes,
			 "stock readers do not correct its buffer instance '%s'; "
			 "tracesync report does",
			 buffer->name))
			return -1;
	}
	return 0;
}

/* Where only a guest's file has a rate, the alignment carries it over to the host's clock. */
static void infer_host_tick(struct host_clock *clock, const struct guest_solution *guest)
{
	vec_for_each(cpu, &guest->cpus) {
		int64_t rate = cpu->fit.merged.rate;

		if (!cpu->fit.used)
			continue;
		if (!clock_counts_cycles(guest->machine->timing.clock))
			host_clock_offer(clock, rate_of(RATE_ONE, rate), "the guest's clock");
		host_clock_offer(clock, rate_of(conversion_rate(guest->machine), rate), "TSC2NSEC");
		host_clock_offer(clock,
				 rate_of(guest->evidence->timeline->hrtimer_ns_per_tick, rate),
				 "hrtimer events");
	}
}

static int add_guest(struct solution *solution, const struct guest_evidence *evidence)
{
	struct guest_solution *guest = vec_add(&solution->guests);

	if (!guest)
		return -1;
	*guest = (struct guest_solution){ .evidence = evidence, .machine = evidence->machine };
	for (size_t index = 0; index < evidence->cpus.count; index++) {
		const struct probed_cpu *probed = &evidence->cpus.at[index];

		if (vec_push(&guest->cpus,
			     (struct cpu_solution){ .timeline = &evidence->timeline->cpus.at[index],
						    .tid = probed->tid }))
			return -1;
		for (int source = 0; source < LIVE_SOURCES; source++) {
			if (evidence_copy(&vec_last(&guest->cpus)->evidence.sources[source],
					  &probed->probes.sources[source]))
				return -1;
		}
		if (fit_cpu(guest, index))
			return -1;
	}
	return notes_append(&guest->notes, &evidence->notes);
}

static int solve_guest(struct solution *solution, struct guest_solution *guest)
{
	bool uses_order =
		solution->evidence->sources & 1U << SOURCE_ORDER && guest->evidence->rates.count;
	bool has_stepped = false;
	uint64_t events = 0;
	int ret = uses_order ? align_cpus(solution, guest) : 0;

	for (size_t index = 0; !ret && index < guest->cpus.count; index++)
		ret = prefer_probes(guest, index);
	if (ret || share_maps(solution, guest) ||
	    (guest->machine->label[0] && guess_threads(solution, guest)))
		return -1;
	infer_host_tick(&solution->clock, guest);
	guest->solved = guest->cpus.count;
	for (size_t index = 0; index < guest->cpus.count; index++) {
		const struct cpu_solution *cpu = &guest->cpus.at[index];

		guest->solved &= cpu->origin != MAP_NONE;
		guest->finding = MAX(guest->finding, cpu->alignment.finding);
		has_stepped |= cpu->timeline->backward_steps.count || cpu->timeline->runs.count > 1;
		events += cpu->timeline->event_count;
		ret |= explain_sources(solution, guest, index) | explain_events(guest, index);
	}
	/* A clock that steps may leave no large part that fits. */
	if (guest->finding == FOUND_NOTHING && (events < FOREIGN_EVENTS_MIN || has_stepped))
		guest->finding = FOUND_SEVERAL;
	return ret | explain_instances(guest);
}

int solve(struct solution *solution, const struct recording_evidence *evidence)
{
	*solution = (struct solution){ .evidence = evidence,
				       .recording = evidence->recording,
				       .clock = evidence->clock };
	vec_for_each(guest, &evidence->guests) {
		if (add_guest(solution, guest))
			return -1;
	}
	vec_for_each(guest, &solution->guests) {
		if (solve_guest(solution, guest))
			return -1;
	}
	return 0;
}

void solution_free(struct solution *solution)
{
	vec_for_each(guest, &solution->guests) {
		vec_for_each(cpu, &guest->cpus) {
			cpu_evidence_free(&cpu->evidence);
			alignment_free(&cpu->alignment);
			clock_fit_free(&cpu->fit);
		}
		vec_free(&guest->cpus);
		notes_free(&guest->notes);
	}
	vec_free(&solution->guests);
	vec_free(&solution->long_gaps);
}
