// SPDX-License-Identifier: LGPL-2.1-or-later
#include "advice/audit.h"
#include "advice/command.h"
#include "facts/gather.h"

/* The shallowest real idle states take a microsecond or two to leave, and the next ones ten or
 * more. */
#define SHALLOW_IDLE_EXIT_US 2

struct subject {
	const struct facts *facts;
	const struct fact *host, *vm;
	VEC(const struct fact *) vcpus, helpers, all_vcpus;
	struct cpu_mask cpus; /* on which its vCPUs may run */
	FILE *detail, *command;
};

/* For a check that fails. Returns true. */
#define flag(subject, ...) (fprintf((subject)->detail, __VA_ARGS__), true)

static struct cpu_mask cpus_of(const struct subject *subject, const struct fact *thread)
{
	return cpu_mask_and(fact_cpus(thread, "affinity"), fact_cpus(subject->host, "online"));
}

static bool overlap(struct cpu_mask a, struct cpu_mask b)
{
	return cpu_mask_count(cpu_mask_and(a, b));
}

static struct short_text vcpu_text(const struct subject *subject, const struct fact *vcpu)
{
	int32_t pid = (int32_t)fact_number(vcpu, "vm", 0);
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "vCPU %lld of %.60s",
		 (long long)fact_number(vcpu, "vcpu", 0),
		 vm_name_of(facts_find_number(subject->facts, "", "vm", pid), pid).text);
	return out;
}

/* To a CPU that no vCPU is pinned to; an isolated one if there is any. CPU 0 stays the host's. */
static void put_own_cpu(const struct subject *subject, const struct fact *vcpu)
{
	struct cpu_mask pinned = { 0 }, free, isolated, chosen = { 0 };
	int cpu;

	facts_add_pinned_cpus(subject->facts, &pinned);
	free = cpu_mask_without(fact_cpus(subject->host, "online"), pinned);
	isolated = cpu_mask_and(free, fact_cpus(subject->host, "isolated"));
	cpu = cpu_mask_next(cpu_mask_count(isolated) ? &isolated : &free, 1);
	if (cpu < 0)
		return;
	CPU_SET_S(cpu, sizeof(chosen.sets), chosen.sets);
	put_pinning(subject->command, subject->facts, vcpu, chosen);
}

static bool lacks_pinning(struct subject *subject)
{
	vec_for_each(vcpu, &subject->vcpus) {
		if (cpu_mask_count(cpus_of(subject, *vcpu)) <= 1)
			continue;
		put_own_cpu(subject, *vcpu);
		return flag(subject, "%s may run on the CPUs %s; pin each vCPU to one",
			    vcpu_text(subject, *vcpu).text,
			    cpu_mask_text(cpus_of(subject, *vcpu)).text);
	}
	return false;
}

static bool shares_cpu(struct subject *subject)
{
	vec_for_each(vcpu, &subject->vcpus) {
		vec_for_each(other, &subject->all_vcpus) {
			if (*other == *vcpu ||
			    !overlap(cpus_of(subject, *vcpu), cpus_of(subject, *other)))
				continue;
			put_own_cpu(subject, *vcpu);
			return flag(subject,
				    "%s and %s may run on the same CPU; give each one of its own",
				    vcpu_text(subject, *vcpu).text,
				    vcpu_text(subject, *other).text);
		}
	}
	return false;
}

/* Two vCPUs of one VM on one core are its owner's choice. */
static bool shares_core(struct subject *subject)
{
	struct cpu_mask foreign = general_cpus(subject->facts);

	vec_for_each(other, &subject->all_vcpus)
		foreign = cpu_mask_or(foreign, cpus_of(subject, *other));
	foreign = cpu_mask_without(foreign, subject->cpus);
	for (int cpu = -1; (cpu = cpu_mask_next(&subject->cpus, cpu + 1)) >= 0;) {
		struct cpu_mask shared = cpu_mask_and(
			foreign,
			fact_cpus(facts_find_number(subject->facts, "", "cpu", cpu), "siblings"));

		if (!cpu_mask_count(shared))
			continue;
		fprintf(subject->command, "echo 0 >/sys/devices/system/cpu/cpu%d/online",
			cpu_mask_next(&shared, 0));
		return flag(subject, "its CPU %d shares a core with CPU %s, which runs other work",
			    cpu, cpu_mask_text(shared).text);
	}
	return false;
}

