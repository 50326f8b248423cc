// SPDX-License-Identifier: LGPL-2.1-or-later
/* Each cause, and what looks like it, in scripted host traces. */
#include "harness.h"
#include "script.h"

static const struct actor hog = { "hog", 900, 9 }, spinner = { "spinner", 901, 120 };
static struct script script;

static const char *name_of(int name)
{
	return name == NO_NAME ? "" : replay_name(&script.replay, name);
}

/* Analyze the script: this is its first finding, to within a twentieth. */
static void assert_leads(const char *cause, const char *name, int64_t total, bool is_certain)
{
	const struct finding *first;

	script_analyze(&script);
	assert_true(script.vm->findings.count > 0);
	first = script.vm->findings.at;
	assert_string_equal(first->cause->name, cause);
	assert_string_equal(name_of(first->name), name);
	assert_within(first->total, total - total / 20, total + total / 20);
	assert_int_equal(!first->harm.step.doubt, is_certain);
	assert_non_null(strstr(finding_text(&script.replay, first).text, name));
}

static void assert_only(const char *cause, const char *name, int64_t total, bool is_certain)
{
	assert_leads(cause, name, total, is_certain);
	assert_int_equal(script.vm->findings.count, 1);
	script_close(&script);
}

static void leave(int reason, int state, struct actor next)
{
	emit_exit(&script, reason, KERNEL_RIP, 0);
	script.now += US;
	emit_switch(&script, state, next);
}

static void come_back(int state, struct actor vcpu)
{
	emit_switch(&script, state, vcpu);
	script.now += US;
	emit_entry(&script);
}

static void nap(int64_t ns, int64_t latency)
{
	leave(INTEL_HLT, SLEEPS, idle);
	script.now += ns;
	emit_waking(&script, vcpu0);
	script.now += latency;
	come_back(RUNNABLE, vcpu0);
}

static void begin_quietly(void)
{
	script_begin(&script);
	for (int turn = 0; turn < 300; turn++) {
		run_guest(&script, 1200 * US);
		nap(800 * US, 5 * US);
	}
}

static void interrupt(const char *name, int64_t ns)
{
	emit_irq_entry(&script, name);
	script.now += ns;
	emit(&script, EVENT_IRQ_EXIT, 0, 0);
}

TEST(in_a_quiet_recording_nothing_stands_out)
{
	begin_quietly();
	leave(INTEL_INTERRUPT, RUNNABLE, (struct actor){ "trace-cmd", 700, 120 });
	script.now += 10 * MS;
	come_back(SLEEPS, vcpu0);
	script_analyze(&script);
	assert_int_equal(script.vm->findings.count, 0);
	script_close(&script);
}

TEST(one_long_turn_of_a_hog_outweighs_many_short_waits)
{
	begin_quietly();
	leave(INTEL_INTERRUPT, RUNNABLE, hog);
	script.now += MS;
	come_back(SLEEPS, vcpu0);
	assert_only("host task", "hog", MS, true);
}

TEST(a_wakeup_may_come_before_the_switch)
{
	for (int is_stale = 0; is_stale < 2; is_stale++) {
		begin_quietly();
		emit_exit(&script, INTEL_HLT, KERNEL_RIP, 0);
		script.now += US;
		script.cpu = 1;
		emit_waking(&script, vcpu0);
		script.cpu = 0;
		script.now += US;
		emit_switch(&script, SLEEPS, hog);
		script.now += 8 * MS;
		if (is_stale)
			emit_waking(&script, vcpu0);
		script.now += 2 * MS;
		come_back(SLEEPS, vcpu0);
		assert_only("host task", "hog", is_stale ? 2 * MS : 10 * MS, true);
	}
}

TEST(a_preemption_may_come_before_the_exit_event)
{
	begin_quietly();
	script.now += US;
	emit_switch(&script, RUNNABLE, hog);
	script.now += 7 * MS;
	emit_switch(&script, SLEEPS, vcpu0);
	emit_exit(&script, INTEL_INTERRUPT, KERNEL_RIP, 0);
	script.now += US;
	emit_entry(&script);
	assert_leads("host task", "hog", 7 * MS, true);
	assert_int_equal(span_width(script.vm->tables.stalls[0].time), 7 * MS + US);
	vec_for_each(group, &script.vm->tables.reasons.groups)
		assert_true(group->stolen <= group->durations.total);
	script_close(&script);
}

