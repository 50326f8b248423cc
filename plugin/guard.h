/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The end of a recording in trace-cmd agent. */
#ifndef PLUGIN_GUARD_H
#define PLUGIN_GUARD_H

/* From now on, each process that is forked for a connection runs under a guard. */
void guard_agent(void);

#endif
