"""A request's values for the model's own columns, and which of them it lacks or has too many."""

import numpy as np

from cyp_model.kernels.hashing import keys_of
from cyp_model.requests.messages import Request
from cyp_model.scoring.snapshot import Snapshot

MAX_NAMED = 20  # unknown features in a response
_LONGEST_NAME = 100


class RequestFeatures:
    """An ad's value is the one sent for it, or else the request's, or else the stored one."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        """Raises RequestError for a value of the wrong kind."""
        self._snapshot = snapshot
        self._of_request = request.features or {}
        ads = request.ads or {}
        self.by_ad = {ad_id: ad.features for ad_id, ad in ads.items() if type(ad.features) is dict}
        self.request_row = snapshot.values.request.of_objects([self._of_request])

    def packed(self) -> tuple[bytes, bytes]:
        """The `values` and `valued_ads` of `SearchInputs`."""
        encoder = self._snapshot.values.ad
        if not encoder.width:
            return self.request_row.tobytes(), b""
        objects = list(self.by_ad.values())
        shared = {name: self._of_request[name] for name in self._of_request.keys() & encoder.names}
        if shared:
            objects = [shared | {name: own[name] for name in own if own[name] is not None} for own in objects]
        rows = encoder.of_objects([shared, *objects])
        return self.request_row.tobytes() + rows.tobytes(), keys_of(list(self.by_ad)).tobytes()

    def unknown(self) -> list[str]:
        encoder = self._snapshot.values
        known = self._snapshot.added_names
        of_ads = set().union(*self.by_ad.values())
        names = (
            (self._of_request.keys() - known) | (of_ads - known) | of_ads.intersection(encoder.request.names)
        )
        return [name[:_LONGEST_NAME] for name in sorted(names)[:MAX_NAMED]]

    def missing(self, ad_rows: np.ndarray) -> list[str]:
        """`ad_rows` has the values that the ads were scored with."""
        encoder = self._snapshot.values
        return encoder.request.missing(self.request_row) + encoder.ad.missing(ad_rows)
