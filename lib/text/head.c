// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdlib.h>

#include "base/timemath.h"
#include "base/text.h"
#include "text/fields.h"

#define DIGITS "0123456789"
#define NO_BREAK_SPACE "\xc2\xa0"
#define ELLIPSIS "\xe2\x80\xa6"
#define FIRST_FLAGS ".dDbX"
#define TRACE_CMD_FLAGS_LENGTH 5
#define COMM_LENGTH 15
#define COMM_COLUMNS 16
#define PERF_PID_COLUMNS 5
#define PERF_SECONDS_COLUMNS 5

/* A time is never further into a line than this. */
#define HEAD_BYTES_MAX 512

/* Between the CPU and the time: flags, or perf's misc field, date and time of day. */
#define EXTRA_WORDS_MAX 3

static bool is_digit(char letter)
{
	return letter >= '0' && letter <= '9';
}

static const char *back_over_spaces(const char *line, const char *at)
{
	while (at > line && (at[-1] == ' ' || at[-1] == '\t'))
		at--;
	return at;
}

static const char *back_over_digits(const char *line, const char *at)
{
	while (at > line && is_digit(at[-1]))
		at--;
	return at;
}

static struct piece_of_line word_before(const char *line, const char *at)
{
	const char *end = back_over_spaces(line, at);

	for (at = end; at > line && at[-1] != ' ' && at[-1] != '\t';)
		at--;
	return (struct piece_of_line){ at, end - at };
}

/* Digits that fit; otherwise -1. */
static int64_t number_of(const char *at, const char *end, int64_t max)
{
	wide_t value = 0;

	for (const char *digit = at; digit < end && value <= max; digit++)
		value = value * 10 + *digit - '0';
	return at < end && value <= max ? (int64_t)value : -1;
}

const char *parse_seconds(const char *text, int64_t *ns, int64_t *resolution_ns)
{
	const char *at = text;
	int64_t seconds;

	while (is_digit(*at))
		at++;
	seconds = number_of(text, at, TIME_LIMIT / NS_PER_S - 1);
	*ns = seconds * NS_PER_S;
	*resolution_ns = NS_PER_S;
	if ((*at == '.' || *at == ',') && is_digit(at[1])) {
		for (at++; is_digit(*at); at++) {
			*ns += *resolution_ns > 1 ? (*at - '0') * (*resolution_ns /= 10) : 0;
		}
	}
	return seconds < 0 ? NULL : at;
}

/* trace-cmd 3.3 prints a count of 12 digits or more straight after its flags. Returns the count's
 * start, or else @line. */
static const char *after_joined_flags(const char *line, const char *colon)
{
	struct piece_of_line word = word_before(line, colon);
	const char *count;

	if (word.length <= TRACE_CMD_FLAGS_LENGTH || word.at - line <= 2 || word.at[-2] != ']' ||
	    !strchr(FIRST_FLAGS, word.at[0]))
		return line;
	count = word.at + TRACE_CMD_FLAGS_LENGTH;
	return back_over_digits(count, colon) == count ? count : line;
}

/* The time that ends at @colon: "1.5", "15" or, in the latency format, "15us+". Returns its start,
 * or NULL. */
static const char *parse_time(const char *line, const char *colon, struct line_head *head)
{
	const char *end = colon, *start;

	if (end - line > 3 && !memcmp(end - 3, "us", 2) && strchr(" +!#*@$", end[-1]))
		end -= 3;
	else if (end - line > 2 && !memcmp(end - 2, "us", 2))
		end -= 2;
	start = back_over_digits(line, end);
	head->counts_cycles = false;
	if (start == end)
		return NULL;
	if (end == colon && start > line && start[-1] == '.') {
		start = back_over_digits(line, start - 1);
		if (parse_seconds(start, &head->time, &head->resolution) != end)
			return NULL;
	} else {
		head->counts_cycles = end == colon;
		head->resolution = head->counts_cycles ? 1 : 1000;
		head->time =
			number_of(start, end, TIME_LIMIT / head->resolution) * head->resolution;
	}
	return head->time >= 0 && (start == line || strchr(" \t]", start[-1])) ? start : NULL;
}

/* Interrupts off, need to reschedule, the kind of interrupt, the preemption depth, and perhaps
 * more. */
static bool take_flags(struct piece_of_line flags, struct line_head *head)
{
	if (flags.length < 3 || flags.length > 7 || !strchr(FIRST_FLAGS, flags.at[0]) ||
	    !strchr(".hHszZ", flags.at[2]))
		return false;
	head->has_flags = true;
	head->needs_resched = strchr("NnBb", flags.at[1]);
	head->in_hardirq = strchr("hHzZ", flags.at[2]);
	head->in_softirq = strchr("sH", flags.at[2]);
	return true;
}

