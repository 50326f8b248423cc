// SPDX-License-Identifier: LGPL-2.1-or-later
/* The audit of a host's settings, and each finding's command and gain. */
#include "advice/audit.h"
#include "advice/command.h"
#include "harness.h"
#include "scene.h"

/* CPUs 0 and 1 are the host's. The VM web has 2 and 3, which share a core, and 4 and 5 are spare.
 */
static const char tuned_host[] =
	"snapshot\t\n"
	"machine\t\tonline=0-5\tisolated=2-5\tsched_rt_runtime_us=-1\tsched_rt_period_us=1000000\t"
	"fair_server_runtime_ns=0\thuge_pages=[always] never\tswap_kb=0\tksm=0\tnuma_balancing=0\n"
	"cpu\t2\tsiblings=2-3\tidle_exit_us=1\n"
	"cpu\t3\tsiblings=2-3\n"
	"irq\t30\tdevice=nvme0q1\taffinity=0-5\teffective_affinity=1\n"
	"vm\t495\tname=web\tlocked_kb=0\n"
	"thread\t498\tvm=495\tname=IO disk\trole=iothread\taffinity=0-1\tcgroup=/vms/a b\n"
	"thread\t500\tvm=495\trole=vcpu\tvcpu=0\tpriority=50\taffinity=2\tcgroup=/vms/a b\n"
	"thread\t501\tvm=495\trole=vcpu\tvcpu=1\tpriority=50\taffinity=3\tcgroup=/vms/a b\n"
	"cgroup\t/vms/a b\tcpu.max=max 100000\n"
	"cgroup\t/vms\tcpu.max=max 200000\n"
	"vm\t799\tname=db\n"
	"thread\t800\tvm=799\trole=vcpu\tvcpu=0\taffinity=5\n";

/* The tuned host, with @now in place of the first @was. */
static const char *host_with(const char *was, const char *now)
{
	static char text[2 * sizeof(tuned_host)];
	const char *at = strstr(tuned_host, was);

	assert_non_null(at);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - tuned_host), tuned_host, now,
		 at + strlen(was));
	return text;
}

static audit_t audit_of(const char *text)
{
	struct facts facts = { 0 };
	audit_t audit = { 0 };

	assert_ok(facts_parse(&facts, text));
	assert_ok(audit_latency(&audit, &facts, "web", NULL));
	facts_free(&facts);
	return audit;
}

/* clang-format off */
static const struct {
	const char *check, *was, *now, *command;
} spoilings[] = {
	{ "pinning", "affinity=2\t", "affinity=2,4\t", "taskset -pc 1 500" },
	{ "shared CPUs", "affinity=5\n", "affinity=2\n", "taskset -pc 4 500" },
	{ "SMT siblings", "siblings=2-3", "siblings=1-2", "echo 0 >/sys/devices/system/cpu/cpu1/online" },
	{ "isolation", "isolated=2-5", "isolated=3-5", "" },
	{ "IRQ affinity", "effective_affinity=1", "effective_affinity=3", "echo 0-1 >/proc/irq/30/smp_affinity_list" },
	{ "helper threads", "affinity=0-1", "affinity=2", "chrt -f -p 51 498" },
	{ "quota", "max 100000", "5000 100000", "echo max >'/sys/fs/cgroup/vms/a b/cpu.max'" },
	{ "quota", "max 200000", "5000 200000", "echo max >/sys/fs/cgroup/vms/cpu.max" },
	{ "RT throttling", "runtime_us=-1", "runtime_us=950000", "sysctl -w kernel.sched_rt_runtime_us=-1" },
	{ "fair server", "runtime_ns=0", "runtime_ns=50000000", "echo 0 | tee /sys/kernel/debug/sched/fair_server/cpu*/runtime" },
	{ "idle states", "idle_exit_us=1", "idle_exit_us=133", "cpupower -c 2-3 idle-set -D 3" },
	{ "huge pages", "[always] never", "always [never]", "echo always >/sys/kernel/mm/transparent_hugepage/enabled" },
	{ "swap", "swap_kb=0", "swap_kb=1000", "swapoff -a" },
	{ "KSM", "ksm=0", "ksm=1", "echo 2 >/sys/kernel/mm/ksm/run" },
	{ "NUMA balancing", "numa_balancing=0", "numa_balancing=1", "sysctl -w kernel.numa_balancing=0" },
};
/* clang-format on */

