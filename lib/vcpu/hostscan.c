// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Only the order within each thread matters, and a thread seldom changes CPUs. So the CPUs are
 * merged in bursts of up to a page, and a thread's entries and exits wait in a sorted queue until
 * no CPU can have an earlier one.
 */
#include "base/fail.h"
#include "dat/stream.h"
#include "vcpu/hostscan.h"
#include "vcpu/tickrate.h"

#define BURST_EVENTS 256
#define WRITES_MAX 4096
#define NO_EXIT (-1)

/* A kvm_entry or a kvm_exit. */
struct crossing {
	int64_t host_raw;
	bool is_exit;
};

struct queue {
	VEC(struct crossing) crossings;
	int64_t exit_host_raw; /* the open gap's start, or NO_EXIT */
};

struct scan {
	struct host_timeline *host;
	struct spill *spill;
	bool big_endian;
	int entry_type, exit_type, write_type;
	struct dat_field vcpu_id, previous_offset, next_offset;
	struct tickrate tickrate;
	VEC(struct queue) queues; /* one for each thread */
	int64_t *reached_host_raw; /* one for each lane */
	int64_t horizon_host_raw; /* all that is earlier has been read */
};

/* What one thread did on one CPU in a burst. */
struct stay {
	int64_t floor_host_raw; /* keeps edges sorted even if the CPU's time goes back */
	struct vcpu_thread *thread;
	size_t count;
	struct crossing *crossings;
};

static const char *const scanned_events[] = { "kvm_entry", "kvm_exit", "kvm_write_tsc_offset",
					      TICKRATE_EVENT, NULL };

static int note_loss(void *context, const struct lane *lane, struct span host_raw)
{
	(void)lane;
	return host_add_blind(((struct scan *)context)->host, host_raw);
}

static inline int add_gap(struct scan *scan, struct vcpu_thread *thread, int64_t from, int64_t to)
{
	if (from >= to)
		return 0;
	if (series_append(&thread->edges, scan->spill, from))
		return -1;
	return series_append(&thread->edges, scan->spill, to);
}

/* The parts of a gap in which no CPU lost events. */
static int add_seen_gaps(struct scan *scan, struct vcpu_thread *thread, int64_t from,
			 int64_t entry_host_raw)
{
	const struct host_timeline *host = scan->host;
	int64_t previous_host_raw = thread->covered_host_raw.max;

	/* If the exit was lost, the vCPU has been out at least since the loss ended. */
	if (from == NO_EXIT && previous_host_raw >= 0 &&
	    host_is_blind(host, (struct span){ previous_host_raw, entry_host_raw }))
		from = host->blind_host_raw.at[host_blind_from(host, previous_host_raw)].max;
	if (from == NO_EXIT)
		return 0;
	for (size_t i = host_blind_from(host, from);
	     i < host->blind_host_raw.count && from < entry_host_raw; i++) {
		if (add_gap(scan, thread, from,
			    MIN(host->blind_host_raw.at[i].min, entry_host_raw)))
			return -1;
		from = host->blind_host_raw.at[i].max;
	}
	return add_gap(scan, thread, from, entry_host_raw);
}

static inline int close_gap(struct scan *scan, struct vcpu_thread *thread, int64_t exit_host_raw,
			    int64_t entry_host_raw)
{
	if (scan->host->blind_host_raw.count)
		return add_seen_gaps(scan, thread, exit_host_raw, entry_host_raw);
	return exit_host_raw == NO_EXIT ? 0 : add_gap(scan, thread, exit_host_raw, entry_host_raw);
}

