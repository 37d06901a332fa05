from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cyp_model import Ranker
from cyp_model.errors import CypError, RequestError
from cyp_model.frames import score_frame
from cyp_model.lists import NO_TIME, Scores
from cyp_trainer.simulator import Marketplace
from cyp_trainer.train import train

TABLES = [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist]
NOON = datetime(2024, 1, 6, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def shop():
    return Marketplace(30, requests=1_500)


@pytest.fixture(scope="module")
def shop_ranker(shop):
    return Ranker(train(shop.train.log, shop.train_ads), warm_options=False)


@pytest.fixture(scope="module")
def answered(shop, shop_ranker):
    """Rows of shown ads, each with the rate that a request gets."""
    rows = []
    blanks = dict.fromkeys(column.name for column in shop_ranker.model.schema.added)
    for number, request in enumerate(shop.requests(5)):
        ads = request["candidates"][:3]
        sent = {ad: {"features": dict(request["ads"][ad]["features"])} for ad in ads}
        sent[ads[0]]["features"]["retrieval_score"] = None
        shared = {"query": request["query"], "device": "mobile" if number else None, "time": NOON}
        best = shop_ranker.rank(
            **shared, lists=[ads], ads=sent, features=request["features"], positions=[1, 2, 7]
        ).best
        for ad, position, rate in zip(ads, [1, 2, 7], best.click_rates, strict=True):
            own = blanks | request["features"] | sent[ad]["features"]
            rows.append(
                shared | own | {"request_id": number, "ad_id": ad, "position": position, "rate": rate}
            )
    return rows


@pytest.mark.parametrize("table", TABLES)
def test_a_row_for_each_ad_gets_the_rate_of_a_request_in_any_order(shop_ranker, answered, table):
    rows = [answered[n] for n in np.random.default_rng(0).permutation(len(answered))]
    scores = shop_ranker.score(table(rows))
    assert type(scores) is type(table(rows)["rate"])
    np.testing.assert_allclose(scores.to_numpy(), [row["rate"] for row in rows], 1e-6)


@pytest.mark.parametrize("table", TABLES)
def test_a_row_for_each_list_gets_its_yield(shop_ranker, answered, table):
    by_slot = set(answered[0]) - {"query", "device", "time", *shop_ranker.model.schema.names("request")}
    rows = []
    for first in range(0, len(answered), 3):
        row = answered[first] | {
            name: [each[name] for each in answered[first : first + 3]] for name in by_slot
        }
        rows.append(row | {"ads": "|".join(row["ad_id"]), "positions": row["position"]})
    np.testing.assert_allclose(
        shop_ranker.score(table(rows)).to_numpy(), [sum(row["rate"]) for row in rows], 1e-6
    )


def test_the_column_fits_a_pandas_table_with_any_index(shop_ranker, answered):
    frame = pd.DataFrame(answered, index=range(99, 99 - len(answered), -1))
    frame["score"] = shop_ranker.score(frame)
    np.testing.assert_allclose(frame["score"], frame["rate"], 1e-6)
    for name in ("position", "retrieval_score"):  # The test would not show their loss if they did not count.
        assert not np.allclose(shop_ranker.score(frame.drop(columns=name)), frame["rate"])
    assert len(shop_ranker.score(frame[:0])) == 0


def test_a_cell_that_spells_a_missing_value_is_missing(shop_ranker, answered):
    blank, spelt = (pl.DataFrame([row | {"segment": cell} for row in answered]) for cell in (None, "N/A"))
    assert shop_ranker.score(spelt).to_list() == shop_ranker.score(blank).to_list()


@pytest.mark.parametrize("library", [pl.DataFrame, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize(
    "time",
    [
        pl.lit(NOON),
        pl.lit(NOON).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"),
        pl.lit(NOON).dt.replace_time_zone(None).dt.cast_time_unit("ms"),
        pl.lit(NOON.isoformat()),
        pl.lit(NOON.timestamp() * 1000),
    ],
)
def test_times_and_numbers_read_the_same_in_every_type(shop_ranker, library, blank, time):
    def check(lists):
        assert lists.time.tolist() == [NOON.timestamp(), NO_TIME if blank else NOON.timestamp()]
        np.testing.assert_equal(lists.features["price"].values, [3, np.nan])
        assert lists.ad_ids == ["7"]
        return Scores(np.zeros(2), np.array([0.25, 0.5]))

    frame = pl.DataFrame({"ad_id": [7, 7], "price": [3, None]})
    frame = frame.with_columns(time=pl.when(pl.col("price").is_not_null() | (not blank)).then(time))
    assert np.array(score_frame(library(frame), shop_ranker.model.schema, check)).tolist() == [0.25, 0.5]


def lists_of(table, ranker):
    read = []

    def keep(lists):
        read.append(lists)
        return Scores(np.zeros(len(lists)), np.zeros(len(lists)))

    score_frame(table, ranker.model.schema, keep)
    return read[0]


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, partial(pd.DataFrame, dtype=object)])
def test_an_hour_that_the_clocks_repeat_is_two_hours(shop_ranker, library):
    first = datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    lists = lists_of(library({"ad_id": ["a"] * 3, "time": [first, first.replace(fold=1), None]}), shop_ranker)
    assert lists.time.tolist() == [first.timestamp(), first.timestamp() + 3600, NO_TIME]


def test_cells_that_python_calls_equal_are_read_each_as_it_is(shop_ranker):
    mixed = pd.Series([1, True], dtype=object)
    lists = lists_of(pd.DataFrame({"ad_id": "a", "query": mixed, "segment": mixed}), shop_ranker)
    assert (lists.queries, lists.features["segment"].values.tolist()) == (["1", "True"], [0, 1])
    with pytest.raises(CypError, match=r"an ad id cannot be 1\.0"):
        shop_ranker.score(pd.DataFrame({"ad_id": pd.Series([1, 1.0], dtype=object)}))


@pytest.mark.parametrize(
    "library",
    [pa.table, pl.DataFrame, lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)],
)
@pytest.mark.parametrize("number", [2**60 + 1, Decimal("2.5")])
def test_any_number_is_read_as_the_nearest_float(shop_ranker, library, number):
    lists = lists_of(library({"ad_id": ["a", "b"], "price": [number, None]}), shop_ranker)
    np.testing.assert_equal(lists.features["price"].values, [float(number), np.nan])


