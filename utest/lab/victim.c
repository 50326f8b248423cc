// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Usage: lab-victim NAME PRIORITY WORK DURATION_MS POLLS LOG
 * It wakes every millisecond and does one job of WORK between two markers. For each cycle, LOG
 * gets the TSC's values at which it was due, woke up and was done. With POLLS, idle CPUs poll.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>

#include "actor.h"

#define PERIOD_NS MS
#define START_DELAY_NS (45 * MS)
#define CYCLES_MAX 4096
#define PAGE 4096
#define MEMORY_BYTES (4 << 20)
#define EXITS_PER_STORM 2000
#define ECHO_PORT 7
#define HPET_ADDRESS 0xfed00000
#define HPET_COUNTER 0xf0

static char page[PAGE] __attribute__((aligned(PAGE)));
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile char *memory;
static volatile int is_running;
static int device, marker;

/* The big jobs come once, so that the others show what is normal. */
static int is_time_for_big_job;

static void read_block(void)
{
	MUST(pread(device, page, PAGE, 0) == PAGE);
}

static void write_port(void)
{
	MUST(pwrite(device, "", 1, 0x70) == 1);
}

static void storm_port(void)
{
	for (int i = 0; is_time_for_big_job && i < EXITS_PER_STORM; i++)
		MUST(pread(device, page, 1, 0x71) == 1);
}

static void storm_msr(void)
{
	for (int i = 0; is_time_for_big_job && i < 4 * EXITS_PER_STORM; i++)
		MUST(pread(device, page, 8, 0x1b) == 8);
}

static void map_hpet(void)
{
	memory = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, device, HPET_ADDRESS);
	MUST(memory != MAP_FAILED);
}

static void storm_mmio(void)
{
	for (int i = 0; is_time_for_big_job && i < EXITS_PER_STORM; i++)
		(void)*(volatile uint32_t *)(memory + HPET_COUNTER);
}

static void map_memory(void)
{
	memory = mmap(NULL, MEMORY_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(memory != MAP_FAILED);
}

static void touch_memory(void)
{
	for (size_t at = 0; is_time_for_big_job && at < MEMORY_BYTES; at += PAGE)
		memory[at] = 1;
}

static void fill_memory(void)
{
	map_memory();
	memset((char *)memory, 1, MEMORY_BYTES);
}

static void take_mutex(void)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
}

static void take_spinlock(void)
{
	for (int i = 0; i < 100; i++)
		close(dup(0));
}

static void flush_tlbs(void)
{
	page[0]++;
	MUST(!madvise(page, PAGE, MADV_DONTNEED));
}

static void connect_to_guest(void)
{
	struct sockaddr_in guest = { .sin_family = AF_INET,
				     .sin_port = htons(ECHO_PORT),
				     .sin_addr = { inet_addr("10.0.0.2") } };

	device = socket(AF_INET, SOCK_DGRAM, 0);
	MUST(!connect(device, (struct sockaddr *)&guest, sizeof(guest)));
}

static void ask_guest(void)
{
	MUST(write(device, page, 1) == 1 && read(device, page, 1) == 1);
}

/* It nearly always holds the mutex, so whoever preempts it keeps the victim waiting. */
static void *hold_mutex(void *unused)
{
	become("holder", 0);
	while (is_running) {
		pthread_mutex_lock(&mutex);
		spin_for(200 * US);
		pthread_mutex_unlock(&mutex);
	}
	return unused;
}

static void *contend_on_other_cpu(void *unused)
{
	become("partner", 0);
	pin(1);
	while (is_running)
		take_spinlock();
	return unused;
}

static void *spin_on_other_cpu(void *unused)
{
	become("partner", 0);
	pin(1);
	while (is_running)
		;
	return unused;
}

