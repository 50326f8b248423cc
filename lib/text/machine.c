// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>
#include <unistd.h>

#include "base/io.h"
#include "text/machine.h"

#define TASKS_MAX 65536
#define MARKER_FUNCTION "tracing_mark_write"
#define IS_BIG (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static int open_temporary(void)
{
	int fd = open_unnamed(temporary_directory());

	return fd < 0 ? fail("%s; set TMPDIR to a directory with room", failure()) : fd;
}

int text_machine_open(struct text_machine *machine, struct piece_of_line label)
{
	static const struct dat_layout layout = { IS_BIG, 8, TEXT_PAGE_BYTES, DAT_CPUS_MAX };

	*machine = (struct text_machine){ .cpu_count = 1 };
	snprintf(machine->label, sizeof(machine->label), "%.*s", (int)label.length,
		 label.length ? label.at : "");
	return spool_open(&machine->spool, open_temporary(), &layout, UINT64_MAX);
}

void text_machine_close(struct text_machine *machine)
{
	spool_close(&machine->spool);
	name_list_free(&machine->event_names);
	vec_free(&machine->known);
	vec_for_each(lane, &machine->lanes)
		pages_free(&lane->pages);
	vec_free(&machine->lanes);
	index_free(&machine->lane_index);
	vec_free(&machine->tasks);
	index_free(&machine->task_index);
}

/* Its number, where the top one is 0; or -1. */
static int find_instance(struct text_machine *machine, struct piece_of_line name)
{
	__typeof__(machine->spool.instances) *instances = &machine->spool.instances;
	struct instance_name wanted;

	if (!name.length)
		return 0;
	text_clean(wanted.text, sizeof(wanted.text), name.at, name.length);
	vec_for_each(instance, instances) {
		if (!strcmp(instance->text, wanted.text))
			return (int)(instance - instances->at) + 1;
	}
	if (instances->count + 1 == DAT_BUFFERS_MAX)
		return fail(
			"more than the limit of %d instances; is there other text before the tasks' names?",
			DAT_BUFFERS_MAX);
	return vec_push(instances, wanted) ? -1 : (int)instances->count;
}

static struct text_lane *find_lane(struct text_machine *machine, const struct line_head *head)
{
	struct page_builder pages = { TEXT_PAGE_BYTES, 8, .chunk.big_endian = IS_BIG,
				      .page.big_endian = IS_BIG };
	int instance = find_instance(machine, head->instance);
	uint32_t stream = STREAM_FIRST_CPU + instance * DAT_CPUS_MAX + head->cpu;

	if (instance < 0)
		return NULL;
	if (head->cpu >= DAT_CPUS_MAX || machine->lanes.count > DAT_CPUS_MAX) {
		failure_set("more than the limit of %d CPUs", DAT_CPUS_MAX);
		return NULL;
	}
	machine->cpu_count = MAX(machine->cpu_count, (unsigned int)head->cpu + 1);
	return index_item(&machine->lane_index, stream, &machine->lanes,
			  (struct text_lane){ stream, pages, machine->has_wrapped, 0, SPAN_EMPTY });
}

int text_machine_lose(struct text_machine *machine, const struct line_head *head)
{
	struct text_lane *lane = find_lane(machine, head);

	if (lane)
		lane->follows_loss = true;
	return lane ? 0 : -1;
}

static int note_task(struct text_machine *machine, const struct line_head *head)
{
	struct text_task *task;

	if (head->pid <= 0 || !head->comm.length || piece_is(head->comm, UNKNOWN_COMM) ||
	    machine->tasks.count == TASKS_MAX)
		return 0;
	task = index_item(&machine->task_index, head->pid, &machine->tasks,
			  (struct text_task){ .pid = head->pid });
	if (task)
		*(char *)mempcpy(task->comm, head->comm.at,
				 MIN(head->comm.length, sizeof(task->comm) - 1)) = '\0';
	return task ? 0 : -1;
}

/* Where an event gives only a task's PID, the name is that of the task's own earlier lines. */
static void fill_names(const struct text_machine *machine, const struct known_event *known,
		       struct field_value *values)
{
	for (int i = 0; known && i + 1 < TEXT_FIELDS_MAX; i++) {
		size_t at = known->fields[i].type == FIELD_COMM &&
					    piece_is(values[i].text, UNKNOWN_COMM)
				    ? index_find(&machine->task_index, values[i + 1].number)
				    : INDEX_NONE;

		if (at != INDEX_NONE)
			values[i].text =
				(struct piece_of_line){ machine->tasks.at[at].comm,
							strlen(machine->tasks.at[at].comm) };
	}
}

/* The kernel prints a marker under the name of its function, and trace-cmd that name or an address
 * after "print". */
static void name_event(struct line_head *head)
{
	size_t word = strcspn(head->text, " ");

	if (piece_is(head->event, "context_switch"))
		head->event = (struct piece_of_line){ "sched_switch", strlen("sched_switch") };
	if (piece_is(head->event, "print") && starts_with(head->text, "ip=") &&
	    starts_with(head->text + word, " buf="))
		head->text += word + strlen(" buf=");
	else if (piece_is(head->event, "print") && word && head->text[word - 1] == ':')
		head->text += word + (head->text[word] == ' ');
	if (piece_is(head->event, MARKER_FUNCTION))
		head->event = (struct piece_of_line){ "print", strlen("print") };
	if (head->event.length && head->event.length < TEXT_NAME_SIZE)
		return;
	head->event = (struct piece_of_line){ "text", strlen("text") };
	head->text = head->after_time;
}

