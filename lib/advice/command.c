// SPDX-License-Identifier: LGPL-2.1-or-later
#include "advice/command.h"
#include "facts/gather.h"

/* The kernel's priorities count down from this, and chrt's count up to it. */
#define RT_PRIORITY_MAX 99

struct advice {
	FILE *out;
	const struct replay *replay;
	const struct facts *facts;
	const struct step *step;
	const struct fact *thread; /* that was delayed, if it is a VM's on the host */
	const struct thread *delayed, *culprit; /* either may be NULL */
};

struct cpu_mask general_cpus(const struct facts *facts)
{
	const struct fact *host = facts_find(facts, "", "machine", "");
	struct cpu_mask taken =
		cpu_mask_or(fact_cpus(host, "isolated"), fact_cpus(host, "nohz_full"));

	facts_add_pinned_cpus(facts, &taken);
	return cpu_mask_without(fact_cpus(host, "online"), taken);
}

/* libvirt keeps each vCPU in a cpuset of its own, which taskset cannot leave. */
void put_pinning(FILE *out, const struct facts *facts, const struct fact *thread,
		 struct cpu_mask cpus)
{
	struct long_text vm =
		fact_text(facts_find(facts, "", "vm", fact_text(thread, "vm").text), "name");

	if (!strstr(fact_text(thread, "cgroup").text, "libvirt") || !vm.text[0] ||
	    fact_has(thread, "role", "iothread"))
		fprintf(out, "taskset -pc %s %ld", cpu_mask_text(cpus).text,
			strtol(fact_id(thread).text, NULL, 10));
	else if (fact_has(thread, "role", "vcpu"))
		fprintf(out, "virsh vcpupin --domain %s %lld %s", quoted(vm.text).text,
			(long long)fact_number(thread, "vcpu", 0), cpu_mask_text(cpus).text);
	else
		fprintf(out, "virsh emulatorpin --domain %s %s", quoted(vm.text).text,
			cpu_mask_text(cpus).text);
}

/* A recording may come from anywhere, and its paths must not lead out of the cgroups. */
void put_cgroup_setting(FILE *out, const struct fact *cgroup, const char *file, const char *value)
{
	bool is_version_1 = fact_text(cgroup, "cpu.shares").text[0];
	struct long_text path;

	if (!cgroup || fact_id(cgroup).text[0] != '/' || strstr(fact_id(cgroup).text, "/.."))
		return;
	snprintf(path.text, sizeof(path.text), "/sys/fs/cgroup%s%.2000s/%s",
		 is_version_1 ? "/cpu,cpuacct" : "", fact_id(cgroup).text,
		 is_version_1 ? "cpu.cfs_quota_us" : file);
	fprintf(out, "echo %s >%s", is_version_1 ? "-1" : value, quoted(path.text).text);
}

/* The idlest CPU to which no vCPU is pinned, if it ran tasks for less than a tenth of the time. */
static struct cpu_mask free_cpu(const struct advice *advice)
{
	const struct replay_machine *host = advice->replay->machines.at;
	struct cpu_mask online = fact_cpus(facts_find(advice->facts, "", "machine", ""), "online"),
			pinned = { 0 }, chosen = { 0 };
	int64_t least_busy = span_width(host->span) / 10;

	facts_add_pinned_cpus(advice->facts, &pinned);
	for (size_t cpu = 0; cpu < host->histories.count; cpu++) {
		const struct cpu_state *last = &host->cpus.at[cpu];
		int64_t busy = host->histories.at[cpu].busy_time;

		/* A CPU without events may idle, and may as well run one task that polls. */
		if (!cpu_mask_has(&online, cpu) || cpu_mask_has(&pinned, cpu) ||
		    (int)cpu == advice->step->host_cpu || !host->histories.at[cpu].has_idled)
			continue;
		busy += last->task.pid > 0 ? host->span.max - last->since : 0;
		if (busy >= least_busy)
			continue;
		least_busy = busy;
		chosen = (struct cpu_mask){ 0 };
		CPU_SET_S(cpu, sizeof(chosen.sets), chosen.sets);
	}
	return chosen;
}

/* The kernel's threads with a slash in their names are bound to one CPU. */
static bool move_culprit(const struct advice *advice)
{
	struct cpu_mask others = cpu_mask_without(general_cpus(advice->facts),
						  fact_cpus(advice->thread, "affinity"));
	const struct thread *culprit = advice->culprit;
	const struct fact *known;

	if (!advice->thread || !culprit || culprit->vcpu || !cpu_mask_count(others) ||
	    strchr(task_name(advice->replay, 0, &culprit->task).text, '/'))
		return false;
	known = facts_find_number(advice->facts, "", "thread", culprit->task.pid);
	if (known)
		put_pinning(advice->out, advice->facts, known, others);
	else
		fprintf(advice->out, "taskset -pc %s %d", cpu_mask_text(others).text,
			culprit->task.pid);
	return true;
}

static bool part_cpus(const struct advice *advice)
{
	struct cpu_mask free = free_cpu(advice);

	if (move_culprit(advice))
		return true;
	if (!advice->thread || !cpu_mask_count(free))
		return false;
	put_pinning(advice->out, advice->facts, advice->thread, free);
	return true;
}

