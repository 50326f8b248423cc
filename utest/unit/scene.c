// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fnmatch.h>
#include <inttypes.h>

#include "harness.h"
#include "scene.h"
#include "sync/memory.h"

#define PERIOD_EXITS 2500

static const struct player {
	const char *word, *name;
	int pid, prio;
} players[] = {
	{ "idle", "swapper", 0, 120 },		 { "vcpu0", "CPU 0/KVM", 500, 120 },
	{ "vcpu1", "CPU 1/KVM", 501, 120 },	 { "rtvcpu0", "CPU 0/KVM", 500, 49 },
	{ "stranger", "CPU 0/KVM", 800, 120 },	 { "hidden", HIDDEN_TASK, 801, 120 },
	{ "io", "IO disk", 498, 120 },		 { "hog", "hog", 900, 9 },
	{ "batch", "batch", 901, 120 },		 { "tracer", "trace-cmd", 902, 120 },
	{ "main", "qemu-system-x86", 495, 120 }, { "middle", "middle", 302, 49 },
	{ "servo", "servo", 300, 19 },		 { "app", "app", 301, 120 },
	{ "ksoftirqd", "ksoftirqd/0", 14, 120 }, { "threaded", "irq/30-virtio0", 90, 49 },
};

static const struct player *player_of(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(players); i++) {
		if (!strcmp(players[i].word, word))
			return &players[i];
	}
	abandon("no task is called '%s'", word);
}

PRINTF_LIKE(2, 3) static void say(struct scene *scene, const char *format, ...)
{
	const struct stage *stage = scene->stage;
	int place = (int)(stage - scene->stages);
	char event[256];
	va_list args;

	va_start(args, format);
	vsnprintf(event, sizeof(event), format, args);
	va_end(args);
	scene->now_ns += scene->exit_ns / 4;
	if (scene->left_out && !fnmatch(scene->left_out, event, FNM_EXTMATCH) && place >= 2)
		return;
	fprintf(scene->out, "%s: %s-%d [%03d] d%c%c1. %" PRId64 ".%09" PRId64 ": %s\n",
		place < 2 ? "trace.dat" : "trace-web.dat",
		stage->running->pid ? stage->running->name : "<idle>", stage->running->pid,
		place % 2, stage->needs_resched ? 'N' : '.',
		!stage->depth				    ? '.'
		: *stage->handlers[stage->depth - 1] == 's' ? 's'
		: *stage->handlers[0] == 's'		    ? 'H'
							    : 'h',
		(int64_t)(scene->now_ns / NS_PER_S), (int64_t)(scene->now_ns % NS_PER_S), event);
}

static void switch_to(struct scene *scene, char how, const struct player *next)
{
	const struct player *prev = scene->stage->running;

	say(scene,
	    "sched_switch: prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%c ==> next_comm=%s next_pid=%d next_prio=%d",
	    prev->name, prev->pid, prev->prio,
	    how == '>'	 ? 'R'
	    : how == '~' ? 'S'
	    : how == '^' ? 'T'
			 : 'D',
	    next->name, next->pid, next->prio);
	scene->stage->running = next;
	scene->stage->needs_resched = false;
}

static void begin_handler(struct scene *scene, const char *entry, const char *name,
			  const char *exit)
{
	scene->stage->handlers[scene->stage->depth++] = exit;
	say(scene, "%s%s", entry, name);
}

static void play_timer(struct scene *scene, const char *word)
{
	if (!strcmp(word, "sleep") || !strcmp(word, "again")) {
		/* Event order can align the two traces only if they are not too regular. */
		if (!strcmp(word, "sleep"))
			scene->due_ns = scene->now_ns +
					(PERIOD_EXITS + rand_r(&scene->seed) % PERIOD_EXITS) *
						scene->exit_ns;
		say(scene,
		    "hrtimer_start: hrtimer=0xffffc90000a0be00 function=hrtimer_wakeup expires=%" PRId64
		    " softexpires=%" PRId64 " mode=ABS",
		    scene->due_ns, scene->due_ns);
	} else if (!strcmp(word, "due")) {
		scene->now_ns = MAX(scene->now_ns, scene->due_ns);
	} else if (!strcmp(word, "expire")) {
		say(scene,
		    "hrtimer_expire_entry: hrtimer=0xffffc90000a0be00 function=hrtimer_wakeup now=%" PRId64,
		    scene->read_ns ?: scene->now_ns + scene->exit_ns / 4);
		scene->read_ns = 0;
	} else if (!strcmp(word, "read")) {
		scene->read_ns = scene->now_ns;
	} else if (!strcmp(word, "schedule")) {
		scene->stage->needs_resched = false;
	} else if (!strcmp(word, "lose")) {
		fprintf(scene->out, "%s: CPU:0 [9 EVENTS DROPPED]\n",
			scene->stage == scene->stages ? "trace.dat" : "trace-web.dat");
	} else if (!strcmp(word, "spike")) {
		scene->now_ns += SPIKE_EXITS * scene->exit_ns;
	} else {
		abandon("'%s' is no word of a scene", word);
	}
}

