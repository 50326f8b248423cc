// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

#include "datfile.h"

#define CHUNK_PAGES 10
#define TEXT_BASE UINT64_C(0xffffffff81000000)

const struct sim_reason sim_reasons[REASON_COUNT] = {
	{ 1, "EXTERNAL_INTERRUPT", "do_work" }, { 32, "MSR_WRITE", "write_msr" },
	{ 48, "EPT_VIOLATION", "clear_page" },	{ 10, "CPUID", "read_cpuid" },
	{ 30, "IO_INSTRUCTION", "port_out" },	{ 12, "HLT", "safe_halt" },
};

/* clang-format off */
static const char *const kvm_formats[] = {
	FORMAT("kvm_entry", 101, FIELD(unsigned int, vcpu_id, 8, 4) FIELD(u64, rip, 16, 8),
	       "\"vcpu %u, rip 0x%llx\", REC->vcpu_id, REC->rip"),
	FORMAT("kvm_exit", 102,
	       FIELD(unsigned int, exit_reason, 8, 4) FIELD(u64, guest_rip, 16, 8) FIELD(u32, isa, 24, 4)
	       FIELD(u64, info1, 32, 8) FIELD(u64, info2, 40, 8) FIELD(u32, intr_info, 48, 4)
	       FIELD(u32, error_code, 52, 4) FIELD(unsigned int, vcpu_id, 56, 4),
	       "\"vcpu %u reason %s rip 0x%llx info1 0x%016llx info2 0x%016llx\", REC->vcpu_id, "
	       "__print_symbolic(REC->exit_reason, { 1, \"EXTERNAL_INTERRUPT\" }, { 10, \"CPUID\" }, "
	       "{ 12, \"HLT\" }, { 30, \"IO_INSTRUCTION\" }, { 32, \"MSR_WRITE\" }, "
"{ 40, \"PAUSE_INSTRUCTION\" }, { 49, \"EPT_MISCONFIG\" }, "
	       "{ 48, \"EPT_VIOLATION\" }), REC->guest_rip, REC->info1, REC->info2"),
	FORMAT("kvm_write_tsc_offset", 103,
	       FIELD(unsigned int, vcpu_id, 8, 4) FIELD(u64, previous_tsc_offset, 16, 8)
	       FIELD(u64, next_tsc_offset, 24, 8),
	       "\"vcpu=%u prev=%llu next=%llu\", REC->vcpu_id, REC->previous_tsc_offset, "
	       "REC->next_tsc_offset"),
	FORMAT("kvm_userspace_exit", 104, FIELD(u32, reason, 8, 4), "\"reason %u\", REC->reason"),
	NULL,
};

static const char *const sched_formats[] = {
	FORMAT("sched_switch", 105,
	       FIELD(char, prev_comm[16], 8, 16) FIELD(int, prev_pid, 24, 4) FIELD(int, prev_prio, 28, 4)
	       FIELD(u64, prev_state, 32, 8) FIELD(char, next_comm[16], 40, 16)
	       FIELD(int, next_pid, 56, 4) FIELD(int, next_prio, 60, 4),
	       "\"prev_comm=%s prev_pid=%d prev_state=%llu ==> next_comm=%s next_pid=%d\", "
	       "REC->prev_comm, REC->prev_pid, REC->prev_state, REC->next_comm, REC->next_pid"),
	FORMAT("sched_waking", 106,
	       FIELD(char, comm[16], 8, 16) FIELD(int, pid, 24, 4) FIELD(int, prio, 28, 4)
	       FIELD(int, target_cpu, 32, 4),
	       "\"comm=%s pid=%d target_cpu=%03d\", REC->comm, REC->pid, REC->target_cpu"),
	NULL,
};

static const char *const other_formats[] = {
	FORMAT("hrtimer_expire_entry", 107, FIELD(u64, now, 8, 8), "\"now=%llu\", REC->now"),
	FORMAT("sys_enter", 108, FIELD(u64, id, 8, 8) FIELD(u64, arg, 16, 8),
	       "\"NR %llu (%llx)\", REC->id, REC->arg"),
	FORMAT("print", 109, FIELD(char, buf[8], 8, 8), "\"%s\", REC->buf"),
	NULL,
};
/* clang-format on */

void sim_abort(const char *what)
{
	fprintf(stderr, "sim: failed: %s (%m)\n", what);
	abort();
}

uint64_t sim_reason_rip(int reason)
{
	return TEXT_BASE + 0x100 * (uint64_t)reason + 0x10;
}

