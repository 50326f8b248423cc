# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What we write destroys nothing, and tells no more than it must.

incident() {
	cd "$(mktemp -d -p "${scratch:?}")" && cp "${top:?}/utest/data/incidents/$1"/*.dat .
}

incident hog
trace-cmd report -t -l >host.txt
stock_report -t -l -i trace-3.dat >guest.txt
printf 'time,text\n52.7,hello\n' >app.csv
sha256sum ./* >../sums
expect "a picture does not replace a text trace" gives 2 "host.txt" explain --svg host.txt guest.txt
expect "nor a log" gives 2 "app.csv" explain --svg app.csv --events host:report:app.csv
for command in "check --svg" "explain --svg" "export -o"; do
	for victim in guest.txt trace-3.dat; do
		# shellcheck disable=SC2086
		expect "$command does not replace $victim" gives 2 "$victim" $command $victim trace.dat
	done
done
expect "so all are as they were" sha256sum --quiet -c ../sums
: >plot.svg
expect "an empty file is replaced" gives 0 "" explain --svg plot.svg
expect "and so is a picture, by a picture" gives 0 "" check --svg plot.svg
expect "but not by an export" gives 2 "plot.svg" export -o plot.svg
for name in trace.json trace.pftrace; do
	tracesync export -o $name >out 2>&1
	expect "an export replaces an earlier $name" gives 0 "" export -o $name
done

# modes_after HOST_MODE GUEST_MODE: the different modes of all outputs.
modes_after() {
	incident hog
	chmod "$1" trace.dat
	chmod "$2" trace-3.dat
	{ tracesync cut --around 52.7 -o made && tracesync export -o made/trace.json && tracesync export -o made/trace.pftrace &&
		tracesync check --svg made/check.svg && tracesync explain --svg made/explain.svg; } >out 2>&1 || cat out
	stat -c %a made/* | sort -u | xargs
}
umask 022
expect "private inputs give private outputs" equal "$(modes_after 600 600)" 600
expect "one private input is enough" equal "$(modes_after 644 600)" 600
expect "public ones give public ones" equal "$(modes_after 644 644)" 644

incident hog
LC_ALL=C sed -i 's/Linux (none) /Linux secret /' trace.dat
tracesync cut --around 52.7 --within 1ms -o part >out
dumped() {
	trace-cmd dump "--$1" -i "$2" 2>&1
}
expect "the original names its machine" has <(dumped options trace.dat) secret
expect "a cut does not" lacks <(dumped options part/trace.dat) secret
expect "the original has symbols that no event needs" has <(dumped kallsyms trace.dat) sched_rt_period_timer
expect "a cut does not" lacks <(dumped kallsyms part/trace.dat) sched_rt_period_timer
expect "it has only the formats of its own events" equal \
	"$(trace-cmd report -E -i part/trace.dat | grep -c :)" "$(trace-cmd report -N -i part/trace.dat | grep -oE '[0-9]: [a-z_]+:' | cut -c 4- | sort -u | wc -l)"
stock_report -N -i part/trace.dat -i part/trace-3.dat >part/report
for file in trace.dat trace-3.dat; do
	expect "each task that $file names is in its events" equal "$(dumped cmd-lines part/$file | awk '$1 ~ /^[0-9]+$/ { print $1 }' |
		while read -r pid; do grep -qE -- "[-=]$pid\b" part/report || echo "$pid"; done)" ""
done

fresh has_wakeups=1
tracesync sync >out
tracesync cut --around 1000.1 --within 20us -o part >out
expect "a cut still names the functions of its exits" equal "$(tracesync report --around 1000.1 --within 20us part/trace.dat 2>&1 | grep -v '^tracesync')" \
	"$(tracesync report --around 1000.1 --within 20us 2>&1 | grep -v '^tracesync')"
whole=$(tracesync analyze --json | jq -c '.guests[0].exits')
cp part/trace-g0.dat a-cut.dat
cp part/trace.dat a-cut-of-the-host.dat
expect "beside a cut, the whole guest is taken" answers ".guests[0] | .exits == $whole and .file == \"trace-g0.dat\"" analyze trace.dat
expect "and the whole host" answers ".guests[0].exits == $whole" analyze trace-g0.dat
tracesync cut --around 1000.15 -o other >out
mv other/trace-g0.dat trace-g0.dat
expect "of two cuts, none is chosen" gives 2 "a-cut.dat.*trace-g0.dat|trace-g0.dat.*a-cut.dat" analyze trace.dat

fresh has_conversion=0 has_hrtimers=0 table=1
tracesync cut --start 3000150000000 --end 3000450000000 -o part >out 2>&1
expect "a cut of cycles is still in cycles" gives 0 "figures are in cycles" analyze part/trace.dat
