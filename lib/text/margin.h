/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to text/: what editors, grep and loggers put before each line. */
#ifndef TEXT_MARGIN_H
#define TEXT_MARGIN_H

#include <stdbool.h>

/*
 * Returns where @line starts after its line number and its date. @is_numbered says whether an
 * earlier event of the text had a number, and is set if this one has.
 */
const char *line_skip_margin(const char *line, bool *is_numbered);

#endif
