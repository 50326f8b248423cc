// SPDX-License-Identifier: LGPL-2.1-or-later
/* The targets that read trace.dat files. Event formats stay whole: libtraceevent reads those. */
#include <stdio.h>

#include "../sim/datfile.h"
#include "why/analysis.h"
#include "why/explain.h"
#include "base/io.h"
#include "dat/commit.h"
#include "dat/layout.h"
#include "export/page.h"
#include "fuzz.h"
#include "sync/plan.h"
#include "recording/timebase.h"

static const char *const names[] = { "trace.dat", "trace-g0.dat" };
static char paths[2][PATH_MAX];
static struct writer heads[2]; /* of the pair target's two files: all before their options */

static struct sim_parameters tiny(void)
{
	struct sim_parameters parameters = sim_defaults();

	parameters.duration_ms = 2;
	parameters.run_us = parameters.event_us = 15;
	parameters.sleep_us = 50;
	parameters.page_size = 512;
	parameters.table = TABLE_KVM;
	parameters.migrates = 0;
	return parameters;
}

static void simulate(const struct sim_parameters *parameters, const char *scratch,
		     struct recording *files)
{
	struct sim sim;

	sim_run(&sim, parameters, scratch);
	sim_free(&sim);
	for (int i = 0; i < 2; i++) {
		snprintf(paths[i], PATH_MAX, "%s/%s", scratch, names[i]);
		MUST(!recording_add(files, paths[i], open_trace_file(paths[i], false), false));
	}
}

static void put_range(struct writer *out, const struct dat_file *file, uint64_t from, uint64_t to)
{
	uint8_t *bytes = dat_load_extent(file, (struct dat_extent){ from, to - from }, SIZE_MAX);

	put_bytes(out, bytes, to - from);
	free(bytes);
}

static void prepare_container(const char *scratch)
{
	for (int variant = 0; variant < 8; variant++) {
		struct sim_parameters parameters = tiny();
		struct recording files = { 0 };

		parameters.duration_ms = 1;
		parameters.version = variant % 4 == 3 ? 6 : 7;
		parameters.codec = variant % 4 % 3;
		parameters.big_endian = parameters.guest_instance = variant / 4;
		parameters.long_size = variant / 4 ? 4 : 8;
		simulate(&parameters, scratch, &files);
		vec_for_each(trace, &files.machines) {
			struct writer seed = { 0 };

			put_range(&seed, trace->file, 0, trace->file->size);
			add_seed(seed.bytes.at, seed.bytes.count);
			vec_free(&seed.bytes);
		}
		recording_close(&files);
	}
}

static int ignore_loss(void *context, const struct lane *lane, struct span host_raw)
{
	(void)context;
	(void)lane;
	(void)host_raw;
	return 0;
}

static void read_everything(const struct machine *trace)
{
	struct dat_stream stream = { 0 };
	struct dat_patch patch;
	size_t size;
	int ret = 0;

	for (int part = 0; part < PART_COUNT; part++)
		free(dat_load_part(trace->file, part, &size));
	vec_for_each(buffer, &trace->file->buffers)
		ret |= dat_stream_add(&stream, trace->file, buffer, &trace->timing.shift, 0);
	if (!ret && !dat_stream_start(&stream, ignore_loss, NULL)) {
		while (dat_stream_next(&stream) > 0) {
			const struct dat_event *event = &stream.current->cursor.event;

			stock_shown(&trace->timing,
				    stream.current->host_raw + event->data[event->size - 1]);
		}
	}
	dat_stream_close(&stream);
	if (!dat_patch_plan(trace->file, &trace->file->options, &trace->stored.origin, &patch))
		dat_patch_free(&patch);
}

static void run_container(const uint8_t *data, size_t size)
{
	struct recording files = { 0 };

	if (!recording_add(&files, "input", file_with(data, size), false))
		read_everything(files.machines.at);
	recording_close(&files);
}

const struct fuzz_target container_target = { "container", prepare_container, run_container };

static int solve_and_check(struct pass *pass)
{
	recording_link_guests(&pass->recording);
	return pass_solve(pass, SOURCES_ALL) ? -1 : pass_check(pass, CHECK_DEFAULTS);
}

/* A pair that has been through the pass, so that it has our own option too. */
static void prepare_synced(const char *scratch, struct sim_parameters parameters,
			   struct recording *files)
{
	struct pass pass = { 0 };
	struct plan plan = { 0 };

	simulate(&parameters, scratch, &pass.recording);
	MUST(!solve_and_check(&pass) && pass.solution.guests.at[0].solved);
	MUST(!evidence_copy(&pass.recording.machines.at[1].stored.relations[USER_MONOTONIC],
			    &pass.solution.guests.at[0].cpus.at[0].evidence.sources[SOURCE_ORDER]));
	MUST(!plan_sync(&plan, &pass.solution, pass.verdicts.at, false) &&
	     !dat_commit(plan.changes.at, plan.changes.count, NULL));
	plan_free(&plan);
	pass_free(&pass);
	for (int i = 0; i < 2; i++)
		MUST(!recording_add(files, paths[i], open_trace_file(paths[i], false), false));
}

static struct sim_parameters solvable(void)
{
	struct sim_parameters parameters = tiny();

	parameters.version = 6;
	parameters.codec = SIM_PLAIN;
	parameters.vcpus = 1;
	parameters.duration_ms = 8;
	parameters.halt_per_mille = 400;
	return parameters;
}

static struct recording options_files;

