// SPDX-License-Identifier: LGPL-2.1-or-later
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/timemath.h"
#include "facts/facts.h"

#define VALUE_BYTES_MAX 1024
#define MACHINES_MAX 1024

PRINTF_LIKE(2, 0) static void put_value(struct writer *text, const char *format, va_list args)
{
	char value[VALUE_BYTES_MAX];
	size_t length;

	vsnprintf(value, sizeof(value), format, args);
	for (length = 0; value[length]; length++)
		value[length] = (char)MAX((unsigned char)value[length], ' ');
	put_bytes(text, value, length);
}

static void put_word(struct writer *text, char before, const char *word, char after)
{
	put_bytes(text, &before, 1);
	put_bytes(text, word, strlen(word));
	put_bytes(text, &after, 1);
}

void facts_put_row(struct writer *text, const char *kind, const char *id_format, ...)
{
	va_list args;

	put_word(text, '\n', kind, '\t');
	va_start(args, id_format);
	put_value(text, id_format, args);
	va_end(args);
}

void facts_put(struct writer *text, const char *key, const char *format, ...)
{
	va_list args;

	put_word(text, '\t', key, '=');
	va_start(args, format);
	put_value(text, format, args);
	va_end(args);
}

void facts_put_guest(struct writer *text, const char *guest, const char *sent, size_t size)
{
	const char *end = sent + (size ? strnlen(sent, size) : 0);

	facts_put_row(text, FACTS_SNAPSHOT, "%s", *guest ? guest : "?");
	for (const char *row = sent, *next; row < end; row = next + 1) {
		next = memchr(row, '\n', end - row) ?: end;
		if (next == row || !strncmp(row, FACTS_SNAPSHOT,
					    MIN(strlen(FACTS_SNAPSHOT), (size_t)(next - row))))
			continue;
		put_bytes(text, "\n", 1);
		put_bytes(text, row, next - row);
	}
}

/* Of "KIND\tID", on a machine. */
static uint64_t key_of(const char *machine, const char *row)
{
	size_t kind_length = strcspn(row, "\t\n");
	size_t id_length =
		row[kind_length] == '\t' ? strcspn(row + kind_length + 1, "\t\n") + 1 : 0;

	return text_hash(text_hash(0, machine, strlen(machine) + 1), row, kind_length + id_length);
}

struct long_text fact_id(const struct fact *fact)
{
	const char *id = fact ? fact->last + strcspn(fact->last, "\t\n") : "";
	struct long_text out;

	id += *id == '\t';
	text_clean(out.text, sizeof(out.text), id, strcspn(id, "\t\n"));
	return out;
}

/* Returns the machine's position, or -1. */
static int start_snapshot(struct facts *facts, const char *row)
{
	struct short_text name;

	text_clean(name.text, sizeof(name.text), fact_id(&(struct fact){ .last = row }).text,
		   SIZE_MAX);
	vec_for_each(known, &facts->machines) {
		if (!strcmp(known->text, name.text))
			return (int)(known - facts->machines.at);
	}
	if (facts->machines.count == MACHINES_MAX)
		return fail("its facts are of more than the limit of %d machines", MACHINES_MAX);
	return vec_push(&facts->machines, name) ? -1 : (int)facts->machines.count - 1;
}

int facts_parse(struct facts *facts, const char *text)
{
	int machine = -1;

	for (const char *row = text; row; row = strchr(row, '\n')) {
		struct fact *fact;

		row += *row == '\n';
		if (starts_with(row, FACTS_SNAPSHOT "\t") &&
		    (machine = start_snapshot(facts, row)) < 0)
			return -1;
		if (machine < 0 || row[strcspn(row, "\t\n")] != '\t')
			continue;
		fact = index_item(&facts->index, key_of(facts->machines.at[machine].text, row),
				  &facts->things, (struct fact){ row, row, machine });
		if (!fact)
			return -1;
		fact->last = row;
	}
	return 0;
}

int facts_parse_copy(struct facts *facts, const struct writer *text)
{
	facts->copy =
		strndup(text->bytes.count ? (const char *)text->bytes.at : "", text->bytes.count);
	return facts->copy && !text->failed ? facts_parse(facts, facts->copy)
					    : fail("out of memory");
}

