// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <sys/random.h>

#include "check/pass.h"
#include "sync/edit.h"
#include "sync/verify.h"

/* Beyond the events, for the guest's other instances and for times that users convert. */
#define TABLE_MARGIN_RAW (INT64_C(1) << 32)

/* Knots are rounded, and the stock reader rounds again between them. */
#define READER_ROUNDING_HOST_RAW 3

struct planner {
	struct plan *plan;
	const struct solution *solution;
	struct file_plan *host;
	struct tsc2nsec conversion;
	uint64_t generation;
};

/* Positive, since stock tools print some ids as signed. */
static int random_id(uint64_t *id)
{
	if (getrandom(id, sizeof(*id), 0) != sizeof(*id))
		return fail("getrandom: %m");
	*id = *id >> 1 | 1;
	return 0;
}

static int ensure_trace_id(struct file_plan *file, uint64_t preferred)
{
	struct writer payload = edit_writer(file);

	if (file->timing.trace_id)
		return 0;
	file->timing.trace_id = preferred;
	if (!preferred && random_id(&file->timing.trace_id))
		return -1;
	put_uint(&payload, 8, file->timing.trace_id);
	return edit_set(file, OPTION_TRACEID, &payload);
}

static int set_conversion(struct file_plan *file, struct tsc2nsec conversion)
{
	struct writer payload = edit_writer(file);

	if (!memcmp(&file->machine->timing.tsc2nsec, &conversion, sizeof(conversion)))
		return 0;
	if (conversion.mult)
		tsc2nsec_put(&payload, conversion);
	return edit_set(file, OPTION_TSC2NSEC, conversion.mult ? &payload : NULL);
}

static int compile_cpu(const struct guest_solution *guest, const clock_map_t *map,
		       shift_samples_t *samples)
{
	struct span span = guest->evidence->timeline->guest_raw;
	clock_map_t table = { 0 };
	int ret;

	if (span_is_empty(span))
		span = (struct span){ map->at[0].guest_raw, vec_last(map)->guest_raw };
	span = span_widen(span, TABLE_MARGIN_RAW);
	span.min = MAX(span.min, 0);
	ret = map_compile(map, span, 2, TABLE_SAMPLES_MAX / 2 / guest->cpus.count, &table);
	for (size_t i = 0; !ret && i < table.count; i++)
		ret = vec_push(samples,
			       (struct shift_sample){ table.at[i].guest_raw,
						      table.at[i].host_raw - table.at[i].guest_raw,
						      1, 0 });
	vec_free(&table);
	return ret;
}

/* Times that are right without any table, as after trace-cmd split, stay as they are. */
static bool keeps_own_times(const struct file_plan *file)
{
	const struct machine *machine = file->machine;

	return file->before->kind == IN_SYNC && !machine->timing.shift.cpus.count &&
	       timings_agree(&machine->parent->timing, &machine->timing);
}

static int set_table(struct planner *planner, struct file_plan *file,
		     const struct guest_solution *guest)
{
	struct time_shift shift = { .peer_trace_id = planner->host->timing.trace_id,
				    .interpolate = true };
	struct bound ends[] = { { 0, 0 }, { TIME_LIMIT / 2, TIME_LIMIT / 2 } };
	const clock_map_t identity = { ends, 2, 2 };
	struct writer payload = edit_writer(file);
	int ret = 0;

	for (size_t cpu = 0; !ret && cpu < guest->cpus.count; cpu++) {
		const clock_map_t *map =
			keeps_own_times(file) ? &identity : &guest->cpus.at[cpu].fit.map;

		if (!vec_add(&shift.cpus) || compile_cpu(guest, map, vec_last(&shift.cpus)))
			ret = fail("%s: %s", file->machine->file->path, failure());
	}
	if (!ret) {
		time_shift_put(&payload, &shift);
		ret = edit_set(file, OPTION_TIME_SHIFT, &payload);
	}
	time_shift_free(&shift);
	file->new_table = true;
	return ret;
}

