// SPDX-License-Identifier: LGPL-2.1-or-later
/* What stands between us and trace-cmd: its command line, and its private structures. */
#include <sys/socket.h>
#include <unistd.h>

#include "../../plugin/abi.h"
#include "harness.h"
#include "record/record.h"
#include "solve/evidence.h"

static notes_t notes;

static bool has_few_events(const char *system, const char *event)
{
	return !strcmp(event, "kvm_exit") || !strcmp(event, "sched_switch") ||
	       !strcmp(system, "power");
}

/* Returns trace-cmd's command line, or the failure. */
static const char *translate(const char *line, struct request *request)
{
	static char words[256], out[FAILURE_MAX];
	char *argv[32] = { "record" }, *end = out, *state;
	int argc = 1;

	snprintf(words, sizeof(words), "%s", line);
	while ((argv[argc] = strtok_r(argc == 1 ? words : NULL, " ", &state)))
		argc++;
	*request = (struct request){ .output = "trace.dat", .timeout_ms = 30000 };
	if (request_parse(request, argc, argv))
		return failure();
	request->clock = request->clock ? request->clock : "best";
	notes_free(&notes);
	if (request->profiles & PROFILE_DEFAULT)
		strcpy(request->refill_filter, "refills");
	assert_ok(request_complete(request, has_few_events, &notes));
	for (char **word = request->argv.at + 2; *word; word++)
		end = stpcpy(stpcpy(end, end == out ? "" : " "), *word);
	return out;
}

TEST(the_clock_and_events_are_added_on_both_sides)
{
	struct request request;

	assert_string_equal(
		translate("-A web@3:99 -e irq sleep --json -A", &request),
		"-C best -e kvm_exit -e sched_switch -e hrtimer_expire_entry -f refills "
		"-A web@3:99 -e sched_switch -e sched_waking -e irq_handler_entry -e irq_handler_exit "
		"-e softirq_entry -e softirq_exit -e hrtimer_expire_entry "
		"-e hrtimer_start -f common_pid != 0 && !(common_flags & 0x18) "
		"-e mm_vmscan_direct_reclaim_begin -e mm_vmscan_direct_reclaim_end -e irq sleep --json -A");
	assert_false(request.json);
	assert_int_equal(request.guests.count, 1);
	assert_string_equal(request_guest_name(&request, "3"), "web");
	request_free(&request);

	/* Our filter would hide most of them. */
	assert_string_equal(translate("-e timer:*", &request),
			    "-C best -e kvm_exit -e sched_switch -e timer:*");
	request_free(&request);
	assert_non_null(strstr(translate("-A 3 -e hrtimer_*", &request), "-e hrtimer_start -e "));
	request_free(&request);
}

TEST(our_options_are_taken_out_and_the_rest_stays)
{
	struct request request;

	assert_string_equal(
		translate(
			"--no-default-events -o -A.dat --method=exits,kvm --notimeout -C mono -A3 -C local --json -B own",
			&request),
		"-C mono -o -A.dat --notimeout -C mono -A3 -C local -B own -C mono");
	assert_string_equal(request.output, "-A.dat");
	assert_int_equal(request.sources, 1U << SOURCE_KVM | 1U << SOURCE_EXITS);
	assert_true(request.json);
	request_free(&request);
}

TEST(a_profile_adds_what_the_kernel_has)
{
	struct request request;

	assert_string_equal(
		translate("--no-default-events --profile locks,io -A 3 --profile=latency true",
			  &request),
		"-C best -e cpu_idle -A 3 -i -e irq_handler_entry -e hrtimer_expire_entry -e hrtimer_start "
		"-f common_pid != 0 && !(common_flags & 0x18) "
		"-e block_rq_issue -e block_rq_complete -e contention_begin -e contention_end true");
	assert_int_equal(notes.count, 2);
	assert_non_null(strstr(notes.at[0], "no event block_rq_issue"));
	request_free(&request);

	assert_string_equal(translate("--no-default-events --profile sleep 1", &request),
			    "-C best --profile sleep 1");
	assert_true(request.has_stock_profile);
	request_free(&request);
}

TEST(a_guest_behind_a_unix_socket_gets_a_cid_of_its_own)
{
	struct request request;

	assert_string_equal(
		translate(
			"--no-default-events -A 3 -A web@unix:/run/a@b:c -Adb@unix:v.sock:99 true",
			&request),
		"-C best -A 3 -Aweb@2147418113:823 -Adb@2147418114:99 true");
	assert_string_equal(request.guests.at[1].unix_path, "/run/a@b:c");
	assert_string_equal(request.guests.at[2].unix_path, "v.sock");
	assert_string_equal(request_guest_name(&request, "2147418114"), "db");
	request_free(&request);
}

TEST(what_cannot_work_is_refused_before_recording)
{
	static const char *const cases[][2] = {
		{ "-C counter -A 3", "counts events" },
		{ "-A 3 -C uptime", "timer tick" },
		{ "--proxy 2", "swaps the roles" },
		{ "-A 3 -o x.dat", "put it first" },
		{ "--method order", "kvm, ptp_kvm, exits or roundtrip" },
		{ "--profile=lock", "latency, io, net, locks" },
		{ "-A unix:/run/vm.sock", "give the guest a name" },
		{ "-A web@unix:", "takes the path" },
		{ "-A web@unix:/vm:0", "the port after" },
		{ "-qA web@unix:/vm", "apart from other options" },
		{ "--guest-timeout 0", "at least 1" },
		{ "-N host:1", "no finished file" },
		{ "-A", "needs a value" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct request request;

		if (!strstr(translate(cases[i][0], &request), cases[i][1]))
			abandon("'%s' is not refused with '%s'", cases[i][0], cases[i][1]);
		request_free(&request);
	}
}

TEST(a_layout_that_differs_is_refused)
{
	struct tsync *tsync = calloc(1, sizeof(*tsync)), *longer = calloc(1, sizeof(*tsync) + 64);
	struct tsync_context *context = calloc(1, sizeof(*context));
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	*context = (struct tsync_context){ .cpu_count = 2,
					   .samples = calloc(2, sizeof(struct tsync_samples)) };
	*tsync = (struct tsync){ .protocol_name = PROTOCOL_NAME,
				 .socket_fd = fds,
				 .context = context,
				 .vcpu_count = 2 };
	assert_ok(abi_check(tsync));

	*longer = *tsync;
	assert_fails(abi_check(longer), "not the ones");
	tsync->vcpu_count = 3;
	assert_fails(abi_check(tsync), "not the ones");
	*tsync = *longer;
	tsync->context = (struct tsync_context *)8;
	assert_fails(abi_check(tsync), "not the ones");
	free(context->samples);
	free(context);
	free(longer);
	free(tsync);
}

int main(void)
{
	return RUN_TESTS(CASE(the_clock_and_events_are_added_on_both_sides),
			 CASE(our_options_are_taken_out_and_the_rest_stays),
			 CASE(a_profile_adds_what_the_kernel_has),
			 CASE(a_guest_behind_a_unix_socket_gets_a_cid_of_its_own),
			 CASE(what_cannot_work_is_refused_before_recording),
			 CASE(a_layout_that_differs_is_refused));
}
