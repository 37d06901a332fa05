import random

import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_events, read_lists, read_log
from cyp_trainer.reading.grouping.requests import STRAY_CLICK
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write

HOUR = 3600
DAY = 24 * HOUR
SHAPES = pytest.mark.parametrize("shape", [list, per_ad], ids=["per list", "per ad"])


def request(name, time, ads, clicks=None, **others):
    shown = {"request_id": name, "time": MIDNIGHT + time, "query": "q", "device": "", "ads": list(ads)}
    return shown | {"clicks": [int(ad in (clicks or "")) for ad in ads]} | others


def counter(period, restarts, ads=None):
    """Requests whose ids count from 0 in each period. With `ads`, all have the same query and list."""
    rng = random.Random(0)
    requests = []
    for restart in range(restarts):
        times = sorted(rng.randrange(period) for _ in range(150))
        for number, made in enumerate(random_requests(150, seed=restart)):
            time = restart * period + times[number]
            if ads:
                made = request(number, time, ads, rng.choice(["", "", "", "a", ads]))
            requests.append(made | {"request_id": number, "time": MIDNIGHT + time})
    return requests


def with_late_clicks(requests, shape, delays):
    """Each request unclicked, and its clicks in rows of their own."""
    rng = random.Random(0)
    shown = shape([made | {"clicks": [0] * len(made["ads"])} for made in requests])
    clicked = [row for row in shape(requests) if row["clicks"] not in (0, [0], [0, 0], [0, 0, 0])]
    rows = shown + [row | {"time": row["time"] + rng.choice(delays)} for row in clicked]
    rng.shuffle(rows)
    return rows


@SHAPES
@pytest.mark.parametrize(("ads", "period"), [(None, DAY), ("a", HOUR), ("ab", DAY)])
def test_ids_that_restart_name_new_requests(tmp_path, shape, period, ads):
    requests = counter(period, 4, ads)
    log = read_log(write(tmp_path / "log.parquet", shape(requests)))
    assert contents(log) == reference(requests)
    assert log.source["reused_ids"] == 450
    assert log.source["repeated_events"] == 0


