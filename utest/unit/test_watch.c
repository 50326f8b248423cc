// SPDX-License-Identifier: LGPL-2.1-or-later
/* Both ends of our own connection, over socketpairs. Nothing here touches tracefs. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "dat/cursor.h"
#include "harness.h"
#include "peer.h"
#include "recording/recording.h"
#include "base/cpus.h"
#include "tracer/sizes.h"
#include "watch/agent.h"
#include "watch/signals.h"
#include "watch/store.h"

#define PAGE 4096
#define LIMIT (1 << 20)

static const struct requested_guest guest;
static struct writer frames = { .big_endian = true };
static struct remote remote;
static int fds[2];

/* The other end has sent the frames, and with @hangs_up will send no more. */
static int connection(bool hangs_up)
{
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	assert_int_equal(write(fds[1], frames.bytes.at, frames.bytes.count), frames.bytes.count);
	if (hangs_up)
		shutdown(fds[1], SHUT_WR);
	vec_free(&frames.bytes);
	return fds[0];
}

static int fetch(uint64_t max_bytes, uint64_t stored_bytes)
{
	int ret = remote_greet(&remote, &guest, connection(true), NS_PER_S) ||
		  spool_open(&remote.spool, open_unnamed(NULL), &remote.layout, stored_bytes) ||
		  remote_fetch(&remote, DUMP_TASK_NAMES, max_bytes);

	remote_close(&remote);
	close(fds[1]);
	return ret;
}

static void refuses_data(uint32_t stream, size_t size, const char *words)
{
	put_hello(&frames, PAGE, 2);
	put_data(&frames, stream, NULL, size);
	put_empty_frame(&frames, WIRE_FETCH);
	assert_fails(fetch(LIMIT, LIMIT), words);
}

TEST(a_guest_is_held_to_its_layout)
{
	put_hello(&frames, PAGE, DAT_CPUS_MAX + 1);
	assert_fails(fetch(LIMIT, LIMIT), "makes no sense");
	put_hello(&frames, PAGE + 1, 1);
	assert_fails(fetch(LIMIT, LIMIT), "makes no sense");
	refuses_data(STREAM_FIRST_CPU + 2, PAGE, "unknown kind or CPU");
	refuses_data(PART_COUNT, 8, "unknown kind or CPU");
	refuses_data(STREAM_FIRST_CPU, PAGE - 1, "part of a page");
	refuses_data(STREAM_FIRST_CPU, 0, "without data");
	refuses_data(STREAM_STATS, PAGE, "too large");
}

TEST(a_guest_is_held_to_its_size)
{
	for (int stored = 0; stored < 2; stored++) {
		put_hello(&frames, PAGE, 2);
		for (int page = 0; page < 6; page++)
			put_data(&frames, STREAM_FIRST_CPU + page % 2, NULL, PAGE);
		assert_fails(stored ? fetch(LIMIT, 600) : fetch((uint64_t)5 * PAGE, LIMIT),
			     stored ? "larger than its limit" : "more than its buffers may hold");
	}
}

TEST(a_guest_sends_one_trigger_and_no_other_news)
{
	put_hello(&frames, PAGE, 1);
	put_trigger(&frames, "\033[2Jlate");
	put_trigger(&frames, "again");
	put_empty_frame(&frames, WIRE_HEARTBEAT);
	assert_ok(remote_greet(&remote, &guest, connection(false), NS_PER_S));
	remote.may_trigger = true;
	assert_ok(remote_listen(&remote));
	assert_string_equal(remote.trigger.text, "?[2Jlate");
	assert_true(remote.trigger.age_ns == 1000 && remote.trigger.late_ns == 2000);
	assert_fails(remote_listen(&remote), "not asked for");
	assert_fails(remote_listen(&remote), "not asked for");
	assert_fails(remote_await(&remote, WIRE_STOP, 5 * NS_PER_MS), "no answer for 5.00 ms");
	remote_close(&remote);
	close(fds[1]);
}

TEST(a_guest_without_triggers_cannot_end_a_recording)
{
	put_hello(&frames, PAGE, 1);
	put_trigger(&frames, "stop");
	assert_ok(remote_greet(&remote, &guest, connection(false), NS_PER_S));
	assert_ok(remote_ask_start(&remote, &(struct trace_settings){ 0 }));
	assert_fails(remote_listen(&remote), "not asked for");
	remote_close(&remote);
	close(fds[1]);
}

