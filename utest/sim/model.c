// SPDX-License-Identifier: LGPL-2.1-or-later
#include <math.h>
#include <stdio.h>

#include "model.h"

#define MARGIN_MIN_NS 250
#define MARGIN_MAX_NS 400
#define TICK_NS NS_PER_MS
#define TASK_RUNNING 0
#define TASK_SLEEPING 1

struct host_task {
	int32_t pid;
	const char *name;
};

struct life {
	int markers;
	struct model *model;
	const struct sim_parameters *parameters;
	uint64_t random;
	struct writer body;
	int64_t now_ns, end_ns;
	struct span guest_traced_ns, lost_ns;
	int64_t step_at_ns, stepped_ns, impossible_left, quiet_at_ns, tick_at_ns;
	bool skips_entry;
	int host_cpu, task;
	char name[16];
};

static const struct host_task idle = { 0, "swapper" },
			      kworker = { SIM_HOG_PID + 1, "kworker/u8:1" };

const char *model_guest_task(const struct sim_parameters *parameters, int task)
{
	static const char *const names[SIM_GUEST_TASKS] = { "swapper", "nginx", "postgres", "gcc" };

	return parameters->hostile_names && task == 1 ? "<b>\"\033[2J\xff&\\" : names[task];
}

const char *model_hog(const struct sim_parameters *parameters)
{
	return parameters->hostile_names ? "</text>\a\xc3\"'" : "hog";
}

static int64_t ticks(int64_t ns, bool in_ns, int64_t khz)
{
	return in_ns ? ns : (int64_t)((wide_t)ns * khz / NS_PER_MS);
}

int64_t model_host_raw(const struct sim_parameters *parameters, int64_t ns)
{
	return ticks(parameters->uptime_s * NS_PER_S + ns, parameters->host_in_ns,
		     parameters->host_khz);
}

static int64_t guest_ns(const struct sim_parameters *parameters, int guest, int cpu, int64_t ns)
{
	wide_t late_ns = MAX(ns - parameters->duration_ms * NS_PER_MS / 2, 0);

	return (parameters->guest_uptime_s + guest * INT64_C(17)) * NS_PER_S +
	       cpu * parameters->cpu_offset_us * 1000 + ns +
	       (int64_t)(((wide_t)ns * parameters->drift_ppb +
			  late_ns * parameters->late_drift_ppb) /
			 NS_PER_S);
}

int64_t model_guest_raw(const struct sim_parameters *parameters, int guest, int cpu, int64_t ns)
{
	return ticks(guest_ns(parameters, guest, cpu, ns), parameters->guest_in_ns,
		     parameters->guest_khz);
}

static bool chance(struct life *life, int64_t per_mille)
{
	return sim_between(&life->random, 0, 999) < per_mille;
}

/* A CPU that loses events is a busy one, so the vCPU stays on it meanwhile. */
static bool may_migrate(const struct life *life)
{
	return life->parameters->migrates && !span_holds(life->lost_ns, life->now_ns);
}

static int64_t about(struct life *life, int64_t mean_ns)
{
	return 1 + (int64_t)(-log((double)sim_between(&life->random, 1, 1 << 30) / (1 << 30)) *
			     (double)mean_ns);
}

static int64_t margin(struct life *life)
{
	return sim_between(&life->random, MARGIN_MIN_NS, MARGIN_MAX_NS);
}

static void put_task(struct writer *body, const char *name, int32_t pid)
{
	char comm[16] = "";

	memcpy(comm, name, strnlen(name, sizeof(comm) - 1));
	put_bytes(body, comm, sizeof(comm));
	put_uint(body, 4, pid);
	put_uint(body, 4, 120);
}

static void host_event(struct life *life, enum sim_event_type type, int32_t pid)
{
	struct model *model = life->model;
	struct cpu_ring *ring = &model->host_rings[model->first_host_cpu + life->host_cpu];
	bool is_sched = type == EVENT_SWITCH || type == EVENT_WAKING;

	if (span_holds(life->lost_ns, life->now_ns)) {
		ring_lose(ring);
	} else if (life->now_ns >= 0 &&
		   (life->now_ns <= life->end_ns || life->guest_traced_ns.max <= life->end_ns) &&
		   (is_sched ? life->parameters->has_sched_events
			     : life->parameters->has_kvm_events)) {
		ring_add(ring, model_host_raw(life->parameters, life->now_ns), type, pid,
			 &life->body);
		model->event_count++;
	}
	life->body.bytes.count = 0;
}

static void host_switch(struct life *life, struct host_task from, int state, struct host_task to)
{
	put_task(&life->body, from.name, from.pid);
	put_uint(&life->body, 8, state);
	put_task(&life->body, to.name, to.pid);
	host_event(life, EVENT_SWITCH, from.pid);
}

