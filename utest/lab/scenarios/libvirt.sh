# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A domain of real libvirt, with a quota, recorded by its name.

# shellcheck disable=SC2034
counted=1
# shellcheck disable=SC2034
extras=libvirt counted=1

domain() {
	cat <<-XML
		<domain type='kvm'>
		  <name>web-prod</name>
		  <memory unit='MiB'>512</memory>
		  <vcpu>1</vcpu>
		  <cputune><period>50000</period></cputune>
		  <os>
		    <type arch='x86_64' machine='pc'>hvm</type>
		    <kernel>/vmlinuz</kernel>
		    <initrd>/guest.cpio</initrd>
		    <cmdline>${guest_console:?} quiet mitigations=off panic=-1 cryptomgr.notests</cmdline>
		  </os>
		  <features><acpi/><apic eoi='off'/></features>
		  <cpu mode='host-passthrough'/>
		  <devices>
		    <emulator>/usr/bin/qemu-system-x86_64</emulator>
		    <serial type='file'><source path='/tmp/console'/><target port='0'/></serial>
		    <serial type='pipe'><source path='/tmp/guest3'/><target port='1'/></serial>
		    <vsock model='virtio'><cid auto='no' address='3'/></vsock>
		    <controller type='usb' model='none'/>
		    <memballoon model='none'/>
		  </devices>
		</domain>
	XML
}

start_libvirt() {
	mount -t cgroup2 none /sys/fs/cgroup
	mkdir -p /etc/libvirt /usr/share/seabios
	cp /firmware/* /usr/share/seabios/
	printf '%s\n' root:x:0: libvirt-qemu:x:64055: >/etc/group
	echo libvirt-qemu:x:64055:64055::/:/bin/false >>/etc/passwd
	echo 0123456789abcdef0123456789abcdef >/etc/machine-id
	printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'stdio_handler = "file"' \
		'namespaces = []' 'remember_owner = 0' 'cgroup_controllers = ["cpu", "cpuacct"]' >/etc/libvirt/qemu.conf
	printf '%s\n' 'auth_unix_rw = "none"' 'auth_unix_ro = "none"' >/etc/libvirt/libvirtd.conf
	libvirtd >/lab/libvirtd.log 2>&1 &
	until [ -S /run/libvirt/libvirt-sock ]; do sleep 0.1; done
}

inside() {
	start_libvirt
	mkfifo /tmp/guest3.in /tmp/guest3.out
	domain >/tmp/domain.xml
	virsh create /tmp/domain.xml
	guest_reply 3
	cp /run/libvirt/qemu/web-prod.pid /tmp/guest3.pid
	without_symbols 3
	agent_start 3
	virsh schedinfo web-prod --set vcpu_quota=10000
	recording quota tracesync record -A web-prod sh -c ". /host.sh; in_guest 3 'lab-incident batch hog 100 0'"
	virsh destroy web-prod
}

judge() {
	expect "a domain is recorded by its name" findings quota
	cp quota/trace-web-prod.dat quota/trace-3.dat
	expect "with KVM's offsets" is_exact quota
	rm quota/trace-3.dat
	expect "and its thread" has_full_map quota 3 web-prod
	expect "its quota is proven" leads quota throttled "CPU 0/KVM"
	expect "by its own cgroup" has quota/analysis.json "vcpu0"
	expect "without its file, it still has its name" equal \
		"$(mkdir -p lone && cp quota/trace.dat lone/ && tracesync analyze --json lone/trace.dat | jq -r '.guests[].name')" web-prod
}
