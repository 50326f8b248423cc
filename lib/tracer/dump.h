/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading out of tracefs what a trace.dat holds, each piece as the file has it. */
#ifndef TRACER_DUMP_H
#define TRACER_DUMP_H

#include "dat/spool.h"
#include "tracer/markers.h"

enum dump_flag {
	DUMP_FIRST = 1, /* with the formats */
	DUMP_LAST = 2, /* with the names and the counts */
};

/* A stream may come in pieces of any size. */
typedef int (*dump_fn)(void *context, uint32_t stream, const void *data, size_t size);

struct dat_layout dump_layout(void);

/* It consumes the pages that are there. */
int dump_ring(const struct ring *ring, const struct markers *markers, unsigned int flags,
	      dump_fn put, void *context);

#endif
