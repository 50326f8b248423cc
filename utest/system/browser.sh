# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The page in headless Chromium, with a culprit whose name is markup.

name='</script><b>'
hog=${top:?}/utest/data/incidents/hog
stock_report -t -i "$hog/trace.dat" -i "$hog/trace-3.dat" | sed "s,hog-81,$name,g" >trace.txt
tracesync export -o page.html trace.txt >out 2>&1
# Debian's selenium is for Debian's Python.
/usr/bin/python3 "$top/utest/system/browser.py" "$PWD/page.html" "$name"
