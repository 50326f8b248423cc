// SPDX-License-Identifier: LGPL-2.1-or-later
#include "timeline/holes.h"

/* So many breaks come from a filter, and one more says nothing new. */
#define BREAKS_MAX 4096

const char *hole_sign_name(enum hole_sign sign)
{
	static const char *const names[] = { "switches do not chain", "entry after entry",
					     "exit after exit",	      "handler without exit",
					     "lost events",	      "possible" };

	return names[sign];
}

/* clang-format off */
#define HANDLER(name) { name "_entry", CHAIN_HANDLER_ENTRY }, { name "_exit", CHAIN_HANDLER_EXIT }

/* Softirqs are left out, since PREEMPT_RT switches away from them. */
static const struct {
	const char *name;
	enum chain_role role;
} chained_events[] = {
	{ "kvm_entry", CHAIN_ENTRY }, { "kvm_exit", CHAIN_EXIT }, { "sched_switch", CHAIN_SWITCH },
	HANDLER("irq_handler"), HANDLER("local_timer"), HANDLER("reschedule"),
	HANDLER("call_function"), HANDLER("call_function_single"), HANDLER("irq_work"),
};
/* clang-format on */

int chain_formats_load(struct chain_formats *formats, const struct dat_file *file)
{
	const char *names[ARRAY_SIZE(chained_events) + 1] = { 0 };
	struct tep_handle *tep;

	for (size_t i = 0; i < ARRAY_SIZE(chained_events); i++)
		names[i] = chained_events[i].name;
	tep = dat_load_formats(file, names);
	if (!tep)
		return -1;
	*formats = (struct chain_formats){
		.prev_pid = dat_find_field(tep, "sched_switch", "prev_pid"),
		.next_pid = dat_find_field(tep, "sched_switch", "next_pid"),
	};
	for (size_t i = 0; i < ARRAY_SIZE(chained_events); i++) {
		int type = dat_event_type(tep, names[i]);

		if (type >= 0)
			formats->roles[type % EVENT_TYPES] = chained_events[i].role;
	}
	tep_free(tep);
	return 0;
}

void coverage_init(struct coverage *coverage, unsigned int cpu)
{
	*coverage = (struct coverage){ .cpu = cpu,
				       .closest_host_raw = TIME_LIMIT,
				       .host_raw = SPAN_EMPTY };
}

void coverage_free(struct coverage *coverage)
{
	vec_free(&coverage->long_page_breaks);
	vec_free(&coverage->breaks);
	vec_free(&coverage->open_handlers);
}

static struct span longer_of(struct span a, struct span b)
{
	return span_is_empty(a) || (!span_is_empty(b) && span_width(b) > span_width(a)) ? b : a;
}

static int add_break(struct coverage *coverage, const struct link *last, int64_t host_raw,
		     enum hole_sign sign)
{
	struct chain_break found = { { last->host_raw, host_raw },
				     sign,
				     last->page_break_host_raw };

	if (!last->is_set)
		return 0;
	coverage->breaks_within_pages[sign] |= span_is_empty(found.page_break_host_raw);
	return coverage->breaks.count < BREAKS_MAX ? vec_push(&coverage->breaks, found) : 0;
}

/* Handlers can nest. But all of them return before their CPU switches or enters a guest. */
static int follow_handler(struct coverage *coverage, enum chain_role role, int32_t pid,
			  struct span pause_host_raw)
{
	bool has_returned =
		pid != coverage->interrupted_pid || (role && role < CHAIN_HANDLER_ENTRY);

	coverage->pause_in_handler = longer_of(coverage->pause_in_handler, pause_host_raw);
	coverage->has_handler_exits |= role == CHAIN_HANDLER_EXIT;
	if (!has_returned)
		return 0;
	coverage->handler_depth = 0;
	return coverage->open_handlers.count < BREAKS_MAX
		       ? vec_push(&coverage->open_handlers, coverage->pause_in_handler)
		       : 0;
}

