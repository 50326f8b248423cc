// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "tracer/enable.h"
#include "tracer/match.h"

/* The kernel's limit for one write to a trigger file is a page. */
#define COMMAND_MAX 4000

/* A histogram never forgets a key, and stops at this many. */
#define THREADS_MAX "8192"

/* The kernel wants each field to have the very type of its source. */
#define WAKEUP_FIELDS "u64 late_ns; pid_t pid"
#define STALL_FIELDS "u64 late_ns; int pid"

#define HITS_LABEL "\n    Hits: "

#define NAP_NS 100000

bool kernel_has_histograms(void)
{
	return tracefs_file_exists(NULL, "synthetic_events") &&
	       tracefs_file_exists(NULL, "events/ftrace/print/hist");
}

struct short_text synthetic_name(const char *suffix)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), SYNTHETIC_PREFIX "%d_%s", getpid(), suffix);
	return name;
}

int synthetic_define(const char *suffix, const char *fields)
{
	char line[256];

	snprintf(line, sizeof(line), "%s %s", synthetic_name(suffix).text, fields);
	return tracefs_instance_file_append(NULL, "synthetic_events", line) < 0
		       ? fail("cannot define a synthetic event: %m")
		       : 0;
}

static int enable_synthetic(struct alarm *alarm, struct ring *ring, const char *suffix,
			    const char *filter)
{
	char pattern[128];

	snprintf(pattern, sizeof(pattern), "synthetic:%s", synthetic_name(suffix).text);
	return enable_events(&alarm->instance, pattern, filter, ENABLE_LEARNS) < 0 ||
			       enable_events(&ring->instance, pattern, filter, 0) < 0
		       ? -1
		       : 0;
}

int add_histogram(struct tracefs_instance *instance, const char *event, const char *format, ...)
{
	char command[COMMAND_MAX], path[128], *error;
	const char *reason;

	FORMAT_INTO(command, format);
	snprintf(path, sizeof(path), "events/%s/trigger", event);
	if (tracefs_instance_file_append(instance, path, command) >= 0)
		return 0;
	error = tracefs_error_last(instance);
	reason = error && strstr(error, "error: ") ? strstr(error, "error: ") : "no reason";
	failure_set("the kernel refuses a hist trigger on %s (%.*s); use --on, or SIGUSR1", event,
		    (int)strcspn(reason, "\n"), reason);
	free(error);
	return -1;
}

/* A filter cannot quote these, so each matches any one character. */
static void put_glob(FILE *filter, const char *text)
{
	for (; *text; text++)
		fputc(strchr("\"*[\\", *text) ? '?' : *text, filter);
}

int match_marks(struct alarm *alarm, struct ring *ring)
{
	struct tracefs_instance *const instances[] = { NULL, ring->instance.instance };
	char filter[COMMAND_MAX / 2] = "";
	FILE *text = fmemopen(filter, sizeof(filter), "w");
	int ret;

	if (!text)
		return fail("out of memory");
	vec_for_each(choice, &alarm->settings->choices) {
		if (choice->kind != TRIGGER_MARK)
			continue;
		fputs(ftell(text) ? " || buf ~ \"*" : "buf ~ \"*", text);
		put_glob(text, choice->text);
		fputs("*\"", text);
	}
	if (fclose(text))
		return fail("the markers' texts are too long together");
	ret = synthetic_define("mark", "int writer") || enable_synthetic(alarm, ring, "mark", "");
	for (size_t i = 0; !ret && i < ARRAY_SIZE(instances); i++)
		ret = add_histogram(
			instances[i], "ftrace/print",
			"hist:keys=common_type:onmatch(ftrace.print).trace(%s,common_pid) if common_pid != %d && (%s)",
			synthetic_name("mark").text, getpid(), filter);
	return ret ? -1 : 0;
}

struct nap {
	int64_t due_ns;
	unsigned long long function;
};

static void see_timer(void *context, struct tep_event *event, struct tep_record *record)
{
	struct nap *nap = context;
	unsigned long long due_ns;

	if (!tep_get_field_val(NULL, event, "softexpires", record, &due_ns, 0) &&
	    (int64_t)due_ns == nap->due_ns)
		tep_get_field_val(NULL, event, "function", record, &nap->function, 0);
}

