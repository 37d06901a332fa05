"""A request as kernels read it."""

import time
from datetime import UTC, datetime
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.features.records import UNKNOWN
from cyp_model.features.search import search_line
from cyp_model.requests.messages import Request
from cyp_model.scoring.profiles import build_profiles
from cyp_model.scoring.reducer import Board, new_board

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker


class Scene(NamedTuple):
    """One search and its ads, under one model."""

    ranker: "Ranker"
    request: Request
    line: np.ndarray
    time: int
    ids: list[str]
    records: np.ndarray

    def need_click_rates(self, option: str) -> None:
        if not self.ranker.tells_slots_apart:
            raise RequestError(
                "needs_click_rates",
                f"{option} needs each slot's click rate, which this model cannot tell; leave it out, or "
                "train the default model on clicks per position",
                option,
            )

    def board(self) -> tuple[Board, bool]:
        """The board of the scene's ads, and whether the query is new."""
        profiles, unseen = build_profiles(self.ranker.tables, self.line, self.time, self.records)
        return new_board(self.ranker.tables.form, self.records, profiles), unseen

    def cold_and_unknown(self) -> tuple[list[str], list[str]]:
        statuses = self.records["status"].tolist()  # WARM is 0.
        cold = list(compress(self.ids, statuses))
        return cold, list(compress(self.ids, map(UNKNOWN.__eq__, statuses))) if UNKNOWN in statuses else []


def search_of(request: Request) -> tuple[bytes, int]:
    """The search's line, and its time in epoch seconds."""
    seconds = time.time() if request.time is None else with_zone(request.time).timestamp()
    return search_line(request.query, request.placement, request.device, request.location), int(seconds // 1)


def scene_of(ranker: "Ranker", request: Request, ids: list[str], line: bytes, seconds: int) -> Scene:
    records = ranker.encoder.records(ids, request.ads)
    return Scene(ranker, request, np.frombuffer(line, np.uint8), seconds, ids, records)


def with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
