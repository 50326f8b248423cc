// SPDX-License-Identifier: LGPL-2.1-or-later
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "dat/formats.h"
#include "recording/neighbours.h"
#include "recording/recording.h"
#include "text/convert.h"

static int add_machine(struct recording *recording, struct machine *machine)
{
	if (recording->machines.count > GUESTS_MAX ? fail("more than %d guests", GUESTS_MAX)
						   : vec_push(&recording->machines, *machine)) {
		machine_close(machine);
		return -1;
	}
	return 0;
}

int recording_add(struct recording *recording, const char *path, int fd, bool distrust)
{
	struct machine machine;

	return machine_open(&machine, path, fd, distrust) ? -1 : add_machine(recording, &machine);
}

static int add_text(struct recording *recording, const char *path, int fd)
{
	text_traces_t traces = { 0 };
	int ret = text_convert(fd, path, &traces, &recording->notes);

	vec_for_each(trace, &traces) {
		struct machine machine = { .file = trace->file };

		memcpy(machine.label, trace->label, sizeof(machine.label));
		if (ret || (ret = machine_read_options(&machine)))
			machine_close(&machine);
		else
			ret = add_machine(recording, &machine);
	}
	vec_free(&traces);
	recording->has_text = true;
	return ret;
}

static int add_path(struct recording *recording, const char *path)
{
	struct stat status;
	int fd;

	if (!stat(path, &status) && inputs_hold(&recording->inputs, &status))
		return 0;
	fd = strcmp(path, "-") ? open_trace_file(path, recording->for_writing) : dup(STDIN_FILENO);
	if (fd >= 0 && inputs_add(&recording->inputs, path)) {
		close(fd);
		return -1;
	}
	return fd >= 0 && may_be_text(fd) ? add_text(recording, path, fd)
					  : recording_add(recording, path, fd, false);
}

bool recording_has_trace_id(const struct recording *recording, uint64_t trace_id)
{
	vec_for_each(machine, &recording->machines) {
		if (machine->timing.trace_id == trace_id)
			return true;
	}
	return false;
}

static int add_neighbours(struct recording *recording, bool want_host)
{
	neighbours_t found = { 0 };
	int ret = neighbours_find(&found, recording->machines.at, want_host);

	vec_for_each(neighbour, &found) {
		if (!ret && !recording_has_trace_id(recording, neighbour->trace_id))
			ret = add_path(recording, neighbour->path);
	}
	neighbours_free(&found);
	return ret;
}

/* How much a file looks like the host, from its options alone. */
static int host_likeness(const struct recording *recording, const struct machine *machine)
{
	vec_for_each(other, &recording->machines) {
		if (other != machine && machine_is_guest_of(machine, other))
			return 0;
	}
	return machine->timing.guests.count ? 2 : !machine->timing.shift.cpus.count;
}

/* Returns 1 if the machine has an event of that name, 0, or -1. */
static int has_event(const struct machine *machine, const char *name)
{
	struct tep_handle *tep = dat_load_formats(machine->file, (const char *[]){ name, NULL });
	struct unpacker unpacker = { 0 };
	int type = tep ? dat_event_type(tep, name) : -1, ret = tep ? 0 : -1;

	tep_free(tep);
	vec_for_each(buffer, &machine->file->buffers) {
		for (size_t i = 0; type >= 0 && !ret && i < buffer->cpus.count; i++) {
			struct dat_cursor cursor;

			ret = dat_cursor_open(&cursor, machine->file, buffer, &buffer->cpus.at[i],
					      &unpacker);
			while (!ret && (ret = dat_cursor_next(&cursor)) > 0 &&
			       cursor.event.type != type)
				ret = 0;
			dat_cursor_close(&cursor);
		}
	}
	unpacker_free(&unpacker);
	return ret;
}

/* Returns 1 if it has exits from a guest, 0, or -1. */
static int runs_guests(const struct machine *machine)
{
	static const struct {
		const char *processor, *exit;
	} unsupported[] = { { "POWER", "kvm_guest_exit" }, { "s390", "kvm_s390_sie_exit" } };
	int ret = has_event(machine, "kvm_exit");
	tids_t vcpus = { 0 };

	for (size_t i = 0; !ret && i < ARRAY_SIZE(unsupported); i++) {
		ret = has_event(machine, unsupported[i].exit);
		if (ret > 0)
			return fail(
				"%s: %s's KVM events are not supported, only those of x86 and arm64",
				machine->file->path, unsupported[i].processor);
	}
	ret = ret ?: machine_find_named_vcpus(machine, &vcpus) ?: vcpus.count > 0;
	vec_free(&vcpus);
	return ret;
}

static int put_host_first(struct recording *recording)
{
	struct machine *host = NULL, *first = NULL, swapped;
	int best = 0, rivals = 0;

	vec_for_each(machine, &recording->machines) {
		int likeness = host_likeness(recording, machine);

		rivals = likeness > best ? 0 : rivals + (likeness == best);
		first = likeness > best ? machine : first;
		best = MAX(best, likeness);
	}
	if (!first)
		return fail("%s is a guest's file, and its host's is not beside it; name that too",
			    recording->machines.at[0].file->path);
	vec_for_each(machine, &recording->machines) {
		int ret = rivals && host_likeness(recording, machine) == best;

		if (ret && !machine->timing.guests.count)
			ret = runs_guests(machine);
		if (ret < 0)
			return -1;
		if (ret && host)
			return fail("%s and %s are both host files; name one host and its guests",
				    host->file->path, machine->file->path);
		host = ret ? machine : host;
	}
	host = host ? host : first;
	swapped = *host;
	memmove(recording->machines.at + 1, recording->machines.at,
		(host - recording->machines.at) * sizeof(*host));
	recording->machines.at[0] = swapped;
	return 0;
}