/* Its position among the machine's events, or -1. */
static int find_event(struct text_machine *machine, struct piece_of_line name)
{
	struct listed_name *listed = name_list_find(&machine->event_names, name);
	size_t index;

	if (!listed)
		return fail("more than the limit of %d kinds of event", TEXT_NAMES_MAX);
	index = listed - machine->event_names.names.at;
	if (index < machine->known.count)
		return (int)index;
	/* A format's name is one word. */
	for (char *at = listed->text; *at; at++)
		*at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
	return vec_push(&machine->known, known_event_find(listed->text)) ? -1 : (int)index;
}

static int store_chunk(struct text_machine *machine, struct text_lane *lane)
{
	struct writer *chunk = &lane->pages.chunk;
	int ret = chunk->failed ? -1
				: spool_put(&machine->spool, lane->stream, chunk->bytes.at,
					    chunk->bytes.count);

	chunk->bytes.count = 0;
	return ret;
}

/* Without such an event, who runs and whether a guest does would be wrong, not only unknown. */
static bool changes_state(const struct known_event *known)
{
	return !strcmp(known->name, "sched_switch") || !strcmp(known->name, "kvm_exit");
}

/* A guest's table can make its time step back, but not to the start. */
static int check_order(const struct text_lane *lane, const struct line_head *head,
		       const struct text_context *context)
{
	if (lane->last_line &&
	    (context->header_line > lane->last_line ||
	     (head->time < lane->time.max &&
	      (context->other_line > lane->last_line || head->time <= lane->time.min))))
		return fail(
			"the trace of CPU %d starts again; remove what is repeated, or save each trace as a file of its own",
			head->cpu);
	return 0;
}

/* Without flags, the timer that an interrupt starts would pass for the interrupted task's. */
static bool starts_kernels_timer(const struct line_head *head)
{
	static const char *const of_tasks[] = { "=hrtimer_wakeup", "=posix_timer_fn",
						"=timerfd_tmrproc", "=it_real_fn" };

	if (!piece_is(head->event, "hrtimer_start"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(of_tasks); i++) {
		if (strstr(head->text, of_tasks[i]))
			return false;
	}
	return true;
}

int text_machine_add(struct text_machine *machine, const struct line_head *given,
		     struct text_context *context)
{
	struct field_value values[TEXT_FIELDS_MAX] = { 0 };
	struct text_lane *lane = find_lane(machine, given);
	uint8_t bytes[TEXT_EVENT_BYTES_MAX];
	struct line_head head = *given;
	const struct known_event *known;
	int index;

	if (machine->event_count && head.counts_cycles != machine->counts_cycles)
		return TEXT_UNKNOWN;
	if (!*head.after_time)
		return TEXT_LOST;
	name_event(&head);
	index = lane ? find_event(machine, head.event) : -1;
	if (index < 0 || note_task(machine, &head) || check_order(lane, &head, context))
		return -1;
	known = machine->known.at[index];
	if (known && !known_event_parse(known, head.text, values, context))
		return changes_state(known) ? TEXT_LOST : TEXT_UNKNOWN;
	fill_names(machine, known, values);
	head.in_hardirq |= !head.has_flags && starts_kernels_timer(&head);
	lane->follows_loss |= context->omission_line > lane->last_line;
	lane->last_line = context->line;
	lane->time = span_join(lane->time, span_of(head.time));
	pages_add(&lane->pages,
		  &(struct dat_event){ head.time, bytes,
				       text_event_put(bytes, index + 1, known, values, &head),
				       .after_loss = lane->follows_loss });
	lane->follows_loss = false;
	machine->event_count++;
	machine->counts_cycles = head.counts_cycles;
	machine->resolution = MAX(machine->resolution, head.resolution);
	machine->lacks_flags |= !head.has_flags;
	return pages_fill_chunk(&lane->pages) ? store_chunk(machine, lane) : 0;
}

/* If only one instance was pasted, it is the trace. */
static void raise_lone_instance(struct spool *spool)
{
	bool is_lone = spool->instances.count == 1;

	vec_for_each(block, &spool->blocks)
		is_lone &= block->stream < STREAM_FIRST_CPU ||
			   block->stream >= STREAM_FIRST_CPU + DAT_CPUS_MAX;
	vec_for_each(block, &spool->blocks)
		block->stream -= is_lone && block->stream >= STREAM_FIRST_CPU ? DAT_CPUS_MAX : 0;
	spool->instances.count -= is_lone;
}

struct dat_file *text_machine_finish(struct text_machine *machine,
				     const struct text_context *context, const char *path)
{
	struct dat_timing timing = { 0 };
	struct dat_file *file;
	int ret = 0, fd;
	FILE *out;

	vec_for_each(lane, &machine->lanes) {
		pages_end_page(&lane->pages);
		ret = ret ? ret : store_chunk(machine, lane);
	}
	if (ret || text_parts_put(machine, context) || spool_flush(&machine->spool))
		return NULL;
	raise_lone_instance(&machine->spool);
	machine->spool.layout.cpu_count = machine->cpu_count;
	snprintf(timing.clock, sizeof(timing.clock), "%s",
		 machine->counts_cycles ? CLOCK_NAME_TSC : "local");
	fd = open_temporary();
	if (fd < 0)
		return NULL;
	out = fdopen(dup(fd), "w");
	ret = out ? spool_write_to(&machine->spool, out, &timing) : fail("%m");
	if (out && (ferror(out) | fclose(out)) && !ret)
		ret = fail("%s: cannot write: %m", temporary_directory());
	if (ret) {
		close(fd);
		return NULL;
	}
	file = dat_open(fd, path);
	if (file) {
		file->text_resolution_raw = machine->resolution;
		file->lacks_flags = machine->lacks_flags;
	}
	return file;
}
