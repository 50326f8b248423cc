# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What scripts/demo runs in the lab's host.

echo "[3/5] Booting a KVM guest inside that host"
guest_boot 3 2 tsc=reliable
agent_start 3
workload_start 3
cp /usr/local/bin/lab-work /tmp/backup
in_guest 3 "cp /usr/local/bin/lab-work /tmp/database"

echo "[4/5] Recording, while a host task named backup hogs the CPU"
echo '$ tracesync record --notimeout -A web@3 ...'
cd /tmp || exit
tracesync record --notimeout -A web@3 sh -c ". /host.sh; in_guest 3 '/tmp/database spin database &'
	sleep 0.5; renice -n -8 -p \$\$; /tmp/backup spin backup & sleep 2; kill \$!; in_guest 3 'killall database'"
cp trace.dat trace-web.dat /lab/
