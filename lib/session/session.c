// SPDX-License-Identifier: LGPL-2.1-or-later
#include "session/session.h"
#include "solve/fit.h"

/* KVM leaves a TSC unscaled if the wanted frequency is within this of the host's. */
#define UNSCALED_PPM 250
/* The part of DRIFT_PPM that is for the nominal rate's own error. */
#define NOMINAL_ERROR_PPM 50

int session_set_cpus(struct session *session, size_t count)
{
	if (count > SESSION_CPUS_MAX)
		return fail("%zu CPUs, and the limit is %d", count, SESSION_CPUS_MAX);
	while (session->cpus.count < count) {
		if (vec_push(&session->cpus,
			     (struct session_cpu){ .tid = -1, .offset_cycles = SPAN_ALL }))
			return -1;
	}
	return 0;
}

void relations_free(struct relations *relations)
{
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++)
		vec_free(&relations->rounds[clock]);
}

void session_free(struct session *session)
{
	vec_free(&session->machine_facts.bytes);
	vec_for_each(cpu, &session->cpus) {
		for (int source = 0; source < LIVE_SOURCES; source++)
			vec_free(&cpu->rounds[source]);
		vec_free(&cpu->steps);
	}
	vec_free(&session->cpus);
	relations_free(&session->relations);
}

int session_add_step(struct session_cpu *cpu, struct tsc_step step)
{
	cpu->too_many_steps |= cpu->steps.count == SESSION_STEPS_MAX;
	return cpu->too_many_steps ? 0 : vec_push(&cpu->steps, step);
}

static int64_t clamp_rate(int64_t rate)
{
	return MIN(MAX(rate, RATE_MIN), RATE_MAX);
}

/* Ticks of its trace clock in what the machine takes for a nanosecond. */
static int64_t ticks_per_ns(const struct clock_info *machine)
{
	return clamp_rate(rate_of(machine_rate(machine), scale_rate(&machine->scale)));
}

/* Whether the first and the last round of every source on CPU 0 can be joined near @rate. */
static bool rounds_allow(const struct session *session, int64_t rate)
{
	for (int source = 0; session->cpus.count && source < LIVE_SOURCES; source++) {
		const rounds_t *rounds = &session->cpus.at[0].rounds[source];
		struct line slow = { .rate = admissible_rates(rate).min };
		struct line fast = { .rate = admissible_rates(rate).max };
		const struct round *last;

		if (rounds->count < 2)
			continue;
		last = vec_last(rounds);
		slow.through = rounds->at[0].lower;
		fast.through = rounds->at[0].upper;
		if (line_at(&slow, last->upper.guest_raw) > last->upper.host_raw ||
		    line_at(&fast, last->lower.guest_raw) < last->lower.host_raw)
			return false;
	}
	return true;
}

/*
 * Either both machines agree on the length of a nanosecond, or the guest has its counter's
 * frequency wrong, as after a poor calibration, and only the counters can be compared.
 */
int64_t session_rate(const struct session *session)
{
	const struct clock_info *host = &session->facts.host, *guest = &session->facts.guest;
	int64_t kvm_rate = session->facts.kvm_rate, by_ns, by_counter, apart_ppm;

	if (!host->scale.mult || !guest->scale.mult)
		return RATE_ONE;
	by_ns = clamp_rate(rate_of(ticks_per_ns(host), ticks_per_ns(guest)));
	by_counter = clamp_rate(
		rate_of(scale_nearest(machine_rate(host), kvm_rate ? kvm_rate : RATE_ONE),
			machine_rate(guest)));
	apart_ppm = llabs(by_counter - by_ns) / (by_ns / 1000000) -
		    ((int64_t)host->scale.error_ppb + guest->scale.error_ppb) / 1000;
	if (clock_counts_cycles(host->clock) && clock_counts_cycles(guest->clock)) {
		if (apart_ppm <= UNSCALED_PPM)
			return by_counter;
	} else if (apart_ppm <= NOMINAL_ERROR_PPM) {
		return by_ns;
	}
	return kvm_rate || (rounds_allow(session, by_counter) && !rounds_allow(session, by_ns))
		       ? by_counter
		       : by_ns;
}

/*
 * A clock such as kvm-clock may or may not follow a TSC write. If it did, a large one shows as a
 * step between two rounds; a small one could hide in the drift allowed between them.
 */
static int64_t hidden_steps_host_raw(const struct session *session, const struct session_cpu *cpu,
				     const rounds_t *rounds, int64_t rate)
{
	int64_t reach = scale_up(vec_last(rounds)->lower.host_raw - rounds->at[0].lower.host_raw,
				 2 * rate_drift(RATE_ONE));
	wide_t sum = 0;

	vec_for_each(step, &cpu->steps) {
		int64_t size = scale_up(
			scale_up(llabs(step->guest_raw), machine_rate(&session->facts.guest)),
			rate);

		sum += size <= reach ? size : 0;
	}
	return time_clamp(sum);
}

