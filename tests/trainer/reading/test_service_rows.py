"""Whatever the service accepts and logs, the trainer reads."""

import json
import random
from collections import Counter

import msgspec
import pytest

from cyp_model.schema.text import normalise
from cyp_trainer.reading import ReadOptions, read_events, read_log
from tests.trainer.reading.files import contents, write

ODD = ["--", " --", " ", "a", " a", "a ", "a|b", "a,b", "[1]", "1.23457E+18", "null", "Total", '"', "\\", 7]
ODD += ["\0", "\n", "\u2028", "\xa0", "\ufeff", "😀" * 256, "'; DROP TABLE slots; --", 10**30, -1]
TIMES = [
    "1970-01-01",
    "0001-01-01T00:00:00Z",
    "9999-12-31T23:59:59.999999-12:00",
    "2024-01-01T00:00:00.5+05:30",
]
TIMES += [10**8, 2**32 * 1000, "2024-01-01"]


def logged(ranker, query, ads, **options):
    row = msgspec.to_builtins(ranker.rank(query, [ads], log=True, **options).log)
    return row | {"clicks": [0] * len(ads)}


def write_lines(path, rows):
    return write(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def shown(log):
    lists = log.lists
    counts = Counter()
    for row in range(len(log)):
        counts[lists.queries[lists.query[row]], *lists.ads_of(row)] += log.impressions[row]
    return counts


def test_odd_ids_texts_and_times_come_back_as_the_service_saw_them(ranker, tmp_path):
    rng = random.Random(0)
    rows = []
    for number, odd in enumerate(ODD):
        ads = [odd, *rng.sample([other for other in ODD if other != odd], number % 3)]
        time = TIMES[number % len(TIMES)]
        rows.append(logged(ranker, str(odd), ads, request_id=odd, device=odd, time=time, bids={str(odd): 1}))
    expected = Counter((normalise(row["query"]), *row["ads"]) for row in rows)
    path = write_lines(tmp_path / "log.jsonl", rows)
    assert shown(read_log(path)) == shown(read_events(path).log) == expected


def test_features_and_positions_come_back_as_they_were_sent(ranker, tmp_path):
    sent = {
        "features": {"segment": "Loyal", "likes": ["tea", "golf"]},
        "ads": {"a": {"features": {"price": 19.9}}, "b": {"features": {"price": 5, "new": True}}},
    }
    row = msgspec.to_builtins(ranker.rank("q", [["b", "a"]], positions=[2, 7], log=True, **sent).log)
    path = write_lines(tmp_path / "log.jsonl", [row | {"clicks": [0, 0]}])
    lists = read_log(path, ReadOptions(features=["segment,likes,price,new"])).lists
    assert lists.position.tolist() == [1, 6]
    assert [lists.features[name].labels for name in ("segment", "likes")] == [["loyal"], ["tea\ngolf"]]
    assert lists.features["price"].values.tolist() == [5, 19.9]
    assert lists.features["new"].present.tolist() == [True, False]


def test_single_ids_with_commas_are_not_taken_for_lists(ranker, tmp_path):
    rows = [logged(ranker, "q", [f"{number},{number}"]) for number in range(5)]
    assert len(read_log(write_lines(tmp_path / "log.jsonl", rows))) == 5


@pytest.mark.parametrize("seed", range(3))
def test_any_retries_are_read_and_lose_no_list(ranker, tmp_path, seed):
    rng = random.Random(seed)
    rows = []
    for _ in range(300):
        ads = rng.sample("abc", rng.randrange(4))
        options = {
            "request_id": rng.randrange(20),
            "time": rng.choice([1_704_067_200, 1_704_067_201, 1_704_070_000]),
            "placement": rng.choice([None, "top", "side"]),
        }
        row = logged(ranker, rng.choice(["", "q", "r"]), ads, **options)
        rows.append(row | {"clicks": [int(rng.random() < 0.2) for _ in ads]})
    events = read_events(write_lines(tmp_path / "log.jsonl", rows))
    lists = events.log.lists
    found = {(name, *lists.ads_of(row)) for row, name in enumerate(events.request_ids)}
    assert found >= {(row["request_id"], *row["ads"]) for row in rows if 0 in row["clicks"]}
    assert len(events) <= len(rows)


def test_dashes_are_blank_only_in_a_spreadsheets_cell(tmp_path):
    rows = [{"query": "--", "ads": ["a", "--"], "clicks": [0, 1], "impressions": 5}]
    assert contents(read_log(write(tmp_path / "log.parquet", rows))) == {("--", "a|--"): ([0, 1], 5)}
    assert contents(read_log(write(tmp_path / "log.csv", rows))) == {("", "a|--"): ([0, 1], 5)}
