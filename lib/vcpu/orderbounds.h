/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Event order as evidence: the few bounds that stand for all of an alignment's events. */
#ifndef VCPU_ORDERBOUNDS_H
#define VCPU_ORDERBOUNDS_H

#include "vcpu/align.h"

/*
 * @sure holds whichever windows the events really lie in, thinned to a size that can be stored.
 * @fit takes the alignment at its word. The alignment gets its summaries.
 */
int order_evidence(struct alignment *alignment, struct evidence *sure, struct evidence *fit);

#endif
