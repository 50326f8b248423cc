// SPDX-License-Identifier: LGPL-2.1-or-later
/* The targets that read what a guest sends, what the plugin left, and what users bring. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../sim/datfile.h"
#include "../unit/peer.h"
#include "fuzz.h"
#include "import/log.h"
#include "probe/prober.h"

#define CPUS 2
#define FRAMES_BYTES_MAX 100000

/* The host's end over a socketpair in which all that the guest will ever send is waiting. */
static void probe(struct prober *prober, const char *journal_directory, const uint8_t *data,
		  size_t size)
{
	struct prober_settings settings = { "3",	 CLOCK_NAME_TSC, journal_directory, NULL,
					    SOURCES_ALL, CPUS,		 NS_PER_S,	    0,
					    true };
	static const struct counter_scale scale = { .mult = 1 << 30, .shift = 31 };
	int fds[2];

	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, fds) && !prober_open(prober, &settings));
	MUST(write(fds[1], data, MIN(size, FRAMES_BYTES_MAX)) >= 0 && !shutdown(fds[1], SHUT_WR));
	/* Measuring it would take 20 ms a run. */
	prober->sampler.machine.scale = scale;
	prober->sampler.baseline.cycles = span_of(0);
	prober->sampler.baseline_cpu = -1;
	for (unsigned int cpu = 0; cpu < 8 && !prober_probe(prober, fds[0], cpu % CPUS); cpu++)
		;
	close(fds[0]);
	close(fds[1]);
}

static void prepare_wire(const char *scratch)
{
	(void)scratch;
	for (int variant = 0; variant < 8; variant++) {
		struct writer frames = WRITER_INIT;

		for (int exchange = 0; exchange < 2 * CPUS; exchange++)
			put_guest_exchange(&frames, variant % 2 ? "local" : CLOCK_NAME_TSC,
					   6 + variant / 2, 1000000 + exchange * 500000);
		add_seed(frames.bytes.at, frames.bytes.count);
		vec_free(&frames.bytes);
	}
}

static void run_wire(const uint8_t *data, size_t size)
{
	static struct prober prober;

	probe(&prober, NULL, data, size);
	for (const char *at = prober.session.facts.failure; *at; at++)
		MUST((unsigned char)*at >= ' ' && *at != 0x7f);
	prober_close(&prober);
}

const struct fuzz_target wire_target = { "wire", prepare_wire, run_wire };

static void prepare_journal(const char *scratch)
{
	struct session session = {
		.facts = { "3", .host = { CLOCK_NAME_TSC, { .mult = 1 << 30, .shift = 31 }, false },
			   .guest = { "local",
				      { .mult = 1 << 30, .shift = 31, .from_page = true },
				      false } }
	};
	static uint8_t bytes[1 << 16];
	struct journal journal;
	int fd;

	journal_init(&journal, scratch);
	MUST(!session_set_cpus(&session, CPUS));
	for (int64_t ns = NS_PER_S; ns < 4 * NS_PER_S; ns += NS_PER_S) {
		struct round round = { { ns, 2 * ns + 100 }, { ns, 2 * ns + 900 } };

		session.cpus.at[0].tid = 77;
		for (int source = 0; source < LIVE_SOURCES; source++)
			MUST(!rounds_add(&session.cpus.at[0].rounds[source], round));
		for (int clock = 0; clock < USER_CLOCK_COUNT; clock++)
			MUST(!rounds_add(&session.relations.rounds[clock], round));
		MUST(!session_add_step(&session.cpus.at[0],
				       (struct tsc_step){ 2 * ns + 5000, 30 }) &&
		     !journal_update(&journal, &session));
	}
	fd = open(journal.path, O_RDONLY);
	MUST(read(fd, bytes, sizeof(bytes)) > 0 && !close(fd) && !unlink(journal.path));
	add_seed(bytes, journal.size);
	session_free(&session);
}

static void run_journal(const uint8_t *data, size_t size)
{
	struct cpu_evidence evidence = { 0 };
	struct clock_fit solution = { 0 };
	struct session session = { 0 };
	bool parsed = !journal_parse(data, size, &session);
	clock_map_t table = { 0 };

	for (size_t cpu = 0; parsed && cpu < session.cpus.count; cpu++) {
		if (!session_evidence(&session, cpu, SOURCES_ALL, &evidence) &&
		    !clock_fit_find(&solution, &evidence, NULL, SPAN_EMPTY) && solution.map.count)
			map_compile(&solution.map, (struct span){ 0, 5 * NS_PER_S }, 2, 1000,
				    &table);
		cpu_evidence_free(&evidence);
	}
	for (int clock = 0; parsed && clock < USER_CLOCK_COUNT; clock++)
		relation_evidence(&session.relations, &session.facts.guest, clock,
				  &evidence.sources[0]);
	vec_free(&table);
	cpu_evidence_free(&evidence);
	clock_fit_free(&solution);
	session_free(&session);
}

const struct fuzz_target journal_target = { "journal", prepare_journal, run_journal };

static void prepare_log(const char *scratch)
{
	static const char *const seeds[] = {
		"time,cpu,pid,text\n1.5,0,12,\"a, \"\"b\"\"\nc\"\n2,1,,x\n",
		"\xef\xbb\xbfMy events\r\n\r\nTime (\xc2\xb5s);TID;Size\r\n1.234.567,5;3.0;4\xc2\xa0\r\n",
		"# tsc\tmsg\n12'345'678\tstart\n",
		"1000,first\n2000,second",
		"[  100.002000] host unit[12]: text\n<6>[    1.5] x\n",
		"2026-01-01T10:00:00.123456+01:00 host kernel: text\n",
		"490@1700000000.002000:event 1\n",
		"[pid  12] 1700000000.5 read(3) = 1\n",
		"{\"time\":1.25,\"cpu\":0,\"msg\":\"a\",\"more\":[1]}\n{\"@timestamp\":\"2026-01-01 10:00:00Z\"}\n",
		"# header\n   nginx  12/13 [001]  45.000000123:  250000 cpu-clock:  ffff sym\n\tffff caller\n\n",
	};

	(void)scratch;
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		add_seed(seeds[i], strlen(seeds[i]));
}

static void run_log(const uint8_t *data, size_t size)
{
	struct event_log log = { .counts_cycles = size % 4 == 3 };
	char *text = calloc(size + 1, 1);
	notes_t notes = { 0 };

	MUST(text);
	memcpy(text, data, size);
	log_parse(&log, text, size, &notes);
	notes_free(&notes);
	vec_for_each(event, &log.events) {
		MUST(event->time >= 0 && time_is_valid(event->time));
		for (const char *at = log_event_text(&log, event); *at; at++)
			MUST((unsigned char)*at >= ' ' && *at != 0x7f);
	}
	log_free(&log);
	free(text);
}

const struct fuzz_target log_target = { "log", prepare_log, run_log };

static void prepare_ctf(const char *scratch)
{
	(void)scratch;
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		struct writer packets = { .big_endian = big_endian };

		for (int i = 0; i < 2; i++) {
			put_uint(&packets, 4, 0x75d11d57);
			put_zeros(&packets, 20);
			put_uint(&packets, 4, 400);
			put_uint(&packets, 4, 512);
			put_zeros(&packets, 32);
		}
		add_seed(packets.bytes.at, packets.bytes.count);
		vec_free(&packets.bytes);
	}
}

static void run_ctf(const uint8_t *data, size_t size)
{
	int fd = file_with(data, size);

	check_ctf_metadata(fd, size);
	close(fd);
}

const struct fuzz_target ctf_target = { "ctf", prepare_ctf, run_ctf };
