// SPDX-License-Identifier: LGPL-2.1-or-later
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/access.h"
#include "base/io.h"
#include "sync/commit.h"
#include "sync/confined.h"

#define EXIT_WITHOUT_SUMMARY 3
#define NOBODY 65534
#define CHILD_MEMORY_BYTES ((rlim_t)2 << 30)
#define CHILD_CPU_BASE_S 120
#define CHILD_BYTES_PER_CPU_S (1 << 20)
#define CHILD_SPILL_FACTOR 64
#define MESSAGE_BYTES_MAX ((size_t)1 << 30)

struct input {
	char *path;
	int fd;
};

struct confined {
	const struct recorder *recorder;
	progress_fn progress;
	summary_fn summarize;
	const void *context;
	VEC(struct input) inputs; /* the host's first */
	uint64_t bytes;
	struct pass pass;
	int channel;
};

static int add_if_fresh(struct confined *confined, const char *path)
{
	struct timespec started = confined->recorder->started;
	struct stat status;
	struct input *input;

	if (stat(path, &status) || status.st_mtim.tv_sec < started.tv_sec ||
	    (status.st_mtim.tv_sec == started.tv_sec && status.st_mtim.tv_nsec < started.tv_nsec))
		return 0;
	input = vec_add(&confined->inputs);
	if (!input)
		return -1;
	*input = (struct input){ strdup(path), open_trace_file(path, true) };
	confined->bytes += status.st_size;
	/* trace-cmd may have found another name for a guest than the command line gave. */
	if (input->fd >= 0)
		keep_for_sudo_user(input->fd);
	return input->fd < 0 ? -1 : input->path ? 0 : fail("out of memory");
}

static int add_if_guest(void *confined, const char *path)
{
	const char *host = ((struct confined *)confined)->recorder->request.output;
	const char *extension = host + path_stem_length(host);

	return has_guest_prefix(path, host) && strlen(path) > strlen(host) &&
			       !strcmp(path + strlen(path) - strlen(extension), extension)
		       ? add_if_fresh(confined, path)
		       : 0;
}

/* The host's file, and those named like its guests' that this run wrote. */
static int open_inputs(struct confined *confined)
{
	const char *output = confined->recorder->request.output;

	if (add_if_fresh(confined, output))
		return -1;
	if (!confined->inputs.count)
		return fail("trace-cmd wrote no %s, since nothing was recorded on the host; "
			    "give the host an event with -e, before -A",
			    output);
	return for_each_beside(output, true, add_if_guest, confined);
}

static int confine(uint64_t bytes)
{
	const struct {
		int resource;
		rlim_t value;
	} limits[] = {
		{ RLIMIT_DATA, CHILD_MEMORY_BYTES },
		{ RLIMIT_CPU, CHILD_CPU_BASE_S + bytes / CHILD_BYTES_PER_CPU_S },
		{ RLIMIT_FSIZE, CHILD_MEMORY_BYTES + bytes * CHILD_SPILL_FACTOR },
		{ RLIMIT_CORE, 0 },
	};

	/* A limit that is already lower stays. */
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		setrlimit(limits[i].resource, &(struct rlimit){ limits[i].value, limits[i].value });
	if (!geteuid() && (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) ||
			   setresuid(NOBODY, NOBODY, NOBODY)))
		return fail("cannot give up root's privileges: %m");
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL)
		       ? fail("prctl: %m")
		       : 0;
}

static int send_changes(struct confined *confined, const struct plan *plan)
{
	struct writer message = WRITER_INIT;
	bool committed = false;

	put_uint(&message, 4, plan->spent_journals.count);
	vec_for_each(index, &plan->spent_journals)
		put_uint(&message, 4, *index);
	put_uint(&message, 4, plan->changes.count);
	vec_for_each(change, &plan->changes) {
		put_uint(&message, 4, change->fd);
		dat_patch_put(&message, &change->patch);
	}
	if (!message.failed &&
	    write(confined->channel, message.bytes.at, message.bytes.count) > 0 &&
	    !shutdown(confined->channel, SHUT_WR))
		committed = read(confined->channel, &committed, 1) == 1;
	vec_free(&message.bytes);
	return committed ? 0 : -1;
}

static int report(const struct confined *confined)
{
	confined->recorder->warn("%s", failure());
	return -1;
}

/* A watcher that is still armed has its buffers and its guests' connections open. */
static void close_other_files(const struct confined *confined)
{
	int last = confined->channel;

	vec_for_each(input, &confined->inputs)
		last = MAX(last, input->fd);
	for (int fd = STDERR_FILENO + 1; fd < last; fd++) {
		bool is_needed = fd == confined->channel;

		vec_for_each(input, &confined->inputs)
			is_needed |= fd == input->fd;
		if (!is_needed)
			close(fd);
	}
	closefrom(last + 1);
}

