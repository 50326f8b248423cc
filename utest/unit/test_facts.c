// SPDX-License-Identifier: LGPL-2.1-or-later
#include "facts/gather.h"
#include "harness.h"
#include "madehost.h"

static struct writer text;
static struct facts facts;

static void parse(void)
{
	facts_free(&facts);
	put_zeros(&text, 1);
	assert_ok(facts_parse(&facts, (char *)text.bytes.at));
	text.bytes.count--;
}

static void look_at(const char *root)
{
	facts_gather_host(&text, root);
	parse();
}

static const char *new_host(void)
{
	static struct long_text root;
	static int count;

	vec_free(&text.bytes);
	snprintf(root.text, sizeof(root.text), "%s/%d", scratch_directory(), count++);
	made_file(root.text, "0-3\n", "sys/devices/system/cpu/online");
	made_file(root.text, "secret-host\n", "proc/sys/kernel/hostname");
	return root.text;
}

static const char *value(const char *kind, int id, const char *key)
{
	static struct long_text out;

	out = fact_text(facts_find_number(&facts, "", kind, id), key);
	return out.text;
}

TEST(each_vmm_gives_its_name_and_nothing_else_of_its_command_line)
{
	static const char *const cases[][2] = {
		{ "qemu~-name~guest=web-prod,debug-threads=on~-object~secret,data=hunter2~",
		  "web-prod" },
		{ "qemu~-name~a,,b,process=x~", "a,b" },
		{ "qemu~-name~debug-threads=on,guest=late~", "late" },
		{ "qemu~-name~debug-threads=on~", "" },
		{ "kvm~-id~100~-name~pve-db~", "pve-db" },
		{ "kvm~-id~100~", "100" },
		{ "firecracker~--api-sock~/run/x~--id=fc-7~", "fc-7" },
		{ "cloud-hypervisor~--api-socket~path=/run/ch/edge.sock~", "edge" },
		{ "qemu~-name~tab\tand\nline~", "tab and line" },
		{ "qemu~-name", "" },
	};
	const char *root = new_host();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		made_vmm(root, 100 + (int)i, cases[i][0]);
	made_thread(root, 500, 500, "no-vmm", 0, "0-3", "/");
	look_at(root);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(value("vm", 100 + (int)i, "name"), cases[i][1]);
	assert_null(strstr((char *)text.bytes.at, "hunter2"));
	assert_null(facts_find_number(&facts, "", "thread", 500));
}

TEST(each_thread_has_its_vm_and_its_role)
{
	const char *root = new_host();
	struct cpu_mask pinned = { 0 };

	made_vmm(root, 100, "qemu~");
	made_vmm(root, 104, "qemu~");
	made_descriptor(root, 100, 20, "/dev/vhost-net");
	made_descriptor(root, 104, 20, "/dev/vhost-vsock");
	made_thread(root, 100, 108, "CPU 1/KVM", 5, "2", "/machine.slice/a/vcpu1");
	made_thread(root, 104, 105, "CPU 0/KVM", 0, "0-3", "/machine.slice");
	made_thread(root, 100, 102, "IO a) b", 0, "1", "/machine.slice");
	made_thread(root, 0, 103, "vhost-100", 0, "0-3", "/");
	made_thread(root, 104, 106, "vhost-104", 0, "0-3", "/");
	look_at(root);
	assert_string_equal(value("thread", 108, "vm"), "100");
	assert_string_equal(value("thread", 108, "vcpu"), "1");
	assert_string_equal(value("thread", 108, "policy"), "1");
	assert_string_equal(value("thread", 108, "priority"), "5");
	assert_string_equal(value("thread", 108, "major_faults"), "7");
	assert_string_equal(value("thread", 108, "schedstat"), "1000 200 3");
	assert_string_equal(value("thread", 100, "role"), "main");
	assert_string_equal(value("thread", 102, "role"), "iothread");
	assert_string_equal(value("thread", 103, "vm"), "100");
	assert_string_equal(value("thread", 103, "device"), "net");
	assert_string_equal(value("thread", 106, "device"), "vsock");
	facts_add_pinned_cpus(&facts, &pinned);
	assert_string_equal(cpu_mask_text(pinned).text, "2");
}

TEST(a_counter_grows_between_two_looks)
{
	const char *root = new_host();
	const struct fact *leaf;

	made_vmm(root, 100, "qemu~");
	made_thread(root, 100, 101, "CPU 0/KVM", 0, "0-3", "/machine.slice/vcpu0");
	look_at(root);
	assert_int_equal(
		fact_growth(facts_find(&facts, "", "cgroup", "/machine.slice"), "nr_throttled"),
		-1);
	made_file(root, "nr_periods 9\nnr_throttled 4\n", "sys/fs/cgroup/machine.slice/cpu.stat");
	look_at(root);
	leaf = facts_find(&facts, "", "cgroup", value("thread", 101, "cgroup"));
	assert_int_equal(fact_growth(leaf, "nr_throttled"), 0);
	assert_int_equal(fact_growth(facts_parent_cgroup(&facts, leaf), "nr_throttled"), 4);
}

TEST(a_guest_tells_only_of_itself)
{
	static const char sent[] =
		"\nirq\t5\tdevice=\033[2Jeth0\nsnapshot\t\nthread\t101\tvm=7\nsnapshot";

	new_host();
	facts_put_guest(&text, "web", sent, sizeof(sent));
	parse();
	assert_null(facts_find_number(&facts, "", "thread", 101));
	assert_string_equal(fact_text(facts_find(&facts, "web", "irq", "5"), "device").text,
			    "?[2Jeth0");
}

TEST(an_excerpt_tells_only_of_its_own_threads)
{
	const char *root = new_host();
	struct writer excerpt = WRITER_INIT;
	struct index tids = { 0 };

	made_vmm(root, 100, "qemu~-name~mine~");
	made_vmm(root, 200, "qemu~-name~private~");
	look_at(root);
	look_at(root);
	assert_ok(index_set(&tids, 100, 0));
	assert_ok(facts_put_excerpt(&excerpt, &facts, &tids, NULL));
	vec_free(&text.bytes);
	text = excerpt;
	parse();
	assert_string_equal(value("vm", 100, "name"), "mine");
	assert_int_equal(
		fact_growth(facts_find(&facts, "", "cgroup", "/machine.slice"), "nr_throttled"), 0);
	assert_null(strstr((char *)text.bytes.at, "private"));
	assert_null(strstr((char *)text.bytes.at, "secret-host"));
	index_free(&tids);
}

int main(void)
{
	return RUN_TESTS(
		CASE(each_vmm_gives_its_name_and_nothing_else_of_its_command_line),
		CASE(each_thread_has_its_vm_and_its_role), CASE(a_counter_grows_between_two_looks),
		CASE(a_guest_tells_only_of_itself), CASE(an_excerpt_tells_only_of_its_own_threads));
}
