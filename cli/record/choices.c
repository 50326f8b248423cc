// SPDX-License-Identifier: LGPL-2.1-or-later
/* The options of record and watch, as a session of our own carries them out. */
#include "record/record.h"

#define BUFFER_MIB_MAX (1 << 20)
#define KEEP_MAX_NS (86400 * NS_PER_S)
#define FILTER_WORD " if "

static int add_choice(struct request *request, int machine, struct choice choice, const char *text,
		      size_t length)
{
	if (length >= sizeof(choice.text))
		return fail("'%.40s...' is longer than %zu characters", text,
			    sizeof(choice.text) - 1);
	memcpy(choice.text, text, length);
	return vec_push(&request->choices, (struct requested_choice){ machine, choice });
}

static int set_filter(struct request *request, int machine, const char *filter)
{
	struct requested_choice *last = request->choices.count ? vec_last(&request->choices) : NULL;

	if (!last || last->machine != machine || last->choice.kind > TRIGGER_EVENT ||
	    last->choice.filter[0])
		return fail("give one -f after each -e or --on, with && between its conditions");
	if (strlen(filter) >= sizeof(last->choice.filter))
		return fail("a filter has at most %zu characters", sizeof(last->choice.filter) - 1);
	memcpy(last->choice.filter, filter, strlen(filter));
	return 0;
}

static int take_wakeup(struct request *request, int machine, const char *value)
{
	struct choice choice = { .kind = TRIGGER_WAKEUP };
	const char *colon = strrchr(value, ':');

	if (!colon || parse_duration(colon + 1, &choice.limit_ns))
		return fail("--wakeup takes TASK:TIME, as in cyclictest:500us, not '%s'", value);
	return add_choice(request, machine ? machine : ALL_GUESTS, choice, value, colon - value);
}

static int take_stall(struct request *request, const char *value)
{
	struct choice choice = { .kind = TRIGGER_STALL };
	const char *colon = strrchr(value, ':');

	if (parse_duration(colon ? colon + 1 : value, &choice.limit_ns) || choice.limit_ns <= 0)
		return fail("--stall takes TIME or VM:TIME, as in web:2ms, not '%s'", value);
	return add_choice(request, NO_MACHINE, choice, value, colon ? colon - value : 0);
}

/* @start_text is NULL but for spans. */
static int ask_about(struct request *request, enum profile profile, const char *start_text)
{
	struct asked_episodes *asked = &request->asked;

	if (asked->profile || asked->start_text)
		return fail("give one of --block, --net and --between");
	asked->profile = profile;
	asked->start_text = start_text;
	request->profiles |= profile;
	return !start_text || (*start_text && *asked->end_text)
		       ? 0
		       : fail("--between takes two texts: that of a span's first marker, and that of its last");
}

static int take_event_trigger(struct request *request, int machine, const char *value)
{
	const char *filter = strstr(value, FILTER_WORD);

	if (add_choice(request, machine, (struct choice){ .kind = TRIGGER_EVENT }, value,
		       filter ? (size_t)(filter - value) : strlen(value)))
		return -1;
	return filter ? set_filter(request, machine, filter + strlen(FILTER_WORD)) : 0;
}

static int take_number(const char *option, const char *value, int64_t max, int64_t *number)
{
	return parse_integer(value, 1, max, number) ? fail("%s: %s", option, failure()) : 0;
}

static int take_ours(struct request *request, int option, const char *value, int machine)
{
	switch (option) {
	case OPT_MARK:
		return add_choice(request, ALL_MACHINES, (struct choice){ .kind = TRIGGER_MARK },
				  value, strlen(value));
	case OPT_WAKEUP:
		return take_wakeup(request, machine, value);
	case OPT_STALL:
		return take_stall(request, value);
	case OPT_ASK_BLOCK:
		return ask_about(request, PROFILE_IO, NULL);
	case OPT_ASK_NET:
		return ask_about(request, PROFILE_NET, NULL);
	case OPT_ASK_BETWEEN:
		return ask_about(request, 0, value);
	case OPT_ASK_KEY:
		request->asked.key = value;
		return *value ? 0 : fail("--key takes the name of a field, such as id");
	case OPT_OVER:
		return parse_duration(value, &request->asked.limit_ns) ||
				       request->asked.limit_ns <= 0
			       ? fail("--over takes a time such as 5ms, not '%s'", value)
			       : 0;
	case OPT_ON:
		return take_event_trigger(request, machine, value);
	case OPT_KEEP:
		if (parse_duration(value, &request->keep_ns) || request->keep_ns <= 0 ||
		    request->keep_ns > KEEP_MAX_NS)
			return fail(
				"--keep takes a time such as 10s or 500ms, up to a day, not '%s'",
				value);
		return 0;
	case OPT_COUNT:
		return take_number("--count", value, INT32_MAX, &request->count);
	case OPT_MAX_BUFFER:
		if (take_number("--max-buffer, in MiB", value, BUFFER_MIB_MAX, &request->max_bytes))
			return -1;
		request->max_bytes <<= 20;
		return 0;
	default:
		return 0;
	}
}

static int take_tracecmds(struct request *request, int option, const char *value, int machine)
{
	switch (option) {
	case 'e':
		return add_choice(request, machine, (struct choice){ .kind = CHOOSE_EVENT }, value,
				  strlen(value));
	case 'f':
		return set_filter(request, machine, value);
	case 'b':
		return take_number("-b, in KiB", value, INT32_MAX,
				   machine ? &vec_last(&request->guests)->buffer_kb
					   : &request->buffer_kb);
	case 'A':
	case 'C':
	case 'h':
	case 'o':
	case 'q':
	case OPT_NAME:
	case OPT_INTERVAL:
	case OPT_NO_TIMEOUT:
		return 0;
	default:
		return 1;
	}
}

/* For record, whatever we cannot take is still trace-cmd's to judge. */
int take_for_own_session(struct request *request, int option, const char *word, int machine)
{
	int ret;

	if (option >= OPT_JSON && option < OPT_STOCK)
		return take_ours(request, option, optarg, machine);
	ret = take_tracecmds(request, option, optarg, machine);
	if (ret && !request->stock_option)
		request->stock_option = word;
	if (!request->keep_ns)
		return 0;
	return ret > 0 ? fail("unknown option '%s'", word) : ret;
}

int request_check_own(const struct request *request)
{
	if (request->stock_option)
		return fail("only trace-cmd can carry out %s", request->stock_option);
	if (request->interval_ms < 0)
		return fail("only trace-cmd can carry out a negative --tsync-interval");
	for (size_t machine = 0; machine <= request->guests.count; machine++) {
		struct trace_settings settings;
		int ret = request_settings(request, (int)machine, &settings);

		vec_free(&settings.choices);
		if (ret)
			return -1;
		for (size_t other = 1; other < machine; other++) {
			if (!strcmp(request->guests.at[other - 1].name,
				    request->guests.at[machine - 1].name))
				return fail("two guests are called %s; name them, as in -A web@3",
					    request->guests.at[other - 1].name);
		}
	}
	return 0;
}