static void play_word(struct scene *scene, const char *word)
{
	const char *value = strchr(word, ' ') ? strchr(word, ' ') + 1 : "";
	int vcpu = scene->stage->running->pid % 100;

	if (*word == 'H' || *word == 'G')
		scene->stage = &scene->stages[2 * (*word == 'G') + (word[1] == '1')];
	else if (strchr(">~!^", *word))
		switch_to(scene, *word, player_of(word + 1));
	else if (*word == '=')
		scene->stage->running = player_of(word + 1);
	else if (*word == '@')
		say(scene, "%s", word + 1);
	else if (starts_with(word, "wake "))
		say(scene, "sched_waking: comm=%s pid=%d prio=%d target_cpu=000",
		    player_of(value)->name, player_of(value)->pid, player_of(value)->prio);
	else if (starts_with(word, "exit "))
		say(scene,
		    "kvm_exit: vcpu %d reason %s rip 0xffffffff81000100 info1 0x0000000000710008 info2 0x0 intr_info 0x80000b11",
		    vcpu, value);
	else if (!strcmp(word, "enter"))
		say(scene, "kvm_entry: vcpu %d, rip 0xffffffff81000100", vcpu);
	else if (starts_with(word, "irq "))
		begin_handler(scene, "irq_handler_entry: irq=30 name=", value,
			      "irq_handler_exit: irq=30 ret=handled");
	else if (!strcmp(word, "softirq"))
		begin_handler(scene, "softirq_entry: vec=3 [action=NET_RX]", "",
			      "softirq_exit: vec=3 [action=NET_RX]");
	else if (!strcmp(word, "rcu"))
		begin_handler(scene, "softirq_entry: vec=9 [action=RCU]", "",
			      "softirq_exit: vec=9 [action=RCU]");
	else if (!strcmp(word, "pending"))
		begin_handler(scene, "softirqs_begin: pending=8", "", "softirqs_go_on: pending=8");
	else if (!strcmp(word, "tick"))
		begin_handler(scene, "local_timer_entry: vector=236", "",
			      "local_timer_exit: vector=236");
	else if (!strcmp(word, "callback"))
		begin_handler(scene, "untraced_entry: vector=243", "", "untraced_exit: vector=243");
	else if (!strcmp(word, "return"))
		say(scene, "%s", scene->stage->handlers[scene->stage->depth - 1]);
	else
		play_timer(scene, word);
	scene->stage->needs_resched |= starts_with(word, "wake ");
	scene->stage->depth -= !strcmp(word, "return");
}

void scene_play(struct scene *scene, const char *words)
{
	char *copy = strdup(words ?: "");

	for (char *rest = copy, *word; (word = strsep(&rest, ";"));) {
		word += strspn(word, " ");
		if (*word)
			play_word(scene, word);
	}
	free(copy);
}

void scene_begin(struct scene *scene, int64_t exit_ns, const char *left_out)
{
	*scene = (struct scene){ exit_ns, 100 * NS_PER_S,
				 .out = fopen(scratch_path("scene.txt"), "w"),
				 .left_out = left_out };
	assert_non_null(scene->out);
	for (size_t i = 0; i < ARRAY_SIZE(scene->stages); i++)
		scene->stages[i].running = players;
	scene->stage = scene->stages;
}

void scene_study(struct scene *scene, const char *facts, struct episode_query query)
{
	const char *path = scratch_path("scene.txt");

	assert_ok(fclose(scene->out));
	assert_ok(recording_open(&scene->pass.recording, &path, 1));
	assert_ok(pass_view(&scene->pass) || sync_in_memory(&scene->pass));
	assert_ok(replay_open(&scene->replay, &scene->pass,
			      &(struct filter){ .vcpu = -1, .time = SPAN_ALL }, false));
	assert_ok(facts && facts_parse(&scene->replay.facts, facts));
	assert_ok(analyze(&scene->analysis, &scene->replay,
			  &(struct analysis_request){ .query = query }));
	assert_ok(explain(&scene->explanation, &scene->replay, NULL, &query));
}

void scene_close(struct scene *scene)
{
	explanation_free(&scene->explanation);
	analysis_free(&scene->analysis);
	replay_close(&scene->replay);
	pass_free(&scene->pass);
}
