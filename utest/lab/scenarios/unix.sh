# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
extras=vhost_device

inside() {
	/vhost-device/bin/vhost-device-vsock --guest-cid 4 --socket /tmp/device --uds-path /tmp/vm.sock >daemon.log 2>&1 &
	daemon=$!
	until [ -e /tmp/device ]; do sleep 0.2; done
	vsock_device=vhost-user-vsock-pci,chardev=vsock vmm_arguments="-chardev socket,id=vsock,path=/tmp/device
		-object memory-backend-memfd,id=memory,size=512M,share=on -machine memory-backend=memory" guest_boot 4
	without_symbols 4
	recording refused tracesync record --guest-timeout 5 -A web@unix:/tmp/vm.sock sleep 0.1
	agent_start 4
	workload_start 4
	guest_up 3 1
	record_blind both -A web@unix:/tmp/vm.sock -A 3 sleep 1
	guest_kill 3

	rmmod vhost_vsock vmw_vsock_virtio_transport_common vsock
	cp /proc/net/protocols protocols
	tracesync doctor unix:/tmp/vm.sock >doctor.out || true
	recording defaults tracesync record -A web@unix:/tmp/vm.sock sh -c 'env >environment; lab-work linger 2'
	watching watch "sleep 2; mark 4 needle" --mark needle -A web@unix:/tmp/vm.sock
	kill -STOP $daemon
	recording silent timeout 60 tracesync record --guest-timeout 3 -A web@unix:/tmp/vm.sock sleep 0.1
	kill -CONT $daemon
	recording frozen timeout 200 tracesync record --guest-timeout 10 -A web@unix:/tmp/vm.sock \
		sh -c "$(midway "monitor 4 stop")"
}

judge() {
	expect "the host has no AF_VSOCK" lacks protocols VSOCK
	expect "doctor reaches the agent" has doctor.out "^ok +agent"
	expect "doctor misses nothing" lacks doctor.out "^missing"
	expect "the guest is in place" in_place defaults 4 web
	expect "it has KVM's numbers" has defaults/output "method +KVM's numbers, ptp_kvm"
	expect "it has a full vCPU map" has_full_map defaults 4 web
	expect "the traced command inherits nothing" lacks defaults/environment 'LD_PRELOAD|TRACESYNC'
	expect "watch works too" in_place watch 4 web
	expect "beside a vhost guest, both are exact" json_holds both/summary.json '[.guests[].error_max_ns] == [0, 0]'
	expect "without an agent, the error names the socket and the remedy" has refused/output "vm.sock: .*port 823.*tracesync agent"
	expect "a silent handshake ends at the timeout" has silent/output "vm.sock: no answer for port 823 in 3.00 s"
	expect "a guest that freezes is given up, by name" has frozen/output "guest web.*(not answered|NOT synchronized)|no answer for"
}
