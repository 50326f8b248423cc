// SPDX-License-Identifier: LGPL-2.1-or-later
#include <stdio.h>

#include "recording/stored.h"

#define STORED_MAGIC "tracesync"

enum record_tag {
	TAG_ORIGIN = 1,
	TAG_ORIGINAL,
	TAG_GENERATION,
	TAG_HOST,
	TAG_MACHINE,
	TAG_RELATION,
	TAG_CPU,
	TAG_TABLE,
	TAG_SILENT_EVENT,
	TAG_FACTS,
};

bool option_is_managed(uint16_t id)
{
	return id == OPTION_TIME_SHIFT || id == OPTION_GUEST || id == OPTION_TSC2NSEC ||
	       id == OPTION_TRACEID || id == OPTION_DATE || id == OPTION_OFFSET;
}

static size_t record_begin(struct writer *writer, enum record_tag tag)
{
	put_uint(writer, 2, tag);
	return block_begin(writer);
}

static void put_cpu(struct writer *writer, const struct stored_cpu *cpu)
{
	size_t begin = record_begin(writer, TAG_CPU);
	uint32_t used = 0;

	for (int source = 0; source < SOURCE_COUNT; source++)
		used |= (cpu->used >> source & 1) << source_number(source);
	put_uint(writer, 4, cpu->tid);
	put_uint(writer, 4, used);
	put_span(writer, cpu->error_host_raw);
	for (int source = 0; source < SOURCE_COUNT; source++) {
		size_t inner;

		if (!cpu->evidence.sources[source].pieces.count)
			continue;
		inner = record_begin(writer, source_number(source));
		evidence_put(writer, &cpu->evidence.sources[source]);
		block_end(writer, inner);
	}
	block_end(writer, begin);
}

static void put_undo(struct writer *writer, const struct stored *stored)
{
	size_t begin = record_begin(writer, TAG_ORIGIN);

	put_uint(writer, 8, stored->origin.chain_offset);
	put_uint(writer, 8, stored->origin.size);
	block_end(writer, begin);
	vec_for_each(original, &stored->originals) {
		begin = record_begin(writer, TAG_ORIGINAL);
		put_uint(writer, 4, stored->positions.at[original - stored->originals.at]);
		dat_option_put(writer, original);
		block_end(writer, begin);
	}
}

void stored_put(struct writer *writer, const struct stored *stored)
{
	size_t begin;

	put_string(writer, STORED_MAGIC);
	put_uint(writer, 2, STORED_VERSION);
	put_undo(writer, stored);
	vec_for_each(generation, &stored->generations) {
		begin = record_begin(writer, TAG_GENERATION);
		put_uint(writer, 8, generation->guest_trace_id);
		put_uint(writer, 8, generation->id);
		block_end(writer, begin);
	}
	begin = record_begin(writer, TAG_HOST);
	put_uint(writer, 8, stored->host_trace_id);
	block_end(writer, begin);
	begin = record_begin(writer, TAG_MACHINE);
	clock_info_put(writer, &stored->machine);
	block_end(writer, begin);
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++) {
		if (!stored->relations[clock].pieces.count)
			continue;
		begin = record_begin(writer, TAG_RELATION);
		put_uint(writer, 2, clock);
		evidence_put(writer, &stored->relations[clock]);
		block_end(writer, begin);
	}
	vec_for_each(cpu, &stored->cpus)
		put_cpu(writer, cpu);
	if (stored->table_digest) {
		begin = record_begin(writer, TAG_TABLE);
		put_uint(writer, 8, stored->table_digest);
		block_end(writer, begin);
	}
	vec_for_each(event, &stored->silent_events) {
		begin = record_begin(writer, TAG_SILENT_EVENT);
		put_string(writer, event->text);
		block_end(writer, begin);
	}
	if (stored->facts) {
		begin = record_begin(writer, TAG_FACTS);
		put_bytes(writer, stored->facts, strlen(stored->facts));
		block_end(writer, begin);
	}
}

/* Evidence of a kind that this version does not know is passed over. */
static int get_evidence_at(struct reader *reader, struct evidence *list, size_t count, size_t index)
{
	if (index >= count)
		return 0;
	evidence_free(&list[index]);
	return evidence_get(reader, &list[index]);
}

static int get_cpu(struct reader *reader, struct stored *stored)
{
	struct stored_cpu *cpu = vec_add(&stored->cpus);
	uint32_t used;

	if (!cpu)
		return -1;
	cpu->tid = (int32_t)get_uint(reader, 4);
	used = get_uint(reader, 4);
	for (int source = 0; source < SOURCE_COUNT; source++)
		cpu->used |= (used >> source_number(source) & 1) << source;
	cpu->error_host_raw = get_span(reader);
	reader->failed |= stored->cpus.count > DAT_CPUS_MAX;
	while (reader->left && !reader->failed) {
		size_t number = get_uint(reader, 2), source = 0;
		struct reader body = get_block(reader);

		while (source < SOURCE_COUNT && source_number(source) != number)
			source++;
		if (get_evidence_at(&body, cpu->evidence.sources, SOURCE_COUNT, source))
			return -1;
		reader->failed |= body.failed;
	}
	return 0;
}

