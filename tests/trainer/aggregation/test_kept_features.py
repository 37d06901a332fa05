"""Users' own columns, page positions, lone ads and conversions: the sums train as the raw log does."""

import dataclasses

import numpy as np
import pytest

from cyp_model.errors import CypError
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.aggregation.logs import DAY, NEXT, assert_refused, assert_same_log, request, run
from tests.trainer.reading.files import MIDNIGHT, per_ad, write
from tests.trainer.reading.loading.test_features import (
    COLUMNS,
    NAMED,
    as_lists,
    as_logged,
    as_slots,
    searches,
)

PRICE = ReadOptions(features=["price"])
ORDERS = ReadOptions(conversions="orders")


def priced(count, start=MIDNIGHT):
    requests = [request(f"r{start + n}", start + n, [int(n % 3 == 0), 0]) for n in range(count)]
    return [row | {"price": 10.5 + n % 4} for n, row in enumerate(per_ad(requests))]


@pytest.mark.parametrize(
    ("shape", "suffix"), [(as_logged, "jsonl"), (as_lists, "csv"), (as_slots, "parquet")]
)
def test_features_and_positions_are_kept(tmp_path, shape, suffix):
    rows = searches()
    rows += [row | {"request_id": f"again {n}"} for n, row in enumerate(rows[:9])]
    alone = next(row for row in rows if len(row["ads"]) == 1)
    next_day = [alone | {"request_id": "alone", "time": NEXT}]  # By itself, it shows no level or kind.
    logs = [write(tmp_path / f"{n}.{suffix}", shape(part, suffix)) for n, part in enumerate([rows, next_day])]
    for log in logs:
        run(tmp_path / "days", log, options=dataclasses.replace(NAMED, trust_log=True))
    run(tmp_path / "one.parquet", *logs, options=NAMED)
    assert_same_log(logs, [tmp_path / "days", tmp_path / "one.parquet"], NAMED)
    assert_same_log(logs, [tmp_path / "days"], ReadOptions(schema=DEFAULT_SCHEMA.plus(*COLUMNS)))


def test_levels_that_only_the_spelling_shows_are_kept(tmp_path):
    options = ReadOptions(features=["segment", "aisle"])
    rows = [
        request(f"r{n}", MIDNIGHT + n, [0, n % 2])
        | {"ad_features": [{"aisle": f"a{n % 3}"}] * 2, "features": {"segment": None}}
        for n in range(9)
    ]
    rows += [request(f"s{n}", NEXT + n, [0]) | {"features": {"segment": f"s{n % 2}"}} for n in range(9)]
    log = write(tmp_path / "log.jsonl", rows)
    assert [column.level for column in read_log(log, options).lists.schema.added] == ["request", "slot"]
    run(tmp_path / "days", log, options=options)
    assert_same_log(log, [tmp_path / "days"], options)


def test_lone_ads_and_lists_past_the_limit_are_kept(tmp_path):
    lone = [
        {"time": MIDNIGHT + n, "ad_id": f"a|{n % 2}", "position": 1 + n % 3, "depth": 3 + n % 2}
        | {"clicks": int(n % 5 == 0), "price": n % 2}
        for n in range(40)
    ]
    ads = [f"ad{n}" for n in range(40)]
    long = [request(f"r{n}", NEXT + n, [0]) | {"ads": ads, "clicks": [n % 2] * 39 + [0]} for n in range(4)]
    logs = [write(tmp_path / "lone.csv", lone), write(tmp_path / "long.csv", per_ad(long))]
    run(tmp_path / "days", write(logs[0], lone[:30]), options=PRICE)
    run(tmp_path / "days", write(logs[0], lone), options=PRICE)
    run(tmp_path / "days", logs[1], options=PRICE)
    run(tmp_path / "one.parquet", *logs, options=PRICE)
    assert_same_log(logs, [tmp_path / "days", tmp_path / "one.parquet"], PRICE)


