"""Metrics as a row of plain numbers a worker, in memory that the other workers can read.

Adding to a cell costs a tenth of a prometheus-client call, takes no lock (each cell has one writing
thread), and shows in the next scrape whichever worker answers it.
"""

import mmap
import os
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric


class Layout:
    """Gives each series its place in the row, which is the same in every worker."""

    def __init__(self) -> None:
        self.size = 0
        self._families: list[tuple[str, str, list[str], Sequence[float], dict[tuple, int]]] = []

    def cell(self, width: int = 1) -> int:
        self.size += width
        return self.size - width

    def counter(self, name: str, meaning: str, **labels: Sequence) -> dict[tuple, int]:
        return self.histogram(name, meaning, (), **labels)

    def histogram(
        self, name: str, meaning: str, bounds: Sequence[float], **labels: Sequence
    ) -> dict[tuple, int]:
        """A series is its sum, then a count for each bound, then a count of the values past the last."""
        width = len(bounds) + 2 if bounds else 1
        series = {values: self.cell(width) for values in product(*labels.values())}
        self._families.append((name, meaning, list(labels), bounds, series))
        return series

    def families(self, total: np.ndarray) -> Iterator[Metric]:
        for name, meaning, labels, bounds, series in self._families:
            if bounds:
                histogram = HistogramMetricFamily(name, meaning, labels=labels)
                for values, at in series.items():
                    counts = accumulate(total[at + 1 : at + len(bounds) + 2])
                    buckets = list(zip([*map(str, map(float, bounds)), "+Inf"], counts, strict=True))
                    histogram.add_metric(values, buckets, total[at])
                yield histogram
            else:
                counter = CounterMetricFamily(name, meaning, labels=labels)
                for values, at in series.items():
                    counter.add_metric([*map(str, values)], total[at])
                yield counter


class Rows:
    """`folder` holds a file a worker. A lone worker needs none."""

    def __init__(self, size: int, folder: Path | None) -> None:
        self._folder = folder
        memory: bytearray | mmap.mmap = bytearray(8 * size)
        if folder:
            draft = folder / f"{os.getpid()}-{time.time_ns()}"
            draft.write_bytes(memory)
            with draft.rename(draft.with_suffix(".row")).open("r+b") as file:
                memory = mmap.mmap(file.fileno(), 0)
        self.own = memoryview(memory).cast("d")

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The sum of all rows, since a dead worker's counts must stay, and the rows of the living."""
        if not self._folder:
            return np.array(self.own), np.array([self.own])
        rows = {path.name: np.fromfile(path) for path in self._folder.glob("*.row")}
        living = [row for name, row in rows.items() if _is_alive(int(name.partition("-")[0]))]
        return np.sum(list(rows.values()), axis=0), np.array(living)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
