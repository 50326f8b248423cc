// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <glob.h>
#include <tracefs.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "session/state.h"

/* Like the settings themselves, it lasts until a reboot. */
#define STATE_FILE "/run/tracesync-tracefs"
#define STATE_BYTES_MAX (16 << 20)

/* In place of a file's text, for an instance's directory. */
#define EXISTED "existed"
#define WAS_ABSENT "absent"

/* trace-cmd makes these for time sync. One that a running trace-cmd has open cannot be removed. */
#define HELPER_INSTANCES "^\\(clock_synch-.*\\|vsock_find_pid\\)$"

enum file_kind {
	FILE_VALUE,
	FILE_CHOICE, /* "a [b] c" */
	FILE_SIZE, /* "1408", or "7 (expanded: 1408)" until the buffer is first used */
	FILE_LIST, /* truncating it empties it, and each write adds a line */
	FILE_FLAGS, /* each write sets one of its lines */
	FILE_FILTER,
	FILE_TRIGGERS, /* each write adds a line, or with a "!" removes one */
};

/* In the order in which they are put back: the tracer decides which options there are. */
static const struct {
	const char *name;
	enum file_kind kind;
} settings[] = {
	{ "current_tracer", FILE_VALUE },
	{ "trace_options", FILE_FLAGS },
	{ "trace_clock", FILE_CHOICE },
	{ "buffer_subbuf_size_kb", FILE_VALUE },
	{ "buffer_size_kb", FILE_SIZE },
	{ "buffer_percent", FILE_VALUE },
	{ "tracing_cpumask", FILE_VALUE },
	{ "max_graph_depth", FILE_VALUE },
	{ "saved_cmdlines_size", FILE_VALUE },
	{ "set_ftrace_filter", FILE_LIST },
	{ "set_ftrace_notrace", FILE_LIST },
	{ "set_graph_function", FILE_LIST },
	{ "set_ftrace_pid", FILE_LIST },
	{ "set_event_pid", FILE_LIST },
	{ "set_event", FILE_LIST },
	{ "tracing_on", FILE_VALUE },
};

static enum file_kind kind_of(const char *path)
{
	const char *name = basename(path);

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (!strcmp(name, settings[i].name))
			return settings[i].kind;
	}
	return strcmp(name, "filter") ? FILE_TRIGGERS : FILE_FILTER;
}

/* The part of a line that the kernel takes back, or "" if it is only a remark. */
static char *setting_in(char *line, enum file_kind kind)
{
	if (*line == '#' || !strcmp(line, "no pid") ||
	    (kind == FILE_FILTER && !strcmp(line, "none")))
		return "";
	if (kind == FILE_CHOICE && strchr(line, '['))
		line = strchr(line, '[') + 1;
	if (kind == FILE_SIZE && strchr(line, ':'))
		line = strchr(line, ':') + 2;
	/* A function is followed by its module, and a hist trigger by its state. */
	if (kind == FILE_CHOICE || kind == FILE_SIZE || kind == FILE_LIST)
		line[strcspn(line, " ])")] = '\0';
	if (kind == FILE_TRIGGERS && starts_with(line, "hist:") && strrchr(line, '['))
		*strrchr(line, '[') = '\0';
	return line;
}

/* Returns NULL if the kernel has no such file. */
static char *read_settings(const char *path)
{
	char *content, *rest, *text, *end;

	if (!tracefs_file_exists(NULL, path))
		return NULL;
	rest = content = tracefs_instance_file_read(NULL, path, NULL);
	end = text = calloc(content ? strlen(content) + 2 : 1, 1);
	for (char *line; text && (line = strsep(&rest, "\n"));) {
		line = setting_in(line, kind_of(path));
		if (*line)
			end = stpcpy(stpcpy(end, line), "\n");
	}
	free(content);
	return text;
}

static const struct saved_file *find_saved(const struct tracefs_state *state, const char *path)
{
	vec_for_each(file, &state->files) {
		if (!strcmp(file->path, path))
			return file;
	}
	return NULL;
}

static int add_saved(struct tracefs_state *state, const char *path, const char *text)
{
	struct saved_file *file = vec_add(&state->files);

	if (!file)
		return -1;
	*file = (struct saved_file){ strdup(path), strdup(text) };
	return file->path && file->text ? 0 : fail("out of memory");
}

static int save_file(struct tracefs_state *state, const char *path, bool even_if_empty)
{
	char *text = read_settings(path);
	int ret = text && (*text || even_if_empty) ? add_saved(state, path, text) : 0;

	free(text);
	return ret;
}

/* trace-cmd clears every event's filter, also of those that are off. */
static int save_filters(struct tracefs_state *state, const char *directory)
{
	char pattern[PATH_MAX];
	const char *top = tracefs_tracing_dir();
	glob_t found = { 0 };
	int ret = 0;

	snprintf(pattern, sizeof(pattern), "%s/%s/events/*/*/filter", top, directory);
	glob(pattern, GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; !ret && i < found.gl_pathc; i++)
		ret = save_file(state, found.gl_pathv[i] + strlen(top) + 1, false);
	globfree(&found);
	return ret;
}

/* Step through set_event, which lists the events that are on or have a trigger. */
static bool next_event_directory(char **lines, const char *directory, char path[PATH_MAX])
{
	for (char *event; (event = strsep(lines, "\n"));) {
		const char *system = strsep(&event, ":");

		/* The triggers on markers are those of a watch, which may start or end meanwhile.
		 */
		if (event && strcmp(system, "ftrace") != 0) {
			snprintf(path, PATH_MAX, "%s/events/%s/%s", directory, system, event);
			return true;
		}
	}
	return false;
}