@SHAPES
@pytest.mark.parametrize("ads", [None, "ab"])
def test_a_late_click_joins_its_impression_though_ids_restart(tmp_path, shape, ads):
    requests = counter(DAY, 3, ads)
    rows = with_late_clicks(requests, shape, delays=[0, 20, HOUR, 5 * HOUR])
    assert any(row["time"] >= MIDNIGHT + 3 * DAY for row in rows)
    for day in range(4):
        write(tmp_path / f"{day}.csv", [row for row in rows if (row["time"] - MIDNIGHT) // DAY == day])
    assert contents(read_log(tmp_path)) == reference(requests)


@SHAPES
@pytest.mark.parametrize("lag", [0, 7])
def test_servers_that_each_count_their_own_requests_lose_none(tmp_path, shape, lag):
    requests = []
    for server in range(2):
        made = random_requests(600, seed=server)
        own = [row | {"request_id": n, "time": MIDNIGHT + 9 * n + lag * server} for n, row in enumerate(made)]
        # A list that is clicked all through looks like the rows of clicks, so none is.
        own = [row | {"query": "q", "ads": [*row["ads"], "z"], "clicks": [*row["clicks"], 0]} for row in own]
        write(tmp_path / f"{server}.csv", shape(own))
        requests += own
    assert contents(read_log(tmp_path)) == reference(requests)


@SHAPES
def test_a_click_may_be_days_late_where_ids_are_unique(tmp_path, shape):
    requests = random_requests(200)
    rows = with_late_clicks(requests, shape, delays=[HOUR, DAY, 9 * DAY])
    log = read_log(write(tmp_path / "log.csv", rows))
    assert contents(log) == reference(requests)
    assert log.source["reused_ids"] == 0


@SHAPES
def test_a_retry_counts_once_unless_it_got_another_list(tmp_path, shape):
    requests = [
        request("same", 0, "ab", "b"),
        request("other", 0, "ab"),
        request("other", 1, "ac", "c"),
        request("query", 0, "ab"),
        request("query", 1, "ab", query="r"),
    ]
    repeats = [request("same", 30, "ab", query="Q "), requests[1], requests[2]]
    path = write(tmp_path / "log.jsonl", shape(requests + repeats))
    assert contents(read_log(path)) == reference(requests)
    assert sorted(read_events(path).request_ids) == ["other", "other", "query", "query", "same"]


def test_a_click_finds_its_own_list_among_a_retrys(tmp_path):
    lists = ["ab", "ba", "a", "abc", "b"]
    rows = [request("r", 0, ads) for ads in lists] + [request("r", 9, "ab", "b"), request("r", 9, "a", "a")]
    clicked = [request("r", 0, "ab", "b"), request("r", 0, "a", "a")]
    expected = clicked + [request("r", 0, ads) for ads in ("ba", "abc", "b")]
    assert contents(read_log(write(tmp_path / "log.csv", rows))) == reference(expected)


def test_the_rows_of_a_request_need_not_share_a_time(tmp_path):
    requests = [request(1, day * DAY + 99, "abc", "b" * day) for day in range(3)]
    delays = {1: 0, 2: -2, 3: 2 * HOUR}  # The last ad is logged when it is scrolled into view.
    rows = [row | {"time": row["time"] + delays[row["position"]]} for row in per_ad(requests)]
    assert contents(read_log(write(tmp_path / "log.csv", rows))) == reference(requests)


@SHAPES
def test_a_clicked_list_of_one_ad_is_not_the_start_of_a_later_list(tmp_path, shape):
    requests = [request(1, 0, "a", "a"), request(1, 2 * DAY, "ab", "a"), request(2, 0, "b")]
    assert contents(read_log(write(tmp_path / "log.csv", shape(requests)))) == reference(requests)


def test_a_bad_row_spoils_only_its_own_use_of_the_id(tmp_path):
    requests = [request(1, day * DAY, "abc") for day in range(3)]
    rows = per_ad(requests)
    rows[4]["ad_id"] = "a"
    stray_click = rows[1] | {"time": MIDNIGHT - 20 * HOUR, "clicks": 1}
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    log = read_log(write(tmp_path / "log.csv", [*rows, stray_click]), options)
    assert contents(log) == reference(requests[::2])
    assert log.source["skipped_rows"] == {"an ad is in the list twice": 3, STRAY_CLICK: 1}


def test_ids_that_restart_without_times_are_refused(tmp_path):
    rows = [made | {"time": None} for made in counter(DAY, 2)]
    with pytest.raises(CypError, match="Request ids start again"):
        read_log(write(tmp_path / "log.csv", rows))
    one_retry = [*rows[:150], rows[0] | {"ads": ["other"], "clicks": [0]}]
    assert read_log(write(tmp_path / "log.csv", one_retry)).impressions.sum() == 151


def test_lists_to_score_are_told_apart_too(tmp_path):
    requests = [request(1, DAY, "ab"), request(2, 0, "c"), request(1, 0, "ba")]
    lists = read_lists(write(tmp_path / "lists.csv", per_ad(requests)))
    assert [lists.ads_of(row) for row in range(len(lists))] == [made["ads"] for made in requests]


@pytest.mark.parametrize(
    ("gap", "delay", "ad", "query"),
    [
        (2, 30, "b", "q"),
        (2, 30, "a", ""),
        (DAY, DAY - 60, "b", "q"),
        (DAY, DAY + 60, "b", ""),
        (HOUR, 4 * HOUR, "a", "q"),
    ],
)
def test_a_click_row_finds_its_ad_though_another_list_is_nearer(tmp_path, gap, delay, ad, query):
    other = request("r", gap, "cd", "d", query="q" if gap < DAY else "r")
    clicked = request("r", 0, "ab", ad)
    clicks = [row | {"time": MIDNIGHT + delay, "query": query} for row in per_ad([clicked]) if row["clicks"]]
    daily = [request(n, day * DAY, "ef") for n in range(3) for day in range(2)]
    rows = per_ad([request("r", 0, "ab"), other, *daily]) + clicks
    assert contents(read_log(write(tmp_path / "log.csv", rows))) == reference([clicked, other, *daily])


@pytest.mark.parametrize(("gap", "delay"), [(2, 30), (2, 3 * HOUR), (DAY, DAY + 60)])
def test_a_click_passes_over_a_later_list_that_is_too_short_to_have_its_ad(tmp_path, gap, delay):
    shorter = request("r", gap, "d")
    clicked = request("r", 0, "abc", "c")
    click = per_ad([clicked])[2] | {"time": MIDNIGHT + delay, "query": ""}
    rows = [*per_ad([request("r", 0, "abc"), shorter]), click]
    assert contents(read_log(write(tmp_path / "log.csv", rows))) == reference([clicked, shorter])


@pytest.mark.parametrize("pages", [[[3, 5, 9]], [[1, 2, 3], [2, 7, 8], [40, 41, 99]]])
def test_ids_may_restart_where_lists_begin_low_on_the_page(tmp_path, pages):
    rng = random.Random(0)
    requests = [made | {"positions": rng.choice(pages)} for made in counter(DAY, 3)]
    rows = with_late_clicks(requests, per_ad, delays=[0, 20, HOUR])
    log = read_log(write(tmp_path / "log.parquet", rows))
    assert (log.impressions.sum(), log.clicks.sum()) == (450, sum(sum(made["clicks"]) for made in requests))
    assert log.impressions @ log.lists.depth == len(per_ad(requests))


def test_an_id_with_too_many_positions_to_tell_apart_is_refused(tmp_path):
    requests = [request(1, n * DAY, "ab", query=f"q{n}", positions=[2 * n + 1, 2 * n + 2]) for n in range(40)]
    with pytest.raises(CypError, match="Make the ids unique"):
        read_log(write(tmp_path / "log.csv", per_ad(requests)))
