// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Usage: bench-repeat SOURCE TARGET COPIES PERIOD_RAW holes|whole|middle
 * Repeat a version 6 trace.dat, and print the number of events. Switches do not chain from one copy
 * to the next, which makes holes; unless each copy ends with the task that it starts with. "middle"
 * leaves out the first and last twentieth of a guest, which would lie between two copies of its
 * host.
 */
#include <stdio.h>

#include "../mutate/tracefile.h"

struct repetition {
	int64_t copies, period_raw;
	bool is_whole, is_middle;
	size_t event_count;
};

static uint64_t pid_of(const struct trace_event *event)
{
	return load_uint(event->data.at + 4, 4, false);
}

static void repeat_cpu(struct repetition *repetition, struct reader source, struct writer *pages)
{
	struct sim_parameters parameters = sim_defaults();
	trace_events_t events = { 0 };
	struct cpu_ring ring;
	size_t first, end;

	parameters.version = 6;
	decode_pages(source, &events);
	first = repetition->is_middle ? events.count / 20 : 0;
	end = events.count - first;
	/* A task's last event may be the switch away from it, so that one goes too. */
	while (repetition->is_whole && end && pid_of(&events.at[--end]) != pid_of(events.at))
		;
	for (int64_t copy = 0; copy < repetition->copies; copy++) {
		ring_init(&ring, &parameters);
		for (size_t i = first; i < end; i++)
			ring_copy(&ring, events.at[i].raw + copy * repetition->period_raw,
				  &events.at[i]);
		ring_finish(&ring);
		put_bytes(pages, ring.data.bytes.at, ring.data.bytes.count);
		vec_free(&ring.data.bytes);
	}
	repetition->event_count += (end - first) * repetition->copies;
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
	repetition.is_whole = !strcmp(argv[5], "whole");
	repetition.is_middle = !strcmp(argv[5], "middle");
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
