/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Holes: spans in which a CPU's events are, or may be, missing from a file. The kernel flags the
 * events that it overwrites, but a page that is lost on its way into the file leaves no flag.
 */
#ifndef TIMELINE_HOLES_H
#define TIMELINE_HOLES_H

#include "dat/cpustat.h"
#include "dat/formats.h"
#include "timeline/types.h"

/* What shows a hole. The names are values in JSON output. */
enum hole_sign {
	HOLE_SWITCHES, /* a task leaves the CPU that the switch before did not bring */
	HOLE_TWO_ENTRIES,
	HOLE_TWO_EXITS,
	HOLE_OPEN_HANDLER, /* a task's own event comes while an interrupt's handler has not returned
			    */
	HOLE_LOSS_FLAG,
	HOLE_POSSIBLE, /* the CPU lacks events, and this pause is unlike its others */
};

#define CHAINS HOLE_OPEN_HANDLER
#define LONGEST_KEPT 32

struct hole {
	struct span host_raw;
	unsigned int cpu;
	enum hole_sign sign;
};

typedef VEC(struct hole) holes_t;

const char *hole_sign_name(enum hole_sign sign);

enum chain_role {
	CHAIN_NONE,
	CHAIN_ENTRY,
	CHAIN_EXIT,
	CHAIN_SWITCH,
	CHAIN_HANDLER_ENTRY, /* of a hard interrupt */
	CHAIN_HANDLER_EXIT,
};

/* The events that must follow each other in a certain way on each CPU. */
struct chain_formats {
	uint8_t roles[EVENT_TYPES];
	struct dat_field prev_pid, next_pid;
};

/* What a CPU is doing between two events. Each has pauses of a length of its own. */
enum activity {
	ACTIVITY_TASK,
	ACTIVITY_IDLE,
	ACTIVITY_GUEST,
	ACTIVITY_EXIT, /* the vCPU's thread is still on the CPU */
	ACTIVITIES,
};

/* What one CPU's events say about their own completeness. */
struct coverage {
	unsigned int cpu;
	uint64_t event_count, page, page_event_count, most_events_per_page;
	int64_t closest_host_raw; /* of any two events in a row */
	struct span host_raw;
	enum activity activity;
	int64_t longest_pause_host_raw[ACTIVITIES]; /* within a page */
	VEC(struct page_break {
		struct span host_raw;
		enum activity activity;
	}) long_page_breaks; /* those that were longer than that, when they came */
	struct link {
		int64_t host_raw;
		bool is_set;
		struct span page_break_host_raw; /* the longest since; or empty */
		int64_t value; /* the task switched to, or the role of the KVM event */
	} last_switch, last_transition;
	VEC(struct chain_break {
		struct span host_raw;
		enum hole_sign sign;
		struct span page_break_host_raw; /* the longest that it spans; or empty */
	}) breaks;
	bool breaks_within_pages[CHAINS];
	bool has_handler_exits;
	uint64_t handler_depth;
	int32_t interrupted_pid;
	struct span pause_in_handler; /* the longest since its entry */
	VEC(struct span) open_handlers; /* that pause, for each whose exit is missing */
	struct span silences[LONGEST_KEPT]; /* the longest within pages, of a vCPU on this CPU */
	struct span page_breaks[LONGEST_KEPT]; /* the longest */
};

/* Load the formats of @file. */
int chain_formats_load(struct chain_formats *formats, const struct dat_file *file);

void coverage_init(struct coverage *coverage, unsigned int cpu);
void coverage_free(struct coverage *coverage);

/* Give it all events of its CPU, in order. Those of one call are from the cursor's page. */
int coverage_add(struct coverage *coverage, const struct chain_formats *formats,
		 const struct dat_cursor *cursor, const struct dat_event *events, size_t count);

/* Append the holes without a loss flag. @stat may be NULL. @file_host_raw spans all CPUs. */
int coverage_find_holes(const struct coverage *coverage, const struct cpustat *stat,
			struct span file_host_raw, holes_t *holes);

/* Append the longest pauses between two pages. A lost page that left no sign was in one. */
int coverage_list_page_breaks(const struct coverage *coverage, holes_t *page_breaks);

#endif
