"""A request's values for the model's own columns, and which of them it lacks or has too many."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from cyp_model.requests.messages import Request
from cyp_model.requests.numbering import pack_ids
from cyp_model.scoring.snapshot import Snapshot

MAX_NAMED = 20  # unknown features in a response
_LONGEST_NAME = 100


class RequestFeatures:
    """An ad's value is the one sent for it, or else the request's, or else the stored one."""

    def __init__(self, snapshot: Snapshot, request: Request, ad_features: list[Any]) -> None:
        """`ad_features` has the `features` of each of the request's `ads`."""
        self._snapshot = snapshot
        self._of_request = request.features or {}
        self._ids = list(request.ads or ())
        self._of_ads = ad_features
        if set(map(type, ad_features)) != {dict}:
            is_object = [type(features) is dict for features in ad_features]
            self._ids = list(compress(self._ids, is_object))
            self._of_ads = list(compress(ad_features, is_object))
        self._names_of_ads: set[str] = set().union(*self._of_ads)

    @cached_property
    def by_ad(self) -> dict[str, dict[str, Any]]:
        return dict(zip(self._ids, self._of_ads, strict=True))

    @property
    def request_row(self) -> np.ndarray:
        """(1, width)."""
        return self._snapshot.values.request.of_objects([self._of_request])

    def packed(self) -> tuple[bytes, bytes]:
        """The `values` and `valued_ads` of `SearchInputs`. Raises RequestError for a bad value."""
        encoder = self._snapshot.values
        of_request = encoder.request.packed([self._of_request], self._of_request)
        if not encoder.ad.width:
            return of_request, b""
        objects = self._of_ads
        shared = {name: self._of_request[name] for name in self._of_request.keys() & encoder.ad.names}
        if shared:
            objects = [shared | {name: own[name] for name in own if own[name] is not None} for own in objects]
        of_ads = encoder.ad.packed([shared, *objects], self._names_of_ads.union(shared))
        return of_request + of_ads, pack_ids([self._ids])

    def unknown(self) -> list[str]:
        known = self._snapshot.added_names
        misplaced = self._names_of_ads.intersection(self._snapshot.values.request.names)
        names = self._names_of_ads.union(self._of_request) - known | misplaced
        return [name[:_LONGEST_NAME] for name in sorted(names)[:MAX_NAMED]] if names else []
