// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Only the order within each thread matters, and a thread seldom changes CPUs. So the CPUs are
 * merged in bursts of up to a page, and a thread's entries and exits wait in a sorted queue until
 * no CPU can have an earlier one.
 */
#include <sched.h>

#include "base/fail.h"
#include "dat/stream.h"
#include "timeline/host.h"
#include "timeline/tickrate.h"

#define WRITES_MAX 4096
#define NEW_THREADS_MAX (1 << 20)
#define NO_EXIT (-1)

/* A kvm_entry or a kvm_exit. */
struct transition {
	int64_t host_raw;
	bool is_exit;
};

struct queue {
	VEC(struct transition) transitions;
	int64_t exit_host_raw; /* the open gap's start, or NO_EXIT */
};

struct scan {
	struct host_timeline *host;
	struct spill *spill;
	bool big_endian;
	struct chain_formats chains;
	int entry_type, exit_type, write_type, new_task_type;
	struct dat_field vcpu_id, previous_offset, next_offset, new_tid, clone_flags;
	struct tickrate tickrate;
	VEC(struct queue) queues; /* one for each thread */
	struct coverage *coverages; /* by CPU */
	int64_t horizon_host_raw; /* all that is earlier has been read */
};

static const char *const scanned_events[] = {
	"kvm_entry", "kvm_exit", "kvm_write_tsc_offset", "task_newtask", TICKRATE_EVENT, NULL
};

static int add_hole(struct host_timeline *host, struct hole hole)
{
	if (span_is_empty(hole.host_raw))
		return 0;
	return vec_push(&host->holes, hole) ? -1
					    : span_set_add(&host->unseen_host_raw, hole.host_raw);
}

static int note_loss(void *context, const struct lane *lane, struct span host_raw)
{
	return add_hole(((struct scan *)context)->host,
			(struct hole){ host_raw, lane->cursor.cpu, HOLE_LOSS_FLAG });
}

static inline int add_span(struct scan *scan, struct series *series, int64_t from, int64_t to)
{
	if (from >= to)
		return 0;
	return series_append(series, scan->spill, from) ? -1
							: series_append(series, scan->spill, to);
}

/* The parts of a gap that are in no hole. */
static inline int add_gap(struct scan *scan, struct series *edges, int64_t from, int64_t to)
{
	const span_set_t *unseen = &scan->host->unseen_host_raw;

	for (size_t i = unseen->count ? span_set_find(unseen, from) : 0;
	     i < unseen->count && from < to; i++) {
		if (add_span(scan, edges, from, MIN(unseen->at[i].min, to)))
			return -1;
		from = unseen->at[i].max;
	}
	return add_span(scan, edges, from, to);
}

/* Turn the transitions before the horizon into gaps. */
static int drain(struct scan *scan, struct vcpu_thread *thread, struct queue *queue)
{
	struct transition *transitions = queue->transitions.at;
	size_t count = queue->transitions.count, done;
	int64_t exit_host_raw = queue->exit_host_raw,
		rounding_host_raw = scan->host->rounding_host_raw;

	for (done = 0; done < count && transitions[done].host_raw <= scan->horizon_host_raw;
	     done++) {
		int64_t host_raw = transitions[done].host_raw;

		if (exit_host_raw != NO_EXIT &&
		    (transitions[done].is_exit
			     ? add_span(scan, &thread->unpaired, exit_host_raw, host_raw)
			     : add_gap(scan, &thread->edges, exit_host_raw + rounding_host_raw,
				       host_raw - rounding_host_raw)))
			return -1;
		exit_host_raw = transitions[done].is_exit ? host_raw : NO_EXIT;
		thread->covered_host_raw.max = host_raw;
	}
	if (!done)
		return 0;
	if (thread->covered_host_raw.min == TIME_LIMIT)
		thread->covered_host_raw.min = transitions[0].host_raw;
	queue->exit_host_raw = exit_host_raw;
	queue->transitions.count -= done;
	memmove(transitions, transitions + done, queue->transitions.count * sizeof(*transitions));
	return 0;
}

