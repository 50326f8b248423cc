// SPDX-License-Identifier: LGPL-2.1-or-later
/* Workloads and clock abuse for the lab's machines. */
#include <cpuid.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

#define MSR_TSC 0x10
#define LINGER_SWITCHES 1800

static int pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(0, sizeof(set), &set);
}

/* One task a CPU that sleeps for random times, so that no stretch looks like another. */
static int wake(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_CONF), cpu = 0;

	while (cpu + 1 < cpus && fork() == 0)
		cpu++;
	if (pin(cpu))
		return 1;
	prctl(PR_SET_NAME, "worker");
	srandom(cpu + 1);
	for (;;)
		usleep(500 + random() % (4000 * cpus));
}

static _Noreturn void spin(const char *name, int with_exits)
{
	unsigned int eax, ebx, ecx, edx;

	prctl(PR_SET_NAME, name);
	for (;;) {
		for (volatile int i = 0; i < 20000; i++)
			;
		if (with_exits)
			__cpuid(0, eax, ebx, ecx, edx);
	}
}

static long context_switches(void)
{
	FILE *file = fopen("/proc/stat", "r");
	char line[4096];
	long count = 0;

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "ctxt ", strlen("ctxt ")))
			count = strtol(line + strlen("ctxt "), NULL, 10);
	}
	if (file)
		fclose(file);
	return count;
}

/* In the host: sleep, and for longer if a slow machine's guests have not yet made enough events. */
static int linger(long seconds)
{
	long wanted = context_switches() + LINGER_SWITCHES;

	sleep(seconds);
	for (int turns = 0; turns < 60 && context_switches() < wanted; turns++)
		usleep(250000);
	return 0;
}

static int step_tsc(long cpu, long long cycles)
{
	char path[64];
	uint64_t tsc;
	int fd;

	snprintf(path, sizeof(path), "/dev/cpu/%ld/msr", cpu);
	fd = open(path, O_RDWR);
	if (fd < 0 || pin(cpu) || pread(fd, &tsc, sizeof(tsc), MSR_TSC) < 0)
		return 1;
	tsc += cycles;
	return pwrite(fd, &tsc, sizeof(tsc), MSR_TSC) < 0;
}

static int slew(long ppm)
{
	struct timex timex = { .modes = ADJ_FREQUENCY, .freq = ppm * 65536 };

	return adjtimex(&timex) < 0;
}

/* Copy a program with every @from replaced by @to, which is as long. */
static int alter(const char *source, const char *target, const char *from, const char *to)
{
	static char data[4 << 20];
	ssize_t size = read(open(source, O_RDONLY), data, sizeof(data));

	if (size <= 0)
		return 1;
	for (char *at = data; (at = memmem(at, data + size - at, from, strlen(from))); at++)
		memmove(at, to, strlen(from));
	return write(open(target, O_WRONLY | O_CREAT, 0755), data, size) != size;
}

int main(int argc, char **argv)
{
	struct timespec now;

	if (argc == 6 && !strcmp(argv[1], "alter"))
		return alter(argv[2], argv[3], argv[4], argv[5]);
	if (argc == 2 && !strcmp(argv[1], "wake"))
		return wake();
	if (argc == 3 && !strcmp(argv[1], "spin"))
		spin(argv[2], 0);
	if (argc == 3 && !strcmp(argv[1], "exits"))
		spin(argv[2], 1);
	if (argc == 4 && !strcmp(argv[1], "step-tsc"))
		return step_tsc(strtol(argv[2], NULL, 0), strtoll(argv[3], NULL, 0));
	if (argc == 3 && !strcmp(argv[1], "linger"))
		return linger(strtol(argv[2], NULL, 0));
	if (argc == 3 && !strcmp(argv[1], "slew"))
		return slew(strtol(argv[2], NULL, 0));
	if (argc == 2 && !strcmp(argv[1], "now") && timespec_get(&now, TIME_UTC))
		return printf("%lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec) < 0;
	fprintf(stderr,
		"usage: lab-work wake | spin NAME | exits NAME | step-tsc CPU CYCLES | slew PPM |\n"
		"                linger SECONDS | now | alter SOURCE TARGET FROM TO\n");
	return 2;
}
