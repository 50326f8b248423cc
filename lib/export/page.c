// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>

#include "advice/command.h"
#include "export/page.h"
#include "export/plots.h"
#include "export/svg.h"
#include "pagestyle.h"
#include "why/stacks.h"

/* These bound the page's size, whatever the recording's. */
#define VMS_IN_FULL 6
#define FINDINGS_SHOWN 5
#define EPISODES_SHOWN 3
#define STEPS_SHOWN 30
#define FRAMES_SHOWN 6
#define WARNINGS_SHOWN 40

/* An element with text in it. */
#define put(out, tag, ...)                                         \
	(fprintf(out, "<%s>", tag), markup_text(out, __VA_ARGS__), \
	 fprintf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag))

#define QUIET "p class=\"quiet\""

static void put_head(FILE *out, const char *title)
{
	fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"generator\" content=\"tracesync\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
	      out);
	put(out, "title", "%s", title);
	fprintf(out, "<style>\n%s</style></head><body>\n", page_style);
	put(out, "h1", "%s", title);
}

/* Those that are not yet in @shown. */
static int put_warnings(FILE *out, notes_t *shown, const notes_t *warnings)
{
	size_t first = shown->count;
	int ret = notes_append(shown, warnings);

	for (size_t i = first; i < MIN(shown->count, WARNINGS_SHOWN); i++)
		put(out, "p", "Warning: %s.", shown->at[i]);
	return ret;
}

static void put_findings(FILE *out, const struct replay *replay, const struct vm_analysis *vm)
{
	if (!vm->findings.count || vm->findings.at->cause->traits & CAUSE_DELAYS_NOBODY)
		put(out, "p",
		    "Nothing stands out: no cause made the guest much later than usual, or held it up for long.");
	fputs("<ol class=\"findings\">\n", out);
	for (size_t i = 0; i < MIN(vm->findings.count, FINDINGS_SHOWN); i++) {
		const struct finding *finding = &vm->findings.at[i];
		struct remedy_command command = remedy_command(replay, finding);
		struct long_text gain = gain_text(replay, &finding->gain);

		fputs("<li>", out);
		put(out, "strong", "%s", cause_text(replay, &finding->harm.step).text);
		put(out, "p", "%s", finding_text(replay, finding).text);
		if (gain.text[0])
			put(out, "p class=\"gain\"", "%s", gain.text);
		if (command.line.text[0]) {
			put(out, QUIET,
			    "As root %s:", command.guest ? "in the guest" : "on the host");
			put(out, "pre", "%s", command.line.text);
		}
		fputs("</li>\n", out);
	}
	fputs("</ol>\n", out);
}

static void put_answer(FILE *out, const struct analysis *analysis)
{
	size_t count = MIN(analysis->vms.count, VMS_IN_FULL);

	for (size_t i = 0; i < count; i++) {
		if (analysis->vms.count > 1)
			put(out, "h3", "%s", vm_text(analysis->vms.at[i].vm).text);
		put_findings(out, analysis->replay, &analysis->vms.at[i]);
	}
	if (count < analysis->vms.count)
		put(out, "p", "%zu more VMs suffered less; choose one with --guest.",
		    analysis->vms.count - count);
}

static void put_sync(FILE *out, const struct vm *vm)
{
	struct span error = span_of(0);

	vec_for_each(vcpu, &vm->cpus)
		error = span_join(error, vcpu->error);
	if (!vm->guest)
		put(out, "p", "Only the host's side of %s was traced.", vm_text(vm).text);
	else if (vm->verdict->kind != IN_SYNC || !span_is_bounded(error))
		put(out, "p", "The error of the times of %s is not known: %s.", vm_text(vm).text,
		    vm->verdict->cause);
	else if (!span_width(error))
		put(out, "p", "The times of %s are exactly in sync with the host's.",
		    vm_text(vm).text);
	else
		put(out, "p", "The times of %s are in sync with the host's, to within %s.",
		    vm_text(vm).text, duration_text(MAX(-error.min, error.max), 1).text);
}

static void put_recording(FILE *out, const struct analysis *analysis)
{
	struct span time = span_meet(replay_span(analysis->replay), analysis->replay->filter.time);

	put(out, "h2", "The recording");
	put(out, "p", "%s The trace covers %s, from %s on the host's clock.",
	    facts_origin_text(&analysis->replay->facts).text,
	    duration_text(MAX(span_width(time), 0), 0).text, seconds_text(time.min).text);
	for (size_t i = 0; i < MIN(analysis->vms.count, VMS_IN_FULL); i++)
		put_sync(out, analysis->vms.at[i].vm);
}

static struct distribution_row row_of(const char *prefix, const struct histogram *lengths,
				      const char *name, const char *fill)
{
	struct distribution_row row = { .durations = lengths, lengths->count, fill };

	snprintf(row.name.text, sizeof(row.name.text), "%s%ss", prefix, name);
	return row;
}

