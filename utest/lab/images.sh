# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The kernels and initramfs images of the lab, for scripts/lab. They are cached in $images.

: "${top:?}" "${build:?}" "${cache:?}" "${images:?}" "${machine:?}" "${architecture:?}" "${processor:?}" "${suite:?}"

# Where the programs come from: this machine, or Debian's packages for another architecture.
userland=/
[ "$architecture" = amd64 ] || userland=$cache/userland-$architecture/

guest_modules="virtio_pci virtio_blk virtio_net virtio_balloon vmw_vsock_virtio_transport ptp_kvm"
case $machine in
amd) guest_modules+=" msr" host_modules="virtio_pci 9pnet_virtio 9p kvm_amd vhost_vsock vhost_net tun null_blk" ;;
intel) guest_modules+=" msr" host_modules="ata_piix sd_mod kvm_intel vhost_vsock vhost_net tun" ;;
arm64) host_modules="virtio_pci 9pnet_virtio 9p vhost_vsock vhost_net tun" ;;
esac

list_libraries() {
	if [ "$architecture" = amd64 ]; then
		ldd "$1"
	else
		qemu-aarch64 -L "$userland" "$userland/lib/ld-linux-aarch64.so.1" \
			--library-path /lib/aarch64-linux-gnu --list "$1"
	fi | grep -oP '\s/\K\S+(?= (\(|=>))'
}

# add_libraries ROOT FILE...: copy what the programs load.
add_libraries() {
	local file
	for file in "${@:2}"; do
		list_libraries "$file"
	done | sort -u | grep -v "^${cache#/}" | (cd "$userland" && xargs cp -L --parents -t "$1")
}

# add_programs ROOT PATH...: the paths are within $userland.
add_programs() {
	local paths=("${@:2}")
	(cd "$userland" && cp -L --parents -t "$1" "${paths[@]#/}")
	add_libraries "$1" "${paths[@]/#\//$userland}"
}

add_modules() {
	local root=$1 module name
	mkdir "$root/modules"
	for module in $2; do
		modprobe -d "$images/kernel" -S "$(ls "$images/kernel/lib/modules")" --show-depends "$module"
	done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		name=$(basename "$module" .xz)
		xz -dcf "$module" >"$root/modules/$name"
		echo "$name" >>"$root/modules/order"
	done
}

pack() {
	(cd "$1" && find . | cpio --quiet -o -H newc -R 0:0)
}

# From Debian 14 on, the image package only depends on those that hold the files.
fetch_kernel() {
	local image="?reverse-depends(?exact-name(linux-image-$architecture))"
	echo "lab: fetching the $architecture kernel of Debian $suite" >&2
	rm -rf "$images/kernel"
	"$top/scripts/unpack" "$images/kernel" "$suite" "$architecture" \
		"?and(?name(^linux-[a-z]*-[0-9]),?or($image,?reverse-depends($image)))"
	depmod -b "$images/kernel" "$(ls "$images/kernel/lib/modules")"
	find "$images/kernel" -name 'vmlinuz*' -type f -exec cp {} "$images/vmlinuz" \;
}

base_root() {
	local root=$1
	rm -rf "$root"
	mkdir -p "$root"/{bin,dev,proc,sys,tmp,var/tmp,run,etc,lab}
	chmod 1777 "$root/tmp" "$root/var/tmp"
	cp "$userland/bin/busybox" "$root/bin/"
	# pthread_exit() loads libgcc_s, so ldd does not list it.
	add_programs "$root" /usr/bin/trace-cmd "/lib/$processor-linux-gnu/libgcc_s.so.1"
	printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/:/bin/false >"$root/etc/passwd"
}

build_images() {
	local root=$images/root stamp
	mkdir -p "$images"
	exec 9>"$cache/lock"
	flock 9
	stamp=$(cat "${BASH_SOURCE[0]}" <(dpkg-query -W trace-cmd qemu-system-x86 libc6) | sha256sum)
	if [ "$stamp" != "$(cat "$images/stamp" 2>/dev/null)" ]; then
		[ -f "$images/vmlinuz" ] || fetch_kernel
		[ -d "$userland" ] || "$top/scripts/unpack" --depends "$userland" installed "$architecture" \
			busybox-static trace-cmd libtracecmd1 libjansson4 libncursesw6 qemu-system-arm rt-tests
		echo "lab: building the images" >&2
		base_root "$root"
		add_modules "$root" "$guest_modules"
		pack "$root" >"$images/guest.cpio"

		base_root "$root"
		add_modules "$root" "$host_modules"
		add_programs "$root" "/usr/bin/qemu-system-$processor"
		mkdir "$root/firmware"
		cp -L /usr/share/qemu/{linuxboot_dma,kvmvapic}.bin /usr/share/seabios/bios-256k.bin \
			"$root/firmware/"
		cp "$images/vmlinuz" "$root/"
		pack "$root" >"$images/host.cpio"
		rm -rf "$root"
		echo "$stamp" >"$images/stamp"
	fi
	exec 9>&-
}

