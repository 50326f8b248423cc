// SPDX-License-Identifier: LGPL-2.1-or-later
/* From bounds to a map, an envelope and a table. */
#include "../sim/sim.h"
#include "dat/timing.h"
#include "harness.h"
#include "solve/combine.h"
#include "solve/rounds.h"

#define OFFSET INT64_C(5000000000)
#define PPM (RATE_ONE / 1000000)

/* A round that knows the time to within @half_width. */
static void add_round(rounds_t *rounds, int64_t guest_raw, int64_t host_raw, int64_t half_width)
{
	assert_ok(rounds_add(rounds, (struct round){ { guest_raw, host_raw - half_width },
						     { guest_raw, host_raw + half_width } }));
}

static void solve(struct clock_fit *solution, rounds_t *rounds, struct rounds_model model)
{
	struct cpu_evidence evidence = { 0 };

	*solution = (struct clock_fit){ 0 };
	assert_ok(rounds_evidence(rounds, &model, &evidence.sources[SOURCE_EXITS]));
	assert_ok(clock_fit_find(solution, &evidence, NULL, SPAN_EMPTY));
	cpu_evidence_free(&evidence);
	vec_free(rounds);
}

TEST(a_constant_is_preferred_to_a_line)
{
	struct clock_fit solution;
	rounds_t rounds = { 0 };

	add_round(&rounds, NS_PER_S, NS_PER_S + OFFSET - 20, 500);
	add_round(&rounds, 3 * NS_PER_S, 3 * NS_PER_S + OFFSET + 20, 500);
	solve(&solution, &rounds, (struct rounds_model){ .rate = RATE_ONE });
	for (int64_t raw = 0; raw < 9 * NS_PER_S; raw += NS_PER_S)
		assert_int_equal(map_at(&solution.map, raw), raw + OFFSET);
	clock_fit_free(&solution);
}

TEST(the_interval_widens_away_from_evidence_unless_the_rate_is_proven)
{
	for (int steady = 0; steady < 2; steady++) {
		struct clock_fit solution;
		rounds_t rounds = { 0 };
		int64_t width;

		add_round(&rounds, NS_PER_S, NS_PER_S + OFFSET, 500);
		add_round(&rounds, 3 * NS_PER_S, 3 * NS_PER_S + OFFSET, 500);
		solve(&solution, &rounds,
		      (struct rounds_model){ .rate = RATE_ONE, .steady = steady });
		width = span_width(clock_fit_at(&solution, 2 * NS_PER_S));
		assert_within(width, steady ? 1000 : 1001000, steady ? 1004 : 1101004);
		clock_fit_free(&solution);
	}
}

TEST(a_known_step_is_placed_at_its_time)
{
	struct tsc_step step = { 2 * NS_PER_S + OFFSET, 700000 };
	struct clock_fit solution;
	rounds_t rounds = { 0 };

	add_round(&rounds, NS_PER_S, NS_PER_S + OFFSET, 0);
	add_round(&rounds, 5 * NS_PER_S + 700000, 5 * NS_PER_S + OFFSET, 0);
	solve(&solution, &rounds, (struct rounds_model){ RATE_ONE, true, 0, &step, 1 });
	assert_int_equal(map_at(&solution.map, 2 * NS_PER_S - 5), 2 * NS_PER_S + OFFSET - 5);
	assert_int_equal(map_at(&solution.map, 2 * NS_PER_S + 700005), 2 * NS_PER_S + OFFSET + 5);
	clock_fit_free(&solution);
}

TEST(an_unannounced_step_leaves_both_sides_possible)
{
	struct clock_fit solution;
	rounds_t rounds = { 0 };
	struct span middle;

	add_round(&rounds, NS_PER_S, NS_PER_S + OFFSET, 100);
	add_round(&rounds, 3 * NS_PER_S, 3 * NS_PER_S + OFFSET + 50 * NS_PER_MS, 100);
	solve(&solution, &rounds, (struct rounds_model){ .rate = RATE_ONE, .steady = true });
	middle = clock_fit_at(&solution, 2 * NS_PER_S);
	assert_true(span_holds(middle, 2 * NS_PER_S + OFFSET));
	assert_true(span_holds(middle, 2 * NS_PER_S + OFFSET + 50 * NS_PER_MS));
	clock_fit_free(&solution);
}

