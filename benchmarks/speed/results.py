"""What a part measured, and the file in which the parts' results accumulate."""

import os
import platform
import re
import time
from pathlib import Path
from statistics import median

import msgspec


class Comparison(msgspec.Struct):
    """Each side has a figure for every round. With none, the row was not run, and `note` says why."""

    work: str
    peer: str
    unit: str  # A rate ends in "/s". Of any other unit, less is better.
    target: float | None  # The least speed, as a multiple of the peer's.
    ours: list[float] = []
    theirs: list[float] = []
    note: str = ""

    def _speed(self, ours: float, theirs: float) -> float:
        return ours / theirs if self.unit.endswith("/s") else theirs / ours

    @property
    def ratio(self) -> float:
        return self._speed(median(self.ours), median(self.theirs))

    @property
    def is_missed(self) -> bool:
        return self.ratio < (self.target or 0)

    @property
    def ratios(self) -> list[float]:
        return [self._speed(*pair) for pair in zip(self.ours, self.theirs, strict=True)]


def _circumstances() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    return f"{time.strftime('%Y-%m-%d')}, {processor}, Python {platform.python_version()}"


class Part(msgspec.Struct):
    comparisons: list[Comparison] = []
    footprint: dict[str, list[float]] = {}
    circumstances: str = msgspec.field(default_factory=_circumstances)


def read(path: Path) -> dict[str, Part]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Part]) if path.exists() else {}


def write(path: Path, parts: dict[str, Part]) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(parts)) + b"\n")


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float], middle: float | None = None) -> str:
    """The median and the range."""
    low = figure(min(values))
    high = figure(max(values))
    return low if low == high else f"{figure(middle or median(values))} ({low} to {high})"
