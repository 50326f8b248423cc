// SPDX-License-Identifier: LGPL-2.1-or-later
/* The target that reads a text trace, and then analyzes it. */
#include <unistd.h>

#include "../sim/datfile.h"
#include "why/analysis.h"
#include "fuzz.h"
#include "sync/memory.h"

static void prepare_text(const char *scratch)
{
	static const char *const seeds[] = {
		"# entries-in-buffer/entries-written: 2/9   #P:2\n"
		"> CPU 0/KVM-500 (  499) [001] d.h2. 5.000001: kvm_exit: vcpu 0 reason npf rip 0x1 info1 0x8 info2 0x2\r\n"
		"CPU:1 [LOST 3 EVENTS]\n"
		"CPU 0/KV-500  1d..2.  5000009us+: kvm_entry: vcpu 0, rip 0x1\n",
		"trace.dat: cpus=1\n"
		"trace.dat: v-500 [000] 5.000000000: kvm_entry: vcpu 0\n"
		"trace-3.dat: <idle>-0 [000] 5.000010000: sched_waking: comm=a b pid=7 prio=4 target_cpu=000\n"
		"trace-3.dat: <idle>-0 [000] 5.000020000: sched_switch: swapper:0 [120] R ==> a b:7 [4]\n"
		"trace-3.dat: a b-7 [000] 5.000021000: block_rq_issue: 254,0 RS 4096 () 0 + 8 [a]\n"
		"trace-3.dat: a b-7 [000] 5.000022000: print: tracing_mark_write: x\n"
		"trace.dat: v-500 [000] 5.000030000: kvm_exit: reason EXIT_MSR rip 0xffffffff81000004 f+0x4 info 1 0\n"
		"trace.dat: v-500 [000] 5.000031000: kvm_msr: msr_write 6e0 = 0x1\n"
		"trace.dat: v-500 [000] 5.000032000: irq_handler_entry: irq=3 name=ttyS1\n"
		"trace.dat: v-500 [000] 5.000033000: hrtimer_expire_entry: hrtimer=0x1 now=5 function=tick/0x0\n"
		"trace.dat: v-500 [000] 5.000040000: kvm_entry: vcpu 0\n",
		("   qemu 499/500 [002] 5.5: kvm:kvm_exit: TRAP: HSR_EC: 0x0001 (WFx), PC: 0x1\n\tffff f (x)\n"
		 "one:        qemu-500 [002] 5.6: sched_switch: prev_comm=q prev_pid=500 prev_prio=120 prev_state=D|K ==> next_comm=x next_pid=1 next_prio=9\n"),
	};

	(void)scratch;
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		add_seed(seeds[i], strlen(seeds[i]));
}

static void run_text(const uint8_t *data, size_t size)
{
	struct pass pass = { .recording.may_lack_host = true };
	struct analysis analysis = { 0 };
	struct replay replay = { 0 };
	int fd = file_with(data, size);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (!recording_open(&pass.recording, (const char *[]){ path }, 1) && !pass_view(&pass) &&
	    !sync_in_memory(&pass) &&
	    !replay_open(&replay, &pass, &(struct filter){ .vcpu = -1, .time = SPAN_ALL }, true))
		analyze(&analysis, &replay, &(struct analysis_request){ 0 });
	analysis_free(&analysis);
	replay_close(&replay);
	pass_free(&pass);
	close(fd);
}

const struct fuzz_target text_target = { "text", prepare_text, run_text };
