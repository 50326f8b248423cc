/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Independent jobs on as many threads as help. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include <stddef.h>

/* Runs job(context, 0) to job(context, count - 1). Stops at a failure, and passes its reason on. */
int parallel_for(size_t count, int (*job)(void *context, size_t index), void *context);

#endif
