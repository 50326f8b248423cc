// SPDX-License-Identifier: LGPL-2.1-or-later
/* The perf page, paired readings and the snapshot. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>

#include "clock/arch.h"
#include "clock/snapshot.h"
#include "harness.h"

static struct perf_event_mmap_page filled_page(void)
{
	return (struct perf_event_mmap_page){ .lock = 2,
					      .cap_user_time = 1,
					      .cap_user_time_zero = 1,
					      .time_mult = 715827883,
					      .time_shift = 31,
					      .time_zero = -1000 };
}

TEST(a_filled_page_gives_the_perf_clock)
{
	struct perf_event_mmap_page page = filled_page();
	struct counter_scale scale;

	assert_ok(perf_page_scale(&page, &scale));
	assert_int_equal(scale_hz(&scale), 2999999999);
	/* 2^55 cycles, whose product with the mult needs more than 64 bits. */
	assert_int_equal(scale_to_ns(&scale, UINT64_C(1) << 55),
			 UINT64_C(715827883) * 16777216 - 1000);
}

TEST(fields_count_only_under_their_capability_bits)
{
	struct perf_event_mmap_page page = filled_page();
	struct counter_scale scale;

	page.cap_user_time_zero = 0;
	page.time_mask = 0xff;
	assert_ok(perf_page_scale(&page, &scale));
	assert_false(scale.has_zero);
	assert_int_equal(scale_to_ns(&scale, 3000), 1000);
	page.cap_user_time = 0;
	assert_fails(perf_page_scale(&page, &scale), "is empty");
	page = filled_page();
	page.time_mult = 0;
	assert_fails(perf_page_scale(&page, &scale), "is empty");
}

TEST(a_short_counter_is_unwrapped)
{
	struct perf_event_mmap_page page = { .cap_user_time = 1,
					     .cap_user_time_short = 1,
					     .time_mult = 2,
					     .time_shift = 0,
					     .time_cycles = 0x5fffffff0,
					     .time_mask = 0xffffffff };
	struct counter_scale scale;

	assert_ok(perf_page_scale(&page, &scale));
	assert_int_equal(scale_to_ns(&scale, 0x10), 2 * UINT64_C(0x600000010));
}

TEST(a_page_in_the_midst_of_an_update_is_never_taken)
{
	struct perf_event_mmap_page page = filled_page();
	struct counter_scale scale;

	page.lock = 3;
	assert_fails(perf_page_scale(&page, &scale), "never stops changing");
}

static atomic_bool stop_updating;

static void *update_page(void *data)
{
	volatile struct perf_event_mmap_page *page = data;

	for (uint32_t mult = 1 << 30; !stop_updating; mult = (mult + 1) | 1 << 30) {
		page->lock++;
		atomic_thread_fence(memory_order_seq_cst);
		page->time_mult = mult;
		page->time_zero = mult;
		atomic_thread_fence(memory_order_seq_cst);
		page->lock++;
	}
	return NULL;
}

TEST(a_reading_is_never_torn)
{
	struct perf_event_mmap_page page = filled_page();
	struct counter_scale scale;
	pthread_t writer;
	int torn = 0;

	page.time_zero = page.time_mult;
	assert_int_equal(pthread_create(&writer, NULL, update_page, &page), 0);
	for (int whole = 0; whole < 200000;) {
		if (!perf_page_scale(&page, &scale)) {
			torn += scale.zero_ns != scale.mult;
			whole++;
		}
	}
	stop_updating = true;
	pthread_join(writer, NULL);
	assert_int_equal(torn, 0);
}

TEST(a_measured_scale_has_an_error_that_holds_the_truth)
{
	struct reading earlier = { { 1000, 1600 }, 500 },
		       later = { { 50001100, 50001500 }, 20000500 };
	struct counter_scale scale;

	assert_ok(scale_measure(&earlier, &later, &scale));
	assert_false(scale.from_page);
	assert_true(span_holds(scale_rates(&scale), RATE_ONE / 5 * 2));
	assert_within(scale.error_ppb, 10000, 10200);
	assert_fails(scale_measure(&earlier, &earlier, &scale), "does not advance");
}

TEST(a_snapshot_predicts_every_posix_clock)
{
	struct snapshot snapshot;

	assert_ok(snapshot_take(&snapshot, false));
	for (int clock = USER_MONOTONIC; clock < USER_CLOCK_COUNT; clock++) {
		struct reading later = read_posix_clock(clock);
		struct span cycles, first, last;
		int64_t best =
			snapshot_convert(&snapshot, clock, later.clock_ns, USER_COUNTER, &cycles);

		assert_true(span_holds(cycles, best));
		assert_false(span_is_empty(span_meet(cycles, later.cycles)));
		snapshot_convert(&snapshot, USER_COUNTER, later.cycles.min, clock, &first);
		snapshot_convert(&snapshot, USER_COUNTER, later.cycles.max, clock, &last);
		assert_within(later.clock_ns, first.min, last.max);
	}
	assert_false(line_is_known(&snapshot.lines[SNAPSHOT_LOCAL]));
}

TEST(slewed_clocks_convert_among_themselves_without_drift)
{
	struct span now, tomorrow;
	struct snapshot snapshot;
	int64_t ns;

	assert_ok(snapshot_take(&snapshot, false));
	ns = snapshot.lines[USER_MONOTONIC].reading.clock_ns;
	snapshot_convert(&snapshot, USER_MONOTONIC, ns, USER_REALTIME, &now);
	snapshot_convert(&snapshot, USER_MONOTONIC, ns + 86400 * NS_PER_S, USER_REALTIME,
			 &tomorrow);
	assert_int_equal(tomorrow.min - now.min, 86400 * NS_PER_S);
	assert_int_equal(span_width(tomorrow), span_width(now));
}

int main(void)
{
	return RUN_TESTS(CASE(a_filled_page_gives_the_perf_clock),
			 CASE(fields_count_only_under_their_capability_bits),
			 CASE(a_short_counter_is_unwrapped),
			 CASE(a_page_in_the_midst_of_an_update_is_never_taken),
			 CASE(a_reading_is_never_torn),
			 CASE(a_measured_scale_has_an_error_that_holds_the_truth),
			 CASE(a_snapshot_predicts_every_posix_clock),
			 CASE(slewed_clocks_convert_among_themselves_without_drift));
}
