// SPDX-License-Identifier: LGPL-2.1-or-later
/* Live evidence, over socketpairs and against stand-ins. Nothing here traces. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"
#include "peer.h"
#include "probe/kvm.h"
#include "probe/prober.h"
#include "probe/responder.h"

static struct prober prober;
static int fds[2];

static void open_prober(const char *journal_directory, int64_t timeout_ns)
{
	struct prober_settings settings = {
		"3", CLOCK_NAME_TSC, journal_directory, NULL, SOURCES_ALL, 1, timeout_ns, 0, false
	};

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	assert_ok(prober_open(&prober, &settings));
}

static void close_prober(void)
{
	prober_close(&prober);
	close(fds[0]);
	close(fds[1]);
}

/* The guest sends @frames, which are freed, and hangs up. */
static void assert_refused(struct writer *frames, const char *words)
{
	open_prober(NULL, 60 * NS_PER_S);
	assert_int_equal(write(fds[1], frames->bytes.at, frames->bytes.count), frames->bytes.count);
	shutdown(fds[1], SHUT_WR);
	assert_fails(prober_probe(&prober, fds[0], 0), words);
	assert_int_equal(prober.tables.count, 0);
	close_prober();
	vec_free(&frames->bytes);
}

TEST(bad_frames_are_refused_with_the_cause)
{
	struct writer out = WRITER_INIT;
	size_t begin;

	put_string(&out, "GET / HTTP/1.1");
	assert_refused(&out, "does not speak");
	block_end(&out, frame_begin(&out, 1, WIRE_PONG));
	assert_refused(&out, "protocol version 1 meets version 2");
	frame_begin(&out, PEER_VERSION, WIRE_PONG);
	store_uint(out.bytes.at + 8, 4, true, 1U << 31);
	assert_refused(&out, "the limit is 8192");
	block_end(&out, frame_begin(&out, PEER_VERSION, WIRE_REPORT));
	assert_refused(&out, "unexpected frame");
	block_end(&out, frame_begin(&out, PEER_VERSION, WIRE_PONG));
	assert_refused(&out, "cut short");
	put_bytes(&out, "tsyn", 4);
	assert_refused(&out, "connection was closed");
	begin = frame_begin(&out, 9, WIRE_ERROR);
	put_string(&out, "no \033[2J clock\n");
	block_end(&out, begin);
	assert_refused(&out, "it reports: no ?[2J clock?");
}

TEST(a_silent_guest_is_given_up)
{
	open_prober(NULL, 50 * NS_PER_MS);
	assert_fails(prober_probe(&prober, fds[0], 0), "no answer for 50.0 ms");
	close_prober();
}

TEST(a_report_is_understood)
{
	struct writer out = WRITER_INIT;
	struct guest_report report;
	struct reader payload;

	put_guest_report(&out, "local", 6000);
	payload = reader_of(out.bytes.at + 12, out.bytes.count - 12);
	assert_ok(guest_report_get(&payload, &report));
	assert_int_equal(payload.left, 0);
	assert_string_equal(report.link.machine.clock, "local");
	assert_int_equal(scale_hz(&report.link.machine.scale), 2000000000);
	assert_int_equal(report.user_clocks[USER_TAI].clock_ns, 3000);
	assert_int_equal(report.exit_count, 1);
	assert_int_equal(report.exit_cycles[0].max, 7900);
	vec_free(&out.bytes);
}

static void *respond(void *data)
{
	struct responder responder = { 0 };
	int cpu = sched_getcpu();
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
	responder_open(&responder, data, 60 * NS_PER_S);
	while (!responder_serve(&responder, fds[1], cpu))
		;
	responder_close(&responder);
	return NULL;
}

TEST(round_trips_with_this_machine_enclose_an_offset_of_0)
{
	struct cpu_evidence evidence = { 0 };
	struct clock_fit solution = { 0 };
	sessions_t sessions = { 0 };
	pthread_t guest;
	int64_t cycles;

	open_prober(scratch_directory(), 60 * NS_PER_S);
	pthread_create(&guest, NULL, respond, CLOCK_NAME_TSC);
	assert_ok(prober_probe(&prober, fds[0], 0));
	assert_ok(prober_probe(&prober, fds[0], 0));
	shutdown(fds[0], SHUT_RDWR);
	pthread_join(guest, NULL);
	assert_int_equal(prober.tables.count, 1);

	assert_ok(journals_load(scratch_directory(), &sessions));
	assert_int_equal(sessions.count, 1);
	assert_int_equal(sessions.at[0].facts.rounds, 2);
	assert_int_equal(sessions.at[0].facts.file_key, prober.session.facts.file_key);
	assert_ok(session_evidence(sessions.at, 0, SOURCES_ALL, &evidence));
	assert_ok(clock_fit_find(&solution, &evidence, NULL, SPAN_EMPTY));
	cycles = sessions.at[0].cpus.at[0].rounds[SOURCE_ROUNDTRIP].at[1].lower.guest_raw;
	assert_true(span_is_bounded(clock_fit_at(&solution, cycles)));
	assert_true(span_holds(clock_fit_at(&solution, cycles), cycles));
	clock_fit_free(&solution);
	cpu_evidence_free(&evidence);
	sessions_free(&sessions);
	unlink(prober.journal.path);
	close_prober();
}

