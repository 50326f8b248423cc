// SPDX-License-Identifier: LGPL-2.1-or-later
/* top's counters, rows and metrics, on a made-up host. */
#include <ftw.h>
#include <unistd.h>

#include "harness.h"
#include "madehost.h"
#include "top/metrics.h"
#include "top/monitor.h"

static char root[64];
static struct monitor monitor;
static int64_t now_ns;

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

static void remove_below(const char *below)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", root, below);
	assert_ok(nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS));
}

static void add_vm(int pid, const char *arguments, const char *affinity)
{
	made_vmm(root, pid, arguments);
	made_thread(root, pid, pid + 1, "CPU 0/KVM", 0, affinity, "/vm");
}

static void set_counters(int pid, int ran_ms, int waited_ms)
{
	char text[64];

	snprintf(text, sizeof(text), "%lld %lld %d\n", 1000 + ran_ms * NS_PER_MS,
		 200 + waited_ms * NS_PER_MS, 3 + ran_ms);
	made_file(root, text, "proc/%d/task/%d/schedstat", pid, pid + 1);
}

static const struct vm_row *refresh_rows(void)
{
	assert_ok(monitor_count(&monitor, now_ns += NS_PER_S));
	return monitor.rows.at;
}

static const struct vm_row *start(void)
{
	struct cpu_mask isolated = { 0 };

	strcpy(root, "/tmp/tracesync-top-XXXXXX");
	assert_non_null(mkdtemp(root));
	add_vm(100, "qemu~-name~db~", "0-3");
	add_vm(200, "qemu~-name~we\"b\\~", "0-3");
	cpu_mask_add_list(&isolated, "3");
	monitor = (struct monitor){ .interval_ns = NS_PER_S };
	assert_ok(census_open(&monitor.census, root, isolated));
	return refresh_rows();
}

static void finish(void)
{
	monitor_close(&monitor);
	remove_below("");
}

TEST(the_vm_that_waits_most_leads)
{
	const struct vm_row *rows;

	start();
	set_counters(100, 900, 0);
	set_counters(200, 100, 250);
	rows = refresh_rows();
	assert_int_equal(rows[0].vm->pid, 200);
	assert_int_equal(rows[0].vm->lost_ns, 250 * NS_PER_MS);
	assert_true(rows[0].lost_share == 0.25);
	assert_int_equal(rows[1].vm->lost_ns, 0);
	assert_int_equal(refresh_rows()->vm->lost_ns, 0);
	finish();
}

TEST(a_wait_that_has_not_ended_counts_once)
{
	int64_t lost_ns = 0;

	start();
	made_file(root, "101 (CPU 0/KVM) R 1\n", "proc/100/task/101/stat");
	for (int second = 0; second < 5; second++)
		lost_ns += refresh_rows()->vm->lost_ns;
	assert_int_equal(lost_ns, 4 * NS_PER_S);
	set_counters(100, 1, 5500);
	assert_int_equal(lost_ns + refresh_rows()->vm->lost_ns, 5500 * NS_PER_MS);
	finish();
}

TEST(vms_and_vcpus_come_and_go)
{
	const struct vm_row *rows;

	start();
	add_vm(300, "qemu~-name~db~", "3");
	made_thread(root, 100, 150, "CPU 1/KVM", 0, "0-3", "/vm");
	remove_below("proc/200");
	rows = refresh_rows();
	assert_int_equal(monitor.rows.count, 2);
	assert_string_equal(rows[0].vm->name.text, "db");
	assert_string_equal(rows[1].vm->name.text, "db-300");
	assert_int_equal(rows[0].vm->vcpu_count, 2);
	assert_int_equal(rows[0].vm->lost_ns + rows[1].vm->lost_ns, 0);
	assert_false(rows[0].vm->is_isolated);
	assert_true(rows[1].vm->is_isolated);
	finish();
}

TEST(a_burst_explains_only_what_it_has_seen_of_the_present)
{
	static const struct cause hog = { .name = "host task" };
	struct finding finding = { &hog, .total = 50 * NS_PER_MS,
				   .harms[CLASS_STALL] = { 50 * NS_PER_MS,
							   .step.state = STEP_RUNNABLE } };
	struct vm_analysis traced = { &(struct vm){ .pid = 100 }, .findings = { &finding, 1, 1 },
				      .ledger.causes = { &finding, 1, 1 } };
	struct burst burst = { .analysis.vms = { &traced, 1, 1 }, .length_ns = 250 * NS_PER_MS };
	const totals_t *lost;

	start();
	monitor.burst = &burst;
	burst.end_mono_ns = now_ns + NS_PER_S;
	set_counters(100, 1, 200);
	assert_ptr_equal(row_cause(refresh_rows()), &finding);
	set_counters(100, 2, 400);
	assert_ptr_equal(row_cause(refresh_rows()), &finding);
	/* It recovers, and then loses time again. */
	assert_null(row_cause(refresh_rows()));
	set_counters(100, 3, 500);
	assert_null(row_cause(refresh_rows()));
	/* A new burst, which sees next to nothing. */
	burst.end_mono_ns = now_ns + NS_PER_S;
	finding.total = finding.harms[CLASS_STALL].total = NS_PER_MS;
	set_counters(100, 4, 1000);
	assert_null(row_cause(refresh_rows()));

	lost = &monitor.rows.at->vm->totals.lost_ns;
	assert_string_equal(lost->at[1].label, "host task");
	assert_int_equal(lost->at[1].value, 408 * NS_PER_MS);
	assert_int_equal(lost->at[0].value, 592 * NS_PER_MS);
	monitor.burst = NULL;
	finish();
}

TEST(the_metrics_quote_names_and_replace_only_their_own_file)
{
	char path[PATH_MAX], text[4096] = "";
	FILE *file;

	start();
	set_counters(200, 100, 250);
	refresh_rows();
	snprintf(path, sizeof(path), "%s/tracesync.prom", root);
	assert_ok(metrics_write(path, &monitor.census, 0, 0));
	assert_ok(metrics_write(path, &monitor.census, 0, 0));
	file = fopen(path, "r");
	assert_true(fread(text, 1, sizeof(text) - 1, file) > 0);
	fclose(file);
	assert_non_null(strstr(
		text,
		"\ntracesync_vm_lost_seconds_total{vm=\"we\\\"b\\\\\",cause=\"unknown\"} 0.250000000\n"));
	made_file(root, "# HELP node_apt\n", "tracesync.prom");
	assert_int_equal(metrics_write(path, &monitor.census, 0, 0), -1);
	finish();
}

int main(void)
{
	return RUN_TESTS(CASE(the_vm_that_waits_most_leads),
			 CASE(a_wait_that_has_not_ended_counts_once),
			 CASE(vms_and_vcpus_come_and_go),
			 CASE(a_burst_explains_only_what_it_has_seen_of_the_present),
			 CASE(the_metrics_quote_names_and_replace_only_their_own_file));
}
