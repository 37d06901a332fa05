"""Many ad lists in columns, as training, evaluation and `cyp score` hold them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_model.times import HOUR

NO_TIME = np.iinfo(np.int64).min
PERIOD_SECONDS = 6 * HOUR  # The model tells times apart down to a quarter of a UTC day.
NO_CONTEXT = ("",) * len(DEFAULT_SCHEMA.at("request"))


def coded(values: Iterable[Hashable]) -> tuple[list[Any], np.ndarray]:
    """The distinct values in the order that they come, and each value's place among them as int32."""
    places: dict[Hashable, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, values), np.int32)
    return list(places), codes


class FeatureColumn(NamedTuple):
    """One of a user's own columns: a value for each list at the request level, and else for each slot."""

    values: np.ndarray  # float64 for numbers and booleans, NaN if missing; otherwise int32 places in `labels`
    labels: list[str] | None = None  # Empty if missing. A list of categories has a line for each.

    @property
    def present(self) -> np.ndarray:
        """For each value, whether it is not missing."""
        if self.labels is None:
            return ~np.isnan(self.values)
        return np.array(list(map(bool, self.labels)), bool)[self.values]

    def take(self, rows: np.ndarray) -> "FeatureColumn":
        return FeatureColumn(self.values[rows], self.labels)


@dataclass(frozen=True, eq=False)
class Lists:
    """Each string is held once, in `queries`, `contexts` or `ad_ids`. The arrays index them."""

    queries: list[str]
    contexts: list[tuple[str, ...]]  # placement, device and location; a missing value is empty
    ad_ids: list[str]
    query: np.ndarray  # int32 a list
    context: np.ndarray  # int32 a list
    time: np.ndarray  # int64 a list: epoch seconds, or NO_TIME
    starts: np.ndarray  # int64: list n holds the slots from starts[n] up to starts[n + 1]
    ad: np.ndarray  # int32 a slot
    schema: Schema = DEFAULT_SCHEMA
    features: dict[str, FeatureColumn] = field(default_factory=dict)  # the added columns that the log has
    stated_position: np.ndarray | None = None  # int32 a slot, from 0 and rising within a list
    stated_depth: np.ndarray | None = None  # int32 a list, where a row has one ad of a longer list

    def __len__(self) -> int:
        return len(self.query)

    @property
    def depth(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def list_of_slot(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.depth)

    @property
    def rank(self) -> np.ndarray:
        """How many ads of its list come before each slot."""
        rank = np.arange(len(self.ad))
        rank -= np.repeat(self.starts[:-1], self.depth)
        return rank

    @property
    def position(self) -> np.ndarray:
        """Each slot's place on the page, from 0. It is the rank, unless the log has gaps."""
        return self.rank if self.stated_position is None else self.stated_position.astype(np.int64)

    @property
    def page_depth(self) -> np.ndarray:
        """How many ads were shown with each list, its own included."""
        return self.depth if self.stated_depth is None else self.stated_depth.astype(np.int64)

    @property
    def page_rank(self) -> np.ndarray:
        """How many ads were shown before each slot, whether or not its list has them."""
        if self.stated_depth is None:
            return self.rank
        unlisted = (self.page_depth - self.depth)[self.list_of_slot]
        return np.minimum(self.position, self.rank + unlisted)

    def context_values(self, name: str) -> list[str]:
        """The placement, device or location of each of `contexts`."""
        place = DEFAULT_SCHEMA.names("request").index(name)
        return [context[place] for context in self.contexts]

    def ads_of(self, row: int) -> list[str]:
        return [self.ad_ids[ad] for ad in self.ad[self.starts[row] : self.starts[row + 1]]]

    def slots_of(self, rows: np.ndarray) -> np.ndarray:
        depth = self.depth[rows]
        return np.repeat(self.starts[:-1][rows] - (np.cumsum(depth) - depth), depth) + np.arange(depth.sum())

    def take(self, rows: np.ndarray) -> "Lists":
        """The lists that an index array or a mask picks. The tables of strings stay whole."""
        slots = self.slots_of(rows)
        of_request = self.schema.names("request")
        return replace(
            self,
            query=self.query[rows],
            context=self.context[rows],
            time=self.time[rows],
            starts=np.concatenate(([0], np.cumsum(self.depth[rows]))),
            ad=self.ad[slots],
            features={
                name: column.take(rows if name in of_request else slots)
                for name, column in self.features.items()
            },
            stated_position=None if self.stated_position is None else self.stated_position[slots],
            stated_depth=None if self.stated_depth is None else self.stated_depth[rows],
        )


class Scores(NamedTuple):
    click_yields: np.ndarray  # a list
    click_rates: np.ndarray | None  # a slot; None if the model cannot tell slots apart


class Predictions(NamedTuple):
    """The scores, and for each slot what a click would lead to. What the model cannot tell is None."""

    click_yields: np.ndarray
    click_rates: np.ndarray | None
    conversion_rates: np.ndarray | None = None  # the chance of a conversion, given a click
    conversion_values: np.ndarray | None = None  # the expected value of a conversion
