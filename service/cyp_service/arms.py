"""Which model answers a request, and the candidate's scoring in shadow."""

import asyncio
from collections.abc import Callable
from hashlib import blake2b
from random import random
from time import perf_counter
from typing import Any

from cyp_model import Ranker
from cyp_model.messages import Request
from cyp_service import metrics as m
from cyp_service.errors import not_ready
from cyp_service.models import Models
from cyp_service.settings import Settings

Answer = Callable[[Ranker, Any], Any]  # Ranker.answer_rank or Ranker.answer_compose


def bucket_of(key: str | int) -> float:
    """A place in [0, 1) that is the same on every replica."""
    return int.from_bytes(blake2b(str(key).encode(), digest_size=6).digest()) / (1 << 48)


class Arms:
    def __init__(self, settings: Settings, models: Models, metrics: m.Metrics) -> None:
        self._active, self._candidate = models.active, models.candidate
        self._share, self._shadow_share = settings.candidate_share, settings.shadow_share
        self._metrics = metrics

    def answer(self, answer: Answer, request: Request) -> Any:
        active, candidate, key = self._active.ranker, self._candidate.ranker, request.bucket_key
        if active is None:
            raise not_ready()
        if candidate is None or key is None or key == "" or bucket_of(key) >= self._share:
            response = answer(active, request)
        else:
            try:
                response = answer(candidate, request)
            except Exception:  # A trial must not fail a request, for instance by a smaller maximum depth.
                response = answer(active, request)
                self._metrics.cells[m.FALLBACKS] += 1
            else:
                response.arm = "candidate"
                return response
        response.arm = "active"
        return response

    def shadow(self, route: str, answer: Answer, request: Request, served: Any, has_time: bool) -> None:
        candidate = self._candidate.ranker
        if candidate is None or served.arm != "active" or random() >= self._shadow_share:
            return

        def score() -> None:
            began = perf_counter()
            try:
                response = answer(candidate, request)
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
