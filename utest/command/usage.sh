# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Nothing here records, or opens a socket.

commands=$(tracesync --help | sed -n 's/^  \([a-z]*\) .*/\1/p')

on_terminal() {
	script -qec "$1" /dev/null </dev/null >out
}

# Each option in a command's help is in its manual page and is completed.
is_documented() {
	local option
	for option in $(tracesync "$1" --help | grep -oE '^  (-., )?--[a-z-]+' | grep -oE -- '--.*'); do
		grep -qF -- "$option" <(sed 's/\\-/-/g' "$BUILD/docs/tracesync-$1.1") || { echo "the manual lacks $option" && return 1; }
		COMP_WORDS=(tracesync "$1" "$option") COMP_CWORD=2
		_tracesync
		[[ " ${COMPREPLY[*]} " == *" $option "* ]] || { echo "$option is not completed" && return 1; }
	done
}

# shellcheck source=/dev/null
. "${top:?}/cli/tracesync.bash"
expect "there are fifteen commands" equal "$(wc -w <<<"$commands")" 15
for command in $commands; do
	expect "$command --help has an example" gives 0 "^Example: (sudo )?tracesync $command" "$command" --help
	expect "$command's options are documented" is_documented "$command"
done
expect "--version" gives 0 "^tracesync [0-9]+\.[0-9]+\.[0-9]+$" --version
expect "an unknown command" gives 2 "no command 'chek'" chek
expect "an unknown option" gives 2 "unknown option '--jsn'" check --jsn
expect "a bad agent address" gives 2 "an agent is CID.:PORT. or unix:PATH" doctor web
expect "watch needs a guest" gives 2 "name a guest" watch --mark x
expect "a trigger's mistake is named" gives 2 "takes TASK:TIME" watch --wakeup 5ms -A 3
expect "a stall's limit needs a time" gives 2 "takes TIME or VM:TIME" watch --stall web
expect "a limit needs its episodes" gives 2 "give one of them" watch --over 5ms -A 3
expect "packets need a guest" gives 2 "name a guest" watch --net --stall 5ms
expect "a span needs both texts" gives 2 "takes two texts" watch -A 3 --between begin
expect "top reads no file" gives 2 "use tracesync analyze" top trace.dat
expect "nor refreshes without a pause" gives 2 "from 100ms to an hour" top --interval 0
expect "an event is never a path" gives 2 "names no events" watch -A 3 -e ../../x
expect "watch has none of trace-cmd's other options" gives 2 "unknown option '-p'" watch -p function -A 3
expect "and record none of watch's" gives 2 "is an option of tracesync watch" record --mark x
expect "guests need different names" gives 2 "two guests are called web" watch -A web@3 -A web@4
expect "no input" gives 2 "trace.dat: No such file" check

unprivileged tracesync clocks --json >clocks.json
expect "clocks shows what it can without privileges" json_holds clocks.json '.tsc_hz > 1e7 and
	((.perf_page == null) != (.perf_page_reason == null)) and
	(.clocks | map({ (.name): . }) | add | .monotonic.error_ns >= 0 and (.local.reason | test("trace marker")))'
expect "its wall clock is this machine's" json_holds clocks.json ".clocks[] | select(.name == \"realtime\") | .time_ns / 1e9 - $(date +%s) | fabs < 600"
cp "$BUILD/tracesync-plugin.so" "${scratch:?}/"
unprivileged tracesync doctor --json >doctor.json
expect "doctor names what is missing, and the remedy" json_holds doctor.json \
	'any(.checks[]; .name == "privileges" and .status == "missing" and (.remedy | test("sudo")))'

# A stand-in for trace-cmd that prints a version, and what it was given to preload.
# It is alone on PATH, so that the real one can never start.
pretend() {
	mkdir -p "$scratch/pretend"
	# shellcheck disable=SC2016
	printf '#!/bin/sh\necho "trace-cmd version %s"\necho "preloads $LD_PRELOAD"\n' "$1" >"$scratch/pretend/trace-cmd"
	chmod 755 "$scratch/pretend" "$scratch/pretend/trace-cmd"
	cp "$BUILD/tracesync" "$scratch/"
	unprivileged env PATH="$scratch/pretend" "$scratch/tracesync" "${@:2}" >out 2>&1
}

# A sanitized plugin cannot be loaded into a shell.
if ! grep -q __asan_init "$BUILD/tracesync-plugin.so"; then
	pretend 2.7.0 doctor
	expect "doctor says what to do without an agent" has out "^warning +trace-cmd .*no agent.*runs tracesync agent.*then tracesync sync"
	pretend 2.7.0 record -A 3 true
	expect "so does record, before it starts" has out "2.7.0 has no agent and no -A"
	pretend 2.9.2 doctor
	expect "2.9 gets a stock protocol" has out "2.9.2 is too old for the plugin.*stock protocol"
	expect "and a warning about its report" has out "2.9.2 cannot apply the table"
	pretend 3.3.1 agent
	expect "a missing fix for the agent is named" has out "tracesync-agent-fix.so is missing"
	cp "$BUILD/tracesync-agent-fix.so" "$scratch/"
	for version in 3.3.0 3.3.1; do
		pretend $version agent
		expect "the agent of $version gets the fix" has out "^preloads .*/tracesync-agent-fix.so"
	done
	for version in 3.2.0 3.3.2 3.4.0; do
		pretend $version agent
		expect "that of $version does not" has out "^preloads [^:]*/tracesync-plugin.so$"
	done
fi

fresh table=1
on_terminal "env -u NO_COLOR tracesync check"
expect "colour on a terminal" has out $'\033\[32min sync'
on_terminal "NO_COLOR=1 tracesync check"
expect "but not under NO_COLOR" lacks out $'\033'
expect "a full disk on standard output is an error" equal "$(tracesync check 2>&1 >/dev/full; echo $?)" \
	"tracesync: cannot write the output: No space left on device"$'\n'2
