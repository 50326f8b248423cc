// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>

#include "base/io.h"
#include "clock/arch.h"
#include "probe/kvm.h"
#include "probe/prober.h"

/* Round trips stop when this many in a row were no faster than the fastest, give or take a 16th. */
#define PINGS_PATIENCE 6
#define PINGS_MAX 32
/* Where ptp_kvm is known to work, they only check it, and time the rate of the host's clock. */
#define PINGS_BESIDE_CALLS 3

#define NOT_OVER_VSOCK "it is not reached over vsock"

struct ping {
	struct span host_cycles;
	int64_t guest_cycles;
};

/* One CPU's exchange. */
struct probe {
	struct session_cpu *cpu;
	struct ping pings[PINGS_MAX];
	size_t ping_count;
	struct guest_report report;
	struct clock_link host;
	struct span call_host_cycles[WIRE_CALLS_MAX];
	struct kvm_numbers numbers;
	bool has_numbers;
	int64_t rate;
	struct round best[LIVE_SOURCES];
	bool found[LIVE_SOURCES];
};

static void note_absent(struct prober *prober, enum source source)
{
	char *text = prober->session.facts.absent[source];

	text_clean(text, sizeof(prober->session.facts.absent[source]), failure(), SIZE_MAX);
}

static int give_up(struct prober *prober)
{
	struct session_facts *facts = &prober->session.facts;

	text_clean(facts->failure, sizeof(facts->failure), failure(), SIZE_MAX);
	journal_update(&prober->journal, &prober->session);
	return fail("%s", facts->failure);
}

int prober_open(struct prober *prober, const struct prober_settings *settings)
{
	struct session_facts *facts = &prober->session.facts;

	*prober = (struct prober){ .wire.timeout_ns = settings->timeout_ns,
				   .kvm_directory = settings->kvm_directory,
				   .is_own_guest = settings->is_own_guest,
				   .builds_tables = !settings->trace_id,
				   .sources = settings->sources };
	facts->file_key = settings->trace_id;
	snprintf(facts->peer, sizeof(facts->peer), "%s", settings->peer);
	journal_init(&prober->journal, settings->journal_directory);
	if (session_set_cpus(&prober->session, settings->cpus) ||
	    sampler_open(&prober->sampler, settings->clock, settings->kvm_directory))
		return give_up(prober);
	facts->host = prober->sampler.machine;
	if (settings->kvm_directory)
		prober->watching = !watch_open(&prober->watch, &prober->sampler.instance);
	else
		failure_set(NOT_OVER_VSOCK);
	if (!HAVE_TAGGED_EXITS)
		failure_set("this processor has no tagged exits");
	if (!prober->watching || !HAVE_TAGGED_EXITS) {
		note_absent(prober, SOURCE_EXITS);
		note_absent(prober, SOURCE_KVM);
	}
	return 0;
}

void prober_close(struct prober *prober)
{
	watch_close(&prober->watch);
	sampler_close(&prober->sampler);
	session_free(&prober->session);
	vec_free(&prober->unmatched);
	tables_free(&prober->tables);
}

/* Returns 1 with the answer in the wire, 0 if the CPU is offline, or -1. */
static int ask(struct prober *prober, enum wire_type type, struct writer *payload,
	       enum wire_type answer)
{
	struct wire *wire = &prober->wire;

	prober->cost.round_trips++;
	if (wire_send(wire, type, payload) || wire_receive(wire))
		return -1;
	if (wire->type == WIRE_OFFLINE)
		return 0;
	return wire->type == answer ? 1 : fail("it sent an unexpected frame");
}

