// SPDX-License-Identifier: LGPL-2.1-or-later
/* Every figure of an analysis against the simulator's truth. */
#include "why/analysis.h"
#include "pair.h"

struct study {
	struct pair pair;
	struct replay replay;
	struct analysis analysis;
	const struct vm_analysis *vm;
	struct span span;
};

/* A nanosecond clock keeps the truth exact, and the span stays clear of the traces' edges. */
static struct sim_parameters plain_model(int64_t seed)
{
	struct sim_parameters parameters = sim_defaults();

	parameters.seed = seed;
	parameters.host_in_ns = parameters.guest_in_ns = 1;
	parameters.table = TABLE_KVM;
	parameters.duration_ms = 500;
	parameters.preempt_per_mille = 20;
	parameters.halt_per_mille = 40 * (seed % 4);
	parameters.other_vcpus = seed % 2;
	return parameters;
}

static void study_open(struct study *study, const struct sim_parameters *parameters,
		       struct filter filter)
{
	*study = (struct study){ .span = { parameters->uptime_s * NS_PER_S + 60 * NS_PER_MS,
					   parameters->uptime_s * NS_PER_S + 420 * NS_PER_MS } };
	filter.time = study->span;
	sim_run(&study->pair.sim, parameters, scratch_directory());
	pair_solve(&study->pair);
	assert_ok(replay_open(&study->replay, &study->pair.pass, &filter, false));
	assert_ok(analyze(&study->analysis, &study->replay, &(struct analysis_request){ 0 }));
	assert_int_equal(study->analysis.vms.count, 1);
	study->vm = study->analysis.vms.at;
}

static void study_close(struct study *study)
{
	analysis_free(&study->analysis);
	replay_close(&study->replay);
	pair_free(&study->pair);
}

static int64_t inside(const struct study *study, struct span span)
{
	return MAX(span_width(span_meet(span, study->span)), 0);
}

static const char *true_name(const char *name)
{
	return strcmp(name, "<idle>") ? name : "swapper";
}

static void check_times(const struct study *study)
{
	for (int cpu = 0; cpu < 2; cpu++) {
		int64_t truth[STATE_COUNT] = { 0 };

		vec_for_each(interval, &study->pair.sim.vcpus.at[cpu].intervals)
			truth[interval->state] += inside(study, interval->ns);
		for (int state = 0; state < STATE_COUNT; state++)
			assert_int_equal(study->vm->tables.times[cpu][state], truth[state]);
	}
}

enum grouping {
	BY_REASON,
	BY_TASK,
	BY_FUNCTION,
};

static bool is_in_group(const struct sim_exit *exit, enum grouping grouping, const char *name)
{
	if (grouping == BY_REASON)
		return !name || !strcmp(exit->reason, name);
	return strcmp(exit->reason, "HLT") != 0 &&
	       (!name ||
		!strcmp(grouping == BY_TASK ? exit->guest_task : exit->function, true_name(name)));
}

/* Sorted. A @name of NULL takes all groups. */
static times_t true_durations(const struct study *study, enum grouping grouping, const char *name)
{
	times_t durations = { 0 };

	for (int cpu = 0; cpu < 2; cpu++) {
		vec_for_each(exit, &study->pair.sim.vcpus.at[cpu].exits) {
			if (span_holds(study->span, exit->ns.min) &&
			    is_in_group(exit, grouping, name))
				assert_ok(vec_push(&durations, span_width(exit->ns)));
		}
	}
	vec_sort(&durations, compare_times);
	return durations;
}

static void check_exits(const struct study *study, const struct exit_table *table,
			enum grouping grouping)
{
	static const unsigned int per_milles[] = { 500, 990, 999, 1000 };
	times_t all = true_durations(study, grouping, NULL);

	vec_for_each(group, &table->groups) {
		times_t truth =
			true_durations(study, grouping, replay_name(&study->replay, group->name));
		int64_t total = 0;

		assert_int_equal(group->count, truth.count);
		assert_int_equal(group->is_halt,
				 !strcmp(replay_name(&study->replay, group->name), "HLT"));
		vec_for_each(duration, &truth)
			total += *duration;
		assert_int_equal(group->durations.total, total);
		for (size_t i = 0; i < ARRAY_SIZE(per_milles) && truth.count; i++) {
			int64_t wanted = truth.at[(truth.count * per_milles[i] + 999) / 1000 - 1];

			assert_within(histogram_percentile(&group->durations, per_milles[i]),
				      wanted - wanted / 100, wanted + wanted / 100);
		}
		all.count -= truth.count;
		vec_free(&truth);
	}
	assert_int_equal(all.count, 0);
	vec_free(&all);
}

