"""The one scorer behind HTTP, `cyp score`, evaluation and the Python API."""

import copy
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from cyp_model.ads import Ad
from cyp_model.answers import answer_compose, answer_rank
from cyp_model.errors import CypError, ModelError
from cyp_model.features.records import WARM
from cyp_model.features.statistics import SEEN_QUERY, statistic_keys
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import keys_of
from cyp_model.kernels.index import find_all
from cyp_model.limits import MAX_ADS, MAX_DEPTH
from cyp_model.lists import Lists, Predictions, Scores
from cyp_model.requests.decoding import build_request
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_model.schema.text import normalise
from cyp_model.scoring.batch import score_batch
from cyp_model.scoring.lists import first_with_a_repeat
from cyp_model.scoring.overlay import Overlay
from cyp_model.scoring.snapshot import OverlaidSnapshot, Snapshot
from cyp_model.stores import open_store

_PROBE_TOLERANCE = 1e-3  # Another CPU may round 32-bit sums differently.


class Ranker:
    """One verified and warm model. It never changes, and any thread may call it."""

    def __init__(self, model: Model, warm_options: bool = True, verify: bool = True) -> None:
        """Raises ModelError if the model must not be served.

        Without `warm_options`, the kernels that plain ranking does not need load on first use. Leave out
        `verify`, which reads every array, only if another process has verified the same bytes.
        """
        self.model = model
        self.version = model.version
        try:
            self.snapshot = Snapshot(model, verify)
            self.encoder = self.snapshot.encoder
            self.max_depth = self.snapshot.max_depth
            self.has_click_rates = self.snapshot.has_click_rates
            self._check_probes()
            if warm_options:
                self._warm_options(explain=verify)
        except ModelError:
            raise
        except (CypError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"the model is malformed ({error!r}); train or activate another") from error

    @classmethod
    def load(cls, store: str = "./cyp-store", name: str = "default", version: str | None = None) -> "Ranker":
        """The active model of a store (a Redis URL or a folder), or the given version."""
        return cls(open_store(str(store), name).load(version))

    def with_overlay(self, overlay: Overlay) -> "Ranker":
        """Another ranker, which adds what was learned live to this one's scores."""
        overlaid = copy.copy(self)
        overlaid.snapshot = OverlaidSnapshot(self.snapshot, overlay)
        return overlaid

    def rank(
        self,
        query: str,
        lists: Sequence[Sequence[str | int]],
        ads: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> RankResponse:
        """Takes and returns what `POST /v1/rank` does."""
        request = build_request(RankRequest, query=query, lists=lists, ads=ads, **options)
        return answer_rank(self.snapshot, request)

    def compose(
        self,
        query: str,
        candidates: Sequence[str | int],
        ads: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ComposeResponse:
        """Takes and returns what `POST /v1/compose` does."""
        request = build_request(ComposeRequest, query=query, candidates=candidates, ads=ads, **options)
        return answer_compose(self.snapshot, request)

    def answer(self, request: RankRequest | ComposeRequest) -> RankResponse | ComposeResponse:
        """Answers a request that is already decoded."""
        if isinstance(request, RankRequest):
            return answer_rank(self.snapshot, request)
        return answer_compose(self.snapshot, request)

    @overload
    def score(self, lists: Lists, ads: Any = None) -> Scores: ...
    @overload
    def score(self, lists: object, ads: Any = None) -> Any: ...
    def score(self, lists: Any, ads: Any = None) -> Any:
        """Scores many searches' lists at once. A list with no time is scored as of now.

        For a pandas, Polars or Arrow table, returns a column: `click_yield` if each row has `ads`, and
        `click_rate` if each has one `ad_id`. `ads` is a table too, or has an `Ad` or a dict for each id.
        """
        if isinstance(lists, Lists) and (ads is None or isinstance(ads, Mapping)):
            predictions = self.predict(lists, ads)
            return Scores(predictions.click_yields, predictions.click_rates)
        from cyp_model import frames  # Serving has no use for it.

        if not (ads is None or isinstance(ads, Mapping)):
            return self.score(lists, frames.ads_of(ads, self.model.schema))
        return frames.score_frame(lists, self.model.schema, partial(self.score, ads=ads))

    def predict(self, lists: Lists, ads: Mapping[str, Any] | None = None) -> Predictions:
        """As `score` for lists, with each slot's conversion rate and value too."""
        deep = np.flatnonzero(lists.depth > MAX_DEPTH)
        if len(deep):
            raise CypError(f"list {deep[0] + 1} has over {MAX_DEPTH} ads; shorten it")
        repeating = first_with_a_repeat(lists.ad.astype(np.int64), lists.starts.astype(np.int64))
        if repeating >= 0:
            raise CypError(f"list {repeating + 1} has an ad twice; remove one")
        return score_batch(self.snapshot, lists, _as_ads(ads or {}), int(time.time()))

    def cold(self, ad_ids: Sequence[str]) -> np.ndarray:
        """For each ad, whether it has no click history."""
        return self.encoder.records(ad_ids).records["status"] != WARM

    def unseen(self, queries: Sequence[str]) -> np.ndarray:
        """For each query, whether training never saw it."""
        keys = statistic_keys(SEEN_QUERY, keys_of([normalise(query) for query in queries]))
        return find_all(self.snapshot.arrays.statistic_index, keys) < 0

    def _check_probes(self) -> None:
        """Probes are made-up requests, with the scores that they had when the model was built."""
        for probe in self.model.manifest["probes"]:
            click_yields = self.rank(**probe["request"]).click_yields
            if not np.allclose(click_yields, probe["click_yields"], _PROBE_TOLERANCE, 1e-9):
                raise ModelError(
                    "the model fails its probes: it scores otherwise than when trained; retrain it"
                )

    def _warm_options(self, explain: bool) -> None:
        """Explaining reads all of the manifest, and needs no kernel that click scores do not."""
        options: dict[str, Any] = {"explore": True, "explain": explain, "click_scores": self.has_click_rates}
        options |= {"relevances": True, "one_per_advertiser": True}
        compose = partial(self.compose, "probe", ["probe"], request_id="probe", min_depth=1)
        compose(**options)
        if self.has_click_rates:
            for rule in ("second_price", "vcg"):
                compose(objective="revenue", bids={"probe": 1}, auction={"rule": rule})


def _as_ads(ads: Mapping[Any, Any]) -> Mapping[str, Ad]:
    """A dict is checked as a request's is, in parts that are within a request's limit."""
    checked = {str(ad_id): ad for ad_id, ad in ads.items() if isinstance(ad, Ad)}
    plain = [(ad_id, ad) for ad_id, ad in ads.items() if not isinstance(ad, Ad)]
    for first in range(0, len(plain), MAX_ADS):
        part = dict(plain[first : first + MAX_ADS])
        checked |= build_request(RankRequest, query="", lists=[[]], ads=part).ads or {}
    return checked
