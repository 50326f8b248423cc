// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>

#include "align/tuning.h"
#include "check/verdict.h"

struct check {
	struct verdict *verdict;
	const struct host_clock *clock;
	const struct guest_solution *guest;
	struct shown_times times;
	struct check_options options;
};

const char *verdict_text(enum verdict_kind kind)
{
	static const char *const texts[] = {
		[IN_SYNC] = "in sync",
		[OUT_OF_SYNC] = "out of sync",
		[NO_TABLE] = "no table",
		[BROKEN_CONVERSION] = "broken conversion to seconds",
		[HALF_COMMITTED] = "half-committed",
		[NOT_SAME_RECORDING] = "not the same recording",
		[CANNOT_TELL] = "cannot tell",
	};

	return texts[kind];
}

PRINTF_LIKE(3, 4)
static bool decide(const struct check *check, enum verdict_kind kind, const char *format, ...)
{
	check->verdict->kind = kind;
	FORMAT_INTO(check->verdict->cause, format);
	return true;
}

static bool contradicts_table(const struct check_result *result)
{
	return result->misplaced > result->impossible || result->against_probes ||
	       result->displaced;
}

static bool has_faults(const struct check_result *result)
{
	return contradicts_table(result) || result->unexplained > FLAWS_TOLERATED;
}

static bool ids_differ(const struct dat_timing *host, const struct dat_timing *guest)
{
	if (dat_find_guest(host, guest->trace_id))
		return false;
	if (host->trace_id && guest->shift.peer_trace_id)
		return host->trace_id != guest->shift.peer_trace_id;
	return host->guests.count && guest->trace_id;
}

static bool is_foreign(const struct check *check)
{
	const struct dat_timing *host = check->times.host, *own = check->times.guest;
	const struct guest_solution *guest = check->guest;
	bool ids_match = dat_find_guest(host, own->trace_id) ||
			 (host->trace_id && host->trace_id == own->shift.peer_trace_id) ||
			 machine_stored_applies(guest->machine);
	const struct host_timeline *timeline = guest->evidence->host;
	bool is_whole;

	if (guest->solved || guest->finding == FOUND_ONE || ids_match)
		return false;
	if (ids_differ(host, own))
		return decide(check, NOT_SAME_RECORDING,
			      "the files' trace ids differ, and their events could not be aligned");
	/* Otherwise the part of the host's trace that would fit may be missing. */
	is_whole = timeline->has_counts && !timeline->lacks_head && !timeline->holes.count;
	return guest->finding == FOUND_NOTHING && is_whole &&
	       decide(check, NOT_SAME_RECORDING,
		      "at no offset do the guest's events fit any vCPU of this host trace");
}

static bool is_half_committed(const struct check *check)
{
	return !check->options.planned && machine_is_half_committed(check->guest->machine) &&
	       decide(check, HALF_COMMITTED, "a sync or its --undo changed only some of the files");
}

static bool conversion_is_broken(const struct check *check)
{
	struct tsc2nsec host = check->times.host->tsc2nsec, guest = check->times.guest->tsc2nsec;

	if (tsc2nsec_is_broken(host) || tsc2nsec_is_broken(guest))
		return decide(
			check, BROKEN_CONVERSION,
			"the table is right, but the stock reader overflows on this TSC2NSEC option");
	if (!check->clock->counts_cycles && !conversions_agree(host, (struct tsc2nsec){ 0 }))
		return decide(check, BROKEN_CONVERSION,
			      "the table is right, but TSC2NSEC is applied to a nanosecond clock");
	return false;
}

