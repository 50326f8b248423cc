// SPDX-License-Identifier: LGPL-2.1-or-later
#include <unistd.h>

#include "base/output.h"
#include "facts/gather.h"
#include "session/request.h"
#include "top/burst.h"
#include "tracer/dump.h"

#define BURST_CLOCK "mono"

/* For all CPUs together. This bounds the work of analyzing a burst, too. */
#define BUFFERS_BYTES (32 << 20)

static int spare_cpus(struct ring *ring, const struct cpu_mask *spared)
{
	struct cpu_mask traced = { 0 };

	for (int cpu = 0; cpu < ring->instance.cpu_count; cpu++) {
		if (!cpu_mask_has(spared, cpu))
			CPU_SET_S(cpu, sizeof(traced.sets), traced.sets);
	}
	return tracefs_instance_set_affinity_set(ring->instance.instance, traced.sets,
						 sizeof(traced.sets)) < 0
		       ? fail("cannot keep tracing off the isolated CPUs: %m")
		       : 0;
}

static int open_ring(struct burst_tracer *tracer, const struct cpu_mask *spared)
{
	/* With a time to keep, the buffers of isolated CPUs are not resized. */
	struct request request = { .profiles = PROFILE_DEFAULT,
				   .keep_ns = NS_PER_S,
				   .max_bytes = BUFFERS_BYTES };
	struct trace_settings settings;
	notes_t notes = { 0 };
	int ret = request_settings(&request, 0, &settings) ?: ring_open(&tracer->ring, BURST_CLOCK, &settings, &notes) ?: spare_cpus(&tracer->ring, spared);

	vec_free(&settings.choices);
	notes_free(&notes);
	if (ret)
		return -1;
	tracer->are_events_on = true;
	tracer->events =
		tracefs_instance_file_read(tracer->ring.instance.instance, "set_event", NULL);
	return tracer->events ? 0 : fail("cannot read set_event: %m");
}

/* Their filters have stayed. The kernel takes one name from each write. */
static int switch_events_on(struct burst_tracer *tracer)
{
	char event[128];

	tracer->are_events_on = true;
	for (const char *line = tracer->events; *line; line += strcspn(line, "\n") + 1) {
		snprintf(event, sizeof(event), "%.*s\n", (int)strcspn(line, "\n"), line);
		if (tracefs_instance_file_append(tracer->ring.instance.instance, "set_event",
						 event) < 0)
			return fail("cannot switch on the event %.*s: %m", (int)strcspn(line, "\n"),
				    line);
	}
	return 0;
}

static void leave_pinned_cpus(const struct writer *text)
{
	struct cpu_mask pinned = { 0 };
	struct facts facts = { 0 };

	if (!facts_parse_copy(&facts, text))
		facts_add_pinned_cpus(&facts, &pinned);
	leave_cpus(&pinned);
	facts_free(&facts);
}

int burst_begin(struct burst_tracer *tracer, const struct cpu_mask *spared)
{
	if ((!tracer->events && open_ring(tracer, spared)) ||
	    (!tracer->are_events_on && switch_events_on(tracer)))
		return -1;
	tracer->facts.bytes.count = 0;
	facts_gather_host(&tracer->facts, "");
	leave_pinned_cpus(&tracer->facts);
	tracefs_trace_on(tracer->ring.instance.instance);
	ring_clear(&tracer->ring);
	tracer->start_mono_ns = monotonic_ns();
	return 0;
}

/* It has the facts, and names the events that were on, since one that never fired is evidence too.
 */
