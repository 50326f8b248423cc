// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/fail.h"

static _Thread_local char reason[FAILURE_MAX];

_Thread_local const char *volatile file_in_foreign_parser;

void failure_set(const char *format, ...)
{
	char text[FAILURE_MAX];
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(reason, text, strlen(text) + 1);
	errno = saved_errno;
}

const char *failure(void)
{
	return reason;
}
