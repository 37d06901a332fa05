"""Adds up the lessons of a log's parts, within limits that no number of rare keys can pass."""

from collections import Counter
from typing import Any

import numpy as np

from cyp_trainer.builder import Catalogue, KeyedRows
from cyp_trainer.keyed_sums import KeyedSums
from cyp_trainer.logistic.design import worth_keeping
from cyp_trainer.streaming.lessons import PRECISION, PRECISION_TIMES_MEAN, Lesson

MAX_WEIGHTS = 10_000_000
MAX_QUERIES = 3_000_000  # and as many pairs of a query and an ad


class Totals:
    def __init__(self, catalogue: Catalogue) -> None:
        self.evidence = KeyedSums(2, MAX_WEIGHTS)
        self.queries = KeyedSums(1, MAX_QUERIES)
        self.pairs = KeyedSums(2, MAX_QUERIES)
        self.ad_values = catalogue.values.copy()  # The log fills in for the ads that its sample lacks.
        self.first_editions: dict[str, dict[str, Any]] = {}
        self._ad_numbers = {ad_id: number for number, ad_id in enumerate(catalogue.ids)}
        self._counts: Counter[str] = Counter()

    def add(self, lesson: Lesson) -> None:
        self.evidence.merge(lesson.evidence)
        self.queries.merge(lesson.queries)
        self.pairs.merge(lesson.pairs)
        self._counts.update(lesson.counts)
        self.first_editions = lesson.first_editions | self.first_editions
        numbers = self.ad_numbers(lesson.ad_ids)
        known = numbers >= 0
        if known.any():
            stored = self.ad_values[numbers[known]]
            self.ad_values[numbers[known]] = np.where(np.isnan(stored), lesson.ad_values[known], stored)

    def ad_numbers(self, ad_ids: list[str]) -> np.ndarray:
        """Each one's place in the catalogue, or -1."""
        return np.array([self._ad_numbers.get(ad_id, -1) for ad_id in ad_ids], np.int64)

    def weights(self, family: int, prior_variance: float) -> KeyedRows:
        """The posterior of the family that has this number."""
        own = self.evidence.labels == family
        precisions = self.evidence.sums[own, PRECISION] + 1 / prior_variance
        means = self.evidence.sums[own, PRECISION_TIMES_MEAN] / precisions
        kept = worth_keeping(abs(means))
        return KeyedRows(self.evidence.keys[own][kept], means[kept], precisions[kept])

    def data_counts(self) -> dict[str, int]:
        """For the manifest's `data`."""
        counts = {name: round(count) for name, count in self._counts.items()}
        return counts | {"queries": len(self.queries.keys)}
