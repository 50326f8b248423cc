/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Finding an alignment with no guess at all. A long gap of the vCPU must lie in a silence between
 * guest events; so must the long gaps near it; and what passes that test is followed.
 */
#ifndef VCPU_SEED_H
#define VCPU_SEED_H

#include "vcpu/stretch.h"

/* In rising order of how much they say. */
enum finding {
	FOUND_TOO_LITTLE, /* there was next to nothing to go on */
	FOUND_NOTHING,
	FOUND_SEVERAL,
	FOUND_ONE,
};

int seed_search(struct track *track, const struct hole *hole, struct stretch *found,
		enum finding *finding);

#endif
