// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Packets between a host's tap and a guest. No field names a packet on both sides. But each queue
 * keeps its order, so a packet is the oldest of its queue that has its length.
 */
#include "why/finder.h"

#define ETHERNET_HEADER_BYTES 14

/* Neither a tap's ring nor a virtqueue drops a packet while it holds fewer than this. */
#define RING_MIN 256

/* Past these, the oldest packets and the further devices are left out. */
#define WAITING_MAX 4096
#define DEVICES_MAX 1024

/* Past this many sockets with unread data, a further packet's episode ends in the guest's stack. */
#define UNREAD_MAX 256

struct packet {
	int64_t sent;
	int64_t delivered; /* into the guest's memory; TIME_LIMIT until then */
	uint64_t address, drops;
	uint32_t length;
	int queue;
	int32_t pid; /* that sent it, in a guest; or that delivered it, on the host */
	int cpu;
};

/* What a device of the host has sent, or a guest. */
struct ring {
	const struct vm *vm; /* at its other end, or that has sent; NULL if none is known */
	bool is_outbound, may_have_dropped;
	VEC(struct packet) waiting; /* the oldest first */
};

/* An inbound packet that its guest has taken. */
struct arrival {
	struct episode episode;
	int woken_count; /* in the same poll, while that lasts */
	int32_t reader; /* once that has ended, or 0 */
	uint64_t socket; /* the cookie of the TCP socket that holds it, or 0 */
};

struct packets {
	VEC(struct ring) rings;
	struct index ring_by_name;
	VEC(struct arrival) arrivals;
	struct {
		size_t ring;
		int cpu; /* or -1 */
	} just_sent;
	struct {
		uint64_t address, device;
	} last_received;
};

static uint64_t device_of(const struct event_kind *kind, const struct dat_cursor *cursor)
{
	/* The place of a string: its length, then its offset. */
	uint64_t place = event_field(kind, cursor, PACKET_DEVICE), offset = place & UINT16_MAX,
		 length = place >> 16;

	return offset + length <= cursor->event.size
		       ? text_hash(0, (const char *)cursor->event.data + offset, length)
		       : 0;
}

static struct ring *ring_of(struct packets *packets, uint64_t key)
{
	return index_item(&packets->ring_by_name,
			  packets->rings.count < DEVICES_MAX ||
					  index_find(&packets->ring_by_name, key) != INDEX_NONE
				  ? key
				  : 0,
			  &packets->rings, (struct ring){ 0 });
}

static void find_oldest(struct episode_finder *finder)
{
	finder->oldest_packet = TIME_LIMIT;
	vec_for_each(ring, &finder->packets->rings) {
		if (ring->vm && ring->waiting.count)
			finder->oldest_packet = MIN(finder->oldest_packet, ring->waiting.at->sent);
	}
	vec_for_each(arrival, &finder->packets->arrivals)
		finder->oldest_packet = MIN(finder->oldest_packet, arrival->episode.time.min);
	keep_oldest(finder);
}

static void take_out(struct ring *ring, struct packet *packet)
{
	memmove(packet, packet + 1,
		(--ring->waiting.count - (packet - ring->waiting.at)) * sizeof(*packet));
	ring->may_have_dropped &= ring->waiting.count > 0;
}

/* A packet that is never seen to arrive would be taken for a later one, and that for the next. */
static bool is_receiver_seen(const struct replay *replay, const struct ring *ring)
{
	const span_set_t *lost = &replay->machines.at[ring->vm->machine].lost;

	return span_holds(ring->vm->span, replay->time) && replay->time >= replay->unseen_until &&
	       !(lost->count && replay->time < vec_last(lost)->max);
}

