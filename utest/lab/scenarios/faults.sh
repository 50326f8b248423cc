# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# suffering NAME ACTION: record while something happens to the guest.
suffering() {
	recording "$1" timeout -s KILL 150 tracesync record --guest-timeout 8 -A web@3 \
		sh -c "$(midway "$2")"
}

# signalled SIGNAL WHOM: signal the command, its trace-cmd or both, once recording has begun.
signalled() {
	setsid tracesync record -A 3 sh -c 'sleep 1; touch begun; exec sleep 60' &
	until [ -e begun ]; do sleep 0.2; done
	case $2 in
	group) kill "-$1" -$! ;;
	command) kill "-$1" $! ;;
	both) kill "-$1" $! "$(cut -d ' ' -f 1 /proc/$!/task/$!/children)" ;;
	esac
	wait $!
}

orphaned() {
	signalled KILL command || true
	while pidof trace-cmd >/dev/null; do sleep 0.5; done
	ls trace.dat.tracesync >journals
	tracesync sync
}

inside() {
	guest_up 3
	tracesync doctor --json 3 >doctor-host.json || true
	in_guest 3 "tracesync doctor --json" >doctor-guest.json || true
	tracesync doctor 3:999 >doctor-port.out || true
	tracesync doctor 77 >doctor-cid.out || true
	recording no-agent tracesync record -A 3:999 sleep 1

	mkdir /sys/kernel/tracing/instances/watch
	echo 1 >/sys/kernel/tracing/instances/watch/events/syscalls/sys_enter_setresuid/enable
	recording interrupted signalled INT group
	cat /sys/kernel/tracing/instances/watch/trace >setresuid.out
	rmdir /sys/kernel/tracing/instances/watch

	recording orphaned orphaned
	recording killed signalled KILL both
	agent_start 3
	recording after-kill tracesync record -A 3 sleep 1

	in_guest 3 "mount --bind /dev/null /sys/kernel/tracing/events/ftrace/raw_data/format"
	recording guest-error tracesync record -C local -A 3 sleep 2
	in_guest 3 "umount /sys/kernel/tracing/events/ftrace/raw_data/format"

	suffering agent-killed "in_guest 3 'killall -KILL trace-cmd'"
	agent_start 3
	suffering frozen "monitor 3 stop"
	monitor 3 cont
	agent_start 3 "trace-cmd agent"
	suffering frozen-stock "monitor 3 stop"
	monitor 3 cont
	agent_start 3
	suffering cut "in_guest 3 'cd /sys/bus/virtio/drivers/vmw_vsock* && echo virtio* >unbind'"
	guest_kill 3
	guest_up 3
	suffering powered-off "monitor 3 quit"
}

ended_by_itself() {
	grep -qxE '0|3' "$1/status" || { cat "$1/status" "$1/output" && false; }
}

keeps_host_trace() {
	[ "$(events "$1/trace.dat" | grep -c kvm_exit)" -gt 100 ]
}

judge() {
	expect "doctor passes the host" json_holds doctor-host.json \
		'.host and all(.checks[]; .status == "ok") and (.accuracy | test("^exact"))'
	expect "doctor passes the guest" json_holds doctor-guest.json '.guest and all(.checks[]; .status != "missing")'
	expect "doctor sees that no agent listens" has doctor-port.out "nothing listens on port 999"
	expect "doctor sees that no VM has the CID" has doctor-cid.out "no running VM has CID 77"
	expect "record points to doctor when there is no agent" has no-agent/output "tracesync doctor 3"
	expect "a failed record leaves nothing" left_nothing no-agent
	expect "Ctrl-C ends a recording well" status_is interrupted 0
	expect "Ctrl-C gives exact offsets" is_exact interrupted
	expect "Ctrl-C leaves nothing" left_nothing interrupted
	expect "the guest's file is read as nobody" has setresuid.out "tracesync.*ruid: fffe"
	expect "a journal outlives the command" has orphaned/journals "journal"
	expect "sync finishes with the journal" has orphaned/output "a new table from KVM's numbers"
	expect "sync then removes the journal" left_nothing orphaned
	expect "SIGKILL leaves something" has killed/leftovers "tracesync-"
	expect "the next run works" status_is after-kill 0
	expect "the next run clears it" left_nothing after-kill
	expect "a guest's error reaches the host as text" has guest-error/output "it reports: the kernel has no event ftrace:raw_data"
	for name in agent-killed frozen frozen-stock cut powered-off; do
		expect "$name: record ends by itself" ended_by_itself "$name"
		expect "$name: the guest is named" has "$name/output" "guest web"
		expect "$name: the cause is named" has "$name/output" "probing failed after 1 round: |stopped answering"
		expect "$name: the host's trace is kept" keeps_host_trace "$name"
		expect "$name: nothing is left" left_nothing "$name"
	done
	expect "the evidence so far is used" has frozen/output "method +KVM's numbers"
}
