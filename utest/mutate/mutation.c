// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fail.h"
#include "mutation.h"

#define STEPS_MAX 5
#define TYPES_MAX 3
#define ALL_CPUS (-1)

/* Near enough for choosing sizes: the recordings' TSCs run at 1 to 3.5 GHz. */
#define CYCLES_PER_US 2500

enum choice {
	REMOVED,
	AS_RECORDED,
	MADE_TRUE,
	REVERSED,
};

struct mutator {
	struct mutation *mutation;
	const struct source *source;
	uint64_t random;
	size_t type_count; /* 0 keeps all */
	uint16_t types[TYPES_MAX];
	struct span kept_guest_raw, dropped_guest_raw;
	size_t step_count;
	struct clock_step {
		int64_t guest_raw, cycles;
		int cpu;
	} steps[STEPS_MAX];
	int64_t drift_ppb, offsets_cycles[CPUS_MAX];
	bool has_ids, has_counts, has_probes;
	enum choice table, map;
};

PRINTF_LIKE(2, 3) static void describe(struct mutator *mutator, const char *format, ...)
{
	char *text = mutator->mutation->description;
	va_list args;

	va_start(args, format);
	vsnprintf(text + strlen(text), sizeof(mutator->mutation->description) - strlen(text),
		  format, args);
	va_end(args);
}

static int64_t between(struct mutator *mutator, int64_t min, int64_t max)
{
	return sim_between(&mutator->random, min, max);
}

static bool percent(struct mutator *mutator, int chance)
{
	return between(mutator, 0, 99) < chance;
}

/* Evenly in the exponent, and of either sign. */
static int64_t any_size(struct mutator *mutator, double min, double max)
{
	double size = min * pow(max / min, (double)between(mutator, 0, 1000) / 1000);

	return (int64_t)(percent(mutator, 50) ? size : -size);
}

static int64_t at_per_mille(struct span span, int64_t per_mille)
{
	return span.min + span_width(span) * per_mille / 1000;
}

static int64_t true_host_raw(const struct source_cpu *cpu, int64_t guest_raw)
{
	return guest_raw -
	       (guest_raw < cpu->step_guest_raw ? cpu->offset_cycles : cpu->later_offset_cycles);
}

static uint16_t type_of(const struct trace_event *event)
{
	return load_uint(event->data.at, 2, false);
}

/* Half the time by how common a type is, and otherwise so that rare ones get their turn. */
static uint16_t choose_type(struct mutator *mutator)
{
	const struct source *source = mutator->source;
	const trace_events_t *events =
		&source->cpus[between(mutator, 0, (int64_t)source->cpu_count - 1)].events;
	VEC(uint16_t) types = { 0 };
	bool by_count = percent(mutator, 50);
	uint16_t type;

	vec_for_each(event, events) {
		bool is_known = false;

		for (size_t i = 0; !by_count && i < types.count; i++)
			is_known |= types.at[i] == type_of(event);
		MUST(is_known || !vec_push(&types, type_of(event)));
	}
	MUST(types.count);
	type = types.at[between(mutator, 0, (int64_t)types.count - 1)];
	vec_free(&types);
	return type;
}

static void choose_events(struct mutator *mutator)
{
	struct span all = mutator->source->guest_raw;

	mutator->type_count = percent(mutator, 30)   ? 0
			      : percent(mutator, 60) ? 1
						     : between(mutator, 2, TYPES_MAX);
	for (size_t i = 0; i < mutator->type_count; i++) {
		mutator->types[i] = choose_type(mutator);
		describe(mutator, " type=%u", mutator->types[i]);
	}
	mutator->kept_guest_raw = all;
	mutator->dropped_guest_raw = SPAN_EMPTY;
	if (percent(mutator, 25)) {
		mutator->kept_guest_raw.min = at_per_mille(all, between(mutator, 0, 450));
		mutator->kept_guest_raw.max = at_per_mille(all, between(mutator, 550, 1000));
		describe(mutator, " guest-cropped");
	}
	if (percent(mutator, 10)) {
		mutator->dropped_guest_raw = span_of(at_per_mille(all, between(mutator, 0, 900)));
		mutator->dropped_guest_raw.max += span_width(all) * between(mutator, 1, 300) / 1000;
		describe(mutator, " guest-hole");
	}
}

/* Many steps are near an end, where few events can show them. */
static struct clock_step choose_step(struct mutator *mutator)
{
	int64_t per_mille = between(mutator, 0, 1000);
	struct clock_step step = { .cpu = ALL_CPUS };

