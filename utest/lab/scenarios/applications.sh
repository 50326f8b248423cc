# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
extras=applications
tables="monotonic realtime tsc perf trace"

# application NAME ARGUMENT...: record lab-app, which LTTng traces too, and fetch its logs.
application() {
	local name=$1
	shift
	in_guest 3 "rm -rf /tmp/logs; mkdir /tmp/logs; lttng -q create -o /tmp/logs/lttng && \
		lttng -q enable-channel -u --subbuf-size 16k c && lttng -q enable-event -u -c c 'lttng_ust_tracef:*' && \
		lttng -q add-context -u -t vtid && lttng -q start"
	recording "$name" tracesync record "$@" -A 3 sh -c \
		". /host.sh; in_guest 3 'cd /tmp/logs && lab-app'; mkdir journals; ln trace.dat.tracesync/* journals"
	in_guest 3 "lttng -q destroy; tracesync clocks --json >/tmp/logs/clocks.json"
	guest_fetch 3 /tmp/logs "$name"
}

samples() {
	recording "$1" tracesync record -A 3 sh -c \
		". /host.sh; in_guest 3 'perf record -q -a -e cpu-clock -F 100 --no-bpf-event -B -N -o /tmp/perf.data timeout 2 lab-work spin sampled'"
	in_guest 3 "rm -rf /tmp/logs; mkdir /tmp/logs; perf script --ns -i /tmp/perf.data >/tmp/logs/samples 2>/dev/null"
	guest_fetch 3 /tmp/logs "$1"
}

lttng_start() {
	in_guest 3 "lttng-sessiond --no-kernel >/dev/null 2>&1 & until lttng -q list 2>/dev/null; do sleep 1; done"
}

inside() {
	guest_up 3
	lttng_start
	application empty
	application empty-local -C local
	samples empty-perf
	record_blind stepped -A 3 sh -c "$(midway "in_guest 3 'date -s @1900000000'")"
	recording alone tracesync record -e sys_enter_sync sh -c 'lab-work now >before; sync; lab-work now >after'
	guest_kill 3
	guest_up 3 2 "$(without_kvmclock)"
	lttng_start
	application filled
	application filled-local -C local
	samples filled-perf
}

samples_land() {
	tracesync report --json --events "3:perf:$1/samples" "$1/trace.dat" |
		jq '[.events[] | select(has("own_pid"))] | { all: length, busy: map(select(.own_pid > 0)) | length,
			wrong: map(select(.pid != .own_pid)) | length }' >"$1/landed.json"
	jq -c . "$1/landed.json"
	json_holds "$1/landed.json" '.all > 200 and .busy > 20 and .wrong == 0'
}

host_stamps_enclose_sync() {
	local sync
	sync=$(events alone/trace.dat | awk '$3 == "sys_enter_sync" { print $2 }')
	cat alone/before alone/after | tracesync timeconv -i alone/trace.dat --from host:realtime --to host:report |
		tr -d . | awk -v sync="$sync" '{ time[NR] = $1 } END { exit !(time[1] < sync && sync < time[2] && time[2] - time[1] < 2e9) }'
}

judge() {
	for name in empty empty-local filled filled-local; do
		for clock in $tables; do
			expect "$name: $clock stamps are between their markers, and lab-app's" between_markers "$name" "$clock" "$clock"
		done
		expect "$name: LTTng events are between their markers, and lab-app's" between_markers "$name" monotonic lttng
	done
	expect "an empty perf page is explained" json_holds empty/clocks.json '.perf_page == null and all(.clocks[]; .known)'
	expect "a filled perf page is shown" json_holds filled/clocks.json '.perf_page.mult > 0 and all(.clocks[]; .known)'
	expect "perf samples land on their task, with an empty page" samples_land empty-perf
	expect "perf samples land on their task, with a filled page" samples_land filled-perf
	expect "a step of the wall clock is noticed" has stepped/summary.json "the wall clock stepped"
	expect "and only then" lacks empty/output "stepped"
	expect "the host's clocks are stored without any guest" host_stamps_enclose_sync
}
