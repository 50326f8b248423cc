// SPDX-License-Identifier: LGPL-2.1-or-later
/* The facts of a host's VMs, their threads and their cgroups. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/timemath.h"
#include "facts/files.h"
#include "facts/gather.h"

/* A VMM opens its VM early, and a server may have a million descriptors. */
#define DESCRIPTORS_SEEN 4096

#define COMMAND_LINE_BYTES 65536
#define FLAG_KERNEL_THREAD 0x00200000

/* In /proc/PID/stat, counted from the state, which follows the name. */
enum {
	STAT_FLAGS = 6,
	STAT_MAJOR_FAULTS = 9,
	STAT_NICE = 16,
	STAT_THREADS,
	STAT_PRIORITY = 37,
	STAT_POLICY,
	STAT_FIELDS
};

struct task_stat {
	char name[32];
	long long fields[STAT_FIELDS];
};

struct found_vm {
	long pid;
	int net_queues; /* each has a vhost thread */
	bool has_vsock;
	int vhost_threads; /* seen so far */
};

struct gatherer {
	struct writer *text;
	int proc_fd, cgroups_fd;
	VEC(struct found_vm) vms;
	VEC(long) kernel_threads; /* that are named after a VMM's process */
	bool has_version_1; /* of cgroups */
	struct index cgroups; /* that have their row */
};

/* clang-format off */
/* The first that fits counts. A number after the prefix is the vCPU's. */
static const struct {
	const char *prefix, *role;
} roles[] = {
	{ "CPU ", "vcpu" }, { "fc_vcpu ", "vcpu" }, { "vcpu", "vcpu" }, { "crosvm_vcpu", "vcpu" },
	{ "IO ", "iothread" }, { "worker", "worker" }, { "iou-", "worker" }, { "vhost-", "vhost" },
	{ "kvm-", "kvm" }, { "", "other" },
};

static const struct file_field version_1_fields[] = {
	{ "cpu.max", "cpu.cfs_quota_us", NULL },
	{ "cpu.shares", "cpu.shares", NULL },
	{ "nr_throttled", "cpu.stat", "nr_throttled " },
};

static const struct file_field cpu_fields[] = {
	{ "cpu.max", "cpu.max", NULL },
	{ "cpu.weight", "cpu.weight", NULL },
	{ "nr_throttled", "cpu.stat", "nr_throttled " },
	{ "throttled_usec", "cpu.stat", "throttled_usec " },
	{ "force_idle_usec", "cpu.stat", "core_sched.force_idle_usec " },
};

static const struct file_field memory_fields[] = {
	{ "memory.high", "memory.high", NULL },
	{ "memory.max", "memory.max", NULL },
	{ "memory.current", "memory.current", NULL },
	{ "memory.swap.current", "memory.swap.current", NULL },
	{ "memory_high_events", "memory.events", "high " },
	{ "memory_max_events", "memory.events", "max " },
};
/* clang-format on */

/* The name can hold anything, so the numbers start after the last parenthesis. */
static bool read_stat(int task_fd, const char *path, struct task_stat *stat)
{
	char content[1024], *name, *at;

	read_start(task_fd, path, content, sizeof(content));
	name = strchr(content, '(');
	at = strrchr(content, ')');
	if (!name || !at || at < name || strlen(at) < strlen(") S"))
		return false;
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(at - name - 1), name + 1);
	at += strlen(") S");
	for (int field = 1; field < STAT_FIELDS; field++)
		stat->fields[field] = strtoll(at, &at, 10);
	return true;
}

struct descriptors {
	struct found_vm vm;
	int seen;
	bool has_vm;
};

static bool see_descriptor(void *context, int directory_fd, long number)
{
	struct descriptors *descriptors = context;
	char name[24], target[32] = "";

	snprintf(name, sizeof(name), "%ld", number);
	if (readlinkat(directory_fd, name, target, sizeof(target) - 1) > 0) {
		descriptors->has_vm |= !strcmp(target, "anon_inode:kvm-vm");
		descriptors->vm.net_queues += !strcmp(target, "/dev/vhost-net");
		descriptors->vm.has_vsock |= !strcmp(target, "/dev/vhost-vsock");
	}
	return ++descriptors->seen < DESCRIPTORS_SEEN;
}

