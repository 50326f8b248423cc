// SPDX-License-Identifier: LGPL-2.1-or-later
#include "base/io.h"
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

void stalls_assign(struct watcher *watcher)
{
	vec_for_each(stall, &watcher->tracer.alarm.stalls) {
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
