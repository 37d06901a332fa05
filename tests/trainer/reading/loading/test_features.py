import dataclasses
import json
import random

import numpy as np
import pytest

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.reading import ReadOptions, read_ads, read_events, read_lists, read_log, read_log_and_ads
from tests.trainer.reading.files import MIDNIGHT, write

# Some are words that the reader's own SQL uses.
COLUMNS = (
    Column('user "id"', "request", "category"),
    Column("order", "request", "boolean"),
    Column("interests", "request", "categories"),
    Column("list", "ad", "category"),
    Column("total", "slot", "number"),
    Column("badge", "slot", "category"),
)
NAMED = ReadOptions(features=[column.name for column in COLUMNS])


def searches(count=60):
    """As the service logs them."""
    rng = random.Random(0)
    rows = []
    for number in range(count):
        ads = rng.sample("abcde", rng.randint(1, 3))
        of_request = {
            'user "id"': f"00{rng.randrange(3)}",
            "order": rng.choice([True, False, None]),
            "interests": rng.sample(["tea", "golf", "jazz", "cats"], rng.choice([0, 1, 4])),
        }
        of_ads = [
            {
                "list": f"brand {ad}",
                "total": rng.choice([19.9, 0.0, 5e9, None]),
                "badge": rng.choice(["sale", None]),
            }
            for ad in ads
        ]
        rows.append(
            {"request_id": f"r{number}", "time": MIDNIGHT + number, "query": f"q{number:02}", "ads": ads}
            | {"positions": sorted(rng.sample([1, 2, 7, 8], len(ads)))}
            | {
                "clicks": [int(rng.random() < 0.3) for _ in ads],
                "features": of_request,
                "ad_features": of_ads,
            }
        )
    return rows


def as_logged(rows, suffix):
    if suffix != "csv":
        return rows
    return [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows]


def as_lists(rows, suffix):
    blank = "" if suffix == "csv" else None
    return [
        {name: value for name, value in row.items() if "features" not in name}
        | row["features"]
        | {
            name: [blank if ad[name] is None else ad[name] for ad in row["ad_features"]]
            for name in row["ad_features"][0]
        }
        for row in rows
    ]


def as_slots(rows, suffix):
    return [
        {name: row[name] for name in ("request_id", "time", "query")}
        | {"position": row["positions"][n], "ad_id": ad, "clicks": row["clicks"][n]}
        | row["features"]
        | row["ad_features"][n]
        for row in rows
        for n, ad in enumerate(row["ads"])
    ]


def values_of(lists, name):
    values, labels = lists.features[name]
    if labels is None:
        return [None if np.isnan(value) else value for value in values]
    assert labels == sorted(set(labels))
    return [labels[code] or None for code in values]


def assert_holds(lists, rows):
    assert lists.schema.added == COLUMNS
    assert (lists.position + 1).tolist() == [place for row in rows for place in row["positions"]]
    for name in rows[0]["ad_features"][0]:
        assert values_of(lists, name) == [ad[name] for row in rows for ad in row["ad_features"]]
    for name in ('user "id"', "order"):
        assert values_of(lists, name) == [row["features"][name] for row in rows]
    assert values_of(lists, "interests") == ["\n".join(row["features"]["interests"]) or None for row in rows]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("shape", [as_logged, as_lists, as_slots])
def test_levels_kinds_and_values_are_the_same_in_every_shape_and_format(tmp_path, shape, suffix):
    rows = shape(searches(), suffix)
    random.Random(0).shuffle(rows)
    assert_holds(read_log(write(tmp_path / f"log.{suffix}", rows), NAMED).lists, searches())


@pytest.mark.parametrize("shape", [as_logged, as_slots])
def test_a_models_schema_is_read_from_lists_and_events(tmp_path, shape):
    path = write(tmp_path / "log.jsonl", shape(searches(), "jsonl"))
    options = ReadOptions(schema=DEFAULT_SCHEMA.plus(*COLUMNS))
    assert_holds(read_lists(path, options), searches())
    assert_holds(read_events(path, options).log.lists, searches())


def test_files_of_mixed_formats_and_click_rows_leave_the_arrays_alone(tmp_path):
    rows = as_slots(searches(), "")
    clean = read_log(write(tmp_path / "clean.parquet", rows), NAMED)
    after_the_click = {"total": 1.0, "badge": "clicked", "order": None}
    clicks = [row | after_the_click for row in rows if row["clicks"]]
    rows = [row | {"clicks": 0} for row in rows] + clicks
    random.Random(0).shuffle(rows)
    for number, suffix in enumerate(["csv", "parquet", "jsonl"]):
        write(tmp_path / "parts" / f"part.{suffix}", rows[number::3])
    log = read_log(tmp_path / "parts", NAMED)
    np.testing.assert_equal(
        dataclasses.asdict(log) | {"source": 0}, dataclasses.asdict(clean) | {"source": 0}
    )


