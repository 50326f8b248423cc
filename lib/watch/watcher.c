// SPDX-License-Identifier: LGPL-2.1-or-later
#include <libgen.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "session/environment.h"
#include "session/transport.h"
#include "watch/machines.h"
#include "watch/signals.h"
#include "watch/stalls.h"

/* Waiting for a guest that is away must not hold up the others' triggers for long. */
#define RETURN_CONNECT_NS (250 * NS_PER_MS)
#define RETURN_GREETING_NS (2 * NS_PER_S)

/* A start probes every CPU, so one that fails is not tried again at each heartbeat. */
#define RESTART_NS (300 * NS_PER_S)

/* The host stops last, so that its trace covers the guests'. But it does not wait long for them. */
#define STOP_GRACE_MS 200

/* Beyond its buffers, for a machine's formats and symbols. */
#define NAMES_BYTES_MAX ((uint64_t)80 << 20)

/* The spools and the files that are made from them fit in this part of the free space. */
#define DISK_PART 3

static int machine_of(const struct watcher *watcher, const struct remote *remote)
{
	return (int)(remote - watcher->remotes.at) + 1;
}

int64_t work_timeout_ns(const struct request *request)
{
	return MAX(request->timeout_ms, request->keep_ns ? DEFAULT_TIMEOUT_MS : 0) * NS_PER_MS;
}

static uint64_t dump_bytes_max(const struct request *request)
{
	return request->max_bytes + request->max_bytes / 4 + NAMES_BYTES_MAX;
}

static int open_spool(const struct watcher *watcher, struct spool *spool,
		      const struct dat_layout *layout)
{
	const struct request *request = &watcher->recorder->request;
	char path[PATH_MAX], *directory;
	struct statvfs disk;

	if (request->keep_ns)
		return spool_open(spool, open_unnamed(NULL), layout, dump_bytes_max(request));
	snprintf(path, sizeof(path), "%s", request->output);
	directory = dirname(path);
	if (statvfs(directory, &disk))
		return fail("%s: %m; record into a writable directory, with -o", request->output);
	/* A file system without a size says 0. */
	return spool_open(spool, open_unnamed(directory), layout,
			  disk.f_blocks ? disk.f_bavail * disk.f_frsize / DISK_PART /
						  (request->guests.count + 1)
					: UINT64_MAX);
}

int watcher_open(struct watcher *watcher)
{
	const struct request *request = &watcher->recorder->request;
	sigset_t signals = ending_signals();

	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, &watcher->old_mask);
	watcher->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (watcher->signal_fd < 0)
		return fail("signalfd: %m");
	if (recorder_check_host(watcher->recorder) ||
	    vec_extend(&watcher->remotes, request->guests.count))
		return -1;
	remove_leftovers();
	return 0;
}

static void forget_capture(struct watcher *watcher)
{
	vec_for_each(remote, &watcher->remotes)
		remote_close(remote);
	spool_close(&watcher->spool);
	session_free(&watcher->recorder->session);
	watcher->recorder->session = (struct session){ 0 };
	watcher->recorder->journal = (struct journal){ 0 };
	watcher->facts_at_look[0] = 0;
}

void watcher_disarm(struct watcher *watcher)
{
	vec_for_each(remote, &watcher->remotes) {
		remote_hang_up(remote);
		if (remote->has_prober)
			sampler_close(&remote->prober.sampler);
	}
	tracer_close(&watcher->tracer);
	sampler_close(&watcher->recorder->sampler);
}

void watcher_close(struct watcher *watcher)
{
	struct signalfd_siginfo info;

	watcher_disarm(watcher);
	forget_capture(watcher);
	vec_free(&watcher->remotes);
	if (watcher->command)
		kill(watcher->command, SIGTERM);
	while (read(watcher->signal_fd, &info, sizeof(info)) > 0)
		;
	close(watcher->signal_fd);
	sigprocmask(SIG_SETMASK, &watcher->old_mask, NULL);
}

void drop_guest(struct watcher *watcher, struct remote *remote)
{
	note(&watcher->recorder->notes, "guest %s was lost: %s", remote->guest->name, failure());
	remote_hang_up(remote);
	/* A part of a dump would lack whole CPUs, and nothing would say so. */
	if (watcher->recorder->request.keep_ns)
		spool_close(&remote->spool);
}

/* Returns -1 only the first time. */
static int miss_guest(struct watcher *watcher, struct remote *remote)
{
	const char *name = remote->guest->name;

	failure_set("guest %s: %s", name, failure());
	if (watcher->was_armed)
		watcher->recorder->warn("%s; it will be watched when it returns", failure());
	remote_close(remote);
	return watcher->was_armed ? 0 : -1;
}

