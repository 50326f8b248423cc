# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# However record ends, tracefs is as it was, the host's trace is kept, and only its owner reads it.

# shellcheck disable=SC2034
counted=1

settings="cd /sys/kernel/tracing; ls instances; grep -v '^#' tracing_on trace_clock current_tracer set_event \
	set_event_pid trace_options events/irq/softirq_raise/filter events/sched/sched_switch/filter \
	events/sched/sched_switch/trigger; cat buffer_size_kb | sed 's/.*: //; s/)//'"
own_settings="cd /sys/kernel/tracing; echo mono >trace_clock; echo 'vec == 1' >events/irq/softirq_raise/filter; \
	echo 1 >events/sched/sched_process_exit/enable; echo 1 >options/sym-offset"

as_sudo() {
	SUDO_UID=1000 SUDO_GID=1000 "$@"
	status=$?
	stat -c '%a %u %n' trace* >modes
	return $status
}

# ending NAME COMMAND...: keep both machines' settings afterwards.
ending() {
	recording "$@"
	sh -c "$settings" >"$1/host-settings"
	in_guest 3 "while [ \$(pidof trace-cmd | wc -w) -gt 1 ]; do sleep 0.1; done; $settings" >"$1/guest-settings"
}

over_old_files() {
	: >trace.dat
	: >trace-3.dat
	chmod 644 trace.dat trace-3.dat
	as_sudo tracesync record -A 3 sh -c 'umask >umask; stat -c "%a" trace* | sort -u >modes-meanwhile'
}

# The workload kills trace-cmd, which is its parent.
crashing() {
	# shellcheck disable=SC2016
	tracesync record -b 2000 -e sched_switch -f 'prev_pid >= 0' -R stacktrace:3 -B extra -e irq -A 3 \
		sh -c 'sleep 1.5; kill -KILL $PPID'
}

inside() {
	guest_boot 3 1
	agent_start 3
	workload_start 3
	sh -c "$own_settings"
	in_guest 3 "$own_settings"
	sh -c "$settings" >host-settings
	in_guest 3 "$settings" >guest-settings

	mkdir /tmp/cgroup
	mount -t cgroup2 none /tmp/cgroup
	echo +cpu >/tmp/cgroup/cgroup.subtree_control
	mkdir /tmp/cgroup/vm
	guest_pid 3 >/tmp/cgroup/vm/cgroup.procs
	echo "10000 100000" >/tmp/cgroup/vm/cpu.max
	in_guest 3 "lab-work spin spinner >/dev/null 2>&1 & echo \$! >/tmp/spinner"
	recording slow tracesync record -A 3 sleep 1
	echo max >/tmp/cgroup/vm/cpu.max
	in_guest 3 "kill \$(cat /tmp/spinner)"
	without_symbols 3

	ending good over_old_files
	ending no-agent tracesync record -A 3:999 sleep 1
	ending crashed crashing
	ending after-crash tracesync record -A 3 sleep 0.2
	recording foreign sh -c 'echo precious >trace.dat; tracesync record -A 3 true'
}

judge() {
	expect "a guest with a tenth of a CPU is recorded" status_is slow 0
	expect "its offsets are exact" is_exact slow
	expect "the files are the sudo user's alone" equal "$(xargs <good/modes)" "600 1000 trace-3.dat 600 1000 trace.dat"
	expect "nobody else can read them meanwhile" lacks good/modes-meanwhile "[1-7].$|[1-7]$"
	expect "the command keeps the user's umask" has good/umask 022
	for name in good no-agent crashed after-crash; do
		expect "$name: the host's tracefs is as it was" diff host-settings "$name/host-settings"
		expect "$name: the guest's tracefs is as it was" diff guest-settings "$name/guest-settings"
		[ $name = crashed ] || expect "$name: nothing is left" left_nothing "$name"
	done
	expect "after a crash only the journal is left, for sync" equal "$(cat crashed/leftovers)" ""
	expect "the rescued trace names its clock" lacks crashed/output "from trace-cmd split"
	expect "without an agent, no file is left" equal "$(find no-agent -name 'trace*')" ""
	expect "a crash of trace-cmd is reported" has crashed/output "failed with status 137; the host's trace is kept"
	expect "stock trace-cmd reads the host's trace" test "$(events crashed/trace.dat | grep -c kvm_exit)" -gt 100
	expect "the agent serves the next recording" status_is after-crash 0
	expect "a file that is no trace is not replaced" equal "$(cat foreign/trace.dat foreign/status | xargs)" "precious 2"
}
