# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# explain, cut, and reading a window.

adds_up='(.episodes | length) > 0 and all(.episodes[]; ([.steps[].duration_ns] | add) == .duration_ns and
	all(.steps[]; .duration_ns > 0))'

# listed FILE...: what stock trace-cmd prints, whatever its columns' widths.
listed() {
	stock_report -N -t "${@/#/-i}" | sed -E 's/^ *([^ ]*\/)?//; s/  */ /g' | grep -F ': ' | grep -F '[' || true
}

# cut_is_part START END GUEST_FILE: it has every line of that span, and no line that the whole lacks.
cut_is_part() {
	rm -rf part
	tracesync cut --start "$1" --end "$2" -o part >out || return
	[ -e whole ] || listed trace.dat "$3" | sort >whole
	listed part/trace.dat "part/$3" | sort >kept
	gawk -M -v PREC=quad -v start="$1" -v end="$2" \
		'match($0, /\] ?([0-9]+\.[0-9]+):/, m) && m[1] + 0 >= start + 0 && m[1] + 0 <= end + 0' whole >wanted
	[ -s wanted ] && [ "$(wc -l <kept)" -lt "$(wc -l <whole)" ] &&
		equal "$(comm -13 whole kept | head -n 3)$(comm -23 wanted kept | head -n 3)" ""
}

# random_cuts GUEST_FILE: three, in the middle half of the recording.
random_cuts() {
	local first last start end
	read -r first last < <(tracesync analyze --json | jq -r '.guests[0] | "\(.start_ns) \(.end_ns)"')
	for _ in 1 2 3; do
		start=$((first + (last - first) / 4 + (last - first) * RANDOM / 65536))
		end=$((start + (last - first) / 10 + 100 * RANDOM))
		cut_is_part "${start::-9}.${start: -9}" "${end::-9}.${end: -9}" "$1" || return
	done
}

# survives_cut OPTION...: the first episode's own command keeps it as it is.
survives_cut() {
	local command essence='.episodes[0] | del(.command, .steps[].within_sync_error)'
	tracesync explain --json "$@" >whole.json
	read -ra command < <(jq -r '.episodes[0].command' whole.json)
	"${command[@]}" >out && tracesync explain --json "$@" "${command[7]}/trace.dat" >part.json &&
		diff <(jq "$essence" whole.json) <(jq "$essence" part.json) && rm -r "${command[7]}"
}

# With --tsc-khz the whole recording is read, and times in nanoseconds stay as they are.
window_is_whole() {
	tracesync "$@" >window 2>&1
	tracesync "$@" --tsc-khz 3000000 >all 2>&1
	[ "$(wc -l <all)" -gt 3 ] && diff <(sed 's/ --tsc-khz [0-9]*//' all) window
}

# bytes_read ARGUMENT...
bytes_read() {
	ASAN_OPTIONS=detect_leaks=0 strace -f -o calls -e trace=pread64 tracesync "$@" >/dev/null
	awk '{ sum += $NF } END { print sum }' calls
}

RANDOM=1
seed=0
for shape in vcpus=2 "vcpus=3 version=6" "big_endian=1 long_size=4" "loses_events=1 guest_instance=1" \
	"fast_path_per_mille=200 host_in_ns=1 guest_in_ns=1 drift_ppb=40000" has_sched_events=0; do
	# shellcheck disable=SC2086
	fresh seed=$((++seed)) has_wakeups=1 duration_ms=200 preempt_per_mille=30 $shape
	tracesync sync >out
	expect "with $shape, steps add up" answers "$adds_up" explain --top 200
	expect "and a random cut changes no shown time" random_cuts trace-g0.dat
done
expect "without the host's switches, no episode has a certain cause on the host" answers \
	'all(.episodes[]; .cause == "guest task" or (.certain | not))' explain --top 50
