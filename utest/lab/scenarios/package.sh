# shellcheck shell=dash
# SPDX-License-Identifier: LGPL-2.1-or-later

# shellcheck disable=SC2034
extras=package

inside() {
	guest_up 3
	command -v tracesync >path
	record_blind packaged -A 3 lab-work linger 2
}

judge() {
	expect "the package's tracesync ran" equal "$(cat path)" /usr/bin/tracesync
	expect "the package's plugin gives exact offsets" is_exact packaged
	expect "the package puts events in place" in_place packaged
}
