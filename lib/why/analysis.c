// SPDX-License-Identifier: LGPL-2.1-or-later
/* One reading of a recording: every episode is walked, and added to its VM's ledger and tables. */
#include "why/analysis.h"

struct analyzer {
	struct accounts accounts; /* first, for its hooks */
	struct analysis *analysis;
	struct walk walk;
	VEC(struct vm_analysis *) by_vm;
};

/* A span on the host is put down to the first VM. */
static int add_episode(void *context, const struct episode *episode)
{
	struct analyzer *analyzer = context;
	struct replay *replay = analyzer->analysis->replay;
	struct vm_analysis *result = episode->vm ? analyzer->by_vm.at[episode->vm - replay->vms.at]
						 : analyzer->analysis->vms.at;
	const struct thread *task = episode->kind == EPISODE_HELPER_WAIT ? NULL : episode->thread;

	/* Nothing says where such an episode truly ends or begins. */
	if (!result || (episode->is_unfinished && episode->kind != EPISODE_STALL &&
			episode->kind != EPISODE_WAKEUP && episode->kind != EPISODE_INTERRUPTION))
		return 0;
	if (walk_episode(&analyzer->walk, episode) ||
	    accounts_add(&analyzer->accounts, episode, &analyzer->walk.steps))
		return -1;
	if (episode->kind == EPISODE_STALL) {
		task = accounts_guest_task(&analyzer->accounts, episode->vcpu);
		if (!task || (result->vm->guest && !task->is_wanted))
			return task ? 0 : -1;
	}
	return ledger_add(&result->ledger, &analyzer->walk, episode, task);
}

static int add_vm(struct analyzer *analyzer, const struct vm *vm,
		  const struct analysis_request *request)
{
	struct replay *replay = analyzer->analysis->replay;
	struct vm_analysis *result = vec_add(&analyzer->analysis->vms);

	result->vm = vm;
	result->span = request->covers_host || span_is_empty(vm->span) ? replay->machines.at[0].span
								       : vm->span;
	result->span = span_meet(result->span, replay->filter.time);
	ledger_open(&result->ledger, replay, vm, result->span, request->query.kind);
	analyzer->by_vm.at[vm - replay->vms.at] = result;
	return accounts_open_vm(&analyzer->accounts, vm, &result->tables, result->span);
}

static int compare_vms(const void *left, const void *right)
{
	const struct vm_analysis *a = left, *b = right;
	int order = a->findings.count && b->findings.count
			    ? compare_findings(a->findings.at, b->findings.at)
			    : COMPARE(b->findings.count, a->findings.count);

	return order ?: COMPARE(a->vm, b->vm);
}

static int run(struct analyzer *analyzer, const struct analysis_request *request)
{
	struct analysis *analysis = analyzer->analysis;
	struct replay *replay = analysis->replay;
	unsigned int all_kinds = (1U << EPISODE_HOST_WAIT) - 1;
	struct episode_search search = { replay,
					 request->logs,
					 &request->query,
					 request->query.kind == EPISODE_SPAN
						 ? all_kinds
						 : all_kinds & ~(1U << EPISODE_SPAN),
					 add_episode,
					 accounts_hooks,
					 .context = analyzer };

	/* Pointers to its items are kept, so it must not grow. */
	if (vec_reserve(&analysis->vms, replay->vms.count) ||
	    vec_extend(&analyzer->by_vm, replay->vms.count))
		return -1;
	vec_for_each(vm, &replay->vms) {
		if (vm->selected && add_vm(analyzer, vm, request))
			return -1;
	}
	if (episodes_find(&search) || accounts_finish(&analyzer->accounts))
		return -1;
	vec_for_each(result, &analysis->vms) {
		if (vm_tables_finish(&result->tables, replay, result->vm) ||
		    ledger_choose(&result->ledger, replay, &result->findings))
			return -1;
	}
	vec_sort(&analysis->vms, compare_vms);
	return analysis_note_gaps(analysis, &search);
}

int analyze(struct analysis *analysis, struct replay *replay,
	    const struct analysis_request *request)
{
	struct analyzer analyzer = { .accounts.replay = replay,
				     .analysis = analysis,
				     .walk.replay = replay };
	int ret;

	*analysis = (struct analysis){ .replay = replay };
	ret = run(&analyzer, request);
	accounts_free(&analyzer.accounts);
	walk_free(&analyzer.walk);
	vec_free(&analyzer.by_vm);
	return ret;
}

void analysis_free(struct analysis *analysis)
{
	vec_for_each(vm, &analysis->vms) {
		ledger_free(&vm->ledger);
		vec_free(&vm->findings);
		vm_tables_free(&vm->tables);
	}
	vec_free(&analysis->vms);
	notes_free(&analysis->notes);
}
