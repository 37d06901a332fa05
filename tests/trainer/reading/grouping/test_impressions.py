import dataclasses
import gzip
import json
import random
import subprocess

import numpy as np
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write

REQUESTS = random_requests(300)
EVENTS = "request_id,time,query,position,ad_id,clicks\n"


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@pytest.mark.parametrize("rows", [REQUESTS, per_ad(REQUESTS)], ids=["per list", "per ad"])
def test_every_format_and_shape_matches_plain_counting(tmp_path, suffix, rows):
    path = write(tmp_path / f"log.{suffix}", rows)
    zipped = tmp_path / "no extension [1]"
    zipped.write_bytes(gzip.compress(path.read_bytes()))
    assert contents(read_log(path)) == contents(read_log(zipped)) == reference(REQUESTS)


def test_order_files_repeats_and_first_position_leave_the_arrays_alone(tmp_path):
    clean = read_log(write(tmp_path / "clean.csv", REQUESTS))
    events = per_ad(REQUESTS[:200], first=0)
    clicks = [
        event | {"time": event["time"] + 40_000, "query": "", "device": ""}
        for event in events
        if event["clicks"]
    ]
    events = [event | {"clicks": 0} for event in events] + clicks
    random.Random(0).shuffle(events)
    for number, suffix in enumerate(["csv", "parquet", "jsonl", "parquet"]):
        write(tmp_path / "parts" / f"{number}" / f"part.{suffix}", events[number::4])
    write(tmp_path / "parts" / "lists.jsonl", REQUESTS[200:] * 2)
    write(tmp_path / "parts" / "_SUCCESS", "done")
    write(tmp_path / "parts" / "empty.csv", "")

    log = read_log([tmp_path / "parts", f"{tmp_path}/parts/*.jsonl"])

    np.testing.assert_equal(
        dataclasses.asdict(log) | {"source": 0}, dataclasses.asdict(clean) | {"source": 0}
    )
    assert log.source["repeated_events"] == len(clicks) + len(per_ad(REQUESTS[200:]))


def test_a_requests_rows_may_spell_the_query_differently(tmp_path):
    path = write(
        tmp_path / "log.csv", EVENTS + "1,,Red  Shoes,1,a,0\n1,,red shoes,1,a,1\n2,,RED SHOES,1,a,0\n"
    )
    assert contents(read_log(path)) == {("red shoes", "a"): ([1], 2)}


def test_deep_lists_of_many_ads_and_every_clash_between_them(tmp_path):
    rng = random.Random(0)
    requests = [
        request
        | {"ads": [f"a{ad}" for ad in rng.sample(range(5000), 10)], "clicks": [0] * 9 + [rng.randrange(2)]}
        for request in random_requests(400)
    ]
    events = per_ad(requests)
    clashes = [
        rng.choice(per_ad([request])) | {"ad_id": f"a{rng.randrange(5000)}"} for request in requests[:200]
    ]
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    log = read_log(write(tmp_path / "log.parquet", events + clashes), options)
    assert contents(log) == reference(requests[200:])
    assert log.source["skipped_rows"] == {"the request has two ads at one position": 200 * 11}


def test_totals_empty_lists_and_capped_clicks(tmp_path):
    text = "query,ads,clicks,impressions,truth\nq,a|b,3|1,10,.5\nQ,a|b,2,5,\n"
    text += "q,b|a,9|1,4,\nq,,,7,\nq,c|d,30,10,\nq,e,0,0,\n"
    path = write(tmp_path / "log.csv", text)
    log = read_log([path, path])
    assert contents(log) == {
        ("q", "a|b"): (6, 15),
        ("q", "b|a"): ([4, 1], 4),
        ("q", ""): ([], 7),
        ("q", "c|d"): (20, 10),
    }
    source = json.loads(json.dumps(log.source))
    assert (source["rows"], source["capped_clicks"], source["ignored_columns"]) == (6, 15, ["truth"])
    assert [(file["name"], file["bytes"]) for file in source["inputs"]] == [("log.csv", len(text))]
    assert source["latest_log_time"] is None


