// SPDX-License-Identifier: LGPL-2.1-or-later
#include "solve/combine.h"

/* Rounding in conversions between clocks is no contradiction. */
#define ROUNDING_HOST_RAW 2

static bool is_used(const struct solution *solution, enum source source)
{
	return solution->used & 1U << source;
}

enum source strongest_source(unsigned int used)
{
	return __builtin_ctz(used | 1U << SOURCE_COUNT);
}

/*
 * Of two sources that contradict each other the stronger goes: it rests on more assumptions.
 * KVM's numbers, say, may be a nested guest's, while a round trip needs only causality.
 */
static int drop_contradicted(struct solution *solution, const struct cpu_evidence *evidence)
{
	for (int weak = SOURCE_COUNT - 1; weak > 0; weak--) {
		for (int strong = 0; strong < weak && is_used(solution, weak); strong++) {
			struct conflict conflict = { strong, weak, 0 };

			if (!is_used(solution, strong))
				continue;
			conflict.by_host_raw = corridor_conflict(&solution->corridors[strong],
								 &evidence->sources[weak]);
			if (conflict.by_host_raw <= ROUNDING_HOST_RAW)
				continue;
			solution->used &= ~(1U << strong);
			if (vec_push(&solution->conflicts, conflict))
				return -1;
		}
	}
	return 0;
}

static bool is_steady(const struct evidence *evidence)
{
	vec_for_each(piece, &evidence->pieces) {
		if (!piece->steady)
			return false;
	}
	return true;
}

/* The lead says where the steps are. Event order sees the whole recording, so it knows best. */
static int merge(struct solution *solution, const struct cpu_evidence *evidence,
		 const struct evidence *order_fit)
{
	enum source lead = strongest_source(solution->used);
	const struct evidence *sources[SOURCE_COUNT];

	for (int source = 0; source < SOURCE_COUNT; source++)
		sources[source] = &evidence->sources[source];
	if (order_fit && is_used(solution, SOURCE_ORDER)) {
		sources[SOURCE_ORDER] = order_fit;
		if (!is_steady(sources[lead]) ||
		    order_fit->pieces.count > sources[lead]->pieces.count)
			lead = SOURCE_ORDER;
	}
	if (evidence_copy(&solution->merged, sources[lead]))
		return -1;
	for (enum source source = 0; source < SOURCE_COUNT; source++) {
		if (source != lead && is_used(solution, source) &&
		    evidence_absorb(&solution->merged, sources[source]))
			return -1;
	}
	return 0;
}

static int fit_map(struct solution *solution, const struct cpu_evidence *evidence,
		   const struct evidence *order_fit, struct span guest_raw)
{
	if (merge(solution, evidence, order_fit))
		return -1;
	return map_fit(&solution->map, &solution->merged, guest_raw);
}

static int64_t probe_margin(const struct solution *solution, const struct cpu_evidence *evidence)
{
	int64_t margin = TIME_LIMIT;

	for (int source = 0; solution->map.count && source < SOURCE_ORDER; source++) {
		if (is_used(solution, source))
			margin =
				MIN(margin, map_margin(&solution->map, &evidence->sources[source]));
	}
	return margin;
}

/* A likely alignment may name the wrong side of a short gap. It must not outweigh a probe. */
static int fit_within_probes(struct solution *solution, const struct cpu_evidence *evidence,
			     const struct evidence *order_fit, struct span guest_raw)
{
	struct solution cautious = { .used = solution->used };
	int64_t margin;
	int ret;

	if (fit_map(solution, evidence, order_fit, guest_raw))
		return -1;
	margin = probe_margin(solution, evidence);
	if (!order_fit || margin >= 0)
		return 0;
	ret = fit_map(&cautious, evidence, &evidence->sources[SOURCE_ORDER], guest_raw);
	if (!ret && cautious.map.count && probe_margin(&cautious, evidence) > margin) {
		SWAP(solution->merged, cautious.merged);
		SWAP(solution->map, cautious.map);
	}
	solution_free(&cautious);
	return ret;
}

int solution_find(struct solution *solution, const struct cpu_evidence *evidence,
		  const struct evidence *order_fit, struct span guest_raw)
{
	solution_free(solution);
	for (int source = 0; source < SOURCE_COUNT; source++) {
		if (!evidence->sources[source].pieces.count)
			continue;
		solution->used |= 1U << source;
		if (corridor_build(&solution->corridors[source], &evidence->sources[source]))
			return -1;
	}
	if (!solution->used)
		return 0;
	if (drop_contradicted(solution, evidence))
		return -1;
	return fit_within_probes(solution, evidence, order_fit, guest_raw);
}

void solution_free(struct solution *solution)
{
	for (int source = 0; source < SOURCE_COUNT; source++)
		corridor_free(&solution->corridors[source]);
	evidence_free(&solution->merged);
	vec_free(&solution->map);
	vec_free(&solution->conflicts);
	solution->used = 0;
}

void cpu_evidence_free(struct cpu_evidence *evidence)
{
	for (int source = 0; source < SOURCE_COUNT; source++)
		evidence_free(&evidence->sources[source]);
}

struct span solution_at(const struct solution *solution, int64_t guest_raw)
{
	struct span span = SPAN_ALL;

	for (int source = 0; source < SOURCE_COUNT; source++) {
		if (is_used(solution, source))
			span = span_meet(span,
					 corridor_at(&solution->corridors[source], guest_raw));
	}
	return span;
}

int solution_borrow(struct solution *solution, const struct solution *sibling, bool weak)
{
	int64_t wanted = 0;

	if (!sibling->map.count || solution == sibling)
		return 0;
	if (solution->map.count) {
		if (solution->merged.pieces.count != sibling->merged.pieces.count && !weak)
			return 0;
		/* Event order keeps only the bounds that a straight line could touch. */
		if (is_used(solution, SOURCE_ORDER) && sibling->map.count > 2 && !weak)
			return 0;
		if (!weak)
			wanted = MIN(map_margin(&solution->map, &solution->merged),
				     map_margin(&sibling->map, &sibling->merged));
		if (map_margin(&sibling->map, &solution->merged) < MAX(wanted - wanted / 5, 0))
			return 0;
	}
	if (vec_reserve(&solution->map, sibling->map.count))
		return -1;
	solution->map.count = sibling->map.count;
	memcpy(solution->map.at, sibling->map.at, sibling->map.count * sizeof(*sibling->map.at));
	return 0;
}
