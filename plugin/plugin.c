// SPDX-License-Identifier: LGPL-2.1-or-later
/* Preloaded into trace-cmd, this registers the time sync protocol "tracesync". */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "abi.h"
#include "command.h"
#include "guard.h"
#include "preload.h"
#include "session/peer.h"
#include "session/environment.h"
#include "probe/kvm.h"
#include "probe/prober.h"
#include "probe/responder.h"

/* The lowest wins the negotiation, and the built-in kvm protocol has 0. */
#define ACCURACY (-1)

struct end {
	struct tsync *tsync;
	struct end *next;
	bool is_guest;
	union {
		struct prober prober;
		struct responder responder;
	};
};

static struct {
	char *journal_directory;
	int64_t sources;
	int64_t timeout_ms;
} settings = { .sources = SOURCES_ALL, .timeout_ms = DEFAULT_TIMEOUT_MS };

/* trace-cmd also calls the free hook for sessions whose init failed, so we keep our own list. */
static struct end *ends;
static pthread_mutex_t ends_lock = PTHREAD_MUTEX_INITIALIZER;

static struct end *find_end(struct tsync *tsync, bool unlink)
{
	struct end **link, *end;

	pthread_mutex_lock(&ends_lock);
	for (link = &ends; *link && (*link)->tsync != tsync;)
		link = &(*link)->next;
	end = *link;
	if (end && unlink)
		*link = end->next;
	pthread_mutex_unlock(&ends_lock);
	return end;
}

static int complain(void)
{
	fprintf(stderr, "tracesync: time sync failed: %s\n", failure());
	return -1;
}

static int open_prober(struct end *end, const char *clock)
{
	struct peer peer = peer_of(*end->tsync->socket_fd);
	struct prober_settings prober = {
		.peer = peer.name,
		.clock = clock,
		.journal_directory = settings.journal_directory,
		.kvm_directory = peer.transport == TRANSPORT_TCP ? NULL : KVM_DEBUGFS,
		.is_own_guest = peer.transport == TRANSPORT_VSOCK,
		.sources = settings.sources,
		.cpus = end->tsync->vcpu_count,
		.timeout_ns = settings.timeout_ms * NS_PER_MS,
	};

	if (!prober_open(&end->prober, &prober))
		return 0;
	end->prober.wire.fd = *end->tsync->socket_fd;
	wire_abandon(&end->prober.wire);
	prober_close(&end->prober);
	return -1;
}

static int protocol_init(struct tsync *tsync)
{
	struct end *end = abi_check(tsync) ? NULL : alloc_zeroed(1, sizeof(*end));
	char *current;
	const char *clock;
	int ret = 0;

	if (!end)
		return complain();
	/* Without a -C, trace-cmd does not tell us the clock, but it has set it by now. */
	current = tsync->clock ? NULL : tracefs_get_clock(NULL);
	clock = tsync->clock ? tsync->clock : current ? current : "local";
	end->tsync = tsync;
	end->is_guest = tsync->context->is_guest;
	if (end->is_guest)
		responder_open(&end->responder, clock, settings.timeout_ms * NS_PER_MS);
	else
		ret = open_prober(end, clock);
	free(current);
	if (ret) {
		free(end);
		return complain();
	}
	pthread_mutex_lock(&ends_lock);
	end->next = ends;
	ends = end;
	pthread_mutex_unlock(&ends_lock);
	return 0;
}

static int protocol_free(struct tsync *tsync)
{
	struct end *end = find_end(tsync, true);

	if (end && end->is_guest)
		responder_close(&end->responder);
	else if (end)
		prober_close(&end->prober);
	free(end);
	return 0;
}

/*
 * The outputs stay 0, which trace-cmd takes as no sample. One sample a round could hold neither
 * an offset of 0, nor a step, nor a slope that its reader does not overflow on.
 */
