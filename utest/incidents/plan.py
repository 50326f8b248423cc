# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a seed draws. Seeds that follow each other share a boot."""
import math
from dataclasses import dataclass, replace
from random import Random

from catalogue import CONTROL, KINDS, MS, NETWORK_CONTROL, NETWORK_KINDS, Kind
from clients import CLIENTS

SEEDS_PER_BOOT = 25
VICTIM_PERIOD_US = 1000

# The first spike comes after the victim has shown what is normal.
FIRST_SPIKE_MS = 80

# The host and the guest get their signals to start some milliseconds apart.
BETWEEN_CAUSES_MS = 30

TASK_NAMES = ["backup", "indexer", "nvme-poll", "ovs-pmd", "logrotate", "gc", "updatedb", "scrub",
              "telemetry", "ffmpeg", "axis-loop", "servo", "audio", "control", "plc-cycle"]
VM_NAMES = ["web-prod", "db1", "plc", "edge-7"]


@dataclass(frozen=True)
class Boot:
    number: int
    kernel: str
    idling: str  # tickless, ticking or polling
    vcpus: int
    vm_name: str
    neighbour_name: str  # empty if there is no second VM
    backend_latency_ms: int
    yields_for_ipis: bool  # without that, two vCPUs on the one host CPU are slow to start tracing


@dataclass(frozen=True)
class Injection:
    kind: Kind
    culprit: str
    size_us: int
    start_ms: int

    @property
    def spike_count(self) -> int:
        """Each comes an eighth of its size later in the victim's period, so one hits a wakeup well."""
        return math.ceil(8 * VICTIM_PERIOD_US / self.size_us)

    @property
    def stride_us(self) -> int:
        periods = 2 * self.size_us // VICTIM_PERIOD_US + 1
        return periods * VICTIM_PERIOD_US + math.ceil(self.size_us / 8)

    @property
    def end_ms(self) -> int:
        if not self.kind.spike:
            return self.start_ms + 2 * self.size_us // MS + 60
        return self.start_ms + ((self.spike_count - 1) * self.stride_us + self.size_us) // MS + 10


@dataclass(frozen=True)
class Incident:
    seed: int
    boot: Boot
    injections: tuple[Injection, ...]
    victim: str
    bystander: str
    is_fifo: bool
    recorder: str
    has_guest_trace: bool
    decoys: tuple[str, ...]
    client: str = ""  # that times the network, in place of a victim

    @property
    def kind(self) -> Kind:
        return self.injections[0].kind

    @property
    def label(self) -> str:
        return "two-causes" if len(self.injections) > 1 else self.kind.name

    @property
    def stall_limit_us(self) -> int:
        """For watch --stall, or 0. Two vCPUs on the lab's one CPU would fire it by stalling each other."""
        is_watched = self.recorder == "watch" and not self.has_guest_trace and self.boot.vcpus == 1
        return min(each.size_us for each in self.injections) // 2 if is_watched else 0

    @property
    def duration_ms(self) -> int:
        return self.injections[-1].end_ms - 10

    def __str__(self) -> str:
        words = [f"{each.kind.name} {each.size_us} us ({each.culprit})" for each in self.injections]
        words += [self.boot.kernel, self.boot.idling, f"{self.boot.vcpus} {'FIFO' if self.is_fifo else 'fair'}",
                  self.recorder + ("" if self.has_guest_trace else " of the host"), *self.decoys, self.client]
        return ", ".join(filter(None, words))


def draw_boot(number: int) -> Boot:
    random = Random(f"boot {number}")
    vm_name, neighbour_name = random.sample(VM_NAMES, 2)
    return Boot(number, random.choice(["6.1", "6.12"]), random.choice(["tickless", "tickless", "ticking", "polling"]),
                random.choice([1, 2]), vm_name, neighbour_name if random.random() < 0.25 else "",
                random.randint(5, 50), random.random() < 0.75)


def fits(kind: Kind, boot: Boot) -> bool:
    never_halts = boot.idling == "polling"
    # A FIFO vCPU that never halts leaves the host's other tasks no time at all.
    # A fair one keeps the I/O thread waiting for as long as a disk does.
    needs_halts = kind.name == "halt-polling" or kind.is_fifo is True or kind.cause == "storage"
    if kind.name == "ipi-target" and boot.yields_for_ipis:
        return False
    return kind.vcpus in (None, boot.vcpus) and kind.kernel in (None, boot.kernel) and not (never_halts and needs_halts)


