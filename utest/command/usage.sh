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
expect "there are ten commands" equal "$(wc -w <<<"$commands")" 10
for command in $commands; do
	expect "$command --help has an example" gives 0 "^Example: (sudo )?tracesync $command" "$command" --help
	expect "$command's options are documented" is_documented "$command"
done
expect "--version" gives 0 "^tracesync [0-9]+\.[0-9]+\.[0-9]+$" --version
expect "an unknown command" gives 2 "no command 'chek'" chek
expect "an unknown option" gives 2 "unknown option '--jsn'" check --jsn
expect "a bad agent address" gives 2 "an agent is CID or CID:PORT" doctor web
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

fresh table=1
on_terminal "env -u NO_COLOR tracesync check"
expect "colour on a terminal" has out $'\033\[32min sync'
on_terminal "NO_COLOR=1 tracesync check"
expect "but not under NO_COLOR" lacks out $'\033'
expect "a full disk on standard output is an error" equal "$(tracesync check 2>&1 >/dev/full; echo $?)" \
	"tracesync: cannot write the output: No space left on device"$'\n'2
