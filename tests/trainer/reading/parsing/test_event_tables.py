import random
from dataclasses import replace

import numpy as np
import pytest

from cyp_model.errors import CypError
from cyp_trainer.aggregation import aggregate
from cyp_trainer.reading import ReadOptions, read_events, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, iso, per_ad, random_requests, reference, write

DAY = 86400
REQUESTS = random_requests(60, days=3)


def without_clicks(rows):
    return [{name: value for name, value in row.items() if name != "clicks"} for row in rows]


def clicks_of(requests, delay=5):
    return [
        {"request_id": row["request_id"], "ad_id": row["ad_id"], "click_time": iso(row["time"] + delay)}
        for row in per_ad(requests)
        if row["clicks"]
    ]


def counts(log, kind="clicks"):
    return [log.source[f"{count}_{kind}"] for count in ("joined", "repeated", "late", "orphan")]


@pytest.mark.parametrize(("shape", "suffix"), [(per_ad, "parquet"), (per_ad, "csv"), (list, "jsonl")])
def test_raw_tables_give_the_joined_log_with_repeats_late_rows_and_orphans_counted(tmp_path, shape, suffix):
    early = [request for request in REQUESTS if request["time"] % DAY < DAY - 5]
    on_time = clicks_of(early[10:])
    late = clicks_of(early[:10], delay=2 * DAY)
    orphans = [
        on_time[0] | {"ad_id": "unshown"},
        on_time[0] | {"request_id": "lost"},
        on_time[0] | {"request_id": ""},
    ]
    clicks = on_time + late + on_time[:4] + orphans
    random.Random(0).shuffle(clicks)
    notices = []
    options = ReadOptions(clicks=write(tmp_path / f"clicks.{suffix}", clicks), warn=notices.append)
    log = read_log(write(tmp_path / f"log.{suffix}", without_clicks(shape(early))), options)
    assert contents(log) == reference(early)
    assert counts(log) == [len(on_time + late), 4, len(late), 3]
    assert "with no impression, left out: 3" in notices[0]
    assert [each["name"] for each in log.source["inputs"]] == [f"log.{suffix}", f"clicks.{suffix}"]


def test_a_window_goes_by_the_impression_and_keeps_its_late_clicks(tmp_path):
    first_day = [request for request in REQUESTS if request["time"] < MIDNIGHT + DAY]
    options = ReadOptions(
        clicks=write(tmp_path / "clicks.csv", clicks_of(REQUESTS, DAY)), until=MIDNIGHT + DAY
    )
    log = read_log(write(tmp_path / "log.parquet", without_clicks(per_ad(REQUESTS))), options)
    assert contents(log) == reference(first_day)
    assert counts(log) == [log.clicks.sum(), 0, log.clicks.sum(), 0]


def test_an_id_that_comes_back_gets_only_its_own_click(tmp_path):
    shown = [
        {"request_id": 1, "time": MIDNIGHT + n * DAY, "query": f"q{n}", "ads": [7, 8], "clicks": [0, 0]}
        for n in range(3)
    ]
    clicks = [
        {"request_id": "1", "ad_id": " 7", "time": iso(MIDNIGHT + DAY - 2)},  # Its clock is behind.
        {"request_id": "1", "ad_id": "8", "time": iso(MIDNIGHT + DAY - 3600)},
    ]
    options = ReadOptions(clicks=write(tmp_path / "clicks.csv", clicks))
    events = read_events(write(tmp_path / "log.parquet", without_clicks(per_ad(shown))), options)
    assert events.log.slot_clicks.tolist() == [0, 1, 1, 0, 0, 0]
    assert events.click_time[2] == MIDNIGHT + DAY - 2


@pytest.mark.parametrize("shape", [per_ad, list])
def test_the_table_adds_to_clicks_that_the_log_has(tmp_path, shape):
    some = [request | {"clicks": [0] * len(request["ads"])} for request in REQUESTS[:30]] + REQUESTS[30:]
    write(tmp_path / "clicks" / "a.csv", clicks_of(REQUESTS[:20]))
    write(tmp_path / "clicks" / "b.parquet", clicks_of(REQUESTS[20:40]))
    options = ReadOptions(clicks=tmp_path / "clicks")
    assert contents(read_log(write(tmp_path / "log.csv", shape(some)), options)) == reference(REQUESTS)


def test_conversions_are_counted_once_and_their_values_summed(tmp_path):
    shown = [
        {"request_id": n, "time": MIDNIGHT, "query": f"q{n}", "ad_id": "a", "position": 1} for n in range(4)
    ]
    clicks = [{"request_id": n, "ad_id": "a", "clicks": n < 3} for n in range(4)]
    order = {"request_id": 0, "ad_id": "a", "at": MIDNIGHT + 60, "gmv": 10.0}
    orders = [order, order, order | {"gmv": 5.0}, order | {"request_id": 2, "at": MIDNIGHT + DAY}]
    options = ReadOptions(
        columns={"conversion_time": "at", "conversion_value": "gmv"},
        clicks=write(tmp_path / "clicks.jsonl", clicks),
        conversion_events=write(tmp_path / "orders.csv", orders),
    )
    log = read_log(write(tmp_path / "log.parquet", shown), options)
    assert log.clicks.tolist() == [1, 1, 1, 0]
    assert np.array(log.conversions[:3]).tolist() == [[1, 0, 1, 0], [15, 0, 10, 0], [60, 0, DAY, 0]]
    assert counts(log, "conversions") == [3, 1, 1, 0]


def test_a_daily_job_takes_a_late_click_when_it_reads_the_day_again(tmp_path):
    requests = random_requests(30)
    log = str(write(tmp_path / "log.parquet", without_clicks(per_ad(requests))))
    clicks = clicks_of(requests)
    for name, rows in {"early": clicks[:10], "late": clicks}.items():
        options = ReadOptions(clicks=write(tmp_path / f"{name}.csv", rows))
        summary = aggregate([log], tmp_path / "days", options)
    assert any(line.startswith(f"Joined {len(clicks)} clicks") for line in summary.remarks())
    assert contents(read_log(tmp_path / "days", options)) == reference(requests)


def test_tables_that_cannot_be_joined_are_refused(tmp_path):
    log = write(tmp_path / "log.csv", "request_id,query,position,ad_id\n1,q,1,a\n")
    for text, message in {
        "request_id,ad_id\nr1,a\n": "No row of --clicks has the request_id and ad_id",
        "request_id,item\n1,a\n": "no column for ad_id",
        "request_id,ad_id,click_time\n1,a,soon\n": r"clicks\.csv, row 2: click_time is not a known spelling",
    }.items():
        options = ReadOptions(clicks=write(tmp_path / "clicks.csv", text))
        with pytest.raises(CypError, match=message):
            read_log(log, options)
    with pytest.raises(CypError, match="no column for request_id among"):
        read_log(write(log, "query,ads\nq,a\n"), replace(options, trust_log=True))
