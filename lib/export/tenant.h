/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One tenant's view of the host's trace, in which the other VMs are nameless and do nothing but
 * run. */
#ifndef EXPORT_TENANT_H
#define EXPORT_TENANT_H

#include "dat/copy.h"
#include "replay/replay.h"

struct tenant {
	const struct replay *replay;
	const struct vm *vm;
	struct index hidden_tids;
	VEC(struct long_text) hidden_names; /* of the other VMs */
	struct tep_handle *tep;
	struct dat_editor editor; /* for the host's events */
};

/* For the VM that the filter names, once the replay has run. It must not move. Close it even after
 * a failure. */
int tenant_open(struct tenant *tenant, struct replay *replay);
void tenant_close(struct tenant *tenant);

/* Whether anything but the tenant itself is to be hidden. */
bool tenant_is_asked_for(const struct replay *replay);

#endif
