# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A host alone, with three VMs and no agent. The first gets a vCPU whose thread is the youngest of all.

# shellcheck disable=SC2034
counted=1

# The guest brings a new CPU online when it is told to.
plug="monitor 3 'device_add host-x86_64-cpu,socket-id=0,core-id=1,thread-id=0'
	in_guest 3 'until echo 1 >/sys/devices/system/cpu/cpu1/online; do usleep 20000; done 2>/dev/null'"

inside() {
	vm_name=web-prod guest_boot 3 1,maxcpus=2,cores=2
	vm_name=db,,1 guest_boot 4 1
	vm_name=edge guest_boot 5 1
	without_symbols 3
	recording alone tracesync record sh -c ". /host.sh; $plug; lab-incident backup hog 20 10 & in_guest 5 'lab-incident app play 1000 100'"
	guest_pid 5 >alone/edge-pid
}

# has_threads NAME CID: that VM has just the threads that KVM's debugfs gives it.
has_threads() {
	equal "$(jq -r --arg name "$1" '.guests[] | select(.name == $name) | .cpus[].host_tid' alone/analysis.json)" \
		"$(cut -d ' ' -f 1 "alone/truth-$2")"
}

judge() {
	expect "a host is recorded alone" findings alone
	expect "and analyze is suggested" has alone/output "^  tracesync analyze$"
	expect "the first VM has two vCPUs by the end" equal "$(wc -l <alone/truth-3)" 2
	expect "both are its own" has_threads web-prod 3
	expect "the second VM has its name and its thread" has_threads db,1 4
	expect "and so has the third" has_threads edge 5
	expect "nothing is guessed" lacks alone/analysis.json "is a guess"
	tracesync analyze alone/trace.dat >alone/analysis
	expect "the overview has a line for each VM" equal "$(grep -cE '^(web-prod|db,1|edge) ' alone/analysis)" 3
	expect "the busy VM lost its CPU to the hog" has alone/analysis "^edge +host task: backup"
	expect "and the new vCPU's wait for its start is no finding" is_absent alone "host blocked"
	for guest in edge "$(cat alone/edge-pid)"; do
		expect "--guest takes $guest" equal "$(tracesync analyze --json --guest "$guest" alone/trace.dat | jq -r '.guests[].name')" edge
	done
	expect "stock trace-cmd reads the file" test "$(events alone/trace.dat | grep -c kvm_exit)" -gt 100
}