static struct writer new_writer(const struct sim_parameters *parameters)
{
	return (struct writer){ .big_endian = parameters->big_endian };
}

static bool is_compressed(const struct sim_parameters *parameters)
{
	return parameters->version == 7 && parameters->codec != SIM_PLAIN;
}

static void put_all(struct writer *out, struct writer *from)
{
	put_bytes(out, from->bytes.at, from->bytes.count);
	from->bytes.count = 0;
}

static void put_packed(struct writer *out, const struct sim_parameters *parameters,
		       struct writer *plain)
{
	uLongf size = 2 * plain->bytes.count + 128;
	uint8_t *packed = malloc(size);

	MUST(packed);
	if (parameters->codec == SIM_ZSTD)
		MUST(!ZSTD_isError(size = ZSTD_compress(packed, size, plain->bytes.at,
							plain->bytes.count, 3)));
	else
		MUST(compress(packed, &size, plain->bytes.at, plain->bytes.count) == Z_OK);
	put_uint(out, 4, size);
	put_uint(out, 4, plain->bytes.count);
	put_bytes(out, packed, size);
	free(packed);
	plain->bytes.count = 0;
}

void ring_init(struct cpu_ring *ring, const struct sim_parameters *parameters)
{
	struct writer empty = new_writer(parameters);

	*ring = (struct cpu_ring){
		.parameters = parameters, .data = empty, .chunk = empty, .page = empty
	};
}

static void end_chunk(struct cpu_ring *ring)
{
	if (!ring->chunk.bytes.count)
		return;
	ring->chunk_count++;
	if (is_compressed(ring->parameters))
		put_packed(&ring->data, ring->parameters, &ring->chunk);
	else
		put_all(&ring->data, &ring->chunk);
}

static void end_page(struct cpu_ring *ring)
{
	const struct sim_parameters *parameters = ring->parameters;
	struct writer *page = &ring->page;
	size_t used = page->bytes.count;

	if (!used)
		return;
	store_uint(page->bytes.at + 8, parameters->long_size, page->big_endian,
		   (used - 8 - parameters->long_size) | (ring->lost ? UINT64_C(1) << 31 : 0));
	ring->lost = false;
	put_zeros(page, parameters->page_size - used);
	put_all(&ring->chunk, page);
	if (ring->chunk.bytes.count == CHUNK_PAGES * (size_t)parameters->page_size)
		end_chunk(ring);
}

void ring_lose(struct cpu_ring *ring)
{
	end_page(ring);
	ring->lost = ring->parameters->loses_events == LOSS_FLAGGED;
	ring->event_count += !ring->lost;
}

void ring_finish(struct cpu_ring *ring)
{
	end_page(ring);
	end_chunk(ring);
	vec_free(&ring->chunk.bytes);
	vec_free(&ring->page.bytes);
}

static void put_record_header(struct writer *page, uint32_t type, uint32_t delta)
{
	put_uint(page, 4, page->big_endian ? type << 27 | delta : delta << 5 | type);
}

int64_t ring_add(struct cpu_ring *ring, int64_t raw, enum sim_event_type type, int32_t pid,
		 const struct writer *body)
{
	struct writer *page = &ring->page;
	size_t size = 8 + body->bytes.count;
	int64_t delta;

	if (page->bytes.count + 12 + size > (size_t)ring->parameters->page_size)
		end_page(ring);
	if (!page->bytes.count) {
		ring->last_raw = ring->written_raw = raw;
		put_uint(page, 8, raw);
		put_zeros(page, ring->parameters->long_size);
	}
	/* Like the kernel, it lets time go back only on a new page. */
	delta = MAX(raw - (ring->parameters->runs_ahead ? ring->written_raw : ring->last_raw), 0);
	ring->event_count++;
	ring->written_raw = raw;
	ring->last_raw += delta;
	if (delta >> 27) {
		put_record_header(page, 30, delta & ((1 << 27) - 1));
		put_uint(page, 4, delta >> 27);
		delta = 0;
	}
	put_record_header(page, size / 4, delta);
	put_uint(page, 2, type);
	put_zeros(page, 2);
	put_uint(page, 4, pid);
	put_bytes(page, body->bytes.at, body->bytes.count);
	return ring->last_raw;
}

size_t option_begin(struct writer *options, uint16_t id)
{
	put_uint(options, 2, id);
	return block_begin(options);
}

static void put_sized(struct writer *out, unsigned int size_bytes, const char *text)
{
	put_uint(out, size_bytes, strlen(text));
	put_bytes(out, text, strlen(text));
}

