"""The talk's position-normalised click score: the sum over places of P(click | place) P(place)."""

from typing import Any

import numpy as np

from cyp_model.features.terms import cell
from cyp_model.jit import kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.scoring.ads import score_ads
from cyp_model.scoring.lists import new_scorer, score_list

_NO_AD = np.uint64(0)  # No ad has this key, so it gets the record of an ad of which nothing is known.


def click_scores(encoded: EncodedRequest) -> dict[str, float]:
    """A place is a position at a depth, as often as the training log has it.

    Unknown ads fill the rest of the list, so that an ad's score does not depend on the request's others.
    """
    encoded.need_click_rates("click_scores")
    snapshot = encoded.snapshot
    keys = np.append(encoded.keys, _NO_AD)
    ads = score_ads(snapshot.boxed, keys, encoded.sent, encoded.search, encoded.time)
    shares = np.array(snapshot.model.manifest["cell_shares"], float)
    scores = _average_rates(snapshot.boxed, ads.records, ads.terms, shares)
    return dict(zip(encoded.ids, scores.tolist(), strict=True))


@kernel
def _average_rates(boxed: Any, records: np.ndarray, terms: np.ndarray, shares: np.ndarray) -> np.ndarray:
    scorer = new_scorer(boxed.content, records, terms)
    filler = len(records) - 1
    scores = np.zeros(filler)
    ads = np.zeros(scorer.max_depth, np.int64)
    for ad in range(filler):
        for depth in range(1, scorer.max_depth + 1):
            for position in range(depth):
                place = cell(position, depth)
                if place < len(shares) and shares[place] > 0:
                    for i in range(depth):
                        ads[i] = ad if i == position else filler
                    score_list(scorer, ads[:depth])
                    scores[ad] += shares[place] * scorer.rates[position]
    return scores
