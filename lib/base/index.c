// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/index.h"
#include "base/vec.h"

static int grow(struct index *index)
{
	struct index bigger = { .mask = index->mask << 1 | 63, .count = index->count };

	bigger.slots = alloc_zeroed(bigger.mask + 1, sizeof(*bigger.slots));
	if (!bigger.slots)
		return -1;
	for (size_t i = 0; index->slots && i <= index->mask; i++) {
		if (index->slots[i].position_plus_one)
			*index_slot(&bigger, index->slots[i].key) = index->slots[i];
	}
	free(index->slots);
	*index = bigger;
	return 0;
}

int index_set(struct index *index, uint64_t key, size_t position)
{
	struct index_slot *slot;

	if (index->count * 2 >= index->mask && grow(index))
		return -1;
	slot = index_slot(index, key);
	index->count += !slot->position_plus_one;
	*slot = (struct index_slot){ key, position + 1 };
	return 0;
}

void index_free(struct index *index)
{
	free(index->slots);
	*index = (struct index){ 0 };
}