static void put_distributions(FILE *out, const struct replay *replay,
			      const struct distribution_row *rows, size_t count)
{
	if (!count)
		return;
	fputs("<div class=\"picture figures\"><table><tr><th><th>count<th>median<th>p99<th>worst\n",
	      out);
	for (const struct distribution_row *row = rows; row < rows + count; row++) {
		fputs("<tr>", out);
		put(out, "th", "%s", row->name.text);
		fprintf(out, "<td>%" PRIu64 "<td>%s<td>%s<td>%s\n", row->count,
			duration_text(histogram_percentile(row->durations, 500), 0).text,
			duration_text(histogram_percentile(row->durations, 990), 0).text,
			duration_text(row->durations->max, 0).text);
	}
	fputs("</table></div>\n<div class=\"picture\">", out);
	svg_begin(out, draw_distributions(NULL, 8, replay, rows, count));
	draw_distributions(out, 8, replay, rows, count);
	svg_end(out);
	fputs("</div>\n", out);
	put(out, QUIET,
	    "Both scales are logarithmic, so that a single slow one shows. A stall is any time that a vCPU wanted to run and was out of its guest.");
}

static void put_vm(FILE *out, const struct replay *replay, const struct vm_analysis *vm)
{
	struct distribution_row rows[CLASSES];
	size_t count = 0;

	for (int class = 0; class < CLASSES; class ++) {
		if (vm->ledger.lengths[class].all.count)
			rows[count++] = row_of("", &vm->ledger.lengths[class].all,
					       class_names[class], SVG_BLUE);
	}
	put(out, "h2", "How long things took in %s", vm_text(vm->vm).text);
	put_distributions(out, replay, rows, count);
	if (vm->findings.count) {
		put(out, "h3", "When the time was lost");
		fputs("<div class=\"picture\">", out);
		draw_lost_time(out, replay, vm);
		fputs("</div>\n", out);
	}
	fputs("<details><summary>Where its vCPUs' time went</summary><div class=\"picture\">", out);
	draw_vm_tables(out, replay, vm);
	fputs("</div></details>\n", out);
}

static void put_steps(FILE *out, const struct replay *replay, const struct explained *explained)
{
	int64_t least = explained->steps.count > STEPS_SHOWN
				? span_width(explained->episode.time) / STEPS_SHOWN
				: 0;

	fputs("<details><summary>Its steps, as a table</summary><table><tr><th>time<th>thread<th>state<th>cause\n",
	      out);
	vec_for_each(step, &explained->steps) {
		const char *frame;

		if (span_width(step->time) < least)
			continue;
		fprintf(out, "<tr><td>%s", duration_text(span_width(step->time), 0).text);
		put(out, "td", "%s: %s", machine_title(replay, step->machine),
		    replay_name(replay, step->task));
		fprintf(out, "<td>%s<td>", step_state_name(step->state));
		markup_text(out, "%s", cause_text(replay, step).text);
		for (int at = 0, shown = 0;
		     shown < FRAMES_SHOWN &&
		     (frame = stack_frame(replay, step->machine, step->stack, &at));)
			markup_text(out, "%s%.100s", shown++ ? " < " : ", in ", frame);
	}
	fputs("</table></details>\n", out);
}

static void put_episode(FILE *out, const struct replay *replay, const struct explained *explained,
			size_t number)
{
	fputs("<section class=\"episode\">\n", out);
	put(out, "h3", "%s", episode_title(replay, &explained->episode).text);
	put(out, "p", "%s It began at %s.", episode_text(replay, explained).text,
	    seconds_text(explained->episode.time.min).text);
	for (int zoom = 1; zoom <= 64; zoom *= 4)
		fprintf(out,
			"<input type=\"radio\" name=\"zoom%zu\" id=\"zoom%zu-%d\" value=\"%d\"%s><label for=\"zoom%zu-%d\">%d&times;</label>\n",
			number, number, zoom, zoom, zoom == 1 ? " checked" : "", number, zoom,
			zoom);
	fputs("<div class=\"timeline\">", out);
	draw_lane_names(out, replay, explained);
	fputs("<div class=\"scroll\">", out);
	draw_lanes(out, replay, explained);
	fputs("</div></div>\n", out);
	for (int state = 0; state < STEP_STATES; state++) {
		if (episode_state_fill(explained, state))
			fprintf(out,
				"<span class=\"key\"><i style=\"background: %s\"></i>%s</span>\n",
				episode_state_fill(explained, state), step_state_name(state));
	}
	put_steps(out, replay, explained);
	fputs("</section>\n", out);
}

static int put_episodes(FILE *out, struct replay *replay, struct event_logs *logs,
			const struct episode_query *query, notes_t *shown)
{
	struct explanation explanation;
	int ret = explain(&explanation, replay, logs, query);

	put(out, "h2", "The worst %s", episode_words[explanation.query.kind].plural);
	put(out, "p class=\"quiet on-screen\"",
	    "Each lane is a thread, and the bars are the path that took the time. Point at a bar, or reach it with Tab, for its details.");
	for (size_t i = 0; !ret && i < MIN(explanation.worst.count, EPISODES_SHOWN); i++)
		put_episode(out, replay, &explanation.worst.at[i], i);
	ret = ret ?: put_warnings(out, shown, &explanation.notes);
	explanation_free(&explanation);
	return ret;
}

