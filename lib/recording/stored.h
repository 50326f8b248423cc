/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Our own trace.dat option; docs/formats.md has the layout. */
#ifndef RECORDING_STORED_H
#define RECORDING_STORED_H

#include "base/text.h"
#include "clock/sampler.h"
#include "dat/patch.h"
#include "solve/combine.h"

#define STORED_VERSION 1

struct stored_cpu {
	int32_t tid;
	unsigned int used; /* a bit for each source that was believed */
	struct span error_host_raw; /* of the table, over all events; SPAN_ALL if unknown */
	struct cpu_evidence evidence;
};

struct generation {
	uint64_t guest_trace_id;
	uint64_t id;
};

struct stored {
	bool present;
	struct dat_origin origin;
	dat_options_t originals; /* the options that the pass may have replaced */
	VEC(uint32_t) positions; /* of each of those in the list */
	/* A guest file has its own, and a host file one for each guest. Equal ids go together. */
	VEC(struct generation) generations;
	uint64_t host_trace_id;
	uint64_t table_digest; /* of the table that the errors are about, or 0 */
	struct clock_info machine; /* its scale's mult is 0 if the machine was never probed */
	struct evidence relations[USER_CLOCK_COUNT]; /* from each user clock to the trace clock */
	VEC(struct stored_cpu) cpus;
	/* In a cut: events that were recorded but did not fire in its span, so it has no format. */
	VEC(struct short_text) silent_events;
	char *facts; /* of all machines, in the host's file; or NULL. See facts/facts.h */
};

/* @stored is zeroed, and must be freed even after a failure. */
int stored_parse(const uint8_t *data, size_t size, struct stored *stored);
void stored_put(struct writer *writer, const struct stored *stored);
int stored_copy(struct stored *stored, const struct stored *from);
void stored_free(struct stored *stored);
int stored_add_original(struct stored *stored, uint32_t position, uint16_t id, const void *data,
			size_t size);

int stored_set_facts(struct stored *stored, const void *text, size_t size);
int stored_add_silent_event(struct stored *stored, const char *name);
bool stored_has_silent_event(const struct stored *stored, const char *name);

/* Our own recorders probe the machine, and store the formats of the enabled events alone. */
static inline bool stored_is_own_recording(const struct stored *stored)
{
	return stored->machine.scale.mult;
}

/* 0 if there is none. */
uint64_t stored_generation(const struct stored *stored, uint64_t guest_trace_id);
int stored_set_generation(struct stored *stored, struct generation generation);

/* Whether the pass may replace options with this id. */
bool option_is_managed(uint16_t id);

#endif
