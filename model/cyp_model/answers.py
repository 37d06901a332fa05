"""The path from a request to its response: number the ads, score them, choose a list, and report."""

from typing import Any, TypeVar

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.options.click_scores import click_scores
from cyp_model.options.explanation import explain
from cyp_model.options.log_row import log_row
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import (
    ComposedList,
    ComposeRequest,
    ComposeResponse,
    RankedList,
    RankRequest,
    RankResponse,
)
from cyp_model.requests.numbering import NumberedAds, number_ads
from cyp_model.scoring.lists import first_with_a_repeat, score_lists
from cyp_model.scoring.snapshot import Snapshot
from cyp_model.search.exploration import draw, draw_near
from cyp_model.search.objective import objective_of
from cyp_model.search.rules import rules_of
from cyp_model.search.search import find_best_list

AnyResponse = TypeVar("AnyResponse", RankResponse, ComposeResponse)


def answer_rank(snapshot: Snapshot, request: RankRequest) -> RankResponse:
    numbered = number_ads(request.lists)
    _check_lists(numbered, snapshot.max_depth)
    encoded = EncodedRequest(snapshot, request, request.lists, numbered)
    slots = numbered.slots
    starts = numbered.starts
    click_yields, rates, _ = score_lists(snapshot.boxed, encoded.ads, slots, starts)

    scores = click_yields
    if request.objective:
        objective = objective_of(encoded)
        revenues = objective.revenues(rates, slots, starts)
        scores = objective.score(click_yields, revenues)
    index = int(scores.argmax())
    propensity = None
    if request.explore:
        index, propensity = draw(request, scores, lambda n: slots[starts[n] : starts[n + 1]].tobytes())

    shown = slice(starts[index], starts[index + 1])
    all_yields = click_yields.tolist()
    best = RankedList(
        index=index,
        ads=list(map(str, request.lists[index])),
        click_yield=all_yields[index],
        click_rates=rates[shown].tolist() if snapshot.has_click_rates else None,
    )
    response = _respond(RankResponse, encoded, slots[shown], propensity, best=best, click_yields=all_yields)
    if request.objective:
        response.scores = scores.tolist()
        objective.report(best, revenues[index])
    return response


def answer_compose(snapshot: Snapshot, request: ComposeRequest) -> ComposeResponse:
    lists = [request.candidates]
    encoded = EncodedRequest(snapshot, request, lists, number_ads(lists))
    objective = objective_of(encoded)
    rules = rules_of(encoded, request, objective.click_values)
    found = find_best_list(snapshot.boxed, encoded.ads, rules)

    shown = found.best
    propensity = None
    if request.explore:
        shown, propensity = draw_near(encoded, rules, found)

    click_yields, rates, _ = score_lists(snapshot.boxed, encoded.ads, shown, np.array([0, len(shown)]))
    best = ComposedList(
        ads=encoded.ids_of(shown),
        click_yield=float(click_yields[0]),
        click_rates=rates.tolist() if snapshot.has_click_rates else None,
    )
    if request.objective:
        objective.report(best, rates @ objective.bids[shown])
    return _respond(ComposeResponse, encoded, shown, propensity, best=best, exact=found.exact)


def _check_lists(numbered: NumberedAds, max_depth: int) -> None:
    if numbered.deepest > max_depth:
        depths = np.diff(numbered.starts)
        n = (depths > max_depth).argmax()
        message = f"{depths[n]} ads are past the maximum depth, {max_depth}"
        raise RequestError("list_too_deep", message, f"lists[{n}]")
    if len(numbered.keys) > MAX_DISTINCT_ADS:
        raise RequestError("too_many_ads", f"the lists name over {MAX_DISTINCT_ADS} distinct ads", "lists")
    repeating = first_with_a_repeat(numbered.slots, numbered.starts)
    if repeating >= 0:
        raise RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"lists[{repeating}]")


def _respond(
    kind: type[AnyResponse], encoded: EncodedRequest, shown: np.ndarray, propensity: float | None, **own: Any
) -> AnyResponse:
    """Adds what both routes tell to a route's `own` fields. `shown` has the rows of the best list's ads."""
    request = encoded.request
    response = kind(
        cold_ads=encoded.ids_of(encoded.ads.cold),
        unknown_ads=encoded.ids_of(encoded.ads.unknown),
        ads_scored=len(encoded.numbered.keys),
        unseen_query=encoded.ads.unseen_query,
        model_version=encoded.snapshot.model.version,
        propensity=propensity,
        **own,
    )
    if request.log:
        response.log = log_row(encoded, response.best.ads, propensity or 1.0)
    if request.explain:
        response.explanation = explain(encoded, response.best, shown)
    if request.click_scores:
        response.click_scores = click_scores(encoded)
    return response