static int protocol_calc(struct tsync *tsync, long long *offset, long long *scaling,
			 long long *fraction, long long *time, unsigned int cpu)
{
	struct end *end = find_end(tsync, false);

	*offset = *scaling = *fraction = *time = 0;
	if (!end)
		return -1;
	if (end->is_guest)
		return responder_serve(&end->responder, *tsync->socket_fd, cpu) ? complain() : 0;
	if (prober_probe(&end->prober, *tsync->socket_fd, cpu) ||
	    (end->prober.tables.count && abi_set_tables(tsync, end->prober.tables.at)))
		return complain();
	return 0;
}

static void take_number(const char *name, int64_t min, int64_t max, int64_t *setting)
{
	const char *text = getenv(name);
	int64_t value;

	if (text && parse_integer(text, min, max, &value))
		fprintf(stderr, "tracesync: ignoring %s: %s\n", name, failure());
	else if (text)
		*setting = value;
	unsetenv(name);
}

/*
 * trace-cmd gives a guest 5 s to start, in which the agent reads and packs every kernel symbol. A
 * guest that is short of CPU needs longer. tracesync record watches the guests itself.
 */
static void lift_message_timeout(void)
{
	void (*set_notimeout)(bool) = (void (*)(bool))dlsym(RTLD_DEFAULT, "tracecmd_set_notimeout");

	if (set_notimeout)
		set_notimeout(true);
}

static void take_settings(void)
{
	const char *directory = getenv(ENV_JOURNALS);

	settings.journal_directory = directory ? strdup(directory) : NULL;
	take_number(ENV_SOURCES, 0, SOURCES_ALL, &settings.sources);
	take_number(ENV_TIMEOUT, 1, INT32_MAX, &settings.timeout_ms);
	command_take_settings();
	if (getenv(ENV_OWNER))
		lift_message_timeout();
	unsetenv(ENV_JOURNALS);
	unsetenv(ENV_OWNER);
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

/* A write to a dead guest must not end the recording. Unlike SIG_IGN, a handler ends at exec. */
static void contain_sigpipe(void)
{
	struct sigaction old;

	if (!sigaction(SIGPIPE, NULL, &old) && old.sa_handler == SIG_DFL)
		sigaction(SIGPIPE,
			  &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART },
			  NULL);
}

/* A proxy swaps the roles and sends the table the other way; the stock protocols serve that. */
static bool is_proxy(int argc, char **argv)
{
	const char *option = strcmp(argv[1], "agent") ? "--proxy" : "-P";

	for (int i = 2; i < argc; i++) {
		if (!strncmp(argv[i], option, strlen(option)) || !strcmp(argv[i], "--proxy"))
			return true;
	}
	return false;
}

__attribute__((constructor)) static void load(int argc, char **argv)
{
	tsync_register_fn register_protocol = abi_find_register();

	if (!register_protocol && strcmp(program_invocation_short_name, "trace-cmd") != 0)
		return;
	if (register_protocol && getenv(ENV_QUERY))
		puts(QUERY_ANSWER);
	leave_preload(&settings);
	take_settings();
	if (argc < 2 || (strcmp(argv[1], "record") != 0 && strcmp(argv[1], "agent") != 0))
		return;
	contain_sigpipe();
	if (!strcmp(argv[1], "agent") && !is_proxy(argc, argv))
		guard_agent();
	if (!settings.sources || is_proxy(argc, argv))
		return;
	if (!register_protocol)
		fprintf(stderr, "tracesync: this trace-cmd exports no symbols, so a stock protocol "
				"will run; run tracesync sync afterwards\n");
	else if (register_protocol(PROTOCOL_NAME, ACCURACY, ROLE_HOST | ROLE_GUEST | ROLE_CLIENT, 0,
				   TSYNC_INTERPOLATE, protocol_init, protocol_free, protocol_calc))
		fprintf(stderr, "tracesync: trace-cmd did not accept the protocol\n");
}
