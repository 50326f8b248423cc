/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The figures of one guest in one run, each also for the parts of that run. */
#ifndef COMPARE_FIGURES_H
#define COMPARE_FIGURES_H

#include "why/analysis.h"

enum figure_kind {
	FIGURE_CAUSE, /* ms/s */
	FIGURE_EXITS, /* 1/s */
	FIGURE_STEAL, /* ms/s */
	FIGURE_PERCENTILE, /* ns */
	FIGURE_WORST, /* ns */
};

/* What a figure rests on. Two runs compare in it only if both have all of that. */
enum basis {
	BASIS_EXITS,
	BASIS_ENTRIES,
	BASIS_SWITCHES,
	BASIS_WAKEUPS,
	BASIS_INTERRUPTS,
	BASIS_MSR,
	BASIS_CPUID,
	BASIS_HYPERCALL,
	BASIS_MMIO,
	BASIS_IPIS,
	BASIS_GUEST_LOCKS, /* from here on, of the guest's trace */
	BASIS_GUEST_WAKEUPS,
	BASIS_GUEST_TIMERS,
	BASIS_GUEST_INTERRUPTS,
	BASIS_GUEST_FLAGS,
	BASIS_REALTIME,
	BASIS_BLOCK,
	BASIS_SPAN,
	BASIS_PACKET,
	BASES,
};

struct figure {
	char what[160];
	enum figure_kind kind;
	unsigned int traits; /* of its cause */
	unsigned int needs; /* bases, a bit for each */
	unsigned int differs_with; /* bases that both runs must have, or both lack */
	double value;
	double by_part[PARTS]; /* NAN where a part has too little to say */
	double cost; /* in ms/s, for each unit of the value */
	int64_t longest_ns, realtime_longest_ns; /* of a cause, in one episode */
	bool is_unproven; /* the events do not prove that cause */
};

struct figures {
	VEC(struct figure) list; /* by their names */
	unsigned int bases,
		asked; /* the second is that of the episodes that the user asked about */
	int64_t length_ns, longest_stall_ns, realtime_longest_ns;
	double unknown_share;
	bool has_guest_file;
};

typedef VEC(struct figures) figures_t;

/*
 * Of each VM of the replay, in their order. One that is not
 * selected, or has no events, gets no length. @by_vm is zeroed, and must be freed.
 */
int figures_find(figures_t *by_vm, struct replay *replay, const struct analysis_request *request);
void figures_free(figures_t *by_vm);

const char *figure_unit(enum figure_kind kind);

/* What cannot be compared without it, and what to record. */
const char *basis_subject(enum basis basis);
struct short_text basis_events(enum basis basis);

#endif
