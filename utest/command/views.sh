# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# analyze, report and export.

exit_counts_match_stock() {
	equal "$(tracesync analyze --all --json | jq -r '.guests[0].exits[] | "\(.reason) \(.count)"' | sort)" \
		"$(trace-cmd report -N | sed -n 's/.* kvm_exit: .* reason \([^ ]*\) .*/\1/p' | sort | uniq -c | awk '{ print $2, $1 }')"
}

# Without the file's label, and the flags that newer versions print.
as_stock() {
	sed -E 's/^ *[^ ]+: +//; s/ +/ /g; s/^.*-([0-9]+ \[)/\1/' | sort
}

is_harmless() {
	iconv -f utf-8 -t utf-8 "$1" >/dev/null && lacks "$1" $'[\001-\011\013-\037]'
}

fresh table=1 preempt_per_mille=40
expect "analyze leads with the largest finding" gives 0 "^1\. Not certain: the host task hog held the CPU for .* which delayed .* record the host with -e irq" analyze --svg plot.svg
expect "it fits a screen" awk 'length > 100 { exit 1 } END { exit NR > 36 }' out
expect "it prints its span" has out "^guest g0, 1000\.0[0-9]+ to 1000\.1[0-9]+ .*--all widens it"
expect "its picture is well-formed" xmllint --noout plot.svg
stall=$(sed -n 's/^ *\$ tracesync //p' out | head -n 1)
# shellcheck disable=SC2086
expect "a stall's command shows the stall" gives 0 "next_comm=hog" $stall
expect "from its exit to its entry" equal "$(sed -n '1p; $p' out | grep -oE 'kvm_e[a-z]+' | xargs)" "kvm_exit kvm_entry"
# shellcheck disable=SC2016
expect "the parts add up to the span" answers '.guests[0] | (.end_ns - .start_ns) as $span |
	all(.cpus[]; [to_entries[] | select(.key | endswith("_ns")).value] | add == $span)' analyze
expect "exit counts under --all are stock trace-cmd's" exit_counts_match_stock
expect "--vcpu and --task narrow it" answers '.guests[0] | [.cpus[].cpu] == [1] and [.tasks[].task] == ["gcc"] and
	all(.stalls[]; .guest_task == "gcc")' analyze --vcpu 1 --task gcc
expect "so does a time range" answers '.guests[0] | .start_ns == 1000050000000 and .end_ns == 1000060000000' analyze --start 1000.05 --end 1000.06
expect "which stays within the shared span" answers '.guests[0].end_ns < 1000190000000' analyze --start 1000.05 --end 1001
expect "a task that never ran is named" gives 0 "no task 'hog' ran there" analyze --task hog
expect "an unknown guest is refused with the names" gives 2 "no guest 'x'; the recording has: g0" analyze --guest x
expect "a time outside is refused with the range" gives 2 "runs from 1000\." report --around 5

expect "report lists what stock trace-cmd lists" cmp <(tracesync report | as_stock) \
	<(stock_report -N -t -i trace.dat -i trace-g0.dat | grep '\] ' | as_stock)
expect "in time order" answers '[.events[].time_ns] | . == sort and length > 5000' report
expect "--around keeps to its range" answers '[.events[].time_ns] | min >= 1000099000000 and max <= 1000101000000 and length > 3' report --around 1000.1 --within 1ms
expect "--task keeps to a task" answers 'all(.events[]; .task == "gcc" or (.text | test("next_comm=gcc"))) and (.events | length > 100)' report --task gcc
expect "| head ends quietly" equal "$( (tracesync report | head -n 1 >/dev/null) 2>&1; (tracesync export -o - | head -n 1 >/dev/null) 2>&1)" ""

expect "export writes gzip for a .gz name" gives 0 "Wrote [0-9]+ events to t.json.gz" export -o t.json.gz
gzip -d t.json.gz
tracesync report --json >events.json
expect "its times and base lose no nanosecond" equal \
	"$(jq -c '(.otherData.base_ns | tonumber) as $base | [.traceEvents[] | select(.name == "sys_enter") | (.ts * 1000 | round) + $base]' t.json | cksum)" \
	"$(jq -c '[.events[] | select(.event == "sys_enter").time_ns]' events.json | cksum)"
expect "it has host tasks, exit reasons, guest tasks and fields" json_holds t.json '.traceEvents |
	any(.cat == "task" and .name == "hog" and .pid == 1) and any(.cat == "vcpu" and .name == "CPUID") and
	any(.cat == "task" and .name == "nginx" and .pid == 2) and any(.name == "sys_enter" and .args.id == "7")'
