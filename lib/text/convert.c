// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "text/convert.h"
#include "text/machine.h"
#include "text/unwrap.h"

#define NOT_A_TRACE "not a trace.dat file, nor the text of ftrace, trace-cmd report or perf script"
#define UNPACK_IT "if it is compressed or in an archive, unpack it"

struct converter {
	struct unwrapper text;
	VEC(struct text_machine) machines;
	struct text_context context;
	uint64_t event_count, strange_count, first_strange_number;
	char first_strange[80];
	struct span time; /* of the events since the last omission */
	uint64_t last_event_line, events_in_a_row, first_omission_line;
};

bool may_be_text(int fd)
{
	char magic[sizeof(DAT_MAGIC) - 1];
	struct stat status;

	return !fstat(fd, &status) &&
	       (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
		(S_ISREG(status.st_mode) && (read_at(fd, magic, sizeof(magic), 0) ||
					     memcmp(magic, DAT_MAGIC, sizeof(magic)) != 0)));
}

static struct text_machine *find_machine(struct converter *converter, struct piece_of_line label)
{
	struct text_machine *machine;

	label.length = MIN(label.length, sizeof(machine->label) - 1);
	vec_for_each(known, &converter->machines) {
		if (label.length ? piece_is(label, known->label) : !known->label[0])
			return known;
	}
	if (converter->machines.count == TEXT_MACHINES_MAX) {
		failure_set("more than the limit of %d files in one text", TEXT_MACHINES_MAX);
		return NULL;
	}
	machine = vec_add(&converter->machines);
	return !machine || text_machine_open(machine, label) ? NULL : machine;
}

static void note_omission(struct converter *converter, uint64_t line)
{
	converter->context.omission_line = line;
	converter->time = SPAN_EMPTY;
	if (!converter->first_omission_line)
		converter->first_omission_line = line;
}

/*
 * Excerpts may have only a blank line or some words between them. But so may each event, and a
 * remark in a whole trace. So it takes a jump that is longer than all before it.
 */
static void look_for_omission(struct converter *converter, int64_t time)
{
	const struct text_context *context = &converter->context;

	if (context->other_line > converter->last_event_line) {
		if (converter->events_in_a_row > 1 && !span_is_empty(converter->time) &&
		    time - converter->time.max > span_width(converter->time))
			note_omission(converter, context->other_line);
		converter->events_in_a_row = 0;
	}
	converter->events_in_a_row++;
	converter->last_event_line = context->line;
	converter->time = span_join(converter->time, span_of(time));
}

/* Returns 1 if it is not understood, 0, or -1. */
static int take_other_line(struct converter *converter, const char *line)
{
	struct piece_of_line rest = { line, strlen(line) };
	struct line_head head = { 0 };
	uint64_t number, written;
	struct text_machine *machine;
	const char *loss = strstr(line, "CPU:");
	bool is_loss = line_tells_of_loss(line, &number);

	rest.length = is_loss && loss ? (size_t)(loss - line) : rest.length;
	line_prefixes_parse(&rest, is_loss && loss ? 0 : SIZE_MAX, &head);
	if (!is_loss)
		converter->context.other_line = converter->context.line;
	if (converter->event_count && line_marks_omission(line)) {
		note_omission(converter, converter->context.line);
		return 0;
	}
	if (!is_loss && !line_is_decoration(rest.at))
		return 1;
	machine = find_machine(converter, head.file);
	if (!machine)
		return -1;
	head.cpu = is_loss ? (int32_t)MIN(number, INT32_MAX) : 0;
	if (is_loss)
		return text_machine_lose(machine, &head);
	if (number_after(rest.at, "cpus=", 10, &number) ||
	    number_after(rest.at, "#P:", 10, &number)) {
		machine->cpu_count = MAX(machine->cpu_count, MIN(number, DAT_CPUS_MAX));
		converter->context.header_line = converter->context.line;
	}
	line = strstr(line, "entries-written: ");
	if (line && number_after(line, ": ", 10, &number) && number_after(line, "/", 10, &written))
		machine->has_wrapped = written > number;
	return 0;
}

static void count_strange(struct converter *converter, const char *line)
{
	if (converter->strange_count++)
		return;
	converter->first_strange_number = converter->context.line;
	text_clean(converter->first_strange, sizeof(converter->first_strange),
		   line + strspn(line, " "), SIZE_MAX);
}