static int run_pings(struct prober *prober, struct probe *probe)
{
	size_t most = prober->probes_one_cpu ? PINGS_BESIDE_CALLS : PINGS_MAX;
	int64_t fastest_cycles = TIME_LIMIT;

	for (size_t improved = 0; probe->ping_count < MIN(improved + PINGS_PATIENCE, most);) {
		struct ping *ping = &probe->pings[probe->ping_count];
		int ret;

		ping->host_cycles.min = counter_read();
		ret = ask(prober, WIRE_PING, NULL, WIRE_PONG);
		ping->host_cycles.max = counter_read();
		if (ret <= 0)
			return ret;
		ping->guest_cycles = get_time(&prober->wire.payload);
		if (prober->wire.payload.failed)
			return fail("its counter is beyond 2^62, or its answer is cut short");
		if (span_width(ping->host_cycles) < fastest_cycles - fastest_cycles / 16) {
			fastest_cycles = span_width(ping->host_cycles);
			improved = probe->ping_count;
		}
		probe->ping_count++;
	}
	return 1;
}

/* Returns 1, 0 if the CPU is offline, or -1. */
static int ask_for_report(struct prober *prober, struct probe *probe)
{
	struct realtime_window *realtime = &prober->realtime;
	bool wants_calls = prober->kvm_directory && prober->sources & 1U << SOURCE_PTP_KVM;
	struct writer payload = WRITER_INIT;
	int ret;

	put_uint(&payload, 4, prober->watch.tag.leaf);
	put_uint(&payload, 4, prober->watch.tag.subleaf);
	put_uint(&payload, 1,
		 wants_calls * MEASURE_CALLS | prober->is_brief * MEASURE_BRIEF |
			 prober->probes_one_cpu * MEASURE_ENDS_ROUND);
	realtime_read(realtime, &realtime->before);
	ret = ask(prober, WIRE_MEASURE, &payload, WIRE_REPORT);
	realtime_read(realtime, &realtime->after);
	return ret > 0 && guest_report_get(&prober->wire.payload, &probe->report) ? -1 : ret;
}

static void drain(struct prober *prober)
{
	if (prober->watching)
		watch_collect(&prober->watch);
	else if (prober->sampler.instance.instance)
		instance_drain(&prober->sampler.instance, NULL, NULL);
}

/* Returns as ask_for_report() does. */
static int exchange(struct prober *prober, struct probe *probe)
{
	int ret;

	realtime_begin(&prober->realtime);
	if (sampler_begin(&prober->sampler))
		return -1;
	ret = run_pings(prober, probe);
	if (ret > 0)
		ret = ask_for_report(prober, probe);
	if (ret <= 0)
		return ret;
	sampler_mark(&prober->sampler);
	drain(prober);
	return sampler_end(&prober->sampler, &prober->link) ? -1 : 1;
}

/* Both sides keep their last readings, and the report itself is the only round trip. */
static int exchange_briefly(struct prober *prober, struct probe *probe)
{
	struct ping *ping = &probe->pings[probe->ping_count++];
	int ret;

	ping->host_cycles.min = counter_read();
	ret = ask_for_report(prober, probe);
	ping->host_cycles.max = counter_read();
	ping->guest_cycles = probe->report.cycles.min;
	return ret;
}

static bool is_later(struct bound a, struct bound b, int64_t rate)
{
	return a.host_raw - b.host_raw > scale_nearest(a.guest_raw - b.guest_raw, rate);
}

/*
 * The guest's counter read @guest_cycles.min before @host_raw.min, and @guest_cycles.max after
 * @host_raw.max. Doubt about the guest's trace clock loosens both bounds.
 */
static void offer(struct probe *probe, enum source source, struct span guest_cycles,
		  struct span host_raw)
{
	struct span before = link_raw_at(&probe->report.link, guest_cycles.min, DRIFT_PPM);
	struct span after = link_raw_at(&probe->report.link, guest_cycles.max, DRIFT_PPM);
	struct round round = { { after.max, host_raw.max }, { before.min, host_raw.min } };
	struct round *best = &probe->best[source];

	if (!span_is_bounded(before) || !span_is_bounded(after) ||
	    !span_is_bounded(span_join(span_of(host_raw.min), span_of(host_raw.max))))
		return;
	if (!probe->found[source] || is_later(round.lower, best->lower, probe->rate))
		best->lower = round.lower;
	if (!probe->found[source] || is_later(best->upper, round.upper, probe->rate))
		best->upper = round.upper;
	probe->found[source] = true;
}

