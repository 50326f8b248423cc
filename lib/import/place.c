// SPDX-License-Identifier: LGPL-2.1-or-later
/* Putting outside events on a replay's timeline, and finding the task that made each. */
#include <stdio.h>

#include "import/log.h"

#define HINT_SAMPLES 64

struct attribution {
	struct event_logs *logs;
	struct replay *replay;
	/* For each machine and CPU, the events since its last switch. */
	VEC(VEC(struct waiting { VEC(struct log_event *) events; })) waiting;
	bool stopping;
};

static const struct clock_id reported = { 0, RECORDED_REPORT };

/* How many of a sample of the events, still unplaced, would be in the recording on @clock. */
static size_t sample_fit(const struct event_logs *logs, const struct event_log *log,
			 struct clock_id clock, struct span span)
{
	size_t inside = 0;

	if (timebase_check(&logs->timebase, clock, reported))
		return 0;
	for (size_t i = 0; i < HINT_SAMPLES; i++) {
		struct estimate time =
			estimate_exact(log->events.at[log->events.count * i / HINT_SAMPLES].time);

		inside += span_holds(
			span,
			timebase_convert(&logs->timebase, clock, reported, ANY_CPU, time).best);
	}
	return inside;
}

/* Of clocks that fit equally well, one of the same machine, and one that programs use more. */
static struct short_text better_clock(const struct event_logs *logs, const struct event_log *log,
				      struct span span)
{
	static const int clocks[] = { USER_MONOTONIC, USER_REALTIME,  USER_COUNTER,
				      USER_PERF,      USER_BOOTTIME,  USER_MONOTONIC_RAW,
				      USER_TAI,	      RECORDED_TRACE, RECORDED_REPORT };
	size_t machines = logs->timebase.machines.count,
	       best = 2 * sample_fit(logs, log, log->clock, span);
	struct short_text hint = { "" };

	for (size_t i = 0; i < machines * ARRAY_SIZE(clocks); i++) {
		struct clock_id id = { (log->clock.machine + i / ARRAY_SIZE(clocks)) % machines,
				       clocks[i % ARRAY_SIZE(clocks)] };
		size_t fit = sample_fit(logs, log, id, span);

		if (fit <= best)
			continue;
		best = fit + fit / 4;
		snprintf(hint.text, sizeof(hint.text), "; they would fit %.50s:%s",
			 machine_name(logs->timebase.files, id.machine),
			 recorded_clock_name(id.clock));
	}
	return hint;
}

static int64_t error_to_trace(const struct event_logs *logs, const struct event_log *log,
			      const struct log_event *event, struct estimate time)
{
	struct clock_id trace = { log->clock.machine, RECORDED_TRACE };
	struct estimate own;
	int64_t *times[] = { &own.range.min, &own.best, &own.range.max };

	if (log->clock.clock == RECORDED_REPORT)
		return estimate_error(time);
	/* The two ends of its range, each as the table would show an event of the trace. */
	own = timebase_convert(&logs->timebase, log->clock, trace, event->cpu, time);
	if (!span_is_bounded(own.range))
		return TIME_LIMIT;
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		*times[i] = timebase_convert(&logs->timebase, trace, reported, MAX(event->cpu, 0),
					     estimate_exact(*times[i]))
				    .best;
	return estimate_error(own);
}

static int compare_events(const void *left, const void *right)
{
	const struct log_event *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->text, b->text);
}

static int place(struct event_logs *logs, const struct replay *replay, struct event_log *log)
{
	size_t cpus = replay->machines.at[log->clock.machine].cpus.count, outside = 0;
	struct span span = replay_span(replay);
	struct short_text hint = better_clock(logs, log, span);

	vec_for_each(event, &log->events) {
		struct estimate time = { event->time, span_widen(span_of(event->time),
								 MAX(log->resolution - 1, 0)) };

		if (event->cpu >= 0 && (size_t)event->cpu >= cpus)
			return fail(
				"%s: an event is on CPU %d, but %s has %zu CPUs; is it another machine's?",
				log->path, event->cpu,
				machine_name(logs->timebase.files, log->clock.machine), cpus);
		event->error_to_trace = error_to_trace(logs, log, event, time);
		time = timebase_convert(&logs->timebase, log->clock, reported, event->cpu, time);
		event->time = time.best;
		event->error = estimate_error(time);
		outside += !span_holds(span, event->time);
	}
	vec_sort(&log->events, compare_events);
	if (timebase_stepped(&logs->timebase, log->clock) &&
	    note(&logs->notes,
		 "%s: its clock stepped during the recording, so some errors are as large as the step",
		 log->path))
		return -1;
	return outside ? note(&logs->notes, "%s: %zu of %zu events are outside the recording%s",
			      log->path, outside, log->events.count, hint.text)
		       : 0;
}

struct log_event *logs_next(struct event_logs *logs, int64_t time, struct event_log **first)
{
	*first = NULL;
	vec_for_each(log, &logs->logs) {
		if (log->next < log->events.count && log->events.at[log->next].time < time) {
			time = log->events.at[log->next].time;
			*first = log;
		}
	}
	return *first ? &(*first)->events.at[(*first)->next++] : NULL;
}

/* A task's name is final only when it leaves, since it may exec. */
static int task_leaves(void *context, size_t machine, int cpu, int64_t time)
{
	struct attribution *attribution = context;
	struct waiting *waiting = &attribution->waiting.at[machine].at[cpu];
	const struct cpu_state *cpu_state = &attribution->replay->machines.at[machine].cpus.at[cpu];

	vec_for_each(each, &waiting->events) {
		struct log_event *event = *each;

		event->task = cpu_state->task;
		event->uncertain =
			cpu_state->task.pid != NO_PID &&
			(event->time - cpu_state->since <= event->error_to_trace ||
			 (!attribution->stopping && time - event->time <= event->error_to_trace));
	}
	waiting->events.count = 0;
	return 0;
}

