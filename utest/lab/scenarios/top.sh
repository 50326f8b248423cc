# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# top with three VMs and no agent, judged by schedstat and cpu.stat; and its screen, under tmux.

# shellcheck disable=SC2034
counted=1 extras=tmux

cgroups=/sys/fs/cgroup

waited_ns() {
	cut -d ' ' -f 2 "/proc/$(vcpu_threads 3)/schedstat"
}

throttled_ns() {
	echo "$(sed -n 's/^throttled_usec //p' $cgroups/vm/cpu.stat)000"
}

# measure NAME SCRIPT UNDO: the incident lies within top's time, so that the counters around it are the truth.
measure() {
	mkdir "$1"
	echo "$(waited_ns) $(throttled_ns)" >"$1/truth"
	tracesync top --json --interval 500ms --count 3 --metrics "/tmp/$1.prom" >/tmp/tables &
	until [ "$(cut -d ' ' -f 1 /proc/$!/syscall)" = 7 ]; do usleep 5000; done
	top_pid=$!
	eval "$2"
	until [ "$(wc -l </tmp/tables)" -ge 2 ]; do usleep 10000; done
	eval "$3"
	wait $top_pid
	echo "$(waited_ns) $(throttled_ns)" >>"$1/truth"
	cp /tmp/tables "$1/"
	cp -p "/tmp/$1.prom" "$1/tracesync.prom"
}

# shows NAME PATTERN: keep the screen, once it has that.
shows() {
	for _ in $(seq 60); do
		tmux capture-pane -p >"$1"
		! grep -qE "$2" "$1" || break
		usleep 100000
	done
}

drive_screen() {
	export LC_ALL=C.utf8
	mkdir /dev/pts /tmp/screen
	mount -t devpts devpts /dev/pts
	tmux new -d -x 80 -y 24 -c /tmp/screen "stty -g >before; echo earlier text; tracesync top --interval 500ms; echo status \$?; stty -g >after; sleep 1000"
	tmux set status off
	shows table.txt '^web.*host task: backup'
	tmux capture-pane -p -e >table.ansi
	tmux send-keys Enter
	shows details.txt 'Findings in'
	tmux resize-window -x 60 -y 12
	tmux send-keys End
	shows resized.txt 'qemu-system'
	tmux send-keys s
	shows saved.txt 'Saved'
	tmux send-keys q
	shows ended.txt 'status'
	tmux kill-server
	cp -r /tmp/screen .
}

# A quarter of the CPU, in turns of 2 ms.
hog() {
	lab-spike backup 90 task 2000 "$1" 8000 1 /dev/null
	kill -USR1 "$(tail -n 1 /tmp/actors)"
}

end_hog() {
	kill -KILL "$(tail -n 1 /tmp/actors)"
}

inside() {
	mount -t cgroup2 none $cgroups
	echo +cpu >$cgroups/cgroup.subtree_control
	mkdir $cgroups/vm
	vm_name=web guest_boot 3 1 tsc=reliable
	guest_pid 3 >$cgroups/vm/cgroup.procs
	vm_name=db guest_boot 4 1 tsc=reliable
	vm_name=$(printf 'idle"\033[2J') guest_boot 5 1 tsc=reliable
	sh -c "${tracefs_state:?}" >before
	in_guest 3 "lab-incident app naps 900 600000 >/dev/null 2>&1 &"

	measure hog "hog 1000" end_hog
	measure quota "echo 1000 100000 >$cgroups/vm/cpu.max" "echo max >$cgroups/vm/cpu.max"
	lab-incident lab fifo "$(vcpu_threads 4)" 50
	in_guest 4 "lab-spike batch 90 task 2000 1000 8000 1 /dev/null"
	# shellcheck disable=SC2016
	measure neighbour "in_guest 4 'kill -USR1 \$(cat /tmp/actors)'" "in_guest 4 'kill -KILL \$(cat /tmp/actors)'"

	tracesync top --interval 200ms >plain &
	sleep 0.7
	guest_kill 4
	sleep 0.5
	kill -KILL $!
	wait $! || true
	ls /sys/kernel/tracing/instances >after-kill
	hog 4000
	drive_screen
	end_hog
	sh -c "$tracefs_state" >after
}

