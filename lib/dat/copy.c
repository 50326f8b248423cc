// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "dat/copy.h"
#include "dat/pages.h"
#include "dat/patch.h"

#define UNSET_HOST_NAME "(none)" /* as the kernel has it before one is set */

struct copier {
	const struct dat_file *file;
	const struct dat_window *window;
	const struct dat_editor *editor;
	struct dat_writer writer;
	struct writer block;
	struct page_builder pages;
	uint64_t event_count;
};

static int copy_part(struct copier *copier, const struct dat_excerpt *excerpt, enum dat_part part)
{
	struct writer content = { .big_endian = copier->file->big_endian };
	int ret = dat_excerpt_put(excerpt, part, &content);

	if (!ret) {
		dat_pack(&copier->block, content.bytes.at, content.bytes.count);
		dat_write_part(&copier->writer, part, &copier->block);
	}
	vec_free(&content.bytes);
	return ret;
}

static void end_chunk(struct copier *copier)
{
	if (!copier->pages.chunk.bytes.count)
		return;
	copier->writer.failed |= copier->pages.chunk.failed;
	dat_pack(&copier->block, copier->pages.chunk.bytes.at, copier->pages.chunk.bytes.count);
	dat_write_chunk(&copier->writer, &copier->block);
	copier->pages.chunk.bytes.count = 0;
}

static int visit_cpu(const struct dat_file *file, const struct dat_buffer *buffer,
		     const struct dat_cpu_data *data, const struct dat_window *window,
		     const struct dat_editor *editor, dat_visit_fn visit, void *context)
{
	struct unpacker unpacker = { 0 };
	struct writer copy = WRITER_INIT;
	struct dat_cursor cursor;
	bool after_loss = false;
	int ret = dat_cursor_open(&cursor, file, buffer, data, &unpacker);

	while (!ret && (ret = dat_cursor_next(&cursor)) > 0) {
		int64_t time = dat_window_time(window, data->cpu, cursor.event.raw);
		struct dat_event event = cursor.event;

		ret = 0;
		if (!span_holds(window->shown, time))
			continue;
		copy.bytes.count = 0;
		put_bytes(&copy, event.data, event.size);
		event.data = copy.bytes.at;
		event.after_loss = after_loss |= event.after_loss;
		if (copy.failed)
			ret = fail("out of memory");
		else if (!editor || editor->edit(editor->context, &event, copy.bytes.at))
			ret = visit(context, &event);
		else
			continue;
		after_loss = false;
	}
	vec_free(&copy.bytes);
	dat_cursor_close(&cursor);
	unpacker_free(&unpacker);
	return ret;
}

int dat_visit_window(const struct dat_file *file, const struct dat_window *window,
		     const struct dat_editor *editor, dat_visit_fn visit, void *context)
{
	vec_for_each(buffer, &file->buffers) {
		vec_for_each(data, &buffer->cpus) {
			if (visit_cpu(file, buffer, data, window, editor, visit, context))
				return -1;
		}
	}
	return 0;
}

static int copy_event(void *context, const struct dat_event *event)
{
	struct copier *copier = context;

	pages_add(&copier->pages, event);
	copier->event_count++;
	if (pages_fill_chunk(&copier->pages))
		end_chunk(copier);
	return 0;
}

static int copy_cpu(struct copier *copier, const struct dat_buffer *buffer,
		    const struct dat_cpu_data *data)
{
	int ret = visit_cpu(copier->file, buffer, data, copier->window, copier->editor, copy_event,
			    copier);

	pages_end_page(&copier->pages);
	end_chunk(copier);
	dat_end_cpu(&copier->writer, data->cpu);
	return ret;
}

static int copy_buffer(struct copier *copier, const struct dat_buffer *buffer)
{
	int ret = 0;

	copier->pages.page_size = buffer->page_size ? buffer->page_size : copier->file->page_size;
	dat_begin_buffer(&copier->writer);
	for (size_t i = 0; !ret && i < buffer->cpus.count; i++)
		ret = copy_cpu(copier, buffer, &buffer->cpus.at[i]);
	dat_end_buffer(&copier->writer, buffer->name, buffer->clock[0] ? buffer->clock : "local",
		       copier->pages.page_size);
	return ret;
}

/* The option is "SYSNAME NODENAME RELEASE MACHINE". */
static void put_uname_without_host(struct writer *options, const struct dat_option *uname)
{
	const uint8_t *end = uname->data + uname->size;
	const uint8_t *node = uname->size ? memchr(uname->data, ' ', uname->size) : NULL;
	const uint8_t *rest = node ? memchr(node + 1, ' ', end - node - 1) : NULL;
	size_t begin;

	if (!rest)
		return;
	put_uint(options, 2, OPTION_UNAME);
	begin = block_begin(options);
	put_bytes(options, uname->data, node - uname->data);
	put_bytes(options, " " UNSET_HOST_NAME, strlen(" " UNSET_HOST_NAME));
	put_bytes(options, rest, end - rest);
	block_end(options, begin);
}

/* Version 6 leaves this option empty, and keeps the list of clocks after its table of CPUs. */
static void put_trace_clock(struct writer *options, const struct dat_file *file,
			    const struct dat_option *option)
{
	char clock[CLOCK_NAME_MAX + 2];
	int length = snprintf(clock, sizeof(clock), "[%s]", file->buffers.at[0].clock);

	dat_option_put(options, option->size ? option
					     : &(struct dat_option){ OPTION_TRACECLOCK, length + 1,
								     (uint8_t *)clock });
}

/* Only what is known to bear on times is kept. Others hold such things as processes' maps. */
static void copy_option(struct copier *copier, const struct dat_option *option)
{
	switch (option->id) {
	case OPTION_UNAME:
		put_uname_without_host(&copier->writer.options, option);
		break;
	case OPTION_TRACECLOCK:
		put_trace_clock(&copier->writer.options, copier->file, option);
		break;
	case OPTION_DATE:
	case OPTION_OFFSET:
	case OPTION_VERSION:
	case OPTION_TRACEID:
	case OPTION_TIME_SHIFT:
	case OPTION_GUEST:
	case OPTION_TSC2NSEC:
	case OPTION_TRACESYNC:
		dat_option_put(&copier->writer.options, option);
		break;
	default:
		break;
	}
}

int dat_copy_window(FILE *out, const struct dat_excerpt *excerpt, const dat_options_t *options,
		    const struct dat_window *window, const struct dat_editor *editor,
		    uint64_t *event_count)
{
	const struct dat_file *file = excerpt->file;
	struct dat_layout layout = { file->big_endian, file->long_size, file->page_size,
				     file->cpu_count };
	struct copier copier = { file, window, editor, .block.big_endian = file->big_endian };
	int ret = 0;

	copier.pages = (struct page_builder){ .commit_size = file->commit_size,
					      .chunk = copier.block,
					      .page = copier.block };
	dat_writer_begin(&copier.writer, out, &layout);
	for (int part = 0; !ret && part < PART_COUNT; part++)
		ret = copy_part(&copier, excerpt, part);
	vec_for_each(option, options)
		copy_option(&copier, option);
	for (size_t i = 0; !ret && i < file->buffers.count; i++)
		ret = copy_buffer(&copier, &file->buffers.at[i]);
	vec_free(&copier.block.bytes);
	pages_free(&copier.pages);
	*event_count += copier.event_count;
	return dat_writer_end(&copier.writer) | ret;
}
