# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Functions for scripts that run in the lab's host. A guest is known by its CID.

# shellcheck disable=SC2034
plugin=/usr/local/bin/tracesync-plugin.so
# For $vmm_arguments: a link between the host and one guest, through vhost-net; see network_up.
# shellcheck disable=SC2034
network="-netdev tap,id=net,ifname=tap0,script=no,downscript=no,vhost=on
	-device virtio-net-pci,netdev=net,romfile="
processor=$(uname -m)
if [ "$processor" = x86_64 ]; then
	accept_syscall=43
	# Some kernels fault on the emulated XSAVE.
	guest_console="console=ttyS0 noxsave"
	# docs/development.md has the reason.
	[ -z "${LAB_COUNTED:-}" ] || exit_on_eoi=,-kvm-pv-eoi
	guest_machine="-L /firmware -serial chardev:lab"
else
	accept_syscall=202
	guest_console="console=ttyAMA0 LAB_TTY=ttyS0"
	guest_machine="-M virt,gic-version=host -device pci-serial,chardev=lab"
fi

# guest_reply CID: print the guest's answer and return its status.
guest_reply() {
	local line
	# shellcheck disable=SC3045 # busybox has it
	while read -r -t 300 line; do
		case $line in
		*"@status "*) return "${line##*@status }" ;;
		*) echo "$line" ;;
		esac
	done <"/tmp/guest$1.out"
	echo "guest $1 does not answer; running: $(pidof "qemu-system-$processor")" >&2
	return 1
}

# in_guest CID COMMAND
in_guest() {
	echo "$2" >"/tmp/guest$1.in"
	guest_reply "$1"
}

# guest_fetch CID DIRECTORY NAME: copy what is in a guest's DIRECTORY to /lab/NAME.
guest_fetch() {
	in_guest "$1" "tar cz -C $2 . | base64" | base64 -d | tar xzo -C "/lab/$3"
}

# measure_offset CID: arm64's truth, as the guest's local clock minus the host's, in ns. A kprobe sees
# the counter offset that KVM loads, and each kernel's perf page turns counter values into its clock.
measure_offset() {
	local tracing=/sys/kernel/tracing cycles
	echo 'p:lab/offset __kvm_timer_set_cntvoff cycles=%x0:u64' >$tracing/kprobe_events
	mkdir $tracing/instances/truth
	echo 1 >$tracing/instances/truth/events/lab/offset/enable
	set -- "$1" "$(in_guest "$1" "lab-work clock-at 0")"
	cycles=$(grep -E -- "-($(vcpu_threads "$1" | xargs | tr ' ' '|')) " $tracing/instances/truth/trace |
		sed -n 's/.*cycles=\([1-9]\)/\1/p' | sort -u)
	rmdir $tracing/instances/truth
	echo >$tracing/kprobe_events
	echo $(($2 - $(lab-work clock-at "$cycles")))
}

# guest_boot CID [SMP [KERNEL_ARGUMENTS]]. If they are set, $vmm_wrapper runs the VMM, $vm_name names it, $cpu_flags
# follows its -cpu host, $vsock_device replaces vhost's, and $vmm_arguments is added.
guest_boot() {
	rm -f "/tmp/guest$1".*
	mkfifo "/tmp/guest$1.in" "/tmp/guest$1.out" "/tmp/guest$1.monitor.in" "/tmp/guest$1.monitor.out"
	# shellcheck disable=SC2086
	${vmm_wrapper:-} "qemu-system-$processor" -enable-kvm -cpu "host${exit_on_eoi:-}${cpu_flags:-}" -smp "${2:-2}" -m 512 \
		-nodefaults -display none -no-reboot -name "${vm_name:-guest$1},debug-threads=on" \
		-device "${vsock_device:-vhost-vsock-pci,guest-cid=$1}" ${vmm_arguments:-} \
		-serial "file:/lab/guest$1.console" -chardev "pipe,id=lab,path=/tmp/guest$1" $guest_machine \
		-monitor "pipe:/tmp/guest$1.monitor" \
		-kernel /vmlinuz -initrd /guest.cpio \
		-append "$guest_console quiet mitigations=off panic=-1 cryptomgr.notests ${3:-}" 2>"/lab/guest$1.vmm" &
	echo $! >"/tmp/guest$1.pid"
	guest_reply "$1"
	[ "$processor" = x86_64 ] || measure_offset "$1" >"/tmp/guest$1.offset"
}

