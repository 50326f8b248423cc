/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The exact change that would mend a finding. It is only ever printed. */
#ifndef ADVICE_COMMAND_H
#define ADVICE_COMMAND_H

#include "why/ledger.h"

struct remedy_command {
	struct long_text line; /* for root's shell; empty if the facts do not allow one */
	const struct vm *guest; /* in which to run it; NULL for the host */
};

/* Call it after the replay has run. */
struct remedy_command remedy_command(const struct replay *replay, const struct finding *finding);

/* The commands that the audit shares. Each writes nothing if it has none. */
void put_pinning(FILE *out, const struct facts *facts, const struct fact *thread,
		 struct cpu_mask cpus);
void put_cgroup_setting(FILE *out, const struct fact *cgroup, const char *file, const char *value);

/* The CPUs that are neither isolated nor a pinned vCPU's. */
struct cpu_mask general_cpus(const struct facts *facts);

#define COMMAND_RT_RUNTIME "sysctl -w kernel.sched_rt_runtime_us=-1"
#define COMMAND_KSM "echo 2 >/sys/kernel/mm/ksm/run"
#define COMMAND_HUGE_PAGES "echo always >/sys/kernel/mm/transparent_hugepage/enabled"

#endif
