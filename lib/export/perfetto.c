// SPDX-License-Identifier: LGPL-2.1-or-later
#include "export/packer.h"
#include "export/packets.h"
#include "export/perfetto.h"

/* Perfetto takes up to 512 KiB of compressed packets at a time. */
#define FLUSH_BYTES (384 << 10)
#define BUNDLE_BYTES (32 << 10)

/* Perfetto decodes prev_state by the kernel's release, and it has not changed since this one. */
#define FALLBACK_UNAME "Linux - 4.14.0 unknown"

enum system_field {
	SYSTEM_UTSNAME = 1,
	SYSTEM_MACHINE_NAME = 17,
	UTSNAME_SYSNAME = 1,
	UTSNAME_RELEASE = 3,
	UTSNAME_MACHINE = 4,
};

enum ftrace_field {
	BUNDLE_CPU = 1,
	BUNDLE_EVENT = 2,
	BUNDLE_LOST_EVENTS = 3,
	FTRACE_TIMESTAMP = 1,
	FTRACE_PID = 2,
	FTRACE_SWITCH = 4,
	FTRACE_WAKING = 20,
	FTRACE_GENERIC = 327,
	GENERIC_NAME = 1,
	GENERIC_FIELD = 2,
	FIELD_NAME = 1,
	FIELD_STRING = 3,
	FIELD_SIGNED = 4,
	FIELD_UNSIGNED = 5,
};

/* The events that give Perfetto its thread states, with the trace's field for each of theirs from 1
 * on. */
static const struct typed_event {
	enum event_role role;
	unsigned int field;
	const char *fields[KIND_FIELDS];
} typed_events[] = {
	{ ROLE_SWITCH,
	  FTRACE_SWITCH,
	  { "prev_comm", "prev_pid", "prev_prio", "prev_state", "next_comm", "next_pid",
	    "next_prio" } },
	{ ROLE_WAKING, FTRACE_WAKING, { "comm", "pid", "prio", "success", "target_cpu" } },
};

/* How one type of event is written. */
struct layout {
	unsigned int field; /* of Perfetto's FtraceEvent */
	char name[NAME_SIZE];
	VEC(struct column {
		struct tep_format_field *field;
		unsigned int number;
		bool is_number;
		size_t name_length;
		char name[NAME_SIZE];
	}) columns;
};

struct perfetto {
	struct packer packer;
	struct replay *replay;
	struct event_logs *logs;
	struct span span;
	/* Like packets compress best together. */
	struct writer events, tracks;
	VEC(struct bundle {
		size_t machine;
		unsigned int cpu;
		struct writer events;
		bool follows_loss;
	}) bundles;
	VEC(struct layout) layouts;
	struct index bundle_index, layout_index;
	struct trace_seq text;
	uint64_t count;
};

static int flush(struct perfetto *perfetto, struct writer *packets, size_t at_least)
{
	if (packets->failed)
		return -1;
	return packets->bytes.count < at_least ? 0 : packer_take(&perfetto->packer, packets);
}

/* The option is "SYSNAME NODE RELEASE MACHINE". */
static void describe_machine(struct perfetto *perfetto, size_t machine)
{
	const struct recording *recording = perfetto->replay->recording;
	const struct dat_option *uname =
		dat_find_option(&recording->machines.at[machine].file->options, OPTION_UNAME);
	struct writer *out = &perfetto->events;
	size_t packet = packet_begin(out, machine), info = proto_begin(out, PACKET_SYSTEM_INFO),
	       utsname = proto_begin(out, SYSTEM_UTSNAME);
	char text[256] = "", release[128], processor[64];

	if (uname)
		text_clean(text, sizeof(text), (const char *)uname->data, uname->size);
	if (sscanf(text, "Linux %*s %127s %63s", release, processor) != 2)
		sscanf(FALLBACK_UNAME, "Linux %*s %127s %63s", release, processor);
	proto_string(out, UTSNAME_SYSNAME, "Linux");
	proto_string(out, UTSNAME_RELEASE, release);
	proto_string(out, UTSNAME_MACHINE, processor);
	proto_end(out, utsname);
	proto_string(out, SYSTEM_MACHINE_NAME, machine_name(recording, machine));
	proto_end(out, info);
	proto_end(out, packet);
}

