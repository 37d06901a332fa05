"""Answers a request to rank lists. A plain one takes one kernel call, as each costs microseconds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cyp_model.encoder import gather
from cyp_model.errors import RequestError
from cyp_model.features.records import UNKNOWN, WARM
from cyp_model.jit import kernel
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.options.exploration import draw
from cyp_model.options.objective import goal_of
from cyp_model.options.reports import add_reports
from cyp_model.requests.messages import RankedList, RankRequest, RankResponse
from cyp_model.requests.numbering import NOT_TEXT, as_text, ids_at, number_ads, packed, walk
from cyp_model.scene import scene_of, search_of
from cyp_model.scoring.lists import score_search
from cyp_model.tables import Form, Tables

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker

_SCORED, _HAS_NUMBERS, _TOO_DEEP, _TOO_MANY, _REPEATS = range(5)
_ARRAYS = len(Tables._fields) - 1


@kernel
def _rank(
    tables: Any,
    index: np.ndarray,
    stored: np.ndarray,
    max_depth: int,
    lists: bytes,
    count: int,
    given: bytes,
    line: bytes,
    time: int,
) -> tuple[int, int, int, int, int, bool, np.ndarray, np.ndarray]:
    """Returns the outcome; the best list (or the faulty one) and where its rates start; the numbers of ads
    and of unknown ads; whether the query is new; the yields and then the rates; and the places of the
    cold ads and then of the unknown ones.
    """
    deepest, starts, members, firsts, keys = walk(lists, count)
    if deepest == NOT_TEXT or deepest > max_depth or len(keys) > MAX_DISTINCT_ADS:
        outcome = _HAS_NUMBERS if deepest == NOT_TEXT else _TOO_DEEP if deepest > max_depth else _TOO_MANY
        return outcome, 0, 0, 0, 0, False, np.empty(0), firsts

    records, numbers = gather(index, stored, keys, given), np.empty(count + len(members))
    named = Tables(*(tables[:_ARRAYS] + (Form(*tables[_ARRAYS:]),)))  # noqa: RUF005
    text = np.frombuffer(line, np.uint8)
    unseen = score_search(named, text, time, records, members, starts, numbers[:count], numbers[count:])
    best = 0
    for n in range(count):
        if numbers[n] < 0:
            return _REPEATS, n, 0, 0, 0, False, numbers, firsts
        best = n if numbers[n] > numbers[best] else best

    places, cold, unknown = np.empty(2 * len(keys), np.int64), 0, 0
    for n in range(len(keys)):
        places[cold] = firsts[n]
        cold += records[n].status != WARM
    for n in range(len(keys)):
        places[cold + unknown] = firsts[n]
        unknown += records[n].status == UNKNOWN
    return _SCORED, best, count + starts[best], len(keys), unknown, unseen, numbers, places[: cold + unknown]


def answer_rank(ranker: "Ranker", request: RankRequest, lists: list[list[Any]] | None = None) -> RankResponse:
    lists, encoder, (line, time) = lists or request.lists, ranker.encoder, search_of(request)
    given, count = encoder.encode(request.ads) if request.ads else b"", len(lists)
    outcome, index, first, ads, unknown, unseen, numbers, places = _rank(
        ranker.plain_tables,
        encoder.index,
        encoder.stored,
        ranker.max_depth,
        packed(lists),
        count,
        given,
        line,
        time,
    )
    if outcome == _HAS_NUMBERS:
        return answer_rank(ranker, request, as_text(lists))
    if outcome != _SCORED:
        raise _refusal(outcome, lists, index, ranker.max_depth)

    propensity = None
    if (
        has_options := request.objective
        or request.explore
        or request.log
        or request.explain
        or request.click_scores
    ):
        ids, members, starts = number_ads(lists)
        scene, scores = scene_of(ranker, request, ids, line, time), numbers[:count]
        if request.objective:
            goal = goal_of(scene)
            scores = goal.score(scores, revenues := goal.revenues(numbers[count:], members, starts))
        index = int(scores.argmax())
        if request.explore:
            index, propensity = draw(request, scores, lambda n: members[starts[n] : starts[n + 1]].tobytes())
        first = count + starts[index]

    click_yields, shown, flagged = numbers[:count].tolist(), lists[index], ids_at(lists, places)
    response = RankResponse(
        best=RankedList(
            index=index,
            ads=list(map(str, shown)),
            click_yield=click_yields[index],
            click_rates=numbers[first : first + len(shown)].tolist() if ranker.tells_slots_apart else None,
        ),
        click_yields=click_yields,
        cold_ads=flagged[: len(flagged) - unknown],
        unknown_ads=flagged[len(flagged) - unknown :],
        ads_scored=ads,
        unseen_query=unseen,
        model_version=ranker.version,
        propensity=propensity,
    )
    if has_options:
        if request.objective:
            response.scores = scores.tolist()
            goal.report(response.best, revenues[index])
        add_reports(scene, response, members[starts[index] : starts[index + 1]])
    return response


def _refusal(outcome: int, lists: list[list[Any]], faulty: int, max_depth: int) -> RequestError:
    if outcome == _TOO_MANY:
        return RequestError("too_many_ads", f"the lists name over {MAX_DISTINCT_ADS} distinct ads", "lists")
    if outcome == _REPEATS:
        return RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"lists[{faulty}]")
    n = next(n for n, ads in enumerate(lists) if len(ads) > max_depth)
    message = f"{len(lists[n])} ads are past the maximum depth, {max_depth}"
    return RequestError("list_too_deep", message, f"lists[{n}]")
