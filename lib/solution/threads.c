// SPDX-License-Identifier: LGPL-2.1-or-later
#include "align/tuning.h"
#include "base/parallel.h"
#include "solution/cpu.h"
#include "solution/table.h"

static bool is_aligned(const struct cpu_solution *cpu)
{
	return cpu->alignment.finding == FOUND_ONE;
}

/* Another guest's stored map is taken at its word, and a sibling's only once it is confirmed. */
bool thread_is_free(const struct solution *solution, const struct guest_solution *guest,
		    size_t index, int32_t tid)
{
	const struct guest_link *own = machine_link(guest->machine);

	if (guest->evidence->cpus.at[index].tid_is_proven)
		return tid == guest->cpus.at[index].tid;
	vec_for_each(other, &solution->guests) {
		for (size_t i = 0; i < other->cpus.count; i++) {
			const struct cpu_solution *cpu = &other->cpus.at[i];

			if (cpu->tid == tid && (other != guest || i != index) &&
			    (other->evidence->cpus.at[i].tid_is_proven || is_aligned(cpu) ||
			     cpu->origin > MAP_EVIDENCE))
				return false;
		}
	}
	vec_for_each(link, &guest->machine->parent->timing.guests) {
		for (size_t i = 0; own && link != own && i < link->host_tids.count; i++) {
			if (link->host_tids.at[i] == tid)
				return false;
		}
	}
	return true;
}

/* KVM's ids may skip numbers. That can be undone only where all threads are this guest's. */
bool thread_is_expected(const struct guest_solution *guest, size_t index,
			const struct vcpu_thread *thread)
{
	const struct host_timeline *host = guest->evidence->host;
	int32_t named = guest->evidence->cpus.at[index].tid;
	size_t lower_ids = 0;

	if (named > 0)
		return thread->tid == named;
	if (thread->vcpu_id < 0 || (size_t)thread->vcpu_id < index ||
	    host->threads.count != guest->cpus.count)
		return thread->vcpu_id >= 0 && (size_t)thread->vcpu_id == index;
	vec_for_each(other, &host->threads)
		lower_ids += other->vcpu_id < thread->vcpu_id;
	return lower_ids == index;
}

/* The maps to try for one CPU: its probes', its table's, and with @siblings some of theirs. */
struct trial {
	struct guest_solution *guest;
	struct cpu_solution *cpu;
	clock_map_t table;
	struct guess guesses[2 + SIBLINGS_TRIED];
	size_t guess_count;
	VEC(struct candidate {
		const struct vcpu_thread *thread;
		int likeness;
	}) candidates; /* the likeliest first */
};

static int trial_open(struct trial *trial, struct guest_solution *guest, size_t index,
		      bool siblings)
{
	struct cpu_solution *cpu = &guest->cpus.at[index];

	*trial = (struct trial){ .guest = guest, .cpu = cpu };
	if (cpu->fit.map.count)
		trial->guesses[trial->guess_count++] = (struct guess){ &cpu->fit.map, &cpu->fit };
	trial->guesses[trial->guess_count++] = (struct guess){ &trial->table, NULL };
	vec_for_each(sibling, &guest->cpus) {
		if (siblings && is_aligned(sibling) && sibling->fit.map.count &&
		    trial->guess_count < ARRAY_SIZE(trial->guesses))
			trial->guesses[trial->guess_count++] =
				(struct guess){ &sibling->fit.map, NULL };
	}
	return table_map(&guest->machine->timing.shift, index, cpu->timeline->guest_raw,
			 &trial->table);
}

static int try_thread(const struct trial *trial, const struct vcpu_thread *thread, bool search,
		      struct alignment *alignment)
{
	const struct guest_evidence *evidence = trial->guest->evidence;
	struct pairing pairing = { trial->cpu->timeline, thread, &evidence->host->unseen_host_raw,
				   trial->cpu->fit.merged.rate, evidence->hidden_step_host_raw };
	bool has_probes = trial->cpu->fit.map.count;
	enum search_result best = FOUND_TOO_LITTLE;

