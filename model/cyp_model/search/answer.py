"""Answers a request to compose a list."""

from typing import TYPE_CHECKING

from cyp_model.errors import RequestError
from cyp_model.options.exploration import draw
from cyp_model.options.objective import goal_of
from cyp_model.options.reports import add_reports
from cyp_model.requests.messages import ComposedList, ComposeRequest, ComposeResponse
from cyp_model.scene import scene_of, search_of
from cyp_model.scoring.reducer import reduce_list
from cyp_model.search.neighbours import neighbours
from cyp_model.search.rules import OPEN, infeasible, rules_of
from cyp_model.search.search import search

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker


def answer_compose(ranker: "Ranker", request: ComposeRequest) -> ComposeResponse:
    scene = scene_of(ranker, request, list(dict.fromkeys(map(str, request.candidates))), *search_of(request))
    goal = goal_of(scene)
    rules = rules_of(scene, request, goal.click_values)
    board, unseen = scene.board()
    best, depth, exact = search(board, rules)
    if depth < 0:
        raise _no_list(exact)

    shown, propensity = best[depth, :depth], None
    if request.explore:
        lists, worths = neighbours(board, rules, best, depth)
        index, propensity = draw(request, worths, lambda n: lists[n].tobytes())
        shown = lists[index][lists[index] != OPEN]
    click_yield = reduce_list(board, shown)
    rates = board.rates[: len(shown)]

    cold, unknown = scene.cold_and_unknown()
    response = ComposeResponse(
        best=ComposedList(
            ads=[scene.ids[ad] for ad in shown.tolist()],
            click_yield=click_yield,
            click_rates=rates.tolist() if ranker.tells_slots_apart else None,
        ),
        exact=exact,
        cold_ads=cold,
        unknown_ads=unknown,
        ads_scored=len(scene.ids),
        unseen_query=unseen,
        model_version=ranker.version,
        propensity=propensity,
    )
    if request.objective:
        goal.report(response.best, rates @ goal.bids[shown])
    add_reports(scene, response, shown)
    return response


def _no_list(certain: bool) -> RequestError:
    remedy = "lower it or min_depth, or unpin an ad"
    if certain:
        return infeasible(f"no list has min_click_rate in every slot; {remedy}", "min_click_rate")
    message = (
        f"the search reached its limit before it found a list with min_click_rate in every slot; {remedy}"
    )
    return RequestError("search_limit", message, "min_click_rate")
