// SPDX-License-Identifier: LGPL-2.1-or-later
/* The rows of the tables: grouping, naming and ordering them. */
#include <inttypes.h>
#include <stdio.h>

#include "why/exits.h"

#define OTHERS_KEY UINT64_MAX
#define ADDRESSES_KEPT 32

/* A guest with protected state does not show its addresses to the host. */
#define HIDDEN "(hidden)"

struct exit_group *exit_table_group(struct exit_table *table, uint64_t key, int name)
{
	if (table->groups.count > NAMES_MAX && index_find(&table->index, key) == INDEX_NONE) {
		key = OTHERS_KEY;
		name = -1;
	}
	return index_item(&table->index, key, &table->groups,
			  (struct exit_group){ .key = key, .name = name });
}

static void exit_table_free(struct exit_table *table)
{
	vec_for_each(group, &table->groups)
		histogram_free(&group->durations);
	vec_free(&table->groups);
	index_free(&table->index);
}

static int merge_group(struct exit_table *table, const struct exit_group *from, int name)
{
	struct exit_group *into = name < 0 ? NULL : exit_table_group(table, name, name);

	if (!into)
		return -1;
	into->count += from->count;
	into->overhead_count += from->overhead_count;
	into->stolen += from->stolen;
	return histogram_merge(&into->durations, &from->durations);
}

static int name_functions(struct replay *replay, const struct vm *vm, struct vm_tables *tables)
{
	struct tep_handle *symbols = tables->functions.groups.count ? tep_alloc() : NULL;
	struct exit_table named = { 0 };
	int ret;

	if (!symbols)
		return tables->functions.groups.count ? fail("out of memory") : 0;
	ret = dat_load_names(vm->guest->machine->file, symbols, PART_KALLSYMS);
	for (size_t i = 0; !ret && i < tables->functions.groups.count; i++) {
		const struct exit_group *group = &tables->functions.groups.at[i];
		const char *name = group->key == OTHERS_KEY	  ? NAME_OTHERS
				   : group->key == USER_SPACE_KEY ? "(user space)"
				   : group->key ? tep_find_function(symbols, group->key)
						: HIDDEN;

		ret = merge_group(
			&named, group,
			names_intern(&replay->names, name ? name : "(no symbol)", SIZE_MAX));
	}
	tep_free(symbols);
	exit_table_free(&tables->functions);
	tables->functions = named;
	return ret;
}

static int compare_groups(const void *left, const void *right)
{
	const struct exit_group *a = left, *b = right;

	if (a->is_halt != b->is_halt)
		return COMPARE(a->is_halt, b->is_halt);
	return a->durations.total != b->durations.total
		       ? COMPARE(b->durations.total, a->durations.total)
		       : COMPARE(a->name, b->name);
}

static int compare_steals(const void *a, const void *b)
{
	return COMPARE(((const struct steal *)b)->duration, ((const struct steal *)a)->duration);
}

int steals_sum(const struct vm_tables *tables, bool idle, steals_t *sums)
{
	struct index index = { 0 };
	int ret = 0;

	sums->count = 0;
	/* The largest come first, so a sum keeps the name of the guest task that lost most. */
	for (size_t i = 0; !ret && i < tables->steals.count; i++) {
		const struct steal *steal = &tables->steals.at[i];
		uint64_t key = (uint64_t)steal->host_task * STEAL_KINDS + steal->kind;
		size_t at = index_find(&index, key);

		if (steal->guest_was_idle != idle)
			continue;
		if (at == INDEX_NONE) {
			ret = index_set(&index, key, sums->count) ? -1 : vec_push(sums, *steal);
		} else {
			sums->at[at].duration += steal->duration;
			sums->at[at].uncertain += steal->uncertain;
		}
	}
	index_free(&index);
	vec_sort(sums, compare_steals);
	return ret;
}

int64_t vm_times_sum(const struct vm_tables *tables, const struct vm *vm,
		     int64_t times[STATE_COUNT])
{
	wide_t whole = 0;

	for (int state = 0; state < STATE_COUNT; state++) {
		times[state] = 0;
		for (size_t cpu = 0; cpu < vm->cpus.count; cpu++)
			times[state] = time_clamp((wide_t)times[state] + tables->times[cpu][state]);
		whole += times[state];
	}
	return time_clamp(whole);
}

static int compare_counts(const void *left, const void *right)
{
	const struct exit_group *a = left, *b = right;

	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->key, b->key);
}

static int name_addresses(struct replay *replay, struct exit_table *table)
{
	vec_sort(&table->groups, compare_counts);
	for (size_t i = ADDRESSES_KEPT; i < table->groups.count; i++)
		histogram_free(&table->groups.at[i].durations);
	table->groups.count = MIN(table->groups.count, ADDRESSES_KEPT);
	vec_for_each(group, &table->groups) {
		char name[32];

		snprintf(name, sizeof(name), "0x%" PRIx64, group->key);
		group->name = names_intern(&replay->names,
					   group->key == OTHERS_KEY ? NAME_OTHERS
					   : group->key		    ? name
								    : HIDDEN,
					   SIZE_MAX);
		if (group->name < 0)
			return -1;
	}
	return 0;
}

static int compare_details(const void *left, const void *right)
{
	const struct detail_row *a = left, *b = right;

	return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(b->count, a->count);
}

int vm_tables_finish(struct vm_tables *tables, struct replay *replay, const struct vm *vm)
{
	vec_for_each(group, &tables->reasons.groups) {
		group->name =
			names_intern(&replay->names,
				     names_text(&replay->reasons.names, (int)group->key), SIZE_MAX);
		if (group->name < 0)
			return -1;
	}
	if (name_functions(replay, vm, tables) || name_addresses(replay, &tables->addresses))
		return -1;
	vec_sort(&tables->reasons.groups, compare_groups);
	vec_sort(&tables->tasks.groups, compare_groups);
	vec_sort(&tables->functions.groups, compare_groups);
	vec_sort(&tables->details, compare_details);
	vec_sort(&tables->steals, compare_steals);
	return 0;
}

void vm_tables_free(struct vm_tables *tables)
{
	free(tables->times);
	exit_table_free(&tables->reasons);
	exit_table_free(&tables->tasks);
	exit_table_free(&tables->functions);
	exit_table_free(&tables->addresses);
	vec_free(&tables->details);
	index_free(&tables->detail_index);
	vec_free(&tables->steals);
	index_free(&tables->steal_index);
}