static int run_child(struct confined *confined)
{
	struct pass *pass = &confined->pass;
	struct recording *recording = &pass->recording;
	struct plan plan = { 0 };

	close_other_files(confined);
	if (confine(confined->bytes))
		return report(confined);
	vec_for_each(input, &confined->inputs) {
		bool is_guest = input != confined->inputs.at;

		if (recording_add(recording, input->path, input->fd, is_guest) &&
		    (!is_guest || note(&recording->notes, "%s", failure())))
			return report(confined);
	}
	recording_link_guests(recording);
	confined->progress(recording_event_bytes(recording));
	if (pass_solve(pass, confined->recorder->request.sources) ||
	    pass_check(pass, CHECK_DEFAULTS) ||
	    plan_sync(&plan, &pass->solution, pass->verdicts.at, false))
		return report(confined);
	/* The parent says why, if it cannot commit. */
	return send_changes(confined, &plan) ? -1
					     : confined->summarize(confined->context, pass, &plan);
}

static int commit_message(struct confined *confined, struct reader *message)
{
	const sessions_t *sessions = &confined->pass.recording.sessions;
	struct plan plan = { 0 };
	int ret = 0;

	for (size_t count = get_count(message, 4, sessions->count); !ret && count; count--)
		ret = vec_push(&plan.spent_journals, get_uint(message, 4) % sessions->count);
	for (size_t count = get_count(message, 4, confined->inputs.count); !ret && count; count--) {
		struct dat_change *change = vec_add(&plan.changes);
		int fd = (int)get_uint(message, 4);

		ret = change ? dat_patch_get(message, &change->patch) : -1;
		vec_for_each(input, &confined->inputs) {
			if (!ret && input->fd == fd)
				*change = (struct dat_change){ input->path, fd, change->patch };
		}
		if (!ret && !change->path)
			ret = fail("a planned change is for no file of ours");
	}
	if (!ret)
		ret = plan_commit(&plan, sessions, confined->recorder->request.output, NULL);
	plan_free(&plan);
	return ret;
}

/* Returns the child's status, or -1 if nothing was committed. */
static int serve_child(struct confined *confined, pid_t child)
{
	struct writer message = WRITER_INIT;
	int ret = read_all(confined->channel, &message, MESSAGE_BYTES_MAX), status;
	struct reader reader = reader_of(message.bytes.at, message.bytes.count);
	bool planned = message.bytes.count;

	if (ret > 0)
		failure_set("the planned changes are too large");
	if (ret || (planned && commit_message(confined, &reader)))
		ret = report(confined);
	else if (planned)
		send(confined->channel, "", 1, MSG_NOSIGNAL);
	vec_free(&message.bytes);
	close(confined->channel);
	if (waitpid(child, &status, 0) < 0)
		return -1;
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
		confined->recorder->warn(
			"reading the files ended with %s; a guest's file may be hostile",
			strsignal(WTERMSIG(status)));
	return ret || !planned	   ? -1
	       : WIFEXITED(status) ? WEXITSTATUS(status)
				   : EXIT_WITHOUT_SUMMARY;
}

static int run_pass(struct confined *confined)
{
	const struct request *request = &confined->recorder->request;
	int channels[2], status;
	pid_t child;

	if (open_inputs(confined) ||
	    journals_load(journal_directory(request->output).text,
			  &confined->pass.recording.sessions) ||
	    (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channels) &&
	     fail("socketpair: %m")))
		return report(confined);
	fflush(NULL);
	child = fork();
	confined->channel = channels[!child];
	close(channels[!!child]);
	if (child < 0) {
		failure_set("fork: %m");
		return report(confined);
	}
	if (child)
		return serve_child(confined, child);
	status = run_child(confined);
	fflush(NULL);
	_exit(status);
}

int confined_pass(const struct recorder *recorder, progress_fn progress, summary_fn summarize,
		  const void *context)
{
	struct confined confined = { recorder, progress, summarize, context, .channel = -1 };
	int status = run_pass(&confined);

	if (status < 0 && confined.inputs.count)
		recorder->warn("the recording is kept; to finish, run: tracesync sync %s",
			       quoted(recorder->request.output).text);
	vec_for_each(input, &confined.inputs) {
		free(input->path);
		close(input->fd);
	}
	vec_free(&confined.inputs);
	pass_free(&confined.pass);
	return status;
}
