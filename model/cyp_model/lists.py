"""Many ad lists in columns, as training, evaluation and `cyp score` hold them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cyp_model.schema import DEFAULT_SCHEMA, Schema

NO_TIME = np.iinfo(np.int64).min
PERIOD_SECONDS = 6 * 3600  # The model tells times apart down to a quarter of a UTC day.
NO_CONTEXT = ("",) * len(DEFAULT_SCHEMA.at("request"))


@dataclass(frozen=True, eq=False)
class Lists:
    """Each string is held once, in `queries`, `contexts` or `ad_ids`. The arrays index them."""

    queries: list[str]
    contexts: list[tuple[str, ...]]  # values of the schema's request columns; a missing value is empty
    ad_ids: list[str]
    query: np.ndarray  # int32 a list
    context: np.ndarray  # int32 a list
    time: np.ndarray  # int64 a list: epoch seconds, or NO_TIME
    starts: np.ndarray  # int64: list n holds the slots from starts[n] up to starts[n + 1]
    ad: np.ndarray  # int32 a slot
    schema: Schema = DEFAULT_SCHEMA

    def __len__(self) -> int:
        return len(self.query)

    @property
    def depth(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def list_of_slot(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.depth)

    @property
    def position(self) -> np.ndarray:
        """Each slot's position, from 0."""
        return np.arange(len(self.ad)) - np.repeat(self.starts[:-1], self.depth)

    def context_values(self, name: str) -> list[str]:
        """A request column's value in each of `contexts`."""
        if name not in self.schema.names("request"):
            return [""] * len(self.contexts)
        place = self.schema.names("request").index(name)
        return [context[place] for context in self.contexts]

    def ads_of(self, row: int) -> list[str]:
        return [self.ad_ids[ad] for ad in self.ad[self.starts[row] : self.starts[row + 1]]]

    def slots_of(self, rows: np.ndarray) -> np.ndarray:
        depth = self.depth[rows]
        return np.repeat(self.starts[:-1][rows] - (np.cumsum(depth) - depth), depth) + np.arange(depth.sum())

    def take(self, rows: np.ndarray) -> "Lists":
        """The lists that an index array or a mask picks. The tables of strings stay whole."""
        return replace(
            self,
            query=self.query[rows],
            context=self.context[rows],
            time=self.time[rows],
            starts=np.concatenate(([0], np.cumsum(self.depth[rows]))),
            ad=self.ad[self.slots_of(rows)],
        )


class Scores(NamedTuple):
    click_yields: np.ndarray  # a list
    click_rates: np.ndarray | None  # a slot; None if the model cannot tell slots apart
