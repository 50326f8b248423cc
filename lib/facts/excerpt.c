// SPDX-License-Identifier: LGPL-2.1-or-later
/* What a part of a recording needs of the facts. The rest describes the machines, and stays
 * private. */
#include "facts/facts.h"

static void put_row(struct writer *text, const char *row)
{
	put_bytes(text, "\n", 1);
	put_bytes(text, row, strcspn(row, "\n"));
}

static int keep(struct index *kept, const struct facts *facts, const struct fact *fact)
{
	return fact ? index_set(kept, fact - facts->things.at, 0) : 0;
}

static int keep_thread(struct index *kept, const struct facts *facts, const struct fact *thread)
{
	const struct fact *cgroup =
		facts_find(facts, "", "cgroup", fact_text(thread, "cgroup").text);
	int ret = keep(kept, facts, thread) ||
		  keep(kept, facts, facts_find(facts, "", "vm", fact_text(thread, "vm").text));

	for (; !ret && cgroup; cgroup = facts_parent_cgroup(facts, cgroup))
		ret = keep(kept, facts, cgroup);
	return ret ? -1 : 0;
}

/* These settings bear on what a delay's cause can be. */
static void put_machine(struct writer *text, const struct fact *machine)
{
	static const char *const keys[] = { "kernel",
					    "sched_rt_runtime_us",
					    "sched_rt_period_us",
					    "fair_server_runtime_ns",
					    "halt_poll_ns",
					    "apicv",
					    "ipiv",
					    "avic" };

	facts_put_row(text, "machine", "%s", "");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (fact_text(machine, keys[i]).text[0])
			facts_put(text, keys[i], "%s", fact_text(machine, keys[i]).text);
	}
}

int facts_put_excerpt(struct writer *text, const struct facts *facts, const struct index *host_tids,
		      const struct facts_tenant *tenant)
{
	struct index kept = { 0 };
	size_t machine = SIZE_MAX;
	int ret = 0;

	index_for_each(slot, host_tids) {
		const struct fact *thread =
			facts_find_number(facts, "", "thread", (int32_t)slot->key);

		if (thread && (!tenant || fact_number(thread, "vm", 0) == tenant->pid))
			ret |= keep_thread(&kept, facts, thread);
	}
	vec_for_each(fact, &facts->things) {
		const char *name = facts->machines.at[fact->machine].text;

		if (tenant && *name && strcmp(name, tenant->guest) != 0)
			continue;
		if (fact->machine != machine)
			facts_put_row(text, FACTS_SNAPSHOT, "%s", name);
		machine = fact->machine;
		if (fact_is(facts, fact, name, "machine"))
			put_machine(text, fact);
		if (index_find(&kept, fact - facts->things.at) == INDEX_NONE &&
		    !fact_is(facts, fact, name, "mmio") && !fact_is(facts, fact, name, "ports"))
			continue;
		put_row(text, fact->first);
		if (fact->last != fact->first)
			put_row(text, fact->last);
	}
	index_free(&kept);
	return ret || text->failed ? -1 : 0;
}
