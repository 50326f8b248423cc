// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Usage: lab-spike NAME PRIORITY CONTEXT SIZE_US COUNT STRIDE_US DELAY_MS LOG
 * It takes CPU 0 COUNT times for SIZE_US, as a task or as a bad driver would. LOG gets the TSC's
 * values at the start and the end of each spike.
 *
 * In the kernel, a BPF program spins. Unlike a module, that needs no headers for each kernel.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <sys/syscall.h>

#include "actor.h"

#define SPIKES_MAX 4096
#define LOOPS_MAX (1 << 23)

static int64_t size_ns;
static int program, link_socket, spin_signal;
static timer_t timer;

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	int ret = (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));

	if (ret < 0)
		err(1, "bpf command %d", command);
	return ret;
}

/* The kernel takes a callback only from a program that has types for its two functions. */
static int load_types(void)
{
	struct {
		struct btf_header header;
		uint32_t types[13];
		char names[4];
	} btf = {
		{ BTF_MAGIC, BTF_VERSION, 0, sizeof(btf.header), 0, sizeof(btf.types),
		  sizeof(btf.types), sizeof(btf.names) },
		/* clang-format off */
		{ 1, BTF_KIND_INT << 24, 4, 32,
		  0, BTF_KIND_FUNC_PROTO << 24, 1,
		  1, BTF_KIND_FUNC << 24, 2,
		  1, BTF_KIND_FUNC << 24, 2 },
		/* clang-format on */
		"\0f",
	};
	union bpf_attr load;

	memset(&load, 0, sizeof(load));
	load.btf = (uintptr_t)&btf;
	load.btf_size = sizeof(btf);
	return bpf(BPF_BTF_LOAD, &load);
}

/* It spins for size_ns; with a @signal, only if that is its tracepoint's first argument. */
static void load_program(enum bpf_prog_type type, int signal)
{
	enum {
		CALLBACK = 15
	};
	/* clang-format off */
	struct bpf_insn code[] = {
		signal ? (struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_DW, 0, 1, 0, 0 }
		       : (struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0 },
		{ BPF_JMP32 | BPF_JNE | BPF_K, 0, 0, 11, signal },
		/* The deadline goes on the stack, and bpf_loop() hands it to the callback. */
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_ktime_get_ns },
		{ BPF_ALU64 | BPF_ADD, 0, 0, 0, (int32_t)size_ns },
		{ BPF_STX | BPF_MEM | BPF_DW, 10, 0, -8, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 1, 0, 0, LOOPS_MAX },
		{ BPF_LD | BPF_DW, 2, BPF_PSEUDO_FUNC, 0, CALLBACK - 7 }, { 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, 3, 10, 0, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 4, 0, 0, -8 },
		{ BPF_ALU64 | BPF_X, 3, 4, 0, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 4, 0, 0, 0 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_loop },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
		/* The callback returns 1, which ends the loop, once the deadline has passed. */
		[CALLBACK] = { BPF_LDX | BPF_MEM | BPF_DW, 6, 2, 0, 0 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_ktime_get_ns },
		{ BPF_ALU64 | BPF_SUB | BPF_X, 6, 0, 0, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0 },
		{ BPF_JMP | BPF_JSGT | BPF_K, 6, 0, 1, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 1 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	/* clang-format on */
	struct bpf_func_info functions[] = { { 0, 3 }, { CALLBACK, 4 } };
	union bpf_attr load;

	memset(&load, 0, sizeof(load));
	load.prog_type = type;
	load.insns = (uintptr_t)code;
	load.insn_cnt = ARRAY_SIZE(code);
	load.license = (uintptr_t) "GPL";
	load.prog_btf_fd = load_types();
	load.func_info = (uintptr_t)functions;
	load.func_info_rec_size = sizeof(*functions);
	load.func_info_cnt = ARRAY_SIZE(functions);
	program = bpf(BPF_PROG_LOAD, &load);
}

static void spin_as_task(void)
{
	spin_for(size_ns);
}

static void prepare_system_call(void)
{
	load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, 0);
}

/* Debian's kernels preempt no system call that does not offer it. */
static void spin_in_system_call(void)
{
	union bpf_attr run;

	memset(&run, 0, sizeof(run));
	run.test.prog_fd = program;
	bpf(BPF_PROG_TEST_RUN, &run);
}

