// SPDX-License-Identifier: LGPL-2.1-or-later
#include "dat/window.h"
#include "replay/window.h"

#define MARGIN_GROWTH 8

static bool has_stepped(const struct stored *stored)
{
	vec_for_each(cpu, &stored->cpus) {
		for (int source = 0; source < SOURCE_COUNT; source++) {
			const struct evidence *evidence = &cpu->evidence.sources[source];

			for (size_t i = 1; i < evidence->pieces.count; i++) {
				if (evidence->pieces.at[i].lower.count)
					return true;
			}
		}
	}
	return false;
}

/* Whether the files alone give the times that are shown. */
static bool can_seek(const struct recording *recording)
{
	const struct dat_timing *host = &recording_host(recording)->timing;

	if (recording->given_ns_per_cycle || recording->has_text || recording->is_guest_alone ||
	    host->was_split ||
	    (host->tsc2nsec.mult ? tsc2nsec_is_broken(host->tsc2nsec)
				 : clock_counts_cycles(host->clock)))
		return false;
	vec_for_each(machine, &recording->machines) {
		if (machine->parent &&
		    (!time_shift_is_usable(&machine->timing.shift) ||
		     !timings_agree(host, &machine->timing) || !machine_link(machine) ||
		     !machine_link(machine)->host_tids.count || has_stepped(&machine->stored)))
			return false;
	}
	return true;
}

/* A sync has read every event, and found each within @margin_ns of the host's time, which rises. */
static bool is_known_to_rise(const struct machine *guest, const struct dat_timing *host,
			     int64_t margin_ns)
{
	bool rises = guest->stored.cpus.count &&
		     guest->stored.table_digest == table_digest(&guest->timing.shift);

	vec_for_each(cpu, &guest->stored.cpus)
		rises = rises && span_is_bounded(cpu->error_host_raw) &&
			shown_time(host, span_width(cpu->error_host_raw)) - shown_time(host, 0) <
				margin_ns;
	return rises;
}

/* Bisection needs that. A guest's clock can step back anywhere, so only all its events can tell. */
static bool times_rise(const struct recording *recording, int64_t margin_ns)
{
	const struct dat_timing *host = &recording_host(recording)->timing;

	vec_for_each(machine, &recording->machines) {
		struct dat_window window = { &machine->timing.shift, host, SPAN_ALL };

		if (machine->parent && !is_known_to_rise(machine, host, margin_ns) &&
		    !dat_times_rise(machine->file, window, margin_ns))
			return false;
	}
	return true;
}

/* A side with little or nothing beyond it is left open. Returns whether any is not. */
static bool set_windows(struct recording *recording, struct span *shown)
{
	struct window_sides sides = { false, false };

	vec_for_each(machine, &recording->machines) {
		struct dat_window window = { machine->parent ? &machine->timing.shift : NULL,
					     &recording_host(recording)->timing, *shown };

		if (dat_seek(machine->file, window, &sides))
			return false;
	}
	*shown = (struct span){ sides.has_earlier ? shown->min : -TIME_LIMIT,
				sides.has_later ? shown->max : TIME_LIMIT };
	vec_for_each(machine, &recording->machines)
		machine->file->window.shown = *shown;
	return sides.has_earlier || sides.has_later;
}

static bool reaches(struct span have, struct span wanted, struct span window)
{
	return !span_is_empty(have) && (have.min <= wanted.min || window.min == -TIME_LIMIT) &&
	       (have.max >= wanted.max || window.max == TIME_LIMIT);
}

/* Anything that the whole recording would tell better, such as why it is out of sync, needs that.
 */
static bool suffices(const struct replay *replay, struct span window)
{
	struct span wanted = replay->filter.time;

	vec_for_each(vm, &replay->vms) {
		if (vm->verdict && vm->verdict->kind != IN_SYNC)
			return false;
		vec_for_each(vcpu, &vm->cpus) {
			const struct vcpu_thread *thread =
				host_find_thread(replay->host, vcpu->tid);

			if (vcpu->selected && vcpu->tid > 0 &&
			    (!thread || span_is_empty(thread->covered_host_raw) ||
			     !reaches(
				     (struct span){
					     replay_time(replay, thread->covered_host_raw.min),
					     replay_time(replay, thread->covered_host_raw.max) },
				     wanted, window)))
				return false;
		}
	}
	return replay->vms.count && reaches(replay_span(replay), wanted, window) &&
	       !span_is_empty(span_meet(replay_span(replay), wanted));
}

bool replay_open_window(struct replay *replay, struct pass *pass, const struct filter *filter,
			bool all_formats, int64_t margin_ns)
{
	if (!can_seek(&pass->recording) || !times_rise(&pass->recording, margin_ns))
		return false;
	for (; margin_ns < TIME_LIMIT / MARGIN_GROWTH; margin_ns *= MARGIN_GROWTH) {
		struct span window = span_widen(filter->time, margin_ns);

		if (!set_windows(&pass->recording, &window))
			break;
		if (!pass_view(pass) && !replay_open(replay, pass, filter, all_formats) &&
		    suffices(replay, window))
			return true;
		replay_close(replay);
		*replay = (struct replay){ 0 };
		pass_rewind(pass);
	}
	vec_for_each(machine, &pass->recording.machines)
		machine->file->window.host = NULL;
	return false;
}
