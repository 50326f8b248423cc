/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Text: making outside bytes harmless, and durations for people. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "base/fail.h"
#include "base/vec.h"

/*
 * Copy at most @length bytes of @from, up to a NUL, as valid UTF-8 in which control characters,
 * direction overrides and invalid bytes have become '?'. Returns @to.
 */
char *text_clean(char *to, size_t size, const char *from, size_t length);

/* The same for all of @from, with line ends and tabs as spaces. @to may be @from. */
char *text_one_line(char *to, const char *from, size_t length);

static inline const char *skip_byte_order_mark(const char *text)
{
	return strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3;
}

/* Returned by value, so that it can be formatted in an argument list. */
struct short_text {
	char text[96];
};

struct long_text {
	char text[PATH_MAX];
};

/* text_clean() for an argument list. */
struct long_text clean(const char *text);

/* "573 ns", "8.5 us", "1.20 s". With @away, inexact figures round away from zero. */
struct short_text duration_text(int64_t ns, int away);

/* "12.345678901" */
struct short_text seconds_text(int64_t ns);

/* That, or with @as_integer the number as it is. */
struct short_text time_text(int64_t time, bool as_integer);

/* Decimal seconds, or a number with ns, us, ms or s, without passing through a double. */
int parse_duration(const char *text, int64_t *ns);

/* A whole decimal number within limits. */
int parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);

/* Sentences for the user. */
typedef VEC(char *) notes_t;

/* A sentence that is already there is not repeated. */
int note(notes_t *notes, const char *format, ...) PRINTF_LIKE(2, 3);
int notes_append(notes_t *notes, const notes_t *more);
void notes_free(notes_t *notes);

/* Harmless on a terminal, and one word to a shell. */
struct long_text quoted(const char *text);

/* How the library tells its caller something at once, since it never prints. */
typedef void (*warn_fn)(const char *format, ...) PRINTF_LIKE(1, 2);

/* FNV-1a, going on from an earlier @hash or from 0. */
static inline uint64_t text_hash(uint64_t hash, const char *text, size_t length)
{
	for (hash = hash ?: UINT64_C(0xcbf29ce484222325); length--;)
		hash = (hash ^ (uint8_t)*text++) * UINT64_C(0x100000001b3);
	return hash;
}

static inline bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

#endif
