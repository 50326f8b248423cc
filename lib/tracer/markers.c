// SPDX-License-Identifier: LGPL-2.1-or-later
#include <kbuffer.h>

#include "base/io.h"
#include "clock/leftovers.h"
#include "dat/markers.h"
#include "tracer/enable.h"
#include "tracer/markers.h"
#include "tracer/match.h"

static int add_triggers(struct markers *markers, struct ring *ring)
{
	struct short_text written = synthetic_name("written"), place = synthetic_name("place");
	char event[128], pattern[128];

	snprintf(event, sizeof(event), "synthetic/%s", written.text);
	snprintf(pattern, sizeof(pattern), "synthetic:%s", place.text);
	/* The task's name only makes the kernel reserve the room for the text. */
	return synthetic_define("written", "u64 ip") ||
			       synthetic_define("place", "u64 ip; char text[256]; u64 top_time") ||
			       enable_events(&ring->instance, pattern, "", 0) < 0 ||
			       add_histogram(
				       markers->relay.instance, event,
				       "hist:keys=common_cpu:relayed=common_timestamp,room=common_pid.execname:clock=%s:onmatch(synthetic.%s).trace(%s,ip,$room,$relayed)",
				       markers->top_clock, written.text, place.text) ||
			       add_histogram(
				       NULL, "ftrace/print",
				       "hist:keys=common_cpu:onmatch(ftrace.print).trace(%s,ip)",
				       written.text)
		       ? -1
		       : 0;
}

int markers_open(struct markers *markers, struct ring *ring, notes_t *notes)
{
	*markers = (struct markers){ .top_clock = instance_current_clock() };
	if (!markers->top_clock || instance_open(&markers->relay, markers->top_clock))
		return -1;
	shrink_buffers(markers->relay.instance, BUFFER_MIN_KB);
	if (!kernel_has_histograms() || add_triggers(markers, ring))
		return note(
			notes,
			"the top-level trace_marker is not recorded, which needs Linux 5.15 with CONFIG_HIST_TRIGGERS; write markers to that of instances/%s",
			tracefs_instance_get_name(ring->instance.instance));
	markers->print = instance_learn(&markers->relay, "ftrace", "print");
	markers->placeholder =
		instance_learn(&markers->relay, "synthetic", synthetic_name("place").text);
	return markers->print && markers->placeholder ? 0 : -1;
}

void markers_close(struct markers *markers)
{
	if (markers->relay.instance)
		remove_triggers(markers->relay.instance);
	instance_close(&markers->relay);
	free(markers->top_clock);
}

/* A marker's line is "TASK-PID [CPU] FLAGS TIME: tracing_mark_write: TEXT". */
static int parse_line(struct marker_texts *texts, char *line)
{
	char *label = strstr(line, ": tracing_mark_write"),
	     *text = label ? strstr(label + 1, ": ") : NULL, *end;
	int64_t time;

	if (!text)
		return 0;
	*label = '\0';
	time = strtoll(strrchr(line, ' ') ?: line, &end, 10);
	texts->ticks_per_printed = *end == '.' ? NS_PER_US : 1;
	if (*end == '.')
		time = time_clamp((wide_t)time * (NS_PER_S / NS_PER_US) +
				  strtoll(end + 1, NULL, 10));
	return vec_push(&texts->lines, (struct marker_text){ time, text + strlen(": ") });
}

int marker_texts_parse(struct marker_texts *texts, char *trace)
{
	int cpu = texts->cpu, ret = 0;

	marker_texts_free(texts);
	memset(texts, 0, sizeof(*texts));
	texts->cpu = cpu;
	texts->trace = trace;
	texts->ticks_per_printed = 1;
	for (char *line; !ret && (line = strsep(&trace, "\n"));)
		ret = parse_line(texts, line);
	return ret;
}

/* The kernel rounds to the nearest microsecond. */
static int64_t as_printed(const struct marker_texts *texts, int64_t top_ticks)
{
	int64_t unit = MAX(texts->ticks_per_printed, 1);

	return (top_ticks + unit / 2) / unit;
}

