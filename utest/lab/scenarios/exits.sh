# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Storms of exits, judged by the counts of their loops.

# shellcheck disable=SC2034
counted=1

# storm NAME KIND NUMBER COUNT
storm() {
	incident "$1" "in_guest 3 'lab-incident $1 $2 $3 $4'; echo $4"
}

inside() {
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	guest_boot 3 1 "tsc=reliable iomem=relaxed"
	without_symbols 3
	agent_start 3
	pick 4000 8000
	storm rtc-poller port 0x71 "${picked:?}"
	storm hpet-poller mmio 0xfed000f0 "$picked"
	storm msr-poller msr 0x1b $((4 * picked))
	# The guest reuses its freed pages first, and the host has those already.
	in_guest 3 "head -c 40000000 /dev/zero >/tmp/used"
	storm toucher touch $((3 * picked)) 0
	echo $((3 * picked)) >toucher/measured
	# The control has the same tasks, with loops that are too short to matter.
	incident calm "in_guest 3 'lab-incident rtc-poller port 0x71 3; lab-incident msr-poller msr 0x1b 3; usleep 200000'"
}

# is_counted NAME DETAIL [CAUSE PATTERN]: the task of that name has nearly all of its loop's count in one row.
is_counted() {
	leads "$1" "${3:-exits}" "${4:-$2}" && json_holds "$1/analysis.json" "[.guests[0].exit_details[] |
		select(.task == \"$1\" and (.detail // \"\" | test(\"$2\"))).count] | add / $(cat "$1/measured") | . >= 0.85 and . <= 1.15"
}

judge() {
	expect "a storm of port reads" is_counted rtc-poller "port 0x71"
	expect "of MMIO reads" is_counted hpet-poller "MMIO 0xfed000f0"
	expect "of MSR reads" is_counted msr-poller "MSR 0x1b .APIC_BASE"
	expect "of first touches" is_counted toucher "memory fault" "host memory" "first touch"
	expect "a few of them are no finding" is_absent calm exits "0x71|0x1b"
	expect "though they are in the trace" json_holds calm/analysis.json \
		'any(.guests[0].exit_details[]; .task == "rtc-poller" and (.detail // "" | test("0x71")))'
	in_other_views "calm:rtc-poller:port 0x71" calm:hpet-poller:0xfed000f0 "calm:msr-poller:MSR 0x1b"
	expect "toucher: compare puts it first" changes_first calm toucher "first touch"
}