/* At one moment, the guest's counter was within @guest_cycles and the host's within @host_cycles.
 */
static void offer_within(struct probe *probe, enum source source, struct span guest_cycles,
			 struct span host_cycles)
{
	struct span host_raw = link_raw_within(&probe->host, host_cycles, DRIFT_PPM);

	if (!span_is_empty(host_raw))
		offer(probe, source, guest_cycles, (struct span){ host_raw.max, host_raw.min });
}

static void offer_all(struct prober *prober, struct probe *probe)
{
	const struct guest_report *report = &probe->report;
	const int64_t points[] = { report->cycles.min, report->cycles.max };

	for (size_t i = 0; i < probe->ping_count; i++)
		offer_within(probe, SOURCE_ROUNDTRIP, span_of(probe->pings[i].guest_cycles),
			     probe->pings[i].host_cycles);
	for (size_t i = 0; prober->watch.tid > 0 && i < report->exit_count; i++) {
		if (prober->watch.exits[i].handled_host_raw)
			offer(probe, SOURCE_EXITS, report->exit_cycles[i],
			      prober->watch.exits[i].host_raw);
	}
	for (size_t i = 0; i < report->call_count; i++)
		offer_within(probe, SOURCE_PTP_KVM, report->calls[i].cycles,
			     probe->call_host_cycles[i]);
	for (size_t i = 0; probe->has_numbers && i < ARRAY_SIZE(points); i++)
		offer_within(probe, SOURCE_KVM, span_of(points[i]),
			     kvm_host_cycles(&probe->numbers, points[i]));
}

static void void_calls(struct prober *prober, struct probe *probe, const char *reason)
{
	probe->report.call_count = 0;
	failure_set("%s", reason);
	note_absent(prober, SOURCE_PTP_KVM);
}

/* Find the host's counter at each call to the KVM clock device. */
static void time_calls(struct prober *prober, struct probe *probe)
{
	const struct guest_report *report = &probe->report;

	if (!prober->kvm_directory)
		void_calls(prober, probe, NOT_OVER_VSOCK);
	else if (!report->call_count)
		void_calls(prober, probe, report->no_calls);
	for (size_t i = 0; i < report->call_count; i++) {
		probe->call_host_cycles[i] =
			realtime_cycles(&prober->realtime, report->calls[i].clock_ns);
		if (prober->realtime.stepped)
			void_calls(prober, probe, "the host's clock was stepped during the probe");
		else if (span_is_empty(probe->call_host_cycles[i]) ||
			 span_is_empty(report->calls[i].cycles))
			void_calls(prober, probe,
				   "its KVM clock device does not show this host's time");
	}
}

/* The offset is read between two drains, so that no write can pass unseen. */
static void identify_by_tag(struct prober *prober, struct probe *probe)
{
	struct exit_watch *watch = &prober->watch;

	if (watch->tid < 0 || watch->contested) {
		failure_set("the host saw no tagged exit of it");
		note_absent(prober, SOURCE_EXITS);
		note_absent(prober, SOURCE_KVM);
		return;
	}
	probe->has_numbers = !kvm_read_numbers(prober->kvm_directory, watch->tid, watch->vcpu_id,
					       &probe->numbers);
	if (!probe->has_numbers)
		note_absent(prober, SOURCE_KVM);
	else if (prober->sources & 1U << SOURCE_KVM)
		prober->session.facts.kvm_rate = kvm_rate(&probe->numbers);
	watch_collect(watch);
}

static void take_thread(struct prober *prober, struct session_cpu *cpu)
{
	struct exit_watch *watch = &prober->watch;

	if (watch->contested)
		watch->tid = -1;
	if (watch->tid < 0)
		return;
	prober->session.facts.unsteady |= cpu->tid > 0 && cpu->tid != watch->tid;
	cpu->tid = watch->tid;
}

