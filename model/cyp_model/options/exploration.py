"""Draws a near-best list. The draw is a function of the request's id, so a retry gets the same list."""

import hashlib
from collections.abc import Callable, Hashable

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.kernels.hashing import utf8
from cyp_model.requests.messages import Explore, Request

_DEFAULTS = Explore()


def draw(request: Request, scores: np.ndarray, list_at: Callable[[int], Hashable]) -> tuple[int, float]:
    """Which list to show, and its chance. A list that is there twice counts once."""
    if request.request_id in (None, ""):
        raise RequestError("missing_request_id", "explore draws from the request's id; add one", "request_id")
    settings = request.explore if isinstance(request.explore, Explore) else _DEFAULTS
    near = _near_best(scores, list_at, settings)

    # The personalisation keeps this draw apart from others that hash the same id, such as a traffic split.
    digest = hashlib.blake2b(utf8(str(request.request_id)), digest_size=16, person=b"cyp explore").digest()
    explores = int.from_bytes(digest[:8]) < settings.rate * 2**64
    chosen = int.from_bytes(digest[8:]) % len(near) if explores else 0
    each = settings.rate / len(near)
    return near[chosen], each if chosen else 1 - each * (len(near) - 1)


def _near_best(scores: np.ndarray, list_at: Callable[[int], Hashable], settings: Explore) -> list[int]:
    """Best first."""
    close = np.flatnonzero(scores >= (1 - settings.within) * scores.max())
    distinct: dict[Hashable, int] = {}
    for index in close[np.argsort(-scores[close], kind="stable")].tolist():
        distinct.setdefault(list_at(index), index)
        if len(distinct) == settings.lists:
            break
    return list(distinct.values())
