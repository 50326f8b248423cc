// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "export/plots.h"
#include "print.h"

#define TOP_DEFAULT 3
#define TOP_MAX 1000
#define STATUS_TOO_LATE 1

/* Steps with less than this part of their episode are summed in one line. */
#define SHOWN_PART 200
#define STEPS_ALWAYS_SHOWN 8
#define FRAMES_SHOWN 6

enum {
	OPT_FAIL_OVER = OPT_VIEW_OWN,
	OPT_TOP,
};

struct printer {
	struct recording_view *view;
	int64_t top, limit_ns;
	struct explanation explanation;
};

static int take_option(void *context, int option, const char *value)
{
	struct printer *printer = context;

	switch (option) {
	case OPT_FAIL_OVER:
		return parse_duration(value, &printer->limit_ns)
			       ? fail("--fail-over: %s", failure())
			       : 0;
	case OPT_TOP:
		return parse_integer(value, 1, TOP_MAX, &printer->top)
			       ? fail("--top: %s", failure())
			       : 0;
	default:
		return view_take_option(printer->view, option, value);
	}
}

static void print_distribution(const char *kind, const char *which,
			       const struct histogram *durations)
{
	if (durations->count)
		printf("%" PRIu64 " %s%s: p50 %s, p99 %s, max %s\n", durations->count, kind, which,
		       duration_text(histogram_percentile(durations, 500), 0).text,
		       duration_text(histogram_percentile(durations, 990), 0).text,
		       duration_text(durations->max, 0).text);
}

static void print_stack(const struct replay *replay, const char *label, size_t machine, int stack)
{
	const char *frame;
	int at = 0, shown = 0;

	while (shown < FRAMES_SHOWN && (frame = stack_frame(replay, machine, stack, &at)))
		printf("%s%s", shown++ ? " < " : label, clean(frame).text);
	if (shown)
		putchar('\n');
}

static void print_steps(const struct explanation *explanation, const struct explained *explained)
{
	int64_t whole = span_width(explained->episode.time), rest = 0,
		sync_error = episode_sync_error(&explained->episode);
	bool any_marked = false;
	size_t left_out = 0;

	vec_for_each(step, &explained->steps) {
		int64_t length = span_width(step->time);
		bool is_marked = length < sync_error;

		if (length < whole / SHOWN_PART && explained->steps.count > STEPS_ALWAYS_SHOWN) {
			rest += length;
			left_out++;
			continue;
		}
		printf("  %9s%c %-8s %-16s ", duration_text(length, 0).text, is_marked ? '*' : ' ',
		       machine_title(explanation->replay, step->machine),
		       replay_name(explanation->replay, step->task));
		if (step->name == step->task && step->state != STEP_THROTTLED)
			puts(step_state_name(step->state));
		else
			printf("%-17s %s\n", step_state_name(step->state),
			       cause_text(explanation->replay, step).text);
		if (step->guest_stack >= 0)
			print_stack(explanation->replay, "               from ",
				    step->vcpu->vm->machine, step->guest_stack);
		print_stack(explanation->replay, "                 in ", step->machine,
			    step->stack);
		any_marked |= is_marked;
	}
	if (left_out)
		printf("  %9s  in %zu shorter step%s, which --json lists\n",
		       duration_text(rest, 0).text, left_out, left_out == 1 ? "" : "s");
	if (any_marked && sync_error < TIME_LIMIT)
		printf("  * shorter than the sync error of %s\n",
		       duration_text(sync_error, 1).text);
	else if (any_marked)
		puts("  * the sync error is unknown");
}

static void print_episode(const struct printer *printer, const struct explained *explained)
{
	const struct episode *episode = &explained->episode;

	printf("\n%s%s%s, from %s\n", colour_on(BOLD).text,
	       episode_title(&printer->view->replay, episode).text, colour_off(),
	       seconds_text(episode->time.min).text);
	print_steps(&printer->explanation, explained);
	printf("  %s\n  $ %s\n", episode_text(&printer->view->replay, explained).text,
	       cut_command_for(printer->view, episode).text);
}

static void print_comparison(const struct explanation *explanation)
{
	const struct step *step = &explanation->differing.step;

	if (explanation->worst.count < 2)
		return;
	printf("\n%zu of the %zu slowest %s the first one's cause.\n", explanation->sharing,
	       explanation->worst.count, explanation->sharing == 1 ? "has" : "have");
	if (explanation->differing.total)
		printf("It differs most from a typical one of %s in \"%s\" (%s): %s against %s.\n",
		       duration_text(explanation->typical_length, 0).text,
		       step_state_name(step->state), cause_text(explanation->replay, step).text,
		       duration_text(explanation->differing.total, 0).text,
		       duration_text(explanation->differing_typical, 0).text);
}

