// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/access.h"
#include "base/clockname.h"
#include "base/io.h"
#include "clock/arch.h"
#include "clock/health.h"
#include "clock/leftovers.h"
#include "facts/gather.h"
#include "session/environment.h"
#include "session/recorder.h"
#include "session/unix.h"

#define WATCHDOG_TICK_NS NS_PER_S
#define EXIT_CANNOT_RUN 2
#define SIGNAL_STATUS_BASE 128

static bool host_has_event(const char *system, const char *event)
{
	return tracefs_event_file_exists(NULL, system, event, "enable");
}

static bool host_has_clock(const char *clock)
{
	char *clocks = tracefs_instance_file_read(NULL, "trace_clock", NULL);
	bool found = clocks && strstr(clocks, clock);

	free(clocks);
	return found;
}

/* The clock also goes to each guest, and one that is reached by its address may have no TSC. */
static const char *best_clock(const struct request *request, bool tsc_is_skewed)
{
	vec_for_each(guest, &request->guests) {
		if (guest_has_address(guest))
			return "local";
	}
	if (tsc_is_skewed)
		return "mono";
	return host_has_clock(CLOCK_NAME_TSC) ? CLOCK_NAME_TSC : "local";
}

int recorder_check_host(struct recorder *recorder)
{
	struct request *request = &recorder->request;
	notes_t *notes = &recorder->notes;
	int64_t skew_cycles = counter_skew_cycles();
	int ret = 0;

	if (recorder->is_host_checked)
		return 0;
	if (instance_mount_tracefs())
		return -1;
	recorder->is_host_checked = true;
	if (request->profiles & PROFILE_LATENCY && host_has_event("timer", "hrtimer_expire_entry"))
		refill_filter_find(request->refill_filter, sizeof(request->refill_filter));
	if (!request->clock)
		request->clock = best_clock(request, skew_cycles);
	if (skew_cycles)
		ret |= note(notes,
			    "the " COUNTER_NAME " differs between host CPUs by %" PRId64
			    " cycles or more; times may "
			    "be off by as much, beyond the stated error",
			    skew_cycles);
	else if (counter_is_unstable())
		ret |= note(notes, "the host's kernel has marked the " COUNTER_NAME
				   " unstable; the stated error assumes "
				   "that host CPUs agree on the time");
	if (request->follows_pids && request->profiles)
		ret |= note(
			notes,
			"-F and -P also filter the host's KVM events, which check and analyze need");
	return ret;
}

void recorder_add_host_facts(struct recorder *recorder)
{
	facts_gather_host(&recorder->session.machine_facts, "");
	recorder->journal.size = 0;
}

void recorder_add_guest_facts(struct recorder *recorder, const char *guest,
			      const struct writer *sent)
{
	facts_put_guest(&recorder->session.machine_facts, guest, (const char *)sent->bytes.at,
			sent->bytes.count);
	recorder->journal.size = 0;
}

void recorder_leave_busy_cpus(const struct recorder *recorder)
{
	struct cpu_mask pinned = { 0 };
	struct facts facts = { 0 };

	if (!facts_parse_copy(&facts, &recorder->session.machine_facts))
		facts_add_pinned_cpus(&facts, &pinned);
	leave_isolated_cpus();
	leave_cpus(&pinned);
	facts_free(&facts);
}

/* A recording goes on even if the host's other clocks cannot be read. */
void recorder_sample_clocks(struct recorder *recorder)
{
	struct sampler *sampler = &recorder->sampler;
	struct reading readings[USER_CLOCK_COUNT];
	struct clock_link link;

	if (!sampler_read_all(sampler, &link, readings) &&
	    !relations_add(&recorder->session.relations, &link, readings)) {
		recorder->session.facts.host = link.machine;
		if (!journal_update(&recorder->journal, &recorder->session))
			return;
	}
	note(&recorder->notes, "the host's other clocks were not recorded: %s", failure());
}

