/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The files of one recording: which is the host, and which guests go with it. */
#ifndef PASS_FILESET_H
#define PASS_FILESET_H

#include "dat/timing.h"
#include "pass/stored.h"

#define GUESTS_MAX 1024

struct trace {
	struct dat_file *file;
	struct dat_timing timing;
	struct stored stored;
	char name[256]; /* a guest's */
};

struct fileset {
	VEC(struct trace) traces; /* the host first */
	size_t named_count; /* of them were not found by looking */
	bool for_writing; /* files are locked against other writers */
	bool is_incomplete; /* the host names a guest whose file was not found */
	notes_t notes;
};

/* Open @paths in any order; with only a host or only guests, look beside them for the rest. */
int fileset_open(struct fileset *set, const char *const *paths, size_t count);

/*
 * Add an open file, which then belongs to the set; the first is the host's. With @distrust, a
 * copy of our option in it is dropped unread. Finish with fileset_name_guests().
 */
int fileset_add(struct fileset *set, const char *path, int fd, bool distrust);
void fileset_name_guests(struct fileset *set);
void fileset_close(struct fileset *set);

bool fileset_holds(const struct fileset *set, const char *path);
bool fileset_has_trace_id(const struct fileset *set, uint64_t trace_id);

/* The stored size of the events in the top instances. */
uint64_t fileset_event_bytes(const struct fileset *set);

/* Open for reading, locked against other writers if @for_writing. */
int open_trace_file(const char *path, bool for_writing);

static inline struct trace *fileset_host(const struct fileset *set)
{
	return set->traces.at;
}

/* The host's GUEST option for @guest, or NULL. */
const struct guest_link *trace_link(const struct trace *host, const struct trace *guest);

/* Whether the evidence that is stored in @guest is about @host. */
bool trace_stored_applies(const struct trace *host, const struct trace *guest);

/* Where trace-cmd's name for a guest file inserts "-NAME" into the host file's path. */
size_t path_stem_length(const char *path);

#endif