static int see_sent(struct episode_finder *finder, const struct event_kind *kind,
		    const struct lane *lane)
{
	const struct replay *replay = finder->replay;
	const struct dat_cursor *cursor = &lane->cursor;
	const struct vm *sender = replay->machines.at[lane->tag].vm;
	struct packets *packets = finder->packets;
	struct ring *ring = ring_of(packets, sender ? lane->tag : device_of(kind, cursor));
	bool is_loopback = device_of(kind, cursor) == text_hash(0, "lo", sizeof("lo"));

	if (!ring)
		return -1;
	ring->vm = sender ?: ring->vm;
	ring->is_outbound = sender;
	packets->just_sent.ring = ring - packets->rings.at;
	packets->just_sent.cpu = sender ? -1 : (int)cursor->cpu;
	if (is_loopback || (ring->vm && !is_receiver_seen(replay, ring)))
		return 0;
	if (ring->waiting.count == WAITING_MAX)
		take_out(ring, ring->waiting.at);
	ring->may_have_dropped |= ring->waiting.count >= WAITING_MAX - 1 ||
				  (ring->waiting.count >= RING_MIN && !replay->shows_drops);
	return vec_push(&ring->waiting,
			(struct packet){ replay->time, TIME_LIMIT,
					 event_field(kind, cursor, PACKET_ADDRESS), 0,
					 (uint32_t)event_field(kind, cursor, PACKET_LENGTH),
					 (int)event_field(kind, cursor, PACKET_QUEUE),
					 dat_event_pid(&cursor->event, cursor->big_endian),
					 (int)cursor->cpu });
}

/* A receiver counts its queues from 1, and has taken the Ethernet header off. */
static bool may_be(const struct packet *packet, const struct event_kind *kind,
		   const struct dat_cursor *cursor)
{
	int queue = (int)event_field(kind, cursor, PACKET_QUEUE);

	return packet->length == event_field(kind, cursor, PACKET_LENGTH) + ETHERNET_HEADER_BYTES &&
	       (!queue || packet->queue == queue - 1);
}

/* Returns whether there is such a packet, which then leaves its ring. */
static bool match(struct episode_finder *finder, const struct vm *vm, const struct event_kind *kind,
		  const struct lane *lane, struct episode *episode)
{
	struct packet *oldest = NULL;
	struct ring *from = NULL;
	int64_t latest = -TIME_LIMIT;
	bool is_in_doubt = false;

	vec_for_each(ring, &finder->packets->rings) {
		struct packet *first = NULL;

		for (size_t i = 0;
		     ring->vm == vm && ring->is_outbound == !lane->tag && i < ring->waiting.count;
		     i++) {
			struct packet *packet = &ring->waiting.at[i];

			if (packet->sent < vm->span.min || !may_be(packet, kind, &lane->cursor))
				continue;
			first = first ?: packet;
			latest = MAX(latest, packet->sent);
			if (!ring->may_have_dropped)
				break;
		}
		is_in_doubt |= first && (oldest || ring->may_have_dropped);
		if (first && (!oldest || first->sent < oldest->sent)) {
			oldest = first;
			from = ring;
		}
	}
	if (!oldest)
		return false;
	*episode = episode_of(EPISODE_PACKET, vm->machine, from->is_outbound ? oldest->pid : NO_PID,
			      from->is_outbound ? oldest->cpu : (int)lane->cursor.cpu,
			      (struct wakeup){ oldest->sent, oldest->sent, latest, oldest->sent },
			      finder->replay->time);
	episode->is_outbound = from->is_outbound;
	episode->drops = oldest->drops;
	episode->doubt =
		is_in_doubt
			? "record with --profile net, and with one network device busy, to tell this packet from others of its length"
			: NULL;
	episode->link = (struct slice){ .due = oldest->delivered,
					.pid = oldest->pid,
					.cpu = (int16_t)episode->cpu,
					.name = NO_NAME,
					.flags = SLICE_SOFTIRQ,
					.link = LINK_INJECTION };
	take_out(from, oldest);
	return true;
}

/* A bridge passes the same packet on to itself, and a softirq's packets are not the thread's. */
static int see_outbound(struct episode_finder *finder, const struct event_kind *kind,
			const struct lane *lane)
{
	const struct dat_cursor *cursor = &lane->cursor;
	const struct thread *thread = replay_describe(
		finder->replay, 0, dat_event_pid(&cursor->event, cursor->big_endian));
	uint64_t address = event_field(kind, cursor, PACKET_ADDRESS),
		 device = device_of(kind, cursor);
	struct packets *packets = finder->packets;
	struct episode episode;
	struct ring *tap;

	if (!thread || !thread->owner || !thread->owner->guest ||
	    finder->replay->machines.at->histories.at[cursor->cpu].depth ||
	    (address == packets->last_received.address && device != packets->last_received.device))
		return thread ? 0 : -1;
	packets->last_received.address = address;
	packets->last_received.device = device;
	tap = ring_of(packets, device);
	if (!tap)
		return -1;
	tap->vm = thread->owner;
	if (!match(finder, thread->owner, kind, lane, &episode))
		return 0;
	episode.host_pid = thread->task.pid;
	return episode_hand_over(finder, &episode);
}