static const char *table_flaw(const struct check *check)
{
	const struct time_shift *shift = &check->times.guest->shift;

	vec_for_each(samples, &shift->cpus) {
		if (samples->count && samples->at[0].scaling != 1)
			return "the table has a TSC scaling ratio, which the stock reader gets wrong";
	}
	for (size_t i = 0; i < check->guest->cpus.count; i++) {
		const struct cpu_solution *cpu = &check->guest->cpus.at[i];
		const struct check_result *result = &check->verdict->cpus.at[i].result;

		if (cpu->timeline->event_count && i >= shift->cpus.count)
			return "the table leaves a CPU out";
		if (result->unexplained || (cpu->fit.merged.pieces.count > 1 && has_faults(result)))
			return "the table misses a step of the guest's clock";
	}
	return check->guest->solved
		       ? "the table's offsets are wrong"
		       : "the table shows events while their vCPU was out of the guest";
}

/* Misplaced events speak for themselves. Without any, say what else does. */
static const char *other_evidence(const struct check_result *total)
{
	if (total->misplaced)
		return "";
	if (total->against_probes)
		return "; no event is misplaced, but the probes that were taken while recording contradict it";
	return "; it shows events where the host's trace cannot check them, and they fit its kvm_entry "
	       "and kvm_exit events at just one other offset";
}

static const char *why_unknown(const struct guest_solution *guest)
{
	if (!host_has_gaps(guest->evidence->host))
		return "the host trace has no kvm_entry and kvm_exit events; next time record the host "
		       "with -e kvm_entry -e kvm_exit";
	if (span_is_empty(guest->evidence->timeline->guest_raw))
		return "the guest trace has no events; next time record the guest with -e sched";
	if (!guest->evidence->rates.count)
		return "the two clocks cannot be compared";
	if (guest->finding == FOUND_NOTHING)
		return "at no offset do the guest's events fit the host's; was the host trace filtered or cut?";
	if (guest->finding == FOUND_ONE)
		return "not every CPU could be aligned; next time use tracesync record";
	return "event order allows several offsets: the guest's events are too few or too regular; "
	       "next time use tracesync record, or add -e sched -e irq -e timer in the guest";
}

static bool is_wrong(const struct check *check)
{
	const struct check_result *total = &check->verdict->total;
	const struct time_shift *shift = &check->times.guest->shift;

	if (!time_shift_is_usable(shift) && (has_faults(total) || !check->guest->solved))
		return decide(
			check, NO_TABLE,
			shift->cpus.count
				? "its TIME_SHIFT option is malformed"
				: "the guest file has no TIME_SHIFT option, so it shows the guest's own times");
	if (!has_faults(total))
		return false;
	if (!check->verdict->table_stands || timings_agree(check->times.host, check->times.guest))
		return decide(check, OUT_OF_SYNC, "%s%s", table_flaw(check), other_evidence(total));
	if (!conversions_agree(check->times.host->tsc2nsec, check->times.guest->tsc2nsec))
		return decide(
			check, BROKEN_CONVERSION,
			"the table is right, but the two files convert cycles to seconds differently");
	return decide(check, OUT_OF_SYNC,
		      "the table is right, but DATE or OFFSET options move the two files apart");
}

static bool is_unproven(const struct check *check)
{
	const struct check_result *total = &check->verdict->total;

	if (!total->checked || !span_is_bounded(total->error_host_raw))
		return decide(check, CANNOT_TELL, "%s",
			      host_has_gaps(check->guest->evidence->host) && total->unchecked &&
					      !total->checked
				      ? "the host trace covers none of the guest's events"
				      : why_unknown(check->guest));
	return total->impossible > MAX(FLAWS_TOLERATED, total->checked / IMPOSSIBLE_ONE_IN) &&
	       decide(check, CANNOT_TELL,
		      "%" PRIu64 " events fit no offset, though those around them fit the table; "
		      "the host's trace probably lacks events there",
		      total->impossible);
}

/* Of the unanchored events, the interval covers only those at the edges of a trace. */
static const char *unbounded_events(const struct check *check)
{
	vec_for_each(cpu, &check->verdict->cpus) {
		vec_for_each(span, &cpu->unanchored) {
			if (span->reason == UNANCHORED_CPU)
				return "a CPU that follows a sibling or the table";
			if (span->reason == UNANCHORED_STEP)
				return "the events near a step of the guest's clock";
		}
	}
	return NULL;
}