TEST(a_tuned_host_passes_every_check)
{
	audit_t audit = audit_of(tuned_host);

	vec_for_each(result, &audit) {
		bool is_tested = false;

		for (size_t i = 0; i < ARRAY_SIZE(spoilings); i++)
			is_tested |= !strcmp(spoilings[i].check, result->name);
		assert_string_equal(result->detail, "");
		assert_true(is_tested && !result->is_bad);
	}
	vec_free(&audit);
}

TEST(each_spoiled_setting_is_flagged_alone)
{
	for (size_t i = 0; i < ARRAY_SIZE(spoilings); i++) {
		audit_t audit = audit_of(host_with(spoilings[i].was, spoilings[i].now));

		assert_string_equal(audit.at[0].name, spoilings[i].check);
		assert_string_equal(audit.at[0].command, spoilings[i].command);
		assert_true(audit.at[0].is_bad);
		assert_string_equal(audit.at[1].detail, "");
		vec_free(&audit);
	}
}

static struct scene scene;

/* Twenty wakeups with exits of 1 us. In one, the host plays @incident before it runs the vCPU. */
static const struct finding *finding_of(const char *incident, const char *facts)
{
	scene_begin(&scene, NS_PER_US, NULL);
	scene_play(&scene, "H1; softirq; return; >batch; ~idle; H; >vcpu0; enter; G; >servo");
	for (int cycle = 0; cycle < 20; cycle++) {
		scene_play(
			&scene,
			"G; softirq; return; sleep; ~idle; H; exit HLT; ~idle; due; tick; wake vcpu0; return");
		scene_play(&scene, cycle == 10 ? incident : ">vcpu0");
		scene_play(&scene, "enter; G; tick; expire; wake servo; return; >servo");
	}
	scene_play(&scene, "H1; >batch");
	scene_study(&scene, facts, (struct episode_query){ .kept = 1 });
	assert_true(scene.analysis.vms.at->findings.count);
	return scene.analysis.vms.at->findings.at;
}

#define HOG ">hog; spike; ~vcpu0"
#define STRANGER ">stranger; enter; spike; exit HLT; ~vcpu0"
#define HOST(cpus, vm, cgroup)                                                               \
	"snapshot\t\nmachine\t\tonline=" cpus "\nirq\t30\tdevice=nvme0q1\nvm\t495\tname=" vm \
	"\nvm\t799\tname=db\n"                                                               \
	"thread\t500\tvm=495\trole=vcpu\tvcpu=0\taffinity=0\tcgroup=" cgroup                 \
	"\nthread\t800\tvm=799\trole=vcpu\n"                                                 \
	"cgroup\t" cgroup "\tnr_throttled=0\tthrottled_usec=0\n"
#define TWICE(facts) facts facts
#define THROTTLED(cgroup)        \
	HOST("0", "web", cgroup) \
	"snapshot\t\ncgroup\t" cgroup "\tnr_throttled=1\tthrottled_usec=1000\n"

