# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Judging what a scenario left in the current directory. NAME is a recording's directory, and a guest
# is known by its CID (default 3) and, if it differs from that, its name.

status_is() {
	equal "$(cat "$1/status")" "$2" || { cat "$1/output" && false; }
}

# in_place NAME [CID [GUEST]]: 97 % and 1,000 of the events covered, and none of those misplaced.
# trace-cmd starts the guest's trace first, and how much earlier is up to the host's scheduler. So the
# events from before the host's trace do not count towards the 97 %. $excused allows some misplaced.
in_place() {
	local total covered misplaced early
	status_is "$1" 0 || return
	read -r total covered misplaced early < <(placement "$1/trace.dat" "$1/trace-${3:-${2:-3}}.dat" "$1/truth-${2:-3}")
	echo "$covered of $total covered, $early early, $misplaced misplaced"
	((covered >= 1000 && covered * 100 >= (total - early) * 97 && misplaced <= ${excused:-0}))
}

# none_misplaced NAME: for a capture, whose buffers do not all reach back equally far.
none_misplaced() {
	local covered misplaced
	read -r _ covered misplaced _ < <(placement "$1/trace.dat" "$1/trace-3.dat" "$1/truth-3")
	echo "$covered covered, $misplaced misplaced"
	((covered >= 1000 && misplaced == 0))
}

is_exact() {
	equal "$(true_error "$1/trace-3.dat" "$1/truth-3" | cut -d ' ' -f 2- | sort -u)" "0 0"
}

# worst_cycles NAME: the largest error of any event.
worst_cycles() {
	true_error "$1/trace-3.dat" "$1/truth-3" |
		awk '{ if (-$2 > worst) worst = -$2; if ($3 > worst) worst = $3 } END { print worst + 0 }'
}

# truth_is_inside NAME: for a recording made with --json.
truth_is_inside() {
	local cpu low high seen=0 unit=cycles
	[ "${LAB_MACHINE:-}" != arm64 ] || unit=ns
	while read -r cpu low high; do
		seen=1
		json_holds "$1/summary.json" ".guests[0].cpus[$cpu] | .error_min_$unit != null and
			.error_min_$unit <= $low and .error_max_$unit >= $high" || return
	done < <(true_error "$1/trace-3.dat" "$1/truth-3")
	((seen))
}

# has_full_map NAME [CID [GUEST]]: the host file names each vCPU's true thread.
has_full_map() {
	equal "$(trace-cmd dump --options -i "$1/trace.dat" |
		awk -v name="${3:-${2:-3}}" '/Guest name/ { ours = $1 == name } ours && /guest cpu, host pid/ { print $2 }')" \
		"$(cut -d ' ' -f 1 "$1/truth-${2:-3}")"
}

# findings NAME: analyze that recording, once, into NAME/analysis.json.
findings() {
	status_is "$1" 0 || return
	[ "$1/analysis.json" -nt "$(command -v tracesync)" ] || tracesync analyze --json "$1/trace.dat" >"$1/analysis.json"
	jq -r '.guests[0].findings[:3] | map("\(.cause) \(.name // "") \(.total_ns / 1e6 | round) ms") | join("; ")' "$1/analysis.json"
}

# leads NAME CAUSE PATTERN: it is the first finding, and certain.
leads() {
	findings "$1" && json_holds "$1/analysis.json" \
		".guests[0].findings[0] | .cause == \"$2\" and (.name // \"\" | test(\"$3\")) and .certain"
}

# is_absent NAME CAUSE [PATTERN]
is_absent() {
	findings "$1" &&
		json_holds "$1/analysis.json" "all(.guests[0].findings[]; .cause != \"$2\" or (.name // \"\" | test(\"${3:-}\") | not))"
}

cyclictest_ns() {
	awk '/Max:/ { sub(/.*Max: */, ""); print $1 * 1000 }' "$1/measured"
}

# explains NAME CAUSE PATTERN TRUE_NS [OPTION...]: the first episode, to within 5 %.
explains() {
	((${4:-0} > 0)) || { echo "the victim measured nothing" && return 1; }
	tracesync explain --json "${@:5}" "$1/trace.dat" >"$1/explanation.json" || return
	jq -r ".episodes[0] | \"\(.duration_ns) ns against $4: \(.text)\"" "$1/explanation.json"
	json_holds "$1/explanation.json" ".episodes[0] | .cause == \"$2\" and (.name | test(\"$3\")) and
		(.duration_ns / $4 | . >= 0.95 and . <= 1.05) and ([.steps[].duration_ns] | add) == .duration_ns"
}

prints_seconds() {
	stock_report -i "$1/trace.dat" -i "$1/trace-3.dat" | awk '
		/^ *trace.*\.dat:.*\] *[0-9]+\.[0-9]+: / { seconds++ }
		/^ *trace.*\.dat:.*\] *[0-9]+: / { cycles++ }
		END { exit !seconds || cycles }'
}

left_nothing() {
	equal "$(cat "$1/leftovers")$(find "$1" -name '*.tracesync')" ""
}

# names_hog NAME HOG: the watch ended well, and blamed that task.
names_hog() {
	status_is "$1" 0 && has "$1/output" "Cause: the host task $2 held the CPU" && grep -E '^(Trigger|All buffers|  Cause)' "$1/output"
}

# has_wrapped FILE TIMES: by the kernel's counts, a CPU overwrote that many times what it held.
has_wrapped() {
	trace-cmd report --stat -i "$1" | awk -v times="$2" '$1 == "entries:" { held = $2 }
		$1 == "overrun:" && held && $2 / held > most { most = $2 / held } END { print most " times"; exit most < times }'
}

# text_agrees NAME: stock trace-cmd's text gives the same exit counts and first finding.
text_agrees() {
	local essence='.guests[0] | [(.exits | map([.reason, .count]) | sort), (.findings[0] | [.cause, .name])]'
	findings "$1" >/dev/null || return
	equal "$(trace-cmd report -t -i "$1/trace.dat" -i "$1/trace-3.dat" | tracesync analyze --json - | jq -c "$essence")" \
		"$(jq -c "$essence" "$1/analysis.json")"
}

# changes_first CONTROL INCIDENT PATTERN
changes_first() {
	tracesync compare --json "$1" "$2" >"$2/changes.json" &&
		json_holds "$2/changes.json" ".changes[0] | (.what | test(\"$3\")) and .new > .base"
}

# in_other_views CONTROL:INCIDENT:PATTERN...
in_other_views() {
	local control incident pattern
	for pattern; do
		IFS=: read -r control incident pattern <<<"$pattern"
		expect "$incident: its text agrees" text_agrees "$incident"
		expect "$incident: compare puts it first" changes_first "$control" "$incident" "$pattern"
	done
}
