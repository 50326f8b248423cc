// SPDX-License-Identifier: LGPL-2.1-or-later
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "facts/gather.h"
#include "probe/responder.h"
#include "session/listen.h"
#include "base/cpus.h"
#include "tracer/tracer.h"
#include "watch/agent.h"
#include "watch/signals.h"

/* For one frame or one probe. The host decides how long it waits for us. */
#define TIMEOUT_NS (120 * NS_PER_S)

struct server {
	struct wire wire;
	struct responder responder;
	struct tracer tracer;
	struct cpu_mask home;
	char clock[CLOCK_NAME_MAX]; /* empty until the responder is open */
	struct writer facts;
	size_t facts_sent;
	bool has_plugin, has_started;
};

static int answer_hello(struct server *server, struct writer *answer)
{
	struct dat_layout layout = dump_layout();

	put_uint(answer, 1, layout.big_endian);
	put_uint(answer, 1, layout.long_size);
	put_uint(answer, 4, layout.page_size);
	put_uint(answer, 4, layout.cpu_count);
	put_uint(answer, 1, server->has_plugin);
	return 0;
}

static int answer_facts(struct server *server, struct writer *answer)
{
	struct writer *facts = &server->facts;
	size_t size;

	if (!facts->bytes.count)
		facts_gather_guest(facts, "");
	size = MIN(facts->bytes.count - server->facts_sent, WIRE_PAYLOAD_MAX);
	put_bytes(answer, facts->bytes.at + server->facts_sent, size);
	server->facts_sent = size ? server->facts_sent + size : 0;
	if (!size)
		vec_free(&facts->bytes);
	return 0;
}

static int take_clock(struct server *server)
{
	if (server->clock[0])
		return fail("the host named a second clock");
	get_text(&server->wire.payload, server->clock, sizeof(server->clock));
	if (!server->clock[0])
		return fail("the host named no clock");
	responder_open(&server->responder, server->clock, TIMEOUT_NS);
	return server->responder.open_failure[0] ? fail("%s", server->responder.open_failure) : 0;
}

/* Away from that CPU, the responder calls it offline. */
static int serve_probe(struct server *server)
{
	unsigned int cpu = get_uint(&server->wire.payload, 4);
	bool spares_isolated = get_uint(&server->wire.payload, 1);
	struct cpu_mask isolated = spares_isolated ? isolated_cpus() : (struct cpu_mask){ 0 };
	int ret;

	if (!cpu_mask_has(&isolated, cpu))
		run_on_cpu(cpu);
	ret = wire_send(&server->wire, WIRE_PROBE, NULL) ||
	      responder_serve(&server->responder, server->wire.fd, cpu);
	run_on(&server->home);
	return ret ? -1 : 0;
}

static int start(struct server *server, struct writer *answer)
{
	struct tracer *tracer = &server->tracer;
	notes_t notes = { 0 };
	int ret;

	if (server->has_started)
		return fail("the host asked for a second start");
	server->has_started = true;
	ret = settings_get(&server->wire.payload, &tracer->settings) ||
	      tracer_start(tracer, server->clock, &notes) || tracer_settle(tracer, &notes);
	put_uint(answer, 8, ring_total_kb(&tracer->ring));
	vec_for_each(text, &notes) {
		if (answer->bytes.count + strlen(*text) < WIRE_PAYLOAD_MAX)
			put_string(answer, *text);
	}
	notes_free(&notes);
	return ret ? -1 : 0;
}

static int send_data(void *context, uint32_t stream, const void *data, size_t size)
{
	struct wire *wire = context;

	for (size_t done = 0, piece; done < size; done += piece) {
		struct writer payload = WRITER_INIT;

		piece = MIN(size - done, WIRE_PAYLOAD_MAX - 4);
		put_uint(&payload, 4, stream);
		put_bytes(&payload, (const uint8_t *)data + done, piece);
		wire_start_exchange(wire);
		if (wire_send(wire, WIRE_DATA, &payload))
			return -1;
	}
	return 0;
}