static void match_calls(struct prober *prober)
{
	vec_for_each(calls, &prober->unmatched) {
		watch_find_caller(&prober->watch, calls->host_raw, calls->count);
		take_thread(prober, calls->cpu);
	}
	prober->unmatched.count = 0;
}

/*
 * No event tells when a VMM changes arm64's counter offset, as it does after a pause. But that
 * counter is never scaled, so every round must find the same offset.
 */
static int identify_by_calls(struct prober *prober, struct probe *probe)
{
	struct unmatched_calls calls = { probe->cpu, .count = probe->report.call_count };
	struct span *offset = &probe->cpu->offset_cycles;

	for (size_t i = 0; i < calls.count; i++) {
		struct span guest = probe->report.calls[i].cycles,
			    host = probe->call_host_cycles[i];

		calls.host_raw[i] = link_raw_within(&probe->host, host, DRIFT_PPM);
		*offset = span_meet(*offset,
				    (struct span){ time_clamp((wide_t)guest.min - host.max),
						   time_clamp((wide_t)guest.max - host.min) });
	}
	prober->session.facts.unsteady |= !calls.count || span_is_empty(*offset);
	if (vec_push(&prober->unmatched, calls))
		return -1;
	if (!prober->is_brief)
		match_calls(prober);
	return 0;
}

/* Find the host thread that runs the CPU. */
static int identify(struct prober *prober, struct probe *probe)
{
	if (!HAVE_TAGGED_EXITS)
		return identify_by_calls(prober, probe);
	identify_by_tag(prober, probe);
	take_thread(prober, probe->cpu);
	return 0;
}

/* Returns 1 if @probed, which may be NULL, had a write; 0; or -1. */
static int take_writes(struct prober *prober, const struct session_cpu *probed)
{
	int ret = 0;

	prober->session.facts.unsteady |= !prober->watch.whole;
	vec_for_each(write, &prober->watch.writes) {
		vec_for_each(cpu, &prober->session.cpus) {
			if (cpu->tid != write->tid)
				continue;
			if (session_add_step(
				    cpu, (struct tsc_step){ write->host_raw, write->step_cycles }))
				return -1;
			ret |= cpu == probed;
		}
	}
	return ret;
}

static void update_machine(struct session_facts *facts, struct clock_info *known,
			   const struct clock_info *now)
{
	facts->unsteady |= known->scale.from_page && (known->scale.mult != now->scale.mult ||
						      known->scale.shift != now->scale.shift);
	*known = *now;
}

/* KVM gives all vCPUs of an arm64 guest one counter offset. */
static bool cpus_share_clock(const struct probe *probe)
{
	return COUNTER_IS_SHARED && machine_follows_counter(&probe->host.machine) &&
	       machine_follows_counter(&probe->report.link.machine);
}

static int add_rounds(const struct prober *prober, const struct probe *probe,
		      struct session_cpu *cpu)
{
	for (int source = 0; source < LIVE_SOURCES; source++) {
		if (probe->found[source] && prober->sources & 1U << source &&
		    rounds_add(&cpu->rounds[source], probe->best[source]))
			return -1;
	}
	return 0;
}

static int keep(struct prober *prober, struct probe *probe)
{
	struct session *session = &prober->session;
	const struct clock_info *guest = &probe->report.link.machine;

	if (session->facts.guest.clock[0] && strcmp(session->facts.guest.clock, guest->clock) != 0)
		return fail("it changed its trace clock");
	update_machine(&session->facts, &session->facts.host, &probe->host.machine);
	update_machine(&session->facts, &session->facts.guest, guest);
	probe->rate = session_rate(session);
	offer_all(prober, probe);
	vec_for_each(cpu, &session->cpus) {
		if ((cpu == probe->cpu || (prober->probes_one_cpu && cpus_share_clock(probe))) &&
		    add_rounds(prober, probe, cpu))
			return -1;
	}
	prober->cost.exits += probe->report.exit_count;
	prober->cost.guest_cpu_ns =
		time_clamp((wide_t)prober->cost.guest_cpu_ns + probe->report.cpu_time_ns);
	/* They are measured against CPU 0's trace clock, since another CPU's may differ. */
	if (probe->cpu != session->cpus.at)
		return 0;
	return relations_add(&session->relations, &probe->report.link, probe->report.user_clocks);
}