/* A VM's own threads would starve each other if one came first, since each needs the others. */
static bool place_threads(const struct advice *advice)
{
	const struct thread *culprit = advice->culprit, *delayed = advice->delayed;
	int priority;

	if (!advice->step->machine && part_cpus(advice))
		return true;
	if (!culprit || !delayed || culprit->prio < 0 ||
	    (culprit->owner && culprit->owner == delayed->owner))
		return false;
	priority = prio_is_realtime(culprit->prio) ? RT_PRIORITY_MAX - culprit->prio + 1 : 1;
	if (priority > RT_PRIORITY_MAX)
		return !strchr(task_name(advice->replay, advice->step->machine, &culprit->task)
				       .text,
			       '/') &&
		       fprintf(advice->out, "chrt -o -p 0 %d", culprit->task.pid);
	return fprintf(advice->out, "chrt -f -p %d %d", priority, delayed->task.pid);
}

static bool lift_quota(const struct advice *advice)
{
	put_cgroup_setting(advice->out, advice->step->cgroup, "cpu.max", "max");
	return true;
}

static bool lift_memory_high(const struct advice *advice)
{
	const struct fact *cgroup =
		facts_find(advice->facts, "", "cgroup", fact_text(advice->thread, "cgroup").text);

	while (cgroup && fact_growth(cgroup, "memory_high_events") <= 0)
		cgroup = facts_parent_cgroup(advice->facts, cgroup);
	put_cgroup_setting(advice->out, cgroup, "memory.high", "max");
	return true;
}

static bool move_irq(const struct advice *advice)
{
	struct cpu_mask others = cpu_mask_without(general_cpus(advice->facts),
						  fact_cpus(advice->thread, "affinity"));
	const char *name = replay_name(advice->replay, advice->step->name);

	vec_for_each(irq, &advice->facts->things) {
		if (name && advice->thread && cpu_mask_count(others) &&
		    fact_is(advice->facts, irq, "", "irq") && fact_has(irq, "device", name))
			return fprintf(advice->out, "echo %s >/proc/irq/%ld/smp_affinity_list",
				       cpu_mask_text(others).text,
				       strtol(fact_id(irq).text, NULL, 10));
	}
	return false;
}

static bool forbid_idle_state(const struct advice *advice)
{
	static const char label[] = "idle state ";
	const char *name = replay_name(advice->replay, advice->step->name);

	return name && starts_with(name, label) && advice->step->host_cpu >= 0 &&
	       fprintf(advice->out,
		       "echo 1 >/sys/devices/system/cpu/cpu%d/cpuidle/state%ld/disable",
		       advice->step->host_cpu, strtol(name + strlen(label), NULL, 10));
}

static bool use_huge_pages(const struct advice *advice)
{
	return strstr(fact_text(facts_find(advice->facts, "", "machine", ""), "huge_pages").text,
		      "[never]") &&
	       fputs(COMMAND_HUGE_PAGES, advice->out);
}

static bool stop_ksm(const struct advice *advice)
{
	return fact_number(facts_find(advice->facts, "", "machine", ""), "ksm", 0) == 1 &&
	       fputs(COMMAND_KSM, advice->out);
}

static const struct {
	bool (*put)(const struct advice *advice);
	const char *line;
} commands[SETTINGS] = {
	[SETTING_PLACEMENT] = { .put = place_threads },
	[SETTING_CULPRITS_CPUS] = { .put = part_cpus },
	[SETTING_QUOTA] = { .put = lift_quota },
	[SETTING_RT_RUNTIME] = { .line = COMMAND_RT_RUNTIME },
	[SETTING_IRQ_AFFINITY] = { .put = move_irq },
	[SETTING_IDLE_STATES] = { .put = forbid_idle_state },
	[SETTING_MEMORY_HIGH] = { .put = lift_memory_high },
	[SETTING_KSM] = { .put = stop_ksm },
	[SETTING_HUGE_PAGES] = { .put = use_huge_pages },
	[SETTING_HALT_POLLING] = { .line = "echo 0 >/sys/module/kvm/parameters/halt_poll_ns" },
};

struct remedy_command remedy_command(const struct replay *replay, const struct finding *finding)
{
	const struct step *step = &finding->harm.step;
	struct remedy_command command = { .guest = replay->machines.at[step->machine].vm };
	struct advice advice = {
		NULL,
		replay,
		&replay->facts,
		step,
		step->machine ? NULL
			      : facts_find_number(&replay->facts, "", "thread", step->own_pid),
		step->own_pid > 0 ? replay_find_thread(replay, step->machine, step->own_pid) : NULL,
		step->pid > 0 ? replay_find_thread(replay, step->machine, step->pid) : NULL
	};

	/* In a tenant's view, the other VMs are not the reader's to move. */
	if (step->doubt || !replay->facts.things.count ||
	    (advice.culprit && advice.culprit->is_hidden))
		return command;
	advice.out = fmemopen(command.line.text, sizeof(command.line.text) - 1, "w");
	if (!advice.out)
		return command;
	if (commands[step->setting].put)
		commands[step->setting].put(&advice);
	else
		fputs(commands[step->setting].line ?: "", advice.out);
	fclose(advice.out);
	return command;
}