/* The kernel's function that ends a sleep, as our own nap shows it. The symbols may be hidden. */
static unsigned long long find_wakeup_function(void)
{
	struct nap nap = { 0 };
	struct instance instance;
	char filter[32];

	snprintf(filter, sizeof(filter), "common_pid == %d", getpid());
	if (!instance_open(&instance, "mono") &&
	    enable_events(&instance, "timer:hrtimer_start", filter, ENABLE_LEARNS) > 0) {
		nap.due_ns = monotonic_ns() + NAP_NS;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ nap.due_ns / NS_PER_S, nap.due_ns % NS_PER_S },
				NULL);
		instance_drain(&instance, see_timer, &nap);
	}
	instance_close(&instance);
	return nap.function;
}

/* The time from @variable, which @event sets, to the switch to the task. */
static int add_latency(struct alarm *alarm, size_t index, const char *variable, const char *event,
		       const char *suffix)
{
	return add_histogram(
		alarm->instance.instance, "sched/sched_switch",
		"hist:keys=next_pid:since_%s%zu=common_timestamp-$%s%zu:size=" THREADS_MAX
		":clock=mono:onmatch(%s).trace(%s,$since_%s%zu,next_pid) if next_comm == \"%s\"",
		variable, index, variable, index, event, synthetic_name(suffix).text, variable,
		index, alarm->settings->choices.at[index].text);
}

/* A task that wakes before its timer is due has a negative lateness, which is a huge u64. */
static int define_lateness(struct alarm *alarm, struct ring *ring, const char *suffix,
			   const char *fields, int64_t limit_ns)
{
	char filter[96];

	snprintf(filter, sizeof(filter), "late_ns > %" PRId64 " && late_ns < %" PRId64, limit_ns,
		 TIME_LIMIT);
	return synthetic_define(suffix, fields) ?: enable_synthetic(alarm, ring, suffix, filter);
}

/*
 * A host's stall delays the guest's timer interrupt, and so the wakeup itself. So lateness counts
 * from when the task's timer was due, as well as from its wakeup.
 *
 * The kernel runs an event's triggers in the order in which they were added, and a variable is
 * gone once it has been read. So a timer that may have expired uses up "other" before that is
 * measured. A timer expires from its soft time on, which its slack puts before it is due.
 */
int match_wakeup(struct alarm *alarm, struct ring *ring, size_t index)
{
	const struct choice *choice = &alarm->settings->choices.at[index];
	struct tracefs_instance *instance = alarm->instance.instance;
	unsigned long long function = find_wakeup_function();
	char late[32], woken[32], timed[32], timed_event[128];

	if (!function)
		return fail("its kernel does not show the timers of sleeping tasks; use --mark");
	snprintf(late, sizeof(late), "late%zu", index);
	snprintf(woken, sizeof(woken), "woken%zu", index);
	snprintf(timed, sizeof(timed), "timed%zu", index);
	snprintf(timed_event, sizeof(timed_event), "synthetic/%s", synthetic_name(timed).text);
	if (define_lateness(alarm, ring, late, WAKEUP_FIELDS, choice->limit_ns) ||
	    define_lateness(alarm, ring, woken, WAKEUP_FIELDS, choice->limit_ns / 2) ||
	    synthetic_define(timed, WAKEUP_FIELDS) ||
	    add_histogram(
		    instance, "timer/hrtimer_start",
		    "hist:keys=common_pid:due%zu=expires,soft%zu=softexpires:size=" THREADS_MAX
		    " if comm == \"%s\" && function == 0x%llx",
		    index, index, choice->text, function) ||
	    add_histogram(
		    instance, "sched/sched_waking",
		    "hist:keys=pid:woken%zu=common_timestamp,other%zu=common_timestamp:size=" THREADS_MAX
		    ":clock=mono if comm == \"%s\"",
		    index, index, choice->text) ||
	    add_histogram(instance, timed_event,
			  "hist:keys=pid:by_timer%zu=common_timestamp-$other%zu:size=" THREADS_MAX
			  ":clock=mono if late_ns < %" PRId64,
			  index, index, TIME_LIMIT) ||
	    add_latency(alarm, index, "due", "timer.hrtimer_start", late) ||
	    add_latency(alarm, index, "soft", "timer.hrtimer_start", timed) ||
	    add_latency(alarm, index, "other", "sched.sched_waking", woken) ||
	    add_latency(alarm, index, "woken", "sched.sched_waking", late))
		return -1;
	/* A task can be woken while it still runs. Using that time up keeps it from a later switch.
	 */
	return add_histogram(
		instance, "sched/sched_switch",
		"hist:keys=prev_pid:unused%zu=common_timestamp-$woken%zu,unused_other%zu=common_timestamp-$other%zu:size=" THREADS_MAX
		":clock=mono if prev_comm == \"%s\"",
		index, index, index, index, choice->text);
}

