from dataclasses import replace

import numpy as np
import pytest

from cyp_model.lists import NO_TIME
from cyp_trainer.evaluation.leakage import leakage_warnings
from tests.builders import make_log

FILE = {"name": "log.csv", "sha256": "1"}
OTHER = {"name": "later.csv", "sha256": "2"}


@pytest.mark.parametrize(
    ("file", "times", "end", "expected"),
    [
        (FILE, [101, 200], 100, None),
        (OTHER, [100, 200], 100, None),
        (OTHER, [NO_TIME, NO_TIME], 100, None),
        (OTHER, [99, 200], 100, "7 impressions are older"),
        (FILE, [100, 200], 100, "trained on log.csv"),
        (FILE, [NO_TIME, 200], 100, "trained on log.csv"),
        (FILE, [NO_TIME, NO_TIME], None, "trained on log.csv"),
    ],
)
def test_only_rows_that_training_may_have_read_get_a_warning(file, times, end, expected):
    log = make_log([("q", ["a"], [1], 7), ("q", ["b"], [1], 9)], times=[0, 0])
    log = replace(log, source={"inputs": [file]}, last_time=np.array(times))
    warnings = leakage_warnings({"inputs": [FILE], "latest_log_time": end}, log)
    assert expected in warnings[0] if expected else not warnings


def test_a_model_from_spark_is_judged_by_its_dates_alone():
    log = replace(make_log([("q", ["a"], [1], 7)], times=[0]), source={"inputs": [FILE]})
    (warning,) = leakage_warnings({"inputs": [{"name": "log.csv", "id": 5}], "latest_log_time": 100}, log)
    assert "7 impressions are older" in warning
