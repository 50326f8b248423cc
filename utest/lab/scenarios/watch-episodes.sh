# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# watch for a stall on a host alone, and for a slow packet, block request and span. Each has a
# harmless delay first, and some looks that find nothing.

# shellcheck disable=SC2034
counted=1

# hogs SHORT LONG: two tasks that take the host's CPU for 3 and for 40 ms, some looks apart.
hogs() {
	lab-incident "$1" hog 3 100
	lab-incident "$2" hog 40 1500
}

requests() {
	mark 3 "begin id=1"
	mark 3 "end id=1"
	sleep 1.2
	in_guest 3 "cd /sys/kernel/tracing; echo begin id=2 >trace_marker; usleep 700000; echo begin id=3 >trace_marker; echo end id=2 >trace_marker; echo end id=3 >trace_marker"
}

inside() {
	vm_name=web vmm_arguments="${network:?} -drive if=none,id=disk,driver=null-co,read-zeroes=on -device virtio-blk-pci,drive=disk" \
		guest_boot 3 1 tsc=reliable
	without_symbols 3
	agent_start 3
	network_up 3
	in_guest 3 "lab-incident server respond 0 0 >/dev/null 2>&1 &"
	both_states >before
	in_guest 3 "lab-incident app naps 2000 9000 >/dev/null 2>&1 &"
	watching stall "hogs short backup" --stall web:20ms
	in_guest 3 "killall app"
	recording unknown tracesync watch --stall db:20ms
	watching net "hogs short scrub & lab-incident ping ask 5000 2500; wait \$!" --net --over 20ms --keep 500ms -A 3
	watching block "in_guest 3 'dd if=/dev/vda of=/dev/null count=4 bs=4k iflag=direct 2>&1'; sleep 1.2
		monitor 3 'block_set_io_throttle disk 0 0 0 10 0 0'; sleep 0.3; in_guest 3 'dd if=/dev/vda of=/dev/null count=4 bs=4k iflag=direct 2>&1'" \
		--block --over 50ms --keep 500ms -A 3
	watching span requests --between begin end --key id --over 300ms --keep 1s -A 3
	both_states >after
}

is_only_capture() {
	status_is "$1" 0 && equal "$(find "$1" -name trace.dat)" "$1/trace.dat" && has "$1/output" "$2"
}

judge() {
	expect "a vCPU's stall fires it without a guest" is_only_capture stall "Trigger on the host: a stall of web took"
	expect "and is explained" has stall/output "Cause: the host task backup held the CPU"
	expect "a VM that is not there is refused" eval 'status_is unknown 2 && has unknown/output "no VM is called .db."'
	expect "a slow packet fires it" is_only_capture net "a packet of web took"
	expect "and is explained" has net/output "Cause: the host task scrub held the CPU"
	expect "a slow block request fires it" is_only_capture block "a block request of web took"
	expect "and is explained" has block/output "Cause: the request waited for the VMM's own timer"
	expect "a slow span fires it, though another overlaps it" is_only_capture span "a span of web took 7[0-9][0-9] ms"
	expect "and is explained" has span/output "chose to sleep"
	expect "each capture is in sync" eval 'none_misplaced net && tracesync check span/trace.dat >/dev/null'
	expect "tracefs is as it was" cmp before after
}
