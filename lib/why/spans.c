// SPDX-License-Identifier: LGPL-2.1-or-later
/* Episodes that one event begins and another ends: spans, and block requests. */
#include <ctype.h>

#include "dat/markers.h"
#include "why/finder.h"

/* Past this many, the requests and spans that have ended are dropped from their table. */
#define OPENINGS_MAX 65536
#define MARKER_BYTES_MAX 1024

/* A request or a span that has begun. */
struct opening {
	uint64_t key;
	struct episode episode;
	size_t outer; /* one with the same key that was still open, or INDEX_NONE */
	bool is_open;
};

struct spans {
	VEC(struct opening) openings;
	struct index opening_index;
	size_t open_count, first_open;
	VEC(struct tracepoints {
		int types[2]; /* that begin and end a span, or -1 */
		struct dat_field keys[2];
		int64_t complete_since; /* no event of the machine is missing */
	}) by_machine;
	bool is_tracepoint[2];
};

static void close_opening(struct episode_finder *finder, struct opening *opening)
{
	opening->is_open = false;
	finder->spans->open_count--;
	while (finder->spans->first_open < finder->spans->openings.count &&
	       !finder->spans->openings.at[finder->spans->first_open].is_open)
		finder->spans->first_open++;
	finder->oldest_span =
		finder->spans->open_count
			? finder->spans->openings.at[finder->spans->first_open].episode.time.min
			: TIME_LIMIT;
	keep_oldest(finder);
}

static struct opening *find_opening(const struct episode_finder *finder, uint64_t key)
{
	size_t at = index_find(&finder->spans->opening_index, key);

	return at < finder->spans->openings.count && finder->spans->openings.at[at].is_open
		       ? &finder->spans->openings.at[at]
		       : NULL;
}

static int add_opening(struct episode_finder *finder, struct opening opening)
{
	const struct opening *outer = find_opening(finder, opening.key);

	opening.outer = outer ? (size_t)(outer - finder->spans->openings.at) : INDEX_NONE;
	finder->spans->open_count++;
	finder->oldest_span = MIN(finder->oldest_span, opening.episode.time.min);
	keep_oldest(finder);
	return index_set(&finder->spans->opening_index, opening.key, finder->spans->openings.count)
		       ?: vec_push(&finder->spans->openings, opening);
}

/* If so many never end, the oldest go too. */
static int drop_ended(struct episode_finder *finder)
{
	size_t count = finder->spans->openings.count,
	       excess =
		       finder->spans->open_count - MIN(finder->spans->open_count, OPENINGS_MAX / 2);

	index_free(&finder->spans->opening_index);
	finder->search->unpaired += excess;
	finder->spans->openings.count = finder->spans->open_count = finder->spans->first_open = 0;
	for (size_t i = 0; i < count; i++) {
		if (finder->spans->openings.at[i].is_open && excess)
			excess--;
		else if (finder->spans->openings.at[i].is_open &&
			 add_opening(finder, finder->spans->openings.at[i]))
			return -1;
	}
	return 0;
}

/* A request that is issued again counts from then. Of spans that overlap, only the shortest is
 * proven. */
static int begin(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *outer = find_opening(finder, key);

	if (outer && mark.kind == EPISODE_BLOCK) {
		close_opening(finder, outer);
	} else if (outer) {
		outer->episode.proven = mark.time.min;
		finder->search->overlapping++;
	}
	if (finder->spans->openings.count == OPENINGS_MAX && drop_ended(finder))
		return -1;
	return add_opening(finder, (struct opening){ key, mark, .is_open = true });
}

static int end(struct episode_finder *finder, uint64_t key, struct episode mark)
{
	struct opening *opening = find_opening(finder, key);

	/* Another task may end a span, if there is no doubt about which. */
	if (!opening && mark.kind == EPISODE_SPAN && finder->spans->open_count == 1 &&
	    !finder->search->query->key)
		opening = &finder->spans->openings.at[finder->spans->first_open];
	finder->search->unpaired += !opening;
	if (!opening && mark.kind == EPISODE_BLOCK)
		return 0;
	/* Its start is missing, and it may have been going on for as long as the trace has. */
	if (!opening) {
		mark.origin = mark.earliest = mark.time.min = MIN(
			finder->spans->by_machine.at[mark.machine].complete_since, mark.time.max);
		mark.is_unfinished = true;
		return episode_hand_over(finder, &mark);
	}
	close_opening(finder, opening);
	if (opening->outer != INDEX_NONE &&
	    index_set(&finder->spans->opening_index, opening->key, opening->outer))
		return -1;
	mark.origin = mark.earliest = mark.time.min = opening->episode.time.min;
	mark.proven = opening->episode.proven;
	mark.task = mark.kind == EPISODE_BLOCK ? opening->episode.task : mark.task;
	return episode_hand_over(finder, &mark);
}

