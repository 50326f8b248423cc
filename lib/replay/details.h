/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What an exit was about: the port, the address, the register. */
#ifndef REPLAY_DETAILS_H
#define REPLAY_DETAILS_H

#include "base/text.h"

enum detail_kind {
	DETAIL_NONE,
	DETAIL_PORT,
	DETAIL_MMIO,
	DETAIL_MEMORY, /* a fault on the guest's RAM */
	DETAIL_MSR,
	DETAIL_CPUID,
	DETAIL_HYPERCALL,
	DETAIL_EXCEPTION,
};

/* For an MMIO access whose address the trace lacks. */
#define NO_ADDRESS UINT64_MAX

#define MSR_TSC_DEADLINE 0x6e0
#define EXCEPTION_ALIGNMENT_CHECK 17
#define HYPERCALL_SEND_IPI 10
#define HYPERCALL_SCHED_YIELD 11

struct exit_detail {
	enum detail_kind kind;
	uint64_t value;
};

/* Whether the guest set its timer: the TSC deadline, or the x2APIC's initial count. */
static inline bool detail_is_timer(struct exit_detail detail)
{
	return detail.kind == DETAIL_MSR &&
	       (detail.value == MSR_TSC_DEADLINE || detail.value == 0x838);
}

/* Such as "MSR 0x6e0 (TSC_DEADLINE)"; empty for DETAIL_NONE. */
struct short_text detail_text(struct exit_detail detail);

#endif
