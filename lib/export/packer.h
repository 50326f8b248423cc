/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Compressing and writing Perfetto's packets, on a second thread. */
#ifndef EXPORT_PACKER_H
#define EXPORT_PACKER_H

#include <pthread.h>
#include <stdio.h>

#include "base/bytes.h"

/* Zero all but @out. */
struct packer {
	FILE *out;
	struct writer packets; /* that the thread has */
	pthread_t thread;
	bool is_busy;
	int error; /* the first errno */
};

/* Hand over whole packets, and leave @packets empty. A failure may be of an earlier call. */
int packer_take(struct packer *packer, struct writer *packets);

/* Wait until all is written. Call it even after a failure. */
int packer_close(struct packer *packer);

#endif
