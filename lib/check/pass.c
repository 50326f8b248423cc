// SPDX-License-Identifier: LGPL-2.1-or-later
#include "check/pass.h"

static int read_evidence(struct pass *pass, unsigned int sources)
{
	return timelines_read(&pass->timelines, &pass->recording)
		       ? -1
		       : gather_evidence(&pass->evidence, &pass->recording, &pass->timelines,
					 sources);
}

/* Whether @host_raw holds most of a run of events at which the host shows their vCPU out of the
 * guest. */
static bool holds_impossible_run(const struct cpu_solution *cpu, struct span host_raw)
{
	if (cpu->origin != MAP_EVIDENCE)
		return false;
	vec_for_each(guest_raw, &cpu->alignment.skipped_guest_raw) {
		struct span run_host_raw = { map_at(&cpu->fit.map, guest_raw->min),
					     map_at(&cpu->fit.map, guest_raw->max) };

		if (span_width(span_meet(run_host_raw, host_raw)) > span_width(run_host_raw) / 2)
			return true;
	}
	return false;
}

static bool guest_ran_unseen(const struct solution *solution, struct span host_raw)
{
	vec_for_each(guest, &solution->guests) {
		vec_for_each(cpu, &guest->cpus) {
			if (holds_impossible_run(cpu, host_raw))
				return true;
		}
	}
	return false;
}

/*
 * A lost page in which a vCPU came to an idle CPU and left it again breaks no chain of events. Only
 * the guest shows that hole, once it is placed. The solution is then made anew with the hole.
 */
static int solve_and_find_holes(struct pass *pass)
{
	unsigned int sources = pass->evidence.sources;
	struct timelines *timelines = &pass->timelines;
	int ret = solve(&pass->solution, &pass->evidence);
	holes_t holes = { 0 };

	vec_for_each(page_break, &timelines->host.page_breaks) {
		if (!ret && guest_ran_unseen(&pass->solution, page_break->host_raw))
			ret = vec_push(&holes, *page_break);
	}
	if (!ret && holes.count) {
		solution_free(&pass->solution);
		recording_evidence_free(&pass->evidence);
		ret = -(host_add_holes(&timelines->host, &holes, &timelines->spill) ||
			gather_evidence(&pass->evidence, &pass->recording, timelines, sources) ||
			solve(&pass->solution, &pass->evidence));
	}
	vec_free(&holes);
	return ret;
}

int pass_solve(struct pass *pass, unsigned int sources)
{
	return read_evidence(pass, sources) ? -1 : solve_and_find_holes(pass);
}

int pass_check(struct pass *pass, struct check_options options)
{
	if (vec_extend(&pass->verdicts, pass->solution.guests.count))
		return -1;
	for (size_t i = 0; i < pass->verdicts.count; i++) {
		verdict_free(&pass->verdicts.at[i]);
		if (check_guest(&pass->verdicts.at[i], &pass->solution,
				&pass->solution.guests.at[i], options))
			return -1;
	}
	return 0;
}

int pass_view(struct pass *pass)
{
	if (read_evidence(pass, SOURCES_ALL))
		return -1;
	vec_for_each(guest, &pass->evidence.guests) {
		if (!vec_add(&pass->verdicts) || check_stored(vec_last(&pass->verdicts), guest))
			return -1;
		if (vec_last(&pass->verdicts)->kind != IN_SYNC)
			return solve_and_find_holes(pass) ? -1 : pass_check(pass, CHECK_DEFAULTS);
	}
	return 0;
}

void pass_rewind(struct pass *pass)
{
	vec_for_each(verdict, &pass->verdicts)
		verdict_free(verdict);
	vec_free(&pass->verdicts);
	solution_free(&pass->solution);
	recording_evidence_free(&pass->evidence);
	timelines_free(&pass->timelines);
	*pass = (struct pass){ .recording = pass->recording };
}

void pass_free(struct pass *pass)
{
	pass_rewind(pass);
	recording_close(&pass->recording);
}
