# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# disturbed NAME PERIOD_US PPM STEP_NS: record while the host's clock is slewed and stepped.
disturbed() {
	lab-work disturb-clock "$2" "$3" "$4" &
	wrapper=without_debugfs record_blind "$1" --method ptp_kvm,roundtrip --tsync-interval 300 -A 3 sleep 1
	kill $!
	lab-work slew 0
}

inside() {
	guest_up 3
	record_blind alone --method ptp_kvm -A 3 sleep 0.5
	disturbed slewed 400000 500 0
	disturbed stepped 2000 0 20000
	in_guest 3 "rmmod ptp_kvm"
	wrapper=without_debugfs record_blind unloaded -A 3 sleep 0.5
	guest_kill 3

	guest_up 3 2 "tsc=reliable clocksource=tsc"
	record_blind plain --method ptp_kvm -A 3 sleep 0.5
}

judge() {
	expect "ptp_kvm is used alone" json_holds alone/summary.json '.guests[0].sources | keys == ["ptp_kvm"]'
	expect "alone, the truth is inside the interval" truth_is_inside alone
	expect "while the host's clock is slewed, ptp_kvm is used" json_holds slewed/summary.json '.guests[0].sources.ptp_kvm'
	expect "and the truth is inside the interval" truth_is_inside slewed
	expect "while it is stepped, the readings are void" has stepped/summary.json "no ptp_kvm evidence: the host's clock was stepped"
	expect "and the truth is inside the interval of the rest" truth_is_inside stepped
	expect "without the module, the remedy is named" has unloaded/summary.json "modprobe ptp_kvm"
	expect "without it, tagged exits hold the truth" truth_is_inside unloaded
	expect "off kvm-clock, plain readings hold the truth" truth_is_inside plain
}