void facts_free(struct facts *facts)
{
	free(facts->copy);
	facts->copy = NULL;
	vec_free(&facts->machines);
	vec_free(&facts->things);
	index_free(&facts->index);
}

const struct fact *facts_find(const struct facts *facts, const char *machine, const char *kind,
			      const char *id)
{
	char row[2 * VALUE_BYTES_MAX];
	size_t at;

	snprintf(row, sizeof(row), "%s\t%s", kind, id);
	at = index_find(&facts->index, key_of(machine, row));
	return at == INDEX_NONE ? NULL : &facts->things.at[at];
}

const struct fact *facts_find_number(const struct facts *facts, const char *machine,
				     const char *kind, int64_t id)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, id);
	return facts_find(facts, machine, kind, text);
}

bool fact_is(const struct facts *facts, const struct fact *fact, const char *machine,
	     const char *kind)
{
	return starts_with(fact->last, kind) && fact->last[strlen(kind)] == '\t' &&
	       !strcmp(facts->machines.at[fact->machine].text, machine);
}

/* Where the value of that field starts in @row, or NULL. */
static const char *find_value(const char *row, const char *key)
{
	size_t length = strlen(key);

	while (*(row += strcspn(row, "\t\n")) == '\t') {
		if (!strncmp(++row, key, length) && row[length] == '=')
			return row + length + 1;
	}
	return NULL;
}

struct long_text fact_text(const struct fact *fact, const char *key)
{
	const char *value = (fact ? find_value(fact->last, key) : NULL) ?: "";
	struct long_text out;

	text_clean(out.text, sizeof(out.text), value, strcspn(value, "\t\n"));
	return out;
}

static int64_t number_in(const char *row, const char *key, int64_t otherwise)
{
	const char *value = find_value(row, key);

	return value && strchr("-0123456789", *value) && *value ? strtoll(value, NULL, 10)
								: otherwise;
}

int64_t fact_number(const struct fact *fact, const char *key, int64_t otherwise)
{
	return fact ? number_in(fact->last, key, otherwise) : otherwise;
}

struct cpu_mask fact_cpus(const struct fact *fact, const char *key)
{
	struct cpu_mask mask = { 0 };

	cpu_mask_add_list(&mask, fact_text(fact, key).text);
	return mask;
}

bool fact_has(const struct fact *fact, const char *key, const char *value)
{
	return !strcmp(fact_text(fact, key).text, value);
}

int64_t fact_growth(const struct fact *fact, const char *key)
{
	int64_t first = fact && fact->first != fact->last ? number_in(fact->first, key, -1) : -1;
	int64_t last = fact_number(fact, key, -1);

	return first < 0 || last < first ? -1 : last - first;
}

struct short_text vm_name_of(const struct fact *vm, int32_t pid)
{
	struct short_text name;

	text_clean(name.text, sizeof(name.text), fact_text(vm, "name").text, SIZE_MAX);
	if (!name.text[0])
		snprintf(name.text, sizeof(name.text), "vm-%d", pid);
	return name;
}

struct long_text facts_origin_text(const struct facts *facts)
{
	const struct fact *host = facts_find(facts, "", "machine", "");
	time_t seconds = fact_number(host, "wall_clock_ns", 0) / NS_PER_S;
	struct long_text out = { "" };
	struct tm date;
	char text[64];

	if (seconds && fact_text(host, "name").text[0] && gmtime_r(&seconds, &date) &&
	    strftime(text, sizeof(text), "%F %T UTC", &date))
		snprintf(out.text, sizeof(out.text), "Recorded on %.200s, Linux %.200s, until %s.",
			 fact_text(host, "name").text, fact_text(host, "kernel").text, text);
	return out;
}

const struct fact *facts_parent_cgroup(const struct facts *facts, const struct fact *cgroup)
{
	struct long_text path = fact_id(cgroup);
	char *slash = strrchr(path.text, '/');

	if (!slash || slash == path.text)
		return NULL;
	*slash = '\0';
	return facts_find(facts, "", "cgroup", path.text);
}