/* trace-cmd report -R -l prints "CPU-0xFLAGS". */
static bool take_raw_flags(struct piece_of_line flags, struct line_head *head)
{
	unsigned long bits;

	if (!starts_with(flags.at, "-0x"))
		return false;
	bits = strtoul(flags.at + 1, NULL, 16);
	head->has_flags = true;
	head->needs_resched = bits & TRACE_FLAG_NEED_RESCHED;
	head->in_hardirq = bits & TRACE_FLAG_HARDIRQ;
	head->in_softirq = bits & TRACE_FLAG_SOFTIRQ;
	return true;
}

/* Some scripts print "PID FLAGS [CPU]". Returns where the flags start, or @cpu. */
static const char *take_early_flags(const char *line, const char *cpu, struct line_head *head)
{
	struct piece_of_line flags = word_before(line, cpu), pid = word_before(line, flags.at);
	bool follows_pid = pid.length && strspn(pid.at, "/" DIGITS) == pid.length;

	return follows_pid && memchr(flags.at, '.', flags.length) &&
			       !memchr(flags.at, '-', flags.length) && take_flags(flags, head)
		       ? flags.at
		       : cpu;
}

/* Returns where the CPU starts, or @time if there is none. */
static const char *parse_cpu(const char *line, const char *time, struct line_head *head)
{
	struct piece_of_line word = word_before(line, time), later = { "", 0 };
	size_t digits = MIN(strspn(word.at, DIGITS), word.length);
	struct piece_of_line flags = { word.at + digits, word.length - digits };

	if (digits && (take_flags(flags, head) || take_raw_flags(flags, head))) {
		head->cpu = (int32_t)number_of(word.at, word.at + digits, INT32_MAX);
		return word.at;
	}
	for (int extra = 0; word.length && extra <= EXTRA_WORDS_MAX; extra++) {
		const char *end = word.at + word.length - 1,
			   *start = back_over_digits(word.at, end);

		if (*end == ']' && start < end && start > word.at && start[-1] == '[') {
			head->cpu = (int32_t)number_of(start, end, INT32_MAX);
			return take_flags(later, head) ? start - 1
						       : take_early_flags(line, start - 1, head);
		}
		later = word;
		word = word_before(line, word.at);
	}
	return time;
}

void line_prefixes_parse(struct piece_of_line *rest, size_t plain_length, struct line_head *head)
{
	for (;;) {
		size_t skipped = MIN(strspn(rest->at, " \t"), rest->length);
		const char *colon;
		bool is_file;

		*rest = (struct piece_of_line){ rest->at + skipped, rest->length - skipped };
		colon = memmem(rest->at, rest->length, ": ", 2);
		is_file = colon && colon - rest->at > 4 && !memcmp(colon - 4, ".dat", 4);
		/* A task may be called "tmux: server". */
		if (!colon || (!is_file && rest->length <= plain_length))
			return;
		*(is_file ? &head->file : &head->instance) =
			(struct piece_of_line){ rest->at, colon - rest->at };
		*rest = (struct piece_of_line){ colon + 1, rest->at + rest->length - colon - 1 };
	}
}

/* Whether a word ends where perf's column of names does, and the time after it is padded as perf's
 * is. */
static bool has_perfs_columns(const char *line, const char *end)
{
	const char *time = end[0] && end[1] == '[' ? end + strcspn(end, "]") + 1 : end;

	return end - line == COMM_COLUMNS && strcspn(time, ".") > PERF_SECONDS_COLUMNS;
}

/* perf pads a PID. So a number that has no padding, and ends where the name's column does, is the
 * name's. */
static const char *parse_perf_pid(const char *line, const char *end, struct line_head *head)
{
	struct piece_of_line word = word_before(line, end);
	const char *digits = back_over_digits(word.at, end),
		   *comm_end = back_over_spaces(line, word.at);

	if (digits == end || strspn(word.at, "-/" DIGITS) < word.length ||
	    (has_perfs_columns(line, end) && comm_end > line &&
	     end - comm_end <= PERF_PID_COLUMNS && digits == word.at))
		return end;
	head->pid = digits > word.at && digits[-1] == '-'
			    ? -1
			    : (int32_t)number_of(digits, end, INT32_MAX);
	return comm_end;
}