static inline int follow_chains(struct coverage *coverage, const struct chain_formats *formats,
				enum chain_role role, const struct dat_event *event,
				bool big_endian)
{
	struct link *last = &coverage->last_transition;
	int64_t value = role;
	int ret = 0;

	if (role == CHAIN_HANDLER_EXIT) {
		coverage->handler_depth -= coverage->handler_depth > 0;
		return 0;
	}
	if (role == CHAIN_HANDLER_ENTRY) {
		if (!coverage->handler_depth++)
			coverage->pause_in_handler = SPAN_EMPTY;
		coverage->interrupted_pid = dat_event_pid(event, big_endian);
		return 0;
	}
	if (role == CHAIN_SWITCH) {
		last = &coverage->last_switch;
		value = (int32_t)dat_field_value(event, formats->next_pid, big_endian);
		coverage->activity = value ? ACTIVITY_TASK : ACTIVITY_IDLE;
		if (last->value != (int32_t)dat_field_value(event, formats->prev_pid, big_endian))
			ret = add_break(coverage, last, event->raw, HOLE_SWITCHES);
	} else {
		coverage->activity = role == CHAIN_ENTRY ? ACTIVITY_GUEST : ACTIVITY_EXIT;
		if (last->value == value)
			ret = add_break(coverage, last, event->raw,
					role == CHAIN_ENTRY ? HOLE_TWO_ENTRIES : HOLE_TWO_EXITS);
	}
	*last = (struct link){ event->raw, true, SPAN_EMPTY, value };
	return ret;
}

static inline void keep_if_long(struct span longest[LONGEST_KEPT], struct span host_raw)
{
	int64_t length = host_raw.max - host_raw.min;
	size_t at = LONGEST_KEPT - 1;

	if (length <= longest[at].max - longest[at].min)
		return;
	for (; at && span_width(longest[at - 1]) < length; at--)
		longest[at] = longest[at - 1];
	longest[at] = host_raw;
}

static inline void see_pause(struct coverage *coverage, struct span host_raw)
{
	int64_t *longest_host_raw = &coverage->longest_pause_host_raw[coverage->activity];
	int64_t length = host_raw.max - host_raw.min;

	coverage->closest_host_raw = MIN(coverage->closest_host_raw, length);
	*longest_host_raw = MAX(*longest_host_raw, length);
	if (coverage->activity >= ACTIVITY_GUEST)
		keep_if_long(coverage->silences, host_raw);
}

static bool is_unusual(const struct coverage *coverage, struct page_break pause)
{
	return span_width(pause.host_raw) > coverage->longest_pause_host_raw[pause.activity];
}

static int start_page(struct coverage *coverage, const struct dat_cursor *cursor,
		      const struct dat_event *first)
{
	struct page_break pause = { { coverage->host_raw.max,
				      MAX(first->raw, coverage->host_raw.max) },
				    coverage->activity };
	struct link *links[] = { &coverage->last_switch, &coverage->last_transition };

	coverage->page = cursor->pages_read;
	coverage->page_event_count = 0;
	/* The flag explains whatever does not chain across it. */
	if (first->after_loss)
		coverage->handler_depth = 0;
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		links[i]->is_set &= !first->after_loss;
		links[i]->page_break_host_raw =
			longer_of(links[i]->page_break_host_raw, pause.host_raw);
	}
	if (first->after_loss || !coverage->event_count)
		return 0;
	keep_if_long(coverage->page_breaks, pause.host_raw);
	return is_unusual(coverage, pause) ? vec_push(&coverage->long_page_breaks, pause) : 0;
}

