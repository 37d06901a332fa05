"""The path from a request to its response: number the ads, score them, choose a list, and report."""

import numpy as np
from msgspec.structs import replace

from cyp_model.auction.auctioneer import Auctioneer, report_prices
from cyp_model.composing.best_list import find_best_list
from cyp_model.composing.exploration import Draw, draw, draw_near
from cyp_model.composing.objective import objective_of
from cyp_model.composing.optimism import hopeful_composition, hopeful_scores
from cyp_model.composing.rules import rules_of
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
from cyp_model.scoring.lists import score_list_of
from cyp_model.scoring.snapshot import Snapshot


def answer_rank(snapshot: Snapshot, request: RankRequest) -> RankResponse:
    encoded = EncodedRequest(snapshot, request, request.lists, is_pool=False)
    if request.min_relevance and encoded.lists_with(~encoded.relevant()).all():
        return _answer_with_no_ads(snapshot, request)
    index = encoded.index
    first_slot = encoded.first_slot
    scores = encoded.click_yields
    contest = scores  # as `scores`, but a list that cannot win has -inf
    if request.objective or request.auction:
        objective = objective_of(encoded)
        scores = objective.scores(encoded)
        contest = scores
        if request.auction:
            auctioneer = Auctioneer(encoded, objective, request.auction)
            contest, prices = auctioneer.price_lists(scores)
        index = int(contest.argmax())
    if request.min_relevance:
        contest = np.where(encoded.lists_with(~encoded.relevant()), -np.inf, contest)
        index = int(contest.argmax())
    drawn = draw(request, hopeful_scores(encoded, contest), encoded.rows_of) if request.explore else None
    if drawn:
        index = drawn.place
    if index != encoded.index:
        first_slot = encoded.starts[index]

    click_yields = encoded.click_yields.tolist()
    shown = request.lists[index]
    rates = encoded.rates[first_slot : first_slot + len(shown)]
    best = RankedList(
        index=index,
        ads=list(map(str, shown)),
        click_yield=click_yields[index],
        click_rates=rates.tolist() if snapshot.has_click_rates else None,
    )
    cold, unknown = encoded.cold_and_unknown()
    response = RankResponse(
        best=best,
        click_yields=click_yields,
        cold_ads=cold,
        unknown_ads=unknown,
        ads_scored=encoded.ad_count,
        unseen_query=encoded.unseen_query,
        model_version=snapshot.model.version,
        delta=snapshot.delta,
    )
    if snapshot.has_conversions:
        _report_prospects(encoded, best, encoded.rows_of(index))
    if request.objective:
        response.scores = scores.tolist()
        objective.report(best, encoded.rows_of(index), rates)
    if request.auction:
        report_prices(best, prices, encoded.rows_of(index), rates)
    _add_reports(encoded, response, drawn)
    return response


def _answer_with_no_ads(snapshot: Snapshot, request: RankRequest) -> RankResponse:
    """As if the empty list had been offered too. A log row has it among its lists."""
    response = answer_rank(snapshot, replace(request, lists=[*request.lists, []]))
    response.best.index = None
    for by_list in (response.click_yields, response.scores):
        if by_list:
            by_list.pop()
    return response


def answer_compose(snapshot: Snapshot, request: ComposeRequest) -> ComposeResponse:
    encoded = EncodedRequest(snapshot, request, [request.candidates], is_pool=True)
    objective = objective_of(encoded)
    auctioneer = Auctioneer(encoded, objective, request.auction) if request.auction else None
    rules = rules_of(encoded, request, objective.click_values, auctioneer.eligible if auctioneer else None)
    found = find_best_list(snapshot.boxed, encoded.ads, rules)

    drawn = draw_near(encoded, *hopeful_composition(encoded, rules, found)) if request.explore else None
    rows = np.array(drawn.rows, np.int64) if drawn else found.best
    scored = score_list_of(snapshot.boxed, encoded.ads, rows) if drawn else found.scored
    best = ComposedList(
        ads=encoded.ids_of(rows),
        click_yield=scored.click_yield,
        click_rates=scored.rates.tolist() if snapshot.has_click_rates else None,
    )
    if snapshot.has_conversions:
        _report_prospects(encoded, best, rows)
    if request.objective:
        objective.report(best, rows, scored.rates)
    exact = found.exact
    if auctioneer:
        prices, exact = auctioneer.price_composed(rules, found)
        report_prices(best, prices, rows, scored.rates)
    cold, unknown = encoded.cold_and_unknown()
    response = ComposeResponse(
        best=best,
        exact=exact,
        cold_ads=cold,
        unknown_ads=unknown,
        ads_scored=encoded.ad_count,
        unseen_query=encoded.unseen_query,
        model_version=snapshot.model.version,
        delta=snapshot.delta,
    )
    _add_reports(encoded, response, drawn)
    return response


def _report_prospects(encoded: EncodedRequest, best: ComposedList, rows: np.ndarray) -> None:
    rates, values = encoded.prospects
    best.conversion_rates = None if rates is None else rates[rows].tolist()
    best.conversion_values = None if values is None else values[rows].tolist()


def _add_reports(
    encoded: EncodedRequest, response: RankResponse | ComposeResponse, drawn: Draw | None
) -> None:
    request = encoded.request
    encoded.name_surprises(response)
    if drawn:
        response.propensity = drawn.propensity
    if request.log:
        response.log = log_row(encoded, response.best, drawn)
    if request.explain:
        response.explanation = explain(encoded, response.best)
    if request.relevances:
        response.relevances = dict(zip(encoded.ids, encoded.relevances.tolist(), strict=True))
    if request.click_scores:
        response.click_scores = click_scores(encoded)