/* A number is the same key however it is written, and the same as a tracepoint's field. */
static bool find_key(const char *text, const char *name, uint64_t *key)
{
	for (const char *at = text; (at = strstr(at, name)); at++) {
		const char *value = at + strlen(name);
		char *end;

		if ((at > text && (isalnum((unsigned char)at[-1]) || at[-1] == '_')) ||
		    *value++ != '=')
			continue;
		value += *value == '"';
		*key = strtoull(value, &end, starts_with(value, "0x") ? 16 : 10);
		if (end == value || (size_t)(end - value) != strcspn(value, " ,;\"") ||
		    *key == UINT64_MAX)
			*key = text_hash(0, value, strcspn(value, " ,;\""));
		return true;
	}
	return false;
}

/* Without a key, a span is its task's. */
static int see_mark(struct episode_finder *finder, struct episode mark, bool starts, bool ends,
		    const uint64_t *given_key)
{
	uint64_t key =
		given_key ? *given_key : (uint64_t)mark.machine << 32 | (uint32_t)mark.task.pid;

	if (finder->search->query->key && !given_key) {
		finder->search->keyless += starts || ends;
		return 0;
	}
	/* The same text at both ends makes each mark end one span and begin the next. */
	if (ends && (!starts || find_opening(finder, key)) && end(finder, key, mark))
		return -1;
	return starts ? begin(finder, key, mark) : 0;
}

static int see_marker(struct episode_finder *finder, const char *text, struct episode mark)
{
	const struct episode_query *query = finder->search->query;
	bool starts = !finder->spans->is_tracepoint[0] && strstr(text, query->start_text),
	     ends = !finder->spans->is_tracepoint[1] && strstr(text, query->end_text);
	uint64_t key;

	if (starts_with(text, MARKER_TEXT_LOST)) {
		finder->search->lost_texts +=
			span_holds(finder->replay->filter.time, mark.time.min);
		return 0;
	}
	/* A line with both texts, as "request done", ends a span; unless the first text holds the
	 * other. */
	if (starts && ends && strcmp(query->start_text, query->end_text) != 0) {
		starts = strstr(query->start_text, query->end_text);
		ends = !starts;
	}
	return see_mark(finder, mark, starts, ends,
			query->key && find_key(text, query->key, &key) ? &key : NULL);
}

static int see_tracepoint(struct episode_finder *finder, const struct lane *lane,
			  struct episode mark)
{
	const struct tracepoints *chosen = &finder->spans->by_machine.at[lane->tag];
	const struct dat_event *event = &lane->cursor.event;
	bool starts = event->type == chosen->types[0], ends = event->type == chosen->types[1];
	struct dat_field field = chosen->keys[ends];
	uint64_t key = dat_field_value(event, field, lane->cursor.big_endian);

	return see_mark(finder, mark, starts, ends, field.size ? &key : NULL);
}

static int see_request(struct episode_finder *finder, const struct event_kind *kind,
		       const struct lane *lane, struct episode mark)
{
	mark.kind = EPISODE_BLOCK;
	if (kind->role == ROLE_BLOCK_ISSUE)
		return begin(finder, replay_request_key(kind, lane), mark);
	mark.link = replay_link(finder->replay, lane);
	mark.link.state = STEP_BLOCKED;
	mark.link.flags |= SLICE_BLOCK_DONE;
	mark.linked_until = mark.time.max;
	return end(finder, replay_request_key(kind, lane), mark);
}

static struct episode mark_of(const struct replay *replay, const struct lane *lane)
{
	return episode_of(EPISODE_SPAN, lane->tag,
			  dat_event_pid(&lane->cursor.event, lane->cursor.big_endian),
			  (int)lane->cursor.cpu, exactly(replay->time), replay->time);
}

