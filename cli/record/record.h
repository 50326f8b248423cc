/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Private to record/, which has the commands record and watch. */
#ifndef CLI_RECORD_RECORD_H
#define CLI_RECORD_RECORD_H

#include "cli.h"
#include "sync/confined.h"

enum {
	OPT_METHOD = OPT_OWN,
	OPT_NO_DEFAULT_EVENTS,
	OPT_GUEST_TIMEOUT,
	OPT_PROFILE,
	OPT_MAX_BUFFER,
	OPT_MARK, /* from here on, watch's own */
	OPT_WAKEUP,
	OPT_STALL,
	OPT_ASK_BLOCK,
	OPT_ASK_NET,
	OPT_ASK_BETWEEN,
	OPT_ASK_KEY,
	OPT_OVER,
	OPT_ON,
	OPT_KEEP,
	OPT_COUNT,
	OPT_STOCK, /* from here on, trace-cmd's own */
	OPT_STOCK_PROFILE,
	OPT_NAME,
	OPT_INTERVAL,
	OPT_PROXY,
	OPT_DAEMONIZE,
	OPT_NO_TIMEOUT,
};

/* The caller sets the defaults of the output, the timeout and, for watch, the time to keep. */
int request_parse(struct request *request, int argc, char **argv);

/* What @option, given in @word with optarg, means to a session of our own on that machine. */
int take_for_own_session(struct request *request, int option, const char *word, int machine);

/* Fails if a session of our own could not carry out the request. */
int request_check_own(const struct request *request);

/* Prints text, or sets @json if the request is for that. Returns the command's exit status. */
int present_summary(const struct recorder *recorder, const struct pass *pass,
		    const struct plan *plan, json_t **json);

#endif