static int see_inbound(struct episode_finder *finder, const struct event_kind *kind,
		       const struct lane *lane)
{
	struct slice interrupt = replay_link(finder->replay, lane);
	struct arrival arrival = { .woken_count = 0 };

	if (!match(finder, finder->replay->machines.at[lane->tag].vm, kind, lane, &arrival.episode))
		return 0;
	/*
	 * While NAPI is scheduled, the device raises no interrupt, and any task may get to run the
	 * poll. The packet then waits for that CPU from when it is in the guest's memory.
	 */
	if (arrival.episode.link.due == TIME_LIMIT ||
	    (interrupt.link == LINK_INJECTION && interrupt.due >= arrival.episode.link.due))
		arrival.episode.link = interrupt;
	arrival.episode.link.state = STEP_SLEEPING;
	arrival.episode.linked_until = finder->replay->time;
	return vec_push(&finder->packets->arrivals, arrival);
}

/* A tap frees a packet once it has been copied into the guest, or at once if its ring is full. */
static int see_freed(struct episode_finder *finder, const struct event_kind *kind,
		     const struct lane *lane)
{
	const struct thread *thread = replay_describe(
		finder->replay, 0, dat_event_pid(&lane->cursor.event, lane->cursor.big_endian));
	uint64_t address = event_field(kind, &lane->cursor, 0);

	vec_for_each(ring, &finder->packets->rings) {
		for (size_t i = ring->waiting.count; thread && !ring->is_outbound && i--;) {
			struct packet *packet = &ring->waiting.at[i];

			if (packet->address != address || packet->delivered != TIME_LIMIT)
				continue;
			if (kind->role == ROLE_PACKET_DONE && ring->vm) {
				packet->delivered = finder->replay->time;
				packet->pid = thread->task.pid;
				return 0;
			}
			ring->waiting.at->drops += ring->vm && i;
			finder->search->drops += ring->vm && ring->vm->selected;
			take_out(ring, packet);
			return 0;
		}
	}
	return thread ? 0 : -1;
}

/* The tap's own wakeup of its reader says whose it is. */
static int see_host_waking(struct episode_finder *finder, const struct event_kind *kind,
			   const struct lane *lane)
{
	const struct thread *woken =
		replay_describe(finder->replay, 0, (int32_t)event_field(kind, &lane->cursor, 0));

	if (woken && woken->owner && woken->owner->guest && !woken->vcpu)
		finder->packets->rings.at[finder->packets->just_sent.ring].vm = woken->owner;
	return woken ? 0 : -1;
}

static bool is_in_poll(const struct arrival *arrival, size_t machine, int cpu)
{
	return arrival->episode.machine == machine && arrival->episode.cpu == cpu &&
	       !arrival->reader && !arrival->socket;
}

/*
 * A busy server is not woken, so only its socket tells when it reads. GRO may merge and reorder the
 * packets of one poll, so the socket may hold any of them, and only the latest start is proven.
 */
static void see_socket_filled(struct episode_finder *finder, const struct event_kind *kind,
			      const struct lane *lane)
{
	uint64_t socket = event_field(kind, &lane->cursor, 0);
	struct arrival *oldest = NULL;
	bool has_unread = false;

	if (!event_field(kind, &lane->cursor, 1))
		return;
	vec_for_each(arrival, &finder->packets->arrivals) {
		has_unread |= arrival->episode.machine == lane->tag && arrival->socket == socket;
		if (!is_in_poll(arrival, lane->tag, (int)lane->cursor.cpu) || arrival->woken_count)
			continue;
		oldest = oldest ?: arrival;
		oldest->episode.proven = MAX(oldest->episode.proven, arrival->episode.proven);
	}
	/* The next read ends the wait of a socket's oldest packet, so that one stands for the rest.
	 */
	if (oldest && !has_unread && finder->packets->arrivals.count < UNREAD_MAX)
		oldest->socket = socket;
}

