/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whether a host and its VMs are set up for low latency, by their facts. */
#ifndef ADVICE_AUDIT_H
#define ADVICE_AUDIT_H

#include "why/analysis.h"

struct audit_result {
	const char *name;
	struct short_text vm; /* empty for a setting of the host's */
	bool is_bad;
	char detail[512], command[1024]; /* of a bad one; the second may be empty */
	int64_t cost; /* of the findings that this setting can cause; 0 without a recording */
};

typedef VEC(struct audit_result) audit_t;

/*
 * @wanted is a VM's name or PID, or NULL for all. @analysis is of the recording that has the facts,
 * or NULL. The bad results come first, and of those the costliest.
 */
int audit_latency(audit_t *audit, const struct facts *facts, const char *wanted,
		  const struct analysis *analysis);

#endif
