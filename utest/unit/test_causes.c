// SPDX-License-Identifier: LGPL-2.1-or-later
/* Each row of the causes, in a few scripted events, with exits of 1 us and of 40 us. */
#include "harness.h"
#include "scene.h"
#include "why/causes/claim.h"

#define CYCLES 20

/* One period of the guest's task servo. A case may replace each part, in one cycle. */
enum part {
	WORK,
	GO_TO_SLEEP,
	HALT,
	HOST_TIMER,
	HOST_SWITCH,
	GUEST_TIMER,
	GUEST_SWITCH,
	PARTS_OF_CYCLE,
};

static const char *const usual[PARTS_OF_CYCLE] = {
	[WORK] = "G; softirq; return",
	[GO_TO_SLEEP] = "G; sleep; H; exit MSR_WRITE; softirq; return; enter; G; ~idle",
	[HALT] = "H; exit HLT; ~idle",
	[HOST_TIMER] = "H; due; tick; wake vcpu0; return",
	[HOST_SWITCH] = "H; >vcpu0; enter",
	[GUEST_TIMER] = "G; tick; expire; wake servo; return",
	[GUEST_SWITCH] = "G; >servo",
};

#define BEGIN "G; @tracing_mark_write: begin; "
#define END "; G; @tracing_mark_write: end"
#define ISSUE "G; @block_rq_issue: 254,0 R 4096 () 8 + 8 [servo]; !idle; H; exit EPT_MISCONFIG; "
#define KICK ISSUE "wake io; enter; H1; >io; "
#define INJECT "; @kvm_msi_set_irq: dst 0 vec 34 (Fixed|physical|edge); ~idle; "
#define COMPLETE \
	"G; irq virtio0; @block_rq_complete: 254,0 R () 8 + 8 [0]; wake servo; return; >servo"
#define START_SIBLING "H1; >vcpu1; enter; G1; >app; H1; exit EXTERNAL_INTERRUPT; >hog; "
#define END_SIBLING "; H1; ~vcpu1; enter; G1; ~idle; H1; exit HLT; ~idle"

#define WAKE_REALTIME "H; due; tick; wake rtvcpu0; return"
#define FAULT "H; exit EPT_VIOLATION;"
#define COME_BACK "tick; wake vcpu0; return; >vcpu0; enter"
#define AROUND(event, words) "@" event "_begin: order=0;" words "; @" event "_end: nr_reclaimed=0;"
#define UNMAP "@kvm_unmap_hva_range: mmu notifier unmap range: 0x7f0000001000 -- 0x7f0000002000;"
#define DIRTY \
	"@fast_page_fault: vcpu 0 gva 1000 error_code P|W sptep 0x1 old 0x2000005 new 2000007 spurious 0 fixed 1;"
#define KICKED "H; exit EXTERNAL_INTERRUPT; @kvm_userspace_exit: reason restart (4);"
#define IN_VMM "H; exit IO_INSTRUCTION; @kvm_userspace_exit: reason KVM_EXIT_IO (2);"
#define FOUR(words) words words words words

#define MACHINE(fields) "snapshot\t\nmachine\t\t" fields "\n"
#define QUOTA(usec)                                                            \
	"snapshot\t\nthread\t500\tcgroup=/vm\ncgroup\t/vm\tnr_throttled=" usec \
	"\tthrottled_usec=" usec "\n"

