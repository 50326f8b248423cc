# SPDX-License-Identifier: LGPL-2.1-or-later
"""A version 6 trace.dat from x86-64, read and written with none of the product's code."""
import re
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, NamedTuple

PAGE_BYTES = 4096
PAGE_HEADER = struct.Struct("<QQ")
LENGTH_MASK = (1 << 27) - 1
LOST_EVENTS = 1 << 31
DELTA_BITS = 27
SHORT_WORDS_MAX = 28
PADDING, TIME_EXTEND, TIME_STAMP = 29, 30, 31
OPTION_CPUSTAT, OPTION_BUFFER, OPTION_TSC2NSEC = 2, 3, 14


class Event(NamedTuple):
    raw: int
    data: bytes

    @property
    def type(self) -> int:
        return int.from_bytes(self.data[:2], "little")


def decode(page: bytes) -> list[Event]:
    raw, commit = PAGE_HEADER.unpack_from(page)
    at, end, events = PAGE_HEADER.size, PAGE_HEADER.size + (commit & LENGTH_MASK), []
    while at < end:
        header, word = struct.unpack_from("<II", page + bytes(4), at)
        kind, delta = header & 31, header >> 5
        raw += delta + (word << DELTA_BITS if kind == TIME_EXTEND else 0)
        if kind == TIME_STAMP:
            raw = word << DELTA_BITS | delta
        size = 8 if kind >= TIME_EXTEND else 4 + word if kind in (0, PADDING) else 4 + 4 * kind
        if kind <= SHORT_WORDS_MAX:
            events.append(Event(raw, page[at + (4 if kind else 8):at + size]))
        at += size
    return events


def encode_event(event: Event, delta: int) -> bytes:
    extend = b""
    if delta >> DELTA_BITS:
        extend = struct.pack("<II", (delta & LENGTH_MASK) << 5 | TIME_EXTEND, delta >> DELTA_BITS)
        delta = 0
    if len(event.data) <= 4 * SHORT_WORDS_MAX:
        return extend + struct.pack("<I", delta << 5 | len(event.data) // 4) + event.data
    return extend + struct.pack("<II", delta << 5, len(event.data) + 4) + event.data


def encode(events: list[Event]) -> list[bytes]:
    starts: list[int] = []
    bodies: list[bytearray] = []
    last_raw = 0
    for event in events:
        record = encode_event(event, max(event.raw - last_raw, 0))
        if not bodies or PAGE_HEADER.size + len(bodies[-1]) + len(record) > PAGE_BYTES:
            starts.append(event.raw)
            bodies.append(bytearray())
            record = encode_event(event, 0)
        bodies[-1] += record
        last_raw = event.raw
    return [(PAGE_HEADER.pack(raw, len(body)) + body).ljust(PAGE_BYTES, b"\0") for raw, body in zip(starts, bodies)]


def page_raw(page: bytes) -> int:
    return int(PAGE_HEADER.unpack_from(page)[0])


def flag_loss(page: bytes) -> bytes:
    raw, commit = PAGE_HEADER.unpack_from(page)
    return PAGE_HEADER.pack(raw, commit & LENGTH_MASK | LOST_EVENTS) + page[PAGE_HEADER.size:]


@dataclass(frozen=True)
class TraceFile:
    head: bytes  # up to the options
    options: list[tuple[int, bytes]]
    clock: bytes
    cpus: list[list[bytes]]  # the pages of each

    @staticmethod
    def read(path: Path) -> "TraceFile":
        content = path.read_bytes()
        at = content.index(b"options  \0") + 10
        head, options = content[:at], []
        while number := struct.unpack_from("<H", content, at)[0]:
            size = struct.unpack_from("<I", content, at + 2)[0]
            options.append((number, content[at + 6:at + 6 + size]))
            at += 6 + size
        at += 2 + len(b"flyrecord\0")
        cpus = []
        for _ in range(struct.unpack_from("<I", head, len(head) - 14)[0]):
            offset, size = struct.unpack_from("<QQ", content, at)
            cpus.append([content[page:page + PAGE_BYTES] for page in range(offset, offset + size, PAGE_BYTES)])
            at += 16
        clock = content[at:at + 8 + struct.unpack_from("<Q", content, at)[0]]
        return TraceFile(head, [option for option in options if option[0] != OPTION_BUFFER], clock, cpus)

    def write(self, path: Path) -> None:
        out = self.head + b"".join(struct.pack("<HI", number, len(data)) + data for number, data in self.options)
        out += b"\0\0flyrecord\0"
        offset = start = -(-(len(out) + 16 * len(self.cpus) + len(self.clock)) // PAGE_BYTES) * PAGE_BYTES
        for pages in self.cpus:
            out += struct.pack("<QQ", offset, len(pages) * PAGE_BYTES)
            offset += len(pages) * PAGE_BYTES
        path.write_bytes((out + self.clock).ljust(start, b"\0") + b"".join(b"".join(pages) for pages in self.cpus))

    def shown_ns(self, raw: int) -> int:
        """As stock trace-cmd shows a raw time of the host's."""
        mult, shift = struct.unpack_from("<II", dict(self.options)[OPTION_TSC2NSEC])
        return int(raw * mult >> shift)

    @property
    def last_raw(self) -> int:
        return max(decode(pages[-1])[-1].raw for pages in self.cpus if pages)

    def keeping(self, is_kept: Callable[[Event], bool]) -> "TraceFile":
        """The kernel's counts go too, since they would tell of the missing events."""
        cpus = [encode([event for page in pages for event in decode(page) if is_kept(event)]) for pages in self.cpus]
        return replace(self, cpus=cpus, options=[option for option in self.options if option[0] != OPTION_CPUSTAT])

    def without_events(self, pattern: str) -> "TraceFile":
        """As if they had not been recorded: their formats get names that nobody knows."""
        formats = re.compile(rb"name: (" + pattern.encode() + rb")\nID: (\d+)")
        types = {int(match[2]) for match in formats.finditer(self.head)}
        head = formats.sub(lambda match: b"name: X" + match[0][len("name: X"):], self.head)
        return replace(self.keeping(lambda event: event.type not in types), head=head)