static int set_link(struct planner *planner, const struct file_plan *file,
		    const struct guest_solution *guest)
{
	const struct guest_link *old = machine_link(file->machine);
	struct guest_link link = { .trace_id = file->timing.trace_id };
	struct writer payload = edit_writer(planner->host);
	bool any = false;
	int ret = 0;

	memcpy(link.name, file->machine->name, sizeof(link.name));
	vec_for_each(cpu, &guest->cpus) {
		ret |= vec_push(&link.host_tids, cpu->tid);
		any |= cpu->tid > 0;
	}
	link.host_tids.count = any ? link.host_tids.count : 0;
	if (!ret && (!old || old->host_tids.count != link.host_tids.count ||
		     (any && memcmp(old->host_tids.at, link.host_tids.at,
				    link.host_tids.count * sizeof(int32_t)) != 0))) {
		guest_link_put(&payload, &link);
		ret = edit_set(planner->host, OPTION_GUEST, &payload);
	}
	vec_free(&link.host_tids);
	return ret;
}

static int store_relations(struct stored *stored, const struct clock_info *machine,
			   const struct relations *relations, notes_t *notes)
{
	stored->machine = *machine;
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++) {
		if (relation_evidence(relations, machine, clock, &stored->relations[clock]))
			return -1;
	}
	if (!relation_stepped(&stored->relations[USER_REALTIME]) ||
	    relation_stepped(&stored->relations[USER_MONOTONIC]))
		return 0;
	return note(
		notes,
		"the wall clock stepped during the recording; times on it have an error as large as the step");
}

/* Their errors follow once the planned table has been checked. */
static int store_cpus(struct stored *stored, const struct guest_solution *guest)
{
	vec_for_each(cpu, &stored->cpus)
		cpu_evidence_free(&cpu->evidence);
	stored->cpus.count = 0;
	vec_for_each(solved, &guest->cpus) {
		struct stored_cpu *cpu = vec_add(&stored->cpus);

		if (!cpu)
			return -1;
		cpu->tid = solved->tid;
		cpu->used = solved->fit.used;
		for (int source = 0; source < SOURCE_COUNT; source++) {
			if (evidence_copy(&cpu->evidence.sources[source],
					  &solved->evidence.sources[source]))
				return -1;
		}
	}
	return 0;
}

struct expectation {
	const struct file_plan *file;
	const struct guest_solution *guest; /* NULL if no map is to be compared */
	size_t hint;
};

static int check_time(void *context, unsigned int cpu, int64_t raw, uint64_t shown)
{
	struct expectation *expect = context;
	const struct dat_timing *timing = &expect->file->timing;
	uint64_t shifted = stock_shift(&timing->shift, cpu, raw, &expect->hint);

	if (expect->guest &&
	    !span_holds(span_widen(span_of(map_at(&expect->guest->cpus.at[cpu].fit.map, raw)),
				   READER_ROUNDING_HOST_RAW),
			(int64_t)shifted))
		return fail("the new table strays from the clock map at raw time %" PRId64
			    " on CPU %u",
			    raw, cpu);
	if (shown != stock_shown(timing, shifted))
		return fail("libtracecmd shows raw time %" PRId64 " on CPU %u as %" PRIu64
			    ", not %" PRIu64,
			    raw, cpu, shown, stock_shown(timing, shifted));
	return 0;
}

static int verify(const struct planner *planner, const struct file_plan *file,
		  const struct guest_solution *guest)
{
	struct expectation expect = { file,
				      file->new_table && !keeps_own_times(file) ? guest : NULL, 0 };

	return verify_sample(file->machine->file, &file->options, planner->plan->files.count,
			     check_time, &expect);
}

static int store_guest(struct planner *planner, struct file_plan *file,
		       const struct guest_solution *guest)
{
	struct generation generation = { file->timing.trace_id, planner->generation };
	const struct session *session = guest->evidence->session;
	struct stored *stored = &file->stored;

	for (size_t i = 0; i < stored->cpus.count; i++) {
		struct span error = file->after->cpus.at[i].result.error_host_raw;
		bool is_unknown = span_is_empty(error) && guest->cpus.at[i].timeline->event_count;

		stored->cpus.at[i].error_host_raw = is_unknown ? SPAN_ALL : error;
	}
	stored->host_trace_id = planner->host->timing.trace_id;
	stored->table_digest = table_digest(&file->timing.shift);
	stored->generations.count = 0;
	planner->host->changes = true;
	if (session && store_relations(stored, &session->facts.guest, &session->relations,
				       &planner->plan->notes))
		return -1;
	if (stored_set_generation(stored, generation) ||
	    stored_set_generation(&planner->host->stored, generation))
		return -1;
	return edit_add_stored(file) ? -1 : verify(planner, file, guest);
}