static const struct scripted {
	const char *cause, *words; /* in the sentences of both commands */
	bool is_certain;
	enum episode_kind kind;
	const char *parts[PARTS_OF_CYCLE];
	const char *facts;
} cases[] = {
	/* clang-format off */
	{ "host task", "host task hog held the CPU for", true, .parts[HOST_SWITCH] = "H; >hog; spike; ~vcpu0; enter" },
	{ "host task", "batch held the CPU for", true, .parts[HOST_SWITCH] = "H; >batch; spike; ~vcpu0; enter", .facts = QUOTA("0") QUOTA("0") },
	{ "host task", "hog held the CPU for", true, .parts[WORK] = "H; exit EXTERNAL_INTERRUPT; >hog; spike; ~vcpu0; enter" },
	{ "host task", "hog held the CPU for", true,
	  .parts[GO_TO_SLEEP] = "G; sleep; H; exit MSR_WRITE; >hog; due; spike; ~vcpu0; enter; G; tick; expire; wake servo; return; sleep; ~idle" },
	{ "host task", "batch had interrupts off", true, .parts = { [HOST_TIMER] = "H; >batch; due; spike; tick; wake vcpu0; return" } },
	{ "host task", "batch held the CPU with preemption off", true,
	  .parts = { [HALT] = "H; exit HLT; ~hog; ~batch", [HOST_TIMER] = WAKE_REALTIME, [HOST_SWITCH] = "H; spike; >rtvcpu0; enter" } },
	{ "host task", "fair server let the host task batch run", true, .facts = MACHINE("kernel=6.12.0"),
	  .parts = { [HOST_SWITCH] = "H; >rtvcpu0; >batch; spike; >rtvcpu0; enter" } },
	{ "throttled", "real-time host thread CPU 0/KVM was throttled", true, .facts = MACHINE("kernel=6.1.0"),
	  .parts = { [HOST_SWITCH] = "H; >rtvcpu0; >batch; spike; >rtvcpu0; enter" } },
	{ "throttled", "real-time host thread CPU 0/KVM was throttled", true, .facts = MACHINE("kernel=6.1.0"),
	  .parts = { [HALT] = "H; exit HLT; ~hog; >middle; ~batch", [HOST_TIMER] = WAKE_REALTIME, [HOST_SWITCH] = "H; spike; >rtvcpu0; enter" } },
	{ "throttled", "real-time host thread CPU 0/KVM was throttled", true, .facts = MACHINE("kernel=6.1.0"),
	  .parts = { [HOST_SWITCH] = "H; >rtvcpu0; >batch; spike; >vcpu0; enter" } },
	{ "host task", "to rule out throttling", false,
	  .parts = { [HALT] = "H; exit HLT; ~hog; ~batch", [HOST_TIMER] = WAKE_REALTIME, [HOST_SWITCH] = "H; schedule; tick; return; spike; >rtvcpu0; enter" } },
	{ "host task", "hog held the CPU", true,
	  .parts[GUEST_TIMER] = "G; tick; read; H; exit EXTERNAL_INTERRUPT; >hog; spike; ~vcpu0; enter; G; expire; wake servo; return" },
	{ "host task", "hog held the CPU", true,
	  .parts[GO_TO_SLEEP] = "G; sleep; H; exit MSR_WRITE; >hog; due; spike; ~vcpu0; enter; G; ~idle" },
	{ "throttled", "rule out the fair server", false, .parts[HOST_SWITCH] = "H; >rtvcpu0; >batch; spike; >rtvcpu0; enter" },
	{ "throttled", "CPU 0/KVM was throttled", true, .parts[HOST_SWITCH] = "H; >vcpu0; >idle; spike; >vcpu0; enter", .facts = MACHINE("smt=0") },
	{ "throttled", "counters of the VM's cgroups", false, .parts[HOST_SWITCH] = "H; >vcpu0; >idle; spike; >vcpu0; enter" },
	{ "throttled", "quota is that of the cgroup /vm.", true, .facts = QUOTA("0") QUOTA("50000"),
	  .parts[HOST_SWITCH] = "H; >batch; spike; @hrtimer_expire_entry: hrtimer=0xffff1 function=sched_cfs_period_timer now=1; >vcpu0; enter" },
	{ "host task", "counters of the VM's cgroups", false,
	  .parts[HOST_SWITCH] = "H; >batch; spike; @hrtimer_expire_entry: hrtimer=0xffff1 function=sched_cfs_period_timer now=1; >vcpu0; enter" },
	{ "sibling vCPU", "sibling vCPU CPU 1/KVM held", true, .facts = QUOTA("0") QUOTA("0"),
	  .parts[HOST_SWITCH] = "H; >vcpu1; enter; G1; >app; spike; ~idle; H; exit HLT; ~vcpu0; enter" },
	{ "own VMM", "thread IO disk held", true, .parts[HOST_SWITCH] = "H; >io; spike; ~vcpu0; enter", .facts = QUOTA("0") QUOTA("0") },
	{ "other VM", "VM vm-800 held", true, .facts = QUOTA("0") QUOTA("0"),
	  .parts[HOST_SWITCH] = "H; >stranger; enter; spike; exit HLT; ~vcpu0; enter" },
	{ "other VM", "nother VM held the CPU", true, .parts[HOST_SWITCH] = "H; >hidden; spike; ~vcpu0; enter", .facts = QUOTA("0") QUOTA("0") },
	{ "tracing overhead", "trace-cmd did the tracer's work", true, .parts[HOST_SWITCH] = "H; >tracer; spike; ~vcpu0; enter" },
	{ "host interrupt", "interrupt nvme0q1 ran", true, .parts[HOST_TIMER] = "H; due; irq nvme0q1; spike; return; tick; wake vcpu0; return" },
	{ "host interrupt", "NET_RX softirq ran", true, .parts[HOST_SWITCH] = "H; softirq; spike; return; >vcpu0; enter" },
	{ "host wakeup latency", "from idle state 3", true, .parts[HALT] = "H; exit HLT; ~idle; @cpu_idle: state=3 cpu_id=0",
	  .parts[HOST_SWITCH] = "H; spike; >vcpu0; enter", .facts = QUOTA("0") QUOTA("0") },
	{ "exits", "exit IO_INSTRUCTION port 0x71", true, .parts[WORK] = "H; exit IO_INSTRUCTION; spike; enter" },
	{ "stuck", "past the exit EXCEPTION_NMI at 0xffffffff81000100", true,
	  .parts[WORK] = "H;" FOUR(FOUR("exit EXCEPTION_NMI; enter;")) "exit EXCEPTION_NMI; spike; enter" },
	{ "split lock", "split lock of servo", true, .parts[WORK] = "H; exit EXCEPTION_NMI; ~idle; spike; tick; wake vcpu0; return; >vcpu0; enter" },
	{ "host memory", "host was short of memory", true, .parts[WORK] = FAULT AROUND("mm_vmscan_direct_reclaim", "spike") "enter" },
	{ "host memory", "host ran compaction", true, .parts[WORK] = FAULT AROUND("mm_compaction", "spike") "enter" },
	{ "host memory", "cgroup's memory.high for", true, .parts[WORK] = FAULT AROUND("mm_vmscan_memcg_reclaim", "") "!idle; spike;" COME_BACK },
	{ "host memory", "host's swap-in", true, .parts[WORK] = FAULT "@kvm_try_async_get_page: gva = 0x1, gfn = 0x2; ~idle; spike;" COME_BACK },
	{ "host memory", "host's swap-in", true,
	  .parts[WORK] = FAULT "!idle; spike; irq nvme0q1; @block_rq_complete: 259,0 R () 8 + 8 [0]; wake vcpu0; return; >vcpu0; enter" },
	{ "host memory", "host's swap-in", true,
	  .parts[WORK] = FAULT "enter; G; !idle; spike; H; exit EXTERNAL_INTERRUPT; @kvm_async_pf_ready: token 0x1 gva 0x2; enter; G; callback; wake servo; return; >servo" },
	{ "host memory", "waited for a page-in", false, .parts[WORK] = FAULT "~idle; spike;" COME_BACK },
	{ "host memory", "faulted for dirty logging", true, .parts[WORK] = FAULT DIRTY "spike; enter" },
	{ "host memory", "that batch had unmapped", true, .parts[WORK] = "H1; >batch;" UNMAP "~idle;" FAULT "spike; enter" },
	{ "guest task", "servo ran while a softirq was pending", true, .kind = EPISODE_PACKET,
	  .parts[WORK] = "H1; >batch; @net_dev_start_xmit: dev=tap0 queue_mapping=0 skbaddr=0xa len=98 data_len=0; wake io; ~io; @consume_skb: skbaddr=0xa; ~idle;"
		"G; spike; softirq; @napi_gro_receive_entry: dev=eth0 napi_id=0x0 queue_mapping=1 skbaddr=0x9 len=84 data_len=0; return" },
	{ "host memory", "that the VMM had unmapped", true, .parts[WORK] = IN_VMM UNMAP "enter;" FAULT "spike; enter" },
	{ "host memory", "a copy on write", true, .parts[WORK] = FAULT UNMAP "spike; enter" },
	{ "host memory", "at their first touch", true,
	  .parts[WORK] = FAULT UNMAP DIRTY "@kvm_try_async_get_page: gva = 0x1, gfn = 0x2; enter;" FAULT "spike; enter" },
	{ "exits", "why pages were missing", false, .parts[WORK] = FAULT "spike; enter" },
	{ "guest memory", "guest was short of memory", true, .kind = EPISODE_SPAN, .parts[WORK] = BEGIN AROUND("mm_vmscan_direct_reclaim", "spike") END },
	{ "guest memory", "guest ran compaction", true, .kind = EPISODE_SPAN, .parts[WORK] = BEGIN AROUND("mm_compaction", "spike") END },
	{ "guest memory", "cgroup's memory.high for", true,
	  .parts[WORK] = "G;" AROUND("mm_vmscan_memcg_reclaim", "") "!idle; spike; tick; wake servo; return; >servo" },
	{ "guest memory", "major fault waited for its disk", true,
	  .parts[WORK] = "G; @mm_filemap_fault: dev=254:0 ino=1 ofs=0;" KICK "~idle; spike; tick; wake io; return; >io" INJECT COMPLETE },
	{ "VM paused", "paused by the VMM", true, .parts[WORK] = KICKED "~main; spike; wake vcpu0; ~vcpu0; enter" },
	{ "VM paused", "paused by the freezer", true, .parts[WORK] = KICKED "~batch; spike; @cgroup_unfreeze: root=0 id=5 level=1 path=/vm; wake vcpu0; ~vcpu0; enter" },
	{ "VM paused", "stopped by batch", true,
	  .parts[WORK] = "H1; >batch; @signal_generate: sig=19 errno=0 code=0 comm=qemu pid=495 grp=1 res=0; ~idle;" KICKED "^idle; spike;" COME_BACK },
	{ "VMM lock", "for its thread qemu-system-x86", true, .parts[WORK] = IN_VMM "~main; ~idle; spike; tick; wake main; return; >main; wake vcpu0; ~vcpu0; enter" },
	{ "host task", "hog held the CPU", true, .parts[WORK] = IN_VMM "~main; >hog; spike; ~main; wake vcpu0; ~vcpu0; enter" },
	{ "guest task", "priority inversion: servo waited for app, as for a lock that it held, and middle kept", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = BEGIN "~app; >middle; spike; ~app; wake servo; ~servo" END },
	{ "host blocked", "blocked on a page-in or a lock", false, .parts[WORK] = "H; exit EPT_VIOLATION; !idle; spike; wake vcpu0; >vcpu0; enter" },
	{ "firmware", "handled an SMI", false, .parts[GUEST_TIMER] = "spike; H; exit smi; enter; G; tick; expire; wake servo; return" },
	{ "unknown", "nothing tells what happened", false, .parts[HOST_SWITCH] = "H; >hog; spike; =batch; ~vcpu0; enter" },

	{ "guest task", "guest task hog held the CPU for", true, .parts[GUEST_SWITCH] = "G; >hog; spike; ~servo" },
	{ "guest task", "guest task hog held the CPU for", true, .parts[WORK] = "G; >hog; spike; ~servo" },
	{ "guest task", "batch held the CPU with preemption off", true, .parts[HOST_SWITCH] = "H; >vcpu0; enter; G; >batch",
	  .parts[GUEST_SWITCH] = "G; spike; >servo" },
	{ "guest task", "batch had interrupts off", true, .parts[HOST_SWITCH] = "H; >vcpu0; enter; G; >batch; spike" },
	{ "guest task", "servo was stopped by a signal", true,
	  .parts[WORK] = "G; sleep; ^app; due; spike; wake servo; ~servo; again; tick; expire; wake servo; return" },
	{ "guest task", "on its way out of idle", true, .parts[GUEST_SWITCH] = "G; spike; >servo" },
	{ "guest task", "fair server let the guest task batch", true, .parts[WORK] = "G; >batch; spike; >servo",
	  .facts = "snapshot\tweb\nmachine\t\tkernel=6.12.0\n" },
	{ "guest throttled", "throttled its real-time task servo", true, .parts[WORK] = "G; >batch; spike; >servo",
	  .facts = "snapshot\tweb\nmachine\t\tkernel=6.1.0\n" },
	{ "guest throttled", "throttled its task app", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = "G; ~app;" BEGIN ">idle; spike; >app" END "; wake servo; ~servo" },
	{ "guest throttled", "halted beside a runnable task", false,
	  .parts[GUEST_SWITCH] = "H; exit HLT; ~idle; spike; tick; wake vcpu0; return; >vcpu0; enter; G; >servo" },
	{ "guest interrupt", "NET_RX softirq ran", true, .parts[GUEST_SWITCH] = "G; softirq; spike; return; >servo" },
	{ "guest interrupt", "interrupt eth0 ran", true, .parts[WORK] = "G; irq eth0; spike; return" },
	{ "lock holder preempted", "likely holder, vCPU 1,", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = START_SIBLING BEGIN "@contention_begin: 0xffff1 (flags=SPIN); spike; @contention_end: 0xffff1 (ret=0)" END END_SIBLING },
	{ "IPI target preempted", "IPI's target, vCPU 1,", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = START_SIBLING BEGIN "H; exit MSR_WRITE; @kvm_apic_ipi: dst 1 vec 251 (Fixed|physical|de-assert|edge|dst); enter; "
			 "spike; exit PAUSE_INSTRUCTION; enter" END END_SIBLING },

	{ "guest task", "servo was running", true, .kind = EPISODE_SPAN, .parts[WORK] = BEGIN "spike" END },
	{ "guest task", "app was running", true, .kind = EPISODE_SPAN, .parts[WORK] = BEGIN "wake app; ~app; spike; wake servo; ~servo" END },
	{ "guest task", "servo chose to sleep", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = BEGIN "sleep; ~idle; due; tick; expire; wake servo; return; >servo" END },
	{ "guest task", "sleeping until an interrupt came", false, .kind = EPISODE_SPAN,
	  .parts[WORK] = BEGIN "~idle; spike; irq eth0; wake servo; return; >servo" END },
	{ "host task", "batch was running", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = "H1; >batch; @tracing_mark_write: begin; spike; @tracing_mark_write: end; ~idle" },
	{ "host task", "batch chose to sleep", true, .kind = EPISODE_SPAN,
	  .parts[WORK] = "H1; >batch; @tracing_mark_write: begin; sleep; ~idle; due; tick; expire; wake batch; return; >batch; @tracing_mark_write: end; ~idle" },

	{ "own VMM", "IO disk was running", true, .kind = EPISODE_BLOCK, .parts[WORK] = KICK "spike" INJECT COMPLETE },
	{ "host task", "hog held the CPU", true, .kind = EPISODE_BLOCK, .parts[WORK] = KICK ">hog; spike; ~io" INJECT COMPLETE },
	{ "storage", "host's disk 259:0", true, .kind = EPISODE_BLOCK,
	  .parts[WORK] = KICK "!idle; spike; irq nvme0q1; @block_rq_complete: 259,0 R () 8 + 8 [0]; wake io; return; >io" INJECT COMPLETE },
	{ "storage", "in the queue of the host's disk 259:0", true, .kind = EPISODE_BLOCK,
	  .parts[WORK] = KICK "!batch; spike; @block_rq_issue: 259,0 R 4096 () 8 + 8 [x]; irq nvme0q1; @block_rq_complete: 259,0 R () 8 + 8 [0]; wake io; return; ~io" INJECT COMPLETE },
	{ "storage", "own timer or backend", true, .kind = EPISODE_BLOCK,
	  .parts[WORK] = KICK "~idle; spike; tick; wake io; return; >io" INJECT COMPLETE },
	{ "storage", "backend batch, or for its disk", false, .kind = EPISODE_BLOCK,
	  .parts[WORK] = "H1; >batch;" ISSUE "enter; H1; spike" INJECT COMPLETE },
	{ "storage", "that the host's trace does not show", false, .kind = EPISODE_BLOCK, .parts[WORK] = ISSUE "enter; spike;" COMPLETE },
	/* clang-format on */
};

