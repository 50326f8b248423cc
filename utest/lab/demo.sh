# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What scripts/demo runs in the lab's host.

echo "[3/5] Booting a KVM guest inside that host"
guest_boot 3 1 tsc=reliable
agent_start 3

echo "[4/5] Recording, while a real-time task of the host named backup takes the CPU for 100 us at a time"
lab-spike backup 90 task 100 40 1025 100 /dev/null
in_guest 3 'lab-victim audio 80 none 300 0 /dev/null'
echo '$ tracesync record -A web@3 ...'
cd /tmp || exit
# shellcheck disable=SC2016
tracesync record -A web@3 sh -c '. /host.sh; in_guest 3 "kill -USR1 \$(cat /tmp/actors)"; kill -USR1 $(cat /tmp/actors); sleep 0.4'
cp trace.dat trace-web.dat /lab/