	if (percent(mutator, 40))
		per_mille = per_mille < 500 ? per_mille / 10 : 900 + per_mille / 10;
	step.guest_raw = at_per_mille(mutator->kept_guest_raw, per_mille);
	step.cycles = any_size(mutator, 20 * CYCLES_PER_US, 1e6 * CYCLES_PER_US);
	if (percent(mutator, 50))
		step.cpu = (int)between(mutator, 0, (int64_t)mutator->source->cpu_count - 1);
	describe(mutator, " step=%" PRId64 "@%" PRId64 "/%d", step.cycles, step.guest_raw,
		 step.cpu);
	return step;
}

static void choose_clocks(struct mutator *mutator)
{
	if (percent(mutator, 35))
		mutator->step_count = percent(mutator, 70) ? 1 : between(mutator, 2, STEPS_MAX);
	for (size_t i = 0; i < mutator->step_count; i++)
		mutator->steps[i] = choose_step(mutator);
	if (percent(mutator, 20)) {
		mutator->drift_ppb = any_size(mutator, 100, 500000);
		describe(mutator, " drift_ppb=%" PRId64, mutator->drift_ppb);
	}
	if (percent(mutator, 20)) {
		int64_t cpu = between(mutator, 0, (int64_t)mutator->source->cpu_count - 1);

		mutator->offsets_cycles[cpu] =
			any_size(mutator, CYCLES_PER_US, 1e6 * CYCLES_PER_US);
		describe(mutator, " offset=%" PRId64 "/%" PRId64, mutator->offsets_cycles[cpu],
			 cpu);
	}
}

static void choose_options(struct mutator *mutator)
{
	static const char *const names[] = { "removed", "as-recorded", "true", "reversed" };
	const struct source *source = mutator->source;
	bool is_steady = !mutator->step_count && !mutator->drift_ppb, is_moved = false;

	mutator->has_ids = percent(mutator, 70);
	mutator->has_counts = percent(mutator, 90);
	mutator->table = percent(mutator, 45)	? MADE_TRUE
			 : percent(mutator, 30) ? AS_RECORDED
						: REMOVED;
	mutator->map = percent(mutator, 55) ? MADE_TRUE : percent(mutator, 20) ? REVERSED : REMOVED;
	if (!mutator->has_ids)
		mutator->map = REMOVED;
	for (size_t cpu = 0; cpu < source->cpu_count; cpu++) {
		is_steady &=
			source->cpus[cpu].offset_cycles == source->cpus[cpu].later_offset_cycles;
		is_moved |= mutator->offsets_cycles[cpu] != 0;
	}
	/* Probes would have seen any change of the clocks. */
	mutator->has_probes = is_steady && !is_moved && mutator->map == MADE_TRUE &&
			      percent(mutator, 15) &&
			      trace_file_option(&source->guest, ID_TRACESYNC).at;
	mutator->mutation->has_true_table = is_steady && mutator->table == MADE_TRUE;
	mutator->mutation->has_true_map = mutator->map == MADE_TRUE;
	describe(mutator, " table=%s map=%s%s%s%s", names[mutator->table], names[mutator->map],
		 mutator->has_ids ? "" : " no-ids", mutator->has_counts ? "" : " no-counts",
		 mutator->has_probes ? " probes" : "");
}

static bool is_kept(const struct mutator *mutator, const struct trace_event *event)
{
	bool has_type = !mutator->type_count;

	for (size_t i = 0; i < mutator->type_count; i++)
		has_type |= mutator->types[i] == type_of(event);
	return has_type && span_holds(mutator->kept_guest_raw, event->raw) &&
	       !span_holds(mutator->dropped_guest_raw, event->raw);
}

static int64_t moved_raw(const struct mutator *mutator, int cpu, int64_t guest_raw)
{
	int64_t moved = guest_raw + mutator->offsets_cycles[cpu] +
			(int64_t)((wide_t)(guest_raw - mutator->source->guest_raw.min) *
				  mutator->drift_ppb / NS_PER_S);

	for (const struct clock_step *step = mutator->steps;
	     step < mutator->steps + mutator->step_count; step++) {
		if (guest_raw >= step->guest_raw && (step->cpu == ALL_CPUS || step->cpu == cpu))
			moved += step->cycles;
	}
	return MAX(moved, 1);
}

/* The simulator's pages treat a backward step as the kernel does. */
static struct writer guest_pages(struct mutator *mutator, int cpu)
{
	const struct source_cpu *source = &mutator->source->cpus[cpu];
	struct sim_parameters parameters = sim_defaults();
	struct cpu_ring ring;

