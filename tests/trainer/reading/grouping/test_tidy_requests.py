"""The short cut gives what the grouping gives, or stands aside."""

import numpy as np
import pytest

from cyp_trainer.reading import ReadOptions, read_log, read_slots, to_score
from cyp_trainer.reading.grouping import lists as grouped_lists
from cyp_trainer.reading.grouping import tidy_requests
from tests.trainer.reading.files import MIDNIGHT, per_ad, random_requests, write

FEATURES = {"features": ["price", "user"]}


def tidy_rows():
    requests = random_requests(40, days=2)
    for n, request in enumerate(requests):
        request["user"] = f"u{n % 7}"
        request["positions"] = (
            [1, 2, 7][: len(request["ads"])] if n % 3 else [4, 5, 40][: len(request["ads"])]
        )
    rows = per_ad(requests)
    for n, row in enumerate(rows):
        row |= {"price": n / 8 if n % 5 else None, "conversions": row["clicks"] * (n % 2)}
        row["conversion_value"] = n * row["conversions"] or None
    return rows


def extra(*changes):
    """One more request, with a row for each of the changes."""
    first = tidy_rows()[0] | {"request_id": "extra", "clicks": 0, "conversions": 0}
    return [first | {"position": n + 1, "ad_id": f"x{n}"} | change for n, change in enumerate(changes)]


TIDY = {
    "as exported": ([], {}),
    "in a window": ([], {"since": MIDNIGHT + 40_000, "until": MIDNIGHT + 130_000}),
    "undated": (extra({"time": None}, {"time": None}), {}),
    "a double click": (extra({"clicks": 2}, {}), {}),
    "only clicks, where other lists begin": (extra({"position": 4, "clicks": 1}), {}),
}
UNTIDY = {
    "an id comes back": (tidy_rows()[:1], {}),
    "a click has its own row": (extra({}, {"position": 1, "ad_id": "x0", "clicks": 1}), {}),
    "bottom up": (extra({"position": 2}, {"position": 1}), {}),
    "an ad twice": (extra({}, {}, {"ad_id": "x0"}), {}),
    "two queries": (extra({}, {"query": "another"}), {}),
    "two times": (extra({}, {"time": MIDNIGHT - 86400}), {}),
    "half undated": (extra({"time": None}, {}), {}),
    "undated in a window": (extra({"time": None}), {"since": MIDNIGHT}),
    "a stray click": (extra({"position": 3, "clicks": 1}), {}),
    "position 0": (extra({"position": 0}), {}),
    "too long": ([], {"max_depth": 2}),
}


def as_arrays(lists):
    return {
        "searches": [
            (lists.queries[q], lists.contexts[c]) for q, c in zip(lists.query, lists.context, strict=True)
        ],
        "ads": np.array(lists.ad_ids)[lists.ad],
        "layout": (lists.starts, lists.position, lists.time),
        "features": lists.features,
        "schema": lists.schema,
    }


def as_log(path, options):
    log = read_log(path, ReadOptions(conversions="conversions", **FEATURES, **options))
    return as_arrays(log.lists), log.impressions, log.slot_clicks, log.last_time, log.conversions, log.source


def as_slots(path, options):
    lists, ids, slot = read_slots(path, ReadOptions(**FEATURES, max_depth=options.get("max_depth", 32)))
    _, first_rows = np.unique(lists.list_of_slot[slot[slot >= 0]], return_index=True)
    return (
        ids.to_pydict(),
        np.array(lists.ad_ids)[lists.ad[slot]][slot >= 0],
        as_arrays(lists.take(np.argsort(first_rows))),
    )


@pytest.mark.parametrize("case", TIDY)
@pytest.mark.parametrize(("module", "read"), [(grouped_lists, as_log), (to_score, as_slots)])
def test_tidy_rows_give_what_the_grouping_does(tmp_path, monkeypatch, case, module, read):
    more, options = TIDY[case]
    path = write(tmp_path / "log.parquet", tidy_rows() + more)
    monkeypatch.setattr(tidy_requests, "BATCH_ROWS", 7)
    with monkeypatch.context() as patch:
        patch.setattr(module.impressions, "gather", None)
        short = read(path, options)
    monkeypatch.setattr(module, "tidy_lists", lambda *_: None)
    np.testing.assert_equal(short, read(path, options))


@pytest.mark.parametrize("case", UNTIDY)
def test_other_rows_are_left_to_the_grouping(tmp_path, monkeypatch, case):
    more, options = UNTIDY[case]

    def gather(*_):
        raise LookupError("grouped")

    monkeypatch.setattr(grouped_lists.impressions, "gather", gather)
    with pytest.raises(LookupError, match="grouped"):
        as_log(write(tmp_path / "log.parquet", tidy_rows() + more), options)
