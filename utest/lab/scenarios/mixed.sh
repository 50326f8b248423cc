# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
extras=debian13
newer="env PATH=/debian13/bin:$PATH"

# altered NAME FROM TO: a copy of trace-cmd in /tmp/NAME with a string changed.
altered() {
	mkdir "/tmp/$1"
	lab-work alter /usr/bin/trace-cmd "/tmp/$1/trace-cmd" "$2" "$3"
}

inside() {
	guest_up 3
	recording stock-recorder trace-cmd record --notimeout -C x86-tsc -e kvm_entry -e kvm_exit \
		-A 3 -e sched_switch -e sched_waking lab-work linger 2
	tracesync sync stock-recorder/trace.dat >stock-recorder/sync.out
	recording proxy tracesync record --proxy 2 sleep 1
	altered hidden tracecmd_tsync_proto_register tracecmd_tsync_proto_registe_
	recording no-symbols env PATH="/tmp/hidden:$PATH" tracesync record -A 3 lab-work linger 2
	recording stock-option env PATH="/tmp/hidden:$PATH" tracesync record -i -A 3 lab-work linger 2
	altered future "$(trace-cmd | awk '/version/ { print $3; exit }')" 9.9.9
	recording unknown env PATH="/tmp/future:$PATH" tracesync record -A 3 lab-work linger 2
	wrapper=$newer record_blind new-old -A 3 lab-work linger 2
	agent_start 3 "$newer tracesync agent"
	wrapper=$newer record_blind new-new -A 3 lab-work linger 2
	record_blind old-new -A 3 lab-work linger 2
	in_guest 3 "killall -q -KILL trace-cmd; mkdir /tmp/apart"
	recording apart tracesync record sh -c ". /host.sh; in_guest 3 'cd /tmp && \
		$newer trace-cmd record -C x86-tsc -e sched_switch -e sched_waking -o apart/trace-3.dat sleep 2'"
	guest_fetch 3 /tmp/apart apart
	tracesync sync apart/trace.dat apart/trace-3.dat >apart/sync.out
	agent_start 3 "LD_PRELOAD=$(agent_fix /usr/local/bin) trace-cmd agent"
	recording stock-agent tracesync record -A 3 lab-work linger 2
}

judge() {
	expect "a stock recorder with our agent records, and sync repairs it" in_place stock-recorder
	expect "our recorder with a stock agent: in place" in_place stock-agent
	expect "our recorder with a stock agent says so" has stock-agent/output "a stock protocol ran, since its agent"
	expect "--proxy is refused" status_is proxy 2
	expect "--proxy is refused with the reason" has proxy/output "swaps the roles"
	expect "a trace-cmd without symbols: in place" in_place no-symbols
	expect "a trace-cmd without symbols is recognized" has no-symbols/output "exports no symbols.*over its own connection"
	expect "and exact" is_exact no-symbols
	expect "with an option that only trace-cmd knows, it runs" has stock-option/output "exports no symbols.*will run"
	expect "in place" in_place stock-option
	expect "an unknown trace-cmd: in place" in_place unknown
	expect "an unknown trace-cmd does not get the protocol" lacks unknown/output "Negotiated tracesync"
	expect "a 3.3 recorder with a 3.1 agent: in place" in_place new-old
	expect "a 3.3 recorder with a 3.1 agent: exact" is_exact new-old
	expect "3.3 wrote the host's file" has new-old/trace.dat '3\.3\.[0-9] '
	expect "a 3.3.1 agent: exact" is_exact new-new
	expect "and again, with a 3.1 recorder" is_exact old-new
	expect "what 3.3.1 records in the guest is paired by sync" in_place apart
}
