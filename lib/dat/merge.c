// SPDX-License-Identifier: LGPL-2.1-or-later
#include "dat/merge.h"

int merge_init(struct merge *merge, const int64_t *first_times, size_t count)
{
	struct merge_node *winners = alloc_zeroed(2 * count, sizeof(*winners));

	merge->count = count;
	merge->nodes = alloc_zeroed(count, sizeof(*merge->nodes));
	if (!winners || !merge->nodes) {
		free(winners);
		merge_free(merge);
		return -1;
	}
	for (size_t i = 0; i < count; i++)
		winners[count + i] = (struct merge_node){ first_times[i], i };
	for (size_t match = count; match-- > 1;) {
		bool right_wins = winners[2 * match + 1].time < winners[2 * match].time;

		winners[match] = winners[2 * match + right_wins];
		merge->nodes[match] = winners[2 * match + !right_wins];
	}
	merge->nodes[0] = count ? winners[1] : (struct merge_node){ MERGE_ENDED, 0 };
	free(winners);
	return 0;
}

void merge_free(struct merge *merge)
{
	free(merge->nodes);
	merge->nodes = NULL;
}
