"""The columns of requests and ads, a user's own among them, as boosted trees take them."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cyp_model.lists import FeatureColumn, Lists
from cyp_model.schema import Column
from cyp_model.schema.kinds import Encoding
from cyp_trainer.rivals.slots import Grouping, Slots
from cyp_trainer.rivals.training import Training, codes_of, look_up
from cyp_trainer.slot_columns import column_values

MOST_NATIVE_VALUES = 64  # Trees overfit a category with more, so they see only its click history.
MOST_ITEMS = 24  # of a list of categories, that get a column each
MOST_CROSSES = 40


class TreeInputs(NamedTuple):
    slots: Slots  # with the codes of every category
    categories: list[np.ndarray]  # those with few values; each has shape (slots,)
    numbers: list[np.ndarray]


class TreeColumns:
    """Learns from a training log which columns vary, and what their values are called."""

    def __init__(self, training: Training) -> None:
        self._ads = training.ads_by_id
        self._numbers: list[Column] = []
        self._codes: dict[Column, dict[str, int]] = {}
        self._items: dict[Column, list[str]] = {}
        for column in training.lists.schema.columns:
            if column.encoding == Encoding.NUMBER:
                self._numbers.append(column)
            elif column.encoding != Encoding.WORDS:
                self._learn_category(column, column_values(training.lists, self._ads, column))

    def _learn_category(self, column: Column, feature: FeatureColumn) -> None:
        counts = np.bincount(feature.values)
        seen = {(feature.labels or [])[code]: counts[code] for code in np.flatnonzero(counts)}
        if len(seen) > 1:
            self._codes[column] = codes_of(seen)
        if column.encoding == Encoding.KEYS:
            items = Counter[str]()
            for label, count in seen.items():
                items.update(dict.fromkeys(label.splitlines(), count))
            self._items[column] = [item for item, _ in items.most_common(MOST_ITEMS)]

    def history_levels(self) -> list[Grouping]:
        """Each category alone, and those of the request crossed with those of the ad, own ones first."""
        columns = list(reversed(self._codes))
        of_request = [_key(column) for column in columns if column.level == "request"]
        of_ad = [_key(column) for column in columns if column.level != "request"]
        crosses: list[Grouping] = [(request, "ad") for request in of_request]
        crosses += [(request, ad) for ad in of_ad for request in ("query", *of_request)]
        return [*((_key(column),) for column in columns), *crosses[:MOST_CROSSES]]

    def of(self, slots: Slots, lists: Lists) -> TreeInputs:
        def by_slot(column: Column) -> FeatureColumn:
            feature = column_values(lists, self._ads, column)
            return feature.take(slots.row) if column.level == "request" else feature

        codes = {}
        for column, known in self._codes.items():
            feature = by_slot(column)
            codes[_key(column)] = look_up(feature.labels or [], known)[feature.values]
        few = [column for column, known in self._codes.items() if len(known) <= MOST_NATIVE_VALUES]

        numbers = []
        for column, items in self._items.items():
            feature = by_slot(column)
            sets = [set(label.splitlines()) for label in feature.labels or []]
            numbers += [np.array([item in own for own in sets])[feature.values] for item in items]
        for column in self._numbers:
            values = by_slot(column).values
            numbers.append(values)
            if column.level != "request":
                numbers += beside_its_list(values, slots.row)
        return TreeInputs(replace(slots, categories=codes), [codes[_key(column)] for column in few], numbers)


def _key(column: Column) -> str:
    """A user's column may have the name of a field of Slots."""
    return f"column {column.name}"


def beside_its_list(values: np.ndarray, row: np.ndarray) -> list[np.ndarray]:
    """Each value's gap to its list's mean, and the share of its list that is below it, a tie being half."""
    known = ~np.isnan(values)
    count = np.bincount(row, known).clip(1)[row]
    mean = np.bincount(row, np.where(known, values, 0))[row] / count
    lead = np.zeros(len(values))
    for step in range(1, np.bincount(row).max(initial=0)):
        ahead = np.nan_to_num(np.sign(values[step:] - values[:-step])) * (row[step:] == row[:-step])
        lead[step:] += ahead
        lead[:-step] -= ahead
    return [values - mean, np.where(known, (1 + lead / count) / 2, np.nan)]
