// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <wchar.h>

#include "analyze/analyze.h"
#include "top/top.h"

#define NAME_COLUMNS 18
#define EXITS_SHOWN 10

/* Exactly @columns of a terminal, whatever the widths of its characters. */
static void print_cell(FILE *out, const char *text, int columns)
{
	mbstate_t state = { 0 };

	while (*text) {
		wchar_t character;
		int size = (int)mbrtowc(&character, text, strlen(text), &state);
		int width = size > 0 ? wcwidth(character) : -1;

		if (abs(width) > columns)
			break;
		fprintf(out, "%.*s", width < 0 ? 1 : size, width < 0 ? "?" : text);
		text += MAX(size, 1);
		columns -= abs(width);
		state = (mbstate_t){ 0 };
	}
	fprintf(out, "%*s", columns, "");
}

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static struct short_text cause_cell(const struct monitor *monitor, const struct vm_row *row)
{
	const struct finding *cause = row_cause(row);
	struct short_text out;

	if (!cause)
		snprintf(out.text, sizeof(out.text), "%s",
			 row->vm->is_isolated	    ? "(isolated, so not traced)"
			 : row->vm->losing_since_ns ? "(not yet seen in tracing)"
						    : "-");
	else
		snprintf(out.text, sizeof(out.text), "%s%.80s",
			 cause->harm.step.doubt ? "perhaps " : "",
			 cause_text(&monitor->burst->replay, &cause->harm.step).text);
	return out;
}

static void print_row(FILE *out, const struct monitor *monitor, const struct vm_row *row)
{
	int64_t stall_ns = row_longest_stall_ns(row);
	double exits_per_s = row_exits_per_s(monitor, row);
	char exits[24] = "-";

	if (exits_per_s >= 0)
		snprintf(exits, sizeof(exits), "%.0f", exits_per_s);
	print_cell(out, row->vm->name.text, NAME_COLUMNS);
	fprintf(out, " %5zu %6.1f %8s %7s  %s\n", row->vm->vcpu_count, 100 * row->lost_share,
		stall_ns < 0 ? "-" : duration_text(stall_ns, 0).text, exits,
		cause_cell(monitor, row).text);
}

static void print_head(FILE *out, const struct monitor *monitor)
{
	fprintf(out, "%zu VM%s; ", monitor->rows.count, monitor->rows.count == 1 ? "" : "s");
	if (monitor->trouble.text[0])
		fprintf(out, "cannot trace: %s\n", clean(monitor->trouble.text).text);
	else
		fprintf(out, "top has used %.2f %% of a CPU, and traced %.1f %% of the time\n",
			percent(monitor->cpu_ns, monitor->elapsed_ns),
			percent(monitor->traced_ns, monitor->elapsed_ns));
	fprintf(out, "%-*s %5s %6s %8s %7s  %s\n", NAME_COLUMNS, "VM", "VCPUS", "%LOST", "STALL",
		"EXITS/S", "CAUSE");
}

void print_table(FILE *out, const struct monitor *monitor)
{
	print_head(out, monitor);
	vec_for_each(row, &monitor->rows)
		print_row(out, monitor, row);
}

static void print_wrapped(FILE *out, const char *label, const char *text, int width)
{
	int indent = (int)strlen(label), column = fprintf(out, "%s", label);

	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column > indent && column + 1 + length > width)
			column = fprintf(out, "\n%*s", indent, "") - 1;
		column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
		text += length + !!text[length];
	}
	fputc('\n', out);
}

