/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Our messages, on trace-cmd's sync connection or on our own; docs/formats.md has the layout.
 * Either end may be hostile, so every length is checked and every wait ends.
 */
#ifndef SESSION_WIRE_H
#define SESSION_WIRE_H

#include "clock/sampler.h"

#define WIRE_VERSION 2
#define WIRE_PAYLOAD_MAX 8192
#define WIRE_CALLS_MAX 4 /* of the KVM clock device, for one CPU */
#define WIRE_EXITS_MAX 256 /* the low byte of a leaf numbers them */

/* The upper half of the CPUID leaves that are set aside for hypervisors. None is in use. */
#define TAG_LEAF_BASE 0x48000000U
#define TAG_NONCE_MASK 0x07ffff00U

enum wire_type {
	WIRE_PING = 1, /* host: answer with a pong */
	WIRE_PONG,
	WIRE_MEASURE, /* host: run tagged exits and report */
	WIRE_REPORT,
	WIRE_OFFLINE, /* guest: this CPU cannot be probed */
	WIRE_ERROR, /* either: text, after which the connection is dead */

	/* Only on our own connection. The host asks, and the guest answers with the same type. */
	WIRE_HELLO = 16,
	WIRE_CLOCK, /* the trace clock, before any probe */
	WIRE_PROBE, /* move to a CPU; that CPU's pings and report follow */
	WIRE_START,
	WIRE_HEARTBEAT,
	WIRE_STOP,
	WIRE_FETCH, /* answered after any number of WIRE_DATA */
	WIRE_DATA,
	WIRE_TRIGGER, /* guest, unasked and at most once: it has stopped tracing */
	WIRE_FACTS, /* answered with the next part of them, or with nothing at their end */
};

/* What a WIRE_MEASURE asks for besides. */
enum measure_flag {
	MEASURE_CALLS = 1, /* calls to the KVM clock device */
	MEASURE_BRIEF = 2, /* no new readings of the other clocks: the last report's will do */
	MEASURE_ENDS_ROUND =
		4, /* the report stands for all CPUs, so no frames follow for the rest */
};

struct wire {
	int fd;
	int64_t timeout_ns; /* for one CPU's whole exchange */
	int64_t deadline_ns;
	enum wire_type type;
	struct reader payload; /* of the latest frame */
	uint8_t buffer[WIRE_PAYLOAD_MAX];
};

struct tag {
	uint32_t leaf; /* of the first exit; 0 asks for none */
	uint32_t subleaf;
};

struct guest_report {
	struct clock_link link;
	struct span cycles; /* around the exits and the markers */
	struct reading user_clocks[USER_CLOCK_COUNT];
	int64_t cpu_time_ns; /* that this CPU's exchange cost the guest */
	size_t exit_count;
	struct span exit_cycles[WIRE_EXITS_MAX];
	size_t call_count;
	struct reading
		calls[WIRE_CALLS_MAX]; /* the host's CLOCK_REALTIME, by the guest's counter */
	char no_calls[160]; /* why there are none */
};

void wire_start_exchange(struct wire *wire);

/* Sends and frees @payload, which may be NULL. */
int wire_send(struct wire *wire, enum wire_type type, struct writer *payload);

/* A WIRE_ERROR fails, with its text as the reason. */
int wire_receive(struct wire *wire);

/* Tell the other end failure(), and close the connection for every process that shares it. */
void wire_abandon(struct wire *wire);

void guest_report_put(struct writer *writer, const struct guest_report *report);
int guest_report_get(struct reader *reader, struct guest_report *report);

#endif
