import itertools
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from cyp_model.errors import CypError
from cyp_trainer.aggregation import aggregate
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write

DAY = 86400
NEXT = MIDNIGHT + DAY


def request(name, time, clicks):
    ads = ["a", "b", "c"][: len(clicks)]
    return {"request_id": name, "time": time, "query": "q", "device": "", "ads": ads, "clicks": clicks}


def run(out, *paths, **options):
    return aggregate(list(map(str, paths)), out, **options)


def two_days(folder, count):
    """Each day's file, and the requests that they hold between them."""
    first = random_requests(count)
    second = [row | {"time": row["time"] + DAY} for row in random_requests(count, seed=1)]
    second.append(request("noon", NEXT + DAY // 2, [0]))
    late = [request("top", NEXT - 60, [1, 0]), request("low", NEXT - 3000, [1, 0, 1])]
    stamped = request("stamped with its impression's time", NEXT - 5, [0, 1])
    split = request("split", NEXT - 1, [0, 0])
    unclicked = per_ad(
        [late[0] | {"clicks": [0, 0]}, late[1] | {"clicks": [1, 0, 0]}, stamped | {"clicks": [0, 0]}]
    )
    after = [row | {"time": NEXT + 600} for row in (per_ad(late)[0], per_ad(late)[-1])]
    files = [
        write(folder / "one.parquet", per_ad(first) + unclicked + per_ad([split])[:1]),
        write(folder / "two.csv", per_ad(second) + after + per_ad([stamped])[1:] + per_ad([split])[1:]),
    ]
    return files, [*first, *second, *late, stamped, split]


@pytest.mark.parametrize(
    ("runs", "count", "late_hours"),
    [
        ("0 1 0 1", 300, 2),
        ("1 0 1", 300, 24),
        ("1 0", 300, 2),
        ("0 1 1 0", 0, 24),
        ("1 0", 0, 2),
        ("01 1", 0, 2),
        ("00 11", 0, 24),
    ],
)
def test_days_in_any_order_and_again_give_the_whole_log(tmp_path, runs, count, late_hours):
    files, requests = two_days(tmp_path, count)
    for number, days in enumerate(runs.split()):
        summary = run(tmp_path / "out", *(files[int(day)] for day in days), late_hours=late_hours)
        if set(itertools.chain(*runs.split()[: number + 1])) == {"0", "1"}:
            assert contents(read_log(tmp_path / "out")) == reference(requests)
            assert summary.waiting == 0


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_click_joins_an_impression_from_any_hour_of_the_day_before(tmp_path, order):
    shown = [request("top", MIDNIGHT + 9000, [1, 0]), request("low", MIDNIGHT + 40_000, [0, 1])]
    today = [request("s", NEXT + 30_000, [0])]
    clicks = [row | {"time": NEXT + 50_000} for row in per_ad(shown) if row["clicks"]]
    files = [
        write(tmp_path / "one.csv", [row | {"clicks": 0} for row in per_ad(shown)]),
        write(tmp_path / "two.csv", per_ad(today) + clicks),
    ]
    for day in order:
        run(tmp_path / "out", files[day])
    assert contents(read_log(tmp_path / "out")) == reference(shown + today)


def test_every_request_stays_matchable_unless_fewer_hours_are_asked_for(tmp_path):
    log = write(tmp_path / "log.csv", random_requests(200))
    run(tmp_path / "all", log)
    assert pq.read_table(tmp_path / "all/_state/2024-01-01.parquet")["request_id"].null_count == 0
    run(tmp_path / "out", log, late_hours=6)
    assert pq.read_table(tmp_path / "out/_state/2024-01-01.parquet")["request_id"].null_count > 0


def test_a_click_after_midnight_outlives_a_backfill_and_a_repair(tmp_path):
    one = write(tmp_path / "one.csv", per_ad([request("r", NEXT - 30_000, [0, 0])]))
    click = per_ad([request("r", NEXT + 9, [0, 1])])[1:]
    two = write(tmp_path / "two.csv", click + per_ad([request("s", NEXT + 30_000, [0])]))
    run(tmp_path / "out", one, two, late_hours=2)
    assert [file.clicks for file in run(tmp_path / "out", one, late_hours=2).files] == [1, 0]


def test_a_file_of_late_clicks_adds_to_the_day_before(tmp_path):
    out, clicks = tmp_path / "out", write(tmp_path / "late.csv", per_ad([request("r", NEXT + 9, [1])]))
    with pytest.raises(CypError, match="clicks only"):
        run(out, clicks)
    other = request("s", NEXT - 99, [0])
    run(out, write(tmp_path / "one.csv", per_ad([request("r", NEXT - 9, [0, 0]), other])))
    for _ in range(2):
        run(out, clicks)
        assert contents(read_log(out)) == reference([request("r", NEXT - 9, [1, 0]), other])


def test_a_day_is_replaced_and_a_window_picks_days(tmp_path):
    out, requests = tmp_path / "out", random_requests(600, days=3)
    run(out, write(tmp_path / "all.jsonl", requests))
    corrected = [row | {"time": row["time"] + DAY} for row in random_requests(150, seed=2)]
    write(tmp_path / "two.csv", corrected)
    others = [row for row in requests if not NEXT <= row["time"] < NEXT + DAY]

    run(out, tmp_path / "two.csv")

    assert contents(read_log(out)) == reference(others + corrected)
    day = read_log(out, ReadOptions(since=NEXT, until=NEXT + DAY))
    assert contents(day) == reference(corrected)
    assert [file["name"] for file in day.source["inputs"]] == ["2024-01-02.parquet"]
    assert day.source["latest_log_time"] == max(row["time"] for row in corrected)


def test_a_long_backfill_writes_every_day(tmp_path):
    requests = random_requests(400, days=16)
    assert len(run(tmp_path / "out", write(tmp_path / "log.parquet", per_ad(requests))).files) == 16
    assert contents(read_log(tmp_path / "out")) == reference(requests)


def test_strays_add_to_their_day_and_a_quiet_day_is_still_a_day(tmp_path):
    quiet = random_requests(5)
    busy = [row | {"time": row["time"] + DAY} for row in random_requests(200, seed=1)]
    busy.append(request("stray", MIDNIGHT + 40_000, [0]))
    files = [write(tmp_path / "quiet.csv", quiet), write(tmp_path / "busy.csv", busy)]
    for paths in (files, files[1:], files[:1]):
        run(tmp_path / "out", *paths, late_hours=2)
        assert contents(read_log(tmp_path / "out")) == reference(quiet + busy)


def test_another_part_of_a_day_does_not_replace_it_unasked(tmp_path):
    requests = sorted(random_requests(400), key=lambda row: row["time"])
    run(tmp_path / "out", write(tmp_path / "morning.csv", requests[:200]))
    evening = write(tmp_path / "evening.csv", requests[200:])
    with pytest.raises(CypError, match="lack most of what it holds"):
        run(tmp_path / "out", evening)
    assert contents(read_log(tmp_path / "out")) == reference(requests[:200])
    run(tmp_path / "out", evening, force=True)
    assert contents(read_log(tmp_path / "out")) == reference(requests[200:])


def test_ids_that_start_again_each_day_count_on_both(tmp_path):
    requests = [request("1", NEXT - 9, [0]), request("1", NEXT + 40_000, [0]) | {"ads": ["z"]}]
    for number, row in enumerate(requests):
        run(tmp_path / "out", write(tmp_path / f"{number}.csv", [row]))
    assert contents(read_log(tmp_path / "out")) == reference(requests)


def test_row_numbers_as_ids_lose_nothing_where_two_days_agree_by_chance(tmp_path):
    requests = [
        request(str(n), MIDNIGHT + day * DAY + 40_000, [0]) | {"ads": ["z" if day and n % 2 else "a"]}
        for day in (0, 1)
        for n in range(40)
    ]
    for day in (0, 1):
        run(tmp_path / "out", write(tmp_path / f"{day}.csv", requests[day * 40 :][:40]))
    assert contents(read_log(tmp_path / "out")) == reference(requests)


def test_counts_totals_and_empty_lists_without_times(tmp_path):
    log = write(
        tmp_path / "log.csv", "query,ads,clicks,impressions\nq,a|b,3,9\nq,,,4\nq,b|a,1|2,9\nq,b|a,1|0,1\n"
    )
    for out in (tmp_path / "out", tmp_path / "one.parquet"):
        run(out, log)
        assert contents(read_log(out)) == contents(read_log(log))


def test_no_log_is_overwritten_or_counted_twice(tmp_path):
    requests = random_requests(50)
    log = write(tmp_path / "raw" / "2024-01-01.parquet", requests)
    for out in (log, log.parent):
        with pytest.raises(CypError, match="both a log and the output"):
            run(out, log)
    with pytest.raises(CypError, match="holds other files"):
        run(log.parent, write(tmp_path / "log.csv", requests))
    for _ in range(2):
        run(log.parent / "days", log.parent)
    assert contents(read_log(log.parent / "days")) == reference(requests)


def test_a_glob_over_the_days_counts_them_once(tmp_path):
    out, requests = tmp_path / "out", random_requests(50)
    run(out, write(tmp_path / "log.csv", requests))
    write(out / "_temporary" / "part.parquet", requests)
    for names in (out / "**" / "*.parquet", [*out.glob("*.parquet"), out / "_state"]):
        assert contents(read_log(names)) == reference(requests)


def test_the_command(tmp_path):
    requests = random_requests(200, days=3)
    write(
        tmp_path / "log.csv",
        [{"Keyword" if k == "query" else k: v for k, v in row.items()} for row in requests],
    )
    arguments = (
        "log.csv --column query=Keyword --since 2024-01-02 --until 2024-01-02 --memory-limit 1GB --json"
    )
    command = [sys.executable, "-m", "cyp_cli", "aggregate", *arguments.split()]
    (file,) = json.loads(subprocess.check_output(command, cwd=tmp_path))["files"]
    assert file["path"] == "cyp-days/2024-01-02.parquet"
    assert file["impressions"] == sum(NEXT <= row["time"] < NEXT + DAY for row in requests)
    assert pq.read_table(tmp_path / file["path"]).num_rows == file["lists"]
