/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A host trace as one timeline for each vCPU thread. A gap runs from a kvm_exit to the next
 * kvm_entry, when the vCPU was certainly out of the guest. A window is the time between two gaps.
 */
#ifndef TIMELINE_HOST_H
#define TIMELINE_HOST_H

#include "base/index.h"
#include "base/spanset.h"
#include "timeline/holes.h"
#include "timeline/series.h"

#define VCPU_THREADS_MAX 8192

struct offset_write {
	int64_t host_raw;
	int64_t step_guest_cycles;
};

struct vcpu_thread {
	int32_t tid;
	int32_t vcpu_id; /* KVM's, or -1 */
	/* The start and end of each gap, less holes. A time of odd rank among them is in a gap. */
	struct series edges;
	/* Likewise, the spans from an exit to an exit. They are in windows, but prove nothing. */
	struct series unpaired;
	struct span covered_host_raw; /* from its first KVM event to its last */
	VEC(struct offset_write) writes;
};

struct host_timeline {
	const struct dat_buffer *buffer; /* the one with the KVM events */
	VEC(struct vcpu_thread) threads;
	struct index by_tid;
	VEC(struct new_thread {
		int32_t tid, creator_tid;
	}) new_threads; /* in the order of their creation */
	holes_t holes; /* by their starts */
	holes_t unflagged; /* those that show only at the scan's end, when the gaps are already
			      there */
	holes_t page_breaks; /* the longest of the CPUs that lack events; a guest may show a hole
				there */
	span_set_t unseen_host_raw; /* all holes; any vCPU may have run there */
	struct event_types types;
	bool switches_are_filtered; /* some do not chain where no page can be missing */
	bool has_counts; /* the kernel's, for each CPU */
	bool lacks_head; /* or other events than those that the recorder left unread at its end */
	uint64_t missing_events; /* that the kernel counted, and the file lacks */
	int64_t rounding_host_raw; /* of texts; set before the scan. Each gap is this much shorter
				      at both ends */
	int64_t hrtimer_ns_per_tick; /* a rate, or 0 */
	struct span host_raw; /* of all its events */
};

void host_timeline_free(struct host_timeline *host);

const struct vcpu_thread *host_find_thread(const struct host_timeline *host, int32_t tid);
bool host_has_gaps(const struct host_timeline *host);

int host_scan(struct host_timeline *host, const struct dat_file *file, struct spill *spill);

/* Add @holes, and take them out of the gaps. That reads the spill, so all scans must have ended. */
int host_add_holes(struct host_timeline *host, holes_t *holes, struct spill *spill);

#endif