int recorder_prepare(struct recorder *recorder)
{
	struct long_text directory = journal_directory(recorder->request.output);

	if ((recorder->request.guests.count && tracecmd_check_agent(&recorder->tracecmd)) ||
	    (request_has_unix(&recorder->request) && tracecmd_add_unix(&recorder->tracecmd)) ||
	    recorder_check_host(recorder) ||
	    request_complete(&recorder->request, host_has_event, &recorder->notes))
		return -1;
	if (recorder->tracecmd.refusal[0] && recorder->request.guests.count)
		recorder->warn("%s, so a stock protocol will run", recorder->tracecmd.refusal);
	if (tracecmd_check_reader(&recorder->tracecmd) && note(&recorder->notes, "%s", failure()))
		return -1;
	end_leftover_recorders();
	remove_leftovers();
	if (record_files_open(&recorder->files, &recorder->request))
		return -1;
	/* Any that are there belong to the file that is about to be replaced. */
	journals_remove(directory.text, NULL);
	if (sampler_open(&recorder->sampler, recorder->request.clock, false))
		return -1;
	if (make_sudo_users_directory(directory.text, 0700) ||
	    !realpath(directory.text, recorder->journal_directory))
		return fail("cannot create %s: %m; record into a writable directory, with -o",
			    directory.text);
	journal_init(&recorder->journal, recorder->journal_directory);
	clock_gettime(CLOCK_REALTIME_COARSE, &recorder->started);
	return vec_push(&recorder->request.instances, NULL) ||
			       tracefs_state_save(&recorder->tracefs,
						  recorder->request.instances.at)
		       ? -1
		       : 0;
}

static void export_unix_paths(const struct request *request)
{
	char *lines = NULL;
	size_t size;
	FILE *text = open_memstream(&lines, &size);

	if (!text)
		return;
	fprintf(text, "%" PRId64, request->timeout_ms);
	vec_for_each(guest, &request->guests)
		fprintf(text, "\n%s", guest->unix_path ? guest->unix_path : "");
	if (!fclose(text))
		setenv(ENV_UNIX, lines, 1);
	free(lines);
}

static void become_tracecmd(struct recorder *recorder, const sigset_t *mask)
{
	sigprocmask(SIG_SETMASK, mask, NULL);
	/* If we are killed, it stops and writes its files as after Ctrl-C. */
	prctl(PR_SET_PDEATHSIG, SIGINT);
	setenv(ENV_JOURNALS, recorder->journal_directory, 1);
	setenv_number(ENV_OWNER, getppid());
	/* All that it writes holds root's view of the kernel. */
	setenv_number(ENV_UMASK, umask(S_IRWXG | S_IRWXO));
	setenv_number(ENV_TIMEOUT, recorder->request.timeout_ms);
	if (request_has_unix(&recorder->request))
		export_unix_paths(&recorder->request);
	if (recorder->request.json)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	tracecmd_exec(&recorder->tracecmd, recorder->request.argv.at, recorder->request.sources);
	recorder->warn("%s", failure());
	_exit(EXIT_CANNOT_RUN);
}

/* Returns trace-cmd's wait status. */
static int supervise(struct recorder *recorder, pid_t child, const sigset_t *signals)
{
	int64_t interval_ns = recorder->request.interval_ms * NS_PER_MS;
	int64_t look_ns = 0,
		sample_ns = interval_ns > 0 ? monotonic_ns() + interval_ns : TIME_LIMIT;
	int status = 0;

	recorder->watchdog = (struct watchdog){ .pid = child,
						.request = &recorder->request,
						.warn = recorder->warn };
	while (!waitpid(child, &status, WNOHANG)) {
		int64_t now_ns = monotonic_ns(), wait_ns;
		siginfo_t info;

		if (now_ns >= sample_ns) {
			recorder_sample_clocks(recorder);
			sample_ns = monotonic_ns() + interval_ns;
		}
		if (now_ns >= look_ns) {
			watchdog_look(&recorder->watchdog);
			look_ns = now_ns + WATCHDOG_TICK_NS;
		}
		wait_ns = MIN(look_ns, sample_ns) - now_ns;
		/* The terminal's own Ctrl-C has reached trace-cmd as well. */
		if (sigtimedwait(signals, &info,
				 &(struct timespec){ wait_ns / NS_PER_S, wait_ns % NS_PER_S }) >
			    0 &&
		    info.si_signo != SIGCHLD &&
		    !(info.si_signo == SIGINT && info.si_code == SI_KERNEL))
			kill(child, SIGINT);
	}
	return status;
}