/* Twenty periods of 100 ms. Refills are traced if @timer is not 0. */
static void throttle(struct actor other, int64_t held, uint64_t timer, int64_t timer_lead)
{
	script_begin(&script);
	for (int period = 0; period < 20; period++) {
		run_guest(&script, 100 * MS - held);
		leave(INTEL_INTERRUPT, RUNNABLE, other);
		script.now += held - timer_lead;
		if (timer)
			emit(&script, EVENT_TIMER, timer, 0);
		script.now += timer_lead;
		come_back(RUNNABLE, vcpu0);
	}
}

/* Core scheduling looks the same, but it waits for no refill. */
TEST(a_runnable_vcpu_beside_an_idle_cpu_is_throttled)
{
	throttle(idle, 5 * MS, 0, 0);
	assert_only("throttled", "CPU 0/KVM", 100 * MS, false);
	throttle(idle, 5 * MS, REFILL_TIMER, 10 * US);
	assert_only("throttled", "CPU 0/KVM", 100 * MS, true);
}

TEST(a_task_that_may_be_a_bystander_is_not_certain)
{
	throttle(spinner, 60 * MS, 0, 0);
	assert_only("host task", "spinner", 1200 * MS, false);
	throttle(spinner, 10 * MS, REFILL_TIMER, 10 * US);
	assert_only("host task", "spinner", 200 * MS, false);

	/* Another group's quota, another timer, and a task that simply outranks the vCPU. */
	throttle(spinner, 10 * MS, REFILL_TIMER, 5 * MS);
	assert_only("host task", "spinner", 200 * MS, true);
	throttle(spinner, 10 * MS, REFILL_TIMER + 0x200, 10 * US);
	assert_only("host task", "spinner", 200 * MS, true);
	throttle(hog, 60 * MS, REFILL_TIMER, 10 * US);
	assert_only("host task", "hog", 1200 * MS, true);
}

TEST(a_vcpu_that_moved_unseen_is_not_called_throttled)
{
	for (int is_traced = 0; is_traced < 2; is_traced++) {
		begin_quietly();
		script.cpu = 1;
		emit_switch(&script, RUNNABLE, hog);
		script.cpu = 0;
		leave(INTEL_INTERRUPT, RUNNABLE, spinner);
		script.now += US;
		if (is_traced)
			emit(&script, EVENT_MIGRATE, vcpu0.pid, 1);
		emit_switch(&script, SLEEPS, idle);
		script.now += 30 * MS;
		script.cpu = 1;
		come_back(SLEEPS, vcpu0);
		if (is_traced)
			assert_only("host task", "hog", 30 * MS, true);
		else
			assert_only("unknown", "sched_switch, sched_migrate_task", 30 * MS, false);
	}
}

TEST(a_throttled_thread_of_the_vmm_is_named)
{
	static const struct actor io = { "IO disk", 498, 120 };

	begin_quietly();
	script.cpu = 1;
	emit_switch(&script, RUNNABLE, io);
	script.now += MS;
	emit_switch(&script, RUNNABLE, idle);
	script.now += 90 * MS;
	emit_switch(&script, RUNNABLE, io);
	assert_only("throttled", "IO disk", 90 * MS, false);
}

TEST(filtered_switches_give_no_certain_culprit)
{
	begin_quietly();
	leave(INTEL_INTERRUPT, RUNNABLE, hog);
	script.now += 20 * MS;
	come_back(SLEEPS, vcpu0);
	leave(INTEL_INTERRUPT, RUNNABLE, spinner);
	script.now += 8 * MS;
	script.running[0] = hog;
	come_back(SLEEPS, vcpu0);
	assert_leads("host task", "hog", 20 * MS, false);
	assert_int_equal(script.vm->findings.at[1].cause == &cause_unknown, true);
	assert_int_equal(script.vm->findings.at[1].total, 8 * MS);
	script_close(&script);
}

TEST(an_interrupt_counts_wherever_it_holds_a_vcpu_up)
{
	/* Between the entry and the exit events, with a hardirq within a softirq. */
	begin_quietly();
	emit(&script, EVENT_SOFTIRQ_ENTRY, 3, 0);
	script.now += 5 * MS;
	interrupt("eth0", 10 * US);
	script.now += 4 * MS;
	emit(&script, EVENT_SOFTIRQ_EXIT, 3, 0);
	run_guest(&script, MS);
	assert_leads("host interrupt", "NET_RX softirq", 9 * MS, true);
	assert_within(script.vm->tables.times[0][STATE_HANDLING], 9 * MS, 11 * MS);
	script_close(&script);

	/* After the wakeup of a halted vCPU, or in the handler that wakes it; but not before that.
	 */
	for (int place = 0; place < 2; place++) {
		begin_quietly();
		leave(INTEL_HLT, SLEEPS, idle);
		interrupt("harmless", 30 * MS);
		emit_irq_entry(&script, "nvme0q1");
		script.now += place ? 0 : 6 * MS;
		emit_waking(&script, vcpu0);
		emit(&script, EVENT_IRQ_EXIT, 0, 0);
		interrupt("nvme0q1", place ? 6 * MS : 0);
		come_back(RUNNABLE, vcpu0);
		assert_only("host interrupt", "nvme0q1", 6 * MS, true);
	}
}

