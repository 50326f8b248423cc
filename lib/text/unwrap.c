// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>
#include <inttypes.h>

#include "text/margin.h"
#include "text/unwrap.h"

#define LINE_BYTES (TEXT_LINE_MAX + 1)
#define TERMINAL_WIDTH_MIN 80
#define WRAPPED_PARTS_MAX 8

/* RFC 2045 ends a line at this width at most, and never inside an escape of three characters. */
#define QUOTED_PRINTABLE_WIDTH 76
#define QUOTED_PRINTABLE_ESCAPE 3

int unwrapper_open(struct unwrapper *unwrapper, int fd)
{
	*unwrapper = (struct unwrapper){ .current.text = alloc_zeroed(LINE_BYTES, 1),
					 .next.text = alloc_zeroed(LINE_BYTES, 1),
					 .joined = alloc_zeroed(LINE_BYTES, 1) };
	return unwrapper->current.text && unwrapper->next.text && unwrapper->joined
		       ? lines_open(&unwrapper->lines, fd)
		       : -1;
}

void unwrapper_close(struct unwrapper *unwrapper)
{
	free(unwrapper->current.text);
	free(unwrapper->next.text);
	free(unwrapper->joined);
	text_context_free(&unwrapper->trial);
	lines_close(&unwrapper->lines);
}

static bool parse_event_line(const char *text, struct line_head *head)
{
	return line_head_parse(text, head) && head->cpu >= 0;
}

/* perf indents a call chain with a tab, and then pads its addresses. */
static bool is_call_chain(const char *line)
{
	return *line == '\t' && line[strspn(line, "\t 0123456789abcdef")] != '\0' &&
	       !strstr(line, ": ") && !line_marks_omission(line);
}

static int read_ahead(struct unwrapper *unwrapper)
{
	struct whole_line *next = &unwrapper->next;
	size_t length, end;
	const char *text;
	char *line;
	int ret = lines_next(&unwrapper->lines, &line, &length);

	unwrapper->has_next = ret > 0;
	if (ret <= 0)
		return ret;
	for (end = length; end && line[end - 1] == ' ';)
		end--;
	*next = (struct whole_line){ next->text,
				     unwrapper->lines.number,
				     .is_call_chain = is_call_chain(line),
				     .width = length,
				     .trailing_spaces = length - end,
				     .leading_spaces = strspn(line, " ") };
	text = line_skip_margin(line_unquote(line), &unwrapper->is_numbered);
	memcpy(next->text, text, strlen(text) + 1);
	next->is_event = parse_event_line(next->text, &next->head);
	return 0;
}

static bool is_readable(struct unwrapper *unwrapper, const char *text)
{
	struct field_value values[TEXT_FIELDS_MAX] = { 0 };
	const struct known_event *known;
	char name[TEXT_NAME_SIZE];
	struct line_head head;

	if (!parse_event_line(text, &head) || !*head.text)
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)head.event.length,
		 head.event.length ? head.event.at : "");
	known = known_event_find(name);
	return !known || known_event_parse(known, head.text, values, &unwrapper->trial);
}

/* An event's text has a value beside nearly each word, and people write words in a row. */
static bool is_prose(const char *text)
{
	size_t words = 0, plain_in_a_row = 0;

	if (strchr(text, '=') || strstr(text, "0x"))
		return false;
	for (; *(text += strspn(text, " \t")) && plain_in_a_row < 2; words++) {
		size_t length = strcspn(text, " \t"), letters = !!isalpha((unsigned char)*text);

		letters += strspn(text + letters, "abcdefghijklmnopqrstuvwxyz',.:;!?");
		plain_in_a_row = letters == length ? plain_in_a_row + 1 : 0;
		text += length;
	}
	return plain_in_a_row >= MIN(words, 2);
}

/* A terminal breaks a line at its edge, even inside a word. A mail breaks it between words. */
static bool ends_at_edge(const struct unwrapper *unwrapper)
{
	return unwrapper->current.width == unwrapper->widest &&
	       unwrapper->widest >= TERMINAL_WIDTH_MIN &&
	       unwrapper->full_wraps >= unwrapper->short_wraps;
}

