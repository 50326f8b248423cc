// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/fail.h"
#include "dat/stream.h"
#include "vcpu/host.h"
#include "vcpu/tickrate.h"

#define WRITES_MAX 4096
#define NO_EXIT (-1)

struct scan {
	struct host_timeline *host;
	struct spill *spill;
	bool big_endian;
	int entry_type, exit_type, write_type;
	struct dat_field vcpu_id, previous_offset, next_offset;
	struct tickrate tickrate;
};

static const char *const scanned_events[] = { "kvm_entry", "kvm_exit", "kvm_write_tsc_offset",
					      TICKRATE_EVENT, NULL };

/* Any vCPU may have run unseen on the CPU that lost events. */
static int note_loss(void *context, const struct lane *lane, struct span raw)
{
	struct host_timeline *host = ((struct scan *)context)->host;

	(void)lane;
	while (host->blind_host_raw.count && vec_last(&host->blind_host_raw)->max >= raw.min)
		raw = span_join(raw, host->blind_host_raw.at[--host->blind_host_raw.count]);
	return span_is_empty(raw) ? 0 : vec_push(&host->blind_host_raw, raw);
}

/* The first blind span that ends at or after @host_raw. */
static size_t blind_from(const struct host_timeline *host, int64_t host_raw)
{
	size_t low = 0, high = host->blind_host_raw.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (host->blind_host_raw.at[middle].max < host_raw)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool host_is_blind(const struct host_timeline *host, struct span host_raw)
{
	size_t index = blind_from(host, host_raw.min);

	return index < host->blind_host_raw.count &&
	       host->blind_host_raw.at[index].min <= host_raw.max;
}

static int add_gap(struct scan *scan, struct vcpu_thread *thread, int64_t from, int64_t to)
{
	if (from >= to)
		return 0;
	return series_append(&thread->edges, scan->spill, from) ||
			       series_append(&thread->edges, scan->spill, to)
		       ? -1
		       : 0;
}

static int close_gap(struct scan *scan, struct vcpu_thread *thread, int64_t previous_host_raw,
		     int64_t entry_host_raw)
{
	const struct host_timeline *host = scan->host;
	int64_t from = thread->exit_host_raw;

	thread->exit_host_raw = NO_EXIT;
	/* If the exit was lost, the vCPU has been out at least since the loss ended. */
	if (from == NO_EXIT && previous_host_raw >= 0 &&
	    host_is_blind(host, (struct span){ previous_host_raw, entry_host_raw }))
		from = host->blind_host_raw.at[blind_from(host, previous_host_raw)].max;
	if (from == NO_EXIT)
		return 0;
	for (size_t i = blind_from(host, from); i < host->blind_host_raw.count; i++) {
		if (add_gap(scan, thread, from,
			    MIN(host->blind_host_raw.at[i].min, entry_host_raw)))
			return -1;
		from = host->blind_host_raw.at[i].max;
	}
	return add_gap(scan, thread, from, entry_host_raw);
}

static struct vcpu_thread *thread_of(struct host_timeline *host, int32_t tid)
{
	size_t position = index_find(&host->by_tid, tid);
	struct vcpu_thread thread = {
		.tid = tid, .vcpu_id = -1, .covered_host_raw = SPAN_EMPTY, .exit_host_raw = NO_EXIT
	};

	if (position != INDEX_NONE)
		return &host->threads.at[position];
	if (host->threads.count >= VCPU_THREADS_MAX) {
		failure_set("more than %d vCPU threads in the host trace", VCPU_THREADS_MAX);
		return NULL;
	}
	if (index_set(&host->by_tid, tid, host->threads.count) || vec_push(&host->threads, thread))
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

static inline int scan_event(struct scan *scan, const struct dat_event *event)
{
	struct vcpu_thread *thread;
	int64_t host_raw, previous_host_raw;

	if (event->type != scan->entry_type && event->type != scan->exit_type &&
	    event->type != scan->write_type)
		return event->type == scan->tickrate.type
			       ? tickrate_add(&scan->tickrate, event, scan->big_endian)
			       : 0;
	thread = thread_of(scan->host, dat_event_pid(event, scan->big_endian));
	if (!thread)
		return -1;
	if (event->type == scan->write_type)
		return note_write(scan, thread, event);

	/* Edges must stay sorted even if the host's CPUs disagree about the time. */
	previous_host_raw = thread->covered_host_raw.max;
	host_raw = MAX(event->raw, previous_host_raw);
	thread->covered_host_raw = span_join(thread->covered_host_raw, span_of(host_raw));
	if (event->type == scan->exit_type) {
		/* After an exit that had no entry, only the later one is sure. */
		thread->exit_host_raw = host_raw;
		return 0;
	}
	if (thread->vcpu_id < 0 && dat_has_field(event, scan->vcpu_id))
		thread->vcpu_id = (int32_t)dat_field_value(event, scan->vcpu_id, scan->big_endian);
	return close_gap(scan, thread, previous_host_raw, host_raw);
}

static int scan_buffer(struct scan *scan, const struct dat_file *file,
		       const struct dat_buffer *buffer)
{
	struct dat_stream stream = { 0 };
	int ret = dat_stream_add(&stream, file, buffer, NULL, 0)
			  ? -1
			  : dat_stream_start(&stream, note_loss, scan);

	while (!ret && (ret = dat_stream_next(&stream)) > 0) {
		scan->host->host_raw =
			span_join(scan->host->host_raw, span_of(stream.current->host_raw));
		ret = scan_event(scan, &stream.current->cursor.event);
	}
	dat_stream_close(&stream);
	return ret ? ret : tickrate_end_stream(&scan->tickrate);
}

bool host_has_gaps(const struct host_timeline *host)
{
	vec_for_each(thread, &host->threads) {
		if (thread->edges.count)
			return true;
	}
	return false;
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

void host_timeline_free(struct host_timeline *host)
{
	vec_for_each(thread, &host->threads) {
		series_free(&thread->edges);
		vec_free(&thread->writes);
	}
	vec_free(&host->threads);
	vec_free(&host->blind_host_raw);
	index_free(&host->by_tid);
}

const struct vcpu_thread *host_find_thread(const struct host_timeline *host, int32_t tid)
{
	size_t position = index_find(&host->by_tid, tid);

	return position == INDEX_NONE ? NULL : &host->threads.at[position];
}