static struct scene scene;

static void play(const struct scripted *scripted, int64_t exit_ns, const char *left_out)
{
	scene_begin(&scene, exit_ns, left_out);
	scene_play(&scene, "H1; tick; return; H; >vcpu0; enter; G; >servo");
	for (int cycle = 0; cycle < CYCLES; cycle++) {
		for (int part = 0; part < PARTS_OF_CYCLE; part++)
			scene_play(&scene, (cycle == CYCLES / 2 ? scripted->parts[part] : NULL)
						   ?: usual[part]);
	}
	scene_play(&scene, "G; ~idle; H; exit HLT; ~idle");
	scene_study(&scene, scripted->facts,
		    (struct episode_query){ scripted->kind, "begin", "end", .kept = 1 });
}

static bool is_right(const struct scripted *scripted, const char *command, const struct step *step,
		     int64_t total, const char *text)
{
	/* Longer than any idle state takes to leave, it may be anything. */
	bool is_certain = scripted->is_certain &&
			  !(step->is_routine && strstr(text, "idle") && scene.exit_ns > NS_PER_US);

	if (!strcmp(step->cause->name, scripted->cause) && strcasestr(text, scripted->words) &&
	    !step->doubt == is_certain && total >= SPIKE_EXITS * scene.exit_ns * 9 / 10)
		return true;
	print_error("case %td, %s, with exits of %d ns: wanted '%s', and got: %s\n",
		    scripted - cases, command, (int)scene.exit_ns, scripted->words, text);
	return false;
}

