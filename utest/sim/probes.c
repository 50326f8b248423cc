// SPDX-License-Identifier: LGPL-2.1-or-later
#include "model.h"
#include "probes.h"

enum {
	OPTION_ID = 0x7473,
	TAG_GENERATION = 3,
	TAG_HOST = 4,
	TAG_CPU = 7,
};

/* How far from the truth the bounds of kvm, exits and roundtrip are, at least. */
static const int64_t margins_ns[] = { 0, 300, 10000 };

static size_t record_begin(struct writer *writer, uint16_t tag)
{
	put_uint(writer, 2, tag);
	return block_begin(writer);
}

static int64_t round_ns(const struct sim_parameters *parameters, int64_t round)
{
	return parameters->duration_ms * NS_PER_MS * round / (parameters->probe_rounds - 1);
}

static void put_bounds(struct writer *writer, const struct sim_parameters *parameters, int guest,
		       int cpu, int64_t margin_ns)
{
	uint64_t random = parameters->seed + cpu + margin_ns;

	put_uint(writer, 4, parameters->probe_rounds);
	for (int64_t round = 0; round < parameters->probe_rounds; round++) {
		int64_t ns = round_ns(parameters, round);
		int64_t bound_ns = ns + margin_ns * sim_between(&random, 100, 150) / 100;

		put_uint(writer, 8, model_guest_raw(parameters, guest, cpu, ns));
		put_uint(writer, 8, model_host_raw(parameters, bound_ns));
	}
}

static void put_evidence(struct writer *writer, const struct sim_parameters *parameters, int guest,
			 int cpu, int64_t margin_ns)
{
	int64_t end_ns = parameters->duration_ms * NS_PER_MS;

	put_uint(writer, 8,
		 rate_of(parameters->host_in_ns ? NS_PER_MS : parameters->host_khz,
			 parameters->guest_in_ns ? NS_PER_MS : parameters->guest_khz));
	put_uint(writer, 4, 0);
	put_uint(writer, 4, 1);
	put_span(writer,
		 (struct span){ model_guest_raw(parameters, guest, cpu, -NS_PER_S),
				model_guest_raw(parameters, guest, cpu, end_ns + NS_PER_S) });
	put_uint(writer, 1, !parameters->late_drift_ppb);
	put_uint(writer, 8, 0);
	put_bounds(writer, parameters, guest, cpu, -margin_ns);
	put_bounds(writer, parameters, guest, cpu, margin_ns);
	put_uint(writer, 4, parameters->probe_rounds);
	for (int64_t round = 0; round < parameters->probe_rounds; round++)
		put_span(writer, span_of(model_guest_raw(parameters, guest, cpu,
							 round_ns(parameters, round))));
}

static void put_cpu(struct writer *writer, const struct sim *sim, int guest, int cpu)
{
	size_t at = record_begin(writer, TAG_CPU);

	put_uint(writer, 4, sim->vcpus.at[guest * sim->parameters.vcpus + cpu].tid);
	put_uint(writer, 4, sim->parameters.probe_sources);
	put_span(writer, SPAN_ALL);
	for (size_t source = 0; source < ARRAY_SIZE(margins_ns); source++) {
		size_t inner;

		if (!(sim->parameters.probe_sources & 1 << source))
			continue;
		inner = record_begin(writer, source);
		put_evidence(writer, &sim->parameters, guest, cpu, margins_ns[source]);
		block_end(writer, inner);
	}
	block_end(writer, at);
}

static void put_generation(struct writer *writer, const struct sim *sim, int guest)
{
	size_t at = record_begin(writer, TAG_GENERATION);

	put_uint(writer, 8, sim_trace_id(&sim->parameters, guest));
	put_uint(writer, 8, 1);
	block_end(writer, at);
}

void put_probes(struct writer *options, const struct sim *sim, int guest)
{
	struct writer own = WRITER_INIT;
	size_t at;

	MUST(sim->parameters.probe_rounds >= 2);
	put_string(&own, "tracesync");
	put_uint(&own, 2, 1);
	for (int other = 0; other < sim->parameters.guests; other++) {
		if (guest < 0 || guest == other)
			put_generation(&own, sim, other);
	}
	at = record_begin(&own, TAG_HOST);
	put_uint(&own, 8, sim_trace_id(&sim->parameters, -1));
	block_end(&own, at);
	for (int cpu = 0; guest >= 0 && cpu < sim->parameters.vcpus; cpu++)
		put_cpu(&own, sim, guest, cpu);
	at = option_begin(options, OPTION_ID);
	put_bytes(options, own.bytes.at, own.bytes.count);
	block_end(options, at);
	vec_free(&own.bytes);
}
