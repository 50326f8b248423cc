// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "cli.h"
#include "config.h"

static const struct command *const commands[] = {
	&top_command,	&record_command, &watch_command,   &agent_command,   &doctor_command,
	&check_command, &sync_command,	 &analyze_command, &explain_command, &compare_command,
	&cut_command,	&report_command, &export_command,  &clocks_command,  &timeconv_command,
};

static void print_commands(FILE *out)
{
	fputs("Usage: tracesync COMMAND [ARGUMENTS]\n\n"
	      "Put KVM host and guest traces on one timeline.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nEach takes --help. tracesync --version prints the version.\n", out);
}

static void on_crash(int signal_number)
{
	static const char reason[] =
		": damaged: its event formats or events crash the library that reads them\n";
	const char *path = file_in_foreign_parser;
	char text[PATH_MAX + sizeof(reason) + 16] = "tracesync: ";

	if (!path) {
		raise(signal_number);
		return;
	}
	text_clean(text + strlen(text), PATH_MAX, path, SIZE_MAX);
	memcpy(text + strlen(text), reason, sizeof(reason));
	(void)!write(STDERR_FILENO, text, strlen(text));
	_exit(STATUS_ERROR);
}

/* No trace is being changed while those libraries run. */
static void catch_library_crashes(void)
{
	static const int signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGABRT };
	struct sigaction action = { .sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_ONSTACK };
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}

/* The write then fails, as on a full disk. Unlike SIG_IGN, a handler ends at exec. */
static void on_file_too_large(int signal_number)
{
	(void)signal_number;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_commands(stderr);
		return STATUS_ERROR;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("tracesync " TRACESYNC_VERSION);
		return STATUS_OK;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_commands(stdout);
		return STATUS_OK;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i]->name)) {
			running = commands[i];
			return running->run(argc - 1, argv + 1);
		}
	}
	failure_set("no command '%s'", argv[1]);
	return report_bad_usage();
}

int main(int argc, char **argv)
{
	int status;

	catch_library_crashes();
	sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = on_file_too_large }, NULL);
	status = dispatch(argc, argv);
	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE) {
		failure_set("cannot write the output: %m");
		return report_failure();
	}
	return status;
}
