"""Puts each request of a log to a model again, to learn what it would have shown."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import RequestError
from cyp_model.lists import NO_TIME, Lists
from cyp_model.options.log_row import request_of
from cyp_model.requests.messages import RankRequest
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_model.scoring.editions import edited
from cyp_trainer.evaluation.off_policy import (
    WRONG_PROPENSITIES,
    PolicyValue,
    ShownSlots,
    estimate_by_list,
    estimate_by_slot,
)
from cyp_trainer.reading import Events
from cyp_trainer.slot_columns import values_as_sent


class ChosenList(NamedTuple):
    ads: list[str]
    click_yield: float
    rates: dict[str, float]  # by ad id; empty if the model cannot tell slots apart
    positions: dict[str, int]  # by ad id, from 1


def replay(
    ranker: Ranker, events: Events, ads: Mapping[str, Ad], rows: np.ndarray, most: int | None
) -> PolicyValue:
    """What the model would have earned on these rows, or on a sample of `most` of them.

    The estimate is by list if the log can answer so, and else by slot.
    """
    left_out = Counter({"another arm than the control": len(events) - len(rows)})
    if most and len(rows) > most:
        left_out[f"no place in a sample of {most:,} (see --replay)"] = len(rows) - most
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    chosen: dict[int, ChosenList] = {}
    for row in rows.tolist():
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
        return PolicyValue(0, 0.0, {}, obstacle, dict(+left_out))
    value = _by_list(events, chosen)
    if value.obstacle and value.obstacle != WRONG_PROPENSITIES:
        value = _by_slot(ranker, events, ads, chosen) or value
    return replace(value, left_out=dict(+left_out))


def _by_list(events: Events, chosen: Mapping[int, ChosenList]) -> PolicyValue:
    rows = list(chosen)
    agrees = np.array([choice.ads == events.log.lists.ads_of(row) for row, choice in chosen.items()])
    predicted = np.array([choice.click_yield for choice in chosen.values()])
    return estimate_by_list(events.log.clicks[rows], events.propensity[rows], agrees, predicted)


def _by_slot(
    ranker: Ranker, events: Events, ads: Mapping[str, Ad], chosen: Mapping[int, ChosenList]
) -> PolicyValue | None:
    """None unless the model has rates by slot, and every row has its ads' clicks and propensities."""
    log = events.log.take(np.array(list(chosen)))
    if not (ranker.has_click_rates and log.has_slot_clicks and len(log.lists.ad)):
        return None
    propensities = []
    rates = []
    positions = []
    for row, choice in chosen.items():
        shown = events.log.lists.ads_of(row)
        chances = _ad_propensities(events, row, len(shown))
        if chances is None:
            return None
        propensities += chances
        rates += [choice.rates.get(ad, 0.0) for ad in shown]
        positions += [choice.positions.get(ad, 0) for ad in shown]
    slots = ShownSlots(
        impression=log.lists.list_of_slot,
        clicks=log.slot_clicks,
        propensity=np.array(propensities),
        rate_as_shown=np.asarray(ranker.score(log.lists, ads).click_rates),
        rate_as_chosen=np.array(rates),
        position_as_shown=log.lists.position + 1,
        position_as_chosen=np.array(positions),
    )
    return estimate_by_slot(slots, np.array([choice.click_yield for choice in chosen.values()]))


def _ad_propensities(events: Events, row: int, depth: int) -> list[float] | None:
    """None if the row does not tell. Each ad of a list that was sure to be shown was sure too."""
    if events.propensity[row] >= 1 or depth == 0:
        return [1.0] * depth
    logged = events.field("ad_propensities", row)
    if not isinstance(logged, list) or len(logged) != depth:
        return None
    return logged if all(isinstance(chance, int | float) and chance > 0 for chance in logged) else None


def _choice(ranker: Ranker, events: Events, row: int, ads: Mapping[str, Ad]) -> ChosenList:
    logged = _search(events.log.lists, row, ranker.model.schema) | events.decision(row)
    request = request_of(logged)
    ids = chain.from_iterable(request.lists) if isinstance(request, RankRequest) else request.candidates
    sent = request.ads or {}
    listed = {ad: ads[ad] for ad in map(str, ids) if ad in ads}
    if events.history:
        earlier = events.history.earlier_editions(list(listed), events.log.lists.time[row])
        listed |= {ad: edited(ads[ad], fields) for ad, fields in earlier.items()}
    request.ads = sent | {ad: _with_features(listed[ad], sent.get(ad)) for ad in listed}
    best = ranker.answer(request).best
    rates = dict(zip(best.ads, best.click_rates or [], strict=False))
    positions = dict(zip(best.ads, request.positions or count(1), strict=False))
    return ChosenList(best.ads, best.click_yield, rates, positions)


def _with_features(listed: Ad, sent: Ad | None) -> Ad:
    """The request's values win over the ads file's."""
    if sent is None:
        return listed
    return msgspec.structs.replace(listed, features=(listed.features or {}) | sent.features)


def _search(lists: Lists, row: int, schema: Schema) -> dict[str, Any]:
    """The fields of a log row that the reader has turned into arrays."""
    slots = range(lists.starts[row], lists.starts[row + 1])
    own = [column for column in schema.added if column.name in lists.features]
    of_request = [column for column in own if column.level == "request"]
    of_ads = [column for column in own if column.level != "request"]
    context = zip(DEFAULT_SCHEMA.names("request"), lists.contexts[lists.context[row]], strict=True)
    search: dict[str, Any] = {name: value or None for name, value in context}
    search["query"] = lists.queries[lists.query[row]]
    search["time"] = None if lists.time[row] == NO_TIME else datetime.fromtimestamp(lists.time[row], UTC)
    search["features"] = values_as_sent(lists, of_request, row)
    search["ads"] = lists.ads_of(row)
    search["ad_features"] = [values_as_sent(lists, of_ads, slot) for slot in slots] if of_ads else None
    if lists.stated_position is not None and slots:
        search["positions"] = (lists.stated_position[slots] + 1).tolist()
    return search