static int end_bundle(struct perfetto *perfetto, struct bundle *bundle)
{
	struct writer *out = &perfetto->events;
	size_t packet, begin;

	if (!bundle->events.bytes.count)
		return 0;
	packet = packet_begin(out, bundle->machine);
	begin = proto_begin(out, PACKET_FTRACE_EVENTS);
	proto_number(out, BUNDLE_CPU, bundle->cpu);
	if (bundle->follows_loss)
		proto_number(out, BUNDLE_LOST_EVENTS, true);
	put_bytes(out, bundle->events.bytes.at, bundle->events.bytes.count);
	proto_end(out, begin);
	proto_end(out, packet);
	out->failed |= bundle->events.failed;
	bundle->events.bytes.count = 0;
	bundle->follows_loss = false;
	return flush(perfetto, out, FLUSH_BYTES);
}

static bool is_number(const struct tep_format_field *field)
{
	return !(field->flags &
		 (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_STRING | TEP_FIELD_IS_DYNAMIC)) &&
	       field->size <= 8 && powerof2(field->size);
}

static void add_column(struct layout *layout, struct tep_format_field *field, unsigned int number)
{
	struct column *column = &layout->columns.at[layout->columns.count++];

	*column = (struct column){ field, number, is_number(field), .name_length = 0 };
	column->name_length =
		strlen(text_clean(column->name, sizeof(column->name), field->name, SIZE_MAX));
}

static void lay_out_typed(struct layout *layout, struct tep_event *format,
			  const struct typed_event *typed)
{
	layout->field = typed->field;
	for (unsigned int i = 0; i < KIND_FIELDS && typed->fields[i]; i++) {
		struct tep_format_field *field = tep_find_field(format, typed->fields[i]);

		if (field && is_number(field) == !strstr(typed->fields[i], "comm"))
			add_column(layout, field, i + 1);
	}
}

static void lay_out_generic(struct layout *layout, const struct tep_event *format,
			    const struct dat_file *file)
{
	layout->field = FTRACE_GENERIC;
	text_clean(layout->name, sizeof(layout->name), format ? format->name : "(unknown)",
		   SIZE_MAX);
	for (struct tep_format_field *field = format ? format->format.fields : NULL; field;
	     field = field->next) {
		unsigned int number =
			field->flags & TEP_FIELD_IS_SIGNED ? FIELD_SIGNED : FIELD_UNSIGNED;

		if (dat_field_is_recorded(file, field))
			add_column(layout, field, is_number(field) ? number : FIELD_STRING);
	}
}

/* Of the current event. Another instance's copy of a switch must not count again, so it is generic.
 */
static const struct layout *layout_of(struct perfetto *perfetto)
{
	const struct replay *replay = perfetto->replay;
	const struct lane *lane = replay->stream.current;
	struct tep_event *format =
		dat_event_format(replay->machines.at[lane->tag].tep, &lane->cursor.event);
	bool tells_states = format && replay_tells_states(replay);
	struct layout *layout =
		index_item(&perfetto->layout_index, (uintptr_t)format | tells_states,
			   &perfetto->layouts, (struct layout){ .field = 0 });
	size_t count = KIND_FIELDS;

	if (!layout || layout->field)
		return layout;
	for (const struct tep_format_field *field = format ? format->format.fields : NULL; field;
	     field = field->next)
		count++;
	if (vec_reserve(&layout->columns, count))
		return NULL;
	for (size_t i = 0; tells_states && i < ARRAY_SIZE(typed_events); i++) {
		if (typed_events[i].role == replay_event_kind(replay)->role)
			lay_out_typed(layout, format, &typed_events[i]);
	}
	if (!layout->field)
		lay_out_generic(layout, format, lane->cursor.file);
	return layout;
}