static bool exceeds_limit(const struct check *check)
{
	struct span error_host_raw = check->verdict->total.error_host_raw;
	int64_t max_error_ns = check->options.max_error_ns;

	if (max_error_ns < 0)
		return false;
	if (!check->clock->ns_per_tick)
		return decide(check, CANNOT_TELL,
			      "--max-error needs the TSC's frequency; give --tsc-khz");
	if (span_covers(span_widen(span_of(0), max_error_ns),
			host_span_ns(check->clock, error_host_raw)))
		return unbounded_events(check) &&
		       decide(check, CANNOT_TELL,
			      "--max-error is not proven for %s; tracesync record probes every CPU",
			      unbounded_events(check));
	return decide(check, OUT_OF_SYNC,
		      "no event is out of place, but the error may be %s, beyond --max-error %s; "
		      "tracesync record gives the tightest bound",
		      error_text(check->clock, error_host_raw).text,
		      duration_text(max_error_ns, false).text);
}

static void conclude(const struct check *check)
{
	struct verdict *verdict = check->verdict;
	bool solved = check->guest->solved;

	if (is_foreign(check) || is_half_committed(check) || is_wrong(check)) {
		size_t length = strlen(verdict->cause);

		verdict->repairable = solved;
		if (!solved && verdict->kind != NOT_SAME_RECORDING)
			snprintf(verdict->cause + length, sizeof(verdict->cause) - length,
				 ". It cannot be repaired: %s", why_unknown(check->guest));
	} else if (!solved) {
		decide(check, CANNOT_TELL, "%s", why_unknown(check->guest));
	} else if (conversion_is_broken(check)) {
		verdict->repairable = true;
	} else if (!is_unproven(check) && !exceeds_limit(check)) {
		decide(check, IN_SYNC,
		       "every checked event is inside its vCPU's time in the guest%s",
		       verdict->total.impossible ? ", but for some that no table could place" : "");
	}
}

static int count_events(const struct check *check, struct shown_times times,
			const struct check_observer *observer)
{
	struct verdict *verdict = check->verdict;
	int ret;

	vec_for_each(cpu, &verdict->cpus)
		vec_free(&cpu->unanchored);
	ret = check_events(check->guest, times, observer, verdict->cpus.at);
	verdict->total = check_result_none();
	vec_for_each(cpu, &verdict->cpus) {
		struct span *error = &cpu->result.error_host_raw;

		/* A table that nothing contradicts may be the truth. */
		if (!span_is_empty(*error) && !cpu->result.misplaced &&
		    !contradicts_table(&cpu->result))
			*error = span_join(*error, span_of(0));
		check_result_add(&verdict->total, &cpu->result);
	}
	return ret;
}

int check_guest(struct verdict *verdict, const struct solution *solution,
		const struct guest_solution *guest, struct check_options options)
{
	struct shown_times times =
		options.planned ? *options.planned : shown_times_of(guest->machine);
	struct shown_times table_alone = { times.guest, times.guest, times.stored };
	struct check check = { verdict, &solution->clock, guest, times, options };
	bool agree = timings_agree(times.host, times.guest);

	*verdict = (struct verdict){ 0 };
	if (vec_extend(&verdict->cpus, guest->cpus.count) ||
	    count_events(&check, table_alone, agree ? options.observer : NULL))
		return -1;
	verdict->table_stands = guest->solved && !contradicts_table(&verdict->total) &&
				time_shift_is_usable(&times.guest->shift);
	vec_for_each(cpu, &verdict->cpus)
		cpu->table_error_host_raw = cpu->result.error_host_raw;
	if (!agree && count_events(&check, times, options.observer))
		return -1;
	conclude(&check);
	return 0;
}

void verdict_free(struct verdict *verdict)
{
	vec_for_each(cpu, &verdict->cpus)
		vec_free(&cpu->unanchored);
	vec_free(&verdict->cpus);
}