def draw_size_us(random: Random, sizes_us: tuple[int, int]) -> int:
    """Evenly in the exponent."""
    return round(math.exp(random.uniform(*map(math.log, sizes_us))))


def draw_injections(random: Random, boot: Boot, culprits: list[str]) -> tuple[Injection, ...]:
    kinds = [kind for kind in KINDS if fits(kind, boot)]
    chance = random.random()
    if chance < 0.1:
        return (Injection(CONTROL, culprits[0], 100 * MS, FIRST_SPIKE_MS),)
    if chance >= 0.2:
        # The kinds of the scheduler and of interrupts span four decades of size, so they come more often.
        kind = random.choices(kinds, [3 if kind.is_scheduling else 1 for kind in kinds])[0]
        return (Injection(kind, culprits[0], draw_size_us(random, kind.sizes_us), FIRST_SPIKE_MS),)
    first = random.choice([kind for kind in kinds if kind.is_scheduling and kind.spike])
    second = random.choice([kind for kind in kinds if kind.is_scheduling and kind.spike and kind.cause != first.cause])
    smaller_us = draw_size_us(random, (300, 50 * MS))
    sizes_us = random.sample([smaller_us, round(smaller_us * random.uniform(2, 4))], 2)
    earlier = Injection(first, culprits[0], sizes_us[0], FIRST_SPIKE_MS)
    return earlier, Injection(second, culprits[1], sizes_us[1], earlier.end_ms + BETWEEN_CAUSES_MS)


def draw(seed: int) -> Incident:
    random = Random(f"incident {seed}")
    boot = draw_boot(seed // SEEDS_PER_BOOT)
    victim, bystander, *culprits = random.sample(TASK_NAMES, 4)
    injections = draw_injections(random, boot, culprits)
    kind = injections[0].kind
    is_fifo = random.random() < 0.5 if kind.is_fifo is None else kind.is_fifo
    # A FIFO vCPU that polls would starve the VMM's threads, which the victim's job may need.
    # Two would starve each other for good, since the lab's host has one CPU.
    is_fifo &= (kind.work == "none" and boot.vcpus == 1) or boot.idling != "polling"
    may_be_alone = all(each.kind.shows_on_host or each.kind is CONTROL for each in injections)
    # A busy task of the host's is a real cause for a fair vCPU, and no decoy.
    decoys = ["busy guest", "foreign quota", "interrupts"] + ["busy host"] * is_fifo + ["neighbour"] * bool(boot.neighbour_name)
    return Incident(seed, boot, injections, victim, bystander, is_fifo, random.choice(["record", "watch"]),
                    not (may_be_alone and random.random() < 0.25),
                    tuple(decoy for decoy in decoys if kind.spike or kind is CONTROL if random.random() < 0.25))


def draw_network(seed: int) -> Incident:
    random = Random(f"network {seed}")
    boot = draw_boot(seed // SEEDS_PER_BOOT)
    # A FIFO vCPU that never halts would starve the recorder.
    boot = replace(boot, vcpus=1, idling=boot.idling.replace("polling", "tickless"), yields_for_ipis=True,
                   neighbour_name=next(name for name in VM_NAMES if name != boot.vm_name))
    bystander, culprit = random.sample(TASK_NAMES, 2)
    kind = NETWORK_CONTROL if random.random() < 0.1 else random.choice(NETWORK_KINDS)
    culprit = boot.neighbour_name if kind.cause == "other VM" else culprit
    client = kind.client or random.choice(list(CLIENTS))
    # The client must be able to tell the delay from its own pauses.
    least_us = max(kind.sizes_us[0], 30 * CLIENTS[client].resolution_us)
    injection = Injection(kind, culprit, draw_size_us(random, (least_us, kind.sizes_us[1])), FIRST_SPIKE_MS)
    decoys = tuple(decoy for decoy in ("foreign quota", "interrupts", "busy host") if random.random() < 0.2 and kind.spike)
    return Incident(seed, boot, (injection,), "", bystander, True, random.choice(["record", "watch"]), True, decoys, client)
