// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "advice/command.h"
#include "analyze.h"
#include "export/plots.h"

#define TOP_DEFAULT 3
#define NAME_WIDTH 32

enum {
	OPT_ALL = OPT_VIEW_OWN,
	OPT_TOP,
};

struct printer {
	struct recording_view view; /* first, for view_take_option() */
	bool all;
	int64_t top;
	struct analysis analysis;
	const struct vm_analysis *vm;
	steals_t steals, idle_steals;
	int name_width;
};

static int take_option(void *context, int option, const char *value)
{
	struct printer *printer = context;

	printer->all |= option == OPT_ALL;
	if (option == OPT_TOP && parse_integer(value, 1, NAMES_MAX, &printer->top))
		return fail("--top: %s", failure());
	return option >= OPT_VIEW_OWN ? 0 : view_take_option(context, option, value);
}

static struct short_text took(const struct printer *printer, int64_t duration)
{
	return replay_duration_text(&printer->view.replay, duration);
}

static const char *name_of(const struct printer *printer, int name)
{
	return replay_name(&printer->view.replay, name);
}

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

PRINTF_LIKE(1, 2) static void print_heading(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	printf("\n%s", colour_on(BOLD).text);
	vprintf(format, args);
	printf("%s\n", colour_off());
	va_end(args);
}

static struct short_text steal_text(const struct printer *printer, const struct steal *steal)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s (%s)", name_of(printer, steal->host_task),
		 steal_kind_name(steal->kind));
	return out;
}

static void print_finding(const struct replay *replay, const struct finding *finding, size_t number)
{
	struct remedy_command command = remedy_command(replay, finding);
	struct long_text gain = gain_text(replay, &finding->gain);

	printf("%s%zu.%s %s\n", colour_on(BOLD).text, number, colour_off(),
	       finding_text(replay, finding).text);
	if (gain.text[0])
		printf("   %s\n", gain.text);
	if (command.line.text[0])
		printf("   As root %s: %s\n", command.guest ? "in the guest" : "on the host",
		       command.line.text);
}

static void print_findings(const struct printer *printer)
{
	const findings_t *findings = &printer->vm->findings;
	size_t shown = MIN(findings->count, (size_t)printer->top);

	if (!findings->count || findings->at->cause->traits & CAUSE_DELAYS_NOBODY)
		puts("Nothing stands out: no cause made the guest much later than usual, or held it up for long.");
	for (size_t i = 0; i < shown; i++)
		print_finding(&printer->view.replay, &findings->at[i], i + 1);
	if (shown < findings->count)
		printf("   %zu smaller; --top shows more.\n", findings->count - shown);
}

static void print_times_row(const char *label, const int64_t *times)
{
	int64_t whole = 0;

	for (int state = 0; state < STATE_COUNT; state++)
		whole += times[state];
	printf("  %-*s", NAME_WIDTH - 10, label);
	for (int state = 0; state < STATE_COUNT; state++)
		printf(" %7.1f %%", percent(times[state], whole));
	putchar('\n');
}

static void print_times(const struct printer *printer)
{
	const struct vm_analysis *vm = printer->vm;
	int64_t times[STATE_COUNT];
	size_t selected = 0;
	char label[32];

	vec_for_each(vcpu, &vm->vm->cpus)
		selected += vcpu->selected;
	print_heading("%-*s %9s %9s %9s %9s %9s %9s %9s", NAME_WIDTH - 8, "Time", "in guest",
		      "exits", "in VMM", "halted", "preempted", "woken", "unknown");
	if (selected > (size_t)printer->top + 1) {
		vm_times_sum(&vm->tables, vm->vm, times);
		snprintf(label, sizeof(label), "all %zu vCPUs", selected);
		print_times_row(label, times);
		return;
	}
	vec_for_each(vcpu, &vm->vm->cpus) {
		snprintf(label, sizeof(label), "vCPU %d", vcpu->number);
		if (vcpu->selected)
			print_times_row(label, vm->tables.times[vcpu->cpu]);
	}
}

static void print_steals(const struct printer *printer)
{
	int64_t idle = 0;

	if (!printer->vm->tables.steals.count)
		return;
	print_heading("%-*s %9s %9s  %s", NAME_WIDTH + 8, "Stolen by", "total", "uncertain",
		      "mostly from");
	for (size_t i = 0; i < MIN(printer->steals.count, (size_t)printer->top); i++) {
		const struct steal *steal = &printer->steals.at[i];

		printf("  %-*s %9s %9s  %s\n", NAME_WIDTH + 6, steal_text(printer, steal).text,
		       took(printer, steal->duration).text,
		       steal->uncertain ? took(printer, steal->uncertain).text : "-",
		       name_of(printer, steal->guest_task));
	}
	vec_for_each(steal, &printer->idle_steals)
		idle += steal->duration;
	if (idle)
		printf("  %-*s %9s %9s  mostly by %s\n", NAME_WIDTH + 6,
		       "while the guest was idle or waking", took(printer, idle).text, "",
		       name_of(printer, printer->idle_steals.at[0].host_task));
}