TEST(an_interrupt_does_not_hold_up_a_throttled_vcpu)
{
	begin_quietly();
	leave(INTEL_INTERRUPT, RUNNABLE, idle);
	for (int turn = 0; turn < 10; turn++) {
		script.now += 2 * MS;
		interrupt("eth0", 5 * MS);
	}
	script.now += US;
	come_back(RUNNABLE, vcpu0);
	assert_only("throttled", "CPU 0/KVM", 70 * MS, false);

	/* Nor is a CPU that spends a long wakeup in a handler idle. */
	begin_quietly();
	leave(INTEL_HLT, SLEEPS, idle);
	emit_waking(&script, vcpu0);
	interrupt("eth0", 50 * MS);
	come_back(RUNNABLE, vcpu0);
	assert_only("host interrupt", "eth0", 50 * MS, true);
}

TEST(a_second_wakeup_shows_that_the_vcpu_ran_unseen)
{
	begin_quietly();
	leave(INTEL_HLT, SLEEPS, hog);
	emit_waking(&script, vcpu0);
	script.now += 30 * MS;
	emit_waking(&script, vcpu0);
	come_back(SLEEPS, vcpu0);
	assert_only("unknown", "kvm_entry, kvm_exit, sched_switch", 30 * MS, false);
}

TEST(a_page_in_is_blocked_time_and_no_exit_cost)
{
	begin_quietly();
	leave(INTEL_EPT, BLOCKS, idle);
	script.now += 12 * MS;
	emit_waking(&script, vcpu0);
	come_back(RUNNABLE, vcpu0);
	assert_only("host blocked", "a page-in or a lock such as mmu_lock", 12 * MS, false);
}

TEST(a_slow_wakeup_names_the_idle_state)
{
	begin_quietly();
	leave(INTEL_HLT, SLEEPS, idle);
	emit(&script, EVENT_IDLE, 3, 0);
	script.now += 20 * MS;
	script.cpu = 1;
	emit_waking(&script, vcpu0);
	script.cpu = 0;
	script.now += 1500 * US;
	emit(&script, EVENT_IDLE, UINT32_MAX, 0);
	come_back(RUNNABLE, vcpu0);
	assert_only("host wakeup latency", "idle state 3", 1500 * US, true);
}

TEST(a_halt_goes_on_after_a_needless_wakeup)
{
	begin_quietly();
	leave(INTEL_HLT, SLEEPS, idle);
	emit_waking(&script, vcpu0);
	emit_switch(&script, RUNNABLE, vcpu0);
	emit_switch(&script, SLEEPS, idle);
	script.now += 50 * MS;
	emit_waking(&script, vcpu0);
	come_back(RUNNABLE, vcpu0);
	script_analyze(&script);
	assert_int_equal(script.vm->findings.count, 0);
	script_close(&script);
}

TEST(a_halt_that_never_sleeps_is_polling)
{
	begin_quietly();
	for (int turn = 0; turn < 5000; turn++) {
		script.now += 4 * US;
		emit_exit(&script, INTEL_HLT, KERNEL_RIP, 0);
		script.now += 60 * US;
		emit_entry(&script);
	}
	assert_only("halt polling", "", 300 * MS, true);
}

/* Two vCPUs share CPU 0. In each turn, vCPU 0 does something just before it loses the CPU. */
static void take_turns(int reason, uint64_t rip, uint64_t vector)
{
	script_begin(&script);
	for (int turn = 0; turn < 100; turn++) {
		script.now += 10 * US;
		emit_exit(&script, INTEL_MSR, KERNEL_RIP, 0);
		if (vector)
			emit(&script, EVENT_ACCEPT_IRQ, 1, vector);
		script.now += US;
		emit_entry(&script);
		script.now += 4 * MS;
		emit_exit(&script, reason, rip, 0);
		script.now += US;
		come_back(RUNNABLE, vcpu1);
		run_guest(&script, 3 * MS);
		emit_exit(&script, INTEL_INTERRUPT, 0x400000, 0);
		come_back(RUNNABLE, vcpu0);
	}
}

