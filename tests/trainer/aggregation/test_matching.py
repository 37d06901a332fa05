"""Logs with request ids."""

import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.aggregation.logs import DAY, NEXT, assert_refused, gzipped, in_days, one_day, request, run
from tests.trainer.reading.files import MIDNIGHT, per_ad, reference, write


def test_a_late_shard_and_a_backlog_add_to_their_day(tmp_path):
    out = tmp_path / "out"
    first = one_day(180)
    shard = one_day(10, seed=1)
    backlog = one_day(20, seed=2)
    second = one_day(200, day=1, seed=3)
    run(out, write(tmp_path / "one.csv", per_ad(first)))
    run(out, write(tmp_path / "late.csv", per_ad(shard)))
    summary = run(out, write(tmp_path / "two.csv", per_ad(backlog + first[-5:] + second)))
    assert summary.already_stored == 5
    assert in_days(out) == reference(first + shard + backlog + second)


@pytest.mark.parametrize("runs", ["0 1 0", "1 0 1", "01 2"])
def test_requests_that_cross_midnight_count_once_in_any_order(tmp_path, runs):
    top = request("top", MIDNIGHT + 9000, [1, 0])
    low = request("low", NEXT - 3000, [1, 0, 1])
    stamped = request("stamped with its impression's time", NEXT - 5, [0, 1])
    split = request("split", NEXT - 1, [0, 0])
    today = request("today", NEXT + DAY // 2, [0])
    shown = [top | {"clicks": [0, 0]}, low | {"clicks": [1, 0, 0]}, stamped | {"clicks": [0, 0]}]
    clicks = [row | {"time": NEXT + 50_000} for row in (per_ad([top])[0], per_ad([low])[2])]
    second = per_ad([today]) + clicks + per_ad([stamped])[1:] + per_ad([split])[1:]
    files = [
        write(tmp_path / "one.parquet", per_ad(shown) + per_ad([split])[:1]),
        write(tmp_path / "two.csv", second),
        write(tmp_path / "two.jsonl", second),
    ]
    for numbers in runs.split():
        summary = run(tmp_path / "out", *(files[int(number)] for number in numbers))
    assert in_days(tmp_path / "out") == reference([top, low, stamped, split, today])
    assert summary.waiting == 0


@pytest.mark.parametrize("runs", ["01", "10"])
def test_a_request_may_be_cut_between_two_files(tmp_path, runs):
    requests = [request("r", MIDNIGHT + 40_000, [0, 0, 1]), request("s", MIDNIGHT + 40_001, [0])]
    files = [per_ad(requests)[:1], per_ad(requests)[1:]]
    for number in runs:
        run(tmp_path / "out", write(tmp_path / f"{number}.csv", files[int(number)]))
    assert in_days(tmp_path / "out") == reference(requests)


def test_a_file_of_clicks_waits_for_its_impressions(tmp_path):
    out = tmp_path / "out"
    clicks = write(tmp_path / "late.csv", per_ad([request("r", NEXT + 9, [1])]))
    with pytest.raises(CypError, match="clicks only"):
        run(out, clicks)
    other = request("s", NEXT - 99, [0])
    run(out, write(tmp_path / "other.csv", [other]))
    assert run(out, clicks).waiting == 1
    assert in_days(out) == reference([other])
    run(out, write(tmp_path / "one.csv", per_ad([request("r", NEXT - 9, [0, 0])])))
    assert in_days(out) == reference([request("r", NEXT - 9, [1, 0]), other])


@pytest.mark.parametrize("runs", ["0 1", "01"])
def test_a_click_after_midnight_outlives_a_correction_but_not_its_request(tmp_path, runs):
    out = tmp_path / "out"
    shown = [request("kept", NEXT - 30_000, [0, 0]), request("robot", NEXT - 20_000, [0, 0])]
    clicks = per_ad([request("kept", NEXT + 9, [1]), request("robot", NEXT + 9, [1])])
    today = request("today", NEXT + 30_000, [0])
    files = [
        write(tmp_path / "one.csv", per_ad(shown)),
        write(tmp_path / "two.csv", clicks + per_ad([today])),
    ]
    for numbers in runs.split():
        run(out, *(files[int(number)] for number in numbers))
    run(out, write(tmp_path / "one.csv", per_ad(shown[:1])), replace=["2024-01-01"])
    assert in_days(out) == reference([shown[0] | {"clicks": [1, 0]}, today])


CORRECTIONS = {
    "fewer requests": lambda rows: rows[::2],
    "the evening is gone": lambda rows: rows[:-5],
    "fewer clicks": lambda rows: [row | {"clicks": [0] * len(row["ads"])} for row in rows],
    "some out, some in": lambda rows: rows[:20] + rows[25:] + one_day(5, seed=1),
    "another query": lambda rows: [rows[0] | {"query": "mended"}, *rows[1:]],
    "another time zone": lambda rows: [row | {"time": row["time"] + 3600} for row in rows[:-10]],
}


@pytest.mark.parametrize("name", ["log.csv", "mended.csv"])
def test_a_corrected_export_is_refused_until_it_replaces_the_day(tmp_path, name):
    out = tmp_path / "out"
    requests = one_day(60)
    run(out, write(tmp_path / "log.csv", requests))
    for correct in CORRECTIONS.values():
        log = write(tmp_path / name, correct(requests))
        assert_refused(out, log, cause="--replace 2024-01-01")
    run(out, log, replace=["2024-01-01"])
    assert in_days(out) == reference(correct(requests))


def test_add_keeps_both_of_two_exports_that_mostly_overlap(tmp_path):
    out = tmp_path / "out"
    requests = one_day(60)
    run(out, write(tmp_path / "a.csv", requests[0::4] + requests[1::4] + requests[2::4]))
    log = write(tmp_path / "b.csv", requests[1::4] + requests[2::4] + requests[3::4])
    assert_refused(out, log)
    run(out, log, add=True)
    run(out, log)
    assert in_days(out) == reference(requests)


def test_windows_of_one_file_add_up(tmp_path):
    out = tmp_path / "out"
    requests = one_day(60)
    log = write(tmp_path / "log.csv", per_ad(requests))
    noon = MIDNIGHT + DAY // 2
    run(out, log, options=ReadOptions(until=noon))
    assert in_days(out) == reference([row for row in requests if row["time"] < noon])
    for since, until in [(noon - 9000, None), (noon - 20_000, noon + 20_000)]:
        run(out, log, options=ReadOptions(since=since, until=until))
        assert in_days(out) == reference(requests)


@pytest.mark.parametrize("runs", ["0 1 2", "2 0 1", "012"])
def test_ids_that_start_again_each_day_count_on_each(tmp_path, runs):
    out = tmp_path / "out"
    days = [
        [request(str(n), MIDNIGHT + day * DAY + 36_000, [int(n % 7 == day), 0]) for n in range(40)]
        for day in range(3)
    ]
    files = [write(tmp_path / f"{day}.csv", requests) for day, requests in enumerate(days)]
    for numbers in runs.split():
        run(out, *(files[int(number)] for number in numbers))
    run(out, gzipped(files[1]))
    assert in_days(out) == reference(days[0] + days[1] + days[2])


def test_an_export_that_lost_its_times_is_not_counted_again(tmp_path):
    out = tmp_path / "out"
    requests = one_day(20)
    run(out, write(tmp_path / "log.csv", requests))
    assert_refused(out, write(tmp_path / "undated.csv", [row | {"time": ""} for row in requests]))


def test_a_retry_with_another_list_may_come_in_the_next_days_file(tmp_path):
    out = tmp_path / "out"
    first = [request("r", MIDNIGHT + 99, [1]), request("last", NEXT - 9, [0, 0])]
    second = [first[-1] | {"time": NEXT - 7, "ads": ["x", "y"]}, *one_day(20, day=1)]
    run(out, write(tmp_path / "one.csv", first))
    run(out, write(tmp_path / "two.csv", second))
    assert in_days(out) == reference(first + second)


@pytest.mark.parametrize("runs", ["01", "10"])
def test_a_late_click_on_the_top_ad_joins_its_list_though_ids_restart(tmp_path, runs):
    days = [[request(str(n), end - 999 + n, [0, 0]) for n in range(20)] for end in (NEXT, NEXT + DAY)]
    click = request("7", NEXT + 800, [1])
    files = [per_ad(days[0]), per_ad([click, *days[1]])]
    for number in runs:
        run(tmp_path / "out", write(tmp_path / f"{number}.csv", files[int(number)]))
    days[0][7]["clicks"] = [1, 0]
    assert in_days(tmp_path / "out") == reference(days[0] + days[1])


def test_ids_that_restart_may_have_a_few_undated_requests(tmp_path):
    out = tmp_path / "out"
    for day, undated in enumerate([(1, 2), (2, 3, 4, 5)]):
        rows = [request(str(n), MIDNIGHT + day * DAY + n, [0, 0]) | {"query": f"q{day}"} for n in range(40)]
        for number in undated:
            rows[number]["time"] = ""
        run(out, write(tmp_path / f"{day}.csv", rows))
    assert read_log(out).impressions.sum() == 80
    assert_refused(out, write(tmp_path / "undated.csv", [row | {"time": ""} for row in rows]))


@pytest.mark.parametrize("lag", [0, 7])
def test_servers_that_each_count_their_own_requests_lose_none(tmp_path, lag):
    out = tmp_path / "out"
    first, second = (
        [row | {"request_id": n, "time": MIDNIGHT + n + start, "query": "q"} for n, row in enumerate(rows)]
        for rows, start in [(one_day(600), 0), (one_day(600, seed=1), lag)]
    )
    run(out, write(tmp_path / "a.csv", first))
    log = write(tmp_path / "b.csv", second)
    assert_refused(out, log)
    for _ in range(2):
        run(out, log, add=True)
        assert in_days(out) == reference(first + second)


def test_an_export_that_another_time_zone_moves_into_the_next_day_is_refused(tmp_path):
    out = tmp_path / "out"
    evening = [request(f"r{n}", NEXT - 999 + n, [0, 0]) for n in range(20)]
    run(out, write(tmp_path / "utc.csv", evening))
    shifted = write(tmp_path / "local.csv", [row | {"time": row["time"] + 7200} for row in evening])
    assert_refused(out, shifted, cause="another time zone")
