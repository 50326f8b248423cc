/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The files that trace-cmd record writes: who may read them, and what a failed run leaves. */
#ifndef SESSION_FILES_H
#define SESSION_FILES_H

#include <sys/stat.h>

#include "session/request.h"

struct record_files {
	VEC(struct planned_file {
		struct long_text path;
		struct stat old; /* zero if there was none */
	}) traces; /* the host's first */
	VEC(int) cpu_fds; /* of the files into which trace-cmd records each of the host's CPUs */
};

/* trace-cmd's name for a guest's file. */
struct long_text guest_file_path(const char *host_path, const char *guest_name);

/* It fails if a file is in the way that is no trace. Close them even then. */
int record_files_open(struct record_files *files, const struct request *request);

/*
 * After trace-cmd has failed, and before tracefs is put back: make the host's file from what was
 * recorded. Returns 1 if there is one from this run, 0 if nothing was recorded, or -1.
 */
int record_files_rescue(const struct record_files *files, bool has_traced);

void record_files_close(struct record_files *files);

#endif