TEST(a_contradiction_is_reported_and_not_averaged)
{
	struct rounds_model model = { .rate = RATE_ONE, .steady = true };
	rounds_t exact = { 0 }, loose = { 0 };
	struct cpu_evidence evidence = { 0 };
	struct clock_fit solution = { 0 };

	add_round(&exact, NS_PER_S, NS_PER_S + OFFSET + 9000, 0);
	add_round(&loose, NS_PER_S, NS_PER_S + OFFSET, 4000);
	assert_ok(rounds_evidence(&exact, &model, &evidence.sources[SOURCE_KVM]));
	assert_ok(rounds_evidence(&loose, &model, &evidence.sources[SOURCE_ROUNDTRIP]));
	assert_ok(clock_fit_find(&solution, &evidence, NULL, SPAN_EMPTY));
	assert_int_equal(solution.used, 1U << SOURCE_ROUNDTRIP);
	assert_int_equal(solution.conflicts.count, 1);
	assert_int_equal(solution.conflicts.at[0].by_host_raw, 5000);
	assert_int_equal(map_at(&solution.map, NS_PER_S), NS_PER_S + OFFSET);
	clock_fit_free(&solution);
	cpu_evidence_free(&evidence);
	vec_free(&exact);
	vec_free(&loose);
}

/* The rate jumps about within 500 ppm, and only every tenth point is a round. */
TEST(any_admissible_clock_stays_in_the_envelope_both_ways)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		uint64_t random = seed;
		int64_t rate = sim_between(&random, RATE_ONE / 4, RATE_ONE * 4);
		struct bound truth[60] = { { sim_between(&random, 0, INT64_C(1) << 55), OFFSET } };
		struct clock_fit solution;
		rounds_t rounds = { 0 };

		for (size_t i = 1; i < ARRAY_SIZE(truth); i++) {
			int64_t run = sim_between(&random, 100000, 100 * NS_PER_MS);

			truth[i] = (struct bound){
				truth[i - 1].guest_raw + run,
				truth[i - 1].host_raw +
					scale_nearest(run, rate + rate / 1000000 *
									   sim_between(&random,
										       -500, 500))
			};
			if (i % 10 == 5)
				add_round(&rounds, truth[i].guest_raw,
					  truth[i].host_raw + sim_between(&random, -300, 300), 300);
		}
		solve(&solution, &rounds, (struct rounds_model){ .rate = rate });
		assert_true(map_margin(&solution.map, &solution.merged) >= 0);
		for (size_t i = 0; i < ARRAY_SIZE(truth); i++) {
			if (!span_holds(clock_fit_at(&solution, truth[i].guest_raw),
					truth[i].host_raw) ||
			    !span_holds(envelope_inverse(&solution.envelopes[SOURCE_EXITS],
							 truth[i].host_raw),
					truth[i].guest_raw))
				abandon("seed %d, point %zu", (int)seed, i);
		}
		clock_fit_free(&solution);
	}
}

TEST(rounds_stay_bounded_and_keep_their_ends)
{
	rounds_t rounds = { 0 };

	for (int64_t second = 0; second < 5000; second++)
		add_round(&rounds, second * NS_PER_S, second * NS_PER_S, 10);
	assert_int_equal(rounds.count, ROUNDS_MAX);
	assert_int_equal(rounds.at[0].lower.guest_raw, 0);
	assert_int_equal(vec_last(&rounds)->lower.guest_raw, 4999 * NS_PER_S);
	for (size_t i = 1; i < rounds.count; i++)
		assert_within(rounds.at[i].lower.guest_raw - rounds.at[i - 1].lower.guest_raw,
			      NS_PER_S, 16 * NS_PER_S);
	vec_free(&rounds);
}