/*
 * A marker is relayed after it was written, and before its CPU writes the next. So its line is the
 * last one that is not later. Where several lines print that same time, they are taken in order.
 */
const char *marker_texts_take(struct marker_texts *texts, int64_t top_ticks)
{
	int64_t relayed = as_printed(texts, top_ticks);
	const struct marker_text *lines = texts->lines.at;
	size_t at = texts->next;

	while (at + 1 < texts->lines.count && lines[at + 1].top_time < relayed)
		at++;
	if ((!texts->is_following || at != texts->next) && at + 1 < texts->lines.count &&
	    lines[at].top_time < relayed && lines[at + 1].top_time == relayed)
		at++;
	texts->is_following = at < texts->lines.count && lines[at].top_time <= relayed;
	if (!texts->is_following)
		return NULL;
	texts->next = at + 1;
	return lines[at].text;
}

void marker_texts_free(struct marker_texts *texts)
{
	free(texts->trace);
	vec_free(&texts->lines);
}

/* Reading consumes nothing. A new clock has emptied the top instance, and its times say nothing. */
static int read_texts(const struct markers *markers, struct marker_texts *texts)
{
	int64_t last = texts->lines.count ? vec_last(&texts->lines)->top_time : -1;
	char path[64], *clock = instance_current_clock();
	bool has_same_clock = clock && !strcmp(clock, markers->top_clock);

	free(clock);
	snprintf(path, sizeof(path), "per_cpu/cpu%d/trace", texts->cpu);
	if (marker_texts_parse(texts, has_same_clock ? tracefs_instance_file_read(NULL, path, NULL)
						     : NULL))
		return -1;
	texts->is_exhausted = !texts->lines.count || vec_last(&texts->lines)->top_time == last;
	return 0;
}

static struct tep_format_field *field_of(const struct tep_event *event, const char *name)
{
	return tep_find_field((struct tep_event *)event, name);
}

static int fill_marker(const struct markers *markers, struct marker_texts *texts, char *event,
		       int size)
{
	int text_offset = field_of(markers->print, "buf")->offset;
	uint16_t type = markers->print->id;
	unsigned long address;
	uint64_t top_ticks, ip;
	const char *text;

	memcpy(&top_ticks, event + field_of(markers->placeholder, "top_time")->offset,
	       sizeof(top_ticks));
	memcpy(&ip, event + field_of(markers->placeholder, "ip")->offset, sizeof(ip));
	if (texts->next == texts->lines.count && !texts->is_exhausted && read_texts(markers, texts))
		return -1;
	text = marker_texts_take(texts, (int64_t)top_ticks);
	address = ip;
	memcpy(event, &type, sizeof(type));
	memcpy(event + field_of(markers->print, "ip")->offset, &address, sizeof(address));
	memset(event + text_offset, 0, size - text_offset);
	snprintf(event + text_offset, size - text_offset, "%.*s\n", size - text_offset - 2,
		 text ?: MARKER_TEXT_LOST);
	return 0;
}

int markers_fill_page(const struct markers *markers, struct marker_texts *texts, void *page)
{
	struct kbuffer *parser;
	unsigned long long time;
	int ret = 0;

	if (!markers->placeholder)
		return 0;
	parser = kbuffer_alloc(KBUFFER_LSIZE_SAME_AS_HOST, KBUFFER_ENDIAN_SAME_AS_HOST);
	if (!parser)
		return fail("out of memory");
	kbuffer_load_subbuffer(parser, page);
	for (char *event = kbuffer_read_event(parser, &time); !ret && event;
	     event = kbuffer_next_event(parser, &time)) {
		uint16_t type;

		memcpy(&type, event, sizeof(type));
		if (type == markers->placeholder->id)
			ret = fill_marker(markers, texts, event, kbuffer_event_size(parser));
	}
	kbuffer_free(parser);
	return ret;
}
