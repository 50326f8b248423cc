// SPDX-License-Identifier: LGPL-2.1-or-later
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "pass/fileset.h"
#include "vcpu/hostscan.h"

#define NEIGHBOURS_MAX 4096

int open_trace_file(const char *path, bool for_writing)
{
	/* O_NONBLOCK, so that a FIFO is refused rather than waited for. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat opened, named;

	if (fd < 0)
		return fail("%s: %m", path);
	/* The writer that held the lock may have replaced the file. */
	if (for_writing &&
	    ((flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) || fstat(fd, &opened) ||
	     stat(path, &named) || opened.st_ino != named.st_ino)) {
		close(fd);
		return fail("%s: another tracesync is changing it; wait for that one to end", path);
	}
	return fd;
}

static void trace_close(struct trace *trace)
{
	dat_close(trace->file);
	dat_timing_free(&trace->timing);
	stored_free(&trace->stored);
}

static void drop_our_options(dat_options_t *options)
{
	size_t kept = 0;

	vec_for_each(option, options) {
		if (option->id == OPTION_TRACESYNC)
			free(option->data);
		else
			options->at[kept++] = *option;
	}
	options->count = kept;
}

static int trace_open(struct trace *trace, const char *path, int fd, bool distrust)
{
	const struct dat_option *ours;

	*trace = (struct trace){ .file = fd < 0 ? NULL : dat_open(fd, path) };
	if (!trace->file)
		return -1;
	if (distrust)
		drop_our_options(&trace->file->options);
	ours = dat_find_option(&trace->file->options, OPTION_TRACESYNC);
	if (ours && stored_parse(ours->data, ours->size, &trace->stored))
		failure_set("%s: %s", path, failure());
	else if (!dat_timing_read(trace->file, &trace->file->options, &trace->timing))
		return 0;
	trace_close(trace);
	return -1;
}

int fileset_add(struct fileset *set, const char *path, int fd, bool distrust)
{
	struct trace trace;

	if (trace_open(&trace, path, fd, distrust))
		return -1;
	if (set->traces.count > GUESTS_MAX ? fail("more than %d guests", GUESTS_MAX)
					   : vec_push(&set->traces, trace)) {
		trace_close(&trace);
		return -1;
	}
	return 0;
}

bool fileset_holds(const struct fileset *set, const char *path)
{
	vec_for_each(trace, &set->traces) {
		if (is_same_path(path, trace->file->path))
			return true;
	}
	return false;
}

static int add_path(struct fileset *set, const char *path)
{
	if (fileset_holds(set, path))
		return 0;
	return fileset_add(set, path, open_trace_file(path, set->for_writing), false);
}

const struct guest_link *trace_link(const struct trace *host, const struct trace *guest)
{
	return guest->timing.trace_id ? dat_find_guest(&host->timing, guest->timing.trace_id)
				      : NULL;
}

bool trace_stored_applies(const struct trace *host, const struct trace *guest)
{
	return host->timing.trace_id && guest->stored.host_trace_id == host->timing.trace_id &&
	       stored_generation(&guest->stored, guest->timing.trace_id);
}

static bool is_guest_of(const struct trace *guest, const struct trace *host)
{
	return trace_link(host, guest) ||
	       (host->timing.trace_id &&
		guest->timing.shift.peer_trace_id == host->timing.trace_id);
}

size_t path_stem_length(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	return dot && dot != name ? (size_t)(dot - path) : strlen(path);
}

bool fileset_has_trace_id(const struct fileset *set, uint64_t trace_id)
{
	vec_for_each(trace, &set->traces) {
		if (trace->timing.trace_id == trace_id)
			return true;
	}
	return false;
}

/* Whether @path is a guest of the set's first file or, with @want_host, its host. */
static bool belongs(const struct fileset *set, const char *path, bool want_host)
{
	struct trace other;
	bool found;

	if (trace_open(&other, path, open_trace_file(path, false), true))
		return false;
	found = want_host ? is_guest_of(set->traces.at, &other)
			  : is_guest_of(&other, set->traces.at);
	found &= !fileset_has_trace_id(set, other.timing.trace_id);
	trace_close(&other);
	return found;
}

/* Names like trace-cmd's come first, so that of a file and its backup the file is taken. */
static int add_neighbours(struct fileset *set, bool want_host)
{
	const char *known = set->traces.at[0].file->path, *name = basename(known);
	const char *extension = known + path_stem_length(known);
	size_t before = set->traces.count, stem = extension - name;
	struct dirent **entries;
	char path[PATH_MAX];
	int count, ret = 0;

	snprintf(path, sizeof(path), "%.*s.", (int)(name - known), known);
	count = scandir(path, &entries, NULL, alphasort);
	for (int like_ours = 1; like_ours >= 0; like_ours--) {
		for (int i = 0; !ret && i < MIN(count, NEIGHBOURS_MAX); i++) {
			const char *entry = entries[i]->d_name,
				   *ending = entry + path_stem_length(entry);

			snprintf(path, sizeof(path), "%.*s%s", (int)(name - known), known, entry);
			if (like_ours == (!strncmp(entry, name, stem) && entry[stem] == '-') &&
			    (!strcmp(ending, extension) || !strcmp(ending, ".dat") ||
			     (like_ours && !*extension)) &&
			    (!want_host || set->traces.count == before) &&
			    belongs(set, path, want_host))
				ret = add_path(set, path);
		}
	}
	for (int i = 0; i < count; i++)
		free(entries[i]);
	if (count >= 0)
		free(entries);
	return ret;
}

