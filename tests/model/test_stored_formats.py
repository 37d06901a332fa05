"""Stores that earlier releases wrote must open, and score as they did. Add folders; never rewrite one."""

import json
from pathlib import Path

import pytest

from cyp_model import Ranker
from cyp_model.format.model import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("name", ["default", "paper"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_scores_as_when_it_was_written(version, name):
    folder = STORED / f"format-{version}"
    ranker = Ranker.load(folder, name)
    for line in (folder / "answers.jsonl").read_text().splitlines():
        case = json.loads(line)
        assert ranker.rank(**case["request"]).click_yields == pytest.approx(case[name], rel=1e-4)
