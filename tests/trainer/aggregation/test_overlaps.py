"""Logs without request ids."""

import pytest

from cyp_model.errors import CypError
from tests.trainer.aggregation.logs import assert_refused, gzipped, one_day, run, stored, without_ids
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


def series(path, hours):
    rows = [f"{MIDNIGHT + hour * 3600},q,a,1,20\n" for hour in hours]
    return write(path, "".join(["time,query,ads,clicks,impressions\n", *rows]))


def test_reports_of_other_hours_or_days_add_up(tmp_path):
    out = tmp_path / "out"
    for hours in ([1, 2], [3, 4], [24]):
        run(out, series(tmp_path / "latest.csv", hours))
    assert total(out) == 100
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


@pytest.mark.parametrize(
    ("hours", "last_covered"), [([2], 3), ([3], 5), ([12], 23), ([5], 20), ([0, 2], 3), ([1, 6], 10)]
)
def test_a_sum_covers_the_time_after_its_stamp(tmp_path, hours, last_covered):
    out = tmp_path / "out"
    run(out, series(tmp_path / "first.csv", hours))
    assert_refused(out, series(tmp_path / "second.csv", [last_covered]))


def test_one_file_of_sums_counts_no_overlap_twice(tmp_path):
    out = tmp_path / "sums.parquet"
    requests = one_day(60)
    rows = without_ids(requests)
    morning = write(tmp_path / "morning.csv", rows[:40])
    evening = write(tmp_path / "evening.csv", rows[35:])
    with pytest.raises(CypError, match="may repeat a part of"):  # Five rows may be equal by chance.
        run(out, morning, evening)
    assert not out.exists()
    run(out, morning, evening, add=True)
    assert total(out) == 65
    for first, second in [(rows[:40], rows[20:]), (rows[::2], rows[1::2])]:
        run(out, write(tmp_path / "a.csv", first), write(tmp_path / "b.csv", second))
        assert stored(out) == reference(requests)


def test_two_files_of_one_run_that_have_mostly_the_same_rows_are_refused(tmp_path):
    rows = without_ids(one_day(60))
    logs = [write(tmp_path / f"{n}.csv", rows[:n] + rows[n + 3 :]) for n in (20, 30)]
    with pytest.raises(CypError, match="may repeat a part of"):
        run(tmp_path / "out", *logs)
