import csv
import io
import random

import numpy as np
import pytest

from cyp_trainer.reading import ReadOptions, read_slots, write_slot_scores
from tests.trainer.reading.files import per_ad, random_requests, write


def scored(path, options=None):
    """The output's rows. Each slot's rate is a number that says which ad, position and depth it is."""
    lists, ids, slot = read_slots(path, options)
    described = zip(lists.ad, lists.position + 1, lists.page_depth[lists.list_of_slot], strict=True)
    described = [(lists.ad_ids[ad], position, depth) for ad, position, depth in described]
    stream = io.BytesIO()
    write_slot_scores(ids, slot, {"click_rate": np.arange(len(lists.ad), dtype=float)}, stream)
    rows = list(csv.DictReader(io.StringIO(stream.getvalue().decode())))
    return [row | {"click_rate": row["click_rate"] and described[int(row["click_rate"])]} for row in rows]


@pytest.mark.parametrize("page", [[1, 2, 3], [1, 7, 900]])
def test_scattered_and_repeated_rows_keep_their_order_across_files(tmp_path, page):
    requests = [request | {"size": len(request["ads"]), "positions": page} for request in random_requests(80)]
    requests[1] |= {"request_id": requests[0]["request_id"], "time": requests[0]["time"] + 10**5}
    rows = per_ad(requests)
    rows += rows[10:40]
    random.Random(0).shuffle(rows)
    write(tmp_path / "1.parquet", rows[:50])
    write(tmp_path / "2.csv", rows[50:])
    found = [
        (row["request_id"], row["ad_id"], int(row["position"]), row["click_rate"]) for row in scored(tmp_path)
    ]
    assert found == [
        (row["request_id"], row["ad_id"], row["position"], (row["ad_id"], row["position"], row["size"]))
        for row in rows
    ]


def test_lists_and_lone_ads_give_a_row_for_each_ad_and_no_formula(tmp_path):
    assert scored(write(tmp_path / "lists.csv", "query,ads,positions\n=q,-a|007,1|7\nq,,\n")) == [
        {"query": "'=q", "position": "1", "ad_id": "'-a", "click_rate": ("-a", 1, 2)},
        {"query": "'=q", "position": "7", "ad_id": "007", "click_rate": ("007", 7, 2)},
    ]
    assert scored(write(tmp_path / "ads.csv", "ad_id,position,depth\na|b,2,3\n")) == [
        {"query": "", "position": "2", "ad_id": "a|b", "click_rate": ("a|b", 2, 3)}
    ]
    assert scored(write(tmp_path / "none.csv", "request_id,query,position,ad_id\n")) == []


@pytest.mark.parametrize("shape", [list, per_ad])
def test_a_cut_slot_has_a_row_with_no_rate_and_a_skipped_one_has_none(tmp_path, shape):
    lists = [[f"a{n}" for n in range(70)], ["twice", "twice"], ["last"]]
    rows = [
        {"request_id": n, "query": "q", "ads": ads, "clicks": [0] * len(ads)} for n, ads in enumerate(lists)
    ]
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    rates = [row["click_rate"] for row in scored(write(tmp_path / "log.csv", shape(rows)), options)]
    assert rates == [(f"a{n}", n + 1, 32) for n in range(32)] + [""] * 38 + [("last", 1, 1)]