static int put_flames(FILE *out, struct replay *replay)
{
	folded_lines_t lines = { 0 };
	bool has_stacks = false;
	int ret;

	for (size_t machine = 0; machine < replay->machines.count; machine++)
		has_stacks |= replay_has(replay, machine, ROLE_STACK);
	if (!has_stacks)
		return 0;
	ret = folded_find(&lines, replay);
	put(out, "h2", "The code behind the lost time");
	put(out, QUIET,
	    "From the top: the VM, the guest's task and its code, the cause in orange, and the code that caused it. A frame's width is its share of the time.");
	fputs("<div class=\"picture flames\">", out);
	draw_flames(out, &lines);
	fputs("</div>\n", out);
	folded_free(&lines);
	return ret;
}

int page_write(FILE *out, struct replay *replay, struct event_logs *logs,
	       const struct episode_query *query, const notes_t *warnings)
{
	struct analysis analysis;
	struct long_text title;
	notes_t shown = { 0 };
	int ret = analyze(&analysis, replay, &(struct analysis_request){ *query, logs, false });

	if (!ret && !analysis.vms.count)
		ret = fail(
			"the recording has no VM; record the host with -e kvm_entry -e kvm_exit");
	if (!ret) {
		snprintf(title.text, sizeof(title.text), "What delayed %.300s",
			 analysis.vms.count > 1 ? "the VMs" : vm_text(analysis.vms.at->vm).text);
		put_head(out, title.text);
		put_answer(out, &analysis);
		put_recording(out, &analysis);
		ret = put_warnings(out, &shown, warnings)
			      ?: put_warnings(out, &shown, &analysis.notes);
		for (size_t i = 0; i < MIN(analysis.vms.count, VMS_IN_FULL); i++)
			put_vm(out, replay, &analysis.vms.at[i]);
	}
	analysis_free(&analysis);
	logs_rewind(logs);
	ret = ret ?: put_episodes(out, replay, logs, query, &shown) ?: put_flames(out, replay);
	notes_free(&shown);
	fputs("</body></html>\n", out);
	return ret;
}

static const struct vm_analysis *counterpart(const struct analysis *analysis,
					     const struct vm_analysis *vm)
{
	vec_for_each(other, &analysis->vms) {
		if (!strcmp(other->vm->name, vm->vm->name))
			return other;
	}
	return analysis->vms.count == 1 ? analysis->vms.at : NULL;
}

static void put_both(FILE *out, const struct analysis analyses[SIDES],
		     const struct vm_analysis *base, const struct vm_analysis *new)
{
	struct distribution_row rows[SIDES * CLASSES];
	size_t count = 0;

	for (int class = 0; class < CLASSES; class ++) {
		if (!base->ledger.lengths[class].all.count || !new->ledger.lengths[class].all.count)
			continue;
		rows[count++] = row_of("base: ", &base->ledger.lengths[class].all,
				       class_names[class], "#999999");
		rows[count++] = row_of("new: ", &new->ledger.lengths[class].all, class_names[class],
				       SVG_BLUE);
	}
	put(out, "h2", "How long things took in %s", vm_text(new->vm).text);
	put_distributions(out, analyses[SIDE_NEW].replay, rows, count);
	put(out, "h3", "The findings of the base");
	put_findings(out, analyses[SIDE_BASE].replay, base);
	put(out, "h3", "The findings of the new run");
	put_findings(out, analyses[SIDE_NEW].replay, new);
}

static void put_comparison(FILE *out, const struct comparison *comparison,
			   const struct analysis analyses[SIDES])
{
	put_head(out, "What changed between two runs");
	fputs("<div class=\"picture\">", out);
	draw_changes(out, comparison);
	fputs("</div>\n", out);
	vec_for_each(text, &comparison->not_comparable)
		put(out, "p", "Not comparable: %s.", *text);
	vec_for_each(text, &comparison->notes)
		put(out, "p", "Warning: %s.", *text);
	for (size_t i = 0; i < MIN(analyses[SIDE_BASE].vms.count, VMS_IN_FULL); i++) {
		const struct vm_analysis *base = &analyses[SIDE_BASE].vms.at[i],
					 *new = counterpart(&analyses[SIDE_NEW], base);

		if (new)
			put_both(out, analyses, base, new);
	}
	fputs("</body></html>\n", out);
}

int comparison_page_write(const char *path, const struct comparison *comparison,
			  struct replay *replays[SIDES], const struct episode_query *query)
{
	const struct recording *runs[SIDES] = { replays[SIDE_BASE]->recording,
						replays[SIDE_NEW]->recording };
	struct analysis analyses[SIDES] = { 0 };
	struct output output;
	int ret = 0;

	for (int side = 0; !ret && side < SIDES; side++)
		ret = analyze(&analyses[side], replays[side],
			      &(struct analysis_request){ .query = *query });
	ret = ret ?: compare_output_open(&output, path, OUTPUT_PAGE, runs);
	if (!ret) {
		put_comparison(output.file, comparison, analyses);
		ret = output_close(&output, 0);
	}
	for (int side = 0; side < SIDES; side++)
		analysis_free(&analyses[side]);
	return ret;
}
