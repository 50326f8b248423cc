/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A hash table from 64-bit keys to positions in an array. A zeroed one is empty. */
#ifndef BASE_INDEX_H
#define BASE_INDEX_H

#include <stddef.h>
#include <stdint.h>

#define INDEX_NONE SIZE_MAX

struct index_slot {
	uint64_t key;
	size_t position_plus_one;
};

struct index {
	struct index_slot *slots;
	size_t mask, count;
};

static inline struct index_slot *index_slot(const struct index *index, uint64_t key)
{
	size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;

	for (;; at++) {
		struct index_slot *slot = &index->slots[at & index->mask];

		if (slot->key == key || !slot->position_plus_one)
			return slot;
	}
}

static inline size_t index_find(const struct index *index, uint64_t key)
{
	return index->slots ? index_slot(index, key)->position_plus_one - 1 : INDEX_NONE;
}

int index_set(struct index *index, uint64_t key, size_t position);

/* The item of @vec that @key stands for, or NULL. A new key first appends the item that follows. */
#define index_item(index, key, vec, ...)                                            \
	__extension__({                                                             \
		size_t at_ = index_find(index, key);                                \
		at_ != INDEX_NONE ? &(vec)->at[at_]                                 \
		: index_set(index, key, (vec)->count) || vec_push(vec, __VA_ARGS__) \
			? NULL                                                      \
			: vec_last(vec);                                            \
	})

/* In no particular order. */
#define index_for_each(slot, index)                                  \
	for (const struct index_slot *slot = (index)->slots;         \
	     slot && slot <= (index)->slots + (index)->mask; slot++) \
		if (slot->position_plus_one)

void index_free(struct index *index);

#endif
