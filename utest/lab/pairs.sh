# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Records the pairs in utest/data/real: scripts/lab run utest/lab/pairs.sh DIR

# pair NAME SECONDS
pair() {
	recording "$1" tracesync record -A 3 -e sched_switch -e sched_waking -e irq_vectors \
		-e hrtimer_start -e hrtimer_expire_entry -e cpu_idle sleep "$2"
}

guest_boot 3 2 tsc=reliable
without_symbols 3
agent_start 3
in_guest 3 "lab-work spin spinner &"
pair ticking 1
in_guest 3 "killall lab-work spinner; true"
pair idle 3
workload_start 3
pair waking 0.7
guest_kill 3

guest_boot 4 1 tsc=reliable
workload_start 4
guest_up 3 3 tsc=reliable
pair neighbour 0.7
