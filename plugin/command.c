// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * tracesync record closes trace-cmd's files to others with a umask. The command that trace-cmd runs
 * gets the user's own again. trace-cmd starts it with execvp(), or from 3.2 on with execve().
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "preload.h"
#include "session/environment.h"

static long users_umask = -1;

void command_take_umask(void)
{
	const char *text = getenv(ENV_UMASK);

	if (text)
		users_umask = strtol(text, NULL, 10);
	unsetenv(ENV_UMASK);
}

static void restore_umask(void)
{
	if (users_umask >= 0)
		umask(users_umask);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
	restore_umask();
	return NEXT(execvp)(file, argv);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
	restore_umask();
	return NEXT(execve)(path, argv, envp);
}
