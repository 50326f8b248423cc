# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A bad driver in the host and in the guest. It is a BPF program, so its function is bpf_loop.

# shellcheck disable=SC2034
counted=1

# driver NAME RECORDER SIDE CONTEXT
driver() {
	local spike="lab-spike indexer 0 $4 20000 1 0 80 /dev/null"
	if [ "$3" = host ]; then $spike; else in_guest 3 "$spike"; fi
	in_guest 3 'lab-victim servo 80 none 150 0 /dev/null'
	recording "$1" tracesync "$2" --profile stacks -A 3 sh -c ". /host.sh; . /incidents.sh; perform 50 150 ''"
	sh -c "${dismiss_actors:?}"
	in_guest 3 "$dismiss_actors"
}

inside() {
	# shellcheck source=/dev/null
	. /incidents.sh
	keep_symbols="grep -A 1 -E ' (hrtimer_wakeup|bpf_loop|bpf_prog_test_run.*|net_rx_action|__sys_bpf)$' /proc/kallsyms | grep -v '^--' >/tmp/kallsyms"
	sh -c "$keep_symbols; mount --bind /tmp/kallsyms /proc/kallsyms"
	guest_boot 3 1 tsc=reliable
	in_guest 3 "$keep_symbols; mount --bind /tmp/kallsyms /proc/kallsyms"
	agent_start 3
	vcpu_threads 3 >/tmp/vcpus
	driver host-driver record host nopreempt
	driver guest-driver record guest nopreempt
	driver guest-softirq watch guest softirq
}

# names_function NAME FUNCTION: the longest step of the worst episode has it on its stack.
names_function() {
	tracesync explain --json "$1/trace.dat" >"$1/explanation.json" &&
		json_holds "$1/explanation.json" ".episodes[0].steps | max_by(.duration_ns) | .duration_ns > 15e6 and any(.stack[]; test(\"$2\"))"
}

judge() {
	expect "the host's driver is named" names_function host-driver bpf_prog_test_run
	expect "and the guest's" names_function guest-driver bpf_prog_test_run
	expect "and a softirq's, in a capture of watch" names_function guest-softirq net_rx_action
	tracesync export -o lost.folded host-driver/trace.dat
	expect "folded stacks have it too" has lost.folded "host task: indexer;.*bpf_prog_test_run.* [0-9]{7,}$"
}