/* How much a file looks like the host, from its options alone. */
static int host_likeness(const struct fileset *set, const struct trace *trace)
{
	vec_for_each(other, &set->traces) {
		if (other != trace && is_guest_of(trace, other))
			return 0;
	}
	return trace->timing.guests.count ? 2 : !trace->timing.shift.cpus.count;
}

static int runs_guests(const struct trace *trace)
{
	struct host_timeline timeline = { 0 };
	struct spill spill;
	int ret;

	spill_open(&spill);
	ret = host_scan(&timeline, trace->file, &spill) ? -1 : host_has_gaps(&timeline);
	host_timeline_free(&timeline);
	spill_close(&spill);
	return ret;
}

static int put_host_first(struct fileset *set)
{
	struct trace *host = NULL, *first = NULL, swapped;
	int best = 0, rivals = 0;

	vec_for_each(trace, &set->traces) {
		int likeness = host_likeness(set, trace);

		rivals = likeness > best ? 0 : rivals + (likeness == best);
		first = likeness > best ? trace : first;
		best = MAX(best, likeness);
	}
	if (!first)
		return fail("%s is a guest's file, and its host's is not beside it; name that too",
			    set->traces.at[0].file->path);
	vec_for_each(trace, &set->traces) {
		int ret = rivals && host_likeness(set, trace) == best;

		if (ret && !trace->timing.guests.count)
			ret = runs_guests(trace);
		if (ret < 0)
			return -1;
		if (ret && host)
			return fail("%s and %s are both host files; name one host and its guests",
				    host->file->path, trace->file->path);
		host = ret ? trace : host;
	}
	host = host ? host : first;
	swapped = *host;
	memmove(set->traces.at + 1, set->traces.at, (host - set->traces.at) * sizeof(*host));
	set->traces.at[0] = swapped;
	return 0;
}

void fileset_name_guests(struct fileset *set)
{
	const struct trace *host = fileset_host(set);
	const char *host_name = basename(host->file->path);

	for (struct trace *guest = set->traces.at + 1; guest < set->traces.at + set->traces.count;
	     guest++) {
		const struct guest_link *link = trace_link(host, guest);
		const char *name = basename(guest->file->path);
		size_t stem = path_stem_length(host_name), length = path_stem_length(name);
		bool has_suffix =
			length > stem + 1 && !strncmp(name, host_name, stem) && name[stem] == '-';

		if (has_suffix) {
			name += stem + 1;
			length -= stem + 1;
		}
		/* With --name, trace-cmd names the file and stores only the CID. */
		if (link && link->name[has_suffix ? strspn(link->name, "0123456789") : 0])
			memcpy(guest->name, link->name, sizeof(guest->name));
		else
			text_clean(guest->name, sizeof(guest->name), name, length);
	}
}

static int check_distinct(const struct fileset *set)
{
	vec_for_each(trace, &set->traces) {
		for (const struct trace *other = set->traces.at; other < trace; other++) {
			if (trace->timing.trace_id &&
			    trace->timing.trace_id == other->timing.trace_id)
				return fail("%s and %s are copies of one trace; name only one",
					    other->file->path, trace->file->path);
		}
	}
	return 0;
}

int fileset_open(struct fileset *set, const char *const *paths, size_t count)
{
	bool any_host = false;

	for (size_t i = 0; i < count; i++) {
		if (add_path(set, paths[i]))
			return -1;
	}
	set->named_count = set->traces.count;
	if (!set->traces.count)
		return fail("no file was named");
	vec_for_each(trace, &set->traces)
		any_host |= host_likeness(set, trace) > (set->traces.count == 1);
	if (check_distinct(set) || (!any_host && add_neighbours(set, true)) || put_host_first(set))
		return -1;
	if (set->traces.count == 1) {
		if (add_neighbours(set, false))
			return -1;
		vec_for_each(link, &fileset_host(set)->timing.guests) {
			if (fileset_has_trace_id(set, link->trace_id))
				continue;
			set->is_incomplete = true;
			if (note(&set->notes, "the file of guest '%s' is not beside %s; name it",
				 link->name, fileset_host(set)->file->path))
				return -1;
		}
	}
	fileset_name_guests(set);
	return 0;
}

uint64_t fileset_event_bytes(const struct fileset *set)
{
	uint64_t bytes = 0;

	vec_for_each(trace, &set->traces) {
		vec_for_each(data, &trace->file->buffers.at[0].cpus)
			bytes += data->extent.size;
	}
	return bytes;
}

void fileset_close(struct fileset *set)
{
	vec_for_each(trace, &set->traces)
		trace_close(trace);
	vec_free(&set->traces);
	notes_free(&set->notes);
}