# Under a wrapper that forks, the VMM is its child.
guest_pid() {
	local pid child
	pid=$(cat "/tmp/guest$1.pid")
	child=$(cut -d ' ' -f 1 "/proc/$pid/task/$pid/children" 2>/dev/null)
	echo "${child:-$pid}"
}

vcpu_threads() {
	grep -H '^CPU .*/KVM' /proc/"$(guest_pid "$1")"/task/*/comm | sort -k 2n | cut -d / -f 5
}

# vhost_net_thread CID: QEMU opens its networks before its other devices, whose threads have the same name.
vhost_net_thread() {
	grep -lx "vhost-$(guest_pid "$1")" /proc/[0-9]*/task/*/comm | cut -d / -f 5 | sort -n | head -n 1
}

# network_up CID: the host is 10.0.0.1, and the guest that was booted with $network is 10.0.0.2.
network_up() {
	ifconfig tap0 10.0.0.1
	in_guest "$1" "ifconfig eth0 10.0.0.2"
}

# monitor CID COMMAND: tell the VMM.
monitor() {
	echo "$2" >"/tmp/guest$1.monitor.in"
}

guest_kill() {
	kill -KILL "$(guest_pid "$1")"
	wait "$(cat "/tmp/guest$1.pid")" 2>/dev/null || true
	rm "/tmp/guest$1".*
}

# without_kvmclock [FACTOR]: kernel arguments that give a guest a filled perf page, with the TSC's
# frequency times FACTOR.
without_kvmclock() {
	awk -v factor="${1:-1}" '/MHz/ { printf "no-kvmclock tsc=reliable tsc_early_khz=%d", $4 * 1000 * factor; exit }' \
		/proc/cpuinfo
}

# agent_start CID [COMMAND]: replace the guest's agent.
agent_start() {
	in_guest "$1" "killall -q -KILL trace-cmd && sleep 1; \
		${2:-tracesync agent} >/tmp/agent.log 2>&1 & \
		until [ \"\$(cut -d ' ' -f 1 /proc/\$!/syscall)\" = $accept_syscall ]; do sleep 0.2; done"
}

# agent_fix DIRECTORY: what this trace-cmd's agent needs at the end of LD_PRELOAD.
agent_fix() {
	! trace-cmd | grep -q 'version 3\.3\.[01] ' || echo ":$1/tracesync-agent-fix.so"
}

# workload_start CID: short-lived tasks on every CPU, at no fixed period.
workload_start() {
	in_guest "$1" "lab-work wake >/dev/null 2>&1 &"
}

# truth CID: for each vCPU in order, its thread, its offset, and any TSC scaling ratio.
truth() {
	local vcpu number=0 thread
	for thread in $(vcpu_threads "$1"); do
		vcpu=$(echo /sys/kernel/debug/kvm/"$(guest_pid "$1")"-*/vcpu$number)
		echo "$thread" "$(cat "/tmp/guest$1.offset" "$vcpu/tsc-offset" "$vcpu/tsc-scaling-ratio" 2>/dev/null | xargs)"
		number=$((number + 1))
	done
}

without_debugfs() {
	unshare -m sh -c 'mount -t tmpfs none /sys/kernel/debug/kvm && exec "$@"' - "$@"
}