int coverage_add(struct coverage *coverage, const struct chain_formats *formats,
		 const struct dat_cursor *cursor, const struct dat_event *events, size_t count)
{
	int64_t last_host_raw = coverage->host_raw.max;

	if (cursor->pages_read != coverage->page && start_page(coverage, cursor, events))
		return -1;
	for (const struct dat_event *event = events; event < events + count; event++) {
		enum chain_role role = formats->roles[event->type % EVENT_TYPES];
		struct span pause_host_raw = { last_host_raw, event->raw };

		if (event > events || coverage->page_event_count)
			see_pause(coverage, pause_host_raw);
		if ((coverage->handler_depth &&
		     follow_handler(coverage, role, dat_event_pid(event, cursor->big_endian),
				    pause_host_raw)) ||
		    (role && follow_chains(coverage, formats, role, event, cursor->big_endian)))
			return -1;
		last_host_raw = event->raw;
	}
	coverage->event_count += count;
	coverage->page_event_count += count;
	coverage->most_events_per_page =
		MAX(coverage->most_events_per_page, coverage->page_event_count);
	coverage->host_raw = span_join(coverage->host_raw,
				       (struct span){ events[0].raw, events[count - 1].raw });
	return 0;
}

/* Whether the CPU could have filled half a page in that time, at the fastest pace that it shows. */
static bool could_hold_page(const struct coverage *coverage, struct span host_raw)
{
	return host_raw.max > host_raw.min &&
	       (coverage->closest_host_raw == TIME_LIMIT ||
		span_width(host_raw) >=
			(wide_t)coverage->closest_host_raw * (coverage->most_events_per_page / 2));
}

static int add_hole(const struct coverage *coverage, struct span host_raw, enum hole_sign sign,
		    holes_t *holes)
{
	return could_hold_page(coverage, host_raw)
		       ? vec_push(holes, (struct hole){ host_raw, coverage->cpu, sign })
		       : 0;
}

/*
 * A chain that also breaks within pages says nothing: a PID filter does that, and so do the fast
 * paths of some kernels.
 */
static int add_broken_chains(const struct coverage *coverage, holes_t *holes)
{
	vec_for_each(found, &coverage->breaks) {
		if (!coverage->breaks_within_pages[found->sign] &&
		    add_hole(coverage, found->page_break_host_raw, found->sign, holes))
			return -1;
	}
	return 0;
}

/* The counts need not show these: the kernel counts nothing while tracing is off. */
static int add_open_handlers(const struct coverage *coverage, holes_t *holes)
{
	vec_for_each(pause, &coverage->open_handlers) {
		if (coverage->has_handler_exits && pause->max > pause->min &&
		    vec_push(holes, (struct hole){ *pause, coverage->cpu, HOLE_OPEN_HANDLER }))
			return -1;
	}
	return 0;
}

/*
 * A lost page may leave every chain whole. But a page ends wherever it is full, so only about one
 * in a hundred of a CPU's longest pauses falls on a page break by chance.
 */
static int add_long_page_breaks(const struct coverage *coverage, holes_t *holes)
{
	vec_for_each(pause, &coverage->long_page_breaks) {
		if (is_unusual(coverage, *pause) &&
		    add_hole(coverage, pause->host_raw, HOLE_POSSIBLE, holes))
			return -1;
	}
	return 0;
}

/* How long the @missing events would have taken at the CPU's mean pace, less the holes from @first
 * on. */
static int64_t unexplained_host_raw(const struct coverage *coverage, uint64_t missing,
				    const holes_t *holes, size_t first, int64_t *pace_host_raw)
{
	int64_t unseen_host_raw = 0, seen_host_raw = span_width(coverage->host_raw);

	for (size_t i = first; i < holes->count; i++) {
		unseen_host_raw = time_add(unseen_host_raw, span_width(holes->at[i].host_raw));
		seen_host_raw -=
			MAX(span_width(span_meet(holes->at[i].host_raw, coverage->host_raw)), 0);
	}
	*pace_host_raw = MAX(seen_host_raw, 0) / (int64_t)coverage->event_count;
	return time_clamp((wide_t)*pace_host_raw * (missing / 2) - unseen_host_raw);
}

