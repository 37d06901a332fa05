"""Counters and histograms as a row of plain numbers for each process.

Adding to a cell takes no lock and no file, and costs a request far less than prometheus-client's
multiprocess mode does: benchmarks/speed/counters.py measures both.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

FirstCells = dict[tuple, int]  # Where each series begins in a row, by the values of its labels.


class MetricCells(NamedTuple):
    name: str
    meaning: str
    labels: list[str]
    bounds: Sequence[float]  # Empty for a counter.
    first_cells: FirstCells


class RowLayout:
    """Gives each series its place in the row, which is the same in every process."""

    def __init__(self) -> None:
        self.size = 0
        self._metrics: list[MetricCells] = []

    def reserve(self, width: int = 1) -> int:
        self.size += width
        return self.size - width

    def counter(self, name: str, meaning: str, **labels: Sequence) -> FirstCells:
        return self.histogram(name, meaning, (), **labels)

    def histogram(self, name: str, meaning: str, bounds: Sequence[float], **labels: Sequence) -> FirstCells:
        """A series is its sum, then a count for each bound, then a count of the values past the last."""
        width = len(bounds) + 2 if bounds else 1
        first_cells = {values: self.reserve(width) for values in product(*labels.values())}
        self._metrics.append(MetricCells(name, meaning, list(labels), bounds, first_cells))
        return first_cells

    def families(self, row: np.ndarray) -> Iterator[Metric]:
        for metric in self._metrics:
            yield _histogram(metric, row) if metric.bounds else _counter(metric, row)


def _counter(metric: MetricCells, row: np.ndarray) -> Metric:
    counter = CounterMetricFamily(metric.name, metric.meaning, labels=metric.labels)
    for values, cell in metric.first_cells.items():
        counter.add_metric([str(value) for value in values], row[cell])
    return counter


def _histogram(metric: MetricCells, row: np.ndarray) -> Metric:
    histogram = HistogramMetricFamily(metric.name, metric.meaning, labels=metric.labels)
    bounds = [str(float(bound)) for bound in metric.bounds] + ["+Inf"]
    for values, first in metric.first_cells.items():
        counts = accumulate(row[first + 1 : first + 1 + len(bounds)])
        histogram.add_metric(values, list(zip(bounds, counts, strict=True)), row[first])
    return histogram
