# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# In the lab's host: tracesync and stock ptp in turns, both without KVM's debugfs.
# trace-cmd starts its sync thread and waits on a futex for the first round, whatever the protocol.

watch=/sys/kernel/tracing/instances/watch

watched() {
	local name=$1
	shift
	echo >$watch/trace
	recording "$name" without_debugfs "$@"
	cp $watch/trace "$name/calls"
}

mkdir $watch
for event in sys_enter_clone3 sys_exit_futex; do
	echo 'comm == "trace-cmd"' >$watch/events/syscalls/$event/filter
	echo 1 >$watch/events/syscalls/$event/enable
done
guest_up 3 "$(cat vcpus)"
for turn in 1 2 3 4 5; do
	watched "ptp-$turn" trace-cmd record --notimeout -C x86-tsc -e kvm_entry -e kvm_exit -A 3 -e sched_switch -e sched_waking sleep 2
	watched "ours-$turn" sh -c 'exec tracesync record --json --notimeout -A 3 sleep 2 >summary.json'
done
