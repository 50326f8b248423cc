// SPDX-License-Identifier: LGPL-2.1-or-later
/* Usage: bench-top DIRECTORY. It times top's refreshes of a made-up host, in which VMs come and go.
 */
#include <malloc.h>
#include <stdio.h>

#include "../unit/madehost.h"
#include "base/io.h"
#include "top/metrics.h"
#include "top/monitor.h"

#define VMS 200
#define VCPUS 4
#define REFRESHES 10000
#define WARM_UP 100

static void make_host(const char *root)
{
	for (int pid = 1000; pid < 1000 + VMS * 100; pid += 100) {
		char text[64];

		snprintf(text, sizeof(text), "qemu~-name~guest=vm-%d~", pid);
		made_vmm(root, pid, text);
		made_file(root, "1000\n", "sys/kernel/debug/kvm/%d-9/exits", pid);
		made_thread(root, pid, pid + 50, "IO disk", 0, "0-3", "/machine.slice");
		for (int vcpu = 0; vcpu < VCPUS; vcpu++) {
			snprintf(text, sizeof(text), "CPU %d/KVM", vcpu);
			made_thread(root, pid, pid + 1 + vcpu, text, 0, "0-3", "/machine.slice");
		}
	}
}

int main(int argc, char **argv)
{
	struct monitor monitor = { .interval_ns = NS_PER_S };
	char process[PATH_MAX], hidden[PATH_MAX];
	struct histogram times_ns = { 0 };
	size_t warm_bytes = 0;

	if (argc != 2)
		return 2;
	make_host(argv[1]);
	snprintf(process, sizeof(process), "%s/proc/1000", argv[1]);
	snprintf(hidden, sizeof(hidden), "%s/hidden", argv[1]);
	if (census_open(&monitor.census, argv[1], (struct cpu_mask){ 0 }))
		return 1;
	for (int refresh = 1; refresh <= REFRESHES; refresh++) {
		int64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

		if (monitor_count(&monitor, refresh * NS_PER_S) ||
		    metrics_write("/dev/null", &monitor.census, 0, 0) ||
		    histogram_add(&times_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) ||
		    (refresh % 2 ? rename(process, hidden) : rename(hidden, process)))
			return 1;
		warm_bytes = refresh == WARM_UP ? mallinfo2().uordblks : warm_bytes;
	}
	printf("With %d VMs of %d vCPUs, a refresh takes %s, and %s at the 99th percentile.\n", VMS,
	       VCPUS, duration_text(histogram_percentile(&times_ns, 500), 0).text,
	       duration_text(histogram_percentile(&times_ns, 990), 0).text);
	printf("The heap has %zu KiB after %d refreshes, and %zu KiB after %d.\n",
	       warm_bytes / 1024, WARM_UP, mallinfo2().uordblks / 1024, REFRESHES);
	histogram_free(&times_ns);
	monitor_close(&monitor);
	return 0;
}
