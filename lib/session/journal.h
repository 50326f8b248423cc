/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A session on disk, so that the pass can run after trace-cmd, or after a crash. */
#ifndef SESSION_JOURNAL_H
#define SESSION_JOURNAL_H

#include <limits.h>

#include "session/session.h"

#define JOURNAL_VERSION 1
#define JOURNAL_SUFFIX ".journal"

/* What the directory of a recording's journals adds to the name of its host file. */
#define JOURNAL_DIRECTORY_SUFFIX ".tracesync"

struct journal {
	char path[PATH_MAX]; /* empty if there is none */
	uint64_t size; /* with 0, the next update writes it whole */
	uint32_t appended; /* rounds since it was last written whole */
};

typedef VEC(struct session) sessions_t;

struct long_text journal_directory(const char *host_path);

/* Choose a fresh name in @directory, which may be NULL. */
void journal_init(struct journal *journal, const char *directory);

/* Store what the latest round added. Now and then this rewrites the file, to bound its size. */
int journal_update(struct journal *journal, const struct session *session);

/* A record that was cut short at the end is left out. */
int journal_parse(const uint8_t *data, size_t size, struct session *session);

/* Read every journal in @directory. An absent directory has none. */
int journals_load(const char *directory, sessions_t *sessions);
void sessions_free(sessions_t *sessions);

/* Remove the journal with that @name, or with NULL all; and the directory, if that empties it. */
void journals_remove(const char *directory, const char *name);

#endif
