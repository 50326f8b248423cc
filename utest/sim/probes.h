/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What tracesync record leaves in a pair, written from docs/formats.md alone. */
#ifndef UTEST_SIM_PROBES_H
#define UTEST_SIM_PROBES_H

#include "sim.h"

/* The host is guest -1. The rounds know of no step. */
void put_probes(struct writer *options, const struct sim *sim, int guest);

#endif
