// SPDX-License-Identifier: LGPL-2.1-or-later
/* The least that a program on libtracecmd can do: visit every event of its files in time order. */
#include <stdio.h>
#include <trace-cmd.h>

#define FILES_MAX 64

static int count_event(struct tracecmd_input *input, struct tep_record *record, int cpu,
		       void *count)
{
	(void)input;
	(void)record;
	(void)cpu;
	++*(unsigned long *)count;
	return 0;
}

int main(int argc, char **argv)
{
	struct tracecmd_input *inputs[FILES_MAX];
	unsigned long count = 0;
	int files = 0;

	for (; files + 1 < argc && files < FILES_MAX; files++) {
		inputs[files] = tracecmd_open(argv[files + 1], TRACECMD_FL_LOAD_NO_PLUGINS);
		if (!inputs[files])
			return 1;
	}
	if (tracecmd_iterate_events_multi(inputs, files, count_event, &count) < 0)
		return 1;
	printf("%lu\n", count);
	return 0;
}