# add_foreign ROOT NAME SUITE PROGRAM: /NAME/bin/PROGRAM from another suite, with its own C library.
add_foreign() {
	local unpacked=$cache/$3-$4 program
	[ -d "$unpacked" ] || "$top/scripts/unpack" --depends "$unpacked" "$3" amd64 "$4" libgcc-s1
	program=$(find "$unpacked/usr" -path "*bin/$4" -o -path "*libexec/$4")
	mkdir -p "$1/$2"/{bin,lib}
	cp -a "$unpacked"/usr/lib/x86_64-linux-gnu/*.so* "$1/$2/lib/"
	patchelf --set-interpreter "/$2/lib/ld-linux-x86-64.so.2" --force-rpath --set-rpath "/$2/lib" \
		--output "$1/$2/bin/$4" "$program"
}

extra_debian13() {
	add_foreign "$1" debian13 trixie trace-cmd
}

extra_vhost_device() {
	add_foreign "$1" vhost-device forky vhost-device-vsock
}

extra_static_agent() {
	cp "$build/tracesync-agent" "$1/usr/local/bin/"
}

extra_cyclictest() {
	add_programs "$1" /usr/bin/cyclictest
}

# The server is that program under another name, and its own package would start a service.
extra_redis() {
	add_programs "$1" /usr/bin/redis-{cli,check-rdb}
	mv "$1/usr/bin/redis-check-rdb" "$1/usr/bin/redis-server"
}

# Unlike busybox's, it takes the time of a reply from the kernel.
extra_iputils() {
	add_libraries "$1" /bin/ping
	cp /bin/ping "$1/usr/local/bin/iputils-ping"
}

extra_chrt() {
	add_programs "$1" /usr/bin/chrt
}

extra_tmux() {
	add_programs "$1" /usr/bin/tmux
	cp -rL --parents /lib/terminfo/{s/screen,t/tmux-256color,v/vt100} /usr/lib/locale/C.utf8 "$1"
}

extra_applications() {
	local libraries=/usr/lib/x86_64-linux-gnu
	add_programs "$1" /usr/bin/{perf,lttng,lttng-sessiond} $libraries/lttng/libexec/lttng-consumerd \
		$libraries/liblttng-ust-tracepoint.so.1
	cp "$build/utest/lab-app" "$1/usr/local/bin/"
	add_libraries "$1" "$build/utest/lab-app"
	cp -L "$build/lib/libtracesync.so.1" "$1$libraries/"
	cp --parents /usr/share/xml/lttng/session.xsd "$1"
	mkdir -p "$1/var/run"
}

extra_libvirt() {
	add_programs "$1" /usr/sbin/libvirtd /usr/bin/virsh /usr/lib/x86_64-linux-gnu/libvirt/connection-driver/libvirt_driver_qemu.so
	ln -s /usr/sbin/libvirtd "$1/usr/local/bin/"
	# libvirt asks QEMU for its features under the emulator too.
	cp -r --parents /usr/share/libvirt/cpu_map /usr/lib/x86_64-linux-gnu/qemu/accel-tcg-x86_64.so "$1"
	mkdir -p "$1/var"
	ln -s /run "$1/var/run"
}

# Our Debian package in place of the build's programs.
extra_package() {
	rm "$1"/usr/local/bin/tracesync*
	dpkg-deb -x "$("$top/scripts/package" | tail -n 1)" "$1"
}

# add_overlay DIRECTORY SCRIPT: make DIRECTORY/host.cpio, which holds the guest's image.
# The kernel unpacks concatenated archives, so what changes with each build goes on top.
add_overlay() {
	local root=$1/root extra programs=("$build"/{tracesync,tracesync-*.so,utest/lab-{work,incident,spike,victim}})
	mkdir -p "$root/usr/local/bin"
	cp "${programs[@]}" "$root/usr/local/bin/"
	add_libraries "$root" "${programs[@]}"
	cp "$top"/utest/lab/{init,host.sh,incidents.sh} "$root/"
	for extra in ${LAB_EXTRAS:-}; do
		"extra_$extra" "$root"
	done
	cat "$images/guest.cpio" <(pack "$root") >"$1/guest.cpio"
	mv "$1/guest.cpio" "$root/"
	cp "$2" "$root/scenario"
	cat "$images/host.cpio" <(pack "$root") >"$1/host.cpio"
}
