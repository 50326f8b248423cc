// SPDX-License-Identifier: LGPL-2.1-or-later
/* trace-cmd record's command line, understood well enough to add to it or to carry it out. */
#include "base/clockname.h"
#include "record/record.h"
#include "session/unix.h"

#define MAX_BUFFER_MIB 1024

/* trace-cmd's options up to 3.4. What matters is which take a value. */
static const char letters[] = "+:hae:f:FA:p:cC:dDGo:O:s:r:V:vg:l:n:P:N:tb:R:B:kKsSiTm:M:H:q";
static const struct option options[] = {
	HELP_OPTION,
	JSON_OPTION,
	{ "method", required_argument, NULL, OPT_METHOD },
	{ "no-default-events", no_argument, NULL, OPT_NO_DEFAULT_EVENTS },
	{ "guest-timeout", required_argument, NULL, OPT_GUEST_TIMEOUT },
	{ "profile", optional_argument, NULL, OPT_PROFILE },
	{ "mark", required_argument, NULL, OPT_MARK },
	{ "wakeup", required_argument, NULL, OPT_WAKEUP },
	{ "stall", required_argument, NULL, OPT_STALL },
	{ "block", no_argument, NULL, OPT_ASK_BLOCK },
	{ "net", no_argument, NULL, OPT_ASK_NET },
	{ "between", required_argument, NULL, OPT_ASK_BETWEEN },
	{ "key", required_argument, NULL, OPT_ASK_KEY },
	{ "over", required_argument, NULL, OPT_OVER },
	{ "on", required_argument, NULL, OPT_ON },
	{ "keep", required_argument, NULL, OPT_KEEP },
	{ "count", required_argument, NULL, OPT_COUNT },
	{ "max-buffer", required_argument, NULL, OPT_MAX_BUFFER },
	{ "notimeout", no_argument, NULL, OPT_NO_TIMEOUT },
	{ "name", required_argument, NULL, OPT_NAME },
	{ "tsync-interval", required_argument, NULL, OPT_INTERVAL },
	{ "proxy", required_argument, NULL, OPT_PROXY },
	{ "daemonize", no_argument, NULL, OPT_DAEMONIZE },
	{ "quiet", no_argument, NULL, 'q' },
	{ "cmdlines-size", required_argument, NULL, OPT_STOCK },
	{ "compression", required_argument, NULL, OPT_STOCK },
	{ "file-version", required_argument, NULL, OPT_STOCK },
	{ "max-graph-depth", required_argument, NULL, OPT_STOCK },
	{ "module", required_argument, NULL, OPT_STOCK },
	{ "subbuf-size", required_argument, NULL, OPT_STOCK },
	{ "temp", required_argument, NULL, OPT_STOCK },
	{ "ts-offset", required_argument, NULL, OPT_STOCK },
	{ "user", required_argument, NULL, OPT_STOCK },
	{ 0 },
};

static int take_method(struct request *request, const char *value)
{
	request->sources = 0;
	for (const char *name = value;; name++) {
		size_t length = strcspn(name, ",");
		int source = 0;

		while (source < SOURCE_ORDER && (strlen(source_name(source)) != length ||
						 strncmp(name, source_name(source), length) != 0))
			source++;
		if (source == SOURCE_ORDER)
			return fail(
				"--method is kvm, ptp_kvm, exits or roundtrip, or several with commas, not '%s'",
				value);
		request->sources |= 1U << source;
		name += length;
		if (!*name)
			return 0;
	}
}

static int take_unix_guest(struct request *request, const char *value, const char *at)
{
	struct requested_guest *guest = vec_last(&request->guests);

	if (!at || at == value || strcspn(value, "@:") < (size_t)(at - value))
		return fail("-A %s: give the guest a name without @ or :, as in -A web@" UNIX_PREFIX
			    "PATH",
			    value);
	if (unix_parse(at + strlen("@" UNIX_PREFIX), &guest->unix_path, &guest->port))
		return -1;
	text_clean(guest->name, sizeof(guest->name), value, at - value);
	snprintf(guest->peer, sizeof(guest->peer), "%zu",
		 UNIX_FIRST_CID + request->guests.count - 1);
	if (asprintf(&guest->argument, "-A%s@%s:%d", guest->name, guest->peer, (int)guest->port) >=
	    0)
		return 0;
	guest->argument = NULL;
	return fail("out of memory");
}

/* [NAME@]CID[:PORT], NAME@unix:PATH[:PORT], a libvirt name, or a network address */
static int take_guest(struct request *request, const char *value)
{
	struct requested_guest *guest = vec_add(&request->guests);
	const char *port = strrchr(value, ':'), *at = strrchr(value, '@');
	size_t length = port ? (size_t)(port - value) : strlen(value);
	const char *peer = at && at < value + length ? at + 1 : value;

	if (!guest)
		return -1;
	/* A libvirt guest may be called unix, so only a path marks the name as missing. */
	if (strstr(value, "@" UNIX_PREFIX) ||
	    (!strncmp(value, UNIX_PREFIX, strlen(UNIX_PREFIX)) && strpbrk(value, "/.")))
		return take_unix_guest(request, value, strstr(value, "@" UNIX_PREFIX));
	if (!port || parse_integer(port + 1, 1, INT32_MAX, &guest->port))
		guest->port = AGENT_PORT;
	text_clean(guest->peer, sizeof(guest->peer), peer, value + length - peer);
	text_clean(guest->name, sizeof(guest->name), value,
		   peer > value + 1 ? (size_t)(at - value) : length);
	return 0;
}