static int add_own_option(const struct burst_tracer *tracer, struct spool *spool)
{
	struct writer option = WRITER_INIT;
	struct stored stored = { 0 };
	int ret = stored_set_facts(&stored, tracer->facts.bytes.at, tracer->facts.bytes.count);
	char name[128];

	for (const char *at = tracer->events; !ret && (at = strchr(at, ':'));) {
		at++;
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(at, "\n"), at);
		ret = stored_add_silent_event(&stored, name);
	}
	stored_put(&option, &stored);
	if (!ret)
		ret = option.failed ? fail("out of memory")
				    : dat_options_add(&spool->options, OPTION_TRACESYNC,
						      option.bytes.at, option.bytes.count);
	vec_free(&option.bytes);
	stored_free(&stored);
	return ret;
}

/* Returns a file in memory, or -1. */
static int write_recording(const struct burst_tracer *tracer)
{
	static const struct markers no_markers;
	struct dat_layout layout = dump_layout();
	struct spool spool = { 0 };
	int fd = open_unnamed(NULL), ret;
	FILE *file = fd < 0 ? NULL : fdopen(dup(fd), "w");

	ret = !file || spool_open(&spool, open_unnamed(NULL), &layout, UINT64_MAX) ||
	      dump_ring(&tracer->ring, &no_markers, DUMP_FORMATS | DUMP_TASK_NAMES | DUMP_COUNTS,
			spool_put, &spool) ||
	      spool_flush(&spool) || add_own_option(tracer, &spool) ||
	      spool_write_to(&spool, file, &(struct dat_timing){ .clock = BURST_CLOCK });
	spool_close(&spool);
	if (file && fclose(file) && !ret)
		ret = fail("cannot keep a trace in memory: %m");
	if (ret && fd >= 0)
		close(fd);
	return ret ? -1 : fd;
}

static int study(struct burst *burst, int fd)
{
	static const struct filter everything = { .vcpu = -1, .time = { -TIME_LIMIT, TIME_LIMIT } };

	if (fd < 0 || recording_add(&burst->pass.recording, "the trace", fd, false))
		return -1;
	recording_link_guests(&burst->pass.recording);
	return pass_view(&burst->pass) ?: replay_open(&burst->replay, &burst->pass, &everything, false)
		?: analyze(&burst->analysis, &burst->replay, &(struct analysis_request){ .covers_host = true });
}

struct burst *burst_end(struct burst_tracer *tracer)
{
	struct burst *burst = alloc_zeroed(1, sizeof(*burst));
	int64_t start_mono_ns = tracer->start_mono_ns;

	ring_stop(&tracer->ring, "");
	tracer->start_mono_ns = 0;
	if (!burst)
		return NULL;
	burst->end_mono_ns = monotonic_ns();
	burst->length_ns = burst->end_mono_ns - start_mono_ns;
	facts_gather_host(&tracer->facts, "");
	if (!study(burst, write_recording(tracer)))
		return burst;
	burst_free(burst);
	return NULL;
}

void burst_free(struct burst *burst)
{
	if (!burst)
		return;
	analysis_free(&burst->analysis);
	replay_close(&burst->replay);
	pass_free(&burst->pass);
	free(burst);
}

int burst_save(const struct burst *burst, const char *path)
{
	int fd = recording_host(&burst->pass.recording)->file->fd;
	struct output output;
	char block[BUFSIZ];
	ssize_t size;

	if (!access(path, F_OK))
		return fail("%s exists", path);
	if (output_open(&output, path, OUTPUT_TRACE_DAT, FROM_THE_KERNEL))
		return -1;
	for (off_t offset = 0; (size = pread(fd, block, sizeof(block), offset)) > 0; offset += size)
		fwrite(block, size, 1, output.file);
	return output_close(&output, size ? fail("cannot read the trace: %m") : 0);
}

void burst_tracer_rest(struct burst_tracer *tracer)
{
	if (tracer->are_events_on)
		tracefs_instance_file_clear(tracer->ring.instance.instance, "set_event");
	tracer->are_events_on = false;
}

void burst_tracer_close(struct burst_tracer *tracer)
{
	ring_close(&tracer->ring);
	free(tracer->events);
	vec_free(&tracer->facts.bytes);
	*tracer = (struct burst_tracer){ 0 };
}