	for (size_t i = 0; i < (has_probes ? 1 : evidence->rates.count) && best != FOUND_ONE; i++) {
		pairing.rate = has_probes ? pairing.rate : evidence->rates.at[i];
		alignment_free(alignment);
		if (align(alignment, &pairing,
			  (struct guesses){ trial->guesses, trial->guess_count, search }))
			return -1;
		best = MAX(best, alignment->finding);
	}
	alignment->finding = best;
	return 0;
}

static int align_named_thread(void *context, size_t index)
{
	struct guest_solution *guest = context;
	struct cpu_solution *cpu = &guest->cpus.at[index];
	const struct vcpu_thread *thread = cpu_thread(guest, cpu);
	struct trial trial;
	int ret;

	if (!thread || !thread->edges.count)
		return 0;
	ret = trial_open(&trial, guest, index, false) ||
	      try_thread(&trial, thread, true, &cpu->alignment);
	vec_free(&trial.table);
	return ret ? -1 : is_aligned(cpu) ? fit_cpu(guest, index) : 0;
}

enum effort {
	GUESS,
	SEARCH_EXPECTED,
	SEARCH_OTHERS,
};

/*
 * Align the CPU with the one free thread that fits. One that fits without a break, and that the
 * files suggest, is taken at once. Returns how many fit, or -1.
 */
static int try_free_threads(const struct solution *solution, const struct trial *trial,
			    enum effort effort)
{
	struct guest_solution *guest = trial->guest;
	struct alignment *best = &trial->cpu->alignment, tried = { 0 };
	size_t index = trial->cpu - guest->cpus.at;
	int fitting = 0, ret = 0;

	for (int expected = 1; expected >= 0; expected--) {
		vec_for_each(candidate, &trial->candidates) {
			const struct vcpu_thread *thread = candidate->thread;
			/* The thread that the vCPU map names has been searched already. */
			bool search = effort >= (expected ? SEARCH_EXPECTED : SEARCH_OTHERS) &&
				      thread->tid != trial->cpu->tid;

			if (ret || thread_is_expected(guest, index, thread) != expected ||
			    !thread_is_free(solution, guest, index, thread->tid))
				continue;
			ret = try_thread(trial, thread, search, &tried);
			fitting += tried.finding == FOUND_ONE;
			if (!ret && expected && fitting == 1 && tried.segments.count == 1 &&
			    !tried.unexplained)
				ret = 1;
			if (tried.finding > best->finding)
				SWAP(*best, tried);
		}
	}
	alignment_free(&tried);
	if (fitting > 1) {
		alignment_free(best);
		best->finding = FOUND_SEVERAL;
	}
	return ret < 0 ? -1 : fitting;
}

static int compare_likeliest(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->likeness, a->likeness) ?: COMPARE(a->thread, b->thread);
}

static int rank_threads(struct solution *solution, struct trial *trial)
{
	const struct guest_evidence *evidence = trial->guest->evidence;
	const struct host_timeline *host = evidence->host;
	struct long_pauses silences;

	while (solution->long_gaps.count < host->threads.count) {
		const struct vcpu_thread *thread = &host->threads.at[solution->long_gaps.count];
		struct long_pauses *gaps = vec_add(&solution->long_gaps);

		if (!gaps || long_gaps_find(gaps, &thread->edges))
			return -1;
	}
	if (long_silences_find(&silences, &trial->cpu->timeline->events))
		return -1;
	vec_for_each(thread, &host->threads) {
		struct candidate candidate = {
			thread, likeness(&solution->long_gaps.at[thread - host->threads.at],
					 &silences, evidence->rates.at[0])
		};

		if (thread->edges.count && vec_push(&trial->candidates, candidate))
			return -1;
	}
	vec_sort(&trial->candidates, compare_likeliest);
	return 0;
}

