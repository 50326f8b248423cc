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
#define CREDIT_MAX_NS (200 * NS_PER_MS)

/* A burst may miss what made a VM lose time. Its finding counts if it has this part of that share.
 */
#define CAUSE_LEAST_PART 8

static int64_t own_cpu_ns(void)
{
	return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* The kernel interrupts every CPU whenever it switches an event on or off. */
static bool has_isolated_cpus(const struct monitor *monitor)
{
	return cpu_mask_count(monitor->census.isolated);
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

static const struct finding *first_delay(const struct vm_analysis *traced)
{
	const struct finding *first = traced && traced->findings.count ? traced->findings.at : NULL;

	return first && first->total && !(first->cause->traits & CAUSE_DELAYS_NOBODY) ? first
										      : NULL;
}

const struct finding *row_cause(const struct vm_row *row)
{
	bool has_missed_it =
		row->vm->losing_since_ns && row->cause_share * CAUSE_LEAST_PART < row->lost_share;

	return has_missed_it ? NULL : first_delay(row->traced);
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

/* On a full host, our own work keeps vCPUs waiting too, and that is no reason for more of it. */
static bool loses_time(const struct monitor *monitor, const struct counted_vm *vm)
{
	return !vm->is_isolated && (double)(vm->most_lost_ns - monitor->interval_cpu_ns) >=
					   HURTING_SHARE * (double)monitor->census.length_ns;
}

static bool is_burst_new(const struct monitor *monitor)
{
	return monitor->burst &&
	       monitor->burst->end_mono_ns > monitor->census.counted_ns - monitor->census.length_ns;
}

/* Until there is credit for the next burst, the last stands for a VM that has lost time ever since.
 */
static const struct vm_analysis *find_traced(const struct monitor *monitor,
					     const struct counted_vm *vm)
{
	if (!monitor->burst || vm->is_isolated)
		return NULL;
	if (!is_burst_new(monitor) &&
	    (!vm->losing_since_ns || vm->losing_since_ns >= monitor->burst->end_mono_ns))
		return NULL;
	vec_for_each(traced, &monitor->burst->analysis.vms) {
		if (traced->vm->pid == vm->pid)
			return traced;
	}
	return NULL;
}

static int add_row(struct monitor *monitor, struct counted_vm *vm)
{
	const struct census *census = &monitor->census;
	double vcpus = (double)MAX(vm->vcpu_count, 1), bursts_in_interval = 0;
	struct vm_row row = { .vm = vm };

	vm->losing_since_ns =
		loses_time(monitor, vm)
			? vm->losing_since_ns ?: census->counted_ns - census->length_ns
			: 0;
	row.traced = find_traced(monitor, vm);
	row.lost_share = MIN((double)vm->lost_ns / vcpus / (double)census->length_ns, 1);
	if (row.traced)
		bursts_in_interval = (double)census->length_ns / (double)monitor->burst->length_ns;
	if (first_delay(row.traced))
		row.cause_share =
			(double)first_delay(row.traced)->total / (double)monitor->burst->length_ns;
	row.rank = MAX(row.lost_share, MIN(row.cause_share / vcpus, 1));
	if (row.traced && is_burst_new(monitor) &&
	    totals_add_traced(&vm->totals, &monitor->burst->replay, row.traced))
		return -1;
	return totals_add_lost(&vm->totals, vm->lost_ns, row.traced, bursts_in_interval)
		       ?: vec_push(&monitor->rows, row);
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
		if (add_row(monitor, vm))
			return -1;
	}
	vec_sort(&monitor->rows, compare_rows);
	return 0;
}

/* A VM that has only now begun to lose time may overdraw the credit. */
static bool calls_for_burst(const struct monitor *monitor, const struct vm_row *row)
{
	if (row->vm->losing_since_ns && !row_cause(row))
		return monitor->credit_ns > -CREDIT_MAX_NS;
	return monitor->credit_ns > 0 &&
	       (row->vm->losing_since_ns || row->cause_share >= HURTING_SHARE);
}

static void plan_next_burst(struct monitor *monitor)
{
	int64_t last_ns = monitor->burst ? monitor->burst->end_mono_ns : 0;
	bool is_overdue =
		monitor->rows.count && monitor->refresh_due_ns - last_ns >= QUIET_BURST_EVERY_NS;

	monitor->credit_ns =
		MIN(monitor->credit_ns + monitor->census.length_ns / BURSTS_PART, CREDIT_MAX_NS);
	monitor->wants_burst = is_overdue && monitor->credit_ns > 0 && !has_isolated_cpus(monitor);
	vec_for_each(row, &monitor->rows)
		monitor->wants_burst |= calls_for_burst(monitor, row);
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
	monitor->interval_cpu_ns = own_cpu_ns() - monitor->start_cpu_ns - monitor->cpu_ns;
	monitor->cpu_ns += monitor->interval_cpu_ns;
	if (monitor_count(monitor, monotonic_ns()))
		return -1;
	monitor->refresh_due_ns = monitor->census.counted_ns + monitor->interval_ns;
	plan_next_burst(monitor);
	return 1;
}
