// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "session/wire.h"

#define WIRE_MAGIC 0x7473796eU /* "tsyn" */
#define HEADER_SIZE 12
#define ERROR_TEXT_MAX 256

void wire_start_exchange(struct wire *wire)
{
	wire->deadline_ns = monotonic_ns() + wire->timeout_ns;
}

static int wait_for(struct wire *wire, short events)
{
	struct pollfd pollfd = { .fd = wire->fd, .events = events };
	int64_t left_ms = (wire->deadline_ns - monotonic_ns()) / NS_PER_MS;

	if (left_ms <= 0)
		return fail("no answer for %s", duration_text(wire->timeout_ns, 0).text);
	if (poll(&pollfd, 1, (int)MIN(left_ms, INT32_MAX)) < 0 && errno != EINTR)
		return fail("poll: %m");
	return 0;
}

static int transfer(struct wire *wire, uint8_t *data, size_t size, bool sending)
{
	while (size) {
		ssize_t done = sending ? send(wire->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
				       : recv(wire->fd, data, size, MSG_DONTWAIT);

		if (done > 0) {
			data += done;
			size -= done;
		} else if (!done) {
			return fail("the connection was closed");
		} else if (errno != EAGAIN && errno != EINTR) {
			return fail("the connection was lost (%m)");
		} else if (wait_for(wire, sending ? POLLOUT : POLLIN)) {
			return -1;
		}
	}
	return 0;
}

int wire_send(struct wire *wire, enum wire_type type, struct writer *payload)
{
	struct writer frame = WRITER_INIT;
	size_t begin;
	int ret;

	put_uint(&frame, 4, WIRE_MAGIC);
	put_uint(&frame, 2, WIRE_VERSION);
	put_uint(&frame, 2, type);
	begin = block_begin(&frame);
	if (payload) {
		put_bytes(&frame, payload->bytes.at, payload->bytes.count);
		frame.failed |= payload->failed;
		vec_free(&payload->bytes);
	}
	block_end(&frame, begin);
	ret = frame.failed ? -1 : transfer(wire, frame.bytes.at, frame.bytes.count, true);
	vec_free(&frame.bytes);
	return ret;
}

int wire_receive(struct wire *wire)
{
	struct reader header = reader_of(wire->buffer, HEADER_SIZE);
	char text[ERROR_TEXT_MAX];
	unsigned int version;
	size_t size;

	if (transfer(wire, wire->buffer, HEADER_SIZE, false))
		return -1;
	if (get_uint(&header, 4) != WIRE_MAGIC)
		return fail("the other end does not speak tracesync's protocol");
	version = get_uint(&header, 2);
	wire->type = get_uint(&header, 2);
	size = get_uint(&header, 4);
	if (size > WIRE_PAYLOAD_MAX)
		return fail("the other end sent a frame of %zu bytes; the limit is %d", size,
			    WIRE_PAYLOAD_MAX);
	if (transfer(wire, wire->buffer, size, false))
		return -1;
	wire->payload = reader_of(wire->buffer, size);
	/* The header and this type are the same in every version. */
	if (wire->type == WIRE_ERROR) {
		get_text(&wire->payload, text, sizeof(text));
		return fail("it reports: %s", text);
	}
	if (version != WIRE_VERSION)
		return fail("protocol version %u meets version %d; install the same tracesync on "
			    "host and guest",
			    version, WIRE_VERSION);
	return 0;
}

void wire_abandon(struct wire *wire)
{
	struct writer payload = WRITER_INIT;
	char reason[FAILURE_MAX];

	snprintf(reason, sizeof(reason), "%s", failure());
	put_string(&payload, reason);
	wire->deadline_ns = 0;
	wire_send(wire, WIRE_ERROR, &payload);
	shutdown(wire->fd, SHUT_RDWR);
	failure_set("%s", reason);
}

static void put_readings(struct writer *writer, const struct reading *readings, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		put_span(writer, readings[i].cycles);
		put_uint(writer, 8, readings[i].clock_ns);
	}
}

static void get_readings(struct reader *reader, struct reading *readings, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		readings[i].cycles = get_span(reader);
		readings[i].clock_ns = get_time(reader);
	}
}

void guest_report_put(struct writer *writer, const struct guest_report *report)
{
	clock_info_put(writer, &report->link.machine);
	put_readings(writer, report->link.readings, INSTANCE_MARKS);
	put_span(writer, report->cycles);
	put_readings(writer, report->user_clocks, USER_CLOCK_COUNT);
	put_uint(writer, 8, report->cpu_time_ns);
	put_uint(writer, 4, report->exit_count);
	for (size_t i = 0; i < report->exit_count; i++)
		put_span(writer, report->exit_cycles[i]);
	put_string(writer, report->no_calls);
	put_uint(writer, 4, report->call_count);
	put_readings(writer, report->calls, report->call_count);
}

int guest_report_get(struct reader *reader, struct guest_report *report)
{
	clock_info_get(reader, &report->link.machine);
	get_readings(reader, report->link.readings, INSTANCE_MARKS);
	report->cycles = get_span(reader);
	get_readings(reader, report->user_clocks, USER_CLOCK_COUNT);
	report->cpu_time_ns = get_time(reader);
	report->exit_count = get_count(reader, 16, WIRE_EXITS_MAX);
	for (size_t i = 0; i < report->exit_count; i++)
		report->exit_cycles[i] = get_span(reader);
	get_text(reader, report->no_calls, sizeof(report->no_calls));
	report->call_count = get_count(reader, 24, WIRE_CALLS_MAX);
	get_readings(reader, report->calls, report->call_count);
	if (reader->failed || !report->link.machine.scale.mult)
		return fail("its report makes no sense; its counter may be beyond 2^62");
	return 0;
}
