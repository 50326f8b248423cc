/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lost time as folded stacks, for flamegraph.pl and its like. Each value is in nanoseconds. */
#ifndef EXPORT_FOLDED_H
#define EXPORT_FOLDED_H

#include "export/traceevent.h"

struct folded_line {
	char *frames; /* from the VM inwards, with semicolons between */
	int64_t lost_ns;
};

typedef VEC(struct folded_line) folded_lines_t;

/* In the order of their frames. @lines is zeroed, and must be freed. */
int folded_find(folded_lines_t *lines, struct replay *replay);
void folded_free(folded_lines_t *lines);

int folded_write(FILE *out, const char *name, struct replay *replay, struct event_logs *logs,
		 struct exported *exported);

#endif
