// SPDX-License-Identifier: LGPL-2.1-or-later
/* Time that seems the guest's, and was the firmware's. */
#include "why/causes/claim.h"

/* AMD logs the exit after the handler, so the SMI is within the time that seems the guest's. */
static bool ends_in_smi(struct claim *claim)
{
	if (!(claim->is->labels & SLICE_IN_FIRMWARE) || !is_in_phase(claim->is, STEP_RUNNING))
		return false;
	claim->step->is_in_stall = true;
	doubt_if(claim, true,
		 "record the host with the hwlat tracer, which measures how long its SMIs take");
	return named(claim, "SMI");
}

static const struct cause firmware = { "firmware", 0, ROLE_NONE,
				       "turn the sources of SMIs off in the host's firmware" };

/* clang-format off */
const struct row firmware_rows[] = {
	{ HOST | GUEST, ANY_NEED, ends_in_smi, &firmware, STEP_INTERRUPTED,
	  .clause = "the host's firmware handled an %s" },
	{ 0 },
};
/* clang-format on */