static void print_text(const struct printer *printer, size_t count, int status)
{
	const struct explanation *explanation = &printer->explanation;
	const struct episode *longest = &explanation->most_proven;
	const char *kind = episode_words[explanation->query.kind].plural;

	print_notes(&printer->view->notes);
	print_distribution(kind, "", &explanation->all);
	print_distribution(kind,
			   explanation->query.kind == EPISODE_STALL ? " that are real-time"
								    : " of real-time tasks",
			   &explanation->realtime);
	for (size_t i = 0; i < count; i++)
		print_episode(printer, &explanation->worst.at[i]);
	print_comparison(explanation);
	if (status == STATUS_TOO_LATE)
		printf("%sOver the limit of %s:%s %s, with %s from %s.\n", colour_on(RED).text,
		       duration_text(printer->limit_ns, 0).text, colour_off(),
		       replay_name(explanation->replay, longest->name),
		       duration_text(episode_least(longest), 0).text,
		       seconds_text(longest->proven).text);
	if (!count)
		puts("There is nothing to explain.");
	print_notes(&explanation->notes);
}

static int present(struct printer *printer, const struct arguments *arguments)
{
	static const int statuses[] = { [GATE_PASSES] = STATUS_OK,
					[GATE_FAILS] = STATUS_TOO_LATE,
					[GATE_CANNOT_TELL] = STATUS_CANNOT_TELL };
	struct explanation *explanation = &printer->explanation;
	struct recording_view *view = printer->view;
	int gate, status;
	size_t count;

	view->request.query.kept = printer->top;
	gate = explain(explanation, &view->replay, &view->logs, &view->request.query)
		       ?: explain_gate(explanation, printer->limit_ns);
	if (gate < 0)
		return report_failure();
	progress_stop();
	status = statuses[gate];
	count = MIN(explanation->worst.count, (size_t)printer->top);
	if (count && arguments->svg && chain_plot_write(explanation, arguments->svg))
		return report_failure();
	if (arguments->json)
		return print_json(json_explanation(printer->view, explanation, count), status);
	print_text(printer, count, status);
	return status;
}

int explain_worst(struct recording_view *view, int64_t late_ns, json_t *json)
{
	struct printer printer = { .view = view };
	struct explanation *explanation = &printer.explanation;
	int ret = explain(explanation, &view->replay, &view->logs, &view->request.query);
	size_t count = MIN(explanation->worst.count, 1);

	progress_stop();
	if (!ret)
		ret = explain_check_trigger(explanation, late_ns, &view->notes);
	if (!ret && json)
		json_object_set_new(json, "explanation",
				    json_explanation(view, explanation, count));
	else if (!ret)
		print_text(&printer, count, STATUS_OK);
	explanation_free(explanation);
	return ret;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { VIEW_OPTIONS,
						 EVENTS_OPTION,
						 JSON_OPTION,
						 SVG_OPTION,
						 EPISODE_OPTIONS,
						 { "fail-over", required_argument, NULL,
						   OPT_FAIL_OVER },
						 { "top", required_argument, NULL, OPT_TOP },
						 { 0 } };
	struct recording_view view = { .request = VIEW_REQUEST(EPISODES_WITHIN_NS, 0) };
	struct printer printer = { .view = &view, .top = TOP_DEFAULT, .limit_ns = TIME_LIMIT };
	struct option_parser parser = { "i:", options, take_option, &printer, false };
	const struct arguments *arguments = parse_arguments(argc, argv, &parser);
	int status;

	status = recording_view_open(&view, arguments, false) ? report_failure()
							      : present(&printer, arguments);
	explanation_free(&printer.explanation);
	recording_view_close(&view);
	return status;
}

const struct command explain_command = {
	"explain",
	"say why one wakeup or request was late, step by step",
	"[OPTIONS] [FILE...]\n\n"
	"Find the guests' worst wakeup latencies, and follow each to its cause. On a host alone,\n"
	"take the stalls of its vCPUs.\n\n" EPISODE_USAGE
	"  --fail-over TIME  fail if any is proven to be longer than TIME\n"
	"  --top N           show the N worst (default: 3)\n"
	"  --json            print the result as JSON\n"
	"  --svg FILE        draw the first one\n" EVENTS_USAGE VIEW_USAGE(
		"10ms") "\nExit status: 0 done, 1 over the limit, 2 error, 3 nothing to judge, or it cannot tell.\n\n"
			"Example: tracesync explain --task cyclictest --fail-over 200us\n",
	run,
};