static void put_system(struct writer *out, const char *name, const char *const *formats)
{
	size_t count = 0;

	while (formats[count])
		count++;
	put_string(out, name);
	put_uint(out, 4, count);
	for (; *formats; formats++)
		put_sized(out, 8, *formats);
}

/* The six parts of the header, in the order of their version 7 ids. */
static void put_part(struct writer *out, const struct datfile *file, int part)
{
	int64_t long_size = file->parameters->long_size;
	char text[1024] = "", *end = text;

	switch (part) {
	case 0:
		snprintf(text, sizeof(text),
			 FIELD(u64, timestamp, 0,
			       8) "\tfield: local_t commit;\toffset:8;\tsize:%" PRId64
				  ";\tsigned:1;\n" FIELD(int, overwrite, 8,
							 1) "\tfield: char data;\toffset:%" PRId64
							    ";\tsize:%" PRId64 ";\tsigned:1;\n",
			 long_size, 8 + long_size, file->parameters->page_size - 8 - long_size);
		put_string(out, "header_page");
		put_sized(out, 8, text);
		put_string(out, "header_event");
		put_sized(out, 8, "# compressed entry header\n");
		break;
	case 2:
		put_uint(out, 4, 2 + file->has_kvm);
		if (file->has_kvm)
			put_system(out, "kvm", file->kvm_formats ? file->kvm_formats : kvm_formats);
		put_system(out, "sched", sched_formats);
		put_system(out, "other", file->other_formats ? file->other_formats : other_formats);
		break;
	case 3:
		for (int i = 0; i <= REASON_COUNT; i++)
			end += snprintf(end, 64, "%" PRIx64 " T %s\n", sim_reason_rip(i) - 0x10,
					i < REASON_COUNT ? sim_reasons[i].function : "_etext");
		put_sized(out, 4, file->symbols ? file->symbols : text);
		break;
	case 5:
		put_sized(out, 8, file->cmdlines);
		break;
	default:
		put_uint(out, 4, 0);
	}
}

static void patch(struct writer *out, size_t at, uint64_t value)
{
	MUST(!out->failed);
	store_uint(out->bytes.at + at, 8, out->big_endian, value);
}

/* Each entry of @table becomes the data's offset and size. */
static void put_rings(struct writer *out, const struct datfile *file, struct cpu_ring *rings,
		      struct span *table)
{
	for (size_t cpu = 0; cpu < file->cpus; cpu++) {
		struct cpu_ring *ring = rings ? &rings[cpu] : NULL;

		put_zeros(out, -out->bytes.count % file->parameters->page_size);
		table[cpu] = (struct span){ (int64_t)out->bytes.count, 0 };
		if (!ring)
			continue;
		ring_finish(ring);
		table[cpu].max = (int64_t)ring->data.bytes.count;
		if (is_compressed(file->parameters) && ring->chunk_count)
			put_uint(out, 4, ring->chunk_count);
		put_all(out, &ring->data);
		vec_free(&ring->data.bytes);
	}
}

static void put_flyrecord(struct writer *out, const struct datfile *file, struct cpu_ring *rings,
			  struct span *table)
{
	char clock[32];
	size_t at;

	put_string(out, "flyrecord");
	at = out->bytes.count;
	put_zeros(out, 16 * file->cpus);
	snprintf(clock, sizeof(clock), "[%s]", file->clock);
	put_sized(out, 8, clock);
	put_rings(out, file, rings, table);
	for (size_t cpu = 0; cpu < file->cpus; cpu++) {
		patch(out, at + 16 * cpu, table[cpu].min);
		patch(out, at + 16 * cpu + 8, table[cpu].max);
	}
}

static void put_v6(struct writer *out, struct datfile *file, struct span *table)
{
	size_t instance_at = 0;

	for (int part = 0; part < 6; part++)
		put_part(out, file, part);
	put_uint(out, 4, file->cpus);
	put_string(out, "options  ");
	put_all(out, &file->options);
	if (file->instance) {
		instance_at = option_begin(out, 3);
		put_uint(out, 8, 0);
		put_string(out, "extra");
		block_end(out, instance_at);
	}
	put_uint(out, 2, 0);
	put_flyrecord(out, file, file->top, table);
	if (file->instance) {
		patch(out, instance_at, out->bytes.count);
		put_flyrecord(out, file, file->instance, table);
	}
}

static size_t section_begin(struct writer *out, uint16_t id, bool compressed)
{
	put_uint(out, 2, id);
	put_uint(out, 2, compressed);
	put_zeros(out, 12);
	return out->bytes.count - 16;
}

static void section_end(struct writer *out, size_t at)
{
	patch(out, at + 8, out->bytes.count - at - 16);
}

