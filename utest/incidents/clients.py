"""The programs that time the network's incidents, and how to read what they print."""
import re
import statistics
from dataclasses import dataclass
from typing import Callable, NamedTuple

from catalogue import MS


class RoundTrips(NamedTuple):
    typical_ns: float
    worst_ns: float


@dataclass(frozen=True)
class Client:
    command: str  # it runs for {ms} milliseconds, which is {seconds}
    read: Callable[[str], RoundTrips]
    pause_us: int  # between its requests; it may see that much less of a stall than another packet does
    resolution_us: int


def read_ping(printed: str) -> RoundTrips:
    times_ns = [float(ms) * 1e6 for ms in re.findall(r"time=([\d.]+) ms", printed)]
    return RoundTrips(statistics.median(times_ns), max(times_ns))


def read_redis(printed: str) -> RoundTrips:
    """Its last line has the least, the most and the mean in milliseconds, and the count."""
    least_ms, most_ms = printed.splitlines()[-1].split()[:2]
    return RoundTrips(int(least_ms) * 1e6, int(most_ms) * 1e6)


CLIENTS = {
    "ping": Client("ping -c {ms} -i 0.001 10.0.0.2", read_ping, 1 * MS, 1),
    "redis": Client("redis-cli -h 10.0.0.2 --latency --raw -i {seconds}", read_redis, 10 * MS, 1 * MS),
}