static void put_value(struct perfetto *perfetto, struct writer *out, const struct column *column)
{
	const struct dat_cursor *cursor = &perfetto->replay->stream.current->cursor;
	struct tep_format_field *field = column->field;
	struct trace_seq *text = &perfetto->text;
	int spare_bits = 64 - 8 * field->size;
	uint64_t value;

	if (!column->is_number) {
		dat_print_field(cursor->file, field, &cursor->event, text);
		proto_string(out, column->number,
			     text_one_line(text->buffer, text->buffer, text->len));
		return;
	}
	value = dat_field_value(&cursor->event, (struct dat_field){ field->offset, field->size },
				cursor->big_endian);
	proto_number(out, column->number,
		     field->flags & TEP_FIELD_IS_SIGNED && field->size
			     ? (uint64_t)((int64_t)(value << spare_bits) >> spare_bits)
			     : value);
}

static void put_generic(struct perfetto *perfetto, struct writer *out, const struct layout *layout)
{
	size_t pair;

	proto_string(out, GENERIC_NAME, layout->name);
	vec_for_each(column, &layout->columns) {
		pair = proto_begin(out, GENERIC_FIELD);
		proto_bytes(out, FIELD_NAME, column->name, column->name_length);
		put_value(perfetto, out, column);
		proto_end(out, pair);
	}
	if (replay_is_misplaced(perfetto->replay)) {
		pair = proto_begin(out, GENERIC_FIELD);
		proto_string(out, FIELD_NAME, "common_misplaced");
		proto_number(out, FIELD_UNSIGNED, true);
		proto_end(out, pair);
	}
}

static int put_current(struct perfetto *perfetto)
{
	const struct replay *replay = perfetto->replay;
	const struct lane *lane = replay->stream.current;
	const struct dat_cursor *cursor = &lane->cursor;
	const struct layout *layout = layout_of(perfetto);
	struct bundle *bundle =
		index_item(&perfetto->bundle_index, (uint64_t)lane->tag << 32 | cursor->cpu,
			   &perfetto->bundles,
			   (struct bundle){ lane->tag, cursor->cpu, .follows_loss = false });
	size_t event, fields;

	if (!layout || !bundle ||
	    ((cursor->event.after_loss || bundle->events.bytes.count >= BUNDLE_BYTES) &&
	     end_bundle(perfetto, bundle)))
		return -1;
	bundle->follows_loss |= cursor->event.after_loss;
	event = proto_begin(&bundle->events, BUNDLE_EVENT);
	proto_number(&bundle->events, FTRACE_TIMESTAMP, MAX(replay->event_time, 0));
	proto_number(&bundle->events, FTRACE_PID,
		     (uint32_t)dat_event_pid(&cursor->event, cursor->big_endian));
	fields = proto_begin(&bundle->events, layout->field);
	if (layout->field == FTRACE_GENERIC) {
		put_generic(perfetto, &bundle->events, layout);
	} else {
		vec_for_each(column, &layout->columns)
			put_value(perfetto, &bundle->events, column);
	}
	proto_end(&bundle->events, fields);
	proto_end(&bundle->events, event);
	perfetto->count++;
	return 0;
}

static int state_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	struct perfetto *perfetto = context;
	struct span shown = span_meet((struct span){ vcpu->since, time }, perfetto->span);

	if (shown.max <= shown.min || !filter_takes_state(perfetto->replay, vcpu))
		return 0;
	tracks_add_state(&perfetto->tracks, perfetto->replay, vcpu, shown);
	return flush(perfetto, &perfetto->tracks, FLUSH_BYTES);
}

static int put_outside_events(struct perfetto *perfetto, int64_t before)
{
	const struct log_event *event;
	struct event_log *log;
	int ret = 0;

	while (!ret && (event = logs_next(perfetto->logs, before, &log))) {
		if (!span_holds(perfetto->span, event->time) ||
		    !filter_takes_log_event(perfetto->replay, log, event))
			continue;
		tracks_add_outside_event(&perfetto->tracks, perfetto->logs, log, event);
		perfetto->count++;
		ret = flush(perfetto, &perfetto->tracks, FLUSH_BYTES);
	}
	return ret;
}