int spans_see(struct episode_finder *finder, const struct event_kind *kind, const struct lane *lane)
{
	const struct tracepoints *chosen = &finder->spans->by_machine.at[lane->tag];
	const struct dat_event *event = &lane->cursor.event;
	const struct replay *replay = finder->replay;
	char text[MARKER_BYTES_MAX];
	uint32_t offset;

	if (event->type == chosen->types[0] || event->type == chosen->types[1])
		return see_tracepoint(finder, lane, mark_of(replay, lane));
	if (kind->role == ROLE_BLOCK_ISSUE || kind->role == ROLE_BLOCK_COMPLETE)
		return is_sought(finder, EPISODE_BLOCK) && replay->machines.at[lane->tag].vm
			       ? see_request(finder, kind, lane, mark_of(replay, lane))
			       : 0;
	if (kind->role != ROLE_MARKER || !is_sought(finder, EPISODE_SPAN))
		return 0;
	offset = MIN(kind->fields[0].offset, event->size);
	text_clean(text, sizeof(text), (const char *)event->data + offset, event->size - offset);
	return see_marker(finder, text, mark_of(replay, lane));
}

int spans_see_logs(struct episode_finder *finder, int64_t before)
{
	struct event_logs *logs = finder->search->logs;
	const struct log_event *event;
	struct event_log *log;

	while (logs && logs->logs.count && is_sought(finder, EPISODE_SPAN) &&
	       (event = logs_next(logs, before, &log))) {
		struct task task = log_event_task(event);

		if (replay_name_task(finder->replay, log->clock.machine, &task) ||
		    see_marker(finder, log_event_text(log, event),
			       episode_of(EPISODE_SPAN, log->clock.machine, task.pid, event->cpu,
					  exactly(event->time), event->time)))
			return -1;
	}
	return 0;
}

/* What was open when events were lost may have ended among them. */
void spans_forget(struct episode_finder *finder, size_t machine)
{
	struct spans *spans = finder->spans;

	spans->by_machine.at[machine].complete_since = finder->replay->time;
	for (size_t i = spans->first_open; i < spans->openings.count; i++) {
		if (spans->openings.at[i].is_open &&
		    spans->openings.at[i].episode.machine == machine)
			close_opening(finder, &spans->openings.at[i]);
	}
}

int spans_end(struct episode_finder *finder)
{
	int ret = 0;

	finder->search->unpaired += finder->spans->open_count;
	vec_for_each(opening, &finder->spans->openings) {
		opening->episode.time.max =
			finder->replay->machines.at[opening->episode.machine].span.max;
		ret = ret ?: opening->is_open ? episode_hand_over(finder, &opening->episode) : 0;
	}
	return ret;
}

/* A text that is EVENT or SYSTEM:EVENT, of which the trace has events, stands for that tracepoint.
 */
static int choose_tracepoint(struct episode_finder *finder, size_t index, int side,
			     const char *text)
{
	struct replay_machine *machine = &finder->replay->machines.at[index];
	struct tracepoints *chosen = &finder->spans->by_machine.at[index];
	const char *name = strchr(text, ':') ? strchr(text, ':') + 1 : text,
		   *key = finder->search->query->key;
	struct tep_handle *tep =
		dat_load_formats(machine->recorded->file, (const char *[]){ name, NULL });
	int type = tep ? dat_event_type(tep, name) : -1;
	bool is_there = type >= 0 && type <= UINT16_MAX && event_types_have(machine->types, type) &&
			strcmp(name, "print") != 0;

	if (!tep)
		return -1;
	if (is_there) {
		chosen->types[side] = type;
		chosen->keys[side] = key ? dat_find_field(tep, name, key) : (struct dat_field){ 0 };
		finder->spans->is_tracepoint[side] = true;
	}
	tep_free(tep);
	if (is_there && key &&
	    (!chosen->keys[side].size || chosen->keys[side].size > sizeof(uint64_t)))
		return fail(
			"--key: the event %s has no number called '%s'; trace-cmd list -F -e %s shows its fields",
			name, key, name);
	return is_there ? event_kinds_want(&machine->kinds, type) : 0;
}

int spans_open(struct episode_finder *finder)
{
	const struct episode_query *query = finder->search->query;

	finder->spans = alloc_zeroed(1, sizeof(*finder->spans));
	for (size_t index = 0; finder->spans && index < finder->replay->machines.count; index++) {
		if (vec_push(&finder->spans->by_machine,
			     (struct tracepoints){
				     { -1, -1 },
				     .complete_since =
					     finder->replay->machines.at[index].span.min }))
			return -1;
		if (is_sought(finder, EPISODE_SPAN) &&
		    (choose_tracepoint(finder, index, 0, query->start_text) ||
		     choose_tracepoint(finder, index, 1, query->end_text)))
			return -1;
	}
	return finder->spans ? 0 : -1;
}

void spans_close(struct episode_finder *finder)
{
	if (!finder->spans)
		return;
	vec_free(&finder->spans->openings);
	index_free(&finder->spans->opening_index);
	vec_free(&finder->spans->by_machine);
	free(finder->spans);
}