static int reach(struct watcher *watcher, struct remote *remote, int64_t connect_ns,
		 int64_t greeting_ns)
{
	const struct requested_guest *guest =
		&watcher->recorder->request.guests.at[remote - watcher->remotes.at];

	return remote_greet(remote, guest, transport_connect(guest, connect_ns), greeting_ns);
}

int watcher_connect(struct watcher *watcher, int64_t timeout_ns)
{
	if (watcher->was_armed)
		timeout_ns = RETURN_GREETING_NS;
	forget_capture(watcher);
	vec_for_each(remote, &watcher->remotes) {
		if (reach(watcher, remote, timeout_ns, timeout_ns) && miss_guest(watcher, remote))
			return -1;
	}
	return 0;
}

int take_guest_facts(struct watcher *watcher, struct remote *remote)
{
	struct writer sent = WRITER_INIT;
	int ret = remote_fetch_facts(remote, &sent);

	if (!ret)
		recorder_add_guest_facts(watcher->recorder, remote->guest->name, &sent);
	vec_free(&sent.bytes);
	return ret;
}

static int prepare_guest(struct watcher *watcher, struct remote *remote)
{
	const struct request *request = &watcher->recorder->request;
	struct prober_settings settings = { .clock = watcher->recorder->sampler.machine.clock,
					    .sources = request->sources,
					    .timeout_ns = work_timeout_ns(request) };

	return remote_prepare(remote, settings) || take_guest_facts(watcher, remote) ||
			       open_spool(watcher, &remote->spool, &remote->layout) ||
			       remote_probe(remote, false)
		       ? -1
		       : 0;
}

static int ask_start(struct watcher *watcher, struct remote *remote)
{
	struct trace_settings settings;
	int ret = request_settings(&watcher->recorder->request, machine_of(watcher, remote),
				   &settings) ||
		  remote_ask_start(remote, &settings);

	vec_free(&settings.choices);
	return ret ? -1 : 0;
}

/* They say what will be missing from a capture, so they cannot wait for one. */
static void warn_of(const struct watcher *watcher, const struct remote *remote, notes_t *notes)
{
	vec_for_each(text, notes)
		watcher->recorder->warn("warning: %s%s: %s", remote ? "guest " : "the host",
					remote ? remote->guest->name : "", *text);
	notes_free(notes);
}

static int await_start(struct watcher *watcher, struct remote *remote)
{
	notes_t notes = { 0 };
	int ret = remote_await_start(remote, &notes);

	warn_of(watcher, remote, &notes);
	return ret;
}

void take_in(struct watcher *watcher, struct remote *remote)
{
	const char *name = remote->guest->name;

	if (monotonic_ns() < remote->retry_ns)
		return;
	if (reach(watcher, remote, RETURN_CONNECT_NS, RETURN_GREETING_NS)) {
		remote_close(remote);
	} else if (prepare_guest(watcher, remote) || ask_start(watcher, remote) ||
		   await_start(watcher, remote)) {
		watcher->recorder->warn(
			"guest %s is back, but cannot be watched: %s; the next try is in %s", name,
			failure(), duration_text(RESTART_NS, 0).text);
		remote_close(remote);
		remote->retry_ns = monotonic_ns() + RESTART_NS;
	} else {
		watcher->recorder->warn("guest %s is back, and is being watched", name);
	}
}

static int start_all(struct watcher *watcher, notes_t *notes)
{
	struct recorder *recorder = watcher->recorder;
	struct tracer *tracer = &watcher->tracer;

	if (request_settings(&recorder->request, 0, &tracer->settings) ||
	    tracer_start(tracer, recorder->sampler.machine.clock, notes))
		return fail("the host: %s", failure());
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected && ask_start(watcher, remote) &&
		    miss_guest(watcher, remote))
			return -1;
	}
	if (tracer_settle(tracer, notes))
		return fail("the host: %s", failure());
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected && await_start(watcher, remote) &&
		    miss_guest(watcher, remote))
			return -1;
	}
	return 0;
}

int watcher_arm(struct watcher *watcher)
{
	struct recorder *recorder = watcher->recorder;
	struct dat_layout layout = dump_layout();
	notes_t notes = { 0 };
	int ret;

	if (sampler_open(&recorder->sampler, recorder->request.clock, false) ||
	    open_spool(watcher, &watcher->spool, &layout))
		return -1;
	recorder_add_host_facts(recorder);
	recorder_sample_clocks(recorder);
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected && prepare_guest(watcher, remote) &&
		    miss_guest(watcher, remote))
			return -1;
	}
	ret = start_all(watcher, &notes);
	warn_of(watcher, NULL, &notes);
	ret = ret ?: stalls_check(watcher);
	watcher->was_armed = true;
	watcher->armed_mono_ns = monotonic_ns();
	return ret;
}

