// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Preloaded into trace-cmd record when a guest is behind a VMM's Unix socket. It turns a vsock
 * connection to such a guest's CID into a connection to that socket.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "base/text.h"
#include "base/timemath.h"
#include "preload.h"
#include "session/environment.h"
#include "session/unix.h"

static char *path_lines; /* the paths point into it */
static VEC(char *) paths; /* in the order of their CIDs; empty for another kind of guest */
static int64_t timeout_ms = DEFAULT_TIMEOUT_MS;

/* The first line is the timeout, and each other one a path. */
__attribute__((constructor)) static void load(void)
{
	const char *given = getenv(ENV_UNIX);
	char *lines = path_lines = given ? strdup(given) : NULL;

	if (lines)
		timeout_ms = strtoll(strsep(&lines, "\n"), NULL, 10);
	while (lines && !vec_push(&paths, strsep(&lines, "\n")))
		;
	unsetenv(ENV_UNIX);
	leave_preload(&paths);
}

/* Only the address tells which kind is needed, and this host may have no AF_VSOCK. */
EXPORTED int socket(int domain, int type, int protocol)
{
	return (int)syscall(SYS_socket, domain == AF_VSOCK ? AF_UNIX : domain, type, protocol);
}

static int connect_to_guest(const struct sockaddr_vm *address)
{
	size_t index = address->svm_cid - UNIX_FIRST_CID;
	int fd, error;

	if (index >= paths.count) {
		fd = (int)syscall(SYS_socket, AF_VSOCK, SOCK_STREAM, 0);
		if (fd < 0 || !syscall(SYS_connect, fd, address, sizeof(*address)))
			return fd;
		error = errno;
		close(fd);
	} else if (address->svm_port == VMADDR_PORT_ANY) {
		/* trace-cmd makes this connection only to see which vhost thread wakes. */
		error = ECONNRESET;
	} else {
		fd = unix_connect(paths.at[index], address->svm_cid, address->svm_port,
				  timeout_ms * NS_PER_MS);
		if (fd >= 0)
			return fd;
		error = errno;
		fprintf(stderr, "tracesync: %s\n", clean(failure()).text);
	}
	errno = error;
	return -1;
}

EXPORTED int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size)
{
	const struct sockaddr *address = to.__sockaddr__;
	int connected, ret;

	if (size < sizeof(struct sockaddr_vm) || address->sa_family != AF_VSOCK)
		return (int)syscall(SYS_connect, fd, address, size);
	connected = connect_to_guest((const struct sockaddr_vm *)address);
	if (connected < 0)
		return -1;
	ret = dup2(connected, fd);
	close(connected);
	return MIN(ret, 0);
}
