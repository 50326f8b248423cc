/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where each VM's time went, and why it was late. Durations are in the replay's units. */
#ifndef WHY_ANALYSIS_H
#define WHY_ANALYSIS_H

#include "why/exits.h"
#include "why/ledger.h"

struct vm_analysis {
	const struct vm *vm;
	struct span span;
	struct ledger ledger;
	findings_t findings; /* what matters most comes first */
	struct vm_tables tables;
};

struct analysis {
	struct replay *replay;
	VEC(struct vm_analysis) vms; /* the worst first */
	notes_t notes;
};

struct analysis_request {
	struct episode_query query; /* whose episodes matter most */
	struct event_logs *logs; /* or NULL */
	bool covers_host; /* and not only the time that it shares with a guest */
};

/* Call analysis_free() even after a failure. */
int analyze(struct analysis *analysis, struct replay *replay,
	    const struct analysis_request *request);
void analysis_free(struct analysis *analysis);

/* Private to why/: what the recording lacks, and what that leaves unknown. */
int analysis_note_gaps(struct analysis *analysis, const struct episode_search *search);
int note_unseen_episodes(const struct episode_search *search, notes_t *notes);

#endif
