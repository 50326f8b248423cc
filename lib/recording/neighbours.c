// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "dat/cursor.h"
#include "recording/neighbours.h"

#define NEIGHBOURS_MAX 4096

struct search {
	const struct machine *known;
	bool want_host;
	size_t seen_count;
	neighbours_t candidates;
};

static bool has_fitting_name(const char *path, const char *known_path)
{
	const char *known_ending = known_path + path_stem_length(known_path),
		   *ending = path + path_stem_length(path);

	/* Without an ending, a dot in a guest's name would look like one. */
	return !strcmp(ending, known_ending) || !strcmp(ending, ".dat") ||
	       (!*known_ending && has_guest_prefix(path, known_path));
}

static int see_file(void *context, const char *path)
{
	struct search *search = context;
	const struct machine *known = search->known;
	struct neighbour *candidate;
	struct machine other;
	uint64_t trace_id;
	bool belongs;

	if (!has_fitting_name(path, known->file->path) || search->seen_count++ >= NEIGHBOURS_MAX ||
	    machine_open(&other, path, open_trace_file(path, false), true))
		return 0;
	belongs = search->want_host ? machine_is_guest_of(known, &other)
				    : machine_is_guest_of(&other, known);
	trace_id = other.timing.trace_id;
	machine_close(&other);
	if (!belongs)
		return 0;
	candidate = vec_add(&search->candidates);
	if (!candidate)
		return -1;
	*candidate =
		(struct neighbour){ .path = strdup(path),
				    .trace_id = trace_id,
				    .has_guests_name = has_guest_prefix(path, known->file->path) };
	return candidate->path ? 0 : fail("out of memory");
}

static int count_cpus_events(struct neighbour *candidate, const struct dat_file *file,
			     const struct dat_buffer *buffer, const struct dat_cpu_data *data)
{
	struct unpacker unpacker = { 0 };
	struct dat_cursor cursor;
	int ret = dat_cursor_open(&cursor, file, buffer, data, &unpacker);

	while (!ret && (ret = dat_cursor_next(&cursor)) > 0) {
		candidate->event_count++;
		candidate->time_raw = span_join(candidate->time_raw, span_of(cursor.event.raw));
		ret = 0;
	}
	dat_cursor_close(&cursor);
	unpacker_free(&unpacker);
	return ret;
}

/* A damaged copy counts with the events that can be read, so that a sound one wins. */
static void count_events(struct neighbour *candidate)
{
	int fd = open_trace_file(candidate->path, false);
	struct dat_file *file = fd < 0 ? NULL : dat_open(fd, candidate->path);

	candidate->time_raw = SPAN_EMPTY;
	if (!file)
		return;
	vec_for_each(buffer, &file->buffers) {
		vec_for_each(data, &buffer->cpus)
			count_cpus_events(candidate, file, buffer, data);
	}
	dat_close(file);
}

/* Of equal copies, a backup has another kind of name than trace-cmd's, or a longer one. */
static bool is_better(const struct neighbour *a, const struct neighbour *b)
{
	if (a->event_count != b->event_count)
		return a->event_count > b->event_count;
	if (a->has_guests_name != b->has_guests_name)
		return a->has_guests_name;
	return strlen(a->path) < strlen(b->path);
}

static bool spans_all_of(const struct neighbour *whole, const struct neighbour *part)
{
	return !part->event_count || (span_holds(whole->time_raw, part->time_raw.min) &&
				      span_holds(whole->time_raw, part->time_raw.max));
}

/* Move the one to take to the front of @copies. */
static int choose_whole(struct neighbour *copies, size_t count)
{
	for (size_t i = 0; count > 1 && i < count; i++) {
		count_events(&copies[i]);
		if (is_better(&copies[i], &copies[0]))
			SWAP(copies[i], copies[0]);
	}
	for (size_t i = 1; i < count; i++) {
		if (!spans_all_of(&copies[0], &copies[i]))
			return fail(
				"%s and %s are different parts of one trace; name the one to use",
				copies[0].path, copies[i].path);
	}
	return 0;
}

static int compare_names(const void *left, const void *right)
{
	const struct neighbour *a = left, *b = right;

	return a->has_guests_name != b->has_guests_name ? b->has_guests_name - a->has_guests_name
							: strcmp(a->path, b->path);
}

static int compare_trace_ids(const void *left, const void *right)
{
	const struct neighbour *a = left, *b = right;

	return a->trace_id != b->trace_id ? COMPARE(a->trace_id, b->trace_id) : compare_names(a, b);
}

int neighbours_find(neighbours_t *found, const struct machine *known, bool want_host)
{
	struct search search = { .known = known, .want_host = want_host };
	int ret = for_each_beside(known->file->path, false, see_file, &search);
	struct neighbour *candidates = search.candidates.at;

	vec_sort(&search.candidates, compare_trace_ids);
	for (size_t first = 0, end = 0; !ret && first < search.candidates.count; first = end) {
		/* A guest has one host, so all candidates for that are rivals. */
		while (end < search.candidates.count &&
		       (want_host || candidates[end].trace_id == candidates[first].trace_id))
			end++;
		ret = choose_whole(&candidates[first], end - first) ||
		      vec_push(found, candidates[first]);
		if (!ret)
			candidates[first].path = NULL;
	}
	vec_sort(found, compare_names);
	neighbours_free(&search.candidates);
	return ret ? -1 : 0;
}

void neighbours_free(neighbours_t *found)
{
	vec_for_each(neighbour, found)
		free(neighbour->path);
	vec_free(found);
}
