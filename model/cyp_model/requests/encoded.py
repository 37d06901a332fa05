"""A request under one model: its ads are numbered, found and given their terms once, here."""

import time
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.requests.messages import Request
from cyp_model.requests.numbering import NumberedAds
from cyp_model.scoring.ads import score_ads
from cyp_model.scoring.snapshot import Snapshot


class EncodedRequest:
    def __init__(
        self, snapshot: Snapshot, request: Request, lists: list[list[Any]], numbered: NumberedAds
    ) -> None:
        """`numbered` is of `lists`, which are the request's lists, or its candidates as one list."""
        self.snapshot = snapshot
        self.request = request
        self.numbered = numbered
        self._lists = lists
        self.search = snapshot.lines.of_request(request)
        self.time = int((time.time() if request.time is None else with_zone(request.time).timestamp()) // 1)
        self.sent = snapshot.encoder.encode(request.ads) if request.ads else b""
        self.ads = score_ads(snapshot.boxed, numbered.keys, self.sent, self.search, self.time)

    @cached_property
    def ids(self) -> list[str]:
        """Each row's ad id. A plain request needs only a few, and never reads this."""
        return self.ids_of(np.arange(len(self.numbered.keys)))

    def ids_of(self, rows: np.ndarray) -> list[str]:
        if len(rows) == 0:
            return []
        lists = self._lists
        return [str(lists[n][position]) for n, position in self.numbered.places.take(rows, 0).tolist()]

    def need_click_rates(self, option: str) -> None:
        if not self.snapshot.has_click_rates:
            raise RequestError(
                "needs_click_rates",
                f"{option} needs each slot's click rate, which this model cannot tell; leave it out, or "
                "train the default model on clicks per position",
                option,
            )


def with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