	parameters.version = 6;
	parameters.runs_ahead = percent(mutator, 50);
	ring_init(&ring, &parameters);
	vec_for_each(event, &source->events) {
		struct true_time time = { 0, true_host_raw(source, event->raw) };

		if (!is_kept(mutator, event))
			continue;
		time.guest_raw = ring_copy(&ring, moved_raw(mutator, cpu, event->raw), event);
		MUST(!vec_push(&mutator->mutation->cpus[cpu], time));
	}
	ring_finish(&ring);
	return ring.data;
}

static uint64_t trace_id(const struct mutator *mutator, const struct trace_file *file)
{
	struct reader id = trace_file_option(file, ID_TRACEID);

	return mutator->has_ids ? get_uint(&id, 8) : 0;
}

/* Both files get the host's conversion, so that only the table sets them apart. */
static struct writer kept_options(const struct mutator *mutator, const struct trace_file *file)
{
	struct reader conversion = trace_file_option(&mutator->source->host, ID_TSC2NSEC);
	struct writer options = { 0 };

	vec_for_each(option, &file->options) {
		uint16_t id = option->id;

		if (id != ID_BUFFER && id != ID_TIME_SHIFT && id != ID_GUEST && id != ID_TSC2NSEC &&
		    (id != ID_TRACEID || mutator->has_ids) &&
		    (id != ID_CPUSTAT || mutator->has_counts) &&
		    (id != ID_TRACESYNC || mutator->has_probes))
			put_option(&options, id, option->data);
	}
	if (conversion.at)
		put_option(&options, ID_TSC2NSEC, conversion);
	return options;
}

/* A true table is one as stock's kvm protocol makes it, and knows of no step or drift. */
static void put_table(const struct mutator *mutator, struct writer *options)
{
	const struct source *source = mutator->source;
	struct reader recorded = trace_file_option(&source->guest, ID_TIME_SHIFT);
	size_t at;

	if (mutator->table == REMOVED || (mutator->table == AS_RECORDED && !recorded.at))
		return;
	at = option_begin(options, ID_TIME_SHIFT);
	put_uint(options, 8, trace_id(mutator, &source->host));
	if (mutator->table == AS_RECORDED) {
		put_bytes(options, recorded.at + 8, recorded.left - 8);
	} else {
		put_uint(options, 4, 0);
		put_uint(options, 4, source->cpu_count);
		for (size_t cpu = 0; cpu < source->cpu_count; cpu++) {
			put_uint(options, 4, 2);
			put_span(options, source->guest_raw);
			put_span(options, span_of(-source->cpus[cpu].offset_cycles -
						  mutator->offsets_cycles[cpu]));
			put_span(options, span_of(1));
		}
	}
	block_end(options, at);
}

static void put_map(const struct mutator *mutator, struct writer *options)
{
	const struct source *source = mutator->source;
	size_t count = mutator->map == REMOVED ? 0 : source->cpu_count, at;

	if (!mutator->has_ids)
		return;
	at = option_begin(options, ID_GUEST);
	put_string(options, "g");
	put_uint(options, 8, trace_id(mutator, &source->guest));
	put_uint(options, 4, count);
	for (size_t cpu = 0; cpu < count; cpu++) {
		put_uint(options, 4, cpu);
		put_uint(options, 4,
			 source->cpus[mutator->map == REVERSED ? count - 1 - cpu : cpu].tid);
	}
	block_end(options, at);
}

struct page_loss {
	struct span kept_host_raw, dropped_host_raw;
	int percent; /* of the pages in dropped_host_raw */
	bool is_flagged;
	int head_per_mille; /* of each CPU's pages */
};

static struct page_loss choose_loss(struct mutator *mutator)
{
	const struct source *source = mutator->source;
	struct span shared = { true_host_raw(source->cpus, source->guest_raw.min),
			       true_host_raw(source->cpus, source->guest_raw.max) };
	struct page_loss loss = { SPAN_ALL, SPAN_EMPTY, 100, percent(mutator, 40), 0 };

	if (percent(mutator, 25)) {
		loss.kept_host_raw.min = at_per_mille(shared, between(mutator, -100, 450));
		loss.kept_host_raw.max = at_per_mille(shared, between(mutator, 550, 1100));
		describe(mutator, " host-cropped");
	}
	if (percent(mutator, 70))
		return loss;
	loss.dropped_host_raw = span_of(at_per_mille(shared, between(mutator, 0, 1000)));
	loss.dropped_host_raw.max += span_width(shared) * between(mutator, 1, 300) / 1000;
	if (percent(mutator, 50)) {
		loss.dropped_host_raw = SPAN_ALL;
		loss.percent = (int)llabs(any_size(mutator, 1, 92));
	}
	describe(mutator, " host-drops=%d%%%s", loss.percent, loss.is_flagged ? "-flagged" : "");
	return loss;
}

/* As after record -m: each CPU lacks its first pages, and the kernel's counts still include them.
 */