static int assign_events(struct attribution *attribution, int64_t before)
{
	struct log_event *event;
	struct event_log *log;

	while ((event = logs_next(attribution->logs, before, &log))) {
		size_t machine = log->clock.machine;

		if (event->cpu != ANY_CPU &&
		    span_holds(attribution->replay->machines.at[machine].span, event->time) &&
		    vec_push(&attribution->waiting.at[machine].at[event->cpu].events, event))
			return -1;
	}
	return 0;
}

static int run_replay(struct attribution *attribution)
{
	static const struct replay_hooks hooks = { .task_leaves = task_leaves };
	struct replay *replay = attribution->replay;
	int ret = replay_start(replay, &hooks, attribution, false);

	while (!ret && (ret = replay_peek(replay)) > 0)
		ret = assign_events(attribution, replay->event_time) ? -1 : replay_apply(replay);
	attribution->stopping = true;
	return ret || assign_events(attribution, INT64_MAX) ? -1 : replay_stop(replay);
}

static int attribute(struct event_logs *logs, struct replay *replay)
{
	struct attribution attribution = { .logs = logs, .replay = replay };
	int ret = vec_extend(&attribution.waiting, replay->machines.count);

	for (size_t i = 0; !ret && i < replay->machines.count; i++)
		ret = vec_extend(&attribution.waiting.at[i], replay->machines.at[i].cpus.count);
	ret = ret ? ret : run_replay(&attribution);
	vec_for_each(cpus, &attribution.waiting) {
		vec_for_each(cpu, cpus)
			vec_free(&cpu->events);
		vec_free(cpus);
	}
	vec_free(&attribution.waiting);
	return ret;
}

void logs_rewind(struct event_logs *logs)
{
	vec_for_each(log, &logs->logs)
		log->next = 0;
}

static int count_doubts(struct event_logs *logs, const struct replay *replay)
{
	size_t total = 0, given = 0, uncertain = 0, disagreeing = 0;

	logs_rewind(logs);
	vec_for_each(log, &logs->logs) {
		bool has_switches = replay_has(replay, log->clock.machine, ROLE_SWITCH);

		total += log->events.count;
		vec_for_each(event, &log->events) {
			/* Without switches, only who made the latest kernel event is known. */
			event->task.pid = has_switches ? event->task.pid : NO_PID;
			event->uncertain &= has_switches;
			given += event->pid == NO_PID && event->task.pid != NO_PID;
			uncertain += event->uncertain;
			disagreeing += log_event_disagrees(event);
		}
	}
	if (!given && !uncertain && !disagreeing)
		return 0;
	return note(
		&logs->notes,
		"of %zu outside events, %zu got their task from the context switches, %zu are within their error of a switch, and %zu have a PID that disagrees with the switches",
		total, given, uncertain, disagreeing);
}

static int open_log(struct event_logs *logs, struct event_log *log, const char *spec)
{
	const struct timebase *timebase = &logs->timebase;

	if (timebase_parse_clock(timebase, spec, &log->clock, &log->path) ||
	    (log->clock.clock != NO_CLOCK && timebase_check(timebase, log->clock, reported)))
		return fail("--events: %s", failure());
	log->counts_cycles =
		log->clock.clock != NO_CLOCK && timebase_counts_cycles(timebase, log->clock);
	if (log_read(log, &logs->notes))
		return -1;
	if (log->clock.clock != NO_CLOCK)
		return 0;
	log->clock.clock = log->format_clock;
	if (log->clock.clock == NO_CLOCK)
		return fail("%s does not say which clock it has; give --events MACHINE:CLOCK:FILE",
			    log->path);
	if (timebase_check(timebase, log->clock, reported))
		return fail("--events: %s has the clock %s, and %s", log->path,
			    recorded_clock_name(log->clock.clock), failure());
	return 0;
}

int logs_open(struct event_logs *logs, struct replay *replay, const char *const *specs,
	      size_t count)
{
	*logs = (struct event_logs){ 0 };
	if (!count)
		return 0;
	if (timebase_open(&logs->timebase, replay->recording))
		return -1;
	logs->timebase.shown = replay->timing;
	for (size_t i = 0; i < count; i++) {
		struct event_log *log = vec_add(&logs->logs);

		if (!log || open_log(logs, log, specs[i]) || place(logs, replay, log))
			return -1;
	}
	return attribute(logs, replay) ? -1 : count_doubts(logs, replay);
}

void logs_close(struct event_logs *logs)
{
	vec_for_each(log, &logs->logs)
		log_free(log);
	vec_free(&logs->logs);
	timebase_close(&logs->timebase);
	notes_free(&logs->notes);
}

bool filter_takes_log_event(const struct replay *replay, const struct event_log *log,
			    const struct log_event *event)
{
	const struct filter *filter = &replay->filter;
	const struct vm *vm = replay->machines.at[log->clock.machine].vm;
	struct task task = log_event_task(event), own = { .pid = event->pid };

	return span_holds(filter->time, event->time) && (!vm || vm->selected) &&
	       (filter->vcpu < 0 ||
		(vm && (event->cpu == ANY_CPU || event->cpu == filter->vcpu))) &&
	       (filter_takes_task(replay, log->clock.machine, &task) ||
		filter_takes_task(replay, log->clock.machine, &own));
}
