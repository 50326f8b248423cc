# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# In the lab's host: recordings without KVM's debugfs. scripts/bench adds a call to one function.
# trace-cmd starts its sync thread and waits on a futex for the first round, whatever the protocol.
# That thread waits on one between periodic rounds.

watch=/sys/kernel/tracing/instances/watch

watched() {
	local name=$1
	shift
	echo >$watch/trace
	recording "$name" without_debugfs "$@"
	cp $watch/trace "$name/calls"
}

ours() {
	watched "$1" sh -c "exec tracesync record --json -A 3 sleep $2 >summary.json"
}

against_ptp() {
	guest_up 3 "$1"
	for turn in 1 2 3 4 5; do
		watched "ptp-$turn" trace-cmd record --notimeout -C x86-tsc -e kvm_entry -e kvm_exit \
			-A 3 -e sched_switch -e sched_waking sleep 2
		ours "ours-$turn" 2
	done
}

# One thread emulates all four host CPUs, so whatever else runs slows a round. Most rounds here find
# the guest idle; the first competes with the start of its recorders.
one_and_four() {
	for vcpus in 1 4; do
		guest_boot 3 $vcpus
		without_symbols 3
		agent_start 3
		for turn in 1 2 3 4 5; do
			watched "$vcpus-$turn" sh -c 'exec "$@" >summary.json' - tracesync record --json \
				--tsync-interval 500 -A 3 sh -c ". /host.sh; workload_start 3; sleep 0.3; in_guest 3 'killall worker'; sleep 5"
		done
		guest_kill 3
	done
}

# The minimal events are those that check needs, and the scheduler's.
profiles() {
	work="in_guest 3 'cyclictest -q -N -p 95 -i 1000 -l 500 2>/dev/null'"
	# An exit for each interrupt would be a large part of what is measured.
	exit_on_eoi="" guest_boot 3 1 tsc=reliable
	without_symbols 3
	agent_start 3
	echo 0 >$watch/events/enable
	mkdir untraced
	eval "$work" >untraced/measured
	recording minimal tracesync record --no-default-events -e kvm_entry -e kvm_exit \
		-e sched_switch -e sched_waking -A 3 -e sched_switch -e sched_waking sh -c ". /host.sh; $work >measured"
	incident default "$work"
	for profile in latency io net locks memory stacks; do
		incident "$profile" "$work" --profile $profile
	done
	watching watch "$work; mark 3 needle" --mark needle -A 3
}

# CPU time in ns and resident pages of the processes called tracesync, on each side.
usage() {
	# shellcheck disable=SC2016
	local sum='for pid in $(pidof tracesync); do cut -d " " -f 1 /proc/$pid/schedstat; cut -d " " -f 2 /proc/$pid/statm; done |
		awk "{ sum[NR % 2] += \$1 } END { printf \"%.0f %d\\n\", sum[1], sum[0] }"'
	echo "$(cut -d ' ' -f 1 /proc/uptime) $(sh -c "$sum") $(in_guest 3 "$(echo "$sum" | tr -d '\n')")"
}

waiting() {
	guest_up 3 1
	echo 0 >$watch/events/enable
	watching idle "sleep 20; usage; sleep 60; usage; sleep 60; usage; mark 3 needle" --mark needle -A 3
}

# The vCPU is real-time, since top would otherwise take turns with it on the lab's one CPU.
# The period is no multiple of the tick's, or the mean would depend on the phase between the two.
under_top() {
	work="in_guest 3 'cyclictest -q -N -p 95 -i 10007 -D 60 2>/dev/null'"
	guest_boot 3 1 tsc=reliable
	echo 0 >$watch/events/enable
	lab-incident lab fifo "$(vcpu_threads 3)" 1
	# A guest's kernel has work left for its first minute. A lab that writes nothing counts as hung.
	for _ in 1 2 3; do
		sleep 20
		date
	done
	eval "$work" >means
	tracesync top --json --count 30 >quiet &
	eval "$work" >>means
	wait $!
	eval "$work" >>means
	in_guest 3 "lab-incident app naps 20000 130000 >/dev/null 2>&1 &"
	mount -t cgroup2 none /sys/fs/cgroup
	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir /sys/fs/cgroup/vm
	lab-incident lab fifo "$(vcpu_threads 3)" 0
	guest_pid 3 >/sys/fs/cgroup/vm/cgroup.procs
	echo 1000 1000000 >/sys/fs/cgroup/vm/cpu.max
	tracesync top --json --count 60 >hurting
}

repeats() {
	guest_up 3
	echo 0 >$watch/events/enable
	for turn in $(seq 20); do
		recording "repeat-$turn" tracesync record -A 3 sleep 2
	done
}

scaled() {
	cpu_flags=,tsc-frequency=2400000000 guest_boot 3
	without_symbols 3
	agent_start 3
	for turn in 1 2 3; do
		ours "ours-$turn" 0.2
	done
}

mkdir $watch
for event in sys_enter_clone3 sys_enter_futex sys_exit_futex; do
	echo 'comm == "trace-cmd"' >$watch/events/syscalls/$event/filter
	echo 1 >$watch/events/syscalls/$event/enable
done
# On arm64, glibc starts threads with clone.
echo 'comm == "trace-cmd" && clone_flags & 0x10000' >$watch/events/syscalls/sys_enter_clone/filter
echo 1 >$watch/events/syscalls/sys_enter_clone/enable