TEST(no_segment_of_a_table_overflows_the_stock_reader)
{
	const int64_t rates[] = { RATE_ONE, RATE_ONE + 100 * PPM, RATE_ONE / 4 * 5, RATE_ONE / 3 };
	struct span day = { INT64_C(1) << 52, (INT64_C(1) << 52) + 86400 * NS_PER_S };

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		struct line line = { { day.min, OFFSET }, rates[i] };
		clock_map_t map = { 0 }, table = { 0 };

		assert_ok(map_from_line(&map, &line, day));
		assert_ok(map_compile(&map, day, 2, TABLE_SAMPLES_MAX, &table));
		for (const struct bound *knot = table.at; knot < vec_last(&table); knot++) {
			wide_t run = knot[1].guest_raw - knot->guest_raw,
			       product = run * (knot[1].host_raw - knot->host_raw - run);

			assert_true(product < INT64_MAX - run && product > INT64_MIN);
			assert_within(knot->host_raw - line_at(&line, knot->guest_raw), -1, 1);
		}
		if (i > 1)
			assert_fails(map_compile(&map, day, 2, 1000, &table),
				     "more than 1000 samples");
		vec_free(&map);
		vec_free(&table);
	}
}

/* From the lab: the guest was preempted for 15 ms between the two readings of the first round. */
TEST(a_round_whose_bounds_lie_apart_does_not_bend_the_map)
{
	static const struct {
		int64_t lower_ns, lower_offset_ns, upper_ns, upper_offset_ns;
	} rounds[] = {
		{ 74894636987, -1101060, 74894607311, 596680 },
		{ 74934374674, -2605, 74918934293, 2623 },
		{ 80214708324, -6464174, 80257849566, 845653 },
		{ 80308424272, -15249, 80308270939, 29000 },
		{ 80308913778, -2576, 80308911103, 2596 },
	};
	struct piece piece = { .guest_raw = { 72 * NS_PER_S, 82 * NS_PER_S } };
	struct evidence evidence = { .rate = RATE_ONE, .pieces = { &piece, 1, 1 } };
	clock_map_t map = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(rounds); i++) {
		int64_t lower_ns = rounds[i].lower_ns, upper_ns = rounds[i].upper_ns;

		assert_ok(
			vec_push(&piece.lower,
				 (struct bound){ lower_ns, lower_ns + rounds[i].lower_offset_ns }));
		assert_ok(
			vec_push(&piece.upper,
				 (struct bound){ upper_ns, upper_ns + rounds[i].upper_offset_ns }));
		assert_ok(vec_push(&piece.cells, span_join(span_of(lower_ns), span_of(upper_ns))));
	}
	assert_ok(map_fit(&map, &evidence, SPAN_EMPTY));
	for (int64_t guest_ns = 75 * NS_PER_S; guest_ns <= 80 * NS_PER_S; guest_ns += NS_PER_S)
		assert_within(map_at(&map, guest_ns) - guest_ns, -2600, 2600);
	vec_free(&map);
	piece_free(&piece);
}

int main(void)
{
	return RUN_TESTS(CASE(a_round_whose_bounds_lie_apart_does_not_bend_the_map),
			 CASE(a_constant_is_preferred_to_a_line),
			 CASE(the_interval_widens_away_from_evidence_unless_the_rate_is_proven),
			 CASE(a_known_step_is_placed_at_its_time),
			 CASE(an_unannounced_step_leaves_both_sides_possible),
			 CASE(a_contradiction_is_reported_and_not_averaged),
			 CASE(any_admissible_clock_stays_in_the_envelope_both_ways),
			 CASE(rounds_stay_bounded_and_keep_their_ends),
			 CASE(no_segment_of_a_table_overflows_the_stock_reader));
}
