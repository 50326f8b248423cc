/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The code behind a step, where the recording has kernel stacks. */
#ifndef WHY_STACKS_H
#define WHY_STACKS_H

#include "why/causes.h"

/* Call it while the replay's tracks still hold the step. */
void step_find_stacks(const struct replay *replay, struct step *step);

/* Of the machines whose stacks have been seen so far. */
int stacks_load_symbols(struct replay *replay);

/* The next function from the innermost on, or NULL. @at starts as 0. The name may be hostile. */
const char *stack_frame(const struct replay *replay, size_t machine, int stack, int *at);

#endif
