/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How the tracesync command talks to the plugin inside trace-cmd. */
#ifndef SESSION_ENVIRONMENT_H
#define SESSION_ENVIRONMENT_H

#define ENV_OWNER "TRACESYNC_OWNER" /* the command's process id */
#define ENV_JOURNALS "TRACESYNC_JOURNALS" /* the directory for them */
#define ENV_SOURCES "TRACESYNC_SOURCES" /* a bit for each; 0 leaves it to stock protocols */
#define ENV_TIMEOUT "TRACESYNC_TIMEOUT_MS"
#define ENV_UMASK "TRACESYNC_UMASK" /* for the traced command */
#define ENV_CPUS "TRACESYNC_CPUS" /* likewise: the list on which it may run */
#define ENV_UNIX "TRACESYNC_UNIX" /* for plugin/unix.c */
#define ENV_QUERY "TRACESYNC_QUERY" /* only print QUERY_ANSWER, if the symbols are there */

#define QUERY_ANSWER "tracesync: plugin ready"
#define DEFAULT_TIMEOUT_MS 30000

#endif
