# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What the scripts of scripts/incidents call in the lab's host. The victim's guest has the CID 3.

cgroups=/sys/fs/cgroup
mount_cgroups="mount -t cgroup2 none $cgroups; echo +cpu +memory >$cgroups/cgroup.subtree_control"

# Reading all symbols would take most of a recording's time. Each keeps the next, which ends it.
keep_symbols="grep -A 1 -E ' (hrtimer_wakeup|posix_timer_fn|timerfd_tmrproc|it_real_fn|.*_period_timer|dl_task_timer|tick_(sched_timer|nohz_handler)|.*spin_lock_slowpath|kvm_wait|smp_call_function_many_cond|native_(safe_halt|write_msr)|poll_idle)$' /proc/kallsyms |
	grep -v '^--' >/tmp/kallsyms; mount --bind /tmp/kallsyms /proc/kallsyms"
keep_symbols=$(echo "$keep_symbols" | tr -d '\n')

# Ask every actor for its log, and wait until all have ended.
# shellcheck disable=SC2016
dismiss_actors='touch /tmp/actors; for pid in $(cat /tmp/actors); do kill -USR2 $pid; while grep -qs "^State:.[RSD]" /proc/$pid/status; do usleep 2000; done; done; : >/tmp/actors'

# incidents_boot VM_NAME VCPUS KERNEL_ARGUMENTS BACKEND_LATENCY_NS
# Its disks are a fast one with an I/O thread, one with a slow backend, and a slow device of the host's.
incidents_boot() {
	sh -c "$mount_cgroups; $keep_symbols"
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	echo 0 >/proc/sys/vm/page-cluster
	rmmod null_blk
	insmod /modules/null_blk.ko nr_devices=2 gb=1 memory_backed=1 irqmode=2 completion_nsec=2000000
	mkswap /dev/nullb0 >/dev/null
	mkdir $cgroups/vm $cgroups/other
	# The emulator counts each byte of a string instruction, so the guest would take 4 us to clear a page.
	cpu_flags=${cpu_flags:-},-erms,-fsrm
	vm_name=$1 vmm_wrapper="in_cgroup vm" vmm_arguments="${network:?} -object iothread,id=disk
		-drive if=none,id=fast,driver=null-co,read-zeroes=on -device virtio-blk-pci,drive=fast,iothread=disk
		-drive if=none,id=slow,driver=null-co,read-zeroes=on,latency-ns=$4 -device virtio-blk-pci,drive=slow
		-drive if=none,id=host,format=raw,file=/dev/nullb1,cache=none -device virtio-blk-pci,drive=host
		-device virtio-balloon-pci" \
		guest_boot 3 "$2" "tsc=reliable clocksource=tsc iomem=relaxed irqaffinity=0 $3"
	cat /tmp/guest3.monitor.out >/dev/null &
	in_guest 3 "taskset -p 1 1 >/dev/null; $mount_cgroups; mkdir $cgroups/box; $keep_symbols"
	agent_start 3
	network_up 3
	in_guest 3 "lab-incident server respond 0 0 >/dev/null 2>&1 &"
	vcpu_threads 3 >/tmp/vcpus
}

# in_cgroup NAME COMMAND...: it replaces this shell.
in_cgroup() {
	echo 0 >"$cgroups/$1/cgroup.procs"
	shift
	exec "$@"
}

# A second VM, which naps.
neighbour_boot() {
	vm_name=$1 guest_boot 4 1 tsc=reliable
}

start_redis() {
	in_guest 3 "redis-server --protected-mode no --save '' >/dev/null 2>&1 &"
	until redis-cli -h 10.0.0.2 ping >/dev/null 2>&1; do
		usleep 100000
	done
}

# Its log starts with the TSC at its start and at its end.
run_client() {
	local start
	start=$(lab-incident lab cycles 0 0)
	sh -c "lab-incident lab fifo \$\$ 80; exec ${client:?}" >/tmp/client.out
	echo "$start $(lab-incident lab cycles 0 0)" | cat - /tmp/client.out >/tmp/victim.log
	touch /tmp/finished
}

# set_vcpus PRIORITY: the others come before vCPU 0, which would otherwise wait for their IPIs for ever.
set_vcpus() {
	local thread priority=$1
	while read -r thread; do
		lab-incident lab fifo "$thread" "$priority"
		priority=$(($1 ? $1 + 1 : 0))
	done </tmp/vcpus
}

# perform VCPU_PRIORITY DURATION_MS SCRIPT: the command that is recorded. SCRIPT runs once the victim does.
perform() {
	# watch ends its command once a trigger has fired.
	trap "" TERM
	: >/tmp/performing
	# The shell may be on the vCPU that a FIFO sibling would starve, so it goes first.
	# shellcheck disable=SC2016
	in_guest 3 'read -r _ </tmp/actors && kill -USR1 $(cat /tmp/actors)' || true
	set_vcpus "$1"
	# shellcheck disable=SC2046
	[ ! -s /tmp/actors ] || kill -USR1 $(cat /tmp/actors)
	[ -z "${client:-}" ] || run_client &
	if [ -n "$3" ]; then
		usleep 80000
		eval "$3"
	fi
	usleep $((($2 + 60) * 1000))
	wait
	set_vcpus 0
	# One job can last far longer than was planned.
	[ -e /tmp/finished ] || in_guest 3 'until rm /tmp/finished 2>/dev/null; do usleep 20000; done'
	rm -f /tmp/finished /tmp/performing
}

count_faults() {
	cat /sys/kernel/debug/kvm/pf_taken
}

# run_incident SEED VCPU_PRIORITY DURATION_MS SCRIPT RECORDER...: leave the recording and the logs in /lab/SEED.
run_incident() {
	local seed=$1 status=0
	mkdir "/tmp/$seed"
	cd "/tmp/$seed" || return
	truth 3 >offsets
	count_faults >faults
	# shellcheck disable=SC2016
	perform_with="$2 $3" script=$4 && shift 4 && export perform_with script &&
		"$@" sh -c '. /host.sh; . /incidents.sh; perform $perform_with "$script"' >output 2>&1 || status=$?
	echo $status >status
	while [ -e /tmp/performing ]; do
		usleep 20000
	done
	count_faults >>faults
	sh -c "$dismiss_actors"
	nc -l -p 9 -e dd of=/tmp/logs.tar 2>/dev/null &
	in_guest 3 "$dismiss_actors; cd /tmp; touch none.log; rm -f agent.log; tar cf logs.tar *.log; rm *.log; nc 10.0.0.1 9 -e cat logs.tar"
	wait $! || true
	tar xf /tmp/logs.tar
	rm none.log
	mv /tmp/*.log . 2>/dev/null || true
	cd /lab || return
	cp -r "/tmp/$seed" "$seed.part"
	mv "$seed.part" "$seed"
	rm -r "/tmp/${seed:?}"
}