/* Without every switch, Perfetto would give a filtered task the time of those that were left out.
 */
static bool is_wanted(const struct perfetto *perfetto)
{
	const struct replay *replay = perfetto->replay;

	return span_holds(perfetto->span, replay->event_time) &&
	       (filter_takes_event(replay) ||
		(replay_event_kind(replay)->role == ROLE_SWITCH && replay_tells_states(replay)));
}

static int put_events(struct perfetto *perfetto)
{
	static const struct replay_hooks hooks = { .state_ends = state_ends };
	struct replay *replay = perfetto->replay;
	int ret = replay_start(replay, &hooks, perfetto, true);

	while (!ret && (ret = replay_peek(replay)) > 0 && !replay_is_past_filter(replay)) {
		ret = put_outside_events(perfetto, replay->event_time) ? -1 : replay_apply(replay);
		if (!ret && is_wanted(perfetto))
			ret = put_current(perfetto);
	}
	replay->time = ret > 0 ? replay->event_time : replay->time;
	if (ret < 0 || put_outside_events(perfetto, INT64_MAX) || replay_stop(replay))
		return -1;
	ret = 0;
	vec_for_each(bundle, &perfetto->bundles)
		ret = ret ? ret : end_bundle(perfetto, bundle);
	return ret;
}

static int put_episodes(struct perfetto *perfetto, enum episode_kind kind)
{
	struct episode_query query = { kind, .kept = EPISODES_COMPARED };
	struct event_logs none = { 0 };
	struct explanation explanation;
	int ret = explain(&explanation, perfetto->replay, &none, &query);

	for (size_t rank = 0;
	     !ret && explanation.query.kind == kind && rank < explanation.worst.count; rank++) {
		tracks_add_episode(&perfetto->tracks, &explanation, rank);
		ret = flush(perfetto, &perfetto->tracks, FLUSH_BYTES);
	}
	explanation_free(&explanation);
	return ret;
}

static bool has_block_requests(const struct replay *replay)
{
	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		if (replay_has(replay, machine, ROLE_BLOCK_ISSUE))
			return true;
	}
	return false;
}

int perfetto_write(FILE *out, const char *name, struct replay *replay, struct event_logs *logs,
		   struct exported *exported)
{
	struct perfetto perfetto = { { .out = out },
				     replay,
				     logs,
				     .span = span_meet(replay_span(replay), replay->filter.time) };
	int ret;

	trace_seq_init(&perfetto.text);
	for (size_t machine = 0; machine < replay->machines.count; machine++) {
		if (!machine || replay->machines.at[machine].vm->selected)
			describe_machine(&perfetto, machine);
	}
	tracks_describe(&perfetto.events, replay, logs);
	ret = flush(&perfetto, &perfetto.events, 1) || put_events(&perfetto) ||
	      put_episodes(&perfetto, EPISODE_WAKEUP) ||
	      (has_block_requests(replay) && put_episodes(&perfetto, EPISODE_BLOCK)) ||
	      flush(&perfetto, &perfetto.events, 1) || flush(&perfetto, &perfetto.tracks, 1);
	ret = packer_close(&perfetto.packer) || ret;
	*exported = (struct exported){ perfetto.count, 0 };
	trace_seq_destroy(&perfetto.text);
	vec_for_each(bundle, &perfetto.bundles)
		vec_free(&bundle->events.bytes);
	vec_for_each(layout, &perfetto.layouts)
		vec_free(&layout->columns);
	vec_free(&perfetto.layouts);
	index_free(&perfetto.layout_index);
	vec_free(&perfetto.bundles);
	index_free(&perfetto.bundle_index);
	vec_free(&perfetto.events.bytes);
	vec_free(&perfetto.tracks.bytes);
	return ret && ferror(out) ? fail("%s: %s", name, failure()) : -ret;
}