/* Until Linux 6.4, vhost's threads were the kernel's own: "vhost-PID", like "kvm-pit/PID". */
static long owner_in_name(const char *name)
{
	if (starts_with(name, "vhost-"))
		return strtol(name + strlen("vhost-"), NULL, 10);
	return starts_with(name, "kvm-pit/") ? strtol(name + strlen("kvm-pit/"), NULL, 10) : 0;
}

static long examine(int proc_fd, long pid, struct found_vm *vm)
{
	struct descriptors descriptors = { .vm.pid = pid };
	struct task_stat stat;
	char path[32];

	snprintf(path, sizeof(path), "%ld/stat", pid);
	if (!read_stat(proc_fd, path, &stat))
		return 0;
	if (stat.fields[STAT_FLAGS] & FLAG_KERNEL_THREAD)
		return owner_in_name(stat.name);
	if (stat.fields[STAT_THREADS] > 1)
		for_each_number(open_directory(proc_fd, "%ld/fd", pid), see_descriptor,
				&descriptors);
	*vm = descriptors.vm;
	return descriptors.has_vm ? pid : 0;
}

int32_t vmm_of_process(int proc_fd, int32_t pid)
{
	return (int32_t)examine(proc_fd, pid, &(struct found_vm){ 0 });
}

static bool see_process(void *context, int proc_fd, long pid)
{
	struct gatherer *gatherer = context;
	struct found_vm vm = { 0 };
	long vmm = examine(proc_fd, pid, &vm);

	if (!vmm)
		return true;
	return vmm == pid ? !vec_push(&gatherer->vms, vm)
			  : !vec_push(&gatherer->kernel_threads, pid);
}

/* QEMU's "[guest=]NAME[,KEY=VALUE...]", in which a comma of the name is doubled. */
static void put_qemu_name(struct writer *text, const char *value)
{
	const char *named = starts_with(value, "guest=") ? value : strstr(value, ",guest=");
	char name[256];
	size_t length = 0;

	value = named ? strchr(named, '=') + 1 : value;
	for (; *value && (*value != ',' || *++value == ',') && length < sizeof(name) - 1; value++)
		name[length++] = *value;
	if (named || !memchr(name, '=', length))
		facts_put(text, "name", "%.*s", (int)length, name);
}

/* cloud-hypervisor has no name but that of its "[path=]SOCKET". */
static void put_socket_name(struct writer *text, const char *value)
{
	const char *name = strrchr(value, '/') ? strrchr(value, '/') + 1 : value;

	name += starts_with(name, "path=") ? strlen("path=") : 0;
	if (!starts_with(name, "fd="))
		facts_put(text, "name", "%.*s", (int)strcspn(name, ".,"), name);
}

static void put_plain_name(struct writer *text, const char *value)
{
	facts_put(text, "name", "%s", value);
}

/* Nothing else of a command line is kept, since it may hold secrets. A row's first name counts. */
static void gather_name(struct gatherer *gatherer, long pid)
{
	static const struct {
		const char *option;
		void (*put)(struct writer *text, const char *value);
	} options[] = { { "name", put_qemu_name },
			{ "id", put_plain_name },
			{ "api-socket", put_socket_name } };
	char *words = alloc_zeroed(COMMAND_LINE_BYTES + 1, 1), path[32];
	size_t size;

	snprintf(path, sizeof(path), "%ld/cmdline", pid);
	size = words ? read_start(gatherer->proc_fd, path, words, COMMAND_LINE_BYTES) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		for (const char *word = words; size && word < words + size;
		     word += strlen(word) + 1) {
			const char *option = word + strspn(word, "-"),
				   *end = option + strlen(options[i].option);

			if (option > word && starts_with(option, options[i].option) &&
			    (!*end || *end == '='))
				options[i].put(gatherer->text, end + 1);
		}
	}
	free(words);
}

