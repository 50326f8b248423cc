// SPDX-License-Identifier: LGPL-2.1-or-later
/* Perfetto's tracks: under each guest its vCPUs' states and its worst episodes, and the outside
 * events. */
#include "export/packets.h"

enum descriptor_field {
	DESCRIPTOR_UUID = 1,
	DESCRIPTOR_NAME = 2,
	DESCRIPTOR_PARENT = 5,
	DESCRIPTOR_CHILD_ORDERING = 11,
	DESCRIPTOR_RANK = 12,
};

#define ORDERING_EXPLICIT 3

enum track_event_field {
	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_TRACK = 11,
	EVENT_NAME = 23,
	EVENT_FLOW = 47,
};

enum track_event_type {
	SLICE_BEGIN = 1,
	SLICE_END,
	INSTANT,
};

enum annotation_field {
	ANNOTATION_INTEGER = 4,
	ANNOTATION_STRING = 6,
	ANNOTATION_NAME = 10,
};

enum track_kind {
	TRACK_OF_VM = 1,
	TRACK_OF_VCPU,
	TRACK_OF_LOG,
	TRACK_OF_EPISODE,
};

struct track_event {
	uint64_t track, flow; /* 0 for no flow */
	struct span time; /* an instant's is empty, and starts at its time */
	const char *name;
	const char *annotations[2][2]; /* names, and values or NULL */
	int64_t error_ns; /* or 0 */
};

static uint64_t uuid_of(enum track_kind kind, size_t major, size_t minor)
{
	return (uint64_t)minor << 24 | major << 3 | kind;
}

static uint64_t vm_track(const struct replay *replay, const struct vm *vm)
{
	return vm ? uuid_of(TRACK_OF_VM, vm - replay->vms.at, 0) : 0;
}

static uint64_t vcpu_track(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	return uuid_of(TRACK_OF_VCPU, vcpu->vm - replay->vms.at, vcpu->cpu);
}

PRINTF_LIKE(5, 6)
static void describe(struct writer *out, uint64_t uuid, uint64_t parent, size_t rank,
		     const char *format, ...)
{
	size_t packet = packet_begin(out, 0),
	       descriptor = proto_begin(out, PACKET_TRACK_DESCRIPTOR);
	char name[400];

	FORMAT_INTO(name, format);
	proto_number(out, DESCRIPTOR_UUID, uuid);
	proto_string(out, DESCRIPTOR_NAME, name);
	if (parent)
		proto_number(out, DESCRIPTOR_PARENT, parent);
	proto_number(out, DESCRIPTOR_CHILD_ORDERING, ORDERING_EXPLICIT);
	proto_number(out, DESCRIPTOR_RANK, rank);
	proto_end(out, descriptor);
	proto_end(out, packet);
}

static void put_details(struct writer *out, const struct track_event *event)
{
	size_t begin;

	proto_string(out, EVENT_NAME, event->name);
	if (event->flow)
		proto_fixed64(out, EVENT_FLOW, event->flow);
	for (size_t i = 0; i < ARRAY_SIZE(event->annotations); i++) {
		if (!event->annotations[i][1])
			continue;
		begin = proto_begin(out, EVENT_ANNOTATION);
		proto_string(out, ANNOTATION_NAME, event->annotations[i][0]);
		proto_string(out, ANNOTATION_STRING, event->annotations[i][1]);
		proto_end(out, begin);
	}
	if (!event->error_ns)
		return;
	begin = proto_begin(out, EVENT_ANNOTATION);
	proto_string(out, ANNOTATION_NAME, "error_ns");
	proto_number(out, ANNOTATION_INTEGER, event->error_ns);
	proto_end(out, begin);
}

static void put_edge(struct writer *out, const struct track_event *event,
		     enum track_event_type type)
{
	size_t packet = packet_begin(out, 0), begin;

	proto_number(out, PACKET_TIMESTAMP,
		     MAX(type == SLICE_END ? event->time.max : event->time.min, 0));
	begin = proto_begin(out, PACKET_TRACK_EVENT);
	proto_number(out, EVENT_TYPE, type);
	proto_number(out, EVENT_TRACK, event->track);
	if (type != SLICE_END)
		put_details(out, event);
	proto_end(out, begin);
	proto_end(out, packet);
}

static void put_slice(struct writer *out, const struct track_event *event)
{
	put_edge(out, event, SLICE_BEGIN);
	put_edge(out, event, SLICE_END);
}

