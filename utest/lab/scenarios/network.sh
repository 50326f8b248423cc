# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Packets, judged by ping's own round trips.

# shellcheck disable=SC2034
counted=1 extras=iputils

# pings NAME COMMAND [RECORD_OPTION...]
pings() {
	local name=$1 command=$2
	shift 2
	recording "$name" tracesync record --profile net -A 3 "$@" sh -c "$command >/tmp/pings"
	round_trips </tmp/pings >"$name/round-trips"
}

round_trips() {
	sed -n 's/.*time=\([0-9.]*\) ms/\1/p'
}

# At shorter intervals, this ping spins.
timed_ping="iputils-ping -n -c 100 -i 0.012"
# shellcheck disable=SC2016
as_fifo='lab-incident lab fifo $$ 96;'

inside() {
	vmm_arguments="${network:?}" guest_boot 3 1 tsc=reliable
	without_symbols 3
	agent_start 3
	network_up 3
	ping -c 1 10.0.0.2 >/dev/null
	$timed_ping 10.0.0.2 | round_trips >untraced
	pings quiet "$timed_ping 10.0.0.2"
	pings quiet-again "$timed_ping 10.0.0.2"

	# QEMU's own virtio-net, with two queues, in a second VM that the host routes to.
	vmm_arguments="-netdev tap,id=net,ifname=tap1,script=no,downscript=no,vhost=off,queues=2
		-device virtio-net-pci,netdev=net,romfile=,mq=on,vectors=6" guest_boot 4 2 tsc=reliable
	without_symbols 4
	agent_start 4
	ifconfig tap1 10.0.1.1 netmask 255.255.255.0
	ifconfig tap0 netmask 255.255.255.0
	echo 1 >/proc/sys/net/ipv4/ip_forward
	in_guest 4 "ifconfig eth0 10.0.1.2 netmask 255.255.255.0; route add default gw 10.0.1.1"
	in_guest 3 "ifconfig eth0 netmask 255.255.255.0; route add default gw 10.0.0.1; ping -c 1 10.0.1.2" >/dev/null
	pings across ". /host.sh; in_guest 3 'ping -c 20 -i 0.005 10.0.1.2'" -A 4
	guest_kill 4

	# ping and the vCPU outrank the hog, and vhost does not.
	lab-incident lab fifo "$(vcpu_threads 3)" 95
	pings starved "$as_fifo lab-incident backup hog 20 20 & ping -c 40 -i 0.002 10.0.0.2"
	ifconfig tap0 txqueuelen 300
	cat /sys/class/net/tap0/statistics/tx_dropped >dropped-before
	pings flood "$as_fifo lab-incident backup hog 100 20 & ping -c 700 -i 0.0002 -W 1 10.0.0.2" -b 20000
	cat /sys/class/net/tap0/statistics/tx_dropped >dropped-after
}

# What explain shows of each round trip, in microseconds: from the request's start to the reply's end.
shown_round_trips() {
	tracesync explain --net --top 1000 --json "$1/trace.dat" | jq -r '.episodes | sort_by(.start_ns) | . as $all |
		range(length - 1) | select($all[.].kind == "inbound packet" and $all[. + 1].kind == "outbound packet") |
		($all[. + 1].start_ns + $all[. + 1].duration_ns - $all[.].start_ns) / 1000'
}

# The share in percent of ping's round trips that the packets account for, to within 10 % or 10 us.
agreeing() {
	shown_round_trips "$1" | paste - "$1/round-trips" | tee "$1/both" | awk '{ rest = $2 * 1000 - $1
		good += rest > -1 && (rest <= 10 || rest <= $2 * 100) } END { print int(100 * good / NR) }'
}

median_us() {
	sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int(NR / 2)] * 1000 }'
}

# blames_hog NAME: with the size of ping's worst round trip.
blames_hog() {
	tracesync explain --net --top 1000 --json "$1/trace.dat" >"$1/explanation.json"
	json_holds "$1/explanation.json" ".episodes[0] | .name == \"backup\" and .certain and
		(.duration_ns / 1e6 / $(sort -n "$1/round-trips" | tail -n 1) - 1 | fabs) < 0.15 and
		(.steps | max_by(.duration_ns).task | test(\"^vhost\"))"
}

# within_round_trips head|tail: ping's own socket drops some replies in between. Up to those, and
# after them, the nth packet in takes no longer than the nth round trip. Only one can be far
# shorter: that whose reply was on its way when the hog began.
within_round_trips() {
	local count=100
	[ "$1" = tail ] || count=$(awk '$1 > 50 { count = NR; if (++slow == 3) exit } END { print count }' flood/round-trips)
	# shellcheck disable=SC2046
	tracesync explain --net --top 1000 --json $(jq -r --arg part "$1" '.episodes[0].start_ns / 1e9 + 0.001 |
		if $part == "head" then "--end=\(.)" else "--start=\(.)" end' flood/explanation.json) flood/trace.dat |
		jq '[.episodes[] | select(.kind == "inbound packet")] | sort_by(.start_ns)[].min_duration_ns' |
		"$1" -n "$count" >"flood/$1"
	"$1" -n "$count" flood/round-trips | paste "flood/$1" - |
		awk '{ longer += $1 > $2 * 1e6; far_shorter += $1 < $2 * 1e5 } END { exit longer || far_shorter > 1 }'
}

# crosses GUEST: it has both halves of each of the 20 round trips.
crosses() {
	tracesync explain --net --guest "$1" --top 1000 --json across/trace.dat >across/explanation.json
	json_holds across/explanation.json "[.episodes[] | select(.min_duration_ns < $(sort -n across/round-trips | tail -n 1) * 1e6)] |
		group_by(.kind) | length == 2 and all(length >= 20)"
}

judge() {
	echo "A round trip takes $(median_us untraced) us untraced, and $(median_us quiet/round-trips) us with the profile."
	expect "the packets account for ping's round trips" test "$(agreeing quiet)" -ge 99
	expect "a starved vhost thread is named, with the hog and the size" blames_hog starved
	expect "a packet from one VM is followed to another, through QEMU's own device" eval 'crosses 3 && crosses 4'
	expect "under a flood, the hog is named too" blames_hog flood
	expect "the drops are the tap's own count" has flood/explanation.json "\"$(($(cat dropped-after) - $(cat dropped-before))) packets were dropped at a full ring.*backup"
	expect "the packets before and after the drops are each paired with their own" eval 'within_round_trips head && within_round_trips tail'
	expect "two quiet runs pass" tracesync compare --net --fail-over 20 quiet quiet-again
	expect "and the starved one does not" equal "$(tracesync compare --net --fail-over 20 quiet starved >/dev/null; echo $?)" 1
}
