/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Host traces that a test writes event by event, on an Intel host. */
#ifndef UTEST_UNIT_SCRIPT_H
#define UTEST_UNIT_SCRIPT_H

#include "../sim/datfile.h"
#include "why/analysis.h"

#define US INT64_C(1000)
#define MS NS_PER_MS

enum {
	INTEL_INTERRUPT = 1,
	INTEL_HLT = 12,
	INTEL_IO = 30,
	INTEL_MSR = 32,
	INTEL_PAUSE = 40,
	INTEL_EPT = 48,
	INTEL_MISCONFIG = 49,
};

enum {
	RUNNABLE = 256,
	SLEEPS = 1,
	BLOCKS = 2,
};

enum {
	EVENT_IRQ_ENTRY = 110,
	EVENT_IRQ_EXIT,
	EVENT_SOFTIRQ_ENTRY,
	EVENT_SOFTIRQ_EXIT,
	EVENT_TIMER,
	EVENT_IDLE,
	EVENT_MSR,
	EVENT_MMIO,
	EVENT_ACCEPT_IRQ,
	EVENT_MIGRATE,
	EVENT_TLB_FLUSH,
};

#define KERNEL_RIP UINT64_C(0xffffffff81000100)
#define REFILL_TIMER UINT64_C(0xffffffff81002000)

struct actor {
	const char *name;
	int32_t pid;
	int prio;
};

extern const struct actor idle, vcpu0, vcpu1;

/* Events go to the CPU and the time that it holds. */
struct script {
	struct sim_parameters parameters;
	struct cpu_ring rings[2];
	struct actor running[2];
	int cpu;
	int64_t now;
	struct pass pass;
	struct replay replay;
	struct analysis analysis;
	const struct vm_analysis *vm;
};

/* vcpu0 has just entered the guest on CPU 0, and CPU 1 is idle. */
void script_begin(struct script *script);

/* Write the file, and analyze it. */
void script_analyze(struct script *script);
void script_close(struct script *script);

/* An event of the running task with up to two 64-bit fields. */
void emit(struct script *script, int type, uint64_t first, uint64_t second);
void emit_entry(struct script *script);
void emit_exit(struct script *script, int reason, uint64_t rip, uint64_t info);
void emit_switch(struct script *script, int state, struct actor next);
void emit_waking(struct script *script, struct actor woken);
void emit_irq_entry(struct script *script, const char *name);

/* The running vCPU stays in the guest for @ns, with a cheap exit every half millisecond. */
void run_guest(struct script *script, int64_t ns);

#endif
