/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One machine's file in a recording, and what its options say of its place there. */
#ifndef RECORDING_MACHINE_H
#define RECORDING_MACHINE_H

#include "dat/timing.h"
#include "recording/stored.h"

struct machine {
	struct dat_file *file;
	struct dat_timing timing;
	struct stored stored;
	char name[256]; /* a guest's */
	char label[256]; /* the file that a text names for it; or empty */
	const struct machine *parent; /* the machine that ran it; NULL for the host */
};

/* Open for reading, locked against other writers if @for_writing. */
int open_trace_file(const char *path, bool for_writing);

/* It owns @fd even if it fails. With @distrust, a copy of our option is dropped unread. */
int machine_open(struct machine *machine, const char *path, int fd, bool distrust);
void machine_close(struct machine *machine);

/* Parse its timing and our option anew. */
int machine_read_options(struct machine *machine);

/* By the trace ids in either file's options. */
bool machine_is_guest_of(const struct machine *guest, const struct machine *host);

/* Its parent's GUEST option for @guest, or NULL. */
const struct guest_link *machine_link(const struct machine *guest);

/* Whether the evidence that is stored in @guest is about its parent. */
bool machine_stored_applies(const struct machine *guest);

uint64_t table_digest(const struct time_shift *shift);

/* Whether its stored errors are known to be about another table than the one that it has. */
bool machine_table_was_changed(const struct machine *guest);

/* Whether a sync, or its undoing, changed only one of @guest and its parent. */
bool machine_is_half_committed(const struct machine *guest);

/* Whether @path starts as trace-cmd's name for a guest of @host_path does. */
bool has_guest_prefix(const char *path, const char *host_path);

typedef VEC(int32_t) tids_t;

/* The number in the name that a VMM gives a vCPU's thread; or -1 for any other name. */
int vcpu_number_in(const char *thread_name);

/* Append the threads that have such names, for a trace that has no KVM events to show them. */
int machine_find_named_vcpus(const struct machine *machine, tids_t *tids);

#endif
