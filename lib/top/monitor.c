// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "clock/leftovers.h"
#include "top/metrics.h"
#include "top/monitor.h"

/* This holds two periods of a CPU quota, as those are by default. */
#define BURST_NS (250 * NS_PER_MS)

/* A VM hurts while one vCPU loses this part of its time. */
#define HURTING_SHARE 0.01

/* A pause, a slow disk or an interrupt is in no counter, so a quiet host is traced this often. */
#define QUIET_BURST_EVERY_NS (20 * NS_PER_S)

/* Bursts get this part of one CPU's time. What they leave is saved up, to a limit. */
#define BURSTS_PART 200
#define CREDIT_MAX_NS (500 * NS_PER_MS)

static int64_t own_cpu_ns(void)
{
	return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* The kernel interrupts every CPU whenever it switches an event on or off. */
static bool has_isolated_cpus(const struct monitor *monitor)
{
	const struct cpu_mask *isolated = &monitor->census.isolated;

	return CPU_COUNT_S(sizeof(isolated->sets), isolated->sets);
}

int monitor_open(struct monitor *monitor, int64_t interval_ns)
{
	*monitor = (struct monitor){ interval_ns, .credit_ns = CREDIT_MAX_NS };
	leave_isolated_cpus();
	if (instance_mount_tracefs() || census_open(&monitor->census, "", isolated_cpus()))
		return -1;
	remove_leftovers();
	if (census_count(&monitor->census, monotonic_ns()))
		return -1;
	monitor->wants_burst = monitor->census.vms.count && !has_isolated_cpus(monitor);
	monitor->refresh_due_ns = monitor->census.counted_ns + interval_ns;
	monitor->start_cpu_ns = own_cpu_ns();
	return 0;
}

void monitor_close(struct monitor *monitor)
{
	burst_tracer_close(&monitor->tracer);
	burst_free(monitor->burst);
	census_close(&monitor->census);
	vec_free(&monitor->rows);
}

const struct finding *row_cause(const struct vm_row *row)
{
	const struct finding *first =
		row->traced && row->traced->findings.count ? row->traced->findings.at : NULL;

	return first && first->total && !(first->cause->traits & CAUSE_DELAYS_NOBODY) ? first
										      : NULL;
}

int64_t row_longest_stall_ns(const struct vm_row *row)
{
	if (!row->traced)
		return -1;
	return row->traced->tables.stall_count ? span_width(row->traced->tables.stalls[0].time) : 0;
}

double row_exits_per_s(const struct monitor *monitor, const struct vm_row *row)
{
	uint64_t traced_exits = 0;

	if (row->vm->exits >= 0)
		return (double)row->vm->exits * NS_PER_S / (double)monitor->census.length_ns;
	if (!row->traced)
		return -1;
	vec_for_each(group, &row->traced->tables.reasons.groups)
		traced_exits += group->count;
	return (double)traced_exits * NS_PER_S / (double)monitor->burst->length_ns;
}

static double cause_share(const struct monitor *monitor, const struct vm_row *row)
{
	return row_cause(row) ? (double)row_cause(row)->total / (double)monitor->burst->length_ns
			      : 0;
}

static bool loses_time(const struct monitor *monitor, const struct counted_vm *vm)
{
	return !vm->is_isolated &&
	       (double)vm->most_lost_ns >= HURTING_SHARE * (double)monitor->census.length_ns;
}

static bool is_burst_new(const struct monitor *monitor)
{
	return monitor->burst &&
	       monitor->burst->end_mono_ns > monitor->census.counted_ns - monitor->census.length_ns;
}

/* Until there is credit for the next burst, the last one stands for a VM that still loses time. */
static const struct vm_analysis *find_traced(const struct monitor *monitor,
					     const struct counted_vm *vm)
{
	if (!monitor->burst || vm->is_isolated ||
	    !(is_burst_new(monitor) || loses_time(monitor, vm)))
		return NULL;
	vec_for_each(traced, &monitor->burst->analysis.vms) {
		if (traced->vm->pid == vm->pid)
			return traced;
	}
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct vm_row *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: strcmp(a->vm->name.text, b->vm->name.text);
}

int monitor_count(struct monitor *monitor, int64_t now_ns)
{
	struct census *census = &monitor->census;

	monitor->rows.count = 0;
	if (census_count(census, now_ns))
		return -1;
	monitor->refreshes++;
	monitor->elapsed_ns += census->length_ns;
	vec_for_each(vm, &census->vms) {
		struct vm_row row = { vm, find_traced(monitor, vm), 0, 0 };
		double vcpus = (double)MAX(vm->vcpu_count, 1);

		row.lost_share = MIN((double)vm->lost_ns / vcpus / (double)census->length_ns, 1);
		row.rank = MAX(row.lost_share, MIN(cause_share(monitor, &row) / vcpus, 1));
		if (vec_push(&monitor->rows, row) ||
		    totals_add_lost(&vm->totals, vm->lost_ns, row.traced) ||
		    (row.traced && is_burst_new(monitor) &&
		     totals_add_traced(&vm->totals, &monitor->burst->replay, row.traced)))
			return -1;
	}
	vec_sort(&monitor->rows, compare_rows);
	return 0;
}

static bool is_any_hurting(const struct monitor *monitor)
{
	vec_for_each(row, &monitor->rows) {
		if (loses_time(monitor, row->vm) || cause_share(monitor, row) >= HURTING_SHARE)
			return true;
	}
	return false;
}

static void plan_next_burst(struct monitor *monitor)
{
	int64_t last_ns = monitor->burst ? monitor->burst->end_mono_ns : 0;
	bool is_overdue =
		monitor->rows.count && monitor->refresh_due_ns - last_ns >= QUIET_BURST_EVERY_NS;

	monitor->credit_ns =
		MIN(monitor->credit_ns + monitor->census.length_ns / BURSTS_PART, CREDIT_MAX_NS);
	if (monitor->credit_ns > 0 &&
	    (is_any_hurting(monitor) || (is_overdue && !has_isolated_cpus(monitor))))
		monitor->wants_burst = true;
	if (!monitor->wants_burst && !has_isolated_cpus(monitor))
		burst_tracer_rest(&monitor->tracer);
}

/* The counters go on without tracing, so a failure is only shown. */
static void note_trouble(struct monitor *monitor)
{
	snprintf(monitor->trouble.text, sizeof(monitor->trouble.text), "%s", failure());
	burst_tracer_close(&monitor->tracer);
}

static void end_burst(struct monitor *monitor)
{
	monitor->rows.count = 0;
	burst_free(monitor->burst);
	monitor->burst = burst_end(&monitor->tracer);
	monitor->trouble.text[0] = '\0';
	if (monitor->burst)
		monitor->traced_ns += monitor->burst->length_ns;
	else
		note_trouble(monitor);
}

static int64_t burst_length_ns(const struct monitor *monitor)
{
	return MIN(BURST_NS, monitor->interval_ns / 2);
}

int64_t monitor_due_ns(const struct monitor *monitor)
{
	if (monitor->tracer.start_mono_ns)
		return MAX(monitor->refresh_due_ns,
			   monitor->tracer.start_mono_ns + burst_length_ns(monitor));
	return monitor->refresh_due_ns - (monitor->wants_burst ? burst_length_ns(monitor) : 0);
}

int monitor_work(struct monitor *monitor)
{
	int64_t cpu_ns = own_cpu_ns();
	bool begins = monitor->wants_burst && !monitor->tracer.start_mono_ns;

	if (monotonic_ns() < monitor_due_ns(monitor))
		return 0;
	monitor->wants_burst = false;
	if (begins && burst_begin(&monitor->tracer, &monitor->census.isolated))
		note_trouble(monitor);
	else if (!begins && monitor->tracer.start_mono_ns)
		end_burst(monitor);
	monitor->credit_ns -= own_cpu_ns() - cpu_ns;
	if (begins)
		return 0;
	if (monitor_count(monitor, monotonic_ns()))
		return -1;
	monitor->refresh_due_ns = monitor->census.counted_ns + monitor->interval_ns;
	plan_next_burst(monitor);
	monitor->cpu_ns = own_cpu_ns() - monitor->start_cpu_ns;
	return 1;
}
