/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A recording played back on one timeline: who is on each CPU, and what each vCPU is doing.
 * Times here are the host's, in nanoseconds, or in cycles if nothing gives the TSC's frequency.
 */
#ifndef ANALYZE_SCENE_H
#define ANALYZE_SCENE_H

#include "analyze/names.h"
#include "dat/formats.h"
#include "dat/stream.h"
#include "pass/judge.h"

#define NO_PID (-1)

enum vcpu_state {
	STATE_IN_GUEST,
	STATE_HANDLING,
	STATE_IN_VMM,
	STATE_HALTED,
	STATE_PREEMPTED,
	STATE_WAKING,
	STATE_UNKNOWN,
	STATE_COUNT,
};

struct task {
	int32_t pid; /* or NO_PID */
	char comm[COMM_SIZE]; /* as traced: it may be empty, unterminated or hostile */
};

/* A CPU of the host or of a guest. */
struct seat {
	struct task task;
	int64_t since;
};

struct vm_exit {
	int64_t time;
	uint64_t rip;
	int reason; /* a number in the scene's reasons, or -1 if there is no open exit */
	bool is_halt;
	bool is_whole; /* no part of it is hidden by lost events */
};

struct scene_vcpu {
	struct vm *vm;
	int cpu;
	int32_t tid;
	bool selected;
	struct span error; /* of its guest's times: shown minus true */

	enum vcpu_state state, running_state; /* the second is what it resumes on a CPU */
	int64_t since;
	bool on_cpu;
	int host_cpu; /* where it runs, or last ran or was sent; or -1 */
	int wait_cpu; /* where the wait that is ending was spent; or -1 */
	struct vm_exit exit;
	void *user;
};

struct vm {
	char name[256];
	struct guest *guest; /* NULL without a file */
	size_t machine; /* 0 without a file */
	bool selected;
	VEC(struct scene_vcpu) cpus;
	struct span span; /* that its file shares with the host's */
	struct ruling ruling;
};

/* The host is machine 0, and the guests follow in the order of the fileset. */
struct scene_machine {
	struct trace *trace;
	struct tep_handle *tep;
	struct vm *vm;
	struct span span; /* of its events */
	bool has_switches;
	VEC(struct seat) seats;
	int switch_type;
	struct dat_field prev_comm, prev_state, next_comm, next_pid;
};

struct filter {
	const char *guest; /* or NULL */
	int vcpu; /* or -1 */
	const char *task; /* a name or a pid, or NULL */
	struct span time;
};

/* Each may be NULL, and returns 0 or -1. */
struct scene_hooks {
	/* A vCPU leaves the state that it still shows. */
	int (*state_ends)(void *context, struct scene_vcpu *vcpu, int64_t time);
	/* Its open exit ends: with an entry, or else it is not whole. */
	int (*exit_ends)(void *context, struct scene_vcpu *vcpu, int64_t time);
	/* The task that the seat still shows leaves it. */
	int (*seat_changes)(void *context, size_t machine, int cpu, int64_t time);
};

struct scene {
	struct recording *recording;
	struct filter filter;
	struct dat_timing timing; /* the host's, mended; it owns nothing */
	VEC(struct scene_machine) machines;
	VEC(struct vm) vms;
	VEC(struct scene_vcpu *) vcpus;
	struct index vcpu_by_tid;
	struct names reasons;

	struct kvm_formats {
		int entry, exit, userspace, waking, migrate;
		struct dat_field reason, isa, rip, woken_pid, migrated_pid, destination;
	} kvm;

	/* Playback */
	struct scene_hooks hooks;
	void *context;
	struct dat_stream stream;
	struct index reason_by_code;
	int64_t event_time;
	int64_t time; /* the latest so far: states never go back, even if a CPU's times do */
	int64_t blind_until;
	bool goes_back; /* some CPU's shown times may */
};

/* With @all_formats, every event can be printed. scene_close() is due even after a failure. */
int scene_open(struct scene *scene, struct recording *recording, const struct filter *filter,
	       bool all_formats);
void scene_close(struct scene *scene);

/* For printing events: kernel symbols and printk formats. */
int scene_load_symbols(struct scene *scene);

/* From the first event of any machine to the last. */
struct span scene_span(const struct scene *scene);

/* From the start. With @all_buffers, also the instances that say nothing about vCPUs. */
int scene_play(struct scene *scene, const struct scene_hooks *hooks, void *context,
	       bool all_buffers);

/* Returns 1 with the next event in scene->stream.current, 0 at the end, or -1. */
int scene_peek(struct scene *scene);

/* Bring the scene up to that event. */
int scene_apply(struct scene *scene);

/* End every state, exit and seat that is still open. */
int scene_stop(struct scene *scene);

static inline int64_t scene_time(const struct scene *scene, int64_t host_raw)
{
	return time_clamp((int64_t)stock_shown(&scene->timing, host_raw));
}

static inline struct scene_vcpu *scene_find_vcpu(const struct scene *scene, int32_t tid)
{
	size_t position = index_find(&scene->vcpu_by_tid, tid);

	return position == INDEX_NONE ? NULL : scene->vcpus.at[position];
}

/* The vCPU behind a machine's CPU, or NULL. */
static inline struct scene_vcpu *scene_guest_vcpu(const struct scene *scene, size_t machine,
						  int cpu)
{
	struct vm *vm = scene->machines.at[machine].vm;

	return vm && (size_t)cpu < vm->cpus.count ? &vm->cpus.at[cpu] : NULL;
}

/* Whether the current event is a guest's, and shown while its vCPU is out of the guest. */
bool scene_is_misplaced(const struct scene *scene);

/* Whether the hooks have told all that the current event says. */
bool scene_shows_as_state(const struct scene *scene);

/* Whether no event from the current one on can pass the filter. */
bool scene_is_past_filter(const struct scene *scene);

/* Harmless text: from the trace, else from the file's list of names, else the pid. */
struct short_text task_name(const struct scene *scene, size_t machine, const struct task *task);

/* Whether the filter lets a task through. */
bool filter_takes_task(const struct scene *scene, size_t machine, const struct task *task);

/* Whether the filter lets the current event through. */
bool filter_takes_event(const struct scene *scene);

/* The task that made the current event. */
struct task scene_event_task(const struct scene *scene);

const char *state_name(enum vcpu_state state);

#endif
