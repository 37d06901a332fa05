"""Which model answers a request, and the candidate's scoring in shadow."""

import asyncio
from hashlib import blake2b
from random import random
from time import perf_counter

from cyp_model import Ranker
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_service.metrics import FALLBACKS, SHADOWED, Metrics
from cyp_service.models import ServedModels
from cyp_service.settings import ServiceSettings

SHADOW_WAIT_SECONDS = 0.005  # Shadow scoring gives way once a request takes this long, waiting included.

AnyRequest = RankRequest | ComposeRequest
AnyResponse = RankResponse | ComposeResponse


def bucket_of(key: str | int) -> float:
    """A place in [0, 1) that is the same on every replica."""
    digest = blake2b(str(key).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / (1 << 48)


class Arms:
    def __init__(self, settings: ServiceSettings, models: ServedModels, metrics: Metrics) -> None:
        self._candidate_share = settings.candidate_share
        self._shadow_share = settings.shadow_share
        self._models = models
        self._metrics = metrics

    def answer(self, request: AnyRequest) -> AnyResponse:
        key = request.bucket_key
        candidate = self._models.candidate if self._candidate_share and key not in (None, "") else None
        in_bucket = candidate is not None and bucket_of(str(key)) < self._candidate_share
        response = self._answer(request, candidate if in_bucket else None)
        if response.log:
            response.log.arm = response.arm
            response.log.candidate_share = self._candidate_share if candidate else None
        return response

    def _answer(self, request: AnyRequest, candidate: Ranker | None) -> AnyResponse:
        active = self._models.require_active()
        if candidate:
            try:
                response = candidate.answer(request)
                response.arm = "candidate"
                return response
            except Exception:  # A trial must not fail a request, for instance by a smaller maximum depth.
                response = active.answer(request)
                self._metrics.cells[FALLBACKS] += 1
        else:
            response = active.answer(request)
        response.arm = "active"
        return response

    def shadow(self, route: str, request: AnyRequest, served: AnyResponse, seconds: float) -> None:
        """Has the candidate score a share of the requests again. `seconds` is what this one took."""
        candidate = self._models.candidate
        if candidate is None or served.arm != "active" or random() >= self._shadow_share:
            return

        def score() -> None:
            began = perf_counter()
            try:
                response = candidate.answer(request)
            except Exception:
                self._count("failed")
            else:
                self._metrics.count_answer(route, "shadow", response, perf_counter() - began)
                self._count("agreed" if response.best.ads == served.best.ads else "differed")

        if seconds < SHADOW_WAIT_SECONDS:
            asyncio.get_running_loop().call_soon(score)  # By then the response has left.
        else:
            self._count("skipped")

    def _count(self, outcome: str) -> None:
        self._metrics.cells[SHADOWED[outcome,]] += 1