def test_a_plain_zero_keeps_the_clicks_by_position(tmp_path):
    log = read_log(write(tmp_path / "log.csv", "request_id,query,ads,clicks\n1,q,a|b,0\n2,q,a|b,0|1\n"))
    assert contents(log) == {("q", "a|b"): ([0, 1], 2)}


def test_single_lists_may_be_empty_or_have_totals(tmp_path):
    rows = [
        {"request_id": 1, "query": "q", "ads": [], "clicks": []},
        {"request_id": 2, "query": "q", "ads": [], "clicks": 0},
        {"request_id": 3, "query": "q", "ads": [1, 2], "clicks": 0},
        {"request_id": 3, "query": "q", "ads": [1, 2], "clicks": 1},
        {"request_id": 4, "query": "q", "ads": [1, 2], "clicks": 0},
    ]
    log = read_log(write(tmp_path / "log.jsonl", rows))
    assert contents(log) == {("q", ""): ([], 2), ("q", "1|2"): (1, 2)}


def test_a_window_takes_whole_requests(tmp_path):
    rows = [(1, -60, 0), (1, 60, 1), (2, 86399, 0), (2, 86401, 1), (3, 86400, 0), (4, 70_000, 0)]
    path = write(
        tmp_path / "log.csv", EVENTS + "".join(f"{r},{MIDNIGHT + t},q,1,a,{c}\n" for r, t, c in rows)
    )
    log = read_log(path, ReadOptions(since=MIDNIGHT, until=MIDNIGHT + 86400))
    assert contents(log) == {("q", "a", MIDNIGHT + 18 * 3600, ""): ([1], 2)}
    assert log.source["latest_log_time"] == MIDNIGHT + 86399
    with pytest.raises(CypError, match="No impressions are left"):
        read_log(path, ReadOptions(since=MIDNIGHT + 10**6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query,ads,clicks\nq,a,1\n", "no column for impressions"),
        ("query,ads,clicks,impressions,Clicks\nq,a,1,2,1\n", "both mean clicks"),
        ("query,ads,clicks,impressions\n", "no rows"),
        ("", "no rows"),
        ("query,ads,clicks,time,Impr.\nq,a|b,9|0,2024-01-01,99\nq,a,0,2024-01-01,9\n", "look like sums"),
        ("query,ads,clicks,time,Impr.\nq,a,1,2024-01-01,99\nq,b,0,2024-01-01,9\n", "impressions=Impr"),
        ("query,ads,clicks,time,seen\n" + "q,a,3,2024-01-01,99\nq,b,0,2024-01-01,9\n" * 20, "look like sums"),
        ('query,ads,clicks,impressions\nq,"a,b",1,9\nq,"b,a",0,9\nq,a,0,9\n', "look like lists"),
        ("term,list,n,shown\nq,a1|a2|a3,1|0|0,9\n", "among 'term', 'list'"),
        ("PAR1 and no more", "damaged or cut short"),
        ("query,ads,clicks,impressions\nq,a|b,1|1,2\n", "clicks only"),
        (EVENTS + "1,,q,2,a,1\n2,,q,1,a,true\n", "clicks only"),
    ],
)
def test_a_file_that_is_no_log_is_refused(tmp_path, text, message):
    with pytest.raises(CypError, match=message):
        read_log(write(tmp_path / "log.csv", text))


def test_ids_match_whether_a_file_has_them_as_numbers_or_as_text(tmp_path):
    shown = {"request_id": 7, "query": "q", "position": 1, "ad_id": 1, "clicks": 0}
    write(tmp_path / "in" / "a.parquet", [shown, shown | {"request_id": 8, "position": 2, "clicks": 1}])
    write(tmp_path / "in" / "b.csv", "request_id,query,ads,clicks\n7,q,1,1\n007,q,1,0\nx,q,1,0\n")
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    assert contents(read_log(tmp_path / "in", options)) == {("q", "1"): ([1], 3)}


