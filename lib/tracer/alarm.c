// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "tracer/enable.h"
#include "tracer/match.h"

#define ALARM_BUFFER_KB 16
#define MARKER_COMMIT_US 10000
#define SWITCHED_ON_FIELDS "int unused"
#define MARKER_LABEL "tracing_mark_write: "
#define CYCLICTEST_MARKER MARKER_LABEL "hit latency threshold ("

static const struct choice *find_mark(const struct alarm *alarm, const char *text)
{
	vec_for_each(choice, &alarm->settings->choices) {
		if (choice->kind == TRIGGER_MARK && (!text || strstr(text, choice->text)))
			return choice;
	}
	return NULL;
}

/*
 * The top instance's last line with a matching marker, if it is new. Reading it consumes nothing,
 * but old kernels pause tracing meanwhile, so somebody's trace there is left alone.
 */
static bool read_new_marker(struct alarm *alarm)
{
	char *lines =
		top_instance_is_idle() ? tracefs_instance_file_read(NULL, "trace", NULL) : NULL;
	char *rest = lines, *line, *last = NULL;
	bool is_new;

	while ((line = strsep(&rest, "\n"))) {
		const char *text = strstr(line, MARKER_LABEL);

		if (text && find_mark(alarm, text + strlen(MARKER_LABEL)))
			last = line;
	}
	/* The task's name at the line's start changes once the kernel forgets it. */
	if (last && strstr(last, "] "))
		last = MIN(strstr(last, "] "), strstr(last, MARKER_LABEL));
	is_new = last && strncmp(last, alarm->old_marker, sizeof(alarm->old_marker) - 1) != 0;
	if (is_new)
		snprintf(alarm->old_marker, sizeof(alarm->old_marker), "%s", last);
	free(lines);
	return is_new;
}

/* The kernel runs a marker's triggers before it commits it, and the host may stall it in between.
 */
static bool read_triggering_marker(struct alarm *alarm)
{
	if (read_new_marker(alarm))
		return true;
	usleep(MARKER_COMMIT_US);
	return read_new_marker(alarm);
}

static void describe_marker(const struct alarm *alarm, bool was_read, struct trigger *trigger)
{
	const char *text = was_read ? strstr(alarm->old_marker, MARKER_LABEL) : NULL;
	size_t length = 0;

	if (text) {
		snprintf(trigger->text, sizeof(trigger->text), "the marker \"%.200s\"",
			 clean(text + strlen(MARKER_LABEL)).text);
		if (starts_with(text, CYCLICTEST_MARKER))
			trigger->late_ns = time_clamp(
				(wide_t)strtoull(text + strlen(CYCLICTEST_MARKER), NULL, 10) *
				NS_PER_US);
		return;
	}
	vec_for_each(choice, &alarm->settings->choices) {
		if (choice->kind == TRIGGER_MARK && length < sizeof(trigger->text))
			length += snprintf(trigger->text + length, sizeof(trigger->text) - length,
					   "%s \"%s\"", length ? " or" : "a marker with",
					   choice->text);
	}
}

/* It takes no marker while it is off, as trace-cmd and cyclictest leave it. */
static int switch_top_on(bool can_undo)
{
	if (tracefs_trace_is_on(NULL))
		return 0;
	if (!can_undo || !top_instance_is_idle())
		return fail(
			"its top instance is off, and takes no marker until you write 1 to tracing_on");
	synthetic_define(SWITCHED_ON_SUFFIX, SWITCHED_ON_FIELDS);
	return tracefs_trace_on(NULL) ? fail("cannot switch its top instance on: %m") : 0;
}

