# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What scripts/demo runs in the lab's host.

echo "[3/5] Booting a KVM guest inside that host"
guest_boot 3 1 "tsc=reliable nohz=off"
agent_start 3

echo "[4/5] Recording, while a real-time task of the host named backup takes the CPU once"
echo '$ tracesync record -A web@3 ...'
cd /tmp || exit
tracesync record -A web@3 sh -c ". /host.sh; lab-incident backup hog 80 1200 &
	in_guest 3 'lab-incident audio play 2000 2500'"
cp trace.dat trace-web.dat /lab/
