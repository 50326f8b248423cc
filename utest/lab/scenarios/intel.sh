# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
matrix=intel

# A busy second costs minutes here, so the guest is idle and the recordings are short.
inside() {
	cpu_flags=,tsc-frequency=2400000000 guest_boot 3
	without_symbols 3
	agent_start 3
	recording scaled tracesync record -A 3 sleep 0.2
	wrapper=without_debugfs record_blind hidden -A 3 sleep 0.2
}

# The emulated TSC has 3.5 cycles to a nanosecond.
is_within_2_ns() {
	echo "$(worst_cycles "$1") cycles"
	status_is "$1" 0 && [ "$(worst_cycles "$1")" -le 7 ]
}

judge() {
	expect "the guest's TSC is scaled" has scaled/truth-3 " 19[0-9]{13}$"
	expect "a scaled TSC is shown within 2 ns" is_within_2_ns scaled
	expect "there is a full vCPU map" has_full_map scaled
	expect "without debugfs, ptp_kvm is used" json_holds hidden/summary.json '.guests[0].sources.ptp_kvm'
	expect "without debugfs, the truth is inside the interval" truth_is_inside hidden
}
