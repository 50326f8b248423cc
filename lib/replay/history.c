// SPDX-License-Identifier: LGPL-2.1-or-later
#include "replay/history.h"

/* Handlers this close together are one run, with interrupts off or nearly so. */
#define HANDLER_GAP_NS 50000

void history_free(struct history *history)
{
	free(history->runs);
	free(history->interrupts);
	*history = (struct history){ 0 };
}

int history_add_run(struct history *history, const struct cpu_state *leaving)
{
	if (!history->runs)
		history->runs = alloc_zeroed(HISTORY_SWITCHES, sizeof(*history->runs));
	if (!history->runs)
		return -1;
	history->runs[history->run_count++ % HISTORY_SWITCHES] = *leaving;
	history_drop_handlers(history);
	return 0;
}

static int end_piece(struct history *history, int64_t time)
{
	struct interrupt piece = interrupts_from(history, time).at;

	history->open_since = time;
	if (!history->depth)
		return 0;
	if (!history->interrupts)
		history->interrupts =
			alloc_zeroed(HISTORY_INTERRUPTS, sizeof(*history->interrupts));
	if (!history->interrupts)
		return -1;
	history->interrupts[history->interrupt_count++ % HISTORY_INTERRUPTS] = piece;
	return 0;
}

int history_enter_interrupt(struct history *history, int name, int64_t time)
{
	/* A handler never interrupts itself, so its last exit was filtered out. */
	for (int level = 0; level < history->depth; level++) {
		if (history->open_names[level] == name || history->depth == INTERRUPT_DEPTH)
			history->depth = 0;
	}
	if (end_piece(history, time))
		return -1;
	history->open_names[history->depth++] = name;
	return 0;
}

int history_exit_interrupt(struct history *history, int64_t time)
{
	int ret = end_piece(history, time);

	history->depth -= history->depth > 0;
	return ret;
}

int64_t interrupted_since(const struct history *history, int64_t now)
{
	struct interrupt_walk walk = interrupts_from(history, now);

	while (history->depth && interrupt_before(&walk, now) &&
	       now - walk.at.time.max <= HANDLER_GAP_NS)
		now = walk.at.time.min;
	return now;
}
