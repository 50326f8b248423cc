/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading out of tracefs what a trace.dat holds, each piece as the file has it. */
#ifndef TRACER_DUMP_H
#define TRACER_DUMP_H

#include "dat/spool.h"
#include "tracer/markers.h"

/* What goes with the pages. The values are sent to the guest. */
enum dump_flag {
	DUMP_FORMATS = 1,
	DUMP_TASK_NAMES = 2,
	DUMP_SYMBOLS = 4,
	DUMP_COUNTS = 8, /* of each CPU's events */
};

/* A stream may come in pieces of any size. */
typedef int (*dump_fn)(void *context, uint32_t stream, const void *data, size_t size);

struct dat_layout dump_layout(void);

/* It consumes the pages that are there. */
int dump_ring(const struct ring *ring, const struct markers *markers, unsigned int flags,
	      dump_fn put, void *context);

#endif
