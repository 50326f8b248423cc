// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <unistd.h>

#include "base/access.h"
#include "base/io.h"
#include "recording/recording.h"
#include "session/files.h"
#include "watch/store.h"

static int write_journal(const char *directory, struct journal *journal,
			 const struct session *session)
{
	journal_init(journal, directory);
	return journal_update(journal, session);
}

/* Adds it to @host's guests once its file exists. */
static int write_guest(struct remote *remote, const char *path, bool replaces,
		       struct dat_timing *host)
{
	struct dat_timing timing = { .trace_id = remote->trace_id };
	struct guest_link link = { .trace_id = remote->trace_id };

	memcpy(timing.clock, remote->clock, sizeof(timing.clock));
	snprintf(link.name, sizeof(link.name), "%s", remote->guest->name);
	if (vec_reserve(&host->guests, host->guests.count + 1) ||
	    spool_write(&remote->spool, guest_file_path(path, link.name).text, replaces, &timing) ||
	    vec_push(&host->guests, link))
		return -1;
	return write_journal(journal_directory(path).text, &remote->prober.journal,
			     &remote->prober.session);
}

int store_files(struct watcher *watcher, const char *path, bool replaces)
{
	struct dat_timing host = { .trace_id = new_trace_id() };
	struct long_text journals = journal_directory(path);
	struct recorder *recorder = watcher->recorder;
	int ret;

	recorder->request.output = path;
	clock_gettime(CLOCK_REALTIME_COARSE, &recorder->started);
	snprintf(host.clock, sizeof(host.clock), "%s",
		 clock_counts_cycles(recorder->request.clock) ? CLOCK_NAME_TSC
							      : recorder->request.clock);
	if (replaces)
		journals_remove(journals.text, NULL);
	if (make_sudo_users_directory(journals.text, 0700))
		return fail("cannot create %s: %m", journals.text);
	ret = write_journal(journals.text, &recorder->journal, &recorder->session);
	vec_for_each(remote, &watcher->remotes) {
		if (!ret && spool_has_formats(&remote->spool))
			ret = write_guest(remote, path, replaces, &host);
	}
	if (!ret)
		ret = spool_write(&watcher->spool, path, replaces, &host);
	for (size_t i = 0; ret && i < host.guests.count; i++)
		unlink(guest_file_path(path, host.guests.at[i].name).text);
	if (ret)
		journals_remove(journals.text, NULL);
	vec_free(&host.guests);
	return ret;
}

void store_remove(const struct watcher *watcher, const char *path)
{
	vec_for_each(remote, &watcher->remotes) {
		if (spool_has_formats(&remote->spool))
			unlink(guest_file_path(path, remote->guest->name).text);
	}
	unlink(path);
	journals_remove(journal_directory(path).text, NULL);
}

int capture_directory_check(const char *top)
{
	struct stat status;

	if ((make_sudo_users_directory(top, 0777) && errno != EEXIST) || stat(top, &status) ||
	    access(top, W_OK | X_OK))
		return fail("%s: %m; give a writable directory with -o", top);
	return S_ISDIR(status.st_mode) ? 0 : fail("%s is no directory; give one with -o", top);
}

struct contents {
	int64_t last_number;
	bool has_trace;
};

static int see_entry(void *context, const char *path)
{
	struct contents *contents = context;
	const char *name = basename(path);
	int64_t number;

	if (!parse_integer(name, 1, INT32_MAX, &number))
		contents->last_number = MAX(contents->last_number, number);
	contents->has_trace |= !strncmp(name, "trace", strlen("trace")) && strstr(name, ".dat");
	return 0;
}

int capture_directory_make(const char *top, bool is_numbered, char path[PATH_MAX])
{
	struct contents contents = { 0 };

	if (capture_directory_check(top))
		return -1;
	snprintf(path, PATH_MAX, "%s/", top);
	for_each_beside(path, false, see_entry, &contents);
	snprintf(path, PATH_MAX, "%s", top);
	if (!is_numbered && !contents.has_trace)
		return 0;
	do
		snprintf(path, PATH_MAX, "%s/%lld", top, (long long)++contents.last_number);
	while (make_sudo_users_directory(path, 0777) && errno == EEXIST);
	return access(path, W_OK) ? fail("cannot create %s", path) : 0;
}
