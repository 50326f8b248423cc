// SPDX-License-Identifier: LGPL-2.1-or-later
/* "   comm  PID[/TID] [CPU]  SECONDS.FRACTION: the rest", where the CPU is optional. */
#include <regex.h>

#include "import/log.h"

#define SAMPLE_PATTERN "[ /](-?[0-9]{1,9}) +(\\[([0-9]{1,4})\\] +)?([0-9]{1,10}\\.([0-9]{1,9})): *"
#define HEAD_MAX 128

enum group {
	GROUP_ALL,
	GROUP_TID,
	GROUP_BRACKETS,
	GROUP_CPU,
	GROUP_SECONDS,
	GROUP_FRACTION,
	GROUPS,
};

/* Call chains are indented with a tab, and --header adds comments. */
static bool is_sample(const char *line)
{
	return *line != '\t' && !is_comment(line) && !strchr("\r\n", line[strspn(line, " ")]);
}

static bool match_head(const regex_t *pattern, const char *line, char head[HEAD_MAX],
		       regmatch_t groups[GROUPS])
{
	size_t length = MIN(strcspn(line, "\r\n"), HEAD_MAX - 1);

	memcpy(head, line, length);
	head[length] = '\0';
	return !regexec(pattern, head, GROUPS, groups, 0);
}

bool is_perf_script(const char *text)
{
	regmatch_t groups[GROUPS];
	char head[HEAD_MAX];
	regex_t pattern;
	bool matches;

	while (*text && !is_sample(text))
		text = skip_line_end(text + strcspn(text, "\r\n"));
	if (regcomp(&pattern, SAMPLE_PATTERN, REG_EXTENDED))
		return false;
	matches = match_head(&pattern, text, head, groups);
	regfree(&pattern);
	return matches;
}

static int add_sample(struct event_log *log, const regex_t *pattern, const char *line)
{
	int64_t time_ns, resolution = NS_PER_S;
	regmatch_t groups[GROUPS];
	char head[HEAD_MAX];
	long cpu, tid;

	if (!match_head(pattern, line, head, groups))
		return fail(
			"not a line of perf script; give it the fields comm, tid, cpu and time");
	head[groups[GROUP_SECONDS].rm_eo] = '\0';
	if (parse_duration(head + groups[GROUP_SECONDS].rm_so, &time_ns))
		return -1;
	for (regoff_t digit = groups[GROUP_FRACTION].rm_so; digit < groups[GROUP_FRACTION].rm_eo;
	     digit++)
		resolution /= 10;
	log->resolution = MAX(log->resolution, resolution);
	cpu = groups[GROUP_CPU].rm_so < 0 ? ANY_CPU
					  : strtol(head + groups[GROUP_CPU].rm_so, NULL, 10);
	tid = strtol(head + groups[GROUP_TID].rm_so, NULL, 10);
	line += groups[GROUP_ALL].rm_eo;
	return log_add(log, time_ns, (int32_t)cpu, (int32_t)MAX(tid, NO_PID), line,
		       strcspn(line, "\r\n"));
}

int parse_perf_script(struct event_log *log, const char *text)
{
	regex_t pattern;
	int ret = 0;

	if (log->counts_cycles)
		return fail(
			"perf script prints seconds, not cycles; its clock is perf, unless perf record was given -k");
	if (regcomp(&pattern, SAMPLE_PATTERN, REG_EXTENDED))
		return fail("out of memory");
	for (size_t line = 1; !ret && *text; line++) {
		if (is_sample(text) && add_sample(log, &pattern, text))
			ret = fail("line %zu: %s", line, failure());
		text = skip_line_end(text + strcspn(text, "\r\n"));
	}
	regfree(&pattern);
	return ret;
}
