/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Who may read what we write. */
#ifndef BASE_ACCESS_H
#define BASE_ACCESS_H

#include <stdbool.h>
#include <sys/stat.h>

#include "base/vec.h"

#define OWNER_ONLY 0600

/* The files that a result is made from. */
typedef VEC(struct stat) inputs_t;

/* "-" is standard input. */
int inputs_add(inputs_t *inputs, const char *path);
int inputs_add_all(inputs_t *inputs, const inputs_t *more);
bool inputs_hold(const inputs_t *inputs, const struct stat *file);

/* The widest mode for a new file at @path that lets nobody read it who cannot read every input. */
mode_t inputs_allowed_mode(const inputs_t *inputs, const char *path);

/* Whether all of them belong to the user who ran sudo. */
bool inputs_are_sudo_users(const inputs_t *inputs);

/* Under sudo, give a file of root's to the user who ran it. Otherwise do nothing. */
void give_to_sudo_user(int fd);
int give_directory_to_sudo_user(const char *path);

/* For a recording that trace-cmd wrote: the same, and close it to all others. */
void keep_for_sudo_user(int fd);

/* mkdir(), for a directory that is to hold recordings. */
int make_sudo_users_directory(const char *path, mode_t mode);

#endif
