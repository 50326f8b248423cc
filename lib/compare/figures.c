// SPDX-License-Identifier: LGPL-2.1-or-later
#include <float.h>
#include <math.h>
#include <strings.h>

#include "compare/figures.h"

#define BIT(basis) (1U << (basis))
#define STATES (BIT(BASIS_EXITS) | BIT(BASIS_ENTRIES))

/* A part with fewer episodes than this has no percentile. */
#define PART_EPISODES_MIN 2

static const struct {
	const char *subject, *event;
	enum event_role role;
	bool is_guests;
} bases[BASES] = {
	{ "exits", "kvm_exit", ROLE_EXIT, false },
	{ "causes", "kvm_entry", ROLE_ENTRY, false },
	{ "steal time and its causes", "sched_switch", ROLE_SWITCH, false },
	{ "steal time and its causes", "sched_waking", ROLE_WAKING, false },
	{ "host interrupts", "irq_handler_entry", ROLE_INTERRUPT_EXIT, false },
	{ "exits by MSR", "kvm_msr", ROLE_MSR, false },
	{ "exits by CPUID leaf", "kvm_cpuid", ROLE_CPUID, false },
	{ "exits by hypercall", "kvm_hypercall", ROLE_HYPERCALL, false },
	{ "exits by MMIO address", "kvm_mmio", ROLE_MMIO, false },
	{ "preempted IPI targets", "kvm_apic_ipi", ROLE_IPI, false },
	{ "preempted lock holders", "contention_begin", ROLE_LOCK_BEGIN, true },
	{ "wakeup latency", "sched_waking", ROLE_WAKING, true },
	{ "wakeup latency", "hrtimer_start", ROLE_TIMER_START, true },
	{ "causes in the guest", "softirq_entry", ROLE_SOFTIRQ_ENTRY, true },
	{ "wakeup latency", NULL, ROLE_NONE, true },
	{ "wakeup latency of real-time tasks", NULL, ROLE_NONE, true },
	{ "block request latency", NULL, ROLE_NONE, true },
	{ "the spans' lengths", NULL, ROLE_NONE, false },
	{ "packet latency", NULL, ROLE_NONE, true },
};

const char *basis_subject(enum basis basis)
{
	return bases[basis].subject;
}

struct short_text basis_events(enum basis basis)
{
	static const char *const others[BASES] = {
		[BASIS_GUEST_FLAGS] = "event flags, as from trace-cmd report -l",
		[BASIS_REALTIME] = "wakeups of such tasks",
		[BASIS_BLOCK] = "block requests",
		[BASIS_SPAN] = "such spans",
		[BASIS_PACKET] = "packets"
	};
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s%s", bases[basis].is_guests ? "the guest's " : "",
		 bases[basis].event ? bases[basis].event : others[basis]);
	return out;
}

const char *figure_unit(enum figure_kind kind)
{
	return kind == FIGURE_EXITS ? "1/s" : kind >= FIGURE_PERCENTILE ? "ns" : "ms/s";
}

/* An exit's name has its detail only if the event that gives it was recorded. */
static unsigned int detail_bases(const char *name)
{
	if (!strncasecmp(name, "msr", strlen("msr")))
		return BIT(BASIS_MSR);
	if (!strncasecmp(name, "cpuid", strlen("cpuid")))
		return BIT(BASIS_CPUID);
	if (strstr(name, "hypercall") || strstr(name, "VMCALL") || strstr(name, "HVC"))
		return BIT(BASIS_HYPERCALL);
	return strstr(name, "MMIO") || strstr(name, "DABT") ? BIT(BASIS_MMIO) : 0;
}

/* Some names end in a number that is another in each run. */
static int lasting_length(const char *name)
{
	static const char *const numbered[] = { "kworker/", "vhost-", "vm-" };

	for (size_t i = 0; i < ARRAY_SIZE(numbered); i++) {
		size_t length = strlen(numbered[i]);

		if (!strncmp(name, numbered[i], length) &&
		    strcspn(name + length, "0123456789") <= 1)
			return (int)length - 1;
	}
	return (int)strlen(name);
}

static struct figure cause_figure(const struct cause *cause, const char *name)
{
	struct figure figure = {
		.kind = FIGURE_CAUSE, .traits = cause->traits, .needs = STATES, .cost = 1
	};
	/* The vCPUs take turns at holding a lock, and which held it longest is chance. */
	bool has_name = name && !(cause->traits & CAUSE_IS_SPIN),
	     is_exits = !strcmp(cause->name, "exits");

