# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Every command of the README and of the tutorial, in their order, on the host that the tutorial describes.

# shellcheck disable=SC2034
counted=1 extras="chrt cyclictest"

# The lines of the sh blocks, and those behind a prompt.
prepare() {
	awk '/^```/ { block = $0; next } block == "```sh" || sub(/^\$ /, "")' "${top:?}/README.md" "$top/docs/tutorial.md" >commands
}

sudo() {
	"$@"
}

# The examples' times and thread ids become those of this run. What runs until it is stopped is stopped.
run_command() {
	case $1 in
	*"# in the guest") agent_start 3 "$(echo "$1" | sed 's/^sudo //; s/#.*//')" ;;
	*"tracesync top"*) timeout 3 tracesync top ;;
	*"doctor --latency"*) eval "$1" || [ $? = 1 ] ;;
	*pasted.txt*) trace-cmd report -t -i bug/trace.dat -i bug/trace-3.dat >pasted.txt && eval "$1" ;;
	*1203.45*)
		echo "a line in the log" >/dev/kmsg
		dmesg >dmesg.txt
		eval "$(echo "$1" | sed "s/1203.45/$(tracesync explain --top 1 | sed -n 's/.*, from \([0-9.]*\)$/\1/p')/")"
		;;
	*chrt*) eval "${1% *} $(vcpu_threads 3)" ;;
	*) eval "$1" ;;
	esac
}

inside() {
	local line
	# khugepaged would be a second incident.
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	vm_name=web guest_boot 3 1 tsc=reliable
	without_symbols 3
	in_guest 3 "cyclictest -q -m -p 80 -i 1000 >/dev/null 2>&1 &"
	lab-incident lab fifo "$(vcpu_threads 3)" 50
	lab-spike backup 90 task 300 4000 53100 1 /dev/null
	kill -USR1 "$(cat /tmp/actors)"
	vcpu_threads 3 >vcpu
	mkdir /tmp/manual
	cd /tmp/manual || return
	grep -v 'scripts/' /lab/commands >/tmp/commands
	while read -r line <&3; do
		echo "\$ $line" >>/lab/transcript
		if run_command "$line" >/tmp/output 2>&1 3<&-; then
			echo "ok" >>/lab/statuses
		else
			echo "failed with $?: $line" >>/lab/statuses
		fi
		head -n 50 /tmp/output >>/lab/transcript
	done 3</tmp/commands
	cp -r before after ./*.html /lab/
}

judge() {
	expect "every command ends well" equal "$(sort -u statuses)" ok
	expect "and none was left out" equal "$(wc -l <statuses)" "$(grep -vc scripts/ commands)"
	expect "the tutorial's remedy is the one that analyze prints" has transcript \
		"As root on the host: $(sed -n 's/^sudo \(chrt.*\) [0-9]*$/\1/p' commands) $(cat vcpu)$"
	expect "its comparison shows that backup is gone" has transcript "-(9[0-9]|100) %  host task: backup"
	sed -n '/^Trigger on/,/Cause/p' transcript >caught
	expect "watch explains a wakeup that came after its own start" has caught "Cause: the host task backup"
	expect "the scripts are these three" equal "$(grep -o 'scripts/[a-z]*' commands | xargs)" "scripts/demo scripts/test scripts/package"
	"$top/scripts/demo" demo >demo.log 2>&1
	expect "the demo finds its spike" has demo.log "Cause: the host task backup held the CPU for [0-9.]+ us"
	expect "apt can install the package" apt-get install -qq --simulate "$("$top/scripts/package" 2>/dev/null | tail -n 1)"
}
