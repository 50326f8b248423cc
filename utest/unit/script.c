// SPDX-License-Identifier: LGPL-2.1-or-later
#include "harness.h"
#include "script.h"

const struct actor idle = { "swapper/0", 0, 120 }, vcpu0 = { "CPU 0/KVM", 500, 120 },
		   vcpu1 = { "CPU 1/KVM", 501, 120 };

/* clang-format off */
#define TWO_FIELDS(name, id, first, second) \
	FORMAT(name, id, FIELD(u64, first, 8, 8) FIELD(u64, second, 16, 8), "\"\"")

static const char *const formats[] = {
	FORMAT("irq_handler_entry", 110, FIELD(int, irq, 8, 4) FIELD(__data_loc char[], name, 12, 4), "\"\""),
	TWO_FIELDS("irq_handler_exit", 111, irq, ret),
	TWO_FIELDS("softirq_entry", 112, vec, unused),
	TWO_FIELDS("softirq_exit", 113, vec, unused),
	TWO_FIELDS("hrtimer_expire_entry", 114, function, now),
	TWO_FIELDS("cpu_idle", 115, state, cpu_id),
	TWO_FIELDS("kvm_msr", 116, ecx, data),
	TWO_FIELDS("kvm_mmio", 117, gpa, val),
	TWO_FIELDS("kvm_apic_accept_irq", 118, apicid, vec),
	TWO_FIELDS("sched_migrate_task", 119, pid, dest_cpu),
	TWO_FIELDS("tlb_flush", 120, reason, pages),
	NULL
};
/* clang-format on */

static void add(struct script *script, int type, struct writer *body)
{
	put_zeros(body, 40 - body->bytes.count % 4);
	ring_add(&script->rings[script->cpu], script->now, type, script->running[script->cpu].pid,
		 body);
	vec_free(&body->bytes);
}

void emit(struct script *script, int type, uint64_t first, uint64_t second)
{
	struct writer body = { 0 };

	put_uint(&body, 8, first);
	put_uint(&body, 8, second);
	add(script, type, &body);
}

void emit_entry(struct script *script)
{
	emit(script, EVENT_KVM_ENTRY, script->running[script->cpu].pid - vcpu0.pid, KERNEL_RIP);
}

void emit_exit(struct script *script, int reason, uint64_t rip, uint64_t info)
{
	struct writer body = { 0 };

	put_uint(&body, 8, reason);
	put_uint(&body, 8, rip);
	put_uint(&body, 8, 1);
	put_uint(&body, 8, info);
	add(script, EVENT_KVM_EXIT, &body);
}

static void put_actor(struct writer *body, struct actor actor)
{
	put_bytes(body, actor.name, strlen(actor.name));
	put_zeros(body, COMM_SIZE - strlen(actor.name));
	put_uint(body, 4, actor.pid);
	put_uint(body, 4, actor.prio);
}

void emit_switch(struct script *script, int state, struct actor next)
{
	struct writer body = { 0 };

	put_actor(&body, script->running[script->cpu]);
	put_uint(&body, 8, state);
	put_actor(&body, next);
	add(script, EVENT_SWITCH, &body);
	/* As on real kernels, one more event carries the task that left. */
	emit(script, EVENT_TLB_FLUSH, 0, 0);
	script->running[script->cpu] = next;
}

void emit_waking(struct script *script, struct actor woken)
{
	struct writer body = { 0 };

	put_actor(&body, woken);
	add(script, EVENT_WAKING, &body);
}

void emit_irq_entry(struct script *script, const char *name)
{
	struct writer body = { 0 };

	put_uint(&body, 4, 30);
	put_uint(&body, 4, (strlen(name) + 1) << 16 | 16);
	put_string(&body, name);
	add(script, EVENT_IRQ_ENTRY, &body);
}

void run_guest(struct script *script, int64_t ns)
{
	int64_t end = script->now + ns;

	while (script->now + 501 * US < end) {
		script->now += 499 * US;
		emit_exit(script, INTEL_MSR, KERNEL_RIP, 0);
		script->now += US;
		emit_entry(script);
	}
	script->now = end;
}

void script_begin(struct script *script)
{
	*script = (struct script){ .parameters = sim_defaults(),
				   .running = { vcpu0, idle },
				   .now = NS_PER_S };
	for (size_t cpu = 0; cpu < ARRAY_SIZE(script->rings); cpu++)
		ring_init(&script->rings[cpu], &script->parameters);
	/* A cause is certain only where interrupts would have shown. */
	script->cpu = 1;
	emit_irq_entry(script, "eth0");
	emit(script, EVENT_IRQ_EXIT, 0, 0);
	emit(script, EVENT_SOFTIRQ_ENTRY, 3, 0);
	emit(script, EVENT_SOFTIRQ_EXIT, 3, 0);
	script->cpu = 0;
	emit_entry(script);
}

void script_analyze(struct script *script)
{
	struct datfile file = {
		&script->parameters,
		"local",
		true,
		ARRAY_SIZE(script->rings),
		script->rings,
		.cmdlines = "500 CPU 0/KVM\n501 CPU 1/KVM\n",
		.other_formats = formats,
		.symbols =
			"ffffffff81002000 t sched_cfs_period_timer\nffffffff81002200 t tick_sched_timer\n",
	};
	const char *path = scratch_path("host.dat");

	datfile_write(&file, path);
	assert_ok(recording_open(&script->pass.recording, &path, 1));
	assert_ok(pass_view(&script->pass));
	assert_ok(replay_open(&script->replay, &script->pass,
			      &(struct filter){ .vcpu = -1, .time = SPAN_ALL }, false));
	assert_ok(analyze(&script->analysis, &script->replay,
			  &(struct analysis_request){ .covers_host = true }));
	script->vm = script->analysis.vms.at;
}

void script_close(struct script *script)
{
	analysis_free(&script->analysis);
	replay_close(&script->replay);
	pass_free(&script->pass);
}