static int open_marks(struct alarm *alarm, struct ring *ring, notes_t *notes)
{
	alarm->has_marks = true;
	alarm->polls_marks = !kernel_has_histograms();
	read_new_marker(alarm);
	alarm->misses_marks = switch_top_on(!alarm->polls_marks);
	if (alarm->misses_marks && note(notes, "%s", failure()))
		return -1;
	if (!alarm->polls_marks)
		return match_marks(alarm, ring);
	if (ring->keep_ns)
		ring->keep_ns += HEARTBEAT_NS;
	return note(
		notes,
		"its kernel lacks CONFIG_HIST_TRIGGERS, so a marker is seen up to %lld s late, only in the top instance, and only while nobody traces there",
		HEARTBEAT_NS / NS_PER_S);
}

static int open_instance(struct alarm *alarm)
{
	if (instance_open(&alarm->instance, "mono"))
		return -1;
	shrink_buffers(alarm->instance.instance, ALARM_BUFFER_KB);
	/* The first match is the one that counts, and one must do to wake us. */
	tracefs_instance_file_write(alarm->instance.instance, "options/overwrite", "0");
	if (tracefs_file_exists(alarm->instance.instance, "buffer_percent"))
		tracefs_instance_file_write(alarm->instance.instance, "buffer_percent", "0");
	alarm->fd = tracefs_instance_file_open(alarm->instance.instance, "trace_pipe",
					       O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return alarm->fd < 0 ? fail("cannot open trace_pipe: %m") : 0;
}

static int open_stalls(struct alarm *alarm, struct ring *ring, int64_t limit_ns, notes_t *notes)
{
	alarm->times_stalls = kernel_has_histograms() && !match_stalls(alarm, ring, limit_ns);
	if (alarm->times_stalls)
		return 0;
	return note(
		notes,
		"its kernel cannot time the stalls of vCPUs, so --wakeup misses a stall that delays a packet or another interrupt: %s",
		kernel_has_histograms() ? failure() : "it lacks CONFIG_HIST_TRIGGERS");
}

int alarm_open(struct alarm *alarm, struct ring *ring, const struct trace_settings *settings,
	       notes_t *notes)
{
	*alarm = (struct alarm){ .settings = settings, .fd = -1 };
	vec_for_each(choice, &settings->choices) {
		if (choice_is_trigger(choice) && alarm->fd < 0 && open_instance(alarm))
			return -1;
		if (choice->kind == TRIGGER_EVENT &&
		    enable_events(&alarm->instance, choice->text, choice->filter,
				  ENABLE_LEARNS | ENABLE_WIDENS) < 0)
			return -1;
		if (choice->kind == TRIGGER_WAKEUP && !kernel_has_histograms())
			return fail(
				"its kernel lacks CONFIG_HIST_TRIGGERS, which --wakeup needs; use --mark, as with cyclictest -b N --tracemark");
		if (choice->kind == TRIGGER_WAKEUP &&
		    match_wakeup(alarm, ring, choice - settings->choices.at))
			return -1;
		if (choice->kind == TRIGGER_STALL &&
		    open_stalls(alarm, ring, choice->limit_ns, notes))
			return -1;
	}
	/* The last of those who need the top instance switches it off again. */
	if (other_switched_top_on(getpid()))
		synthetic_define(SWITCHED_ON_SUFFIX, SWITCHED_ON_FIELDS);
	if (find_mark(alarm, NULL))
		return open_marks(alarm, ring, notes);
	switch_top_on(kernel_has_histograms());
	return 0;
}

void alarm_close(struct alarm *alarm)
{
	if (!alarm->instance.instance)
		return;
	if (alarm->fd >= 0)
		close(alarm->fd);
	remove_triggers(alarm->instance.instance);
	instance_close(&alarm->instance);
	vec_free(&alarm->stalls);
}

struct first_match {
	struct alarm *alarm;
	struct tep_event *event;
	int64_t time_ns;
	unsigned long long late_ns;
};

static bool is_synthetic(const struct tep_event *event, const char *suffix)
{
	return starts_with(event->name, synthetic_name(suffix).text);
}

/* A match that is sure goes before a tentative one. */
static void see_match(void *context, struct tep_event *event, struct tep_record *record)
{
	struct first_match *match = context;
	unsigned long long tid = 0, length_ns = 0;

	if (is_synthetic(event, "stall")) {
		tep_get_field_val(NULL, event, "pid", record, &tid, 0);
		tep_get_field_val(NULL, event, "late_ns", record, &length_ns, 0);
		vec_push(&match->alarm->stalls,
			 (struct vcpu_stall){ (int32_t)tid, (int64_t)record->ts,
					      (int64_t)length_ns });
	} else if (!match->event ||
		   (is_synthetic(match->event, "woken") && !is_synthetic(event, "woken"))) {
		*match = (struct first_match){ match->alarm, event, (int64_t)record->ts, 0 };
		tep_get_field_val(NULL, event, "late_ns", record, &match->late_ns, 0);
	}
}

void alarm_read(struct alarm *alarm, struct trigger *trigger)
{
	struct first_match match = { .alarm = alarm };

	instance_drain(&alarm->instance, see_match, &match);
	if (!match.event)
		return;
	if (is_synthetic(match.event, "mark")) {
		describe_marker(alarm, read_triggering_marker(alarm), trigger);
	} else if (is_synthetic(match.event, "late") || is_synthetic(match.event, "woken")) {
		const char *suffix = strrchr(match.event->name, '_');
		size_t index = strtoul(suffix + strcspn(suffix, "0123456789"), NULL, 10);

		trigger->is_tentative =
			(int64_t)match.late_ns <= alarm->settings->choices.at[index].limit_ns;
		text_clean(trigger->task, sizeof(trigger->task),
			   alarm->settings->choices.at[index].text, SIZE_MAX);
		trigger_set_late(trigger, (int64_t)match.late_ns);
	} else {
		snprintf(trigger->text, sizeof(trigger->text), "the event %s:%s",
			 match.event->system, match.event->name);
	}
	trigger->age_ns = monotonic_ns() - match.time_ns;
}

int alarm_heartbeat(struct alarm *alarm, struct trigger *trigger)
{
	bool missed_marks = alarm->misses_marks;

	if (alarm->polls_marks && read_new_marker(alarm)) {
		describe_marker(alarm, true, trigger);
		trigger->age_ns = HEARTBEAT_NS;
	}
	alarm->misses_marks = switch_top_on(kernel_has_histograms()) && alarm->has_marks;
	return alarm->misses_marks && !missed_marks ? -1 : 0;
}

bool alarm_saw_other_wakeups(struct alarm *alarm)
{
	uint64_t before = alarm->other_wakeups;

	if (alarm->instance.instance && kernel_has_histograms())
		alarm->other_wakeups = count_other_wakeups(alarm);
	return alarm->other_wakeups != before;
}

void trigger_set_late(struct trigger *trigger, int64_t late_ns)
{
	trigger->late_ns = late_ns;
	snprintf(trigger->text, sizeof(trigger->text), "%s woke up late by %s", trigger->task,
		 duration_text(late_ns, 0).text);
}

void trigger_put(struct writer *writer, const struct trigger *trigger)
{
	put_string(writer, trigger->text);
	put_string(writer, trigger->task);
	put_uint(writer, 8, trigger->age_ns);
	put_uint(writer, 8, trigger->late_ns);
	put_uint(writer, 1, trigger->is_tentative);
}

int trigger_get(struct reader *reader, struct trigger *trigger)
{
	get_text(reader, trigger->text, sizeof(trigger->text));
	get_text(reader, trigger->task, sizeof(trigger->task));
	trigger->age_ns = get_time(reader);
	trigger->late_ns = get_time(reader);
	trigger->is_tentative = get_uint(reader, 1);
	if (!reader->failed && trigger->text[0] && trigger->age_ns >= 0)
		return 0;
	*trigger = (struct trigger){ 0 };
	return fail("its trigger makes no sense");
}
