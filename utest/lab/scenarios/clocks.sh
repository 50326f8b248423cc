# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

clocks="global mono mono_raw boot tai"

inside() {
	guest_up 3
	for clock in $clocks; do
		record_blind "$clock" -C "$clock" -A 3 lab-work linger 2
	done
	record_blind tsc-local -C x86-tsc -A 3 -C local lab-work linger 2
	record_blind mono-tsc -C mono -A 3 -C x86-tsc lab-work linger 2
	record_blind counter -C counter -A 3 sleep 1
	record_blind uptime -A 3 -C uptime sleep 1
	in_guest 3 "lab-work slew 500"
	record_blind slewed -C mono -A 3 lab-work linger 2
	record_blind periodic -C mono --tsync-interval 500 -A 3 sleep 5
	guest_kill 3
	guest_up 3 2 "$(without_kvmclock 1.02)"
	record_blind miscalibrated -C local -A 3 lab-work linger 2
	wrapper=without_debugfs record_blind miscalibrated-hidden -A 3 lab-work linger 2
}

# The global clock gives a vCPU that loses its CPU while it reads the time a sibling's later one.
shared_times() {
	events "$1/trace-3.dat" --raw-ts | cut -d ' ' -f 1,2 | sort -u | cut -d ' ' -f 2 | sort | uniq -d | wc -l
}

judge() {
	for name in $clocks tsc-local mono-tsc slewed periodic miscalibrated miscalibrated-hidden; do
		# Only the global clock can hand a preempted vCPU a sibling's time.
		excused=$([ "$name" != global ] || shared_times "$name") expect "$name: in place" in_place "$name"
		expect "$name: in seconds" prints_seconds "$name"
	done
	for name in counter uptime; do
		expect "$name is refused" status_is "$name" 2
		expect "$name is refused with the reason" has "$name/output" "-C $name cannot be synchronized: it"
		expect "$name is refused before recording" test ! -e "$name/trace.dat"
	done
	expect "--tsync-interval adds rounds" json_holds periodic/summary.json '.guests[0].probes.rounds > 3'
}