def test_ads_may_be_dicts_or_a_table(shop_ranker, answered):
    query = answered[0]["query"]
    ads = {7: {"title": query, "features": {"price": 3.5}}}
    expected = shop_ranker.rank(query, [[7]], ads=ads, time=NOON).click_yields
    lone = pl.DataFrame([{"query": query, "ad_id": 7, "time": NOON}])
    assert shop_ranker.score(lone).to_list() != pytest.approx(expected)
    for given in (ads, pd.DataFrame([{"ad_id": 7, "title": query, "body": None, "price": 3.5}])):
        assert shop_ranker.score(lone, given).to_list() == pytest.approx(expected)
    with pytest.raises(RequestError):
        shop_ranker.score(lone, {"7": {"title": ["x"]}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": 1}, "positions of a list must differ"),
        ({"position": None}, "position must hold whole numbers"),
        ({"ad_id": 1.5}, "an ad id cannot be 1.5"),
        ({"price": "cheap"}, "price holds text"),
        ({"time": "soon"}, "time cannot be 'soon'"),
    ],
)
def test_a_wrong_column_is_refused(shop_ranker, answered, change, message):
    with pytest.raises(CypError, match=message):
        shop_ranker.score(pl.DataFrame([row | change for row in answered]))


def test_what_is_no_table_is_refused(shop_ranker, answered):
    with pytest.raises(CypError, match="a list cannot be scored"):
        shop_ranker.score(answered)
