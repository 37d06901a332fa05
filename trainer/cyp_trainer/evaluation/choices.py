"""A log as the choices that a ranker faces: the distinct lists shown for a query in one place."""

import numpy as np

from cyp_model.lists import Lists
from cyp_trainer.clicklog import ClickLog

_KEY_BITS = 63


class LoggedChoices:
    """Periods, devices, locations and own columns are pooled. Placements are not: no request picks its own.

    `query_of_row` and `list_of_row` have an entry for each row of the log. The other arrays have one for each
    distinct list, and are sorted by choice.
    """

    def __init__(self, log: ClickLog) -> None:
        self._log = log
        self.query_of_row = _codes(log.lists.query)
        choice = _choice_of_row(log.lists, self.query_of_row)
        self.list_of_row = _distinct_lists(log.lists, choice)
        self.impressions = np.bincount(self.list_of_row, log.impressions)
        self.row = np.full(len(self.impressions), len(log))  # the first row of the log that shows the list
        np.minimum.at(self.row, self.list_of_row, np.arange(len(log)))
        self.choice = choice[self.row]
        self.query = self.query_of_row[self.row]

    @property
    def are_seen_once(self) -> bool:
        """Whether most lists that have a rival were shown once, so that the best is merely the luckiest."""
        has_rival = np.bincount(self.choice)[self.choice] > 1
        return bool(2 * np.count_nonzero(self.impressions[has_rival] < 2) > has_rival.sum())

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Each list's mean over its impressions, rounded so that equal values stay tied."""
        return (np.bincount(self.list_of_row, values * self._log.impressions) / self.impressions).round(9)


def placement_codes(lists: Lists) -> np.ndarray:
    """A code for each list, from 0."""
    placements = np.array(lists.context_values("placement"), object)
    return np.unique(placements, return_inverse=True)[1][lists.context]


def _choice_of_row(lists: Lists, query: np.ndarray) -> np.ndarray:
    parts = [placement_codes(lists)]
    if lists.stated_position is not None:  # An ad shown lower on the page is no rival of one at the top.
        parts.append(np.append(lists.stated_position, 0)[lists.starts[:-1]] * (lists.depth > 0))
    if lists.stated_depth is not None:
        parts.append(lists.stated_depth)
    choice = query
    for part in parts:
        choice = _codes(choice * (int(part.max(initial=0)) + 1) + part)
    return choice


def _distinct_lists(lists: Lists, choice: np.ndarray) -> np.ndarray:
    """A code for each row, in order of choice and then of ads. A key takes in as many ads as it can hold."""
    depth = lists.depth
    ad_bits = len(lists.ad_ids).bit_length()
    key = choice
    for rank in range(depth.max(initial=0)):
        if int(key.max()).bit_length() + ad_bits > _KEY_BITS:
            key = _codes(key)
        ad = 1 + lists.ad.take(lists.starts[:-1] + rank, mode="clip")
        key = key << ad_bits | ad * (depth > rank)
    return _codes(key)


def _codes(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones."""
    if values.max(initial=0) < 4 * len(values):  # Counting is quicker than sorting.
        return (np.cumsum(np.bincount(values) > 0) - 1)[values]
    return np.unique(values, return_inverse=True)[1]
