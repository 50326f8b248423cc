// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "session/settings.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-*?[]"

static bool is_event_pattern(const char *text)
{
	size_t length = strspn(text, NAME_CHARACTERS);

	if (text[length] == ':' || text[length] == '/')
		length += 1 + strspn(text + length + 1, NAME_CHARACTERS);
	return isalnum((unsigned char)*text) || *text == '*' ? !text[length] : false;
}

int settings_add(struct trace_settings *settings, const struct choice *choice)
{
	const char *text = choice->text;

	if (settings->choices.count >= CHOICES_MAX)
		return fail("a machine takes at most %d events and triggers; name whole systems",
			    CHOICES_MAX);
	if (choice->kind == CHOOSE_STACK &&
	    (!starts_with(choice->filter, "stacktrace if ") || strchr(choice->filter, '\n')))
		return fail("a stack's trigger is one line that starts with 'stacktrace if'");
	if ((choice->kind <= TRIGGER_EVENT || choice->kind == CHOOSE_STACK) &&
	    !is_event_pattern(text))
		return fail(
			"'%s' names no events; give EVENT, SYSTEM or SYSTEM:EVENT, with * and ? if need be",
			text);
	if (choice->kind == TRIGGER_MARK && (!*text || strchr(text, '\n')))
		return fail("a marker's text is one line, and not empty");
	if (choice->kind == TRIGGER_WAKEUP && (!*text || strlen(text) >= TASK_NAME_SIZE ||
					       strpbrk(text, "\"\n") || choice->limit_ns <= 0))
		return fail(
			"a wakeup needs a limit above 0, and a task's name as the kernel keeps it: at most %d characters, without quotes",
			TASK_NAME_SIZE - 1);
	return vec_push(&settings->choices, *choice);
}

void settings_put(struct writer *writer, const struct trace_settings *settings)
{
	put_uint(writer, 8, settings->keep_ns);
	put_uint(writer, 8, settings->buffer_kb);
	put_uint(writer, 8, settings->max_bytes);
	put_uint(writer, 4, settings->choices.count);
	vec_for_each(choice, &settings->choices) {
		put_uint(writer, 1, choice->kind);
		put_string(writer, choice->text);
		put_string(writer, choice->filter);
		put_uint(writer, 8, choice->limit_ns);
	}
}

int settings_get(struct reader *reader, struct trace_settings *settings)
{
	settings->keep_ns = get_time(reader);
	settings->buffer_kb = get_time(reader);
	settings->max_bytes = get_time(reader);
	for (size_t count = get_count(reader, 11, CHOICES_MAX); count; count--) {
		struct choice choice = { .kind = get_uint(reader, 1) };

		snprintf(choice.text, sizeof(choice.text), "%s", get_string(reader));
		snprintf(choice.filter, sizeof(choice.filter), "%s", get_string(reader));
		choice.limit_ns = get_time(reader);
		if (choice.kind >= CHOICE_KINDS)
			return fail("this agent does not know one of the triggers; upgrade it");
		if (!reader->failed && settings_add(settings, &choice))
			return -1;
	}
	if (reader->failed || settings->keep_ns < 0 || settings->buffer_kb <= 0 ||
	    settings->max_bytes <= 0)
		return fail("the host's settings make no sense");
	return 0;
}