/* An input is the guest's list of options. */
static void prepare_options(const char *scratch)
{
	struct writer seed = { 0 };

	prepare_synced(scratch, solvable(), &options_files);
	vec_for_each(option, &options_files.machines.at[1].file->options)
		dat_option_put(&seed, option);
	add_seed(seed.bytes.at, seed.bytes.count);
	vec_free(&seed.bytes);
}

static void convert_all_ways(const struct recording *files, int64_t time)
{
	struct timebase timebase;
	bool opened = !timebase_open(&timebase, files);

	for (int clock = 0; opened && clock < RECORDED_CLOCKS; clock++) {
		struct clock_id guest = { 1, clock }, host = { 0, RECORDED_REPORT };

		if (timebase_check(&timebase, guest, host))
			continue;
		timebase_convert(
			&timebase, host, guest, 0,
			timebase_convert(&timebase, guest, host, ANY_CPU, estimate_exact(time)));
	}
	timebase_close(&timebase);
}

static void run_options(const uint8_t *data, size_t size)
{
	struct machine machines[] = { options_files.machines.at[0],
				      { .file = options_files.machines.at[1].file,
					.parent = machines } };
	struct reader reader = dat_reader(machines[1].file, data, size);
	const struct dat_option *ours;
	dat_options_t options = { 0 };

	while (reader.left && !reader.failed) {
		uint16_t id = get_uint(&reader, 2);
		struct reader body = get_block(&reader);

		dat_options_add(&options, id, body.at, body.left);
	}
	ours = dat_find_option(&options, OPTION_TRACESYNC);
	if (!dat_timing_read(machines[1].file, &options, &machines[1].timing) &&
	    (!ours || !stored_parse(ours->data, ours->size, &machines[1].stored)))
		convert_all_ways(&(struct recording){ .machines = { machines, 2, 2 } },
				 300012000000);
	dat_timing_free(&machines[1].timing);
	stored_free(&machines[1].stored);
	dat_options_free(&options);
}

const struct fuzz_target options_target = { "options", prepare_options, run_options };

/* An input is the two files from their options on, the first with its size. */
static void prepare_pair(const char *scratch)
{
	for (int variant = 0; variant < 5; variant++) {
		struct sim_parameters parameters = solvable();
		struct writer seed = WRITER_INIT;
		struct recording files = { 0 };

		parameters.step = variant == 2 ? STEP_TRACED_WRITE : STEP_NONE;
		parameters.step_us = -300;
		parameters.has_wakeups = variant % 2;
		parameters.loses_events = variant == 3;
		parameters.probe_rounds = variant == 4 ? 3 : 0;
		if (variant)
			simulate(&parameters, scratch, &files);
		else
			prepare_synced(scratch, parameters, &files);
		for (int i = 0; i < 2; i++) {
			const struct dat_file *file = files.machines.at[i].file;

			heads[i].bytes.count = 0;
			put_range(&heads[i], file, 0, file->v6_options_offset);
			if (!i)
				put_uint(&seed, 4, file->size - file->v6_options_offset);
			put_range(&seed, file, file->v6_options_offset, file->size);
		}
		add_seed(seed.bytes.at, seed.bytes.count);
		vec_free(&seed.bytes);
		recording_close(&files);
	}
}

static int add_with_head(struct recording *files, int index, struct reader tail)
{
	int fd = file_with(heads[index].bytes.at, heads[index].bytes.count);

	MUST(!write_at(fd, tail.at, tail.left, heads[index].bytes.count));
	return recording_add(files, names[index], fd, false);
}

static void explain_all(struct replay *replay)
{
	static struct explanation explanation;

	for (enum episode_kind kind = EPISODE_WAKEUP; kind <= EPISODE_PACKET; kind++) {
		int ret = explain(&explanation, replay, NULL,
				  &(struct episode_query){ kind, "a", "b", .kept = 1 });

		for (size_t i = 0; !ret && i < explanation.worst.count; i++) {
			int64_t left = span_width(explanation.worst.at[i].episode.time);

			vec_for_each(step, &explanation.worst.at[i].steps)
				left -= span_width(step->time);
			MUST(!left);
		}
		explanation_free(&explanation);
	}
}

static void write_page(struct replay *replay)
{
	FILE *out = fopen("/dev/null", "w");

	MUST(out);
	page_write(out, replay, &(struct event_logs){ 0 }, &(struct episode_query){ .kept = 1 },
		   &(notes_t){ 0 });
	fclose(out);
}

static void run_pair(const uint8_t *data, size_t size)
{
	struct reader guest = reader_of(data, size), host = get_block(&guest);
	struct filter filter = { .vcpu = -1, .time = SPAN_ALL };
	struct analysis analysis = { 0 };
	struct pass pass = { 0 };
	struct replay replay = { 0 };
	struct plan plan = { 0 };

	if (!add_with_head(&pass.recording, 0, host) && !add_with_head(&pass.recording, 1, guest) &&
	    !solve_and_check(&pass)) {
		if (!replay_open(&replay, &pass, &filter, false) &&
		    !analyze(&analysis, &replay,
			     &(struct analysis_request){ .covers_host = true })) {
			explain_all(&replay);
			write_page(&replay);
		}
		plan_sync(&plan, &pass.solution, pass.verdicts.at, false);
	}
	plan_free(&plan);
	analysis_free(&analysis);
	replay_close(&replay);
	pass_free(&pass);
}

const struct fuzz_target pair_target = { "pair", prepare_pair, run_pair };