/* So that no row can be disabled, or added, unnoticed. test_findings and test_requests have the
 * other two. */
static void assert_all_rows_led(const char *const *clauses)
{
	for (const struct row *const *family = families; *family; family++) {
		for (const struct row *row = *family; row->claims; row++) {
			bool has_led = !strcmp(row->cause->name, "halt polling") ||
				       !strcmp(row->clause, "the guest ran");

			for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
				has_led |= clauses[i] == row->clause;
			if (!has_led)
				abandon("no case has '%s'", row->clause);
		}
	}
}

static void check_cases(int64_t exit_ns)
{
	const char *clauses[ARRAY_SIZE(cases)];
	bool are_right = true;

	for (const struct scripted *scripted = cases; scripted < cases + ARRAY_SIZE(cases);
	     scripted++) {
		const struct explained *worst;
		const findings_t *findings;
		int64_t left;

		play(scripted, exit_ns, NULL);
		assert_true(scene.explanation.worst.count);
		worst = scene.explanation.worst.at;
		findings = &scene.analysis.vms.at->findings;
		are_right &=
			is_right(scripted, "explain", &worst->shares.at->step,
				 worst->shares.at->total, episode_text(&scene.replay, worst).text);
		clauses[scripted - cases] = worst->shares.at->step.clause;
		left = span_width(worst->episode.time);
		vec_for_each(step, &worst->steps)
			left -= span_width(step->time);
		assert_int_equal(left, 0);
		assert_int_equal(!findings->count, !strcmp(scripted->cause, "tracing overhead"));
		if (findings->count)
			are_right &= is_right(scripted, "analyze", &findings->at->harm.step,
					      findings->at->total,
					      finding_text(&scene.replay, findings->at).text);
		scene_close(&scene);
	}
	assert_true(are_right);
	assert_all_rows_led(clauses);
}