@pytest.mark.parametrize("runs", ["0 1", "01"])
def test_a_late_click_on_a_page_with_gaps_brings_its_conversion_and_no_features(tmp_path, runs):
    options = ReadOptions(features=["price"], conversions="orders")
    blank = {"orders": 0, "conversion_value": None, "conversion_time": None}
    shown = [row | blank | {"position": 0 if row["position"] == 1 else 6} for row in priced(9, NEXT - 900)]
    order = {"clicks": 1, "orders": 1, "conversion_value": 19.9, "conversion_time": NEXT + 99}
    shown[0] |= order
    shown[3]["price"] = None
    click = shown[3] | order | {"time": NEXT + 9, "price": 1.0}
    logs = [write(tmp_path / "one.csv", shown), write(tmp_path / "two.csv", [click])]
    for numbers in runs.split():
        run(tmp_path / "days", *(logs[int(number)] for number in numbers), options=options)
    run(tmp_path / "one.parquet", *logs, options=options)
    assert read_log(logs, options).conversions.counts.sum() == 2
    assert_same_log(logs, [tmp_path / "days", tmp_path / "one.parquet"], options)


def test_a_run_cannot_leave_out_a_feature_unasked(tmp_path):
    out = tmp_path / "days"
    run(out, write(tmp_path / "one.csv", priced(5)), options=PRICE)
    log = write(tmp_path / "two.csv", priced(5, MIDNIGHT + 99))
    assert_refused(out, log, cause="Pass --feature price, or --drop-feature price")
    run(out, log, drop_features=["price"])
    run(out, write(tmp_path / "three.csv", priced(5, NEXT)))
    assert np.count_nonzero(~np.isnan(read_log(out, PRICE).lists.features["price"].values)) > 0


def test_a_new_feature_fills_stored_requests_and_a_changed_one_is_refused(tmp_path):
    out = tmp_path / "days"
    log = write(tmp_path / "log.csv", priced(9))
    run(out, log)
    run(out, log, options=PRICE)
    assert run(out, write(tmp_path / "log.parquet", priced(9)), options=PRICE).already_stored == 9
    assert_same_log(log, [out], PRICE)
    changed = write(tmp_path / "changed.csv", [row | {"price": 1} for row in priced(9)])
    assert_refused(out, changed, options=PRICE, cause="other features or conversions")


def test_a_new_feature_never_makes_rows_without_ids_count_twice(tmp_path):
    out = tmp_path / "days"
    rows = [{"time": MIDNIGHT, "ad_id": "a", "clicks": n, "impressions": 9, "price": n} for n in range(3)]
    log = write(tmp_path / "log.csv", rows)
    run(out, log)
    assert_refused(out, log, options=PRICE, add=True, cause="--replace 2024-01-01")
    run(out, log, options=PRICE, replace=["2024-01-01"])
    assert_same_log(log, [out], PRICE)


def test_a_day_that_was_partly_read_without_conversions_has_none(tmp_path):
    out = tmp_path / "days"
    first, second = (
        write(tmp_path / f"{start}.csv", [row | {"orders": row["clicks"]} for row in priced(5, start)])
        for start in (MIDNIGHT, MIDNIGHT + DAY // 2)
    )
    run(out, first)
    run(out, second, options=ORDERS)
    with pytest.raises(CypError, match="no column for conversions"):
        read_log(out, ORDERS)
    run(out, first, options=ORDERS)
    assert_same_log([first, second], [out], ORDERS)
    for path in out.glob("_state/*.parquet"):
        path.unlink()
    third = write(tmp_path / "third.csv", [row | {"orders": 0} for row in priced(5, NEXT - 99)])
    run(out, third, options=ORDERS, add=True)
    assert_same_log([first, second, third], [out], ORDERS)


def test_a_small_shard_cannot_turn_a_requests_categories_into_its_ads(tmp_path):
    out = tmp_path / "days"
    rows = [request(f"r{n}", MIDNIGHT + n, [0, 0]) | {"likes": list("wxyz"[: 1 + n % 4])} for n in range(10)]
    logs = [write(tmp_path / "one.csv", rows[:9]), write(tmp_path / "two.csv", rows[9:])]
    likes = ReadOptions(features=["likes"])
    run(out, logs[0], options=likes)
    assert_refused(out, logs[1], options=likes, cause="--feature likes:request")
    run(out, logs[1], options=ReadOptions(features=["likes:request"]))
    assert_same_log(logs, [out], likes)
