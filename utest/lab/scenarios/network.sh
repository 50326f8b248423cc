# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Packets, judged by ping's own round trips.

# shellcheck disable=SC2034
counted=1

# pings NAME COUNT INTERVAL [SCRIPT]: SCRIPT runs first, within the recording.
pings() {
	recording "$1" tracesync record --profile net -A 3 sh -c "${4:-} ping -c $2 -i $3 10.0.0.2 >/tmp/pings"
	sed -n 's/.*time=\([0-9.]*\) ms/\1/p' /tmp/pings >"$1/round-trips"
}

inside() {
	vmm_arguments=${network:?} guest_boot 3 1 tsc=reliable
	without_symbols 3
	agent_start 3
	network_up 3
	ping -c 1 10.0.0.2 >/dev/null
	ping -c 100 -i 0.002 10.0.0.2 | sed -n 's/.*time=\([0-9.]*\) ms/\1/p' >untraced
	pings quiet 100 0.002
	pings quiet-again 100 0.002
	# ping and the vCPU outrank the hog, and vhost does not.
	lab-incident lab fifo "$(vcpu_threads 3)" 95
	pings starved 40 0.002 "lab-incident lab fifo \$\$ 96; lab-incident backup hog 20 20 &"
}

# What explain shows of each round trip, in microseconds: from the request's start to the reply's end.
shown_round_trips() {
	tracesync explain --net --top 1000 --json "$1/trace.dat" | jq -r '.episodes | sort_by(.start_ns) | . as $all |
		range(length - 1) | select($all[.].kind == "inbound packet" and $all[. + 1].kind == "outbound packet") |
		($all[. + 1].start_ns + $all[. + 1].duration_ns - $all[.].start_ns) / 1000'
}

# The rest of a round trip is ping's own way through the host. This is the share in percent of the
# round trips whose rest is positive, and at most 10 % or 10 us over the median.
agreeing() {
	shown_round_trips "$1" | paste - "$1/round-trips" | awk '{ print $2 - $1 / 1000, $2 }' >"$1/rests"
	awk -v usual="$(median_us "$1/rests")" '{ off = $1 * 1000 - usual
		good += $1 > 0 && (off <= 10 || off <= $2 * 100) } END { print int(100 * good / NR) }' "$1/rests"
}

median_us() {
	sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int(NR / 2)] * 1000 }'
}

judge() {
	echo "A round trip takes $(median_us untraced) us untraced, and $(median_us quiet/round-trips) us with the profile."
	expect "the packets account for ping's round trips, but for its own time" test "$(agreeing quiet)" -ge 99
	tracesync explain --net --json starved/trace.dat >starved/explanation.json
	expect "a starved vhost thread is named, with the hog and the size" json_holds starved/explanation.json ".episodes[0] |
		.name == \"backup\" and .certain and (.duration_ns / 1e6 / $(sort -n starved/round-trips | tail -n 1) - 1 | fabs) < 0.15 and
		(.steps | max_by(.duration_ns).task | test(\"^vhost\"))"
	expect "two quiet runs pass" tracesync compare --net --fail-over 20 quiet quiet-again
	expect "and the starved one does not" equal "$(tracesync compare --net --fail-over 20 quiet starved >/dev/null; echo $?)" 1
}
