/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What each type of event means to the replay, by the names and fields that the trace itself has.
 */
#ifndef REPLAY_EVENTS_H
#define REPLAY_EVENTS_H

#include "dat/formats.h"
#include "replay/track.h"
#include "timeline/types.h"

/* The comments name the fields, in order. */
enum event_role {
	ROLE_NONE,
	ROLE_SWITCH, /* enum switch_field */
	ROLE_WAKING, /* pid, priority, name */
	ROLE_MIGRATION, /* pid, CPU */
	ROLE_ENTRY,
	ROLE_EXIT, /* x86's two words of information, and that on an exception */
	ROLE_USERSPACE, /* reason, error */
	ROLE_RUN, /* 1 as the VMM runs the vCPU again */
	ROLE_WFX, /* is WFE */
	ROLE_PORT, /* port */
	ROLE_MMIO, /* address */
	ROLE_MSR, /* number */
	ROLE_CPUID, /* leaf */
	ROLE_HYPERCALL, /* number */
	ROLE_ACCEPT_IRQ, /* KVM's vCPU id, vector */
	ROLE_MSI, /* data, whose low byte is the vector */
	ROLE_IPI,
	ROLE_IRQ_ENTRY, /* number, name */
	ROLE_VECTOR_ENTRY,
	ROLE_SOFTIRQ_ENTRY, /* number */
	ROLE_INTERRUPT_EXIT,
	ROLE_SOFTIRQ_EXIT,
	ROLE_NMI, /* nanoseconds */
	ROLE_IDLE, /* state */
	ROLE_TIMER, /* function, timer, nanoseconds now */
	ROLE_TIMER_START, /* timer, nanoseconds due, function, the earliest nanoseconds */
	ROLE_BLOCK_ISSUE, /* device, sector */
	ROLE_BLOCK_COMPLETE, /* likewise */
	ROLE_MARKER, /* text */
	ROLE_LOCK_BEGIN, /* flags */
	ROLE_LOCK_END,
	ROLE_REASON_BEGIN,
	ROLE_REASON_END,
	ROLE_FILE_FAULT,
	ROLE_STOP_SIGNAL, /* number */
	ROLE_UNFREEZE,
	ROLE_ASYNC_FAULT,
	ROLE_PAGE_READY,
	ROLE_UNMAP, /* start, end */
	ROLE_FAST_FAULT, /* the entry of the page table before, and after */
	ROLE_PAGE_FAULT, /* address */
	ROLE_STACK, /* count, callers */
	ROLE_WORK, /* function */
	ROLE_PACKET_SENT, /* enum network_field */
	ROLE_PACKET_RECEIVED, /* likewise */
	ROLE_PACKET_DONE, /* address */
	ROLE_PACKET_DROPPED, /* likewise */
	ROLE_POLL, /* work, budget */
	ROLE_SOCKET_FILLED, /* socket, bytes */
	ROLE_SOCKET_READ, /* socket */
	ROLE_CHOSEN, /* a consumer wants it, and the replay does not */
	ROLE_COUNT,
};

enum switch_field {
	PREV_PID,
	PREV_STATE,
	PREV_COMM,
	PREV_PRIO,
	NEXT_PID,
	NEXT_COMM,
	NEXT_PRIO,
	KIND_FIELDS,
};

enum network_field {
	PACKET_DEVICE,
	PACKET_QUEUE,
	PACKET_LENGTH,
	PACKET_ADDRESS,
};

struct event_kind {
	enum event_role role;
	enum reason reason; /* that it begins */
	const char *name;
	struct dat_field fields[KIND_FIELDS];
};

/* Only what the trace holds events of. */
struct event_kinds {
	VEC(struct event_kind) list; /* the first has no role */
	VEC(uint8_t) by_type; /* positions in the list */
	uint64_t roles; /* a bit for each */
	bool has_timer_entry, has_timer_exit; /* of x86's vector */
};

/* The formats that the replay needs. Free the result with tep_free(). */
struct tep_handle *event_formats_load(const struct dat_file *file);

/* @kinds is zeroed. */
int event_kinds_find(struct event_kinds *kinds, struct tep_handle *tep,
		     const struct event_types *types, bool is_host);

/* Events of that type are to reach the replay's hook, even if they have no role. */
int event_kinds_want(struct event_kinds *kinds, int type);
void event_kinds_free(struct event_kinds *kinds);

static inline const struct event_kind *event_kind_of(const struct event_kinds *kinds,
						     const struct dat_event *event)
{
	return &kinds->list.at[event->type < kinds->by_type.count ? kinds->by_type.at[event->type]
								  : 0];
}

static inline bool event_needs_resched(const struct dat_event *event)
{
	return event->data[2] & 0x04;
}

static inline bool event_is_in_hardirq(const struct dat_event *event)
{
	return event->data[2] & 0x08;
}

/* That also holds in a hard handler that came while the kernel was going through its softirqs. */
static inline bool event_is_in_softirq(const struct dat_event *event)
{
	return event->data[2] & 0x10;
}

/* Whether a hardirq or softirq handler made it, by the flags that every event has. */
static inline bool event_is_in_interrupt(const struct dat_event *event)
{
	return event_is_in_hardirq(event) || event_is_in_softirq(event);
}

static inline uint64_t event_field(const struct event_kind *kind, const struct dat_cursor *cursor,
				   int field)
{
	return dat_field_value(&cursor->event, kind->fields[field], cursor->big_endian);
}

#endif
