"""Page positions, long lists, and rows of one ad with no list."""

import random

import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_events, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write

SHAPES = pytest.mark.parametrize("shape", [list, per_ad], ids=["per list", "per ad"])


def positions_of(log):
    lists = log.lists
    return [(lists.position[lists.slots_of([row])] + 1).tolist() for row in range(len(log))]


@SHAPES
@pytest.mark.parametrize(("page", "first"), [([1, 2, 7, 8], 0), ([3, 5, 9], 1), (range(1, 1001), 1)])
def test_a_position_is_the_place_on_the_page(tmp_path, shape, page, first):
    rng = random.Random(0)
    requests = [request | {"query": f"q{n:03}"} for n, request in enumerate(random_requests(100))]
    requests = [request | {"time": MIDNIGHT, "device": ""} for request in requests]
    places = [sorted(rng.sample(page, len(request["ads"]))) for request in requests]
    for request, shown in zip(requests, places, strict=True):
        request["positions"] = [place - 1 + first for place in shown]
    rows = shape(requests)
    rng.shuffle(rows)
    log = read_log(write(tmp_path / "log.csv", rows))
    assert contents(log) == reference(requests)
    assert positions_of(log) == places


def test_a_click_row_joins_a_list_row_by_its_page_position(tmp_path):
    write(tmp_path / "lists.csv", "request_id,query,ads,positions,clicks\n1,q,a|b,1|7,0|0\n2,q,a|b,,0|0\n")
    write(tmp_path / "clicks.csv", "request_id,query,ad_id,position,clicks\n1,,b,7,1\n")
    log = read_log(tmp_path)
    assert (positions_of(log), log.slot_clicks.tolist()) == ([[1, 2], [1, 7]], [0, 0, 0, 1])


@pytest.mark.parametrize("positions", ["2|1", "1|1", "1", "1|x", "1|1001", "0|1"])
def test_positions_must_rise_with_the_ads(tmp_path, positions):
    text = "query,ads,clicks,impressions,positions\n" + "q,a|b,0,9,1|5\n" * 3 + f"q,a|b,0,9,{positions}\n"
    with pytest.raises(CypError, match=r"row 5: .*position"):
        read_log(write(tmp_path / "log.csv", text))


@SHAPES
@pytest.mark.parametrize(("depths", "limit"), [([31, 32, 33, 70], 32), ([2, 5], 3)])
def test_slots_past_the_limit_are_cut_and_counted(tmp_path, shape, depths, limit):
    rng = random.Random(0)
    requests = []
    for request in random_requests(12):
        ads = [f"a{ad}" for ad in rng.sample(range(99), rng.choice(depths))]
        requests.append(request | {"ads": ads, "clicks": [rng.randrange(2) for _ in ads]})
    log = read_log(write(tmp_path / "log.parquet", shape(requests)), ReadOptions(max_depth=limit))
    kept = [request | {name: request[name][:limit] for name in ("ads", "clicks")} for request in requests]
    assert contents(log) == reference(kept)
    assert log.source["cut_slots"] == len(per_ad(requests)) - len(per_ad(kept))


def test_a_list_with_only_a_total_cannot_be_cut(tmp_path):
    path = write(tmp_path / "log.csv", "query,ads,clicks,impressions\nq,a|b,1,9\nq,a|b|c,3,9\nq,c|b|a,0,1\n")
    log = read_log(path, ReadOptions(max_depth=2))
    assert (contents(log), log.source["cut_slots"]) == ({("q", "a|b"): (1, 9)}, 30)


def test_a_report_has_one_ad_a_row_whatever_its_id_holds(tmp_path):
    text = 'ad_id,clicks,impressions\nPots | Exact,4,90\n"[a,b]",0,70\nPots | Exact,1,10\n'
    log = read_log(write(tmp_path / "log.csv", text))
    assert contents(log) == {("", "Pots | Exact"): ([5], 100), ("", "[a,b]"): ([0], 70)}
    assert (log.lists.stated_position, log.lists.stated_depth) == (None, None)


@pytest.mark.parametrize("first", [0, 1])
def test_a_lone_ad_keeps_its_position_and_its_pages_depth(tmp_path, first):
    rows = [(0, 1, 1), (0, 3, 0), (2, 3, 0), (2, 3, 1)]
    rows = [{"ad_id": 4, "position": first + place, "depth": depth, "clicks": n} for place, depth, n in rows]
    log = read_log(write(tmp_path / "log.parquet", rows))
    found = zip(log.lists.position, log.lists.page_depth, log.clicks, log.impressions, strict=True)
    assert list(found) == [(0, 1, 1, 1), (0, 3, 0, 1), (2, 3, 1, 2)]


def test_without_positions_a_requests_ads_are_read_alone_and_its_clicks_join_them(tmp_path):
    path = write(tmp_path / "log.csv", "request_id,ad_id,clicks\n1,a,0\n1,b,0\n2,a,0\n1,a,1\n")
    assert contents(read_log(path)) == {("", "a"): ([1], 2), ("", "b"): ([0], 1)}
    assert read_events(path).request_ids == ["1", "1", "2"]


@SHAPES
def test_a_rare_placement_low_on_the_page_may_be_clicked(tmp_path, shape):
    requests = [request | {"positions": [1, 2, 3][: len(request["ads"])]} for request in random_requests(300)]
    for click in (0, 1):
        requests[click] |= {"ads": ["a"], "positions": [5], "clicks": [click]}
    assert read_log(write(tmp_path / "log.csv", shape(requests))).impressions.sum() == 300