	snprintf(figure.what, sizeof(figure.what), "%s%s%.*s",
		 is_exits ? "time in exits" : cause->name, has_name ? ": " : "",
		 has_name ? lasting_length(name) : 0, has_name ? name : "");
	figure.differs_with =
		is_exits ? detail_bases(name) : BIT(BASIS_SWITCHES) | BIT(BASIS_WAKEUPS);
	if (cause->needs == ROLE_INTERRUPT_EXIT)
		figure.needs |= BIT(BASIS_INTERRUPTS);
	if (cause->traits & CAUSE_IS_SPIN)
		figure.differs_with |= BIT(BASIS_GUEST_LOCKS) | BIT(BASIS_IPIS);
	if (starts_with(cause->name, "guest"))
		figure.differs_with |= BIT(BASIS_GUEST_WAKEUPS) | BIT(BASIS_GUEST_TIMERS) |
				       BIT(BASIS_GUEST_FLAGS) | BIT(BASIS_GUEST_INTERRUPTS);
	return figure;
}

/* @unit is what one of the sums is worth in the figure's unit, over a second. */
static int add_rate(struct figures *figures, struct figure figure, const int64_t by_part[PARTS],
		    double unit)
{
	for (int part = 0; part < PARTS; part++) {
		figure.by_part[part] = (double)by_part[part] * unit * PARTS * NS_PER_S /
				       (double)figures->length_ns;
		figure.value += figure.by_part[part] / PARTS;
	}
	return vec_push(&figures->list, figure);
}

static int add_causes(struct figures *figures, const struct replay *replay,
		      const struct vm_analysis *vm)
{
	struct figure steal = { "steal time", FIGURE_STEAL, .needs = BIT(BASIS_SWITCHES),
				.differs_with = BIT(BASIS_WAKEUPS), .cost = 1 };
	int ret = add_rate(figures, steal, vm->tables.steal_by_part, 1.0 / NS_PER_MS);

	vec_for_each(sum, &vm->ledger.causes) {
		struct figure figure = cause_figure(sum->cause, replay_name(replay, sum->name));
		const struct harm *worst = finding_worst(sum);

		if (sum->cause->traits & (CAUSE_IS_UNKNOWN | CAUSE_IS_TRACING))
			continue;
		figure.longest_ns = span_width(worst->worst);
		figure.realtime_longest_ns = span_width(sum->harms[CLASS_REALTIME].worst);
		figure.is_unproven = worst->step.doubt;
		if (!(sum->cause->traits & CAUSE_DELAYS_NOBODY))
			figures->longest_stall_ns =
				MAX(figures->longest_stall_ns, figure.longest_ns);
		figures->realtime_longest_ns =
			MAX(figures->realtime_longest_ns, figure.realtime_longest_ns);
		ret |= add_rate(figures, figure, sum->by_part, 1.0 / NS_PER_MS);
	}
	return ret;
}

static int add_exits(struct figures *figures, const struct replay *replay,
		     const struct vm_tables *tables)
{
	struct figure figure = { .kind = FIGURE_EXITS, .needs = BIT(BASIS_EXITS) };
	int ret = 0;

	vec_for_each(group, &tables->reasons.groups) {
		snprintf(figure.what, sizeof(figure.what), "exits: %s",
			 replay_name(replay, group->name));
		figure.cost = group->is_halt ? 0
					     : (double)(group->durations.total - group->stolen) /
						       NS_PER_MS / (double)group->count;
		ret |= add_rate(figures, figure, group->count_by_part, 1);
	}
	vec_for_each(row, &tables->details) {
		if (!row->exit.detail.kind)
			continue;
		snprintf(figure.what, sizeof(figure.what), "exits: %s",
			 replay_name(replay, row->name));
		figure.differs_with = detail_bases(replay_name(replay, row->name));
		figure.cost = (double)row->total / NS_PER_MS / (double)row->count;
		ret |= add_rate(figures, figure, row->count_by_part, 1);
	}
	return ret;
}

static int add_latency(struct figures *figures, const struct distribution *lengths,
		       const char *what, enum basis basis)
{
	static const struct {
		const char *name;
		unsigned int per_mille;
	} ranks[] = { { "p50", 500 }, { "p99", 990 }, { "p99.9", 999 }, { "max", 1000 } };
	int ret = 0;

	if (!lengths->all.count)
		return 0;
	figures->bases |= BIT(basis);
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		unsigned int per_mille = ranks[i].per_mille;
		/* So many episodes are at least this long. With too few, it varies as a maximum
		 * does. */
		double count = (double)lengths->all.count * (1000 - per_mille) / 1000;
		struct figure figure = {
			.kind = per_mille < 999 || count >= PARTS ? FIGURE_PERCENTILE
								  : FIGURE_WORST,
			.needs = BIT(basis),
			.differs_with =
				basis >= BASIS_BLOCK
					? 0
					: BIT(BASIS_GUEST_TIMERS) | BIT(BASIS_GUEST_FLAGS) | STATES,
			.value = (double)histogram_percentile(&lengths->all, per_mille),
			.cost = MAX(count, 1) * 1000 / (double)figures->length_ns,
		};

		snprintf(figure.what, sizeof(figure.what), "%s %s", what, ranks[i].name);
		for (int part = 0; part < PARTS; part++)
			figure.by_part[part] =
				lengths->by_part[part].count < PART_EPISODES_MIN
					? NAN
					: (double)histogram_percentile(&lengths->by_part[part],
								       per_mille);
		ret |= vec_push(&figures->list, figure);
	}
	return ret;
}

