/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing ring-buffer pages and trace.dat files, with none of lib/dat's code. */
#ifndef UTEST_SIM_DATFILE_H
#define UTEST_SIM_DATFILE_H

#include "sim.h"

#define FIELD(type, name, offset, size) \
	"\tfield:" #type " " #name ";\toffset:" #offset ";\tsize:" #size ";\tsigned:0;\n"
#define FORMAT(name, id, fields, print)                                                        \
	"name: " name "\nID: " #id "\nformat:\n" FIELD(unsigned short, common_type, 0, 2)      \
		FIELD(unsigned char, common_flags, 2, 1)                                       \
			FIELD(unsigned char, common_preempt_count, 3, 1)                       \
				FIELD(int, common_pid, 4, 4) "\n" fields "\nprint fmt: " print \
							     "\n"

enum sim_event_type {
	EVENT_KVM_ENTRY = 101,
	EVENT_KVM_EXIT,
	EVENT_KVM_WRITE,
	EVENT_KVM_USERSPACE,
	EVENT_SWITCH,
	EVENT_WAKING,
	EVENT_HRTIMER,
	EVENT_SYSCALL,
	EVENT_MARKER,
};

struct sim_reason {
	unsigned int code;
	const char *name, *function;
};

enum {
	REASON_INTERRUPT,
	REASON_MSR,
	REASON_EPT,
	REASON_CPUID,
	REASON_IO,
	REASON_HLT,
	REASON_COUNT,
};

extern const struct sim_reason sim_reasons[REASON_COUNT];

/* Where the guest is when it exits for a reason. */
uint64_t sim_reason_rip(int reason);

struct cpu_ring {
	const struct sim_parameters *parameters;
	struct writer data, chunk, page;
	uint32_t chunk_count;
	uint64_t event_count; /* that the recorder read, whether or not they reached the file */
	int64_t last_raw; /* as a reader sees it */
	int64_t written_raw;
	bool lost;
};

void ring_init(struct cpu_ring *ring, const struct sim_parameters *parameters);

/* @body follows the common fields. Returns the raw time that a reader will see. */
int64_t ring_add(struct cpu_ring *ring, int64_t raw, enum sim_event_type type, int32_t pid,
		 const struct writer *body);
void ring_lose(struct cpu_ring *ring);

/* Leaves all pages in ring->data, and frees the rest. */
void ring_finish(struct cpu_ring *ring);

struct datfile {
	const struct sim_parameters *parameters;
	const char *clock;
	bool has_kvm;
	size_t cpus;
	struct cpu_ring *top, *instance; /* one a CPU, or NULL; writing frees what they hold */
	struct writer options;
	const char *cmdlines;
	const char *const *kvm_formats; /* ending with NULL; or NULL for Intel's */
	const char *const *other_formats; /* likewise, in place of the guest's events */
	const char *symbols; /* or NULL for those of the simulated guest */
};

size_t option_begin(struct writer *options, uint16_t id);
void datfile_write(struct datfile *file, const char *path);

#define MUST(condition) ((condition) ? (void)0 : sim_abort(#condition))
_Noreturn void sim_abort(const char *what);

#endif