static bool lacks_isolation(struct subject *subject)
{
	struct cpu_mask open = cpu_mask_without(
		subject->cpus, cpu_mask_or(fact_cpus(subject->host, "isolated"),
					   fact_cpus(subject->host, "isolated_cpusets")));

	return cpu_mask_count(open) &&
	       flag(subject,
		    "any task of the host may run on its CPUs %s; pin its vCPUs, and name their CPUs in the kernel's isolcpus= and nohz_full=",
		    cpu_mask_text(open).text);
}

static bool takes_irqs(struct subject *subject)
{
	struct cpu_mask others = cpu_mask_without(general_cpus(subject->facts), subject->cpus);
	const struct fact *first = NULL;
	int count = 0;

	vec_for_each(irq, &subject->facts->things) {
		const char *key = fact_text(irq, "effective_affinity").text[0]
					  ? "effective_affinity"
					  : "affinity";

		if (!fact_is(subject->facts, irq, "", "irq") ||
		    !overlap(fact_cpus(irq, key), subject->cpus))
			continue;
		first = first ?: irq;
		count++;
	}
	if (first && cpu_mask_count(others))
		fprintf(subject->command, "echo %s >/proc/irq/%ld/smp_affinity_list",
			cpu_mask_text(others).text, strtol(fact_id(first).text, NULL, 10));
	return first && flag(subject, "%d IRQ%s to its CPUs, such as %.20s (%.60s)", count,
			     count == 1 ? " goes" : "s go", fact_id(first).text,
			     fact_text(first, "device").text);
}

static bool starves_helpers(struct subject *subject)
{
	vec_for_each(helper, &subject->helpers) {
		vec_for_each(vcpu, &subject->vcpus) {
			int64_t priority = fact_number(*vcpu, "priority", 0);

			if (!priority || fact_number(*helper, "priority", 0) > priority ||
			    cpu_mask_count(
				    cpu_mask_without(cpus_of(subject, *helper), subject->cpus)))
				continue;
			if (priority < 99)
				fprintf(subject->command, "chrt -f -p %lld %ld",
					(long long)priority + 1,
					strtol(fact_id(*helper).text, NULL, 10));
			return flag(
				subject,
				"its thread %.60s runs only on its vCPUs' CPUs, and a real-time vCPU keeps it waiting",
				fact_text(*helper, "name").text);
		}
	}
	return false;
}

static bool has_quota_on(struct subject *subject, const struct fact *thread)
{
	for (const struct fact *cgroup =
		     facts_find(subject->facts, "", "cgroup", fact_text(thread, "cgroup").text);
	     cgroup; cgroup = facts_parent_cgroup(subject->facts, cgroup)) {
		if (fact_number(cgroup, "cpu.max", -1) <= 0)
			continue;
		put_cgroup_setting(subject->command, cgroup, "cpu.max", "max");
		return flag(
			subject,
			"the cgroup %.200s has a CPU quota, and stops the VM once that is used up",
			fact_id(cgroup).text);
	}
	return false;
}

static bool has_quota(struct subject *subject)
{
	bool found = false;

	vec_for_each(thread, &subject->vcpus)
		found = found || has_quota_on(subject, *thread);
	vec_for_each(thread, &subject->helpers)
		found = found || has_quota_on(subject, *thread);
	return found;
}

static bool is_realtime(const struct subject *subject)
{
	vec_for_each(vcpu, &subject->vcpus) {
		if (fact_number(*vcpu, "priority", 0))
			return true;
	}
	return false;
}

static bool throttles_realtime(struct subject *subject)
{
	int64_t runtime_us = fact_number(subject->host, "sched_rt_runtime_us", -1),
		period_us = fact_number(subject->host, "sched_rt_period_us", 0);

	if (!is_realtime(subject) || runtime_us < 0 || runtime_us >= period_us)
		return false;
	fputs(COMMAND_RT_RUNTIME, subject->command);
	return flag(subject, "its real-time vCPUs are stopped after %lld us of every %lld us",
		    (long long)runtime_us, (long long)period_us);
}

