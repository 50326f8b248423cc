# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

inside() {
	guest_up 3
	record_blind forward -A 3 sh -c "$(midway "in_guest 3 'lab-work step-tsc 1 50000000'")"
	record_blind backward -A 3 sh -c "$(midway "in_guest 3 'lab-work step-tsc 1 -150000000'")"
	in_guest 3 "tracesync doctor" >doctor.out || true
	in_guest 3 "cd /tmp && tracesync record sleep 0.1" >skewed.out
	recording paused tracesync record -C local -A 3 \
		sh -c "$(midway "monitor 3 stop; sleep 0.5; monitor 3 cont")"
}

# Stock trace-cmd misplaces no event but those that are declared uncertain.
only_uncertain_are_misplaced() {
	# shellcheck disable=SC2046
	set -- $(placement backward/trace.dat backward/trace-3.dat backward/truth-3)
	echo "$2 covered, $3 misplaced"
	json_holds backward/summary.json ".guests[0] | .uncertain > 0 and .uncertain >= $3 and
		.uncertain < $2 / 4 and .misplaced == 0"
}

judge() {
	expect "a forward write: in place" in_place forward
	expect "a forward write: still exact" json_holds forward/summary.json \
		'.guests[0] | .error_min_ns == 0 and .error_max_ns == 0 and any(.warnings[]; test("CPU 1.*stepped"))'
	expect "a backward write succeeds" status_is backward 0
	expect "a backward write: the repeated times are uncertain" only_uncertain_are_misplaced
	expect "a backward write is named" has backward/summary.json "stand still or repeat"
	expect "doctor sees TSCs that differ" has doctor.out "warning +TSC +it differs between CPUs"
	expect "record warns of TSCs that differ" has skewed.out "the TSC differs between host CPUs"
	expect "record warns of an unstable TSC" has forward/summary.json "marked the TSC unstable"
	expect "a paused VM: in place" in_place paused
	expect "a paused VM: the step is named" has paused/output "its clock stepped"
}