TEST(each_cause_is_found_with_fast_exits)
{
	check_cases(NS_PER_US);
}

TEST(each_cause_is_found_with_slow_exits)
{
	check_cases(40 * NS_PER_US);
}

TEST(in_a_quiet_recording_nothing_stands_out)
{
	for (int64_t exit_ns = NS_PER_US; exit_ns <= 40 * NS_PER_US; exit_ns *= 40) {
		play(&(struct scripted){ 0 }, exit_ns, NULL);
		assert_int_equal(scene.analysis.vms.at->findings.count, 0);
		assert_within(scene.explanation.all.max, 2 * exit_ns, 3 * exit_ns);
		assert_int_equal(explain_gate(&scene.explanation, 3 * exit_ns), GATE_PASSES);
		assert_int_equal(explain_gate(&scene.explanation, 2 * exit_ns), GATE_FAILS);
		scene_close(&scene);
	}
}

TEST(a_stop_within_a_sleep_delays_nobody)
{
	play(
		&(struct scripted){
			.parts[GO_TO_SLEEP] =
				"G; sleep; ^app; spike; wake servo; ~servo; again; ~idle" },
		NS_PER_US, NULL);
	assert_int_equal(explain_gate(&scene.explanation, 3 * NS_PER_US), GATE_PASSES);
	scene_close(&scene);
}

