// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "base/output.h"
#include "top/metrics.h"

/* A VM has a series for this many causes, and as many reasons. Further ones are summed. */
#define LABELS_MAX 24
#define OTHERS "other"

static const struct {
	int64_t ns;
	const char *label;
} buckets[STALL_BUCKETS] = { { 10 * NS_PER_US, "1e-05" }, { 100 * NS_PER_US, "0.0001" },
			     { NS_PER_MS, "0.001" },	  { 10 * NS_PER_MS, "0.01" },
			     { 100 * NS_PER_MS, "0.1" },  { NS_PER_S, "1" } };

static struct total *find_total(const totals_t *totals, const char *label)
{
	vec_for_each(total, totals) {
		if (!strcmp(total->label, label))
			return total;
	}
	return NULL;
}

static int add_to(totals_t *totals, const char *label, int64_t value)
{
	struct total new = { .value = value }, *known;

	text_clean(new.label, sizeof(new.label), label, SIZE_MAX);
	if (!find_total(totals, new.label) && totals->count >= LABELS_MAX)
		strcpy(new.label, OTHERS);
	known = find_total(totals, new.label);
	if (!known)
		return vec_push(totals, new);
	known->value += value;
	return 0;
}

/* The kernel's counter has just the time in which a thread was runnable. */
static int64_t waited_for(const struct finding *cause)
{
	const struct harm *harm = &cause->harms[CLASS_STALL];

	return harm->step.state == STEP_RUNNABLE || harm->step.state == STEP_THROTTLED ? harm->total
										       : 0;
}

int totals_add_lost(struct vm_totals *totals, int64_t lost_ns, const struct vm_analysis *traced,
		    double stretch)
{
	int64_t waited = 0, rest_ns = lost_ns, explained_ns;
	const findings_t *causes = traced ? &traced->ledger.causes : &(findings_t){ 0 };

	vec_for_each(cause, causes)
		waited += waited_for(cause);
	explained_ns = MIN(lost_ns, (int64_t)(2 * stretch * (double)waited));
	vec_for_each(cause, causes) {
		int64_t part_ns;

		if (!waited || !waited_for(cause) || cause->harms[CLASS_STALL].step.doubt)
			continue;
		part_ns = (int64_t)((wide_t)explained_ns * waited_for(cause) / waited);
		rest_ns -= part_ns;
		if (add_to(&totals->lost_ns, cause->cause->name, part_ns))
			return -1;
	}
	return add_to(&totals->lost_ns, cause_unknown.name, rest_ns);
}

int totals_add_traced(struct vm_totals *totals, const struct replay *replay,
		      const struct vm_analysis *traced)
{
	const struct histogram *stalls = &traced->ledger.lengths[CLASS_STALL].all;

	for (int bucket = 0; bucket < STALL_BUCKETS; bucket++)
		totals->stalls_within[bucket] +=
			histogram_count_in(stalls, (struct span){ 0, buckets[bucket].ns });
	totals->stall_count += stalls->count;
	totals->stalled_ns += stalls->total;
	vec_for_each(group, &traced->tables.reasons.groups) {
		if (add_to(&totals->exits, replay_name(replay, group->name), (int64_t)group->count))
			return -1;
	}
	return 0;
}

/* Names have no line ends, since they are clean. */
static void put_label(FILE *out, const char *before, const char *value)
{
	fprintf(out, "%s=\"", before);
	for (; *value; value++)
		fprintf(out, strchr("\"\\", *value) ? "\\%c" : "%c", *value);
	fputc('"', out);
}

/* @label may be NULL. */
static void put_sample(FILE *out, const char *name, const struct counted_vm *vm, const char *label,
		       const char *label_value, const char *value)
{
	fprintf(out, "tracesync_%s", name);
	put_label(out, "{vm", vm->name.text);
	if (label) {
		fputc(',', out);
		put_label(out, label, label_value);
	}
	fprintf(out, "} %s\n", value);
}

static void put_head(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP tracesync_%s %s\n# TYPE tracesync_%s %s\n", name, help, name, type);
}

static struct short_text count_text(uint64_t count)
{
	return time_text((int64_t)count, true);
}

static void put_stalls(FILE *out, const struct counted_vm *vm)
{
	const struct vm_totals *totals = &vm->totals;

	for (int bucket = 0; bucket < STALL_BUCKETS; bucket++)
		put_sample(out, "vm_traced_stall_seconds_bucket", vm, "le", buckets[bucket].label,
			   count_text(totals->stalls_within[bucket]).text);
	put_sample(out, "vm_traced_stall_seconds_bucket", vm, "le", "+Inf",
		   count_text(totals->stall_count).text);
	put_sample(out, "vm_traced_stall_seconds_sum", vm, NULL, NULL,
		   seconds_text(totals->stalled_ns).text);
	put_sample(out, "vm_traced_stall_seconds_count", vm, NULL, NULL,
		   count_text(totals->stall_count).text);
}

static void put_vms(FILE *out, const struct census *census)
{
	put_head(out, "vm_vcpus", "gauge", "The number of vCPUs that the VM has.");
	vec_for_each(vm, &census->vms)
		put_sample(out, "vm_vcpus", vm, NULL, NULL, count_text(vm->vcpu_count).text);
	put_head(
		out, "vm_lost_seconds_total", "counter",
		"Time in which vCPUs waited for a host CPU. The sum is the kernel's; its split by cause comes from tracing.");
	vec_for_each(vm, &census->vms) {
		vec_for_each(total, &vm->totals.lost_ns)
			put_sample(out, "vm_lost_seconds_total", vm, "cause", total->label,
				   seconds_text(total->value).text);
	}
	put_head(
		out, "vm_traced_stall_seconds", "histogram",
		"Each time that a vCPU was out of its guest and wanted to run, while the host was traced.");
	vec_for_each(vm, &census->vms)
		put_stalls(out, vm);
	put_head(out, "vm_traced_exits_total", "counter", "Exits while the host was traced.");
	vec_for_each(vm, &census->vms) {
		vec_for_each(total, &vm->totals.exits)
			put_sample(out, "vm_traced_exits_total", vm, "reason", total->label,
				   count_text(total->value).text);
	}
}

int metrics_write(const char *path, const struct census *census, int64_t traced_ns, int64_t cpu_ns)
{
	/* No file's secrets are in it, and the exporter runs as another user. */
	static const inputs_t no_inputs;
	struct output output;

	if (output_open(&output, path, OUTPUT_METRICS, &no_inputs))
		return -1;
	put_head(output.file, "traced_seconds_total", "counter",
		 "Time for which the host was traced.");
	fprintf(output.file, "tracesync_traced_seconds_total %s\n", seconds_text(traced_ns).text);
	put_head(output.file, "cpu_seconds_total", "counter",
		 "CPU time that tracesync top has used.");
	fprintf(output.file, "tracesync_cpu_seconds_total %s\n", seconds_text(cpu_ns).text);
	put_vms(output.file, census);
	return output_close(&output, 0);
}
