"""A column that is only declared in the schema must be read, learned, stored and served."""

import csv
import json
import subprocess

import duckdb
import httpx
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.errors import CypError, RequestError
from cyp_model.features.columns import encode_value
from cyp_model.options.log_row import request_of
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_model.schema.kinds import KINDS, Encoding, Kind
from cyp_model.stores import open_store
from cyp_trainer.reading import ReadOptions, read_ads, read_lists, read_log
from cyp_trainer.train import train
from tests.processes.basics import CYP
from tests.processes.service import Service

COLUMNS = (
    Column("segment", "request"),
    Column("basket", "request", "number"),
    Column("colour", "ad"),
    Column("price", "ad", "number"),
    Column("badge", "ad", "text"),
)
PLAIN_AD = {"colour": "grey", "price": 50, "badge": "plain"}
PLAIN_REQUEST = {"segment": "new", "basket": 0}


def true_rate(segment, basket, colour, price, badge):
    score = 0.6 * (segment == "loyal") + 0.3 * basket + 0.6 * (colour == "red") + 0.6 * ("free" in badge)
    return expit(score - price / 50 - 1.5)


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("own")
    badges = ["plain", "free delivery"]
    ads = [
        {"colour": rng.choice(["red", "grey"]), "price": rng.uniform(0, 100), "badge": rng.choice(badges)}
        for _ in range(300)
    ]
    rows = []
    for n in rng.integers(len(ads), size=3000):
        request = {"segment": rng.choice(["loyal", "new"]), "basket": rng.integers(-2, 3)}
        clicks = rng.binomial(200, true_rate(**request, **ads[n]))
        rows.append({"query": "kettle", "ads": f"a{n}", "clicks": clicks, "impressions": 200, **request})
    write(folder / "log.csv", rows)
    write(folder / "ads.csv", [{"ad_id": f"a{n}", "title": "kettle", **ad} for n, ad in enumerate(ads)])
    open_store(folder).publish(fit(folder, COLUMNS))
    return folder


def fit(folder, columns):
    options = ReadOptions(schema=DEFAULT_SCHEMA.plus(*columns))
    return train(read_log(folder / "log.csv", options), read_ads(folder / "ads.csv", options))


@pytest.fixture(scope="module")
def own(folder):
    return Ranker.load(folder)


def rank(ranker, request, ad, **options):
    return ranker.rank(
        "kettle", [["new"]], {"new": {"title": "kettle", "features": ad}}, features=request, **options
    )


@pytest.mark.parametrize(
    "change",
    [{}, {"segment": "loyal"}, {"basket": -2}, {"colour": "red"}, {"price": 15}, {"badge": "free delivery"}],
)
def test_each_columns_effect_reaches_a_cold_ad(own, change):
    request = {name: change.get(name, value) for name, value in PLAIN_REQUEST.items()}
    ad = {name: change.get(name, value) for name, value in PLAIN_AD.items()}
    assert rank(own, request, ad).best.click_yield == pytest.approx(true_rate(**request, **ad), rel=0.15)


def test_http_and_a_batch_agree_and_a_sent_value_wins(own, folder):
    lists = read_lists(folder / "log.csv", ReadOptions(schema=own.model.schema))
    segment, basket = lists.contexts[lists.context[0]][-2:]
    request = {
        "query": "kettle",
        "lists": [lists.ads_of(0)],
        "features": {"segment": segment.upper(), "basket": int(basket)},
    }
    with Service(folder) as service:

        def click_yield(**fields):
            return httpx.post(f"{service.url}/v1/rank", json=request | fields, trust_env=False).json()[
                "click_yields"
            ][0]

        assert click_yield() == own.score(lists).click_yields[0]
        cheap, dear = (click_yield(ads={lists.ads_of(0)[0]: {"features": {"price": p}}}) for p in (1, 99))
        assert cheap > 3 * dear


def test_cyp_score_reads_the_models_columns(own, folder):
    printed = subprocess.check_output([*CYP, "score", folder / "log.csv", "--store", folder], text=True)
    expected = own.score(read_lists(folder / "log.csv", ReadOptions(schema=own.model.schema))).click_yields
    assert [float(row["click_yield"]) for row in csv.DictReader(printed.splitlines())] == expected.tolist()


