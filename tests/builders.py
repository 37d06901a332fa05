"""Small logs written out by hand."""

import numpy as np

from cyp_model.lists import NO_TIME, Lists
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
    distinct_contexts, context_of_list = _coded(contexts or [("",) * len(schema.at("request"))] * len(rows))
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
