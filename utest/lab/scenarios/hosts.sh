# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# with_stand_in RATIO COMMAND...: KVM's debugfs says that every offset is 0, at RATIO / 2^32.
with_stand_in() {
	local id=0 tid
	for tid in $(truth 3 | cut -d ' ' -f 1); do
		mkdir -p "/tmp/stand-in/1-1/vcpu$id"
		(cd "/tmp/stand-in/1-1/vcpu$id" && echo "$tid" >pid && echo 0 >tsc-offset &&
			echo "$1" >tsc-scaling-ratio && echo 32 >tsc-scaling-ratio-frac-bits)
		id=$((id + 1))
	done
	shift
	unshare -m sh -c 'mount --bind /tmp/stand-in /sys/kernel/debug/kvm && exec "$@"' - "$@"
}

inside() {
	guest_up 3
	wrapper="with_stand_in 4294967296" record_blind zero --method kvm -A 3 lab-work linger 2
	wrapper="with_stand_in 3435973837" record_blind scaled --method kvm -A 3 sleep 1
	wrapper="with_stand_in 4294967296" record_blind contradicted -A 3 lab-work linger 2

	lab-work spin load &
	first=$!
	lab-work spin load &
	record_blind loaded -A 3 sleep 6
	kill "$first" $!

	guest_kill 3
	tracesync agent --notimeout -N 127.0.0.1 -p 9000 >agent.out 2>&1 &
	sleep 2
	recording tcp sh -c 'exec tracesync record --json --no-default-events -C x86-tsc \
		-B own -e sched_waking -A 127.0.0.1:9000 -e sched_switch sleep 1 >summary.json'
	mv tcp/trace-127.0.0.1.dat tcp/trace-3.dat
	echo "0 0" >tcp/truth-3
	recording tcp-watch sh -c 'exec tracesync watch --json -C x86-tsc -A 3@127.0.0.1:9000 sleep 1 >summary.json'
	echo "0 0" >tcp-watch/truth-3
	kill $!
	tracesync agent -N 127.0.0.2 -p 9200 >picky.out 2>&1 &
	sleep 2
	recording stranger tracesync watch -A 127.0.0.1:9200 true
	kill $!
}

# shows_ratio NAME RATIO: stock trace-cmd shows raw * 2^32 / RATIO, to 3 cycles.
shows_ratio() {
	status_is "$1" 0 || return
	events "$1/trace-3.dat" --raw-ts | sort -s -n -k 1,1 >"$1/raw"
	events "$1/trace-3.dat" --ts2secs 1000000000 | sort -s -n -k 1,1 | paste "$1/raw" - |
		gawk -M -v ratio="$2" '{ error = $6 - int($2 * 2 ^ 32 / ratio); bad += error < -3 || error > 3 }
			END { exit bad || NR < 100 }'
}

judge() {
	expect "an offset of exactly 0 gets a table" json_holds zero/summary.json '.guests[0].synchronized'
	expect "an offset of exactly 0 is shown" shows_ratio zero 4294967296
	expect "a scaled TSC is shown with the ratio inverted" shows_ratio scaled 3435973837
	expect "false numbers in debugfs are contradicted" has contradicted/summary.json "kvm evidence contradicts"
	expect "and events are in place all the same" in_place contradicted
	tracesync sync zero/trace.dat >zero/sync.out
	expect "event order overrules numbers that put the events beyond the host's trace" in_place zero
	expect "under heavy load, events are in place" in_place loaded
	expect "over TCP, only round trips are used" json_holds tcp/summary.json '.guests[0].sources | keys == ["roundtrip"]'
	expect "watch works over TCP" truth_is_inside tcp-watch
	expect "an agent refuses any other peer" has picky.out "refused 127.0.0.1, which is not 127.0.0.2"
	expect "which gets nothing" status_is stranger 2
	expect "over TCP, the truth is inside the interval" truth_is_inside tcp
}
