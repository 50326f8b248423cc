/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A version 6 trace.dat file from a 64-bit little-endian machine, with none of lib/dat's code. */
#ifndef UTEST_MUTATE_TRACEFILE_H
#define UTEST_MUTATE_TRACEFILE_H

#include "../sim/datfile.h"

#define PAGE_BYTES 4096
#define PAGE_HEADER_BYTES 16

enum {
	ID_CPUSTAT = 2,
	ID_BUFFER = 3,
	ID_TRACEID = 11,
	ID_TIME_SHIFT = 12,
	ID_GUEST = 13,
	ID_TSC2NSEC = 14,
	ID_TRACESYNC = 0x7473,
};

struct trace_file {
	struct writer content;
	struct writer head; /* up to the options, without the kernel's symbols */
	VEC(struct trace_option {
		uint16_t id;
		struct reader data;
	}) options;
	struct reader clock;
	VEC(struct reader) cpus; /* the top instance's pages */
};

struct trace_event {
	int64_t raw;
	struct reader data;
};

typedef VEC(struct trace_event) trace_events_t;

/* These abort on any failure. */
void trace_file_read(struct trace_file *file, const char *path);
void trace_file_free(struct trace_file *file);

/* Write its head with other @options, and one of @cpus for each CPU. It frees their bytes. */
void trace_file_write(const struct trace_file *file, struct writer *options, struct writer *cpus,
		      const char *path);

/* The last option with @id; its data is NULL if there is none. */
struct reader trace_file_option(const struct trace_file *file, uint16_t id);

void decode_pages(struct reader pages, trace_events_t *events);

void put_option(struct writer *options, uint16_t id, struct reader data);

/* Add @event at another time. Returns the time that a reader will see. */
int64_t ring_copy(struct cpu_ring *ring, int64_t raw, const struct trace_event *event);

#endif