static bool has_reached_guest(const struct recorder *recorder)
{
	sessions_t sessions = { 0 };
	bool has_reached =
		!journals_load(recorder->journal_directory, &sessions) && sessions.count > 1;

	sessions_free(&sessions);
	return has_reached;
}

/* Signals are still blocked, so a second Ctrl-C does not leave this half done. */
static void clean_up(struct recorder *recorder, bool has_failed)
{
	/* Until trace-cmd gets that far, what the kernel's buffers hold is the user's. */
	bool has_traced = end_leftover_recorders() || (has_failed && has_reached_guest(recorder));
	int rescued = 1;

	remove_leftovers();
	if (has_failed)
		rescued = record_files_rescue(&recorder->files, has_traced);
	if (rescued < 0)
		recorder->warn("the host's trace could not be saved: %s", failure());
	recorder->has_host_trace = rescued > 0;
	record_files_close(&recorder->files);
	if (recorder->request.keeps_tracing && !has_failed)
		tracefs_state_forget(&recorder->tracefs);
	else
		tracefs_state_restore(&recorder->tracefs);
}

static int run_tracecmd(struct recorder *recorder)
{
	sigset_t signals, mask;
	int status;
	pid_t child;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	recorder_add_host_facts(recorder);
	recorder_sample_clocks(recorder);
	setenv(ENV_CPUS, cpu_mask_text(allowed_cpus()).text, 1);
	recorder_leave_busy_cpus(recorder);
	child = fork();
	if (!child)
		become_tracecmd(recorder, &mask);
	status = child < 0 ? W_EXITCODE(EXIT_CANNOT_RUN, 0) : supervise(recorder, child, &signals);
	if (child < 0)
		recorder->warn("fork: %m");
	recorder_add_host_facts(recorder);
	recorder_sample_clocks(recorder);
	sampler_close(&recorder->sampler);
	clean_up(recorder, status);
	while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS_BASE + WTERMSIG(status);
}

/* trace-cmd's own messages are often a bare error number. */
static void explain_failure(struct recorder *recorder, int status)
{
	const struct request *request = &recorder->request;
	sessions_t sessions = { 0 };

	recorder->warn("trace-cmd failed with status %d; %s", status,
		       recorder->has_host_trace ? "the host's trace is kept"
						: "nothing was recorded");
	journals_load(recorder->journal_directory, &sessions);
	vec_for_each(guest, &request->guests) {
		bool is_cid = !guest->peer[strspn(guest->peer, "0123456789")];
		const struct session_facts *facts = NULL;

		vec_for_each(session, &sessions) {
			if (session->facts.peer[0] &&
			    !strcmp(request_guest_name(request, session->facts.peer), guest->name))
				facts = &session->facts;
		}
		if (facts && facts->failure[0])
			recorder->warn("guest %s: %s", guest->name, facts->failure);
		else if (facts)
			recorder->warn(
				"guest %s was reached; if it did not start tracing, its agent's output says why "
				"(an unknown event or clock?)",
				guest->name);
		else if (!is_cid && request->guests.count > 1 && sessions.count > 1)
			/* A session names its peer by CID or address, so one of them may be this
			 * guest's. */
			recorder->warn(
				"guest %s may not have been reached; give it as NAME@CID to know",
				guest->name);
		else if (status < SIGNAL_STATUS_BASE || status > SIGNAL_STATUS_BASE + NSIG)
			recorder->warn(
				"guest %s was never probed; is its agent running and free?%s%s%s",
				guest->name, is_cid ? " Try: tracesync doctor " : "",
				guest->unix_path ? UNIX_PREFIX : "",
				guest->unix_path ? guest->unix_path
				: is_cid	 ? guest->peer
						 : "");
	}
	sessions_free(&sessions);
	if (!recorder->has_host_trace)
		journals_remove(recorder->journal_directory, NULL);
}

int recorder_run(struct recorder *recorder)
{
	int status = run_tracecmd(recorder);

	if (status)
		explain_failure(recorder, status);
	return status;
}

void recorder_free(struct recorder *recorder)
{
	record_files_close(&recorder->files);
	tracefs_state_forget(&recorder->tracefs);
	sampler_close(&recorder->sampler);
	session_free(&recorder->session);
	notes_free(&recorder->notes);
	vec_free(&recorder->watchdog.cut);
	request_free(&recorder->request);
}
