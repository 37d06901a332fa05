"""`--conversions`, from the log to the summary, the scores and the next training."""

import csv

import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model import Ranker
from cyp_model.errors import CypError, RequestError
from cyp_trainer.gate import Refused

LOG = "query,ad_id,impressions,clicks,orders,few,none{}\nk,a,9000,900,450,9,0{}\nk,b,9000,900,90,2,0{}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CYP_STORE", raising=False)
    (tmp_path / "log.csv").write_text(LOG.format(",conversion_value", ",4500", ",9000"))
    (tmp_path / "unvalued.csv").write_text(LOG.format("", "", ""))


def cyp(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def test_conversions_are_reported_scored_and_kept():
    summary = cyp("train log.csv --conversions orders")
    assert "Converted 540 clicks, a rate of 0.3\n" in summary
    assert "Value     25 a conversion\n" in summary
    rows = list(csv.DictReader(cyp("score log.csv --slots").splitlines()))
    assert [float(row["conversion_rate"]) for row in rows] == pytest.approx([0.5, 0.1], abs=0.01)
    assert [float(row["value_per_conversion"]) for row in rows] == pytest.approx([10, 100], rel=0.1)

    for arguments, reason in [
        ("log.csv", "none to learn from"),
        ("log.csv --conversions none", "none to learn from"),
        ("log.csv --conversions few", "0.02 times as high"),
        ("unvalued.csv --conversions orders", "no conversion_value"),
    ]:
        with pytest.raises(Refused, match=reason):
            cyp(f"train {arguments}")
    assert "it is active" in cyp("train unvalued.csv --conversions orders --force")
    with pytest.raises(RequestError, match="knows no values"):
        Ranker.load().rank("k", [["a"]], objective="value")


def test_a_log_with_no_conversion_gives_a_model_of_clicks():
    assert "predicts no conversions" in cyp("train unvalued.csv --conversions none")
    assert "conversion_rate" not in cyp("score log.csv --slots")


def test_the_papers_model_has_none():
    with pytest.raises(CypError, match="leave out --conversions"):
        cyp("train log.csv --conversions orders --preset paper")
