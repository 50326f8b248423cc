// SPDX-License-Identifier: LGPL-2.1-or-later
/* The targets that read the frames of our own connection. Neither touches tracefs. */
#include <sys/socket.h>
#include <unistd.h>

#include "../sim/datfile.h"
#include "../unit/peer.h"
#include "base/io.h"
#include "fuzz.h"
#include "recording/recording.h"
#include "watch/remote.h"

#define FRAMES_BYTES_MAX 100000

static char output[PATH_MAX];

static void prepare_fetch(const char *scratch)
{
	struct writer frames = WRITER_INIT;

	snprintf(output, sizeof(output), "%s/fetched.dat", scratch);
	put_hello(&frames, 4096, 2);
	put_trigger(&frames, "a marker");
	put_uint(&frames, 8, 0x7473796e00010013);
	put_uint(&frames, 4, 13);
	put_uint(&frames, 8, 1408);
	put_string(&frames, "note");
	for (int part = 0; part < PART_COUNT; part++)
		put_data(&frames, part, NULL, 8);
	put_data(&frames, 15, "CPU: 0\nentries: 1\n", 19);
	put_data(&frames, 17, NULL, 4096);
	put_empty_frame(&frames, 22);
	add_seed(frames.bytes.at, frames.bytes.count);
	vec_free(&frames.bytes);
}

static void run_fetch(const uint8_t *data, size_t size)
{
	static const struct requested_guest guest;
	static struct remote remote;
	notes_t notes = { 0 };
	int fds[2];

	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	MUST(write(fds[1], data, MIN(size, FRAMES_BYTES_MAX)) >= 0 && !shutdown(fds[1], SHUT_WR));
	remote.may_trigger = !remote_greet(&remote, &guest, fds[0], NS_PER_S);
	if (remote.may_trigger && !remote_await_start(&remote, &notes) &&
	    !spool_open(&remote.spool, open_unnamed(NULL), &remote.layout, 1 << 20) &&
	    !remote_fetch(&remote, DUMP_FORMATS | DUMP_TASK_NAMES, 1 << 20)) {
		MUST(!spool_write(&remote.spool, output, true,
				  &(struct dat_timing){ .trace_id = 1, .clock = "local" }));
		dat_close(dat_open(open_trace_file(output, false), output));
	}
	for (const char *at = remote.trigger.text; *at; at++)
		MUST((unsigned char)*at >= ' ' && *at != 0x7f);
	notes_free(&notes);
	remote_close(&remote);
	close(fds[1]);
}

const struct fuzz_target fetch_target = { "fetch", prepare_fetch, run_fetch };

static void prepare_settings(const char *scratch)
{
	struct trace_settings settings = { .keep_ns = NS_PER_S,
					   .buffer_kb = 64,
					   .max_bytes = 1 << 20 };
	struct writer bytes = WRITER_INIT;

	(void)scratch;
	for (enum choice_kind kind = 0; kind < CHOICE_KINDS; kind++) {
		struct choice choice = { kind, "sched:sched_*", "pid == 1", 1000 };

		if (kind == CHOOSE_STACK)
			strcpy(choice.filter, "stacktrace if pid == 1");
		MUST(!settings_add(&settings, &choice));
	}
	settings_put(&bytes, &settings);
	add_seed(bytes.bytes.at, bytes.bytes.count);
	vec_free(&bytes.bytes);
	vec_free(&settings.choices);
}

static void run_settings(const uint8_t *data, size_t size)
{
	struct reader reader = reader_of(data, size);
	struct trace_settings settings = { 0 };

	settings_get(&reader, &settings);
	vec_for_each(choice, &settings.choices) {
		MUST(choice->kind > TRIGGER_EVENT ||
		     (!strchr(choice->text, '.') &&
		      strchr(choice->text, '/') == strrchr(choice->text, '/')));
		MUST(choice->kind != TRIGGER_WAKEUP || !strchr(choice->text, '"'));
	}
	vec_free(&settings.choices);
}

const struct fuzz_target settings_target = { "settings", prepare_settings, run_settings };
