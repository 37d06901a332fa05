"""The talk's position-normalised click score: the sum over places of P(click | place) P(place)."""

from typing import Any

import numpy as np

from cyp_model.features.terms import DEEPEST_CELL, cell
from cyp_model.jit import kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.scoring.ads import NO_GAPS
from cyp_model.scoring.lists import new_scorer, score_list

_NO_AD = ""  # No ad has this id, so it gets the record for unknown ads.


def click_scores(encoded: EncodedRequest) -> dict[str, float]:
    """A place is a position at a depth, as often as the training log has it.

    Unknown ads fill the rest of the list, so that an ad's score does not depend on the request's others.
    """
    encoded.need_click_rates("click_scores")
    snapshot = encoded.snapshot
    filler = encoded.score_again(snapshot.boxed, [_NO_AD], encoded.inputs)
    records = np.concatenate([encoded.ads.records, filler.records], dtype=filler.records.dtype)
    terms = np.concatenate([encoded.ads.terms[:-1], filler.terms])
    shares = np.array(snapshot.model.manifest["cell_shares"], float)
    positions = NO_GAPS[: min(snapshot.max_depth, DEEPEST_CELL)]
    scores = _average_rates(snapshot.boxed, records, terms, positions, shares)
    return dict(zip(encoded.ids, scores.tolist(), strict=True))


@kernel
def _average_rates(
    boxed: Any, records: np.ndarray, terms: np.ndarray, positions: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    scorer = new_scorer(boxed.content, records, terms, positions)
    filler = len(records) - 1
    scores = np.zeros(filler)
    ads = np.zeros(len(positions), np.int64)
    for ad in range(filler):
        for depth in range(1, len(positions) + 1):
            for position in range(depth):
                place = cell(position, depth)
                if place < len(shares) and shares[place] > 0:
                    for i in range(depth):
                        ads[i] = ad if i == position else filler
                    score_list(scorer, ads[:depth])
                    scores[ad] += shares[place] * scorer.rates[position]
    return scores
