# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

inside() {
	guest_boot 3 1
	without_symbols 3
	# All that a guest needs of ours is the plugin, and with some versions the fix.
	in_guest 3 "mv ${plugin:?} /usr/local/bin/tracesync-agent-fix.so /tmp/; rm /usr/local/bin/tracesync"
	agent_start 3 "LD_PRELOAD=/tmp/tracesync-plugin.so$(agent_fix /tmp) trace-cmd agent"
	workload_start 3
	recording hogged tracesync record -A 3 sh -c \
		". /host.sh; in_guest 3 'lab-work spin victim &'; timeout 3 lab-work spin hog; in_guest 3 'killall victim'"
	recording exiting tracesync record -A 3 sh -c \
		". /host.sh; in_guest 3 'lab-work exits exiter & sleep 3; killall exiter'"
}

judge() {
	expect "a guest with only the plugin gets exact offsets" is_exact hogged
	tracesync analyze hogged/trace.dat >hogged/analysis
	tracesync analyze --json exiting/trace.dat >exiting/analysis.json
	tracesync analyze --task exiter exiting/trace.dat >exiting/analysis
	# Not always first: on a busy machine, emulated timer writes outweigh both.
	expect "analyze names the hog and its victim" has hogged/analysis "^[1-3]\. The host task hog held the CPU .* which delayed victim;"
	expect "analyze names the program that causes exits" json_holds exiting/analysis.json \
		'.guests[0].tasks | max_by(.count).task == "exiter"'
	expect "and its kind of exit" has exiting/analysis "^  cpuid leaf 0x0 +[0-9]{3,} .* exiter$"
}
