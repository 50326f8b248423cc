// SPDX-License-Identifier: LGPL-2.1-or-later
#include "timeline/host.h"

bool host_has_gaps(const struct host_timeline *host)
{
	vec_for_each(thread, &host->threads) {
		if (thread->edges.count)
			return true;
	}
	return false;
}

void host_timeline_free(struct host_timeline *host)
{
	vec_for_each(thread, &host->threads) {
		series_free(&thread->edges);
		series_free(&thread->unpaired);
		vec_free(&thread->writes);
	}
	vec_free(&host->threads);
	vec_free(&host->holes);
	vec_free(&host->unflagged);
	vec_free(&host->page_breaks);
	vec_free(&host->unseen_host_raw);
	vec_free(&host->new_threads);
	index_free(&host->by_tid);
}

const struct vcpu_thread *host_find_thread(const struct host_timeline *host, int32_t tid)
{
	size_t position = index_find(&host->by_tid, tid);

	return position == INDEX_NONE ? NULL : &host->threads.at[position];
}