static int take_clock(struct request *request, const char *value, bool in_guest)
{
	if (clock_unusable_reason(value))
		return fail("-C %s cannot be synchronized: %s; leave -C out, or use local or mono",
			    value, clock_unusable_reason(value));
	if (!in_guest && !request->clock)
		request->clock = value;
	if (in_guest)
		vec_last(&request->guests)->clock = value;
	return 0;
}

static int take_own(struct request *request, int option, const char *value)
{
	int64_t ns;

	request->json |= option == OPT_JSON;
	if (option == OPT_NO_DEFAULT_EVENTS)
		request->profiles &= ~PROFILE_DEFAULT;
	if (option == OPT_PROFILE) {
		request->profiles |= profiles_parse(value);
		return profiles_parse(value) ? 0
					     : fail("--profile is " PROFILE_NAMES
						    ", or several with commas, not '%s'",
						    value);
	}
	if (option == OPT_METHOD)
		return take_method(request, value);
	if (option != OPT_GUEST_TIMEOUT)
		return 0;
	if (parse_duration(value, &ns) || ns < NS_PER_S || ns / NS_PER_MS > INT32_MAX)
		return fail("--guest-timeout takes seconds, at least 1, not '%s'", value);
	request->timeout_ms = ns / NS_PER_MS;
	return 0;
}

/* After -A, trace-cmd sends options to the guest, until the next -A or -B. */
static int take_stock(struct request *request, int option, const char *value, bool *in_guest)
{
	switch (option) {
	case 'A':
		*in_guest = true;
		return take_guest(request, value);
	case 'B':
		*in_guest = false;
		return vec_push(&request->instances, (char *)value);
	case 'e':
		return vec_push(&request->named_events, (struct named_events){ value, *in_guest });
	case 'C':
		return take_clock(request, value, *in_guest);
	case 'o':
		request->output = value;
		return *in_guest && !request->keep_ns
			       ? fail("-o after -A would go to the guest; put it first")
			       : 0;
	case OPT_INTERVAL:
		if (*in_guest && !request->keep_ns)
			return fail(
				"--tsync-interval after -A would go to the guest; put it first");
		return parse_integer(value, INT32_MIN, INT32_MAX, &request->interval_ms);
	case OPT_NAME:
		if (*in_guest)
			text_clean(vec_last(&request->guests)->name,
				   sizeof(request->guests.at->name), value, SIZE_MAX);
		return 0;
	case OPT_PROXY:
		return fail(
			"--proxy swaps the roles of host and guest, which the tracesync protocol does "
			"not do; record with trace-cmd, then run tracesync sync");
	case 'N':
	case 'V':
	case OPT_DAEMONIZE:
		return fail(
			"-N, -V and --daemonize leave no finished file here to synchronize; record "
			"with trace-cmd, then run tracesync sync");
	default:
		request->has_stock_profile |= option == OPT_STOCK_PROFILE;
		request->help |= option == 'h';
		request->keeps_tracing |= !*in_guest && option == 'k';
		request->quiet |= option == 'q';
		request->follows_pids |= !*in_guest && (option == 'P' || option == 'F');
		return 0;
	}
}

static int take_option(struct request *request, int option, const char *word, bool *in_guest)
{
	int machine = *in_guest ? (int)request->guests.count : 0;
	char *value = optarg ? optarg : "";

	if (option >= OPT_MARK && option < OPT_STOCK && !request->keep_ns)
		return fail("%s is an option of tracesync watch", word);
	if (take_for_own_session(request, option, word, machine))
		return -1;
	return option >= OPT_JSON && option < OPT_STOCK
		       ? take_own(request, option, value)
		       : take_stock(request, option, value, in_guest);
}

/* Copy an option's words to trace-cmd's, from @copied on. */
static int pass_on(struct request *request, int option, char **argv, int copied)
{
	char *argument = option == 'A' ? vec_last(&request->guests)->argument : NULL;
	int ret = 0;

	if (argument && strncmp(argv[copied], "-A", 2) != 0)
		return fail("give -A NAME@" UNIX_PREFIX "PATH apart from other options");
	while (!ret && !argument && copied < optind)
		ret = vec_push(&request->argv, argv[copied++]);
	if (!ret && argument)
		ret = vec_push(&request->argv, argument);
	if (!ret && (option == 'A' || option == 'B'))
		ret = vec_push(&request->argv,
			       option == 'A' ? guest_additions : instance_additions);
	return ret;
}

int request_parse(struct request *request, int argc, char **argv)
{
	bool in_guest = false;
	int option, copied = 1, ret;

	request->sources = SOURCES_ALL;
	request->profiles = PROFILE_DEFAULT;
	request->max_bytes = (int64_t)MAX_BUFFER_MIB << 20;
	ret = vec_push(&request->argv, host_additions);
	optind = 0;
	while (!ret && (option = getopt_long(argc, argv, letters, options, NULL)) != -1) {
		if (option == ':')
			return fail("option '%s' needs a value", argv[optind - 1]);
		/* trace-cmd has a --profile of its own, which takes no name. */
		if (option == OPT_PROFILE && !optarg && optind < argc &&
		    profiles_parse(argv[optind]))
			optarg = argv[optind++];
		else if (option == OPT_PROFILE && !optarg)
			option = OPT_STOCK_PROFILE;
		if (option == OPT_ASK_BETWEEN)
			request->asked.end_text = optind < argc ? argv[optind++] : "";
		ret = take_option(request, option, argv[copied], &in_guest);
		if (!ret && (option < OPT_JSON || option >= OPT_STOCK))
			ret = pass_on(request, option, argv, copied);
		copied = optind;
	}
	request->command = optind < argc ? argv + optind : NULL;
	while (!ret && copied < argc)
		ret = vec_push(&request->argv, argv[copied++]);
	return ret;
}
