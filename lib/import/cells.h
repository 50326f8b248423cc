/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to import/: the rows and numbers of a table, as spreadsheets and people write them. */
#ifndef IMPORT_CELLS_H
#define IMPORT_CELLS_H

#include "base/bytes.h"

#define COLUMNS_MAX 256

struct row {
	const char *next; /* the text after it */
	size_t line, next_line; /* where it starts, and where the next does */
	size_t count; /* without empty cells at the end */
	uint32_t offsets[COLUMNS_MAX];
	struct writer cells;
};

/* Read on from row->next, past blank rows and comments. Returns 1, 0 at the end, or -1. */
int row_read(struct row *row, char separator);

/* Without quotes or outer spaces. Past the last one, empty. */
static inline const char *row_cell(const struct row *row, size_t column)
{
	return column < row->count ? (const char *)row->cells.bytes.at + row->offsets[column] : "";
}

/* digits / 10^decimals */
struct number {
	wide_t digits;
	int decimals;
};

/* A point or a comma may mark decimals, and either, a space or an apostrophe may group digits. */
int parse_number(const char *text, struct number *number);

#endif