static bool has_file(const struct replay *replay, const struct vm *vm)
{
	return vm->guest || replay->recording->is_guest_alone;
}

/* The real-time tasks' wakeups are also among those of all tasks. */
static int add_latencies(struct figures *figures, struct distribution lengths[CLASSES])
{
	struct distribution *all = &lengths[CLASS_WAKEUP];
	int ret = histogram_merge(&all->all, &lengths[CLASS_REALTIME].all);

	for (int part = 0; part < PARTS; part++)
		ret |= histogram_merge(&all->by_part[part], &lengths[CLASS_REALTIME].by_part[part]);
	figures->realtime_longest_ns =
		MAX(figures->realtime_longest_ns, lengths[CLASS_REALTIME].all.max);
	return ret | add_latency(figures, all, "wakeup", BASIS_GUEST_WAKEUPS) |
	       add_latency(figures, &lengths[CLASS_REALTIME], "real-time wakeup", BASIS_REALTIME) |
	       add_latency(figures, &lengths[CLASS_BLOCK], "block request", BASIS_BLOCK) |
	       add_latency(figures, &lengths[CLASS_SPAN], "span", BASIS_SPAN) |
	       add_latency(figures, &lengths[CLASS_PACKET], "packet", BASIS_PACKET);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct figure *)a)->what, ((const struct figure *)b)->what);
}

/* The rows of one detail are by guest task, and several tasks may have one lasting name. */
static void sum_alike(struct figures *figures)
{
	size_t kept = 0;

	vec_sort(&figures->list, compare_names);
	vec_for_each(figure, &figures->list) {
		struct figure *last = kept ? &figures->list.at[kept - 1] : NULL;

		if (!last || compare_names(last, figure)) {
			figures->list.at[kept++] = *figure;
			continue;
		}
		last->cost = (last->cost * last->value + figure->cost * figure->value) /
			     MAX(last->value + figure->value, DBL_MIN);
		last->longest_ns = MAX(last->longest_ns, figure->longest_ns);
		last->realtime_longest_ns =
			MAX(last->realtime_longest_ns, figure->realtime_longest_ns);
		last->is_unproven |= figure->is_unproven;
		last->value += figure->value;
		for (int part = 0; part < PARTS; part++)
			last->by_part[part] += figure->by_part[part];
	}
	figures->list.count = kept;
}

static int find_all(struct figures *figures, const struct replay *replay, struct vm_analysis *vm)
{
	int64_t times[STATE_COUNT], whole = vm_times_sum(&vm->tables, vm->vm, times);

	figures->has_guest_file = has_file(replay, vm->vm);
	figures->length_ns = span_width(vm->span);
	figures->asked =
		vm->ledger.asked == CLASSES ? 0 : BIT(BASIS_BLOCK + vm->ledger.asked - CLASS_BLOCK);
	if (figures->length_ns <= 0)
		return 0;
	figures->unknown_share = whole && replay_has(replay, 0, ROLE_ENTRY)
					 ? (double)times[STATE_UNKNOWN] / (double)whole
					 : 0;
	for (int basis = 0; basis < BASES; basis++) {
		if (bases[basis].event && basis != BASIS_GUEST_WAKEUPS &&
		    (bases[basis].is_guests ? figures->has_guest_file : vm->vm->cpus.at->tid > 0) &&
		    replay_was_recorded(replay, bases[basis].is_guests ? vm->vm->machine : 0,
					bases[basis].role, bases[basis].event))
			figures->bases |= BIT(basis);
	}
	if (figures->has_guest_file &&
	    !replay->machines.at[vm->vm->machine].recorded->file->lacks_flags)
		figures->bases |= BIT(BASIS_GUEST_FLAGS);
	return add_causes(figures, replay, vm) | add_exits(figures, replay, &vm->tables) |
	       add_latencies(figures, vm->ledger.lengths);
}

int figures_find(figures_t *by_vm, struct replay *replay, const struct analysis_request *request)
{
	struct analysis analysis;
	int ret = analyze(&analysis, replay, request) || vec_extend(by_vm, replay->vms.count) ? -1
											      : 0;

	vec_for_each(vm, &analysis.vms)
		ret = ret ?: find_all(&by_vm->at[vm->vm - replay->vms.at], replay, vm);
	vec_for_each(figures, by_vm)
		sum_alike(figures);
	analysis_free(&analysis);
	return ret;
}

void figures_free(figures_t *by_vm)
{
	vec_for_each(figures, by_vm)
		vec_free(&figures->list);
	vec_free(by_vm);
}
