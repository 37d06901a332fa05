"""Logs without request ids."""

import pytest

from cyp_model.errors import CypError
from tests.trainer.aggregation.logs import DAY, assert_refused, gzipped, one_day, run, stored, without_ids
from tests.trainer.reading.files import MIDNIGHT, reference, write


def report(path, *impressions, time=MIDNIGHT):
    """Sums, with a row for each count."""
    rows = [
        {"time": time, "query": f"q{number}", "ads": "a|b", "clicks": "1|0", "impressions": count}
        for number, count in enumerate(impressions)
    ]
    return write(path, rows)


def total(out):
    return sum(impressions for _, impressions in stored(out).values())


def test_sums_of_a_stored_day_need_to_be_told_apart(tmp_path):
    out = tmp_path / "out"
    first = report(tmp_path / "a.csv", 10, 20)
    run(out, first, gzipped(first))
    run(out, report(tmp_path / "a.parquet", 10, 20))
    assert total(out) == 30
    second = report(tmp_path / "b.csv", 5, 6)
    assert_refused(out, second, cause="b.csv may repeat what is stored from")
    run(out, second, add=True)
    run(out, second, add=True)
    assert total(out) == 41
    run(out, first, second, report(tmp_path / "c.csv", 100))
    assert total(out) == 141


def test_a_report_may_grow_but_not_change(tmp_path):
    out = tmp_path / "out"
    log = tmp_path / "a.csv"
    run(out, report(log, 10, 20))
    run(out, report(log, 10, 20, 30))
    assert total(out) == 60
    assert_refused(out, log, report(tmp_path / "a, mended.csv", 10, 20, 31))
    assert_refused(out, report(log, 10, 20, 31))
    run(out, log, replace=["2024-01-01"])
    assert total(out) == 61


def test_reports_of_other_hours_or_days_add_up(tmp_path):
    out = tmp_path / "out"
    for seconds in (3600, 7200, DAY):
        run(out, report(tmp_path / "latest.csv", 10, time=MIDNIGHT + seconds))
    assert total(out) == 30
    assert_refused(out, report(tmp_path / "whole day.csv", 20))


def test_undated_sums_are_one_day(tmp_path):
    out = tmp_path / "out"
    run(out, report(tmp_path / "a.csv", 10, time=""))
    assert_refused(out, report(tmp_path / "b.csv", 12, time=""), cause="--replace undated")
    run(out, tmp_path / "b.csv", replace=["undated"])
    assert total(out) == 12


def test_a_log_is_not_counted_again_without_its_ids_or_as_sums(tmp_path):
    out = tmp_path / "out"
    requests = one_day(200)
    log = write(tmp_path / "log.csv", requests)
    run(out, log)
    assert_refused(out, write(tmp_path / "no ids.csv", without_ids(requests)))
    run(tmp_path / "sums.parquet", log)
    assert_refused(out, tmp_path / "sums.parquet")


def test_single_rows_that_are_partly_stored_are_refused(tmp_path):
    out = tmp_path / "out"
    requests = one_day(60)
    run(out, write(tmp_path / "log.csv", without_ids(requests[:40])))
    assert_refused(out, write(tmp_path / "other.csv", without_ids(requests[::2])))
    assert_refused(out, write(tmp_path / "log.csv", without_ids(requests[:30])))
    finer = [row | {"time": row["time"] + 0.25, "device": "tablet"} for row in requests[:40]]
    assert_refused(out, write(tmp_path / "other.csv", without_ids(finer)))
    run(out, write(tmp_path / "other.csv", without_ids(requests[30:])))
    assert stored(out) == reference(requests)


def test_a_file_and_a_part_of_it_in_one_run_are_refused(tmp_path):
    out = tmp_path / "out"
    rows = without_ids(one_day(60))
    run(out, write(tmp_path / "morning.csv", rows[:30]))
    whole = write(tmp_path / "whole.csv", rows)
    evening = write(tmp_path / "evening.csv", rows[30:])
    assert_refused(out, whole, evening, cause="evening.csv may repeat a part of")
    with pytest.raises(CypError, match="may repeat a part of"):
        run(tmp_path / "fresh", whole, evening)
    run(out, write(tmp_path / "a.csv", rows[30::2]), write(tmp_path / "b.csv", rows[31::2]))
    assert total(out) == 60


def test_a_sum_covers_the_time_after_its_stamp(tmp_path):
    out = tmp_path / "out"
    run(out, report(tmp_path / "six hours.csv", 60, time=MIDNIGHT + 12 * 3600))
    assert_refused(out, report(tmp_path / "hour.csv", 10, time=MIDNIGHT + 17 * 3600))
    run(out, report(tmp_path / "evening.csv", 50, time=MIDNIGHT + 18 * 3600))
    assert total(out) == 110


@pytest.mark.parametrize("hours", [2, 3, 12])
def test_a_series_of_sums_covers_its_last_step(tmp_path, hours):
    out = tmp_path / "days"
    series = tmp_path / "series.csv"
    rows = [f"{MIDNIGHT + n * hours * 3600},q,a,1,20\n" for n in range(2)]
    series.write_text("".join(["time,query,ads,clicks,impressions\n", *rows]))
    run(out, series)
    assert_refused(out, report(tmp_path / "hour.csv", 10, time=MIDNIGHT + (2 * hours - 1) * 3600))
    assert total(out) == 40