/* Exits that were not timed have a count alone. */
static struct short_text timed(const struct printer *printer, const struct exit_group *group,
			       int64_t duration)
{
	return group->durations.count ? took(printer, duration) : (struct short_text){ "-" };
}

static void print_group(const struct printer *printer, const struct exit_group *group)
{
	const struct histogram *durations = &group->durations;

	printf("  %-*s %8" PRIu64 " %9s %9s %9s %9s %9s", printer->name_width,
	       name_of(printer, group->name), group->count,
	       timed(printer, group, durations->total).text,
	       timed(printer, group, histogram_percentile(durations, 500)).text,
	       timed(printer, group, histogram_percentile(durations, 990)).text,
	       timed(printer, group, histogram_percentile(durations, 999)).text,
	       timed(printer, group, durations->max).text);
	if (group->is_halt)
		fputs("  halts, not work", stdout);
	else if (2 * group->overhead_count > group->count)
		fputs("  tracing overhead", stdout);
	else if (group->uncertain_count)
		printf("  %" PRIu64 " uncertain", group->uncertain_count);
	putchar('\n');
}

static void fit_names(struct printer *printer, const struct exit_table *table)
{
	for (size_t i = 0; i < MIN(table->groups.count, (size_t)printer->top); i++)
		printer->name_width = MAX(printer->name_width,
					  (int)strlen(name_of(printer, table->groups.at[i].name)));
}

static void print_exits(const struct printer *printer, const char *title,
			const struct exit_table *table)
{
	if (table->groups.count)
		print_heading("%-*s %8s %9s %9s %9s %9s %9s", printer->name_width + 2, title,
			      "count", "total", "p50", "p99", "p99.9", "max");
	vec_for_each(group, &table->groups) {
		if (group - table->groups.at < printer->top || group->is_halt)
			print_group(printer, group);
	}
}

static void print_details(const struct printer *printer)
{
	int64_t shown = 0;

	vec_for_each(row, &printer->vm->tables.details) {
		if (!row->exit.detail.kind || shown == printer->top)
			continue;
		if (!shown++)
			print_heading("%-*s %8s %9s  %s", NAME_WIDTH + 8, "Exits by detail",
				      "count", "total", "guest task");
		printf("  %-*s %8" PRIu64 " %9s  %s\n", NAME_WIDTH + 6, name_of(printer, row->name),
		       row->count, row->total ? took(printer, row->total).text : "-",
		       row->task == NO_NAME ? "-" : name_of(printer, row->task));
	}
}

static void print_stall(const struct printer *printer, const struct vcpu_stall *stall)
{
	printf("  %s at %s: %s%s on vCPU %d, %s%s", took(printer, span_width(stall->time)).text,
	       replay_time_text(&printer->view.replay, stall->time.min).text,
	       printer->vm->vm->guest || printer->view.pass.recording.is_guest_alone
		       ? name_of(printer, stall->task)
		       : "the guest",
	       stall->uncertain ? " (uncertain)" : "", stall->cpu,
	       stall->reason == NO_NAME ? "runnable" : "in exit ",
	       stall->reason == NO_NAME
		       ? ""
		       : names_text(&printer->view.replay.reasons.names, stall->reason));
	if (stall->blocked)
		printf("\n    its thread was blocked for %s", took(printer, stall->blocked).text);
	if (stall->steal_count)
		printf("\n    host CPU %d ran", stall->host_cpu);
	for (size_t i = 0; i < MIN(stall->steal_count, 2); i++)
		printf("%s %s for %s", i ? "," : "", steal_text(printer, &stall->steals[i]).text,
		       took(printer, stall->steals[i].duration).text);
	printf("\n    $ %s\n", stall_command(&printer->view, printer->vm, stall).text);
}