expect "no two slices of a row overlap" json_holds t.json '[.traceEvents[] | select(.ph == "X")] | group_by([.pid, .tid]) |
	all(sort_by(.ts) | [.[:-1], .[1:]] | transpose | all(.[0].ts + .[0].dur <= .[1].ts + 0.0001))'
expect "a time range clips it" json_holds <(tracesync export -o - --start 1000.05 --end 1000.06) \
	'.otherData.base_ns == "1000050000000" and all(.traceEvents[]; .ts + (.dur // 0) <= 10000.0001)'
expect "a full disk is an error" gives 2 "No space left" export -o /dev/full
expect "an input is never replaced" gives 2 "is an input" export -o trace-g0.dat

fresh table=2 table_error_ns=20000
expect "an out-of-sync pair gets a warning and the remedy" gives 0 "warning: guest g0: out of sync.*Run: tracesync sync" analyze
expect "report marks what stock trace-cmd misplaces" equal "$(tracesync report 2>/dev/null | grep -c MISPLACED)" \
	"$(placement trace.dat trace-g0.dat truth-g0 | cut -d ' ' -f 3)"

fresh table=1 guest_instance=1
expect "a guest's instance is corrected too" answers '[.events[] | select(.event == "sys_enter")] |
	(map(select(.instance == "").time_ns) == map(select(.instance != "").time_ns)) and length > 100' report

fresh table=1 guests=2
expect "--guest picks one of several" answers '[.guests[].name] == ["g1"]' analyze --guest g1
rm trace-g?.dat
expect "a host file alone gives what it can" gives 0 "guest tasks and functions need the guest's file" analyze
expect "with its exits" has out "MSR_WRITE|EPT_VIOLATION"
fresh table=1 has_sched_events=0
expect "without sched events it says what to record" gives 0 "record the host with -e sched_switch" analyze
fresh has_kvm_events=0
rm trace-g0.dat
expect "without KVM events, the waits for a CPU still show" gives 0 "record the host with -e kvm_entry -e kvm_exit" analyze
fresh table=1 has_conversion=0
expect "a time may be in the cycles that trace-cmd shows" answers '[.events[].time_ns] | length > 3 and
	min > 1000090000000 and max < 1000110000000' report --around 3000300000000 --within 2ms
fresh table=1 has_conversion=0 has_hrtimers=0
expect "without a frequency, figures are cycles" answers '.guests[0].exits[0] | .total_ns == null and .total_cycles > 0' analyze
expect "and export asks for one" gives 2 "give --tsc-khz" export

fresh table=1 hostile_names=1 preempt_per_mille=40
tracesync analyze --top 9 --svg plot.svg >analyze.txt
tracesync report >report.txt
tracesync analyze --json >analyze.json
tracesync report --json >report.json
tracesync export >/dev/null
for file in analyze.txt report.txt plot.svg analyze.json report.json trace.json; do
	expect "hostile names stay text in $file" is_harmless $file
done
expect "the picture is still well-formed" xmllint --noout plot.svg
expect "the export keeps what can be kept of a name" json_holds trace.json 'any(.traceEvents[]; .name == "<b>\"?[2J?&\\")'

for case in "step=2 step_us=5000" quiet_cpu_events=2; do
	# shellcheck disable=SC2086
	fresh $case
	tracesync sync >/dev/null
	expect "with $case, a viewer says that some times are not proven" gives 0 "some times are not proven" analyze
done

# Three VMs on a host alone. The first had a vCPU plugged in during the recording.
cd "$(mktemp -d -p "${scratch:?}")" && cp "${top:?}"/utest/data/facts/* .
for vm in web-prod:3 db,1:4 edge:5; do
	expect "the stored facts give ${vm%:*} its name and its threads" answers \
		"[.guests[] | select(.name == \"${vm%:*}\").cpus[].host_tid] == [$(cut -d ' ' -f 1 "truth-${vm#*:}" | paste -s -d ,)]" analyze
done
expect "--guest takes a VM's PID" answers '[.guests[].name] == ["edge"]' analyze --guest "$(cat edge-pid)"
expect "analyze says where and when it was recorded" gives 0 "^Recorded on .*, Linux 6.1.* until 2026-" analyze
expect "and has a line for each VM" gives 0 "^edge +host task: backup" analyze
expect "explain takes a VM's stalls" answers '.episodes[0] | .kind == "stall" and .vm == "edge" and .name == "backup" and .certain' explain --guest edge
expect "lost time is written as folded stacks" gives 0 "^Wrote" export -o lost.folded
expect "with the VM, the cause and the nanoseconds" grep -qE '^edge;host task: backup 19[0-9]{6}$' lost.folded
expect "and such a file can be replaced" gives 0 "^Wrote" export -o lost.folded