TEST(nohup_is_respected)
{
	sigset_t signals = ending_signals();
	sighandler_t old = signal(SIGHUP, SIG_IGN);

	assert_int_equal(sigismember(&signals, SIGHUP), old != SIG_IGN);
	signals = ending_signals();
	signal(SIGHUP, old);
	assert_true(!sigismember(&signals, SIGHUP) && sigismember(&signals, SIGTERM));
}

TEST(pages_keep_their_cpu_and_order)
{
	struct dat_layout layout = { false, 8, PAGE, 3 };
	static uint8_t page[PAGE];
	struct dat_file *file;
	struct spool spool;

	assert_ok(spool_open(&spool, open_unnamed(scratch_directory()), &layout, LIMIT));
	for (int i = 0; i < 100; i++) {
		/* One event of 8 bytes, in pieces that are no pages. */
		store_uint(page, 8, false, 1000 + i);
		store_uint(page + 8, 8, false, 12);
		store_uint(page + 16, 4, false, 2);
		assert_ok(spool_put(&spool, STREAM_FIRST_CPU + i / 13 % 2 * 2, page, 100));
		assert_ok(spool_put(&spool, STREAM_FIRST_CPU + i / 13 % 2 * 2, page + 100,
				    PAGE - 100));
	}
	assert_ok(spool_flush(&spool));
	assert_ok(spool_write(&spool, scratch_path("a.dat"), false,
			      &(struct dat_timing){ 7, .clock = "mono" }));
	assert_fails(spool_write(&spool, scratch_path("a.dat"), false, &(struct dat_timing){ 0 }),
		     "a.dat exists");
	spool_close(&spool);
	file = dat_open(open_trace_file(scratch_path("a.dat"), false), "a.dat");
	assert_non_null(file);
	assert_int_equal(file->buffers.at->cpus.count, 2);
	vec_for_each(data, &file->buffers.at->cpus) {
		struct unpacker unpacker = { 0 };
		struct dat_cursor cursor;

		assert_ok(dat_cursor_open(&cursor, file, file->buffers.at, data, &unpacker));
		for (unsigned int i = 0; i < 100; i++) {
			if (i / 13 % 2 * 2 == data->cpu)
				assert_true(dat_cursor_next(&cursor) == 1 &&
					    cursor.event.raw == 1000 + i);
		}
		assert_int_equal(dat_cursor_next(&cursor), 0);
		dat_cursor_close(&cursor);
		unpacker_free(&unpacker);
	}
	dat_close(file);
}

TEST(the_agent_does_nothing_out_of_turn)
{
	static const enum wire_type early[] = { WIRE_START, WIRE_FETCH, WIRE_PROBE, WIRE_PING, 99 };

	for (size_t i = 0; i < ARRAY_SIZE(early); i++) {
		put_empty_frame(&frames, WIRE_HELLO);
		put_empty_frame(&frames, early[i]);
		assert_fails(agent_serve(connection(true), -1, true), "unexpected frame");
		assert_ok(wire_receive(&(struct wire){ .fd = fds[1] }));
		assert_fails(wire_receive(&(struct wire){ .fd = fds[1] }),
			     "it reports: the host sent an unexpected");
		close(fds[0]);
		close(fds[1]);
	}
}

TEST(no_setting_names_a_path_or_ends_a_command)
{
	static const char *const patterns[] = { "..",	  "../x", "/etc", "a/b/c",
						"a:../b", "",	  "a b",  "-x" };
	struct trace_settings settings = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		struct choice choice = { .kind = TRIGGER_EVENT };

		snprintf(choice.text, sizeof(choice.text), "%s", patterns[i]);
		assert_fails(settings_add(&settings, &choice), "names no events");
	}
	assert_fails(settings_add(&settings, &(struct choice){ TRIGGER_WAKEUP, "a\" || 1", "", 1 }),
		     "without quotes");
	assert_fails(settings_add(&settings, &(struct choice){ TRIGGER_MARK, "a\nb", "", 0 }),
		     "one line");
	assert_ok(settings_add(&settings, &(struct choice){ CHOOSE_EVENT, "9p/9p_*", "", 0 }));
	vec_free(&settings.choices);
}

TEST(a_capture_never_gets_an_earlier_ones_place)
{
	char path[PATH_MAX];

	assert_ok(capture_directory_make(scratch_path("kept"), false, path));
	assert_string_equal(path, scratch_path("kept"));
	write_scratch("kept/trace-3.dat", "x", 1);
	assert_ok(capture_directory_make(scratch_path("kept"), false, path));
	assert_string_equal(path, scratch_path("kept/1"));
	write_scratch("kept/9", "x", 1);
	assert_ok(capture_directory_make(scratch_path("kept"), true, path));
	assert_string_equal(path, scratch_path("kept/10"));
	assert_fails(capture_directory_check(scratch_path("kept/9")), "-o");
}

