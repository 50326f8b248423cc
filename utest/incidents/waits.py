# SPDX-License-Identifier: LGPL-2.1-or-later
"""When the vCPUs waited for the lab's one CPU, by the events that stock trace-cmd prints.

Two vCPUs share that CPU, so each delays the other, whatever was injected.
"""
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from span import Span

SWITCH = re.compile(r"(\d+): sched_switch: .*:(\d+) \[-?\d+\] (\S+) ==> .*:(\d+) \[-?\d+\]$")
KVM = re.compile(r"-(\d+) +\[\d+\] *(\d+): kvm_(exit|entry):")
WAKING = re.compile(r"(\d+): sched_waking: .* pid=(\d+) prio=")


class Waits(NamedTuple):
    of_any_vcpu: list[Span]
    behind_sibling: list[Span]  # of the first vCPU, which is the victim's
    outside_guest: list[Span]  # likewise; from each exit to the next entry


def read_waits(directory: Path) -> Waits:
    waits = Waits([], [], [])
    tids = [line.split()[0] for line in (directory / "offsets").read_text().splitlines()]
    siblings = tids if len(tids) > 1 else []
    report = subprocess.run(["trace-cmd", "report", "--raw-ts", "-F", "sched_switch,sched_waking,kvm_e.*", "trace.dat"],
                            cwd=directory, capture_output=True, text=True, errors="replace", check=True).stdout
    waiting_since: dict[str, int] = {}
    running, running_since, exited = "", 0, 0
    for line in report.splitlines():
        if (kvm := KVM.search(line)) and kvm[1] == tids[0]:
            if kvm[3] == "entry" and exited:
                waits.outside_guest.append(Span(exited, int(kvm[2])))
            exited = int(kvm[2]) if kvm[3] == "exit" else 0
        elif (waking := WAKING.search(line)) and waking[2] in siblings and waking[2] != running:
            waiting_since.setdefault(waking[2], int(waking[1]))
        elif switch := SWITCH.search(line):
            time, leaving, state, coming = int(switch[1]), *switch.group(2, 3, 4)
            if leaving in tids[1:] and tids[0] in waiting_since:
                waits.behind_sibling.append(Span(max(running_since, waiting_since[tids[0]]), time))
            if leaving in siblings and state.startswith("R"):
                waiting_since[leaving] = time
            if coming in waiting_since:
                waits.of_any_vcpu.append(Span(waiting_since.pop(coming), time))
            running, running_since = coming, time
    return waits
