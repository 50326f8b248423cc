// SPDX-License-Identifier: LGPL-2.1-or-later
/* Packets, and spans that overlap, in scripted events. */
#include "harness.h"
#include "scene.h"

#define SPIKE_NS (SPIKE_EXITS * NS_PER_US)

#define SEND(device, queue, length, address)                                               \
	"@net_dev_start_xmit: dev=" device " queue_mapping=" #queue " skbaddr=0x" #address \
	" len=" #length " data_len=0;"
#define RECEIVE(event, device, queue, length)                                \
	"@" event "_entry: dev=" device " napi_id=0x0 queue_mapping=" #queue \
	" skbaddr=0x99 len=" #length " data_len=0;"
#define ARRIVE(queue, length) RECEIVE("napi_gro_receive", "eth0", queue, length)
#define DELIVER \
	"@kvm_msi_set_irq: dst 0 vec 34 (Fixed|physical|edge); ~idle; G; irq virtio0; return; softirq;"
#define MARK(text) "@tracing_mark_write: " text ";"

static struct scene scene;

/* The guest naps often enough before and after for its events to be aligned. */
static void nap(void)
{
	for (int cycle = 0; cycle < 10; cycle++)
		scene_play(
			&scene,
			"G; sleep; ~idle; H; exit HLT; ~idle; due; tick; wake vcpu0; return; softirq; return; >vcpu0; enter;"
			"G; tick; expire; wake servo; return; softirq; return; >servo");
}

static void begin(void)
{
	scene_begin(&scene, NS_PER_US, NULL);
	scene_play(&scene, "H1; tick; return; H; >vcpu0; enter; G; >servo");
	nap();
}

static const struct explained *study(struct episode_query query)
{
	nap();
	scene_play(&scene, "G; ~idle; H; exit HLT; ~idle");
	scene_study(&scene, NULL, query);
	return scene.explanation.worst.at;
}

static const struct explained *play(const char *words, struct episode_query query)
{
	begin();
	scene_play(&scene, words);
	return study(query);
}

static void assert_episode(const struct explained *explained, int spikes, const char *cause,
			   bool is_certain)
{
	assert_within(span_width(explained->episode.time), spikes * SPIKE_NS,
		      spikes * SPIKE_NS + 20 * NS_PER_US);
	assert_string_equal(cause_text(&scene.replay, &explained->shares.at->step).text, cause);
	assert_int_equal(!explained->shares.at->step.doubt, is_certain);
}

static const struct episode_query packets = { EPISODE_PACKET, .kept = 1 };

TEST(an_inbound_packet_waits_for_its_vhost_thread)
{
	assert_episode(
		play("H1; >hog;" SEND("tap0", 0, 98,
				      a) "wake io; spike; ~io;" DELIVER ARRIVE(1, 84) "return",
		     packets),
		1, "host task: hog", true);
	assert_string_equal(replay_name(&scene.replay, scene.analysis.vms.at->findings.at->name),
			    "hog");
	scene_close(&scene);
}

TEST(it_ends_when_its_reader_runs)
{
	const struct explained *worst =
		play("H1; >batch;" SEND("tap0", 0, 98, a) "wake io; ~io;" DELIVER ARRIVE(
			     1, 84) "wake app; return; spike; >app; ~servo",
		     packets);

	assert_episode(worst, 1, "guest task: servo", true);
	assert_string_equal(replay_name(&scene.replay, worst->episode.name), "app");
	scene_close(&scene);
}

TEST(without_an_interrupt_it_waits_for_the_cpu_that_polls)
{
	const struct explained *worst =
		play("H1; >batch;" SEND("tap0", 0, 98,
					a) "wake io; ~io; @consume_skb: skbaddr=0xa; ~idle;"
					   "G; softirq; spike; return; >app; softirq;" ARRIVE(
						   1, 84) "return; ~servo",
		     packets);

	assert_episode(worst, 1, "guest interrupt: NET_RX softirq", true);
	scene_close(&scene);
}