/* The kernel generates a signal with interrupts off; a timer's signal, in the timer's interrupt. */
static void prepare_signal(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = spin_signal };
	union bpf_attr attach;
	sigset_t set;

	load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, spin_signal);
	memset(&attach, 0, sizeof(attach));
	attach.raw_tracepoint.name = (uintptr_t) "signal_generate";
	attach.raw_tracepoint.prog_fd = program;
	bpf(BPF_RAW_TRACEPOINT_OPEN, &attach);
	sigemptyset(&set);
	sigaddset(&set, spin_signal);
	MUST(!sigprocmask(SIG_BLOCK, &set, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
}

static void spin_without_interrupts(void)
{
	kill(getpid(), spin_signal);
}

/* A socket's filter runs in the NET_RX softirq. */
static void prepare_socket(void)
{
	struct sockaddr_in self = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(self);

	load_program(BPF_PROG_TYPE_SOCKET_FILTER, 0);
	link_socket = socket(AF_INET, SOCK_DGRAM, 0);
	MUST(!bind(link_socket, (struct sockaddr *)&self, size) &&
	     !getsockname(link_socket, (struct sockaddr *)&self, &size) &&
	     !connect(link_socket, (struct sockaddr *)&self, size) &&
	     !setsockopt(link_socket, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)));
}

static void spin_in_softirq(void)
{
	MUST(write(link_socket, "", 1) == 1);
}

static const struct context {
	const char *name;
	void (*prepare)(void);
	void (*spin)(void); /* NULL if the timer's interrupt does it */
} contexts[] = {
	{ "task", NULL, spin_as_task },
	{ "nopreempt", prepare_system_call, spin_in_system_call },
	{ "irqoff", prepare_signal, spin_without_interrupts },
	{ "softirq", prepare_socket, spin_in_softirq },
	{ "hardirq", prepare_signal, NULL },
}, *context = contexts;

static int64_t spikes_cycles[SPIKES_MAX][2];

static void prepare(void)
{
	memset(spikes_cycles, 0, sizeof(spikes_cycles));
	/* Every program sees every signal, so a decoy and each context have one of their own. */
	spin_signal = SIGRTMIN + 2 * (int)(context - contexts) + (size_ns <= 1000);
	pin(0);
	prctl(PR_SET_TIMERSLACK, 1);
	if (context->prepare)
		context->prepare();
}

static void spike_at(int64_t due_ns, int64_t cycles[2])
{
	if (context->spin) {
		sleep_until(due_ns);
		cycles[0] = now_cycles();
		context->spin();
		cycles[1] = now_cycles();
		return;
	}
	cycles[0] = now_cycles() + due_ns - now_ns();
	cycles[1] = cycles[0] + size_ns;
	timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){ .it_value = timespec_of(due_ns) },
		      NULL);
	await_signal(spin_signal);
}

int main(int argc, char **argv)
{
	int64_t count, stride_ns, start_ns;
	FILE *log;

	while (argc == 9 && context < contexts + ARRAY_SIZE(contexts) &&
	       strcmp(context->name, argv[3]) != 0)
		context++;
	if (argc != 9 || context == contexts + ARRAY_SIZE(contexts) ||
	    (count = strtol(argv[5], NULL, 0)) > SPIKES_MAX)
		errx(2,
		     "usage: lab-spike NAME PRIORITY CONTEXT SIZE_US COUNT STRIDE_US DELAY_MS LOG");
	size_ns = strtol(argv[4], NULL, 0) * US;
	stride_ns = strtol(argv[6], NULL, 0) * US;
	await_start(prepare);
	become(argv[1], (int)strtol(argv[2], NULL, 0));
	start_ns = now_ns() + strtol(argv[7], NULL, 0) * MS;
	for (int64_t i = 0; i < count; i++)
		spike_at(start_ns + i * stride_ns, spikes_cycles[i]);

	log = open_log(argv[8]);
	for (int64_t i = 0; i < count; i++)
		fprintf(log, "%" PRId64 " %" PRId64 "\n", spikes_cycles[i][0], spikes_cycles[i][1]);
	return fclose(log) != 0;
}