TEST(a_finding_has_the_exact_command)
{
	/* clang-format off */
	static const char *const cases[][3] = {
		{ HOG, TWICE(HOST("0-3", "web", "/vm")), "taskset -pc 1-3 900" },
		{ HOG, TWICE(HOST("0", "web", "/vm")), "chrt -f -p 91 500" },
		{ HOG, NULL, "" },
		{ STRANGER, TWICE(HOST("0-1", "web", "/vm")), "taskset -pc 1 500" },
		{ STRANGER, TWICE(HOST("0-1", "it's; reboot", "/libvirt/vcpu0")), "virsh vcpupin --domain 'it'\\''s; reboot' 0 1" },
		{ "irq nvme0q1; spike; return; >vcpu0", TWICE(HOST("0-3", "web", "/vm")), "echo 1-3 >/proc/irq/30/smp_affinity_list" },
		{ ">vcpu0; >idle; spike; >vcpu0", THROTTLED("/$(vm)"), "echo max >'/sys/fs/cgroup/$(vm)/cpu.max'" },
		{ ">vcpu0; >idle; spike; >vcpu0", THROTTLED("/../../etc"), "" },
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct finding *finding = finding_of(cases[i][0], cases[i][1]);

		assert_string_equal(remedy_command(&scene.replay, finding).line.text, cases[i][2]);
		scene_close(&scene);
	}
}

TEST(the_gain_is_what_a_run_without_the_cause_has)
{
	const struct gain *gain = &finding_of(HOG, NULL)->gain;

	assert_within(gain->max, SPIKE_EXITS * NS_PER_US, (SPIKE_EXITS + 4) * NS_PER_US);
	/* The script takes nine quarters of an exit from the timer to the task. */
	assert_within(gain->max_without, 2000, 2750);
	assert_within(gain->p99_without, 2000, 2750);
	scene_close(&scene);
}

TEST(a_doubtful_cause_has_neither_gain_nor_command)
{
	const struct finding *finding =
		finding_of(">rtvcpu0; >batch; spike; >rtvcpu0", TWICE(HOST("0-3", "web", "/vm")));

	assert_non_null(finding->harm.step.doubt);
	assert_null(finding->gain.episode);
	assert_string_equal(remedy_command(&scene.replay, finding).line.text, "");
	scene_close(&scene);
}

/* Two episodes of 1 ms, the second from @second_start, in each of which one thread loses 550 us and
 * another 350. */
static struct gain gain_of(enum setting setting, enum episode_kind kind, int64_t second_start)
{
	struct walk walk = { 0 };
	struct gains gains = { 0 };
	struct histogram all = { 0 };
	struct gain gain;

	for (int name = 0; name < 2; name++)
		assert_ok(vec_push(&walk.shares,
				   (struct share){ .step = { .cause = &cause_unknown,
							     .name = name,
							     .setting = setting },
						   .total = (name ? 350 : 550) * NS_PER_US }));
	for (int64_t start = 0; start <= second_start; start += second_start) {
		assert_ok(gains_add(
			&gains, &walk,
			&(struct episode){ .kind = kind, .time = { start, start + NS_PER_MS } }));
		assert_ok(histogram_add(&all, NS_PER_MS));
	}
	gain = gains_estimate(&gains, &walk.shares.at->step, &all, "episode");
	histogram_free(&all);
	gains_free(&gains);
	vec_free(&walk.shares);
	return gain;
}

TEST(lifting_a_limit_frees_all_of_its_threads)
{
	assert_within(gain_of(SETTING_PLACEMENT, EPISODE_WAKEUP, NS_PER_S).max_without, 445000,
		      455000);
	assert_within(gain_of(SETTING_QUOTA, EPISODE_WAKEUP, NS_PER_S).max_without, 99000, 101000);
}

TEST(requests_that_queued_have_no_gain)
{
	assert_non_null(gain_of(SETTING_PLACEMENT, EPISODE_BLOCK, NS_PER_S).episode);
	assert_null(gain_of(SETTING_PLACEMENT, EPISODE_BLOCK, NS_PER_US).episode);
}

int main(void)
{
	return RUN_TESTS(CASE(a_tuned_host_passes_every_check),
			 CASE(each_spoiled_setting_is_flagged_alone),
			 CASE(a_finding_has_the_exact_command),
			 CASE(the_gain_is_what_a_run_without_the_cause_has),
			 CASE(lifting_a_limit_frees_all_of_its_threads),
			 CASE(requests_that_queued_have_no_gain),
			 CASE(a_doubtful_cause_has_neither_gain_nor_command));
}
