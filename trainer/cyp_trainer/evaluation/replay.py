"""Puts each request of a log to a model again, to learn what it would have shown."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad, fields_from
from cyp_model.errors import RequestError
from cyp_model.lists import NO_TIME
from cyp_model.options.log_row import request_of
from cyp_model.requests.messages import ComposedList, RankRequest
from cyp_trainer.evaluation.off_policy import PolicyValue, estimate_policy
from cyp_trainer.reading import Events


def replay(ranker: Ranker, events: Events, ads: Mapping[str, Ad]) -> PolicyValue:
    chosen: dict[int, ComposedList] = {}
    left_out = Counter[str]()
    for row in range(len(events)):
        if np.isnan(events.propensity[row]):
            left_out["no propensity"] += 1
        elif events.fields["lists"][row] is None and events.fields["candidates"][row] is None:
            left_out["neither lists nor candidates"] += 1
        else:
            try:
                chosen[row] = _choice(ranker, events, row, ads)
            except RequestError as error:
                left_out[f"a request that the model refuses ({error.code})"] += 1
    if not chosen:
        obstacle = "no impression can be replayed; log the `log` object of each response"
        return PolicyValue(0, 0.0, {}, obstacle, dict(left_out))
    rows = list(chosen)
    agrees = np.array([best.ads == events.log.lists.ads_of(row) for row, best in chosen.items()])
    predicted = np.array([best.click_yield for best in chosen.values()])
    value = estimate_policy(events.log.clicks[rows], events.propensity[rows], agrees, predicted)
    return replace(value, left_out=dict(left_out))


def _choice(ranker: Ranker, events: Events, row: int, ads: Mapping[str, Ad]) -> ComposedList:
    lists = events.log.lists
    context = zip(lists.schema.names("request"), lists.contexts[lists.context[row]], strict=True)
    search = fields_from({name: value or None for name, value in context})
    search["query"] = lists.queries[lists.query[row]]
    search["time"] = None if lists.time[row] == NO_TIME else datetime.fromtimestamp(lists.time[row], UTC)
    request = request_of(events.decision(row) | search)
    ids = chain.from_iterable(request.lists) if isinstance(request, RankRequest) else request.candidates
    request.ads = {ad: ads[ad] for ad in map(str, ids) if ad in ads}
    return ranker.answer(request).best