void tracks_describe(struct writer *out, const struct replay *replay, const struct event_logs *logs)
{
	vec_for_each(vm, &replay->vms) {
		if (vm->selected)
			describe(out, vm_track(replay, vm), 0, vm - replay->vms.at, "guest %s",
				 vm->name);
		vec_for_each(vcpu, &vm->cpus) {
			if (vcpu->selected)
				describe(out, vcpu_track(replay, vcpu), vm_track(replay, vm),
					 vcpu->cpu, "%s vCPU %d state", vm->name, vcpu->number);
		}
	}
	vec_for_each(log, &logs->logs)
		describe(out, uuid_of(TRACK_OF_LOG, log - logs->logs.at, 0), 0, replay->vms.count,
			 "%s: %s", machine_name(replay->recording, log->clock.machine), log->name);
}

void tracks_add_state(struct writer *out, const struct replay *replay,
		      const struct replay_vcpu *vcpu, struct span time)
{
	const char *reason = vcpu->exit.reason < 0
				     ? NULL
				     : names_text(&replay->reasons.names, vcpu->exit.reason);
	bool is_named_by_reason = reason && vcpu->state == STATE_HANDLING;
	struct short_text detail = detail_text(vcpu->exit.detail);

	put_slice(out, &(struct track_event){
			       vcpu_track(replay, vcpu), 0, time,
			       is_named_by_reason ? reason : state_name(vcpu->state),
			       .annotations = { { "reason", is_named_by_reason ? NULL : reason },
						{ "detail", reason && detail.text[0] ? detail.text
										     : NULL } } });
}

void tracks_add_outside_event(struct writer *out, const struct event_logs *logs,
			      const struct event_log *log, const struct log_event *event)
{
	const char *text = log_event_text(log, event);

	put_edge(out,
		 &(struct track_event){
			 uuid_of(TRACK_OF_LOG, log - logs->logs.at, 0),
			 0,
			 { event->time, -TIME_LIMIT },
			 *text ? text : log->name,
			 .annotations = { { "error",
					    event->error < TIME_LIMIT ? NULL : "unknown" } },
			 .error_ns = event->error < TIME_LIMIT ? event->error : 0 },
		 INSTANT);
}

static bool shares_lane(const struct step *a, const struct step *b)
{
	return a->machine == b->machine && a->task == b->task;
}

/* Each thread has a lane, which is named after its first piece. One flow runs through every change
 * of lane. */
static void put_pieces(struct writer *out, const struct explanation *explanation,
		       const steps_t *pieces, size_t number)
{
	uint64_t parent = uuid_of(TRACK_OF_EPISODE, number, 0);

	vec_for_each(piece, pieces) {
		const struct step *first = pieces->at;
		bool is_joint = (piece > pieces->at && !shares_lane(piece - 1, piece)) ||
				(piece < vec_last(pieces) && !shares_lane(piece, piece + 1));
		struct short_text cause = cause_text(explanation->replay, piece);
		const char *task = replay_name(explanation->replay, piece->task);
		uint64_t lane;

		while (!shares_lane(first, piece))
			first++;
		lane = uuid_of(TRACK_OF_EPISODE, number, first - pieces->at + 1);
		if (first == piece)
			describe(out, lane, parent, first - pieces->at, "%s: %s",
				 machine_name(explanation->replay->recording, piece->machine),
				 task ? task : "(unknown)");
		put_slice(out, &(struct track_event){ lane,
						      is_joint || piece == pieces->at ||
								      piece == vec_last(pieces)
							      ? parent
							      : 0,
						      piece->time, step_state_name(piece->state),
						      .annotations = { { "cause", cause.text } } });
	}
}

void tracks_add_episode(struct writer *out, const struct explanation *explanation, size_t rank)
{
	const struct explained *explained = &explanation->worst.at[rank];
	const struct episode *episode = &explained->episode;
	const struct replay *replay = explanation->replay;
	size_t number = rank * 2 + (explanation->query.kind == EPISODE_BLOCK);
	const char *kind =
		explanation->query.kind == EPISODE_BLOCK ? "slow block request" : "late wakeup";
	uint64_t track = uuid_of(TRACK_OF_EPISODE, number, 0);
	struct long_text cause = episode_text(replay, explained);
	char name[256];

	snprintf(name, sizeof(name), "%s of %s: %s%s", kind,
		 task_name(replay, episode->machine, &episode->task).text,
		 episode_is_estimate(episode) ? "at most " : "",
		 duration_text(span_width(episode->time), 0).text);
	describe(out, track, vm_track(replay, episode->vm), DAT_CPUS_MAX + number, "%s %zu", kind,
		 rank + 1);
	put_slice(out, &(struct track_event){ track, 0, episode->time, name,
					      .annotations = { { "cause", cause.text } } });
	put_pieces(out, explanation, &explained->pieces, number);
}