int stored_add_original(struct stored *stored, uint32_t position, uint16_t id, const void *data,
			size_t size)
{
	return vec_push(&stored->positions, position)
		       ? -1
		       : dat_options_add(&stored->originals, id, data, size);
}

static int get_original(struct reader *reader, struct stored *stored)
{
	uint32_t position = get_uint(reader, 4);
	uint16_t id = get_uint(reader, 2);
	struct reader data = get_block(reader);

	reader->failed |= !option_is_managed(id) || stored->originals.count >= DAT_OPTIONS_MAX;
	return reader->failed ? 0 : stored_add_original(stored, position, id, data.at, data.left);
}

static int get_record(struct reader *reader, enum record_tag tag, struct stored *stored)
{
	struct generation generation;

	switch (tag) {
	case TAG_ORIGIN:
		stored->origin.chain_offset = get_uint(reader, 8);
		stored->origin.size = get_uint(reader, 8);
		return 0;
	case TAG_ORIGINAL:
		return get_original(reader, stored);
	case TAG_GENERATION:
		generation.guest_trace_id = get_uint(reader, 8);
		generation.id = get_uint(reader, 8);
		reader->failed |= stored->generations.count >= DAT_OPTIONS_MAX;
		return vec_push(&stored->generations, generation);
	case TAG_HOST:
		stored->host_trace_id = get_uint(reader, 8);
		return 0;
	case TAG_MACHINE:
		clock_info_get(reader, &stored->machine);
		return 0;
	case TAG_RELATION:
		return get_evidence_at(reader, stored->relations, USER_CLOCK_COUNT,
				       get_uint(reader, 2));
	case TAG_CPU:
		return get_cpu(reader, stored);
	case TAG_TABLE:
		stored->table_digest = get_uint(reader, 8);
		return 0;
	case TAG_SILENT_EVENT:
		reader->failed |= stored->silent_events.count >= DAT_OPTIONS_MAX;
		return stored_add_silent_event(stored, get_string(reader));
	case TAG_FACTS:
		return stored_set_facts(stored, reader->at, reader->left);
	}
	return 0;
}

int stored_parse(const uint8_t *data, size_t size, struct stored *stored)
{
	struct reader reader = reader_of(data, size);
	unsigned int version;

	reader.failed = strcmp(get_string(&reader), STORED_MAGIC) != 0;
	version = get_uint(&reader, 2);
	if (!reader.failed && version != STORED_VERSION)
		return fail("its tracesync option has version %u, and this tracesync knows %d; "
			    "upgrade it",
			    version, STORED_VERSION);
	while (reader.left && !reader.failed) {
		enum record_tag tag = get_uint(&reader, 2);
		struct reader body = get_block(&reader);

		if (get_record(&body, tag, stored))
			return -1;
		reader.failed |= body.failed;
	}
	stored->present = !reader.failed;
	return reader.failed ? fail("damaged: its tracesync option makes no sense") : 0;
}

int stored_copy(struct stored *stored, const struct stored *from)
{
	struct writer writer = WRITER_INIT;
	int ret;

	stored_put(&writer, from);
	ret = writer.failed ? -1 : stored_parse(writer.bytes.at, writer.bytes.count, stored);
	stored->present = from->present;
	vec_free(&writer.bytes);
	return ret;
}

void stored_free(struct stored *stored)
{
	dat_options_free(&stored->originals);
	vec_free(&stored->positions);
	vec_free(&stored->generations);
	for (int clock = 0; clock < USER_CLOCK_COUNT; clock++)
		evidence_free(&stored->relations[clock]);
	vec_for_each(cpu, &stored->cpus)
		cpu_evidence_free(&cpu->evidence);
	vec_free(&stored->cpus);
	vec_free(&stored->silent_events);
	free(stored->facts);
	stored->facts = NULL;
}

int stored_set_facts(struct stored *stored, const void *text, size_t size)
{
	if (!size)
		return 0;
	free(stored->facts);
	stored->facts = strndup(text, size);
	return stored->facts ? 0 : fail("out of memory");
}

int stored_add_silent_event(struct stored *stored, const char *name)
{
	struct short_text *event = vec_add(&stored->silent_events);

	if (event)
		snprintf(event->text, sizeof(event->text), "%s", name);
	return event ? 0 : -1;
}

bool stored_has_silent_event(const struct stored *stored, const char *name)
{
	vec_for_each(event, &stored->silent_events) {
		if (!strcmp(event->text, name))
			return true;
	}
	return false;
}

uint64_t stored_generation(const struct stored *stored, uint64_t guest_trace_id)
{
	vec_for_each(generation, &stored->generations) {
		if (generation->guest_trace_id == guest_trace_id)
			return generation->id;
	}
	return 0;
}

int stored_set_generation(struct stored *stored, struct generation generation)
{
	vec_for_each(old, &stored->generations) {
		if (old->guest_trace_id == generation.guest_trace_id) {
			*old = generation;
			return 0;
		}
	}
	return vec_push(&stored->generations, generation);
}
