// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Booking a vCPU's exits and waits to the guest task that they belong to. They are held back until
 * it leaves the CPU: only then is its final name known, and whether a switch came too close to
 * tell.
 */
#include "why/exits.h"

#define HELD_MAX 512

struct held_exit {
	struct vm_exit exit;
	int64_t end, stolen;
};

struct held_steal {
	struct steal steal;
	struct span gap; /* from the exit to the end of the wait */
};

struct account {
	struct replay *replay;
	const struct replay_vcpu *vcpu;
	struct vm_tables *tables;
	int64_t accounted_until, run_start;
	int64_t times[STATE_COUNT];
	int64_t exit_stolen;
	int last_reason;
	int64_t last_halt;
	VEC(struct held_exit) exits;
	VEC(struct held_steal) steals;
	VEC(struct vcpu_stall) stalls;
	int32_t pid; /* of the task that those are held for */
};

static struct account *account_of(const struct accounts *accounts, const struct replay_vcpu *vcpu)
{
	return vcpu && vcpu->position < accounts->by_vcpu.count
		       ? accounts->by_vcpu.at[vcpu->position]
		       : NULL;
}

/* Outside the guest's trace nothing says which task ran; but that stays for an exit that has begun.
 */
static int32_t guest_pid(const struct replay *replay, const struct replay_vcpu *vcpu)
{
	const struct replay_machine *guest = &replay->machines.at[vcpu->vm->machine];
	bool is_traced = replay->time >= guest->span.min &&
			 MIN(replay->time, vcpu->left_guest) <= guest->span.max;

	return vcpu->vm->guest && is_traced ? guest->cpus.at[vcpu->cpu].task.pid : NO_PID;
}

const struct thread *accounts_guest_task(const struct accounts *accounts,
					 const struct replay_vcpu *vcpu)
{
	return replay_describe(accounts->replay, vcpu->vm->machine,
			       guest_pid(accounts->replay, vcpu));
}

static void add_time(struct account *account, int64_t time)
{
	struct span span =
		span_meet((struct span){ account->accounted_until, time }, account->tables->span);

	account->times[account->vcpu->state] += MAX(span.max - span.min, 0);
	account->accounted_until = MAX(account->accounted_until, time);
}

/* Whether the switch that began or that ends the run could truly be on the other side of @gap. */
static bool is_uncertain(const struct account *account, struct span gap, int64_t run_end)
{
	struct span error = account->vcpu->error;

	return account->vcpu->vm->guest && ((wide_t)account->run_start - error.min >= gap.max ||
					    (wide_t)run_end - error.max <= gap.min);
}

static int count_exit(struct exit_group *group, const struct held_exit *held, bool uncertain,
		      bool overhead)
{
	if (!group)
		return -1;
	group->is_halt = held->exit.class == EXIT_HALT;
	group->count++;
	group->uncertain_count += uncertain;
	group->overhead_count += overhead;
	if (!held->exit.is_whole)
		return 0;
	group->stolen += held->stolen;
	return histogram_add(&group->durations, held->end - held->exit.time);
}

static int count_detail(const struct account *account, const struct held_exit *held, int task,
			int part)
{
	int name = replay_exit_name(account->replay, account->vcpu->vm, held->exit.reason,
				    held->exit.detail);
	struct vm_tables *tables = account->tables;
	struct detail_row *row =
		name < 0 ? NULL
			 : index_item(&tables->detail_index, (uint64_t)name << 32 | (uint32_t)task,
				      &tables->details,
				      (struct detail_row){ name, task, held->exit, .count = 0 });

	if (!row)
		return -1;
	row->count++;
	row->count_by_part[part]++;
	row->total += held->exit.is_whole ? held->end - held->exit.time : 0;
	return 0;
}

static int book_exit(struct account *account, const struct held_exit *held,
		     const struct thread *task, int64_t run_end)
{
	bool uncertain =
		is_uncertain(account, (struct span){ held->exit.time, held->end }, run_end);
	struct vm_tables *tables = account->tables;
	struct exit_group *reason = exit_table_group(&tables->reasons, held->exit.reason, -1);
	int part = part_at(&tables->parts, held->exit.time);
	uint64_t rip = held->exit.rip;

	if (count_exit(reason, held, uncertain, task->is_tracer))
		return -1;
	reason->count_by_part[part]++;
	if (held->exit.class == EXIT_HALT)
		return 0;
	if (count_detail(account, held, account->vcpu->vm->guest ? task->name : NO_NAME, part))
		return -1;
	if (!account->vcpu->vm->guest)
		return count_exit(exit_table_group(&tables->addresses, rip, -1), held, false,
				  false);
	/* Functions are named at the end, so that only one guest's symbols are in memory. */
	if (rip && !(rip >> 63) && rip >> 30 != 3)
		rip = USER_SPACE_KEY;
	if (count_exit(exit_table_group(&tables->tasks, task->name, task->name), held, uncertain,
		       task->is_tracer))
		return -1;
	return count_exit(exit_table_group(&tables->functions, rip, -1), held, false,
			  task->is_tracer);
}

