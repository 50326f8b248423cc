// SPDX-License-Identifier: LGPL-2.1-or-later
#include <curses.h>
#include <time.h>

#include "top/top.h"

#define KEY_ESCAPE 27
#define ESCAPE_DELAY_MS 50

static const char help[] =
	"tracesync top: which VM is losing time, and why\n"
	"\n"
	"%LOST    The share of its vCPUs' time in which they waited for a host CPU.\n"
	"STALL    The longest that a vCPU wanted to run and did not, while traced.\n"
	"EXITS/S  How often its vCPUs left the guest.\n"
	"CAUSE    Its first finding, with the culprit. A dash means none, or no tracing.\n"
	"\n"
	"Up, Down, k, j     Choose a VM, or scroll. So do PgUp, PgDn, Home and End.\n"
	"Enter, Right       Open it: its findings, exits and threads.\n"
	"Esc, Left          Go back.\n"
	"s                  Save what was traced last, as a recording in this directory.\n"
	"h, ?, F1           Show this page.\n"
	"q, F10             Quit.\n";

int screen_open(struct screen *screen)
{
	screen->terminal = newterm(NULL, stdout, stdin);
	if (!screen->terminal)
		return fail(
			"this terminal is unknown; set TERM, or get plain tables with: tracesync top | cat");
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	return 0;
}

void screen_close(struct screen *screen)
{
	if (!screen->terminal)
		return;
	endwin();
	delscreen(screen->terminal);
	screen->terminal = NULL;
}

/* Or -1 if that VM is gone. */
static int chosen_row(const struct screen *screen, const struct monitor *monitor)
{
	vec_for_each(row, &monitor->rows) {
		if (row->vm->pid == screen->chosen_pid || !screen->chosen_pid)
			return (int)(row - monitor->rows.at);
	}
	return -1;
}

static void choose(struct screen *screen, const struct monitor *monitor, int row)
{
	if (monitor->rows.count)
		screen->chosen_pid =
			monitor->rows.at[MIN(MAX(row, 0), (int)monitor->rows.count - 1)].vm->pid;
}

static void save(struct screen *screen, struct monitor *monitor)
{
	time_t now = time(NULL);
	char path[64];
	struct tm date;

	screen->saves_next_burst = !monitor->burst;
	monitor->wants_burst |= !monitor->burst;
	strftime(path, sizeof(path), "top-%Y%m%d-%H%M%S.dat", localtime_r(&now, &date));
	if (!monitor->burst)
		snprintf(screen->message, sizeof(screen->message),
			 "Nothing is traced yet; the next refresh is saved.");
	else if (burst_save(monitor->burst, path))
		snprintf(screen->message, sizeof(screen->message), "Not saved: %.200s",
			 clean(failure()).text);
	else
		snprintf(screen->message, sizeof(screen->message),
			 "Saved. Next: tracesync explain %s", path);
}

/* By how many lines a key moves, or 0. */
static int lines_of(int key)
{
	int page = MAX(LINES - TABLE_HEAD_LINES - 1, 1);
	const struct {
		int key, lines;
	} moves[] = { { KEY_UP, -1 },	       { 'k', -1 },
		      { KEY_DOWN, 1 },	       { 'j', 1 },
		      { KEY_PPAGE, -page },    { KEY_NPAGE, page },
		      { KEY_HOME, INT16_MIN }, { KEY_END, INT16_MAX } };

	for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
		if (moves[i].key == key)
			return moves[i].lines;
	}
	return 0;
}

static void turn_to(struct screen *screen, int page)
{
	screen->page = page;
	screen->first_line = 0;
}

