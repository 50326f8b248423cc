// SPDX-License-Identifier: LGPL-2.1-or-later
#include <unistd.h>

#include "base/cpus.h"
#include "base/io.h"
#include "clock/leftovers.h"

#define MARKER_TRIGGERS "events/ftrace/print/trigger"
#define CPU_KEY "common_cpu"

/* No more of our triggers than this depend on each other in a row. */
#define TRIGGER_CHAIN_MAX 8

/* Missing files are no news here, and libtracefs would warn of them. */
static char *read_if_there(struct tracefs_instance *instance, const char *path)
{
	return tracefs_file_exists(instance, path)
		       ? tracefs_instance_file_read(instance, path, NULL)
		       : NULL;
}

bool top_instance_is_idle(void)
{
	char *events = read_if_there(NULL, "set_event"),
	     *tracer = read_if_there(NULL, "current_tracer");
	/* A trigger on markers lists them as an event that is on. */
	bool is_idle = (!events || !*events || !strcmp(events, "ftrace:print\n")) && tracer &&
		       !strcmp(tracer, "nop\n");

	free(events);
	free(tracer);
	return is_idle;
}

/* Appending matters: a plain write would first clear the file of everyone's lines. */
static bool remove_line(struct tracefs_instance *instance, const char *path, const char *line,
			size_t length)
{
	char *command;
	bool is_removed;

	if (asprintf(&command, "!%.*s", (int)length, line) < 0)
		return false;
	is_removed = tracefs_instance_file_append(instance, path, command) >= 0;
	free(command);
	return is_removed;
}

/* Returns how many it removed. */
static int remove_histograms(struct tracefs_instance *instance, const char *path, const char *with)
{
	char *lines = read_if_there(instance, path), *rest = lines, *line;
	int count = 0;

	while ((line = strsep(&rest, "\n"))) {
		char *twice = strstr(line, CPU_KEY CPU_KEY);
		const char *state;

		/* Linux 7.2 prints that key's name twice, and does not know it so. */
		if (twice)
			memmove(twice, twice + strlen(CPU_KEY),
				strlen(twice + strlen(CPU_KEY)) + 1);
		state = strrchr(line, '[');
		if (state && !strncmp(line, "hist:", strlen("hist:")) && strstr(line, with))
			count += remove_line(instance, path, line, state - line);
	}
	free(lines);
	return count;
}

/* An event with a trigger is listed as on. The kernel keeps one whose variable another still uses.
 */
void remove_triggers(struct tracefs_instance *instance)
{
	for (int round = 0, removed = 1; removed && round < TRIGGER_CHAIN_MAX; round++) {
		char *lines = read_if_there(instance, "set_event"), *rest = lines, *event,
		     path[256];

		removed = 0;
		while ((event = strsep(&rest, "\n"))) {
			const char *system = strsep(&event, ":");

			if (!event)
				continue;
			snprintf(path, sizeof(path), "events/%s/%s/trigger", system, event);
			removed += remove_histograms(instance, path, "");
		}
		free(lines);
	}
}

void shrink_buffers(struct tracefs_instance *instance, size_t size_kb)
{
	struct cpu_mask isolated = isolated_cpus();
	long cpu_count = sysconf(_SC_NPROCESSORS_CONF);

	for (int cpu = 0; cpu < cpu_count; cpu++) {
		if (!cpu_mask_has(&isolated, cpu))
			tracefs_instance_set_buffer_size(instance, size_kb, cpu);
	}
}

void remove_instance(struct tracefs_instance *instance)
{
	if (!tracefs_instance_destroy(instance))
		return;
	/* Somebody has one of its files open. Until a later run removes it, it is to cost nothing.
	 */
	tracefs_instance_file_clear(instance, "set_event");
	shrink_buffers(instance, 1);
}

/* Cuts a line of synthetic_events after the name. Returns 0 unless the event is one of ours. */
static long synthetic_owner(char *line, bool *switched_top_on)
{
	char *suffix;
	long pid;

	if (strncmp(line, SYNTHETIC_PREFIX, strlen(SYNTHETIC_PREFIX)) != 0)
		return 0;
	line[strcspn(line, " \t")] = '\0';
	pid = strtol(line + strlen(SYNTHETIC_PREFIX), &suffix, 10);
	*switched_top_on = !strcmp(suffix, "_" SWITCHED_ON_SUFFIX);
	return MAX(pid, 0);
}

bool other_switched_top_on(pid_t pid)
{
	char *lines = read_if_there(NULL, "synthetic_events"), *rest = lines, *line;
	bool found = false, switched_on;

	while (!found && (line = strsep(&rest, "\n"))) {
		long owner = synthetic_owner(line, &switched_on);

		found = owner && owner != pid && switched_on && !process_is_gone(owner);
	}
	free(lines);
	return found;
}

/* With an @owner of 0, those of any process that is gone. */
static void remove_synthetic(pid_t owner)
{
	char *lines = read_if_there(NULL, "synthetic_events"), *rest = lines, *line;

	while ((line = strsep(&rest, "\n"))) {
		bool switched_on;
		long pid = synthetic_owner(line, &switched_on);

		if (!pid || (owner ? pid != owner : !process_is_gone(pid)))
			continue;
		if (switched_on && top_instance_is_idle() && !other_switched_top_on((pid_t)pid))
			tracefs_instance_file_write(NULL, "tracing_on", "0");
		remove_histograms(NULL, MARKER_TRIGGERS, line);
		remove_line(NULL, "synthetic_events", line, strlen(line));
	}
	free(lines);
}

void remove_synthetic_events(void)
{
	remove_synthetic(getpid());
}

void remove_leftovers(void)
{
	/* It takes a basic regular expression, which has no "+". */
	char **names = tracefs_instances("^" INSTANCE_PREFIX "[0-9][0-9]*-[0-9][0-9]*$");

	for (char **name = names; name && *name; name++) {
		struct tracefs_instance *instance;

		if (!process_is_gone(strtol(*name + strlen(INSTANCE_PREFIX), NULL, 10)))
			continue;
		instance = tracefs_instance_alloc(NULL, *name);
		if (instance) {
			remove_triggers(instance);
			remove_instance(instance);
		}
		tracefs_instance_free(instance);
	}
	tracefs_list_free(names);
	remove_synthetic(0);
}
