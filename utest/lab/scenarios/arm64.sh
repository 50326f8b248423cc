# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
matrix=arm64
# shellcheck disable=SC2034
extras=cyclictest

inside() {
	# It needs two busy CPUs, so it cannot be counted, and a busy machine stalls this lab for 100 ms.
	# shellcheck disable=SC2034
	hog_ms=500
	guest_up 3 4
	tracesync doctor >host-doctor.out || true
	in_guest 3 "tracesync doctor" >guest-doctor.out || true
	recording defaults tracesync record -A 3 lab-work linger 2
	record_blind blind -A 3 lab-work linger 2
	record_blind mono -C mono -A 3 lab-work linger 2
	# QEMU changes the counter's offset as it resumes a guest.
	recording paused tracesync record -A 3 \
		sh -c "$(midway "monitor 3 stop; sleep 0.5; monitor 3 cont")"
	guest_kill 3

	vmm_wrapper="taskset 4" guest_boot 3 1
	without_symbols 3
	agent_start 3
	incident hog "taskset 4 lab-incident hog hog 300 1500 & in_guest 3 'cyclictest -q -p 95 -i 2000 -D 3 2>/dev/null'"
	watching watch "hog_wrapper='taskset 4' late_cyclictest 3 watched-hog 12000 '-b 350000 --tracemark'" \
		--keep 1s --mark threshold -A 3
}

judge() {
	expect "the default recording is in place" in_place defaults
	expect "it uses ptp_kvm" has defaults/output "method +ptp_kvm"
	expect "it speaks of no TSC, and warns of nothing" lacks defaults/output "TSC|warning"
	expect "without event order, the truth is inside the interval" truth_is_inside blind
	expect "the last round's one probe bounds every vCPU" json_holds blind/summary.json \
		'.guests[0] | .unanchored == 0 and all(.cpus[]; .error_max_ns - .error_min_ns < 2000)'
	expect "and the hypercall gives a full vCPU map" has_full_map blind
	expect "-C mono: in place" in_place mono
	expect "a paused VM: in place" in_place paused
	expect "a paused VM: the step is named" has paused/output "its clock stepped"
	expect "explain finds a FIFO hog on the vCPU's CPU" explains hog "host task" hog "$(cyclictest_ns hog)"
	expect "so does watch" names_hog watch watched-hog
	expect "whose capture is in place where both sides reach" none_misplaced watch
	expect "doctor finds the guest's device" has guest-doctor.out "^ok +ptp_kvm +/dev/ptp"
	expect "doctor gives no advice for x86" lacks host-doctor.out "TSC|kvm_intel|x86"
}