# leads_top NAME CAUSE CULPRIT: in the second table.
leads_top() {
	jq -s '.[1]' "$1/tables" >"$1/second.json"
	json_holds "$1/second.json" ".vms | length == 3 and (.[0] | .name == \"web\" and
		(.findings[0] | .cause == \"$2\" and .name == \"$3\" and .certain))"
}

# agrees NAME COLUMN: all that the victim lost, against the growth of that counter.
agrees() {
	jq -s '[.[].vms[] | select(.name == "web").lost_ns] | add' "$1/tables" >"$1/lost"
	awk -v column="$2" -v lost="$(cat "$1/lost")" '{ truth = $column - truth }
		END { print lost " ns against " truth; exit !(lost > 0.95 * truth && lost < 1.05 * truth) }' "$1/truth"
}

# It is told to listen on the loopback address, on a port that the kernel chooses.
is_served() {
	local address
	prometheus-node-exporter --collector.disable-defaults --collector.textfile --collector.textfile.directory=hog \
		--web.listen-address=127.0.0.1:0 >exporter.log 2>&1 &
	for _ in $(seq 100); do
		address=$(sed -n 's/.*Listening on.* address=//p' exporter.log)
		[ -z "$address" ] || break
		sleep 0.1
	done
	curl -s --noproxy '*' "http://$address/metrics" >served
	kill $!
	has served '^node_textfile_scrape_error 0' && has served '^tracesync_vm_lost_seconds_total.cause="host task",vm="web"'
}

judge() {
	expect "a hog's victim is the first row" leads_top hog "host task" backup
	expect "and a quota's" leads_top quota throttled "CPU 0/KVM"
	expect "and a noisy neighbour's" leads_top neighbour "other VM" db
	for incident in hog quota neighbour; do
		expect "$incident: the lost time is schedstat's" agrees $incident 1
	done
	expect "quota: and cpu.stat's" agrees quota 2
	expect "an idle VM loses none, but for a timer that meets the hog" json_holds hog/second.json \
		'(.vms[] | select(.name | test("^idle")).lost_ns) < .interval_ns / 100'
	expect "the metrics put that time down to the hog" has hog/tracesync.prom '^tracesync_vm_lost_seconds_total.vm="web",cause="host task". 0.[1-9]'
	expect "they follow Prometheus's rules" eval 'promtool check metrics <hog/tracesync.prom'
	expect "so do the alerts" promtool check rules "${top:?}/cli/tracesync-alerts.yml"
	expect "node_exporter serves them" is_served
	expect "they are readable by the exporter" equal "$(stat -c %a hog/tracesync.prom)" 644
	expect "a VM that ends leaves the plain tables" eval "has plain '^3 VMs' && has plain '^2 VMs'"
	expect "a name stays text" eval "has plain '^idle\" \\[2J' && lacks plain \$'\\e'"
	expect "the screen has the table, in 80 columns" has table.txt '^web +1 +[0-9.]+ +[0-9.]+ ms +[0-9]+  host task: backup'
	expect "and a help line" has table.txt 'q quit'
	expect "a row opens" eval "has details.txt '^1. The host task backup' && has details.txt '^CPU 0/KVM|^EXIT'"
	expect "it follows a resize, and scrolls" eval "has resized.txt '^qemu-system' && equal \"\$(sed -n '12s/ .*//p' resized.txt)\" Esc"
	tracesync explain --json --guest web screen/top-*.dat >saved.json
	expect "explain opens what it saved" json_holds saved.json '.episodes[0] | .name == "backup" and .certain'
	expect "q restores the terminal" eval "has ended.txt '^earlier text' && has ended.txt '^status 0' && cmp screen/before screen/after"
	expect "SIGKILL leaves an instance" has after-kill tracesync
	expect "which the next run clears, with its own" cmp before after
}