static char *read_enabled_events(const char *directory)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/set_event", directory);
	return read_settings(path);
}

static int save_instance(struct tracefs_state *state, const char *directory)
{
	char event[PATH_MAX], path[PATH_MAX + 16], *events, *rest;
	bool exists = tracefs_dir_exists(NULL, directory);
	int ret;

	if (find_saved(state, directory))
		return 0;
	ret = add_saved(state, directory, exists ? EXISTED : WAS_ABSENT);
	if (ret || !exists)
		return ret;
	ret = save_filters(state, directory);
	rest = events = read_enabled_events(directory);
	while (!ret && next_event_directory(&rest, directory, event)) {
		snprintf(path, sizeof(path), "%s/trigger", event);
		ret = save_file(state, path, false);
	}
	free(events);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(settings); i++) {
		snprintf(path, sizeof(path), "%s/%s", directory, settings[i].name);
		ret = save_file(state, path, true);
	}
	return ret;
}

static int load(struct tracefs_state *state)
{
	int fd = open(STATE_FILE, O_RDONLY | O_CLOEXEC), ret = 0;
	struct writer content = WRITER_INIT;
	struct reader reader;

	if (fd < 0)
		return 0;
	read_all(fd, &content, STATE_BYTES_MAX);
	close(fd);
	reader = reader_of(content.bytes.at, content.bytes.count);
	while (!ret && reader.left && !reader.failed) {
		const char *path = get_string(&reader), *text = get_string(&reader);

		ret = reader.failed ? 0 : add_saved(state, path, text);
	}
	vec_free(&content.bytes);
	return ret;
}

/* A user who may trace but is not root cannot write there, and does without. */
static void store(const struct tracefs_state *state)
{
	int fd = open(STATE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return;
	vec_for_each(file, &state->files)
		dprintf(fd, "%s%c%s%c", file->path, 0, file->text, 0);
	close(fd);
}

int tracefs_state_save(struct tracefs_state *state, char *const *instances)
{
	char directory[PATH_MAX];
	int ret = load(state) || save_instance(state, ".");

	for (; !ret && *instances; instances++) {
		snprintf(directory, sizeof(directory), "instances/%s", *instances);
		ret = save_instance(state, directory);
	}
	if (ret)
		return -1;
	store(state);
	return 0;
}

static bool has_line(const char *text, const char *line, size_t length)
{
	for (; *text; text += strcspn(text, "\n") + 1) {
		if (!strncmp(text, line, length) && text[length] == '\n')
			return true;
	}
	return false;
}

/* Append each line of @text that @other lacks, after @prefix. */
static void append_lines(const char *path, const char *prefix, const char *text, const char *other)
{
	for (size_t length; *text; text += length + 1) {
		char *command;

		length = strcspn(text, "\n");
		if (has_line(other, text, length) ||
		    asprintf(&command, "%s%.*s\n", prefix, (int)length, text) < 0)
			continue;
		tracefs_instance_file_append(NULL, path, command);
		free(command);
	}
}

/* A write can empty the buffers, so only what differs is written. */
static void restore_file(const char *path, const char *saved)
{
	enum file_kind kind = kind_of(path);
	char *now = read_settings(path);

	if (!now || !strcmp(now, saved)) {
		free(now);
		return;
	}
	if (kind == FILE_LIST)
		tracefs_instance_file_clear(NULL, path);
	if (kind == FILE_TRIGGERS)
		append_lines(path, "!", now, saved);
	if (kind == FILE_FILTER && !*saved)
		saved = "0\n";
	append_lines(path, "", saved, kind == FILE_LIST ? "" : now);
	free(now);
}

/* Take off the filters and triggers that trace-cmd put on events that had none. */
static void clear_enabled_events(const struct tracefs_state *state, const char *directory)
{
	static const char *const names[] = { "filter", "trigger" };
	char *events = read_enabled_events(directory), *rest = events;
	char event[PATH_MAX], path[PATH_MAX + 16];

	while (next_event_directory(&rest, directory, event)) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			snprintf(path, sizeof(path), "%s/%s", event, names[i]);
			if (!find_saved(state, path))
				restore_file(path, "");
		}
	}
	free(events);
}

static void remove_instance_named(const char *name)
{
	struct tracefs_instance *instance =
		tracefs_instance_exists(name) ? tracefs_instance_alloc(NULL, name) : NULL;

	if (instance)
		tracefs_instance_destroy(instance);
	tracefs_instance_free(instance);
}

void tracefs_state_restore(struct tracefs_state *state)
{
	char **helpers = tracefs_instances(HELPER_INSTANCES);

	for (char **name = helpers; name && *name; name++)
		remove_instance_named(*name);
	tracefs_list_free(helpers);
	vec_for_each(file, &state->files) {
		if (!strcmp(file->text, WAS_ABSENT))
			remove_instance_named(basename(file->path));
		else if (!strcmp(file->text, EXISTED))
			clear_enabled_events(state, file->path);
		else
			restore_file(file->path, file->text);
	}
	tracefs_state_forget(state);
}

void tracefs_state_forget(struct tracefs_state *state)
{
	if (state->files.count)
		unlink(STATE_FILE);
	vec_for_each(file, &state->files) {
		free(file->path);
		free(file->text);
	}
	vec_free(&state->files);
}
