/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Aligning one guest CPU with one vCPU thread, across steps, from the order of their events. */
#ifndef VCPU_ALIGN_H
#define VCPU_ALIGN_H

#include "solve/combine.h"
#include "vcpu/seed.h"

struct alignment {
	struct pairing pairing;
	enum finding finding;
	bool weak; /* event order agrees with the prior, but could not have found it */
	double nats;
	size_t misses;
	VEC(struct stretch) stretches; /* in the order in which they happened */
	/* Events that no stretch accounts for. */
	VEC(struct doubt {
		struct span guest_raw;
		bool at_step; /* so that one of two stretches applies; otherwise nothing is known */
	}) doubts;
};

/* @prior, if not NULL, is tried first; unless @search, nothing else is. */
int align(struct alignment *alignment, const struct pairing *pairing, const struct solution *prior,
	  bool search);
void alignment_free(struct alignment *alignment);

#endif
