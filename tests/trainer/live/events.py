"""Feedback written out by hand, and its way into a stream."""

import msgspec

from cyp_model.requests.stream_form import stream_form
from cyp_model.stores.stream import DEFAULT_STREAM_BYTES, StreamEntry

NOON = 1_790_000_000


def impression(request_id, ads=("a", "b"), time=NOON, query="kettle", **fields):
    return {"request_id": request_id, "time": time, "query": query, "ads": list(ads), **fields}


def click(request_id, ad_id, **fields):
    return {"request_id": request_id, "ad_id": ad_id, **fields}


def taken_clicks(row):
    """Takes an impression's clicks out of it, as events of their own."""
    slots = zip(row["ads"], row.pop("clicks"), strict=True)
    return [click(row["request_id"], ad_id) for ad_id, clicks in slots if clicks]


def packed(**parts):
    *_, form = stream_form(msgspec.json.encode(parts))
    return form.body, form.size


def entry(arrived, **parts):
    body, size = packed(**parts)
    return StreamEntry((round(1000 * arrived), 0), size, body)


def send(store, limit=DEFAULT_STREAM_BYTES, **parts):
    return store.stream.append(*packed(**parts), limit)
