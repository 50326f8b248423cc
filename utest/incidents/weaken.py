# SPDX-License-Identifier: LGPL-2.1-or-later
"""Copies of a recording with less evidence. An answer may become vague on them, but never wrong."""
import json
import subprocess
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random

from plan import VICTIM_PERIOD_US, Incident
from tracefile import TraceFile, flag_loss, page_raw
from span import Span
from truth import Truth, read_offsets

FILES = {"host": "trace.dat", "guest": "trace-3.dat"}
INTERRUPTS = "(?:irq_handler|softirq|local_timer|reschedule|call_function\\w*|irq_work)_(?:entry|exit)"

# Each side's events, and whether the rest still shows when the victim ran.
REMOVABLE = [
    ("host", "sched_switch", True), ("host", "sched_waking", True), ("host", "sched_\\w+", True),
    ("host", INTERRUPTS, True), ("host", "softirq_\\w+", True), ("host", "hrtimer_\\w+", True),
    ("host", "kvm_entry", True), ("host", "kvm_apic_\\w+|kvm_msi_set_irq|kvm_msr|kvm_userspace_exit", True),
    ("guest", "hrtimer_\\w+", True), ("guest", INTERRUPTS, True), ("guest", "hrtimer_\\w+|" + INTERRUPTS, True),
    ("guest", "sched_waking", False), ("guest", "sched_switch", False),
]


@dataclass(frozen=True)
class Copy:
    """A recording as it is judged."""

    name: str
    files: list[str]
    has_guest: bool
    shows_delay: bool  # what is left of it still tells that the victim was late
    description: str = ""


@dataclass(frozen=True)
class Weakener:
    incident: Incident
    truth: Truth
    directory: Path
    files: dict[str, TraceFile]
    offsets: dict[str, int]
    random: Random

    def save(self, name: str, side: str, changed: TraceFile, shows_delay: bool, description: str) -> Copy:
        (self.directory / name).mkdir(exist_ok=True)
        for each, file in {**self.files, side: changed}.items():
            file.write(self.directory / name / FILES[each])
        return Copy(name, [f"{name}/{FILES[each]}" for each in self.files], "guest" in self.files, shows_delay,
                    f"{side} {description}")

    def still_shows(self, side: str, lost: Span) -> bool:
        """The side that tells of the victim's lateness keeps all of the worst delays."""
        telling_side = self.incident.kind.victim_side if "guest" in self.files else "host"
        margin_ns = 2000000
        return (side != telling_side and not self.incident.client) or not any(
            lost.overlap(Span(delay.span.start - margin_ns, delay.span.end + margin_ns)) for delay in self.truth.delays)

    def some_time(self) -> int:
        """Half the time it is in or near the delay, where missing events matter most."""
        near = self.truth.delays[0].span if self.truth.delays and self.random.random() < 0.5 else self.truth.run
        return near.start + round(near.length * self.random.uniform(-0.2, 1.2))

    def without_events(self) -> Copy:
        side, pattern, shows_delay = self.random.choice([row for row in REMOVABLE if row[0] in self.files])
        # With interrupts off, nothing is logged until the late one. Only its timer, or a missed period, says that it is late.
        is_hidden = side == "guest" and "hrtimer" in pattern and any(
            each.kind.spike and each.kind.spike.context == "irqoff" and each.size_us < VICTIM_PERIOD_US
            for each in self.incident.injections)
        return self.save("fewer-events", side, self.files[side].without_events(pattern),
                         shows_delay and not is_hidden and "guest" in self.files, f"without {pattern}")

    def cropped(self) -> Copy:
        side, time = self.random.choice(list(self.files)), self.some_time()
        lost = self.random.choice([Span(0, time), Span(time, 1 << 62)])
        file = self.files[side].keeping(lambda event: not lost.start <= event.raw - self.offsets[side] < lost.end)
        return self.save("cropped", side, file, self.still_shows(side, lost), f"without {lost.start} to {lost.end}")

    def without_pages(self) -> Copy:
        side, time = self.random.choice(list(self.files)), self.some_time()
        pages, *others = self.files[side].cpus
        last_before = sum(page_raw(page) - self.offsets[side] <= time for page in pages) - 1
        first = max(min(last_before, len(pages) - 2), 0)
        end = min(first + self.random.randint(1, 8), len(pages) - 1)
        is_flagged = self.random.random() < 0.5
        kept = pages[:first] + [flag_loss(pages[end]) if is_flagged else pages[end]] + pages[end + 1:]
        lost = Span(*(page_raw(pages[index]) - self.offsets[side] for index in (first, end)))
        return self.save("lost-pages", side, replace(self.files[side], cpus=[kept, *others]),
                         self.still_shows(side, lost), f"without {lost.start} to {lost.end}" + ", flagged" * is_flagged)

    def host_alone(self) -> Copy:
        (self.directory / "host-alone").mkdir(exist_ok=True)
        self.files["host"].write(self.directory / "host-alone" / FILES["host"])
        return Copy("host-alone", [f"host-alone/{FILES['host']}"], False,
                    all(each.kind.shows_on_host for each in self.incident.injections))

    def text(self) -> Copy:
        flags = ["-l"] * self.random.randint(0, 1)
        with (self.directory / "text.txt").open("w") as text:
            subprocess.run(["trace-cmd", "report", *flags, *(f"-i{FILES[side]}" for side in self.files)],
                           cwd=self.directory, stdout=text, stderr=subprocess.DEVNULL, check=True)
        return Copy("text", ["text.txt"], "guest" in self.files, True, " ".join(flags))


def read_version_6(directory: Path, side: str) -> TraceFile:
    converted = directory / f"{side}.v6"
    if not converted.exists():
        # As root, trace-cmd would mount this machine's tracefs.
        subprocess.run(["bash", "-c", '. "$0"; stock_rewrite convert --file-version 6 -i "$1" -o "$2"',
                        Path(__file__).parents[1] / "stock.sh", directory / FILES[side], converted],
                       capture_output=True, check=True)
    return TraceFile.read(converted)


def find_copies(incident: Incident, truth: Truth, directory: Path) -> list[Copy]:
    """The recording itself, and then its weakened copies. They are made once, and kept."""
    index = directory / "copies.json"
    if not index.exists():
        sides = ["host", "guest"] if incident.has_guest_trace else ["host"]
        weakener = Weakener(incident, truth, directory, {side: read_version_6(directory, side) for side in sides},
                            read_offsets(directory), Random(f"weaken {incident.seed}"))
        copies = [Copy("whole", [FILES[side] for side in sides], incident.has_guest_trace, True),
                  weakener.without_events(), weakener.cropped(), weakener.without_pages(), weakener.text()]
        if incident.has_guest_trace and not incident.client:
            copies.append(weakener.host_alone())
        index.write_text(json.dumps([asdict(copy) for copy in copies]))
    return [Copy(**fields) for fields in json.loads(index.read_text())]
