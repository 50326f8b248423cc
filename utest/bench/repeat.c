// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Usage: bench-repeat SOURCE TARGET COPIES PERIOD_RAW holes|whole
 * Repeat a version 6 trace.dat. With holes each copy starts a page, so that what does not chain
 * there looks like lost pages. It prints the number of events.
 */
#include <stdio.h>

#include "../mutate/tracefile.h"

struct repetition {
	int64_t copies, period_raw;
	bool has_holes;
	size_t event_count;
};

static void end_page(struct cpu_ring *ring, struct writer *pages)
{
	ring_finish(ring);
	put_bytes(pages, ring->data.bytes.at, ring->data.bytes.count);
	vec_free(&ring->data.bytes);
}

static void repeat_cpu(struct repetition *repetition, struct reader source, struct writer *pages)
{
	struct sim_parameters parameters = sim_defaults();
	trace_events_t events = { 0 };
	struct cpu_ring ring;

	parameters.version = 6;
	decode_pages(source, &events);
	ring_init(&ring, &parameters);
	for (int64_t copy = 0; copy < repetition->copies; copy++) {
		vec_for_each(event, &events)
			ring_copy(&ring, event->raw + copy * repetition->period_raw, event);
		if (repetition->has_holes) {
			end_page(&ring, pages);
			ring_init(&ring, &parameters);
		}
	}
	end_page(&ring, pages);
	repetition->event_count += events.count * repetition->copies;
	vec_free(&events);
}

int main(int argc, char **argv)
{
	struct repetition repetition = { 0 };
	struct writer options = { 0 }, *cpus;
	struct trace_file file;

	MUST(argc == 6);
	repetition.copies = strtoll(argv[3], NULL, 10);
	repetition.period_raw = strtoll(argv[4], NULL, 10);
	repetition.has_holes = !strcmp(argv[5], "holes");
	trace_file_read(&file, argv[1]);
	vec_for_each(option, &file.options) {
		if (option->id != ID_BUFFER && option->id != ID_CPUSTAT &&
		    option->id != ID_TRACESYNC)
			put_option(&options, option->id, option->data);
	}
	cpus = calloc(file.cpus.count, sizeof(*cpus));
	MUST(cpus);
	for (size_t cpu = 0; cpu < file.cpus.count; cpu++)
		repeat_cpu(&repetition, file.cpus.at[cpu], &cpus[cpu]);
	trace_file_write(&file, &options, cpus, argv[2]);
	trace_file_free(&file);
	free(cpus);
	return printf("%zu\n", repetition.event_count) < 0;
}