static void print_traced(FILE *out, const struct monitor *monitor, const struct vm_analysis *traced,
			 int width)
{
	const struct burst *burst = monitor->burst;
	const struct exit_table *exits = &traced->tables.reasons;
	char label[24];

	fprintf(out, "\nFindings in %s of tracing", duration_text(burst->length_ns, 0).text);
	if (monitor->census.counted_ns - burst->end_mono_ns > monitor->interval_ns)
		fprintf(out, ", %s ago",
			duration_text(monitor->census.counted_ns - burst->end_mono_ns, 0).text);
	fputs(traced->findings.count ? ":\n" : ": nothing stands out.\n", out);
	vec_for_each(finding, &traced->findings) {
		snprintf(label, sizeof(label), "%td. ", finding - traced->findings.at + 1);
		print_wrapped(out, label, finding_text(&burst->replay, finding).text, width);
	}
	fprintf(out, "\n%-*s %8s %9s %9s\n", NAME_COLUMNS + 6, "EXIT", "COUNT", "TOTAL", "MAX");
	for (size_t i = 0; i < MIN(exits->groups.count, EXITS_SHOWN); i++) {
		const struct exit_group *group = &exits->groups.at[i];

		print_cell(out, replay_name(&burst->replay, group->name), NAME_COLUMNS + 6);
		fprintf(out, " %8" PRIu64 " %9s %9s\n", group->count,
			duration_text(group->durations.total, 0).text,
			duration_text(group->durations.max, 0).text);
	}
}

void print_details(FILE *out, const struct monitor *monitor, const struct vm_row *row, int width)
{
	print_head(out, monitor);
	print_row(out, monitor, row);
	if (row->traced)
		print_traced(out, monitor, row->traced, width);
	else
		fputs(row->vm->is_isolated
			      ? "\ntop traces no isolated CPU. For the causes, use tracesync record.\n"
			      : "\nThe findings come with the next refresh.\n",
		      out);
	fprintf(out, "\n%-*s %8s %9s %9s\n", NAME_COLUMNS + 6, "THREAD", "TID", "%CPU", "%LOST");
	vec_for_each(thread, &row->vm->threads) {
		print_cell(out, thread->name, NAME_COLUMNS + 6);
		fprintf(out, " %8d %9.1f %9.1f\n", thread->tid,
			percent(thread->used_ns, monitor->census.length_ns),
			MIN(percent(thread->lost_ns, monitor->census.length_ns), 100));
	}
}

static json_t *json_row(const struct monitor *monitor, const struct vm_row *row)
{
	double exits_per_s = row_exits_per_s(monitor, row);
	json_t *threads = json_array(), *object;

	vec_for_each(thread, &row->vm->threads)
		json_array_append_new(threads,
				      json_pack("{si so sb sI sI}", "tid", thread->tid, "name",
						json_text(thread->name), "vcpu", thread->is_vcpu,
						"used_ns", (json_int_t)thread->used_ns, "lost_ns",
						(json_int_t)thread->lost_ns));
	object = json_pack(
		"{so si sI sI so so so}", "name", json_text(row->vm->name.text), "pid",
		row->vm->pid, "vcpus", (json_int_t)row->vm->vcpu_count, "lost_ns",
		(json_int_t)row->vm->lost_ns, "exits_per_s",
		exits_per_s < 0 ? json_null() : json_integer((json_int_t)exits_per_s), "findings",
		row->traced ? json_findings(&monitor->burst->replay, &row->traced->findings)
			    : json_array(),
		"threads", threads);
	json_set_time(object, "longest_stall", row->traced ? row_longest_stall_ns(row) : TIME_LIMIT,
		      false);
	json_set_time(object, "traced_ago",
		      row->traced ? MAX(monitor->census.counted_ns - monitor->burst->end_mono_ns, 0)
				  : TIME_LIMIT,
		      false);
	return object;
}

json_t *json_table(const struct monitor *monitor)
{
	json_t *vms = json_array(), *warnings = json_array();

	vec_for_each(row, &monitor->rows)
		json_array_append_new(vms, json_row(monitor, row));
	if (monitor->trouble.text[0])
		json_array_append_new(warnings, json_text(monitor->trouble.text));
	return json_pack("{sI sI sI sI so so}", "interval_ns",
			 (json_int_t)monitor->census.length_ns, "elapsed_ns",
			 (json_int_t)monitor->elapsed_ns, "traced_ns",
			 (json_int_t)monitor->traced_ns, "cpu_ns", (json_int_t)monitor->cpu_ns,
			 "vms", vms, "warnings", warnings);
}
