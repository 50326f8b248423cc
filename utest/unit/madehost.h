/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A made-up /proc and /sys, as a host with VMs has them. These abort on any failure. */
#ifndef UTEST_UNIT_MADEHOST_H
#define UTEST_UNIT_MADEHOST_H

#include "base/fail.h"

/* Its directories are made too. In @text, '~' stands for a NUL. */
void made_file(const char *root, const char *text, const char *path_format, ...) PRINTF_LIKE(3, 4);

/* A process with a VM, whose arguments are separated by '~'. */
void made_vmm(const char *root, int pid, const char *arguments);
void made_descriptor(const char *root, int pid, int fd, const char *target);

/* With a @pid of 0, it is a thread of the kernel's. It is FIFO if it has a @priority. */
void made_thread(const char *root, int pid, int tid, const char *name, int priority,
		 const char *affinity, const char *cgroup);

#endif