TEST(a_spin_for_a_preempted_sibling_is_told_from_that_siblings_turn)
{
	take_turns(INTEL_INTERRUPT, KERNEL_RIP, 0xfb);
	assert_leads("IPI target preempted", "vCPU 1", 693 * MS, false);
	script_close(&script);
	take_turns(INTEL_PAUSE, KERNEL_RIP, 0);
	assert_leads("lock holder preempted", "vCPU 1", 693 * MS, false);
	script_close(&script);

	/* The sender of a reschedule does not wait, nor one that is back in user space. */
	take_turns(INTEL_INTERRUPT, KERNEL_RIP, 0xfd);
	assert_leads("sibling vCPU", "CPU 0/KVM", 400 * MS, true);
	script_close(&script);
	take_turns(INTEL_INTERRUPT, 0x400000, 0xfb);
	assert_leads("sibling vCPU", "CPU 0/KVM", 400 * MS, true);
	script_close(&script);
}

static void storm(int reason, uint64_t info, int event, uint64_t value, int count)
{
	while (count--) {
		script.now += 5 * US;
		emit_exit(&script, reason, KERNEL_RIP + reason, info);
		if (event)
			emit(&script, event, value, 0);
		script.now += 20 * US;
		emit_entry(&script);
	}
}

TEST(exits_are_told_apart_by_their_detail)
{
	static const char *const names[] = {
		"IO_INSTRUCTION port 0x71",	      "EPT_MISCONFIG MMIO 0xfed000f0",
		"EPT_VIOLATION memory fault",	      "EPT_VIOLATION MMIO 0xfee00000",
		"MSR_WRITE MSR 0x6e0 (TSC_DEADLINE)",
	};

	begin_quietly();
	storm(INTEL_IO, 0x710008, 0, 0, 9000);
	storm(INTEL_MISCONFIG, 0, EVENT_MMIO, 0xfed000f0, 8000);
	storm(INTEL_EPT, 0, 0, 0, 7000);
	storm(INTEL_EPT, 0, EVENT_MMIO, 0xfee00000, 6000);
	storm(INTEL_MSR, 0, EVENT_MSR, 0x6e0, 5000);
	assert_leads("exits", names[0], 180 * MS, true);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_string_equal(name_of(script.vm->tables.details.at[i].name), names[i]);
		assert_int_equal(script.vm->tables.details.at[i].count, 9000 - 1000 * i);
		assert_string_equal(name_of(script.vm->findings.at[i].name), names[i]);
	}
	assert_string_equal(name_of(script.vm->tables.addresses.groups.at[0].name),
			    "0xffffffff81000130");
	script_close(&script);
}

TEST(exits_alone_are_counted_and_no_more)
{
	script_begin(&script);
	ring_finish(&script.rings[0]);
	vec_free(&script.rings[0].data.bytes);
	ring_init(&script.rings[0], &script.parameters);
	for (int turn = 0; turn <= 100; turn++, script.now += MS)
		emit_exit(&script, INTEL_MSR, KERNEL_RIP, 0);
	assert_leads("unknown", "kvm_entry", 100 * MS, false);
	assert_int_equal(script.vm->tables.times[0][STATE_UNKNOWN], 100 * MS);
	assert_int_equal(script.vm->tables.reasons.groups.at[0].count, 101);
	script_close(&script);
}

int main(void)
{
	return RUN_TESTS(CASE(in_a_quiet_recording_nothing_stands_out),
			 CASE(one_long_turn_of_a_hog_outweighs_many_short_waits),
			 CASE(a_wakeup_may_come_before_the_switch),
			 CASE(a_preemption_may_come_before_the_exit_event),
			 CASE(a_runnable_vcpu_beside_an_idle_cpu_is_throttled),
			 CASE(a_task_that_may_be_a_bystander_is_not_certain),
			 CASE(a_vcpu_that_moved_unseen_is_not_called_throttled),
			 CASE(a_throttled_thread_of_the_vmm_is_named),
			 CASE(filtered_switches_give_no_certain_culprit),
			 CASE(an_interrupt_counts_wherever_it_holds_a_vcpu_up),
			 CASE(an_interrupt_does_not_hold_up_a_throttled_vcpu),
			 CASE(a_second_wakeup_shows_that_the_vcpu_ran_unseen),
			 CASE(a_page_in_is_blocked_time_and_no_exit_cost),
			 CASE(a_slow_wakeup_names_the_idle_state),
			 CASE(a_halt_goes_on_after_a_needless_wakeup),
			 CASE(a_halt_that_never_sleeps_is_polling),
			 CASE(a_spin_for_a_preempted_sibling_is_told_from_that_siblings_turn),
			 CASE(exits_are_told_apart_by_their_detail),
			 CASE(exits_alone_are_counted_and_no_more));
}
