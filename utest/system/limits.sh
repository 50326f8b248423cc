# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Sanitizers reserve terabytes, so the memory cap is tried on the release build alone.

# poke FILE OFFSET BYTES
poke() {
	printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

fresh
ulimit -v $((512 * 1024))
expect "a whole pair is checked under a cap of 512 MiB" gives 1 "no table" check
chunk=$(grep -obUaP '\x28\xb5\x2f\xfd' trace-g0.dat | tail -n 3 | head -n 1 | cut -d : -f 1)
poke trace-g0.dat $((chunk - 4)) '\xff\xff\xff\xf0'
expect "a chunk that claims gigabytes is refused under it" gives 2 "claims 4043309055 bytes, and the limit is" check
