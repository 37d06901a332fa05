"""Answers a request to rank lists."""

import time
from collections import defaultdict
from datetime import UTC
from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.features.records import UNKNOWN, WARM
from cyp_model.features.search import search_line
from cyp_model.hashing import starts_of
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.messages import RankedList, RankRequest, RankResponse, Request
from cyp_model.scoring.lists import score_search

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker


def line_of(request: Request) -> np.ndarray:
    line = search_line(request.query, request.placement, request.device, request.location)
    return np.frombuffer(line, np.uint8)


def time_of(request: Request) -> int:
    if request.time is None:
        return int(time.time())
    return int((request.time if request.time.tzinfo else request.time.replace(tzinfo=UTC)).timestamp() // 1)


def cold_and_unknown(ids: list[str], records: np.ndarray) -> tuple[list[str], list[str]]:
    statuses = list(zip(ids, records["status"].tolist(), strict=True))
    return [ad for ad, status in statuses if status != WARM], [ad for ad, s in statuses if s == UNKNOWN]


def _number_ads(lists: list[list[str | int]], slots: int) -> tuple[list[str], np.ndarray]:
    """The distinct ids, and each slot's row among them."""
    rows: dict[str | int, int] = defaultdict(count().__next__)
    members = np.fromiter(map(rows.__getitem__, chain.from_iterable(lists)), np.int64, slots)
    if int in map(type, rows):
        return _number_ads([[str(ad) for ad in ads] for ads in lists], slots)
    return list(rows), members  # type: ignore[arg-type]


def answer_rank(ranker: "Ranker", request: RankRequest) -> RankResponse:
    lists = request.lists
    if (depth := max(map(len, lists))) > ranker.max_depth:
        field = f"lists[{list(map(len, lists)).index(depth)}]"
        raise RequestError(
            "list_too_deep", f"{depth} ads are past the maximum depth, {ranker.max_depth}", field
        )
    starts = starts_of(lists)
    ids, members = _number_ads(lists, starts[-1])
    if len(ids) > MAX_DISTINCT_ADS:
        raise RequestError("too_many_ads", f"the lists name over {MAX_DISTINCT_ADS} distinct ads", "lists")

    records = ranker.encoder.records(ids, request.ads)
    yields, rates = np.empty(len(lists)), np.empty(len(members))
    unseen = score_search(
        ranker.tables, line_of(request), time_of(request), records, members, starts, yields, rates
    )
    if yields[repeated := yields.argmin()] < 0:
        raise RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"lists[{repeated}]")

    click_yields, index = yields.tolist(), int(yields.argmax())
    first, depth = starts[index], len(lists[index])
    cold, unknown = cold_and_unknown(ids, records)
    return RankResponse(
        best=RankedList(
            index=index,
            ads=list(map(str, lists[index])),
            click_yield=click_yields[index],
            click_rates=rates[first : first + depth].tolist() if ranker.tells_slots_apart else None,
        ),
        click_yields=click_yields,
        cold_ads=cold,
        unknown_ads=unknown,
        ads_scored=len(ids),
        unseen_query=unseen,
        model_version=ranker.version,
    )