static void take_key(struct screen *screen, struct monitor *monitor, int key)
{
	if (key != KEY_RESIZE)
		screen->message[0] = '\0';
	switch (key) {
	case '\n':
	case KEY_ENTER:
	case KEY_RIGHT:
		choose(screen, monitor, chosen_row(screen, monitor));
		turn_to(screen, screen->page == PAGE_HELP ? PAGE_TABLE : PAGE_DETAILS);
		break;
	case KEY_ESCAPE:
	case KEY_LEFT:
	case KEY_BACKSPACE:
		turn_to(screen, PAGE_TABLE);
		break;
	case 'h':
	case '?':
	case KEY_F(1):
		turn_to(screen, PAGE_HELP);
		break;
	case 's':
		save(screen, monitor);
		break;
	default:
		if (screen->page != PAGE_TABLE)
			screen->first_line += lines_of(key);
		else if (lines_of(key))
			choose(screen, monitor, chosen_row(screen, monitor) + lines_of(key));
	}
}

/* What is too long for the line is cut off. */
static void draw_line(int y, const char *text, int length, attr_t attributes)
{
	mvinsnstr(y, 0, text, MAX(length, 1));
	mvchgat(y, 0, -1, attributes, 0, NULL);
}

/* Its first lines stay, and the rest scrolls. @cursor is one of the rest, or -1. */
static void draw_text(struct screen *screen, const char *text, int cursor)
{
	int room = MAX(LINES - TABLE_HEAD_LINES - 1, 1), count = -TABLE_HEAD_LINES;

	for (const char *at = text; (at = strchr(at, '\n')); at++)
		count++;
	if (cursor >= 0)
		screen->first_line = MAX(MIN(screen->first_line, cursor), cursor - room + 1);
	screen->first_line = MAX(MIN(screen->first_line, count - room), 0);
	for (int line = -TABLE_HEAD_LINES; line < MIN(count, screen->first_line + room); line++) {
		int length = (int)strcspn(text, "\n");

		if (line < 0)
			draw_line(line + TABLE_HEAD_LINES, text, length,
				  line == -1 ? A_BOLD : A_NORMAL);
		else if (line >= screen->first_line)
			draw_line(line - screen->first_line + TABLE_HEAD_LINES, text, length,
				  line == cursor ? A_REVERSE : A_NORMAL);
		text += length + 1;
	}
}

static void draw(struct screen *screen, const struct monitor *monitor)
{
	const char *keys = screen->page == PAGE_TABLE
				   ? "Enter open   s save a recording   h help   q quit"
				   : "Esc back   s save a recording   h help   q quit";
	const char *last_line = screen->message[0] ? screen->message : keys;
	int row = chosen_row(screen, monitor);
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return;
	if (screen->page == PAGE_HELP)
		fputs(help, out);
	else if (!monitor->refreshes)
		fputs("Counting...\n\n", out);
	else if (screen->page == PAGE_DETAILS && row >= 0)
		print_details(out, monitor, &monitor->rows.at[row], COLS);
	else
		print_table(out, monitor);
	erase();
	if (!fclose(out))
		draw_text(screen, text, screen->page == PAGE_TABLE ? row : -1);
	move(LINES - 1, 0);
	clrtoeol();
	draw_line(LINES - 1, last_line, (int)strlen(last_line), A_REVERSE);
	refresh();
	free(text);
}

bool screen_update(struct screen *screen, struct monitor *monitor)
{
	for (int key; (key = getch()) != ERR;) {
		if (key == 'q' || key == KEY_F(10))
			return true;
		take_key(screen, monitor, key);
	}
	if (chosen_row(screen, monitor) < 0) {
		screen->chosen_pid = 0;
		screen->page = screen->page == PAGE_DETAILS ? PAGE_TABLE : screen->page;
	}
	if (screen->saves_next_burst && monitor->burst)
		save(screen, monitor);
	/* A VM that is open is traced even if it does not hurt. */
	if (screen->page == PAGE_DETAILS && monitor->credit_ns > 0 &&
	    !monitor->rows.at[chosen_row(screen, monitor)].vm->is_isolated)
		monitor->wants_burst = true;
	draw(screen, monitor);
	return false;
}