static bool next_goes_on(struct unwrapper *unwrapper)
{
	const struct whole_line *current = &unwrapper->current, *next = &unwrapper->next;
	const char *word = next->text + strspn(next->text, " \t");
	bool word_had_room = current->width + 1 + strcspn(word, " \t") <= unwrapper->widest;
	uint64_t cpu;

	if (next->is_event || line_is_decoration(word) || line_marks_omission(word) ||
	    line_tells_of_loss(word, &cpu))
		return ends_at_edge(unwrapper) && starts_with(word, "=> ") &&
		       current->text[strlen(current->text) - 1] == '=';
	if (!is_readable(unwrapper, current->text))
		return true;
	if (next->is_call_chain || word_had_room)
		return false;
	return !is_prose(word) || (unwrapper->full_wraps && ends_at_edge(unwrapper));
}

static void join_with(struct unwrapper *unwrapper, const char *space)
{
	const char *rest = unwrapper->next.text;

	snprintf(unwrapper->joined, LINE_BYTES, "%s%s%s", unwrapper->current.text, space,
		 rest + strspn(rest, " \t"));
}

static void join_next(struct unwrapper *unwrapper)
{
	struct whole_line *current = &unwrapper->current, *next = &unwrapper->next;
	bool is_inside_word =
		ends_at_edge(unwrapper) && !current->trailing_spaces && !next->leading_spaces;
	char *old = current->text;

	join_with(unwrapper, " ");
	/* Even so, a space is right if only it makes the event readable. */
	if (is_inside_word) {
		bool is_readable_with_space = is_readable(unwrapper, unwrapper->joined);

		join_with(unwrapper, "");
		if (is_readable_with_space && !is_readable(unwrapper, unwrapper->joined))
			join_with(unwrapper, " ");
	}
	unwrapper->full_wraps += current->width == unwrapper->widest;
	unwrapper->short_wraps += current->width != unwrapper->widest;
	unwrapper->widest = MAX(unwrapper->widest, next->width);
	current->text = unwrapper->joined;
	unwrapper->joined = old;
	current->width = next->width;
	current->trailing_spaces = next->trailing_spaces;
	current->is_event = parse_event_line(current->text, &current->head);
}

static bool is_quoted_printable(const struct unwrapper *unwrapper)
{
	const struct whole_line *current = &unwrapper->current;
	bool has_soft_break =
		unwrapper->has_next && !unwrapper->next.is_event &&
		current->width <= QUOTED_PRINTABLE_WIDTH &&
		current->width > QUOTED_PRINTABLE_WIDTH - QUOTED_PRINTABLE_ESCAPE - 1 &&
		current->text[strlen(current->text) - 1] == '=' &&
		!line_is_decoration(unwrapper->next.text);

	return has_soft_break ||
	       (starts_with(current->head.after_time, "sched_") &&
		(strstr(current->head.text, "pid=3D") || strstr(current->head.text, "=3D=3D>")));
}

int unwrapper_next(struct unwrapper *unwrapper)
{
	struct whole_line *current = &unwrapper->current;
	char *spare = current->text;

	if (!unwrapper->lines.number && read_ahead(unwrapper))
		return -1;
	if (!unwrapper->has_next)
		return 0;
	*current = unwrapper->next;
	unwrapper->next.text = spare;
	if (read_ahead(unwrapper))
		return -1;
	if (!current->is_event)
		return 1;
	unwrapper->widest = MAX(unwrapper->widest, current->width);
	if (is_quoted_printable(unwrapper))
		return fail(
			"line %" PRIu64
			" is in a mail's quoted-printable encoding; save the text from a mail program, or decode it with: python3 -m quopri -d",
			current->number);
	for (int parts = 1;
	     parts < WRAPPED_PARTS_MAX && unwrapper->has_next && next_goes_on(unwrapper); parts++) {
		join_next(unwrapper);
		if (read_ahead(unwrapper))
			return -1;
	}
	return 1;
}