static const char *file_name(const struct machine *machine)
{
	return basename(machine->label[0] ? machine->label : machine->file->path);
}

void recording_link_guests(struct recording *recording)
{
	const struct machine *host = recording_host(recording);
	const char *host_name = file_name(host);

	for (struct machine *guest = recording->machines.at + 1;
	     guest < recording->machines.at + recording->machines.count; guest++) {
		const struct guest_link *link;
		const char *name = file_name(guest);
		size_t stem = path_stem_length(host_name), length = path_stem_length(name);
		bool has_suffix = length > stem + 1 && has_guest_prefix(name, host_name);

		guest->parent = host;
		link = machine_link(guest);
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

static int check_distinct(const struct recording *recording)
{
	vec_for_each(machine, &recording->machines) {
		for (const struct machine *other = recording->machines.at; other < machine;
		     other++) {
			if (machine->timing.trace_id &&
			    machine->timing.trace_id == other->timing.trace_id)
				return fail("%s and %s are copies of one trace; name only one",
					    other->file->path, machine->file->path);
		}
	}
	return 0;
}

static int take_guest_alone(struct recording *recording, const char *why)
{
	struct machine *guest = recording->machines.at;
	const char *name = file_name(guest);

	recording->is_guest_alone = true;
	text_clean(guest->name, sizeof(guest->name), name, path_stem_length(name));
	return note(&recording->notes, "%s %s, to see both", guest->file->path, why);
}

/* Two texts may be on one timeline already, as when trace-cmd has applied a table. That is then
 * theirs. */
static int take_times_as_shown(struct machine *guest)
{
	struct shift_sample same = { .scaling = 1 };
	struct writer table = { .big_endian = guest->file->big_endian };
	struct time_shift shift = { 0 };
	int ret = 0;

	if (!guest->parent->file->text_resolution_raw || !guest->file->text_resolution_raw ||
	    strcmp(guest->timing.clock, guest->parent->timing.clock) != 0)
		return 0;
	for (unsigned int cpu = 0; !ret && cpu < guest->file->cpu_count; cpu++)
		ret = vec_push(&shift.cpus, (shift_samples_t){ &same, 1, 1 });
	time_shift_put(&table, &shift);
	ret = ret || table.failed ||
	      dat_options_add(&guest->file->options, OPTION_TIME_SHIFT, table.bytes.at,
			      table.bytes.count);
	vec_free(&shift.cpus);
	vec_free(&table.bytes);
	return ret ? -1 : machine_read_options(guest);
}

/* A text has no ids, so only its events tell a host from a guest, and no other file is looked for.
 */
static int arrange_texts(struct recording *recording)
{
	int is_host = recording->machines.count == 1 && recording->may_lack_host
			      ? runs_guests(recording->machines.at)
			      : 1;

	if (is_host <= 0)
		return is_host ? -1
			       : take_guest_alone(
					 recording,
					 "has no kvm_exit, so it is taken for a guest's; name its host's too");
	if (put_host_first(recording))
		return -1;
	recording_link_guests(recording);
	vec_for_each(machine, &recording->machines) {
		if (machine->parent && take_times_as_shown(machine))
			return -1;
	}
	return 0;
}

int recording_open(struct recording *recording, const char *const *paths, size_t count)
{
	bool any_host = false;

	for (size_t i = 0; i < count; i++) {
		if (add_path(recording, paths[i]))
			return -1;
	}
	recording->named_count = recording->machines.count;
	if (!recording->machines.count)
		return fail("no file was named");
	if (recording->has_text)
		return arrange_texts(recording);
	vec_for_each(machine, &recording->machines)
		any_host |= host_likeness(recording, machine) > (recording->machines.count == 1);
	if (check_distinct(recording) || (!any_host && add_neighbours(recording, true)))
		return -1;
	if (recording->may_lack_host && recording->machines.count == 1 &&
	    !host_likeness(recording, recording->machines.at))
		return take_guest_alone(
			recording,
			"is a guest's file, and its host's is not beside it; name that too");
	if (put_host_first(recording))
		return -1;
	if (recording->machines.count == 1) {
		if (add_neighbours(recording, false))
			return -1;
		vec_for_each(link, &recording_host(recording)->timing.guests) {
			if (recording_has_trace_id(recording, link->trace_id))
				continue;
			recording->is_incomplete = true;
			if (note(&recording->notes,
				 "the file of guest '%s' is not beside %s; name it", link->name,
				 recording_host(recording)->file->path))
				return -1;
		}
	}
	recording_link_guests(recording);
	return 0;
}

uint64_t recording_event_bytes(const struct recording *recording)
{
	uint64_t bytes = 0;

	vec_for_each(machine, &recording->machines) {
		vec_for_each(data, &machine->file->buffers.at[0].cpus)
			bytes += data->extent.size;
	}
	return bytes;
}

void recording_close(struct recording *recording)
{
	vec_for_each(machine, &recording->machines)
		machine_close(machine);
	vec_free(&recording->machines);
	vec_free(&recording->inputs);
	sessions_free(&recording->sessions);
	notes_free(&recording->notes);
}
