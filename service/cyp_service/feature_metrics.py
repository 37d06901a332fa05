"""Metrics of the active model's own columns: how often each is missing, and how far it has drifted.

A model decides which columns there are, so these cannot have fixed cells. Each worker has a table, in memory
that all share, in which a column's row is found by a key of its name.
"""

import mmap
from collections.abc import Iterator
from time import perf_counter
from zlib import crc32

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cyp_model import Ranker
from cyp_model.features.distribution import BIN_COUNT, MISSING_BIN, Distribution
from cyp_model.limits import MAX_COLUMNS
from cyp_model.options.shown_values import shown_values
from cyp_model.requests.messages import ComposeResponse, RankResponse, Request

WINDOW = 1000  # About this many of a worker's latest samples count.
LEAST_SAMPLES = 50
SAMPLING_SHARE = 0.005  # of a worker's time, once it has the least samples
_COLUMN = np.dtype([("key", "i8"), ("missing", "f8"), ("samples", "f8"), ("bins", "f8", BIN_COUNT)])


class FeatureMetrics:
    def __init__(self, workers: int) -> None:
        memory = mmap.mmap(-1, workers * MAX_COLUMNS * _COLUMN.itemsize)
        self._tables = np.frombuffer(memory, _COLUMN).reshape(workers, MAX_COLUMNS)
        self._table = self._tables[0]
        self._version: str | None = None
        self._distributions: dict[str, Distribution] = {}
        self._missing: dict[str, memoryview] = {}
        self._next_sample = 0.0

    def count_as_worker(self, number: int) -> None:
        self._table = self._tables[number]

    def count(self, ranker: Ranker, request: Request, response: RankResponse | ComposeResponse) -> None:
        """For a response of `ranker`. Only the shown ads are sampled, since a log has only those."""
        if ranker.version != self._version:
            self._follow(ranker)
        for name in response.missing_features or ():
            self._missing[name][0] += 1
        began = perf_counter()
        if began < self._next_sample or not self._distributions or not response.best.ads:
            return
        table = self._table[: len(self._distributions)]
        table["samples"] += 1
        table["bins"] *= 1 - 1 / WINDOW
        values = shown_values(ranker.snapshot, request, response.best.ads)
        for bins, distribution, shown in zip(
            table["bins"], self._distributions.values(), values, strict=True
        ):
            bins += np.bincount(distribution.bins_of(shown), minlength=BIN_COUNT)
        if table["samples"].min() >= LEAST_SAMPLES:
            self._next_sample = began + (perf_counter() - began) / SAMPLING_SHARE

    def _follow(self, ranker: Ranker) -> None:
        """A new model has new bins. The counts of missing values go on."""
        table = self._table
        counted = dict(zip(table["key"].tolist(), table["missing"].tolist(), strict=True))
        self._version = ranker.version
        self._distributions = _distributions_of(ranker)
        self._missing = {}
        self._next_sample = 0
        table[:] = 0
        for row, name in enumerate(self._distributions):
            table["key"][row] = _key_of(name)
            table["missing"][row] = counted.get(_key_of(name), 0)
            self._missing[name] = table["missing"][row : row + 1].data

    def collect(self, active: Ranker | None) -> Iterator[Metric]:
        labels = ["feature"]
        missing = CounterMetricFamily(
            "cyp_missing_features_total", "Answers that named it as missing.", labels=labels
        )
        excess = GaugeMetricFamily(
            "cyp_feature_missing_excess", "Its missing share, less training's.", labels=labels
        )
        drift = GaugeMetricFamily(
            "cyp_feature_drift", "From 0 to 1: how unlike training's its values are.", labels=labels
        )
        for name, distribution in _distributions_of(active).items() if active else ():
            rows = self._tables[self._tables["key"] == _key_of(name)]
            missing.add_metric([name], rows["missing"].sum())
            if rows["samples"].sum() >= LEAST_SAMPLES:
                bins = rows["bins"].sum(0)
                excess.add_metric([name], bins[MISSING_BIN] / bins.sum() - distribution.shares[MISSING_BIN])
                drift.add_metric([name], distribution.distance(bins))
        yield from (missing, excess, drift)


def _distributions_of(ranker: Ranker) -> dict[str, Distribution]:
    described = ranker.model.manifest.get("features", ())
    return {feature["name"]: Distribution(**feature["distribution"]) for feature in described}


def _key_of(name: str) -> int:
    return crc32(name.encode(errors="replace")) + 1
