# SPDX-License-Identifier: LGPL-2.1-or-later
"""What really happened, from the logs of the victim and of the injector, and from KVM's offsets.

All times are the host's TSC, which counts nanoseconds in the counted lab.
"""
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from plan import Incident, Injection

TOLERANCE = 0.15

# From the switch to the victim until it has read its clock, with the events that tracing adds.
WAY_BACK_NS = 6000


class Span(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def overlap(self, other: "Span") -> int:
        return max(min(self.end, other.end) - max(self.start, other.start), 0)

    def covers(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Delay:
    """The worst that one injection did to the victim."""

    injection: Injection
    span: Span  # the late wakeup, or the slow job
    least_ns: float  # a right answer gives a size between these
    most_ns: float


@dataclass(frozen=True)
class Truth:
    cycles: list[Span]  # each wakeup, or each job
    delays: list[Delay]  # the largest first
    most_ns: float  # that anything held the victim up
    is_masked: bool  # something that nobody injected made the victim about as late

    @property
    def run(self) -> Span:
        return Span(self.cycles[0].start, self.cycles[-1].end)


def read_log(path: Path, offset_cycles: int) -> list[list[int]]:
    return [[int(word) - offset_cycles for word in line.split()] for line in path.read_text().splitlines()]


def at_most(ns: float) -> float:
    return ns * (1 + TOLERANCE) + WAY_BACK_NS


def at_least(ns: float) -> float:
    return ns * (1 - TOLERANCE) - WAY_BACK_NS


def find_delay(injection: Injection, spikes: list[Span], cycles: list[Span], typical_ns: float) -> Delay:
    if not spikes:
        worst = max(cycles, key=lambda cycle: cycle.length)
        return Delay(injection, worst, at_least(worst.length - typical_ns), at_most(worst.length))
    overlap, worst = max((spike.overlap(cycle), cycle) for spike in spikes for cycle in cycles
                         if spike.overlap(cycle) or cycle is cycles[0])
    # A spike can also hit the victim after it has read its clock, and then holds it up for all its length.
    longest_ns = max([cycle.length for cycle in cycles if any(spike.overlap(cycle) for spike in spikes)]
                     + [spike.length + typical_ns for spike in spikes])
    return Delay(injection, worst, at_least(overlap), at_most(longest_ns))


def read_truth(incident: Incident, directory: Path) -> Truth:
    offsets = {"host": 0, "guest": int((directory / "offsets").read_text().split()[1])}
    kind = incident.kind
    cycles = [Span(due, woke) if kind.work == "none" else Span(woke, done)
              for due, woke, done in read_log(directory / "victim.log", offsets[kind.victim_side])]
    typical_ns = statistics.median(cycle.length for cycle in cycles)
    if kind.work != "none" and not kind.spike:
        typical_ns = min(typical_ns, max(cycle.length for cycle in cycles) * TOLERANCE)
    delays, all_spikes = [], []
    for index, injection in enumerate(incident.injections):
        spike = injection.kind.spike
        spikes = [Span(*line) for line in read_log(directory / f"spike-{index}.log", offsets[spike.side])] if spike else []
        all_spikes += spikes
        if injection.kind.is_delay:
            delays.append(find_delay(injection, spikes, cycles, typical_ns))
    delays.sort(key=lambda delay: -delay.span.length)
    noise_ns = max((cycle.length for cycle in cycles if not any(spike.overlap(cycle) for spike in all_spikes)), default=0)
    return Truth(cycles, delays, max([at_most(cycle.length) for cycle in cycles] + [delay.most_ns for delay in delays]),
                 bool(all_spikes) and noise_ns > delays[0].span.length * (1 - TOLERANCE))