static void choose_missing_head(struct mutator *mutator, struct page_loss *loss, uint64_t seed)
{
	/* A generator of its own leaves the other choices of a seed as they are. */
	uint64_t random = sim_random(&seed);

	if (sim_between(&random, 0, 99) >= 20)
		return;
	loss->head_per_mille = (int)sim_between(&random, 1, 600);
	describe(mutator, " host-lacks-head=%d", loss->head_per_mille);
}

static struct writer host_pages(struct mutator *mutator, struct reader pages,
				const struct page_loss *loss)
{
	struct writer kept = { 0 };
	size_t head_bytes = pages.left / PAGE_BYTES * loss->head_per_mille / 1000 * PAGE_BYTES;
	bool after_loss = false;

	for (const uint8_t *page = pages.at + head_bytes; page < pages.at + pages.left;
	     page += PAGE_BYTES) {
		int64_t host_raw = (int64_t)load_uint(page, 8, false);

		if (!span_holds(loss->kept_host_raw, host_raw))
			continue;
		if (span_holds(loss->dropped_host_raw, host_raw) &&
		    percent(mutator, loss->percent)) {
			after_loss = true;
			continue;
		}
		put_bytes(&kept, page, PAGE_BYTES);
		MUST(!kept.failed);
		/* Bit 31 of the commit word. */
		if (after_loss && loss->is_flagged)
			kept.bytes.at[kept.bytes.count - PAGE_BYTES + 11] |= 0x80;
		after_loss = false;
	}
	return kept;
}

void mutate(struct mutation *mutation, const struct source *source, uint64_t seed)
{
	struct mutator mutator = { .mutation = mutation,
				   .source = source,
				   .random = sim_random(&seed) };
	struct writer options, cpus[CPUS_MAX] = { 0 };
	struct page_loss loss;

	*mutation = (struct mutation){ 0 };
	choose_events(&mutator);
	choose_clocks(&mutator);
	choose_options(&mutator);
	loss = choose_loss(&mutator);
	choose_missing_head(&mutator, &loss, seed);

	options = kept_options(&mutator, &source->guest);
	put_table(&mutator, &options);
	for (size_t cpu = 0; cpu < source->cpu_count; cpu++)
		cpus[cpu] = guest_pages(&mutator, (int)cpu);
	trace_file_write(&source->guest, &options, cpus, "trace-g.dat");

	options = kept_options(&mutator, &source->host);
	put_map(&mutator, &options);
	for (size_t cpu = 0; cpu < source->host.cpus.count; cpu++)
		cpus[cpu] = host_pages(&mutator, source->host.cpus.at[cpu], &loss);
	trace_file_write(&source->host, &options, cpus, "trace.dat");
}

void mutation_free(struct mutation *mutation)
{
	for (size_t cpu = 0; cpu < CPUS_MAX; cpu++)
		vec_free(&mutation->cpus[cpu]);
}

static void read_truth(struct source_cpu *cpu, FILE *truth)
{
	char line[128], *at = line;

	MUST(fgets(line, sizeof(line), truth));
	cpu->tid = (int32_t)strtol(at, &at, 10);
	cpu->offset_cycles = strtoll(at, &at, 10);
	cpu->step_guest_raw = strtoll(at, &at, 10);
	cpu->later_offset_cycles = cpu->step_guest_raw ? strtoll(at, &at, 10) : cpu->offset_cycles;
}

void source_read(struct source *source, const char *directory)
{
	char path[PATH_MAX];
	FILE *truth;

	*source = (struct source){ .guest_raw = SPAN_EMPTY };
	snprintf(path, sizeof(path), "%s/host.dat", directory);
	trace_file_read(&source->host, path);
	snprintf(path, sizeof(path), "%s/guest.dat", directory);
	trace_file_read(&source->guest, path);
	snprintf(path, sizeof(path), "%s/truth", directory);
	truth = fopen(path, "re");
	source->cpu_count = source->guest.cpus.count;
	MUST(truth && source->cpu_count <= CPUS_MAX && source->host.cpus.count <= CPUS_MAX);
	for (size_t cpu = 0; cpu < source->cpu_count; cpu++) {
		read_truth(&source->cpus[cpu], truth);
		decode_pages(source->guest.cpus.at[cpu], &source->cpus[cpu].events);
		vec_for_each(event, &source->cpus[cpu].events)
			source->guest_raw = span_join(source->guest_raw, span_of(event->raw));
	}
	fclose(truth);
}

void source_free(struct source *source)
{
	trace_file_free(&source->host);
	trace_file_free(&source->guest);
	for (size_t cpu = 0; cpu < source->cpu_count; cpu++)
		vec_free(&source->cpus[cpu].events);
}