static void put_buffer(struct writer *out, struct datfile *file, const char *name,
		       struct cpu_ring *rings, struct span *table)
{
	size_t at = section_begin(out, 3, is_compressed(file->parameters)), option, used = 0;
	struct writer *options = &file->options;

	put_rings(out, file, rings, table);
	section_end(out, at);
	option = option_begin(options, 3);
	put_uint(options, 8, at);
	put_string(options, name);
	put_string(options, file->clock);
	put_uint(options, 4, file->parameters->page_size);
	for (size_t cpu = 0; cpu < file->cpus; cpu++)
		used += table[cpu].max != 0;
	put_uint(options, 4, used);
	for (size_t cpu = 0; cpu < file->cpus; cpu++) {
		if (table[cpu].max) {
			put_uint(options, 4, cpu);
			put_span(options, table[cpu]);
		}
	}
	block_end(options, option);
}

/* Returns where the next section's offset goes. */
static size_t put_options_section(struct writer *out, struct datfile *file, size_t pointer_at)
{
	size_t at = section_begin(out, 0, false);

	patch(out, pointer_at, at);
	put_all(out, &file->options);
	put_uint(out, 2, 0);
	put_uint(out, 4, 8);
	put_uint(out, 8, 0);
	section_end(out, at);
	return out->bytes.count - 8;
}

static void put_v7(struct writer *out, struct datfile *file, struct span *table)
{
	static const char *const codecs[] = { "none", "zlib", "zstd" };
	struct writer plain = new_writer(file->parameters);
	bool compressed = is_compressed(file->parameters);
	size_t pointer_at, at;

	put_string(out, codecs[file->parameters->codec]);
	put_string(out, "");
	pointer_at = out->bytes.count;
	put_uint(out, 8, 0);
	for (int part = 0; part < 6; part++) {
		at = section_begin(out, 16 + part, compressed);
		put_part(compressed ? &plain : out, file, part);
		if (compressed)
			put_packed(out, file->parameters, &plain);
		section_end(out, at);
		put_uint(&file->options, 2, 16 + part);
		put_uint(&file->options, 4, 8);
		put_uint(&file->options, 8, at);
	}
	vec_free(&plain.bytes);
	pointer_at = put_options_section(out, file, pointer_at);
	put_buffer(out, file, "", file->top, table);
	if (file->instance)
		put_buffer(out, file, "extra", file->instance, table);
	put_options_section(out, file, pointer_at);
	at = section_begin(out, 15, false);
	put_string(out, "section");
	section_end(out, at);
}

/* CPUSTAT */
static void put_counts(struct writer *options, const struct datfile *file)
{
	for (size_t cpu = 0; cpu < file->cpus; cpu++) {
		size_t at = option_begin(options, 2);
		char text[96];

		snprintf(text, sizeof(text),
			 "CPU: %zu\nentries: 0\noverrun: 0\nread events: %" PRIu64 "\n", cpu,
			 file->top[cpu].event_count + file->parameters->missing_head_events);
		put_string(options, text);
		block_end(options, at);
	}
}

void datfile_write(struct datfile *file, const char *path)
{
	const struct sim_parameters *parameters = file->parameters;
	struct span *table = calloc(file->cpus, sizeof(*table));
	struct writer out = new_writer(parameters), *options = &file->options;
	FILE *stream = fopen(path, "we");
	char clocks[64];
	size_t at;

	MUST(table && stream);
	snprintf(clocks, sizeof(clocks), "global [%s] counter\n", file->clock);
	at = option_begin(options, 4);
	put_string(options, clocks);
	block_end(options, at);
	at = option_begin(options, SIM_UNKNOWN_OPTION);
	put_string(options, "from the future");
	block_end(options, at);
	if (file->has_kvm && file->top && parameters->has_counts)
		put_counts(options, file);
	at = option_begin(options, 8);
	put_uint(options, 4, file->cpus);
	block_end(options, at);

	put_string(&out, parameters->version == 6 ? "\027\010Dtracing6" : "\027\010Dtracing7");
	put_uint(&out, 1, parameters->big_endian);
	put_uint(&out, 1, parameters->long_size);
	put_uint(&out, 4, parameters->page_size);
	if (parameters->version == 6)
		put_v6(&out, file, table);
	else
		put_v7(&out, file, table);
	MUST(!out.failed && fwrite(out.bytes.at, out.bytes.count, 1, stream) && !fclose(stream));
	vec_free(&out.bytes);
	vec_free(&options->bytes);
	free(table);
}