def test_log_rows_and_explanations_carry_the_values(own):
    response = rank(own, PLAIN_REQUEST | {"unknown": 1}, PLAIN_AD | {"price": 95}, log=True, explain=True)
    again = request_of({"query": "kettle", "lists": [["new"]], "features": response.log.features})
    assert again.features == PLAIN_REQUEST | {"unknown": 1}
    said = {feature.name: feature.about for feature in response.explanation.slots[0].features}
    assert said["ad[price]"] == 'price "+9.50000000e+01"'
    assert said["ad[colour]"] == 'colour "grey"'


@pytest.mark.parametrize("price", ["cheap", "inf", 1e300, [1], "1" * 300])
def test_a_value_of_the_wrong_kind_is_refused(own, price):
    with pytest.raises(RequestError, match="price") as refusal:
        rank(own, {}, {"price": price})
    assert refusal.value.field == "features.price"


@pytest.mark.parametrize("features", [["gps"], "gps", {"tags": ["a", {"b": 1}]}])
def test_what_is_no_column_is_ignored(own, features):
    assert rank(own, {"tags": ["a"]}, features).click_yields == rank(own, {}, {}).click_yields


def test_a_value_is_read_as_a_log_would_spell_it():
    spelt = [Column("x", "ad", "id").clean(value) for value in (2, 2.0, 2.5, True, float("nan"), 10**20)]
    assert spelt == ["2", "2", "2.5", "true", "", "1" + "0" * 20]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_the_services_log_rows_keep_their_columns(own, tmp_path, suffix):
    row = msgspec.to_builtins(rank(own, {"segment": "Loyal", "basket": 2}, {}, log=True).log)
    path = tmp_path / f"log.{suffix}"
    (tmp_path / "rows").write_text(json.dumps(row | {"clicks": [0]}))
    table = duckdb.read_json(str(tmp_path / "rows"))
    if suffix == "csv":
        table = table.select("* REPLACE (features::JSON AS features, ads::JSON AS ads, lists::JSON AS lists)")
    table.query("rows", f"COPY rows TO '{path}'")
    (context,) = read_log(path, ReadOptions(schema=own.model.schema)).lists.contexts
    assert context[-2:] == ("loyal", "+2.00000000e+00")


def test_a_word_in_a_number_column_is_a_bad_row(own, tmp_path):
    path = write(tmp_path / "ads.csv", [{"ad_id": "a", "price": "1e-5"}, {"ad_id": "b", "price": "n/a"}])
    with pytest.raises(CypError, match="row 3: price is not a number"):
        read_ads(path, ReadOptions(schema=own.model.schema))


def test_a_missing_number_is_not_zero(own):
    missing, blank, zero = (rank(own, {}, {"price": price}).click_yields for price in (None, "", 0))
    assert missing == blank < zero


@given(st.floats(-1e38, 1e38))
def test_a_numbers_cell_holds_it(number):
    text = np.frombuffer(KINDS["number"].clean(str(number)).encode(), np.uint8)
    cell = np.uint64(encode_value(int(Encoding.NUMBER), text))
    assert cell != 0
    assert (~cell).view(np.float64) == pytest.approx(number, rel=1e-8, abs=1e-290)


def test_a_new_kind_is_one_entry(folder, monkeypatch):
    monkeypatch.setitem(KINDS, "initial", Kind(lambda text: text.strip().lower()[:1]))
    ranker = Ranker(fit(folder, [Column("colour", "ad", "initial")]), warm_options=False)
    red, rose, grey = (
        rank(ranker, {}, {"colour": colour}).best.click_yield for colour in ("red", "Rose", "grey")
    )
    assert red == rose > 1.3 * grey


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (Column("Device", "ad"), "twice"),
        (Column("x", "request", "text"), "choose from"),
        (Column("x", "ad", "smell"), "choose from"),
    ],
)
def test_a_wrong_schema_is_refused(column, cause):
    with pytest.raises(CypError, match=cause):
        DEFAULT_SCHEMA.plus(column)
