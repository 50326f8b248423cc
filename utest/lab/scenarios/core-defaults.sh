# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

inside() {
	guest_up 3
	for count in 1 2 3 4 5 6 7 8 9 10; do
		recording "run$count" tracesync record -A 3 sleep 1
	done
	record_blind defaults -A 3 lab-work linger 2
	recording bare env LD_PRELOAD="${plugin:?}" trace-cmd record --notimeout -e kvm_entry -e kvm_exit \
		-A 3 -e sched_switch -e sched_waking sh -c 'env >environment; lab-work linger 2'
}

judge() {
	for count in 1 2 3 4 5 6 7 8 9 10; do
		expect "recording $count in a row succeeds" status_is "run$count" 0
		expect "recording $count has KVM's offsets to the tick" is_exact "run$count"
		expect "recording $count has a full vCPU map" has_full_map "run$count"
	done
	expect "the summary names the method" has run1/output "method +KVM's numbers"
	expect "the summary names the added events" has run1/output "kvm_entry, kvm_exit.*guest: sched_switch"
	expect "the summary says what to run next" has run1/output "kernelshark -i trace.dat -a trace-3.dat"
	expect "nothing is left behind" left_nothing run1
	expect "without event order, offsets are exact" is_exact defaults
	expect "without event order, events are in place" in_place defaults
	expect "times print in seconds" prints_seconds defaults
	expect "by default there are two rounds" json_holds defaults/summary.json '.guests[0].probes.rounds == 2'
	expect "a bare preload puts events in place" in_place bare
	expect "the traced command inherits nothing" lacks bare/environment 'LD_PRELOAD|TRACESYNC'
}
