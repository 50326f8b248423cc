// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include <kbuffer.h>

#include "base/cpus.h"
#include "base/io.h"
#include "base/vec.h"
#include "clock/arch.h"
#include "clock/instance.h"
#include "clock/leftovers.h"

#define EXPANDED_LABEL "(expanded: "
#define MARK_TRIES 16
#define DRAIN_LIMIT_NS (2 * NS_PER_S)

struct drain {
	struct kbuffer *parser;
	int64_t deadline_ns;
	VEC(void *) pages;
	VEC(struct drained {
		uint64_t time;
		size_t serial;
		void *data;
		int size;
	}) events;
};

/* Unlike tracefs_tracing_dir(), this mounts nothing. Each answer is allocated, so one is kept. */
static const char *tracefs_path(void)
{
	static const char *_Atomic known;
	const char *path;

	if (!known && tracefs_tracing_dir_is_mounted(false, &path) > 0)
		known = path;
	return known;
}

int instance_check_tracefs(void)
{
	const char *path = tracefs_path();

	if (!path)
		return fail("tracefs is not mounted");
	if (access(path, W_OK))
		return fail("%s: %m", path);
	return 0;
}

int instance_mount_tracefs(void)
{
	tracefs_tracing_dir();
	return instance_check_tracefs()
		       ? fail("cannot trace: %s; run as root, or see tracesync doctor", failure())
		       : 0;
}

char *instance_current_clock(void)
{
	const char *path = tracefs_path();
	/* libtracefs leaks its path at each call if it may not look inside. */
	char *name = path && !access(path, X_OK) ? tracefs_get_clock(NULL) : NULL;

	if (!name)
		failure_set(path ? "tracefs's trace_clock cannot be read; run as root"
				 : "tracefs is not mounted");
	return name;
}

struct tep_event *instance_learn(struct instance *instance, const char *system, const char *event)
{
	struct tep_event *parsed = NULL;
	char path[128], *format;
	int size;

	snprintf(path, sizeof(path), "events/%s/%s/format", system, event);
	/* Only the top instance lists ftrace's own events. */
	format = tracefs_file_exists(NULL, path) ? tracefs_instance_file_read(NULL, path, &size)
						 : NULL;
	if (format)
		tep_parse_format(instance->tep, &parsed, format, size, system);
	free(format);
	if (!parsed)
		failure_set("the kernel has no event %s:%s", system, event);
	return parsed;
}

static int learn_pages(struct instance *instance)
{
	int size;
	char *header = tracefs_instance_file_read(NULL, "events/header_page", &size);

	instance->tep = tep_alloc();
	if (header && instance->tep)
		tep_parse_header_page(instance->tep, header, size, sizeof(long));
	free(header);
	if (!header || !instance->tep)
		return fail("cannot read tracefs's events/header_page");
	return instance_learn(instance, "ftrace", "raw_data") ? 0 : -1;
}

static int instance_set_clock(struct instance *instance, const char *clock)
{
	if (tracefs_instance_file_write(instance->instance, "trace_clock", clock) < 0)
		return fail("the kernel has no trace clock '%s'", clock);
	return 0;
}

/*
 * The top instance has two pages for each CPU until its first use, when the kernel expands them.
 * Markers do not count as a use, and older kernels never do it once any instance was resized.
 * Expanding runs a kworker on every CPU, isolated or not.
 */
static void expand_top_buffers(void)
{
	struct cpu_mask isolated = isolated_cpus();
	char *size = tracefs_instance_file_read(NULL, "buffer_size_kb", NULL);
	const char *expanded = size ? strstr(size, EXPANDED_LABEL) : NULL;

	if (expanded && !CPU_COUNT_S(sizeof(isolated.sets), isolated.sets))
		tracefs_instance_set_buffer_size(
			NULL, strtoul(expanded + strlen(EXPANDED_LABEL), NULL, 10), -1);
	free(size);
}

int instance_open(struct instance *instance, const char *clock)
{
	static atomic_int serial;
	char name[64];

	*instance = (struct instance){ .cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF) };
	if (instance_check_tracefs())
		return -1;
	remove_leftovers();
	expand_top_buffers();
	snprintf(name, sizeof(name), INSTANCE_PREFIX "%d-%d", getpid(), serial++);
	instance->instance = tracefs_instance_create(name);
	if (!instance->instance)
		return fail("cannot create a tracefs instance: %m");
	if (instance_set_clock(instance, clock) || learn_pages(instance)) {
		instance_close(instance);
		return -1;
	}
	return 0;
}

void instance_close(struct instance *instance)
{
	if (!instance->instance)
		return;
	remove_instance(instance->instance);
	tracefs_instance_free(instance->instance);
	tep_free(instance->tep);
	*instance = (struct instance){ 0 };
}