static int64_t next_tick(struct life *life, int64_t ns)
{
	int64_t tick_ns = life->parameters->tick_us * 1000;

	while (chance(life, life->parameters->skips_ticks_per_mille))
		ns += tick_ns;
	return (ns / tick_ns + 1) * tick_ns;
}

/* A nearly idle CPU is one whose few events are far apart. */
static bool is_traced(struct life *life, int64_t ns)
{
	int64_t quiet = life->parameters->quiet_cpu_events;

	if (!life->model->guest_ring || !span_holds(life->guest_traced_ns, ns))
		return false;
	if (life->parameters->tick_us) {
		if (ns < life->tick_at_ns)
			return false;
		life->tick_at_ns = next_tick(life, ns);
		return true;
	}
	if (quiet < 0 || life->model->cpu != life->parameters->vcpus - 1)
		return true;
	if (!quiet || ns < life->quiet_at_ns)
		return false;
	life->quiet_at_ns = ns + span_width(life->guest_traced_ns) / quiet;
	return true;
}

/* Each CPU is simulated alone, so where wakeups tie a task's events together, it has its own tasks.
 */
static int32_t guest_pid(const struct life *life, int task)
{
	return task ? 100 + task + (life->parameters->has_wakeups ? 10 * life->model->cpu : 0) : 0;
}

static void guest_event(struct life *life, int64_t ns, enum sim_event_type type,
			struct span window_ns)
{
	const struct sim_parameters *parameters = life->parameters;
	struct model *model = life->model;
	int64_t raw = model_guest_raw(parameters, model->guest, model->cpu, ns) +
		      ticks(life->stepped_ns, parameters->guest_in_ns, parameters->guest_khz);
	int32_t pid = guest_pid(life, life->task);
	struct sim_event truth = { 0, model_host_raw(parameters, ns), SPAN_EMPTY };

	if (is_traced(life, ns)) {
		truth.guest_raw = ring_add(model->guest_ring, raw, type, pid, &life->body);
		if (model->instance_ring && type == EVENT_SYSCALL)
			ring_add(model->instance_ring, raw, type, pid, &life->body);
		if (!span_is_empty(window_ns))
			truth.window_host_raw =
				(struct span){ model_host_raw(parameters, window_ns.min),
					       model_host_raw(parameters, window_ns.max) };
		MUST(!parameters->keeps_truth || !vec_push(&model->truth->events, truth));
		model->event_count++;
	}
	life->body.bytes.count = 0;
}

/* The task that ends a guest's idling is the one that the waits since its halt made late. */
static void claim_waits(struct life *life, int task)
{
	struct sim_interval *intervals = life->model->truth->intervals.at;

	for (size_t i = life->model->truth->intervals.count;
	     i-- && intervals[i].state != SIM_HALTED;) {
		if (intervals[i].host_task)
			intervals[i].guest_task = model_guest_task(life->parameters, task);
	}
}

static void guest_switch(struct life *life, int64_t ns, int task, struct span window_ns)
{
	put_task(&life->body, model_guest_task(life->parameters, life->task),
		 guest_pid(life, life->task));
	put_uint(&life->body, 8, TASK_SLEEPING);
	put_task(&life->body, model_guest_task(life->parameters, task), guest_pid(life, task));
	guest_event(life, ns, EVENT_SWITCH, window_ns);
	if (!life->task && task)
		claim_waits(life, task);
	life->task = task;
}

static void guest_activity(struct life *life, int64_t ns, struct span window_ns)
{
	const struct model *model = life->model;

	if (!life->task || chance(life, 100)) {
		int task = 1 + (life->task + (int)sim_between(&life->random, 0, 1)) % 3;

		if (!life->task && life->parameters->has_wakeups) {
			put_task(&life->body, model_guest_task(life->parameters, task),
				 guest_pid(life, task));
			put_uint(&life->body, 4, model->cpu);
			guest_event(life, ns - 50, EVENT_WAKING, window_ns);
		}
		guest_switch(life, ns, task, window_ns);
	} else if (life->parameters->has_markers && !model->cpu && life->markers < 2 &&
		   life->now_ns * 3 >
			   life->parameters->duration_ms * NS_PER_MS * (life->markers + 1)) {
		put_bytes(&life->body, (char[][8]){ "begins", "ends" }[life->markers++], 8);
		guest_event(life, ns, EVENT_MARKER, window_ns);
	} else if (life->parameters->has_hrtimers && chance(life, 100)) {
		put_uint(&life->body, 8,
			 guest_ns(life->parameters, model->guest, 0, ns) - margin(life));
		guest_event(life, ns, EVENT_HRTIMER, window_ns);
	} else {
		put_uint(&life->body, 8, sim_between(&life->random, 0, 15));
		put_uint(&life->body, 8, 0x7ffc0000 + 8 * sim_between(&life->random, 0, 63));
		guest_event(life, ns, EVENT_SYSCALL, window_ns);
	}
}

