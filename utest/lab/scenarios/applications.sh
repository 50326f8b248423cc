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
	recording "$name" tracesync record --notimeout "$@" -A 3 sh -c \
		". /host.sh; in_guest 3 'cd /tmp/logs && lab-app'; mkdir journals; ln trace.dat.tracesync/* journals"
	in_guest 3 "lttng -q destroy; tracesync clocks --json >/tmp/logs/clocks.json"
	guest_fetch 3 /tmp/logs "$name"
}

samples() {
	recording "$1" tracesync record --notimeout -A 3 sh -c \
		". /host.sh; in_guest 3 'perf record -q -a -e cpu-clock -F 100 --no-bpf-event -B -N -o /tmp/perf.data sleep 2'"
	in_guest 3 "rm -rf /tmp/logs; mkdir /tmp/logs; perf script --ns -i /tmp/perf.data >/tmp/logs/samples 2>/dev/null"
	guest_fetch 3 /tmp/logs "$1"
}

inside() {
	guest_up 3
	in_guest 3 "lttng-sessiond --daemonize --no-kernel"
	application empty
	application empty-local -C local
	samples empty-perf
	record_blind stepped -A 3 sh -c "$(midway "in_guest 3 'date -s @1900000000'")"
	recording alone tracesync record -e sys_enter_sync sh -c 'lab-work now >before; sync; lab-work now >after'
	guest_kill 3
	guest_up 3 2 "$(without_kvmclock)"
	in_guest 3 "lttng-sessiond --daemonize --no-kernel"
	application filled
	application filled-local -C local
	samples filled-perf
}

# between_markers NAME CLOCK FILE: by the markers' times as stock trace-cmd prints them.
between_markers() {
	tracesync report --json --events "3:$2:$1/$3" "$1/trace.dat" >"$1/report.json" || return
	jq -r '.events[] | select(has("own_pid")) | "\(.text | scan("stamp ([0-9]+)")[0]) \(.time_ns) \(.task) \(.pid)"' \
		"$1/report.json" | gawk -M '
		FILENAME == ARGV[1] {
			if (match($0, /lab-app-([0-9]+) .* ([0-9]+)\.([0-9]+): print: .* (before|after) ([0-9]+)/, m)) {
				time[m[4], m[5]] = (m[2] m[3]) + 0
				pid = m[1]
			}
			next
		}
		{ good += time["before", $1] < $2 + 0 && $2 + 0 < time["after", $1] && $3 == "lab-app" && $4 == pid }
		END { print good + 0 " of " FNR; exit good != 60 || FNR != 60 }' <(trace-cmd report -t -i "$1/trace-3.dat") -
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
