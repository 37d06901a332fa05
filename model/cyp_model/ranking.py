"""Answers a request to rank lists."""

from typing import TYPE_CHECKING

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.messages import RankedList, RankRequest, RankResponse
from cyp_model.numbering import number_ads
from cyp_model.options.exploration import draw
from cyp_model.options.objective import goal_of
from cyp_model.options.reports import add_reports
from cyp_model.scene import scene_of
from cyp_model.scoring.lists import score_search

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker


def answer_rank(ranker: "Ranker", request: RankRequest) -> RankResponse:
    lists = request.lists
    ids, keys, members, starts = number_ads(lists, ranker.max_depth)
    if len(ids) > MAX_DISTINCT_ADS:
        raise RequestError("too_many_ads", f"the lists name over {MAX_DISTINCT_ADS} distinct ads", "lists")

    scene = scene_of(ranker, request, ids, keys)
    yields, rates = np.empty(len(lists)), np.empty(len(members))
    unseen = score_search(
        ranker.tables, scene.line, scene.time, scene.records, members, starts, yields, rates
    )
    if yields[repeated := yields.argmin()] < 0:
        raise RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"lists[{repeated}]")

    scores, propensity = yields, None
    if request.objective:
        goal = goal_of(scene)
        scores = goal.score(yields, revenues := goal.revenues(rates, members, starts))
    if request.explore:
        index, propensity = draw(request, scores, lambda n: members[starts[n] : starts[n + 1]].tobytes())
    else:
        index = int(scores.argmax())

    click_yields, slots = yields.tolist(), slice(starts[index], starts[index + 1])
    cold, unknown = scene.cold_and_unknown()
    response = RankResponse(
        best=RankedList(
            index=index,
            ads=list(map(str, lists[index])),
            click_yield=click_yields[index],
            click_rates=rates[slots].tolist() if ranker.tells_slots_apart else None,
        ),
        click_yields=click_yields,
        cold_ads=cold,
        unknown_ads=unknown,
        ads_scored=len(ids),
        unseen_query=unseen,
        model_version=ranker.version,
        propensity=propensity,
    )
    if request.objective:
        response.scores = scores.tolist()
        goal.report(response.best, revenues[index])
    if request.log or request.explain or request.click_scores:
        add_reports(scene, response, members[slots])
    return response
