// SPDX-License-Identifier: LGPL-2.1-or-later
/* Usage: bench-facts DIRECTORY. It times the facts of a made-up host. */
#include <stdio.h>

#include "../unit/madehost.h"
#include "base/io.h"
#include "facts/gather.h"

#define VMS 100
#define THREADS 16
#define TURNS 5

int main(int argc, char **argv)
{
	struct writer text = WRITER_INIT;
	int64_t times_ns[TURNS];

	if (argc != 2)
		return 2;
	for (int pid = 1000; pid < 1000 + VMS * 100; pid += 100) {
		made_vmm(argv[1], pid, "qemu~-name~guest=vm,debug-threads=on~");
		for (int fd = 10; fd < 60; fd++)
			made_descriptor(argv[1], pid, fd, "anon_inode:[eventfd]");
		for (int vcpu = 0; vcpu < THREADS - 1; vcpu++) {
			char name[32], cgroup[64];

			snprintf(name, sizeof(name), "CPU %d/KVM", vcpu);
			snprintf(cgroup, sizeof(cgroup), "/machine.slice/vm-%d/vcpu%d", pid, vcpu);
			made_thread(argv[1], pid, pid + 1 + vcpu, name, 0, "0-3", cgroup);
		}
	}
	for (int turn = 0; turn < TURNS; turn++) {
		text.bytes.count = 0;
		times_ns[turn] = -monotonic_ns();
		facts_gather_host(&text, argv[1]);
		times_ns[turn] += monotonic_ns();
	}
	qsort(times_ns, TURNS, sizeof(*times_ns), compare_times);
	printf("The facts of %d VMs of %d threads take %.1f ms in the median of %d turns, and %zu KiB\n",
	       VMS, THREADS, (double)times_ns[TURNS >> 1] / 1e6, TURNS, text.bytes.count / 1024);
	vec_free(&text.bytes);
	return 0;
}
