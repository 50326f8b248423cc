# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck disable=SC2016

# shellcheck disable=SC2034
counted=1
# shellcheck disable=SC2034
extras="cyclictest static_agent"
on_mark="--mark threshold -A 3"
breaks="-b 10000 --tracemark"

triggers() {
	watching needle "sleep 40; mark 3 'a needle here'" --mark needle -o kept -A 3
	watching host-marks 'echo pin one >/sys/kernel/tracing/trace_marker; armed 2; kill -USR1 $watch_pid; armed 3
		in_guest 3 "lab-incident target naps 1000 10"' --mark pin --count 3 --json -o kept -A 3 \
		--on 'sched_process_exit if comm == "other"' --on 'sched_process_exit if comm == "target"'
	recording again sh -c 'tracesync watch -A 3 sleep 1 && sha256sum *.dat >sums && tracesync watch -A 3 sleep 1'
	recording no-event tracesync watch -A 3 -e no_such_event
}

spikes() {
	in_guest 3 "killall lab-work"
	pick 12000 15000
	# shellcheck disable=SC2086
	watching hog "late_cyclictest 3 hog-${picked:?} $picked '$breaks'" -b 256 --keep 1s $on_mark
	echo "hog-$picked" >hog/culprit
	watching wakeup "late_cyclictest 3 other-hog 2000" --wakeup cyclictest:10ms -A 3
	# shellcheck disable=SC2086
	watching unseen "mark 3 'hit latency threshold \(9000000 \> 1\)'" $on_mark
	guest_up 4 1
	in_guest 4 "killall lab-work"
	# shellcheck disable=SC2086
	watching two "late_cyclictest 4 third-hog 3000 '$breaks'" --keep 1s $on_mark -A 4
	guest_kill 4
}

# It has neither trace-cmd nor a C library; the shell is static too.
bare_guest() {
	in_guest 3 "killall -q -KILL trace-cmd; mkdir -p /bare/proc /bare/sys /bare/dev; cp /usr/local/bin/tracesync-agent /bare/; \
		for directory in proc sys dev; do mount --rbind /\$directory /bare/\$directory; done"
	agent_start 3 "chroot /bare /tracesync-agent"
	# shellcheck disable=SC2086
	watching static "late_cyclictest 3 fourth-hog 3000 '$breaks'" --keep 1s $on_mark
	workload_start 3
	recording record tracesync record -A 3 -e irq lab-work linger 3
}

inside() {
	guest_up 3
	both_states >state-before
	triggers
	both_states >state-after
	spikes
	bare_guest
}

checks_exact() {
	tracesync check --json "$1/trace.dat" >"$1/check.json" && json_holds "$1/check.json" \
		'all(.guests[]; .verdict == "in sync" and .error_min_ns == 0 and .error_max_ns == 0)'
}

judge() {
	expect "a guest's marker ends a watch" status_is needle 0
	cp needle/kept/* needle/
	expect "check calls it exact" checks_exact needle
	expect "it has KVM's offsets" is_exact needle
	expect "stock trace-cmd shows it in place" none_misplaced needle
	trace-cmd report -i needle/trace.dat -i needle/trace-3.dat >needle/report
	expect "the marker is in it" has needle/report "a needle here"
	expect "it reaches back far enough" lacks needle/output "less than --keep"
	expect "three triggers give three captures" equal "$(sed '/^tracesync: /d' host-marks/output |
		jq -r '.capture | "\(.directory) \(.machine) \(.trigger)"')" \
		"$(printf '%s\n' 'kept/1 host the marker "pin one"' "kept/2 host SIGUSR1" "kept/3 3 the event sched:sched_process_exit")"
	expect "the last is exact too" checks_exact host-marks/kept/3
	expect "the end of a command is a trigger" has again/output "Trigger on the host: the end of sleep"
	expect "a second capture goes beside the first" checks_exact again/1
	expect "and leaves that as it was" env -C again sha256sum --quiet -c sums
	expect "an unknown event is an error" status_is no-event 2
	expect "that names it" has no-event/output "guest 3: .*no event no_such_event"
	expect "nothing stays behind" diff state-before state-after
	expect "cyclictest's marker leads to the hog" names_hog hog "$(cat hog/culprit)"
	expect "after the buffers have wrapped many times" has_wrapped hog/trace.dat 4
	expect "so does a late wakeup" names_hog wakeup other-hog
	expect "which is not doubted" lacks wakeup/output "the trigger tells of"
	expect "but a trigger that no wakeup fits is" has unseen/output "the trigger tells of 9.00 s"
	expect "the hog is named with two guests" names_hog two third-hog
	expect "which are both exact" checks_exact two
	expect "and with the static agent" names_hog static fourth-hog
	expect "record uses that agent" in_place record
	expect "and says so" has record/output "guest 3 has no trace-cmd that takes the plugin"
	expect "exactly" is_exact record
}
