# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The page, the advice in it, and one tenant's view. utest/system/browser.sh opens the page.

data=${top:?}/utest/data
cp "$data/facts/trace.dat" .

expect "a page is written" gives 0 "^Wrote all.html" export -o all.html
expect "it leads with the findings, each with its gain and its command" has <(tr -d '\n' <all.html) \
	"<h1>.*host task: backup.*would fall from 19.7 ms to an estimated.*<pre>chrt -f -p 91 138</pre>.*<h2>The recording.*Linux 6.1.*<h2>The worst stalls"
expect "it loads nothing, and has no script" lacks all.html '<script|<link|src=|href=|url\(|@import'
expect "a page replaces a page" gives 0 "" export -o all.html
echo '<!DOCTYPE html><p>mine' >mine.html
expect "but nobody else's" gives 2 "mine.html" export -o mine.html
expect "JSON has the command and the gain" answers '.guests[] | select(.name == "edge").findings[0] |
	.command == "chrt -f -p 91 138" and .command_machine == "host" and .episode == "stall" and
	.max_without_ns < 1e6 and .p99_without_ns <= .max_without_ns' analyze
expect "a page can be about block requests" gives 0 "" export --block -o block.html "$data/incidents/slow-disk/trace.dat"
expect "and then shows them" has block.html "<h2>The worst block requests"
expect "two runs share a page" gives 0 "" compare --html both.html "$data/incidents/interrupt" "$data/incidents/hog"
expect "with both distributions in one picture" has <(tr -d '\n' <both.html) "<svg[^>]*>.*base: real-time wakeups.*new: real-time wakeups.*</svg>"

expect "the audit of a recording starts with what cost most" answers '.checks[0] |
	.vm == "web-prod" and .name == "isolation" and .status == "warning" and .cost_ns > 39e6' doctor --latency trace.dat
expect "three VMs on one CPU are flagged" gives 1 "^warning edge, shared CPUs: vCPU 0 of edge and" doctor --latency edge trace.dat
expect "the others are left out" lacks out "^[a-z]+ +(web-prod|db,1)"
expect "an unknown VM is named" gives 2 "nobody" doctor --latency nobody trace.dat
expect "a recording without facts is refused" gives 2 "settings are not known" doctor --latency "$data/incidents/hog/trace.dat"

# Every byte of a trace.dat, as it is and without its compression.
unpacked() {
	trace-cmd convert --compression none -i "$1" -o unpacked.dat >/dev/null 2>&1 && cat "$1" unpacked.dat
}

# Only the other VMs have a second vCPU.
others='web-prod|db,1|CPU 1/KVM'
tracesync cut --guest edge -o tenant >out
for name in tenant.html tenant.json tenant.folded; do
	tracesync export --guest edge -o $name >out
done
unpacked trace.dat >whole.bytes
unpacked tenant/trace.dat >tenant.bytes
expect "the recording names the other VMs and their threads" equal "$(grep -aoE "$others" whole.bytes | sort -u | wc -l)" 3
for name in tenant.{bytes,html,json,folded}; do
	expect "$name does not" equal "$(grep -acE "$others" "$name")" 0
	expect "and calls them another VM" grep -aqi "another VM" "$name"
done
own=$(tracesync analyze --json --guest edge | jq -c '.guests[0] | [.findings[0].total_ns, .exits]')
expect "the tenant's own answer is the same" answers "(.guests | length) == 1 and (.guests[0] | [.findings[0].total_ns, .exits]) == $own" \
	analyze tenant/trace.dat

fresh guests=2 has_wakeups=1
tracesync sync >out
tracesync cut --guest g0 -o tenant >out
expect "the other guest's file is left out" equal "$(cd tenant && echo *)" "trace-g0.dat trace.dat"
expect "and so is its entry in the host's file" equal "$(trace-cmd dump --options -i tenant/trace.dat 2>&1 | grep -c 'Option GUEST')" 1
expect "the tenant is still in sync" gives 0 "in sync" check tenant/trace.dat
