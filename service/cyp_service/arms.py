"""Which model answers a request, and the candidate's scoring in shadow."""

import asyncio
from hashlib import blake2b
from random import random
from time import perf_counter
from typing import Any

from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_service import metrics as m
from cyp_service.errors import not_ready
from cyp_service.models import Models
from cyp_service.settings import Settings


def bucket_of(key: str | int) -> float:
    """A place in [0, 1) that is the same on every replica."""
    return int.from_bytes(blake2b(str(key).encode(), digest_size=6).digest()) / (1 << 48)


class Arms:
    def __init__(self, settings: Settings, models: Models, metrics: m.Metrics) -> None:
        self._active, self._candidate = models.active, models.candidate
        self._share, self._shadow_share = settings.candidate_share, settings.shadow_share
        self._metrics = metrics

    def answer(self, request: RankRequest | ComposeRequest) -> RankResponse | ComposeResponse:
        active, candidate, key = self._active.ranker, self._candidate.ranker, request.bucket_key
        if active is None:
            raise not_ready()
        if candidate is None or key is None or key == "" or bucket_of(key) >= self._share:
            response = active.answer(request)
        else:
            try:
                response = candidate.answer(request)
            except Exception:  # A trial must not fail a request, for instance by a smaller maximum depth.
                response = active.answer(request)
                self._metrics.cells[m.FALLBACKS] += 1
            else:
                response.arm = "candidate"
                return response
        response.arm = "active"
        return response

    def shadow(self, route: str, request: RankRequest | ComposeRequest, served: Any, has_time: bool) -> None:
        candidate = self._candidate.ranker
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

        if has_time:
            asyncio.get_running_loop().call_soon(score)  # By then the response has left.
        else:
            self._count("skipped")

    def _count(self, outcome: str) -> None:
        self._metrics.cells[m.SHADOWED[outcome,]] += 1
