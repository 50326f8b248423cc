# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Sparse guests, holes in the host's file, and what must never be lost.

# report marks as many events as check counts, and that is more than LEAST.
marks_agree() {
	local counted
	counted=$(tracesync check --json | jq '.guests[0].misplaced')
	equal "$(tracesync report 2>/dev/null | grep -c MISPLACED)" "$counted" && ((counted >= $1))
}

fresh table=1
expect "the edges of a trace are unanchored" answers '.guests[0] | .unanchored == ([.cpus[].unanchored] | add) and
	all(.cpus[]; .unanchored > 0 and .unanchored < .checked / 5 and .unanchored == ([.unanchored_spans[].count] | add))' check
expect "and the text gives their times" gives 0 "[0-9]+ unanchored, 1000\.01[0-9]+ to 1000\.0[0-9]+: " check
expect "a whole file has no hole" answers '.holes == []' check

fresh table=1 tick_us=4000 halt_per_mille=1000 sleep_us=4000000 duration_ms=100
sha256sum ./*.dat >sums
expect "a few ticks prove nothing, and overrule nothing" answers '.guests[0] | .verdict == "cannot tell" and
	.misplaced == 0 and .error_min_ns == null and [.cpus[].host_tid] == [2001, 2002]' check
expect "sync then cannot tell" gives 3 "No file was changed" sync
expect "and leaves the table and the map" sha256sum --quiet -c sums

fresh table=1 step=2 step_us=3000 guest_to_percent=37
expect "a step near the end leaves an interval for the rest" answers '.guests[0] | .verdict == "in sync" and
	.error_max_ns < 50000 and .cpus[0].unanchored_spans[-1].reason == "step"' sync
expect "which check accepts" gives 0 "the clock may have stepped there" check
expect "but not as a proof of --max-error" gives 3 "not proven for the events near a step" check --max-error 1ms
expect "and a time in that end has no known error" gives 3 "unknown" timeconv --from g0:trace --to host:report --cpu 0 300221000000

fresh table=2 table_error_ns=30000000000
expect "a table that misplaces nothing is refuted only by named evidence" gives 1 "at just one other offset" check
fresh table=2 table_error_ns=100 probe_rounds=3 duration_ms=1000
expect "such as probes" gives 1 "no event is misplaced, but the probes" check

fresh seed=2
mv trace.dat ../other.dat
sim . seed=2 run_us=41 >/dev/null
mv ../other.dat trace.dat
expect "files whose trace ids match are never disowned" gives 3 "No file was changed" sync

fresh table=1 vcpus=1 impossible_events=2
# shellcheck disable=SC2016
expect "an impossible event is unanchored, with some on each side" answers '.guests[0].cpus[0] | .unanchored_spans as $spans |
	[.offenders[].guest_raw as $raw | $spans[] | select(.first_guest_raw < $raw and .last_guest_raw > $raw)] | length == 2' check
fresh table=1 vcpus=1 impossible_events=2 probe_rounds=2
expect "unless probes anchor it" answers '.guests[0] | .impossible == 2 and .unanchored == 0' check

fresh table=1 vcpus=1 loses_events=1
# shellcheck disable=SC2016
expect "the events in and beside a hole are unanchored" answers '.holes[0] as $hole | any(.guests[0].cpus[0].unanchored_spans[];
	(.start | tonumber * 1e9) < $hole.start_ns and (.end | tonumber * 1e9) > $hole.end_ns)' check
expect "but most others are anchored" answers '.guests[0] | .unanchored < .checked / 3' check

fresh table=1 loses_events=2 halt_per_mille=0
expect "a hole without a flag is named" gives 0 "host CPU [01] has a hole from 1000\.04[34][0-9]+ to 1000\.050" check
expect "its guest events are unchecked" answers '(.holes | length > 0) and (.guests[0] | .misplaced == 0 and .unchecked > 200)' check
expect "and its time is unknown" answers '.guests[0] | .cpus[0].unknown_ns > 5900000 and .stalls[0].duration_ns < 5000000' analyze
expect "report marks nothing in it" marks_agree 0

fresh table=1 vcpus=1 migrates=0 duration_ms=2000
whole=$(tracesync analyze --json | jq -c '.guests[0] | [.cpus, .stalls[0].duration_ns]')
fresh table=1 vcpus=1 migrates=0 duration_ms=2000 missing_head_events=20000
expect "a file that lacks only its first pages has no hole" answers '.holes == []' check
expect "it keeps its stalls" answers ".guests[0] | [.cpus, .stalls[0].duration_ns] == $whole" analyze
expect "and says what it lacks" gives 0 "lacks 20000 events.*first ones" check

cat >handler.txt <<'TEXT'
vcpu-500 [000] 5.000000: kvm_entry: vcpu 0
vcpu-500 [000] 5.000100: kvm_exit: reason EXTERNAL_INTERRUPT rip 0x1 info 0 0
vcpu-500 [000] 5.000101: local_timer_entry: vector=236
vcpu-500 [000] 5.000103: local_timer_exit: vector=236
vcpu-500 [000] 5.000104: local_timer_entry: vector=236
vcpu-500 [000] 5.369104: irq_handler_entry: irq=3 name=eth0
vcpu-500 [000] 5.369106: irq_handler_exit: irq=3 ret=handled
vcpu-500 [000] 5.369110: kvm_entry: vcpu 0
TEXT
expect "a handler without its exit is a hole, and no interrupt" answers '.guests[0] | .cpus[0].unknown_ns >= 369000000 and
	all(.findings[]; .cause != "host interrupt")' analyze handler.txt
sed -i '7a vcpu-500 [000] 5.369108: local_timer_exit: vector=236' handler.txt
expect "with it, the interrupt is named" answers '.guests[0].findings[0].name == "local_timer"' analyze handler.txt

fresh table=1 fast_path_per_mille=500
expect "events between two exits are unchecked" answers '.guests[0] | .verdict == "in sync" and .misplaced == 0 and .unchecked > 100' check
expect "and not marked" marks_agree 0
expect "that time is unknown" answers '.guests[0].cpus[0].unknown_ns > 1000000' analyze
for case in "table=2 table_error_ns=20000 fast_path_per_mille=500" "table=1 step=1 step_us=-3000" \
	"table=1 guest_date_us=500" "table=2 table_error_ns=20000 guest_instance=1 loses_events=1"; do
	# shellcheck disable=SC2086
	fresh $case
	expect "$case: report marks what check counts" marks_agree 100
	tracesync sync >/dev/null
	expect "$case: also after a sync" marks_agree 0
done

fresh
tracesync sync >/dev/null
cp -r "${top:?}/utest/data/version-1/journals" trace.dat.tracesync
tracesync sync --undo >/dev/null
expect "another guest's journal survives a sync" gives 0 "Changed" sync
expect "whole" diff -r "$top/utest/data/version-1/journals" trace.dat.tracesync

fresh table=1
cp trace.dat ../other.dat
for command in "export -o" "check --svg" "analyze --svg"; do
	# shellcheck disable=SC2086
	expect "$command refuses any trace.dat" gives 2 "other.dat exists and is not" $command ../other.dat
	echo old >kept
	expect "$command fails on a full disk" bash -c "ulimit -f 1; tracesync $command kept >/dev/null 2>out; [ \$? = 2 ]"
	expect "$command then leaves the old file, and no other" equal "$(cat kept) $(find . -name '*kept*' | wc -l)" "old 1"
done
expect "that trace.dat is whole" cmp trace.dat ../other.dat
: >kept
ln -s kept link
tracesync export -o link >/dev/null
expect "an output may be a link" json_holds kept '.traceEvents | length > 1000'