TEST(a_halt_goes_on_after_a_kick)
{
	static const char *const kicks[] = {
		"H; exit HLT; ~main; wake vcpu0; ~vcpu0; @kvm_userspace_exit: reason restart (4); ~idle",
		"H; exit HLT; ~main; wake vcpu0; ~vcpu0; @kvm_userspace_exit: reason restart (4); @kvm_fpu: load; ~main; spike; wake vcpu0; ~vcpu0; ~idle",
	};

	for (size_t i = 0; i < ARRAY_SIZE(kicks); i++) {
		play(&(struct scripted){ .parts[HALT] = kicks[i] }, NS_PER_US, NULL);
		assert_int_equal(scene.analysis.vms.at->findings.count, 0);
		scene_close(&scene);
	}
}

TEST(without_the_hosts_switches_a_spin_is_not_certain_to_be_the_tasks_own)
{
	scene_begin(&scene, NS_PER_US, NULL);
	scene_play(&scene, "H; =vcpu0; enter; G; >servo");
	for (int cycle = 0; cycle < CYCLES; cycle++)
		scene_play(
			&scene,
			"G; softirq; return; sleep; ~idle; H; exit HLT; due; tick; return; softirq; return; enter; G; tick; expire; wake servo; return; >servo");
	scene_play(
		&scene, BEGIN
		"@contention_begin: 0xffff1 (flags=SPIN); spike; @contention_end: 0xffff1 (ret=0)" END
		"; ~idle; H; exit HLT");
	scene_study(&scene, NULL,
		    (struct episode_query){ EPISODE_SPAN, "begin", "end", .kept = 1 });
	assert_non_null(scene.explanation.worst.at->shares.at->step.doubt);
	assert_non_null(strstr(scene.explanation.worst.at->shares.at->step.doubt, "sched_switch"));
	scene_close(&scene);
}

TEST(without_the_guests_timers_a_gate_cannot_pass)
{
	play(&(struct scripted){ .parts[HOST_SWITCH] = "H; >vcpu0; enter; G; >batch; spike" },
	     NS_PER_US, "hrtimer*");
	assert_int_equal(explain_gate(&scene.explanation, SPIKE_EXITS * NS_PER_US / 2),
			 GATE_CANNOT_TELL);
	assert_true(strstr(*vec_last(&scene.explanation.notes), "record the guest's timers"));
	scene_close(&scene);
}