/* On its own thread, which it pins. The frames wait in the socket. */
static void *serve_ended_round(void *statuses)
{
	static struct responder responder;
	int cpu = sched_getcpu(), *status = statuses;
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
	responder_open(&responder, CLOCK_NAME_TSC, 60 * NS_PER_S);
	status[0] = responder_serve(&responder, fds[1], cpu);
	status[1] = responder_serve(&responder, fds[1], cpu + 1);
	status[2] = responder_serve(&responder, fds[1], 0);
	responder_close(&responder);
	return NULL;
}

TEST(a_report_for_all_cpus_ends_the_round_and_not_the_next)
{
	struct writer frames = WRITER_INIT;
	size_t begin = frame_begin(&frames, PEER_VERSION, 3);
	pthread_t guest;
	int status[3];

	put_zeros(&frames, 8);
	put_uint(&frames, 1, 4);
	block_end(&frames, begin);
	open_prober(NULL, 60 * NS_PER_S);
	assert_int_equal(write(fds[0], frames.bytes.at, frames.bytes.count), frames.bytes.count);
	shutdown(fds[0], SHUT_WR);
	pthread_create(&guest, NULL, serve_ended_round, status);
	pthread_join(guest, NULL);
	assert_ok(status[0]);
	/* There is no other frame, so whoever reads one fails. */
	assert_ok(status[1]);
	assert_int_equal(status[2], -1);
	vec_free(&frames.bytes);
	close_prober();
}

TEST(a_guest_side_error_reaches_the_host_as_text)
{
	pthread_t guest;

	open_prober(NULL, 60 * NS_PER_S);
	pthread_create(&guest, NULL, respond, "counter");
	assert_fails(prober_probe(&prober, fds[0], 0),
		     "it reports: the trace clock counter cannot be synchronized");
	pthread_join(guest, NULL);
	close_prober();
}

TEST(a_journal_stays_bounded_and_survives_a_torn_end)
{
	struct session session = { 0 };
	sessions_t sessions = { 0 };
	struct journal journal;

	journal_init(&journal, scratch_directory());
	assert_ok(session_set_cpus(&session, 1));
	for (int64_t round = 1; round <= 5000; round++) {
		session.facts.rounds = round;
		assert_ok(rounds_add(&session.cpus.at[0].rounds[SOURCE_KVM],
				     (struct round){ { round, round }, { round, round } }));
		assert_ok(journal_update(&journal, &session));
		assert_within(journal.size, 1, 400000);
	}
	assert_int_equal(truncate(journal.path, (off_t)journal.size - 5), 0);
	assert_ok(journals_load(scratch_directory(), &sessions));
	assert_int_equal(sessions.at[0].facts.rounds, 4999);
	assert_int_equal(vec_last(&sessions.at[0].cpus.at[0].rounds[SOURCE_KVM])->lower.host_raw,
			 4999);
	assert_fails(journal_parse((const uint8_t *)"tracesync journal\0\0\2", 20, &session),
		     "journal version 2");
	unlink(journal.path);
	sessions_free(&sessions);
	session_free(&session);
}

static void put_vcpu_file(const char *name, const char *text)
{
	char path[64];

	mkdir(scratch_path("70-9"), 0700);
	mkdir(scratch_path("70-9/vcpu4"), 0700);
	snprintf(path, sizeof(path), "70-9/vcpu4/%s", name);
	write_scratch(path, text, strlen(text));
}

TEST(kvm_numbers_are_inverted_and_checked)
{
	struct kvm_numbers numbers;

	assert_fails(kvm_read_numbers(scratch_directory(), 77, -1, &numbers), "shows no VM");
	put_vcpu_file("pid", "77\n");
	put_vcpu_file("tsc-offset", "-5000\n");
	assert_fails(kvm_read_numbers(scratch_directory(), 78, -1, &numbers),
		     "does not show this VM");
	assert_ok(kvm_read_numbers(scratch_directory(), 77, 4, &numbers));
	assert_int_equal(kvm_host_cycles(&numbers, 1000).min, 6000);
	assert_int_equal(kvm_host_cycles(&numbers, 1000).max, 6000);

	put_vcpu_file("guest_mode", "1\n");
	assert_fails(kvm_read_numbers(scratch_directory(), 77, 4, &numbers), "nested guest");
	put_vcpu_file("guest_mode", "0\n");

	/* Three quarters. */
	put_vcpu_file("tsc-scaling-ratio", "211106232532992\n");
	assert_fails(kvm_read_numbers(scratch_directory(), 77, 4, &numbers), "frac-bits");
	put_vcpu_file("tsc-scaling-ratio-frac-bits", "48\n");
	assert_ok(kvm_read_numbers(scratch_directory(), 77, 4, &numbers));
	assert_int_equal(kvm_host_cycles(&numbers, (INT64_C(3) << 50) - 5000).min, INT64_C(4)
											   << 50);
	put_vcpu_file("tsc-offset", "12x\n");
	assert_fails(kvm_read_numbers(scratch_directory(), 77, 4, &numbers), "not a whole number");
}

