/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The command that trace-cmd record runs. */
#ifndef PLUGIN_COMMAND_H
#define PLUGIN_COMMAND_H

void command_take_settings(void);

#endif