/* --undo may leave our option, but takes the table's errors out of it. */
static bool has_errors_stored(const struct file_plan *file)
{
	const struct stored *stored = &file->machine->stored;

	for (size_t cpu = 0; cpu < MIN(stored->cpus.count, file->before->cpus.count); cpu++) {
		if (span_is_bounded(file->before->cpus.at[cpu].result.error_host_raw) &&
		    !span_is_bounded(stored->cpus.at[cpu].error_host_raw))
			return false;
	}
	return stored->present && !machine_table_was_changed(file->machine);
}

/*
 * Probes are worth storing even where no event can be checked. Without event order, which only
 * --method leaves out, misplaced events are the price of that method and within its bound.
 */
static bool is_good_enough(const struct planner *planner, const struct guest_solution *guest,
			   const struct verdict *verdict)
{
	return verdict->kind == IN_SYNC ||
	       !(planner->solution->evidence->sources & 1U << SOURCE_ORDER) ||
	       (verdict->kind == CANNOT_TELL &&
		strongest_source(sources_used(guest)) < SOURCE_ORDER);
}

static int set_times(struct planner *planner, struct file_plan *file,
		     const struct guest_solution *guest)
{
	/* A journal's table is the plugin's, made before event order was known. */
	bool keeps_table = file->before->table_stands && !guest->evidence->session;

	if (ensure_trace_id(file, 0) || (!keeps_table && set_table(planner, file, guest)) ||
	    set_conversion(file, planner->conversion))
		return -1;
	if (file->machine->timing.offset_shown != planner->host->timing.offset_shown &&
	    (edit_copy(file, OPTION_DATE, planner->host) ||
	     edit_copy(file, OPTION_OFFSET, planner->host)))
		return -1;
	return edit_reread(file);
}

/* Leaves the file as it is if the result would not pass a check. */
static int plan_guest(struct planner *planner, struct file_plan *file,
		      const struct guest_solution *guest)
{
	struct shown_times planned = { &planner->host->timing, &file->timing, &file->stored };
	struct check_options options = CHECK_DEFAULTS;

	options.planned = &planned;
	if (file->is_refused)
		return note(
			&planner->plan->notes,
			"guest %s is left as it is: a check would not confirm the best table that was found",
			file->machine->name);
	if (set_times(planner, file, guest) || store_cpus(&file->stored, guest))
		return -1;
	file->changes |= guest->evidence->session || !has_errors_stored(file) ||
			 file->before->kind == HALF_COMMITTED || file->before->total.unexplained;
	if (file->changes && check_guest(&file->planned, planner->solution, guest, options))
		return -1;
	file->after = file->changes ? &file->planned : file->before;
	file->is_synced = is_good_enough(planner, guest, file->after);
	if (file->is_synced)
		return set_link(planner, file, guest) ||
				       (file->changes && store_guest(planner, file, guest))
			       ? -1
			       : 0;
	if (file->changes &&
	    note(&planner->plan->notes,
		 "guest %s is left as it is: the best table that was found would not pass a check (%s)",
		 file->machine->name, file->after->cause))
		return -1;
	return edit_begin(file, file->machine);
}

/* A guest that cannot be synchronized must still be in the same units as its host. */
static int plan_unsynced(struct planner *planner, struct file_plan *file)
{
	const struct machine *host = planner->host->machine;

	if (!machine_link(file->machine) ||
	    conversions_agree(host->timing.tsc2nsec, planner->conversion))
		return 0;
	if (set_conversion(file, planner->conversion))
		return -1;
	return file->changes ? edit_add_stored(file) : 0;
}

static int begin_host(struct planner *planner)
{
	struct file_plan *host = planner->host;
	uint64_t promised_id = 0;

	vec_for_each(guest, &planner->solution->guests) {
		if (guest->solved && guest->machine->stored.host_trace_id)
			promised_id = guest->machine->stored.host_trace_id;
	}
	planner->conversion =
		host_clock_conversion(&planner->solution->clock, planner->solution->recording);
	if (random_id(&planner->generation) || ensure_trace_id(host, promised_id) ||
	    set_conversion(host, planner->conversion))
		return -1;
	return edit_reread(host);
}

