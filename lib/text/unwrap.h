/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to text/: a text's lines as the tool printed them, before a mail or a terminal had them.
 */
#ifndef TEXT_UNWRAP_H
#define TEXT_UNWRAP_H

#include "text/fields.h"
#include "text/lines.h"

struct whole_line {
	char *text; /* without quoting, line number and date */
	uint64_t number; /* in the file, where it starts */
	struct line_head head;
	bool is_event, is_call_chain;
	/* Of its last part in the file. */
	size_t width, trailing_spaces, leading_spaces;
};

struct unwrapper {
	struct lines lines;
	struct whole_line current, next;
	bool has_next;
	char *joined;
	size_t widest; /* of the lines that hold events */
	uint64_t full_wraps, short_wraps; /* at that width, and before it */
	bool is_numbered;
	struct text_context trial; /* for trying whether an event can be read */
};

/* Close it even after a failure. */
int unwrapper_open(struct unwrapper *unwrapper, int fd);
void unwrapper_close(struct unwrapper *unwrapper);

/* Returns 1 with the line in ->current, 0 at the end, or -1. */
int unwrapper_next(struct unwrapper *unwrapper);

#endif