TEST(without_the_guests_interrupts_no_bystander_is_certain)
{
	play(&(struct scripted){ .parts = { [HOST_SWITCH] = "H; >vcpu0; enter; G; >batch",
					    [GUEST_SWITCH] =
						    "G; softirq; spike; return; >servo" } },
	     NS_PER_US, "softirq*");
	assert_non_null(scene.explanation.worst.at->shares.at->step.doubt);
	assert_non_null(scene.analysis.vms.at->findings.at->harm.step.doubt);
	scene_close(&scene);
}

TEST(without_the_start_of_the_timers_handler_no_bystander_is_certain)
{
	play(&(struct scripted){ .parts = { [HOST_SWITCH] = "H; >vcpu0; enter; G; >batch",
					    [GUEST_SWITCH] = "G; tick; spike; return; >servo" } },
	     NS_PER_US, "@(hrtimer|local_timer_entry)*");
	assert_non_null(scene.explanation.worst.at->shares.at->step.doubt);
	scene_close(&scene);
}

TEST(an_interrupt_that_has_ended_wakes_nobody)
{
	static const char *const between[] = {
		"softirq; return; spike",
		"H; exit HLT; ~batch; spike; tick; wake vcpu0; return; >vcpu0; enter; G"
	};

	for (size_t i = 0; i < ARRAY_SIZE(between); i++) {
		char words[256];

		snprintf(words, sizeof(words),
			 "G; irq virtio0; return; %s; callback; wake servo; return", between[i]);
		play(&(struct scripted){ .parts[GUEST_TIMER] = words }, NS_PER_US, NULL);
		assert_within(scene.explanation.all.max, 0, 10 * NS_PER_US);
		scene_close(&scene);
	}
}

TEST(an_injection_before_a_halt_wakes_nobody_after_it)
{
	play(&(struct scripted){ .parts[HALT] = "H1; >io" INJECT "H; exit HLT; ~idle; spike" },
	     NS_PER_US, "@(irq_handler|softirq|local_timer|hrtimer)*");
	assert_within(scene.explanation.all.max, 0, 10 * NS_PER_US);
	scene_close(&scene);
}

/* A device's interrupt is raised while a hog keeps the vCPU waiting, and @words handle it. */
static void play_late_interrupt(const char *words)
{
	const char *raised = "H; >hog; H1; >io; wake vcpu0" INJECT "spike";
	char handled[256];

	snprintf(handled, sizeof(handled), "G; irq virtio0; %s", words);
	play(&(struct scripted){ .parts = { [HOST_TIMER] = raised,
					    [HOST_SWITCH] = "H; ~vcpu0; enter",
					    [GUEST_TIMER] = handled,
					    [GUEST_SWITCH] = "G; ~servo" } },
	     NS_PER_US, NULL);
}

TEST(an_interrupt_is_followed_to_the_work_that_finishes_it)
{
	static const char *const ways[] = {
		"wake ksoftirqd; return; >ksoftirqd; softirq; wake servo; return",
		"wake ksoftirqd; return; >ksoftirqd; rcu; wake app; return; >app; ~ksoftirqd; softirq; wake servo; return",
		"return; softirq; tick; return; wake servo; return",
		"return; rcu; irq virtio1; return; return; softirq; wake servo; return",
		"return; pending; tick; return; return; softirq; wake servo; return",
		"return; rcu; return; pending; tick; return; return; softirq; wake servo; return",
		"wake threaded; return; >threaded; wake servo",
		"return; rcu; wake app; return; softirq; wake servo; return; >app",
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		play_late_interrupt(ways[i]);
		assert_string_equal(
			replay_name(&scene.replay, scene.explanation.worst.at->episode.name),
			"servo");
		assert_within(span_width(scene.explanation.worst.at->episode.time),
			      SPIKE_EXITS * NS_PER_US, (SPIKE_EXITS + 10) * NS_PER_US);
		assert_string_equal(replay_name(&scene.replay,
						scene.explanation.worst.at->shares.at->step.name),
				    "hog");
		scene_close(&scene);
	}
}

TEST(a_handlers_second_wakeup_may_be_as_late_as_its_first)
{
	const struct episode *second = &scene.explanation.most_possible;

	play_late_interrupt("return; softirq; wake app; wake servo; return; >app");
	assert_string_equal(replay_name(&scene.replay, second->name), "servo");
	assert_within(episode_least(second), 0, 10 * NS_PER_US);
	assert_within(episode_most(second), SPIKE_EXITS * NS_PER_US,
		      (SPIKE_EXITS + 10) * NS_PER_US);
	scene_close(&scene);
}

