// SPDX-License-Identifier: LGPL-2.1-or-later
/* The KVM clock device: the host's side against a model of its clock, and the formats. */
#include "harness.h"
#include "peer.h"
#include "probe/exits.h"
#include "probe/ptp.h"
#include "recording/stored.h"
#include "session/journal.h"

#define EPOCH_NS INT64_C(1800000000000000000)
#define CYCLES_PER_NS 3
#define READING_CYCLES 90

/* Its rate changes once. */
struct slewed_clock {
	int64_t change_cycles, ppm_before, ppm_after;
};

static int64_t realtime_at(const struct slewed_clock *clock, int64_t cycles)
{
	int64_t before = MIN(cycles, clock->change_cycles), after = cycles - before;

	return EPOCH_NS +
	       (before * (1000000 + clock->ppm_before) + after * (1000000 + clock->ppm_after)) /
		       (INT64_C(1000000) * CYCLES_PER_NS);
}

static struct reading read_at_cycles(const struct slewed_clock *clock, int64_t cycles,
				     unsigned int *seed)
{
	int64_t lead = rand_r(seed) % READING_CYCLES;

	return (struct reading){ { cycles - lead, cycles - lead + READING_CYCLES },
				 realtime_at(clock, cycles) };
}

TEST(a_slew_widens_the_bound_and_the_truth_stays_inside)
{
	for (unsigned int turn = 1; turn <= 20000; turn++) {
		unsigned int seed = turn;
		/* chrony slews by up to a twelfth. */
		int64_t reach_ppm = turn % 3 ? 500 : 83333, is_steady = turn % 4 == 0;
		int64_t before = 1000000 + rand_r(&seed) % 1000000,
			call = before + 1000 + rand_r(&seed) % 200000;
		int64_t after = call + 1000 + rand_r(&seed) % 3000000;
		struct slewed_clock clock = { rand_r(&seed) % after,
					      rand_r(&seed) % (2 * reach_ppm) - reach_ppm,
					      rand_r(&seed) % (2 * reach_ppm) - reach_ppm };
		struct realtime_window window = { .stepped = false };
		struct span found;

		clock.ppm_after = is_steady ? clock.ppm_before : clock.ppm_after;
		window.early = read_at_cycles(&clock, 1000, &seed);
		window.before = read_at_cycles(&clock, before, &seed);
		window.after = read_at_cycles(&clock, after, &seed);
		found = realtime_cycles(&window, realtime_at(&clock, call));
		assert_within(call, found.min, found.max);
		if (is_steady)
			assert_within(span_width(found), READING_CYCLES, 3 * READING_CYCLES);
	}
}

TEST(a_step_or_another_hosts_time_voids_the_call)
{
	struct realtime_window window;
	int64_t now_ns;

	realtime_begin(&window);
	nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	realtime_read(&window, &window.before);
	now_ns = posix_clock_ns(USER_REALTIME);
	nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	realtime_read(&window, &window.after);
	assert_false(span_is_empty(realtime_cycles(&window, now_ns)));
	assert_true(span_is_empty(realtime_cycles(&window, window.before.clock_ns - 1)));
	assert_true(span_is_empty(realtime_cycles(&window, TIME_LIMIT)));

	/* As if the clock had been one nanosecond further on at first. */
	window.offset_ns++;
	realtime_read(&window, &window.after);
	assert_true(span_is_empty(realtime_cycles(&window, now_ns)));
}

TEST(the_caller_is_the_one_thread_that_was_in_every_call)
{
	static const struct clock_call calls[] = {
		{ 7, { 100, 120 } },
		{ 8, { 105, 125 } },
		{ 7, { 200, 220 } },
		{ 8, { 300, 320 } },
	};
	static const struct span times[] = { { 110, 112 }, { 210, 212 }, { 400, 402 } };
	static struct exit_watch watch;

	for (size_t count = 1; count <= ARRAY_SIZE(times); count++) {
		assert_ok(watch_new_tag(&watch));
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
			assert_ok(vec_push(&watch.calls, calls[i]));
		watch_find_caller(&watch, times, count);
		assert_int_equal(watch.contested, count == 1);
		if (count > 1)
			assert_int_equal(watch.tid, count == 2 ? 7 : -1);
	}
	watch_close(&watch);
}

TEST(a_report_ends_with_the_calls)
{
	struct writer out = WRITER_INIT;
	struct guest_report report;
	struct reader payload;

	put_guest_report(&out, "local", 6000);
	out.bytes.count -= sizeof(PEER_NO_CALLS) + 4;
	put_string(&out, "");
	put_uint(&out, 4, 1);
	put_reading(&out, 5000, EPOCH_NS);
	payload = reader_of(out.bytes.at + 12, out.bytes.count - 12);
	assert_ok(guest_report_get(&payload, &report));
	assert_int_equal(report.call_count, 1);
	assert_int_equal(report.calls[0].cycles.max, 5040);
	assert_int_equal(report.calls[0].clock_ns, EPOCH_NS);
	vec_free(&out.bytes);
}

TEST(its_rounds_pass_through_the_journal_and_the_option)
{
	struct session session = { 0 };
	struct stored stored = { 0 }, copy = { 0 };
	sessions_t sessions = { 0 };
	struct journal journal;

	journal_init(&journal, scratch_directory());
	assert_ok(session_set_cpus(&session, 2));
	assert_ok(rounds_add(&session.cpus.at[1].rounds[SOURCE_PTP_KVM],
			     (struct round){ { 5, 70 }, { 5, 90 } }));
	assert_ok(journal_update(&journal, &session));
	assert_ok(journals_load(scratch_directory(), &sessions));
	assert_non_null(vec_add(&stored.cpus));
	assert_ok(session_evidence(sessions.at, 1, SOURCES_ALL, &stored.cpus.at[0].evidence));
	stored.cpus.at[0].used = 1U << SOURCE_PTP_KVM;
	assert_ok(stored_copy(&copy, &stored));
	assert_int_equal(copy.cpus.at[0].used, 1U << SOURCE_PTP_KVM);
	for (int source = 0; source < SOURCE_COUNT; source++)
		assert_int_equal(copy.cpus.at[0].evidence.sources[source].pieces.count,
				 source == SOURCE_PTP_KVM);
	assert_int_equal(
		copy.cpus.at[0].evidence.sources[SOURCE_PTP_KVM].pieces.at[0].upper.at[0].host_raw,
		90);
	stored_free(&copy);
	stored_free(&stored);
	sessions_free(&sessions);
	session_free(&session);
}

int main(void)
{
	return RUN_TESTS(CASE(a_slew_widens_the_bound_and_the_truth_stays_inside),
			 CASE(a_step_or_another_hosts_time_voids_the_call),
			 CASE(the_caller_is_the_one_thread_that_was_in_every_call),
			 CASE(a_report_ends_with_the_calls),
			 CASE(its_rounds_pass_through_the_journal_and_the_option));
}
