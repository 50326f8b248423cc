// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/io.h"
#include "dat/formats.h"
#include "recording/machine.h"
#include "session/session.h"

int open_trace_file(const char *path, bool for_writing)
{
	/* O_NONBLOCK, so that a FIFO without a writer is not waited for. */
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

void machine_close(struct machine *machine)
{
	dat_close(machine->file);
	dat_timing_free(&machine->timing);
	stored_free(&machine->stored);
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

int machine_read_options(struct machine *machine)
{
	const struct dat_option *ours = dat_find_option(&machine->file->options, OPTION_TRACESYNC);

	dat_timing_free(&machine->timing);
	stored_free(&machine->stored);
	machine->timing = (struct dat_timing){ 0 };
	machine->stored = (struct stored){ 0 };
	if (ours && stored_parse(ours->data, ours->size, &machine->stored))
		return fail("%s: %s", machine->file->path, failure());
	return dat_timing_read(machine->file, &machine->file->options, &machine->timing);
}

int machine_open(struct machine *machine, const char *path, int fd, bool distrust)
{
	*machine = (struct machine){ .file = fd < 0 ? NULL : dat_open(fd, path) };
	if (!machine->file)
		return -1;
	if (distrust)
		drop_our_options(&machine->file->options);
	if (!machine_read_options(machine))
		return 0;
	machine_close(machine);
	return -1;
}

static const struct guest_link *find_link(const struct machine *host, const struct machine *guest)
{
	return guest->timing.trace_id ? dat_find_guest(&host->timing, guest->timing.trace_id)
				      : NULL;
}

const struct guest_link *machine_link(const struct machine *guest)
{
	return find_link(guest->parent, guest);
}

bool machine_stored_applies(const struct machine *guest)
{
	uint64_t host_id = guest->parent->timing.trace_id;

	return host_id && guest->stored.host_trace_id == host_id &&
	       stored_generation(&guest->stored, guest->timing.trace_id);
}

uint64_t table_digest(const struct time_shift *shift)
{
	uint64_t digest = 0;

	vec_for_each(samples, &shift->cpus) {
		vec_for_each(sample, samples)
			digest = table_digest_add(digest, sample->guest_raw,
						  sample->offset_host_raw);
	}
	return digest;
}

bool machine_table_was_changed(const struct machine *guest)
{
	return guest->stored.table_digest &&
	       guest->stored.table_digest != table_digest(&guest->timing.shift);
}

bool machine_is_half_committed(const struct machine *guest)
{
	return stored_generation(&guest->parent->stored, guest->timing.trace_id) !=
	       stored_generation(&guest->stored, guest->timing.trace_id);
}

bool machine_is_guest_of(const struct machine *guest, const struct machine *host)
{
	return find_link(host, guest) ||
	       (host->timing.trace_id &&
		guest->timing.shift.peer_trace_id == host->timing.trace_id);
}

bool has_guest_prefix(const char *path, const char *host_path)
{
	size_t stem = path_stem_length(basename(host_path));

	return !strncmp(basename(path), basename(host_path), stem) && basename(path)[stem] == '-';
}

int vcpu_number_in(const char *thread_name)
{
	static const struct {
		const char *before, *after;
	} names[] = {
		{ "CPU ", "/KVM" }, { "fc_vcpu ", "" }, { "vcpu", "" }, { "crosvm_vcpu", "" }
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *number = starts_with(thread_name, names[i].before)
					     ? thread_name + strlen(names[i].before)
					     : "";
		size_t digits = strspn(number, "0123456789");

		if (digits && digits <= 4 && !strcmp(number + digits, names[i].after))
			return (int)strtol(number, NULL, 10);
	}
	return -1;
}

int machine_find_named_vcpus(const struct machine *machine, tids_t *tids)
{
	const char *text;
	char *data = dat_load_text(machine->file, PART_CMDLINES, &text);
	int ret = data ? 0 : -1;

	for (char *rest = data ? data + (text - data) : NULL, *line;
	     !ret && (line = strsep(&rest, "\n"));) {
		long tid = strtol(line, &line, 10);

		if (tid > 0 && tid <= INT32_MAX && *line && vcpu_number_in(line + 1) >= 0)
			ret = vec_push(tids, (int32_t)tid);
	}
	free(data);
	return ret;
}