static int handle(struct server *server, enum wire_type type, struct writer *answer)
{
	if (type == WIRE_HELLO)
		return answer_hello(server, answer);
	if (type == WIRE_FACTS)
		return answer_facts(server, answer);
	if (type == WIRE_CLOCK)
		return take_clock(server);
	if (type == WIRE_START && server->clock[0])
		return start(server, answer);
	if (type == WIRE_FETCH && server->has_started)
		return dump_ring(&server->tracer.ring, &server->tracer.markers,
				 get_uint(&server->wire.payload, 1), send_data, &server->wire);
	if (type != WIRE_HEARTBEAT && type != WIRE_STOP)
		return fail("the host sent an unexpected frame");
	if (type == WIRE_STOP) {
		tracer_stop(&server->tracer);
		return 0;
	}
	put_uint(answer, 1, alarm_saw_other_wakeups(&server->tracer.alarm));
	if (tracer_heartbeat(&server->tracer))
		put_string(answer, failure());
	return 0;
}

static int serve_request(struct server *server)
{
	struct writer answer = WRITER_INIT;
	enum wire_type type;

	if (wire_receive(&server->wire))
		return -1;
	type = server->wire.type;
	if (type == WIRE_PROBE && server->clock[0])
		return serve_probe(server);
	if (!handle(server, type, &answer))
		return wire_send(&server->wire, type, &answer);
	vec_free(&answer.bytes);
	return -1;
}

static int report_trigger(struct server *server)
{
	struct writer payload = WRITER_INIT;

	if (!server->tracer.is_running || !server->tracer.trigger.text[0])
		return 0;
	tracer_stop(&server->tracer);
	trigger_put(&payload, &server->tracer.trigger);
	return wire_send(&server->wire, WIRE_TRIGGER, &payload);
}

static int serve(struct server *server, int signal_fd)
{
	for (;;) {
		struct pollfd fds[] = { { server->wire.fd, POLLIN, 0 },
					{ tracer_fd(&server->tracer), POLLIN, 0 },
					{ signal_fd, POLLIN, 0 } };

		poll(fds, ARRAY_SIZE(fds), -1);
		wire_start_exchange(&server->wire);
		if (fds[2].revents)
			return fail("its agent was told to end");
		if (fds[1].revents)
			tracer_wake(&server->tracer);
		if (report_trigger(server))
			return -1;
		if (fds[0].revents &&
		    recv(server->wire.fd, (char[1]){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
			return 0;
		if (fds[0].revents && (serve_request(server) || report_trigger(server)))
			return -1;
	}
}

int agent_serve(int fd, int signal_fd, bool has_plugin)
{
	struct server *server = alloc_zeroed(1, sizeof(*server));
	int ret;

	if (!server)
		return -1;
	server->wire.fd = fd;
	server->wire.timeout_ns = TIMEOUT_NS;
	server->has_plugin = has_plugin;
	server->home = leave_isolated_cpus();
	ret = serve(server, signal_fd);
	if (ret)
		wire_abandon(&server->wire);
	tracer_close(&server->tracer);
	if (server->clock[0])
		responder_close(&server->responder);
	free(server);
	return ret;
}

int agent_listen(struct agent *agent)
{
	if (instance_mount_tracefs())
		return -1;
	remove_leftovers();
	agent->listener = listen_for(agent->client, own_port(agent->port));
	return agent->listener < 0 ? -1 : 0;
}

/* It cleans up when the listener ends, however that does. */
static void become_session(const struct agent *agent, int fd)
{
	sigset_t signals = ending_signals();

	close(agent->listener);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (agent_serve(fd, signalfd(-1, &signals, SFD_CLOEXEC), agent->has_plugin))
		agent->warn("a session ended: %s", failure());
	_exit(0);
}

int agent_run(const struct agent *agent)
{
	int fd;

	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	while ((fd = accept_from(agent->client, agent->listener, agent->warn)) >= 0) {
		pid_t child = fork();

		if (!child)
			become_session(agent, fd);
		if (child < 0)
			agent->warn("fork: %m");
		close(fd);
	}
	return -1;
}
