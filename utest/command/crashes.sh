# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# sync is killed at, or refused, each of its writes in turn.

# LeakSanitizer cannot run under strace.
injected() {
	ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -o "../strace.log" -e "inject=$1" tracesync "${@:2}" >out 2>&1
}

raw_events() {
	for file in trace.dat trace-g0.dat; do
		trace-cmd report -N --raw-ts -i "$file" | cksum
	done
}

# survives FAULT [--undo]: from the files in ../start.
survives() {
	local call count faults=0
	for call in pwrite64 ftruncate fsync sendfile rename; do
		for ((count = 1; ; count++)); do
			cp ../start/*.dat .
			injected "$call:$1:when=$count" sync "${@:2}" && break
			faults=$((faults + 1))
			[ "$1" = signal=KILL ] || has out "No space left" || return
			equal "$(raw_events)" "$(cat ../start/events)" || { echo "after $call $count" && return 1; }
			if ! { tracesync sync "${@:2}" >out 2>&1 && equal "$(ls -A)" "$(ls -A ../done)" && tracesync sync >out && tracesync check >out; }; then
				echo "after $call $count" && cat out && return 1
			fi
		done 2>/dev/null
	done
	echo "$faults faults"
	((faults >= 4))
}

for version in 6 7; do
	fresh version=$version codec=$((version == 7 ? 2 : 0)) has_conversion=0 has_map=0 duration_ms=30 halt_per_mille=0
	mkdir start 'done' work
	cp ./*.dat start/
	cp ./*.dat 'done/'
	tracesync sync done/trace.dat >done/out
	raw_events >start/events
	cd work || exit
	expect "v$version: killed at any write" survives signal=KILL
	expect "v$version: a full disk at any write" survives error=ENOSPC
	cp ../done/*.dat ../start/
	expect "v$version: killed at any write of --undo" survives signal=KILL --undo
done

fresh has_conversion=0
cp trace.dat before
tracesync sync >out
cp before trace.dat
expect "a half-committed set is recognized" gives 1 "half-committed" check
expect "and finished" gives 0 "Changed trace.dat" sync
expect "and is then in place" is_in_place

head -c -9 <(tail -c "+$(($(stat -c %s before) + 1))" trace.dat) | cat before - >torn
mv torn trace.dat
expect "a torn write at the end is cut off" gives 0 "Changed trace.dat" sync
expect "and the file is whole" is_in_place
