// SPDX-License-Identifier: LGPL-2.1-or-later
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/cpus.h"
#include "cli.h"
#include "options.h"
#include "session/tracecmd.h"
#include "session/transport.h"
#include "solve/evidence.h"

/* This process becomes trace-cmd's agent, and ours ends with it unless both are daemons. */
static int serve_in_child(struct agent_options *options)
{
	pid_t child;

	if (agent_listen(&options->agent))
		return -1;
	child = fork();
	if (child) {
		close(options->agent.listener);
		return child < 0 ? fail("fork: %m") : 0;
	}
	if (options->is_daemon ? daemon(0, 0) : prctl(PR_SET_PDEATHSIG, SIGTERM))
		failure_set("cannot start beside trace-cmd: %m");
	else
		agent_run(&options->agent);
	_exit(report_failure());
}

static int run(int argc, char **argv)
{
	struct agent_options options;
	struct short_text address;
	struct tracecmd tracecmd;

	if (agent_options_parse(&options, argc, argv, warn))
		return report_bad_usage();
	if (options.wants_help)
		return print_usage();
	if (options.agent.client && transport_resolve(options.agent.client, &address))
		return report_failure();
	options.agent.client = options.agent.client ? address.text : NULL;
	if (tracecmd_inspect(&tracecmd) || (tracecmd_check_agent(&tracecmd) &&
					    fail("trace-cmd %s has no agent", tracecmd.version))) {
		warn("%s. Only tracesync record and watch can reach this guest", failure());
		agent_run_alone(&options);
		return report_failure();
	}
	if (tracecmd.refusal[0])
		warn("%s, so trace-cmd record will get a stock protocol", tracecmd.refusal);
	if (tracecmd_fix_agent(&tracecmd))
		warn("warning: %s", failure());
	options.agent.has_plugin = !tracecmd.refusal[0];
	if (!options.is_proxy && serve_in_child(&options))
		warn("warning: tracesync watch will not reach this guest: %s", failure());
	leave_isolated_cpus();
	/* The slot before "agent" is our own name, which becomes trace-cmd's. */
	tracecmd_exec(&tracecmd, argv - 1, SOURCES_ALL);
	return report_failure();
}

const struct command agent_command = {
	"agent",
	"in a guest: wait for a host's record or watch",
	"[TRACE-CMD AGENT'S ARGUMENTS]\n\n"
	"Run trace-cmd agent with the tracesync protocol, and serve our own connection beside it.\n"
	"Without a trace-cmd that has an agent, serve only ours. The arguments include:\n\n" AGENT_USAGE
	"\nExample: sudo tracesync agent -D\n",
	run,
};
