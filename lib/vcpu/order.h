/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A walk over a guest CPU's events, in solved blocks. */
#ifndef VCPU_ORDER_H
#define VCPU_ORDER_H

#include "vcpu/block.h"

struct order_visitor {
	/* May be NULL. A block whose summary is enough is neither read nor solved. */
	bool (*summary_is_enough)(void *context, const struct block_summary *summary);
	int (*visit)(void *context, const struct order_block *block);
	void *context;
	size_t thin_stride; /* see struct block_solver */
};

/* Visit every event of @cpu. @alignment may have no stretches. */
int order_walk(const struct alignment *alignment, const struct guest_cpu *cpu,
	       const struct spill *spill, const struct order_visitor *visitor);

#endif
