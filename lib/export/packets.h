/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to export/: the two halves of the Perfetto writer. */
#ifndef EXPORT_PACKETS_H
#define EXPORT_PACKETS_H

#include "why/explain.h"
#include "export/protobuf.h"

/* The fields of Perfetto's TracePacket. */
enum packet_field {
	PACKET_FTRACE_EVENTS = 1,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_SYSTEM_INFO = 45,
	PACKET_COMPRESSED = 50,
	PACKET_TRACK_DESCRIPTOR = 60,
	PACKET_MACHINE = 98,
};

#define TRACE_PACKET 1

/* Ends with proto_end(). The host's packets have no machine. */
static inline size_t packet_begin(struct writer *out, size_t machine)
{
	size_t begin = proto_begin(out, TRACE_PACKET);

	proto_number(out, PACKET_SEQUENCE, machine + 1);
	if (machine)
		proto_number(out, PACKET_MACHINE, machine);
	return begin;
}

/* Each appends whole packets. All tracks are the host's, since Perfetto drops a flow between two
 * machines. */
void tracks_describe(struct writer *out, const struct replay *replay,
		     const struct event_logs *logs);
void tracks_add_state(struct writer *out, const struct replay *replay,
		      const struct replay_vcpu *vcpu, struct span time);
void tracks_add_outside_event(struct writer *out, const struct event_logs *logs,
			      const struct event_log *log, const struct log_event *event);
void tracks_add_episode(struct writer *out, const struct explanation *explanation, size_t rank);

#endif