/* Returns an enum text_result, or -1. */
static int take_event(struct converter *converter, const struct line_head *head)
{
	struct text_machine *machine = find_machine(converter, head->file);
	int ret;

	if (!machine)
		return -1;
	if (starts_with(head->after_time, "PERF_RECORD_LOST"))
		return text_machine_lose(machine, head);
	/* perf can leave the PID out, and a vCPU's events would then be nobody's. */
	if (head->pid < 0 && !starts_with(head->comm.length ? head->comm.at : "", ":-1"))
		return TEXT_UNKNOWN;
	ret = text_machine_add(machine, head, &converter->context);
	converter->event_count += ret == TEXT_ADDED;
	return ret == TEXT_LOST && text_machine_lose(machine, head) ? -1 : ret;
}

static int take_line(struct converter *converter, const struct whole_line *line)
{
	int ret;

	if (line->is_call_chain && converter->event_count)
		return 0;
	converter->context.line = line->number;
	if (line->is_event)
		look_for_omission(converter, line->head.time);
	ret = line->is_event ? take_event(converter, &line->head)
			     : take_other_line(converter, line->text);
	if (ret > 0)
		count_strange(converter, line->text);
	return ret < 0 ? fail("line %" PRIu64 ": %s", line->number, failure()) : 0;
}

static int read_lines(struct converter *converter)
{
	const struct whole_line *line = &converter->text.current;
	int ret;

	while ((ret = unwrapper_next(&converter->text)) > 0) {
		if (take_line(converter, line))
			return -1;
		if (!converter->event_count && line->number >= TEXT_PREAMBLE_LINES_MAX)
			return 0;
	}
	if (ret < 0 && !converter->event_count && !line->is_event)
		return fail(NOT_A_TRACE " (%s); " UNPACK_IT, failure());
	return ret;
}

static int explain_emptiness(const struct converter *converter, int fd)
{
	if (!converter->text.lines.number)
		return fail(lseek(fd, 0, SEEK_CUR) < 0
				    ? "not a regular file, and nothing came through it"
				    : "the file is empty; record it again");
	if (!converter->strange_count)
		return fail("it has a trace's header, but no events");
	return fail(NOT_A_TRACE
		    "; " UNPACK_IT
		    ". An event's line has its task, PID, CPU and time, unlike line %" PRIu64
		    ": %s",
		    converter->first_strange_number, converter->first_strange);
}

static int finish(struct converter *converter, const char *path, text_traces_t *traces,
		  notes_t *notes)
{
	vec_for_each(machine, &converter->machines) {
		struct text_trace *trace = machine->event_count ? vec_add(traces) : NULL;

		if (!machine->event_count)
			continue;
		if (!trace ||
		    !(trace->file = text_machine_finish(machine, &converter->context, path)))
			return -1;
		memcpy(trace->label, machine->label, sizeof(trace->label));
	}
	if (converter->first_omission_line &&
	    converter->first_omission_line < converter->last_event_line &&
	    note(notes,
		 "%s: line %" PRIu64
		 " is taken to stand for events that were left out, so the time across it is unknown; if none were, delete it",
		 path, converter->first_omission_line))
		return -1;
	if (!converter->strange_count)
		return 0;
	return note(notes,
		    "%s: %" PRIu64 " of %" PRIu64
		    " lines %s not understood; the first is line %" PRIu64 ": %s",
		    path, converter->strange_count, converter->text.lines.number,
		    converter->strange_count == 1 ? "was" : "were", converter->first_strange_number,
		    converter->first_strange);
}

int text_convert(int fd, const char *path, text_traces_t *traces, notes_t *notes)
{
	struct converter converter = { .time = SPAN_EMPTY };
	int ret;

	fcntl(fd, F_SETFL, 0);
	ret = unwrapper_open(&converter.text, fd) || read_lines(&converter) ||
	      (converter.event_count ? finish(&converter, path, traces, notes)
				     : explain_emptiness(&converter, fd));
	vec_for_each(machine, &converter.machines)
		text_machine_close(machine);
	vec_free(&converter.machines);
	text_context_free(&converter.context);
	unwrapper_close(&converter.text);
	close(fd);
	return ret ? fail("%s: %s", path, failure()) : 0;
}
