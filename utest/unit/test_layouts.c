// SPDX-License-Identifier: LGPL-2.1-or-later
/* Exit reasons and vCPU numbers, from small host traces with each architecture's formats. */
#include "../sim/datfile.h"
#include "why/analysis.h"
#include "pair.h"

#define EVENT_WFX EVENT_KVM_USERSPACE
#define EVENT_NS 1000

/* clang-format off */
#define ENTRY_WITHOUT_ID FORMAT("kvm_entry", 101, FIELD(u64, pc, 16, 8), "\"PC\"")
#define ARM64_EXIT(kind, reason) \
	FORMAT("kvm_exit", 102, FIELD(int, kind, 8, 4) FIELD(u32, reason, 12, 4) FIELD(u64, vcpu_pc, 16, 8), \
	       "\"%s: HSR_EC: 0x%04x (%s)\", __print_symbolic(REC->" #kind ", { 0, \"IRQ\" }, { 2, \"TRAP\" }), " \
	       "REC->" #reason ", __print_symbolic(REC->" #reason ", { 0, \"UNKNOWN\" }, { 1, \"WFx\" })")

static const char *const arm64[] = {
	ENTRY_WITHOUT_ID, ARM64_EXIT(ret, esr_ec),
	FORMAT("kvm_wfx_arm64", 104, FIELD(u32, is_wfe, 8, 4), "\"wfx\""), NULL
};
static const char *const old_arm64[] = { ENTRY_WITHOUT_ID, ARM64_EXIT(idx, exit_reason), NULL };
static const char *const riscv[] = {
	ENTRY_WITHOUT_ID, FORMAT("kvm_exit", 102, FIELD(u64, scause, 8, 8), "\"SCAUSE\""), NULL
};
/* clang-format on */

/* The 32-bit words at offsets 8, 12, 16, 20 and 24. */
struct event {
	enum sim_event_type type;
	int32_t tid;
	uint32_t words[5];
};

struct study {
	struct pass pass;
	struct replay replay;
	struct analysis analysis;
};

static void study_open(struct study *study, const char *const *formats, const char *cmdlines,
		       const struct event *events, int vcpu)
{
	struct sim_parameters parameters = sim_defaults();
	struct cpu_ring ring;
	struct datfile file = {
		&parameters, "local", true, 1, &ring, .cmdlines = cmdlines, .kvm_formats = formats
	};
	const char *path = scratch_path("host.dat");

	ring_init(&ring, &parameters);
	for (size_t i = 0; events[i].type; i++) {
		struct writer body = { 0 };

		for (size_t word = 0; word < ARRAY_SIZE(events[i].words); word++)
			put_uint(&body, 4, events[i].words[word]);
		put_zeros(&body, 32);
		ring_add(&ring, NS_PER_S + (int64_t)i * EVENT_NS, events[i].type, events[i].tid,
			 &body);
		vec_free(&body.bytes);
	}
	datfile_write(&file, path);
	*study = (struct study){ 0 };
	assert_ok(recording_open(&study->pass.recording, &path, 1));
	assert_ok(pass_view(&study->pass));
	assert_ok(replay_open(&study->replay, &study->pass,
			      &(struct filter){ .vcpu = vcpu, .time = SPAN_ALL }, false));
	assert_ok(analyze(&study->analysis, &study->replay,
			  &(struct analysis_request){ .covers_host = true }));
}

static void study_close(struct study *study)
{
	analysis_free(&study->analysis);
	replay_close(&study->replay);
	pass_free(&study->pass);
}

static void assert_exits(const struct study *study, const char *reason, uint64_t count,
			 bool is_halt)
{
	vec_for_each(group, &study->analysis.vms.at->tables.reasons.groups) {
		if (strcmp(replay_name(&study->replay, group->name), reason) != 0)
			continue;
		assert_int_equal(group->count, count);
		assert_int_equal(group->is_halt, is_halt);
		return;
	}
	assert_string_equal("no such exits", reason);
}

static bool is_noted(const notes_t *notes, const char *part)
{
	vec_for_each(text, notes) {
		if (strstr(*text, part))
			return true;
	}
	return false;
}

/* clang-format off */
#define ENTRY(tid, id) { EVENT_KVM_ENTRY, tid, { id } }
#define EXIT(tid, ...) { EVENT_KVM_EXIT, tid, { __VA_ARGS__ } }
#define RUN(tid, id) ENTRY(tid, id), EXIT(tid, 32, 0, 0, 0, 1), ENTRY(tid, id)

TEST(intels_flags_are_no_part_of_the_reason)
{
	static const struct event events[] = {
		ENTRY(5, 0), EXIT(5, 12 | 1 << 26, 0, 0, 0, 1),
		ENTRY(5, 0), EXIT(5, 12, 0, 0, 0, 1),
		ENTRY(5, 0), { 0 }
	};
	struct study study;

	study_open(&study, NULL, "", events, -1);
	assert_exits(&study, "HLT", 2, true);
	study_close(&study);
}

static const struct event arm64_events[] = {
	ENTRY(5, 0), EXIT(5, 0, 0),
	ENTRY(5, 0), EXIT(5, 2, 0),
	ENTRY(5, 0), EXIT(5, 2, 1), { EVENT_WFX, 5, { 1 } },
	ENTRY(5, 0), EXIT(5, 2, 1), { EVENT_WFX, 5, { 0 } },
	ENTRY(5, 0), { 0 }
};
/* clang-format on */

TEST(arm64_interrupts_are_irq_and_wfe_is_no_halt)
{
	struct study study;

	study_open(&study, arm64, "", arm64_events, -1);
	assert_exits(&study, "IRQ", 1, false);
	assert_exits(&study, "UNKNOWN", 1, false);
	assert_exits(&study, "WFE", 1, false);
	assert_exits(&study, "WFx", 1, true);
	assert_int_equal(study.analysis.vms.at->tables.times[0][STATE_HALTED], 2 * EVENT_NS);
	assert_int_equal(study.analysis.vms.at->tables.times[0][STATE_HANDLING], 4 * EVENT_NS);
	assert_false(is_noted(&study.analysis.notes, "kvm_wfx_arm64"));
	study_close(&study);

	study_open(&study, old_arm64, "", arm64_events, -1);
	assert_exits(&study, "IRQ", 1, false);
	assert_exits(&study, "WFx", 2, true);
	assert_true(is_noted(&study.analysis.notes, "-e kvm_wfx_arm64"));
	study_close(&study);
}

TEST(an_unknown_layout_is_said_to_be_unknown)
{
	struct study study;

	study_open(&study, riscv, "", arm64_events, -1);
	assert_exits(&study, "(unknown)", 4, false);
	assert_true(is_noted(&study.replay.notes, "exit reasons are unknown"));
	study_close(&study);
}

/* "0 1|0 1" for two VMs of two vCPUs. */
static void assert_vms(const char *const *formats, const char *cmdlines, const struct event *events,
		       const char *expected, bool is_guess)
{
	struct study study;
	char text[64], *end = text;

	study_open(&study, formats, cmdlines, events, -1);
	vec_for_each(vm, &study.replay.vms) {
		vec_for_each(vcpu, &vm->cpus)
			end += snprintf(end, 8, "%c%d", vcpu == vm->cpus.at ? '|' : ' ',
					vcpu->number);
	}
	assert_string_equal(text + 1, expected);
	assert_int_equal(is_noted(&study.replay.notes, "is a guess"), is_guess);
	study_close(&study);
}

TEST(vcpus_without_a_file_have_the_numbers_that_the_trace_gives)
{
	static const struct event holes[] = { RUN(5, 2), RUN(6, 8), { 0 } };
	static const struct event interleaved[] = {
		RUN(5, 0), RUN(6, 0), RUN(7, 1), RUN(8, 1), { 0 }
	};
	struct study study;

	assert_vms(NULL, "", holes, "2 8", true);
	assert_vms(NULL, "5 CPU 2/KVM\n6 CPU 3/KVM\n", holes, "2 3", false);
	assert_vms(NULL, "", interleaved, "0 1|0 1", true);
	assert_vms(arm64, "5 fc_vcpu 0\n6 fc_vcpu 1\n7 vcpu0\n8 vcpu1\n", interleaved, "0 1|0 1",
		   false);
	assert_vms(arm64, "", interleaved, "0 1 2 3", true);

	study_open(&study, NULL, "", holes, 8);
	assert_false(study.replay.vcpus.at[0]->selected);
	assert_true(study.replay.vcpus.at[1]->selected);
	study_close(&study);
}

int main(void)
{
	return RUN_TESTS(CASE(intels_flags_are_no_part_of_the_reason),
			 CASE(arm64_interrupts_are_irq_and_wfe_is_no_halt),
			 CASE(an_unknown_layout_is_said_to_be_unknown),
			 CASE(vcpus_without_a_file_have_the_numbers_that_the_trace_gives));
}
