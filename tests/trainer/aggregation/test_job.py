import json

import pyarrow.parquet as pq
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.processes.command import run_cyp
from tests.trainer.aggregation.logs import DAY, NEXT, assert_refused, one_day, run, stored
from tests.trainer.reading.files import contents, per_ad, random_requests, reference, write


def test_a_day_is_replaced_and_a_window_picks_days(tmp_path):
    out = tmp_path / "out"
    requests = random_requests(600, days=3)
    run(out, write(tmp_path / "all.jsonl", requests))
    corrected = one_day(150, day=1, seed=2)
    stray = one_day(1, seed=3)
    others = [row for row in requests if not NEXT <= row["time"] < NEXT + DAY]
    log = write(tmp_path / "two.csv", corrected + stray)
    assert_refused(out, log, replace=["2024-01-03"], cause="no rows of 2024-01-03")
    assert_refused(out, log, replace=["yesterday"], cause="is not a day")

    run(out, log, replace=["2024-01-02"])

    assert stored(out) == reference(others + corrected + stray)
    day = read_log(out, ReadOptions(since=NEXT, until=NEXT + DAY))
    assert contents(day) == reference(corrected)
    assert [file["name"] for file in day.source["inputs"]] == ["2024-01-02.parquet"]
    assert day.source["latest_log_time"] == max(row["time"] for row in corrected)


def test_force_replaces_one_day_and_never_the_day_of_a_backlog(tmp_path):
    out = tmp_path / "out"
    first = one_day(50)
    run(out, write(tmp_path / "old.csv", first + one_day(50, day=1, seed=1)))
    second = one_day(50, day=1, seed=2)
    backlog = one_day(30, seed=3)
    assert_refused(out, write(tmp_path / "new.csv", second + backlog), force=True, cause="--replace DAY")
    run(out, write(tmp_path / "new.csv", second + backlog[:2]), force=True)
    assert stored(out) == reference(first + second + backlog[:2])


def test_a_long_backfill_writes_every_day(tmp_path):
    requests = random_requests(400, days=16)
    summary = run(tmp_path / "out", write(tmp_path / "log.parquet", per_ad(requests)))
    assert len(summary.files) == 16
    assert stored(tmp_path / "out") == reference(requests)


def test_counts_totals_and_empty_lists_without_times(tmp_path):
    rows = "query,ads,clicks,impressions\nq,a|b,3,9\nq,,,4\nq,b|a,1|2,9\nq,b|a,1|0,1\n"
    log = write(tmp_path / "log.csv", rows)
    for out in (tmp_path / "out", tmp_path / "one.parquet"):
        run(out, log)
        assert stored(out) == stored(log)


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
    assert stored(log.parent / "days") == reference(requests)


def test_a_glob_over_the_days_counts_them_once(tmp_path):
    out = tmp_path / "out"
    requests = random_requests(50)
    run(out, write(tmp_path / "log.csv", requests))
    write(out / "_temporary" / "part.parquet", requests)
    for names in (out / "**" / "*.parquet", [*out.glob("*.parquet"), out / "_state"]):
        assert stored(names) == reference(requests)


def test_rows_that_are_appended_during_a_run_count_in_the_next(tmp_path, monkeypatch):
    requests = one_day(20)
    log = write(tmp_path / "log.csv", requests[:10])
    with monkeypatch.context() as patch:
        patch.setattr("cyp_trainer.reading.parsing.rows.check", lambda *_: write(log, requests))
        run(tmp_path / "out", log)
    run(tmp_path / "out", log)
    assert stored(tmp_path / "out") == reference(requests)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    requests = random_requests(200, days=3)
    renamed = [{"Keyword" if name == "query" else name: row[name] for name in row} for row in requests]
    write(tmp_path / "log.csv", renamed)
    arguments = "log.csv --column query=Keyword --since 2024-01-02 --until 2024-01-02 --memory-limit 1GB"
    result = run_cyp("aggregate", *arguments.split(), "--late-hours", "2", "--json")
    assert "--late-hours has no effect" in result.stderr
    (file,) = json.loads(result.stdout)["files"]
    assert file["path"] == "cyp-days/2024-01-02.parquet"
    assert file["impressions"] == sum(NEXT <= row["time"] < NEXT + DAY for row in requests)
    assert pq.read_table(tmp_path / file["path"]).num_rows == file["lists"]


def test_the_output_may_be_a_file_url_but_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    requests = random_requests(20)
    write(tmp_path / "log.csv", requests)
    run_cyp("aggregate", "log.csv", "--out", (tmp_path / "my days").as_uri())
    assert stored(tmp_path / "my days") == reference(requests)
    refused = run_cyp("aggregate", "log.csv", "--out", "hdfs:///days", code=1)
    assert "Give a path" in refused.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "my days"]


def test_a_day_has_one_row_for_each_list_however_its_requests_came(tmp_path):
    requests = [row | {"query": "q"} for row in one_day(200)]
    lists = len(reference(requests))
    assert run(tmp_path / "once", write(tmp_path / "all.csv", requests)).files[0].lists == lists
    run(tmp_path / "twice", write(tmp_path / "a.csv", requests[::2]))
    assert run(tmp_path / "twice", write(tmp_path / "b.csv", requests[1::2])).files[0].lists == lists
