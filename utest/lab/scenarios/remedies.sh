# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Each printed command is run as it stands, and cyclictest's own worst case judges the predicted gain.
# Then doctor --latency is judged by settings that are spoiled on purpose.

# shellcheck disable=SC2034
counted=1 extras="chrt cyclictest"

cgroups=/sys/fs/cgroup
kernel=/proc/sys/kernel

# The recorder shares the lab's one CPU with the vCPU, so it yields to everything.
measure() {
	recording "$1" chrt -i 0 tracesync record -A 3 sh -c \
		". /host.sh; in_guest 3 'cyclictest -q -N -m -p 80 -i 1000 -l 300 2>/dev/null' >measured"
}

# mend NAME: record, run the first command that analyze prints, and record again.
mend() {
	local line
	measure "$1"
	line=$(tracesync analyze --task cyclictest "$1/trace.dat" | tee "$1/findings" | grep -m 1 '^   As root')
	case $line in
	*"in the guest: "*) in_guest 3 "${line#*: }" ;;
	*) sh -c "${line#*: }" ;;
	esac
	measure "$1-mended"
}

# spikes NAME PRIORITY SIZE_US: a command that starts a task, which spins for that long every 23 ms.
spikes() {
	echo "lab-spike $1 $2 task $3 4000 23000 1 /dev/null; kill -USR1 \$(tail -n 1 /tmp/actors)"
}

# shellcheck disable=SC2016
end_spikes='kill -KILL $(tail -n 1 /tmp/actors)'
small_budget="echo 5000 >$kernel/sched_rt_runtime_us; echo 23000 >$kernel/sched_rt_period_us"

set_vcpu() {
	lab-incident lab fifo "$(vcpu_threads 3)" "$1"
}

mend_incidents() {
	set_vcpu 50
	sh -c "$(spikes backup 90 1300)"
	mend host-hog
	sh -c "$end_spikes"

	set_vcpu 50
	in_guest 3 "$(spikes logger 99 1300)"
	mend guest-hog
	in_guest 3 "$end_spikes"

	in_guest 3 "$small_budget; $(spikes batch 10 9000)"
	mend guest-rt-throttle
	in_guest 3 "$end_spikes"

	sh -c "$small_budget; $(spikes batch 10 9000)"
	mend host-rt-throttle
	sh -c "$end_spikes"

	set_vcpu 0
	echo 2000 100000 >$cgroups/vm/cpu.max
	mend quota
}

# audit NAME SPOIL [MEND]: without MEND, the command that doctor prints is run.
audit() {
	mkdir -p audits
	tracesync doctor --latency --json web >"audits/$1.before" || true
	eval "$2"
	tracesync doctor --latency --json web >"audits/$1.spoiled" || true
	eval "${3:-$(tracesync doctor --latency web | grep -A 1 "^warning [a-z]*, $1:" | sed -n 's/^ *\$ //p')}"
	tracesync doctor --latency --json web >"audits/$1.mended" || true
}

# With one CPU, there is no pinning to spoil; test_advice has those checks.
audit_settings() {
	echo always >/sys/kernel/mm/transparent_hugepage/enabled
	mkswap /dev/nullb0 >/dev/null
	audit quota "echo 50000 100000 >$cgroups/vm/cpu.max"
	audit KSM "echo 1 >/sys/kernel/mm/ksm/run"
	audit "NUMA balancing" "echo 1 >$kernel/numa_balancing"
	audit "huge pages" "echo never >/sys/kernel/mm/transparent_hugepage/enabled"
	audit swap "swapon /dev/nullb0" "swapoff /dev/nullb0"
	audit "helper threads" "set_vcpu 50"
	audit "RT throttling" "echo 20000 >$kernel/sched_rt_runtime_us"
	audit "shared CPUs" "vm_name=db guest_boot 4 1" "guest_kill 4"
}

inside() {
	mount -t cgroup2 none $cgroups
	echo +cpu >$cgroups/cgroup.subtree_control
	mkdir $cgroups/vm
	# khugepaged would be a second incident.
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	rmmod null_blk
	insmod /modules/null_blk.ko gb=1 memory_backed=1
	vm_name=web vmm_arguments="-object iothread,id=disk" guest_boot 3 1 tsc=reliable
	guest_pid 3 >$cgroups/vm/cgroup.procs
	without_symbols 3
	agent_start 3
	mend_incidents
	audit_settings
}

worst_ns() {
	sed -n 's/.*Max: *//p' "$1/measured"
}

# is_mended NAME CAUSE: a culprit that has lost its priority may now wait for cyclictest, which is the remedy's aim.
is_mended() {
	tracesync analyze --json --task cyclictest "$1/trace.dat" >"$1/findings.json"
	tracesync analyze --json "$1-mended/trace.dat" >"$1-mended/findings.json"
	json_holds "$1/findings.json" ".guests[0].findings[0] | .cause == \"$2\" and .command" &&
		json_holds "$1-mended/findings.json" "all(.guests[0].findings[]; .cause != \"$2\" or (.cause == \"guest task\" and .name == \"cyclictest\"))"
}

is_predicted() {
	jq '.guests[0].findings[0].max_without_ns' "$1/findings.json" |
		awk -v before="$(worst_ns "$1")" -v after="$(worst_ns "$1-mended")" '{ predicted = $1 + 0 } END {
			error = after > predicted ? after - predicted : predicted - after
			print "from " before " ns to " after ", predicted " predicted
			exit !(predicted > 0 && before > 4 * after && (error <= predicted / 4 || error <= 15000)) }'
}

follows_setting() {
	equal "$(jq -r --arg name "$1" '.checks[] | select(.name == $name).status' \
		"audits/$1.before" "audits/$1.spoiled" "audits/$1.mended" | xargs)" "ok warning ok"
}

judge() {
	while read -r name cause; do
		expect "$name: the printed command ends the cause" is_mended "$name" "$cause"
		expect "$name: the new worst case is as predicted" is_predicted "$name"
	done <<-EOF
		host-hog host task
		guest-hog guest task
		guest-rt-throttle guest throttled
		host-rt-throttle throttled
		quota throttled
	EOF
	for name in quota KSM "NUMA balancing" "huge pages" swap "helper threads" "RT throttling" "shared CPUs"; do
		expect "doctor flags $name until it is mended" follows_setting "$name"
	done
}
