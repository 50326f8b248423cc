// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "clock/arch.h"
#include "probe/ptp.h"
#include "probe/responder.h"

/* Exits stop when this many in a row were no faster than the fastest, give or take a 64th. */
#define EXITS_PATIENCE 48

/* More than any host sends, so that a hostile one cannot keep a CPU busy. */
#define PINGS_MAX 1024

void responder_open(struct responder *responder, const char *clock, int64_t timeout_ns)
{
	responder->wire.timeout_ns = timeout_ns;
	responder->open_failure[0] = '\0';
	responder->is_round_over = false;
	responder->ptp_fd = ptp_open();
	if (responder->ptp_fd < 0)
		snprintf(responder->no_ptp, sizeof(responder->no_ptp), "%s", failure());
	if (sampler_open(&responder->sampler, clock, false))
		snprintf(responder->open_failure, sizeof(responder->open_failure), "%s", failure());
}

void responder_close(struct responder *responder)
{
	sampler_close(&responder->sampler);
	if (responder->ptp_fd >= 0)
		close(responder->ptp_fd);
}

/* trace-cmd ignores a failure to pin, and what we then measured would be another CPU's. */
static bool is_pinned_to(unsigned int cpu)
{
	cpu_set_t set[8];

	return !sched_getaffinity(0, sizeof(set), set) && CPU_COUNT_S(sizeof(set), set) == 1 &&
	       CPU_ISSET_S(cpu, sizeof(set), set);
}

static void run_exits(struct tag tag, struct guest_report *report)
{
	int64_t fastest_cycles = TIME_LIMIT;
	size_t improved = 0, count = 0;

	for (; HAVE_TAGGED_EXITS && tag.leaf &&
	       count < MIN(improved + EXITS_PATIENCE, WIRE_EXITS_MAX);
	     count++) {
		uint32_t leaf = TAG_LEAF_BASE | (tag.leaf & TAG_NONCE_MASK) | count;
		struct span cycles;

		cycles.min = counter_read();
		tagged_exit(leaf, tag.subleaf);
		cycles.max = counter_read();
		report->exit_cycles[count] = cycles;
		if (span_width(cycles) < fastest_cycles - fastest_cycles / 64) {
			fastest_cycles = span_width(cycles);
			improved = count;
		}
	}
	report->exit_count = count;
}

static void run_calls(const struct responder *responder, struct guest_report *report)
{
	if (responder->ptp_fd < 0)
		text_clean(report->no_calls, sizeof(report->no_calls), responder->no_ptp, SIZE_MAX);
	else if (ptp_call(responder->ptp_fd, report))
		text_clean(report->no_calls, sizeof(report->no_calls), failure(), SIZE_MAX);
}

static int read_clocks(struct sampler *sampler, unsigned int cpu, struct tag tag,
		       struct guest_report *report)
{
	if (sampler_begin(sampler))
		return -1;
	report->cycles.min = counter_read();
	run_exits(tag, report);
	sampler_mark(sampler);
	report->cycles.max = counter_read();
	sampler_read_user_clocks(sampler, report->user_clocks);
	if (sampler->instance.instance)
		instance_drain_marks(&sampler->instance, (int)cpu);
	return sampler_end(sampler, &report->link);
}

static int measure(struct responder *responder, unsigned int cpu, int64_t start_cpu_ns)
{
	struct guest_report *report = &responder->report;
	struct reader *request = &responder->wire.payload;
	struct writer payload = WRITER_INIT;
	unsigned int flags;
	struct tag tag;
	int ret = 0;

	tag.leaf = get_uint(request, 4);
	tag.subleaf = get_uint(request, 4);
	flags = get_uint(request, 1);
	report->call_count = report->exit_count = 0;
	report->no_calls[0] = '\0';
	/* First, since the host's bound grows with the time since it asked. */
	if (flags & MEASURE_CALLS)
		run_calls(responder, report);
	if (flags & MEASURE_BRIEF)
		report->cycles = span_of(counter_read());
	else
		ret = read_clocks(&responder->sampler, cpu, tag, report);
	if (!is_pinned_to(cpu))
		return wire_send(&responder->wire, WIRE_OFFLINE, NULL);
	if (ret)
		return -1;
	report->cpu_time_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
	responder->is_round_over = flags & MEASURE_ENDS_ROUND;
	guest_report_put(&payload, report);
	return wire_send(&responder->wire, WIRE_REPORT, &payload);
}

static int serve(struct responder *responder, unsigned int cpu)
{
	int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct wire *wire = &responder->wire;
	bool pinned = is_pinned_to(cpu);

	/* Its first call can sleep, which must not come between the probes and the markers. */
	if (pinned && !responder->open_failure[0] && !responder->sampler.machine.scale.mult &&
	    sampler_update_scale(&responder->sampler))
		return -1;
	for (int pings = 0; pings < PINGS_MAX; pings++) {
		struct writer payload = WRITER_INIT;

		if (wire_receive(wire))
			return -1;
		if (responder->open_failure[0])
			return fail("%s", responder->open_failure);
		if (!pinned)
			return wire_send(wire, WIRE_OFFLINE, NULL);
		if (wire->type == WIRE_MEASURE)
			return measure(responder, cpu, start_cpu_ns);
		if (wire->type != WIRE_PING)
			break;
		put_uint(&payload, 8, counter_read());
		if (wire_send(wire, WIRE_PONG, &payload))
			return -1;
	}
	return fail("the host sent an unexpected frame");
}

int responder_serve(struct responder *responder, int fd, unsigned int cpu)
{
	if (cpu && responder->is_round_over)
		return 0;
	responder->is_round_over = false;
	responder->wire.fd = fd;
	wire_start_exchange(&responder->wire);
	if (!serve(responder, cpu))
		return 0;
	wire_abandon(&responder->wire);
	return -1;
}