for pair in "${top:?}"/utest/data/real/*/; do
	cd "$(mktemp -d -p "${scratch:?}")" && cp "$pair"/* .
	expect "in the real recording $(basename "$pair"), steps add up" answers "$adds_up" explain --top 200
	expect "and a random cut changes no shown time" random_cuts trace-3.dat
	expect "and the first episode survives its cut" survives_cut
done
expect "a cut of an exact recording is exact" answers '.guests[0] | .verdict == "in sync" and
	.error_min_ns == 0 and .error_max_ns == 0' check part/trace.dat

for incident in "${top:?}"/utest/data/incidents/*/; do
	cd "$(mktemp -d -p "$scratch")" && cp "$incident"/* .
	read -r true_ns option <truth
	IFS='|' read -r cause name <culprit
	# shellcheck disable=SC2086
	expect "the lab's $(basename "$incident") is explained, to within 5 %" answers "$adds_up and (.episodes[0] |
		.cause == \"$cause\" and .name == \"$name\" and .certain and (.duration_ns / $true_ns - 1 | fabs) < 0.05)" explain $option
	expect "analyze agrees" answers ".guests[0].findings[0] | .cause == \"$cause\" and .name == \"$name\"" analyze
	# shellcheck disable=SC2086
	expect "and it survives its cut" survives_cut $option
done

cd "$(mktemp -d -p "$scratch")" && cp "$top"/utest/data/guest-quota/* .
expect "a halt with no interrupt due is the guest's doing" answers "$adds_up and (.episodes[0] | .cause == \"guest throttled\" and
	(.text | test(\"left its vCPU halted\")) and all(.steps[]; .cause != \"host wakeup latency\" or .duration_ns < 1e6))" explain

# cyclictest measured 597.155 ms here.
cd "$(mktemp -d -p "$scratch")" && cp "$top"/utest/data/missed-reschedule/* .
expect "and is not put down to a quota alone" answers "$adds_up and (.episodes[0] | (.certain | not) and
	(.duration_ns - 597155000 | fabs) < 2e6 and (.text | test(\"halted .* missed reschedule\")))" explain

fresh has_wakeups=1 duration_ms=6000 host_in_ns=1 guest_in_ns=1
tracesync sync >out
for time in 1000.31 1002.503 1004.77; do
	for command in report "export -o -" "explain --json"; do
		# shellcheck disable=SC2086
		expect "$command around $time equals that of the whole" window_is_whole $command --around $time
	done
done
fresh duration_ms=6000 version=6
tracesync sync >out
expect "a window reads little" test $((5 * $(bytes_read report --around 1003))) -lt "$(bytes_read check)"
fresh duration_ms=6000 has_markers=1 table=1
expect "a span that reaches far beyond both sides of --around fails the gate" gives 1 "^Over the limit" \
	explain --between begins ends --around 1003 --fail-over 1s
fresh duration_ms=6000 host_in_ns=1 guest_in_ns=1 table=1 step=2 step_us=-2000000
for time in 1001.5 1002.5; do
	expect "after a backward step, report around $time equals that of the whole" window_is_whole report --around $time --within 20ms
done

fresh has_wakeups=1
tracesync sync >out
expect "the distribution comes first" gives 0 "^[0-9]+ wakeups: p50 .*, p99 .*, max " explain --svg chain.svg
expect "the picture is well formed" xmllint --noout chain.svg
expect "--task chooses" answers 'all(.episodes[]; .task == "gcc")' explain --task gcc
expect "--fail-over fails" gives 1 "^Over the limit of 10 ns" explain --fail-over 10ns
expect "what no timer proves cannot be told" gives 3 "may be over the limit; record the guest's timers" explain --fail-over 100us
expect "and passes" gives 0 "tracesync cut --start" explain --fail-over 1s
expect "nothing to judge is status 3" gives 3 "record with --profile io" explain --block --fail-over 1s
expect "so are absent markers" gives 3 "no such pair of markers" explain --between a b
expect "--between needs both texts" gives 2 "takes two texts" explain --between a
printf 'time,pid,text\n1000.05,101,request\n1000.06,101,request done\n' >app.csv
expect "outside events bound a span" answers "$adds_up and [.episodes[].duration_ns] == [10000000]" \
	explain --between request "request done" --events g0:report:app.csv

sha256sum ./*.dat >sums
expect "cut needs a span" gives 2 "say what to keep" cut -o part
expect "and a directory" gives 2 "say where to write" cut --around 1000.1
expect "it replaces no input" gives 2 "exists; cut into another directory" cut --around 1000.1 -o .
expect "it says what it wrote" answers '.events > 100 and .start_ns <= 1000090000000' cut --around 1000.1 -o part
expect "the inputs are unchanged" sha256sum --quiet -c sums

mkdir alone
cp trace-g0.dat alone/
expect "a guest's file alone is listed as stock trace-cmd lists it" equal \
	"$(tracesync report alone/trace-g0.dat 2>/dev/null | grep -oE '[0-9]+\.[0-9]{9}' | sort | sha256sum)" \
	"$(listed alone/trace-g0.dat | grep -oE '[0-9]+\.[0-9]{9}' | sort | sha256sum)"
expect "its analysis asks for the host" answers '.guests[0].findings | map(.cause) == ["unknown"]' analyze alone/trace-g0.dat
expect "and so do its episodes" answers "$adds_up and all(.episodes[]; .cause == \"unknown\")" explain alone/trace-g0.dat