def test_a_pipe_is_read_whole(tmp_path):
    path = write(tmp_path / "log.csv", REQUESTS)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert contents(read_log(f"/dev/fd/{cat.stdout.fileno()}")) == reference(REQUESTS)


def test_a_window_counts_the_undated_impressions_that_it_leaves_out(tmp_path):
    dated = f"1,{MIDNIGHT},q,1,a,0\n1,,q,1,a,1\n2,{MIDNIGHT},q,1,a,0\n"
    write(tmp_path / "events.csv", EVENTS + dated + "3,,q,1,a,0\n3,,q,2,b,0\n")
    write(tmp_path / "sums.csv", "query,ads,clicks,impressions\nq,a,0,40\n")
    assert read_log(tmp_path).impressions.sum() == 43
    for window in ({"since": MIDNIGHT}, {"until": MIDNIGHT + 1}):
        notices = []
        log = read_log(tmp_path, ReadOptions(warn=notices.append, **window))
        assert contents(log) == {("q", "a", MIDNIGHT, ""): ([1], 2)}
        assert log.source["undated_rows"] == 4
        assert notices == ["Rows with no time: 4. --since and --until leave out their 41 impressions."]


def report(mean_impressions, rows=1500):
    """Sums whose sizes and rates vary."""
    rng = np.random.default_rng(0)
    impressions = 1 + rng.poisson(mean_impressions * rng.lognormal(0, 0.7, rows))
    clicks = rng.binomial(impressions, 0.02 * rng.lognormal(0, 0.5, rows))
    return [
        {"query": f"q{row}", "ads": "a", "clicks": int(clicks[row]), "impressions": int(impressions[row])}
        for row in range(rows)
    ]


@pytest.mark.parametrize("mean_impressions", [3, 30, 200])
def test_a_report_without_its_unclicked_rows_is_refused(tmp_path, mean_impressions):
    rows = report(mean_impressions)
    assert len(read_log(write(tmp_path / "whole.csv", rows))) == len(rows)
    clicked = [row for row in rows if row["clicks"]]
    not_shown = [row | {"clicks": 0, "impressions": 0} for row in rows]
    path = write(tmp_path / "clicked.csv", clicked + not_shown)
    with pytest.raises(CypError, match="leaves out rows with no click"):
        read_log(path)
    assert len(read_log(path, ReadOptions(trust_log=True))) == len(clicked)


def test_large_sums_and_single_lists_may_all_have_clicks(tmp_path):
    rows = report(20_000)
    assert all(row["clicks"] for row in rows)
    assert len(read_log(write(tmp_path / "sums.csv", rows))) == len(rows)
    one_click_each = [request | {"ads": ["a", "b"], "clicks": [0, 1]} for request in REQUESTS]
    one_click_each[0] |= {"query": "missed", "clicks": [0, 0]}
    assert contents(read_log(write(tmp_path / "lists.csv", one_click_each))) == reference(one_click_each)


@pytest.mark.parametrize(
    "text",
    [
        "query,ads,clicks,time,Impr.\nq,a,1,2024-01-01,99\nq,b,0,2024-01-01,9\n",
        'query,ads,clicks,impressions\nq,"a,b",1,9\nq,"b,a",0,9\n',
        "query,ads,clicks,impressions\nq,a|b,1|1,2\nq,a,2,2\n",
        EVENTS + "1,,q,1,b,1\n2,,q,1,a,true\n",
    ],
)
def test_a_trusted_log_passes_every_check_of_plausibility(tmp_path, text):
    path = write(tmp_path / "log.csv", text)
    with pytest.raises(CypError):
        read_log(path)
    assert len(read_log(path, ReadOptions(trust_log=True))) == 2
