/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * What the machines know of themselves and of their VMs, as text: one row for each thing, with its
 * kind, its id and then KEY=VALUE fields, all separated by tabs. docs/formats.md lists the rows.
 */
#ifndef FACTS_FACTS_H
#define FACTS_FACTS_H

#include "base/bytes.h"
#include "base/cpus.h"
#include "base/index.h"
#include "base/text.h"

#define FACTS_BYTES_MAX (16 << 20)

/* The row that starts each look at a machine. Its id is the guest's name, or empty for the host. */
#define FACTS_SNAPSHOT "snapshot"

/* Start a row, and add a field to it. Control characters become spaces. */
void facts_put_row(struct writer *text, const char *kind, const char *id_format, ...)
	PRINTF_LIKE(3, 4);
void facts_put(struct writer *text, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);

/* Add what a guest has sent as one snapshot of that guest, whatever its own rows claim. */
void facts_put_guest(struct writer *text, const char *guest, const char *sent, size_t size);

/* A thing as it was first seen, and as it was last seen. Each is its row, up to a line's end. */
struct fact {
	const char *first, *last;
	size_t machine; /* among the facts' own */
};

/* A zeroed one has no facts. It points into the text. */
struct facts {
	VEC(struct short_text) machines;
	VEC(struct fact) things;
	struct index index;
	char *copy; /* of that, if it has its own */
};

/* @text ends with a NUL. Rows that make no sense are passed over. */
int facts_parse(struct facts *facts, const char *text);
int facts_parse_copy(struct facts *facts, const struct writer *text);
void facts_free(struct facts *facts);

/* @machine is a guest's name, or empty. NULL if there is no such thing. */
const struct fact *facts_find(const struct facts *facts, const char *machine, const char *kind,
			      const char *id);
const struct fact *facts_find_number(const struct facts *facts, const char *machine,
				     const char *kind, int64_t id);

bool fact_is(const struct facts *facts, const struct fact *fact, const char *machine,
	     const char *kind);

/* These take NULL, and give harmless text. What is missing is empty, or @otherwise. */
struct long_text fact_id(const struct fact *fact);
struct long_text fact_text(const struct fact *fact, const char *key);
int64_t fact_number(const struct fact *fact, const char *key, int64_t otherwise);

struct cpu_mask fact_cpus(const struct fact *fact, const char *key);
bool fact_has(const struct fact *fact, const char *key, const char *value);

/* By how much a counter grew from the first look to the last; or -1 if that is not known. */
int64_t fact_growth(const struct fact *fact, const char *key);

/* What its row calls a VM, or else "vm-PID". */
struct short_text vm_name_of(const struct fact *vm, int32_t pid);

/* A sentence on where and when they were gathered; empty if they do not say. */
struct long_text facts_origin_text(const struct facts *facts);

/* The cgroup above @cgroup, or NULL. */
const struct fact *facts_parent_cgroup(const struct facts *facts, const struct fact *cgroup);

struct facts_tenant {
	int32_t pid; /* of its VMM */
	const char *guest;
};

/* Only what tells of those host threads, and of no machine its name. With a @tenant, of no other
 * VM. */
int facts_put_excerpt(struct writer *text, const struct facts *facts, const struct index *host_tids,
		      const struct facts_tenant *tenant);

#endif
