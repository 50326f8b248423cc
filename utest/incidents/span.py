# SPDX-License-Identifier: LGPL-2.1-or-later
"""A stretch of time."""
from typing import NamedTuple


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