/*
 * A tool that rewrites a file packs its pages anew, which moves a hole into one. That is supposed
 * only if the holes from @first on are too short for even half the @missing events at the CPU's
 * mean pace, and a vCPU's long silences make up for that. A stall behind another task is never one.
 */
static int add_holes_within_pages(const struct coverage *coverage, uint64_t missing, size_t first,
				  holes_t *holes)
{
	size_t known = holes->count;
	int64_t pace_host_raw;

	if (unexplained_host_raw(coverage, missing, holes, first, &pace_host_raw) <= 0)
		return 0;
	vec_for_each(found, &coverage->breaks) {
		if (span_is_empty(found->page_break_host_raw) &&
		    add_hole(coverage, found->host_raw, found->sign, holes))
			return -1;
	}
	for (size_t i = 0; i < LONGEST_KEPT; i++) {
		if (span_width(coverage->silences[i]) >=
			    (wide_t)pace_host_raw * (coverage->most_events_per_page / 2) &&
		    add_hole(coverage, coverage->silences[i], HOLE_POSSIBLE, holes))
			return -1;
	}
	/* They are not what is missing. More likely the file's first pages are. */
	if (unexplained_host_raw(coverage, missing, holes, first, &pace_host_raw) > 0)
		holes->count = known;
	return 0;
}

static int compare_holes(const void *first, const void *second)
{
	const struct hole *a = first, *b = second;

	return COMPARE(a->host_raw.min, b->host_raw.min) ?: COMPARE(a->sign, b->sign);
}

/* Of the holes from @first on that start at one time, the one with the plainest sign stays. */
static void drop_repeats(holes_t *holes, size_t first)
{
	size_t kept = first;

	if (holes->count > first)
		qsort(holes->at + first, holes->count - first, sizeof(*holes->at), compare_holes);
	for (size_t i = first; i < holes->count; i++) {
		if (kept == first || holes->at[i].host_raw.min != holes->at[kept - 1].host_raw.min)
			holes->at[kept++] = holes->at[i];
	}
	holes->count = kept;
}

int coverage_find_holes(const struct coverage *coverage, const struct cpustat *stat,
			struct span file_host_raw, holes_t *holes)
{
	struct span head = { file_host_raw.min, MIN(coverage->host_raw.min, file_host_raw.max) };
	struct page_break tail = { { coverage->host_raw.max, file_host_raw.max },
				   coverage->activity };
	uint64_t count = coverage->event_count, counted = stat ? stat->read + stat->entries : 0;
	bool lacks_events = count < counted;
	/* The recorder left the ring buffer's last events unread, and lost nothing else. */
	bool lacks_only_tail = lacks_events && count == stat->read;
	size_t first = holes->count, known;
	bool lacks_pages;

	if (add_open_handlers(coverage, holes))
		return -1;
	if (stat && count == counted)
		return 0;
	if (!count)
		return lacks_events ? add_hole(coverage, head, HOLE_POSSIBLE, holes) : 0;
	known = holes->count;
	if (add_broken_chains(coverage, holes))
		return -1;
	lacks_pages = (lacks_events && !lacks_only_tail) || holes->count > known;
	if ((lacks_pages && add_long_page_breaks(coverage, holes)) ||
	    (lacks_events && (lacks_only_tail || is_unusual(coverage, tail)) &&
	     add_hole(coverage, tail.host_raw, HOLE_POSSIBLE, holes)))
		return -1;
	drop_repeats(holes, first);
	if (!lacks_events || lacks_only_tail)
		return 0;
	if (add_hole(coverage, head, HOLE_POSSIBLE, holes) ||
	    add_holes_within_pages(coverage, counted - count, first, holes))
		return -1;
	drop_repeats(holes, first);
	return 0;
}

int coverage_list_page_breaks(const struct coverage *coverage, holes_t *page_breaks)
{
	for (size_t i = 0; i < LONGEST_KEPT; i++) {
		if (add_hole(coverage, coverage->page_breaks[i], HOLE_POSSIBLE, page_breaks))
			return -1;
	}
	return 0;
}