static int print_vm(struct printer *printer)
{
	const struct vm_analysis *vm = printer->vm;
	size_t stalls =
		MIN(vm->tables.stall_count, printer->top > TOP_DEFAULT ? (size_t)printer->top : 2);

	if (steals_sum(&vm->tables, false, &printer->steals) ||
	    steals_sum(&vm->tables, true, &printer->idle_steals))
		return -1;
	if (span_is_empty(vm->span)) {
		printf("guest %s: its trace has nothing in that time; --all covers the host's\n",
		       vm->vm->title);
		return 0;
	}
	printf("guest %s, %s to %s (%s%s)\n", vm->vm->title,
	       replay_time_text(&printer->view.replay, vm->span.min).text,
	       replay_time_text(&printer->view.replay, vm->span.max).text,
	       took(printer, span_width(vm->span)).text,
	       vm->vm->guest && !printer->all && !memcmp(&vm->span, &vm->vm->span, sizeof(vm->span))
		       ? " shared with the host; --all widens it"
		       : "");
	print_findings(printer);
	print_times(printer);
	print_steals(printer);
	printer->name_width = NAME_WIDTH - 10;
	fit_names(printer, &vm->tables.reasons);
	fit_names(printer, &vm->tables.functions);
	print_exits(printer, "Exits by reason", &vm->tables.reasons);
	print_details(printer);
	print_exits(printer, "Exits by guest task", &vm->tables.tasks);
	print_exits(printer, "Exits by guest function", &vm->tables.functions);
	print_exits(printer, "Exits by guest address", &vm->tables.addresses);
	if (stalls)
		print_heading("Worst stalls");
	for (size_t i = 0; i < stalls; i++)
		print_stall(printer, &vm->tables.stalls[i]);
	return 0;
}

static void print_overview(const struct printer *printer)
{
	for (size_t i = 0; printer->analysis.vms.count > 1 && i < printer->analysis.vms.count;
	     i++) {
		const struct vm_analysis *vm = &printer->analysis.vms.at[i];
		const struct finding *first = vm->findings.at;

		if (!vm->findings.count || !first->total)
			printf("%-20s nothing stands out\n", vm->vm->title);
		else
			printf("%-20s %s%s, %s in all\n", vm->vm->title,
			       cause_text(&printer->view.replay, &first->harm.step).text,
			       first->harm.step.doubt ? " (not certain)" : "",
			       took(printer, first->total).text);
	}
}

static int present(struct printer *printer, const struct arguments *arguments)
{
	struct recording_view *view = &printer->view;

	if (!view->replay.vms.count)
		return fail("%s has no KVM events; record the host with -e kvm_entry -e kvm_exit",
			    recording_host(&view->pass.recording)->file->path);
	if (analyze(&printer->analysis, &view->replay,
		    &(struct analysis_request){ view->request.query, &view->logs, printer->all }))
		return -1;
	progress_stop();

	if (arguments->svg && analysis_plot_write(&printer->analysis, arguments->svg))
		return -1;
	if (arguments->json)
		return print_json(json_analysis(view, &printer->analysis), 0) ? -1 : 0;
	print_notes(&view->notes);
	if (facts_origin_text(&view->replay.facts).text[0])
		puts(facts_origin_text(&view->replay.facts).text);
	print_overview(printer);
	vec_for_each(vm, &printer->analysis.vms) {
		printer->vm = vm;
		if (printer->analysis.vms.count > 1)
			putchar('\n');
		if (print_vm(printer))
			return -1;
	}
	if (printer->analysis.notes.count)
		putchar('\n');
	print_notes(&printer->analysis.notes);
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { VIEW_OPTIONS,
						 EPISODE_OPTIONS,
						 EVENTS_OPTION,
						 JSON_OPTION,
						 SVG_OPTION,
						 { "all", no_argument, NULL, OPT_ALL },
						 { "top", required_argument, NULL, OPT_TOP },
						 { 0 } };
	struct printer printer = { .view.request = VIEW_REQUEST(EVENTS_WITHIN_NS, 0),
				   .top = TOP_DEFAULT };
	struct option_parser parser = { "i:", options, take_option, &printer, false };
	const struct arguments *arguments = parse_arguments(argc, argv, &parser);
	int status =
		recording_view_open(&printer.view, arguments, false) || present(&printer, arguments)
			? report_failure()
			: STATUS_OK;

	vec_free(&printer.steals);
	vec_free(&printer.idle_steals);
	analysis_free(&printer.analysis);
	recording_view_close(&printer.view);
	return status;
}

const struct command analyze_command = {
	"analyze",
	"say why each guest was late, and where its time went",
	"[OPTIONS] [FILE...]\n\n"
	"Name the causes that stand out, then break each vCPU's time and exits down.\n\n"
	"  --all             cover the host's whole trace, not only what it shares with the guest's\n"
	"  --top N           show N findings, and N rows of each table (default: 3)\n"
	"  --json            print all rows as JSON\n"
	"  --svg FILE        draw the time breakdown and the exits' durations\n" EPISODE_USAGE
		EVENTS_USAGE VIEW_USAGE(
			"500us") "\nExample: tracesync analyze --guest web --task nginx\n",
	run,
};
