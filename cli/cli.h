/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What all subcommands share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <getopt.h>
#include <jansson.h>
#include <stdio.h>

#include "base/text.h"
#include "base/timemath.h"

enum status {
	STATUS_OK = 0,
	STATUS_OUT_OF_SYNC = 1,
	STATUS_ERROR = 2,
	STATUS_CANNOT_TELL = 3,
};

struct command {
	const char *name;
	const char *summary;
	const char *usage; /* from after "Usage: " to the example */
	int (*run)(int argc, char **argv);
};

extern const struct command agent_command, analyze_command, check_command, clocks_command,
	compare_command, cut_command, doctor_command, explain_command, export_command,
	record_command, report_command, sync_command, timeconv_command, top_command, watch_command,
	*running;

/* Options that several commands take. A command's own start at OPT_OWN. */
enum {
	OPT_JSON = 256,
	OPT_TSC_KHZ,
	OPT_SVG,
	OPT_OWN,
};

/* clang-format off */
#define HELP_OPTION { "help", no_argument, NULL, 'h' }
#define JSON_OPTION { "json", no_argument, NULL, OPT_JSON }
#define SVG_OPTION { "svg", required_argument, NULL, OPT_SVG }
#define INPUT_OPTIONS \
	HELP_OPTION, \
	{ "input", required_argument, NULL, 'i' }, \
	{ "tsc-khz", required_argument, NULL, OPT_TSC_KHZ }
/* clang-format on */

#define INPUT_USAGE                                                                           \
	"  -i FILE           an input file, like FILE (default: trace.dat and its guests')\n" \
	"  --tsc-khz KHZ     an x86 TSC's frequency, if the files do not give it\n"

#define DEFAULT_INPUT "trace.dat"

struct arguments {
	VEC(const char *) paths;
	int64_t ns_per_cycle; /* a rate, or 0 */
	bool json;
	const char *svg;
};

struct option_parser {
	const char *letters;
	const struct option *options;
	/* Takes one of the command's own options, or with an option of 0 a plain argument. */
	int (*take)(void *context, int option, const char *value);
	void *context;
	bool takes_words; /* plain arguments go to take(), and are not files */
};

/* Exits after --help and on bad usage. The result lasts until the program ends. */
const struct arguments *parse_arguments(int argc, char **argv, const struct option_parser *parser);

/* For an option with two values, as it is taken: the next word, or an empty one. */
const char *take_second_value(void);

/* For doctor: audit a VM or with NULL all, in the recording at @path or with NULL on this host. */
int run_audit(const char *vm, const char *path, bool as_json);

/* Of the running command. Returns STATUS_OK. */
int print_usage(void);

/* These print to standard error. The first two print failure() and return STATUS_ERROR. */
int report_failure(void);
int report_bad_usage(void);
void warn(const char *format, ...) PRINTF_LIKE(1, 2);

enum colour {
	GREEN = 32,
	RED = 31,
	YELLOW = 33,
	BOLD = 1,
};

/* Escape sequences for standard output, which are empty off a terminal or under NO_COLOR. */
struct short_text colour_on(enum colour colour);
const char *colour_off(void);

/* A string value of any bytes. */
json_t *json_text(const char *text);
json_t *json_id(int32_t id); /* null if negative */
json_t *json_notes(const notes_t *notes);

/* Sets NAME_ns, or with @cycles NAME_cycles and a null NAME_ns. TIME_LIMIT becomes null. */
void json_set_time(json_t *object, const char *name, int64_t time, bool cycles);

/* Prints and frees @value. Returns @status, or STATUS_ERROR. */
int print_json(json_t *value, int status);

/* On a terminal, and only if it takes a while: the share of @bytes of events read so far. */
void progress_start(uint64_t bytes);
void progress_stop(void);

/* The status that says more: errors, then out of sync, then cannot tell. */
int worse_status(int a, int b);

#endif
