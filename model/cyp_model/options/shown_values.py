"""The values of the model's own columns with which a list was shown, for watching them drift."""

from collections.abc import Sequence

import msgspec
import numpy as np

from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import Request
from cyp_model.scoring.snapshot import Snapshot


def shown_values(snapshot: Snapshot, request: Request, shown: Sequence[str]) -> list[np.ndarray]:
    """For each of `schema.features`, its value in each slot. A list of categories gives its first key."""
    sent = request.ads or {}
    narrowed = msgspec.structs.replace(request, ads={ad: sent[ad] for ad in shown if ad in sent})
    encoded = EncodedRequest(snapshot, narrowed, [list(shown)], is_pool=True)
    of_request = np.tile(np.frombuffer(encoded.inputs.request_values), (len(shown), 1))
    return [*of_request.T[snapshot.values.request.starts], *encoded.values.T[snapshot.values.ad.starts]]
