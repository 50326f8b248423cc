# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Text traces, judged by the trace.dat that stock trace-cmd printed them from.

essence='.guests[0] | [(.exits | map([.reason, .count]) | sort), (.findings[0] | [.cause, .name])]'

# same_as EXPECTED FILE...: the analysis has that essence, and every line was understood.
same_as() {
	tracesync analyze --json "${@:2}" >out.json || return
	equal "$(jq -c "$essence" out.json)" "$(cat "$1")" && lacks out.json "not understood"
}

# same_episode OPTION...: the text gives the first episode's cause and length.
same_episode() {
	local first='.episodes[0] | [.cause, .name, .duration_ns]'
	equal "$(tracesync explain --json "$@" both.txt | jq -c "$first")" "$(tracesync explain --json "$@" | jq -c "$first")"
}

for incident in "${top:?}"/utest/data/incidents/*/; do
	cd "$(mktemp -d -p "${scratch:?}")" && cp "$incident"/* .
	read -r _ option <truth
	tracesync analyze --json | jq -c "$essence" >expected
	for flags in "-t" "-t -N" "-t -R" "-t -R -l"; do
		# shellcheck disable=SC2086
		trace-cmd report $flags -i trace.dat -i trace-3.dat >both.txt
		expect "$(basename "$incident") as report $flags" same_as expected both.txt
	done
	stock_report -t -i trace.dat -i trace-3.dat >both.txt
	[ -n "$option" ] || expect "explain says that it lacks the flags" gives 0 "print it with trace-cmd report -t -l" explain both.txt
	trace-cmd report -t -l -i trace.dat -i trace-3.dat >both.txt
	# shellcheck disable=SC2086
	expect "and with -l, which has the flags, its episode" same_episode $option
	trace-cmd report -t -R -l -i trace.dat -i trace-3.dat >both.txt
	# shellcheck disable=SC2086
	expect "with -R too" same_episode $option
done

cp "$top"/utest/data/incidents/hog/* .
mkdir host
cp trace.dat host/
tracesync analyze --json host/trace.dat | jq -c "$essence" >expected
stock_report -N >plain.txt
event='^ *(.*)-([0-9]+) +\[([0-9]+)\] +([0-9.]+): ([a-z_]+): +'
while IFS='|' read -r name replacement; do
	sed -E "s/$event/$replacement/" plain.txt >layout.txt
	expect "the layout of $name" same_as expected layout.txt
done <<'LAYOUTS'
ftrace|  \1-\2     [\3] d..2.  \4: \5:\x20
ftrace with tgids|  \1-\2 (    \2) [\3] ....  \4: \5:\x20
ftrace without them|  \1-\2 (-------) [\3] dNh3.  \4: \5:\x20
the latency format|\1-\2   0d..2. \4: \5:\x20
an instance|mine:           \1-\2 [\3] \4: \5:\x20
perf|  \1 \2 [\3] \4: some:\5:\x20
a script that puts the flags first|  \1 \2 .N.. [\3] \4: some:\5:\x20
perf with process ids|  \1 1\/\2 [\3] \4: 1 some:\5:\x20
LAYOUTS
sed -E "s/$event/\1-\2 [\3] d..21\4: \5: /; s/(d\.\.21[0-9]+)\.([0-9]+):/\1\2000:/" plain.txt >cycles.txt
expect "cycles that follow the flags without a space" equal \
	"$(tracesync report --json --tsc-khz 1000000 cycles.txt | jq -c '[.events[].time_ns]')" \
	"$(tracesync report --json plain.txt | jq -c '[.events[].time_ns]')"
expect "text from Windows" same_as expected <(printf '\357\273\277' && sed 's/$/\r/' plain.txt)
expect "from PowerShell" same_as expected <(sed 's/$/\r/' plain.txt | iconv -t UTF-16)
expect "quoted in a mail" same_as expected <(sed 's/^/> >\t/; s/$/  /' plain.txt)
expect "from a web page" same_as expected <(sed 's/  / \xc2\xa0/g' plain.txt)
expect "in grep's colours" same_as expected <(grep --color=always -E 'kvm|sched_|$' plain.txt)
expect "with its spaces collapsed, on standard input" same_as expected - < <(tr -s ' ' <plain.txt)
expect "lines that are not understood are counted" gives 0 "2 of [0-9]+ lines were not understood; the first is line 1: Dear list" \
	analyze <(echo "Dear list," && cat plain.txt && printf '\033[2J\n')
expect "kvm_exit alone is counted" answers "[.guests[0].exits[].count] | add == $(grep -c kvm_exit plain.txt)" \
	analyze <(grep kvm_exit plain.txt)
for loss in "CPU:0 [LOST 12 EVENTS]" "CPU:0 [12 EVENTS DROPPED]"; do
	expect "$loss is a hole" gives 0 "host CPU 0 has a hole .*lost events" analyze <(sed "300,400c $loss" plain.txt)
done
for mark in "..." "[...]" "--" "<snip>"; do
	expect "$mark stands for a hole" gives 0 "line 300 is taken to stand for events that were left out" analyze <(sed "300,400c $mark" plain.txt)
done
expect "so does a remark before a long jump" gives 0 "line 21 is taken to stand" analyze <(sed '21,400c and later:' plain.txt)
expect "but not one in a whole trace" same_as expected <(sed '300G' plain.txt)
expect "a trace that is pasted twice is refused" gives 2 "the trace of CPU 0 starts again" analyze <(cat plain.txt plain.txt)
expect "a line that a mail has wrapped is joined" same_as expected <(sed 's/ ==> /\n==> /' plain.txt)
tracesync report plain.txt | tr -s ' ' >plain.report
while IFS= read -r filter; do
	expect "nothing changes through $filter" diff plain.report <(sh -c "$filter" <plain.txt | tracesync report - 2>&1 | tr -s ' ')
done <<'FILTERS'
cat -n
cat -n | tr -s ' \t' ' '
grep -n ''
awk '{ printf "%5d %s\n", NR + 990, $0 }'
sed 's/^/2025-03-08 09:14:52.001000 /'
sed 's/^/2025-03-08T09:14:52+01:00 /'
sed 's/^/[Sat Mar  8 09:14:52 2025] /'
sed 's/^/Mar 08 09:14:52 /' | grep -n ''
sed 's/^/[  912.000431] /'
fold -s -w 72
fold -s -w 78 | sed 's/ $//; s/^/> /'
fold -s -w 100 | sed 's/ $//'
fold -w 80
fold -w 132
FILTERS
expect "an old kernel's context_switch is a switch" answers '.guests[0].cpus[0].preempted_ns == 3000000' analyze <(
	cat <<-TEXT
		qemu-7 [002] 9.000: kvm_entry: vcpu 0
		qemu-7 [002] 9.001: kvm_exit: [FAILED TO PARSE] exit_reason=1 guest_rip=0x1
		qemu-7 [002] 9.002: context_switch: 7:120:0  ==> 8:120:0 [002]
		hog-8 [002] 9.005: context_switch: 8:120:1  ==> 7:120:0 [002]
		qemu-7 [002] 9.006: kvm_entry: vcpu 0
	TEXT
)
expect "a name may start with a number" gives 0 " 7 zip-500 " report <(printf '%16s-500 [001] 1.5: kvm_exit: reason HLT rip 0x1\n' "7 zip")
expect "quoted-printable is refused by name" gives 2 "quoted-printable" analyze <(sed -E 's/=/=3D/g; s/.{75}/&=\n/g' plain.txt)
expect "also if no line was long" gives 2 "quoted-printable" analyze <(sed 's/=/=3D/g' plain.txt)
expect "POWER's events are refused by name" gives 2 "POWER.* not supported" analyze <(echo "a-1 [000] 1.5: kvm_guest_exit: VCPU 2: trap=SYSCALL")
expect "an export holds no number that the text lacks" lacks <(tracesync export -o /dev/stdout plain.txt 2>/dev/null) '"exit_reason"'
expect "report shows each event's own text" equal "$(tracesync report plain.txt | grep -c 'prev_comm=.* ==> ')" "$(grep -c sched_switch: plain.txt)"
expect "cut says what to do instead" gives 2 "only trace.dat files can be cut" cut --around 52.7 -o part plain.txt
expect "prose is refused, with its first line" gives 2 "nor the text of ftrace.*line 1: y$" analyze <(yes)
expect "so is an endless line" gives 2 "longer than the limit" analyze <(yes | tr -d '\n')
expect "and a CPU past the limit" gives 2 "line 1: more than the limit of 8192 CPUs" analyze <(echo "a-1 [9000] 1.5: x: y")

# exits LINE...: the reasons and details of a vCPU with those exits.
exits() {
	local line time=100
	for line; do
		echo " tmux: a-1/b-500 [001] $((++time)).0: kvm_exit: $line"$'\n'" tmux: a-1/b-500 [001] $time.1: kvm_entry: vcpu 0"
	done >exits.txt
	tracesync analyze --json exits.txt | jq -r '.guests[0] | [.exits[].reason, .exit_details[].detail // empty] | sort | join(",")'
}
expect "Intel's exits, from kernels and the plugin" equal "$(exits "vcpu 0 reason HLT 0x4000000 rip 0x1 info1 0x0 info2 0x0" \
	"reason PENDING_INTERRUPT rip 0x1 info 0 0" "reason IO_INSTRUCTION rip 0x1 f+0x1 info 3f80000 0")" "HLT,INTERRUPT_WINDOW,IO_INSTRUCTION,port 0x3f8"
expect "AMD's" equal "$(exits "reason EXIT_EXCP_PF rip 0x1 info 0 0" "vcpu 0 reason PF excp rip 0x1 info1 0x0 info2 0x0" \
	"reason UNKNOWN (166) rip 0x1 info 0 0" "reason EXIT_WRITE_CR0 rip 0x1 info 0 0")" "PF excp,idle-halt,write_cr0"
expect "raw ones" equal "$(exits "[FAILED TO PARSE] exit_reason=12 guest_rip=0x1 isa=1 info1=0 info2=0" \
	"[FAILED TO PARSE] exit_reason=114 guest_rip=0x1 isa=2 info1=0 info2=0")" HLT,cpuid
expect "without the vendor, only numbers that one vendor has are named" equal "$(exits "[FAILED TO PARSE] exit_reason=40 guest_rip=0x1" \
	"[FAILED TO PARSE] exit_reason=120 guest_rip=0x1" "[FAILED TO PARSE] exit_reason=48 guest_rip=0x1")" 0x30,PAUSE_INSTRUCTION,hlt
expect "raw fields are in the format's base" equal "$(exits "exit_reason=30 guest_rip=0x1 isa=1 info1=800000 info2=0")" "IO_INSTRUCTION,port 0x80"
expect "or decimal, from an old library" equal "$(exits "exit_reason=30 guest_rip=0x1 isa=1 info1=8388608 info2=0 intr_info=0")" "IO_INSTRUCTION,port 0x80"
expect "arm64's raw ones" equal "$(exits "ret=0 esr_ec=0x0000 vcpu_pc=0x1" "ret=2 esr_ec=0x0018 vcpu_pc=0x1")" IRQ,SYS64
expect "without their information, they get no port" equal "$(exits "reason io rip 0x1")" io
expect "arm64's" equal "$(exits "<CANT FIND FIELD exit_reason>IRQ: HSR_EC: 0x0000 (UNKNOWN), PC: 0x1" \
	"TRAP: HSR_EC: 0x0018 (SYS64), PC: 0x1" "HSR_EC: 0x0001 (WFx), PC: 0x1")" IRQ,SYS64,WFx
expect "a task's name may hold spaces, colons, dashes and slashes" gives 0 " tmux: a-1/b-500 " report exits.txt

# The guest's text, 77.5 s behind the host's and in microseconds, as if it had been traced on its own.
cp "$top"/utest/data/incidents/interrupt/* .
trace-cmd report >host.txt
stock_report -i trace-3.dat | gawk -M -v PREC=quad 'match($0, /^(.*\] +)([0-9]+\.[0-9]+)(: .*)/, m) {
	printf "%s%.6f%s\n", m[1], m[2] - 77.5, m[3] }' >guest.txt
sha256sum ./*.txt >sums
expect "check finds two texts out of sync, with the truth and the rounding inside" answers '.guests[0] | .verdict == "out of sync" and
	.error_min_ns <= -77500001000 and .error_max_ns >= -77499999000 and .error_max_ns - .error_min_ns < 1e6' check guest.txt host.txt
expect "sync says what aligning gives" answers '.changed == [] and (.guests[0] | .verdict == "in sync" and .error_max_ns >= 1000)' \
	sync host.txt guest.txt
expect "a viewer aligns them" answers '(.warnings | any(test("aligned by event order"))) and
	(.episodes[0] | .cause == "host interrupt" and .name == "local_timer")' explain host.txt guest.txt
expect "and misplaces nothing" lacks <(tracesync report host.txt guest.txt 2>&1) MISPLACED
expect "the texts are unchanged" sha256sum --quiet -c sums

# late_task AFTER_SWITCH: a real-time task is woken, and a hog stalls its vCPU that many microseconds after the switch to it.
late_task() {
	gawk -v after="$1" 'function at(us, file, task, text) { printf "%s: %s [000] d.... %.6f: %s\n", file, task, 5 + us / 1e6, text }
		function host(us, text) { at(us, "trace.dat", "vcpu-500", text) }
		BEGIN {
			host(0, "kvm_entry: vcpu 0")
			at(100, "trace-g.dat", "<idle>-0", "sched_waking: comm=rt pid=7 prio=4 target_cpu=000")
			at(110, "trace-g.dat", "<idle>-0", "sched_switch: swapper:0 [120] R ==> rt:7 [4]")
			host(110 + after, "kvm_exit: reason EXTERNAL_INTERRUPT rip 0x1 info 0 0")
			host(115 + after, "sched_switch: vcpu:500 [120] R ==> hog:9 [9]")
			at(50115 + after, "trace.dat", "hog-9", "sched_switch: hog:9 [9] S ==> vcpu:500 [120]")
			host(50120 + after, "kvm_entry: vcpu 0")
			at(50200 + after, "trace-g.dat", "rt-7", "sched_switch: rt:7 [4] S ==> swapper:0 [120]")
			host(50300 + after, "kvm_exit: reason HLT rip 0x1 info 0 0")
		}'
}
expect "a stall just after the switch makes a task late" answers '.episodes[0] | .name == "hog" and .duration_ns == 50010000' \
	explain <(late_task 20)
expect "and so does one long after it" answers '.episodes[0] | .kind == "interruption" and .duration_ns == 50010000' explain <(late_task 9000)
expect "one that began while the vCPU polled does" answers '.episodes[0] | .name == "hog" and .duration_ns > 50e6 and .start_is_estimate' explain <(
	cat <<-TEXT
		trace.dat: vcpu-500 [000] 5.000000: kvm_entry: vcpu 0
		trace-g.dat: rt-7 [000] 5.000050: sched_switch: rt:7 [4] S ==> swapper:0 [120]
		trace.dat: vcpu-500 [000] 5.000100: kvm_exit: reason HLT rip 0x1 info 0 0
		trace.dat: vcpu-500 [000] 5.000150: sched_switch: vcpu:500 [120] R ==> hog:9 [9]
		trace.dat: hog-9 [000] 5.050150: sched_switch: hog:9 [9] S ==> vcpu:500 [120]
		trace.dat: vcpu-500 [000] 5.050170: kvm_entry: vcpu 0
		trace-g.dat: <idle>-0 [000] 5.053000: sched_waking: comm=rt pid=7 prio=4 target_cpu=000
		trace-g.dat: <idle>-0 [000] 5.053010: sched_switch: swapper:0 [120] R ==> rt:7 [4]
		trace.dat: vcpu-500 [000] 5.053100: kvm_exit: reason HLT rip 0x1 info 0 0
	TEXT
)
