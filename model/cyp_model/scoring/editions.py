"""An *edition* is an ad's text, advertiser and category as they stood on some days of a log.

Lists hold each ad once. Where a dated catalogue shows that an ad changed, each of its slots names an edition,
in the column EDITION of `Lists.features`. That column's labels are the editions' fields as JSON, by ad and
then by date. The first label is empty, for the slots of all other ads.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cyp_model.ads import Ad, ad_from
from cyp_model.lists import Lists
from cyp_model.schema import DEFAULT_SCHEMA

EDITION = "snapshot_date"  # No feature may have this name.


class Editions(NamedTuple):
    """Those that some lists show, by ad and then by date."""

    ad: np.ndarray  # (editions,): its place in `Lists.ad_ids`
    fields: list[dict[str, Any]]  # by column name; None is a blank
    row_of_slot: np.ndarray  # int64 (slots,): in a table of all the ads, followed by these editions

    @classmethod
    def of(cls, lists: Lists, ad_count: int) -> "Editions":
        """`ad_count` is the number of ads in that table."""
        rows = lists.ad.astype(np.int64)
        if EDITION not in lists.features:
            return cls(rows[:0], [], rows)
        codes, labels = lists.features[EDITION]
        slots = np.flatnonzero(codes)
        shown, first, edition = np.unique(codes[slots], return_index=True, return_inverse=True)
        ad = rows[slots[first]]
        rows[slots] = ad_count + edition
        return cls(ad, [json.loads((labels or [])[code]) for code in shown], rows)


def edited(ad: Ad | None, fields: dict[str, Any]) -> Ad:
    """The ad with an edition's fields in place of its own, blanks included."""
    ad = ad or Ad()
    defaults = {name: getattr(ad, name) for name in DEFAULT_SCHEMA.names("ad")}
    return ad_from(defaults | (ad.features or {}) | fields)


def first_editions(lists: Lists, ads: Mapping[str, Ad]) -> dict[str, Ad]:
    """The ads that have editions, each in its earliest. It serves what knows one description of an ad."""
    editions = Editions.of(lists, len(lists.ad_ids))
    first = {}
    for ad, fields in zip(editions.ad, editions.fields, strict=True):
        ad_id = lists.ad_ids[ad]
        if ad_id not in first:
            first[ad_id] = edited(ads.get(ad_id), fields)
    return first
