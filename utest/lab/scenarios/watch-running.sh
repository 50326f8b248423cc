# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck disable=SC2016
#
# watch can be left running: it fires on what explain calls late, and it keeps the markers.

# shellcheck disable=SC2034
counted=1
# shellcheck disable=SC2034
extras=cyclictest

# stall_requests HOG MS: the client and the network go on while the hog holds the vCPU's CPU.
stall_requests() {
	lab-incident "$1" hog "$2" 200 &
	lab-incident client ask 1000 300
	wait $!
}

inside() {
	watch_limit_s=20
	vmm_arguments=${network:?}
	guest_boot 3 1
	without_symbols 3
	agent_start 3
	network_up 3
	lab-incident raiser fifo "$(vhost_net_thread 3)" 95
	in_guest 3 "lab-incident rr-server respond 0 0 >/dev/null 2>&1 &"
	both_states >state-before

	watching packet "stall_requests packet-hog 40" --keep 2s --wakeup rr-server:10ms -A 3
	watching shorter "stall_requests short-hog 8; armed 2; stall_requests long-hog 40" --keep 2s \
		--wakeup rr-server:10ms -A 3
	# With that slack, the tick often wakes the task before its timer is due.
	watching timer 'lab-incident idle-hog hog 7 500 &
		in_guest 3 "(echo 500000 >/proc/self/timerslack_ns; lab-incident napper naps 1000 1000)"
		kill -USR1 $watch_pid' --keep 2s --wakeup napper:10ms -A 3
	watching markers 'echo host note >/sys/kernel/tracing/trace_marker
		in_guest 3 "cd /sys/kernel/tracing; for nap in 10000 50000 20000; do echo job begins >trace_marker; \
			usleep \$nap; echo job ends after \$nap >trace_marker; done"
		kill -USR1 $watch_pid' --keep 2s -A 3
	both_states >state-after
}

# has_true_lateness NAME: the client's worst round trip is the wakeup, and a short way there and back.
has_true_lateness() {
	tracesync explain --json --task rr-server "$1/trace.dat" >"$1/explanation.json" &&
		json_holds "$1/explanation.json" \
			"$(tail -n 1 "$1/measured" | cut -d ' ' -f 2) - .episodes[0].duration_ns | . > 0 and . < 1e6"
}

judge() {
	expect "a stall of a task that a packet wakes fires --wakeup" names_hog packet packet-hog
	expect "with the lateness that the client saw" has_true_lateness packet
	expect "a stall under the limit is checked and dropped" has shorter/output "so it is not kept"
	expect "and the next one over it is caught" names_hog shorter long-hog
	expect "in the place of the dropped one" equal "$(find shorter -name trace.dat)" shorter/trace.dat
	expect "a task that only its timer wakes needs no such check" lacks timer/output "checking a capture"
	expect "so that watch ends by the signal" has timer/output "Trigger on the host: SIGUSR1"
	trace-cmd report -i markers/trace.dat -i markers/trace-3.dat >markers/report
	expect "stock trace-cmd prints both machines' top-level markers" equal \
		"$(sed -n 's/.* print: .*: \(job\|host\)/\1/p' markers/report | xargs)" \
		"host note job begins job ends after 10000 job begins job ends after 50000 job begins job ends after 20000"
	tracesync explain --json --between "job begins" "job ends" markers/trace.dat >markers/explanation.json
	expect "explain finds the longest span between them" json_holds markers/explanation.json \
		'.episodes[0].duration_ns | . > 50e6 and . < 60e6'
	expect "nothing stays behind" diff state-before state-after
}