/* A histogram counts an event only if the variables that it reads were set. */
uint64_t count_other_wakeups(const struct alarm *alarm)
{
	char *text = tracefs_event_file_read(alarm->instance.instance, "sched", "sched_switch",
					     "hist", NULL);
	uint64_t count = 0;

	for (const char *at = text;
	     at && (at = strstr(at, ":since_other")) && (at = strstr(at, HITS_LABEL));)
		count += strtoull(at + strlen(HITS_LABEL), NULL, 10);
	free(text);
	return count;
}

/*
 * A vCPU's wait starts at its exit, unless it then halts; at its thread's wakeup; or where that
 * thread is preempted. Only a vCPU's thread has an exit, so reading a variable that the exit set
 * keeps all other threads out of the histograms.
 */
int match_stalls(struct alarm *alarm, struct ring *ring, int64_t limit_ns)
{
	static const struct {
		const char *event, *name, *histogram, *filter;
	} starts[] = {
		{ "kvm.kvm_exit", "exited",
		  "keys=common_pid:exited=common_timestamp,may_wake=common_timestamp,may_leave=common_timestamp",
		  "" },
		{ "sched.sched_waking", "kicked",
		  "keys=pid:kicked=common_timestamp,slept=common_timestamp-$may_wake", "" },
		/* The low byte has the states of sleep. */
		{ "sched.sched_switch", "preempted",
		  "keys=prev_pid:preempted=common_timestamp,ran=common_timestamp-$may_leave",
		  " if !(prev_state & 0xff)" },
	};
	struct tracefs_instance *instance = alarm->instance.instance;
	int ret = define_lateness(alarm, ring, "stall", STALL_FIELDS, limit_ns);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(starts); i++) {
		char event[32];

		snprintf(event, sizeof(event), "%s", starts[i].event);
		*strchr(event, '.') = '/';
		ret = add_histogram(instance, event, "hist:%s:size=" THREADS_MAX ":clock=mono%s",
				    starts[i].histogram, starts[i].filter)
			      ?: add_histogram(
					 instance, "kvm/kvm_entry",
					 "hist:keys=common_pid:since_%s=common_timestamp-$%s:size=" THREADS_MAX
					 ":clock=mono:onmatch(%s).trace(%s,$since_%s,common_pid)",
					 starts[i].name, starts[i].name, starts[i].event,
					 synthetic_name("stall").text, starts[i].name);
	}
	/* One that goes to sleep waits for no CPU any more. Reading a start uses it up. */
	for (size_t i = 1; !ret && i < ARRAY_SIZE(starts); i++)
		ret = add_histogram(
			instance, "sched/sched_switch",
			"hist:keys=prev_pid:unused_%s=common_timestamp-$%s:size=" THREADS_MAX
			":clock=mono if prev_state & 0xff",
			starts[i].name, starts[i].name);
	return ret
		       ?: add_histogram(
				  instance, "kvm/kvm_vcpu_wakeup",
				  "hist:keys=common_pid:halted=common_timestamp-$exited:size=" THREADS_MAX
				  ":clock=mono");
}