static int probe_cpu(struct prober *prober, struct probe *probe)
{
	int online, written = 0;

	if (prober->watching && prober->watch.write) {
		/* What is waiting are the writes since the last probe. */
		if (watch_new_tag(&prober->watch))
			return -1;
		watch_collect(&prober->watch);
		if (take_writes(prober, NULL) < 0)
			return -1;
	}
	if (prober->watching && !prober->is_brief && !prober->unmatched.count &&
	    watch_new_tag(&prober->watch))
		return -1;
	online = prober->is_brief ? exchange_briefly(prober, probe) : exchange(prober, probe);
	if (online <= 0)
		return online;
	prober->is_round_over = prober->probes_one_cpu;
	probe->host = prober->link;
	time_calls(prober, probe);
	if (prober->watching) {
		written = identify(prober, probe) ? -1 : take_writes(prober, probe->cpu);
	}
	/* Another host's clock may be near enough to ours to pass every other check. */
	if (probe->report.call_count && !prober->is_own_guest && !prober->is_brief &&
	    prober->watch.tid <= 0)
		void_calls(prober, probe,
			   "the host saw no exit of it, so it may run on another host");
	prober->is_brief = probe->report.call_count && cpus_share_clock(probe);
	if (!written)
		return keep(prober, probe);
	/* Nothing says on which side of a write in the midst of the probe each reading fell. */
	failure_set(
		"its TSC offset was written during the probe, as on a host with an unstable TSC");
	for (int source = 0; source < LIVE_SOURCES; source++)
		note_absent(prober, source);
	return MIN(written, 0);
}

/* Where the CPUs share a clock, the others are visited only to find their threads. */
static void begin_round(struct prober *prober)
{
	prober->cost = (struct round_cost){ .wall_ns = -monotonic_ns() };
	prober->probes_one_cpu = prober->is_brief;
	vec_for_each(cpu, &prober->session.cpus)
		prober->probes_one_cpu &= cpu->tid > 0 || !prober->watching;
	prober->is_brief = prober->is_round_over = false;
}

static int end_round(struct prober *prober)
{
	struct session *session = &prober->session;

	if (prober->unmatched.count) {
		watch_collect(&prober->watch);
		match_calls(prober);
	}
	if (prober->builds_tables && tables_build(&prober->tables, session, prober->sources))
		return -1;
	if (prober->watching)
		watch_exits(&prober->watch, false);
	session->facts.rounds++;
	session->facts.cost = prober->cost;
	session->facts.cost.wall_ns += monotonic_ns();
	/* The tables are good without it, so a full disk does not end the rounds. */
	journal_update(&prober->journal, session);
	return 0;
}

int prober_probe(struct prober *prober, int fd, unsigned int cpu)
{
	struct probe probe = { 0 };
	int ret = 0;

	tables_free(&prober->tables);
	prober->wire.fd = fd;
	if (!cpu)
		begin_round(prober);
	else if (prober->is_round_over)
		return 0;
	if (cpu >= prober->session.cpus.count)
		ret = fail("it has no CPU %u", cpu);
	else if (!cpu && prober->watching)
		ret = watch_exits(&prober->watch, true);
	if (!ret) {
		probe.cpu = &prober->session.cpus.at[cpu];
		wire_start_exchange(&prober->wire);
		ret = probe_cpu(prober, &probe);
	}
	if (!ret && (prober->is_round_over || cpu + 1 == prober->session.cpus.count))
		ret = end_round(prober);
	if (!ret)
		return 0;
	wire_abandon(&prober->wire);
	tables_free(&prober->tables);
	give_up(prober);
	if (prober->watching)
		watch_exits(&prober->watch, false);
	return fail("%s", prober->session.facts.failure);
}
