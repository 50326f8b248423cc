// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
#include "facts/gather.h"
#include "watch/stalls.h"

/* However many stalls there are, a guest is asked no more often than this. */
#define QUESTION_INTERVAL_NS (100 * NS_PER_MS)

/* A vCPU whose thread is not known may be any. */
static bool may_own(const struct remote *remote, int32_t tid)
{
	vec_for_each(cpu, &remote->prober.session.cpus) {
		if (cpu->tid == tid || cpu->tid < 0)
			return true;
	}
	return false;
}

/* No name stands for every VM. */
static bool names_vm(const char *wanted, const struct vm_identity *vm)
{
	int64_t pid;

	return !*wanted || !strcmp(wanted, vm->name.text) ||
	       (!parse_integer(wanted, 1, INT32_MAX, &pid) && pid == vm->pid);
}

static bool has_vm(const struct facts *facts, const char *wanted)
{
	vec_for_each(fact, &facts->things) {
		if (fact_is(facts, fact, "", "vm") &&
		    (!strcmp(wanted, fact_id(fact).text) ||
		     !strcmp(wanted, fact_text(fact, "name").text)))
			return true;
	}
	return !*wanted;
}

int stalls_check(const struct watcher *watcher)
{
	const struct recorder *recorder = watcher->recorder;
	struct facts facts = { 0 };
	int ret = facts_parse_copy(&facts, &recorder->session.machine_facts);

	vec_for_each(given, &recorder->request.choices) {
		if (ret || given->choice.kind != TRIGGER_STALL)
			continue;
		if (!watcher->tracer.alarm.times_stalls)
			ret = fail(
				"--stall needs a kernel with KVM and CONFIG_HIST_TRIGGERS; use tracesync top, or SIGUSR1");
		else if (!watcher->was_armed && !has_vm(&facts, given->choice.text))
			ret = fail(
				"--stall: no VM is called '%s'; tracesync top lists them, and a PID will do too",
				given->choice.text);
	}
	facts_free(&facts);
	return ret;
}

/* The kernel's times count a few more exits as stalls than the capture will, so that decides. */
static void match_limits(struct watcher *watcher, const struct vcpu_stall *stall)
{
	struct trigger *trigger = &watcher->tracer.trigger;

	vec_for_each(given, &watcher->recorder->request.choices) {
		struct vm_identity vm;

		if (given->choice.kind != TRIGGER_STALL || trigger->text[0] ||
		    stall->length_ns <= given->choice.limit_ns)
			continue;
		vm = vm_of_thread("", stall->tid);
		if (!vm.pid || !names_vm(given->choice.text, &vm))
			continue;
		*trigger = (struct trigger){ .age_ns = monotonic_ns() - stall->end_mono_ns,
					     .is_tentative = true,
					     .stalled_pid = vm.pid,
					     .stall_limit_ns = given->choice.limit_ns };
		snprintf(trigger->text, sizeof(trigger->text), "a vCPU of %s stalled for %s",
			 vm.name.text, duration_text(stall->length_ns, 0).text);
	}
}

void stalls_assign(struct watcher *watcher)
{
	vec_for_each(stall, &watcher->tracer.alarm.stalls) {
		/* The histograms are added one by one, and can take a halt for a stall until all
		 * are there. */
		if (stall->end_mono_ns - stall->length_ns >= watcher->armed_mono_ns)
			match_limits(watcher, stall);
		vec_for_each(remote, &watcher->remotes) {
			if (remote->is_connected && may_own(remote, stall->tid))
				remote->stalls_ns =
					(struct span){ remote->stalls_ns.min ?: stall->end_mono_ns,
						       stall->end_mono_ns };
		}
	}
	watcher->tracer.alarm.stalls.count = 0;
}

/* A task that has not run this long after the stall fires the guest's own trigger. */
static int64_t patience_ns(const struct watcher *watcher)
{
	int64_t longest_ns = QUESTION_INTERVAL_NS;

	vec_for_each(given, &watcher->recorder->request.choices) {
		if (given->choice.kind == TRIGGER_WAKEUP)
			longest_ns = MAX(longest_ns, given->choice.limit_ns / 2);
	}
	return longest_ns;
}

int64_t stalls_question_ns(const struct watcher *watcher, const struct remote *remote)
{
	return remote->is_connected && remote->stalls_ns.min && !remote->asked_ns
		       ? remote->stalls_ns.min + patience_ns(watcher)
		       : TIME_LIMIT;
}

void stalls_judge(const struct watcher *watcher, struct remote *remote)
{
	struct span *stalls_ns = &remote->stalls_ns;
	int64_t judged_ns = remote->answered_ns - patience_ns(watcher);

	if (!stalls_ns->min || stalls_ns->min > judged_ns || remote->trigger.text[0])
		return;
	if (remote->other_wakeup_ns >= stalls_ns->min)
		remote->trigger = (struct trigger){ "the host stalled one of its vCPUs",
						    .age_ns = monotonic_ns() - stalls_ns->min,
						    .is_tentative = true };
	*stalls_ns = stalls_ns->max > judged_ns ? (struct span){ judged_ns + 1, stalls_ns->max }
						: (struct span){ 0 };
}
