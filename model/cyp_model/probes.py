"""Made-up requests with the scores that they had when the model was built. A load must reproduce them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cyp_model.errors import ModelError

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker


def make_probes(ranker: "Ranker", ad_ids: list[str], ad_words: list[str]) -> list[dict[str, Any]]:
    """The words come from ads, so that no user's query reaches the manifest."""
    new_ad = {
        "title": " ".join(["probe", *ad_words[:3]]),
        "body": " ".join(ad_words),
        "domain": "probe.example",
    }
    pool = list(dict.fromkeys(["probe-cold", *ad_ids, "probe-unknown"]))
    lists = [pool[first : first + depth] for first in range(len(pool)) for depth in {1, ranker.max_depth}]
    requests: list[dict[str, Any]] = [
        {"query": query, "lists": lists, "ads": {"probe-cold": new_ad}, "time": "2020-01-01T12:00:00Z"}
        for query in ("probe", " ".join(["made-up probe", *ad_words[:2]]))
    ]
    return [{"request": request, "click_yields": ranker.rank(**request).click_yields} for request in requests]


def check_probes(ranker: "Ranker", probes: list[dict[str, Any]]) -> None:
    for probe in probes:
        # Another CPU may round 32-bit sums differently.
        if not np.allclose(ranker.rank(**probe["request"]).click_yields, probe["click_yields"], 1e-3, 1e-9):
            raise ModelError("the model fails its probes: it scores otherwise than when trained; retrain it")
