// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <unistd.h>

#include "base/access.h"
#include "base/io.h"
#include "base/text.h"

#define READ_WRITE_FOR_ALL 0666

int inputs_add(inputs_t *inputs, const char *path)
{
	struct stat status;

	if (strcmp(path, "-") ? stat(path, &status) : fstat(STDIN_FILENO, &status))
		return fail("%s: %m", path);
	return vec_push(inputs, status);
}

int inputs_add_all(inputs_t *inputs, const inputs_t *more)
{
	vec_for_each(input, more) {
		if (vec_push(inputs, *input))
			return -1;
	}
	return 0;
}

bool inputs_hold(const inputs_t *inputs, const struct stat *file)
{
	vec_for_each(input, inputs) {
		if (is_same_file(input, file))
			return true;
	}
	return false;
}

/* A directory with the set-group-ID bit passes its group on to new files. */
static gid_t group_of_new_file(const char *path)
{
	char directory[PATH_MAX];
	struct stat status;

	snprintf(directory, sizeof(directory), "%.*s.", (int)(basename(path) - path), path);
	return !stat(directory, &status) && status.st_mode & S_ISGID ? status.st_gid : getegid();
}

mode_t inputs_allowed_mode(const inputs_t *inputs, const char *path)
{
	gid_t group = group_of_new_file(path);
	mode_t mode = READ_WRITE_FOR_ALL;

	vec_for_each(input, inputs) {
		bool its_group_reads = input->st_mode & S_IRGRP;
		/* The members of a file's group get its group's bits, even if others get more. */
		bool everyone_reads = its_group_reads && input->st_mode & S_IROTH;

		if (!everyone_reads)
			mode &= ~S_IRWXO;
		if (!everyone_reads && !(its_group_reads && input->st_gid == group))
			mode &= ~S_IRWXG;
	}
	return mode;
}

static bool find_sudo_user(uid_t *user, gid_t *group)
{
	const char *user_text = getenv("SUDO_UID"), *group_text = getenv("SUDO_GID");
	int64_t user_id, group_id;

	if (geteuid() || !user_text || !group_text ||
	    parse_integer(user_text, 0, UINT32_MAX - 1, &user_id) ||
	    parse_integer(group_text, 0, UINT32_MAX - 1, &group_id))
		return false;
	*user = user_id;
	*group = group_id;
	return true;
}

bool inputs_are_sudo_users(const inputs_t *inputs)
{
	uid_t user;
	gid_t group;

	if (!find_sudo_user(&user, &group))
		return false;
	vec_for_each(input, inputs) {
		if (input->st_uid != user)
			return false;
	}
	return true;
}

void give_to_sudo_user(int fd)
{
	struct stat status;
	uid_t user;
	gid_t group;

	if (!find_sudo_user(&user, &group) || fstat(fd, &status) || status.st_uid)
		return;
	/* A group that may read the file was chosen for that, and stays. */
	if (S_ISREG(status.st_mode) && status.st_mode & S_IRGRP)
		group = status.st_gid;
	/* Some file systems have no owners, and a recording is worth more than its owner. */
	(void)!fchown(fd, user, group);
}

void keep_for_sudo_user(int fd)
{
	fchmod(fd, OWNER_ONLY);
	give_to_sudo_user(fd);
}

int give_directory_to_sudo_user(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return fail("%s: %m", path);
	give_to_sudo_user(fd);
	close(fd);
	return 0;
}

int make_sudo_users_directory(const char *path, mode_t mode)
{
	return mkdir(path, mode) ? -1 : give_directory_to_sudo_user(path);
}