int session_evidence(const struct session *session, size_t index, unsigned int sources,
		     struct cpu_evidence *evidence)
{
	const struct session_facts *facts = &session->facts;
	const struct session_cpu *cpu = &session->cpus.at[index];
	bool follows = machine_follows_counter(&facts->guest);
	struct tsc_step steps[SESSION_STEPS_MAX];
	struct rounds_model model = {
		.rate = session_rate(session),
		/* Exits that the host saw prove that both counters are one piece of hardware. */
		.steady = follows && machine_follows_counter(&facts->host) && cpu->tid > 0 &&
			  !facts->unsteady && !cpu->too_many_steps,
		.steps = steps,
		.step_count = follows ? cpu->steps.count : 0,
	};

	for (size_t i = 0; i < model.step_count; i++)
		steps[i] = (struct tsc_step){ cpu->steps.at[i].host_raw,
					      scale_nearest(cpu->steps.at[i].guest_raw,
							    machine_rate(&facts->guest)) };
	for (int source = 0; source < LIVE_SOURCES; source++) {
		const rounds_t *rounds = &cpu->rounds[source];

		if (!(sources & 1U << source) || !rounds->count)
			continue;
		if (!follows)
			model.slack_host_raw =
				hidden_steps_host_raw(session, cpu, rounds, model.rate);
		if (rounds_evidence(rounds, &model, &evidence->sources[source]))
			return -1;
	}
	return 0;
}

int relations_add(struct relations *relations, const struct clock_link *link,
		  const struct reading readings[USER_CLOCK_COUNT])
{
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++) {
		const struct reading *reading = &readings[clock];
		struct round round = {
			{ reading->clock_ns,
			  link_raw_at(link, reading->cycles.min, DRIFT_PPM).min },
			{ reading->clock_ns,
			  link_raw_at(link, reading->cycles.max, DRIFT_PPM).max },
		};

		if (!span_is_empty(reading->cycles) && rounds_add(&relations->rounds[clock], round))
			return -1;
	}
	return 0;
}

/*
 * The other slewed clocks keep a constant distance from CLOCK_MONOTONIC, so even a step that is
 * small enough to hide in the drift allowed between two rounds shows there.
 */
static int64_t small_steps_raw(const rounds_t *own, const rounds_t *monotonic, int64_t rate)
{
	size_t stride = own->count == monotonic->count ? 1 : SIZE_MAX;
	wide_t sum = 0;

	for (size_t i = 0; i + 1 < own->count && monotonic->count;
	     i = stride == 1 ? i + 1 : own->count) {
		const struct round *ends[2][2] = {
			{ &own->at[i], stride == 1 ? &own->at[i + 1] : vec_last(own) },
			{ &monotonic->at[i],
			  stride == 1 ? &monotonic->at[i + 1] : vec_last(monotonic) }
		};
		wide_t ns = 0, raw = 0, doubt = scale_up(4, rate), step;

		for (int end = 0; end < 2; end++) {
			const struct round *a = ends[0][end], *b = ends[1][end];
			int64_t apart = a->lower.host_raw - b->lower.host_raw;

			ns = (wide_t)a->lower.guest_raw - b->lower.guest_raw - ns;
			raw = apart - raw;
			doubt += (wide_t)a->upper.host_raw - a->lower.host_raw + b->upper.host_raw -
				 b->lower.host_raw +
				 scale_up(llabs(apart), 2 * rate_drift(RATE_ONE));
		}
		step = llabs(time_clamp(scale_nearest(time_clamp(ns), rate) - raw));
		if (step > doubt &&
		    step <= scale_up(ends[0][1]->lower.host_raw - ends[0][0]->lower.host_raw,
				     2 * rate_drift(RATE_ONE)) +
				    doubt)
			sum += step;
	}
	return time_clamp(sum);
}

/* Nothing says when between two rounds a clock stepped, so each side reaches to the other's. */
static void overlap_at_steps(struct evidence *evidence)
{
	for (size_t i = 1; i < evidence->pieces.count; i++) {
		struct piece *before = &evidence->pieces.at[i - 1], *after = before + 1;
		int64_t apart = unscale(
			MAX(after->upper.at[0].host_raw - vec_last(&before->lower)->host_raw, 0),
			admissible_rates(evidence->rate).min);

		before->guest_raw.max = span_widen(before->guest_raw, apart).max;
		after->guest_raw.min = span_widen(after->guest_raw, apart).min;
	}
}

int relation_evidence(const struct relations *relations, const struct clock_info *machine,
		      enum user_clock clock, struct evidence *evidence)
{
	struct rounds_model model = { .rate = machine_rate(machine) };

	if (!machine->scale.mult)
		return 0;
	if (clock != USER_COUNTER) {
		model.rate = clamp_rate(rate_of(model.rate, scale_rate(&machine->scale)));
		/* For a tick of the nanosecond clock, which may be several cycles. */
		model.slack_host_raw = scale_up(1, model.rate);
	}
	model.steady = machine_follows_counter(machine) &&
		       (clock == USER_COUNTER || (clock == USER_PERF && machine->scale.from_page));
	if (clock >= USER_BOOTTIME)
		model.slack_host_raw += small_steps_raw(
			&relations->rounds[clock], &relations->rounds[USER_MONOTONIC], model.rate);
	if (rounds_evidence(&relations->rounds[clock], &model, evidence))
		return -1;
	overlap_at_steps(evidence);
	return 0;
}
