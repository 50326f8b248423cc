/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What one machine is to trace on our own connection, and what is to stop it. */
#ifndef SESSION_SETTINGS_H
#define SESSION_SETTINGS_H

#include "base/bytes.h"
#include "base/text.h"

#define CHOICES_MAX 128
#define TASK_NAME_SIZE 16

/* The values are sent to the guest. */
enum choice_kind {
	CHOOSE_EVENT,
	CHOOSE_EVENT_OR_NOTE, /* a kernel may lack it */
	CHOOSE_EVENT_IF_ANY, /* and that is no news */
	TRIGGER_EVENT,
	TRIGGER_MARK,
	TRIGGER_WAKEUP,
	TRIGGER_STALL, /* of a vCPU, on the host */
	CHOOSE_STACK, /* its filter is a stacktrace trigger */
	CHOICE_KINDS,
};

struct choice {
	enum choice_kind kind;
	char text[128]; /* events as -e names them, a marker's text, a task's name, or a VM's */
	char filter[512];
	int64_t limit_ns; /* of a wakeup or a stall */
};

static inline bool choice_is_trigger(const struct choice *choice)
{
	return choice->kind >= TRIGGER_EVENT && choice->kind <= TRIGGER_STALL;
}

struct trace_settings {
	VEC(struct choice) choices;
	int64_t keep_ns; /* how far the buffers are to reach back; 0 leaves their size alone */
	int64_t buffer_kb; /* for each CPU, to start with */
	int64_t max_bytes; /* for all CPUs together */
};

/* Checks that no text could name a path, or end a kernel command early. */
int settings_add(struct trace_settings *settings, const struct choice *choice);

void settings_put(struct writer *writer, const struct trace_settings *settings);
int settings_get(struct reader *reader, struct trace_settings *settings);

#endif
