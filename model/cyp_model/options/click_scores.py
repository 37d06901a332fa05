"""The talk's position-normalised click score: the sum over places of P(click | place) P(place)."""

import numpy as np

from cyp_model.jit import kernel
from cyp_model.layout import cell
from cyp_model.limits import MAX_DEPTH
from cyp_model.scene import Scene
from cyp_model.scoring.reducer import Board, reduce_list

_NO_AD = ""  # No ad has this id, so it gets the record of an ad of which nothing is known.


def click_scores(scene: Scene) -> dict[str, float]:
    """A place is a position at a depth, as often as the training log has it.

    Unknown ads fill the rest of the list, so that an ad's score does not depend on the request's others.
    """
    scene.need_click_rates("click_scores")
    records = scene.ranker.encoder.records([*scene.ids, _NO_AD], scene.request.ads)
    shares = np.array(scene.ranker.model.manifest["cell_shares"], float)
    scores = _average_rates(scene._replace(records=records).board()[0], shares)
    return dict(zip(scene.ids, scores.tolist(), strict=True))


@kernel
def _average_rates(board: Board, shares: np.ndarray) -> np.ndarray:
    filler = len(board.records) - 1
    scores, ads = np.zeros(filler), np.zeros(MAX_DEPTH, np.int64)
    for ad in range(filler):
        for depth in range(1, MAX_DEPTH + 1):
            for position in range(depth):
                place = cell(position, depth)
                if place < len(shares) and shares[place] > 0:
                    for i in range(depth):
                        ads[i] = ad if i == position else filler
                    reduce_list(board, ads[:depth])
                    scores[ad] += shares[place] * board.rates[position]
    return scores
