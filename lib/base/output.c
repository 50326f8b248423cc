// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>
#include <regex.h>
#include <unistd.h>
#include <zlib.h>

#include "base/output.h"

#define HEAD_BYTES 512

/* How each kind of file starts, once any gzip is undone, as an extended regular expression. */
static const struct {
	const char *name, *start;
} kinds[] = {
	[OUTPUT_SVG] = { "an SVG picture", "^(<[?!][^>]*>[[:space:]]*)*<svg" },
	[OUTPUT_TRACE_EVENTS] = { "Trace Event JSON", "^[{]([^\n]*,)?\"traceEvents\":" },
	/* A packet, its size, and the tag of compressed packets. */
	[OUTPUT_PERFETTO] = { "a Perfetto trace of ours", "^\n.{1,4}\x92\x03" },
	[OUTPUT_FOLDED] = { "a file of folded stacks", "^[^;\n]+;[^\n]+( [0-9]+\n|$)" },
	[OUTPUT_METRICS] = { "a file of our metrics", "^# HELP tracesync_" },
	[OUTPUT_PAGE] = { "a page of ours",
			  "^<!DOCTYPE html>.*name=\"generator\" content=\"tracesync" },
	[OUTPUT_TRACE_DAT] = { "a trace.dat file", "^\x17\x08\x44tracing" },
};

static bool is_of_kind(const char *path, enum output_kind kind)
{
	char head[HEAD_BYTES] = "";
	gzFile file = gzopen(path, "re");
	bool matches = false;
	regex_t start;

	if (!file)
		return false;
	if (gzread(file, head, sizeof(head) - 1) > 0 &&
	    !regcomp(&start, kinds[kind].start, REG_EXTENDED | REG_NOSUB)) {
		matches = !regexec(&start, head, 0, NULL, 0);
		regfree(&start);
	}
	gzclose(file);
	return matches;
}

int output_check(const char *path, enum output_kind kind, const inputs_t *inputs)
{
	struct stat old;

	if (stat(path, &old) || S_ISCHR(old.st_mode) || S_ISFIFO(old.st_mode))
		return 0;
	if (inputs && inputs_hold(inputs, &old))
		return fail("%s is an input; write to another file", path);
	if (!S_ISREG(old.st_mode))
		return fail("%s is not a regular file; write to another file", path);
	if (access(path, R_OK | W_OK))
		return fail("%s: %m", path);
	if (old.st_size && !is_of_kind(path, kind))
		return fail("%s exists and is not %s, so it is not replaced; write to another file",
			    path, kinds[kind].name);
	return 0;
}

static int create_temporary(struct output *output, const struct stat *old, const inputs_t *inputs)
{
	mode_t mode = inputs ? inputs_allowed_mode(inputs, output->path) : OWNER_ONLY;
	int fd;

	temporary_path_for(output->temporary, output->path);
	unlink(output->temporary);
	/* What the user had closed to others stays closed. */
	fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		  old ? mode & (old->st_mode | OWNER_ONLY) : mode);
	if (fd < 0)
		return fail("%s: cannot create a file there: %m", output->name);
	if (!inputs || inputs_are_sudo_users(inputs))
		give_to_sudo_user(fd);
	output->file = fdopen(fd, "w");
	if (output->file)
		return 0;
	close(fd);
	unlink(output->temporary);
	return fail("out of memory");
}

int output_open(struct output *output, const char *path, enum output_kind kind,
		const inputs_t *inputs)
{
	struct stat old;
	bool exists = !stat(path, &old);

	*output = (struct output){ .name = path };
	if (output_check(path, kind, inputs))
		return -1;
	if (exists && !S_ISREG(old.st_mode)) {
		output->file = fopen(path, "we");
		return output->file ? 0 : fail("%s: %m", path);
	}
	/* Through a symbolic link, the file changes and the link stays. */
	if (!realpath(path, output->path))
		snprintf(output->path, sizeof(output->path), "%s", path);
	return create_temporary(output, exists ? &old : NULL, inputs);
}

int output_close(struct output *output, int status)
{
	bool failed = ferror(output->file);

	if ((fclose(output->file) || failed) && !status)
		status = fail("%s: cannot write: %m", output->name);
	if (!output->temporary[0])
		return status;
	if (!status && rename(output->temporary, output->path))
		status = fail("%s: cannot rename: %m", output->name);
	if (status)
		unlink(output->temporary);
	return status;
}
