// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>

#include "replay/details.h"

/* clang-format off */
static const struct {
	enum detail_kind kind;
	uint32_t value;
	const char *name;
} known[] = {
#define MSR(number, name) { DETAIL_MSR, number, #name }
	MSR(0x10, TSC), MSR(0x1b, APIC_BASE), MSR(0x34, SMI_COUNT), MSR(0x3b, TSC_ADJUST),
	MSR(0x48, SPEC_CTRL), MSR(0x49, PRED_CMD), MSR(0x8b, UCODE_REV), MSR(0xc1, PERFCTR0),
	MSR(0xce, PLATFORM_INFO), MSR(0xe7, MPERF), MSR(0xe8, APERF), MSR(0xfe, MTRR_CAP),
	MSR(0x10a, ARCH_CAPABILITIES), MSR(0x10b, FLUSH_CMD), MSR(0x140, MISC_FEATURES_ENABLES),
	MSR(0x179, MCG_CAP), MSR(0x17a, MCG_STATUS), MSR(0x186, PERFEVTSEL0),
	MSR(0x198, PERF_STATUS), MSR(0x199, PERF_CTL), MSR(0x1a0, MISC_ENABLE), MSR(0x1c4, XFD),
	MSR(0x1d9, DEBUGCTL), MSR(0x277, PAT), MSR(0x2ff, MTRR_DEF_TYPE),
	MSR(0x38d, FIXED_CTR_CTRL), MSR(0x38e, PERF_GLOBAL_STATUS), MSR(0x38f, PERF_GLOBAL_CTRL),
	MSR(0x390, PERF_GLOBAL_OVF_CTRL), MSR(0x6e0, TSC_DEADLINE), MSR(0x802, APIC_ID),
	MSR(0x808, APIC_TPR), MSR(0x80b, APIC_EOI), MSR(0x830, APIC_ICR), MSR(0x832, APIC_LVTT),
	MSR(0x834, APIC_LVTPC), MSR(0x838, APIC_TMICT), MSR(0x839, APIC_TMCCT),
	MSR(0x83f, APIC_SELF_IPI), MSR(0x40000020, HV_TIME_REF_COUNT), MSR(0x40000070, HV_EOI),
	MSR(0x40000071, HV_ICR), MSR(0x400000b0, HV_STIMER0_CONFIG),
	MSR(0x400000b1, HV_STIMER0_COUNT), MSR(0x4b564d00, KVM_WALL_CLOCK),
	MSR(0x4b564d01, KVM_SYSTEM_TIME), MSR(0x4b564d02, KVM_ASYNC_PF_EN),
	MSR(0x4b564d03, KVM_STEAL_TIME), MSR(0x4b564d04, KVM_PV_EOI_EN),
	MSR(0x4b564d05, KVM_POLL_CONTROL), MSR(0x4b564d07, KVM_ASYNC_PF_ACK),
	MSR(0xc0000080, EFER), MSR(0xc0000081, STAR), MSR(0xc0000082, LSTAR),
	MSR(0xc0000103, TSC_AUX), MSR(0xc0010015, HWCR), MSR(0xc001011f, VIRT_SPEC_CTRL),
#define HYPERCALL(number, name) { DETAIL_HYPERCALL, number, #name }
	HYPERCALL(1, VAPIC_POLL_IRQ), HYPERCALL(5, KICK_CPU), HYPERCALL(9, CLOCK_PAIRING),
	HYPERCALL(10, SEND_IPI), HYPERCALL(11, SCHED_YIELD), HYPERCALL(12, MAP_GPA_RANGE),
	HYPERCALL(0x86000001, KVM_PTP), HYPERCALL(0xc4000001, PSCI_CPU_SUSPEND),
#define EXCEPTION(number, name) { DETAIL_EXCEPTION, number, name }
	EXCEPTION(1, "#DB"), EXCEPTION(2, "NMI"), EXCEPTION(3, "#BP"), EXCEPTION(6, "#UD"), EXCEPTION(7, "#NM"),
	EXCEPTION(13, "#GP"), EXCEPTION(14, "#PF"), EXCEPTION(17, "#AC"), EXCEPTION(18, "#MC"), EXCEPTION(20, "#VE"),
};
/* clang-format on */

struct short_text detail_text(struct exit_detail detail)
{
	static const char *const kinds[] = { "",    "port", "MMIO",	 "memory fault",
					     "MSR", "leaf", "hypercall", "exception" };
	struct short_text out;
	int length = snprintf(out.text, sizeof(out.text), "%s", kinds[detail.kind]);

	if (detail.kind == DETAIL_NONE || detail.kind == DETAIL_MEMORY ||
	    detail.value == NO_ADDRESS)
		return out;
	length +=
		snprintf(out.text + length, sizeof(out.text) - length, " 0x%" PRIx64, detail.value);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (known[i].kind == detail.kind && known[i].value == detail.value)
			snprintf(out.text + length, sizeof(out.text) - length, " (%s)",
				 known[i].name);
	}
	return out;
}