static int book_steal(struct account *account, struct held_steal *held, const struct thread *task,
		      int64_t run_end)
{
	struct vm_tables *tables = account->tables;
	struct steal steal = { held->steal.host_task, task->name, held->steal.kind,
			       .guest_was_idle = !task->task.pid || (task->task.pid < 0 &&
								     held->steal.guest_was_idle) };
	uint64_t key = (uint64_t)steal.host_task << 32 | (uint64_t)task->name << 8 |
		       steal.kind << 1 | steal.guest_was_idle;
	struct steal *sum = index_item(&tables->steal_index, key, &tables->steals, steal);

	if (!sum)
		return -1;
	sum->duration += held->steal.duration;
	if (steal.kind != STEAL_TRACING)
		tables->steal_by_part[part_at(&tables->parts, held->gap.max)] +=
			held->steal.duration;
	if (is_uncertain(account, held->gap, run_end) ||
	    account->replay->host->switches_are_filtered)
		sum->uncertain += held->steal.duration;
	return 0;
}

static bool is_among_longest(const struct vm_tables *tables, struct span time)
{
	return tables->stall_count < STALLS_KEPT ||
	       span_width(time) > span_width(tables->stalls[STALLS_KEPT - 1].time);
}

static void keep_stall(struct vm_tables *tables, const struct vcpu_stall *stall)
{
	size_t at;

	if (!is_among_longest(tables, stall->time))
		return;
	tables->stall_count += tables->stall_count < STALLS_KEPT;
	for (at = tables->stall_count - 1;
	     at && span_width(tables->stalls[at - 1].time) < span_width(stall->time); at--)
		tables->stalls[at] = tables->stalls[at - 1];
	tables->stalls[at] = *stall;
}

/* What an idle guest lost since its last halt is put down to @next, the task that it then ran. */
static int flush(struct account *account, int64_t run_end, int32_t next)
{
	size_t machine = account->vcpu->vm->machine;
	const struct thread *running = replay_describe(account->replay, machine, account->pid),
			    *woken = account->pid || next <= 0
					     ? running
					     : replay_describe(account->replay, machine, next);
	int ret = 0;

	if (!running || !woken)
		return -1;
	for (size_t i = 0; running->is_wanted && i < account->exits.count; i++)
		ret |= book_exit(account, &account->exits.at[i], running, run_end);
	vec_for_each(held, &account->steals) {
		const struct thread *task = held->gap.max >= account->last_halt ? woken : running;

		ret |= task->is_wanted ? book_steal(account, held, task, run_end) : 0;
	}
	vec_for_each(stall, &account->stalls) {
		const struct thread *task = stall->time.max >= account->last_halt ? woken : running;

		stall->task = task->name;
		stall->uncertain = is_uncertain(account, stall->time, run_end);
		if (task->is_wanted)
			keep_stall(account->tables, stall);
	}
	for (int state = 0; state < STATE_COUNT; state++) {
		account->tables->times[account->vcpu->cpu][state] +=
			running->is_wanted ? account->times[state] : 0;
		account->times[state] = 0;
	}
	account->exits.count = account->steals.count = account->stalls.count = 0;
	return ret;
}

static int state_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	struct account *account = account_of(context, vcpu);
	int32_t pid;

	if (!account)
		return 0;
	pid = guest_pid(account->replay, vcpu);
	if (pid != account->pid || (MAX(account->exits.count, account->steals.count) >= HELD_MAX &&
				    vcpu->state == STATE_IN_GUEST)) {
		if (flush(account, TIME_LIMIT, NO_PID))
			return -1;
		account->pid = pid;
	}
	add_time(account, time);
	if ((vcpu->state == STATE_PREEMPTED || vcpu->state == STATE_WAKING) &&
	    vcpu->exit.reason >= 0)
		account->exit_stolen += time - vcpu->since;
	return 0;
}

static int exit_ends(void *context, struct replay_vcpu *vcpu, int64_t time)
{
	struct account *account = account_of(context, vcpu);
	struct held_exit held = { vcpu->exit, time, account ? account->exit_stolen : 0 };

	if (!account)
		return 0;
	account->exit_stolen = 0;
	account->last_reason = vcpu->exit.reason;
	account->last_halt = vcpu->exit.class == EXIT_HALT ? vcpu->exit.time : account->last_halt;
	if (account->exits.count >= 2 * HELD_MAX && flush(account, TIME_LIMIT, NO_PID))
		return -1;
	return span_holds(account->tables->span, vcpu->exit.time) ? vec_push(&account->exits, held)
								  : 0;
}

