/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording as its files have it: a tree of machines, and any journals. No event is read. */
#ifndef RECORDING_RECORDING_H
#define RECORDING_RECORDING_H

#include "base/access.h"
#include "recording/machine.h"
#include "session/journal.h"

#define GUESTS_MAX 1024

struct recording {
	VEC(struct machine) machines; /* each after its parent */
	inputs_t inputs; /* its files, and any logs that are shown with them */
	sessions_t sessions; /* from its journals, if those were loaded */
	int64_t given_ns_per_cycle; /* a rate from --tsc-khz, or 0 */
	size_t named_count; /* of them were not found by looking */
	bool has_text; /* such a file is a temporary one, and its path is the text's */
	bool for_writing; /* files are locked against other writers */
	bool may_lack_host; /* a viewer can show one guest's file alone */
	bool is_guest_alone; /* that file then stands in the host's place */
	bool is_incomplete; /* the host names a guest whose file was not found */
	notes_t notes;
};

/*
 * Open @paths in any order; with only a host or only guests, look beside them for the rest. Any may
 * be text, and "-" is standard input.
 */
int recording_open(struct recording *recording, const char *const *paths, size_t count);

/*
 * Add an open file, which then belongs to the set; the first is the host's. With @distrust, a
 * copy of our option in it is dropped unread. Finish with recording_link_guests().
 */
int recording_add(struct recording *recording, const char *path, int fd, bool distrust);
void recording_link_guests(struct recording *recording);
void recording_close(struct recording *recording);

bool recording_has_trace_id(const struct recording *recording, uint64_t trace_id);

/* The stored size of the events in the top instances. */
uint64_t recording_event_bytes(const struct recording *recording);

static inline struct machine *recording_host(const struct recording *recording)
{
	return recording->machines.at;
}

static inline const char *machine_name(const struct recording *recording, size_t index)
{
	return index || recording->is_guest_alone ? recording->machines.at[index].name : "host";
}

#endif