TEST(without_softirq_events_a_later_wakeup_is_no_reader)
{
	static const char *const ends[] = {
		"@napi_poll: napi poll on napi struct 0x1 for device eth0 work 1 budget 64", ""
	};

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		scene_begin(&scene, NS_PER_US, "softirq*");
		scene_play(&scene, "H1; tick; return; H; >vcpu0; enter; G; >servo");
		nap();
		scene_play(&scene, "H1; >batch;" SEND("tap0", 0, 98,
						      a) "wake io; ~io;" DELIVER ARRIVE(1, 84));
		scene_play(&scene, ends[i]);
		scene_play(&scene, "return; spike; softirq; wake app; return; >app; ~servo");
		study(packets);
		assert_int_equal(scene.explanation.all.count, 1);
		assert_within(scene.explanation.all.max, 0, 20 * NS_PER_US);
		scene_close(&scene);
	}
}

#define FILL(cookie) "@tcp_probe: mark=0 data_len=18 sock_cookie=" #cookie ";"
#define READ(cookie) "@tcp_rcv_space_adjust: sport=6379 sock_cookie=" #cookie ";"

TEST(a_busy_server_keeps_it_waiting_until_it_reads_that_socket)
{
	const struct explained *worst =
		play("H1; >batch;" SEND("tap0", 0, 98, a) "wake io; ~io;" DELIVER ARRIVE(1, 84)
			     FILL(7) "return; spike;" READ(8) "spike;" READ(7) "spike;" READ(7),
		     packets);

	assert_episode(worst, 2, "guest task: servo", true);
	assert_int_equal(scene.explanation.all.count, 1);
	scene_close(&scene);
}

TEST(an_outbound_packet_waits_too)
{
	const struct explained *worst = play(
		"G;" SEND("eth0", 0, 98, b) "H; exit EPT_MISCONFIG; wake io; enter; H1; >hog; spike; ~io;" RECEIVE(
			"netif_receive_skb", "tap0", 1, 84)
			RECEIVE("netif_receive_skb", "br0", 1, 84) "~idle",
		packets);

	assert_episode(worst, 1, "host task: hog", true);
	assert_true(worst->episode.is_outbound);
	assert_int_equal(scene.explanation.all.count, 1);
	scene_close(&scene);
}

TEST(each_queue_keeps_its_own_order)
{
	const struct explained *worst =
		play("H1; >hog;" SEND("tap0", 0, 98, a) "wake io; spike;" SEND(
			     "tap0", 1, 98,
			     b) "~io;" DELIVER ARRIVE(2, 84) "spike;" ARRIVE(1, 84) "return",
		     packets);

	assert_within(span_width(worst[0].episode.time), 2 * SPIKE_NS,
		      2 * SPIKE_NS + 20 * NS_PER_US);
	assert_within(span_width(worst[1].episode.time), 0, 20 * NS_PER_US);
	scene_close(&scene);
}

TEST(a_drop_is_counted_and_pairs_with_nothing)
{
	const struct explained *worst = play(
		"H1; >hog;" SEND("tap0", 0, 98, a) "wake io;" SEND(
			"tap0", 0, 98,
			b) "@kfree_skb: skbaddr=0xb reason: FULL_RING; spike;" SEND("tap0", 0, 98,
										    c) "~io;" DELIVER
			ARRIVE(1, 84) ARRIVE(1, 84) "return",
		packets);

	assert_within(span_width(worst[1].episode.time), 0, 20 * NS_PER_US);
	assert_int_equal(scene.explanation.drops, 1);
	assert_episode(&scene.explanation.most_dropping, 1, "host task: hog", true);
	scene_close(&scene);
}

TEST(a_ring_that_may_have_dropped_some_gives_only_bounds)
{
	const struct explained *worst;

	begin();
	scene_play(&scene, "H1; >hog;" SEND("tap0", 0, 98, a) "wake io; spike");
	for (int i = 0; i < 300; i++)
		scene_play(&scene, SEND("tap0", 0, 98, b));
	scene_play(&scene, "~io;" DELIVER ARRIVE(1, 84) "return");
	worst = study(packets);
	assert_non_null(worst->shares.at->step.doubt);
	assert_within(episode_least(&worst->episode), 0, 20 * NS_PER_US);
	assert_int_equal(explain_gate(&scene.explanation, SPIKE_NS / 2), GATE_CANNOT_TELL);
	scene_close(&scene);
}

