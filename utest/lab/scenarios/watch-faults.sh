# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck disable=SC2016

triggers="--mark needle -A 3"
tracing=/sys/kernel/tracing

# fault NAME SCRIPT [WATCH_ARGUMENT...]: also keeps what is left in both machines' tracefs.
fault() {
	local name=$1 script=$2
	shift 2
	# shellcheck disable=SC2086
	watching "$name" "$script" "$@" $triggers
	sleep 3
	both_states >"$name/state"
}

kills() {
	sh -c "echo 0 >$tracing/tracing_on"
	in_guest 3 "echo 0 >$tracing/tracing_on"
	both_states >state-before
	# Its hist triggers take half a minute to set up here.
	local slow="--wakeup nobody:1s --guest-timeout 90"
	# shellcheck disable=SC2086
	fault interrupted 'both_states; kill -INT $watch_pid' $slow
	fault terminated 'kill -TERM $watch_pid'
	fault host-killed 'kill -KILL $watch_pid'
	fault agent-ended "in_guest 3 'killall trace-cmd'"
	agent_start 3
	# shellcheck disable=SC2086
	fault agent-killed "in_guest 3 'killall -KILL tracesync trace-cmd'" $slow
	agent_start 3
	fault after-kills "mark 3 needle"
}

full_disk() {
	mkdir /tmp/small
	mount -t tmpfs -o size=16k none /tmp/small
	fault full "sleep 2; mark 3 needle" -o /tmp/small
	ls -A /tmp/small >full/written
	mv /dev/shm/tracesync-*/* full/
	mount -t tmpfs -o size=16k none /dev/shm
	fault all-full 'mark 3 needle; until_said "kill -USR1 [0-9]*$"; mount -o remount,size=99m /tmp/small; kill -USR1 $watch_pid' -o /tmp/small
	umount /dev/shm
	mv /tmp/small/* all-full/
}

# Another user traces in each top instance meanwhile, and counts what arrives.
other_user() {
	local start="cd $tracing; echo >trace; echo 1 >events/sched/sched_process_exit/enable; echo 1 >tracing_on"
	local exits='for i in $(seq 40); do lab-incident counted naps 1 1; done'
	local count="grep -c 'comm=counted' $tracing/trace; cat $tracing/tracing_on; echo >$tracing/set_event"
	sh -c "$start"
	in_guest 3 "$start"
	# shellcheck disable=SC2086
	watching other-user "$exits; in_guest 3 '$exits'; mark 3 needle; $exits; in_guest 3 '$exits'" $triggers
	{ sh -c "$count" && in_guest 3 "$count"; } >other-user/counts
}

# A stopped trace in the top instance, and a file of our instance that is held open.
bad_neighbours() {
	local stop="cd $tracing; echo 1 >events/sched/sched_process_exit/enable; echo 0 >tracing_on"
	local hold='for instance in $tracing/instances/*; do sleep 25 >$instance/trace_marker & done'
	# shellcheck disable=SC2086
	watching deaf "sh -c '$stop'; in_guest 3 '$stop'; sleep 14; kill -INT \$watch_pid" $triggers
	echo >$tracing/set_event
	in_guest 3 "echo >$tracing/set_event"
	# shellcheck disable=SC2086
	watching held "$hold; mark 3 needle; armed 2; mark 3 needle" --count 2 $triggers
}

until_said() {
	until grep -q "$1" messages || ! kill -0 "${watch_pid:?}"; do sleep 0.5; done
}

until_back() {
	until_said "guest 3 is back"
}

losses() {
	# shellcheck disable=SC2086
	watching hung "monitor 3 stop; armed 2; monitor 3 cont; until_back; mark 3 needle" --count 2 $triggers
	# shellcheck disable=SC2086
	watching rebooted "guest_kill 3; armed 2; guest_up 3 2 'isolcpus=1 irqaffinity=0'; until_back; sleep 2; mark 3 needle" --count 2 $triggers
}

# The guest's CPU 1 is isolated, and the probes come every second.
isolated() {
	local hog="echo -1 >/proc/sys/kernel/sched_rt_runtime_us; taskset 2 lab-incident hog hog 60000 0 >/dev/null 2>&1 &"
	watching isolated "sleep 6; mark 3 needle" --tsync-interval 1000 --mark needle -A 3
	watching hung-probe 'sleep 2; monitor 3 stop; until_said "saving a capture"; monitor 3 cont' --tsync-interval 1000 -A 3
	watching starved "in_guest 3 '$hog'; sleep 2; kill -USR1 \$watch_pid" -A 3
	# The hog still polls, so a kworker that arming waited for would never run.
	watching polled 'kill -USR1 $watch_pid' -A 3
}

inside() {
	guest_up 3
	kills
	full_disk
	other_user
	bad_neighbours
	losses
	isolated
}

is_clean() {
	diff state-before "$1/state"
}

keeps_host_trace() {
	[ "$(events "$1/trace.dat" | grep -c kvm_exit)" -gt 100 ]
}

# agent_runs CPU: how often the agent was switched to there.
agent_runs() {
	trace-cmd report -N --cpu "$1" -i isolated/trace-3.dat | grep -c 'next_comm=tracesync' || true
}

judge() {
	local name
	expect "while it waits, it has instances and triggers" has interrupted/measured "trigger:hist:.*needle"
	expect "Ctrl-C ends it well" status_is interrupted 0
	for name in interrupted terminated agent-ended after-kills full; do
		expect "$name: nothing stays behind" is_clean $name
	done
	expect "SIGKILL leaves something on the host" has host-killed/state "^tracesync-"
	expect "and in the guest" has agent-killed/state "tracesync_"
	expect "the next run works" status_is after-kills 0
	for name in agent-ended agent-killed; do
		expect "$name is a trigger" has $name/output "Trigger on guest 3: it has rebooted, vanished or lost its agent"
		expect "$name gives status 3" status_is $name 3
		expect "$name: the host's side is saved" keeps_host_trace $name
	done
	expect "a full disk is an error" status_is full 2
	expect "that says how to fetch the capture" has full/output "fetch it with: mv /dev/shm/tracesync-"
	expect "which is whole" is_exact full
	expect "and leaves no part on that disk" equal "$(cat full/written)" ""
	expect "with no room anywhere, SIGUSR1 fetches it later" status_is all-full 0
	expect "whole" is_exact all-full
	expect "a top instance that is stopped later gets one warning on each side" \
		equal "$(grep -c "warning: .*top instance is off" deaf/output)" 2
	expect "an open file of our instance does not end the watching" status_is held 0
	expect "a marker is seen beside another user's tracing" status_is other-user 0
	expect "which goes on, and loses nothing" equal "$(xargs <other-user/counts)" "80 1 80 1"
	expect "a hang is a trigger" has hung/output "Trigger on guest 3: it hangs"
	for name in hung rebooted; do
		expect "$name: the host's side is saved" keeps_host_trace $name/1
		expect "$name: watching goes on" has $name/output 'Trigger on guest 3: .*marker.*needle'
		cp $name/truth-3 $name/2/
		expect "$name: and is exact" is_exact $name/2
	done
	expect "periodic probes run" test "$(agent_runs 0)" -gt 5
	expect "but not on an isolated CPU" equal "$(agent_runs 1)" 0
	expect "which is exact all the same" is_exact isolated
	expect "a hang between probes is called one" has hung-probe/output "trigger was on guest 3: it hangs"
	expect "a CPU that no probe gets is named" has starved/output "its trace is whole, but the probes after it failed"
	expect "and that trace is saved and in place" none_misplaced starved
	expect "arming waits for no CPU that a real-time task polls on" has polled/output "waiting for a trigger"
}