static void spend(struct life *life, enum sim_state state, int64_t ns, const char *host_task)
{
	int64_t from_ns = life->parameters->uptime_s * NS_PER_S + life->now_ns;
	struct sim_interval interval = { { from_ns, from_ns + ns },
					 state,
					 host_task,
					 model_guest_task(life->parameters, life->task) };

	MUST(!life->parameters->keeps_truth || !vec_push(&life->model->truth->intervals, interval));
	life->now_ns += ns;
}

static struct host_task self(const struct life *life)
{
	return (struct host_task){ life->model->truth->tid, life->name };
}

/* Interrupts put events right after entries, and what causes an exit puts them right before it. */
static void run_guest(struct life *life, int reason)
{
	const struct sim_parameters *parameters = life->parameters;
	int64_t length_ns =
		parameters->periodic ? 20000 : 2000 + about(life, parameters->run_us * 1000);
	struct span window = { life->now_ns, life->now_ns + length_ns };
	int64_t at = window.min + margin(life), last = window.max - margin(life);

	put_uint(&life->body, 4, life->model->cpu);
	put_zeros(&life->body, 4);
	put_uint(&life->body, 8, sim_reason_rip(REASON_INTERRUPT));
	if (life->skips_entry)
		life->body.bytes.count = 0;
	else
		host_event(life, EVENT_KVM_ENTRY, self(life).pid);
	life->skips_entry = reason == REASON_MSR && parameters->fast_path_per_mille &&
			    chance(life, parameters->fast_path_per_mille);
	if (life->task && !chance(life, 300))
		at += about(life, parameters->event_us * 1000);
	for (; at < last - 100;
	     at += parameters->periodic ? 7000 : 100 + about(life, parameters->event_us * 1000))
		guest_activity(life, at, window);
	if (reason == REASON_HLT)
		guest_switch(life, last, 0, window);
	else if (reason == REASON_MSR)
		guest_activity(life, last, window);
	spend(life, SIM_IN_GUEST, length_ns, NULL);

	put_uint(&life->body, 4, sim_reasons[reason].code);
	put_zeros(&life->body, 4);
	put_uint(&life->body, 8, sim_reason_rip(reason));
	put_uint(&life->body, 4, 1);
	put_zeros(&life->body, 28);
	put_uint(&life->body, 4, life->model->cpu);
	host_event(life, EVENT_KVM_EXIT, self(life).pid);
}

static void be_preempted(struct life *life)
{
	struct host_task host_task = { SIM_HOG_PID, model_hog(life->parameters) };

	host_switch(life, self(life), TASK_RUNNING, host_task);
	spend(life, SIM_PREEMPTED, 20000 + about(life, 400000), host_task.name);
	if (chance(life, 300)) {
		host_switch(life, host_task, TASK_RUNNING, kworker);
		host_task = kworker;
		spend(life, SIM_PREEMPTED, 5000 + about(life, 30000), host_task.name);
	}
	if (may_migrate(life) && chance(life, 300)) {
		host_switch(life, host_task, TASK_SLEEPING, idle);
		life->host_cpu ^= 1;
		host_task = idle;
	}
	host_switch(life, host_task, TASK_SLEEPING, self(life));
}

static int64_t halt_length(struct life *life)
{
	const struct sim_parameters *parameters = life->parameters;
	int64_t length_ns;

	if (parameters->periodic)
		return TICK_NS - life->now_ns % TICK_NS;
	length_ns = about(life, parameters->sleep_us * 1000);
	if (parameters->tick_us && life->tick_at_ns > life->now_ns)
		return MIN(length_ns, life->tick_at_ns - life->now_ns);
	return length_ns;
}

static void halt(struct life *life)
{
	const struct sim_parameters *parameters = life->parameters;
	struct host_task host_task = idle;
	int previous_cpu = life->model->first_host_cpu + life->host_cpu;

	spend(life, SIM_HALTED, 3000, NULL);
	host_switch(life, self(life), TASK_SLEEPING, idle);
	spend(life, SIM_HALTED, halt_length(life), NULL);
	if (!parameters->periodic && may_migrate(life) && chance(life, 200))
		life->host_cpu ^= 1;
	if (!parameters->periodic && chance(life, 100)) {
		host_task = kworker;
		host_switch(life, idle, TASK_RUNNING, host_task);
		spend(life, SIM_HALTED, 1000, NULL);
	}
	put_task(&life->body, life->name, self(life).pid);
	put_uint(&life->body, 4, previous_cpu);
	host_event(life, EVENT_WAKING, host_task.pid);
	spend(life, SIM_WAKING,
	      parameters->periodic ? 3000 : 2000 + about(life, host_task.pid ? 50000 : 2000),
	      host_task.name);
	host_switch(life, host_task, TASK_SLEEPING, self(life));
}

