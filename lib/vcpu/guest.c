// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vcpu/guest.h"

#define RUNS_MAX 64
#define STALLS_MAX 1024
#define TIES_MAX 4096

/* An event that interrupts another may share its time, but not this many. */
#define STALL_MIN_EVENTS 4

struct scan {
	struct guest_cpu *cpu;
	struct spill *spill;
	int64_t last_raw;
	int64_t ceiling_raw; /* where the current run would meet an earlier one */
	struct stall stall;
	bool went_back;
	VEC(int64_t) held; /* this page's events from the first without a delta on */
	const uint8_t *held_page;
	uint64_t held_chunk;
};

/* Bring the current run up to the last event in the series. */
static void update_run(struct scan *scan)
{
	struct run *run = vec_last(&scan->cpu->runs);

	run->count = scan->cpu->events.count - run->first;
	run->guest_raw.max = scan->last_raw;
}

static int append(struct scan *scan, int64_t raw)
{
	if (series_append(&scan->cpu->events, scan->spill, raw))
		return -1;
	scan->last_raw = raw;
	update_run(scan);
	return 0;
}

static int end_stall(struct scan *scan, int64_t after_raw)
{
	struct guest_cpu *cpu = scan->cpu;
	struct stall stall = scan->stall;

	scan->stall = (struct stall){ .guest_raw = SPAN_EMPTY };
	if (!scan->went_back && stall.count < STALL_MIN_EVENTS &&
	    stall.guest_raw.max <= scan->last_raw) {
		while (stall.count--) {
			if (append(scan, scan->last_raw))
				return -1;
		}
		return 0;
	}
	scan->went_back = false;
	stall.before_guest_raw = scan->last_raw;
	stall.after_guest_raw = after_raw;
	if (cpu->stalls.count < STALLS_MAX)
		return vec_push(&cpu->stalls, stall);
	vec_last(&cpu->stalls)->count += stall.count;
	vec_last(&cpu->stalls)->guest_raw =
		span_join(vec_last(&cpu->stalls)->guest_raw, stall.guest_raw);
	vec_last(&cpu->stalls)->after_guest_raw = after_raw;
	return 0;
}

static int scan_unusual(struct scan *scan, int64_t raw)
{
	struct guest_cpu *cpu = scan->cpu;
	bool continues = cpu->runs.count && raw > scan->last_raw && raw < scan->ceiling_raw;
	bool repeats = !continues && cpu->runs.count == RUNS_MAX;
	int64_t ceiling_raw = INT64_MAX;

	vec_for_each(run, &cpu->runs) {
		repeats |= span_holds(run->guest_raw, raw);
		if (run->guest_raw.min > raw)
			ceiling_raw = MIN(ceiling_raw, run->guest_raw.min);
	}
	scan->went_back |= cpu->runs.count && raw < scan->last_raw;
	if (repeats) {
		scan->stall.count++;
		scan->stall.guest_raw = span_join(scan->stall.guest_raw, span_of(raw));
		return 0;
	}
	if (end_stall(scan, raw))
		return -1;
	scan->ceiling_raw = ceiling_raw;
	if (!continues && vec_push(&cpu->runs, (struct run){ cpu->events.count, 0, span_of(raw) }))
		return -1;
	return append(scan, raw);
}

static int scan_time(struct scan *scan, int64_t raw)
{
	if (raw > scan->last_raw && raw < scan->ceiling_raw && !scan->stall.count)
		return append(scan, raw);
	return scan_unusual(scan, raw);
}

/* The next page shows whether the held events ran ahead. */
static int release_held(struct scan *scan, int64_t next_raw)
{
	struct span held = { scan->held.at[0], *vec_last(&scan->held) };
	size_t count = scan->held.count;

	scan->held.count = 0;
	if (next_raw < held.max) {
		scan->stall.count += count;
		scan->stall.guest_raw = span_join(scan->stall.guest_raw, held);
		scan->went_back = true;
		return 0;
	}
	for (size_t i = 0; i < count; i++) {
		if (scan_time(scan, scan->held.at[i]))
			return -1;
	}
	return scan->cpu->ties_guest_raw.count < TIES_MAX
		       ? vec_push(&scan->cpu->ties_guest_raw, held)
		       : 0;
}

static int scan_event(struct scan *scan, const struct dat_cursor *cursor, int64_t previous_raw)
{
	int64_t raw = cursor->event.raw;

	if (scan->held.count &&
	    (cursor->page != scan->held_page || cursor->next_offset != scan->held_chunk) &&
	    release_held(scan, raw))
		return -1;
	if (!scan->held.count && raw != previous_raw)
		return scan_time(scan, raw);
	scan->held_page = cursor->page;
	scan->held_chunk = cursor->next_offset;
	return vec_push(&scan->held, raw);
}

