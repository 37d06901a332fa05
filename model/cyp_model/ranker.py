"""The one scorer behind HTTP, `cyp score`, evaluation and the Python API."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.encoder import AdEncoder
from cyp_model.errors import CypError, ModelError
from cyp_model.features.facts import SEEN_QUERY, fact_keys
from cyp_model.features.families import Family
from cyp_model.features.records import WARM
from cyp_model.format.model import Model
from cyp_model.kernels.hashing import keys_of
from cyp_model.kernels.index import find_all
from cyp_model.lists import Lists, Scores
from cyp_model.probes import check_probes
from cyp_model.ranking import answer_rank
from cyp_model.requests.decoding import build_request
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_model.schema.text import normalise
from cyp_model.scoring.batch import score_batch
from cyp_model.search.answer import answer_compose
from cyp_model.stores import open_store
from cyp_model.tables import Tables, families_of, load_tables, with_families


class Ranker:
    """An immutable, verified and warm snapshot of one model. Any thread may call it."""

    def __init__(self, model: Model, warm_options: bool = True, verify: bool = True) -> None:
        """Without `warm_options`, the kernels that plain scoring does not need load on first use."""
        self.model = model
        self.version = model.version
        try:
            self.max_depth: int = model.manifest["settings"]["max_depth"]
            self.tells_slots_apart: bool = model.manifest["tells_slots_apart"]
            self.tables = load_tables(model)
            self.plain_tables = (*self.tables[:-1], *self.tables.form)  # Numba is slow to read named tuples.
            self.encoder = AdEncoder(model, self.tables)
            check_probes(self, model.manifest["probes"][: None if verify else 1])
            if warm_options:
                self._warm_options()
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"the model is malformed ({error!r}); train or activate another") from error

    @cached_property
    def family_tables(self) -> list[tuple[Family, Tables]]:
        """The model with each of its families alone."""
        return [(f, with_families(self.tables, [f], self.max_depth)) for f in families_of(self.model)]

    def _warm_options(self) -> None:
        options: dict[str, Any] = {"explore": True, "explain": True, "click_scores": self.tells_slots_apart}
        self.compose("probe", ["probe"], request_id="probe", min_depth=1, **options)

    @classmethod
    def load(cls, store: str = "./cyp-store", name: str = "default", version: str | None = None) -> "Ranker":
        """The active model of a store (a Redis URL or a folder), or the given version."""
        return cls(open_store(str(store), name).load(version))

    def rank(
        self,
        query: str,
        lists: Sequence[Sequence[str | int]],
        ads: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> RankResponse:
        """Takes and returns what `POST /v1/rank` does."""
        return self.answer_rank(build_request(RankRequest, query=query, lists=lists, ads=ads, **options))

    def answer_rank(self, request: RankRequest) -> RankResponse:
        return answer_rank(self, request)

    def compose(
        self,
        query: str,
        candidates: Sequence[str | int],
        ads: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ComposeResponse:
        """Takes and returns what `POST /v1/compose` does."""
        request = build_request(ComposeRequest, query=query, candidates=candidates, ads=ads, **options)
        return self.answer_compose(request)

    def answer_compose(self, request: ComposeRequest) -> ComposeResponse:
        return answer_compose(self, request)

    def answer(self, request: RankRequest | ComposeRequest) -> RankResponse | ComposeResponse:
        return self.answer_rank(request) if isinstance(request, RankRequest) else self.answer_compose(request)

    def depth_limit(self, asked: int | None) -> int:
        return self.max_depth if asked is None else min(asked, self.max_depth)

    def score(self, lists: Lists, ads: Mapping[str, Ad] | None = None) -> Scores:
        """Scores many searches' lists at once. A list with no time is scored as of now."""
        if len(deep := np.flatnonzero(lists.depth > self.max_depth)):
            raise CypError(
                f"list {deep[0] + 1} has {lists.depth[deep[0]]} ads and the model's maximum depth is "
                f"{self.max_depth}; shorten it, or retrain with --max-depth"
            )
        yields, rates = score_batch(
            self.tables, self.encoder.records(lists.ad_ids, ads), lists, int(time.time())
        )
        if len(repeated := np.flatnonzero(yields < 0)):
            raise CypError(f"list {repeated[0] + 1} has an ad twice; remove one")
        return Scores(yields, rates if self.tells_slots_apart else None)

    def cold(self, ad_ids: Sequence[str]) -> np.ndarray:
        """For each ad, whether it has no click history."""
        return self.encoder.records(ad_ids)["status"] != WARM

    def unseen(self, queries: Sequence[str]) -> np.ndarray:
        """For each query, whether training never saw it."""
        keys = fact_keys(SEEN_QUERY, keys_of([normalise(query) for query in queries]))
        return find_all(self.tables.fact_index, keys) < 0
