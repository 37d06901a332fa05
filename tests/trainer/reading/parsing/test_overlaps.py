import random

import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, random_requests, reference, write

REQUESTS = sorted(random_requests(200, days=4), key=lambda request: request["time"])
ROWS = [{name: value for name, value in request.items() if name != "request_id"} for request in REQUESTS]


def test_exports_that_overlap_count_each_row_once(tmp_path):
    write(tmp_path / "a.csv", ROWS[:120])
    write(tmp_path / "b.parquet", ROWS[60:180][::-1])
    write(tmp_path / "c.jsonl", ROWS[100:])
    write(tmp_path / "sample.csv", ROWS[:120:3])
    notices = []
    assert contents(read_log(tmp_path, ReadOptions(warn=notices.append))) == reference(REQUESTS)
    assert notices[0].startswith("Rows that are in two files, counted once: 180 ")


def test_overlapping_exports_that_disagree_are_refused(tmp_path):
    write(tmp_path / "a.csv", ROWS)
    write(tmp_path / "b.csv", [*ROWS[:50], ROWS[50] | {"query": "restated"}, *ROWS[51:]])
    with pytest.raises(CypError, match="mostly the same rows"):
        read_log(tmp_path)
    assert read_log(tmp_path, ReadOptions(trust_log=True)).impressions.sum() == 400


@pytest.mark.parametrize("ads", [3, 300])
def test_rows_that_agree_by_chance_all_count(tmp_path, ads):
    rng = random.Random(0)
    for number, size in enumerate([30, 300, 300, 3000]):
        rows = [
            {"time": MIDNIGHT, "ad_id": rng.randrange(ads), "clicks": int(rng.random() < 0.1)}
            for _ in range(size)
        ]
        write(tmp_path / f"{number}.csv", rows)
    assert read_log(tmp_path).impressions.sum() == 3630