/* Merge @count sorted transitions into the thread's queue. */
static int enqueue(struct scan *scan, struct vcpu_thread *thread, const struct transition *added,
		   size_t count)
{
	struct queue *queue = &scan->queues.at[thread - scan->host->threads.at];
	struct transition *transitions;
	size_t queued;

	if (drain(scan, thread, queue) ||
	    vec_reserve(&queue->transitions, queue->transitions.count + count))
		return -1;
	transitions = queue->transitions.at;
	queued = queue->transitions.count;
	queue->transitions.count += count;
	while (queued && count) {
		struct transition *place = &transitions[queued + count - 1];

		*place = transitions[queued - 1].host_raw > added[count - 1].host_raw
				 ? transitions[--queued]
				 : added[--count];
	}
	memcpy(transitions, added, count * sizeof(*transitions));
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

static int note_write(struct scan *scan, const struct dat_event *event)
{
	struct vcpu_thread *thread = thread_of(scan, dat_event_pid(event, scan->big_endian));
	int64_t step = (int64_t)(dat_field_value(event, scan->next_offset, scan->big_endian) -
				 dat_field_value(event, scan->previous_offset, scan->big_endian));

	if (!thread)
		return -1;
	if (!step || !time_is_valid(step) || thread->writes.count >= WRITES_MAX)
		return 0;
	return vec_push(&thread->writes, (struct offset_write){ event->raw, step });
}

static bool is_transition(const struct scan *scan, const struct dat_event *event)
{
	return (event->type == scan->exit_type) | (event->type == scan->entry_type);
}

static int note_new_task(struct scan *scan, const struct dat_event *event)
{
	struct new_thread thread = { (int32_t)dat_field_value(event, scan->new_tid,
							      scan->big_endian),
				     dat_event_pid(event, scan->big_endian) };

	return dat_field_value(event, scan->clone_flags, scan->big_endian) & CLONE_THREAD &&
			       scan->host->new_threads.count < NEW_THREADS_MAX
		       ? vec_push(&scan->host->new_threads, thread)
		       : 0;
}

static int scan_other(struct scan *scan, const struct dat_event *event)
{
	if (event->type == scan->new_task_type)
		return note_new_task(scan, event);
	return event->type == scan->write_type
		       ? note_write(scan, event)
		       : tickrate_see(&scan->tickrate, event, scan->big_endian);
}

static void find_vcpu_id(const struct scan *scan, struct vcpu_thread *thread,
			 const struct dat_event *event, const struct dat_event *end)
{
	for (; thread->vcpu_id < 0 && event < end && scan->vcpu_id.size; event++) {
		if (event->type == scan->entry_type && dat_has_field(event, scan->vcpu_id))
			thread->vcpu_id =
				(int32_t)dat_field_value(event, scan->vcpu_id, scan->big_endian);
	}
}

/*
 * From the transition @first on, up to one by another thread or @end. No time is taken to be before
 * @floor_host_raw. Returns where it stopped, or NULL.
 */
static const struct dat_event *scan_thread(struct scan *scan, const struct dat_event *first,
					   const struct dat_event *end, int64_t floor_host_raw)
{
	struct transition transitions[DAT_BURST_EVENTS];
	const struct dat_event *event;
	struct vcpu_thread *thread;
	size_t count = 0;

	for (event = first; event < end; event++) {
		if (!is_transition(scan, event)) {
			if (scan_other(scan, event))
				return NULL;
		} else if (dat_same_task(event, first)) {
			transitions[count++] =
				(struct transition){ MAX(event->raw, floor_host_raw),
						     event->type == scan->exit_type };
		} else {
			break;
		}
	}
	thread = thread_of(scan, dat_event_pid(first, scan->big_endian));
	if (!thread || enqueue(scan, thread, transitions, count))
		return NULL;
	find_vcpu_id(scan, thread, first, event);
	return event;
}

static int scan_burst(struct scan *scan, struct dat_stream *stream)
{
	const struct dat_cursor *cursor = &stream->current->cursor;
	struct coverage *coverage = &scan->coverages[cursor->cpu];
	struct dat_event events[DAT_BURST_EVENTS];
	const struct dat_event *event = events, *end = events + dat_stream_burst(stream, events);

	scan->horizon_host_raw = MAX(scan->horizon_host_raw, events[0].raw);
	for (const struct dat_event *each = events; each < end; each++)
		event_types_add(&scan->host->types, each->type);
	while (event && event < end) {
		/* The floor keeps edges sorted even if a CPU's time goes back. */
		if (is_transition(scan, event))
			event = scan_thread(scan, event, end,
					    MAX(scan->horizon_host_raw, coverage->host_raw.max));
		else if (scan_other(scan, event++))
			return -1;
	}
	return event ? coverage_add(coverage, &scan->chains, cursor, events, end - events) : -1;
}

static int finish_threads(struct scan *scan)
{
	scan->horizon_host_raw = TIME_LIMIT;
	vec_for_each(thread, &scan->host->threads) {
		if (drain(scan, thread, &scan->queues.at[thread - scan->host->threads.at]))
			return -1;
		vec_sort(&thread->writes, compare_times);
	}
	return 0;
}

static int find_unflagged_holes(struct scan *scan, const struct dat_file *file)
{
	struct host_timeline *host = scan->host;
	cpustats_t stats = { 0 };
	int ret = dat_read_cpustats(file, host->buffer, &stats);

	host->missing_events = 0;
	host->has_counts = stats.count;
	host->lacks_head = false;
	for (unsigned int cpu = 0; !ret && cpu < file->cpu_count; cpu++) {
		const struct coverage *coverage = &scan->coverages[cpu];
		const struct cpustat *stat = NULL;
		bool lacks_pages;

		vec_for_each(each, &stats)
			stat = each->cpu == cpu ? each : stat;
		if (stat && stat->read + stat->entries > coverage->event_count)
			host->missing_events += stat->read + stat->entries - coverage->event_count;
		lacks_pages = stat && coverage->event_count != stat->read &&
			      coverage->event_count < stat->read + stat->entries;
		host->lacks_head |= lacks_pages;
		host->switches_are_filtered |= coverage->breaks_within_pages[HOLE_SWITCHES];
		ret = coverage_find_holes(coverage, stat, host->host_raw, &host->unflagged);
		if (!ret && lacks_pages)
			ret = coverage_list_page_breaks(coverage, &host->page_breaks);
	}
	vec_free(&stats);
	return ret;
}

static int scan_buffer(struct scan *scan, const struct dat_file *file)
{
	struct host_timeline *host = scan->host;
	struct dat_stream stream = { 0 };
	int ret;

	scan->horizon_host_raw = -TIME_LIMIT;
	scan->coverages = alloc_zeroed(file->cpu_count, sizeof(*scan->coverages));
	if (!scan->coverages)
		return -1;
	for (unsigned int cpu = 0; cpu < file->cpu_count; cpu++)
		coverage_init(&scan->coverages[cpu], cpu);
	ret = dat_stream_add(&stream, file, host->buffer, NULL, 0)
		      ? -1
		      : dat_stream_start(&stream, note_loss, scan);
	while (!ret && (ret = dat_stream_next(&stream)) > 0)
		ret = scan_burst(scan, &stream);
	dat_stream_close(&stream);
	for (unsigned int cpu = 0; cpu < file->cpu_count; cpu++)
		host->host_raw = span_join(host->host_raw, scan->coverages[cpu].host_raw);
	if (!ret)
		ret = finish_threads(scan);
	if (!ret)
		ret = find_unflagged_holes(scan, file);
	for (unsigned int cpu = 0; cpu < file->cpu_count; cpu++)
		coverage_free(&scan->coverages[cpu]);
	free(scan->coverages);
	vec_for_each(queue, &scan->queues)
		vec_free(&queue->transitions);
	vec_free(&scan->queues);
	return ret ? ret : tickrate_end_stream(&scan->tickrate);
}

static bool has_gap_in_hole(struct view *edges, const span_set_t *unseen)
{
	size_t rank = 0;

	vec_for_each(hole, unseen) {
		size_t before = view_rank(edges, hole->min, rank);

		rank = view_rank(edges, hole->max - 1, before);
		if (before % 2 || rank > before)
			return true;
	}
	return false;
}

/* Take the holes out of a thread's gaps. */
static int cut_gaps(struct scan *scan, struct series *gaps)
{
	const span_set_t *unseen = &scan->host->unseen_host_raw;
	struct view edges = view_of(gaps);
	struct series cut = { 0 };
	size_t next_hole = 0;
	int ret = 0;

	if (!has_gap_in_hole(&edges, unseen))
		return view_close(&edges);
	for (size_t i = 0; !ret && i < edges.count; i += 2) {
		int64_t from = view_at(&edges, i), to = view_at(&edges, i + 1);

		while (next_hole < unseen->count && unseen->at[next_hole].max <= from)
			next_hole++;
		ret = next_hole < unseen->count && unseen->at[next_hole].min < to
			      ? add_gap(scan, &cut, from, to)
			      : add_span(scan, &cut, from, to);
	}
	ret |= view_close(&edges);
	series_free(gaps);
	*gaps = cut;
	return ret;
}

int host_add_holes(struct host_timeline *host, holes_t *holes, struct spill *spill)
{
	struct scan scan = { .host = host, .spill = spill };
	int ret = 0;

	vec_sort(holes, compare_times);
	for (size_t i = 0; !ret && i < holes->count; i++)
		ret = add_hole(host, holes->at[i]);
	for (size_t i = 0; !ret && holes->count && i < host->threads.count; i++)
		ret = cut_gaps(&scan, &host->threads.at[i].edges);
	vec_sort(&host->holes, compare_times);
	return ret;
}

int host_scan(struct host_timeline *host, const struct dat_file *file, struct spill *spill)
{
	struct tep_handle *tep = dat_load_formats(file, scanned_events);
	struct scan scan = { .host = host, .spill = spill, .big_endian = file->big_endian };
	int ret;

	if (!tep)
		return -1;
	ret = chain_formats_load(&scan.chains, file);
	scan.entry_type = dat_event_type(tep, "kvm_entry");
	scan.exit_type = dat_event_type(tep, "kvm_exit");
	scan.write_type = dat_event_type(tep, "kvm_write_tsc_offset");
	scan.new_task_type = dat_event_type(tep, "task_newtask");
	scan.new_tid = dat_find_field(tep, "task_newtask", "pid");
	scan.clone_flags = dat_find_field(tep, "task_newtask", "clone_flags");
	scan.vcpu_id = dat_find_field(tep, "kvm_entry", "vcpu_id");
	scan.previous_offset = dat_find_field(tep, "kvm_write_tsc_offset", "previous_tsc_offset");
	scan.next_offset = dat_find_field(tep, "kvm_write_tsc_offset", "next_tsc_offset");
	tickrate_init(&scan.tickrate, tep);
	host->host_raw = SPAN_EMPTY;
	tep_free(tep);
	/* If no instance has gaps, the top one is read again. */
	for (size_t i = 0;
	     !ret && i < file->buffers.count + (file->buffers.count > 1) && !host_has_gaps(host);
	     i++) {
		host_timeline_free(host);
		host->buffer = &file->buffers.at[i % file->buffers.count];
		ret = scan_buffer(&scan, file);
	}
	host->hrtimer_ns_per_tick = tickrate_finish(&scan.tickrate);
	return ret;
}
