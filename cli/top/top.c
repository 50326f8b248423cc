// SPDX-License-Identifier: LGPL-2.1-or-later
#include <locale.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/output.h"
#include "top/metrics.h"
#include "top/top.h"
#include "watch/signals.h"

#define INTERVAL_DEFAULT_NS (2 * NS_PER_S)
#define INTERVAL_MIN_NS (100 * NS_PER_MS)
#define INTERVAL_MAX_NS (3600 * NS_PER_S)

enum {
	OPT_INTERVAL = OPT_OWN,
	OPT_COUNT,
	OPT_METRICS,
};

struct top {
	int64_t interval_ns, count;
	const char *metrics;
	bool json;
	int signal_fd;
	struct monitor monitor;
	struct screen screen;
};

static int take_option(void *context, int option, const char *value)
{
	struct top *top = context;

	switch (option) {
	case OPT_INTERVAL:
		if (parse_duration(value, &top->interval_ns) ||
		    top->interval_ns < INTERVAL_MIN_NS || top->interval_ns > INTERVAL_MAX_NS)
			return fail("--interval takes a time from 100ms to an hour, not '%s'",
				    value);
		return 0;
	case OPT_COUNT:
		return parse_integer(value, 1, INT64_MAX, &top->count)
			       ? fail("--count: %s", failure())
			       : 0;
	case OPT_METRICS:
		top->metrics = value;
		return 0;
	default:
		return fail(
			"top shows this host, and reads no '%s'; for a recording, use tracesync analyze",
			value);
	}
}

static int publish(const struct top *top)
{
	const struct monitor *monitor = &top->monitor;

	if (top->metrics &&
	    metrics_write(top->metrics, &monitor->census, monitor->traced_ns, monitor->cpu_ns))
		return -1;
	if (top->json) {
		json_t *table = json_table(monitor);

		json_dumpf(table, stdout, JSON_COMPACT);
		json_decref(table);
		putchar('\n');
	} else if (!top->screen.terminal) {
		fputs(monitor->refreshes > 1 ? "\n" : "", stdout);
		print_table(stdout, monitor);
	}
	fflush(stdout);
	return 0;
}

/* Returns whether a signal or the loss of the terminal ends it. A key or a resize just wakes it. */
static bool sleep_until_due(const struct top *top)
{
	struct pollfd fds[] = { { top->signal_fd, POLLIN, 0 },
				{ top->screen.terminal ? STDIN_FILENO : -1, POLLIN, 0 } };
	int64_t left_ns = MAX(monitor_due_ns(&top->monitor) - monotonic_ns(), 0);

	poll(fds, ARRAY_SIZE(fds), (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS));
	return fds[0].revents || fds[1].revents & ~POLLIN;
}

static int show(struct top *top)
{
	while (top->monitor.refreshes < (uint64_t)top->count && !ferror(stdout)) {
		int ret;

		if ((top->screen.terminal && screen_update(&top->screen, &top->monitor)) ||
		    sleep_until_due(top))
			return 0;
		ret = monitor_work(&top->monitor);
		if (ret < 0 || (ret && publish(top)))
			return -1;
	}
	return 0;
}

/* These end it only once tracefs and the terminal are as they were. */
static int catch_signals(struct top *top)
{
	sigset_t signals = ending_signals();

	sigaddset(&signals, SIGQUIT);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	top->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return top->signal_fd < 0 ? fail("signalfd: %m") : 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		HELP_OPTION,
		JSON_OPTION,
		{ "interval", required_argument, NULL, OPT_INTERVAL },
		{ "count", required_argument, NULL, OPT_COUNT },
		{ "metrics", required_argument, NULL, OPT_METRICS },
		{ 0 }
	};
	struct top top = { .interval_ns = INTERVAL_DEFAULT_NS, .count = INT64_MAX };
	struct option_parser parser = { "", options, take_option, &top, true };
	bool has_screen;
	int ret;

	top.json = parse_arguments(argc, argv, &parser)->json;
	has_screen = !top.json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	setlocale(LC_CTYPE, "");
	ret = (top.metrics && output_check(top.metrics, OUTPUT_METRICS, NULL)) ||
	      catch_signals(&top) || monitor_open(&top.monitor, top.interval_ns) ||
	      (has_screen && screen_open(&top.screen)) || show(&top);
	screen_close(&top.screen);
	/* The terminal has gone back to what it showed before, and a count asks for a result. */
	if (!ret && has_screen && top.monitor.refreshes == (uint64_t)top.count)
		print_table(stdout, &top.monitor);
	if (ret)
		report_failure();
	monitor_close(&top.monitor);
	return ret ? STATUS_ERROR : STATUS_OK;
}

const struct command top_command = {
	"top",
	"on a host: show which VM is losing time right now, and why",
	"[OPTIONS]\n\n"
	"Show one row for each VM, the worst first: the share of time that its vCPUs waited for a CPU,\n"
	"its longest stall, its exits, and the top cause. It needs nothing in the guests. Without a\n"
	"terminal, it prints plain tables.\n\n"
	"  --interval TIME   refresh this often (default: 2s)\n"
	"  --count N         end after N refreshes\n"
	"  --json            print one JSON document a line\n"
	"  --metrics FILE    keep FILE up to date, for node_exporter's textfile collector\n\n"
	"Example: sudo tracesync top\n",
	run,
};