TEST(cpu_lists)
{
	struct cpu_mask mask = { 0 };

	cpu_mask_add_list(&mask, "(null)");
	cpu_mask_add_list(&mask, "1-3,8,8190-9000");
	assert_int_equal(CPU_COUNT_S(sizeof(mask.sets), mask.sets), 6);
	assert_true(cpu_mask_has(&mask, 3) && cpu_mask_has(&mask, 8) && !cpu_mask_has(&mask, 4));
}

static int64_t plan_buffers(struct buffer_size *sizes, size_t count, int64_t budget_kb)
{
	int64_t total_kb = 0;

	buffer_sizes_plan(sizes, count, budget_kb, 1408);
	while (count--)
		total_kb += sizes[count].planned_kb;
	return total_kb;
}

TEST(each_buffer_is_sized_by_its_own_rate)
{
	const int64_t budget_kb = 1 << 20;
	struct buffer_size sizes[256] = { [7].needed_kb = 80000, [9].needed_kb = 40000 };

	/* An even split would give each 4 MiB, which is half a second of the ten wanted. */
	assert_within(plan_buffers(sizes, 256, budget_kb), budget_kb - 256, budget_kb);
	assert_int_equal(sizes[7].planned_kb, 160000);
	assert_int_equal(sizes[9].planned_kb, 80000);
	assert_within(sizes[0].planned_kb, 1408, 4096);

	/* With room to spare, the busiest thread can move to any CPU. */
	plan_buffers(sizes, 8, budget_kb);
	assert_int_equal(sizes[0].planned_kb, 80000);

	/* Without enough, both reach back about equally far. */
	assert_within(plan_buffers(sizes, 256, 100000), 99000, 100000);
	assert_within(sizes[7].planned_kb * 100 / sizes[9].planned_kb, 198, 201);
	assert_within(sizes[7].planned_kb, 49000, 51000);
}

TEST(a_fixed_buffer_keeps_its_size)
{
	struct buffer_size sizes[] = { { .now_kb = 1410, .needed_kb = 9000, .is_fixed = true },
				       { .now_kb = 1410, .needed_kb = 9000 } };

	assert_int_equal(plan_buffers(sizes, 2, 5000), 5000);
	assert_int_equal(sizes[0].planned_kb, 1410);
	plan_buffers(sizes, 2, 1000);
	assert_int_equal(sizes[1].planned_kb, BUFFER_MIN_KB);
}

#define MARKER_LINE(time, text) " app-7 [000] ..... " time ": tracing_mark_write: " text "\n"

TEST(each_marker_gets_its_own_text)
{
	struct marker_texts texts = { 0 };

	assert_ok(marker_texts_parse(
		&texts, strdup("# tracer: nop\n" MARKER_LINE("4.000001", "before the capture")
				       MARKER_LINE("5.000010", "a: 1") MARKER_LINE("5.000010", "b")
					       MARKER_LINE("5.000020", "c"))));
	assert_string_equal(marker_texts_take(&texts, 5000010100), "a: 1");
	assert_string_equal(marker_texts_take(&texts, 5000010400), "b");
	assert_string_equal(marker_texts_take(&texts, 5000021000), "c");
	assert_null(marker_texts_take(&texts, 5000030000));
	marker_texts_free(&texts);
}

TEST(an_overwritten_marker_gets_no_later_text)
{
	struct marker_texts texts = { 0 };

	assert_ok(marker_texts_parse(&texts, strdup(MARKER_LINE("9000", "kept"))));
	assert_null(marker_texts_take(&texts, 8000));
	assert_string_equal(marker_texts_take(&texts, 9050), "kept");
	marker_texts_free(&texts);
}

int main(void)
{
	return RUN_TESTS(CASE(a_guest_is_held_to_its_layout), CASE(a_guest_is_held_to_its_size),
			 CASE(a_guest_sends_one_trigger_and_no_other_news),
			 CASE(a_guest_without_triggers_cannot_end_a_recording),
			 CASE(nohup_is_respected), CASE(pages_keep_their_cpu_and_order),
			 CASE(the_agent_does_nothing_out_of_turn),
			 CASE(no_setting_names_a_path_or_ends_a_command),
			 CASE(a_capture_never_gets_an_earlier_ones_place), CASE(cpu_lists),
			 CASE(each_buffer_is_sized_by_its_own_rate),
			 CASE(a_fixed_buffer_keeps_its_size), CASE(each_marker_gets_its_own_text),
			 CASE(an_overwritten_marker_gets_no_later_text));
}