/* Its cgroup for the CPU controller: "0::PATH", or in version 1 "N:cpu,cpuacct:PATH". */
static bool find_cgroup(int task_fd, char *path, size_t size)
{
	char content[4096], *found = NULL;

	read_start(task_fd, "cgroup", content, sizeof(content));
	for (char *rest = content, *line; (line = strsep(&rest, "\n"));) {
		char *controllers = strchr(line, ':');

		if (controllers &&
		    (starts_with(controllers, ":cpu,") || starts_with(controllers, ":cpu:") ||
		     (!found && starts_with(controllers, "::"))))
			found = strchr(controllers + 1, ':');
	}
	snprintf(path, size, "%s", found ? found + 1 : "");
	return path[0] == '/';
}

/* And those above it, since a quota on any of them throttles the thread. */
static void gather_cgroups(struct gatherer *gatherer, char *path)
{
	for (; path[0] && path[1]; *strrchr(path, '/') = '\0') {
		uint64_t key = text_hash(0, path, strlen(path));
		int fd;

		if (index_find(&gatherer->cgroups, key) != INDEX_NONE ||
		    index_set(&gatherer->cgroups, key, 0))
			return;
		fd = open_directory(gatherer->cgroups_fd, ".%s", path);
		facts_put_row(gatherer->text, "cgroup", "%s", path);
		if (gatherer->has_version_1)
			gather_fields(gatherer->text, fd, version_1_fields,
				      ARRAY_SIZE(version_1_fields));
		else
			gather_fields(gatherer->text, fd, cpu_fields, ARRAY_SIZE(cpu_fields));
		/* Most cgroups of a VM are its threads', and those have no memory controller. */
		if (!faccessat(fd, "memory.current", F_OK, 0))
			gather_fields(gatherer->text, fd, memory_fields, ARRAY_SIZE(memory_fields));
		if (fd >= 0)
			close(fd);
	}
}

/* A VMM sets its networks up before its other devices, so their threads come first. */
static void put_role(struct writer *text, struct found_vm *vm, long tid, const char *name)
{
	size_t row = 0;
	const char *rest;

	while (!starts_with(name, roles[row].prefix))
		row++;
	rest = name + strlen(roles[row].prefix);
	facts_put(text, "role", "%s", tid == vm->pid ? "main" : roles[row].role);
	if (!strcmp(roles[row].role, "vcpu") && *rest >= '0' && *rest <= '9')
		facts_put(text, "vcpu", "%ld", strtol(rest, NULL, 10));
	if (!strcmp(roles[row].role, "vhost") && (vm->net_queues || vm->has_vsock))
		facts_put(text, "device", "%s",
			  vm->vhost_threads++ < vm->net_queues ? "net"
			  : vm->has_vsock		       ? "vsock"
							       : "other");
}

static void gather_thread(struct gatherer *gatherer, struct found_vm *vm, int task_fd, long tid)
{
	static const struct file_field fields[] = {
		{ "affinity", "status", "Cpus_allowed_list:\t" },
		{ "schedstat", "schedstat", NULL },
	};
	struct writer *text = gatherer->text;
	char cgroup[PATH_MAX];
	struct task_stat stat;

	if (read_stat(task_fd, "stat", &stat)) {
		facts_put_row(text, "thread", "%ld", tid);
		facts_put(text, "vm", "%ld", vm->pid);
		facts_put(text, "name", "%s", stat.name);
		put_role(text, vm, tid, stat.name);
		facts_put(text, "policy", "%lld", stat.fields[STAT_POLICY]);
		facts_put(text, "priority", "%lld", stat.fields[STAT_PRIORITY]);
		facts_put(text, "nice", "%lld", stat.fields[STAT_NICE]);
		facts_put(text, "major_faults", "%lld", stat.fields[STAT_MAJOR_FAULTS]);
		gather_fields(text, task_fd, fields, ARRAY_SIZE(fields));
		if (find_cgroup(task_fd, cgroup, sizeof(cgroup))) {
			facts_put(text, "cgroup", "%s", cgroup);
			gather_cgroups(gatherer, cgroup);
		}
	}
	if (task_fd >= 0)
		close(task_fd);
}

struct vm_visit {
	struct gatherer *gatherer;
	struct found_vm *vm;
};

static bool see_thread(void *context, int tasks_fd, long tid)
{
	const struct vm_visit *visit = context;

	gather_thread(visit->gatherer, visit->vm, open_directory(tasks_fd, "%ld", tid), tid);
	return true;
}