#define OVERLAP                                                              \
	"G;" MARK("begin id=1") "spike;" MARK("begin id=0x2") "spike;" MARK( \
		"end id=1") "spike; spike;" MARK("end id=2")

TEST(a_key_pairs_spans_that_overlap)
{
	const struct explained *worst =
		play(OVERLAP, (struct episode_query){ EPISODE_SPAN, "begin", "end", 1, "id" });

	assert_episode(&worst[0], 3, "guest task: servo", true);
	assert_episode(&worst[1], 2, "guest task: servo", true);
	assert_int_equal(explain_gate(&scene.explanation, 3 * SPIKE_NS + SPIKE_NS / 2),
			 GATE_PASSES);
	scene_close(&scene);
}

TEST(without_a_key_they_pass_no_gate_that_one_may_fail)
{
	play(OVERLAP, (struct episode_query){ EPISODE_SPAN, "begin", "end", .kept = 1 });
	assert_int_equal(explain_gate(&scene.explanation, 3 * SPIKE_NS + SPIKE_NS / 2),
			 GATE_CANNOT_TELL);
	assert_non_null(strstr(*vec_last(&scene.explanation.notes), "--key"));
	scene_close(&scene);
}

TEST(nor_does_an_end_without_its_start)
{
	play("G;" MARK("end") MARK("begin") MARK("end"),
	     (struct episode_query){ EPISODE_SPAN, "begin", "end", .kept = 1 });
	assert_int_equal(explain_gate(&scene.explanation, SPIKE_NS), GATE_CANNOT_TELL);
	scene_close(&scene);
}

TEST(a_span_may_go_from_a_tracepoint_of_the_host_to_a_marker_of_the_guest)
{
	const struct explained *worst = play(
		"H1; >batch;" SEND("tap0", 0, 98, a) "~idle; spike; G;" MARK("got len=98"),
		(struct episode_query){ EPISODE_SPAN, "net:net_dev_start_xmit", "got", 1, "len" });

	assert_int_equal(scene.explanation.all.count, 1);
	assert_episode(worst, 1, "guest task: servo", true);
	scene_close(&scene);
}

TEST(nothing_is_certain_of_a_guest_without_its_trace)
{
	const struct step *cause;

	scene_begin(&scene, NS_PER_US, "*");
	scene_play(
		&scene,
		"H1; >batch;" MARK("begin") "~idle; H; >vcpu0; enter; spike; exit IO_INSTRUCTION; wake batch; enter; H1; >batch;" MARK(
			"end"));
	cause = &study((struct episode_query){ EPISODE_SPAN, "begin", "end", .kept = 1 })
			 ->shares.at->step;
	assert_string_equal(cause->clause, "the guest ran");
	assert_non_null(cause->doubt);
	scene_close(&scene);
}

int main(void)
{
	return RUN_TESTS(
		CASE(an_inbound_packet_waits_for_its_vhost_thread),
		CASE(it_ends_when_its_reader_runs), CASE(an_outbound_packet_waits_too),
		CASE(without_softirq_events_a_later_wakeup_is_no_reader),
		CASE(without_an_interrupt_it_waits_for_the_cpu_that_polls),
		CASE(a_busy_server_keeps_it_waiting_until_it_reads_that_socket),
		CASE(each_queue_keeps_its_own_order),
		CASE(a_drop_is_counted_and_pairs_with_nothing),
		CASE(a_ring_that_may_have_dropped_some_gives_only_bounds),
		CASE(nothing_is_certain_of_a_guest_without_its_trace),
		CASE(a_key_pairs_spans_that_overlap),
		CASE(without_a_key_they_pass_no_gate_that_one_may_fail),
		CASE(nor_does_an_end_without_its_start),
		CASE(a_span_may_go_from_a_tracepoint_of_the_host_to_a_marker_of_the_guest));
}