int instance_enable(struct instance *instance, const struct tep_event *event, bool on)
{
	/* tracefs_event_enable() would first list every event of the kernel. */
	if (tracefs_event_file_write(instance->instance, event->system, event->name, "enable",
				     on ? "1" : "0") < 0)
		return fail("cannot switch event %s: %m", event->name);
	return 0;
}

void instance_mark(struct instance *instance, int slot)
{
	struct instance_mark *mark = &instance->marks[slot];
	struct reading best = NO_READING;
	/* It is not kept open: trace-cmd's children would inherit it and hold the instance. */
	int fd = tracefs_instance_file_open(instance->instance, "trace_marker_raw",
					    O_WRONLY | O_CLOEXEC);

	*mark = (struct instance_mark){ .reading = NO_READING };
	if (fd < 0)
		return;
	for (int i = 0; i < MARK_TRIES; i++) {
		uint32_t id = ++instance->next_id;
		struct reading reading = { .cycles.min = counter_read(), .clock_ns = id };

		if (write(fd, &id, sizeof(id)) < 0)
			break;
		reading.cycles.max = counter_read();
		keep_narrower(&best, reading);
	}
	close(fd);
	mark->id = best.clock_ns;
	mark->cycles = best.cycles;
}

/* Returns whether that was all of the CPU's events, with nothing lost. */
static bool read_cpu(struct instance *instance, int cpu, struct drain *drain)
{
	struct tracefs_cpu *reader = tracefs_cpu_open(instance->instance, cpu, true);
	bool whole = true;
	void *page;

	/* A CPU that has never been online has no buffer. */
	if (!reader)
		return errno == ENODEV || errno == ENOENT;
	while ((page = malloc(tracefs_cpu_read_size(reader)))) {
		int size = tracefs_cpu_read(reader, page, true);
		unsigned long long time;

		if (size <= 0 || vec_push(&drain->pages, page)) {
			free(page);
			tracefs_cpu_close(reader);
			return whole && size <= 0;
		}
		kbuffer_load_subbuffer(drain->parser, page);
		whole &= !kbuffer_missed_events(drain->parser);
		for (void *data = kbuffer_read_event(drain->parser, &time); data;
		     data = kbuffer_next_event(drain->parser, &time))
			whole &= !vec_push(&drain->events,
					   (struct drained){ time, drain->events.count, data,
							     kbuffer_event_size(drain->parser) });
		if (monotonic_ns() > drain->deadline_ns)
			break;
	}
	tracefs_cpu_close(reader);
	return false;
}

static int compare_drained(const void *left, const void *right)
{
	const struct drained *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->serial, b->serial);
}

static void take_event(struct instance *instance, struct tep_record *record,
		       instance_event_fn on_event, void *context)
{
	struct tep_event *event = tep_find_event_by_record(instance->tep, record);
	unsigned long long id;

	if (event && strcmp(event->name, "raw_data") != 0) {
		if (on_event)
			on_event(context, event, record);
	} else if (event && !tep_get_field_val(NULL, event, "id", record, &id, 0)) {
		for (struct instance_mark *mark = instance->marks;
		     mark < instance->marks + INSTANCE_MARKS; mark++) {
			if (mark->id == id)
				mark->reading =
					(struct reading){ mark->cycles, (int64_t)record->ts };
		}
	}
}

/*
 * Not tracefs_iterate_raw_events(): from libtracefs 1.8.1 on it maps the buffers, and can then
 * consume an event unseen, with no loss flag.
 */
static bool drain_cpus(struct instance *instance, int first, int end, instance_event_fn on_event,
		       void *context)
{
	struct drain drain = { kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_SAME_AS_HOST),
			       .deadline_ns = monotonic_ns() + DRAIN_LIMIT_NS };
	bool whole = drain.parser;

	for (int cpu = first; drain.parser && cpu < end; cpu++)
		whole &= read_cpu(instance, cpu, &drain);
	vec_sort(&drain.events, compare_drained);
	vec_for_each(event, &drain.events)
		take_event(instance,
			   &(struct tep_record){
				   .ts = event->time, .data = event->data, .size = event->size },
			   on_event, context);
	vec_for_each(page, &drain.pages)
		free(*page);
	vec_free(&drain.pages);
	vec_free(&drain.events);
	kbuffer_free(drain.parser);
	return whole;
}

bool instance_drain(struct instance *instance, instance_event_fn on_event, void *context)
{
	return drain_cpus(instance, 0, instance->cpu_count, on_event, context);
}

void instance_drain_marks(struct instance *instance, int cpu)
{
	drain_cpus(instance, cpu, cpu + 1, NULL, NULL);
}
