// SPDX-License-Identifier: LGPL-2.1-or-later
/* The lab's incidents: each makes a guest late in one known way, and prints what it measured. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL
#define PAGE 4096

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static int hog(long ms, long delay_ms)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 90 }))
		return 1;
	usleep(delay_ms * 1000);
	for (long long end_ns = now_ns() + ms * MS; now_ns() < end_ns;)
		;
	return 0;
}

static int naps(long nap_us, long ms)
{
	for (long long end_ns = now_ns() + ms * MS; now_ns() < end_ns;)
		usleep(nap_us);
	return 0;
}

static int play(long nap_us, long ms)
{
	return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 80 }) || naps(nap_us, ms);
}

static long step_pause_us;

/* Call @step for @ms. Print the sum and the longest of its times in nanoseconds, and their count.
 */
static int time_steps(int (*step)(void), long ms)
{
	long long sum_ns = 0, worst_ns = 0, count = 0;

	for (long long start_ns = now_ns(), end_ns = start_ns + ms * MS; start_ns < end_ns;
	     start_ns = now_ns()) {
		long long took_ns;

		if (step())
			return 1;
		took_ns = now_ns() - start_ns;
		sum_ns += took_ns;
		count++;
		worst_ns = took_ns > worst_ns ? took_ns : worst_ns;
		if (step_pause_us)
			usleep(step_pause_us);
	}
	return printf("%lld %lld %lld\n", sum_ns, worst_ns, count) < 0;
}

static char page[PAGE];

#define ECHO_PORT 7

static int link_socket;

static int respond(long unused, long also_unused)
{
	struct sockaddr_in peer = { .sin_family = AF_INET, .sin_port = htons(ECHO_PORT) };
	socklen_t size = sizeof(peer);

	(void)unused;
	(void)also_unused;
	link_socket = socket(AF_INET, SOCK_DGRAM, 0);
	if (bind(link_socket, (struct sockaddr *)&peer, size))
		return 1;
	while (recvfrom(link_socket, page, 1, 0, (struct sockaddr *)&peer, &size) == 1)
		sendto(link_socket, page, 1, 0, (struct sockaddr *)&peer, size);
	return 1;
}

static int make_realtime(long tid, long priority)
{
	return sched_setscheduler((pid_t)tid, priority ? SCHED_FIFO : SCHED_OTHER,
				  &(struct sched_param){ (int)priority }) != 0;
}

static int ask_once(void)
{
	return write(link_socket, page, 1) != 1 || read(link_socket, page, 1) != 1;
}

/* No hog delays it. The guest's address is the one that network_up gives it. */
static int ask(long pause_us, long ms)
{
	struct sockaddr_in guest = { .sin_family = AF_INET,
				     .sin_port = htons(ECHO_PORT),
				     .sin_addr = { inet_addr("10.0.0.2") } };

	link_socket = socket(AF_INET, SOCK_DGRAM, 0);
	step_pause_us = pause_us;
	return make_realtime(0, 95) ||
	       connect(link_socket, (struct sockaddr *)&guest, sizeof(guest)) ||
	       time_steps(ask_once, ms);
}

static int read_often(const char *path, long offset, size_t size, long count)
{
	int fd = open(path, O_RDONLY);

	while (count--) {
		if (pread(fd, page, size, offset) < 0)
			return 1;
	}
	return 0;
}

static int port(long number, long count)
{
	return read_often("/dev/port", number, 1, count);
}

static int msr(long number, long count)
{
	return read_often("/dev/cpu/0/msr", number, 8, count);
}

static int mmio(long address, long count)
{
	volatile uint32_t *mapped = mmap(NULL, PAGE, PROT_READ, MAP_SHARED,
					 open("/dev/mem", O_RDONLY | O_SYNC), address & -PAGE);

	while (mapped != MAP_FAILED && count--)
		(void)mapped[address % PAGE / 4];
	return mapped == MAP_FAILED;
}

static int touch(long pages, long unused)
{
	char *memory = mmap(NULL, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)unused;
	while (memory != MAP_FAILED && pages--)
		memory[pages * PAGE] = 1;
	return memory == MAP_FAILED;
}

static int print_cycles(long unused, long also_unused)
{
	(void)unused;
	(void)also_unused;
#ifdef __x86_64__
	return printf("%llu\n", __builtin_ia32_rdtsc()) < 0;
#else
	return 1;
#endif
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name, *arguments;
		int (*run)(long first, long second);
	} incidents[] = {
		{ "hog", "MS DELAY_MS", hog },	   { "naps", "NAP_US MS", naps },
		{ "play", "NAP_US MS", play },	   { "port", "NUMBER COUNT", port },
		{ "msr", "NUMBER COUNT", msr },	   { "mmio", "ADDRESS COUNT", mmio },
		{ "touch", "PAGES 0", touch },	   { "fifo", "TID PRIORITY", make_realtime },
		{ "cycles", "0 0", print_cycles }, { "respond", "0 0", respond },
		{ "ask", "PAUSE_US MS", ask },
	};
	size_t count = sizeof(incidents) / sizeof(*incidents);

	for (size_t i = 0; argc == 5 && i < count; i++) {
		if (strcmp(argv[2], incidents[i].name) != 0)
			continue;
		prctl(PR_SET_NAME, argv[1]);
		return incidents[i].run(strtol(argv[3], NULL, 0), strtol(argv[4], NULL, 0));
	}
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "usage: lab-incident TASK_NAME %s %s\n", incidents[i].name,
			incidents[i].arguments);
	return 2;
}