static struct tep_event *learn(struct tep_handle *tep, const char *name, int id, const char *first,
			       const char *second)
{
	struct tep_event *event = NULL;
	char format[512];

	snprintf(
		format, sizeof(format),
		"name: %s\nID: %d\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
		"\tfield:u32 %s;\toffset:8;\tsize:4;\tsigned:0;\n\tfield:u32 %s;\toffset:12;\tsize:4;\tsigned:0;\n\nprint fmt: \"x\"\n",
		name, id, first, second);
	tep_parse_format(tep, &event, format, strlen(format), "kvm");
	assert_non_null(event);
	return event;
}

static void see(struct exit_watch *watch, struct tep_event *event, uint64_t host_raw, uint32_t tid,
		uint32_t first, uint32_t second)
{
	uint32_t data[] = { 0, tid, first, second };

	watch_event(watch, event,
		    &(struct tep_record){ .ts = host_raw, .data = data, .size = sizeof(data) });
}

/* The guest's TSC is the host's, at 2 GHz, but the guest takes it for 0.2 % slower. */
TEST(a_guest_with_a_wrong_frequency_gets_its_true_rate)
{
	for (int variant = 0; variant < 4; variant++) {
		bool in_cycles = variant & 1;
		struct session session = {
			.facts = { .host = { "local", { .mult = 1000 << 20, .shift = 31 }, false },
				   .guest = { "local", { .mult = 1002 << 20, .shift = 31 }, false },
				   .kvm_rate = variant & 2 ? RATE_ONE : 0 }
		};
		int64_t guest_per_mille = in_cycles ? 1000 : 1002;

		if (in_cycles) {
			strcpy(session.facts.host.clock, CLOCK_NAME_TSC);
			strcpy(session.facts.guest.clock, CLOCK_NAME_TSC);
		}
		assert_ok(session_set_cpus(&session, 1));
		for (int64_t raw = NS_PER_S; raw <= 2 * NS_PER_S; raw += NS_PER_S) {
			int64_t guest_raw = raw / 1000 * guest_per_mille;

			assert_ok(rounds_add(&session.cpus.at[0].rounds[SOURCE_EXITS],
					     (struct round){ { guest_raw, raw - 500 },
							     { guest_raw, raw + 500 } }));
		}
		assert_within(scale_nearest(guest_per_mille * NS_PER_MS, session_rate(&session)),
			      NS_PER_S - 1, NS_PER_S + 1);
		session_free(&session);
	}
}

TEST(tagged_exits_are_told_from_all_others)
{
	struct tep_handle *tep = tep_alloc();
	static struct exit_watch watch;
	struct tag first;

	watch.entry = learn(tep, "kvm_entry", 1, "vcpu_id", "rip");
	watch.exit = learn(tep, "kvm_exit", 2, "reason", "rip");
	watch.cpuid = learn(tep, "kvm_cpuid", 3, "function", "index");
	assert_ok(watch_new_tag(&watch));
	first = watch.tag;
	assert_ok(watch_new_tag(&watch));
	assert_memory_not_equal(&first, &watch.tag, sizeof(first));

	see(&watch, watch.exit, 100, 7, 0, 0);
	see(&watch, watch.exit, 105, 8, 0, 0);
	see(&watch, watch.cpuid, 107, 8, watch.tag.leaf + 1, watch.tag.subleaf + 1);
	see(&watch, watch.cpuid, 110, 7, watch.tag.leaf + 2, watch.tag.subleaf);
	see(&watch, watch.entry, 115, 8, 1, 0);
	see(&watch, watch.entry, 120, 7, 4, 0);
	assert_int_equal(watch.tid, 7);
	assert_int_equal(watch.vcpu_id, 4);
	assert_int_equal(watch.exits[1].handled_host_raw, 0);
	assert_int_equal(watch.exits[2].host_raw.min, 100);
	assert_int_equal(watch.exits[2].host_raw.max, 120);
	assert_false(watch.contested);
	see(&watch, watch.cpuid, 130, 8, watch.tag.leaf + 3, watch.tag.subleaf);
	assert_true(watch.contested);
	tep_free(tep);
}

int main(void)
{
	return RUN_TESTS(CASE(bad_frames_are_refused_with_the_cause),
			 CASE(a_silent_guest_is_given_up), CASE(a_report_is_understood),
			 CASE(round_trips_with_this_machine_enclose_an_offset_of_0),
			 CASE(a_report_for_all_cpus_ends_the_round_and_not_the_next),
			 CASE(a_guest_side_error_reaches_the_host_as_text),
			 CASE(a_journal_stays_bounded_and_survives_a_torn_end),
			 CASE(kvm_numbers_are_inverted_and_checked),
			 CASE(a_guest_with_a_wrong_frequency_gets_its_true_rate),
			 CASE(tagged_exits_are_told_from_all_others));
}