/* The kernel's counts fit the pages only once it has stopped, and if none were dropped. */
static unsigned int wanted_by(const struct spool *spool, const struct watcher *watcher,
			      bool with_names)
{
	unsigned int flags = spool_has_formats(spool) ? 0 : DUMP_FORMATS;

	if (!with_names)
		return flags;
	flags |= spool_has_part(spool, PART_KALLSYMS) ? 0 : DUMP_SYMBOLS;
	flags |= watcher->tracer.is_running || spool->dropped_bytes ? 0 : DUMP_COUNTS;
	return flags | DUMP_TASK_NAMES;
}

int fetch_all(struct watcher *watcher, bool with_names)
{
	if (dump_ring(&watcher->tracer.ring, &watcher->tracer.markers,
		      wanted_by(&watcher->spool, watcher, with_names), spool_put,
		      &watcher->spool) ||
	    spool_flush(&watcher->spool))
		return fail("the host: %s", failure());
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected &&
		    remote_fetch(remote, wanted_by(&remote->spool, watcher, with_names),
				 dump_bytes_max(&watcher->recorder->request)))
			drop_guest(watcher, remote);
	}
	return 0;
}

static void stop_all(struct watcher *watcher)
{
	int64_t grace_end_ns = monotonic_ns() + STOP_GRACE_MS * NS_PER_MS;

	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected && remote_ask(remote, WIRE_STOP))
			drop_guest(watcher, remote);
	}
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected)
			poll(&(struct pollfd){ remote->wire.fd, POLLIN, 0 }, 1,
			     (int)(MAX(grace_end_ns - monotonic_ns(), 0) / NS_PER_MS));
	}
	if (!watcher->triggering_guest)
		watcher->tracer.trigger = watcher->trigger;
	tracer_stop(&watcher->tracer);
	/* A guest that hung may yet come back, and its side is then the more telling. */
	vec_for_each(remote, &watcher->remotes) {
		if (remote->is_connected &&
		    remote_await(remote, WIRE_STOP,
				 watcher->recorder->request.timeout_ms * NS_PER_MS))
			drop_guest(watcher, remote);
	}
}

/* The traces come first: the task that caused the spike may keep a probe off its CPU for ever. */
int watcher_look(struct watcher *watcher)
{
	watcher->facts_at_look[1] = watcher->recorder->session.machine_facts.bytes.count;
	recorder_add_host_facts(watcher->recorder);
	if (fetch_all(watcher, true))
		return -1;
	recorder_sample_clocks(watcher->recorder);
	vec_for_each(remote, &watcher->remotes) {
		if (!remote->is_connected || (!take_guest_facts(watcher, remote) &&
					      !remote_probe(remote, watcher->tracer.is_running)))
			continue;
		note(&watcher->recorder->notes,
		     "guest %s: its trace is whole, but the probes after it failed (%s), so its error may be wider",
		     remote->guest->name, failure());
		remote_hang_up(remote);
	}
	return 0;
}

int watcher_collect(struct watcher *watcher)
{
	stop_all(watcher);
	return watcher_look(watcher);
}

/* The facts of the look before this one stay, since the pages that stay start there. */
void watcher_drop_older(struct watcher *watcher)
{
	struct writer *facts = &watcher->recorder->session.machine_facts;
	size_t dropped = watcher->facts_at_look[0];

	facts->bytes.count -= dropped;
	memmove(facts->bytes.at, facts->bytes.at + dropped, facts->bytes.count);
	watcher->facts_at_look[0] = watcher->facts_at_look[1] - dropped;
	watcher->recorder->journal = (struct journal){ 0 };
	spool_drop_older(&watcher->spool);
	vec_for_each(remote, &watcher->remotes) {
		remote->prober.journal = (struct journal){ 0 };
		spool_drop_older(&remote->spool);
	}
}

bool watcher_pause(struct watcher *watcher)
{
	struct signalfd_siginfo info = { .ssi_signo = SIGCHLD };

	while (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGPIPE) {
		poll(&(struct pollfd){ watcher->signal_fd, POLLIN, 0 }, 1, -1);
		(void)!read(watcher->signal_fd, &info, sizeof(info));
	}
	return info.ssi_signo == SIGUSR1;
}