/* Turn the crossings before the horizon into gaps. */
static int drain(struct scan *scan, struct vcpu_thread *thread, struct queue *queue)
{
	struct crossing *crossings = queue->crossings.at;
	size_t count = queue->crossings.count, done;
	int64_t exit_host_raw = queue->exit_host_raw;

	for (done = 0; done < count && crossings[done].host_raw <= scan->horizon_host_raw; done++) {
		int64_t host_raw = crossings[done].host_raw;

		if (!crossings[done].is_exit && close_gap(scan, thread, exit_host_raw, host_raw))
			return -1;
		/* After an exit that had no entry, only the later one is sure. */
		exit_host_raw = crossings[done].is_exit ? host_raw : NO_EXIT;
		thread->covered_host_raw.max = host_raw;
	}
	if (!done)
		return 0;
	if (thread->covered_host_raw.min == TIME_LIMIT)
		thread->covered_host_raw.min = crossings[0].host_raw;
	queue->exit_host_raw = exit_host_raw;
	queue->crossings.count -= done;
	memmove(crossings, crossings + done, queue->crossings.count * sizeof(*crossings));
	return 0;
}

static int end_stay(struct scan *scan, struct stay stay)
{
	struct crossing *crossings;
	struct queue *queue;
	size_t queued;

	if (!stay.count)
		return 0;
	queue = &scan->queues.at[stay.thread - scan->host->threads.at];
	if (drain(scan, stay.thread, queue) ||
	    vec_reserve(&queue->crossings, queue->crossings.count + stay.count))
		return -1;
	crossings = queue->crossings.at;
	queued = queue->crossings.count;
	queue->crossings.count += stay.count;
	while (queued && stay.count) {
		struct crossing *place = &crossings[queued + stay.count - 1];

		*place = crossings[queued - 1].host_raw > stay.crossings[stay.count - 1].host_raw
				 ? crossings[--queued]
				 : stay.crossings[--stay.count];
	}
	memcpy(crossings, stay.crossings, stay.count * sizeof(*crossings));
	return 0;
}

static struct vcpu_thread *thread_of(struct scan *scan, int32_t tid)
{
	struct vcpu_thread thread = { .tid = tid, .vcpu_id = -1, .covered_host_raw = SPAN_EMPTY };
	struct host_timeline *host = scan->host;
	size_t position = index_find(&host->by_tid, tid);

	if (position != INDEX_NONE)
		return &host->threads.at[position];
	if (host->threads.count >= VCPU_THREADS_MAX) {
		failure_set("more than %d vCPU threads in the host trace", VCPU_THREADS_MAX);
		return NULL;
	}
	if (index_set(&host->by_tid, tid, host->threads.count) ||
	    vec_push(&scan->queues, (struct queue){ .exit_host_raw = NO_EXIT }) ||
	    vec_push(&host->threads, thread))
		return NULL;
	return vec_last(&host->threads);
}

static int note_write(struct scan *scan, struct vcpu_thread *thread, const struct dat_event *event)
{
	int64_t step = (int64_t)(dat_field_value(event, scan->next_offset, scan->big_endian) -
				 dat_field_value(event, scan->previous_offset, scan->big_endian));

	if (!step || !time_is_valid(step) || thread->writes.count >= WRITES_MAX)
		return 0;
	return vec_push(&thread->writes, (struct offset_write){ event->raw, step });
}

static int start_stay(struct scan *scan, struct stay *stay, int32_t tid)
{
	if (end_stay(scan, *stay))
		return -1;
	stay->count = 0;
	stay->thread = thread_of(scan, tid);
	return stay->thread ? 0 : -1;
}

/* All but the crossings. */
static int scan_other(struct scan *scan, struct stay *stay, const struct dat_event *event)
{
	if (event->type != scan->write_type)
		return tickrate_see(&scan->tickrate, event, scan->big_endian);
	if (start_stay(scan, stay, dat_event_pid(event, scan->big_endian)))
		return -1;
	return note_write(scan, stay->thread, event);
}

static inline int scan_event(struct scan *scan, struct stay *stay, const struct dat_event *event)
{
	int32_t tid = dat_event_pid(event, scan->big_endian);
	bool is_exit = event->type == scan->exit_type;

	if (!is_exit && event->type != scan->entry_type)
		return scan_other(scan, stay, event);
	if ((!stay->thread || stay->thread->tid != tid) && start_stay(scan, stay, tid))
		return -1;
	if (stay->thread->vcpu_id < 0 && !is_exit && dat_has_field(event, scan->vcpu_id))
		stay->thread->vcpu_id =
			(int32_t)dat_field_value(event, scan->vcpu_id, scan->big_endian);
	stay->crossings[stay->count++] =
		(struct crossing){ MAX(event->raw, stay->floor_host_raw), is_exit };
	return 0;
}