/* A @holder of NULL takes all. */
static int64_t true_steal(const struct study *study, const char *host_task, const char *guest_task)
{
	int64_t total = 0;

	for (int cpu = 0; cpu < 2; cpu++) {
		vec_for_each(interval, &study->pair.sim.vcpus.at[cpu].intervals) {
			if (interval->host_task &&
			    (!host_task || (!strcmp(interval->host_task, true_name(host_task)) &&
					    !strcmp(interval->guest_task, true_name(guest_task)))))
				total += inside(study, interval->ns);
		}
	}
	return total;
}

static void check_steals(const struct study *study)
{
	int64_t total = 0;

	vec_for_each(steal, &study->vm->tables.steals) {
		const char *guest_task = replay_name(&study->replay, steal->guest_task);

		assert_int_equal(steal->duration,
				 true_steal(study, replay_name(&study->replay, steal->host_task),
					    guest_task));
		assert_int_equal(steal->guest_was_idle, !strcmp(guest_task, "<idle>"));
		total += steal->duration;
	}
	assert_int_equal(total, true_steal(study, NULL, NULL));
}

static void check_worst_stall(const struct study *study)
{
	const struct vcpu_stall *stall = study->vm->tables.stalls;
	times_t truth = true_durations(study, BY_TASK, NULL);
	bool found = false;

	assert_int_equal(span_width(stall->time), truth.count ? *vec_last(&truth) : 0);
	vec_for_each(exit, &study->pair.sim.vcpus.at[stall->cpu].exits)
		found |= exit->ns.min == stall->time.min &&
			 !strcmp(exit->guest_task, replay_name(&study->replay, stall->task));
	assert_true(found);
	assert_string_equal(replay_name(&study->replay, stall->steals[0].host_task), "hog");
	vec_free(&truth);
}

TEST(every_figure_matches_the_model)
{
	for (int64_t seed = 1; seed <= 12; seed++) {
		struct sim_parameters parameters = plain_model(seed);
		struct study study;

		study_open(&study, &parameters, (struct filter){ .vcpu = -1 });
		check_times(&study);
		check_exits(&study, &study.vm->tables.reasons, BY_REASON);
		check_exits(&study, &study.vm->tables.tasks, BY_TASK);
		check_exits(&study, &study.vm->tables.functions, BY_FUNCTION);
		check_steals(&study);
		check_worst_stall(&study);
		study_close(&study);
	}
}

TEST(lost_events_become_unknown_time)
{
	struct sim_parameters parameters = plain_model(2);
	int64_t times[STATE_COUNT];
	struct study study;

	parameters.loses_events = 1;
	study_open(&study, &parameters, (struct filter){ .vcpu = 0 });
	assert_int_equal(vm_times_sum(&study.vm->tables, study.vm->vm, times),
			 span_width(study.span));
	assert_within(times[STATE_UNKNOWN], 15 * NS_PER_MS, 20 * NS_PER_MS);
	study_close(&study);
}

TEST(a_task_filter_keeps_that_tasks_share)
{
	struct sim_parameters parameters = plain_model(3);
	struct study study;
	times_t truth;

	study_open(&study, &parameters, (struct filter){ .vcpu = -1, .task = "postgres" });
	truth = true_durations(&study, BY_TASK, "postgres");
	assert_int_equal(study.vm->tables.tasks.groups.count, 1);
	assert_int_equal(study.vm->tables.tasks.groups.at[0].count, truth.count);
	vec_for_each(steal, &study.vm->tables.steals)
		assert_int_equal(steal->duration,
				 true_steal(&study, replay_name(&study.replay, steal->host_task),
					    "postgres"));
	vec_free(&truth);
	study_close(&study);
}

TEST(what_a_bad_table_gets_wrong_is_counted_as_uncertain)
{
	struct sim_parameters parameters = plain_model(4);
	struct study study;

	parameters.table = TABLE_OFF;
	parameters.table_error_ns = 30000;
	study_open(&study, &parameters, (struct filter){ .vcpu = -1 });
	vec_for_each(group, &study.vm->tables.tasks.groups) {
		times_t truth =
			true_durations(&study, BY_TASK, replay_name(&study.replay, group->name));

		assert_within(group->uncertain_count, 1, group->count - 1);
		assert_true(group->count - group->uncertain_count <= truth.count);
		vec_free(&truth);
	}
	study_close(&study);
}

