"""Small logs written out by hand."""

from dataclasses import replace

import numpy as np

from cyp_model.lists import NO_TIME, FeatureColumn, Lists
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.clicklog import ClickLog


def _coded(values):
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(codes), np.array([codes[value] for value in values], np.int32)


def context(placement="", device="", location=""):
    return placement, device, location


def make_lists(rows, times=None, contexts=None, schema=DEFAULT_SCHEMA):
    """From (query, [ad id, ...]) pairs."""
    queries, query = _coded([row[0] for row in rows])
    ad_ids, ad = _coded([ad_id for row in rows for ad_id in row[1]])
    distinct_contexts, context_of_list = _coded(contexts or [context()] * len(rows))
    time = np.array([NO_TIME] * len(rows) if times is None else times, np.int64)
    starts = np.cumsum([0] + [len(row[1]) for row in rows])
    return Lists(queries, distinct_contexts, ad_ids, query, context_of_list, time, starts, ad, schema)


def make_log(rows, times=None, contexts=None, schema=DEFAULT_SCHEMA):
    """From (query, [ad id, ...], clicks per slot or one total, impressions) tuples."""
    slot_clicks = [np.full(len(ads), np.nan) if np.isscalar(clicks) else clicks for _, ads, clicks, _ in rows]
    return ClickLog(
        make_lists(rows, times, contexts, schema),
        impressions=np.array([row[3] for row in rows], float),
        clicks=np.array([np.sum(row[2]) for row in rows], float),
        slot_clicks=np.concatenate(slot_clicks, dtype=float),
    )


def with_features(log, of_requests=(), of_slots=(), positions=None, depths=None):
    """Gives a log its schema's own columns, from a dict for each list and one for each slot."""
    features = {}
    for column in log.lists.schema.features:
        values = [own.get(column.name) for own in (of_requests if column.level == "request" else of_slots)]
        if values and column.kind in ("number", "boolean"):
            features[column.name] = FeatureColumn(np.array(values, float))
        elif values:
            items = [value if isinstance(value, list) else [value or ""] for value in values]
            labels, codes = _coded(["\n".join(map(str, own)) for own in items])
            features[column.name] = FeatureColumn(codes, labels)
    lists = replace(
        log.lists,
        features=features,
        stated_position=None if positions is None else np.array(positions, np.int32) - 1,
        stated_depth=None if depths is None else np.array(depths, np.int32),
    )
    return replace(log, lists=lists)
