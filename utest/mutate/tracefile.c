// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>

#include "tracefile.h"

static struct reader take(struct reader *from, size_t size)
{
	struct reader part = { .at = get_bytes(from, size), .left = size };

	MUST(!from->failed);
	return part;
}

static struct reader take_sized(struct reader *from, unsigned int size_bytes)
{
	return take(from, get_uint(from, size_bytes));
}

static void skip_formats(struct reader *from)
{
	for (size_t count = get_uint(from, 4); count; count--)
		take_sized(from, 8);
}

static void read_head(struct trace_file *file, struct reader *from)
{
	const uint8_t *start = from->at;

	MUST(!strcmp(get_string(from), "\027\010Dtracing6"));
	MUST(get_uint(from, 1) == 0);
	MUST(get_uint(from, 1) == 8 && get_uint(from, 4) == PAGE_BYTES);
	for (int header = 0; header < 2; header++) {
		get_string(from);
		take_sized(from, 8);
	}
	skip_formats(from);
	for (size_t systems = get_uint(from, 4); systems; systems--) {
		get_string(from);
		skip_formats(from);
	}
	put_bytes(&file->head, start, from->at - start);
	put_zeros(&file->head, 4);
	take_sized(from, 4);
	start = from->at;
	take_sized(from, 4);
	take_sized(from, 8);
	for (size_t cpus = get_uint(from, 4); cpus; cpus--)
		MUST(vec_add(&file->cpus));
	MUST(!strcmp(get_string(from), "options  "));
	put_bytes(&file->head, start, from->at - start);
}

void trace_file_read(struct trace_file *file, const char *path)
{
	FILE *stream = fopen(path, "re");
	struct reader from, whole;
	uint8_t buffer[1 << 16];

	MUST(stream);
	*file = (struct trace_file){ 0 };
	for (size_t got; (got = fread(buffer, 1, sizeof(buffer), stream));)
		put_bytes(&file->content, buffer, got);
	fclose(stream);
	from = whole =
		(struct reader){ .at = file->content.bytes.at, .left = file->content.bytes.count };
	read_head(file, &from);
	for (uint16_t id; (id = get_uint(&from, 2));)
		MUST(!vec_push(&file->options, (struct trace_option){ id, take_sized(&from, 4) }));
	MUST(!strcmp(get_string(&from), "flyrecord"));
	vec_for_each(cpu, &file->cpus) {
		struct reader rest = whole;

		take(&rest, get_uint(&from, 8));
		*cpu = take(&rest, get_uint(&from, 8));
	}
	file->clock = take_sized(&from, 8);
}

void trace_file_free(struct trace_file *file)
{
	vec_free(&file->content.bytes);
	vec_free(&file->head.bytes);
	vec_free(&file->options);
	vec_free(&file->cpus);
}

void trace_file_write(const struct trace_file *file, struct writer *options, struct writer *cpus,
		      const char *path)
{
	FILE *stream = fopen(path, "we");
	struct writer head = { 0 };
	size_t offset;

	MUST(stream);
	put_bytes(&head, file->head.bytes.at, file->head.bytes.count);
	put_bytes(&head, options->bytes.at, options->bytes.count);
	put_uint(&head, 2, 0);
	put_string(&head, "flyrecord");
	offset = head.bytes.count + 16 * file->cpus.count + 8 + file->clock.left;
	offset += -offset % PAGE_BYTES;
	for (size_t cpu = 0; cpu < file->cpus.count; cpu++) {
		put_uint(&head, 8, offset);
		put_uint(&head, 8, cpus[cpu].bytes.count);
		offset += cpus[cpu].bytes.count;
	}
	put_uint(&head, 8, file->clock.left);
	put_bytes(&head, file->clock.at, file->clock.left);
	put_zeros(&head, -head.bytes.count % PAGE_BYTES);
	MUST(!head.failed && fwrite(head.bytes.at, head.bytes.count, 1, stream));
	for (size_t cpu = 0; cpu < file->cpus.count; cpu++)
		MUST(!cpus[cpu].bytes.count ||
		     fwrite(cpus[cpu].bytes.at, cpus[cpu].bytes.count, 1, stream));
	MUST(!fclose(stream));
	vec_free(&head.bytes);
	vec_free(&options->bytes);
	for (size_t cpu = 0; cpu < file->cpus.count; cpu++)
		vec_free(&cpus[cpu].bytes);
}

struct reader trace_file_option(const struct trace_file *file, uint16_t id)
{
	struct reader found = { 0 };

	vec_for_each(option, &file->options)
		found = option->id == id ? option->data : found;
	return found;
}

/* Long events are left out, since the simulator's pages hold only short ones. */
static void decode_page(struct reader page, trace_events_t *events)
{
	int64_t raw = (int64_t)get_uint(&page, 8);
	struct reader records = take(&page, get_uint(&page, 8) & ((1 << 27) - 1));

	while (records.left) {
		uint32_t header = get_uint(&records, 4), type = header & 31;
		int64_t delta = header >> 5;

		if (type == 29 && !delta)
			return;
		if (type >= 30)
			delta += (int64_t)get_uint(&records, 4) << 27;
		raw = type == 31 ? delta : raw + delta;
		if (!type || type == 29)
			take(&records, (get_uint(&records, 4) - 1) & ~3U);
		else if (type < 29)
			MUST(!vec_push(events,
				       (struct trace_event){ raw, take(&records, 4 * type) }));
	}
}

void decode_pages(struct reader pages, trace_events_t *events)
{
	while (pages.left)
		decode_page(take(&pages, PAGE_BYTES), events);
}

void put_option(struct writer *options, uint16_t id, struct reader data)
{
	put_uint(options, 2, id);
	put_uint(options, 4, data.left);
	put_bytes(options, data.at, data.left);
}

int64_t ring_copy(struct cpu_ring *ring, int64_t raw, const struct trace_event *event)
{
	struct writer body = { .bytes = { .at = (uint8_t *)event->data.at + 8,
					  .count = event->data.left - 8 } };

	return ring_add(ring, raw, load_uint(event->data.at, 2, false),
			(int32_t)load_uint(event->data.at + 4, 4, false), &body);
}
