// SPDX-License-Identifier: LGPL-2.1-or-later
#include "cli.h"

#define TSC_KHZ_MIN 10000
#define TSC_KHZ_MAX 100000000

const struct command *running;
static char **words; /* of the command line */
static struct arguments arguments;

int print_usage(void)
{
	printf("Usage: tracesync %s %s", running->name, running->usage);
	return STATUS_OK;
}

int report_bad_usage(void)
{
	report_failure();
	fprintf(stderr, "Try 'tracesync %s%s--help'.\n", running ? running->name : "",
		running ? " " : "");
	return STATUS_ERROR;
}

static int take_option(const struct option_parser *parser, int option, char **argv)
{
	int64_t khz;

	switch (option) {
	case 'h':
		exit(print_usage());
	case '?':
		return fail("unknown option '%s'", optopt > 0 && optopt < OPT_JSON
							   ? (char[]){ '-', (char)optopt, 0 }
							   : argv[optind - 1]);
	case ':':
		return fail("option '%s' needs a value", argv[optind - 1]);
	case 'i':
		return vec_push(&arguments.paths, optarg);
	case OPT_JSON:
		arguments.json = true;
		return 0;
	case OPT_SVG:
		arguments.svg = optarg;
		return 0;
	case OPT_TSC_KHZ:
		if (parse_integer(optarg, TSC_KHZ_MIN, TSC_KHZ_MAX, &khz))
			return fail("--tsc-khz: %s", failure());
		arguments.ns_per_cycle = rate_of(NS_PER_MS, khz);
		return 0;
	default:
		return parser->take(parser->context, option, optarg);
	}
}

const char *take_second_value(void)
{
	return words[optind] ? words[optind++] : "";
}

const struct arguments *parse_arguments(int argc, char **argv, const struct option_parser *parser)
{
	char letters[32];
	int option, ret = 0;

	words = argv;
	snprintf(letters, sizeof(letters), ":h%s", parser->letters);
	while (!ret && (option = getopt_long(argc, argv, letters, parser->options, NULL)) != -1)
		ret = take_option(parser, option, argv);
	for (; !ret && optind < argc; optind++)
		ret = parser->takes_words ? parser->take(parser->context, 0, argv[optind])
					  : vec_push(&arguments.paths, argv[optind]);
	if (!ret && !arguments.paths.count)
		ret = vec_push(&arguments.paths, DEFAULT_INPUT);
	if (ret)
		exit(report_bad_usage());
	return &arguments;
}