/* The thread of the first vCPU of the VM that it works for; 0 for none, and -1 for the tracer. */
static int32_t owner_of(struct study *study, int32_t pid, const char *comm)
{
	struct thread *known = replay_find_thread(&study->replay, 0, pid);
	struct task task = { .pid = pid };
	const struct thread *thread;

	snprintf(task.comm, sizeof(task.comm), "%s", comm);
	if (known)
		known->task.comm[0] = '\0';
	assert_ok(replay_name_task(&study->replay, 0, &task));
	thread = replay_describe(&study->replay, 0, pid);
	return thread->is_tracer ? -1 : thread->owner ? thread->owner->cpus.at->tid : 0;
}

/* The guest's vCPU threads start at 2001, and another VM's at 3001. */
TEST(host_tasks_are_told_apart)
{
	struct sim_parameters parameters = plain_model(1);
	struct study study;

	study_open(&study, &parameters, (struct filter){ .vcpu = -1 });
	assert_int_equal(owner_of(&study, 2002, "CPU 1/KVM"), 2001);
	assert_int_equal(owner_of(&study, 1995, "qemu-system-x86"), 2001);
	assert_int_equal(owner_of(&study, 7000, "vhost-1995"), 2001);
	assert_int_equal(owner_of(&study, 3001, "CPU 0/KVM"), 3001);
	assert_int_equal(owner_of(&study, 2003, "vhost-2995"), 3001);
	assert_int_equal(owner_of(&study, 2004, "trace-cmd"), -1);
	assert_int_equal(owner_of(&study, 2005, "backup"), 0);
	assert_int_equal(owner_of(&study, 2005, "qemu-img"), 0);
	assert_int_equal(owner_of(&study, 2005, "kvm_stat"), 0);
	assert_int_equal(owner_of(&study, 2005, "_disk0_q0"), 2001);
	study_close(&study);
}

static bool view_solves(struct pass *pass, enum verdict_kind kind)
{
	const char *path = scratch_path("trace.dat");

	*pass = (struct pass){ 0 };
	assert_ok(recording_open(&pass->recording, &path, 1));
	assert_ok(pass_view(pass));
	assert_int_equal(pass->verdicts.at[0].kind, kind);
	return pass->solution.guests.count;
}

TEST(a_viewer_solves_only_without_a_stored_result)
{
	struct sim_parameters parameters = plain_model(1);
	struct pair pair = { 0 };
	struct pass pass;

	sim_run(&pair.sim, &parameters, scratch_directory());
	assert_true(view_solves(&pass, IN_SYNC));
	pass_free(&pass);
	pair_free(&pair);

	pair_sync(&pair, &parameters);
	assert_false(view_solves(&pass, IN_SYNC));
	for (size_t cpu = 0; cpu < pass.verdicts.at[0].cpus.count; cpu++) {
		const struct cpu_result *synced = &pair.plan.files.at[1].after->cpus.at[cpu];
		const struct cpu_result *viewed = &pass.verdicts.at[0].cpus.at[cpu];

		assert_int_equal(viewed->tid, synced->tid);
		assert_memory_equal(&viewed->table_error_host_raw, &synced->result.error_host_raw,
				    sizeof(struct span));
	}
	pass_free(&pass);

	/* As if another tool had moved one CPU past the host's trace, and kept our option. */
	pass = (struct pass){ 0 };
	assert_ok(
		recording_open(&pass.recording, (const char *[]){ scratch_path("trace.dat") }, 1));
	vec_for_each(sample, &pass.recording.machines.at[1].timing.shift.cpus.at[0])
		sample->offset_host_raw += NS_PER_S;
	assert_ok(pass_view(&pass));
	assert_int_equal(pass.verdicts.at[0].kind, OUT_OF_SYNC);
	pass_free(&pass);
	pair_free(&pair);
}

int main(void)
{
	return RUN_TESTS(CASE(every_figure_matches_the_model),
			 CASE(lost_events_become_unknown_time),
			 CASE(a_task_filter_keeps_that_tasks_share),
			 CASE(what_a_bad_table_gets_wrong_is_counted_as_uncertain),
			 CASE(a_viewer_solves_only_without_a_stored_result),
			 CASE(host_tasks_are_told_apart));
}
