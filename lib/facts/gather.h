/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Taking a snapshot of this machine's facts. Whatever cannot be read is left out. */
#ifndef FACTS_GATHER_H
#define FACTS_GATHER_H

#include "base/cpus.h"
#include "facts/facts.h"

/* @root holds proc and sys; it is empty but in tests. */
void facts_gather_host(struct writer *text, const char *root);

/* Without the row that starts a snapshot, which the host adds. */
void facts_gather_guest(struct writer *text, const char *root);

/* The VMM that a process is, or that a kernel thread works for; or 0. */
int32_t vmm_of_process(int proc_fd, int32_t pid);

/* A snapshot of just one VM, and of those @kernel_threads that work for it. */
void facts_gather_vm(struct writer *text, const char *root, int32_t pid,
		     const int32_t *kernel_threads, size_t count);

struct vm_identity {
	int32_t pid; /* of its VMM; 0 if that is gone */
	struct short_text name;
};

/* The VM whose VMM has that thread. */
struct vm_identity vm_of_thread(const char *root, int32_t tid);

/* Add the CPUs to which vCPU threads are pinned. */
void facts_add_pinned_cpus(const struct facts *facts, struct cpu_mask *mask);

/* Private to facts/. */
void gather_vms(struct writer *text, const char *root);

#endif