static int see_socket_read(struct episode_finder *finder, const struct event_kind *kind,
			   const struct lane *lane)
{
	struct packets *packets = finder->packets;
	uint64_t socket = event_field(kind, &lane->cursor, 0);

	vec_for_each(arrival, &packets->arrivals) {
		struct episode episode;

		if (arrival->episode.machine != lane->tag || !socket || arrival->socket != socket)
			continue;
		episode = arrival->episode;
		episode.task.pid = dat_event_pid(&lane->cursor.event, lane->cursor.big_endian);
		episode.time.max = finder->replay->time;
		memmove(arrival, arrival + 1,
			(--packets->arrivals.count - (arrival - packets->arrivals.at)) *
				sizeof(*arrival));
		return episode_hand_over(finder, &episode);
	}
	return 0;
}

/* Only if a poll wakes just one task is that known to read its packets. @pid is 0 as the poll ends.
 */
static int see_poll(struct episode_finder *finder, size_t machine, int cpu, int32_t pid)
{
	size_t kept = 0;
	int ret = 0;

	vec_for_each(arrival, &finder->packets->arrivals) {
		bool is_polled = is_in_poll(arrival, machine, cpu);

		if (is_polled && pid) {
			arrival->woken_count++;
			arrival->episode.task.pid = pid;
		} else if (is_polled && arrival->woken_count == 1) {
			arrival->reader = arrival->episode.task.pid;
		} else if (is_polled) {
			arrival->episode.task.pid = NO_PID;
			ret = ret ?: episode_hand_over(finder, &arrival->episode);
			continue;
		}
		finder->packets->arrivals.at[kept++] = *arrival;
	}
	finder->packets->arrivals.count = kept;
	return ret;
}

/* An interrupt on top of the poll wakes no reader of its packets, and the kernel's workers read
 * none. */
static int see_guest_waking(struct episode_finder *finder, const struct event_kind *kind,
			    const struct lane *lane)
{
	const struct thread *woken = replay_describe(finder->replay, lane->tag,
						     (int32_t)event_field(kind, &lane->cursor, 0));
	const char *name = woken ? replay_name(finder->replay, woken->name) : NULL;
	bool shows_end_of_poll = replay_has(finder->replay, lane->tag, ROLE_SOFTIRQ_EXIT) ||
				 replay_has(finder->replay, lane->tag, ROLE_POLL);

	if (!woken || woken->task.pid <= 0 || !shows_end_of_poll ||
	    event_is_in_hardirq(&lane->cursor.event) || starts_with(name, "kworker/") ||
	    starts_with(name, "ksoftirqd/"))
		return woken ? 0 : -1;
	return see_poll(finder, lane->tag, (int)lane->cursor.cpu, woken->task.pid);
}

int packets_see_reader(struct episode_finder *finder, size_t machine, const struct thread *thread)
{
	size_t kept = 0;
	int ret = 0;

	if (!finder->packets)
		return 0;
	vec_for_each(arrival, &finder->packets->arrivals) {
		if (arrival->episode.machine != machine ||
		    arrival->episode.task.pid != thread->task.pid || arrival->woken_count != 1) {
			finder->packets->arrivals.at[kept++] = *arrival;
			continue;
		}
		arrival->episode.time.max = finder->replay->time;
		ret = ret ?: episode_hand_over(finder, &arrival->episode);
	}
	finder->packets->arrivals.count = kept;
	return ret;
}

/* A guest that has emptied a queue has taken all that was there when its interrupt came. */
static void see_empty_queue(struct episode_finder *finder, const struct lane *lane)
{
	const struct replay_machine *guest = &finder->replay->machines.at[lane->tag];
	int64_t before = guest->histories.at[lane->cursor.cpu].surely_took_interrupts;

	vec_for_each(ring, &finder->packets->rings) {
		while (ring->vm == guest->vm && !ring->is_outbound && ring->waiting.count &&
		       guest->cpus.count == 1 && ring->waiting.at->delivered < before)
			take_out(ring, ring->waiting.at);
	}
}

