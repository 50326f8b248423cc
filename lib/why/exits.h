/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The tables of a VM: its vCPUs' states, its exits, who took its CPUs, and its longest stalls. */
#ifndef WHY_EXITS_H
#define WHY_EXITS_H

#include "why/histogram.h"
#include "why/parts.h"
#include "why/walk.h"

#define STALLS_KEPT 10
#define STALL_STEALS 3

/* Exits with something in common. Those that are not whole count, but have no duration. */
struct exit_group {
	uint64_t key;
	int name;
	bool is_halt;
	uint64_t count;
	int64_t count_by_part[PARTS]; /* only by reason */
	uint64_t uncertain_count; /* the guest task may have been another */
	uint64_t overhead_count; /* a tracing task caused them */
	int64_t stolen; /* the part of their total that was waiting for a CPU */
	struct histogram durations;
};

struct exit_table {
	VEC(struct exit_group) groups; /* in the end, the costliest first and halts last */
	struct index index;
};

/* A reason with its detail, such as one port, by guest task. */
struct detail_row {
	int name, task; /* the second may be NO_NAME */
	struct vm_exit exit; /* one of them */
	uint64_t count;
	int64_t total;
	int64_t count_by_part[PARTS];
};

/* Time for which a vCPU was ready to run while something else had its CPU. */
struct steal {
	int host_task, guest_task; /* names: a host task or VM, and a guest task */
	enum steal_kind kind;
	bool guest_was_idle;
	int64_t duration;
	int64_t uncertain; /* the part for which the guest task may have been another */
};

typedef VEC(struct steal) steals_t;

/* The part of one exit in which the guest wanted to run. */
struct vcpu_stall {
	struct span time;
	int cpu, host_cpu;
	int reason; /* in the replay's reasons; a guest's file alone gives none */
	int task;
	bool uncertain;
	int64_t stolen, blocked;
	size_t steal_count;
	struct steal steals[STALL_STEALS];
};

struct vm_tables {
	struct span span;
	struct parts parts;
	int64_t (*times)[STATE_COUNT]; /* for each vCPU */
	struct exit_table reasons, tasks, functions;
	struct exit_table addresses; /* only without a guest's file; the most frequent first */
	VEC(struct detail_row) details; /* the costliest first */
	struct index detail_index;
	steals_t steals; /* by host and guest task, the largest first */
	struct index steal_index;
	int64_t steal_by_part[PARTS]; /* without the tracer's */
	size_t stall_count;
	struct vcpu_stall stalls[STALLS_KEPT]; /* the longest first */
};

/* Name and order the rows. */
int vm_tables_finish(struct vm_tables *tables, struct replay *replay, const struct vm *vm);
void vm_tables_free(struct vm_tables *tables);

/* Sum the steals from busy guest tasks, or from an idle guest, by host task. */
int steals_sum(const struct vm_tables *tables, bool idle, steals_t *sums);

/* Add up the vCPUs' times. Returns the sum over all states. */
int64_t vm_times_sum(const struct vm_tables *tables, const struct vm *vm,
		     int64_t times[STATE_COUNT]);

/* What fills the tables. Zero it, and set the first. It is the context of its hooks. */
struct accounts {
	struct replay *replay;
	VEC(struct account *) by_vcpu;
};

extern const struct replay_hooks accounts_hooks;

int accounts_open_vm(struct accounts *accounts, const struct vm *vm, struct vm_tables *tables,
		     struct span span);
int accounts_add(struct accounts *accounts, const struct episode *episode, const steps_t *steps);
int accounts_finish(struct accounts *accounts);
void accounts_free(struct accounts *accounts);

/* The task that a vCPU runs; an unknown one outside the guest's trace. NULL after a failure. */
const struct thread *accounts_guest_task(const struct accounts *accounts,
					 const struct replay_vcpu *vcpu);

/* Private to why/. */
#define USER_SPACE_KEY 1 /* in place of an address; 0 is one that the host cannot see */
struct exit_group *exit_table_group(struct exit_table *table, uint64_t key, int name);

#endif
