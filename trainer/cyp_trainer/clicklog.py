"""The one aggregate that fitting and evaluation read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cyp_model.lists import Lists


@dataclass(frozen=True, eq=False)
class ClickLog:
    """A row for each period, context, normalised query and list that was shown."""

    lists: Lists  # `time` is the start of the period
    impressions: np.ndarray  # float64 a list
    clicks: np.ndarray  # float64 a list: the total
    slot_clicks: np.ndarray  # float64 a slot; NaN where the log gave only the list's total
    source: dict[str, Any] = field(default_factory=dict)  # what was read, for the summary and the manifest

    def __len__(self) -> int:
        return len(self.lists)

    @property
    def click_yield(self) -> np.ndarray:
        return self.clicks / self.impressions

    @property
    def has_slot_clicks(self) -> bool:
        return not np.isnan(self.slot_clicks).any()

    def take(self, rows: np.ndarray) -> "ClickLog":
        return replace(
            self,
            lists=self.lists.take(rows),
            impressions=self.impressions[rows],
            clicks=self.clicks[rows],
            slot_clicks=self.slot_clicks[self.lists.slots_of(rows)],
        )