static bool has_fair_server(struct subject *subject)
{
	int64_t runtime_ns = fact_number(subject->host, "fair_server_runtime_ns", 0);

	if (!is_realtime(subject) || runtime_ns <= 0)
		return false;
	fputs("echo 0 | tee /sys/kernel/debug/sched/fair_server/cpu*/runtime", subject->command);
	return flag(subject, "a starved normal task may preempt its real-time vCPUs for %s",
		    duration_text(runtime_ns, 0).text);
}

static bool idles_deeply(struct subject *subject)
{
	for (int cpu = -1; (cpu = cpu_mask_next(&subject->cpus, cpu + 1)) >= 0;) {
		int64_t exit_us = fact_number(facts_find_number(subject->facts, "", "cpu", cpu),
					      "idle_exit_us", 0);

		if (exit_us <= SHALLOW_IDLE_EXIT_US)
			continue;
		fprintf(subject->command, "cpupower -c %s idle-set -D %d",
			cpu_mask_text(subject->cpus).text, SHALLOW_IDLE_EXIT_US + 1);
		return flag(subject, "its CPU %d may take %lld us to leave an idle state", cpu,
			    (long long)exit_us);
	}
	return false;
}

static bool lacks_huge_pages(struct subject *subject)
{
	if (fact_number(subject->vm, "hugetlb_kb", 0) ||
	    !strstr(fact_text(subject->host, "huge_pages").text, "[never]"))
		return false;
	fputs(COMMAND_HUGE_PAGES, subject->command);
	return flag(
		subject,
		"its memory is in small pages, so each first touch is an exit; in libvirt, add <memoryBacking><hugepages/></memoryBacking>");
}

static bool may_be_swapped(struct subject *subject)
{
	if (fact_number(subject->host, "swap_kb", 0) <= 0 ||
	    fact_number(subject->vm, "hugetlb_kb", 0) || fact_number(subject->vm, "locked_kb", 0))
		return false;
	fputs("swapoff -a", subject->command);
	return flag(
		subject,
		"the host may swap its memory out; in libvirt, <memoryBacking><locked/></memoryBacking> prevents that");
}

static bool merges_pages(struct subject *subject)
{
	if (fact_number(subject->host, "ksm", 0) != 1)
		return false;
	fputs(COMMAND_KSM, subject->command);
	return flag(subject,
		    "KSM merges the VMs' pages, and each write to one is then an exit and a copy");
}

static bool balances_numa(struct subject *subject)
{
	if (fact_number(subject->host, "numa_balancing", 0) <= 0)
		return false;
	fputs("sysctl -w kernel.numa_balancing=0", subject->command);
	return flag(subject, "NUMA balancing unmaps the VMs' pages to see who touches them");
}

#define BIT(setting) (1U << SETTING_##setting)

/* clang-format off */
static const struct check {
	const char *name;
	bool (*fails)(struct subject *subject);
	unsigned int settings; /* of the findings that it can cause, a bit for each */
	bool is_hosts;
	const char *cause; /* that those findings must have, or NULL */
} checks[] = {
	{ "pinning", lacks_pinning, .settings = BIT(PLACEMENT) | BIT(CULPRITS_CPUS) },
	{ "shared CPUs", shares_cpu, BIT(CULPRITS_CPUS), .cause = "other VM" },
	{ "SMT siblings", shares_core, .settings = 0 },
	{ "isolation", lacks_isolation, BIT(PLACEMENT) | BIT(CULPRITS_CPUS), .cause = "host task" },
	{ "IRQ affinity", takes_irqs, .settings = BIT(IRQ_AFFINITY) },
	{ "helper threads", starves_helpers, BIT(PLACEMENT), .cause = "own VMM" },
	{ "quota", has_quota, .settings = BIT(QUOTA) },
	{ "RT throttling", throttles_realtime, .settings = BIT(RT_RUNTIME) },
	{ "fair server", has_fair_server, BIT(CULPRITS_CPUS), .cause = "host task" },
	{ "idle states", idles_deeply, .settings = BIT(IDLE_STATES) },
	{ "huge pages", lacks_huge_pages, .settings = BIT(HUGE_PAGES) },
	{ "swap", may_be_swapped, .settings = BIT(SWAP) },
	{ "KSM", merges_pages, BIT(KSM), .is_hosts = true },
	{ "NUMA balancing", balances_numa, .is_hosts = true },
};
/* clang-format on */