# recording NAME COMMAND...: run a recorder in /lab/NAME and keep its output, status and truth.
# It writes to memory first, since 9p is slow enough to lose events.
recording() {
	local name=$1 pid_file cid status=0
	shift
	echo "lab: $name"
	mkdir -p "/tmp/$name" "/lab/$name"
	(cd "/tmp/$name" && "$@") >"/lab/$name/output" 2>&1 || status=$?
	echo "$status" >"/lab/$name/status"
	for pid_file in /tmp/guest*.pid; do
		cid=${pid_file#/tmp/guest}
		truth "${cid%.pid}" >"/lab/$name/truth-${cid%.pid}" 2>/dev/null || true
	done
	{ find /sys/kernel/tracing/instances -mindepth 1 -maxdepth 1 ! -name watch && pidof trace-cmd; } \
		>"/lab/$name/leftovers" || true
	cp -r "/tmp/$name/." "/lab/$name/"
	rm -rf "/tmp/${name:?}"
}

# without_symbols CID: reading kernel symbols takes most of an emulated recording's time.
# The host keeps those of the timers that refill CPU quotas, except in Bochs, where even that is slow.
without_symbols() {
	local hide="head -n 20 /proc/kallsyms >/tmp/kallsyms; mount --bind /tmp/kallsyms /proc/kallsyms"
	if [ ! -f /tmp/kallsyms ]; then
		[ -n "${LAB_DISK:-}" ] || grep -m 2 -A 1 -E ' sched_(cfs|rt)_period_timer$' /proc/kallsyms >/tmp/timers
		sh -c "$hide"
		grep -sv '^--' /tmp/timers >>/tmp/kallsyms || true
	fi
	in_guest "$1" "$hide"
}

# guest_up CID [SMP [KERNEL_ARGUMENTS]]: a guest with an agent and something to trace.
guest_up() {
	guest_boot "$@"
	without_symbols "$1"
	agent_start "$1"
	workload_start "$1"
}

# record_blind NAME ARGUMENT...: record with event order withheld, so that it can be the judge.
# The summary goes to summary.json; $wrapper, if set, runs the recorder.
record_blind() {
	local name=$1
	shift
	# shellcheck disable=SC2086
	recording "$name" ${wrapper:-} sh -c 'exec "$@" >summary.json' - \
		tracesync record --json --method kvm,ptp_kvm,exits,roundtrip "$@"
}

# pick LOW HIGH: set $picked to the seed's next number in that range.
pick() {
	seed=$(((${seed:-1} * 1103515245 + 12345) % 2147483648))
	picked=$(($1 + seed / 256 % ($2 - $1 + 1)))
}

# incident NAME SCRIPT [RECORD_OPTION...]: a plain recording of guest 3 while SCRIPT runs in the host.
# What SCRIPT prints, which is its truth, goes to NAME/measured.
incident() {
	local name=$1 script=$2
	shift 2
	recording "$name" tracesync record "$@" -A 3 sh -c ". /host.sh; { $script; } >measured"
}

# midway ACTION: a command for the recorder to run, with ACTION in its middle.
midway() {
	echo ". /host.sh; sleep 1.5; $1; sleep 1.5"
}

# armed COUNT: wait until the watch in this directory has been armed that many times, or has ended.
armed() {
	while [ "$(grep -c 'waiting for a trigger' messages)" -lt "$1" ] && kill -0 "$watch_pid" 2>/dev/null; do
		sleep 0.3
	done
}

watch_with() {
	local script=$1 status=0 watchdog
	shift
	: >messages
	tracesync watch "$@" 2>messages &
	watch_pid=$!
	(sleep "${watch_limit_s:-600}" && kill -KILL "$watch_pid") >/dev/null 2>&1 &
	watchdog=$!
	armed 1
	eval "$script" >measured
	wait "$watch_pid" || status=$?
	kill "$watchdog" 2>/dev/null
	cat messages
	return "$status"
}

# watching NAME SCRIPT WATCH_ARGUMENT...: run SCRIPT once a watch is armed, and wait for its end.
watching() {
	local name=$1
	shift
	recording "$name" watch_with "$@"
}

# What watch may touch in a machine's tracefs.
tracefs_state="cd /sys/kernel/tracing; ls instances; grep -sv '^#' synthetic_events events/ftrace/print/trigger tracing_on set_event; true"

# both_states [CID]
both_states() {
	sh -c "$tracefs_state"
	in_guest "${1:-3}" "$tracefs_state"
}

# mark CID TEXT
mark() {
	in_guest "$1" "echo $2 >/sys/kernel/tracing/trace_marker"
}

# late_cyclictest CID HOG DELAY_MS [OPTIONS]: a FIFO hog on the host stalls cyclictest in the guest.
# $hog_wrapper, if set, runs the hog. $hog_ms is its length; the default suits the counted lab.
late_cyclictest() {
	# The guest's own RT throttling would make a spike that nobody injected.
	in_guest "$1" "echo -1 >/proc/sys/kernel/sched_rt_runtime_us"
	${hog_wrapper:-} lab-incident "$2" hog "${hog_ms:-20}" "$3" &
	in_guest "$1" "cyclictest -q -p 95 -i 2000 -D $(($3 / 1000 + 2)) ${4:-} 2>/dev/null"
}
