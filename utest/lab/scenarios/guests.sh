# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

inside() {
	guest_boot 3 1
	vmm_wrapper="unshare -p -f" guest_boot 4 1
	for cid in 3 4; do
		without_symbols $cid
		agent_start $cid
	done
	# One guest traces for seconds while the other is set up, and the host does not yet.
	work=". /host.sh; workload_start 3; workload_start 4; sleep 8; in_guest 3 'killall worker'; in_guest 4 'killall worker'"
	record_blind named -A web@3 -A 4 --name db sh -c "$work"
	record_blind unnamed -A 3 -A 4 sh -c "$work"
	guest_kill 3
	guest_kill 4
	guest_up 3 6,sockets=2,cores=3
	record_blind six -A 3 lab-work linger 3
	in_guest 3 "echo 0 >/sys/devices/system/cpu/cpu4/online"
	record_blind offline -A 3 lab-work linger 3
}

judge() {
	expect "two named guests: the first is in place" in_place named 3 web
	expect "two named guests: the one in a PID namespace is in place" in_place named 4 db
	expect "the one in a PID namespace has its vCPU map" has_full_map named 4
	expect "both have their names" json_holds named/summary.json '[.guests[].name] == ["db", "web"]'
	expect "both have KVM's numbers" json_holds named/summary.json '[.guests[].error_max_ns] == [0, 0]'
	expect "two unnamed guests: the first is in place" in_place unnamed 3
	expect "two unnamed guests: the second is in place" in_place unnamed 4
	expect "six vCPUs with gaps in their ids: in place" in_place six
	expect "six vCPUs: a full map" has_full_map six
	expect "an offline CPU: the others are in place" in_place offline
	expect "an offline CPU gets no thread" json_holds offline/summary.json '.guests[0].cpus[4].host_tid == null'
}
