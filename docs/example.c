// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * cc example.c $(pkg-config --cflags --libs tracesync)
 * example [HOST.dat GUEST.dat GUEST_TRACE_TIME]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracesync.h>

static int show_clocks(void)
{
	struct tracesync_time now, converted;

	if (tracesync_refresh(0) || tracesync_now(TRACESYNC_COUNTER, &now) ||
	    tracesync_convert(TRACESYNC_COUNTER, now.value, TRACESYNC_MONOTONIC, &converted))
		return -1;
	printf("cycle %" PRId64 " is CLOCK_MONOTONIC %" PRId64 " +-%" PRId64 " ns\n", now.value,
	       converted.value, converted.error);

	if (tracesync_now(TRACESYNC_PERF, &now))
		printf("%s\n", tracesync_error());
	else
		printf("the perf clock shows %" PRId64 " +-%" PRId64 " ns\n", now.value, now.error);
	return 0;
}

static int show_host_time(const char *host_path, const char *guest_path, int64_t guest_time)
{
	struct tracesync_recording *recording = tracesync_open(host_path, guest_path);
	struct tracesync_time host;
	int ret = recording ? tracesync_map(recording, TRACESYNC_TRACE, 0, guest_time, &host) : -1;

	if (!ret)
		printf("on the host that is %" PRId64 " +-%" PRId64 " ns\n", host.value,
		       host.error);
	tracesync_close(recording);
	return ret;
}

int main(int argc, char **argv)
{
	if (argc == 4 ? show_host_time(argv[1], argv[2], strtoll(argv[3], NULL, 10))
		      : show_clocks()) {
		fprintf(stderr, "example: %s\n", tracesync_error());
		return 1;
	}
	return 0;
}
