/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sum of one VM's episodes by cause, and the few causes that stand out. */
#ifndef WHY_LEDGER_H
#define WHY_LEDGER_H

#include "why/gains.h"
#include "why/parts.h"
#include "why/walk.h"

#define DOUBLINGS 48

/* Episodes that are measured against each other. */
enum episode_class {
	CLASS_REALTIME, /* wakeups and interruptions */
	CLASS_WAKEUP, /* the others */
	CLASS_BLOCK,
	CLASS_SPAN,
	CLASS_PACKET,
	CLASS_STALL,
	CLASSES,
};

/* Such as "real-time wakeup". */
extern const char *const class_names[CLASSES];

/* What one cause and name did to a class. */
struct harm {
	int64_t total;
	struct span worst; /* its largest share, ending where that ended */
	struct step step; /* of that share */
	struct delayed {
		size_t machine;
		int32_t pid; /* or 0 */
		int name; /* NO_NAME for a stall's task, which may yet rename itself before it
			     leaves the CPU */
	} delayed;
	int64_t lead; /* of that task over the others */
	int task; /* its name in a finding, or NO_NAME */
};

struct finding {
	const struct cause *cause;
	int name;
	int64_t total; /* no time is counted twice */
	uint64_t count;
	struct harm harm; /* to the class that makes it a finding */
	struct gain gain; /* for that class */
	int rank; /* the highest leads */

	/* Whether it stands out or not */
	int64_t by_part[PARTS], by_length[DOUBLINGS];
	uint64_t count_by_length[DOUBLINGS];
	int64_t dense, densest; /* in the periods of which it took much: the sum, and the most */
	struct harm harms[CLASSES];
	VEC(struct lane_sum {
		int64_t counted_until, period, in_period;
	}) lanes; /* for each vCPU, and one for the VM's other threads */
};

typedef VEC(struct finding) findings_t;

struct distribution {
	struct histogram all, by_part[PARTS];
	struct gains gains;
};

struct ledger {
	const struct vm *vm;
	struct span span;
	struct parts parts;
	enum episode_class asked; /* or CLASSES */
	bool has_task_filter;
	findings_t causes; /* all of them */
	struct index index;
	struct distribution lengths[CLASSES];
	int64_t exit_time, exit_count; /* of their handling, which gives the recording's scale */
};

void ledger_open(struct ledger *ledger, const struct replay *replay, const struct vm *vm,
		 struct span span, enum episode_kind asked);
void ledger_free(struct ledger *ledger);

/* Whether anything waited during a step. @task is the guest's that ran, or NULL. */
bool step_is_delay(const struct step *step, const struct episode *episode,
		   const struct thread *task);

/* Add an episode that has been walked. @task is the one that it delayed. This drops some steps. */
int ledger_add(struct ledger *ledger, struct walk *walk, const struct episode *episode,
	       const struct thread *task);

/* Append what stands out, with what matters most first. */
int ledger_choose(struct ledger *ledger, struct replay *replay, findings_t *findings);

/* For qsort(): what matters more comes first. */
int compare_findings(const void *left, const void *right);

/* Its largest share of any episode. */
const struct harm *finding_worst(const struct finding *finding);

/* One sentence: the cost, the evidence, and what to try. */
struct long_text finding_text(const struct replay *replay, const struct finding *finding);

#endif