/* Time does not go back within a burst. */
static int scan_burst(struct scan *scan, struct dat_stream *stream)
{
	struct crossing crossings[BURST_EVENTS];
	struct stay stay = { .crossings = crossings };
	const struct lane *lane = stream->current;
	int64_t *reached_host_raw = &scan->reached_host_raw[lane - stream->lanes.at];
	int64_t first_host_raw = lane->host_raw;
	size_t count = 0;

	scan->horizon_host_raw = MAX(scan->horizon_host_raw, first_host_raw);
	stay.floor_host_raw = MAX(scan->horizon_host_raw, *reached_host_raw);
	do {
		if (scan_event(scan, &stay, &lane->cursor.event))
			return -1;
	} while (++count < BURST_EVENTS && dat_stream_run_ahead(stream));
	*reached_host_raw = MAX(*reached_host_raw, lane->host_raw);
	scan->host->host_raw =
		span_join(scan->host->host_raw, (struct span){ first_host_raw, lane->host_raw });
	return end_stay(scan, stay);
}

static int compare_writes(const void *a, const void *b)
{
	return COMPARE(((const struct offset_write *)a)->host_raw,
		       ((const struct offset_write *)b)->host_raw);
}

static int finish_threads(struct scan *scan)
{
	scan->horizon_host_raw = TIME_LIMIT;
	vec_for_each(thread, &scan->host->threads) {
		if (drain(scan, thread, &scan->queues.at[thread - scan->host->threads.at]))
			return -1;
		vec_sort(&thread->writes, compare_writes);
	}
	return 0;
}

static int scan_buffer(struct scan *scan, const struct dat_file *file,
		       const struct dat_buffer *buffer)
{
	struct dat_stream stream = { 0 };
	int ret;

	scan->horizon_host_raw = -TIME_LIMIT;
	scan->reached_host_raw = alloc_zeroed(buffer->cpus.count, sizeof(*scan->reached_host_raw));
	ret = !scan->reached_host_raw || dat_stream_add(&stream, file, buffer, NULL, 0)
		      ? -1
		      : dat_stream_start(&stream, note_loss, scan);
	while (!ret && (ret = dat_stream_next(&stream)) > 0)
		ret = scan_burst(scan, &stream);
	dat_stream_close(&stream);
	free(scan->reached_host_raw);
	if (!ret)
		ret = finish_threads(scan);
	vec_for_each(queue, &scan->queues)
		vec_free(&queue->crossings);
	vec_free(&scan->queues);
	return ret ? ret : tickrate_end_stream(&scan->tickrate);
}

int host_scan(struct host_timeline *host, const struct dat_file *file, struct spill *spill)
{
	struct tep_handle *tep = dat_load_formats(file, scanned_events);
	struct scan scan = { .host = host, .spill = spill, .big_endian = file->big_endian };
	int ret = 0;

	if (!tep)
		return -1;
	scan.entry_type = dat_event_type(tep, "kvm_entry");
	scan.exit_type = dat_event_type(tep, "kvm_exit");
	scan.write_type = dat_event_type(tep, "kvm_write_tsc_offset");
	scan.vcpu_id = dat_find_field(tep, "kvm_entry", "vcpu_id");
	scan.previous_offset = dat_find_field(tep, "kvm_write_tsc_offset", "previous_tsc_offset");
	scan.next_offset = dat_find_field(tep, "kvm_write_tsc_offset", "next_tsc_offset");
	tickrate_init(&scan.tickrate, tep);
	host->host_raw = SPAN_EMPTY;
	tep_free(tep);
	for (size_t i = 0; !ret && i < file->buffers.count && !host_has_gaps(host); i++) {
		host_timeline_free(host);
		host->buffer = &file->buffers.at[i];
		ret = scan_buffer(&scan, file, host->buffer);
	}
	if (!host_has_gaps(host))
		host->buffer = &file->buffers.at[0];
	host->hrtimer_ns_per_tick = tickrate_finish(&scan.tickrate);
	return ret;
}
