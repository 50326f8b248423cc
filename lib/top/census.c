// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/timemath.h"
#include "facts/files.h"
#include "facts/gather.h"
#include "top/census.h"

/* A process is examined at ages that double, and from then on once in this many counts. */
#define EXAMINED_EVERY 64

/* On a nohz_full CPU, the kernel brings a running thread's time up to date only once a second. */
#define RUN_TIME_STALE_NS (3 * NS_PER_S / 2)

int census_open(struct census *census, const char *root, struct cpu_mask isolated)
{
	*census = (struct census){ root, open_directory(AT_FDCWD, "%s/proc", root), isolated,
				   .counted_ns = 0 };
	return census->proc_fd < 0 ? fail("%s/proc: %m; mount it", root) : 0;
}

static void vm_free(struct counted_vm *vm)
{
	vec_free(&vm->threads);
	vec_free(&vm->kernel_threads);
	vec_free(&vm->totals.lost_ns);
	vec_free(&vm->totals.exits);
	free(vm->exits_path);
}

void census_close(struct census *census)
{
	vec_for_each(vm, &census->vms)
		vm_free(vm);
	vec_free(&census->vms);
	index_free(&census->ages);
	if (census->root && census->proc_fd >= 0)
		close(census->proc_fd);
}

/* Finding VMs */

static int add_process(struct census *census, int32_t pid, int32_t vmm)
{
	struct counted_vm *vm = NULL;

	vec_for_each(known, &census->vms)
		vm = known->pid == vmm ? known : vm;
	if (!vm && census->vms.count == CENSUS_VMS_MAX)
		return 0;
	if (!vm && vec_push(&census->vms, (struct counted_vm){ .pid = vmm, .exits_ever = -1 }))
		return -1;
	vm = vm ?: vec_last(&census->vms);
	vec_for_each(tid, &vm->kernel_threads) {
		if (*tid == pid)
			return 0;
	}
	if (pid == vmm)
		return 0;
	vm->task_links = 0;
	return vec_push(&vm->kernel_threads, pid);
}

struct scan {
	struct census *census;
	struct index ages;
	int ret;
};

/* A VMM opens its VM soon after its start, so an old process is seldom worth a look. */
static bool see_process(void *context, int proc_fd, long pid)
{
	struct scan *scan = context;
	size_t age = index_find(&scan->census->ages, pid) + 1;
	bool is_due = !(age & (age - 1)) || !((age + pid) % EXAMINED_EVERY);
	int32_t vmm = is_due ? vmm_of_process(proc_fd, (int32_t)pid) : 0;

	scan->ret = index_set(&scan->ages, pid, age)
			    ?: vmm ? add_process(scan->census, (int32_t)pid, vmm)
				   : 0;
	return !scan->ret;
}

static int scan_processes(struct census *census)
{
	struct scan scan = { .census = census };

	for_each_number(open_directory(census->proc_fd, "."), see_process, &scan);
	index_free(&census->ages);
	census->ages = scan.ages;
	return scan.ret;
}

/* Listing a VM's threads */

/* The scheduler sends a thread to an isolated CPU only if it may run on no other. */
static bool is_isolated(const struct fact *thread, const struct cpu_mask *isolated)
{
	struct cpu_mask own = fact_cpus(thread, "affinity");

	return cpu_mask_count(own) && !cpu_mask_count(cpu_mask_without(own, *isolated));
}

static int add_thread(struct counted_vm *vm, const struct counted_vm *before,
		      const struct fact *fact)
{
	struct counted_thread thread = { (int32_t)strtol(fact_id(fact).text, NULL, 10),
					 .last = { -1, -1, -1 } };

	vec_for_each(old, &before->threads)
		thread = old->tid == thread.tid ? *old : thread;
	thread.is_vcpu = fact_has(fact, "role", "vcpu");
	text_clean(thread.name, sizeof(thread.name), fact_text(fact, "name").text, SIZE_MAX);
	return vec_push(&vm->threads, thread);
}

static int take_threads(const struct census *census, struct counted_vm *vm,
			const struct facts *facts)
{
	static const char *const roles[] = { "vcpu", "vhost", "iothread", "main" };
	struct counted_vm before = *vm;
	int ret = 0;

	vm->threads = (__typeof__(vm->threads)){ 0 };
	vm->vcpu_count = 0;
	vm->is_isolated = false;
	for (size_t role = 0; role < ARRAY_SIZE(roles); role++) {
		vec_for_each(fact, &facts->things) {
			if (ret || !fact_is(facts, fact, "", "thread") ||
			    !fact_has(fact, "role", roles[role]))
				continue;
			ret = add_thread(vm, &before, fact);
			vm->vcpu_count += !role;
			vm->is_isolated |= !role && is_isolated(fact, &census->isolated);
		}
	}
	vec_free(&before.threads);
	return ret;
}

static void take_name(const struct census *census, struct counted_vm *vm, const struct fact *fact)
{
	struct short_text name = vm_name_of(fact, vm->pid);

	vm->name = name;
	vec_for_each(other, &census->vms) {
		if (other != vm && !strcmp(other->name.text, name.text))
			snprintf(vm->name.text, sizeof(vm->name.text), "%.80s-%d", name.text,
				 vm->pid);
	}
}

static void find_exits(const struct census *census, struct counted_vm *vm)
{
	char pattern[PATH_MAX];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern), "%s/sys/kernel/debug/kvm/%d-*/exits", census->root,
		 vm->pid);
	if (!glob(pattern, 0, NULL, &found))
		vm->exits_path = strdup(found.gl_pathv[0]);
	globfree(&found);
}

