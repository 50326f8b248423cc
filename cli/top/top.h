/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to top/: its tables as text, and the screen that shows them. */
#ifndef CLI_TOP_TOP_H
#define CLI_TOP_TOP_H

#include "cli.h"
#include "top/monitor.h"

/* The lines before the first row: the summary, and the columns' names. */
#define TABLE_HEAD_LINES 2

void print_table(FILE *out, const struct monitor *monitor);

/* One VM's threads, findings and exits. Sentences are wrapped at @width. */
void print_details(FILE *out, const struct monitor *monitor, const struct vm_row *row, int width);

json_t *json_table(const struct monitor *monitor);

/* A zeroed one is closed. */
struct screen {
	void *terminal;
	enum {
		PAGE_TABLE,
		PAGE_DETAILS,
		PAGE_HELP
	} page;
	int32_t chosen_pid; /* of the VM under the cursor; 0 keeps that on the first row */
	int first_line; /* of the page that is shown */
	bool saves_next_burst;
	char message[256]; /* in place of the help line, until the next key */
};

int screen_open(struct screen *screen);
void screen_close(struct screen *screen);

/* Act on the keys that have been pressed, and draw. Returns whether one was to quit. */
bool screen_update(struct screen *screen, struct monitor *monitor);

#endif