/* @failures counts the CPUs for which all threads were searched in vain. */
static int align_any_thread(struct solution *solution, struct guest_solution *guest, size_t index,
			    size_t *failures)
{
	struct cpu_solution *cpu = &guest->cpus.at[index];
	bool may_search_all = *failures < FAILED_SEARCHES_MAX;
	struct placed by_table = { 0 };
	struct trial trial;
	int ret = trial_open(&trial, guest, index, true) ||
				  count_placed(guest, cpu, cpu_thread(guest, cpu), &trial.table, 0,
					       &by_table)
			  ? -1
			  : 0;

	/* A vCPU map stands for as long as the table places every event with it. */
	if (!ret && (by_table.misplaced || !by_table.in_place)) {
		ret = rank_threads(solution, &trial) ?: try_free_threads(solution, &trial, GUESS);
		if (!ret)
			ret = try_free_threads(solution, &trial,
					       may_search_all ? SEARCH_OTHERS : SEARCH_EXPECTED);
		*failures += !ret;
	}
	vec_free(&trial.candidates);
	vec_free(&trial.table);
	if (ret != 1)
		return MIN(ret, 0);
	cpu->tid = cpu->alignment.pairing.thread->tid;
	return fit_cpu(guest, index);
}

/* Of the free threads, the only one that places all of a CPU's events; or of several, the expected
 * one. */
static int guess_thread(const struct solution *solution, struct guest_solution *guest, size_t index)
{
	struct cpu_solution *cpu = &guest->cpus.at[index];
	int32_t only = -1, expected = -1;
	clock_map_t table = { 0 };
	int ret = table_map(&guest->machine->timing.shift, index, cpu->timeline->guest_raw, &table),
	    fitting = 0;

	vec_for_each(thread, &guest->evidence->host->threads) {
		bool is_taken = !thread_is_free(solution, guest, index, thread->tid);
		struct placed placed;

		vec_for_each(sibling, &guest->cpus)
			is_taken |= sibling->tid == thread->tid;
		if (ret || is_taken ||
		    (ret = count_placed(guest, cpu, thread, &table, 0, &placed)) ||
		    placed.misplaced)
			continue;
		if (placed.in_place)
			only = fitting++ ? -1 : thread->tid;
		if (thread_is_expected(guest, index, thread) &&
		    guest->evidence->host->threads.count == guest->cpus.count)
			expected = thread->tid;
	}
	cpu->tid = only > 0 ? only : expected;
	vec_free(&table);
	return ret;
}

int guess_threads(const struct solution *solution, struct guest_solution *guest)
{
	for (size_t index = 0; index < guest->cpus.count; index++) {
		if (guest->cpus.at[index].tid <= 0 && guess_thread(solution, guest, index))
			return -1;
	}
	return 0;
}

static int compare_busiest(const void *left, const void *right)
{
	const struct cpu_solution *a = *(const struct cpu_solution *const *)left;
	const struct cpu_solution *b = *(const struct cpu_solution *const *)right;
	int order = COMPARE(b->timeline->events.count, a->timeline->events.count);

	return order ? order : COMPARE(a, b);
}

int align_cpus(struct solution *solution, struct guest_solution *guest)
{
	VEC(const struct cpu_solution *) left = { 0 };
	int ret = parallel_for(guest->cpus.count, align_named_thread, guest);
	size_t failures = 0;

	vec_for_each(cpu, &guest->cpus) {
		if (!ret && !is_aligned(cpu) && cpu->timeline->events.count)
			ret = vec_push(&left, cpu);
	}
	/* The busiest is the likeliest to be found, and its map then serves the others. */
	vec_sort(&left, compare_busiest);
	for (size_t i = 0; !ret && i < left.count; i++)
		ret = align_any_thread(solution, guest, left.at[i] - guest->cpus.at, &failures);
	vec_free(&left);
	return ret;
}