static int64_t cost_of(const struct check *check, const struct fact *vm,
		       const struct analysis *analysis)
{
	int64_t cost = 0;

	vec_for_each(each, &analysis->vms) {
		vec_for_each(finding, &each->findings) {
			const struct step *step = &finding->harm.step;

			if ((!vm || each->vm->pid == strtol(fact_id(vm).text, NULL, 10)) &&
			    !step->machine && check->settings & 1U << step->setting &&
			    (!check->cause || !strcmp(check->cause, finding->cause->name)))
				cost = time_add(cost, finding->total);
		}
	}
	return cost;
}

static int run_check(audit_t *audit, struct subject *subject, const struct check *check,
		     const struct analysis *analysis)
{
	struct audit_result *result = vec_add(audit);

	if (!result)
		return -1;
	result->name = check->name;
	if (subject->vm)
		result->vm = vm_name_of(subject->vm,
					(int32_t)strtol(fact_id(subject->vm).text, NULL, 10));
	subject->detail = fmemopen(result->detail, sizeof(result->detail) - 1, "w");
	subject->command = fmemopen(result->command, sizeof(result->command) - 1, "w");
	result->is_bad = subject->detail && subject->command && check->fails(subject);
	if (subject->detail)
		fclose(subject->detail);
	/* A part of a command must not be run. */
	if (subject->command &&
	    (fclose(subject->command) || strlen(result->command) >= sizeof(result->command) - 2))
		result->command[0] = '\0';
	result->cost = analysis && result->is_bad ? cost_of(check, subject->vm, analysis) : 0;
	return subject->detail && subject->command ? 0 : fail("out of memory");
}

/* With a @vm of NULL, the host's own checks. */
static int audit_one(audit_t *audit, const struct facts *facts, const struct fact *vm,
		     const struct analysis *analysis)
{
	struct subject subject = { facts, facts_find(facts, "", "machine", ""), .vm = vm };
	int ret = 0;

	vec_for_each(thread, &facts->things) {
		bool is_vcpu, is_own;

		if (ret || !vm || !fact_is(facts, thread, "", "thread"))
			continue;
		is_vcpu = fact_has(thread, "role", "vcpu");
		is_own = fact_has(thread, "vm", fact_id(vm).text);
		ret = is_vcpu ? vec_push(&subject.all_vcpus, thread) : 0;
		if (is_own && is_vcpu) {
			subject.cpus = cpu_mask_or(subject.cpus, cpus_of(&subject, thread));
			ret = ret ?: vec_push(&subject.vcpus, thread);
		} else if (is_own && (fact_has(thread, "role", "iothread") ||
				      (fact_has(thread, "role", "vhost") &&
				       !fact_has(thread, "device", "vsock")))) {
			ret = vec_push(&subject.helpers, thread);
		}
	}
	for (const struct check *check = checks; !ret && check < checks + ARRAY_SIZE(checks);
	     check++)
		ret = check->is_hosts == !vm ? run_check(audit, &subject, check, analysis) : 0;
	vec_free(&subject.vcpus);
	vec_free(&subject.helpers);
	vec_free(&subject.all_vcpus);
	return ret;
}

static int compare_results(const void *left, const void *right)
{
	const struct audit_result *a = left, *b = right;

	return COMPARE(b->is_bad, a->is_bad) ?: COMPARE(b->cost, a->cost) ?: strcmp(a->vm.text, b->vm.text) ?: strcmp(a->name, b->name);
}

int audit_latency(audit_t *audit, const struct facts *facts, const char *wanted,
		  const struct analysis *analysis)
{
	if (!cpu_mask_count(fact_cpus(facts_find(facts, "", "machine", ""), "online")))
		return fail(
			"the host's settings are not known; record with tracesync record, and do not cut it");
	vec_for_each(vm, &facts->things) {
		if (fact_is(facts, vm, "", "vm") &&
		    (!wanted || fact_has(vm, "name", wanted) ||
		     !strcmp(fact_id(vm).text, wanted)) &&
		    audit_one(audit, facts, vm, analysis))
			return -1;
	}
	if (!audit->count)
		return wanted ? fail("no VM is called '%s'; only root sees other users' VMs, and a PID will do too",
				     wanted)
			      : fail("no VM was found; only root sees other users' VMs");
	if (audit_one(audit, facts, NULL, analysis))
		return -1;
	vec_sort(audit, compare_results);
	return 0;
}
