"""A log as the choices that a ranker faces: for each query and placement, the distinct lists shown."""

import numpy as np

from cyp_trainer.clicklog import ClickLog


class Choices:
    """Periods, devices and locations are pooled. Placements are not: no request can choose between them.

    The arrays have an entry for each distinct list, and are sorted by choice.
    """

    def __init__(self, log: ClickLog) -> None:
        lists = log.lists
        placement = _codes(np.array(lists.context_values("placement"), object))
        query = _codes(lists.query)
        choice = _codes(query * len(placement) + placement[lists.context])
        distinct = choice
        depth = lists.depth
        for position in range(depth.max(initial=0)):
            ad = np.zeros(len(lists), np.int64)
            ad[depth > position] = 1 + lists.ad[lists.starts[:-1][depth > position] + position]
            distinct = _codes(distinct * (len(lists.ad_ids) + 1) + ad)
        self._log = log
        self._list_of_row = distinct
        self.query_of_row = query
        self.row = np.unique(distinct, return_index=True)[1]  # a row of the log that shows the list
        self.choice = choice[self.row]
        self.query = query[self.row]
        self.impressions = np.bincount(distinct, log.impressions)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Each list's mean over its impressions, rounded so that equal values stay tied."""
        return (np.bincount(self._list_of_row, values * self._log.impressions) / self.impressions).round(9)


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