/* clang-format off */
static const struct work {
	const char *name;
	void (*job)(void);
	const char *device;
	void (*prepare)(void);
	void *(*partner)(void *unused);
} works[] = {
	{ .name = "none" },
	{ "disk-a", .job = read_block, .device = "/dev/vda" },
	{ "disk-b", .job = read_block, .device = "/dev/vdb" },
	{ "disk-c", .job = read_block, .device = "/dev/vdc" },
	{ "port", .job = write_port, .device = "/dev/port" },
	{ "port-storm", .job = storm_port, .device = "/dev/port" },
	{ "msr-storm", .job = storm_msr, .device = "/dev/cpu/0/msr" },
	{ "mmio-storm", .job = storm_mmio, .device = "/dev/mem", .prepare = map_hpet },
	{ "new-memory", .job = touch_memory, .prepare = map_memory },
	{ "old-memory", .job = touch_memory, .prepare = fill_memory },
	{ "mutex", .job = take_mutex, .partner = hold_mutex },
	{ "spinlock", .job = take_spinlock, .partner = contend_on_other_cpu },
	{ "flush", .job = flush_tlbs, .partner = spin_on_other_cpu },
	{ "ask", .job = ask_guest, .prepare = connect_to_guest },
}, *work = works;
/* clang-format on */

static struct cycle {
	int64_t due_cycles, woke_cycles, done_cycles;
} cycles[CYCLES_MAX];

static void prepare(void)
{
	memset(cycles, 0, sizeof(cycles));
	pin(0);
	marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
	if (work->device)
		MUST((device = open(work->device,
				    O_RDWR | (work->job == read_block ? O_DIRECT : O_SYNC))) >= 0);
	if (work->prepare)
		work->prepare();
}

static size_t run(int64_t duration_ns)
{
	int64_t start_ns = now_ns(), due_ns = start_ns;
	size_t count = 0;

	for (int big_jobs = 0; count < CYCLES_MAX && due_ns < start_ns + duration_ns; count++) {
		struct cycle *cycle = &cycles[count];
		int64_t late_ns;

		/* As in cyclictest, the periods that were missed are skipped. */
		due_ns += ((now_ns() - due_ns) / PERIOD_NS + 1) * PERIOD_NS;
		is_time_for_big_job = due_ns - start_ns > duration_ns / 2 && !big_jobs++;
		sleep_until(due_ns);
		/* It may be held up between the two clocks. */
		do {
			cycle->woke_cycles = now_cycles();
			late_ns = now_ns() - due_ns;
		} while (now_cycles() - cycle->woke_cycles > US);
		cycle->due_cycles = cycle->woke_cycles - late_ns;
		if (work->job) {
			dprintf(marker, "job begins\n");
			work->job();
			dprintf(marker, "job ends\n");
		}
		cycle->done_cycles = now_cycles();
	}
	return count;
}

int main(int argc, char **argv)
{
	int no_latency = -1;
	pthread_t partner;
	size_t count;
	FILE *log;

	while (argc == 7 && work < works + ARRAY_SIZE(works) && strcmp(work->name, argv[3]) != 0)
		work++;
	if (argc != 7 || work == works + ARRAY_SIZE(works))
		errx(2, "usage: lab-victim NAME PRIORITY WORK DURATION_MS POLLS LOG");
	await_start(prepare);
	sleep_until(now_ns() + START_DELAY_NS);
	if (strtol(argv[5], NULL, 0)) {
		no_latency = open("/dev/cpu_dma_latency", O_WRONLY);
		MUST(write(no_latency, &(int32_t){ 0 }, sizeof(int32_t)) > 0);
	}
	is_running = 1;
	MUST(!work->partner || !pthread_create(&partner, NULL, work->partner, NULL));
	/* It has its name only while it measures. */
	become(argv[1], (int)strtol(argv[2], NULL, 0));
	count = run(strtol(argv[4], NULL, 0) * MS);
	become("lab-victim", 0);
	is_running = 0;
	if (no_latency >= 0)
		close(no_latency);
	close(creat("/tmp/finished", 0600));

	log = open_log(argv[6]);
	for (const struct cycle *cycle = cycles; cycle < cycles + count; cycle++)
		fprintf(log, "%" PRId64 " %" PRId64 " %" PRId64 "\n", cycle->due_cycles,
			cycle->woke_cycles, cycle->done_cycles);
	return fclose(log) != 0;
}
