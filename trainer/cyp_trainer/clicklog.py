"""The one aggregate that fitting and evaluation read."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import CypError
from cyp_model.lists import Lists


class Conversions(NamedTuple):
    """What came of each slot's clicks. A click that is recent at `known_until` may still convert."""

    counts: np.ndarray  # float64 a slot: the clicks that converted
    values: np.ndarray  # float64 a slot: their total value; 0 with no conversion, NaN if one has no value
    delays: np.ndarray  # float64 a slot: their total seconds since the impression; 0 and NaN as for `values`
    known_until: int | None  # epoch seconds: the log's latest time; None unless it dates its conversions

    def take(self, slots: np.ndarray) -> "Conversions":
        return Conversions(self.counts[slots], self.values[slots], self.delays[slots], self.known_until)


@dataclass(frozen=True, eq=False)
class ClickLog:
    """A row for each period, context, normalised query and list that was shown, with its own columns."""

    lists: Lists  # `time` is the start of the period
    impressions: np.ndarray  # float64 a list
    clicks: np.ndarray  # float64 a list: the total
    slot_clicks: np.ndarray  # float64 a slot; NaN where the log gave only the list's total
    source: dict[str, Any] = field(default_factory=dict)  # what was read, for the summary and the manifest
    last_time: np.ndarray | None = None  # int64 a list: the exact time of its latest impression, if known
    conversions: Conversions | None = None  # if they were asked for
    part: np.ndarray | None = None  # int64 a list, in the sample of a LargeLog: the part that it is from

    def __len__(self) -> int:
        return len(self.lists)

    @property
    def click_yield(self) -> np.ndarray:
        return self.clicks / self.impressions

    @property
    def slot_impressions(self) -> np.ndarray:
        return self.impressions[self.lists.list_of_slot]

    @property
    def has_slot_clicks(self) -> bool:
        return not np.isnan(self.slot_clicks).any()

    @property
    def sample_share(self) -> float:
        """How much of the whole log it is."""
        return self.source.get("sample_share", 1)

    def counts(self) -> dict[str, Any]:
        """The manifest's `data`: what the reader counted, and the size of the log."""
        read = {key: value for key, value in self.source.items() if key not in ("inputs", "latest_log_time")}
        return read | {
            "impressions": round(self.impressions.sum()),
            "clicks": round(self.clicks.sum()),
            "lists": len(self),
            "queries": int(np.count_nonzero(np.bincount(self.lists.query))),
            "ads": int(np.count_nonzero(np.bincount(self.lists.ad))),
        }

    def learnable(self) -> "ClickLog":
        """The lists that were shown with an ad. Raises CypError if there are none."""
        log = self.take((self.lists.depth > 0) & (self.impressions > 0))
        if len(log) == 0:
            raise CypError("the log has no list that was shown with an ad, so there is nothing to learn from")
        return log

    def take(self, rows: np.ndarray) -> "ClickLog":
        slots = self.lists.slots_of(rows)
        return replace(
            self,
            lists=self.lists.take(rows),
            impressions=self.impressions[rows],
            clicks=self.clicks[rows],
            slot_clicks=self.slot_clicks[slots],
            last_time=None if self.last_time is None else self.last_time[rows],
            conversions=None if self.conversions is None else self.conversions.take(slots),
            part=None if self.part is None else self.part[rows],
        )
