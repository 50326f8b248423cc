// SPDX-License-Identifier: LGPL-2.1-or-later
#include <ctype.h>

#include "text/fields.h"

struct listed_name *name_list_find(struct name_list *list, struct piece_of_line name)
{
	uint64_t key = text_hash(0, name.at, name.length);
	struct listed_name added;
	size_t at;

	at = index_find(&list->index, key);
	if (at != INDEX_NONE)
		return &list->names.at[at];
	if (list->names.count == TEXT_NAMES_MAX)
		return NULL;
	added = (struct listed_name){ .start = 0 };
	text_clean(added.text, sizeof(added.text), name.at, name.length);
	return index_item(&list->index, key, &list->names, added);
}

void name_list_free(struct name_list *list)
{
	vec_free(&list->names);
	index_free(&list->index);
}

void text_context_free(struct text_context *context)
{
	name_list_free(&context->reasons);
	name_list_free(&context->timer_functions);
	name_list_free(&context->guest_functions);
}

bool number_after(const char *text, const char *label, int base, uint64_t *number)
{
	const char *at = strstr(text, label);
	char *end;

	if (!at)
		return false;
	at += strlen(label);
	*number = strtoull(at, &end, base);
	return end != at && !isalnum((unsigned char)*end);
}