static int finish_host(struct planner *planner)
{
	const struct session *session = planner->solution->evidence->host_session;
	struct file_plan *host = planner->host;

	if (session && store_relations(&host->stored, &session->facts.host, &session->relations,
				       &planner->plan->notes))
		return -1;
	if (session && stored_set_facts(&host->stored, session->machine_facts.bytes.at,
					session->machine_facts.bytes.count))
		return -1;
	if (!session && !host->changes)
		return 0;
	if (!conversions_agree(host->machine->timing.tsc2nsec, planner->conversion) &&
	    host->timing.guests.count >= planner->plan->files.count &&
	    note(&planner->plan->notes,
		 "the host's conversion to seconds changes; sync its other guests' files too"))
		return -1;
	return edit_add_stored(host) ? -1 : verify(planner, host, NULL);
}

/*
 * A new table changes where the search starts, so a later check might find another alignment.
 * Check the files as planned, from the start. Returns 1 if that refuses another guest, 0, or -1.
 */
static int check_as_planned(struct planner *planner)
{
	const struct recording_evidence *before = planner->solution->evidence;
	struct recording planned = { .given_ns_per_cycle = before->recording->given_ns_per_cycle };
	struct pass pass = { 0 };
	int ret = edit_reread(planner->host) ||
		  vec_extend(&planned.machines, planner->plan->files.count);

	for (size_t i = 0; !ret && i < planned.machines.count; i++) {
		const struct file_plan *file = &planner->plan->files.at[i];

		planned.machines.at[i] = *file->machine;
		planned.machines.at[i].timing = file->timing;
		planned.machines.at[i].stored = file->stored;
		planned.machines.at[i].parent = i ? planned.machines.at : NULL;
	}
	ret = -(ret || gather_evidence(&pass.evidence, &planned, before->timelines, SOURCES_ALL) ||
		solve(&pass.solution, &pass.evidence) || pass_check(&pass, CHECK_DEFAULTS));
	for (size_t i = 0; ret >= 0 && i < pass.verdicts.count; i++) {
		struct file_plan *file = &planner->host[i + 1];

		if (file->is_synced && !is_good_enough(planner, &planner->solution->guests.at[i],
						       &pass.verdicts.at[i]))
			ret = file->is_refused = true;
	}
	pass_free(&pass);
	vec_free(&planned.machines);
	return ret;
}

static int plan_files(struct planner *planner)
{
	const struct solution *solution = planner->solution;
	bool has_work = solution->evidence->host_session;
	struct file_plan *guests = planner->host + 1;

	vec_for_each(file, &planner->plan->files) {
		if (edit_begin(file, file->machine))
			return -1;
	}
	if (begin_host(planner))
		return -1;
	for (size_t i = 0; i < solution->guests.count; i++) {
		if (solution->guests.at[i].solved &&
		    plan_guest(planner, &guests[i], &solution->guests.at[i]))
			return -1;
		has_work |= guests[i].is_synced;
	}
	if (!has_work)
		return edit_begin(planner->host, planner->host->machine);
	for (size_t i = 0; i < solution->guests.count; i++) {
		if (!guests[i].is_synced && plan_unsynced(planner, &guests[i]))
			return -1;
	}
	return finish_host(planner) ? -1 : 1;
}

int plan_sync(struct plan *plan, const struct solution *solution, const struct verdict *verdicts,
	      bool all_files)
{
	const struct recording *recording = solution->recording;
	struct planner planner = { .plan = plan, .solution = solution };
	int ret, refusals;

	for (size_t i = 0; i < recording->machines.count; i++) {
		if (vec_push(&plan->files,
			     (struct file_plan){ .machine = &recording->machines.at[i],
						 .before = i ? &verdicts[i - 1] : NULL }))
			return -1;
	}
	planner.host = plan->files.at;
	ret = notes_append(&plan->notes, &solution->evidence->notes) ? -1 : plan_files(&planner);
	while (ret > 0 && planner.host->changes && solution->evidence->sources == SOURCES_ALL &&
	       (refusals = check_as_planned(&planner)))
		ret = refusals < 0 ? -1 : plan_files(&planner);
	if (ret <= 0)
		return ret;
	return find_spent_journals(plan, solution) ? -1 : plan_changes(plan, false, all_files);
}