/*
 * scan_event() for the cursor's event and those after it, while time plainly goes on. Returns as
 * dat_cursor_next() did last.
 */
static int scan_plain_events(struct scan *scan, struct dat_cursor *cursor)
{
	struct guest_cpu *cpu = scan->cpu;
	int64_t last_raw = scan->last_raw, ceiling_raw = scan->ceiling_raw;
	size_t count_before = cpu->events.count;
	int ret = 1;

	while (ret > 0 && cursor->event.raw > last_raw && cursor->event.raw < ceiling_raw) {
		last_raw = cursor->event.raw;
		if (series_append(&cpu->events, scan->spill, last_raw) ||
		    tickrate_see(&cpu->tickrate, &cursor->event, cursor->big_endian))
			return -1;
		ret = dat_cursor_next(cursor);
	}
	cpu->event_count += cpu->events.count - count_before;
	scan->last_raw = last_raw;
	update_run(scan);
	return ret;
}

static int scan_cpu(struct scan *scan, struct dat_cursor *cursor)
{
	struct guest_cpu *cpu = scan->cpu;
	int ret = dat_cursor_next(cursor);

	for (int64_t previous_raw = -1; ret > 0;) {
		cpu->event_count++;
		if (scan_event(scan, cursor, previous_raw) ||
		    tickrate_see(&cpu->tickrate, &cursor->event, cursor->big_endian))
			return -1;
		previous_raw = cursor->event.raw;
		ret = dat_cursor_next(cursor);
		if (ret > 0 && !scan->held.count && !scan->stall.count) {
			ret = scan_plain_events(scan, cursor);
			previous_raw = scan->last_raw;
		}
	}
	if (!ret && scan->held.count)
		ret = release_held(scan, TIME_LIMIT);
	vec_for_each(run, &cpu->runs)
		cpu->guest_raw = span_join(cpu->guest_raw, run->guest_raw);
	return ret || end_stall(scan, -1) || tickrate_end_stream(&cpu->tickrate) ? -1 : 0;
}

int guest_timeline_open(struct guest_timeline *guest, const struct dat_file *file)
{
	static const char *const names[] = { TICKRATE_EVENT, NULL };
	struct tep_handle *tep = dat_load_formats(file, names);
	struct guest_cpu empty = { .guest_raw = SPAN_EMPTY };

	if (!tep)
		return -1;
	tickrate_init(&empty.tickrate, tep);
	tep_free(tep);
	while (guest->cpus.count < file->cpu_count) {
		if (vec_push(&guest->cpus, empty))
			return -1;
	}
	vec_for_each(data, &file->buffers.at[0].cpus)
		guest->cpus.at[data->cpu].data = data;
	return 0;
}

int guest_cpu_scan(struct guest_cpu *cpu, const struct dat_file *file, struct spill *spill)
{
	struct scan scan = { .cpu = cpu, .spill = spill, .stall.guest_raw = SPAN_EMPTY };
	struct unpacker unpacker = { 0 };
	struct dat_cursor cursor;
	int ret;

	if (!cpu->data)
		return 0;
	ret = dat_cursor_open(&cursor, file, &file->buffers.at[0], cpu->data, &unpacker);
	if (!ret)
		ret = scan_cpu(&scan, &cursor);
	dat_cursor_close(&cursor);
	unpacker_free(&unpacker);
	vec_free(&scan.held);
	return ret;
}

int guest_timeline_finish(struct guest_timeline *guest)
{
	struct tickrate all = { 0 };
	int ret = 0;

	guest->guest_raw = SPAN_EMPTY;
	vec_for_each(cpu, &guest->cpus) {
		guest->guest_raw = span_join(guest->guest_raw, cpu->guest_raw);
		ret |= tickrate_absorb(&all, &cpu->tickrate);
	}
	guest->hrtimer_ns_per_tick = tickrate_finish(&all);
	return ret;
}

void guest_timeline_free(struct guest_timeline *guest)
{
	vec_for_each(cpu, &guest->cpus) {
		series_free(&cpu->events);
		vec_free(&cpu->runs);
		vec_free(&cpu->stalls);
		vec_free(&cpu->ties_guest_raw);
		tickrate_free(&cpu->tickrate);
	}
	vec_free(&guest->cpus);
}
