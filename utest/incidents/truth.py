# SPDX-License-Identifier: LGPL-2.1-or-later
"""What really happened, from the logs of the victim and of the injector, KVM's offsets and stock trace-cmd.

All times are the host's TSC, which counts nanoseconds in the counted lab.
"""
import statistics
from dataclasses import dataclass
from pathlib import Path

from clients import CLIENTS
from plan import Incident, Injection
from span import Span
from waits import Waits, read_waits

TOLERANCE = 0.15

# From the switch to the victim until it has read its clock, with the events that tracing adds.
WAY_BACK_NS = 6000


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
    spikes: list[Span]
    waits: Waits

    @property
    def longest_wait_ns(self) -> int:
        """Of any vCPU while the victim ran. Most of them are not the victim's delays."""
        return max((wait.length for wait in self.waits.of_any_vcpu if wait.overlap(self.run)), default=0)

    @property
    def run(self) -> Span:
        return Span(self.cycles[0].start, self.cycles[-1].end)


def read_log(path: Path, offset_cycles: int) -> list[list[int]]:
    return [[int(word) - offset_cycles for word in line.split()] for line in path.read_text().splitlines()]


def overlap_with(spikes: list[Span], cycle: Span) -> int:
    return sum(spike.overlap(cycle) for spike in spikes if spike.start < cycle.end and cycle.start < spike.end)


def at_most(ns: float) -> float:
    return ns * (1 + TOLERANCE) + WAY_BACK_NS


def at_least(ns: float) -> float:
    return ns * (1 - TOLERANCE) - WAY_BACK_NS


def find_delay(injection: Injection, spikes: list[Span], cycles: list[Span], typical_ns: float,
               waits: Waits) -> Delay:
    if not spikes:
        worst = max(cycles, key=lambda cycle: cycle.length)
        # The victim's clock also runs while the other vCPU has the lab's one CPU.
        sibling_ns = overlap_with(waits.behind_sibling, worst) if injection.kind.cause != "sibling vCPU" else 0
        return Delay(injection, worst, at_least(worst.length - typical_ns - sibling_ns), at_most(worst.length))
    hits = [(overlap_with(spikes, cycle), cycle) for cycle in cycles]
    overlap_ns, worst = max(hits)
    # A spike can also come after the victim has read its clock, and then holds it up for all its length.
    longest_ns = max([worst.length, spikes[0].length + typical_ns]
                     + [cycle.length for overlap, cycle in hits if overlap > cycle.length - typical_ns - overlap])
    # A guest's injector spins by the clock, which goes on while its vCPU is outside the guest.
    is_guests = injection.kind.spike and injection.kind.spike.side == "guest"
    stolen_ns = sum(overlap_with(waits.outside_guest if is_guests else waits.behind_sibling,
                                 Span(max(spike.start, worst.start), min(spike.end, worst.end)))
                    for spike in spikes if spike.overlap(worst))
    return Delay(injection, worst, at_least(overlap_ns - stolen_ns), at_most(longest_ns))


def hits(delay: Delay, directory: Path) -> bool:
    kind = delay.injection.kind
    if kind.least_faults:
        before, after = map(int, (directory / "faults").read_text().split())
        if after - before < kind.least_faults:
            return False
    return delay.least_ns > at_least(0) and delay.span.length >= kind.least_us * 1000


def read_spikes(injection: Injection, path: Path, offsets: dict[str, int]) -> list[Span]:
    """The injector can be preempted between a spike's end and its look at the clock."""
    if not injection.kind.spike:
        return []
    return [Span(start, min(end, start + injection.size_us * 1000 + WAY_BACK_NS))
            for start, end in read_log(path, offsets[injection.kind.spike.side])]


def read_offsets(directory: Path) -> dict[str, int]:
    return {"host": 0, "guest": int((directory / "offsets").read_text().split()[1])}


def read_clients_truth(incident: Incident, directory: Path) -> Truth:
    """A client tells how long its slowest request took, but not when that was."""
    times, printed = (directory / "victim.log").read_text().split("\n", 1)
    run, client, injection = Span(*map(int, times.split())), CLIENTS[incident.client], incident.injections[0]
    typical_ns, worst_ns = client.read(printed)
    delay_ns = worst_ns - typical_ns - client.resolution_us * 1000
    most_ns = at_most(worst_ns + (client.resolution_us + client.pause_us) * 1000)
    has_hit = injection.kind.is_delay and delay_ns >= injection.size_us * 1000 / 4
    delay = Delay(injection, run, at_least(delay_ns / 2 if injection.kind.hits_both_ways else delay_ns), most_ns)
    return Truth([run], [delay] if has_hit else [], most_ns, False, [], Waits([], [], []))


def read_truth(incident: Incident, directory: Path, end_cycles: int) -> Truth:
    """A trigger ends a capture at @end_cycles, and the victim goes on."""
    if incident.client:
        return read_clients_truth(incident, directory)
    offsets, kind = read_offsets(directory), incident.kind
    cycles = [Span(due, woke) if kind.work == "none" else Span(woke, done)
              for due, woke, done in read_log(directory / "victim.log", offsets[kind.victim_side])]
    cycles = [cycle for cycle in cycles if cycle.end < end_cycles or not incident.stall_limit_us] or cycles[:1]
    longest_ns = max(cycle.length for cycle in cycles)
    typical_ns = statistics.median(cycle.length for cycle in cycles)
    if kind.work != "none" and not kind.spike:
        typical_ns = min(typical_ns, longest_ns * TOLERANCE)
    spikes = [read_spikes(injection, directory / f"spike-{index}.log", offsets)
              for index, injection in enumerate(incident.injections)]
    waits = read_waits(directory)
    delays = sorted((find_delay(injection, own, cycles, typical_ns, waits)
                     for injection, own in zip(incident.injections, spikes) if injection.kind.is_delay),
                    key=lambda delay: -delay.least_ns)
    most_ns = max([at_most(longest_ns)] + [delay.most_ns for delay in delays])
    delays = [delay for delay in delays if hits(delay, directory)]
    all_spikes = [spike for own in spikes for spike in own]
    noise_ns = max(cycle.length - overlap_with(all_spikes, cycle) for cycle in cycles) - typical_ns
    sibling_ns = max(overlap_with(waits.behind_sibling, cycle) for cycle in cycles) if kind.cause != "sibling vCPU" else 0
    return Truth(cycles, delays, most_ns,
                 bool(delays) and max(noise_ns if all_spikes else 0, sibling_ns) > delays[0].least_ns, all_spikes, waits)