static int task_leaves(void *context, size_t machine, int cpu, int64_t time)
{
	const struct replay *replay = ((struct accounts *)context)->replay;
	struct account *account = account_of(context, replay_guest_vcpu(replay, machine, cpu));
	int ret;

	if (!account)
		return 0;
	add_time(account, time);
	ret = flush(account, replay->stream.current ? time : TIME_LIMIT, replay->coming.task.pid);
	account->run_start = time;
	account->pid = account->vcpu->vm->guest ? replay->coming.task.pid : NO_PID;
	return ret;
}

const struct replay_hooks accounts_hooks = { state_ends, exit_ends, .task_leaves = task_leaves };

/* Only the few largest are kept. */
static void add_holder(struct vcpu_stall *stall, struct steal steal)
{
	struct steal *slot = stall->steals;

	while (slot < stall->steals + stall->steal_count &&
	       (slot->host_task != steal.host_task || slot->kind != steal.kind))
		slot++;
	if (slot < stall->steals + stall->steal_count)
		steal.duration += slot->duration;
	else if (stall->steal_count < STALL_STEALS)
		stall->steal_count++;
	else if ((--slot)->duration >= steal.duration)
		return;
	for (; slot > stall->steals && slot[-1].duration < steal.duration; slot--)
		slot[0] = slot[-1];
	*slot = steal;
}

static int hold_stall(struct account *account, const struct episode *episode, const steps_t *steps)
{
	struct vcpu_stall stall = { episode->time, account->vcpu->number, episode->cpu,
				    .reason = account->last_reason };

	vec_for_each(step, steps) {
		int64_t length = span_width(span_meet(step->time, episode->time));

		if (length <= 0)
			continue;
		stall.blocked += step->state == STEP_BLOCKED ? length : 0;
		stall.stolen += step->holder == NO_NAME ? 0 : length;
		stall.host_cpu = step->holder == NO_NAME ? stall.host_cpu : step->host_cpu;
		if (step->state == STEP_INTERRUPTED && !step->machine)
			add_holder(&stall, (struct steal){ step->name, .kind = STEAL_INTERRUPT,
							   .duration = length });
		else if (step->holder != NO_NAME)
			add_holder(&stall, (struct steal){ step->holder, .kind = step->holder_kind,
							   .duration = length });
	}
	return vec_push(&account->stalls, stall);
}

int accounts_add(struct accounts *accounts, const struct episode *episode, const steps_t *steps)
{
	struct account *account = account_of(accounts, episode->vcpu);

	if (!account)
		return 0;
	/* With no host, all that shows is how long the guest's own scheduler made a task wait. */
	if (accounts->replay->recording->is_guest_alone && episode->kind == EPISODE_WAKEUP &&
	    !episode->is_unfinished)
		keep_stall(account->tables, &(struct vcpu_stall){ episode->time, episode->cpu, -1,
								  -1, .task = episode->name });
	if (episode->kind != EPISODE_STALL)
		return 0;
	vec_for_each(step, steps) {
		struct span part = span_meet(step->time, account->tables->span);
		struct steal steal = { step->holder, NO_NAME, step->holder_kind, step->is_in_halt,
				       .duration = part.max - part.min };

		if (step->holder != NO_NAME && steal.duration > 0 &&
		    vec_push(&account->steals,
			     (struct held_steal){ steal, { episode->origin, step->time.max } }))
			return -1;
	}
	return span_width(episode->time) > 0 &&
			       spans_overlap(episode->time, account->tables->span) &&
			       !episode->is_unfinished &&
			       is_among_longest(account->tables, episode->time)
		       ? hold_stall(account, episode, steps)
		       : 0;
}

int accounts_open_vm(struct accounts *accounts, const struct vm *vm, struct vm_tables *tables,
		     struct span span)
{
	*tables =
		(struct vm_tables){ span, parts_of(span),
				    .times = alloc_zeroed(vm->cpus.count, sizeof(*tables->times)) };
	if (!tables->times || vec_extend(&accounts->by_vcpu, accounts->replay->vcpus.count))
		return -1;
	vec_for_each(vcpu, &vm->cpus) {
		struct account *account = vcpu->selected ? alloc_zeroed(1, sizeof(*account)) : NULL;

		if (vcpu->selected && !account)
			return -1;
		if (account)
			*account = (struct account){ accounts->replay,
						     vcpu,
						     tables,
						     -TIME_LIMIT,
						     -TIME_LIMIT,
						     .last_reason = -1,
						     .last_halt = -TIME_LIMIT,
						     .pid = NO_PID };
		accounts->by_vcpu.at[vcpu->position] = account;
	}
	return 0;
}

int accounts_finish(struct accounts *accounts)
{
	vec_for_each(account, &accounts->by_vcpu) {
		if (*account && flush(*account, TIME_LIMIT, NO_PID))
			return -1;
	}
	return 0;
}

void accounts_free(struct accounts *accounts)
{
	vec_for_each(account, &accounts->by_vcpu) {
		if (!*account)
			continue;
		vec_free(&(*account)->exits);
		vec_free(&(*account)->steals);
		vec_free(&(*account)->stalls);
		free(*account);
	}
	vec_free(&accounts->by_vcpu);
}