def test_only_lists_that_are_equal_in_everything_are_summed(tmp_path):
    text = "query,ads,clicks,impressions,positions,segment,price\n"
    text += "q,a|b,1|0,10,,New,1|\nq,a|b,0|0,20,1|2,new,1.0|NA\n"
    text += "q,a|b,0|0,1,1|3,new,1|\nq,a|b,0|0,2,,old,1|\nq,a|b,0|0,3,,new,1|0\n"
    log = read_log(write(tmp_path / "log.csv", text), ReadOptions(features=["segment,price"]))
    assert sorted(log.impressions) == [1, 2, 3, 30]
    with pytest.raises(CypError, match="row 7: price needs one value, or a value for each ad"):
        read_log(
            write(tmp_path / "log.csv", text + "q,a|b,0|0,3,,new,1|2|3\n"), ReadOptions(features=["price"])
        )


def test_features_may_be_in_the_ads_file_the_log_or_both(tmp_path):
    log = write(tmp_path / "log.csv", "ad_id,clicks,Unit price,cost\na,0,1,0\na,1,2,.4\nb,0,,0\n")
    text = "ad_id,price,tags,new,blurb,sku\na,3,Tea|Pots,yes,Hot  Tea,1\nb,4,,,,2\n"
    names = ["price", "tags,new", "blurb:text", "title", "Ad group"]
    options = ReadOptions(features=names, columns={"price": "Unit price"})
    log, ads = read_log_and_ads(log, write(tmp_path / "ads.csv", text), options)
    found = [(column.name, column.level, column.kind) for column in log.lists.schema.added]
    assert found == [
        ("price", "slot", "number"),
        ("tags", "ad", "categories"),
        ("new", "ad", "boolean"),
        ("blurb", "ad", "text"),
    ]
    assert list(log.lists.features) == ["price"]
    assert ads == {
        "a": Ad(features={"price": 3.0, "tags": ["tea", "pots"], "new": True, "blurb": "hot tea"}),
        "b": Ad(features={"price": 4.0}),
    }
    assert (log.counts()["ignored_columns"], log.counts()["ignored_ad_columns"]) == (["cost"], ["sku"])
    assert read_ads(tmp_path / "ads.csv", ReadOptions(schema=log.lists.schema)) == ads


@pytest.mark.parametrize(
    ("rows", "feature", "level"),
    [
        ("1,1,a,x 2,1,b,y", "f", "slot"),  # No list has two ads, and no ad repeats.
        ("1,1,a,x 1,2,b, 2,1,a, 2,2,b,", "f", "slot"),
        ("1,1,a,x 1,2,b,X 2,1,a,y", "f", "request"),
        ("1,1,a,x 1,2,b,y 2,1,a,x", "f", "ad"),
        ("1,1,a,x 1,2,b,y 2,1,a,x", "f:id:slot", "slot"),
    ],
)
def test_a_level_needs_evidence(tmp_path, rows, feature, level):
    text = "request_id,position,ad_id,f,query,clicks\n" + "".join(f"{row},q,0\n" for row in rows.split())
    log = read_log(write(tmp_path / "log.csv", text), ReadOptions(features=[feature]))
    assert log.lists.schema.added[0].level == level


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["prize"]}, "'prize' is not a column of the log. Choose from 'bought', 'price'"),
        ({"features": ["price:float"]}, "After a colon comes a kind"),
        ({"features": ["price", "Price:id"]}, "twice"),
        ({"features": ["price:text"]}, "The ads file has no column 'price'"),
        ({"features": ["price"], "columns": {"features": "bought"}}, "row 2: features is not JSON"),
        ({"features": ["Clicks"]}, "'Clicks' is an outcome"),
        ({"features": ["conversion_value"]}, "is an outcome"),
        ({"features": ["bought"], "conversions": "bought"}, "'bought' is an outcome"),
        ({"features": ["f"], "columns": {"f": "clicks"}}, "'f' is an outcome"),
        ({"features": ["request_id"]}, "'request_id', which is reserved"),
        ({"columns": {"cost": "price"}}, "'cost', which is not read"),
    ],
)
def test_a_name_that_cannot_be_a_feature_is_refused(tmp_path, options, message):
    with pytest.raises(CypError, match=message):
        read_log(write(tmp_path / "log.csv", "ad_id,clicks,price,bought\na,0,1,no\n"), ReadOptions(**options))


def test_a_logged_requests_list_of_categories_may_be_as_long_as_its_ads(tmp_path):
    row = {"request_id": 1, "query": "q", "ads": ["a", "b"], "clicks": [0, 0]}
    row |= {"features": {"likes": ["x", "y"]}, "ad_features": [{"stock": 1}, {"stock": 1}]}
    lists = read_log(write(tmp_path / "log.jsonl", [row]), ReadOptions(features=["likes", "stock"])).lists
    assert lists.schema.added == (Column("likes", "request", "categories"), Column("stock", "slot", "number"))