static void gather_kernel_thread(struct gatherer *gatherer, long tid)
{
	int fd = open_directory(gatherer->proc_fd, "%ld", tid);
	struct task_stat stat;
	long owner = read_stat(fd, "stat", &stat) ? owner_in_name(stat.name) : 0;

	vec_for_each(vm, &gatherer->vms) {
		if (vm->pid == owner)
			gather_thread(gatherer, vm, dup(fd), tid);
	}
	if (fd >= 0)
		close(fd);
}

static struct gatherer gatherer_of(struct writer *text, const char *root)
{
	struct gatherer gatherer = { text, open_directory(AT_FDCWD, "%s/proc", root),
				     .cgroups_fd = open_directory(
					     AT_FDCWD, "%s/sys/fs/cgroup/cpu,cpuacct", root) };

	gatherer.has_version_1 = gatherer.cgroups_fd >= 0;
	if (!gatherer.has_version_1)
		gatherer.cgroups_fd = open_directory(AT_FDCWD, "%s/sys/fs/cgroup", root);
	return gatherer;
}

static void gather_memory(struct gatherer *gatherer, long pid)
{
	static const struct file_field fields[] = { { "locked_kb", "status", "VmLck:" },
						    { "hugetlb_kb", "status", "HugetlbPages:" } };
	int fd = open_directory(gatherer->proc_fd, "%ld", pid);

	gather_fields(gatherer->text, fd, fields, ARRAY_SIZE(fields));
	if (fd >= 0)
		close(fd);
}

/* Write the rows of the processes that it has seen, and close it. */
static void gather_seen(struct gatherer *gatherer)
{
	vec_for_each(vm, &gatherer->vms) {
		facts_put_row(gatherer->text, "vm", "%ld", vm->pid);
		gather_name(gatherer, vm->pid);
		gather_memory(gatherer, vm->pid);
		for_each_number(open_directory(gatherer->proc_fd, "%ld/task", vm->pid), see_thread,
				&(struct vm_visit){ gatherer, vm });
	}
	vec_for_each(tid, &gatherer->kernel_threads)
		gather_kernel_thread(gatherer, *tid);
	vec_free(&gatherer->vms);
	vec_free(&gatherer->kernel_threads);
	index_free(&gatherer->cgroups);
	close(gatherer->cgroups_fd);
	close(gatherer->proc_fd);
}

void gather_vms(struct writer *text, const char *root)
{
	struct gatherer gatherer = gatherer_of(text, root);

	for_each_number(open_directory(gatherer.proc_fd, "."), see_process, &gatherer);
	gather_seen(&gatherer);
}

void facts_gather_vm(struct writer *text, const char *root, int32_t pid,
		     const int32_t *kernel_threads, size_t count)
{
	struct gatherer gatherer = gatherer_of(text, root);

	facts_put_row(text, FACTS_SNAPSHOT, "%s", "");
	see_process(&gatherer, gatherer.proc_fd, pid);
	for (size_t i = 0; i < count; i++)
		see_process(&gatherer, gatherer.proc_fd, kernel_threads[i]);
	gather_seen(&gatherer);
}

struct vm_identity vm_of_thread(const char *root, int32_t tid)
{
	static const struct file_field process = { "pid", "status", "Tgid:\t" };
	struct writer text = WRITER_INIT;
	struct gatherer gatherer = { .text = &text,
				     .proc_fd = open_directory(AT_FDCWD, "%s/proc", root) };
	int task_fd = open_directory(gatherer.proc_fd, "%d", tid);
	struct vm_identity vm = { 0 };

	facts_put_row(&text, "vm", "%s", "");
	gather_fields(&text, task_fd, &process, 1);
	gather_name(&gatherer, tid);
	put_bytes(&text, "", 1);
	if (!text.failed) {
		struct fact row = { .last = (const char *)text.bytes.at + strlen("\n") };

		vm.pid = (int32_t)fact_number(&row, "pid", 0);
		vm.name = vm_name_of(&row, vm.pid);
	}
	vec_free(&text.bytes);
	close(task_fd);
	close(gatherer.proc_fd);
	return vm;
}
