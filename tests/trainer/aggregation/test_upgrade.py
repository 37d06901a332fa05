"""Folders that release 0.1.0 wrote.

`stored/0.1.0/` was made by that release from the files of `write_logs`, with `cyp aggregate FILE --out NAME`
for each file in turn. `late-hours` had `--late-hours 2`.
"""

import shutil
from pathlib import Path

import pytest

from tests.trainer.aggregation.logs import NEXT, assert_refused, one_day, request, run, stored
from tests.trainer.reading.files import per_ad, reference, write

STORED = Path(__file__).parent / "stored" / "0.1.0"
FIRST = one_day(60)
SECOND = one_day(60, day=1, seed=1)
STRAY = request("stray", NEXT - 700, [0, 1])
CLICKED_OVERNIGHT = request("overnight", NEXT - 600, [1, 0])
CLICKED_IN_A_FILE = request("in a file of clicks", NEXT - 500, [0, 1])
WAITING = request("waiting", NEXT - 400, [0, 1])
COUNTED = [*FIRST, *SECOND, STRAY, CLICKED_OVERNIGHT, CLICKED_IN_A_FILE]


def write_logs(folder):
    def click(clicked):
        return [row | {"time": NEXT + 900} for row in per_ad([clicked]) if row["clicks"]]

    unclicked = [row | {"clicks": [0, 0]} for row in (CLICKED_OVERNIGHT, CLICKED_IN_A_FILE)]
    return [
        write(folder / "one.csv", per_ad(FIRST + unclicked)),
        write(folder / "two.csv", per_ad([STRAY, *SECOND]) + click(CLICKED_OVERNIGHT) + click(WAITING)),
        write(folder / "clicks.csv", click(CLICKED_IN_A_FILE)),
    ]


def old_folder(tmp_path, name):
    return shutil.copytree(STORED / name, tmp_path / "out")


@pytest.mark.parametrize("name", ["default", "late-hours"])
def test_an_old_folder_opens_whole_and_takes_more(tmp_path, name):
    out = old_folder(tmp_path, name)
    assert stored(out) == reference(COUNTED)
    third = one_day(20, day=2, seed=2)
    run(out, write(tmp_path / "three.csv", per_ad([*third, WAITING | {"clicks": [0, 0]}])))
    assert stored(out) == reference([*COUNTED, *third, WAITING])
    assert not (out / "_state" / "2024-01-01.parquet").exists()


def test_its_logs_count_once_and_a_late_shard_adds(tmp_path):
    out = old_folder(tmp_path, "default")
    shard = one_day(10, seed=3)
    run(out, *write_logs(tmp_path), write(tmp_path / "late.csv", per_ad(shard)))
    assert stored(out) == reference(COUNTED + shard)


def test_requests_that_were_kept_only_as_sums_are_not_counted_again(tmp_path):
    out = old_folder(tmp_path, "late-hours")
    assert_refused(out, write_logs(tmp_path)[0])


def test_a_dropped_day_stays_dropped(tmp_path):
    out = old_folder(tmp_path, "default")
    for path in out.rglob("2024-01-01.parquet"):
        path.unlink()
    third = one_day(20, day=2, seed=2)
    run(out, write(tmp_path / "three.csv", third))
    assert stored(out) == reference(SECOND + third)


@pytest.mark.parametrize("name", ["default", "late-hours"])
def test_a_corrected_export_replaces_an_old_day(tmp_path, name):
    out = old_folder(tmp_path, name)
    corrected = write(tmp_path / "mended.csv", per_ad([*FIRST[5:], CLICKED_OVERNIGHT | {"clicks": [0, 0]}]))
    assert_refused(out, corrected, cause="--replace 2024-01-01")
    run(out, corrected, replace=["2024-01-01"])
    assert stored(out) == reference([*FIRST[5:], CLICKED_OVERNIGHT, *SECOND])


def test_a_day_whose_old_state_was_deleted_is_not_cut_to_its_strays(tmp_path):
    out = old_folder(tmp_path, "default")
    (out / "_state" / "2024-01-01.parquet").unlink()
    shard = one_day(5, seed=3)
    run(out, write(tmp_path / "late.csv", shard), add=True)
    assert stored(out) == reference(COUNTED + shard)
