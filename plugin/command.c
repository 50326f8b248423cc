// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * tracesync record closes trace-cmd's files to others with a umask, and keeps it off the vCPUs'
 * CPUs. The command that trace-cmd runs gets the user's own umask and CPUs again. trace-cmd starts
 * it with execvp(), or from 3.2 on with execve().
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cpus.h"
#include "command.h"
#include "preload.h"
#include "session/environment.h"

static long users_umask = -1;
static struct cpu_mask users_cpus;

void command_take_settings(void)
{
	const char *text = getenv(ENV_UMASK);

	if (text)
		users_umask = strtol(text, NULL, 10);
	unsetenv(ENV_UMASK);
	cpu_mask_add_list(&users_cpus, getenv(ENV_CPUS) ?: "");
	unsetenv(ENV_CPUS);
}

static void restore_settings(void)
{
	if (users_umask < 0)
		return;
	umask(users_umask);
	run_on(&users_cpus);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
	restore_settings();
	return NEXT(execvp)(file, argv);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
	restore_settings();
	return NEXT(execve)(path, argv, envp);
}