/* This event follows the poll's work. Where the softirq's end is not traced, it is the last sign of
 * it. */
static int see_napi_poll(struct episode_finder *finder, const struct event_kind *kind,
			 const struct lane *lane)
{
	if (event_field(kind, &lane->cursor, 0) < event_field(kind, &lane->cursor, 1))
		see_empty_queue(finder, lane);
	return replay_has(finder->replay, lane->tag, ROLE_SOFTIRQ_EXIT)
		       ? 0
		       : see_poll(finder, lane->tag, (int)lane->cursor.cpu, 0);
}

int packets_see(struct episode_finder *finder, const struct event_kind *kind,
		const struct lane *lane)
{
	int cpu = (int)lane->cursor.cpu, ret = 0;
	bool follows_send;

	if (!finder->packets && kind->role == ROLE_PACKET_SENT &&
	    !finder->replay->recording->is_guest_alone) {
		finder->packets = alloc_zeroed(1, sizeof(*finder->packets));
		if (!finder->packets)
			return -1;
	}
	if (!finder->packets)
		return 0;
	follows_send = !lane->tag && finder->packets->just_sent.cpu == cpu;
	if (follows_send)
		finder->packets->just_sent.cpu = -1;
	if (kind->role == ROLE_PACKET_SENT)
		ret = see_sent(finder, kind, lane);
	else if (kind->role == ROLE_PACKET_RECEIVED)
		ret = lane->tag ? see_inbound(finder, kind, lane)
				: see_outbound(finder, kind, lane);
	else if (kind->role == ROLE_PACKET_DONE || kind->role == ROLE_PACKET_DROPPED)
		ret = see_freed(finder, kind, lane);
	else if (kind->role == ROLE_SOCKET_FILLED)
		see_socket_filled(finder, kind, lane);
	else if (kind->role == ROLE_SOCKET_READ)
		ret = see_socket_read(finder, kind, lane);
	else if (kind->role == ROLE_WAKING && !lane->tag)
		ret = follows_send ? see_host_waking(finder, kind, lane) : 0;
	else if (kind->role == ROLE_WAKING)
		ret = see_guest_waking(finder, kind, lane);
	else if (kind->role == ROLE_POLL)
		ret = see_napi_poll(finder, kind, lane);
	else if (lane->tag && (kind->role == ROLE_SOFTIRQ_EXIT || kind->role == ROLE_SWITCH))
		ret = see_poll(finder, lane->tag, cpu, 0);
	else
		return 0;
	find_oldest(finder);
	return ret;
}

/* After lost events, the order of every queue is lost too. */
void packets_forget(struct episode_finder *finder)
{
	if (!finder->packets)
		return;
	vec_for_each(ring, &finder->packets->rings)
		ring->waiting.count = 0;
	finder->packets->arrivals.count = 0;
}

int packets_end(struct episode_finder *finder)
{
	int ret = 0;

	if (!finder->packets)
		return 0;
	vec_for_each(ring, &finder->packets->rings) {
		struct episode episode;

		if (!ring->vm || !ring->waiting.count ||
		    ring->waiting.at->sent < ring->vm->span.min)
			continue;
		episode = episode_of(EPISODE_PACKET, ring->vm->machine, NO_PID, 0,
				     exactly(ring->waiting.at->sent), ring->vm->span.max);
		ret = ret ?: episode_hand_over(finder, &episode);
	}
	vec_for_each(arrival, &finder->packets->arrivals) {
		arrival->episode.time.max =
			finder->replay->machines.at[arrival->episode.machine].span.max;
		ret = ret ?: episode_hand_over(finder, &arrival->episode);
	}
	return ret;
}

void packets_close(struct episode_finder *finder)
{
	if (!finder->packets)
		return;
	vec_for_each(ring, &finder->packets->rings)
		vec_free(&ring->waiting);
	vec_free(&finder->packets->rings);
	index_free(&finder->packets->ring_by_name);
	vec_free(&finder->packets->arrivals);
	free(finder->packets);
}
