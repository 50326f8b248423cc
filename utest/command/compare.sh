# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later

# simulated DIRECTORY NAME=VALUE...
simulated() {
	sim "$1" has_wakeups=1 table=1 duration_ms=1000 "${@:2}" >/dev/null
}

simulated base preempt_per_mille=5
simulated robbed preempt_per_mille=200 seed=2 duration_ms=500
expect "a run against itself has no changes" answers '.changes == [] and .compared > 10' compare base base/trace.dat
for seed in 3 4 5; do
	simulated repeat preempt_per_mille=5 seed=$seed duration_ms=$((seed * 300))
	expect "nor has one with seed $seed and another length" gives 0 "^None of" compare --fail-over 0 base repeat
done
expect "more preemption comes first" answers '.changes[0] | (.what | test("^host task: ")) and .unit == "ms/s" and (.certain | not) and .new > 5 * .base' \
	compare base robbed
stolen=$(tracesync analyze --json robbed/trace.dat | jq '.guests[0] | ([.stolen[].total_ns] | add) / (.end_ns - .start_ns) * 1000')
expect "its steal time is analyze's, for each second" answers "any(.changes[]; .what == \"steal time\" and (.new / $stolen - 1 | fabs) < 0.01)" \
	compare base robbed
expect "--fail-over fails" gives 1 "^Over the limit of 50 %: host task" compare --fail-over 50% --svg changes.svg base robbed
expect "the picture is well formed" xmllint --noout changes.svg
expect "a higher limit passes" gives 0 "steal time" compare --fail-over 1000000 base robbed
simulated blind preempt_per_mille=200 has_sched_events=0
expect "what only one side recorded is no change" answers '(.not_comparable | any(test("steal time.*only the base has sched_switch"))) and
	all(.changes[]; .what | test("steal|host task") | not)' compare base blind
expect "and --fail-over cannot pass it" gives 3 "^Cannot tell whether" compare --fail-over 1000000 base blind
mkdir alone
cp base/trace.dat alone/
expect "nor is the lack of the guest's file" answers '.changes == [] and (.not_comparable | any(test("only the base has the guest.s trace")))' \
	compare base alone
simulated two guests=2
expect "nor is a guest that only one has" gives 0 "Not comparable: guest g1, since only the new run has it" compare base two
expect "it needs two runs" gives 2 "name two runs" compare base
expect "and a percentage" gives 2 "takes a percentage" compare --fail-over 5ms base base
mkdir empty
expect "an empty directory is named" gives 2 "empty holds no .dat file" compare base empty
expect "no input is replaced" gives 2 "is an input" compare --svg base/trace.dat base robbed

incidents=${top:?}/utest/data/incidents
trace-cmd report -t -i "$incidents/hog/trace.dat" -i "$incidents/hog/trace-3.dat" >hog.txt
expect "a real recording and its text differ in nothing" answers '.changes == []' compare "$incidents/hog" hog.txt
