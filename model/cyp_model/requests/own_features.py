"""A request's values for the model's own columns, and which of them it has too many."""

from itertools import compress
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.requests.messages import Request
from cyp_model.requests.sent_ads import read_ads
from cyp_model.scoring.snapshot import Snapshot

MAX_NAMED = 20  # unknown features in a response
_LONGEST_NAME = 100


def features_by_ad(request: Request) -> dict[str, dict[str, Any]]:
    """The `features` of each of the request's `ads` that has an object there."""
    return {ad_id: ad.features for ad_id, ad in (request.ads or {}).items() if type(ad.features) is dict}


class RequestFeatures:
    """An ad's value is the one sent for it, or else the request's, or else the stored one."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        """Raises RequestError for a value of the wrong kind."""
        encoders = snapshot.values
        ads = request.ads or {}
        of_request = request.features or {}
        sent = read_ads(ads, encoders.ad)
        self.request_values = encoders.request.packed([of_request], of_request)
        self.ad_keys = sent.keys
        self.ad_values = sent.values
        self.ads_with_text: dict[str, Ad] = {}
        if snapshot.has_own_text:
            self.ads_with_text = ads
        elif sent.with_text is not None:
            self.ads_with_text = dict(compress(ads.items(), sent.with_text.tolist()))
        unknown = of_request.keys() - snapshot.added_names
        if sent.unread is not None or not encoders.ad.name_set.isdisjoint(of_request):
            unknown |= self._read_the_rest(snapshot, request, sent.unread)
        self.unknown = [name[:_LONGEST_NAME] for name in sorted(unknown)[:MAX_NAMED]] if unknown else None

    def _read_the_rest(self, snapshot: Snapshot, request: Request, unread: np.ndarray | None) -> set[str]:
        """The columns that are not plain numbers, or that the request has too. Returns ads' unknown names."""
        encoder = snapshot.values.ad
        of_request = request.features or {}
        objects = [ad.features if type(ad.features) is dict else {} for ad in (request.ads or {}).values()]
        for n, name in enumerate(encoder.names):
            shared = of_request.get(name)
            if shared is not None or (unread is not None and unread[n]):
                values = [shared if (value := own.get(name)) is None else value for own in objects]
                encoder.put_column(n, [*values, shared], self.ad_values)
        if unread is None or not unread[-1]:
            return set()
        names: set[str] = set().union(*objects)
        return names - snapshot.added_names | names.intersection(snapshot.values.request.names)
