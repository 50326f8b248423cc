# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later

"${top:?}/scripts/fuzz" -n 1500