/* Returns 1, 0 if it is no VM any more, or -1. */
static int describe(const struct census *census, struct counted_vm *vm)
{
	struct writer text = WRITER_INIT;
	struct facts facts = { 0 };
	const struct fact *own;
	int ret;

	facts_gather_vm(&text, census->root, vm->pid, vm->kernel_threads.at,
			vm->kernel_threads.count);
	ret = facts_parse_copy(&facts, &text);
	own = ret ? NULL : facts_find_number(&facts, "", "vm", vm->pid);
	if (own && !vm->name.text[0]) {
		take_name(census, vm, own);
		find_exits(census, vm);
	}
	if (own)
		ret = take_threads(census, vm, &facts) ?: 1;
	facts_free(&facts);
	vec_free(&text.bytes);
	return ret;
}

/* The same. A directory of threads has a link for each, so that tells when to list them again. */
static int keep_up_with(const struct census *census, struct counted_vm *vm)
{
	bool may_be_repinned = !((index_find(&census->ages, vm->pid) +
				  text_hash(0, vm->name.text, strlen(vm->name.text))) %
				 EXAMINED_EVERY);
	struct stat tasks;
	char path[32];

	snprintf(path, sizeof(path), "%d/task", vm->pid);
	if (fstatat(census->proc_fd, path, &tasks, 0))
		return 0;
	if (tasks.st_nlink == vm->task_links && vm->vcpu_count && !may_be_repinned)
		return 1;
	vm->task_links = tasks.st_nlink;
	return describe(census, vm);
}

/* Counting */

static size_t read_thread_file(const struct census *census, const struct counted_vm *vm,
			       int32_t tid, const char *name, char *content, size_t size)
{
	int32_t pid = vm->pid;
	char path[64];

	vec_for_each(kernel_thread, &vm->kernel_threads)
		pid = *kernel_thread == tid ? tid : pid;
	snprintf(path, sizeof(path), "%d/task/%d/%s", pid, tid, name);
	return read_start(census->proc_fd, path, content, size);
}

static bool is_runnable(const struct census *census, const struct counted_vm *vm, int32_t tid)
{
	char content[128];

	read_thread_file(census, vm, tid, "stat", content, sizeof(content));
	return strrchr(content, ')') && starts_with(strrchr(content, ')'), ") R");
}

/* The kernel counts a wait only once it has ended, so a starved thread would seem to lose nothing.
 */
static int64_t wait_so_far_ns(const struct census *census, const struct counted_vm *vm,
			      struct counted_thread *thread)
{
	int64_t now_ns = census->counted_ns;

	thread->runnable_since_ns =
		is_runnable(census, vm, thread->tid) ? thread->runnable_since_ns ?: now_ns : 0;
	return thread->runnable_since_ns && now_ns - thread->runnable_since_ns >= RUN_TIME_STALE_NS
		       ? now_ns - thread->runnable_since_ns
		       : 0;
}

static void count_thread(const struct census *census, const struct counted_vm *vm,
			 struct counted_thread *thread)
{
	struct schedstat now, last = thread->last;
	char content[96], *at = content;
	int64_t advance_ns = 0;

	thread->used_ns = thread->lost_ns = 0;
	if (!read_thread_file(census, vm, thread->tid, "schedstat", content, sizeof(content)))
		return;
	now.ran_ns = strtoll(at, &at, 10);
	now.waited_ns = strtoll(at, &at, 10);
	now.runs = strtoll(at, &at, 10);
	thread->last = now;
	if (last.runs < 0)
		return;
	if (thread->is_vcpu && now.ran_ns == last.ran_ns && now.runs == last.runs)
		advance_ns = wait_so_far_ns(census, vm, thread);
	else
		thread->runnable_since_ns = 0;
	thread->used_ns = MAX(now.ran_ns - last.ran_ns, 0);
	thread->lost_ns = MAX(now.waited_ns - last.waited_ns + advance_ns - thread->advance_ns, 0);
	thread->advance_ns = advance_ns;
}

static void count_vm(const struct census *census, struct counted_vm *vm)
{
	int64_t exits_before = vm->exits_ever;
	char content[32];

	vm->lost_ns = vm->most_lost_ns = 0;
	vec_for_each(thread, &vm->threads) {
		count_thread(census, vm, thread);
		vm->lost_ns += thread->is_vcpu ? thread->lost_ns : 0;
		vm->most_lost_ns = MAX(vm->most_lost_ns, thread->is_vcpu ? thread->lost_ns : 0);
	}
	vm->exits_ever =
		vm->exits_path && read_start(AT_FDCWD, vm->exits_path, content, sizeof(content))
			? strtoll(content, NULL, 10)
			: -1;
	vm->exits = exits_before < 0 || vm->exits_ever < exits_before
			    ? -1
			    : vm->exits_ever - exits_before;
}

int census_count(struct census *census, int64_t now_ns)
{
	int ret = scan_processes(census);
	size_t kept = 0;

	census->length_ns = now_ns - census->counted_ns;
	census->counted_ns = now_ns;
	vec_for_each(vm, &census->vms) {
		ret = ret < 0 ? ret : keep_up_with(census, vm);
		if (ret > 0)
			count_vm(census, vm);
		if (ret)
			census->vms.at[kept++] = *vm;
		else
			vm_free(vm);
	}
	census->vms.count = kept;
	return MIN(ret, 0);
}
