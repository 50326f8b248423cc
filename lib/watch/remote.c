// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sys/random.h>
#include <unistd.h>

#include "base/io.h"
#include "probe/kvm.h"
#include "session/peer.h"
#include "watch/remote.h"
#include "watch/signals.h"

#define GUEST_FACTS_BYTES_MAX (1 << 20)

#define PAGE_BYTES_MIN 4096
#define NOTES_MAX 16

/* Beyond the timeout, a guest gets this long for each CPU of a round, and must send this fast. */
#define ROUND_NS_PER_CPU NS_PER_S
#define FETCH_NS_PER_BYTE (NS_PER_S / (64 << 10))

uint64_t new_trace_id(void)
{
	uint64_t id = clock_ns(CLOCK_REALTIME);

	(void)!getrandom(&id, sizeof(id), 0);
	return id | 1;
}

static int ask_with(struct remote *remote, enum wire_type type, struct writer *payload)
{
	wire_start_exchange(&remote->wire);
	return wire_send(&remote->wire, type, payload);
}

int remote_ask(struct remote *remote, enum wire_type type)
{
	if (type == WIRE_HEARTBEAT)
		remote->asked_ns = monotonic_ns();
	return ask_with(remote, type, NULL);
}

static int take_news(struct remote *remote)
{
	if (remote->wire.type == WIRE_TRIGGER && remote->may_trigger && !remote->trigger.text[0])
		return trigger_get(&remote->wire.payload, &remote->trigger);
	if (remote->wire.type != WIRE_HEARTBEAT || !remote->asked_ns)
		return fail("it sent a frame that was not asked for");
	remote->answered_ns = remote->asked_ns;
	remote->asked_ns = 0;
	if (get_uint(&remote->wire.payload, 1))
		remote->other_wakeup_ns = monotonic_ns();
	if (remote->wire.payload.left)
		get_text(&remote->wire.payload, remote->warning, sizeof(remote->warning));
	return 0;
}

int remote_listen(struct remote *remote)
{
	wire_start_exchange(&remote->wire);
	return wire_receive(&remote->wire) ? -1 : take_news(remote);
}

int remote_await(struct remote *remote, enum wire_type type, int64_t timeout_ns)
{
	int ret;

	SWAP(remote->wire.timeout_ns, timeout_ns);
	wire_start_exchange(&remote->wire);
	do
		ret = wire_receive(&remote->wire);
	while (!ret && remote->wire.type != type && !(ret = take_news(remote)));
	remote->wire.timeout_ns = timeout_ns;
	return ret;
}

int remote_await_heartbeat(struct remote *remote, int64_t timeout_ns)
{
	if ((!remote->asked_ns && remote_ask(remote, WIRE_HEARTBEAT)) ||
	    remote_await(remote, WIRE_HEARTBEAT, timeout_ns))
		return -1;
	return take_news(remote);
}

/* Once the user wants to end, a guest gets no more than the timeout. */
static bool is_overdue(int64_t deadline_ns, int64_t allowance_ns)
{
	int64_t late_ns = monotonic_ns() - deadline_ns;

	return late_ns > 0 && (late_ns > allowance_ns || ending_signal_is_pending());
}

static int exchange(struct remote *remote, enum wire_type type, struct writer *payload)
{
	return ask_with(remote, type, payload)
		       ? -1
		       : remote_await(remote, type, remote->wire.timeout_ns);
}

int remote_greet(struct remote *remote, const struct requested_guest *guest, int fd,
		 int64_t timeout_ns)
{
	struct reader *answer = &remote->wire.payload;
	struct dat_layout *layout = &remote->layout;

	*remote = (struct remote){ guest,
				   { .fd = fd, .timeout_ns = timeout_ns },
				   .is_connected = fd >= 0 };
	if (fd < 0 || exchange(remote, WIRE_HELLO, NULL))
		return -1;
	layout->big_endian = get_uint(answer, 1);
	layout->long_size = get_uint(answer, 1);
	layout->page_size = get_uint(answer, 4);
	layout->cpu_count = get_uint(answer, 4);
	remote->has_plugin = get_uint(answer, 1);
	if (answer->failed || (layout->long_size != 4 && layout->long_size != 8) ||
	    layout->page_size < PAGE_BYTES_MIN || layout->page_size > DAT_PAGE_BYTES_MAX ||
	    !powerof2(layout->page_size) || !layout->cpu_count || layout->cpu_count > DAT_CPUS_MAX)
		return fail("its CPU count, page size or word size makes no sense");
	return 0;
}

void remote_hang_up(struct remote *remote)
{
	if (remote->is_connected)
		close(remote->wire.fd);
	remote->is_connected = false;
}

void remote_close(struct remote *remote)
{
	remote_hang_up(remote);
	if (remote->has_prober)
		prober_close(&remote->prober);
	spool_close(&remote->spool);
	*remote = (struct remote){ .guest = remote->guest };
}