static void parse_task(const char *line, const char *end, struct line_head *head)
{
	const char *digits;

	end = back_over_spaces(line, end);
	if (!head->is_perf && end > line && end[-1] == ')' && memrchr(line, '(', end - line))
		end = back_over_spaces(line, memrchr(line, '(', end - line));
	digits = back_over_digits(line, end);
	if (!head->is_perf && digits < end && digits - line > 1 && digits[-1] == '-' &&
	    !(end - digits == 1 && *digits == '1' && strchr(" /", digits[-2]))) {
		head->pid = (int32_t)number_of(digits, end, INT32_MAX);
		end = digits - 1;
	} else {
		head->is_perf = true;
		end = parse_perf_pid(line, end, head);
	}
	head->comm = (struct piece_of_line){ line, end - line };
	line_prefixes_parse(&head->comm, head->is_perf ? SIZE_MAX : COMM_LENGTH, head);
}

static void parse_event(const char *at, struct line_head *head)
{
	const char *name = at += strspn(at, " \t"), *end;

	head->after_time = head->text = at;
	/* trace-cmd's --ts-diff, or perf's period. */
	if (starts_with(at, "(+") || (is_digit(*at) && at[strspn(at, DIGITS)] == ' '))
		name += strcspn(name, " ");
	name += strspn(name, " ");
	end = name + strcspn(name, " \t(");
	if (end - name < 2 || end[-1] != ':' || *end == '(')
		return;
	head->text = end + strspn(end, " \t");
	at = memrchr(name, ':', end - 1 - name);
	head->is_perf = at || memchr(name, '-', end - name);
	/* After a sampled event such as cpu-clock, a colon starts its modifiers. */
	if (at && memchr(at, '_', end - at))
		name = at + 1;
	head->event = (struct piece_of_line){ name, end - 1 - name };
}

bool line_head_parse(const char *line, struct line_head *head)
{
	for (const char *colon = line;
	     (colon = strchr(colon, ':')) && colon - line < HEAD_BYTES_MAX; colon++) {
		const char *time, *cpu;

		*head = (struct line_head){ .pid = -1, .cpu = -1 };
		if (!strchr(" \t", colon[1]))
			continue;
		time = parse_time(after_joined_flags(line, colon), colon, head);
		if (!time)
			continue;
		cpu = parse_cpu(line, time, head);
		parse_event(colon + 1, head);
		parse_task(line, cpu, head);
		if (head->cpu >= 0 || (head->is_perf && head->pid >= 0 && !head->counts_cycles))
			return true;
	}
	return false;
}

/* The length of a terminal's code for a colour, such as grep writes; or 0. */
static size_t colour_length(const char *text)
{
	size_t length = starts_with(text, "\033[") ? 2 + strspn(text + 2, DIGITS ";") : 0;

	return length && (text[length] == 'm' || text[length] == 'K') ? length + 1 : 0;
}

char *line_unquote(char *line)
{
	char *to = line + strcspn(line, "\033" NO_BREAK_SPACE);
	size_t margin;

	for (const char *from = to; *from;) {
		if (colour_length(from)) {
			from += colour_length(from);
		} else if (starts_with(from, NO_BREAK_SPACE)) {
			*to++ = ' ';
			from += strlen(NO_BREAK_SPACE);
		} else {
			*to++ = *from++;
		}
	}
	while (to > line && (to[-1] == ' ' || to[-1] == '\t'))
		to--;
	*to = '\0';
	margin = strspn(line, " \t>|");
	while (margin && (line[margin - 1] == ' ' || line[margin - 1] == '\t'))
		margin--;
	return line + margin + (margin && line[margin] == ' ');
}

bool line_marks_omission(const char *line)
{
	line += strspn(line, " \t[(<");
	return starts_with(line, "..") || starts_with(line, ELLIPSIS) || !strcmp(line, "--") ||
	       !strncasecmp(line + strspn(line, "-8< "), "snip", strlen("snip"));
}

bool line_tells_of_loss(const char *line, uint64_t *cpu)
{
	return (strstr(line, "EVENTS") && number_after(line, "CPU:", 10, cpu)) ||
	       (strstr(line, " buffer started") && number_after(line, "# CPU ", 10, cpu));
}

bool line_is_decoration(const char *line)
{
	line += strspn(line, " \t");
	return !*line || *line == '#' || starts_with(line, "=> ") || starts_with(line, "cpus=") ||
	       starts_with(line, "version = ") || starts_with(line, "```") ||
	       (starts_with(line, "CPU ") && strstr(line, " is empty"));
}
