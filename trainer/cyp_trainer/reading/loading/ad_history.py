"""Which edition of an ad stood when, by a dated catalogue. See `cyp_model/scoring/editions.py`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cyp_model.lists import FeatureColumn, Lists, coded
from cyp_model.scoring.editions import EDITION
from cyp_trainer.reading.values import LATEST


class AdHistory:
    """`changes` has ad_id, since (epoch seconds) and fields (JSON), in order of the first two.

    Each ad begins with a blank edition since -1, which stands until its first snapshot.
    """

    def __init__(self, changes: pa.Table) -> None:
        ad_ids, ad = coded(changes["ad_id"].to_pylist())
        self._number = {ad_id: number for number, ad_id in enumerate(ad_ids)}
        self._keys = _keys(ad, changes["since"].to_numpy())
        self._is_last = np.diff(ad, append=-1) != 0
        self._fields = changes["fields"]

    def added_to(self, lists: Lists, times: np.ndarray) -> Lists:
        """The lists, with an edition in each slot of the ads that they show in any but their last."""
        number = np.array([self._number.get(ad_id, -1) for ad_id in lists.ad_ids], np.int64)[lists.ad]
        slots = np.flatnonzero(number >= 0)
        edition = self._standing(number[slots], times[lists.list_of_slot[slots]])
        has_changed = np.isin(number[slots], number[slots][~self._is_last[edition]])
        if not has_changed.any():
            return lists
        shown, code = np.unique(edition[has_changed], return_inverse=True)
        codes = np.zeros(len(lists.ad), np.int32)
        codes[slots[has_changed]] = code + 1
        column = FeatureColumn(codes, ["", *self._fields.take(shown).to_pylist()])
        return replace(lists, features=lists.features | {EDITION: column})

    def earlier_editions(self, ad_ids: Sequence[str], time: int) -> dict[str, dict[str, Any]]:
        """The fields at that time, of those ads that have changed since."""
        listed = [ad_id for ad_id in ad_ids if ad_id in self._number]
        editions = self._standing(np.array([self._number[ad_id] for ad_id in listed], np.int64), time)
        return {
            ad_id: json.loads(self._fields[edition].as_py())
            for ad_id, edition in zip(listed, editions, strict=True)
            if not self._is_last[edition]
        }

    def _standing(self, ad: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._keys, _keys(ad, times), "right") - 1


def _keys(ad: np.ndarray, times: np.ndarray | int) -> np.ndarray:
    """They sort by ad and then by time. A missing time counts as -1."""
    return ad.astype(np.int64) * (LATEST + 2) + np.clip(times, -1, LATEST)