TEST(a_clock_reading_before_the_last_of_two_exits_dates_the_timer)
{
	play(
		&(struct scripted){
			.parts = { [HOST_SWITCH] = "H; >hog; spike; spike; ~vcpu0; enter",
				   [GUEST_TIMER] =
					   "G; read; H; exit EXTERNAL_INTERRUPT; >hog; spike; ~vcpu0; enter; G; expire; wake servo" } },
		NS_PER_US, NULL);
	assert_within(scene.explanation.all.max, 3 * SPIKE_EXITS * NS_PER_US,
		      (3 * SPIKE_EXITS + 10) * NS_PER_US);
	scene_close(&scene);
}

TEST(an_expiry_before_lost_events_wakes_nobody_after_them)
{
	play(&(struct scripted){ .parts[GUEST_TIMER] =
					 "G; tick; expire; spike; lose; wake servo; return" },
	     NS_PER_US, NULL);
	assert_int_equal(explain_gate(&scene.explanation, 10 * NS_PER_US), GATE_CANNOT_TELL);
	scene_close(&scene);
}

TEST(a_hole_does_not_erase_the_stall_before_it)
{
	play(&(struct scripted){ .kind = EPISODE_STALL,
				 .parts[HOST_SWITCH] =
					 "H; >hog; spike; tick; return; lose; ~vcpu0; enter" },
	     NS_PER_US, NULL);
	assert_within(span_width(scene.explanation.unfinished.time), SPIKE_EXITS * NS_PER_US,
		      (SPIKE_EXITS + 3) * NS_PER_US);
	scene_close(&scene);
}

TEST(a_stall_that_delays_a_wakeup_is_counted_once)
{
	play(cases, NS_PER_US, NULL);
	assert_within(scene.analysis.vms.at->findings.at->total, SPIKE_EXITS * NS_PER_US,
		      (SPIKE_EXITS + 1) * NS_PER_US);
	assert_string_equal(
		replay_name(&scene.replay, scene.analysis.vms.at->findings.at->harm.task), "servo");
	scene_close(&scene);
}

TEST(a_finding_names_the_task_that_lost_most_and_not_the_one_that_waited_longest)
{
	const char *const turn_of_hog = "H; exit EXTERNAL_INTERRUPT; >hog; spike; ~vcpu0; enter";

	scene_begin(&scene, NS_PER_US, NULL);
	scene_play(&scene, "H; >vcpu0; enter; G; >batch");
	for (int cycle = 0; cycle < CYCLES; cycle++) {
		scene_play(&scene, "G; wake app; >app; ~batch; spike");
		scene_play(&scene, turn_of_hog);
	}
	scene_play(&scene, "G; wake app");
	scene_play(&scene, turn_of_hog);
	scene_play(&scene, turn_of_hog);
	scene_play(&scene, "G; >app; ~idle; H; exit HLT; ~idle");
	scene_study(&scene, NULL, (struct episode_query){ EPISODE_WAKEUP, .kept = 1 });
	assert_string_equal(
		replay_name(&scene.replay, scene.analysis.vms.at->findings.at->harm.task), "batch");
	scene_close(&scene);
}

int main(void)
{
	return RUN_TESTS(
		CASE(each_cause_is_found_with_fast_exits),
		CASE(each_cause_is_found_with_slow_exits),
		CASE(in_a_quiet_recording_nothing_stands_out),
		CASE(a_stop_within_a_sleep_delays_nobody), CASE(a_halt_goes_on_after_a_kick),
		CASE(without_the_hosts_switches_a_spin_is_not_certain_to_be_the_tasks_own),
		CASE(without_the_guests_timers_a_gate_cannot_pass),
		CASE(without_the_guests_interrupts_no_bystander_is_certain),
		CASE(without_the_start_of_the_timers_handler_no_bystander_is_certain),
		CASE(an_interrupt_that_has_ended_wakes_nobody),
		CASE(an_injection_before_a_halt_wakes_nobody_after_it),
		CASE(an_interrupt_is_followed_to_the_work_that_finishes_it),
		CASE(a_handlers_second_wakeup_may_be_as_late_as_its_first),
		CASE(a_clock_reading_before_the_last_of_two_exits_dates_the_timer),
		CASE(an_expiry_before_lost_events_wakes_nobody_after_them),
		CASE(a_hole_does_not_erase_the_stall_before_it),
		CASE(a_stall_that_delays_a_wakeup_is_counted_once),
		CASE(a_finding_names_the_task_that_lost_most_and_not_the_one_that_waited_longest));
}
