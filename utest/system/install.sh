# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# From a copy of the tree that is then removed, into a prefix.

install_and_remove() {
	mkdir source
	tar -c -C "${top:?}" --exclude=./build --exclude=./.git . | tar -x -C source
	meson setup --prefix "$PWD/prefix" --libdir lib -Dtests=false -Dlttng=disabled -Dbuildtype=plain source/build source >log &&
		meson install -C source/build >>log && rm -rf source && return
	tail log && false
}

needs_only() {
	equal "$(comm -23 <(ldd "$1" | awk '{ print $1 }' | sort) <( (ldd "$2" | awk '{ print $1 }' && echo libm.so.6) | sort))" ""
}

expect "meson installs into a prefix" install_and_remove
prefix=$PWD/prefix
PATH=$prefix/bin:$PATH
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
tracesync doctor --json >doctor.json
expect "the command finds its plugin" json_holds doctor.json '.checks[0].detail | test("takes the plugin")'
expect "the plugin needs nothing that trace-cmd and libc do not bring" needs_only prefix/lib/tracesync/tracesync-plugin.so /usr/bin/trace-cmd
expect "the plugin does nothing in another program" equal \
	"$(LD_PRELOAD=$prefix/lib/tracesync/tracesync-plugin.so env 2>&1 | grep -c 'tracesync-plugin')" 1
expect "the manual is installed" has <(MANPATH=$prefix/share/man man tracesync-check) "max-error"
expect "so is the completion" test -f prefix/share/bash-completion/completions/tracesync
expect "the systemd unit starts the installed command" has prefix/lib/systemd/system/tracesync-agent.service "^ExecStart=$prefix/bin/tracesync agent"
expect "so does that of watch" has prefix/lib/systemd/system/tracesync-watch@.service "^ExecStart=$prefix/bin/tracesync watch"
expect "which passes a guest's name as it is, dashes and all" lacks prefix/lib/systemd/system/tracesync-watch@.service "%I"
expect "and looks into /dev/shm at every restart" has prefix/lib/systemd/system/tracesync-watch@.service "^ExecCondition=.*/dev/shm/tracesync-"
expect "the static agent needs no library" lacks <(readelf -ld prefix/bin/tracesync-agent) "NEEDED|INTERP"
expect "and runs" has <(tracesync-agent --help) "^Usage: tracesync-agent"
expect "the library exports its header's functions, versioned, and nothing else" equal \
	"$(nm -D --defined-only prefix/lib/libtracesync.so | awk '$2 != "A" { print $3 }' | sort)" \
	"$(grep -oP '^\w.*\b\Ktracesync_\w+(?=\()' prefix/include/tracesync.h | sed 's/$/@@TRACESYNC_1/' | sort)"
expect "the library cannot print or exit" lacks <(nm -D -u prefix/lib/libtracesync.so) ' (_?exit|abort|f?puts|f?printf|stdout|stderr)(@|$)'
# shellcheck disable=SC2046
expect "the example compiles" cc -std=c99 -Wall -Werror -pedantic -o example "$top/docs/example.c" $(pkg-config --cflags --libs tracesync)
expect "it reads clocks" has <(./example) "^cycle [0-9]+ is CLOCK_MONOTONIC [0-9]+ \+-[0-9]+ ns"
example=$PWD/example
recorded
read -r _ raw _ < <(events trace-3.dat --raw-ts | tail -n 1)
read -r _ shown _ < <(events trace-3.dat | tail -n 1)
expect "it maps a guest time as stock trace-cmd does" equal "$("$example" trace.dat trace-3.dat "$raw")" "on the host that is $shown +-0 ns"
expect "without the LTTng feature, the command says so" gives 2 "built without LTTng support" report --events 3:monotonic:lttng