static void step(struct life *life)
{
	const struct sim_parameters *parameters = life->parameters;
	int64_t step_ns = parameters->step_us * 1000;

	life->step_at_ns = TIME_LIMIT;
	if (parameters->step == STEP_PAUSE) {
		spend(life, SIM_HANDLING, step_ns + 50000, NULL);
		life->stepped_ns = -step_ns;
		return;
	}
	life->stepped_ns = step_ns;
	if (parameters->step != STEP_TRACED_WRITE)
		return;
	put_uint(&life->body, 4, life->model->cpu);
	put_zeros(&life->body, 4);
	put_uint(&life->body, 8, -5000);
	put_uint(&life->body, 8, -5000 + ticks(step_ns, false, parameters->guest_khz));
	host_event(life, EVENT_KVM_WRITE, self(life).pid);
}

/* An event in the midst of a long gap, as an emulated counter read could cause. */
static void be_impossible(struct life *life)
{
	life->impossible_left--;
	spend(life, SIM_HANDLING, 40000, NULL);
	put_zeros(&life->body, 16);
	guest_event(life, life->now_ns, EVENT_SYSCALL, SPAN_EMPTY);
	spend(life, SIM_HANDLING, 40000, NULL);
}

static void handle_exit(struct life *life, int reason)
{
	const struct sim_parameters *parameters = life->parameters;

	if (reason == REASON_HLT)
		halt(life);
	spend(life, SIM_HANDLING,
	      parameters->periodic ? 1000 : 600 + about(life, 400 + 500 * (int64_t)reason), NULL);
	if (life->now_ns >= life->step_at_ns) {
		step(life);
		spend(life, SIM_HANDLING, 500, NULL);
	}
	if (life->impossible_left && life->now_ns > life->end_ns / (life->impossible_left + 1))
		be_impossible(life);
	if (reason == REASON_IO) {
		put_uint(&life->body, 4, 2);
		host_event(life, EVENT_KVM_USERSPACE, self(life).pid);
		spend(life, SIM_IN_VMM, 3000 + about(life, 8000), NULL);
	} else if (reason == REASON_INTERRUPT && chance(life, 4 * parameters->preempt_per_mille)) {
		be_preempted(life);
		spend(life, SIM_HANDLING, 800, NULL);
	}
}

static int next_reason(struct life *life)
{
	if (life->parameters->periodic || chance(life, life->parameters->halt_per_mille))
		return REASON_HLT;
	return chance(life, 30) ? REASON_IO
				: (int)sim_between(&life->random, REASON_INTERRUPT, REASON_CPUID);
}

void model_run(struct model *model)
{
	const struct sim_parameters *parameters = model->parameters;
	int64_t end_ns = parameters->duration_ms * NS_PER_MS,
		uptime_ns = parameters->uptime_s * NS_PER_S;
	struct life life = {
		.model = model,
		.parameters = parameters,
		.random = parameters->seed * 1000003 + model->truth->tid,
		.body.big_endian = parameters->big_endian,
		.end_ns = end_ns,
		.guest_traced_ns = { end_ns / 100 * parameters->guest_from_percent,
				     end_ns / 100 * parameters->guest_to_percent },
		.lost_ns = SPAN_EMPTY,
		.step_at_ns = TIME_LIMIT,
		.impossible_left = model->cpu ? 0 : parameters->impossible_events,
	};

	life.random = sim_random(&life.random);
	snprintf(life.name, sizeof(life.name), "CPU %d/KVM", model->cpu % 1000);
	if (parameters->step == STEP_PAUSE || (parameters->step && !model->cpu))
		life.step_at_ns = end_ns / 100 * (35 + parameters->seed % 30);
	if (parameters->loses_events && !model->cpu)
		life.lost_ns = (struct span){ end_ns / 100 * 22, end_ns / 100 * 25 };
	/* A guest's trace may start before the host's. */
	life.now_ns = MIN(life.guest_traced_ns.min, 0) + sim_between(&life.random, 0, 20000);
	host_switch(&life, idle, TASK_RUNNING, self(&life));
	life.now_ns += 1000;
	while (life.now_ns < MAX(end_ns, life.guest_traced_ns.max)) {
		int reason = next_reason(&life);
		struct sim_exit exit = { .reason = sim_reasons[reason].name,
					 .function = sim_reasons[reason].function };

		run_guest(&life, reason);
		exit.ns.min = uptime_ns + life.now_ns;
		exit.guest_task = model_guest_task(parameters, life.task);
		handle_exit(&life, reason);
		exit.ns.max = uptime_ns + life.now_ns;
		MUST(!parameters->keeps_truth || !vec_push(&model->truth->exits, exit));
	}
	vec_free(&life.body.bytes);
}