int remote_prepare(struct remote *remote, struct prober_settings settings)
{
	const char *clock = remote->guest->clock ? remote->guest->clock : settings.clock;
	enum transport transport = peer_of(remote->wire.fd).transport;
	struct writer payload = WRITER_INIT;

	snprintf(remote->clock, sizeof(remote->clock), "%s",
		 clock_counts_cycles(clock) ? CLOCK_NAME_TSC : clock);
	remote->wire.timeout_ns = settings.timeout_ns;
	put_string(&payload, remote->clock);
	if (exchange(remote, WIRE_CLOCK, &payload))
		return -1;
	settings.peer = remote->guest->peer;
	settings.kvm_directory = transport == TRANSPORT_TCP ? NULL : KVM_DEBUGFS;
	settings.is_own_guest = transport == TRANSPORT_VSOCK;
	settings.cpus = remote->layout.cpu_count;
	settings.trace_id = remote->trace_id = new_trace_id();
	remote->has_prober = true;
	return prober_open(&remote->prober, &settings);
}

int remote_probe(struct remote *remote, bool spares_isolated)
{
	int64_t deadline_ns = monotonic_ns() + remote->wire.timeout_ns;

	for (unsigned int cpu = 0; cpu < remote->layout.cpu_count; cpu++) {
		struct writer payload = WRITER_INIT;

		if (is_overdue(deadline_ns, cpu * ROUND_NS_PER_CPU))
			return fail("it answers its probes too slowly; raise --guest-timeout");
		put_uint(&payload, 4, cpu);
		put_uint(&payload, 1, spares_isolated);
		if (exchange(remote, WIRE_PROBE, &payload) ||
		    prober_probe(&remote->prober, remote->wire.fd, cpu))
			return -1;
		if (remote->prober.is_round_over)
			break;
	}
	return 0;
}

int remote_ask_start(struct remote *remote, const struct trace_settings *settings)
{
	struct writer payload = WRITER_INIT;

	vec_for_each(choice, &settings->choices)
		remote->may_trigger |= choice_is_trigger(choice);
	settings_put(&payload, settings);
	if (payload.bytes.count <= WIRE_PAYLOAD_MAX)
		return ask_with(remote, WIRE_START, &payload);
	vec_free(&payload.bytes);
	return fail("its events, filters and triggers take more than %d bytes; give fewer",
		    WIRE_PAYLOAD_MAX);
}

int remote_await_start(struct remote *remote, notes_t *notes)
{
	struct reader *answer = &remote->wire.payload;
	char text[256];

	/* Its kernel stops all vCPUs for each event that it enables, which can be slow. */
	if (remote_await(remote, WIRE_START, remote->wire.timeout_ns))
		return monotonic_ns() < remote->wire.deadline_ns
			       ? -1
			       : fail("%s while it starts tracing; raise --guest-timeout",
				      failure());
	remote->buffer_kb = get_time(answer);
	for (int i = 0; i < NOTES_MAX && answer->left && !answer->failed; i++) {
		get_text(answer, text, sizeof(text));
		if (note(notes, "%s", text))
			return -1;
	}
	return 0;
}

int remote_fetch_facts(struct remote *remote, struct writer *facts)
{
	int64_t deadline_ns = monotonic_ns() + remote->wire.timeout_ns;

	while (!exchange(remote, WIRE_FACTS, NULL)) {
		if (!remote->wire.payload.left)
			return 0;
		put_bytes(facts, remote->wire.payload.at, remote->wire.payload.left);
		if (facts->bytes.count > GUEST_FACTS_BYTES_MAX || monotonic_ns() > deadline_ns)
			return fail("it sends its facts without an end");
	}
	return -1;
}

int remote_fetch(struct remote *remote, unsigned int dump_flags, uint64_t max_bytes)
{
	int64_t deadline_ns = monotonic_ns() + remote->wire.timeout_ns;
	struct writer request = WRITER_INIT;
	struct wire *wire = &remote->wire;
	uint64_t bytes = 0;

	put_uint(&request, 1, dump_flags);
	if (ask_with(remote, WIRE_FETCH, &request))
		return -1;
	while (!wire_receive(wire)) {
		uint32_t stream;

		if (wire->type == WIRE_FETCH)
			return spool_flush(&remote->spool);
		if (wire->type != WIRE_DATA) {
			if (take_news(remote))
				return -1;
			continue;
		}
		stream = get_uint(&wire->payload, 4);
		bytes += wire->payload.left;
		if (wire->payload.failed || !wire->payload.left)
			return fail("it sent a frame without data");
		if (bytes > max_bytes)
			return fail("it sent more than its buffers may hold");
		if (is_overdue(deadline_ns, (int64_t)bytes * FETCH_NS_PER_BYTE))
			return fail("it sends its trace too slowly; raise --guest-timeout");
		if (spool_put(&remote->spool, stream, wire->payload.at, wire->payload.left))
			return -1;
		wire_start_exchange(wire);
	}
	return -1;
}
