# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
matrix="amd:5.10 amd:6.12 amd:newest"
# shellcheck disable=SC2034
counted=1
# shellcheck disable=SC2034
extras=cyclictest

inside() {
	uname -r >release
	guest_up 3
	recording defaults tracesync record -A 3 lab-work linger 2
	wrapper=without_debugfs record_blind hidden -A 3 sleep 1
	both_states >state-before
	watching watch "sleep 2; mark 3 'a needle'" --mark needle -A 3
	watching wakeup "kill -0 \$watch_pid && late_cyclictest 3 hog 2000; true" --wakeup cyclictest:10ms -A 3
	sleep 2
	both_states >state-after
}

judge() {
	expect "on $(cat release), the default recording is exact" is_exact defaults
	expect "its events are in place" in_place defaults
	expect "it has a full vCPU map" has_full_map defaults
	expect "without debugfs, the truth is inside the interval" truth_is_inside hidden
	expect "watch sees a marker" has watch/output 'Trigger on guest 3: the marker "a needle"'
	expect "and is exact" is_exact watch
	expect "it sees a late wakeup, or says what the kernel lacks" has wakeup/output \
		"Trigger on guest 3: cyclictest woke up late|lacks CONFIG_HIST_TRIGGERS, which --wakeup needs"
	expect "and leaves nothing" diff state-before state-after
}
