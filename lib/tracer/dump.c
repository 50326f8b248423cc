// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "tracer/dump.h"

struct dumper {
	const struct ring *ring;
	const struct markers *markers;
	dump_fn put;
	void *context;
	struct writer content;
};

/* A new instance's sub-buffers are one page. */
struct dat_layout dump_layout(void)
{
	return (struct dat_layout){ __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, sizeof(long),
				    getpagesize(), sysconf(_SC_NPROCESSORS_CONF) };
}

static int end_stream(struct dumper *dumper, uint32_t stream)
{
	struct writer *content = &dumper->content;
	int ret = content->failed ? fail("out of memory")
				  : dumper->put(dumper->context, stream, content->bytes.at,
						content->bytes.count);

	content->bytes.count = 0;
	return ret;
}

/* Its size in @size_bytes, and then the file. One that is missing or too large is empty. */
static void put_file(struct writer *content, unsigned int size_bytes, int fd)
{
	size_t begin = content->bytes.count + size_bytes;

	put_zeros(content, size_bytes);
	if (content->failed || fd < 0 || read_all(fd, content, DAT_SECTION_BYTES_MAX / 2))
		content->bytes.count = MIN(begin, content->bytes.count);
	else
		store_uint(content->bytes.at + begin - size_bytes, size_bytes, content->big_endian,
			   content->bytes.count - begin);
	if (fd >= 0)
		close(fd);
}

PRINTF_LIKE(3, 4)
static void put_tracing_file(struct writer *content, unsigned int size_bytes, const char *format,
			     ...)
{
	char path[256];

	FORMAT_INTO(path, format);
	put_file(content, size_bytes, tracefs_instance_file_open(NULL, path, O_RDONLY | O_CLOEXEC));
}

/* Of just the events that are on. Each is listed as a system of its own. */
static void put_event_formats(struct dumper *dumper)
{
	char *lines =
		     tracefs_instance_file_read(dumper->ring->instance.instance, "set_event", NULL),
	     *rest = lines;
	struct writer *content = &dumper->content;
	uint32_t count = 0;

	put_zeros(content, 4);
	for (char *event; (event = strsep(&rest, "\n"));) {
		const char *system = strsep(&event, ":");

		if (!event)
			continue;
		put_string(content, system);
		put_uint(content, 4, 1);
		put_tracing_file(content, 8, "events/%s/%s/format", system, event);
		count++;
	}
	if (!content->failed)
		store_uint(content->bytes.at, 4, content->big_endian, count);
	free(lines);
}

static int dump_formats(struct dumper *dumper)
{
	static const char *const headers[] = { "header_page", "header_event" };
	/* Those that an instance without a tracer can hold. */
	static const char *const ftrace[] = { "print", "raw_data", "kernel_stack", "user_stack" };
	struct writer *content = &dumper->content;

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		put_string(content, headers[i]);
		put_tracing_file(content, 8, "events/%s", headers[i]);
	}
	if (end_stream(dumper, PART_HEADERS))
		return -1;
	put_uint(content, 4, ARRAY_SIZE(ftrace));
	for (size_t i = 0; i < ARRAY_SIZE(ftrace); i++)
		put_tracing_file(content, 8, "events/ftrace/%s/format", ftrace[i]);
	if (end_stream(dumper, PART_FTRACE_FORMATS))
		return -1;
	put_event_formats(dumper);
	return end_stream(dumper, PART_EVENT_FORMATS);
}

static int dump_task_names(struct dumper *dumper)
{
	put_tracing_file(&dumper->content, 8, "saved_cmdlines");
	return end_stream(dumper, PART_CMDLINES);
}

static int dump_symbols(struct dumper *dumper)
{
	put_tracing_file(&dumper->content, 4, "printk_formats");
	if (end_stream(dumper, PART_PRINTK))
		return -1;
	put_file(&dumper->content, 4, open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
	return end_stream(dumper, PART_KALLSYMS);
}

static int dump_stats(struct dumper *dumper)
{
	for (int cpu = 0; cpu < dumper->ring->instance.cpu_count; cpu++) {
		char *stats = ring_cpu_stats(dumper->ring, cpu), label[32];

		put_bytes(&dumper->content, label,
			  snprintf(label, sizeof(label), "CPU: %d\n", cpu));
		put_string(&dumper->content, stats ? stats : "");
		free(stats);
	}
	return end_stream(dumper, STREAM_STATS);
}

/* By errno. A CPU that has never been online has no buffer. */
static int check_no_events(int cpu)
{
	return errno == EAGAIN || errno == ENODEV || errno == ENOENT
		       ? 0
		       : fail("cannot read the trace buffer of CPU %d: %m", cpu);
}

/* No more than the buffer holds, or a running one might never end. */
static int dump_cpu(struct dumper *dumper, int cpu)
{
	int64_t page_size = getpagesize(),
		left = dumper->ring->sizes.at[cpu].now_kb * 1024 / page_size * 9 / 8 + 4;
	struct tracefs_cpu *reader = tracefs_cpu_open(dumper->ring->instance.instance, cpu, true);
	struct marker_texts texts = { .cpu = cpu };
	int ret, size = 0;
	uint8_t *page;

	if (!reader)
		return check_no_events(cpu);
	page = alloc_zeroed(page_size, 1);
	ret = page ? 0 : -1;
	if (tracefs_cpu_read_size(reader) > page_size)
		ret = fail("its trace buffer has sub-buffers larger than a page");
	while (!ret && left-- && (size = tracefs_cpu_read(reader, page, true)) > 0)
		ret = markers_fill_page(dumper->markers, &texts, page)
			      ?: dumper->put(dumper->context, STREAM_FIRST_CPU + cpu, page,
					     page_size);
	if (size < 0)
		ret = check_no_events(cpu);
	tracefs_cpu_close(reader);
	marker_texts_free(&texts);
	free(page);
	return ret;
}

int dump_ring(const struct ring *ring, const struct markers *markers, unsigned int flags,
	      dump_fn put, void *context)
{
	struct dumper dumper = {
		ring, markers, put, context, { .big_endian = dump_layout().big_endian }
	};
	static const struct {
		enum dump_flag flag;
		int (*dump)(struct dumper *dumper);
	} parts[] = { { DUMP_FORMATS, dump_formats },
		      { DUMP_COUNTS, dump_stats },
		      { DUMP_TASK_NAMES, dump_task_names },
		      { DUMP_SYMBOLS, dump_symbols } };
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(parts); i++)
		ret = flags & parts[i].flag ? parts[i].dump(&dumper) : 0;
	for (int cpu = 0; !ret && cpu < ring->instance.cpu_count; cpu++)
		ret = dump_cpu(&dumper, cpu);
	vec_free(&dumper.content.bytes);
	return ret;
}
