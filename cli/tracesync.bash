# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Bash completion. Commands and options come from --help, so they cannot fall behind.

_tracesync() {
	local word=${COMP_WORDS[COMP_CWORD]} program=${COMP_WORDS[0]} choices=

	if [ "$COMP_CWORD" = 1 ]; then
		choices="--help --version $("$program" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')"
	elif [ "${COMP_WORDS[COMP_CWORD - 1]}" = --method ]; then
		choices="kvm ptp_kvm exits roundtrip"
	elif [ "${COMP_WORDS[COMP_CWORD - 1]}" = --profile ]; then
		choices="latency io net locks memory stacks"
	elif [[ $word == -* ]]; then
		choices="--help $("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- ' --?[a-zA-Z][a-z-]*')"
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _tracesync tracesync
